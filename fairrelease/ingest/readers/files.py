"""Tell a file's format by its content, and read CSV, JSON Lines and Parquet in batches.

Messages give line numbers, never a line's content.
"""

import csv
import gzip
import io
import json
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import IO, Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fairrelease.config import Source
from fairrelease.decaf.errors import InputError
from fairrelease.errors import SourceSettingError
from fairrelease.ingest.readers import cells
from fairrelease.ingest.readers.cells import (
    BATCH_CELLS,
    MAX_CELL_LENGTH,
    find_header,
    require_width,
    roles_named,
    text_batches,
    typed_cells,
    untyped_field,
)
from fairrelease.ingest.readers.excel import read_excel
from fairrelease.ingest.readers.fetch import SourceFile
from fairrelease.tables import TEXT_TYPES, cell_sizes

_STARTS = {
    "parquet": rb"PAR1",
    "excel": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "json": rb'(\xef\xbb\xbf|\xff\xfe)?[\s\0[]*\{[\s\0]*"',
    "delimited": rb"",
}
_LONGEST_LINE = 50 * MAX_CELL_LENGTH

DELIMITERS = ",;\t| "
_QUOTES: dict[str | None, dict[str, Any]] = {
    "backslash": {"escapechar": "\\"},
    "none": {"quoting": csv.QUOTE_NONE},
}
Rows = list[tuple[int, list[str]]]

_BATCH_ROWS = 5_000

PANDAS_DTYPE = b"pandas dtype"
"""A field's mark of the dtype that pandas saved it from."""
_BATCH_BYTES = 50_000_000


def unpacked(file: SourceFile) -> tuple[IO[bytes], str]:
    """A file's content from its start, out of any gzip wrapper, and the name of its format."""
    content = file.content
    if _start(content).startswith(b"\x1f\x8b"):
        content = cast(IO[bytes], gzip.GzipFile(fileobj=content, mode="rb"))
    try:
        start = _start(content)
    except (OSError, EOFError, zlib.error):
        raise _damaged(file) from None
    return content, next(name for name, pattern in _STARTS.items() if re.match(pattern, start))


def read_file(file: SourceFile, source: Source, roles: Sequence[str]) -> Iterator[pa.Table]:
    """A file of any format, in batches. `roles` are columns that its header should have."""
    content, kind = unpacked(file)
    if kind == "parquet":
        yield from read_parquet(content, file.name)
    elif kind == "excel":
        yield from read_excel(content, file.name, source, roles)
    elif kind == "json":
        yield from read_json_lines(lines_of(content, file.name, source), file.name)
    else:
        yield from read_delimited(lines_of(content, file.name, source), file.name, source, roles)


def checked_batches(batches: Iterator[pa.Table], file: SourceFile) -> Iterator[pa.Table]:
    """Add the columns that a file's folders stand for, and turn any damage into one error."""
    try:
        for batch in batches:
            for name, value in file.partition.items():
                if name not in batch.column_names:
                    batch = batch.append_column(untyped_field(name), pa.repeat(value, len(batch)))
            yield batch
    except (pa.ArrowException, OSError, EOFError, zlib.error):
        raise _damaged(file) from None


def lines_of(
    content: IO[bytes], origin: str, source: Source, errors: str = "strict"
) -> Iterator[str]:
    """A file's lines as text, without a byte order mark."""
    try:
        text = io.TextIOWrapper(content, source.encoding, errors, newline="")
        read_line = partial(text.readline, _LONGEST_LINE)
        yield from chain([read_line().removeprefix("\ufeff")], iter(read_line, ""))
    except (UnicodeError, LookupError):
        raise SourceSettingError(
            f"{origin} is not {source.encoding} text",
            "set `source.encoding` (such as cp1252 or utf-16), or save it as UTF-8 CSV or as "
            "Parquet.",
        ) from None


def _start(content: IO[bytes]) -> bytes:
    content.seek(0)
    start = content.read(64)
    content.seek(0)
    return start


def _damaged(file: SourceFile) -> InputError:
    return InputError(f"{file.name} is damaged or cut short; export it again.")


csv.field_size_limit(max(csv.field_size_limit(), cells.MAX_CELL_LENGTH))


def read_delimited(
    lines: Iterator[str], origin: str, source: Source, roles: Sequence[str]
) -> Iterator[pa.Table]:
    """CSV or the like, in batches of text. `roles` are columns that its header should have."""
    head = list(islice(lines, source.skip_rows, source.skip_rows + cells.HEAD_LINES))
    delimiter, rows = layout(head, source, roles)
    start = rows[0][0] if rows else 0
    first_line = source.skip_rows + start + 1
    numbered = _rows(chain(head[start:], lines), delimiter, source.quotes, first_line, origin)
    if not source.quotes:
        numbered = _refusing_swallowed(numbered, delimiter, origin)
    return text_batches(numbered, source.names, origin, delimiter)


