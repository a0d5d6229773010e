"""From real histories to the flat tables that their generator learns from.

Each table gives two steps: an owner's first row, and a later one, each beside its context. A step
is a `Table` like any other, so it has relations, transforms and a graph, and those now reach across
rows and tables: "a balance is the last one plus the amount", or "a payment follows its loan".
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain, product
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd

from ..concealment.blurring import blur
from ..data import ExactSource, Table
from ..discovery.search import complete
from ..graph import Knowledge
from ..inference.evidence import can_be_named, number, quoted
from ..inference.search import find_relations
from ..schema.cells import LEAST_EXPECTED
from ..schema.columns import is_feature, is_number, rank_cells
from ..schema.constraints import Constraint, Equivalence, Limits, Spellings, parse_rule
from ..schema.roles import TableSpec
from ..schema.rows import RARE_BELOW, RealRows
from ..schema.scales import primitive, primitive_table
from ..schema.schema import Schema
from .ages import add_ages
from .course import LEFT, PLACE, Course, ancestry, first, of_ancestor, siblings
from .endings import Endings
from .features import HistoryFeatures, count_of, earlier, is_count, is_extreme
from .linked import MAIN, Linked
from .order import times
from .totals import Total, find_totals

SAMPLED_ROWS = 250_000  # of any one table, that are learnt from or audited
LABELS = "labels"
FEWEST_PEOPLE = 10  # whom a step can be learnt from


def step_name(table: str, *, is_later: bool) -> str:
    """What one of a table's two steps is listed as."""
    return f"{'later' if is_later else 'first'} {table}".strip()


@dataclass(frozen=True)
class Outline:
    """All that is fitted to the histories, apart from the steps.

    Attributes:
        schemas: Of each table as a whole, if it has a column to model.
        lengths: How many main rows people have before any ending, and the share with each number.
    """

    parents: dict[str, str]
    courses: dict[str, Course]
    schemas: dict[str, Schema]
    features: HistoryFeatures
    lengths: tuple[list[int], list[float]]
    totals: list[Total]
    endings: Endings

    def to_json(self) -> bytes:
        """The bytes that `from_json` reads."""
        fields = vars(self) | {
            "courses": {name: asdict(course) for name, course in self.courses.items()},
            "schemas": {name: schema.to_json() for name, schema in self.schemas.items()},
            "features": asdict(self.features),
            "totals": list(map(asdict, self.totals)),
            "endings": asdict(self.endings),
        }
        return json.dumps(fields, default=np.generic.item).encode()

    @classmethod
    def from_json(cls, data: bytes) -> Self:
        """The outline that `to_json` was called on."""
        fields = json.loads(data)
        return cls(
            fields["parents"],
            {name: Course(**course) for name, course in fields["courses"].items()},
            {name: Schema.from_json(schema) for name, schema in fields["schemas"].items()},
            HistoryFeatures(**fields["features"]),
            fields["lengths"],
            [Total(**total) for total in fields["totals"]],
            Endings(**fields["endings"]),
        )


@dataclass(frozen=True)
class PreparedHistories:
    """All that a generator of histories may see, and what the audit needs beside the real rows.

    Attributes:
        steps: By `step_name`, and under `LABELS` the main rows with the features that repair sees.
        sampled: The people whose rows in the child tables were learnt from.
        concealed: Their rows, without rare values.
        features: Of all main rows, likewise.
        relations: By child table, those that were found within its rows.
    """

    outline: Outline
    steps: dict[str, Table]
    sampled: np.ndarray
    concealed: Linked
    features: pd.DataFrame
    relations: dict[str, list[str]]


@dataclass(frozen=True)
class Layout:
    """What is known of one table: its order, and the keys by which its children refer to it.

    Attributes:
        protected: The columns that spell a protected attribute, of which no feature is made.
    """

    order_by: Sequence[str] = ()
    keys: Sequence[Sequence[str]] = ()
    protected: Sequence[str] = ()


