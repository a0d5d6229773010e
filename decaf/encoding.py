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

from .errors import InputError

MAX_CATEGORIES = 5_000
_FEW_NUMBERS = 24  # up to here numbers may be codes, so none is ever interpolated
_SOME_NUMBERS = 160  # up to here a handful of rows earns a number its own bin
_RANGES = 48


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
        values = [_plain(value, column) for value in column.dropna().unique()]
        if len(values) > MAX_CATEGORIES:
            raise InputError(
                f"Column {column.name!r} has {len(values):,} categories, over the limit of "
                f"{MAX_CATEGORIES:,}; group its values, or leave it out if it identifies rows."
            )
        declared = None
        if isinstance(column.dtype, pd.CategoricalDtype):
            categories = [_plain(value, column) for value in column.cat.categories]
            declared = {"categories": categories, "ordered": bool(column.cat.ordered)}
        values.sort(key=repr)
        return cls(column.name, str(column.dtype), bool(column.hasnans), values, declared)

    @property
    def size(self) -> int:
        return len(self.values) + self.has_missing

    def encode(self, column: pd.Series) -> np.ndarray:
        """Codes, with -1 for a value that the fitted column never held."""
        codes = pd.Index(self.values, dtype=object).get_indexer(column.astype(object))
        return np.where(column.isna(), self.size - 1 if self.has_missing else -1, codes)

    def decode(self, codes: np.ndarray, noise: np.ndarray) -> pd.Series:
        dtype = pd.CategoricalDtype(**self.declared) if self.declared else self.dtype
        values = pd.Series(self.values + [None] * self.has_missing, dtype=dtype)
        return pd.Series(values.array.take(codes), dtype=dtype)


@dataclass(frozen=True)
class Bins:
    """A column of numbers, cut into ordered bins. The last code is "missing", if there are any.

    A bin decodes to low + (high - low) * noise ** bend, where the bend gives it its real mean.
    Values are never drawn from the real ones in the bin: that would copy people's figures.
    """

    name: str
    dtype: str
    has_missing: bool
    lows: list[float]
    highs: list[float]
    bends: list[float]
    decimals: int | None  # None keeps full precision

    @classmethod
    def fit(cls, column: pd.Series) -> "Bins":
        values, counts = np.unique(column.dropna().to_numpy(), return_counts=True)
        if not np.isfinite(values).all():
            raise InputError(
                f"Column {column.name!r} holds an infinite value; replace it or make it missing."
            )
        starts = _bin_starts(counts)
        lows, highs = values[starts], values[np.append(starts[1:], len(values)) - 1]
        means = np.add.reduceat(values.astype(float) * counts, starts)
        means /= np.add.reduceat(counts, starts)
        widths = highs.astype(float) - lows
        balance = np.divide(means - lows, widths, out=np.full(len(lows), 0.5), where=widths > 0)
        bends = 1 / balance.clip(0.01, 0.99) - 1
        bins = (lows.tolist(), highs.tolist(), bends.tolist())
        return cls(column.name, str(column.dtype), bool(column.hasnans), *bins, _decimals(values))

    @property
    def size(self) -> int:
        return len(self.lows) + self.has_missing

    def encode(self, column: pd.Series) -> np.ndarray:
        """Codes, with -1 for a missing value where the fitted column had none."""
        numbers = column.fillna(self.lows[0]).to_numpy()
        codes = (np.searchsorted(self.lows, numbers, side="right") - 1).clip(0)
        return np.where(column.isna(), self.size - 1 if self.has_missing else -1, codes)

    def decode(self, codes: np.ndarray, noise: np.ndarray) -> pd.Series:
        """Numbers that rise with the noise, from the bin's low at 0 to its high at 1."""
        lows, highs = (np.take(ends, codes, mode="clip") for ends in (self.lows, self.highs))
        steps = (highs - lows.astype(float)) * noise ** np.take(self.bends, codes, mode="clip")
        if lows.dtype.kind in "iu":
            values = lows + steps.round().astype(lows.dtype)
        else:
            values = lows + steps if self.decimals is None else (lows + steps).round(self.decimals)
        numbers = pd.Series(values.clip(lows, highs)).astype(self.dtype)
        return numbers.mask(codes == len(self.lows)) if self.has_missing else numbers


Column = Categories | Bins


def is_number(column: pd.Series) -> bool:
    return types.is_numeric_dtype(column) and not types.is_bool_dtype(column)


def as_text(column: pd.Series) -> pd.Series:
    """Values as a user sees them, with "missing" as one more value."""
    return column.astype("str").fillna("(missing)")


def fit_columns(table: pd.DataFrame) -> list[Column]:
    if table.empty:
        raise InputError("The table is empty; pass at least one row and one column.")
    if table.columns.has_duplicates:
        name = table.columns[table.columns.duplicated()][0]
        raise InputError(f"Two columns are named {name!r}; rename one of them.")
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


def _bin_starts(counts: np.ndarray) -> np.ndarray:
    """Where each bin starts among the sorted distinct values, given how often each occurs."""
    if len(counts) <= _FEW_NUMBERS:
        return np.arange(len(counts))
    rows = counts.sum()
    common = counts >= (8 if len(counts) <= _SOME_NUMBERS else max(8, rows / 200))
    rest = np.where(common, 0, counts)
    position = (rest.cumsum() - rest / 2) / max(rest.sum(), 1)
    # The arccosine narrows the ranges in the tails, where equal masses would span the most.
    n_ranges = np.clip(np.sqrt(rest.sum()) // 2, 1, _RANGES)
    ranges = (np.arccos(1 - 2 * position) / np.pi * n_ranges).astype(int)
    return np.flatnonzero(np.append(True, common[1:] | common[:-1] | (np.diff(ranges) > 0)))


def _decimals(values: np.ndarray) -> int | None:
    return next((places for places in range(7) if (values.round(places) == values).all()), None)


def _plain(value: Any, column: pd.Series) -> Any:
    plain = value.item() if isinstance(value, np.generic) else value
    if not isinstance(plain, str | int | float):
        raise InputError(
            f"Column {column.name!r} holds {type(value).__name__} values; convert it to numbers, "
            "booleans or text, or leave it out."
        )
    return plain
