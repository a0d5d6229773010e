"""Reversible ways to split a number into hidden parts that are easier to learn.

A part may be the days between a start and an end, or the time of day. Each gets a mechanism of its
own, fed by the column's parents, and the column's children see the parts too.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.special import chdtrc

from .columns import nearest
from .encoders import Bins
from .scales import DAY, Scale

Numbers = Mapping[str, np.ndarray]
"""Floats by column or part, with NaN for missing. An instant is what its zone's clock shows."""

MIN_ROWS = 50

_SPIKE_SHARE, _SPIKE_HEIGHT = 0.01, 4  # of the rows; and times the usual count nearby
_EXACT_UP_TO = 2.0**53
_SLACK = 0.005  # of a column's range: by so much, a number may be pulled in

_FEWEST_WEEKS = 8  # over fewer, bins tell the days apart
_CLOSED = 0.005  # a weekday with a smaller share of the rows is a closing day
_UNEVEN = 1e-4

_REACH = 6**0.5  # in spreads. Points lie in a triangle, which has no tail out to sea


@dataclass(frozen=True)
class Transform(ABC):
    """Splits one column of numbers into hidden parts, and puts it together again.

    Attributes:
        spikes: Values that stand alone, such as 0. Like a missing value, they stay as drawn.
    """

    name: str
    spikes: list[float]

    @property
    def inputs(self) -> list[str]:
        """What it reads of its column's parents, or of their parts."""
        return []

    @property
    def columns(self) -> list[str]:
        """What it splits."""
        return [self.name, *self.inputs]

    @property
    def period(self) -> float:
        """By how much a number can move and keep its parts, if it must to stay in range."""
        return 0

    @property
    @abstractmethod
    def parts(self) -> dict[str, bool]:
        """Their names, and whether each is a category."""

    @abstractmethod
    def split(self, numbers: Numbers) -> dict[str, np.ndarray]:
        """The parts of real rows, missing where the shape does not apply."""

    @abstractmethod
    def compose(self, numbers: Numbers, random: np.random.Generator) -> np.ndarray:
        """The column's numbers from its parts and inputs, or NaN to keep the drawn one."""

    def infer(self, numbers: Numbers) -> dict[str, np.ndarray]:
        """The parts of rows in which the column was set, and no later one is known yet."""
        return self.split(numbers)

    def ordinary(self, numbers: Numbers) -> np.ndarray:
        """The column's numbers, with NaN for those that no transform applies to."""
        return without(numbers[self.name], self.spikes)


def composed(
    drawn: pd.Series,
    transforms: Sequence[Transform],
    numbers: Numbers,
    bins: Bins,
    scale: Scale | None,
    random: np.random.Generator,
    *,
    rebounds: bool = False,
) -> tuple[pd.Series, np.ndarray, np.ndarray]:
    """Apply a column's transforms. With `rebounds`, a number that overshoots its range turns back.

    Returns its values, the rows that they applied to, and those that had to be brought into range.
    """
    name, applies = transforms[0].name, np.zeros(len(drawn), bool)
    current, is_ordinary = numbers[name], np.isfinite(transforms[0].ordinary(numbers))
    for transform in transforms:
        finer = transform.compose({**numbers, name: current}, random)
        is_finer = is_ordinary & np.isfinite(finer)
        current, applies = np.where(is_finer, finer, current), applies | is_finer
    values = drawn.copy()
    ticks = from_numbers(current[applies].clip(-_EXACT_UP_TO, _EXACT_UP_TO), scale)
    if period := transforms[0].period:
        ticks += period * ((ticks < bins.lows[0]) * 1.0 - (ticks > bins.highs[-1]))
    low, high = bins.lows[0], bins.highs[-1]
    if rebounds and not (scale and scale.is_instant):
        ticks = 2 * ticks.clip(low, high) - ticks
    values[applies] = pd.array(bins.nearest_to(ticks)).astype(drawn.dtype)
    for anchor in transforms[0].inputs:  # a tie stays one, though the column never had that number
        is_tied = applies & (current == numbers[anchor])
        values[is_tied] = bins.conform(pd.Series(ticks[is_tied[applies]].clip(low, high))).array
    is_stray, slack = applies.copy(), _SLACK * (high - low)
    is_stray[applies] = (ticks < low - slack) | (ticks > high + slack)
    return (scale.snap(values) if scale else values), applies, is_stray


def part_name(name: str, what: str) -> str:
    """The name of one of a column's hidden parts."""
    return f"{name}\x1f{what}"  # no header has this character


def without(values: np.ndarray, spikes: list[float]) -> np.ndarray:
    """The numbers with NaN for the spikes, and for any too large for a float to hold exactly."""
    return np.where(np.isin(values, spikes) | (abs(values) > _EXACT_UP_TO), np.nan, values)