def prepare_histories(
    real: Linked,
    main: tuple[ExactSource, Table],
    prepare_child: Callable[[str, RealRows], tuple[ExactSource, Table]],
    layouts: Mapping[str, Layout],
) -> PreparedHistories:
    """Make the steps of the training people's histories.

    Args:
        main: The main table as real rows, and as prepared.
        prepare_child: Does the same for some rows of a child table.
    """
    spec, sampled = main[1].spec, real.sample(SAMPLED_ROWS)
    assert spec.target is not None
    endings, counts = Endings.fit(real, spec.target), {n: real.counts(n) for n in real.tables}
    moments = pd.Series(times(real.tables[MAIN][list(layouts[MAIN].order_by)]))
    counts[MAIN] = endings.lengths(real, moments)
    hidden = {name: _concealed_counts(real, name, counts[name], spec.rare_below) for name in counts}
    whole = replace(real, tables=real.tables | {MAIN: main[1].rows.table})
    counted = _with_counts(real, counts)
    disguised = _with_counts(whole, hidden)
    few, concealed = counted.take(sampled), disguised.take(sampled)
    prepared = {MAIN: main}
    for name in real.parents:
        if own := list(real.tables[name]):
            rows = few.rows(name)
            prepared[name] = prepare_child(name, rows.with_table(rows.table[own]))
            concealed.tables[name] = concealed.tables[name].assign(**prepared[name][1].rows.table)

    sides = dict.fromkeys(real.parents, (few, concealed)) | {MAIN: (counted, disguised)}
    courses, ages = {}, {}
    for name, layout in layouts.items():
        ages[name] = list(add_ages(*sides[name], name, layout.order_by, spec.rare_below))
        rules = prepared[name][1].schema.rules if name in prepared else []
        longest = int(hidden[name].max())
        courses[name] = Course.fit(
            sides[name][0], name, longest, layout.order_by, layout.keys, rules
        )
    plain = concealed.map(lambda name, table: primitive_table(table[real.tables[name].columns]))
    protected = layouts[MAIN].protected
    unlagged = main[1].schema.with_equivalents(protected)
    lagged = [n for n in courses[MAIN].varying if n in real.tables[MAIN] and n not in unlagged]
    features = HistoryFeatures.fit(
        plain.map(lambda n, t: t.drop(columns=[*layouts[n].protected])), lagged
    )

    steps: dict[str, Table] = {}
    for name, course in courses.items():
        about = features, hidden[MAIN], spec, prepared.get(name), ages[name]
        steps |= _Steps(course, *sides[name], *about).tables()
    made = features(whole.primitive)
    for name in made.columns.difference(list(map(earlier, lagged))):
        made[name] = blur(made[name], real.rows(MAIN).people, spec.rare_below)
    steps[LABELS] = _labels(main[1], made, protected)

    totals, exact = list[Total](), real.take(sampled).primitive
    for name, parent in real.parents.items() if spec.relations else ():
        layout, own = layouts[parent], prepared[parent][1].spec if parent in prepared else spec
        taken = {*own.roles, *own.ignore_relations, *layout.order_by, *chain(*layout.keys)}
        totals += find_totals(exact, name, [n for n in exact.tables[parent] if n not in taken])

    sizes = pd.Series(1.0 if real.weights is None else real.weights, range(real.n_people))
    shares = sizes.groupby(hidden[MAIN]).sum() / sizes.sum()
    schemas = {name: table.schema for name, (_, table) in prepared.items()}
    lengths = shares.index.tolist(), shares.tolist()
    outline = Outline(real.parents, courses, schemas, features, lengths, totals, endings)
    relations = {n: [texts[0] for texts in t.relations] for n, (_, t) in prepared.items() if n}
    return PreparedHistories(outline, steps, sampled, plain, made, relations)


def _concealed_counts(real: Linked, name: str, exact: np.ndarray, rare_below: int) -> np.ndarray:
    """A table's counts of rows, without any that could single a person out."""
    counts = pd.Series(exact, name=count_of(name))
    people = real.rows(real.parents.get(name, MAIN)).people
    people = people[real.places(MAIN) == 0] if name == MAIN else people
    counts = blur(counts, people, rare_below).fillna(counts.min())
    if len(np.unique(people[real.counts(name) > 1])) < FEWEST_PEOPLE:
        counts = counts.clip(upper=1)
    return counts.to_numpy(np.int64)


