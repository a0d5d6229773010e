"""A DataFrame's columns as their dtypes declare them, so that no cell decides a type.

Python objects have no dtype. They are of the kind of the column's declared values, or else text.
"""

import datetime as dt
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..errors import warn_of_privacy
from .domain import LARGEST, SECONDS


def typed_table(
    table: pd.DataFrame, declared: Mapping[str, Sequence[Any]]
) -> tuple[pd.DataFrame, dict[str, pd.Series]]:
    """With each cell that does not fit missing, and for each column a public example of it."""
    typed, examples = table.copy(deep=False), {}
    for name, column in table.items():
        example = next(iter(declared.get(name, ())), "")
        typed[name] = _like(example, column) if column.dtype == object else _within_limits(column)
        is_object = typed[name].dtype == object
        examples[name] = pd.Series([example], name=name) if is_object else typed[name][:0]
        is_filled = ~column.map(_is_missing) if column.dtype == object else column.notna()
        if n_misfits := is_filled.sum() - typed[name].count():
            warn_of_privacy(
                f"In column {name!r}, {n_misfits:,} of the cells do not fit, and count as missing."
            )
    return typed, examples


def as_text(column: pd.Series) -> pd.Series:
    def text(cell: Any) -> str | None:
        with suppress(ValueError):  # such as a number of thousands of digits
            return re.sub("[\ud800-\udfff]", "\ufffd", str(cell))
        return None

    return _each(column, text, "str")


def _like(example: Any, column: pd.Series) -> pd.Series:
    kind = type(example)
    if kind is bool:
        return _each(
            column, lambda cell: cell if type(cell) in (bool, np.bool_) else None, "boolean"
        )
    if kind in (dt.date, dt.time):
        return _each(
            column,
            lambda cell: cell if type(cell) is kind and not getattr(cell, "tzinfo", None) else None,
        )
    if kind is Decimal:
        return _each(_each(column, _number, float), Decimal)
    if isinstance(example, Real):
        return _each(column, _number, float)
    if pd.api.types.infer_dtype(column) not in ("string", "empty"):
        warn_of_privacy(
            f"Column {column.name!r} has no dtype of its own, and is read as text though it holds "
            "other objects; convert it, or declare its `values` or its range in their type."
        )
    return as_text(column)


def _number(cell: Any) -> float | None:
    with suppress(ValueError, TypeError, OverflowError):
        return number if abs(number := float(cell)) < LARGEST else None
    return None


def _each(column: pd.Series, read: Callable[[Any], Any], dtype: Any = object) -> pd.Series:
    cells = [None if _is_missing(cell) else read(cell) for cell in column]
    return pd.Series(cells, column.index, dtype, column.name)


def _is_missing(cell: Any) -> bool:
    return cell.is_nan() if isinstance(cell, Decimal) else pd.isna(cell) is True


def _within_limits(column: pd.Series) -> pd.Series:
    if column.dtype.kind not in "Mm" or isinstance(column.dtype, pd.ArrowDtype):
        return column
    span = "duration" if column.dtype.kind == "m" else "zoned" if column.dt.tz else "naive"
    seconds = column.array.asi8 / (np.timedelta64(1, "s") / np.timedelta64(1, column.dt.unit))
    return column.where((SECONDS[span][0] <= seconds) & (seconds < SECONDS[span][1]))
