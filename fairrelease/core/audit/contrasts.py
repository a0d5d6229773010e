"""Every two groups compared, for every learner and cutoff: by gap, by ratio and by swapping."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairrelease.core.audit.downstream import Decider, Downstream
from fairrelease.core.audit.judges import Partition
from fairrelease.core.audit.precision import RATIO, Demand
from fairrelease.core.audit.results import MIN_SHOWN_PEOPLE
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.decaf.metrics.gaps import Groups, flipped_share, paired_change

_SWAPPED_ROWS = 10_000  # a paired figure is then known to about 0.004


@dataclass(frozen=True)
class Contrasts:
    """One decider's figures, each of shape (groups, groups), with the largest group first.

    Attributes:
        value: By how much a row's group is favoured over a column's; 0 is fair.
        below, above: How far its 95% interval reaches either way.
        favoured: How often a row's group is favoured in that comparison.
        rates: Each group's own rate.
        is_precise: Whether each group has people enough for these figures.
        is_shown: Whether they may stand for a group that has not.
        luck: The standard error of the learner's own luck, where that is the larger one.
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
    flipped: float | None = None
    luck: np.ndarray | None = None


def shown_names(groups: Groups) -> pd.Index:
    """The groups that are compared at all: a smaller one's rate could point at a person."""
    return groups.names[groups.n_people >= MIN_SHOWN_PEOPLE]


def by_rates(
    gap: str, demand: Demand, partition: Partition, downstream: Downstream
) -> Iterator[Contrasts]:
    """On all rows, and then on the held-out ones, in case the training rows flatter a table."""
    judges = downstream.judges
    groups, shares = judges.groups(gap, partition), judges.shares.values()
    names = shown_names(groups)
    at = groups.names.get_indexer(names)
    compare = _ratios if demand.gate == RATIO else _differences
    for decider in downstream.deciders:
        chosen = downstream.decisions(decider)
        rates = groups.rates(chosen)
        # A ratio of two tiny rates is mostly chance, however large the groups are.
        own = [max(chosen.mean(), 1e-9)] if demand.gate == RATIO else shares
        is_precise = groups.least_size[at] >= demand.people_needed(own)
        is_shown = demand.gate != RATIO or chosen.mean() >= min(shares) / 2
        rates = [rates[group] for group in at]
        yield Contrasts(str(decider), decider.learner, *compare(rates), rates, is_precise, is_shown)

        if judges.is_held_out.any():
            unseen = judges.groups(gap, partition, held_out=True)
            found = pd.Series(unseen.rates(chosen[judges.is_held_out]), unseen.names)
            found = found[shown_names(unseen)]
            rates = [found.get(name, Estimate(0.5, 0.0, 1.0)) for name in names]
            measure, never = f"{decider}, on the held-out people", np.zeros_like(is_precise)
            yield Contrasts(measure, decider.learner, *compare(rates), rates, never, False)


def by_swapping(
    demand: Demand, partition: Partition, downstream: Downstream
) -> Iterator[Contrasts]:
    """Between two large groups, everyone is tried as a member of each.

    A small group's own members are tried as members of each large one.
    """
    judges = downstream.judges
    groups = judges.groups(demand.gate, partition)
    names = shown_names(groups)
    at = groups.names.get_indexer(names)
    is_precise = groups.least_size[at] >= demand.people_needed([])
    is_large = is_precise | (np.arange(len(names)) < 2)
    everyone = np.random.default_rng(0).permutation(len(judges.rows))[:_SWAPPED_ROWS]
    tried = np.append(everyone, np.flatnonzero(np.isin(groups.codes, at[~is_large])))
    is_everyone, people = np.arange(len(tried)) < len(everyone), judges.people[tried]
    scores = {
        int(number): downstream.score(judges.all_in(partition, names[number], tried))
        for number in np.flatnonzero(is_large)
    }

    # A learner that saw few rows of a group has about this much luck in how it treats the group.
    rate, seen = judges.truth.mean(), len(downstream.table) * groups.n_rows[at] / len(judges.rows)
    luck = np.sqrt(rate * (1 - rate) * (1 / seen[:, None] + 1 / seen))

    def contrasts(decider: Decider) -> Contrasts:
        chosen = downstream.decisions(decider)
        swapped = {large: decider.cutoff(own[decider.learner]) for large, own in scores.items()}
        value, margin, favoured = np.zeros((3, len(names), len(names)))
        for one, group in enumerate(at):
            rows = is_everyone if is_large[one] else ~is_everyone & (groups.codes[tried] == group)
            own = swapped[one][rows] if is_large[one] else chosen[tried[rows]]
            for other in swapped.keys() - {one}:
                change = paired_change(own - swapped[other][rows], people[rows])
                value[one, other], value[other, one] = change.value, -change.value
                margin[one, other] = margin[other, one] = change.half_width
                favoured[one, other], favoured[other, one] = own.mean(), own.mean() - change.value
        rates = groups.rates(chosen)
        return Contrasts(
            *(str(decider), decider.learner, value, margin, margin, favoured),
            rates=[rates[group] for group in at],
            is_precise=is_precise,
            flipped=flipped_share(np.array(list(swapped.values()))[:, is_everyone]),
            luck=luck,
        )

    return map(contrasts, downstream.deciders if len(names) else [])


def _differences(rates: list[Estimate]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """With Newcombe's intervals (1998)."""
    value, low, high = _columns(rates)
    below, above = np.hypot(value - low, (high - value).T), np.hypot(high - value, (value - low).T)
    return value - value.T, below, above, value + np.zeros_like(value.T)


def _ratios(rates: list[Estimate]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """1 - (a column's rate over a row's), with the same intervals on the rates' logarithms."""
    value, low, high = np.log(_columns(rates).clip(1e-9))
    ratio = np.exp(value.T - value)
    most = ratio * np.exp(np.hypot(value - low, (high - value).T))
    least = ratio * np.exp(-np.hypot(high - value, (value - low).T))
    return 1 - ratio, most - ratio, ratio - least, _columns(rates)[0] + np.zeros_like(value.T)


def _columns(rates: list[Estimate]) -> np.ndarray:
    """Values, lows and highs, shape (3, groups, 1)."""
    return np.array([(rate.value, rate.low, rate.high) for rate in rates]).T.reshape(3, -1, 1)
