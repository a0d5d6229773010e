"""Find in a source whatever would otherwise stop a run, or spoil it, after training has begun."""

from collections.abc import Mapping

import pandas as pd

from fairrelease.config import Config
from fairrelease.decaf.errors import InputError, require_columns
from fairrelease.decaf.graph import build_graph, require_edges
from fairrelease.decaf.inference.relation import ignored_sets
from fairrelease.decaf.schema.columns import fit_columns, is_number
from fairrelease.decaf.schema.roles import require_groups
from fairrelease.decaf.schema.rules import Rule
from fairrelease.decaf.schema.scales import TEMPORAL, primitive, primitive_table
from fairrelease.decaf.schema.schema import scales_of
from fairrelease.errors import Problems
from fairrelease.ingest.parsing.text import UNKNOWN, first_row


def note_unknown_columns(config: Config, names: list[str], problems: Problems) -> None:
    others = {"entity_key": config.entity_key, "keep": config.keep, "columns": list(config.columns)}
    others["weights"] = list(filter(None, [config.weights]))
    others["types"] = list(config.types) if config.privacy else []
    for setting, wanted in (_roles(config) | others).items():
        for name in wanted:
            with problems.noted():
                require_columns([name], names, setting)


def require_usable_columns(config: Config, types: Mapping[str, str], sample: pd.DataFrame) -> None:
    _require_usable_roles(config, types, sample)
    if not is_number(sample[config.target]):
        fit_columns(sample[[config.target]])


def require_sound_types(
    config: Config, types: Mapping[str, str], empty: pd.DataFrame, names: list[str]
) -> None:
    """All that can be required without a look at any row. `empty` has the columns' dtypes."""
    _require_usable_roles(config, types, empty)
    ignored_sets(config.ignore_relations, names)
    modelled = [name for name, kind in types.items() if kind not in ("id", "drop")]
    require_columns(config.cuts, modelled, "cuts")
    if name := next((name for name in config.monotone if types[name] == "categorical"), None):
        raise InputError(
            f"`monotone` names {name!r}, whose values have no order; make them numbers, as a `map` "
            "such as {low: 1, high: 2} does, and declare it numeric."
        )
    for rule in map(Rule, config.rules):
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
    """`sample` is as the model sees it. `examples` has every value of the role columns."""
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
            fit_columns(sample[[name]])
    with problems.raised_together():
        _require_sound_graph(config, list(sample))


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
        "rules": [name for text in config.rules for name in Rule(text).columns],
    }


def _require_known_outcomes(target: pd.Series) -> None:
    """As a class of its own, NA would silently count as the unfavourable outcome."""
    unknown = target[target.astype("str").str.lower().isin(UNKNOWN)]
    if len(unknown):
        raise InputError(
            f"The target {target.name!r} has a mark such as NA or ? ({first_row(unknown)}); list "
            "it under `source.missing`, or declare the column categorical if it is an outcome."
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
