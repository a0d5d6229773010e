"""What the readers share: finding the header, and packing Python's values into Arrow batches."""

import datetime as dt
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import chain, count, pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairrelease.decaf.errors import InputError
from fairrelease.errors import SourceSettingError

MAX_CELL_LENGTH = 1_000_000
MAX_FILE_COLUMNS = 5_000  # of which `keep` may choose those to release
HEAD_LINES = 30  # the header is looked for among these
BATCH_CELLS = 500_000
_LABELS = b"fairrelease.labels"
UNTYPED = b"untyped"
"""A field's mark that its text may stand for any type. The value is the file's delimiter."""
NO_RESULT = "#NO SAVED RESULT"
"""Stands for a workbook's formula that was never calculated."""
NESTED = "#NESTED VALUE"
"""Stands for a list or an object in JSON."""
UNREADABLE = "\ufffd"
"""Stands in text for what could not be decoded, or is no single value."""
ANY_DECIMAL = pa.decimal128(38, 18)
"""For decimals whose width nothing declares."""
WITHOUT_VIEWS = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}
"""The plain type that each of Arrow's view types is read as."""

_DECLARED = b"declared"
_PORTABLE = {
    pa.date64(): pa.date32(),
    pa.float16(): pa.float32(),
    pa.null(): pa.string(),
    pa.string_view(): pa.string(),
}
_ROW_COUNT = re.compile(r"(?i)\(?[\d,]+ (row|record)(s|\(s\))?\b[\w .()]*|\x1a")
_TOTAL = re.compile(r"(?i)(grand )?totals?:?|sum(me)?:?|gesamt")
_SCALARS = (int, float, str, bytes, Decimal, dt.date, dt.time, dt.timedelta, np.generic, type(None))

_MOST_LABEL_ROWS = 2  # survey tools write the questions, and then their own ids
_LEAST_ROWS, _MOST_ROWS = 20, 2_000  # that a label is compared with


def find_header(rows: Sequence[Sequence[str]], roles: Sequence[str]) -> int:
    """The position of the first row that names the most roles, so a title above it is skipped."""
    widths = [sum(map(bool, row)) for row in rows]
    usual = np.median([width for width in widths if width] or [0])
    fits = [(roles_named(row, roles), widths[at] > usual * 0.75) for at, row in enumerate(rows)]
    return fits.index(max(fits)) if rows else 0


def roles_named(row: Sequence[str], roles: Sequence[str]) -> int:
    """How many of the `roles`, the target and protected columns, a row names in any letter case."""
    return len({role.casefold() for role in roles} & {cell.strip().casefold() for cell in row})


def require_width(n_columns: int, origin: str) -> None:
    """Raise `InputError` if a table has more columns than can be read."""
    if n_columns > MAX_FILE_COLUMNS:
        raise InputError(
            f"{origin} has {n_columns:,} columns, and at most {MAX_FILE_COLUMNS:,} can be read; "
            "save or select fewer."
        )


def nested_error(name: str) -> InputError:
    """The error for a column of lists or objects, which can only be left out."""
    return InputError(
        f"Column {name!r} holds nested values, such as lists, which a release cannot have; under "
        "`columns`, set its `type` to drop, or flatten it in the source."
    )


def untyped_field(name: str, delimiter: str = "") -> pa.Field:
    """A field of text that may stand for any type, as a CSV file's columns do."""
    return pa.field(name, pa.string(), metadata={UNTYPED: delimiter})


def with_labels(field: pa.Field, labels: Mapping[Any, str]) -> pa.Field:
    """Note on a field which codes its labels stand for, so that either can be listed as missing."""
    codes = {str(code).removesuffix(".0"): label for code, label in labels.items()}
    noted = {_LABELS: json.dumps(codes)} if codes else {}
    return field.with_metadata((field.metadata or {}) | noted)


def labels_of(field: pa.Field, codes: Sequence[str]) -> list[str]:
    """The labels that have taken the place of any of these codes."""
    labels = json.loads((field.metadata or {}).get(_LABELS, b"{}"))
    return [labels[code] for code in (c.removesuffix(".0") for c in codes) if code in labels]


def is_untyped(field: pa.Field) -> bool:
    """Whether a field's type has yet to be found from its text."""
    return UNTYPED in (field.metadata or {})


def has_semicolons(field: pa.Field) -> bool:
    """Whether a field is from a file of semicolons, which often has decimal commas."""
    return (field.metadata or {}).get(UNTYPED) == b";"


def text_field(name: str, declared: pa.DataType | None) -> pa.Field:
    """A field for cells that are held as text, which remembers any type their source declares."""
    if declared is None:
        return untyped_field(name)
    stored = pa.schema({name: declared}).serialize().to_pybytes()
    return pa.field(name, pa.string(), metadata={_DECLARED: stored})


