"""Whether each group of a partition is within a threshold, past it, or undecided.

Two groups are past it when their figure is, and their gap is surely real: by more than chance
explains or, for a group of few people, by the default threshold more. No owner's threshold changes
what is real, so a wider one never leaves undecided a group that a narrower one failed.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from fairrelease.auditing.contrasts import Contrasts, shown_names
from fairrelease.auditing.evaluation import EvaluationSet, Partition
from fairrelease.auditing.findings import GapFinding, GroupPair, GroupRate, Status
from fairrelease.auditing.limits import Limit, count_cutoffs
from fairrelease.config import Gates
from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.decaf.metrics.estimate import Estimate, Z

# Training rows flatter a table that was made from them, so the upper margin is this much wider.
_OPTIMISM = 0.25
_BY_WEIGHT: list[Status | None] = ["undecided", "within", "past"]


@dataclass(frozen=True)
class Worst:
    """The largest of some figures: by how much group `high` is favoured over group `low`."""

    figure: Estimate
    contrasts: Contrasts
    high: int
    low: int


class Standing:
    """Which of a partition's groups are past a limit. Arrays are (deciders, groups, groups)."""

    def __init__(self, measured: list[Contrasts], limit: Limit, n_cutoffs: int) -> None:
        self._measured, width = measured, limit.width
        self._value, below, above = (
            np.array([getattr(each, name) for each in measured])
            for name in ["value", "below", "above"]
        )
        errors = np.array([np.hypot(each.below / Z, each.luck) for each in measured])
        is_precise = np.array([each.is_precise for each in measured])
        is_second_look = np.array([each.is_second_look for each in measured])
        n_groups = is_precise.shape[1]
        self._is_other = ~np.eye(n_groups, dtype=bool)
        n_errors = -ndtri(0.025 / max(n_groups * (n_groups - 1) // 2, 1) / n_cutoffs)
        self._low = self._value - below / Z * n_errors
        self._high = self._value + above * (1 + _OPTIMISM)

        are_precise = is_precise[:, :, None] & is_precise[:, None] & self._is_other
        least = np.where(are_precise, 0, Limit.of(limit.gate, Gates()).width)
        is_real = (self._value - n_errors * errors > least) & self._is_other
        is_real[:, :2, :2] |= are_precise[:, :2, :2]  # they would be compared in any case
        is_real[is_second_look] = False
        self._past = is_real & (self._value > width)
        if not self._past.any():  # or else a second look would only add its error to the figure
            self._past[is_second_look] = self._low[is_second_look] > width
        self.is_past = np.asarray(_either(self._past).any(axis=1))
        # Where only chance keeps a pair from being past, its smaller group is undecided.
        is_borderline = are_precise & (self._value > width) & ~is_real
        has_enough = is_precise.any(axis=0) & ~np.tril(_either(is_borderline)).any(axis=1)
        decided = has_enough | self.is_past | _either(is_real).any(axis=1)
        self.is_within = decided & ~self.is_past & (decided.sum() > 1)
        is_compared = are_precise & ~is_borderline & decided[:, None] & decided
        self._counted = self._past | is_real | is_compared
        self._is_reference = decided | (np.arange(n_groups) < 2)

    def worst(self, learner: str | None = None) -> Worst | None:
        """Return the largest figure among the groups that were decided."""
        is_asked = np.array([learner in (None, each.learner) for each in self._measured])
        counted = self._counted & is_asked[:, None, None]
        past = counted & self._past
        return self._worst_of(past if past.any() else counted, counted)

    def worst_for(self, group: int) -> Worst | None:
        """Return a group's largest figure against the decided groups, or the two largest."""
        is_it = np.arange(len(self.is_past)) == group
        involved = is_it[:, None] | is_it
        if self.is_past[group] or self.is_within[group]:
            counted = self._counted & involved
            return self._worst_of(counted & self._past if self.is_past[group] else counted, counted)
        is_shown = np.array([each.is_shown for each in self._measured])[:, None, None]
        allowed = self._is_reference | is_it
        among = is_shown & involved & allowed[:, None] & allowed & self._is_other
        return self._worst_of(among, among)

    def _worst_of(self, among: np.ndarray, bounding: np.ndarray) -> Worst | None:
        if not among.any():
            return None
        at = np.unravel_index(np.where(among, self._value, -np.inf).argmax(), among.shape)
        value = float(self._value[at])
        low = np.clip(self._low[bounding].max(), 0, value)
        high = np.clip(self._high[bounding].max(), value, 1)
        figure = Estimate(value, float(low), float(high))
        return Worst(figure, self._measured[at[0]], int(at[1]), int(at[2]))


def _either(pairs: np.ndarray) -> np.ndarray:
    """Which two groups are marked, by any decider and in either direction."""
    marked = np.asarray(pairs.any(axis=0))
    return marked | marked.T


def judge_groups(
    gap: str,
    limit: Limit,
    evaluation: EvaluationSet,
    measured: list[list[Contrasts]],
    subset: str = "",
    why_unjudged: str | None = None,
) -> GapFinding:
    """Turn the contrasts between groups, a list for each partition, into one finding.

    `gap` says how the rows were weighted, and `subset` which columns the learners had.
    """
    parts = [
        _JudgedPartition(gap, limit, evaluation, partition, contrasts)
        for partition, contrasts in zip(evaluation.partitions_for(gap), measured, strict=True)
    ]
    found = [(worst, part) for part in parts if (worst := part.worst)]
    plain = [part for part in parts if not part.partition.is_pooled]
    judged = {part.partition.name for _, part in found}
    unjudged = [
        part
        for part in plain
        if not (part.partition.is_intersection or part.partition.name in judged)
    ]
    if limit.is_ratio:  # it is always shown, if only for the two largest groups
        found += [(worst, part) for part in unjudged if (worst := part.largest_two)]
    flips = [share for part in parts if (share := _flipped(part.measured)) is not None]
    finding = GapFinding(
        gate=limit.gate,
        aspect=subset or None,
        figure=None,
        threshold=limit.threshold,
        is_floor=limit.is_ratio,
        is_conditional=limit.is_ratio and GAPS[gap].parity == "explanatory",
        measure="too few people",
        groups=_listed(parts),
        undecided={part.partition.name: part.undecided_share for part in plain},
        by_learner={} if limit.is_ratio else _by_learner(parts),
        flipped=max(flips, default=None),
    )
    is_decided = not unjudged or any(group.status == "past" for group in finding.groups)
    if found and (is_decided or limit.is_ratio):
        worst, part = max(found, key=lambda pair: pair[0].figure.value)
        finding = finding.replace(
            figure=_shown(limit, Estimate.largest(largest.figure for largest, _ in found)),
            measure=f"{worst.contrasts.measure}, by {part.partition.name}",
            pair=part.pair(worst),
        )
    if not (found and is_decided):
        return finding.replace(problem=unjudged[0].too_few(finding.name, why_unjudged))
    finding = finding.judged(strict=evaluation.config.gates.strict)
    undecided = next((group for group in finding.groups if not group.judged), None)
    if evaluation.config.gates.strict and undecided and not finding.problem:
        where = f"the group {undecided.group!r} of {undecided.partition}"
        problem = f"the gates are strict, and {where} has too few rows to judge its {finding.name}"
        return finding.replace(problem=problem)
    return finding


class _JudgedPartition:
    """One partition's share of the finding."""

    def __init__(
        self,
        gap: str,
        limit: Limit,
        evaluation: EvaluationSet,
        partition: Partition,
        measured: list[Contrasts],
    ) -> None:
        self.partition, self.measured, self._limit, self._evaluation = (
            partition,
            measured,
            limit,
            evaluation,
        )
        self._groups = evaluation.groups(gap, partition)
        self._names = shown_names(self._groups)
        n_cutoffs = count_cutoffs(evaluation.config)
        self.standing = Standing(measured, limit, n_cutoffs) if len(self._names) > 1 else None
        self.worst = self.standing and self.standing.worst()
        self.largest_two = self.standing and self.standing.worst_for(1)

    @property
    def undecided_share(self) -> float:
        is_undecided = [self._status(name) == "undecided" for name in self._groups.names]
        return round(float(np.average(is_undecided, weights=self._groups.n_people)), 4)

    def pair(self, worst: Worst) -> GroupPair:
        favoured, high, low = worst.contrasts.favoured, worst.high, worst.low
        return GroupPair(
            partition=self.partition.name,
            high=self._names[high],
            low=self._names[low],
            high_rate=favoured[high, low],
            low_rate=favoured[low, high],
            is_swapped=self._limit.is_paired,
        )

    def groups(self, measure: str | None) -> Iterator[GroupRate]:
        """List the groups, with the rates of the decider that `measure` names."""
        groups = self._groups
        shown = [each for each in self.measured if each.measure == measure] or self.measured
        in_source = self._evaluation.source_rates(self.partition)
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
                    source_rate=in_source.get(name),
                    rate=shown[0].rates[number],
                    figure=worst and _shown(self._limit, worst.figure),
                )
            yield entry

    def too_few(self, name: str, why: str | None) -> str:
        groups, limit = self._groups, self._limit
        start = (
            f"the {name} between two groups of {self.partition.name} cannot be judged at the "
            f"threshold {limit.threshold:g}"
        )
        if len(self._names) < 2:
            return f"{start}, since only one has people enough to be shown"
        if why:
            return f"{start}, since {why}"
        second = np.argsort(-groups.least_size, stable=True)[1]
        needed = limit.people_needed(self._evaluation.shares.values())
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


def _listed(parts: list[_JudgedPartition]) -> list[GroupRate]:
    """List each partition's groups and then its pool. A group that fails against that is past."""
    # A pool stands beside the other groups, so all have the rates of one decider: the least fair.
    measures = {
        part.partition.name: worst.contrasts.measure
        for part in sorted(parts, key=lambda part: part.worst.figure.value if part.worst else -1)
        if (worst := part.worst or part.largest_two)
    }
    listed: dict[tuple[str, str], GroupRate] = {}
    for group in (g for part in parts for g in part.groups(measures.get(part.partition.name))):
        known = listed.get(key := (group.partition, group.group))
        if not known or _BY_WEIGHT.index(group.status) > _BY_WEIGHT.index(known.status):
            listed[key] = group
    return list(listed.values())


def _shown(limit: Limit, figure: Estimate) -> Estimate:
    return Estimate(1 - figure.value, 1 - figure.high, 1 - figure.low) if limit.is_ratio else figure


def _by_learner(parts: list[_JudgedPartition]) -> dict[str, float]:
    gaps: dict[str, float] = {}
    for part in parts:
        for learner in dict.fromkeys(contrasts.learner for contrasts in part.measured):
            if part.standing and (worst := part.standing.worst(learner)):
                gaps[learner] = max(gaps.get(learner, 0), worst.figure.value)
    return gaps


def _flipped(measured: list[Contrasts]) -> float | None:
    """Return the middle learner's share: one alone can flip many decisions by chance."""
    worst: dict[str, float] = {}
    for each in measured:
        if each.flipped is not None:
            worst[each.learner] = max(worst.get(each.learner, 0), each.flipped)
    return float(np.median(list(worst.values()))) if worst else None
