"""The questions of the fairness gate, and every two groups compared by their answers.

`Rates` asks how often each group is favoured. `Swaps` asks how the same people fare as members of
each group. Either is asked of every learner and cutoff.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, product
from operator import attrgetter

import numpy as np
import pandas as pd

from fairrelease.auditing.counting import Count, People
from fairrelease.auditing.downstream import Decider, Downstream
from fairrelease.auditing.evaluation import EvaluationSet, Partition
from fairrelease.auditing.limits import Limit
from fairrelease.auditing.real import ExactReference, NoisyReference, Question, Reference
from fairrelease.auditing.results import MIN_SHOWN_PEOPLE
from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.decaf.metrics.estimate import Estimate, Z
from fairrelease.decaf.metrics.gaps import Groups, flipped_share, paired_change
from fairrelease.decaf.private.curator import Counts

_SWAPPED_ROWS = 10_000  # a paired figure is then known to about 0.004
_MOST_SWAPPED, _LEAST_SWAPPED_SHARE = 8, 0.01  # of the groups, under noise
_LEAST_ERROR = 0.003  # other people move the cutoffs too, which no interval shows
_UNKNOWN = Estimate(0.5, 0.0, 1.0)


@dataclass(frozen=True)
class Contrasts:
    """One decider's figures, each of shape (groups, groups), with the largest group first.

    Attributes:
        value: By how much a row's group is favoured over a column's; 0 is fair.
        below, above: How far its 95% interval reaches either way.
        favoured: How often a row's group is favoured in that comparison.
        rates: How often each group is favoured as it is.
        is_precise: Whether each group has people enough for these figures.
        is_shown: Whether they may stand for a group that has not.
        is_second_look: Whether they are of the held-out rows alone.
        flipped: The share of decisions that change between the two largest groups, either way.
        luck: The standard error that a learner's own sample adds, where the interval lacks it.
    """

    measure: str
    learner: str
    value: np.ndarray
    below: np.ndarray
    above: np.ndarray
    favoured: np.ndarray
    rates: list[Estimate]
    is_precise: np.ndarray
    is_shown: bool = True
    is_second_look: bool = False
    flipped: float | None = None
    luck: np.ndarray | float = 0

    def widened(self, n_errors: float) -> "Contrasts":
        """Return these figures with every gap wider by so many of its standard errors."""
        errors = np.minimum(self.below, self.above) / Z + _LEAST_ERROR
        return replace(self, value=self.value + n_errors * errors)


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
        by_person: Whether each person counts once, however many rows they have.
    """

    decider: Decider
    rates: list[Estimate]
    people: np.ndarray
    noise: np.ndarray
    overall: float
    held_out: list[Estimate] | None = None
    by_person: bool = False

    @property
    def measure(self) -> str:
        """Whose decisions these are, and how they were counted."""
        return f"{self.decider}, counting each person once" if self.by_person else str(self.decider)

    def contrasts(self, limit: Limit, shares: list[float]) -> Iterator[Contrasts]:
        """Compare the rates, on all people and then on the held-out ones.

        A group is precise if sampling error and noise together stay within the limit.
        """
        if limit.is_ratio:  # a ratio of two tiny rates is mostly chance, however large the groups
            needed = limit.people_needed([max(self.overall, 1e-9)])
            margin = limit.width * self.overall
        else:
            needed, margin = limit.people_needed([*shares, self.overall]), limit.width
        room = margin**2 * (1 - np.minimum(needed / self.people, 1))
        is_precise = (self.people >= needed) & ((Z * self.noise) ** 2 <= room)
        is_shown = not limit.is_ratio or self.overall >= min(shares) / 2
        yield replace(self._compared(self.rates, limit, is_precise), is_shown=is_shown)
        if self.held_out is not None:
            yield replace(
                self._compared(self.held_out, limit, np.zeros_like(is_precise)),
                measure=f"{self.measure}, on the held-out people",
                is_shown=False,
                is_second_look=True,
            )

    def _compared(self, rates: list[Estimate], limit: Limit, is_precise: np.ndarray) -> Contrasts:
        columns = np.array([(r.value, r.low, r.high) for r in rates]).T.reshape(3, -1, 1)
        value, below, above = _ratios(columns) if limit.is_ratio else _differences(columns)
        return Contrasts(
            self.measure,
            self.decider.model,
            value,
            below,
            above,
            favoured=np.broadcast_to(columns[0], value.shape),
            rates=self.rates,
            is_precise=is_precise,
        )


