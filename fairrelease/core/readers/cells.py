"""What the readers share: finding the header, and packing Python's values into Arrow batches."""

import datetime as dt
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrelease.core.errors import InputError
from fairrelease.decaf.table.columns import MAX_COLUMNS

MAX_CELL_LENGTH = 1_000_000
HEAD_LINES = 30  # the header is looked for among these
BATCH_CELLS = 500_000
UNTYPED = b"untyped"
"""A field's mark that its text may stand for any type. The value is the file's delimiter."""

_SCALARS = (bool, int, float, str, Decimal, dt.date, dt.time, dt.timedelta, type(None))


def find_header(rows: Sequence[Sequence[str]], roles: Sequence[str]) -> int:
    """The first row that names the most roles, so that a title above it does no harm."""
    widths = [sum(map(bool, row)) for row in rows]
    usual = np.median([width for width in widths if width] or [0])
    fits = [(roles_named(row, roles), widths[at] > usual * 0.75) for at, row in enumerate(rows)]
    return fits.index(max(fits)) if rows else 0


def roles_named(row: Sequence[str], roles: Sequence[str]) -> int:
    return len({role.casefold() for role in roles} & {cell.strip().casefold() for cell in row})


def require_width(n_columns: int, origin: str) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"{origin} has {n_columns:,} columns, over the limit of {MAX_COLUMNS}; save or select "
            "fewer."
        )


def untyped_field(name: str, delimiter: str = "") -> pa.Field:
    return pa.field(name, pa.string(), metadata={UNTYPED: delimiter})


def text_batches(
    rows: Iterable[tuple[int, list[str]]], names: list[str] | None, origin: str, delimiter: str = ""
) -> Iterator[pa.Table]:
    """Numbered rows of text, from the header on unless `names` are given, without empty ones."""
    header, cells = names, []
    for line, row in rows:
        if not "".join(row).strip():
            continue
        if header is None:
            header = [title.strip() for title in row]
            require_width(sum(map(bool, header)), origin)
        elif len(row) != len(header):
            raise InputError(
                f"Line {line} of {origin} has {len(row)} fields, not {len(header)}; mend the "
                "line, or set `source.delimiter`, `source.names` or `source.skip_rows`."
            )
        # Exports that were joined repeat their header.
        elif row[0].strip() != header[0] or [cell.strip() for cell in row] != header:
            cells += row
            if len(cells) >= BATCH_CELLS:
                yield _text_batch(cells, header, origin, delimiter)
                cells = []
    if header and cells:
        yield _text_batch(cells, header, origin, delimiter)


def typed_cells(name: str, values: Sequence[Any], origin: str) -> pa.Array:
    """What Arrow has no plain type for, such as a UUID or a nested object, becomes text."""
    if not all(issubclass(kind, _SCALARS) for kind in set(map(type, values))):
        values = [None if value is None else str(value) for value in values]
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError, TypeError):
        raise InputError(
            f"Column {name!r} of {origin} mixes types, or has a number that is too large; give "
            "it one type."
        ) from None


def _text_batch(cells: list[str], header: list[str], origin: str, delimiter: str) -> pa.Table:
    flat = pc.utf8_trim_whitespace(pa.array(cells, pa.string()))
    columns, fields = [], []
    for position, title in enumerate(header):
        column = flat.take(np.arange(position, len(flat), len(header)))
        if title:
            columns.append(column)
            fields.append(untyped_field(title, delimiter))
        elif pc.any(pc.not_equal(column, "")).as_py() and (position or not _is_index(column)):
            raise InputError(f"Column {position + 1} of {origin} has no name; name or remove it.")
    return pa.table(columns, schema=pa.schema(fields))


def _is_index(column: pa.Array) -> bool:
    """Whether it only numbers the rows, as pandas and R do in a first column without a name."""
    return pc.all(pc.utf8_is_digit(column)).as_py() and len(column.unique()) == len(column)