def _with_counts(linked: Linked, counts: Mapping[str, np.ndarray]) -> Linked:
    """How many children a row has is one more of its columns, and is generated with it."""

    def counted(name: str, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(**{count_of(child): counts[child] for child in linked.children(name)})

    return linked.map(counted)


@dataclass(frozen=True)
class _Steps:
    """Makes one table's steps from its `real` and its `concealed` rows, which have their counts.

    Attributes:
        lengths: By person, the concealed count of their main rows.
        prepared: The table by itself, unless it has no column to model.
        ages: The formulas of its columns that count time.
    """

    course: Course
    real: Linked
    concealed: Linked
    features: HistoryFeatures
    lengths: np.ndarray
    main: TableSpec
    prepared: tuple[ExactSource, Table] | None
    ages: list[str]

    def tables(self) -> dict[str, Table]:
        course, name = self.course, self.course.name
        places, owners = self.real.places(name), self.real.owners[name]
        real_above, above = self._above(self.real), self._above(self.concealed)
        # The rows past the longest history that many people share would be somebody's own.
        longest = course.longest
        real_above[count_of(name)] = np.maximum(real_above[count_of(name)], self.real.counts(name))
        above[count_of(name)] = np.maximum(
            above[count_of(name)], real_above[count_of(name)].clip(upper=longest)
        )
        steps = {}
        for is_later, own in (False, [*course.constant, *course.varying]), (True, course.varying):
            rows = np.flatnonzero((places > 0) == is_later)
            is_kept = places[rows] < max(longest, 1)
            if not (own and is_kept.any()):
                continue
            sides = []
            for linked, fixed in (self.real, real_above), (self.concealed, above):
                known = fixed.iloc[owners[rows]].reset_index(drop=True)
                if is_later:
                    known = pd.concat([known, course.past(linked.tables[name], places)], axis=1)
                own_rows = linked.tables[name][own].iloc[rows].reset_index(drop=True)
                side = pd.concat([course.context(known), own_rows], axis=1)
                sides.append(side[is_kept].reset_index(drop=True))
            steps[step_name(name, is_later=is_later)] = self._table(
                sides[0], sides[1], own, rows[is_kept]
            )
        return steps

    def _above(self, linked: Linked) -> pd.DataFrame:
        name = self.course.name
        if name == MAIN:
            return pd.DataFrame({count_of(name): self.lengths})
        return ancestry(linked, name).assign(**siblings(linked, name, self.features))

    def _table(
        self, exact: pd.DataFrame, concealed: pd.DataFrame, own: list[str], rows: np.ndarray
    ) -> Table:
        name, constant = self.course.name, self.course.constant  # which a rule may name
        varies = (n for n in exact if n in constant or concealed[n].nunique(dropna=False) > 1)
        given = [n for n in varies if n not in own]
        # Counts and times come first, so that what else a row has can follow from them.
        names = [
            *given,
            *sorted(own, key=lambda n: (not is_count(n), n not in self.course.order_by)),
        ]
        real, oversampled = self._weighed(exact[names], rows)
        spec = self._spec(given, own, is_later=bool(self.real.places(name)[rows[0]]))
        source = ExactSource(real, spec, oversampled)
        table = source.fitted_to(concealed[names], self._relations(real, spec, own))
        # Nothing bars a row for what it is given, and a limit on its context only bars codes.
        fitted = {
            text: replace(each, is_checked=False)
            if isinstance(each, Limits) and any(map(is_feature, each.columns))
            else each
            for text, each in table.fitted.items()
        }
        schema = _without_given_ties(table.schema, concealed, given)
        seen = self._with_real_gaps(real.primitive.table, table.rows.primitive.table, schema)
        return replace(table, rows=real.with_table(seen), schema=schema, fitted=fitted)

    def _weighed(self, table: pd.DataFrame, rows: np.ndarray) -> tuple[RealRows, np.ndarray | None]:
        """A step's rows with their weights as evidence, and what those leave to their shares.

        As in a flat table, a minority that a survey sought out is learnt from all its rows.
        """
        name, real = self.course.name, self.real.rows(self.course.name)
        weights = extra = real.weights
        if name == MAIN and self.prepared:
            weights, extra = self.prepared[0].real.weights, self.prepared[0].oversampled
            extra = weights if extra is None else extra * (1 if weights is None else weights)
        if weights is not None and extra is not None:
            *_, (_, above) = [(MAIN, np.arange(len(weights))), *self.real.ancestors(name)]
            main = self.concealed.tables[MAIN]
            groups = [rank_cells(primitive(main[each]))[above] for each in self.main.protected]
            weights = weights / pd.Series(weights).groupby(groups).transform("mean").to_numpy()
            weights, extra = weights[rows], (extra / weights)[rows]
        elif extra is not None:
            extra = extra[rows]
        return RealRows(table, real.people[rows], weights=weights), extra

    def _spec(self, given: list[str], own: list[str], *, is_later: bool) -> TableSpec:
        spec = self.prepared[1].spec if self.prepared else TableSpec(relations=self.main.relations)
        return replace(
            spec,
            target=spec.target if spec.target in own else None,
            protected=[] if is_later else spec.protected,
            rules=[text for text in spec.rules if {*parse_rule(text).columns} & {*own}],
            given=given,
            recalled={name: earlier(name) for name in own if earlier(name) in given},
        )

    def _relations(self, real: RealRows, spec: TableSpec, own: list[str]) -> list[Spellings]:
        """Those within a row, and then any between it and its context."""
        within = self.prepared[1].relations if self.prepared else []
        private = self.prepared[0].private_numbers if self.prepared else {}
        found = []
        if spec.relations:
            target = self.main.target or ""
            tied = [PLACE, LEFT, count_of(self.course.name), *map(earlier, own), *own]
            tied += [*self.course.constant, *self._ancestors()]
            names = real.table.columns.intersection(tied, sort=False)
            names = names.drop([earlier(target), of_ancestor(MAIN, target)], errors="ignore")
            private = private | {earlier(name): values for name, values in private.items()}
            rows = real.with_table(real.table[names])
            found = find_relations(rows, spec, {n: private[n] for n in names if n in private})
        across = [each for each in found if any(map(is_feature, parse_rule(each[0]).columns))]
        across = [texts for texts in across if not self._says_less(parse_rule(texts[0]))]
        kept = [*within, *([text] for text in self.ages), *across]
        said = [{*parse_rule(texts[0]).columns} for texts in kept if "limits(" not in texts[0]]
        if spec.relations:
            kept += [
                [t] for t in _never_turning(real, spec) if {*parse_rule(t).columns} not in said
            ]
        return [each for each in kept if {*parse_rule(each[0]).columns} & {*own}]

    def _says_less(self, relation: Constraint) -> bool:
        """Whether a formula only repeats an age's, or says that a number mostly stays as it was.

        Its exceptions would be drawn with no regard to the last value, which a residual has.
        """
        names, ages = {*relation.columns}, [parse_rule(text) for text in self.ages]
        is_copy = any(names == {name, earlier(name)} for name in names)
        is_age = any(age.derived in names and len(names & {*age.columns}) > 1 for age in ages)
        return bool(relation.derived) and (is_copy or is_age)

    def _ancestors(self) -> list[str]:
        above = (table for table, _ in self.real.ancestors(self.course.name))
        return [of_ancestor(table, name) for table in above for name in self.real.tables[table]]

    def _with_real_gaps(
        self, exact: pd.DataFrame, concealed: pd.DataFrame, schema: Schema
    ) -> pd.DataFrame:
        """Move the context along with whatever concealment moved.

        Blurred one by one, two events a minute apart would lose that minute, and a salary would
        never stay the same. Gaps are blurred in their turn, before any is stored. But for a tie, no
        code changes, or the context would give away which rows were blurred, and so what they are.
        """
        course, seen = self.course, concealed.copy(deep=False)
        pairs = [(name, at(name)) for name in course.varying for at in (earlier, first)]
        pairs += product([course.clock] if course.clock else [], course.instants)
        for name, other in (pair for pair in pairs if {*pair} <= {*exact}):
            if is_number(exact[name]) and is_number(exact[other]):
                now, then, moved = (
                    c.astype(float) for c in (exact[name], exact[other], seen[name])
                )
                along, plain = moved - (now - then), seen[other].astype(float)
                codes = [schema.encoders[other].encode(each) for each in (along, plain)]
                is_kept = along.notna() & (codes[0] == codes[1]) & (plain != then)
                seen[other] = along.where(is_kept, plain).mask(now == then, moved)
            elif (is_same := (exact[name] == exact[other]).fillna(False)).any():
                seen[other] = seen[other].astype(seen[name].dtype).mask(is_same, seen[name])
        return seen


def _never_turning(real: RealRows, spec: TableSpec) -> Iterator[str]:
    """Yield a formula for a row's number, and an order for any other that only rises, or falls."""
    rows, free = real.primitive.table, {spec.target, *spec.ignore_relations}
    for name, last in spec.recalled.items():
        if is_number(rows[name]) and rows[name].count() and can_be_named(name) and name not in free:
            if PLACE in rows and (leads := rows[name] - rows[PLACE]).nunique(dropna=False) == 1:
                yield f"{quoted(name)} = {quoted(PLACE)} + {number(leads.iloc[0])}"
                continue
            for lower, upper in (last, name), (name, last):
                margins = rows[upper].astype(float) - rows[lower].astype(float)
                n_with, n_against = (
                    len({*real.people[each]}) for each in (margins > 0, margins < 0)
                )
                if n_against < RARE_BELOW and n_with >= LEAST_EXPECTED * (n_against + 1):
                    yield f"{quoted(lower)} <= {quoted(upper)}"


def _without_given_ties(schema: Schema, rows: pd.DataFrame, given: list[str]) -> Schema:
    """Leave at most one given column in each set of equivalents, since none of them may change."""
    constraints: list[Any] = []
    for each in schema.constraints:
        if isinstance(each, Equivalence):
            leader = [name for name in each.columns if name in given][:1]
            names = [*leader, *(name for name in each.columns if name not in given)]
            if len(names) < 2:
                continue
            each = Equivalence.of(names, schema.derived).fit(primitive_table(rows[names]))
        constraints.append(each)
    return replace(schema, constraints=constraints)


def _labels(main: Table, features: pd.DataFrame, protected: Sequence[str]) -> Table:
    """The main rows with the features that say more of the target, to learn it and the groups from.

    An earlier target is never one: on real people it is the biased one, whatever a release has.
    """
    target, rows = main.spec.target, primitive_table(main.rows.table)
    assert target is not None
    own = main.schema.with_equivalents([*protected, target])
    barred = list(map(earlier, own))
    plain = [name for name in rows if name not in own]
    tried = [name for name in features if name not in barred and not is_extreme(name)]
    table = pd.concat([rows[plain], features[tried], rows[[target]]], axis=1)
    graph = nx.empty_graph(table.columns, nx.DiGraph)
    graph.add_edges_from(edges := [(name, target) for name in plain])
    unlinked = list(product([*plain, *tried], repeat=2))
    knowledge = Knowledge(sinks=[target], required=edges, forbidden=unlinked)
    telling = complete(graph, table, knowledge).pred[target]
    given = [*plain, *(name for name in tried if name in telling)]
    table = pd.concat([table[given], rows[own]], axis=1)
    spec = replace(main.spec, rules=(), relations=False, protected=[], given=given)
    labels = RealRows(table, main.rows.people, weights=main.evidence.weights)
    return Table(labels, spec, Schema.fit(table, spec), main.source_rows)
