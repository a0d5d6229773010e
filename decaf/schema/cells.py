"""Two columns cut into cells, and the pairs of cells that real people never or seldom have.

A pair of cells is judged by how many people would have it if the two columns were unrelated. One
empty pair seldom proves much, so they are judged together: in boxes, such as "60 or over" with "any
answer", or all at once where each value keeps to a few partners, as a postcode does.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from .columns import as_builtin, is_number, positions
from .encoders import FEW_NUMBERS
from .rows import RARE_BELOW, RealRows

USUAL, SELDOM, NEVER = 0, 1, 2

_MOST_PEOPLE = 100_000
LEAST_EXPECTED = 15  # people; with fewer, a box could be empty by chance
_SELDOM, _SELDOM_IN_A_RANGE = 0.05, 0.2  # of the people who are expected in a box
_SPIKE = 0.05  # the share of rows by which one of many numbers stands by itself
_SPIKE_HEIGHT = 4  # times the usual cell
_POINTS = 300  # at most so many are tried as a threshold
_RIM = 0.02  # the share of a column's rows that lie just outside a box
_LEAST_FULL = 0.25  # of the people who are expected on a rim
_SHARP = 5  # times as many of them as just inside the edge
_SURE = 24  # people expected in a box, with whom its rim may be less than full
_LEAST_UNSEEN = 0.05  # of the people, were the columns unrelated
_NEW_PAIRS = 0.1  # of that, how often a further person may really bring a new pair


def cell_numbers(column: pd.Series, values: Sequence[Any]) -> np.ndarray:
    """Number a column's cells, which its categories or the starts of its ranges name.

    The cell after those is for missing values. A category that is not listed gets -1.
    """
    if is_number(column):
        numbers = column.to_numpy(float, na_value=np.nan)
        cells = (np.searchsorted(np.array(values, float), numbers, "right") - 1).clip(0)
    else:
        cells = positions(column, values)
    return np.where(column.isna(), len(values), cells)


class Sides(NamedTuple):
    """The sets of one column's cells that can be a side of a box, with shape (sides, cells).

    Attributes:
        rims: The cells just outside each side, where it has an edge among numbers.
        linings: Those just inside that edge, where the side is a range.
        choices: Runs of ranges that lie in each other, of which a box takes only the best.
    """

    cells: np.ndarray
    rims: np.ndarray
    linings: np.ndarray
    choices: list[slice]


@dataclass(frozen=True)
class Cells:
    """One column of some people's rows, in cells.

    Attributes:
        values: What `cell_numbers` takes.
        rows: Each row's cell.
        is_shared: Which rows have the very value that names their cell, or none.
        is_exact: Whether the cells are values, as categories and codes are, and not ranges.
    """

    values: list[Any]
    rows: np.ndarray
    is_shared: np.ndarray
    is_number: bool
    is_exact: bool

    @classmethod
    def of(cls, column: pd.Series, n_ranges: int = _POINTS, *, is_private: bool = False) -> Self:
        """Give every value that people share a cell or, if most share none, cut so many ranges.

        `is_private` says that its numbers recur only because one person has several rows.
        """
        codes, distinct = pd.factorize(column)
        counts = np.bincount(codes + 1, minlength=len(distinct) + 1)[1:]
        is_shared, others = counts >= RARE_BELOW, np.sort(counts)[:-1]  # than the commonest
        do_recur = others[others >= RARE_BELOW].sum() >= others.sum() / 2
        is_exact = not is_number(column) or (do_recur and not is_private)
        if not is_number(column):
            values = [as_builtin(value, column) for value in distinct[is_shared]]
        elif is_exact:
            values = np.unique(distinct[is_shared].to_numpy(float)).tolist()
        else:
            numbers = np.sort(column.dropna().to_numpy(float))
            starts = numbers[:: len(numbers) // n_ranges + 1]
            # The next number too, so that a spike such as 0 ends its cell.
            spikes = np.unique(starts[1:][np.diff(starts) == 0])
            after = numbers.take(numbers.searchsorted(spikes, "right"), mode="clip")
            values = np.union1d(starts, after).tolist()
        rows, is_shared = cell_numbers(column, values), np.append(is_shared, True)[codes]
        return cls(values, rows, is_shared, is_number(column), bool(is_exact))

    @property
    def size(self) -> int:
        """The number of cells, with that for missing values."""
        return len(self.values) + 1

    @cached_property
    def counts(self) -> np.ndarray:
        """How many rows each cell has."""
        return np.bincount(self.rows[self.rows >= 0], minlength=self.size)

    @cached_property
    def coarse(self) -> "Cells":
        """The same rows with neighbouring numbers merged, so that a gap shows in single cells."""
        if not self.is_number or len(self.values) <= FEW_NUMBERS:
            return self
        sizes = self.counts[:-1]
        ranges = (sizes.cumsum() - sizes / 2) * FEW_NUMBERS // sizes.sum()
        _, firsts, merged = np.unique(ranges, return_index=True, return_inverse=True)
        values, rows = [self.values[at] for at in firsts], np.append(merged, len(firsts))[self.rows]
        return Cells(values, rows, self.is_shared, is_number=True, is_exact=False)

    @cached_property
    def kinds(self) -> tuple["Cells", np.ndarray]:
        """The rows as only missing, each spike, or anything else; and each cell's kind."""
        sizes = self.counts[:-1]
        is_spike = sizes >= max(_SPIKE * len(self.rows), _SPIKE_HEIGHT * np.median([*sizes, 0]))
        kinds = np.append(is_spike.cumsum() * is_spike, is_spike.sum() + 1)
        rows, is_shared = np.append(kinds, 0)[self.rows], np.ones(len(self.rows), bool)
        return Cells([*range(kinds[-1])], rows, is_shared, is_number=False, is_exact=True), kinds

    @cached_property
    def sides(self) -> Sides:
        """Single cells, all but the missing, and the numbers below or from each point."""
        sizes, cells = self.counts, np.arange(self.size)
        is_known, is_single = cells < len(self.values), sizes >= LEAST_EXPECTED
        if self.is_number and len(self.values) > FEW_NUMBERS:
            is_single &= ~is_known | (sizes >= _SPIKE * sizes.sum())
        singles = cells[is_single, None]
        whole = np.vstack([cells == singles, is_known])
        beside = np.zeros_like(whole)
        if not self.is_number:
            return Sides(whole, beside, beside, [])
        beside[:-1] = (abs(cells - singles) == 1) & is_known & is_known[singles]
        below = np.append(0, sizes[:-1].cumsum()) / max(sizes[:-1].sum(), 1)
        is_new = np.diff(np.floor(below[:-1] * _POINTS)) > 0
        points = cells[1:-1][is_new | (len(self.values) <= _POINTS), None]
        under, over = cells < points, (cells >= points) & is_known
        just_over = over & (below < below[points] + _RIM)
        just_under = under & (np.roll(below, -1) > below[points] - _RIM)
        middle = len(whole) + len(points)
        return Sides(
            np.vstack([whole, under, over]),
            np.vstack([beside, just_over, just_under]),
            np.vstack([np.zeros_like(whole), just_under, just_over]),
            [slice(len(whole), middle), slice(middle, None)],
        )


