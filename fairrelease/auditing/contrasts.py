"""The questions of the fairness gate, and every two groups compared by their answers.

`Rates` asks how often each group is favoured. `Swaps` asks how the same people fare as members of
each group. Either is asked of every learner and cutoff.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fairrelease.auditing.counting import Count, People
from fairrelease.auditing.downstream import Decider, Downstream
from fairrelease.auditing.evaluation import Partition
from fairrelease.auditing.limits import Limit
from fairrelease.auditing.real import ExactReference, NoisyReference, Question
from fairrelease.auditing.results import MIN_SHOWN_PEOPLE
from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.decaf.metrics.estimate import Estimate, Z
from fairrelease.decaf.metrics.gaps import Groups, flipped_share, paired_change
from fairrelease.decaf.private.curator import Counts

_SWAPPED_ROWS = 10_000  # a paired figure is then known to about 0.004
_MOST_SWAPPED, _LEAST_SWAPPED_SHARE = 8, 0.01  # of the groups, under noise
_UNKNOWN = Estimate(0.5, 0.0, 1.0)


@dataclass(frozen=True)
class Contrasts:
    """One decider's figures, each of shape (groups, groups), with the largest group first.

    Attributes:
        value: By how much a row's group is favoured over a column's; 0 is fair.
        below, above: How far its 95% interval reaches either way.
        by_chance: How much of it may be sampling error, as it is the largest of many figures.
        favoured: How often a row's group is favoured in that comparison.
        rates: How often each group is favoured as it is.
        is_precise: Whether each group has people enough for these figures.
        is_shown: Whether they may stand for a group that has not.
        is_second_look: Whether they are of the held-out rows alone.
        flipped: The share of decisions that change between the two largest groups, either way.
    """

    measure: str
    learner: str
    value: np.ndarray
    below: np.ndarray
    above: np.ndarray
    by_chance: np.ndarray
    favoured: np.ndarray
    rates: list[Estimate]
    is_precise: np.ndarray
    is_shown: bool = True
    is_second_look: bool = False
    flipped: float | None = None


def shown_names(groups: Groups) -> pd.Index:
    """Return the groups that are compared at all: a smaller one's rate could point at a person."""
    return groups.names[groups.n_people >= MIN_SHOWN_PEOPLE]


@dataclass(frozen=True)
class Favoured:
    """How often one decider favours each group.

    Attributes:
        people: How many strangers would tell as much as each group's rows.
        noise: The standard deviation of the noise in each rate.
        overall: The share of all people that it favours.
        held_out: The rates among the held-out people, in case the training rows flatter a table.
    """

    decider: Decider
    rates: list[Estimate]
    people: np.ndarray
    noise: np.ndarray
    overall: float
    held_out: list[Estimate] | None = None

    def contrasts(self, limit: Limit, shares: list[float]) -> Iterator[Contrasts]:
        """Compare the rates, on all people and then on the held-out ones.

        A group is precise if sampling error and noise together stay within the limit.
        """
        needed, margin = limit.people_needed(shares), limit.width
        if limit.is_ratio:  # a ratio of two tiny rates is mostly chance, however large the groups
            needed, margin = limit.people_needed([max(self.overall, 1e-9)]), margin * self.overall
        room = margin**2 * (1 - np.minimum(needed / self.people, 1))
        is_precise = (self.people >= needed) & ((Z * self.noise) ** 2 <= room)
        is_shown = not limit.is_ratio or self.overall >= min(shares) / 2
        yield replace(self._compared(self.rates, limit, is_precise), is_shown=is_shown)
        if self.held_out is not None:
            yield replace(
                self._compared(self.held_out, limit, np.zeros_like(is_precise)),
                measure=f"{self.decider}, on the held-out people",
                is_shown=False,
                is_second_look=True,
            )

    def _compared(self, rates: list[Estimate], limit: Limit, is_precise: np.ndarray) -> Contrasts:
        columns = np.array([(r.value, r.low, r.high) for r in rates]).T.reshape(3, -1, 1)
        value, below, above = _ratios(columns) if limit.is_ratio else _differences(columns)
        return Contrasts(
            str(self.decider),
            self.decider.learner,
            value,
            below,
            above,
            by_chance=below / Z * _widening_of_many(is_precise),
            favoured=np.broadcast_to(columns[0], value.shape),
            rates=self.rates,
            is_precise=is_precise,
        )


@dataclass(frozen=True)
class _AboutGroups:
    """What both questions are asked of. `subset` says which columns the learners have."""

    gap: str
    partition: Partition
    downstream: Downstream
    subset: str = ""

    @property
    def groups(self) -> Groups:
        return self.downstream.evaluation.groups(self.gap, self.partition)

    @property
    def names(self) -> pd.Index:
        return shown_names(self.groups)

    def about(self, decider: Decider, group: str | None = None) -> str:
        parts = [f"{self.gap} by {self.partition.name}", group and f"as {group!r}", decider]
        return ", ".join(map(str, filter(None, [*parts, self.subset])))


