"""Delimited text as a table of text cells. Messages give line numbers, never a line's content."""

import csv
import io
from collections.abc import Sequence
from itertools import islice

import pandas as pd

from fairrelease.core.config import Source
from fairrelease.core.errors import InputError

_DELIMITERS = ",;\t| "
_MAX_TITLE_LINES = 30


def read_delimited(data: bytes, name: str, source: Source, roles: Sequence[str]) -> pd.DataFrame:
    """Stripped cells, with empty rows left out. `roles` are columns that the header should have."""
    try:
        text = data.decode(source.encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        raise InputError(
            f"{name} is not {source.encoding} text; set `source.encoding` (such as cp1252 or "
            "utf-16), or save it as UTF-8 CSV or as Parquet."
        ) from None
    lines = list(islice(io.StringIO(text, newline=""), source.skip_rows, None))
    start, delimiter = _layout(lines[:_MAX_TITLE_LINES], source, roles)

    header, rows = source.names, []
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = first_line = source.skip_rows + start + 1
    try:
        for fields in reader:
            cells = [field.strip() for field in fields]
            if any(cells) and cells != header:  # exports that were joined repeat their header
                if header is None:
                    header = cells
                elif len(cells) == len(header):
                    rows.append(cells)
                else:
                    raise InputError(
                        f"Line {line} of {name} has {len(cells)} fields, not {len(header)}; mend "
                        "the line, or set `source.delimiter`, `source.names` or `source.skip_rows`."
                    )
            line = first_line + reader.line_num
    except csv.Error:
        raise InputError(
            f"The row at line {line} of {name} has a stray quote or a huge cell; mend it."
        ) from None
    if not rows:
        raise InputError(f"{name} has no rows; point `source` at a table with data.")
    return _without_blank_columns(pd.DataFrame(rows, columns=header, dtype="str"), name)


def _layout(lines: list[str], source: Source, roles: Sequence[str]) -> tuple[int, str]:
    """The line where the table starts, and its delimiter.

    The header is the first line that names the most roles, so a title above it does no harm.
    """

    def fit(start: int, delimiter: str) -> tuple[int, ...]:
        fields = [field.strip().strip('"').casefold() for field in lines[start].split(delimiter)]
        if source.names:
            return len(fields) == len(source.names), -start
        named = len({role.casefold() for role in roles} & set(fields))
        if delimiter == " ":  # titles and padded cells have spaces too, so it is the last resort
            return named == len(roles), named, len(fields) > 1, False, -start
        return True, named, len(fields) > 1, True, -start, len(fields)

    layouts = [(n, mark) for n in range(len(lines)) for mark in source.delimiter or _DELIMITERS]
    start, delimiter = max(layouts, key=lambda layout: fit(*layout), default=(0, ","))
    return 0 if source.names else start, delimiter


def _without_blank_columns(table: pd.DataFrame, name: str) -> pd.DataFrame:
    for position, (title, column) in enumerate(table.items(), start=1):
        if title == "" and (column != "").any():
            raise InputError(f"Column {position} of {name} has no name; name it or remove it.")
    return table.loc[:, table.columns != ""]
