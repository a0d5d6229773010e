"""Whether a source has people enough for a gate, and what would do if it has not."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from fairrelease.auditing.judges import Judges
from fairrelease.auditing.precision import RATIO, Demand

# In standard errors of the gap between the two largest groups: what a sound release seldom passes.
_LIKELY, _SAFE = 2.1, 3.0
_LEARNERS_LUCK = 0.15  # it moves a gap as if the rate were this much nearer one half
_PAIRED = 0.8  # a paired figure has only that luck in it


@dataclass(frozen=True)
class Outlook:
    """For one protected column."""

    column: str
    demand: Demand
    n_judged: int
    n_groups: int
    is_risky: bool  # chance alone may well block a sound release
    advised: Demand
    rows_needed: int | None  # in the source, with the same mix of groups

    @property
    def can_judge(self) -> bool:
        return self.n_judged >= 2

    @property
    def remedy(self) -> str:
        line = f"`gates: {{{self.demand.gate}: {self.advised.threshold:g}}}`"
        rows = (
            f"Supply about {self.rows_needed:,} source rows, or set" if self.rows_needed else "Set"
        )
        return f"{rows} {line}, which these groups of {self.column} can support."


def outlooks(
    gap: str, demand: Demand, judges: Judges, source_rows: int, scale: float = 1
) -> list[Outlook]:
    """`scale` is how many rows the audit will have for each of the judges'."""
    shares, found = list(judges.shares.values()), []
    for partition in (own for own in judges.partitions_for(gap) if len(own.columns) == 1):
        sizes = np.sort(judges.groups(gap, partition).least_size * scale)[::-1]
        if len(sizes) < 2:
            continue
        error = np.sqrt((1 / sizes[:2]).sum()) * max(_spread(demand, share) for share in shares)
        needed = demand.people_needed(shares)
        limit = min(max(demand.widened_for(sizes[1], shares).limit, _SAFE * error), 1)
        growth = max(needed / sizes[1], (_LIKELY * error / max(demand.limit, 1e-9)) ** 2)
        found.append(
            Outlook(
                column=partition.name,
                demand=demand,
                n_judged=int((sizes >= needed).sum()),
                n_groups=len(sizes),
                is_risky=bool(growth > 1),
                advised=Demand(demand.gate, ceil(round(100 * limit, 6)) / 100),
                rows_needed=ceil(growth * source_rows / 100) * 100 if demand.limit else None,
            )
        )
    return found


def _spread(demand: Demand, share: float) -> float:
    """The standard deviation of one person's decision, on the scale of the gate's figure."""
    if demand.gate == RATIO:
        return float(np.sqrt((1 - share) / share))
    if demand.is_of_errors:
        return 0.5
    rate = min(share + _LEARNERS_LUCK, 1 - share + _LEARNERS_LUCK, 0.5)
    return float(np.sqrt(rate * (1 - rate))) * (_PAIRED if demand.is_paired else 1)
