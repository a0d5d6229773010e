"""Scores and independence tests on a table of small integer codes."""

from collections.abc import Iterable
from math import lgamma, log, prod

import numpy as np
from scipy.special import chdtrc, gammaln


class Contingency:
    """Contingency tables of one data set, with scores cached by family."""

    def __init__(self, codes: np.ndarray) -> None:
        self.n_rows, self.n_columns = codes.shape
        self._columns = np.ascontiguousarray(codes.T, np.int32)
        self._sizes = (codes.max(axis=0) + 1).tolist()
        self._scores: dict[tuple[int, frozenset[int]], float] = {}

    def score(self, child: int, parents: Iterable[int]) -> float:
        """Of one family: the mean of its BIC and its BDeu score, with a prior of one row.

        BIC alone gives up weak edges among rare values, and BDeu alone chases near copies.
        """
        key = (child, frozenset(parents))
        if key not in self._scores:
            table = self._table(key[1], child)
            strata, size = prod(self._sizes[parent] for parent in key[1]), self._sizes[child]
            fit = self._fit(table.ravel(), strata * size) - self._fit(table.sum(axis=1), strata)
            self._scores[key] = (fit - min(strata, 10**100) * (size - 1) * log(self.n_rows) / 2) / 2
        return self._scores[key]

    def nearest(self, n_columns: int) -> np.ndarray:
        """Which pairs of columns are among the most closely linked so many, for either of them."""
        starts = np.cumsum([0, *self._sizes])
        indicators = np.zeros((starts[-1], self.n_rows), np.float32)
        np.put_along_axis(indicators, self._columns + starts[:-1, None], 1, axis=0)
        counts = indicators @ indicators.T
        expected = np.outer(counts.diagonal(), counts.diagonal()).clip(1) / self.n_rows
        terms = (counts - expected) ** 2 / expected
        pearson = np.add.reduceat(np.add.reduceat(terms, starts[:-1]), starts[:-1], axis=1)
        freedom = np.outer(np.diff(starts) - 1, np.diff(starts) - 1).clip(1)
        strengths = (pearson - freedom) / np.sqrt(freedom)
        np.fill_diagonal(strengths, -np.inf)
        is_near = (-strengths).argsort(axis=1, kind="stable").argsort(axis=1) < n_columns
        return is_near | is_near.T

    def p_value(self, x: int, y: int, given: Iterable[int]) -> float:
        """Pearson's test that x and y are independent given other columns.

        Degrees of freedom count only the values that occur in each stratum.
        """
        table = self._table(given, x, y)
        by_x, by_y = table.sum(axis=2), table.sum(axis=1)
        totals = by_x.sum(axis=1).clip(1)
        expected = by_x[:, :, None] * by_y[:, None, :] / totals[:, None, None]
        statistic = ((table - expected) ** 2 / np.where(expected > 0, expected, 1)).sum()
        free_x, free_y = ((np.count_nonzero(by, axis=1) - 1).clip(0) for by in (by_x, by_y))
        freedom = free_x @ free_y
        return float(chdtrc(freedom, statistic)) if freedom else 1.0

    def _fit(self, counts: np.ndarray, n_cells: int) -> float:
        """What some counts add to the log-likelihood, and to the Dirichlet evidence."""
        seen, prior = counts[counts > 0], 1 / min(n_cells, 10**100)
        return float(
            (seen * np.log(seen) + gammaln(seen + prior)).sum() - len(seen) * lgamma(prior)
        )

    def _table(self, given: Iterable[int], *columns: int) -> np.ndarray:
        """Contingency of shape (strata of `given`, *sizes of `columns`)."""
        cell, strata = np.zeros(self.n_rows, dtype=np.int32), 1
        for column in sorted(given):
            cell *= self._sizes[column]
            cell += self._columns[column]
            strata *= self._sizes[column]
            if strata > self.n_rows:  # most strata are empty: number the others afresh
                seen, cell[:] = np.unique(cell, return_inverse=True)
                strata = len(seen)
        for column in columns:
            cell *= self._sizes[column]
            cell += self._columns[column]
        shape = (strata, *(self._sizes[column] for column in columns))
        return np.bincount(cell, minlength=prod(shape)).reshape(shape)
