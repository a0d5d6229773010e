"""Scores and independence tests on a table of small integer codes."""

from collections.abc import Iterable
from math import log, prod

import numpy as np
from scipy.special import chdtrc, xlogy


class Contingency:
    """Contingency tables of one data set, with scores cached by family."""

    def __init__(self, codes: np.ndarray) -> None:
        self.n_rows, self.n_columns = codes.shape
        self._columns = np.ascontiguousarray(codes.T, np.int32)
        self._sizes = (codes.max(axis=0) + 1).tolist()
        self._scores: dict[tuple[int, frozenset[int]], float] = {}

    def score(self, child: int, parents: Iterable[int]) -> float:
        """BIC of one family: its log-likelihood less log(rows) / 2 for each free parameter."""
        key = (child, frozenset(parents))
        if key not in self._scores:
            table = self._table(key[1], child)
            totals = table.sum(axis=1)
            likelihood = xlogy(table, table).sum() - xlogy(totals, totals).sum()
            parameters = prod(self._sizes[parent] for parent in key[1]) * (self._sizes[child] - 1)
            self._scores[key] = float(likelihood - parameters * log(self.n_rows) / 2)
        return self._scores[key]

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
