"""The noisy counts of one table, and a distribution that agrees with them.

All else is made from these, and so is as private as they are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..generator.optimiser import Adam
from .curator import Counts, Read
from .domain import Domain

_COMPONENTS, _SPREAD = 256, 0.3
_RATE, _BETAS = 0.2, (0.85, 0.85)  # a short memory, since the first gradients dwarf the later ones
_TILT_RATE = 0.1  # of `_RATE`, since a tilt moves every component at once
_SHIFT_COST, _TILT_COST, _LEANING_COST = 5, 1, 100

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
    and Wu, 2021). Within stratum s of the target, component k and levels x have the chance

        p(k, x | s)  ∝  exp(leaning[s, k]) * prod_j q[k](x_j) * exp(tilt[s](x_j))

    where q[k] is each column's own shares, shifted. Without leanings, the target's log-odds are a
    sum over the columns. Leanings are costly, so columns act together on the target only where the
    counts show it, and not wherever there is noise.
    """

    def __init__(self, margins: Sequence[np.ndarray], seed: int = 0) -> None:
        """Each margin estimates a column's rows, with shape (strata, levels)."""
        sizes = [margin.shape[1] for margin in margins]
        self._n_rows = float(np.mean([margin.sum() for margin in margins]))
        # All columns' levels lie along one axis.
        self._spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]))]
        self._columns = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
        rows = torch.tensor(np.hstack(margins) + 1e-4 * self._n_rows).float()[..., None]
        self._start, random = rows.sum(0).log(), torch.Generator().manual_seed(seed)
        self._shifts = _SPREAD * torch.randn(sum(sizes), _COMPONENTS, generator=random)
        self._leanings = torch.zeros(len(rows), _COMPONENTS)
        self._strata = (rows.sum((1, 2)) / rows.sum()).log()
        self._tilts = ((rows / rows.sum(0)).log() - self._strata[:, None, None]) / _TILT_RATE

    def fit(self, tables: Sequence[Marginal], steps: int) -> None:
        """Move towards these tables, by least squares weighted by their noise."""
        # As `_tables` has them, and then a stratum for the pooled ones.
        shape = len(self._strata) + 1, len(self._columns), len(self._columns) + 1
        sums, precisions = np.zeros((2, *shape), np.float32)
        for table in tables:
            strata = slice(-1, None) if len(table.rows) == 1 else slice(-1)
            spans = [self._spans[at] for at in table.columns]
            cells: Any = strata, spans[0], spans[1] if spans[1:] else -1
            sums[cells] += table.rows / table.variances
            precisions[cells] += 1 / table.variances
        rows, weights = torch.tensor(sums / precisions.clip(1e-30)), torch.tensor(precisions)
        parameters = [self._shifts, self._tilts, self._leanings, self._strata]
        optimiser = Adam([each.requires_grad_() for each in parameters], _RATE, _BETAS)
        with torch.enable_grad():
            for step in range(steps):
                optimiser.rate = _RATE * min(1, (step + 1) / 10, 3 * (1 - step / steps))
                made = self._tables()
                errors = torch.cat([made, made.sum(0, keepdim=True)]) - rows
                cost = _SHIFT_COST * self._shifts.square().mean(1).sum()
                cost += _TILT_COST * (_TILT_RATE * self._tilts).square().sum()
                cost += _LEANING_COST * self._leanings.square().mean(1).sum()
                optimiser.descend((weights * errors.square()).sum() / 2 + cost)

    @torch.no_grad()
    def expected(self, pairs: Sequence[tuple[int, int]]) -> list[np.ndarray]:
        """For each pair, rows of shape (strata, its first's levels, its second's)."""
        made = self._tables().double().numpy()
        return [made[:, self._spans[a], self._spans[b]] for a, b in pairs]

    @torch.no_grad()
    def sample(self, n_rows: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Each row's stratum, and its levels with shape (columns, rows)."""
        shares, chances = (each.double().numpy() for each in self._components())
        components = spread_evenly(np.zeros(n_rows, int), shares.reshape(1, -1), random)
        odds = np.hstack(list(chances)).T
        levels = [spread_evenly(components, odds[:, span], random) for span in self._spans]
        return components // _COMPONENTS, np.array(levels)

    def _components(self) -> tuple[Tensor, Tensor]:
        """Their shares (strata, components), and their chances (strata, levels, components)."""

        def by_column(odds: Tensor) -> Tensor:
            totals = torch.zeros(len(odds), len(self._spans), _COMPONENTS)
            return totals.index_add(1, self._columns, odds)

        shifted = (self._start + self._shifts).exp()[None]
        tilted = shifted * (_TILT_RATE * self._tilts).exp()
        totals = by_column(tilted)
        logits = (totals / by_column(shifted)).log().sum(1) + self._leanings
        shares = logits.softmax(1) * self._strata.softmax(0)[:, None]
        return shares, tilted / totals.index_select(1, self._columns)

    def _tables(self) -> Tensor:
        """Rows by stratum and by every two levels. A last entry has each level alone."""
        shares, chances = self._components()
        rows = chances * (self._n_rows * shares[:, None])
        return torch.cat([rows @ chances.transpose(1, 2), rows.sum(2, keepdim=True)], 2)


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
        links: Likewise, but these are the pairs that the rows will have most wrong.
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
    links: list[PairCounts] = field(default_factory=list)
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

    def levels_in(self, table: pd.DataFrame) -> dict[int, np.ndarray]:
        """Each row's level, by the place of each counted column that a primitive table has."""
        return {
            at: np.take(self.levels[at], domain.encode(domain.plain(table[domain.name])))
            for at, domain in enumerate(self.domains)
            if domain.name in table
        }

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
