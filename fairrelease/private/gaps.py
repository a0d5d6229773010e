"""The fairness gates by noisy counts of who is favoured. Intervals hold sampling and noise."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from fairrelease.auditing import contrasts
from fairrelease.auditing.contrasts import Contrasts, shown_names
from fairrelease.auditing.downstream import Decider, Downstream
from fairrelease.auditing.gates.fairness import with_flips
from fairrelease.auditing.judges import Partition
from fairrelease.auditing.precision import RATIO, Demand
from fairrelease.auditing.results import RARE, GateResult, GroupRate
from fairrelease.auditing.verdict import judge
from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.decaf.metrics.estimate import Estimate, Z
from fairrelease.decaf.private.curator import Counts
from fairrelease.decaf.private.measurements import Measurements
from fairrelease.decaf.private.stand_ins import lost_shares
from fairrelease.private.queries import People, Query

_MOST_SWAPPED, _LEAST_SWAPPED_SHARE = 8, 0.01  # of the groups
_TOO_NOISY = "the second largest has too few people for the noise"
_WIDEST_SHOWN = 0.25  # of a rate's interval, either way


class NoisyGap:
    """One gap of one set of learners. Its judges are the stand-in rows, which name the groups."""

    def __init__(
        self, gap: str, downstream: Downstream, found: Measurements, aspect: str, is_gated: bool
    ) -> None:
        self.gap, self.aspect, self.is_gated = gap, aspect, is_gated
        self.downstream, self._judges, self._found = downstream, downstream.judges, found
        outcomes = product(GAPS[gap].outcomes or [None], self._judges.partitions)
        partitions = self._judges.partitions_for(gap)
        self._partitions = [
            (own, among) for own, (among, _) in zip(partitions, outcomes, strict=True)
        ]

    def queries(self) -> Iterator[Query]:
        for (partition, outcome), decider in product(self._partitions, self.downstream.deciders):
            if GAPS[self.gap].compares_rates:
                kind, names = (
                    "rates" if self.is_gated else "rates, only shown",
                    self._names(partition),
                )
                cell = partial(self._rate_cell, partition, outcome, decider)
                is_weighted = GAPS[self.gap].parity == "explanatory" and len(names) > 1
                weigh = partial(People.overlap, partition=partition) if is_weighted else None
                yield Query(kind, self._about(partition, decider), 2 * len(names), cell, weigh)
                continue
            for group in (others := self._swapped(partition)[1:]):
                cell = partial(self._swap_cell, partition, group, decider)
                yield Query(
                    "swaps", self._about(partition, decider, group), 4, cell, shared_by=len(others)
                )

    def result(self, counts: Mapping[str, Counts], *, as_ratio: bool = False) -> GateResult:
        demand = Demand.of(RATIO if as_ratio else self.gap, self._judges.config.gates)
        compare = self._by_swapping if demand.is_paired else self._by_rates
        measured = [
            [compare(demand, partition, decider, counts) for decider in self.downstream.deciders]
            for partition, _ in self._partitions
        ]
        result = judge(self.gap, demand, self._judges, measured, _TOO_NOISY)
        result = with_flips(result, self.downstream) if demand.is_paired else result
        return self._with_lost_groups(result.replace(groups=list(map(self._shown, result.groups))))

    def _names(self, partition: Partition) -> pd.Index:
        return shown_names(self._judges.groups(self.gap, partition))

    def _swapped(self, partition: Partition) -> pd.Index:
        sizes = self._judges.groups(self.gap, partition).n_rows
        n_large = (sizes >= _LEAST_SWAPPED_SHARE * sizes.sum()).sum()
        return self._names(partition)[: np.clip(n_large, 2, _MOST_SWAPPED)]

    def _about(self, partition: Partition, decider: Decider, group: str | None = None) -> str:
        parts = [f"{self.gap} by {partition.name}", group and f"as {group!r}", decider, self.aspect]
        return ", ".join(map(str, filter(None, parts)))

    def _rate_cell(
        self, partition: Partition, outcome: bool | None, decider: Decider, people: People
    ) -> np.ndarray:
        groups = people.group(partition, self._names(partition))
        is_counted = (groups >= 0) & (outcome is None or people.truth == outcome)
        return np.where(is_counted, 2 * groups + people.is_favoured(self.downstream, decider), -1)

    def _swap_cell(
        self, partition: Partition, group: str, decider: Decider, people: People
    ) -> np.ndarray:
        swaps = (partition, self._names(partition)[0]), (partition, group)
        as_largest, as_own = (people.is_favoured(self.downstream, decider, own) for own in swaps)
        return 2 * as_largest + as_own

    def _by_rates(
        self, demand: Demand, partition: Partition, decider: Decider, counts: Mapping[str, Counts]
    ) -> Contrasts:
        own, shares = counts[self._about(partition, decider)], [*self._judges.shares.values()]
        others, favoured = own.array.reshape(-1, 2).T
        rows = (others + favoured).clip(own.scale)
        values, people = (favoured / rows).clip(0, 1), rows / self._found.rows_per_person
        noises = own.scale * np.hypot(values, 1 - values) / rows
        rates = list(map(_widened, map(Estimate.share, values, people), noises))
        if is_ratio := demand.gate == RATIO:
            overall = max(favoured.sum() / rows.sum(), 1e-9)
            needed, margin = demand.people_needed([overall]), overall * demand.limit
        else:
            needed, margin = demand.people_needed(shares), demand.limit
        is_precise = (Z * noises) ** 2 <= margin**2 * (1 - np.minimum(needed / people, 1))
        is_shown = not is_ratio or overall >= min(shares) / 2
        return contrasts.of_rates(decider, rates, is_precise, is_ratio=is_ratio, is_shown=is_shown)

    def _by_swapping(
        self, demand: Demand, partition: Partition, decider: Decider, counts: Mapping[str, Counts]
    ) -> Contrasts:
        """Everyone is tried as a member of the largest group, and of each other large one."""
        groups, n_groups = self._judges.groups(self.gap, partition), len(self._names(partition))
        changes, variances = np.zeros(n_groups), np.where(np.arange(n_groups), 1.0, 0)
        favoured, flipped = self.downstream.decisions(decider).mean(), None
        for at, group in enumerate(self._swapped(partition)[1:], start=1):
            own = counts[self._about(partition, decider, group)]
            rows = max(own.array.sum(), own.scale)
            _, gained, lost, kept = own.array / rows
            moved = float(np.clip(gained + lost, 0, 1))
            changes[at] = np.clip(gained - lost, -1, 1)
            variances[at] = 2 * (own.scale / rows) ** 2 + moved * self._found.rows_per_person / rows
            if at == 1:
                favoured, flipped = lost + kept, moved
        margins = Z * np.sqrt(variances[:, None] + variances)
        is_precise = groups.least_size[:n_groups] >= demand.people_needed([])
        is_precise &= margins[0] <= demand.limit
        taught = len(self.downstream.table) * groups.n_rows[:n_groups] / len(self._judges.rows)
        return Contrasts(
            str(decider),
            decider.learner,
            changes[:, None] - changes,
            below=margins,
            above=margins,
            luck=contrasts.learners_luck(
                taught, self._judges.truth.mean(), is_precise, demand.limit
            ),
            favoured=np.broadcast_to((favoured + changes).clip(0, 1)[:, None], margins.shape),
            rates=[
                Estimate(own.value, 0, 1) if variance >= 1 else own
                for own, variance in zip(
                    groups.rates(self.downstream.decisions(decider)), variances, strict=False
                )
            ],
            is_precise=is_precise,
            flipped=flipped,
        )

    def _shown(self, group: GroupRate) -> GroupRate:
        """With the source's noisy numbers, and without figures that are mostly noise."""
        if not (group.rate and group.rows):
            return group
        rows = group.rows * self._found.rows / len(self._judges.rows)
        people = rows * min(self._found.people / self._found.rows, 1)
        is_noise = group.rate.half_width > _WIDEST_SHOWN and group.status == "undecided"
        group = group.replace(rows=round(rows), people=round(people))
        return group.replace(rate=None, figure=None) if is_noise else group

    def _with_lost_groups(self, result: GateResult) -> GateResult:
        """People whose protected value is too rare to be found are in no group."""
        config, lost = self._judges.config, lost_shares(self._found)
        groups = [
            GroupRate(partition=own.name, group=RARE, judged=False, status="undecided")
            for own, _ in self._partitions
            if lost.keys() & set(own.columns)
        ]
        if not groups:
            return result
        shares = {
            own.name: max(lost.get(name, 0) for name in own.columns) for own, _ in self._partitions
        }
        strictly = f"the gates are strict, and some groups of {groups[0].partition} are too small"
        return result.replace(
            groups=[
                own.replace(share=own.share and round(own.share * (1 - shares[own.partition]), 4))
                for own in result.groups + groups
            ],
            problem=result.problem or (strictly if config.gates.strict else None),
        )


def _widened(sampled: Estimate, noise: float) -> Estimate:
    below, above = np.hypot([sampled.value - sampled.low, sampled.high - sampled.value], Z * noise)
    value = sampled.value
    return Estimate(value, float(max(value - below, 0)), float(min(value + above, 1)))
