"""Two columns cut into cells, and the pairs of cells that real people never or seldom have.

A pair of cells is judged by how many people would have it if the two columns were unrelated. One
empty pair seldom proves much, so they are judged together: in boxes, such as "60 or over" with "any
answer", or all at once where each value keeps to a few partners, as a postcode does.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from .columns import as_builtin, is_number, positions
from .encoders import FEW_NUMBERS
from .rows import RARE_BELOW, RealRows

USUAL, SELDOM, NEVER = 0, 1, 2

_MOST_PEOPLE = 100_000
LEAST_EXPECTED = 15  # people; with fewer, a box could be empty by chance
_SELDOM = 0.05  # of the people who are expected in a box
_SPIKE = 0.05  # the share of rows by which one of many numbers is a side by itself
_POINTS = 300  # at most so many are tried as a threshold
_RIM = 0.02  # the share of a column's rows that lie just outside a box
_LEAST_FULL, _SHARP = 0.25, 24  # a rim has so much of what is expected, and so many times its box's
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
    def sides(self) -> tuple[np.ndarray, np.ndarray, list[slice]]:
        """The sets of cells that can be a box's side, each with its rim, as 0 and 1.

        They are single cells, all but the missing, and the numbers below or from some point. Of
        each slice of them, only one is the side of any one box.
        """
        sizes, cells = np.bincount(self.rows + 1, minlength=self.size + 1)[1:], np.arange(self.size)
        is_known, is_single = cells < len(self.values), sizes >= LEAST_EXPECTED
        if self.is_number and len(self.values) > FEW_NUMBERS:
            is_single &= ~is_known | (sizes >= _SPIKE * sizes.sum())
        sides = [*(cells == cell for cell in cells[is_single]), is_known]
        rims, choices = [np.zeros(self.size)] * len(sides), list[slice]()
        if self.is_number:
            for at, cell in enumerate(cells[is_single & is_known]):
                rims[at] = (abs(cells - cell) == 1) & is_known
            below = np.append(0, sizes[:-1].cumsum()) / max(sizes[:-1].sum(), 1)
            is_new = np.diff(np.floor(below[:-1] * _POINTS)) > 0
            points = cells[1:-1][is_new | (len(self.values) <= _POINTS), None]
            under, over = cells < points, (cells >= points) & is_known
            for tails, rim in [
                (under, over & (below < below[points] + _RIM)),
                (over, under & (np.roll(below, -1) > below[points] - _RIM)),
            ]:
                choices.append(slice(len(sides), len(sides) + len(tails)))
                sides, rims = [*sides, *tails], [*rims, *rim]
        return np.array(sides, np.float32), np.array(rims, np.float32), choices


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
    missed = expected[counts <= _SELDOM * expected].sum()
    return bool(missed - by_chance > LEAST_EXPECTED / 2 + 2 * np.sqrt(by_chance))


def keeps_to_partners(a: Cells, b: Cells, counts: np.ndarray) -> bool:
    """Whether a further person would hardly bring a new pair of values, where chance often would.

    The people who are alone with their pair tell how often a new one comes (Good, 1953).
    """
    if not (a.is_exact and b.is_exact):
        return False
    is_unseen = counts == 0
    unseen = expected_counts(counts)[is_unseen].sum()
    if unseen < max(_LEAST_UNSEEN * counts.sum(), 2 * LEAST_EXPECTED):
        return False
    # A measurement has the partners of the numbers beside it, and a code has its own.
    moved = [
        min(np.roll(counts[:-1, :-1], step, axis)[is_unseen[:-1, :-1]].sum() for step in (1, 2)) / 2
        for axis, side in enumerate([a, b])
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
    counts = count_pairs(a, b, only_shared=only_shared)
    if not keeps_to_partners(a, b, counts):
        return _boxes(a, b, count_pairs(a, b))
    is_had = counts > 1
    is_judged = np.outer(is_had.any(axis=1), is_had.any(axis=0))
    return np.where(is_judged & ~is_had, NEVER, USUAL).astype(np.int8)


def _boxes(a: Cells, b: Cells, counts: np.ndarray) -> np.ndarray:
    """Mark the boxes that are nearly empty, though many people come right up to their edges.

    Without that, an edge would only be where the tail of a spread ends, at one person's value.
    """
    (across, a_rims, a_choices), (down, b_rims, b_choices) = a.sides, b.sides
    a_sizes, b_shares = counts.sum(1), counts.sum(0) / max(counts.sum(), 1)

    def count(of_a: np.ndarray, of_b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.linalg.multi_dot([of_a, counts, of_b.T]), np.outer(
            of_a @ a_sizes, of_b @ b_shares
        )

    found, expected = count(across, down)
    emptiness = np.where(expected >= LEAST_EXPECTED, _SELDOM * expected - found, 0)
    fullness = np.maximum(_LEAST_FULL, _SHARP * (found + 1) / (expected + 1))
    for of_a, of_b, is_cut in [
        (a_rims, down, a_rims.sum(axis=1, keepdims=True) > 0),
        (across, b_rims, b_rims.sum(axis=1) > 0),
    ]:
        on_rim, usual = count(of_a, of_b)
        emptiness *= ~is_cut | (on_rim >= np.maximum(fullness * usual, RARE_BELOW))
    for scores, choices in (emptiness, a_choices), (emptiness.T, b_choices):
        for choice in choices:
            scores[choice] *= scores[choice] == scores[choice].max(axis=0, initial=0)
    is_seldom, is_empty = (
        np.linalg.multi_dot([across.T, is_box.astype(np.float32), down]) > 0
        for is_box in (emptiness > 0, (emptiness > 0) & (found == 0))
    )
    is_never = is_empty if counts[is_seldom].sum() >= RARE_BELOW else is_seldom
    return np.select([is_never, is_seldom], [NEVER, SELDOM], USUAL).astype(np.int8)
