"""How many people a group needs before a gate can judge it.

It follows from the source and the config alone, so `check` knows it before any training.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fairrelease.config import Gates
from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.decaf.metrics.gaps import people_needed

RATIO = "ratio"
FOUR_FIFTHS = 0.8


@dataclass(frozen=True)
class Demand:
    """What a gate asks of two groups. For the ratio, `limit` is how far under 1 it may fall."""

    gate: str
    limit: float

    @classmethod
    def of(cls, gate: str, gates: Gates) -> "Demand":
        if gate == RATIO:
            return cls(gate, 1 - (FOUR_FIFTHS if gates.ratio is None else gates.ratio))
        return cls(gate, getattr(gates, gate))

    @property
    def threshold(self) -> float:
        return round(1 - self.limit, 6) if self.gate == RATIO else self.limit

    @property
    def is_paired(self) -> bool:
        return self.gate != RATIO and not GAPS[self.gate].compares_rates

    @property
    def is_of_errors(self) -> bool:
        """Such rates depend on the model, so they are taken to be one half, the least exact."""
        return self.gate != RATIO and bool(GAPS[self.gate].outcomes)

    def people_needed(self, shares: Iterable[float]) -> float:
        """To know a group's figure to within the limit, when these shares of people are favoured.

        A paired figure is a share of changed decisions, and so is small whatever those are.
        """
        if self.gate == RATIO:
            return max(people_needed(share, share * self.limit) for share in shares)
        if self.is_of_errors:
            return people_needed(0.5, self.limit)
        nearest = 0 if self.is_paired else max(min(share, 1 - share) for share in shares)
        return people_needed(min(nearest + self.limit, 0.5), self.limit)

    def widened_for(self, n_people: float, shares: Iterable[float]) -> "Demand":
        """The tightest demand, in hundredths, at which a group of this size can be judged."""
        shares, limits = list(shares), np.arange(1, 101) / 100
        wider = (Demand(self.gate, float(limit)) for limit in limits if limit >= self.limit)
        enough = (demand for demand in wider if demand.people_needed(shares) <= n_people)
        return next(enough, Demand(self.gate, 1.0))
