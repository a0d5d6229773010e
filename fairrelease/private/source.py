"""Read the source of a private release, whose columns and types no row may decide.

They come from the config, or else from the source's own schema. Each row is then read, and kept or
left out, by itself.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from fairrelease.config import Config, Source
from fairrelease.decaf.concealment.people import Key
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.schema.scales import primitive_table
from fairrelease.errors import problems_of
from fairrelease.ingest.columns import for_model, modelled
from fairrelease.ingest.counts import SourceCounter
from fairrelease.ingest.leaks import require_no_leak
from fairrelease.ingest.parsing.text import entity_key_line, yaml_scalar
from fairrelease.ingest.parsing.types import Reader
from fairrelease.ingest.profile import drafted_types
from fairrelease.ingest.readers.raw import Spool, fingerprint_of
from fairrelease.ingest.readers.rowwise import RowwiseReader
from fairrelease.ingest.requirements import require_sound_rows, screen
from fairrelease.ingest.table import KeptRows, SourceTable
from fairrelease.private import plan
from fairrelease.private.schema import DeclaredColumns, UndeclaredError
from fairrelease.tables import to_arrow

_MOST_NAMED = 8
_UNDECIDED = "DECIDE  # integer, float, decimal, text, boolean, date, datetime, time or duration"
_RAGGED = (
    "are no rows of the table: they have a stray quote or the wrong number of fields or, in JSON "
    "Lines, are not one object each; mend them, or set `source.delimiter`, `source.quotes` or "
    "`source.names`"
)


_TOLERATED = 0.05  # of the people who have a cell in the column


class Misfits:
    """Counts the cells that do not fit their type. A few are blanked; many stop the run."""

    def __init__(self, entity_key: Sequence[str]) -> None:
        self._key, self._seen = list(entity_key), set[tuple]()
        self._cells, self._people, self._filled = Counter[str](), Counter[str](), Counter[str]()

    def add(self, rows: pa.Table, misfits: Mapping[str, np.ndarray]) -> None:
        """Count one batch. `misfits` marks, for some columns, the cells that were blanked."""
        is_first = np.ones(len(rows), bool)
        if self._key:
            keys = zip(*rows.select(self._key).to_pydict().values(), strict=True)
            is_first = np.fromiter(map(self._is_new, keys), bool)
        for name, is_misfit in misfits.items():
            self._cells[name] += int(is_misfit.sum())
            self._people[name] += int(is_misfit[is_first].sum())
            self._filled[name] += int(
                (is_misfit | rows[name].is_valid().to_numpy())[is_first].sum()
            )

    @property
    def excess(self) -> dict[str, int]:
        """By column, the people past the tolerated share. Each counts once, by their first row."""
        return {
            n: math.ceil(people - _TOLERATED * self._filled[n])
            for n, people in self._people.items()
        }

    @property
    def notes(self) -> Iterator[str]:
        """A note for the owner on each column that has misfits."""
        for name, n_cells in (+self._cells).items():
            yield (
                f"In column {name!r}, {n_cells:,} of the cells cannot be read as its type, and "
                "count as missing; if they should be read, correct its line under `types`, "
                "`source.decimal` or `source.encoding`"
            )

    def _is_new(self, key: tuple) -> bool:
        """A row without a key is somebody of its own."""
        is_new = key not in self._seen or None in key
        self._seen.add(key)
        return is_new


def read_declared(config: Config, frame: pd.DataFrame | None) -> SourceTable:
    """Read a source as `read_source` does, but so that no one row changes a type or raises."""
    reader, misfits = RowwiseReader(config), Misfits(config.entity_key)
    spool, counter = Spool(), SourceCounter(config, [])
    schema = _read_cells(config, frame, reader, spool, misfits)
    counter.unread = _unread(config, frame, reader, spool.n_rows, misfits)
    if not (schema and spool.n_rows):
        raise _no_rows(config)
    fingerprint = fingerprint_of(config.source, reader.digests, spool)
    kept = KeptRows(config, counter, map(schema.parsed, spool.frames()), spool.sample().index)
    if not counter.rows:
        raise _no_rows(config)
    rows, key = kept.rows(), Key(config.entity_key)
    stored = pa.schema(list(spool.schema))
    source = SourceTable(rows, schema.readings, stored, fingerprint, counter, kept, key, [], [])
    notes = [*_left_out(reader, schema, counter), *misfits.notes, *_search_notes(config, source)]
    return replace(source, found_notes=notes)


def _read_cells(
    config: Config, frame: pd.DataFrame | None, reader: RowwiseReader, to: Spool, misfits: Misfits
) -> DeclaredColumns | None:
    schema = None
    for batch, origin in reader.batches(frame):
        try:
            schema = schema or DeclaredColumns(config, batch.schema, origin)
        except UndeclaredError as error:
            raise _undeclared(config, frame, [*error.names, *sorted(reader.unread_keys)]) from None
        rows, blanked = schema.read(batch, origin)
        unused = {name for name, read in schema.readings.items() if read.type in ("id", "drop")}
        unused -= set(config.entity_key)
        misfits.add(rows, {name: cells for name, cells in blanked.items() if name not in unused})
        to.add(rows, origin)
    return schema


def _unread(
    config: Config, frame: pd.DataFrame | None, reader: RowwiseReader, n_rows: int, misfits: Misfits
) -> int:
    """By how many people the worst column's misfits pass the tolerated share.

    It joins the margins of `Needs`, and as there it raises if no noise would let the run go on.
    """
    excess, n_lines = misfits.excess, n_rows + reader.n_left_out
    # With a key, nothing says how many people such lines belong to.
    ragged = 0 if config.entity_key else math.ceil(reader.n_left_out - _TOLERATED * n_lines)
    if (worst := max([0, ragged, *excess.values()])) == 0:
        return 0
    most = 2 * plan.model_allowance(plan.privacy_of(config).guarantee).doubt
    if ragged > most or not n_rows:
        raise InputError(f"Many lines of the source {_RAGGED}.")
    if names := [name for name, people in excess.items() if people > most]:
        lines = _lines_to_paste(config, frame, names)
        raise InputError(
            f"Many cells of {_listed(names)} cannot be read as the declared type, and would be "
            "lost. Nothing was spent. List any marks for a missing value under that column's "
            f"`missing`, check `source.encoding`, or declare what the cells seem to be{lines}"
        )
    return worst


def _undeclared(config: Config, frame: pd.DataFrame | None, names: list[str]) -> InputError:
    return InputError(
        "With `privacy`, no type is guessed from the rows, and the source declares none for "
        f"{len(names)} of its columns. Nothing was spent. Check that these types suit any row that "
        f"the source could have, and add them to the config{_lines_to_paste(config, frame, names)}"
    )


def _lines_to_paste(config: Config, frame: pd.DataFrame | None, names: list[str]) -> str:
    types, mark = drafted_types(config, frame)
    lines = "".join(f"\n  {yaml_scalar(name)}: {types.get(name, _UNDECIDED)}" for name in names)
    decimal = f', with `decimal: "{mark}"` under `source`' if mark else ""
    return f"{decimal * (mark != config.source.decimal)}:\ntypes:{lines}"


def _no_rows(config: Config) -> InputError:
    return InputError(
        f"The table has too few people: no row fits its columns, has a value for {config.target!r} "
        "and any `entity_key`, and obeys the rules. Check `source`, `types` and `rules`."
    )


def _left_out(
    reader: RowwiseReader, schema: DeclaredColumns, counter: SourceCounter
) -> Iterator[str]:
    if reader.n_left_out:
        yield f"{reader.n_left_out:,} lines were left out, which {_RAGGED}"
    if reader.unread_keys:
        keys = _listed(key[:40] for key in sorted(reader.unread_keys))
        yield f"Some rows have keys that `types` lacks, which were not read: {keys}"
    if counter.rows_without_key:
        yield f"{counter.rows_without_key:,} source rows have no `entity_key`, and were left out"
    for name, cells in schema.readers.items():
        if cells.units:
            yield f"Column {name!r} is read as bare numbers, without {_listed(sorted(cells.units))}"


def _listed(names: Iterable[str]) -> str:
    shown = list(map(repr, names))
    return ", ".join(shown[:_MOST_NAMED]) + ", ..." * (len(shown) > _MOST_NAMED)


def _search_notes(config: Config, source: SourceTable) -> Iterator[str]:
    """Yield a note for whatever would stop or change an ordinary release.

    One row can decide what such a search finds, so it only tells the owner. Each is run by itself,
    so that no failure hides what another finds.
    """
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
