"""Columns as integer codes, and back.

Every mechanism ends in a softmax over its column's codes. A code is a category, a number common
enough to stand alone (a capital gain of 0, the 40-hour week), a range of numbers, or "missing".
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from .columns import (
    as_builtin,
    common_step,
    decimals_of,
    is_number,
    nearest,
    positions,
    require_finite,
    require_table,
    step_of,
)
from .scales import dtype_name

FEW_NUMBERS = 24  # up to here numbers may be codes, so none is ever interpolated
_SOME_NUMBERS = 160  # up to here a handful of rows earns a number its own bin
_RANGES = 48
_SENTINEL_ROWS = 5  # more than this at a column's very end make a sentinel, such as -1
_MAX_LISTED = 5_000

MAX_CATEGORIES = 5_000


class Encoder(ABC):
    """Maps one primitive column to the codes 0 to `size` - 1, and back.

    `Bins` and `Categories` are fitted to rows, and their last code is "missing" if the column had
    such values. Under differential privacy, a `Domain` is fitted to noisy counts instead.
    """

    name: str

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of codes."""

    @abstractmethod
    def encode(self, column: pd.Series) -> np.ndarray:
        """Each value's code, or -1 where the fitted column had nothing like it."""

    @abstractmethod
    def decode(self, codes: np.ndarray, noise: np.ndarray) -> pd.Series:
        """A value for each code. Uniform `noise` chooses one where a code stands for many."""

    @abstractmethod
    def conform(self, values: pd.Series) -> pd.Series:
        """Values that a formula gave, in this column's dtype and precision."""

    def is_in_range(self, values: pd.Series) -> np.ndarray:
        """Which values are missing, or no further out than the fitted column's."""
        return np.ones(len(values), bool)

    def levels(self, codes: np.ndarray, n_levels: int) -> np.ndarray:
        """Each code's level, when those of a column are merged into about so many at most."""
        if self.size <= n_levels:
            return np.arange(self.size)
        shares = np.bincount(codes, minlength=self.size) / len(codes)
        return np.unique(self._merged(shares, n_levels), return_inverse=True)[1]

    def coarsen(self, codes: np.ndarray, levels: int) -> np.ndarray:
        """Merge codes into about `levels` at most, for counting on few rows."""
        return self.levels(codes, levels)[codes]

    def typical_values(self) -> pd.Series:
        """One value for each code, from its middle."""
        return self.decode(np.arange(self.size), np.full(self.size, 0.5))

    def _merged(self, shares: np.ndarray, levels: int) -> np.ndarray:
        """A label for each code, given its share of the rows. The rarest get the same one."""
        return np.argsort(np.argsort(-shares, kind="stable")).clip(max=2 * levels)