@dataclass(frozen=True)
class _AboutGroups:
    """What both questions are asked of. `subset` says which columns the learners have."""

    gap: str
    partition: Partition
    teams: Sequence[Downstream]
    subset: str = ""

    @property
    def evaluation(self) -> EvaluationSet:
        return self.teams[0].evaluation

    @property
    def groups(self) -> Groups:
        return self.evaluation.groups(self.gap, self.partition)

    @property
    def names(self) -> pd.Index:
        return shown_names(self.groups)

    def about(self, *details: object) -> str:
        parts = [f"{self.gap} by {self.partition}", *details, self.subset]
        return ", ".join(map(str, filter(None, parts)))


@dataclass(frozen=True)
class Rates(_AboutGroups, Question[list[Favoured]]):
    """How often is each group favoured, with the weights of one gap, by row and by person?

    Attributes:
        kind: That of its noisy counts. With None it is worth no budget, and its answer is empty.
    """

    kind: str | None = None

    def exact(self, real: ExactReference) -> list[Favoured]:
        return [
            self._favoured(decider, team.decisions(decider), by_person)
            for team in self.teams
            for decider in team.deciders
            for by_person in real.evaluation.countings
        ]

    def _favoured(self, decider: Decider, chosen: np.ndarray, by_person: bool) -> Favoured:
        evaluation, names, held_out = self.evaluation, self.names, None
        groups_among = partial(evaluation.groups, self.gap, self.partition, by_person=by_person)
        if evaluation.is_held_out.any():
            unseen = groups_among(held_out=True)
            found = pd.Series(unseen.rates(chosen[evaluation.is_held_out]), unseen.names)
            found = found[shown_names(unseen)]
            held_out = [found.get(name, _UNKNOWN) for name in names]
        groups = groups_among()
        at = groups.names.get_indexer(names)
        rates, people = pd.Series(groups.rates(chosen))[at].tolist(), groups.least_size[at]
        overall = np.average(chosen, weights=evaluation.weights)
        return Favoured(decider, rates, people, 0 * people, overall, held_out, by_person)

    def counts(self, real: NoisyReference) -> list[Count]:
        """Count each group by how many of a learner's cutoffs favour a person."""
        is_weighted = GAPS[self.gap].parity == "explanatory" and len(self.names) > 1
        weigh = partial(People.overlap, partition=self.partition) if is_weighted else None
        return [
            Count(
                self.kind or "",
                self.about(deciders[0].model, by_person and "by person"),
                (len(deciders) + 1) * len(self.names),
                partial(self._cell, team, deciders),
                weigh,
                shared_by=real.measurements.rows_per_person**2 if by_person else 1,
                by_person=by_person,
            )
            for team, deciders in self._counted_learners()
            for by_person in real.countings
        ]

    def noisy(self, real: NoisyReference, counts: Mapping[str, Counts]) -> list[Favoured]:
        answer = []
        for (_, deciders), by_person in product(self._counted_learners(), real.countings):
            found = counts[self.about(deciders[0].model, by_person and "by person")]
            bands = found.array.reshape(len(self.names), len(deciders) + 1)
            rows = bands.sum(axis=1).clip(found.scale)
            people = rows / (1 if by_person else real.measurements.rows_per_person)
            for n_below, decider in enumerate(deciders, start=1):
                favoured, n_above = bands[:, n_below:].sum(axis=1), bands.shape[1] - n_below
                values = (favoured / rows).clip(0, 1)
                spread = np.sqrt(n_below * values**2 + n_above * (1 - values) ** 2)
                noise = found.scale * spread / rows
                rates = list(map(Estimate.widened, map(Estimate.share, values, people), noise))
                overall = max(favoured.sum() / rows.sum(), 1e-9)
                answer.append(Favoured(decider, rates, people, noise, overall, None, by_person))
        return answer

    def _counted_learners(self) -> Iterator[tuple[Downstream, list[Decider]]]:
        """Yield each learner's deciders, from the one that favours most people to the fewest."""
        for team in self.teams if self.kind else []:
            for _, deciders in groupby(team.deciders, attrgetter("learner")):
                yield team, sorted(deciders, key=lambda decider: -team.decisions(decider).sum())

    def _cell(self, team: Downstream, deciders: list[Decider], people: People) -> np.ndarray:
        groups, outcome = people.group(self.partition, self.names), self.partition.outcome
        is_counted = (groups >= 0) & (outcome is None or people.outcomes == outcome)
        bands = np.sum([people.is_favoured(team, decider) for decider in deciders], axis=0)
        return np.where(is_counted, (len(deciders) + 1) * groups + bands, -1)


