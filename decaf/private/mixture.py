"""One distribution that agrees with all the noisy tables, as far as their noise asks.

It is a mixture of components in each of which the columns are independent (as in Liu, Vietri and
Wu, 2021). A component lies in one stratum, which is a level of the target.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .curator import Counts

_COMPONENTS = 256  # in each stratum
_RATE, _SPREAD = 0.1, 0.3
_STIFFNESS = 0.2  # against components straying from their columns' own shares
_NO_LEVEL = -30.0  # the logit of padding


@dataclass(frozen=True)
class Table:
    """Rows by the levels of one or two columns, after their stratum unless they are `pooled`."""

    columns: tuple[int, ...]
    rows: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, columns: tuple[int, ...], counts: Counts, sizes: Sequence[int]) -> "Table":
        rows = counts.array.reshape(-1, *(sizes[column] for column in columns))
        return cls(columns, rows, np.full(rows.shape, counts.scale**2))


class Mixture:
    def __init__(self, margins: Sequence[np.ndarray], seed: int = 0) -> None:
        """Each margin estimates a column's rows, with shape (strata, levels)."""
        self.sizes, self.n_strata = [own.shape[1] for own in margins], len(margins[0])
        self.n_rows = float(np.mean([own.sum() for own in margins]))
        # A last column, of one level, pairs with any column that is counted alone.
        start = torch.full((len(margins) + 1, self.n_strata, max(self.sizes), 1), _NO_LEVEL)
        start[-1, :, 0] = 0
        for column, own in enumerate(margins):
            start[column, :, : own.shape[1], 0] = torch.tensor(own + 1e-4 * self.n_rows).log()
        random = torch.Generator().manual_seed(seed)
        shape = *start.shape[:-1], _COMPONENTS
        self._start, self._shifts = start, _SPREAD * torch.randn(shape, generator=random)
        self._strata = torch.tensor(np.mean([own.sum(1) for own in margins], 0) + 1).float().log()

    def fit(self, tables: Sequence[Table], steps: int) -> None:
        width, parameters = max(self.sizes), [self._shifts, self._strata]
        rows, weights = torch.zeros(2, len(tables), self.n_strata, width, width)
        for at, table in enumerate(tables):
            cells = at, *(slice(size) for size in np.atleast_3d(table.rows).shape)
            rows[cells] = torch.tensor(np.atleast_3d(table.rows))
            weights[cells] = torch.tensor(np.atleast_3d(1 / table.variances))
        is_pooled = torch.tensor([len(own.rows) == 1 for own in tables])[:, None, None, None]
        pairs = [(*own.columns, len(self.sizes))[:2] for own in tables]
        optimiser = torch.optim.Adam(
            [own.requires_grad_() for own in parameters], lr=_RATE, fused=True
        )
        with torch.enable_grad():
            for step in range(steps):
                optimiser.param_groups[0]["lr"] = _RATE * min(1, 3 * (1 - step / steps))
                made = self._tables(pairs)
                made = torch.where(is_pooled, made.sum(1, keepdim=True), made)
                loss = (weights * (made - rows) ** 2).sum() / 2
                loss += _STIFFNESS * (self._shifts**2).mean(3).sum()
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()

    @torch.no_grad()
    def expected(self, pairs: Sequence[tuple[int, int]]) -> list[np.ndarray]:
        """For each pair, rows of shape (strata, its first's levels, its second's)."""
        made = (
            own for at in range(0, len(pairs), 500) for own in self._tables(pairs[at : at + 500])
        )
        return [
            own[:, : self.sizes[a], : self.sizes[b]].double().numpy()
            for own, (a, b) in zip(made, pairs, strict=True)
        ]

    @torch.no_grad()
    def sample(self, n_rows: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Each row's stratum, and its levels with shape (columns, rows)."""
        shares = self._strata.softmax(0).repeat_interleave(_COMPONENTS).double().numpy()
        components = spread_evenly(np.zeros(n_rows, int), shares[None], random)
        odds = self._probabilities().transpose(2, 3).flatten(1, 2).double().numpy()
        levels = [spread_evenly(components, own, random) for own in odds[:-1]]
        return components // _COMPONENTS, np.array(levels)

    def _probabilities(self) -> Tensor:
        return (self._start + self._shifts).softmax(2)

    def _tables(self, pairs: Sequence[tuple[int, ...]]) -> Tensor:
        probabilities = self._probabilities()
        first, second = (probabilities.index_select(0, own) for own in torch.tensor(pairs).T)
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