@dataclass(frozen=True)
class Bins(Encoder):
    """A column of numbers, cut into ordered bins that keep its spikes, grid and precision.

    A bin decodes to low + (high - low) * noise ** bend, where the bend gives it its real mean.
    Real values are not drawn, since that would copy people's figures. The exception is a column
    whose values recur, as codes and list prices do: it is `listed`, and gets no new ones.
    """

    name: str
    dtype: str
    has_missing: bool
    lows: list[float]
    highs: list[float]
    bends: list[float]
    decimals: int | None  # None keeps full precision
    step: float = 0  # within a bin, values are a multiple of this apart
    listed: list[float] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)  # of the listed values

    @classmethod
    def fit(cls, column: pd.Series, cuts: Sequence[float] = ()) -> "Bins":
        """Give each common number a bin, and cut the others into ranges, also at the `cuts`."""
        values, counts = np.unique(column.dropna().to_numpy(), return_counts=True)
        require_finite(values, column.name)
        listed: dict[str, Any] = {}
        if _keeps_to_a_list(values, counts):
            # A value that only one row has is somebody's own figure, and joins its neighbour.
            shared = values[counts > 1]
            values, counts = shared, np.bincount(nearest(shared, values), counts).astype(int)
            listed = {"listed": values.tolist(), "counts": counts.tolist()}
        starts = np.union1d(_bin_starts(counts), values.searchsorted(np.array(cuts)))
        starts = starts[starts < len(values)]
        lows, highs = values[starts], values[np.append(starts[1:], len(values)) - 1]
        means = np.add.reduceat(values.astype(float) * counts, starts)
        means /= np.add.reduceat(counts, starts)
        widths = highs.astype(float) - lows
        balance = np.divide(means - lows, widths, out=np.full(len(lows), 0.5), where=widths > 0)
        bends = 1 / balance.clip(0.01, 0.99) - 1
        bins, decimals = (lows.tolist(), highs.tolist(), bends.tolist()), decimals_of(values)
        step = step_of(values, np.repeat(lows, np.diff(starts, append=len(values))), decimals)
        about = column.name, str(column.dtype), bool(column.hasnans)
        return cls(*about, *bins, decimals, step, **listed)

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
        values = self._from_list(codes, noise) if self.listed else self._between(codes, noise)
        numbers = pd.Series(values).astype(self.dtype)
        return numbers.mask(codes == len(self.lows)) if self.has_missing else numbers

    def is_in_range(self, values: pd.Series) -> np.ndarray:
        return (values.between(self.lows[0], self.highs[-1]) | values.isna()).to_numpy(bool)

    def conform(self, values: pd.Series) -> pd.Series:
        """Computed values in this column's precision, and in its dtype as far as that reaches."""
        numbers = values if self.decimals is None else values.round(self.decimals)
        numbers = numbers.fillna(self.lows[0])
        if (dtype := pd.api.types.pandas_dtype(self.dtype)).kind in "iu":
            limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
            numbers = numbers.clip(max(limits.min, -(2**62)), min(limits.max, 2**62))
        return numbers.astype(self.dtype)

    def density(self, values: np.ndarray) -> np.ndarray:
        """One over the width of each value's bin, and 0 beyond the ends."""
        lows, highs = np.array(self.lows, float), np.array(self.highs, float)
        step, least = common_step(np.union1d(lows, highs)), 1e-6 * (highs[-1] - lows[0]) or 1
        widths = np.maximum(np.diff(lows, append=highs[-1] + step), least)
        inside = (values >= lows[0]) & (values <= highs[-1])
        return inside / widths[(lows.searchsorted(values, "right") - 1).clip(0)]

    def nearest_to(self, numbers: np.ndarray) -> np.ndarray:
        """For each of these floats, the nearest number that the column could have drawn."""
        if self.listed:
            return self._array(self.listed)[nearest(np.array(self.listed, float), numbers)]
        lows, highs = self._array(self.lows), self._array(self.highs)
        # A small gap between two ranges is only where no row happened to lie.
        ends, widths = highs[:-1], highs.astype(float) - lows
        usual = np.maximum(widths[:-1], widths[1:]).clip(np.median(widths))
        is_small = lows[1:].astype(float) - ends < usual / 2
        highs = np.append(np.where(is_small & (widths[:-1] > 0), lows[1:], ends), highs[-1:])
        codes = ((highs[:-1].astype(float) + lows[1:]) / 2).searchsorted(numbers)
        lows, highs = lows[codes], highs[codes]
        return self._raised(lows, highs, numbers.clip(lows, highs) - lows)

    def _merged(self, shares: np.ndarray, levels: int) -> np.ndarray:
        """Neighbouring bins merge into ranges of equal mass, but never across 0."""
        merged = ((shares.cumsum() - shares / 2) * levels).astype(int)
        # A spike would otherwise swallow the few rows beside it, which often matter most.
        spike = shares > 1 / levels
        merged += (spike | np.roll(spike, 1)).cumsum()
        merged[: len(self.lows)] += np.greater(self.lows, 0) * 1 + np.greater_equal(self.highs, 0)
        merged[len(self.lows) :] = -1
        return merged

    def _between(self, codes: np.ndarray, noise: np.ndarray) -> np.ndarray:
        lows = self._array(self.lows).take(codes, mode="clip")
        highs = self._array(self.highs).take(codes, mode="clip")
        rises = (highs - lows.astype(float)) * noise ** np.take(self.bends, codes, mode="clip")
        return self._raised(lows, highs, rises)

    def _raised(self, lows: np.ndarray, highs: np.ndarray, rises: np.ndarray) -> np.ndarray:
        if lows.dtype.kind in "iu":
            step = int(self.step) or 1
            return (lows + (rises / step).round().astype(lows.dtype) * step).clip(lows, highs)
        values = lows + ((rises / self.step).round() * self.step if self.step else rises)
        return (values if self.decimals is None else values.round(self.decimals)).clip(lows, highs)

    def _from_list(self, codes: np.ndarray, noise: np.ndarray) -> np.ndarray:
        listed, rows_before = self._array(self.listed), np.append(0, np.cumsum(self.counts))
        bounds = rows_before[np.append(listed.searchsorted(self._array(self.lows)), len(listed))]
        first, n_rows = (ends.take(codes, mode="clip") for ends in (bounds[:-1], np.diff(bounds)))
        ranks = first + np.minimum((noise * n_rows).astype(int), n_rows - 1)
        return listed.repeat(self.counts)[ranks]

    def _array(self, numbers: list[float]) -> np.ndarray:
        """Left to itself, numpy makes floats of integers on both sides of 2**63."""
        return np.array(numbers, dtype=np.uint64 if self.dtype.lower() == "uint64" else None)


