"""Read a source so that no row bears on another, or on which columns there are.

A header names the columns, and a line that does not fit it is left out. A field either has the type
that the source declares, or holds text: see `declared_type`.
"""

import csv
import json
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairrelease.config import Config
from fairrelease.decaf.errors import InputError
from fairrelease.ingest.readers import cells, statistical
from fairrelease.ingest.readers.cells import UNREADABLE, roles_named, text_column, untyped_field
from fairrelease.ingest.readers.excel import sheet_rows
from fairrelease.ingest.readers.fetch import SourceFile
from fairrelease.ingest.readers.files import (
    DELIMITERS,
    dialect,
    json_column,
    lines_of,
    unpacked,
)
from fairrelease.ingest.readers.parquet import read_parquet
from fairrelease.ingest.readers.raw import frame_columns, from_column, origins

_JSON_NAME = r"\.(jsonl?|ndjson)(\.gz)?$"
_TYPING = {"type", "format", "map"}  # the keys of a column that say what it holds
Row = list[str]


class RowwiseReader:
    """Reads a source for `privacy`, and counts the lines that it had to leave out.

    JSON Lines has no header, so its columns are those that the config names.
    """

    def __init__(self, config: Config) -> None:
        self._config, self._source = config, config.source
        self._roles = [config.target, *config.protected]
        self.digests: list[str] = []  # of the files
        self.n_left_out = 0  # lines that are no row of the table
        self.unread_keys: set[str] = set()

    def batches(self, frame: pd.DataFrame | None) -> Iterator[tuple[pa.Table, str]]:
        """The batches of the source, or of the `frame` in its place, each with where it is from."""
        from_frame = partial(_from_frame, config=self._config)
        for origin in origins(self._source, frame, from_frame, self._file, as_text=True):
            self.digests += filter(None, [origin.sha256])
            for batch in origin.batches:
                self._refuse_nested(batch.schema)
                yield batch, origin.name

    def _refuse_nested(self, fields: pa.Schema) -> None:
        config, kept = self._config, self._config.kept_columns
        names = cells.as_named(fields.names, config.named_columns)
        for name, kind in zip(names, fields.types, strict=True):
            is_used = (kept is None or name in kept) and config.column(name).type != "drop"
            if is_used and pa.types.is_nested(kind):
                raise cells.nested_error(name)

    def _file(self, file: SourceFile) -> Iterator[pa.Table]:
        source, (content, kind) = self._source, unpacked(file)
        lines = lines_of(content, file.name, source, errors="replace")
        if kind == "excel":
            yield from self._sheet(sheet_rows(content, file.name, source, self._roles), file.name)
        elif source.names:  # the first line is a row, so it may not tell the format
            rows = islice(lines, source.skip_rows, None)
            yield from self._table(source.names, self._records(rows, source.names), file.name)
        elif kind == "parquet":
            yield from read_parquet(content, file.name)
        elif kind in statistical.STARTS:
            yield from statistical.read_statistical(content, kind, file.name, source)
        elif kind == "json" or re.search(_JSON_NAME, file.name):
            yield from self._json(lines)
        else:
            yield from self._delimited(islice(lines, source.skip_rows, None), file.name)

    def _delimited(self, lines: Iterator[str], origin: str) -> Iterator[pa.Table]:
        def titles(line: str, delimiter: str) -> Row:
            with suppress(csv.Error):
                return next(csv.reader([line], **dialect(delimiter, self._source.quotes)), [])
            return []

        head = list(islice(lines, cells.HEAD_LINES))
        delimiters = self._source.delimiter or DELIMITERS
        places = [(at, delimiter) for at in range(len(head)) for delimiter in delimiters]
        places.sort(key=lambda place: place[1] == " ")  # or a title's words could pass for a header
        options = [titles(head[at], delimiter) for at, delimiter in places]
        chosen = self._header(options, origin)
        (at, delimiter), header = places[chosen], _titles(options[chosen])
        if UNREADABLE in "".join(header):
            raise InputError(
                f"The header of {origin} is not {self._source.encoding} text; set "
                "`source.encoding`, such as cp1252."
            )
        rows = self._records(chain(head[at + 1 :], lines), header, delimiter)
        return self._table(header, rows, origin, delimiter)

    def _sheet(self, rows: Iterator[Row], origin: str) -> Iterator[pa.Table]:
        if not (header := self._source.names):
            head = list(islice(rows, cells.HEAD_LINES))
            at = self._header(head, origin)
            header, rows = _titles(head[at]), chain(head[at + 1 :], rows)
        return self._table(header, rows, origin)

    def _header(self, options: Sequence[Row], origin: str) -> int:
        """The first that names the most roles, so that no row under it can take its place."""
        named = [roles_named(row, self._roles) for row in options]
        if not any(named):
            raise InputError(
                f"No line of {origin} names {self._roles[0]!r} or {self._roles[1]!r}; check their "
                "spelling and `source.encoding`, or set `source.names` if the file has no header."
            )
        return named.index(max(named))

    def _records(self, lines: Iterator[str], header: Row, delimiter: str = "") -> Iterator[Row]:
        """A line that begins no whole row goes alone, so that its stray quote swallows no other.

        Without a header to show the delimiter, each row has the first by which it fits.
        """
        waiting, taken = deque[str](), list[str]()

        def ahead() -> Iterator[str]:
            while line := waiting.popleft() if waiting else next(lines, ""):
                taken.append(line)
                yield line

        delimiters = delimiter or self._source.delimiter or DELIMITERS
        dialects = [dialect(each, self._source.quotes) for each in delimiters]
        while True:
            for settings in dialects:
                taken.clear()
                with suppress(csv.Error):
                    row = next(csv.reader(ahead(), strict=True, **settings), None)
                    if row is None:
                        return
                    if _fits(row, header):
                        yield row
                        break
                waiting.extendleft(reversed(taken))
            else:
                self.n_left_out += bool(waiting.popleft().strip())

    def _table(
        self, header: Row, rows: Iterable[Row], origin: str, delimiter: str = ""
    ) -> Iterator[pa.Table]:
        cells.require_width(len(header), origin)

        def whole() -> Iterator[Row]:
            for row in rows:
                trimmed = [cell.strip("\ufeff").strip() for cell in row]
                if not _fits(trimmed, header):
                    self.n_left_out += 1
                elif any(trimmed) and trimmed[: len(header)] != header:  # joined exports repeat it
                    yield trimmed[: len(header)]

        fields = [untyped_field(title, delimiter) for title in header]
        return _batches(whole(), fields, partial(pa.array, type=pa.string()))

    def _json(self, lines: Iterator[str]) -> Iterator[pa.Table]:
        config = self._config
        names = list(dict.fromkeys([*config.types, *config.columns, *sorted(config.named_columns)]))
        spellings = {name.casefold(): name for name in names} | {name: name for name in names}

        def rows() -> Iterator[list[Any]]:
            for line in filter(str.strip, lines):
                try:
                    record = json.loads(line).items()
                except (ValueError, RecursionError, AttributeError):
                    self.n_left_out += 1
                    continue
                row = {spellings.get(k) or spellings.get(k.casefold(), k): v for k, v in record}
                if not config.keep and len(self.unread_keys) < cells.MAX_FILE_COLUMNS:
                    self.unread_keys |= row.keys() - names
                yield [row.get(name) for name in names]

        as_text = partial(json_column, decimal=self._source.decimal)
        return _batches(rows(), list(map(untyped_field, names)), as_text)


