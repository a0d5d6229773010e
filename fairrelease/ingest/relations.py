"""The relations of a source, as its config lets them be found."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from fairrelease.config.settings import Config
from fairrelease.decaf.concealment.numbers import find_private_numbers
from fairrelease.decaf.histories.linked import MAIN
from fairrelease.decaf.inference.evidence import columns_named
from fairrelease.decaf.inference.search import find_relations
from fairrelease.decaf.schema.constraints import Spellings, parse_rule
from fairrelease.decaf.schema.roles import TableSpec
from fairrelease.decaf.schema.rows import RealRows


def table_spec(config: Config, columns: Iterable[str]) -> TableSpec:
    """What a config says about a table of these columns."""
    spec = child_spec(config, MAIN, columns)
    return replace(spec, target=config.target, protected=config.protected)


def child_spec(config: Config, name: str, columns: Iterable[str]) -> TableSpec:
    """The same of any one of its tables, without the roles that only the main one has."""
    names, settings = list(columns), config.tables.get(name, config)
    # A column that is not modelled has no relation to turn off.
    ignored = [t for t in settings.ignore_relations if {*columns_named(t, names)} <= {*names}]
    return TableSpec(
        rules=settings.rules,
        relations=config.relations,
        ignore_relations=ignored,
        public=[n for n, column in settings.columns.items() if column.public and n in names],
        rare_below=config.rare_below,
    )


def relations_in(config: Config, real: RealRows, table: str = MAIN) -> list[Spellings]:
    """The relations that a release of these rows would keep."""
    if not config.relations or real.table.empty:
        return []
    spec = child_spec(config, table, real.table) if table else table_spec(config, real.table)
    return find_relations(real, spec, find_private_numbers(real, spec.protected, spec.public))


def relations_without(texts: Iterable[str], withheld: Iterable[str]) -> list[str]:
    """Keep the relations that name no withheld column. The others would tell how to work it out."""
    return [text for text in texts if {*parse_rule(text).columns}.isdisjoint(withheld)]


def unkept_notes(found: list[Spellings], kept: list[str]) -> Iterator[str]:
    """A note for each relation that was found, and that the model keeps in no spelling."""
    for spellings in found:
        if not any(text in kept for text in spellings):
            yield (
                f"The relation {spellings[0]} is not kept, since the graph lets none of its "
                "columns have the others as parents; join them in `graph`, or list it under `rules`"
            )
