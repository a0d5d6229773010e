"""An instant as its day, its weekday and its time of day."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import chisquare

from ..schema.scales import DAY
from .shape import MIN_ROWS, Numbers, Shape, part_name, without

_FEWEST_WEEKS = 8  # over fewer, bins tell the days apart
_CLOSED = 0.005  # a weekday with a smaller share of the rows is a closing day
_UNEVEN = 1e-4


@dataclass(frozen=True)
class Calendar(Shape):
    """The drawn instant says roughly which day it is, and the parts say the rest.

    Attributes:
        open_days: Without a part for the weekday, a day moves on to one of these. Monday is 0.
    """

    has_weekday: bool
    has_time: bool
    open_days: list[int]

    @classmethod
    def fit(cls, name: str, values: np.ndarray, spikes: list[float]) -> "Calendar | None":
        own = without(values, spikes)
        own = own[np.isfinite(own)]
        if len(own) < MIN_ROWS:
            return None
        days = np.ptp(np.quantile(own, [0.02, 0.98])) / DAY
        has_weekday, has_time = days > 7 * _FEWEST_WEEKS, days > 2 and bool(np.ptp(own % DAY))
        shares = np.bincount(_weekday(own).astype(int), minlength=7) / len(own)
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
        own = self.ordinary(numbers)
        found = dict(zip(self._names, [_weekday(own), own % DAY], strict=True))
        return {part: found[part] for part in self.parts}

    def compose(self, numbers: Numbers, random: np.random.Generator) -> np.ndarray:
        own, (weekday, time) = self.ordinary(numbers), self._names
        if self.has_weekday:
            own = own + ((numbers[weekday] - _weekday(own) + 3) % 7 - 3) * DAY
        else:
            waits = [min((open_day - day) % 7 for open_day in self.open_days) for day in range(7)]
            own = own + np.take(waits, np.nan_to_num(_weekday(own)).astype(int)) * DAY
        return np.floor(own / DAY) * DAY + numbers[time] if self.has_time else own

    @property
    def _names(self) -> tuple[str, str]:
        return part_name(self.name, "weekday"), part_name(self.name, "time of day")


def favours_weekdays(instants: np.ndarray) -> bool:
    return _is_uneven(_weekday(instants), 7)


def favours_hours(instants: np.ndarray) -> bool:
    return _is_uneven(instants % DAY // (DAY / 12), 12)


def _is_uneven(cells: np.ndarray, n_cells: int) -> bool:
    counts = np.bincount(cells[np.isfinite(cells)].astype(int), minlength=n_cells)
    return bool(counts.any() and chisquare(counts).pvalue < _UNEVEN)


def _weekday(instants: np.ndarray) -> np.ndarray:
    return (np.floor(instants / DAY) + 3) % 7  # 1970 began on a Thursday
