"""Look over a private release's whole source for what would stop or change an ordinary release.

One row can decide what such a search finds, so a finding is only a note for the owner.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from fairrelease.config import Config, Source
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.schema.scales import primitive_table
from fairrelease.errors import problems_of
from fairrelease.ingest.leaks import require_no_leak
from fairrelease.ingest.parsing.text import entity_key_line
from fairrelease.ingest.parsing.types import Reader
from fairrelease.ingest.requirements import require_sound_rows, screen
from fairrelease.ingest.table import SourceTable, for_model, modelled
from fairrelease.tables import to_arrow


def findings(config: Config, source: SourceTable) -> Iterator[str]:
    """Each search is run by itself, so that no one's failure hides what another finds."""
    rows, seen = source.rows, primitive_table(source.modelled_rows)
    guessed = [name for name in modelled(source.types) if not config.column(name).type]
    reader = Reader(rows, to_arrow(rows).schema, Source(uri="rows"), {}, config.entity_key)
    searches: list[Callable[[], Iterable[str] | None]] = [
        partial(_repeats, config, source),
        *(partial(_other_type, reader, source, name) for name in guessed),
        source.counter.require_rows,
        partial(require_sound_rows, config, seen, source.counter.examples),
        partial(require_no_leak, config, seen, source.key.people(rows)),
    ]
    for search in searches:
        try:
            yield from search() or []
        except InputError as error:
            for text in problems_of(error):
                yield f"With `privacy` this stops no run: {text.rstrip('.')}"
        except Exception as error:  # whatever an odd row does to a search, the run goes on
            yield f"A search for people, personal columns or leaks failed ({type(error).__name__})"


def _repeats(config: Config, source: SourceTable) -> Iterator[str]:
    rows, types = source.rows, source.types
    if repeats := screen(rows, for_model(rows, types, {}), types, config).repeats:
        yield (
            f"Rows seem to repeat per person ({repeats}). If they do, `privacy` protects nobody's "
            f"rows together until you add a line such as {entity_key_line(repeats.key.names)}"
        )


def _other_type(reader: Reader, source: SourceTable, name: str) -> Iterator[str]:
    reading, declared = reader.choose(source.rows[name]), source.types[name]
    if reading.type != declared:
        yield (
            f"Column {name!r} is read as {declared}, but seems to hold "
            f"{reading.holds or reading.type + ' values'}; under `columns`, set its `type` to "
            f"{reading.type}, or to {declared} if that is right"
        )