def _titles(row: Row) -> Row:
    """Without the empty ones that a final delimiter makes."""
    titles = [title.strip() for title in row]
    return titles[: max(at for at, title in enumerate(titles) if title) + 1]


def _fits(row: Row, header: Row) -> bool:
    return len(row) >= len(header) and not "".join(row[len(header) :]).strip()


def _batches(
    rows: Iterator[list[Any]], fields: list[pa.Field], column: Callable[[Any], pa.Array]
) -> Iterator[pa.Table]:
    schema = pa.schema(fields)
    while batch := list(islice(rows, cells.BATCH_CELLS // len(fields))):
        yield pa.table(list(map(column, zip(*batch, strict=True))), schema=schema)


def _from_frame(frame: pd.DataFrame, config: Config) -> pa.Table:
    """Python objects have no dtype. Unless the config gives them a type, only text fits."""

    def array(column: pd.Series) -> pa.Array:
        held = column.cat.categories.dtype if column.dtype == "category" else column.dtype
        if not (pd.api.types.is_object_dtype(held) or getattr(held, "storage", "") == "python"):
            return from_column(column)
        name, values = str(column.name), column.astype(object)
        texts = text_column(values, config.source.decimal)
        is_typed = name in config.types or config.column(name).model_fields_set & _TYPING
        if is_typed or name in config.entity_key or column.dtype != object:
            return texts
        is_other = pa.array([not isinstance(value, str) for value in values], pa.bool_())
        return pc.if_else(pc.and_(is_other, texts.is_valid()), UNREADABLE, texts)

    columns = frame_columns(frame)
    return pa.table(list(map(array, columns)), names=[str(column.name) for column in columns])
