"""Cells that mean "missing": blank ones, and those that `source.missing` lists."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import pandas as pd

from fairrelease.decaf.schema.columns import is_number
from fairrelease.decaf.schema.scales import TEMPORAL, kind_of, primitive, ticks_of
from fairrelease.ingest.parsing.numbers import spelt_numbers


def without_missing_text(cells: pd.Series, marks: Sequence[str], decimal: str | None) -> pd.Series:
    """A number is missing however it is spelt, once the `decimal` mark is known."""
    distinct = cells.drop_duplicates().dropna().astype("str")
    is_marked = distinct.str.strip().isin(["", *map(str.strip, marks)])
    if decimal and len(numbers := _numbers(decimal, *marks)):
        is_marked |= spelt_numbers(distinct, decimal).isin(numbers)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        names = cells.cat.categories
        unwanted = names.astype("str").isin(["", *distinct[is_marked]])
        return cells.cat.remove_categories(names[unwanted]) if unwanted.any() else cells
    return cells.mask(cells.isin(distinct[is_marked])) if is_marked.any() else cells


def without_missing_values(cells: pd.Series, marks: Sequence[str]) -> pd.Series:
    """For a column of numbers, dates or times."""
    kind = kind_of(cells)
    if not marks or not (kind or is_number(cells)):
        return cells
    values = primitive(cells.astype("float32") if cells.dtype == "float16" else cells)
    if kind in TEMPORAL:
        zone = getattr(cells.dtype, "tz", None)
        return cells.mask(values.isin(_ticks(marks, str(kind), zone)).to_numpy(bool))
    numbers = _numbers(".", *marks)
    # -99.9 is another number in single precision.
    marked = values.isin(numbers.astype(values.dtype) if values.dtype.kind == "f" else numbers)
    needs_gaps = marked.any() and cells.dtype.kind in "iu"
    return (cells.convert_dtypes() if needs_gaps else cells).mask(marked.to_numpy(bool))


@cache
def _numbers(decimal: str, *marks: str) -> pd.Series:
    texts = pd.Series(marks, dtype="str")
    return spelt_numbers(texts, decimal).fillna(spelt_numbers(texts, ".")).dropna()


def _ticks(marks: Sequence[str], kind: str, zone: str | None) -> list[int]:
    ticks = []
    for mark in marks:
        with suppress(ValueError):
            if kind in ("date", "datetime") or ":" in mark:  # 99 is no time
                ticks.append(ticks_of(mark, kind, zone))
    return ticks