def find_spikes(values: np.ndarray) -> list[float]:
    """The values that are far commoner than their neighbours, such as 0 among amounts."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    likely = np.flatnonzero(counts >= max(8, _SPIKE_SHARE * counts.sum()))
    return [
        float(distinct[at])
        for at in likely
        if counts[at] >= _SPIKE_HEIGHT * np.median(counts[max(at - 5, 0) : at + 6])
    ]


def as_numbers(column: pd.Series, scale: Scale | None) -> np.ndarray:
    """A primitive column as floats. An instant becomes what its zone's clock shows."""
    if scale and scale.zone:
        clock = scale.clock(column)
        return np.where(clock.isna(), np.nan, clock.to_numpy("datetime64[us]").astype(float))
    return column.to_numpy(float, na_value=np.nan)


def from_numbers(numbers: np.ndarray, scale: Scale | None) -> np.ndarray:
    """The reverse of `as_numbers`, for numbers of which none is missing."""
    if scale and scale.zone:
        clock = pd.Series(numbers.astype(np.int64).view("datetime64[us]"))
        return scale.at_clock(clock).to_numpy(float)
    return numbers


def logarithms(numbers: np.ndarray) -> np.ndarray:
    """Natural logarithms, with NaN for a number that has none."""
    return np.log(np.where(numbers > 0, numbers, np.nan))


@dataclass(frozen=True)
class Residual(Transform):
    """A number as a prediction from its parents' exact values, and what is left after that.

    The prediction is the weighted sum of the `anchors`, or the product of their powers.

    Attributes:
        by_day: Instants count in whole days, and the time of day is left to a `Calendar`.
    """

    anchors: list[str]
    weights: list[float]
    is_product: bool = False
    by_day: bool = False

    @property
    def inputs(self) -> list[str]:
        return self.anchors

    @property
    def residual(self) -> str:
        """The name of its one part."""
        return part_name(self.name, "rest")  # as saved models spell it

    @property
    def parts(self) -> dict[str, bool]:
        return {self.residual: False}

    def split(self, numbers: Numbers) -> dict[str, np.ndarray]:
        values, predicted = self._days(self.ordinary(numbers)), self._predicted(numbers)
        residual = logarithms(values / predicted) if self.is_product else values - predicted
        is_small = np.nanmax(abs(values), initial=0) < 1e6 or self.is_product
        return {
            self.residual: residual.round(9 if is_small else 4)
        }  # so that 0.3 - 0.1 is 0.2 again

    def compose(self, numbers: Numbers, random: np.random.Generator) -> np.ndarray:
        predicted, residual = self._predicted(numbers), numbers[self.residual]
        return predicted * np.exp(residual) if self.is_product else predicted + residual

    def _predicted(self, numbers: Numbers) -> np.ndarray:
        anchors = self._days(without(np.column_stack([numbers[n] for n in self.anchors]), []))
        if self.is_product:
            return (np.where(anchors > 0, anchors, np.nan) ** self.weights).prod(axis=1)
        return anchors @ self.weights

    def _days(self, instants: np.ndarray) -> np.ndarray:
        return np.floor(instants / DAY) * DAY if self.by_day else instants


@dataclass(frozen=True)
class Calendar(Transform):
    """An instant as its day, its weekday and its time of day.

    The drawn instant says roughly which day it is, and the parts make that exact.

    Attributes:
        open_days: Without a part for the weekday, a day moves on to one of these. Monday is 0.
    """

    has_weekday: bool
    has_time: bool
    open_days: list[int]

    @classmethod
    def fit(cls, name: str, values: np.ndarray, spikes: list[float]) -> "Calendar | None":
        """The calendar of these instants, or None if they are too few."""
        ordinary = without(values, spikes)
        ordinary = ordinary[np.isfinite(ordinary)]
        if len(ordinary) < MIN_ROWS:
            return None
        days = np.ptp(np.quantile(ordinary, [0.02, 0.98])) / DAY
        has_weekday, has_time = days > 7 * _FEWEST_WEEKS, days > 2 and bool(np.ptp(ordinary % DAY))
        shares = np.bincount(_weekday(ordinary).astype(int), minlength=7) / len(ordinary)
        open_days = np.flatnonzero(shares >= _CLOSED * has_weekday).tolist()
        return cls(name, spikes, bool(has_weekday), bool(has_time), open_days)

    @property
    def parts(self) -> dict[str, bool]:
        weekday, time = self._names
        wanted = {weekday: self.has_weekday, time: self.has_time}
        return {part: part == weekday for part, is_wanted in wanted.items() if is_wanted}

    @property
    def period(self) -> float:
        return 7 * DAY if self.has_weekday else DAY

    def split(self, numbers: Numbers) -> dict[str, np.ndarray]:
        instants = self.ordinary(numbers)
        found = dict(zip(self._names, [_weekday(instants), instants % DAY], strict=True))
        return {part: found[part] for part in self.parts}

    def compose(self, numbers: Numbers, random: np.random.Generator) -> np.ndarray:
        instants, (weekday, time) = self.ordinary(numbers), self._names
        if self.has_weekday:
            instants = instants + ((numbers[weekday] - _weekday(instants) + 3) % 7 - 3) * DAY
        else:
            waits = [min((open_day - day) % 7 for open_day in self.open_days) for day in range(7)]
            instants = (
                instants + np.take(waits, np.nan_to_num(_weekday(instants)).astype(int)) * DAY
            )
        return np.floor(instants / DAY) * DAY + numbers[time] if self.has_time else instants

    @property
    def _names(self) -> tuple[str, str]:
        return part_name(self.name, "weekday"), part_name(self.name, "time of day")


