"""Conceal the rare numbers of a column, and keep its shape.

Between the numbers that many people share lie stretches of rare ones. Each stretch is cut into
groups of enough people, and a row's number is drawn afresh from the range of its group. The range
of a stretch's outer people would show its extremes, so theirs are drawn about their mean instead.
A stretch too short for either gives way to the nearest shared number.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np
import pandas as pd
from scipy.special import boxcox

from ..inference.transforms import TransformSearch
from ..schema.columns import common_step, decimals_of, nearest, require_finite, step_of
from ..schema.constraints import Constraint
from ..schema.encoders import FEW_NUMBERS, Bins
from ..schema.rows import RealRows
from ..schema.scales import Scale
from ..schema.transforms import (
    Calendar,
    Transform,
    as_numbers,
    composed,
    favours_hours,
    favours_weekdays,
)
from ..seeds import derive_seed

_FEWEST_GROUPS = 3  # one for each tail, and one between them
_PLAUSIBLE = 3  # a tail's values may be as far out as those of a table so many times as long
_MANY_RARE = 0.1  # of the people beside a column's spikes


def blur(column: pd.Series, people: np.ndarray, rare_below: int) -> pd.Series:
    """Replace each number that fewer than `rare_below` people have by a nearby one."""
    known = column.notna().to_numpy()
    values, places = np.unique(column.dropna().to_numpy(), return_inverse=True)
    require_finite(values, column.name)
    holdings = pd.DataFrame({"place": places, "person": people[known]}).drop_duplicates()
    holders = np.bincount(holdings["place"])
    is_rare = holders < rare_below
    if not is_rare.any():
        return column

    persons = holdings.sort_values("place")["person"].tolist()
    offsets = np.append(0, holders.cumsum()).tolist()
    numbers, ascending = values.astype(float), np.arange(len(values))
    edges = np.concatenate([numbers[:1], (numbers[:-1] + numbers[1:]) / 2, numbers[-1:]])
    ranges = np.full((len(values), 2), np.nan)  # from which each value draws
    is_on_grid = np.zeros(len(values), bool)
    for stretch in _stretches(_walls(values, holders, is_rare)):
        starts = _group_starts(stretch, persons, offsets, rare_below)
        tails = []  # the places from one end inwards, and how many of them are its tail
        if len(starts) >= _FEWEST_GROUPS:
            groups = np.searchsorted(starts, stretch, side="right").clip(2, len(starts) - 1)
            ranges[stretch] = np.column_stack([edges[starts[groups - 1]], edges[starts[groups]]])
            n_outer = 2 if len(starts) >= 2 * _FEWEST_GROUPS else 1  # groups
            tails.append((stretch, (stretch < starts[n_outer]).sum()))
            tails.append((stretch[::-1], (stretch >= starts[-n_outer]).sum()))
        elif len(starts) and len(values) > max(FEW_NUMBERS, len(stretch)):
            ends = ascending, ascending[::-1]
            tails = [(inwards, len(stretch)) for inwards in ends if inwards[0] in stretch]
        for inwards, size in tails:
            tail, is_on_grid[inwards] = inwards[:size], True
            if is_rare[tail[0]]:
                # Each person counts once, or one with many rows would make a tail of their own.
                held = holdings[holdings["place"].isin(tail)]
                means = pd.Series(numbers[held["place"]]).groupby(held["person"].to_numpy()).mean()
                outer = means.sort_values(ascending=tail[0] < inwards[-1])
                inner = numbers[inwards[size:]].repeat(holders[inwards[size:]])
                ranges[tail] = _tail_range(np.append(outer, inner), len(outer))

    is_drawn = (is_rare & ~np.isnan(ranges[:, 0]))[places]
    shared = values[~is_rare]
    if not len(shared) and not is_drawn.any():
        return column.mask(known)
    replaced = values.copy()
    if len(shared):
        replaced[is_rare] = shared[nearest(shared, values[is_rare])]
    replaced = replaced[places]
    if is_drawn.any():
        random = np.random.default_rng(derive_seed(0, "blur", column.name))
        drawn = random.uniform(*ranges[places[is_drawn]].T)
        replaced[is_drawn] = _on_grid(drawn, values[is_on_grid])
    blurred = column.copy()
    blurred[known] = replaced
    return blurred


def _walls(values: np.ndarray, holders: np.ndarray, is_rare: np.ndarray) -> np.ndarray:
    """Which values end a stretch: the shared ones, unless they are shared only by being crowded."""
    beside_spikes = holders[holders <= holders.sum() / 10].sum()
    if len(values) <= FEW_NUMBERS or holders[is_rare].sum() <= _MANY_RARE * beside_spikes:
        return ~is_rare
    step = common_step(values)
    touches = np.diff(values.astype(float)) < 1.5 * step
    return ~is_rare & ~np.append(touches, False) & ~np.append(False, touches)


def _stretches(is_wall: np.ndarray) -> Iterator[np.ndarray]:
    for before, after in pairwise([-1, *np.flatnonzero(is_wall), len(is_wall)]):
        if after - before > _FEWEST_GROUPS:  # as a group has at least one value
            yield np.arange(before + 1, after)


def _group_starts(
    stretch: np.ndarray, persons: list[int], offsets: list[int], size: int
) -> np.ndarray:
    """`persons[offsets[i]:offsets[i + 1]]` have value i. Any left over join the last group."""
    starts, members = [int(stretch[0])], set[int]()
    for place in stretch.tolist():
        members.update(persons[offsets[place] : offsets[place + 1]])
        if len(members) >= size:
            starts.append(place + 1)
            members = set()
    return np.array(starts[:-1])


def _tail_range(numbers: np.ndarray, size: int) -> np.ndarray:
    """A range about the mean of the first `size` numbers, which are sorted from one end inwards.

    Drawing from it keeps their sum. Each is first capped at what is plausible for its rank, so
    that an outlier can neither be read off the range nor stretch it far. The caps follow a Pareto
    curve through the tail's innermost number and two that lie further in (Pickands, 1975).
    """
    outwards = np.sign(numbers[0] - numbers[-1])
    leads = outwards * (numbers - numbers[size - 1])  # beyond the tail's innermost number
    factor = min(3, np.sqrt(len(numbers) / size))
    near, far = (-leads[round(size * factor**power) - 1] for power in (1, 2))
    growth = np.clip(near / (far - near), 1 / factor, factor) if far > near else factor
    shape, ranks = np.log(growth) / np.log(factor), np.arange(1, size + 1) / _PLAUSIBLE
    capped = np.minimum(leads[:size], near * boxcox(size / ranks, shape) / boxcox(factor, -shape))
    reach = min(capped.mean(), capped[0] - capped.mean()) / 2
    return np.sort(numbers[size - 1] + outwards * (capped.mean() + np.array([-reach, reach])))


def _on_grid(drawn: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Round drawn numbers to the grid and type of these sorted values, and inside their ends."""
    decimals = decimals_of(values)
    step, middle = step_of(values, values[:1], decimals), values[len(values) // 2]
    rises = drawn.clip(float(values[0]) + step, float(values[-1]) - step) - middle
    if values.dtype.kind in "iu":  # a fall wraps around in an unsigned type, and so still adds up
        return middle + ((rises / step).round().astype(np.int64) * step).astype(values.dtype)
    drawn = (middle + (rises / step).round() * step if step else drawn).astype(values.dtype)
    return drawn if decimals is None else drawn.round(decimals)


def reshaped(
    real: RealRows,
    holders: Mapping[str, np.ndarray],
    blurred: Mapping[str, pd.Series],
    scales: Mapping[str, Scale],
    plain: Collection[str | None],
    rules: Sequence[Constraint],
    rare_below: int,
) -> dict[str, pd.Series]:
    """Make blurred numbers again from their blurred parts, and return those columns.

    Blurred one by one, a start and an end a day later would lose that day, and an appointment its
    hour. So the gap or the hour is blurred too, and the number is put together from it.

    `holders` says whose each row's number is, in the columns where that is not just its person's.
    """
    names = [name for name, column in blurred.items() if column.count()]
    derived = {rule.derived: rule.inputs for rule in rules if rule.derived}
    parents = {
        name: [other for other in names[:at] if name not in derived.get(other, ())]
        for at, name in enumerate(names)
    }
    search = TransformSearch(real.with_table(real.table[names]), scales, plain, with_maps=False)
    transforms = search.transforms(parents, [pair for rule in rules for pair in rule.ordered_pairs])
    found: dict[str, pd.Series] = {}
    for name, listed in groupby(transforms, lambda transform: transform.name):
        kept, scale = list(listed), scales.get(name)
        read = {other for transform in kept for other in transform.columns}
        before = {n: as_numbers(real.table[n], scales.get(n)) for n in read}
        after = {n: as_numbers(found.get(n, blurred[n]), scales.get(n)) for n in read}
        moved = np.any([abs(before[n] - after[n]) > 0 for n in read], axis=0)
        kept = [_without_chance(transform, before[name][real.is_first]) for transform in kept]
        people = holders.get(name, real.people)
        for transform in kept:
            for part, values in transform.split(before).items():
                hidden = blur(pd.Series(values, name=part), people, rare_below)
                after[part] = hidden.to_numpy(float)
        random = np.random.default_rng(derive_seed(0, "reshape", name))
        values = composed(blurred[name], kept, after, Bins.fit(blurred[name]), scale, random)[0]
        found[name] = values.where(moved, blurred[name])
    return found


def _without_chance(transform: Transform, values: np.ndarray) -> Transform:
    """Drop a calendar's weekday or hour where all are alike, since keeping one blurs less."""
    if not isinstance(transform, Calendar):
        return transform
    has_weekday = transform.has_weekday and favours_weekdays(values)
    return replace(
        transform, has_weekday=has_weekday, has_time=transform.has_time and favours_hours(values)
    )
