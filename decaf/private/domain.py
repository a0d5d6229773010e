"""All that may be known of one column: its type, and the cells in which its rows are counted."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from ..schema.columns import is_number, positions
from ..schema.scales import DAY, Scale, dtype_name, dtype_named, primitive

CALENDARS = {"year start": 365 * DAY, "month start": 30 * DAY, "month end": 30 * DAY, "day": DAY}
LARGEST = 1e20  # a number of this size counts as missing, since sums and squares of it overflow
_FIRST, _LAST = -62_135_596_800, 253_402_300_800  # the start of the year 1, and the end of 9999
# The seconds between which a time can be held. In a zone, its clock must stay within them too.
SECONDS = {
    "naive": (_FIRST, _LAST),
    "zoned": (_FIRST + 40_000_000, _LAST - 40_000_000),
    "duration": (-9_000_000_000, 9_000_000_000),
}
_MOST_PLACES = 10
_INSTANTS, _ANY = (-9e15, 9e15), (-np.inf, np.inf)  # the first is from 1685 to 2255


@dataclass(frozen=True)
class Domain:
    """The cells are each of `values`, each of `ranges`, "missing", and last "lost": all else.

    Attributes:
        dtype: Of the primitive column.
        ranges: Sorted, each from its low to under its high. A number that is none of `values`
            counts in the range that it is in, or else in the nearest.
        grain: What the numbers in ranges are multiples of, or one of `CALENDARS`.
    """

    name: str
    dtype: str
    is_number: bool
    scale: Scale | None = None
    values: list[Any] = field(default_factory=list)
    ranges: list[tuple[float, float]] = field(default_factory=list)
    grain: float | str | None = None

    @classmethod
    def of_type(cls, column: pd.Series) -> Self:
        """Without cells. Of a column of objects it sees one, so give it a declared value."""
        is_object = types.is_object_dtype(column.dtype)
        example = column.dropna()[:1] if is_object else column[:0]
        if scale := Scale.fit(example):
            scale = Scale(scale.kind, scale.dtype, scale.zone)
        plain = primitive(example)
        if is_object and not scale:
            plain = plain.astype("str")
        return cls(column.name, dtype_name(plain.dtype), is_number(plain), scale)

    @property
    def missing(self) -> int:
        return len(self.values) + len(self.ranges)

    @property
    def lost(self) -> int:
        return self.missing + 1

    @property
    def size(self) -> int:
        return self.lost + 1

    @property
    def is_whole(self) -> bool:
        return self.is_number and dtype_named(self.dtype).kind in "iu"

    @property
    def step(self) -> float:
        """About how far apart neighbouring numbers are, or 0."""
        return CALENDARS[self.grain] if isinstance(self.grain, str) else self.grain or 0

    @property
    def limits(self) -> tuple[float, float]:
        """The type holds numbers from the first to under the second."""
        kind = self.scale and self.scale.kind
        if self.scale and kind == "decimal" and self.scale.dtype != "object":
            stored = dtype_named(self.scale.dtype).pyarrow_dtype
            most = 10.0 ** (stored.precision - stored.scale)
            return 10.0**-stored.scale - most, most
        return {"time": (0, DAY), "date": _INSTANTS, "datetime": _INSTANTS}.get(kind or "", _ANY)

    @property
    def middles(self) -> np.ndarray:
        """A number for each cell but the last two."""
        return np.array([*self.values, *(sum(ends) / 2 for ends in self.ranges)], float)

    def plain(self, column: pd.Series) -> pd.Series:
        """Floats, booleans or text, in which equal values have one spelling."""
        column = primitive(column)
        if self.is_number:
            numbers = column.to_numpy(float, na_value=np.nan) + 0.0  # which turns -0.0 into 0.0
            return pd.Series(np.where(abs(numbers) < LARGEST, numbers, np.nan))
        spelling = {"bool": "boolean", "boolean": "boolean", "category": "object"}
        return column.astype(spelling.get(self.dtype, "str")).reset_index(drop=True)

    def encode(self, plain: pd.Series) -> np.ndarray:
        cells = positions(plain, self.values)
        others: Any = self.lost
        if self.ranges:
            lows, highs = np.array(self.ranges).T
            borders = (highs[:-1] + lows[1:]) / 2
            others = len(self.values) + borders.searchsorted(plain.to_numpy(), side="right")
        return np.where(plain.isna(), self.missing, np.where(cells >= 0, cells, others))

    def decode(self, cells: np.ndarray, noise: np.ndarray) -> pd.Series:
        """A primitive column. What is lost is missing there."""
        is_gap = cells >= self.missing
        if not self.is_number:
            values = np.array([*self.values, None], object)[np.where(is_gap, -1, cells)]
            is_nullable = self.dtype == "bool" and is_gap.any()
            return pd.Series(values, dtype="boolean" if is_nullable else self.dtype, name=self.name)
        lows, highs = np.array([*((v, v) for v in self.values), *self.ranges, (0, 0)], float).T
        lows, highs = (ends[cells.clip(max=self.missing)] for ends in (lows, highs))
        numbers = np.where(highs > lows, self._between(lows, highs, noise), lows)
        return self.typed(pd.Series(numbers, name=self.name).mask(is_gap))

    def typed(self, numbers: pd.Series) -> pd.Series:
        if not self.is_whole:
            return numbers.astype(self.dtype)
        dtype = dtype_named(self.dtype)
        limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
        whole = numbers.round().clip(limits.min, np.nextafter(limits.max, 0) // 1)
        nullable = pd.array(np.empty(0, limits.dtype)).dtype
        return whole.astype(nullable if whole.hasnans else dtype)

    def restore(self, column: pd.Series) -> pd.Series:
        """A primitive column in the user's own type."""
        if not self.scale:
            return column
        places = range(_MOST_PLACES + 1)
        numbers = np.array([*self.values, self.step or 10.0**-_MOST_PLACES], float)
        decimals = next((n for n in places if (numbers.round(n) == numbers).all()), places[-1])
        is_decimal = self.scale.kind == "decimal"
        return replace(self.scale, places=decimals * is_decimal).restore(column)

    def on_grain(self, numbers: np.ndarray, grain: float | str) -> np.ndarray:
        """The numbers that keep to a grain, each near one of these."""
        if isinstance(grain, str):
            assert self.scale
            ticks = pd.Series(numbers.clip(*_INSTANTS).astype(np.int64))
            return replace(self.scale, calendar=grain).snap(ticks).to_numpy(float)
        return ((numbers / grain).round() * grain).round(_MOST_PLACES)

    def _between(self, lows: np.ndarray, highs: np.ndarray, noise: np.ndarray) -> np.ndarray:
        if not self.grain:
            return lows + (highs - lows) * noise
        if isinstance(self.grain, str):
            return self.on_grain(lows + (highs - lows - self.step).clip(0) * noise, self.grain)
        first, after = (np.ceil((ends / self.grain).round(6)) for ends in (lows, highs))
        return self.on_grain((first + np.floor((after - first) * noise)) * self.grain, self.grain)
