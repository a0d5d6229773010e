"""Read the source of a private release, whose columns and types no row may decide.

They come from the config, or else from the source's own schema. Each row is then read, and kept or
left out, by itself.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from tempfile import TemporaryFile
from typing import Any

import pandas as pd
import pyarrow as pa

from fairrelease.config import Config
from fairrelease.decaf.concealment.people import Key
from fairrelease.decaf.errors import InputError
from fairrelease.ingest.counts import SourceCounter
from fairrelease.ingest.parsing.text import yaml_scalar
from fairrelease.ingest.profile import drafted_types
from fairrelease.ingest.readers.raw import Spool, fingerprint_of
from fairrelease.ingest.readers.rowwise import RowwiseReader
from fairrelease.ingest.table import SourceTable
from fairrelease.private import plan
from fairrelease.private.misfits import TOLERATED, Misfits
from fairrelease.private.schema import Schema, UndeclaredError
from fairrelease.private.searches import findings
from fairrelease.tables import joined, to_arrow, to_frame

_MOST_NAMED = 8
_UNDECIDED = "DECIDE  # integer, float, decimal, text, boolean, date, datetime, time or duration"
_RAGGED = (
    "are no rows of the table: they have a stray quote or the wrong number of fields or, in JSON "
    "Lines, are not one object each; mend them, or set `source.delimiter`, `source.quotes` or "
    "`source.names`"
)


def read_declared(
    config: Config, keep: Callable[[pd.DataFrame], Any], frame: pd.DataFrame | None
) -> SourceTable:
    """As `read_source`, but no one row changes a type, or makes it raise."""
    reader, misfits = RowwiseReader(config), Misfits(config.entity_key)
    counter, parts, as_read, sampled = SourceCounter(config, []), [], [], []
    with TemporaryFile() as file:
        spool, start = Spool(file), 0
        schema = _read_cells(config, frame, reader, spool, misfits)
        counter.unread = _unread(config, frame, reader, spool.n_rows, misfits)
        if not (schema and spool.n_rows):
            raise _no_rows(config)
        fingerprint = fingerprint_of(config.source, reader.digests, spool)
        positions = spool.sample()[1]
        for table in spool:
            part = schema.frame(table).set_axis(pd.RangeIndex(start, start := start + len(table)))
            if config.expectations:
                as_read.append(keep(part))
            if len(rows := counter.usable(part)):
                parts.append(keep(rows))
                sampled.append(to_arrow(rows[rows.index.isin(positions)]))
    if not counter.rows:
        raise _no_rows(config)
    rows, key = to_frame(joined(sampled)), Key(config.entity_key)
    stored = pa.schema(list(spool.schema))
    source = SourceTable(
        rows, schema.readings, stored, fingerprint, counter, parts, key, [], as_read
    )
    notes = [*_left_out(reader, schema, counter), *misfits.notes, *findings(config, source)]
    return replace(source, found_notes=notes)


def _read_cells(
    config: Config, frame: pd.DataFrame | None, reader: RowwiseReader, to: Spool, misfits: Misfits
) -> Schema | None:
    schema = None
    for batch, origin in reader.batches(frame):
        try:
            schema = schema or Schema(config, batch.schema, origin)
        except UndeclaredError as error:
            raise _undeclared(config, frame, [*error.names, *sorted(reader.unread_keys)]) from None
        rows, blanked = schema.read(batch, origin)
        unused = {name for name, own in schema.readings.items() if own.type in ("id", "drop")}
        unused -= set(config.entity_key)
        misfits.add(rows, {name: own for name, own in blanked.items() if name not in unused})
        to.add(rows, origin)
    return schema


def _unread(
    config: Config, frame: pd.DataFrame | None, reader: RowwiseReader, n_rows: int, misfits: Misfits
) -> int:
    """By how many people the worst column's misfits pass the tolerated share.

    It joins the margins of `sizes.py`, and as there it raises if no noise would let the run go on.
    """
    excess, n_lines = misfits.excess, n_rows + reader.n_left_out
    # With a key, nothing says how many people such lines belong to.
    ragged = 0 if config.entity_key else math.ceil(reader.n_left_out - TOLERATED * n_lines)
    if (worst := max([0, ragged, *excess.values()])) == 0:
        return 0
    most = 2 * plan.model_allowance(plan.privacy_of(config).guarantee).doubt
    if ragged > most or not n_rows:
        raise InputError(f"Many lines of the source {_RAGGED}.")
    if names := [name for name, own in excess.items() if own > most]:
        lines = _lines_to_paste(config, frame, names)
        raise InputError(
            f"Many cells of {_listed(names)} cannot be read as the declared type, and would be "
            "lost. Nothing was spent. List any marks for a missing value under `source.missing`, "
            f"check `source.encoding`, or declare what the cells seem to be{lines}"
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


def _left_out(reader: RowwiseReader, schema: Schema, counter: SourceCounter) -> Iterator[str]:
    if reader.n_left_out:
        yield f"{reader.n_left_out:,} lines were left out, which {_RAGGED}"
    if reader.unread_keys:
        keys = _listed(key[:40] for key in sorted(reader.unread_keys))
        yield f"Some rows have keys that `types` lacks, which were not read: {keys}"
    if counter.rows_without_key:
        yield f"{counter.rows_without_key:,} source rows have no `entity_key`, and were left out"
    for name, own in schema.readers.items():
        if own.units:
            yield f"Column {name!r} is read as bare numbers, without {_listed(sorted(own.units))}"


def _listed(names: Iterable[str]) -> str:
    shown = list(map(repr, names))
    return ", ".join(shown[:_MOST_NAMED]) + ", ..." * (len(shown) > _MOST_NAMED)
