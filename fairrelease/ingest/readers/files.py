"""Tell a file's format by its content, and read CSV and JSON Lines in batches.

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

import pyarrow as pa
import pyarrow.compute as pc

from fairrelease.config import Source
from fairrelease.decaf.errors import InputError
from fairrelease.errors import SourceSettingError
from fairrelease.ingest.readers import cells, statistical
from fairrelease.ingest.readers.cells import (
    MAX_CELL_LENGTH,
    NESTED,
    find_header,
    require_width,
    roles_named,
    text_batches,
    text_column,
    untyped_field,
)
from fairrelease.ingest.readers.excel import read_excel
from fairrelease.ingest.readers.fetch import SourceFile
from fairrelease.ingest.readers.parquet import read_parquet

_STARTS = {
    "parquet": rb"(?s)PAR1.*[\0-\x08\x15]",  # and then bytes that no header of text has
    **statistical.STARTS,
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
    elif kind in statistical.STARTS:
        yield from statistical.read_statistical(content, kind, file.name, source)
    elif kind == "json":
        yield from read_json_lines(lines_of(content, file.name, source), file.name, source)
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


def read_json_lines(lines: Iterator[str], origin: str, source: Source) -> Iterator[pa.Table]:
    """One JSON object on each line, in batches of text, which is then typed as a CSV file's is.

    A key that an object lacks is a missing value.
    """
    mark = source.decimal or "."
    decoder = json.JSONDecoder(parse_int=str, parse_float=lambda text: text.replace(".", mark))
    filled = ((line, text) for line, text in enumerate(lines, 1) if text.strip())
    records = (_record(decoder, text, line, origin) for line, text in filled)
    while batch := list(islice(records, _BATCH_ROWS)):
        names = dict.fromkeys(name for record in batch for name in record)
        require_width(len(names), origin)
        columns = [json_column([row.get(name) for row in batch]) for name in names]
        yield pa.table(columns, schema=pa.schema(map(untyped_field, names)))


def json_column(values: Iterable[Any], decimal: str | None = None) -> pa.Array:
    """The values of one JSON key as text, without spaces around it."""
    flat = (NESTED if isinstance(value, dict | list) else value for value in values)
    return pc.utf8_trim_whitespace(text_column(flat, decimal))


def _record(decoder: json.JSONDecoder, text: str, line: int, origin: str) -> dict[str, Any]:
    try:
        record = decoder.decode(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise InputError(
            f"Line {line} of {origin} is no JSON object; save JSON Lines, one object on each line."
        )
    return record