def declared_type(field: pa.Field) -> pa.DataType | None:
    """The type that a field's source declares for it, or None."""
    if stored := (field.metadata or {}).get(_DECLARED):
        return pa.ipc.read_schema(pa.py_buffer(stored)).types[0]
    return None if is_untyped(field) else field.type


def portable(kind: pa.DataType) -> pa.DataType:
    """The nearest type that Spark reads.

    It has times of day only in microseconds, and no nanoseconds, half floats or null type.
    """
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, portable(kind.value_type), kind.ordered)
    if pa.types.is_time(kind):
        return pa.time64("us")
    if pa.types.is_timestamp(kind) and kind.unit == "ns":
        return pa.timestamp("us", kind.tz)
    return _PORTABLE.get(kind, kind)


def text_column(values: Iterable[Any], decimal: str | None) -> pa.Array:
    """Any mix of Python values as text, each converted without regard to the others."""
    return pa.array([cell_text(value, decimal or ".") for value in values], pa.string())


def cell_text(value: Any, decimal: str = ".") -> str | None:
    """One Python value as text: None if it is missing, and `UNREADABLE` if it is a list."""
    if isinstance(value, str):
        return value if value.isascii() else re.sub("[\ud800-\udfff]", UNREADABLE, value)
    if isinstance(value, bytes | memoryview):
        return value.hex()
    if pd.api.types.is_list_like(value):
        return UNREADABLE
    try:
        if pd.isna(value):
            return None
        if isinstance(value, bool | np.bool_):
            return str(value).lower()
        if isinstance(value, float | np.floating | Decimal):
            return str(value).removesuffix(".0").replace(".", decimal)
        if isinstance(value, dt.timedelta):
            return f"{value // dt.timedelta(microseconds=1)}us"
        return cell_text(str(value))
    except (ValueError, ArithmeticError):  # such as a number of thousands of digits
        return UNREADABLE


def text_batches(
    rows: Iterable[tuple[int, list[str]]], names: list[str] | None, origin: str, delimiter: str = ""
) -> Iterator[pa.Table]:
    """Pack numbered rows of text into tables. The first is the header, unless there are `names`.

    Empty rows, repeats of the header and a footer are left out.
    """
    filled = ((line, row) for line, row in rows if "".join(row).strip())
    titles = names or [title.strip() for title in next(filled, (0, []))[1]]
    require_width(sum(map(bool, titles)), origin)
    if not (first := next(filled, None)):
        return
    # R numbers the rows in a column that its header leaves out.
    is_short = not names and len(first[1]) == len(titles) + 1 and first[1][0].isdigit()
    is_padded = len(first[1]) == len(titles) + 1 and not first[1][-1]  # by a final delimiter
    header, cells = ["", *titles] if is_short and first[1][-1] else titles, []
    for line, row in _without_footer(chain([first], filled)):
        if row[0].strip("\ufeff ") == titles[0] and [c.strip("\ufeff ") for c in row] == titles:
            continue  # exports that were joined repeat their header
        if is_padded and not row[-1]:
            row.pop()
        if len(row) != len(header):
            raise SourceSettingError(
                f"Line {line} of {origin} has {len(row)} fields, not {len(header)}",
                "mend the line, or set `source.delimiter`, `source.names` or `source.skip_rows`.",
            )
        cells += row
        if len(cells) >= BATCH_CELLS:
            yield _text_batch(cells, header, delimiter)
            cells = []
    if cells:
        yield _text_batch(cells, header, delimiter)


def _without_footer(rows: Iterator[tuple[int, list[str]]]) -> Iterator[tuple[int, list[str]]]:
    """Database tools end with a count of the rows, and reports with a row of totals."""
    for (line, row), following in pairwise(chain(rows, [(0, [])])):
        if len(row) == 1 and _ROW_COUNT.fullmatch(row[0].strip()):
            continue
        if following[1] or "" not in row or not _TOTAL.fullmatch(next(filter(None, row)).strip()):
            yield line, row


def typed_cells(name: str, values: Sequence[Any], origin: str) -> pa.Array:
    """Python values as an Arrow array of their type.

    Blank text is missing. What Arrow has no type for, such as a UUID, becomes text.
    """
    kinds = set(map(type, values))
    if str in kinds:
        values = [None if isinstance(v, str) and not v.strip() else v for v in values]
    if any(issubclass(kind, dt.datetime) for kind in kinds):
        values = _as_instants(name, values, origin)
    if any(issubclass(kind, dict | list | tuple | set | np.ndarray) for kind in kinds):
        values = [None if value is None else {"nested": str(value)} for value in values]
    elif not all(issubclass(kind, _SCALARS) for kind in kinds):
        values = [None if value is None else str(value) for value in values]
    try:
        return pa.array(values, from_pandas=True)  # so NaN is missing among any type
    except (pa.ArrowException, OverflowError, TypeError):
        raise InputError(
            f"Column {name!r} of {origin} mixes types, or has a number that is infinite or too "
            "large; give it one type."
        ) from None


