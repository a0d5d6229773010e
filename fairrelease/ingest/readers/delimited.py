"""CSV and its kin. Messages give line numbers, never a line's content."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from fairrelease.config import Source
from fairrelease.decaf.errors import InputError
from fairrelease.ingest.readers import cells
from fairrelease.ingest.readers.cells import find_header, roles_named, text_batches

DELIMITERS = ",;\t| "
_QUOTES: dict[str | None, dict[str, Any]] = {
    "backslash": {"escapechar": "\\"},
    "none": {"quoting": csv.QUOTE_NONE},
}
Rows = list[tuple[int, list[str]]]

csv.field_size_limit(max(csv.field_size_limit(), cells.MAX_CELL_LENGTH))


def read_delimited(
    lines: Iterator[str], origin: str, source: Source, roles: Sequence[str]
) -> Iterator[pa.Table]:
    """`roles` are columns that the header should have."""
    head = list(islice(lines, source.skip_rows, source.skip_rows + cells.HEAD_LINES))
    delimiter, rows = layout(head, source, roles)
    start = rows[0][0] if rows else 0
    first_line = source.skip_rows + start + 1
    numbered = _rows(chain(head[start:], lines), delimiter, source.quotes, first_line, origin)
    if not source.quotes:
        numbered = _refusing_swallowed(numbered, delimiter, origin)
    return text_batches(numbered, source.names, origin, delimiter)


def layout(head: list[str], source: Source, roles: Sequence[str]) -> tuple[str, Rows]:
    """The delimiter, and the rows of these first lines from where the table starts."""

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
        raise InputError(
            f"The row at line {line} of {origin} has a stray quote, or a cell over the limit of "
            f"{cells.MAX_CELL_LENGTH:,} characters; mend it, or set `source.quotes` to backslash "
            "if it is written as Spark does, or to none if cells are never quoted."
        ) from None


def _refusing_swallowed(
    rows: Iterator[tuple[int, list[str]]], delimiter: str, origin: str
) -> Iterator[tuple[int, list[str]]]:
    """Two inch or ditto marks look like the quotes around a cell that holds all rows between."""
    for line, row in rows:
        if len(row) > 2 and "\n" in "".join(row):
            whole = (c.count(delimiter) == c.count("\n") * (len(row) - 1) for c in row if "\n" in c)
            if any(whole):
                raise InputError(
                    f"A quote at line {line} of {origin} seems to enclose whole rows; set "
                    "`source.quotes` to none if cells are never quoted, or to double if that is "
                    "one cell."
                )
        yield line, row