def cells_of(real: RealRows) -> Callable[[str], Cells]:
    """A function that cuts a column of primitive rows, one of each person, and each only once."""
    people = cache(lambda: real.one_row_each()[:_MOST_PEOPLE])
    return cache(lambda name: Cells.of(people()[name]))


def count_pairs(a: Cells, b: Cells, *, only_shared: bool = False) -> np.ndarray:
    """How many rows have each pair of cells."""
    is_counted = a.is_shared & b.is_shared if only_shared else (a.rows >= 0) & (b.rows >= 0)
    pairs = (a.rows * b.size + b.rows)[is_counted]
    return np.bincount(pairs, minlength=a.size * b.size).reshape(a.size, -1).astype(np.float32)


def expected_counts(counts: np.ndarray) -> np.ndarray:
    """How many rows would have each pair of cells, if the two columns were unrelated."""
    return np.outer(counts.sum(1), counts.sum(0) / max(counts.sum(), 1))


def may_have_gaps(counts: np.ndarray) -> bool:
    """A quick test: whether clearly more people are missed in nearly empty cells than by chance."""
    expected, by_chance = expected_counts(counts), (counts == 1).sum()
    missed = expected[counts <= _SELDOM_IN_A_RANGE * expected].sum()
    return bool(missed - by_chance > LEAST_EXPECTED / 2 + 2 * np.sqrt(by_chance))