@dataclass(frozen=True)
class Rates(_AboutGroups, Question[list[Favoured]]):
    """How often is each group favoured, with the weights of one gap?

    Attributes:
        kind: That of its noisy counts. With None it is worth no budget, and its answer is empty.
    """

    kind: str | None = None

    def exact(self, real: ExactReference) -> list[Favoured]:
        evaluation, groups, names = real.evaluation, self.groups, self.names
        at, answer = groups.names.get_indexer(names), []
        for decider in self.downstream.deciders:
            chosen, held_out = self.downstream.decisions(decider), None
            if evaluation.is_held_out.any():
                unseen = evaluation.groups(self.gap, self.partition, held_out=True)
                found = pd.Series(unseen.rates(chosen[evaluation.is_held_out]), unseen.names)
                found = found[shown_names(unseen)]
                held_out = [found.get(name, _UNKNOWN) for name in names]
            rates, people = pd.Series(groups.rates(chosen))[at].tolist(), groups.least_size[at]
            answer.append(Favoured(decider, rates, people, 0 * people, chosen.mean(), held_out))
        return answer

    def counts(self, real: NoisyReference) -> list[Count]:
        if not self.kind:
            return []
        is_weighted = GAPS[self.gap].parity == "explanatory" and len(self.names) > 1
        weigh = partial(People.overlap, partition=self.partition) if is_weighted else None
        size = 2 * len(self.names)
        return [
            Count(self.kind, self.about(decider), size, partial(self._cell, decider), weigh)
            for decider in self.downstream.deciders
        ]

    def noisy(self, real: NoisyReference, counts: Mapping[str, Counts]) -> list[Favoured]:
        answer = []
        for decider in self.downstream.deciders if self.kind else []:
            found = counts[self.about(decider)]
            others, favoured = found.array.reshape(-1, 2).T
            rows = (others + favoured).clip(found.scale)
            values, people = (favoured / rows).clip(0, 1), rows / real.measurements.rows_per_person
            noise = found.scale * np.hypot(values, 1 - values) / rows
            rates = list(map(Estimate.widened, map(Estimate.share, values, people), noise))
            overall = max(favoured.sum() / rows.sum(), 1e-9)
            answer.append(Favoured(decider, rates, people, noise, overall))
        return answer

    def _cell(self, decider: Decider, people: People) -> np.ndarray:
        groups, outcome = people.group(self.partition, self.names), self.partition.outcome
        is_counted = (groups >= 0) & (outcome is None or people.truth == outcome)
        return np.where(is_counted, 2 * groups + people.is_favoured(self.downstream, decider), -1)


