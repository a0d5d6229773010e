"""The relations of a source, as its config lets them be found."""

from collections.abc import Iterable, Iterator

from fairrelease.config import Config
from fairrelease.decaf.inference.relation import Spellings, columns_named
from fairrelease.decaf.inference.search import find_relations
from fairrelease.decaf.schema.rows import RealRows


def relations_in(config: Config, real: RealRows) -> list[Spellings]:
    if not config.relations:
        return []
    ignored = ignored_among(config, real.table.columns)
    roles = config.target, config.protected
    return find_relations(real, *roles, config.rules, ignored, config.public_columns)


def ignored_among(config: Config, columns: Iterable[str]) -> list[str]:
    """A column that is not modelled has no relation to turn off."""
    names = list(columns)
    return [own for own in config.ignore_relations if {*columns_named(own, names)} <= {*names}]


def unkept_notes(found: list[Spellings], kept: list[str]) -> Iterator[str]:
    for spellings in found:
        if not any(text in kept for text in spellings):
            yield (
                f"The relation {spellings[0]} is not kept, since the graph lets none of its "
                "columns have the others as parents; join them in `graph`, or list it under `rules`"
            )
