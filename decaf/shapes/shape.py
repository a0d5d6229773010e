"""What every shape has in common.

A shape splits a column's number into hidden parts that are easy to learn, such as the days between
a start and an end, or the time of day. Each part gets a mechanism of its own, fed by the column's
parents, and the column's children see the parts too.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..schema.bins import Bins
from ..schema.scales import Scale

Numbers = Mapping[str, np.ndarray]
"""Floats by column or part, with NaN for missing. An instant is what its zone's clock shows."""

MIN_ROWS = 50

_SPIKE_SHARE, _SPIKE_HEIGHT = 0.01, 4  # of the rows; and times the usual count nearby
_EXACT_UP_TO = 2.0**53


@dataclass(frozen=True)
class Shape(ABC):
    """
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
        return without(numbers[self.name], self.spikes)


def composed(
    drawn: pd.Series,
    shapes: Sequence[Shape],
    numbers: Numbers,
    bins: Bins,
    scale: Scale | None,
    random: np.random.Generator,
) -> tuple[pd.Series, np.ndarray]:
    """A column after all of its shapes, on its own grid; and the rows that they applied to."""
    name, applies = shapes[0].name, np.zeros(len(drawn), bool)
    own, is_ordinary = numbers[name], np.isfinite(shapes[0].ordinary(numbers))
    for shape in shapes:
        finer = shape.compose({**numbers, name: own}, random)
        is_finer = is_ordinary & np.isfinite(finer)
        own, applies = np.where(is_finer, finer, own), applies | is_finer
    values = drawn.copy()
    ticks = from_numbers(own[applies].clip(-_EXACT_UP_TO, _EXACT_UP_TO), scale)
    if period := shapes[0].period:
        ticks += period * ((ticks < bins.lows[0]) * 1.0 - (ticks > bins.highs[-1]))
    values[applies] = pd.array(bins.nearest_to(ticks)).astype(drawn.dtype)
    return (scale.snap(values) if scale else values), applies


def part_name(name: str, what: str) -> str:
    return f"{name}\x1f{what}"  # no header has this character


def without(values: np.ndarray, spikes: list[float]) -> np.ndarray:
    return np.where(np.isin(values, spikes) | (abs(values) > _EXACT_UP_TO), np.nan, values)


def find_spikes(values: np.ndarray) -> list[float]:
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    likely = np.flatnonzero(counts >= max(8, _SPIKE_SHARE * counts.sum()))
    return [
        float(distinct[at])
        for at in likely
        if counts[at] >= _SPIKE_HEIGHT * np.median(counts[max(at - 5, 0) : at + 6])
    ]


def as_numbers(column: pd.Series, scale: Scale | None) -> np.ndarray:
    if scale and scale.zone:
        clock = scale.clock(column)
        return np.where(clock.isna(), np.nan, clock.to_numpy("datetime64[us]").astype(float))
    return column.to_numpy(float, na_value=np.nan)


def from_numbers(numbers: np.ndarray, scale: Scale | None) -> np.ndarray:
    """The reverse, for numbers that are all there."""
    if scale and scale.zone:
        clock = pd.Series(numbers.astype(np.int64).view("datetime64[us]"))
        return scale.at_clock(clock).to_numpy(float)
    return numbers