def _as_instants(name: str, values: Sequence[Any], origin: str) -> list[Any]:
    """Arrow would make all of them like the first: a date, or a time in its zone."""
    instants = [dt.datetime.combine(v, dt.time()) if type(v) is dt.date else v for v in values]
    if len({v.tzinfo is None for v in instants if isinstance(v, dt.datetime)}) > 1:
        raise InputError(
            f"Only some times in column {name!r} of {origin} have a zone; give all of them one."
        )
    return instants


def _text_batch(cells: list[str], header: list[str], delimiter: str) -> pa.Table:
    flat = pc.utf8_trim_whitespace(pa.array(cells, pa.large_string()))
    columns = [flat.take(np.arange(at, len(flat), len(header))) for at in range(len(header))]
    return pa.table(columns, schema=pa.schema(untyped_field(title, delimiter) for title in header))


class Header:
    """Gives each column of a file one name, from the file's first batch."""

    def __init__(self, first: pa.Table, origin: str, named: Collection[str]) -> None:
        self._origin = origin
        titles = as_named(first.column_names, named)
        self._indexes = set[int]()
        for position, cells in enumerate(first.columns):
            if titles[position]:
                break
            if _numbers_rows(cells):
                self._indexes.add(position)
            elif _has_values(cells):
                titles[position] = f"column_{position + 1}"
        self._names = list(distinct_names(titles))
        self.renamed = {
            new: old for new, old in zip(self._names, titles, strict=True) if new != old
        }

    def apply(self, batch: pa.Table) -> pa.Table:
        """Rename a batch's columns, and drop the unnamed ones that are empty or number the rows."""
        for position, name in enumerate(self._names):
            if not name and position not in self._indexes and _has_values(batch[position]):
                raise SourceSettingError(
                    f"Column {position + 1} of {self._origin} has no name",
                    "name or remove it, or give every name under `source.names`.",
                )
        named = [position for position, name in enumerate(self._names) if name]
        return batch.rename_columns(self._names).select(named)


def label_rows(first: pa.Table) -> int:
    """How many rows at the top of a text file describe its columns, as questions or units do."""
    if len(first) < _LEAST_ROWS or not all(map(is_untyped, first.schema)):
        return 0
    head = first[:_MOST_ROWS].rename_columns([*map(str, range(first.num_columns))]).to_pandas()
    body = head[_MOST_LABEL_ROWS:]
    for position in range(_MOST_LABEL_ROWS):
        votes = (_is_label(cell, body[name]) for name, cell in head.iloc[position].items())
        n_labels = 0
        for is_label in votes:
            if is_label is False:
                return position
            n_labels += bool(is_label)
        if n_labels < 2:
            return position
    return _MOST_LABEL_ROWS


def _is_label(cell: str, others: pd.Series) -> bool | None:
    """None where the column cannot tell, as one of names cannot."""
    filled = others[others != ""]
    if not cell or filled.empty:
        return None
    if not any(map(str.isalpha, cell)) and cell != "%":
        return False if any(map(str.isdigit, cell)) else None
    if (filled == cell).any():
        return False
    are_figures = filled.str.fullmatch(r"[^A-Za-z]+").mean() > 0.9
    return True if are_figures or filled.nunique() <= len(filled) / 5 else None


def as_named(titles: Sequence[str], named: Collection[str]) -> list[str]:
    """Find the `named` columns in any letter case, and spell their titles as the config does."""
    spellings = {name.casefold(): name for name in sorted({*named} - {*titles})}
    return [title if title in named else spellings.get(title.casefold(), title) for title in titles]


def distinct_names(titles: Sequence[str]) -> Iterator[str]:
    """Make repeated titles unique: a second `age` becomes `age.1`, as in pandas."""
    taken, seen = set(titles), set[str]()
    for title in titles:
        if title and title in seen:
            title = next(name for n in count(1) if (name := f"{title}.{n}") not in taken)
            taken.add(title)
        seen.add(title)
        yield title


def _has_values(cells: pa.ChunkedArray) -> bool:
    return cells.type != pa.string() or bool(pc.any(pc.not_equal(cells, "")).as_py())


def _numbers_rows(cells: pa.ChunkedArray) -> bool:
    """As pandas and R do. Where a row was drawn twice, R calls the second 7.1."""
    if not (cells.type == pa.string() or pa.types.is_integer(cells.type)):
        return False
    texts = (cells[_MOST_LABEL_ROWS:] or cells).cast(pa.string())
    if pc.mean(pc.match_substring_regex(texts, r"^\d+(\.\d)?$")).as_py() != 1:
        return False
    numbers = texts.cast(pa.float64()).to_pandas()
    # Tables that were stacked count from the start again.
    return bool(numbers.nunique() > len(numbers) / 2 or numbers.min() <= 1)
