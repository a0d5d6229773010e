"""A column of numbers as ordered bins, which keep its spikes, grid and precision."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError

FEW_NUMBERS = 24  # up to here numbers may be codes, so none is ever interpolated
_SOME_NUMBERS = 160  # up to here a handful of rows earns a number its own bin
_RANGES = 48
_SENTINEL_ROWS = 5  # more than this at a column's very end make a sentinel, such as -1
_MAX_LISTED = 5_000


@dataclass(frozen=True)
class Bins:
    """A column of numbers, cut into ordered bins. The last code is "missing", if there are any.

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
    def fit(cls, column: pd.Series) -> "Bins":
        values, counts = np.unique(column.dropna().to_numpy(), return_counts=True)
        require_finite(values, column.name)
        listed: dict[str, Any] = {}
        if _keeps_to_a_list(values, counts):
            # A value that only one row has is somebody's own figure, and joins its neighbour.
            shared = values[counts > 1]
            values, counts = shared, np.bincount(nearest(shared, values), counts).astype(int)
            listed = {"listed": values.tolist(), "counts": counts.tolist()}
        starts = _bin_starts(counts)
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

    def as_one_range(self) -> "Bins":
        """All that `conform` needs."""
        ends = self.lows[:1], self.highs[-1:]
        return replace(self, lows=ends[0], highs=ends[1], bends=[1.0], listed=[], counts=[])

    def conform(self, values: pd.Series) -> tuple[pd.Series, np.ndarray]:
        """Computed values in this column's dtype and precision, and which lie in its range."""
        rounded = values if self.decimals is None else values.round(self.decimals)
        fits = rounded.between(self.lows[0], self.highs[-1]).to_numpy(bool, na_value=False)
        return rounded.where(fits, self.lows[0]).astype(self.dtype), fits

    def rounded(self, values: pd.Series) -> pd.Series:
        """Computed values in this column's precision, and in its dtype as far as that reaches."""
        numbers = values if self.decimals is None else values.round(self.decimals)
        numbers = numbers.fillna(self.lows[0])
        if (dtype := pd.api.types.pandas_dtype(self.dtype)).kind in "iu":
            limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
            numbers = numbers.clip(max(limits.min, -(2**62)), min(limits.max, 2**62))
        return numbers.astype(self.dtype)

    def nearest_to(self, numbers: np.ndarray) -> np.ndarray:
        """For each of these floats, the nearest number that the column could have drawn."""
        if self.listed:
            return self._array(self.listed)[nearest(np.array(self.listed, float), numbers)]
        lows, highs = self._array(self.lows), self._array(self.highs)
        # A small gap between two ranges is only where no row happened to lie.
        ends, widths = highs[:-1], highs.astype(float) - lows
        is_small = lows[1:].astype(float) - ends < np.maximum(widths[:-1], widths[1:]) / 2
        highs = np.append(np.where(is_small & (widths[:-1] > 0), lows[1:], ends), highs[-1:])
        codes = ((highs[:-1].astype(float) + lows[1:]) / 2).searchsorted(numbers)
        lows, highs = lows[codes], highs[codes]
        return self._raised(lows, highs, numbers.clip(lows, highs) - lows)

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


def require_finite(values: np.ndarray, name: str) -> None:
    if not np.isfinite(values).all():
        raise InputError(f"Column {name!r} holds an infinite value; replace it or make it missing.")


def nearest(options: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each value, the position of the nearest of the sorted options."""
    above = options.searchsorted(values).clip(max=len(options) - 1)
    below = (above - 1).clip(0)
    to_below, to_above = (abs(options[i] - values.astype(float)) for i in (below, above))
    return np.where(to_below < to_above, below, above)


def decimals_of(values: np.ndarray) -> int | None:
    return next((places for places in range(11) if (values.round(places) == values).all()), None)


def _keeps_to_a_list(values: np.ndarray, counts: np.ndarray) -> bool:
    """Whether a further real row would hardly bring a new number, where interpolation would.

    The rows that are alone with their value tell how often a new one comes (Good, 1953).
    """
    alone, beside_spikes = (counts == 1).sum(), counts[counts <= counts.sum() / 10].sum()
    if not FEW_NUMBERS < len(values) <= _MAX_LISTED or alone > beside_spikes / 10:
        return False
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
    rest = np.where(common, 0, counts)
    position = (rest.cumsum() - rest / 2) / max(rest.sum(), 1)
    # The arccosine narrows the ranges in the tails, where equal masses would span the most.
    n_ranges = np.clip(np.sqrt(rest.sum()) // 2, 1, _RANGES)
    ranges = (np.arccos(1 - 2 * position) / np.pi * n_ranges).astype(int)
    return np.flatnonzero(np.append(True, common[1:] | common[:-1] | (np.diff(ranges) > 0)))


def common_step(values: np.ndarray) -> float:
    """The grid that all of these sorted values keep to."""
    return step_of(values, values[:1], decimals_of(values))


def step_of(values: np.ndarray, lows: np.ndarray, decimals: int | None) -> float:
    """The grid that values keep to above the lows of their bins, such as 0.25, 100 or one day."""
    if values.dtype.kind in "iu":
        return int(np.gcd.reduce(values.astype(np.uint64) - lows.astype(np.uint64)))
    units = (values.astype(float) - lows) * 10.0 ** (decimals or 0)
    if decimals is None or units.max() > 2**50:
        return 0
    return int(np.gcd.reduce(units.round().astype(np.int64))) / 10**decimals