def _keeps_to_a_list(values: np.ndarray, counts: np.ndarray) -> bool:
    """Whether a further real row would hardly bring a new number, where interpolation would.

    The rows that are alone with their value tell how often a new one comes (Good, 1953).
    """
    alone, beside_spikes = (counts == 1).sum(), counts[counts <= counts.sum() / 10].sum()
    if not FEW_NUMBERS < len(values) <= _MAX_LISTED or alone > beside_spikes / 10:
        return False
    numbers, shared = values.astype(float), values[counts > 1]
    if abs((numbers - numbers.clip(shared[0], shared[-1])).sum()) > abs(numbers) @ counts / 100:
        return False  # a list would cut off a heavy tail, and so a hundredth of the sum
    starts = _bin_starts(counts)
    sizes, step = np.diff(starts, append=len(values)), common_step(values)
    if len(values) <= _SOME_NUMBERS or not step:
        return True
    places = (values[starts + sizes - 1].astype(float) - values[starts]) / step + 1
    return bool(np.add.reduceat(counts, starts) @ (1 - sizes / places) > 3 * alone)


def _bin_starts(counts: np.ndarray) -> np.ndarray:
    """Where each bin starts among the sorted distinct values, given how often each occurs."""
    if len(counts) <= FEW_NUMBERS:
        return np.arange(len(counts))
    rows = counts.sum()
    common = counts >= (8 if len(counts) <= _SOME_NUMBERS else max(8, rows / 200))
    common[[0, -1]] |= counts[[0, -1]] > _SENTINEL_ROWS
    uncommon = np.where(common, 0, counts)
    position = (uncommon.cumsum() - uncommon / 2) / max(uncommon.sum(), 1)
    # The arccosine narrows the ranges in the tails, where equal masses would span the most.
    n_ranges = np.clip(np.sqrt(uncommon.sum()) // 2, 1, _RANGES)
    ranges = (np.arccos(1 - 2 * position) / np.pi * n_ranges).astype(int)
    return np.flatnonzero(np.append(True, common[1:] | common[:-1] | (np.diff(ranges) > 0)))


@dataclass(frozen=True)
class Categories(Encoder):
    """A column of unordered values, each with a code of its own."""

    name: str
    dtype: str
    has_missing: bool
    values: list[Any]
    declared: dict[str, Any] | None = None  # a pandas categorical's own categories and order

    @classmethod
    def fit(cls, column: pd.Series) -> "Categories":
        """List a column's values, or raise if they are too many."""
        values = [as_builtin(value, column) for value in column.dropna().unique()]
        if len(values) > MAX_CATEGORIES:
            raise InputError(
                f"Column {column.name!r} has {len(values):,} categories, over the limit of "
                f"{MAX_CATEGORIES:,}; group its values, or leave it out if it identifies rows."
            )
        declared = None
        if isinstance(column.dtype, pd.CategoricalDtype):
            categories = [as_builtin(value, column) for value in column.cat.categories]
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

    def conform(self, values: pd.Series) -> pd.Series:
        """A value that the column never has becomes its first, and so breaks the formula."""
        codes = pd.Index(list(map(str, self.values))).get_indexer(values.astype("str"))
        return self.decode(codes.clip(0), codes).set_axis(values.index)


def fit_encoders(
    table: pd.DataFrame, cuts: Mapping[str, Sequence[float]] | None = None
) -> list[Encoder]:
    """An encoder for each column of a primitive table. Its bins start at any `cuts`, too."""
    require_table(table)
    return [
        Bins.fit(column, (cuts or {}).get(name, ()))
        if is_number(column) and column.count()
        else Categories.fit(column)
        for name, column in table.items()
    ]


def encode(encoders: Iterable[Encoder], table: pd.DataFrame) -> np.ndarray:
    """The table's codes, shape (rows, columns)."""
    return np.column_stack([encoder.encode(table[encoder.name]) for encoder in encoders])
