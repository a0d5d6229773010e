"""The noisy counts of one table, and a distribution that agrees with them.

All else is made from these, and so is as private as they are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..generator.optimiser import Adam
from .curator import Counts, Read
from .domain import Domain

_COMPONENTS = 256  # in each stratum
_RATE, _SPREAD = 0.1, 0.3
_STIFFNESS = 0.2  # against components straying from their columns' own shares
_NO_LEVEL = -30.0  # the logit of padding

_SURE, _LIKELY = 4, 2  # standard deviations
_USUAL_SHIFT = 0.5  # by how much of its size a cell's rows may well differ between strata


@dataclass(frozen=True)
class Marginal:
    """Rows by the levels of one or two columns, after their stratum unless they are `pooled`."""

    columns: tuple[int, ...]
    rows: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, columns: tuple[int, ...], counts: Counts, sizes: Sequence[int]) -> "Marginal":
        """Noisy counts, reshaped by the columns' numbers of levels."""
        rows = counts.array.reshape(-1, *(sizes[column] for column in columns))
        return cls(columns, rows, np.full(rows.shape, counts.scale**2))


class Mixture:
    """One distribution that agrees with all the noisy tables, as far as their noise asks.

    It is a mixture of components in each of which the columns are independent (as in Liu, Vietri
    and Wu, 2021). A component lies in one stratum, which is a level of the target.
    """

    def __init__(self, margins: Sequence[np.ndarray], seed: int = 0) -> None:
        """Each margin estimates a column's rows, with shape (strata, levels)."""
        self.sizes, self.n_strata = [margin.shape[1] for margin in margins], len(margins[0])
        self.n_rows = float(np.mean([margin.sum() for margin in margins]))
        # A last column, of one level, pairs with any column that is counted alone.
        start = torch.full((len(margins) + 1, self.n_strata, max(self.sizes), 1), _NO_LEVEL)
        start[-1, :, 0] = 0
        for column, margin in enumerate(margins):
            start[column, :, : margin.shape[1], 0] = torch.tensor(margin + 1e-4 * self.n_rows).log()
        random = torch.Generator().manual_seed(seed)
        shape = *start.shape[:-1], _COMPONENTS
        self._start, self._shifts = start, _SPREAD * torch.randn(shape, generator=random)
        self._strata = (
            torch.tensor(np.mean([margin.sum(1) for margin in margins], 0) + 1).float().log()
        )

    def fit(self, tables: Sequence[Marginal], steps: int) -> None:
        """Move towards these tables, by least squares weighted by their noise."""
        width, parameters = max(self.sizes), [self._shifts, self._strata]
        rows, weights = torch.zeros(2, len(tables), self.n_strata, width, width)
        for at, table in enumerate(tables):
            cells = at, *(slice(size) for size in np.atleast_3d(table.rows).shape)
            rows[cells] = torch.tensor(np.atleast_3d(table.rows))
            weights[cells] = torch.tensor(np.atleast_3d(1 / table.variances))
        is_pooled = torch.tensor([len(marginal.rows) == 1 for marginal in tables])[
            :, None, None, None
        ]
        pairs = [(*marginal.columns, len(self.sizes))[:2] for marginal in tables]
        optimiser = Adam([each.requires_grad_() for each in parameters], _RATE)
        with torch.enable_grad():
            for step in range(steps):
                optimiser.rate = _RATE * min(1, 3 * (1 - step / steps))
                made = self._tables(pairs)
                made = torch.where(is_pooled, made.sum(1, keepdim=True), made)
                loss = (weights * (made - rows) ** 2).sum() / 2
                loss += _STIFFNESS * (self._shifts**2).mean(3).sum()
                optimiser.descend(loss)

    @torch.no_grad()
    def expected(self, pairs: Sequence[tuple[int, int]]) -> list[np.ndarray]:
        """For each pair, rows of shape (strata, its first's levels, its second's)."""
        made = (
            table
            for at in range(0, len(pairs), 500)
            for table in self._tables(pairs[at : at + 500])
        )
        return [
            table[:, : self.sizes[a], : self.sizes[b]].double().numpy()
            for table, (a, b) in zip(made, pairs, strict=True)
        ]

    @torch.no_grad()
    def sample(self, n_rows: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Each row's stratum, and its levels with shape (columns, rows)."""
        shares = self._strata.softmax(0).repeat_interleave(_COMPONENTS).double().numpy()
        components = spread_evenly(np.zeros(n_rows, int), shares[None], random)
        odds = self._probabilities().transpose(2, 3).flatten(1, 2).double().numpy()
        levels = [spread_evenly(components, column_odds, random) for column_odds in odds[:-1]]
        return components // _COMPONENTS, np.array(levels)

    def _probabilities(self) -> Tensor:
        return (self._start + self._shifts).softmax(2)

    def _tables(self, pairs: Sequence[tuple[int, ...]]) -> Tensor:
        probabilities = self._probabilities()
        first, second = (probabilities.index_select(0, side) for side in torch.tensor(pairs).T)
        rows = self._strata.softmax(0) * self.n_rows / _COMPONENTS
        return first @ second.transpose(2, 3) * rows[:, None, None]


def spread_evenly(given: np.ndarray, odds: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A draw for each row from `odds[given]`. Like rows get their shares to within one row."""
    order = np.lexsort([random.random(len(given)), given])
    sizes = np.bincount(given, minlength=len(odds))
    ranks = np.empty(len(given))
    ranks[order] = np.arange(len(given)) - (sizes.cumsum() - sizes)[given[order]]
    places = (ranks + random.random(len(odds))[given]) / sizes[given]
    bounds = odds.cumsum(1) / odds.sum(1, keepdims=True) + np.arange(len(odds))[:, None]
    return bounds.ravel().searchsorted(given + places, side="right") - given * odds.shape[1]


@dataclass(frozen=True)
class PairCounts:
    """Rows by stratum, unless it is pooled, and by the levels of two columns."""

    columns: tuple[int, int]
    counts: Counts


@dataclass(frozen=True)
class Calibration:
    """Rows by stratum and group, and by where two linear scores put them.

    Attributes:
        weights: For each score and column, what each of the column's cells adds.
        edges: For each score, between its bands.
    """

    group_column: int
    weights: list[list[list[float]]]
    edges: list[list[float]]
    counts: Counts


@dataclass(frozen=True)
class Measurements:
    """All the noisy answers about one table.

    Attributes:
        people: In the source.
        left_out: The share of the rows that are past their person's `rows_per_person`.
        share: Of the people, how many were admitted; under 1 only for a very large source.
        strata: For each of the target's cells, the stratum that all tables count it in.
        columns: For each column, rows by stratum and cell.
        levels: For each column, the level that each of its cells counts as in a pair.
        checks: Pairs that no row is made from, so that the audit can test with them.
    """

    people: int
    rows_per_person: int
    left_out: float
    share: float
    domains: list[Domain]
    target: int | None
    strata: list[int]
    columns: list[Counts]
    levels: list[list[int]] = field(default_factory=list)
    pairs: list[PairCounts] = field(default_factory=list)
    calibrations: list[Calibration] = field(default_factory=list)
    checks: list[PairCounts] = field(default_factory=list)
    reads: list[Read] = field(default_factory=list)

    @property
    def n_strata(self) -> int:
        """Into how many strata the target's values are merged."""
        return max(self.strata) + 1

    @property
    def sizes(self) -> list[int]:
        """Each column's number of levels."""
        return [max(levels) + 1 for levels in self.levels]

    @cached_property
    def admitted_rows(self) -> float:
        """About how many rows were counted: a weighted mean of the columns' totals."""
        weights = [1 / len(counts.values) / counts.scale**2 for counts in self.columns]
        return max(
            float(np.average([sum(counts.values) for counts in self.columns], weights=weights)), 1
        )

    @property
    def rows(self) -> int:
        """About how many rows the source has, with no person's past `rows_per_person`."""
        return round(self.admitted_rows / self.share)

    def strata_of(self, cells: Sequence[np.ndarray]) -> np.ndarray:
        """Each row's stratum, given its cells by column."""
        if self.target is None:
            return np.zeros(len(cells[0]), int)
        return np.take(self.strata, cells[self.target])

    def counted(self, column: int) -> np.ndarray:
        """A column's noisy counts, with shape (strata, cells)."""
        counts = self.columns[column].array
        if column == self.target:
            return counts * (np.arange(self.n_strata)[:, None] == self.strata)
        return counts.reshape(self.n_strata, -1)

    def estimated(self, column: int) -> np.ndarray:
        """A column's counts with none under 0, and none in a cell that noise alone may fill."""
        counts, scale = self.counted(column), self.columns[column].scale
        totals = counts.sum(0)
        is_there = _is_there(self.domains[column], totals / scale / len(counts) ** 0.5)
        totals[is_there] = _with_total(totals[is_there], self.admitted_rows)
        totals *= is_there
        if column == self.target:
            return totals * (np.arange(self.n_strata)[:, None] == self.strata)
        strata = _shares(_with_total(counts.sum(1), self.admitted_rows))[:, None]
        spread = (_USUAL_SHIFT * totals) ** 2
        shifts = spread / (spread + scale**2) * (counts - strata * counts.sum(0))
        return _shares((strata * totals + shifts).clip(0) + 1e-9) * totals

    def by_level(self, column: int, rows: np.ndarray) -> np.ndarray:
        """Add a column's rows by cell up into rows by level."""
        return rows @ np.eye(self.sizes[column])[self.levels[column]]

    @property
    def tables(self) -> list[Marginal]:
        """The marginals that a mixture is fitted to: each column's, and each counted pair's."""
        alone = [
            Marginal(
                (column,),
                self.by_level(column, self.counted(column)),
                self.by_level(column, np.full((self.n_strata, len(levels)), counts.scale**2)),
            )
            for column, (levels, counts) in enumerate(zip(self.levels, self.columns, strict=True))
        ]
        return alone + [Marginal.of(pair.columns, pair.counts, self.sizes) for pair in self.pairs]

    def mixture(self) -> Mixture:
        """A mixture that is not yet fitted, so its columns are independent in each stratum."""
        return Mixture([self.by_level(at, self.estimated(at)) for at in range(len(self.domains))])

    def draw(self, mixture: Mixture, n_rows: int, random: np.random.Generator) -> list[np.ndarray]:
        """Cells by column: the mixture gives a row its levels, and the columns' counts the rest."""
        strata, levels = mixture.sample(n_rows, random)
        cells = []
        for at, size in enumerate(self.sizes):
            rows = self.estimated(at)
            rows = rows + 1e-6 * rows.sum(0) + 1e-15
            odds = rows[:, None] * (np.arange(size)[:, None] == self.levels[at])
            given = strata * size + levels[at]
            cells.append(spread_evenly(given, odds.reshape(-1, rows.shape[1]), random))
        return cells


def _is_there(domain: Domain, scores: np.ndarray) -> np.ndarray:
    """Which cells have rows, given their counts in standard deviations of the noise."""
    is_there = (np.arange(len(scores)) < len(domain.values)) | (scores > _SURE)
    ranges = slice(len(domain.values), domain.missing)
    # Noise may have added a range at either end, which this second count then fails to confirm.
    is_likely = scores[ranges] > _LIKELY
    is_there[ranges] = (
        np.maximum.accumulate(is_likely) & np.maximum.accumulate(is_likely[::-1])[::-1]
    )
    is_there[domain.lost] |= not is_there.any()
    return is_there


def _shares(rows: np.ndarray) -> np.ndarray:
    return rows / rows.sum(0).clip(1e-12)


def _with_total(counts: np.ndarray, total: float) -> np.ndarray:
    """The nearest counts that are none under 0 and have this total."""
    ranked = np.sort(counts)[::-1]
    return (counts - ((ranked.cumsum() - total) / np.arange(1, len(counts) + 1)).max()).clip(0)
