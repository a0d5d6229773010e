"""Columns as integer codes, and back.

Every mechanism ends in a softmax over its column's codes. A code is a category, a number common
enough to stand alone (a capital gain of 0, the 40-hour week), a range of numbers, or "missing".
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from ..errors import InputError
from .bins import Bins
from .scales import dtype_name

MAX_COLUMNS = 500
MAX_CATEGORIES = 5_000

_MISSING = "(missing)"


@dataclass(frozen=True)
class Categories:
    """A column of unordered values. The last code is "missing", if the column has any."""

    name: str
    dtype: str
    has_missing: bool
    values: list[Any]
    declared: dict[str, Any] | None = None  # a pandas categorical's own categories and order

    @classmethod
    def fit(cls, column: pd.Series) -> "Categories":
        values = [_as_builtin(value, column) for value in column.dropna().unique()]
        if len(values) > MAX_CATEGORIES:
            raise InputError(
                f"Column {column.name!r} has {len(values):,} categories, over the limit of "
                f"{MAX_CATEGORIES:,}; group its values, or leave it out if it identifies rows."
            )
        declared = None
        if isinstance(column.dtype, pd.CategoricalDtype):
            categories = [_as_builtin(value, column) for value in column.cat.categories]
            declared = {"categories": categories, "ordered": bool(column.cat.ordered)}
        values.sort(key=repr)
        return cls(column.name, dtype_name(column.dtype), bool(column.hasnans), values, declared)

    @property
    def size(self) -> int:
        return len(self.values) + self.has_missing

    def encode(self, column: pd.Series) -> np.ndarray:
        """Codes, with -1 for a value that the fitted column never held."""
        codes = positions(column, self.values)
        return np.where(column.isna(), self.size - 1 if self.has_missing else -1, codes)

    def decode(self, codes: np.ndarray, noise: np.ndarray) -> pd.Series:
        dtype = pd.CategoricalDtype(**self.declared) if self.declared else self.dtype
        values = pd.Series(self.values + [None] * self.has_missing, dtype=dtype)
        return pd.Series(values.array.take(codes), dtype=dtype)

    def conform(self, values: pd.Series) -> tuple[pd.Series, np.ndarray]:
        """Computed values in this column's dtype, and which of them it really has."""
        codes = pd.Index(list(map(str, self.values))).get_indexer(values.astype("str"))
        return self.decode(codes.clip(0), codes).set_axis(values.index), codes >= 0


Column = Categories | Bins


def is_number(column: pd.Series) -> bool:
    return types.is_numeric_dtype(column) and not types.is_bool_dtype(column)


def positions(column: pd.Series, values: Sequence[Any]) -> np.ndarray:
    """Where each cell is among these values, or -1."""
    codes, distinct = pd.factorize(column)
    known = pd.Index(values, dtype=object).get_indexer(distinct.astype(object))
    return np.append(known, -1)[codes]


def as_text(column: pd.Series) -> pd.Series:
    """Values as a user sees them, with "missing" as one more value."""
    return column.astype("str").fillna(_MISSING)


def text_counts(column: pd.Series) -> pd.Series:
    """As `as_text(column).value_counts()`, without making every cell's text."""
    codes, texts = _distinct_texts(column)
    counts = pd.Series(np.bincount(codes), texts).groupby(level=0, sort=False).sum()
    return counts.sort_values(ascending=False, kind="stable")


def places_among(texts: pd.Index, column: pd.Series) -> np.ndarray:
    """Where each cell's text is among these, or -1."""
    codes, distinct = _distinct_texts(column)
    return texts.get_indexer(distinct)[codes]


def _distinct_texts(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    return codes, pd.Index(distinct.astype("str").fillna(_MISSING))


def require_table(table: pd.DataFrame) -> None:
    if table.empty:
        raise InputError("The table is empty; pass at least one row and one column.")
    if table.columns.has_duplicates:
        name = table.columns[table.columns.duplicated()][0]
        raise InputError(f"Two columns are named {name!r}; rename one of them.")
    if table.shape[1] > MAX_COLUMNS:
        raise InputError(
            f"The table has {table.shape[1]:,} columns, over the limit of {MAX_COLUMNS}; leave "
            "some out."
        )


def fit_columns(table: pd.DataFrame) -> list[Column]:
    require_table(table)
    return [
        Bins.fit(column) if is_number(column) and column.count() else Categories.fit(column)
        for _, column in table.items()
    ]


def encode(columns: Sequence[Column], table: pd.DataFrame) -> np.ndarray:
    """The table's codes, shape (rows, columns)."""
    return np.column_stack([column.encode(table[column.name]) for column in columns])


def coarsen(columns: Sequence[Column], codes: np.ndarray, levels: int) -> np.ndarray:
    """Codes 0, 1, ... with about `levels` values a column at most, for counting on few rows.

    Neighbouring bins merge into ranges of equal mass, and the rarest categories into one.
    """
    coarse = np.empty_like(codes)
    for index, column in enumerate(columns):
        shares = np.bincount(codes[:, index], minlength=column.size) / len(codes)
        if column.size <= levels:
            merged = np.arange(column.size)
        elif isinstance(column, Bins):
            merged = ((shares.cumsum() - shares / 2) * levels).astype(int)
            # A spike would otherwise swallow the few rows beside it, which often matter most.
            spike = shares > 1 / levels
            merged += (spike | np.roll(spike, 1)).cumsum()
            merged[len(column.lows) :] = -1
        else:
            merged = np.argsort(np.argsort(-shares, kind="stable")).clip(max=2 * levels)
        coarse[:, index] = np.unique(merged, return_inverse=True)[1][codes[:, index]]
    return coarse


def column_to_json(column: Column) -> dict[str, Any]:
    return {"kind": "bins" if isinstance(column, Bins) else "categories", **asdict(column)}


def column_from_json(fields: dict[str, Any]) -> Column:
    kind = Bins if fields["kind"] == "bins" else Categories
    return kind(**{key: value for key, value in fields.items() if key != "kind"})


def _as_builtin(value: Any, column: pd.Series) -> Any:
    plain = value.item() if isinstance(value, np.generic) else value
    if not isinstance(plain, str | int | float):
        raise InputError(
            f"Column {column.name!r} holds {type(value).__name__} values; convert it to numbers, "
            "booleans or text, or leave it out."
        )
    return plain