def layout(head: list[str], source: Source, roles: Sequence[str]) -> tuple[str, Rows]:
    """Find the delimiter, and return it with the rows of these first lines from the header on."""

    def table(delimiter: str) -> Rows:
        rows: Rows = []
        with suppress(InputError):  # the head may end inside a quoted cell
            rows.extend(_rows(head, delimiter, source.quotes, 0, "", strict=False))
        rows = [(line, row) for line, row in rows if "".join(row).strip()]
        if source.names:  # only a line of one field is safely a title
            return rows[next((at for at, (_, row) in enumerate(rows) if len(row) > 1), 0) :]
        return rows[find_header([row for _, row in rows], roles) :]

    def fit(delimiter: str) -> tuple[int, ...]:
        rows = [row for _, row in tables[delimiter]] or [[]]
        width, named = len(source.names or rows[0]), roles_named(rows[0], roles)
        widths = Counter(map(len, rows))  # R's header is one short
        is_even = width > 1 and widths[width] + widths[width + 1] > len(rows) / 2
        # Titles and padded cells have spaces too, so the space is the last resort.
        is_space = delimiter == " "
        return named * (not is_space or named == len(roles)), is_even, not is_space, width

    tables = {delimiter: table(delimiter) for delimiter in source.delimiter or DELIMITERS}
    best = max(tables, key=fit)
    return best, tables[best]


def dialect(delimiter: str, quotes: str | None) -> dict[str, Any]:
    """The arguments for `csv.reader`, given the value of `source.quotes`."""
    return {"delimiter": delimiter, "skipinitialspace": True, **_QUOTES.get(quotes, {})}


def _rows(
    lines: Iterable[str],
    delimiter: str,
    quotes: str | None,
    first_line: int,
    origin: str,
    strict: bool = True,
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, strict=strict, **dialect(delimiter, quotes))
    line = first_line
    try:
        for row in reader:
            yield line, row
            line = first_line + reader.line_num
    except csv.Error:
        raise SourceSettingError(
            f"The row at line {line} of {origin} has a stray quote, or a cell over the limit of "
            f"{cells.MAX_CELL_LENGTH:,} characters",
            "mend it, or set `source.quotes` to backslash if it is written as Spark does, or to "
            "none if cells are never quoted.",
        ) from None


def _refusing_swallowed(
    rows: Iterator[tuple[int, list[str]]], delimiter: str, origin: str
) -> Iterator[tuple[int, list[str]]]:
    """Two inch or ditto marks look like the quotes around a cell that holds all rows between."""
    for line, row in rows:
        if len(row) > 2 and "\n" in "".join(row):
            whole = (c.count(delimiter) == c.count("\n") * (len(row) - 1) for c in row if "\n" in c)
            if any(whole):
                raise SourceSettingError(
                    f"A quote at line {line} of {origin} seems to enclose whole rows",
                    "set `source.quotes` to none if cells are never quoted, or to double if that "
                    "is one cell.",
                )
        yield line, row


def read_json_lines(lines: Iterator[str], origin: str) -> Iterator[pa.Table]:
    """One JSON object on each line, in batches. A key that an object lacks is a missing value."""
    records = (_record(text, line, origin) for line, text in enumerate(lines, 1) if text.strip())
    while batch := list(islice(records, _BATCH_ROWS)):
        names = dict.fromkeys(name for record in batch for name in record)
        require_width(len(names), origin)
        yield pa.table({n: typed_cells(n, [row.get(n) for row in batch], origin) for n in names})


def _record(text: str, line: int, origin: str) -> dict[str, Any]:
    try:
        record = json.loads(text)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise InputError(
            f"Line {line} of {origin} is no JSON object; save JSON Lines, one object on each line."
        )
    return record


def read_parquet(content: IO[bytes], origin: str) -> Iterator[pa.Table]:
    """A Parquet file, in batches of bounded size."""
    # In nanoseconds, Spark's INT96 timestamps would wrap round after the year 2262.
    options = {"buffer_size": 2**20, "pre_buffer": False, "coerce_int96_timestamp_unit": "us"}
    open_file = partial(pq.ParquetFile, content, **options)
    schema = open_file().schema_arrow
    require_width(len(schema), origin)
    saved = schema.pandas_metadata or {}
    dtypes = {entry["field_name"]: entry["numpy_type"] for entry in saved.get("columns", [])}
    # A named index of pandas is a column like any other, and an unnamed one is none.
    kept = [at for at, name in enumerate(schema.names) if not name.startswith("__index_level_")]
    kept.sort(key=lambda at: schema.names[at] not in saved.get("index_columns", []))
    wanted = pa.schema(
        pa.field(field.name, field.type, metadata={PANDAS_DTYPE: dtypes.get(field.name) or ""})
        for field in map(schema.field, kept)
    )
    # A long text may be saved once and stand in every row, so it is spelt out a little at a time.
    file = open_file(read_dictionary=[field.name for field in schema if field.type in TEXT_TYPES])
    for batch in file.iter_batches(BATCH_CELLS // max(len(schema), 1)):
        for rows in _slices(pa.table(batch.select(kept))):
            yield pa.table(rows.columns, schema=wanted)


def _slices(batch: pa.Table) -> Iterator[pa.Table]:
    sizes = sum(map(cell_sizes, batch.columns), np.zeros(len(batch), np.int64))
    _, starts, lengths = np.unique(
        sizes.cumsum() // _BATCH_BYTES, return_index=True, return_counts=True
    )
    return map(batch.slice, starts, lengths)