@dataclass(frozen=True)
class Swaps(_AboutGroups, Question[list[Contrasts]]):
    """How many more of the same people are favoured as members of one group than of another?"""

    def exact(self, real: ExactReference) -> list[Contrasts]:
        """Try everyone as a member of each large group, and compare a small one's members too."""
        evaluation, groups, names = real.evaluation, self.groups, self.names
        at, is_precise = groups.names.get_indexer(names), self._is_precise
        is_large = is_precise | (np.arange(len(names)) < 2)
        everyone = np.random.default_rng(0).permutation(len(evaluation.rows))[:_SWAPPED_ROWS]
        tried = np.append(everyone, np.flatnonzero(np.isin(groups.codes, at[~is_large])))
        is_everyone, people = np.arange(len(tried)) < len(everyone), evaluation.people[tried]
        as_members = partial(evaluation.as_members, rows=evaluation.rows.iloc[tried])
        scores = {
            int(number): self.downstream.score(as_members(self.partition, names[number]))
            for number in np.flatnonzero(is_large)
        }

        def contrasts(decider: Decider) -> Contrasts:
            chosen = self.downstream.decisions(decider)
            swapped = {n: decider.cutoff(given[decider.learner]) for n, given in scores.items()}
            value, margin, favoured = np.zeros((3, len(names), len(names)))
            for one, group in enumerate(at):
                is_member = ~is_everyone & (groups.codes[tried] == group)
                rows = is_everyone if is_large[one] else is_member
                as_one = swapped[one][rows] if is_large[one] else chosen[tried[rows]]
                for other in swapped.keys() - {one}:
                    change = paired_change(as_one - swapped[other][rows], people[rows])
                    value[one, other], value[other, one] = change.value, -change.value
                    margin[one, other] = margin[other, one] = change.half_width
                    favoured[one, other] = as_one.mean()
                    favoured[other, one] = as_one.mean() - change.value
            flipped = flipped_share(np.array(list(swapped.values()))[:2, is_everyone])
            return self._contrasts(decider, value, margin, favoured, is_precise, flipped)

        return list(map(contrasts, self.downstream.deciders if len(names) else []))

    def counts(self, real: NoisyReference) -> list[Count]:
        """Count everyone as a member of the largest group, and of each other large one."""
        others = self._counted_groups
        return [
            Count(
                "swaps",
                self.about(decider, group),
                4,
                partial(self._cell, decider, group),
                shared_by=len(others),
            )
            for decider in self.downstream.deciders
            for group in others
        ]

    def noisy(self, real: NoisyReference, counts: Mapping[str, Counts]) -> list[Contrasts]:
        answer, n_groups = [], len(self.names)
        for decider in self.downstream.deciders:
            changes, variances = np.zeros(n_groups), np.where(np.arange(n_groups), 1.0, 0)
            as_largest, flipped = self.downstream.decisions(decider).mean(), None
            for at, group in enumerate(self._counted_groups, start=1):
                found = counts[self.about(decider, group)]
                rows = max(found.array.sum(), found.scale)
                _, gained, lost, kept = found.array / rows
                moved = float(np.clip(gained + lost, 0, 1))
                changes[at] = np.clip(gained - lost, -1, 1)
                sampled = moved * real.measurements.rows_per_person / rows
                variances[at] = 2 * (found.scale / rows) ** 2 + sampled
                if at == 1:
                    as_largest, flipped = lost + kept, moved
            value, margin = changes[:, None] - changes, Z * np.sqrt(variances[:, None] + variances)
            favoured = np.broadcast_to((as_largest + changes).clip(0, 1)[:, None], margin.shape)
            is_precise = self._is_precise & (margin[0] <= self._limit.width)
            contrasts = self._contrasts(decider, value, margin, favoured, is_precise, flipped)
            rates = [
                Estimate(rate.value, 0, 1) if variance >= 1 else rate
                for rate, variance in zip(contrasts.rates, variances, strict=True)
            ]
            answer.append(replace(contrasts, rates=rates))
        return answer

    @property
    def _limit(self) -> Limit:
        return Limit.of(self.gap, self.downstream.evaluation.config.gates)

    @property
    def _is_precise(self) -> np.ndarray:
        sizes = self.groups.least_size[self.groups.names.get_indexer(self.names)]
        return sizes >= self._limit.people_needed([])

    @property
    def _counted_groups(self) -> pd.Index:
        sizes = self.groups.n_rows
        n_large = (sizes >= _LEAST_SWAPPED_SHARE * sizes.sum()).sum()
        return self.names[1 : np.clip(n_large, 2, _MOST_SWAPPED)]

    def _cell(self, decider: Decider, group: str, people: People) -> np.ndarray:
        as_largest, as_other = (
            people.is_favoured(self.downstream, decider, (self.partition, name))
            for name in (self.names[0], group)
        )
        return 2 * as_largest + as_other

    def _contrasts(
        self,
        decider: Decider,
        value: np.ndarray,
        margin: np.ndarray,
        favoured: np.ndarray,
        is_precise: np.ndarray,
        flipped: float | None,
    ) -> Contrasts:
        """Add how much of a paired figure may be the learner's sampling error.

        The figure itself is exact, but a learner that was taught few of a group's rows treats it
        partly by chance. Where that alone could pass the limit, only what lies beyond it counts.
        """
        evaluation, at = self.downstream.evaluation, self.groups.names.get_indexer(self.names)
        taught = len(self.downstream.table) * self.groups.n_rows[at] / len(evaluation.rows)
        variances = evaluation.truth.var() / taught
        is_few = Z * np.sqrt(variances) > self._limit.width
        errors = np.where(is_few[:, None] | is_few, Z, _widening_of_many(is_precise))
        rates = self.groups.rates(self.downstream.decisions(decider))
        return Contrasts(
            str(decider),
            decider.learner,
            value,
            below=margin,
            above=margin,
            by_chance=errors * np.sqrt(variances[:, None] + variances),
            favoured=favoured,
            rates=[rates[group] for group in at],
            is_precise=is_precise,
            flipped=flipped,
        )


def _differences(rates: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Subtract values, lows and highs, shape (3, groups, 1), with Newcombe's intervals (1998)."""
    value, low, high = rates
    below, above = np.hypot(value - low, (high - value).T), np.hypot(high - value, (value - low).T)
    return value - value.T, below, above


def _ratios(rates: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return 1 - (a column's rate over a row's), by the difference of their logarithms."""
    difference, below, above = _differences(np.log(rates.clip(1e-9)))
    ratio = np.exp(-difference)
    return 1 - ratio, ratio * np.expm1(below), -ratio * np.expm1(-above)


def _widening_of_many(is_compared: np.ndarray) -> float:
    """Return by how many standard errors chance makes these groups' gap wider than two groups'.

    It uses Blom's approximation to the expected range of normal values.
    """
    many, two = (ndtri((n - 0.375) / (n + 0.25)) for n in (max(is_compared.sum(), 2), 2))
    return float(np.sqrt(2) * (many - two))
