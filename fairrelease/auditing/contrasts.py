"""Every two groups compared, for every learner and cutoff: by gap, by ratio and by swapping."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fairrelease.auditing.downstream import Decider, Downstream
from fairrelease.auditing.judges import Partition
from fairrelease.auditing.precision import RATIO, Demand
from fairrelease.auditing.results import MIN_SHOWN_PEOPLE
from fairrelease.decaf.metrics.estimate import Estimate, Z
from fairrelease.decaf.metrics.gaps import Groups, flipped_share, paired_change

_SWAPPED_ROWS = 10_000  # a paired figure is then known to about 0.004
_UNKNOWN = Estimate(0.5, 0.0, 1.0)


@dataclass(frozen=True)
class Contrasts:
    """One decider's figures, each of shape (groups, groups), with the largest group first.

    Attributes:
        value: By how much a row's group is favoured over a column's; 0 is fair.
        below, above: How far its 95% interval reaches either way.
        luck: How much of it may be luck, as the largest of many figures.
        favoured: How often a row's group is favoured in that comparison.
        rates: Each group's own rate.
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
    luck: np.ndarray
    favoured: np.ndarray
    rates: list[Estimate]
    is_precise: np.ndarray
    is_shown: bool = True
    is_second_look: bool = False
    flipped: float | None = None


def shown_names(groups: Groups) -> pd.Index:
    """The groups that are compared at all: a smaller one's rate could point at a person."""
    return groups.names[groups.n_people >= MIN_SHOWN_PEOPLE]


def by_rates(
    gap: str, demand: Demand, partition: Partition, downstream: Downstream
) -> Iterator[Contrasts]:
    """On all rows, and then on the held-out ones, in case the training rows flatter a table."""
    judges, is_ratio = downstream.judges, demand.gate == RATIO
    groups, shares = judges.groups(gap, partition), judges.shares.values()
    names = shown_names(groups)
    at = groups.names.get_indexer(names)

    for decider in downstream.deciders:
        chosen = downstream.decisions(decider)
        rates = pd.Series(groups.rates(chosen))[at].tolist()
        # A ratio of two tiny rates is mostly chance, however large the groups are.
        needed = demand.people_needed([max(chosen.mean(), 1e-9)] if is_ratio else shares)
        is_precise = groups.least_size[at] >= needed
        is_shown = not is_ratio or chosen.mean() >= min(shares) / 2
        yield of_rates(decider, rates, is_precise, is_ratio=is_ratio, is_shown=is_shown)

        if judges.is_held_out.any():
            unseen = judges.groups(gap, partition, held_out=True)
            found = pd.Series(unseen.rates(chosen[judges.is_held_out]), unseen.names)
            found = found[shown_names(unseen)]
            own = [found.get(name, _UNKNOWN) for name in names]
            yield replace(
                of_rates(
                    decider, own, np.zeros(len(names), bool), is_ratio=is_ratio, is_shown=False
                ),
                measure=f"{decider}, on the held-out people",
                rates=rates,
                is_second_look=True,
            )


def of_rates(
    decider: Decider,
    rates: list[Estimate],
    is_precise: np.ndarray,
    *,
    is_ratio: bool,
    is_shown: bool,
) -> Contrasts:
    columns = np.array([(own.value, own.low, own.high) for own in rates]).T.reshape(3, -1, 1)
    value, below, above = _ratios(columns) if is_ratio else _differences(columns)
    return Contrasts(
        str(decider),
        decider.learner,
        value,
        below,
        above,
        luck=below / Z * _luck_of_many(is_precise),
        favoured=np.broadcast_to(columns[0], value.shape),
        rates=rates,
        is_precise=is_precise,
        is_shown=is_shown,
    )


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
    tried_rows = judges.rows.iloc[tried]
    scores = {
        int(number): downstream.score(judges.as_members(partition, names[number], tried_rows))
        for number in np.flatnonzero(is_large)
    }
    taught = len(downstream.table) * groups.n_rows[at] / len(judges.rows)
    luck = learners_luck(taught, judges.truth.mean(), is_precise, demand.limit)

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
            str(decider),
            decider.learner,
            value,
            below=margin,
            above=margin,
            luck=luck,
            favoured=favoured,
            rates=[rates[group] for group in at],
            is_precise=is_precise,
            flipped=flipped_share(np.array(list(swapped.values()))[:2, is_everyone]),
        )

    return map(contrasts, downstream.deciders if len(names) else [])


def _differences(rates: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of values, lows and highs, shape (3, groups, 1), with Newcombe's intervals (1998)."""
    value, low, high = rates
    below, above = np.hypot(value - low, (high - value).T), np.hypot(high - value, (value - low).T)
    return value - value.T, below, above


def _ratios(rates: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """1 - (a column's rate over a row's), by the difference of their logarithms."""
    difference, below, above = _differences(np.log(rates.clip(1e-9)))
    ratio = np.exp(-difference)
    return 1 - ratio, ratio * np.expm1(below), -ratio * np.expm1(-above)


def _luck_of_many(is_compared: np.ndarray) -> float:
    """In standard errors, how much wider chance makes these groups' gap than two groups'.

    By Blom's approximation to the expected range of normal values.
    """
    many, two = (ndtri((n - 0.375) / (n + 0.25)) for n in (max(is_compared.sum(), 2), 2))
    return float(np.sqrt(2) * (many - two))


def learners_luck(
    taught: np.ndarray, rate: float, is_compared: np.ndarray, limit: float
) -> np.ndarray:
    """A paired figure is exact, but the learner's own treatment of a group is partly luck.

    Where it was `taught` so few of a group's rows that luck alone could pass the limit, only what
    lies beyond that luck counts.
    """
    variances = rate * (1 - rate) / taught
    is_few = Z * np.sqrt(variances) > limit
    errors = np.where(is_few[:, None] | is_few, Z, _luck_of_many(is_compared))
    return errors * np.sqrt(variances[:, None] + variances)
