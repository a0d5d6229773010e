"""A figure with its 95% interval."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

Z = 1.96


def effective_people(people: np.ndarray, weights: np.ndarray | None = None) -> float:
    """How many strangers would tell as much as these rows, if each person's were all alike.

    It is Kish's size (1965), and the number of rows where each person has one.
    """
    sizes = np.bincount(people, weights).astype(float)
    return float(sizes.sum() ** 2 / (sizes @ sizes)) if sizes.any() else 0.0


@dataclass(frozen=True, order=True)
class Estimate:
    """A figure, and the range in which its true value very likely lies."""

    value: float
    low: float
    high: float

    @classmethod
    def normal(cls, value: float, standard_error: float) -> "Estimate":
        """Make the interval of a figure whose error is normally distributed."""
        margin = Z * standard_error
        return cls(float(value), float(value - margin), float(value + margin))

    @classmethod
    def share(cls, value: float, n_rows: float) -> "Estimate":
        """Wilson's interval, which stays honest at shares of 0 and 1."""
        centre = (value * n_rows + Z**2 / 2) / (n_rows + Z**2)
        margin = Z * np.sqrt(value * (1 - value) * n_rows + Z**2 / 4) / (n_rows + Z**2)
        return cls(float(value), float(centre - margin), float(centre + margin))

    @classmethod
    def largest(cls, estimates: Iterable["Estimate"]) -> "Estimate":
        """The maximum of several figures, bounded by the maxima of their bounds."""
        return cls(*np.max([(e.value, e.low, e.high) for e in estimates], axis=0).tolist())

    @property
    def half_width(self) -> float:
        """Half of the interval's width."""
        return (self.high - self.low) / 2

    @property
    def error(self) -> float:
        """The standard error, as the upper bound shows it."""
        return (self.high - self.value) / Z

    def at_least(self, floor: float) -> "Estimate":
        """Raise the value and both bounds to a floor."""
        return Estimate(*(float(max(floor, x)) for x in (self.value, self.low, self.high)))

    def widened(self, noise: float) -> "Estimate":
        """Widen a share's interval for noise of this standard deviation, within 0 and 1."""
        below, above = np.hypot([self.value - self.low, self.high - self.value], Z * noise)
        low, high = max(self.value - below, 0), min(self.value + above, 1)
        return Estimate(self.value, float(low), float(high))

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The difference of independent figures (Newcombe, 1998)."""
        value = self.value - other.value
        below = np.hypot(self.value - self.low, other.high - other.value)
        above = np.hypot(self.high - self.value, other.value - other.low)
        return Estimate(value, float(value - below), float(value + above))

    def __abs__(self) -> "Estimate":
        return Estimate(abs(self.value), max(0.0, self.low, -self.high), max(self.high, -self.low))
