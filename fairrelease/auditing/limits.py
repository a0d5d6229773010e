"""How many people a group needs before a gate can judge it, and what would do if it has too few.

That follows from the source and the config alone, so `check` knows it before any training.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil

import numpy as np

from fairrelease.auditing.evaluation import EvaluationSet
from fairrelease.auditing.findings import FOUR_FIFTHS, RATIO
from fairrelease.config import Config, Gates
from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.decaf.metrics.gaps import people_needed
from fairrelease.tables import rows_within

# Under differential privacy, how an audit's budget is shared among its kinds of count.
COUNT_WEIGHTS = {"rates": 1.5, "rates, only shown": 0.3, "swaps": 0.35, "ranks": 1.5, "repair": 1.0}

# In standard errors of the gap between the two largest groups: what a sound release seldom passes.
_LIKELY, _SAFE = 2.1, 3.0
_LEARNERS_ERROR = 0.15  # a learner's sampling error acts as if the rate were this much nearer 0.5
_PAIRED = 0.8  # a paired figure has only that error in it

_PLENTY_OF_ROWS = 50_000  # on more, a learner's sampling error hardly moves a gap
_ROWS_OF_A_GROUP = 2_000  # the same for one group
_MOST_ROWS, _MOST_CELLS = 200_000, 5_000_000  # more take too long to try


def count_cutoffs(config: Config) -> int:
    """Count a learner's cutoffs: 0.5, balanced classes, the base rate, and those asked for."""
    return 3 + len({*config.selection_rates})


@dataclass(frozen=True)
class Limit:
    """The widest gap that a gate allows. For the ratio, `width` is how far under 1 it may fall."""

    gate: str
    width: float

    @classmethod
    def of(cls, gate: str, gates: Gates) -> "Limit":
        """Read one gate's limit from the config. An ungated ratio is held to four-fifths."""
        if gate == RATIO:
            return cls(gate, 1 - (FOUR_FIFTHS if gates.ratio is None else gates.ratio))
        return cls(gate, getattr(gates, gate))

    @property
    def is_ratio(self) -> bool:
        """Whether it is the impact ratio's."""
        return self.gate == RATIO

    @property
    def threshold(self) -> float:
        """The limit as a config has it."""
        return round(1 - self.width, 6) if self.is_ratio else self.width

    @property
    def is_paired(self) -> bool:
        """Whether the same people are compared, as members of each group."""
        return not self.is_ratio and not GAPS[self.gate].compares_rates

    @property
    def is_of_errors(self) -> bool:
        """Whether error rates are compared. They depend on the model, so 0.5 is assumed."""
        return not self.is_ratio and bool(GAPS[self.gate].outcomes)

    def people_needed(self, shares: Iterable[float]) -> float:
        """Return how many give a group's figure to within the width, if these shares are favoured.

        A paired figure is a share of changed decisions, and so is small whatever those are.
        """
        if self.is_ratio:
            return max(people_needed(share, share * self.width) for share in shares)
        if self.is_of_errors:
            return people_needed(0.5, self.width)
        nearest = 0 if self.is_paired else max(min(share, 1 - share) for share in shares)
        return people_needed(min(nearest + self.width, 0.5), self.width)

    def widened_for(self, n_people: float, shares: Iterable[float]) -> "Limit":
        """Return the tightest limit, in hundredths, at which a group of this size can be judged."""
        shares, widths = list(shares), np.arange(1, 101) / 100
        wider = (Limit(self.gate, float(width)) for width in widths if width >= self.width)
        enough = (limit for limit in wider if limit.people_needed(shares) <= n_people)
        return next(enough, Limit(self.gate, 1.0))

    def spread(self, share: float) -> float:
        """Return the standard deviation of one person's decision, on the scale of the figure."""
        if self.is_ratio:
            return float(np.sqrt((1 - share) / share))
        if self.is_of_errors:
            return 0.5
        rate = min(share + _LEARNERS_ERROR, 1 - share + _LEARNERS_ERROR, 0.5)
        return float(np.sqrt(rate * (1 - rate))) * (_PAIRED if self.is_paired else 1)


@dataclass(frozen=True)
class Outlook:
    """Whether one protected column's groups are large enough for a limit."""

    column: str
    limit: Limit
    n_judged: int
    n_groups: int
    is_risky: bool  # chance alone may well block a sound release
    advised: Limit
    rows_needed: int | None  # in the source, with the same mix of groups

    @property
    def can_judge(self) -> bool:
        """Whether two groups are large enough."""
        return self.n_judged >= 2


def outlooks(
    gap: str, limit: Limit, evaluation: EvaluationSet, source_rows: int, scale: float = 1
) -> list[Outlook]:
    """Return each protected column's outlook, if the audit has `scale` rows for each of these."""
    shares, found = list(evaluation.shares.values()), []
    largest: dict[str, np.ndarray] = {}  # by partition, with or without a pool, whichever is better
    for partition in evaluation.partitions_for(gap):
        sizes = np.sort(evaluation.groups(gap, partition).least_size * scale)[::-1]
        if partition.is_intersection or len(sizes) < 2:
            continue
        if not partition.is_pooled or largest[partition.name][1] < limit.people_needed(shares):
            largest[partition.name] = sizes
    for name, sizes in largest.items():
        error = np.sqrt((1 / sizes[:2]).sum()) * max(map(limit.spread, shares))
        needed = limit.people_needed(shares)
        width = min(max(limit.widened_for(sizes[1], shares).width, _SAFE * error), 1)
        growth = max(needed / sizes[1], (_LIKELY * error / max(limit.width, 1e-9)) ** 2)
        found.append(
            Outlook(
                column=name,
                limit=limit,
                n_judged=int((sizes >= needed).sum()),
                n_groups=len(sizes),
                is_risky=bool(growth > 1),
                advised=Limit(limit.gate, ceil(round(100 * width, 6)) / 100),
                rows_needed=ceil(growth * source_rows / 100) * 100 if limit.width else None,
            )
        )
    return found


def more_rows(n_rows: int, source_rows: int, n_columns: int, share: float) -> int | None:
    """Return a `rows` at which learners are less prey to luck, for a group of this share of people.

    It is None if a dataset of `n_rows` has nearly as many already.
    """
    longest = min(max(2 * _PLENTY_OF_ROWS, 3 * source_rows), _MOST_ROWS)
    most = rows_within(_MOST_CELLS, n_columns, longest)
    rows = int(min(max(_PLENTY_OF_ROWS, _ROWS_OF_A_GROUP / share), most)) // 10_000 * 10_000
    return rows if rows > 1.5 * n_rows else None
