"""From the contrasts between groups to one fairness gate's result, in figures and in words."""

from collections.abc import Iterator

import numpy as np

from fairrelease.auditing.contrasts import Contrasts, shown_names
from fairrelease.auditing.judges import Judges, Partition
from fairrelease.auditing.precision import RATIO, Demand
from fairrelease.auditing.results import GateResult, GroupRate, Pair, Status, breach
from fairrelease.auditing.standing import Standing, Worst
from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.decaf.metrics.estimate import Estimate


def judge(
    gap: str,
    demand: Demand,
    judges: Judges,
    measured: list[list[Contrasts]],
    why_unjudged: str | None = None,
) -> GateResult:
    """`measured` has a list for each partition. `gap` says how its rows were weighted."""
    parts = [
        _Part(gap, demand, judges, partition, own)
        for partition, own in zip(judges.partitions_for(gap), measured, strict=True)
    ]
    is_ratio, strict = demand.gate == RATIO, judges.config.gates.strict
    name = "impact ratio" if is_ratio else f"{GAPS[gap].title} gap"
    unjudged = [part for part in parts if len(part.partition.columns) == 1 and not part.worst]
    found = [(worst, part) for part in parts if (worst := part.worst)]
    if is_ratio:  # it is always shown, if only for the two largest groups
        found += [(worst, part) for part in unjudged if (worst := part.largest_two)]
    groups = [group for part in parts for group in part.groups()]
    result = GateResult(
        gate=demand.gate,
        figure=None,
        threshold=demand.threshold,
        is_floor=is_ratio,
        measure="too few people",
        details=_details(parts),
        groups=groups,
        undecided={part.partition.name: part.undecided_share for part in parts},
    )
    if found:
        worst, part = max(found, key=lambda pair: pair[0].figure.value)
        figure = _shown(demand, Estimate.largest(own.figure for own, _ in found))
        measure = f"{worst.contrasts.measure}, by {part.partition.name}"
        measured_result = result.replace(figure=figure, measure=measure, pair=part.pair(worst))
        is_past = any(group.status == "past" for group in groups)
        if is_past or not unjudged:
            over = breach(name, figure, demand.threshold, measure, strict=strict, floor=is_ratio)
            problem = over and f"{over}: {part.pair(worst)}"
            return measured_result.replace(problem=problem or _strictly(name, groups, strict))
        result = measured_result if is_ratio else result
    return result.replace(problem=unjudged[0].too_few(name, why_unjudged))


class _Part:
    """One partition's share of the result."""

    def __init__(
        self, gap: str, demand: Demand, judges: Judges, partition: Partition, own: list[Contrasts]
    ) -> None:
        self.partition, self.measured, self._demand, self._judges = partition, own, demand, judges
        self._groups, self.is_ratio = judges.groups(gap, partition), demand.gate == RATIO
        self._names = shown_names(self._groups)
        n_cutoffs = 1 + len(judges.shares)
        self.standing = Standing(own, demand.limit, n_cutoffs) if len(self._names) > 1 else None
        self.worst = self.standing and self.standing.worst()
        self.largest_two = self.standing and self.standing.worst_for(1)

    @property
    def undecided_share(self) -> float:
        is_undecided = [self._status(name) == "undecided" for name in self._groups.names]
        return round(float(np.average(is_undecided, weights=self._groups.n_people)), 4)

    def pair(self, worst: Worst) -> Pair:
        favoured, high, low = worst.contrasts.favoured, worst.high, worst.low
        return Pair(
            partition=self.partition.name,
            high=self._names[high],
            low=self._names[low],
            high_rate=favoured[high, low],
            low_rate=favoured[low, high],
            is_swapped=self._demand.is_paired,
        )

    def groups(self) -> Iterator[GroupRate]:
        groups, shown = self._groups, self.worst or self.largest_two
        in_source = self._judges.groups("dp", self.partition).means(self._judges.truth)
        for at in np.argsort(groups.names):
            name, status = groups.names[at], self._status(groups.names[at])
            entry = GroupRate(
                partition=self.partition.name,
                group=name,
                judged=status != "undecided",
                status=status,
            )
            if name in self._names:
                number = self._names.get_loc(name)
                worst = self.standing and self.standing.worst_for(number)
                entry = entry.replace(
                    rows=int(groups.n_rows[at]),
                    people=int(groups.n_people[at]),
                    share=round(float(groups.n_people[at] / groups.n_people.sum()), 4),
                    source_rate=float(in_source[at]),
                    rate=(shown.contrasts if shown else self.measured[0]).rates[number],
                    figure=worst and _shown(self._demand, worst.figure),
                )
            yield entry

    def too_few(self, name: str, why: str | None) -> str:
        groups, demand = self._groups, self._demand
        start = (
            f"the {name} between two groups of {self.partition.name} cannot be judged at the "
            f"threshold {demand.threshold:g}"
        )
        if len(self._names) < 2:
            return f"{start}, since only one has people enough to be shown"
        if why:
            return f"{start}, since {why}"
        second = np.argsort(-groups.least_size, stable=True)[1]
        needed = demand.people_needed(self._judges.shares.values())
        if not np.isfinite(needed):
            return f"{start}, since no number of people gives an exact figure"
        # Rows that are weighted, or that are one person's, count as fewer.
        rows = np.ceil(needed * groups.n_rows[second] / groups.least_size[second])
        return (
            f"{start}: a group needs about {rows:,.0f} rows for that, and the second largest, "
            f"{groups.names[second]!r}, has {groups.n_rows[second]:,}"
        )

    def _status(self, name: str) -> Status:
        if not self.standing or name not in self._names:
            return "undecided"
        number = self._names.get_loc(name)
        if self.standing.is_past[number]:
            return "past"
        return "within" if self.standing.is_within[number] else "undecided"


def _shown(demand: Demand, figure: Estimate) -> Estimate:
    is_ratio = demand.gate == RATIO
    return Estimate(1 - figure.value, 1 - figure.high, 1 - figure.low) if is_ratio else figure


def _strictly(name: str, groups: list[GroupRate], strict: bool) -> str | None:
    undecided = next((group for group in groups if not group.judged), None)
    if not (strict and undecided):
        return None
    where = f"the group {undecided.group!r} of {undecided.partition}"
    return f"the gates are strict, and {where} has too few rows to judge its {name}"


def _details(parts: list[_Part]) -> dict[str, float]:
    """Each learner's own gap, and for FTU the share of decisions that depend on the group."""
    details: dict[str, float] = {}
    for part in parts:
        for learner in dict.fromkeys(each.learner for each in part.measured):
            if part.standing and not part.is_ratio and (worst := part.standing.worst(learner)):
                details[learner] = max(details.get(learner, 0), worst.figure.value)
    flips = [share for part in parts if (share := _flipped(part.measured)) is not None]
    return details | ({"flipped_decisions": max(flips)} if flips else {})


def _flipped(measured: list[Contrasts]) -> float | None:
    """For the middle one of the learners: one alone flips many decisions by its own luck."""
    worst: dict[str, float] = {}
    for each in measured:
        if each.flipped is not None:
            worst[each.learner] = max(worst.get(each.learner, 0), each.flipped)
    return float(np.median(list(worst.values()))) if worst else None