def favours_weekdays(instants: np.ndarray) -> bool:
    """Whether some weekdays have more of these instants than chance would give them."""
    return _is_uneven(_weekday(instants), 7)


def favours_hours(instants: np.ndarray) -> bool:
    """Whether some times of day have more of these instants than chance would give them."""
    return _is_uneven(instants % DAY // (DAY / 12), 12)


def _is_uneven(cells: np.ndarray, n_cells: int) -> bool:
    counts = np.bincount(cells[np.isfinite(cells)].astype(int), minlength=n_cells)
    return bool(
        counts.any() and chdtrc(n_cells - 1, n_cells * counts.var() / counts.mean()) < _UNEVEN
    )


def _weekday(instants: np.ndarray) -> np.ndarray:
    return (np.floor(instants / DAY) + 3) % 7  # 1970 began on a Thursday


@dataclass(frozen=True)
class Place(Transform):
    """One of two coordinates, as a small cell of their map and a point near its middle.

    The first coordinate has the cell as its part. The second, its child, reads it.

    Attributes:
        middles: Of each cell, in both coordinates.
        spreads: Of each cell, in this one.
    """

    pair: list[str]
    middles: list[list[float]]
    spreads: list[float]

    @property
    def cell(self) -> str:
        """The name of the part that holds the cell."""
        return part_name(self.pair[0], "cell")

    @property
    def inputs(self) -> list[str]:
        return [self.cell] if self._axis else []

    @property
    def columns(self) -> list[str]:
        return self.pair

    @property
    def parts(self) -> dict[str, bool]:
        return {} if self._axis else {self.cell: True}

    def split(self, numbers: Numbers) -> dict[str, np.ndarray]:
        if self._axis:
            return {}
        points = np.column_stack([self.ordinary(numbers), without(numbers[self.pair[1]], [])])
        middles, cells = np.array(self.middles), np.full(len(points), np.nan)
        known, units = np.isfinite(points).all(axis=1), map_units(middles)
        cells[known] = KDTree(middles / units).query(points[known] / units)[1]
        return {self.cell: cells}

    def infer(self, numbers: Numbers) -> dict[str, np.ndarray]:
        """The drawn cell stays if the value could lie in it, or else gives way to the nearest."""
        if self._axis:
            return {}
        values, middles = self.ordinary(numbers), np.array(self.middles)[:, 0]
        order = middles.argsort()
        cells = np.where(np.isnan(values), np.nan, order[nearest(middles[order], values)])
        return {self.cell: np.where(self._distances(numbers) < _REACH, numbers[self.cell], cells)}

    def density(self, numbers: Numbers) -> np.ndarray:
        """The density of each row's value within its cell, times a constant."""
        return (_REACH - self._distances(numbers)).clip(0) / self._of_cells(numbers)[1]

    def compose(self, numbers: Numbers, random: np.random.Generator) -> np.ndarray:
        middles, spreads = self._of_cells(numbers)
        return middles + spreads * random.triangular(-_REACH, 0, _REACH, len(middles))

    def _distances(self, numbers: Numbers) -> np.ndarray:
        middles, spreads = self._of_cells(numbers)
        return abs(self.ordinary(numbers) - middles) / spreads

    def _of_cells(self, numbers: Numbers) -> tuple[np.ndarray, np.ndarray]:
        cells = np.nan_to_num(numbers[self.cell], nan=-1).astype(int)
        middles = np.append(np.array(self.middles)[:, self._axis], np.nan)
        return middles[cells], np.append(self.spreads, np.nan)[cells] + 1e-12

    @property
    def _axis(self) -> int:
        return self.pair.index(self.name)


def map_units(points: np.ndarray) -> np.ndarray:
    """One unit for both coordinates, unless they are plainly on different scales."""
    spreads = points.std(axis=0) + 1e-300
    return np.ones(2) if spreads.max() < 10 * spreads.min() else spreads
