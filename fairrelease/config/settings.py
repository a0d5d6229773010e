"""One dataset's settings."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from fairrelease.config.iceberg import Iceberg
from fairrelease.config.sections import (
    PRIVATE,
    Affects,
    AllowedChanges,
    ChildTable,
    Column,
    Cut,
    Declaration,
    Gates,
    Graph,
    Location,
    Privacy,
    PublicUrl,
    Retention,
    Schedule,
    Section,
    Share,
    Source,
    Texts,
    as_list,
    lower,
    refuse_all,
    short_for,
)
from fairrelease.config.tables import parents_first, table_conflicts
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.fairness.attributes import Attribute, columns_of
from fairrelease.decaf.fairness.definitions import DEBIASED, DEFINITIONS
from fairrelease.decaf.fairness.request import Fairness, Surrogate
from fairrelease.decaf.histories.linked import MAIN
from fairrelease.decaf.private.domain import unusable_rules
from fairrelease.decaf.schema.constraints import parse_rule, read_rules
from fairrelease.decaf.schema.rows import RARE_BELOW, RealRows
from fairrelease.locations import NAME_PATTERN, is_inside

DefinitionName = Literal[*DEFINITIONS]  # type: ignore[valid-type]
MIN_ROWS = 100
_SOURCES = {"tables": {"__all__": {"source"}}}  # which are as private as the main table's
_Count = Annotated[int, Field(ge=1)]
_Columns = Annotated[Texts, AfterValidator(lambda listed: list(dict.fromkeys(listed)))]
_Direction = Annotated[Literal["increasing", "decreasing"], BeforeValidator(lower)]
_Declared = Annotated[Declaration, BeforeValidator(short_for("type"))]


def _as_sets(given: Any) -> Any:
    """A plain list of columns is one set."""
    is_one = isinstance(given, list) and given and all(isinstance(item, str) for item in given)
    return [given] if is_one else given


def _beside_tolerance(gates: Gates, info: ValidationInfo) -> Gates:
    tolerance = info.data.get("tolerance")
    return gates if tolerance is None else gates.allowing(tolerance)


class Config(Section):
    """One dataset's settings, as docs/config.md describes them.

    Each field is marked with the first step that it `Affects`, or as PRIVATE.
    """

    name: Annotated[str, Field(pattern=NAME_PATTERN), Affects.PUBLISH]
    source: Annotated[Source, BeforeValidator(short_for("uri")), PRIVATE]
    destination: Annotated[Location, PRIVATE]
    protected: Annotated[Texts, Field(min_length=1), Affects.SPLIT]
    publish_protected: Annotated[bool, Affects.GENERATE] = True
    target: Annotated[str, Affects.SPLIT]
    favourable: Annotated[Texts, Field(min_length=1), Affects.SPLIT]
    definitions: Annotated[
        list[Annotated[DefinitionName, BeforeValidator(lower)]],
        Field(min_length=1),
        BeforeValidator(as_list),
        AfterValidator(lambda listed: list(dict.fromkeys(listed))),
        Affects.PUBLISH,  # each is made and audited on its own
    ] = ["ftu", "dp"]
    explanatory: Annotated[Texts, Affects.GENERATE] = []
    seed: Annotated[int, Affects.DISCOVER] = 0
    workspace: Annotated[Location, PRIVATE] = ".fairrelease"
    rows: Annotated[_Count | None, Affects.GENERATE] = None
    method: Annotated[Literal["repair", "cut"], Affects.GENERATE] = "repair"
    cut: Annotated[Cut, Affects.GENERATE] = Cut()
    objective: Annotated[Literal["hybrid", "likelihood", "adversarial"], Affects.TRAIN] = "hybrid"
    adversarial_loss: Annotated[Literal["wasserstein", "minimax"], Affects.TRAIN] = "wasserstein"
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$"), PRIVATE] = "auto"
    batch_rows: Annotated[_Count | None, Affects.TRAIN] = None
    entity_key: Annotated[Texts, Affects.SPLIT] = []
    order_by: Annotated[Texts, Affects.SPLIT] = []
    tables: Annotated[dict[str, ChildTable], AfterValidator(parents_first), Affects.SPLIT] = {}
    expectations: Annotated[Location | None, PRIVATE] = None
    keep: Annotated[Texts, Affects.SPLIT] = []
    columns: Annotated[dict[str, Column], Affects.SPLIT] = {}
    types: Annotated[dict[str, _Declared], PRIVATE] = {}  # like `source`, it says how to read
    rules: Annotated[Texts, Affects.SPLIT] = []
    relations: Annotated[bool, Affects.SPLIT] = True
    ignore_relations: Annotated[Texts, Affects.SPLIT] = []
    weights: Annotated[str | None, Affects.SPLIT] = None
    graph: Annotated[Graph, Affects.DISCOVER] = Graph()
    tolerance: Annotated[Share | None, Affects.GENERATE] = None
    monotone: Annotated[dict[str, _Direction], Affects.GENERATE] = {}
    subsets: Annotated[list[_Columns], BeforeValidator(_as_sets), Affects.GENERATE] = []
    gates: Annotated[Gates, AfterValidator(_beside_tolerance), Affects.AUDIT] = Gates()
    selection_rates: Annotated[
        list[Annotated[float, Field(gt=0, lt=1)]],
        Field(max_length=10),
        BeforeValidator(lambda rates: [rates] if isinstance(rates, str | float) else rates),
        AfterValidator(lambda rates: sorted(set(rates))),
        Affects.GENERATE,
    ] = []
    rare_below: Annotated[_Count, Affects.SPLIT] = RARE_BELOW
    privacy: Annotated[Privacy | None, Affects.SPLIT] = None
    description: Annotated[str | None, Affects.PUBLISH] = None
    license: Annotated[str | None, Affects.PUBLISH] = None
    creator: Annotated[str | None, Affects.PUBLISH] = None
    url: Annotated[PublicUrl | None, Affects.PUBLISH] = None
    continue_days: Annotated[int, Field(ge=0, le=3_650), Affects.PUBLISH] = 90
    refresh: Annotated[Literal["always", "needed"], BeforeValidator(lower), PRIVATE] = "always"
    changes: Annotated[AllowedChanges, PRIVATE] = AllowedChanges()
    schedule: Annotated[Schedule | None, BeforeValidator(short_for("cron")), PRIVATE] = None
    iceberg: Annotated[Iceberg | None, PRIVATE] = None
    notify: Annotated[Texts, PRIVATE] = []
    retention: Annotated[Retention | None, PRIVATE] = None
    timeout_hours: Annotated[float, Field(gt=0, le=8_760), PRIVATE] = 12
    dask: Annotated[str | None, PRIVATE] = None
    accept_unsafe_store: Annotated[bool, PRIVATE] = False

    @model_validator(mode="after")
    def _consistent(self, info: ValidationInfo) -> Self:
        refuse_all(self._conflicts((info.context or {}).get("faulty", set())))
        return self

    def _conflicts(self, faulty: set[str]) -> Iterator[str]:
        """What is wrong between settings, unless it may come from leaving out a `faulty` one."""
        definitions = sorted({"ftu", *self.definitions} & DEBIASED.keys())
        if "explanatory" in faulty:
            definitions = [name for name in definitions if DEBIASED[name].parity != "explanatory"]
        if "method" in faulty and self.cut != Cut():
            definitions = []
        checks: list[Callable[[], object]] = [
            *(partial(self.fairness, definition) for definition in definitions),
            *(partial(read_rules, [rule], self.target) for rule in self.rules),
            partial(read_rules, self.rules, self.target),
            self.withheld,
        ]
        failed = []
        for check in checks:
            try:
                check()
            except InputError as error:
                failed.append(str(error))
        yield from failed
        if self.weights and not failed and self.weights in self._modelled_columns:
            yield (
                f"`weights` names {self.weights!r}, which another key needs in the release; a "
                "column of weights is left out of it, so name a copy of the column."
            )
        if self.rows and self.rows < MIN_ROWS:
            yield (
                f"`rows` is {self.rows}, and the audit needs at least {MIN_ROWS} to train on; ask "
                "for more, and take fewer after pulling."
            )
        if self.order_by and not (self.entity_key or "entity_key" in faulty):
            yield "`order_by` orders each person's rows, so it needs an `entity_key`."
        if self.target in self.order_by:
            yield "`order_by` names the target, which debiasing changes; name a time instead."
        yield from table_conflicts(self.tables, self.target)
        if "privacy" not in faulty:
            yield from self._privacy_conflicts(faulty, is_readable=not failed)
        if "workspace" not in faulty and is_inside(self.workspace, self.destination):
            yield (
                "the workspace holds real rows and lies inside the destination, which downstream "
                "teams can read; set `workspace` to a place outside it."
            )

    def _privacy_conflicts(self, faulty: set[str], *, is_readable: bool) -> Iterator[str]:
        if not self.privacy:
            if name := next(
                (n for n, column in self.columns.items() if column.values or column.range), None
            ):
                yield f"Column {name!r} has `values` or a `range`, which only `privacy` uses."
            return
        if self.tables:
            yield (
                "`privacy` cannot cover linked `tables`. Leave one of them out, or add what you "
                "need of those tables to the main one as columns, such as a count and a mean."
            )
        if self.weights:
            yield "`weights` cannot be used with `privacy`; leave one of them out."
        if self.privacy.rows_per_person and not (self.entity_key or "entity_key" in faulty):
            yield "`privacy.rows_per_person` needs an `entity_key`, which says whose a row is."
        if is_readable:
            yield from unusable_rules(read_rules(self.rules))

    @property
    def dataset(self) -> str:
        """DESTINATION/NAME, under which the releases are."""
        return f"{self.destination}/{self.name}"

    @property
    def sources(self) -> list[Source]:
        """Where the main table is, and then each other one."""
        return [self.source, *(table.source for table in self.tables.values())]

    @property
    def cuts(self) -> dict[str, list[float]]:
        """By numeric column, the values at which its groups begin."""
        return {name: column.cuts for name, column in self.columns.items() if column.cuts}

    @property
    def spelt_by(self) -> dict[str, list[str]]:
        """By protected column, the others that the owner has declared to say the same."""
        declared = ((name, column.spelt_by) for name, column in self.columns.items())
        return {name: others for name, others in declared if others is not None}

    @property
    def public_columns(self) -> list[str]:
        """The columns whose values the owner has declared to be no secret."""
        return [name for name, column in self.columns.items() if column.public]

    @property
    def published_labels(self) -> list[str]:
        """The columns whose categories the owner has chosen to publish, by a role or a type."""
        declared = [name for name, column in self.columns.items() if column.type == "categorical"]
        return [self.target, *self.protected, *declared]

    @property
    def named_columns(self) -> set[str]:
        """Every column that the config mentions."""
        return {*self.needed_columns, *self.keep, *self.columns}

    @property
    def kept_columns(self) -> set[str] | None:
        """The columns to release, or None for all: those under `keep`, and the needed ones."""
        return {*self.needed_columns, *self.keep} if self.keep else None

    @property
    def needed_columns(self) -> set[str]:
        """The columns that have a role, or that a rule, the graph or an option names."""
        links = [*self.order_by, *self.keys_into(MAIN)]
        return {*self._modelled_columns, *links, *filter(None, [self.weights])}

    def referred_keys(self, table: str) -> list[tuple[str, ...]]:
        """For each of a table's child tables, the columns by which that refers to its rows."""
        children = (child for child in self.tables.values() if child.parent == table)
        return [tuple(child.key.values()) for child in children]

    def keys_into(self, table: str) -> list[str]:
        """All those columns, each once."""
        return list(dict.fromkeys(chain(*self.referred_keys(table))))

    @property
    def _modelled_columns(self) -> set[str]:
        graph, cut = self.graph, [surrogate.edge for surrogate in self.cut.surrogates]
        lists = [*(graph.edges or []), *graph.required, *graph.forbidden, *graph.tiers, *cut]
        roles = {self.target, *self.protected, *self.explanatory, *self.entity_key}
        ruled = (parse_rule(text).columns for text in self.rules)
        return roles.union(*lists, self.monotone, *self.subsets, *self.spelt_by.values(), *ruled)

    def column(self, name: str) -> Column:
        """A column's settings, or the defaults if it has none."""
        return self.columns.get(name, Column())

    def attributes(self, real: RealRows) -> list[Attribute]:
        """Find the protected attributes in some primitive rows, where `spelt_by` is not given."""
        return self.fairness("ftu").attributes(real.one_row_each())

    def withheld(self, attributes: Sequence[Attribute] = ()) -> list[str]:
        """The columns that a release leaves out, of those declared and of any `attributes` found.

        Raises `InputError` if a subset names one, since no team could train on it.
        """
        if self.publish_protected:
            return []
        names = [*self.protected, *chain(*self.spelt_by.values()), *columns_of(attributes)]
        if name := next((name for name in chain(*self.subsets) if name in names), None):
            raise InputError(
                f"`subsets` names {name!r}, which `publish_protected: false` leaves out of the "
                "release; remove it from `subsets`."
            )
        return list(dict.fromkeys(names))

    def fairness(self, definition: str, attributes: Sequence[Attribute] = ()) -> Fairness:
        """What the generator is asked for, to meet one definition, with any `attributes` found."""
        found = {
            name: [other for other in attribute.columns if other != name]
            for attribute in attributes
            for name in attribute.protected
        }
        return Fairness(
            definition,
            protected=self.protected,
            target=self.target,
            favourable=self.favourable,
            explanatory=self.explanatory,
            method=self.method,
            cuts=self.cuts,
            criterion=self.cut.criterion,
            surrogates={s.edge: Surrogate(s.kind, s.value) for s in self.cut.surrogates},
            ratio=self.gates.ratio,
            selection_rates=self.selection_rates,
            tolerance=self.tolerance,
            monotone=self.monotone,
            subsets=self.subsets,
            spelt_by=found or self.spelt_by,
            withheld=self.withheld(attributes),
        )

    def public(self, up_to: Affects = Affects.PUBLISH) -> dict[str, Any]:
        """The settings that a manifest may show, or only those that reach a step."""
        shown = {name for name, step in _STEPS.items() if step <= up_to}
        return self.model_dump(mode="json", include=shown, exclude=_SOURCES)


def first_steps(config: type[Config]) -> dict[str, Affects]:
    """By public setting, the first step that it affects. Raises if a setting has no mark."""
    fields = config.model_fields.items()
    steps = {name: m for name, field in fields for m in field.metadata if isinstance(m, Affects)}
    if unmarked := [n for n, field in fields if (n in steps) == (PRIVATE in field.metadata)]:
        raise TypeError(f"Mark the setting `{unmarked[0]}` with a step of `Affects`, or PRIVATE.")
    return steps


_STEPS = first_steps(Config)
