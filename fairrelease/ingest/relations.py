"""The relations of a source, as its config lets them be found."""

from collections.abc import Iterable, Iterator

from fairrelease.config.settings import Config
from fairrelease.decaf.concealment.numbers import find_private_numbers
from fairrelease.decaf.inference.evidence import columns_named
from fairrelease.decaf.inference.search import find_relations
from fairrelease.decaf.schema.constraints import Spellings, parse_rule
from fairrelease.decaf.schema.roles import TableSpec
from fairrelease.decaf.schema.rows import RealRows


def table_spec(config: Config, columns: Iterable[str]) -> TableSpec:
    """What a config says about a table of these columns."""
    names = list(columns)
    # A column that is not modelled has no relation to turn off.
    ignored = [
        text for text in config.ignore_relations if {*columns_named(text, names)} <= {*names}
    ]
    return TableSpec(
        target=config.target,
        protected=config.protected,
        rules=config.rules,
        relations=config.relations,
        ignore_relations=ignored,
        public=list(config.public_columns),
        rare_below=config.rare_below,
    )


def relations_in(config: Config, real: RealRows) -> list[Spellings]:
    """The relations that a release of these rows would keep."""
    if not config.relations:
        return []
    spec = table_spec(config, real.table.columns)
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
