"""Read the source of a private release, whose columns and types no row may decide.

They come from the config, or else from the source's own schema. Each row is then read, and kept or
left out, by itself. What takes the whole table to see becomes a note, which is for the owner alone.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from tempfile import TemporaryFile
from typing import Any

import pandas as pd
import pyarrow as pa

from fairrelease.core.config import Column, Config, Source
from fairrelease.core.differential.schema import Schema
from fairrelease.core.errors import InputError, problems_of
from fairrelease.core.readers.raw import fingerprint_of
from fairrelease.core.readers.rowwise import RowwiseReader
from fairrelease.core.readers.spool import Spool
from fairrelease.core.sources.counts import SourceCounter
from fairrelease.core.sources.table import SourceTable, read_source
from fairrelease.core.tables import joined, to_arrow, to_frame
from fairrelease.decaf.privacy.people import Key

_MOST_NAMED = 8


def read_declared(
    config: Config, keep: Callable[[pd.DataFrame], Any], frame: pd.DataFrame | None
) -> SourceTable:
    """As `read_source`. Its errors rest on the config and the source's schema alone."""
    roles = [config.target, *config.protected]
    named = dict.fromkeys([*config.types, *config.columns, *sorted(config.named_columns)])
    reader, misfits = RowwiseReader(config.source, roles, named.keys()), Counter[str]()
    schema, parts, as_read, sampled = None, [], [], []
    counter = SourceCounter(config, [])
    with TemporaryFile() as file:
        spool = Spool(file)
        for batch, origin in reader.batches(frame):
            schema = schema or Schema(config, batch.schema, origin)
            spool.add(schema.read(batch, origin, misfits), origin)
        if not (schema and spool.n_rows):
            raise _no_rows(config)
        fingerprint, start = fingerprint_of(config.source, reader.digests, spool), 0
        positions = spool.sample()[1]
        for table in spool:
            part = to_frame(table).set_axis(pd.RangeIndex(start, start := start + len(table)))
            if config.expectations:
                as_read.append(keep(part))
            if len(rows := counter.usable(part)):
                parts.append(keep(rows))
                sampled.append(to_arrow(rows[rows.index.isin(positions)]))
    if not counter.rows:
        raise _no_rows(config)
    rows, notes = to_frame(joined(sampled)), list(_left_out(reader, misfits, counter))
    key, stored = Key(config.entity_key), pa.schema(list(spool.schema))
    source = SourceTable(
        rows, schema.readings, stored, fingerprint, counter, parts, key, [], as_read
    )
    return replace(source, found_notes=[*notes, *_searched(config, source)])


def _no_rows(config: Config) -> InputError:
    return InputError(
        f"The table has too few people: no row fits its columns, has a value for {config.target!r} "
        "and any `entity_key`, and obeys the rules. Check `source`, `types` and `rules`."
    )


def _left_out(reader: RowwiseReader, misfits: Counter, counter: SourceCounter) -> Iterator[str]:
    if reader.n_left_out:
        yield f"{reader.n_left_out:,} lines do not fit the source's columns, and were left out"
    if reader.unread_keys:
        keys = _listed(key[:40] for key in sorted(reader.unread_keys))
        yield f"Some rows have keys that `types` lacks, which were not read: {keys}"
    for name, n_cells in (+misfits).items():
        yield (
            f"In column {name!r}, {n_cells:,} cells do not fit its type and count as missing. If "
            "they should be read, see its line under `types`, `source.decimal` and "
            "`source.encoding`"
        )
    if counter.rows_without_key:
        yield f"{counter.rows_without_key:,} source rows have no `entity_key`, and were left out"


def _searched(config: Config, source: SourceTable) -> Iterator[str]:
    """What would stop an ordinary release of these rows, or be read otherwise in one."""
    told = {
        name: Column(**column.model_dump(include={"type", "cuts", "decides_target"}))
        for name, column in config.columns.items()
        if name in source.rows
    }
    plain = {"source": Source(uri="rows"), "columns": told, "keep": [], "rules": []}
    ordinary = config.model_copy(update=plain | {"privacy": None, "expectations": None})
    problems = []
    try:
        source.counter.require_rows()
        found = read_source(ordinary, frame=source.rows)
    except InputError as error:
        problems = problems_of(error)
    except Exception as error:  # whatever an odd row does to a search, the run goes on
        yield f"The searches for people, personal columns and leaks failed ({type(error).__name__})"
    else:
        yield from found.found_notes
        for name, reading in found.readings.items():
            if reading.type != source.types[name]:
                yield (
                    f"Column {name!r} is read as {source.types[name]}, but seems to hold "
                    f"{reading.holds or reading.type + ' values'}; under `columns`, set its "
                    f"`type` to {reading.type}, or to {source.types[name]} if that is right"
                )
    yield from (f"With `privacy` this stops no run: {text.rstrip('.')}" for text in problems)


def _listed(names: Iterable[str]) -> str:
    shown = list(map(repr, names))
    return ", ".join(shown[:_MOST_NAMED]) + ", ..." * (len(shown) > _MOST_NAMED)