def keeps_to_partners(a: Cells, b: Cells, counts: np.ndarray) -> bool:
    """Whether a further person would hardly bring a new pair of values, where chance often would.

    The people who are alone with their pair tell how often a new one comes (Good, 1953).
    """
    if not (a.is_exact and b.is_exact):
        return False
    unseen = expected_counts(counts)[counts == 0].sum()
    if unseen < max(_LEAST_UNSEEN * counts.sum(), 2 * LEAST_EXPECTED):
        return False
    # A measurement has the partners of the numbers beside it, and a code has its own.
    moved = [
        min(np.roll(by_value, step, axis=0)[by_value == 0].sum() for step in (1, 2)) / 2
        for side, by_value in [(a, counts[:-1]), (b, counts.T[:-1])]
        if side.is_number and len(side.values) > 2
    ]
    new_pairs = (counts == 1).sum() + 3  # since even none leaves some doubt
    return bool(new_pairs < _NEW_PAIRS * min(unseen, max(moved, default=unseen)))


def are_codes(a: Cells, b: Cells, *, only_shared: bool = False) -> bool:
    """Whether each value keeps to so few partners that most strangers' pairs would be new."""
    counts = count_pairs(a, b, only_shared=only_shared)
    known = counts[:-1, :-1]
    is_strict = expected_counts(known)[known == 0].sum() > 0.4 * known.sum()
    return bool(is_strict) and keeps_to_partners(a, b, counts)


def judge_pairs(a: Cells, b: Cells, *, only_shared: bool = False) -> np.ndarray:
    """Say of each pair of cells whether people have it as `USUAL`, `SELDOM` or `NEVER`.

    What too few have to be shown counts as never. `only_shared` looks for partners among the values
    that concealment will leave.
    """
    if (verdicts := _partners(a, b, only_shared)).any():
        return verdicts
    # A product's code may say whether there is a fee, though not how high that is.
    (a_kinds, of_a), (b_kinds, of_b) = a.kinds, b.kinds
    by_kinds = _partners(a_kinds, b, only_shared)[of_a], _partners(a, b_kinds, only_shared)[:, of_b]
    return np.max([_boxes(a, b, count_pairs(a, b)), *by_kinds], axis=0)


def _partners(a: Cells, b: Cells, only_shared: bool) -> np.ndarray:
    """If each value keeps to its partners, mark all other pairs."""
    counts = count_pairs(a, b, only_shared=only_shared)
    is_had = counts > 1
    is_judged = np.outer(is_had.any(axis=1), is_had.any(axis=0)) & keeps_to_partners(a, b, counts)
    return np.where(is_judged & ~is_had, NEVER, USUAL).astype(np.int8)


def _boxes(a: Cells, b: Cells, counts: np.ndarray) -> np.ndarray:
    """Mark the boxes that are nearly empty, though many people come right up to their edges.

    Without that, an edge would only be where the tail of a spread ends, at one person's value.
    """
    across, down = a.sides, b.sides
    a_sizes, b_shares = counts.sum(1), counts.sum(0) / max(counts.sum(), 1)

    def count(of_a: np.ndarray, of_b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How many people each box has, and how many it would if the columns were unrelated."""
        of_a, of_b = of_a.astype(np.float32), of_b.astype(np.float32)
        people = np.linalg.multi_dot([of_a, counts, of_b.T])
        return people, np.outer(of_a @ a_sizes, of_b @ b_shares)

    found, expected = count(across.cells, down.cells)
    has_range = np.logical_or.outer(across.linings.any(axis=1), down.linings.any(axis=1))
    most = np.where(has_range, _SELDOM_IN_A_RANGE, _SELDOM) * expected
    emptiness = np.where(expected >= LEAST_EXPECTED, most - found, 0)
    fullness = np.maximum(_LEAST_FULL, _SURE * np.sqrt(found + 1) / (expected + 1))
    for (on_rim, usual), (within, usual_within) in [
        (count(across.rims, down.cells), count(across.linings, down.cells)),
        (count(across.cells, down.rims), count(across.cells, down.linings)),
    ]:
        least = np.maximum(fullness, _SHARP * within / (usual_within + 1e-9)) * usual
        emptiness *= (usual == 0) | (on_rim >= least.clip(RARE_BELOW))

    def cells_in(scores: np.ndarray) -> np.ndarray:
        """The pairs of cells in the boxes that score above 0, and best among their choices."""
        for by_side, choices in (scores, across.choices), (scores.T, down.choices):
            for choice in choices:
                by_side[choice] *= by_side[choice] == by_side[choice].max(axis=0, initial=0)
        is_chosen = (scores > 0).astype(np.float32)
        return np.linalg.multi_dot([across.cells.T, is_chosen, down.cells]) > 0

    is_empty, is_seldom = cells_in(emptiness * (found == 0)), cells_in(emptiness)
    is_never = is_empty | (is_seldom & (counts[is_seldom].sum() < RARE_BELOW))
    return np.select([is_never, is_seldom], [NEVER, SELDOM], USUAL).astype(np.int8)