@dataclass(frozen=True)
class Swaps(_AboutGroups, Question[list[Contrasts]]):
    """How many more of the same people are favoured as members of one group than of another?"""

    @property
    def downstream(self) -> Downstream:
        return self.teams[0]

    @property
    def _is_blind(self) -> bool:
        """Whether the learners have no protected column, so that a swap can change nothing."""
        return {*self.downstream.columns}.isdisjoint(self.evaluation.protected_columns)

    def exact(self, real: Reference) -> list[Contrasts]:
        """Try everyone as a member of each large group, and compare a small one's members too."""
        evaluation, groups, names = real.evaluation, self.groups, self.names
        at, is_precise = groups.names.get_indexer(names), self._is_precise
        is_large = is_precise | (np.arange(len(names)) < 2)
        everyone = np.random.default_rng(0).permutation(evaluation.typical)[:_SWAPPED_ROWS]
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
                    value[one, other] = change.value
                    value[other, one] = 0 - change.value  # and never -0.0, which would be shown
                    margin[one, other] = margin[other, one] = change.half_width
                    favoured[one, other] = as_one.mean()
                    favoured[other, one] = as_one.mean() - change.value
            flipped = flipped_share(np.array(list(swapped.values()))[:2, is_everyone])
            return self._contrasts(decider, value, margin, favoured, is_precise, flipped)

        return list(map(contrasts, self.downstream.deciders if len(names) else []))

    def counts(self, real: NoisyReference) -> list[Count]:
        """Count everyone as a member of the largest group, and of each other large one."""
        others = [] if self._is_blind else self._counted_groups
        return [
            Count(
                "swaps",
                self.about(f"as {group!r}", decider),
                4,
                partial(self._cell, decider, group),
                shared_by=len(others),
            )
            for decider in self.downstream.deciders
            for group in others
        ]

    def noisy(self, real: NoisyReference, counts: Mapping[str, Counts]) -> list[Contrasts]:
        if self._is_blind:  # the stand-ins show that as well as real people would
            return self.exact(real)
        answer, n_groups = [], len(self.names)
        for decider in self.downstream.deciders:
            changes, variances = np.zeros(n_groups), np.where(np.arange(n_groups), 1.0, 0)
            as_largest, flipped = self.downstream.decisions(decider).mean(), None
            for at, group in enumerate(self._counted_groups, start=1):
                found = counts[self.about(f"as {group!r}", decider)]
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
        return Limit.of(self.gap, self.evaluation.config.gates)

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
        """Add the learner's luck: one that was taught few of a group's rows treats it by chance."""
        evaluation, at = self.evaluation, self.groups.names.get_indexer(self.names)
        taught = len(self.downstream.table) * self.groups.shares[at]
        variances = evaluation.base_rate * (1 - evaluation.base_rate) / taught
        rates = self.groups.rates(self.downstream.decisions(decider))
        return Contrasts(
            str(decider),
            decider.model,
            value,
            below=margin,
            above=margin,
            favoured=favoured,
            rates=[rates[group] for group in at],
            is_precise=is_precise,
            flipped=flipped,
            luck=np.sqrt(variances[:, None] + variances),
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
