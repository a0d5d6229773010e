"""Check a source for whatever would stop or spoil a run after training has begun.

That includes people who have several rows, and text columns that may hold their names.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
from pandas.api.types import is_string_dtype

from fairrelease.config import Config
from fairrelease.decaf.concealment.people import Key, Repeats, find_repeats
from fairrelease.decaf.concealment.personal import BIRTH_DATES, personal_kind
from fairrelease.decaf.concealment.screening import Withheld, find_withheld_labels
from fairrelease.decaf.errors import InputError, require_columns
from fairrelease.decaf.fairness.attributes import Attribute
from fairrelease.decaf.graph import build_graph, require_edges
from fairrelease.decaf.histories.linked import MAIN
from fairrelease.decaf.inference.evidence import ignored_sets
from fairrelease.decaf.schema.columns import is_number
from fairrelease.decaf.schema.constraints import parse_rule
from fairrelease.decaf.schema.encoders import fit_encoders
from fairrelease.decaf.schema.roles import require_groups
from fairrelease.decaf.schema.scales import TEMPORAL, primitive, primitive_table, scales_of
from fairrelease.errors import Problems
from fairrelease.ingest.parsing.text import UNKNOWN, as_missing, first_row, yaml_scalar
from fairrelease.ingest.parsing.types import is_named_as_id
from fairrelease.tables import cell_sizes, to_series

_TELLING_ROWS, _LONGEST_LABEL = 500, 200


def note_unknown_columns(config: Config, names: list[str], problems: Problems) -> None:
    """Note a problem for each column that the config names and that is not among `names`."""
    others = {"entity_key": config.entity_key, "keep": config.keep, "columns": list(config.columns)}
    others["order_by"] = config.order_by
    children = (item for item in config.tables.items() if item[1].parent == MAIN)
    others |= {f"tables.{name}.key": list(table.key.values()) for name, table in children}
    others["weights"] = list(filter(None, [config.weights]))
    others["types"] = list(config.types) if config.privacy else []
    for setting, wanted in (_roles(config) | others).items():
        for name in wanted:
            with problems.noted():
                require_columns([name], names, setting)


def require_usable_columns(config: Config, types: Mapping[str, str], sample: pd.DataFrame) -> None:
    """Raise `InputError` if a column cannot have its role, as an identifier cannot be a target."""
    _require_usable_roles(config, types, sample)
    if not is_number(sample[config.target]):
        fit_encoders(sample[[config.target]])


def require_sound_types(
    config: Config, types: Mapping[str, str], empty: pd.DataFrame, names: list[str]
) -> None:
    """Raise `InputError` for whatever is wrong with the columns' types, without seeing a row.

    `empty` is a table of no rows that has their dtypes.
    """
    _require_usable_roles(config, types, empty)
    ignored_sets(config.ignore_relations, names)
    modelled = [name for name, kind in types.items() if kind not in ("id", "drop")]
    require_columns(config.cuts, modelled, "cuts")
    if name := next((name for name in config.monotone if types[name] == "categorical"), None):
        raise InputError(
            f"`monotone` names {name!r}, whose values have no order; make them numbers, as a `map` "
            "such as {low: 1, high: 2} does, and declare it numeric."
        )
    for rule in map(parse_rule, config.rules):
        rule.broken(primitive_table(empty[rule.columns]), scales_of(empty[rule.columns]))
    _require_sound_graph(config, modelled)


def _require_usable_roles(config: Config, types: Mapping[str, str], sample: pd.DataFrame) -> None:
    for role, wanted in _roles(config).items():
        unfit = {"id", "drop"}
        if role in ("protected", "target"):
            unfit |= {*TEMPORAL, "year_only"}
        if name := next((name for name in wanted if types[name] in unfit), None):
            raise InputError(
                f"`{role}` names {name!r}, whose type is {types[name]}; set its `type` under "
                "`columns` to numeric or categorical."
            )
    for name in config.protected:
        require_groups(primitive(sample[name]), config.cuts.get(name, ()))


def require_sound_rows(config: Config, sample: pd.DataFrame, examples: pd.DataFrame) -> None:
    """Raise one `InputError` for all that is wrong with the rows, such as Male beside male.

    `sample` is as the model sees it. `examples` has every value of the target and protected
    columns.
    """
    problems = Problems()
    for _, column in examples.items():
        with problems.noted():
            _require_one_spelling(column)
    if not config.column(config.target).type:
        with problems.noted():
            _require_known_outcomes(examples[config.target])
    with problems.noted():
        config.fairness("ftu").check(pd.concat([sample, examples], ignore_index=True))
    for name in sample:
        with problems.noted():
            fit_encoders(sample[[name]])
    with problems.raised_together():
        _require_sound_graph(config, list(sample))


def require_published_inputs(config: Config, attributes: list[Attribute], names: list[str]) -> None:
    """Raise `InputError` unless a release of these columns has the ones that teams learn from."""
    withheld = config.withheld(attributes)
    if name := next(
        (n for n in withheld if n in [*config.keys_into(MAIN), *config.order_by]), None
    ):
        raise InputError(
            f"`publish_protected: false` leaves out {name!r}, which a `key` or `order_by` needs; "
            "name another column there, or remove that key."
        )
    if withheld and {*names} <= {config.target, *withheld}:
        raise InputError(
            f"`publish_protected: false` leaves out {', '.join(map(repr, withheld))}, and so every "
            "column that a model could learn from; add other columns, or remove that key."
        )


def _require_sound_graph(config: Config, names: list[str]) -> None:
    graph = build_graph(config.graph.edges or [], names)
    if config.graph.edges is not None:
        require_edges(graph, [surrogate.edge for surrogate in config.cut.surrogates])
    config.graph.knowledge.allowed(names)


def _roles(config: Config) -> dict[str, list[str]]:
    return {
        "protected": config.protected,
        "target": [config.target],
        "explanatory": config.explanatory,
        "monotone": list(config.monotone),
        "subsets": [name for subset in config.subsets for name in subset],
        "spelt_by": [name for others in config.spelt_by.values() for name in others],
        "rules": [name for text in config.rules for name in parse_rule(text).columns],
    }


def _require_known_outcomes(target: pd.Series) -> None:
    """As a class of its own, NA would silently count as the unfavourable outcome."""
    unknown = target[target.astype("str").str.lower().isin(UNKNOWN)]
    if len(unknown):
        raise InputError(
            f"The target {target.name!r} has a mark such as NA or ? ({first_row(unknown)}); "
            f"{as_missing(unknown.astype('str'))}, or declare it categorical if that is an outcome."
        )


def _require_one_spelling(column: pd.Series) -> None:
    if is_number(column):
        return
    values = column.dropna().astype("str").drop_duplicates()
    plain = values.str.normalize("NFKC").str.strip().str.casefold().str.removesuffix(".")
    variants = values[plain.duplicated()]
    if len(variants):
        raise InputError(
            f"Column {column.name!r} spells one value in two ways that differ only in case, "
            f"spaces, Unicode form or a final dot ({first_row(variants)}); make them the same, or "
            "under `columns` give it a `map` such as {male: Male}."
        )


@dataclass(frozen=True)
class Screening:
    """What `screen` found: whose each row is, and which text columns may not be published."""

    key: Key  # by which people are counted
    repeats: Repeats | None  # where that is not the config's
    withheld: dict[str, Withheld]  # undeclared text columns that may not be published as they are

    @property
    def notes(self) -> list[str]:
        """A sentence for the owner, if rows repeat per person in a way that the config omits."""
        if not self.repeats:
            return []
        return [
            f"Rows repeat per person or household ({self.repeats}), so those count as one. If "
            "another column says whose row it is, name it as `entity_key`. If they are strangers', "
            "give that column `public: true` under `columns`"
        ]


def screen(
    rows: pd.DataFrame,
    modelled: pd.DataFrame,
    types: Mapping[str, str],
    config: Config | None = None,
    protected: list[str] | None = None,
) -> Screening:
    """Look for people who have several rows, and for text columns that may hold their names.

    `modelled` is `rows` as a model would see them. Without a config, give `protected`.
    """
    key = Key(config.entity_key if config else [])
    protected = config.protected if config else protected or []
    public, labels = (config.public_columns, config.published_labels) if config else ([], protected)
    unused = [name for name in types if types[name] in ("id", "drop")]
    identifiers = [
        name for name in unused if name in key.names or _is_label(rows[name], types[name])
    ]
    table = pd.DataFrame({**modelled, **rows[identifiers]}, copy=False)
    if repeats := find_repeats(key.rows(table, rows), protected, identifiers, public, labels):
        key = repeats.key
    real = key.rows(modelled, rows)
    return Screening(key, repeats, find_withheld_labels(real, labels, protected, public))


def question(name: str, why: Withheld) -> str:
    """Ask the owner whether a text column may be published, with a config line for each answer."""
    column = yaml_scalar(name)
    return (
        f"Column {name!r} holds {why.reason}. If they are names or reference numbers, a release "
        f"would give them away. Under `columns`, add `{column}: {{type: id}}` for made-up values "
        f"or, if they are no secret, `{column}: {{type: categorical}}`."
    )


def may_say_whose(batch: pa.Table, name: str) -> bool:
    """Whether a column may identify people, and so is read even if `keep` leaves it out."""
    cells = batch[name][:_TELLING_ROWS]
    if pa.types.is_nested(cells.type) or cell_sizes(cells).max(initial=0) > _LONGEST_LABEL:
        return False
    return _is_label(to_series(cells).rename(name), "drop")


def _is_label(column: pd.Series, kind: str) -> bool:
    """A column may be dropped for any reason, and may be of any type."""
    if not (is_number(column) or is_string_dtype(column.dtype) or column.dtype == "category"):
        return False
    return (
        kind == "id" or is_named_as_id(column) or personal_kind(column) not in (None, BIRTH_DATES)
    )
