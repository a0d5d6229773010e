"""The features of the learners that repair simulates, for all columns and for each subset."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import HistGradientBoostingRegressor
from torch import Tensor

from ...metrics.learners import Features, LabelRates
from .score import Curves

_MOST_GUESSED = 4  # cells whose membership a subset's learner is taken to work out


@dataclass(frozen=True)
class View:
    """What one learner sees: positions among the features, and among the protected ones."""

    name: str
    columns: Sequence[str]
    features: list[int]
    protected: list[int]
    is_linear: bool


class Views:
    """A learner that has all columns approaches the score itself, unless it is linear.

    A flexible one that has fewer approaches the score's mean given those. It is simulated as a
    linear learner of curves in what those columns say of the outcome and of the groups.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        protected: pd.DataFrame,
        subsets: Sequence[Sequence[str]],
        logit: Tensor,
        membership: Tensor,
    ) -> None:
        """`table` has the columns that the score may see."""
        self._device = logit.device
        self._plain, self._protected = Features(table), Features(protected)
        self.n_plain = n_features = len(self._plain.names)
        self.views = [self._view("all columns", [*table, *protected], [], is_linear=True)]
        self._guesses = []
        for subset in subsets:
            name = f"only {', '.join(subset)}"
            self.views.append(self._view(name, subset, [], is_linear=True))
            if seen := [column for column in table if column in subset]:
                self._guesses.append(guesses := _Guesses(table[seen], logit, membership))
                own = range(n_features, n_features := n_features + guesses.size)
                self.views.append(self._view(name, subset, own, is_linear=False))

    def features(self, table: pd.DataFrame) -> Tensor:
        plain = torch.tensor(self._plain(table), device=self._device)
        return torch.cat([plain, *(own(table) for own in self._guesses)], dim=1)

    def protected(self, table: pd.DataFrame) -> Tensor:
        return torch.tensor(self._protected(table), device=self._device)

    def _view(
        self, name: str, columns: Sequence[str], curves: Sequence[int], *, is_linear: bool
    ) -> View:
        plain, protected = (
            [at for at, (column, _) in enumerate(own.names) if column in columns]
            for own in (self._plain, self._protected)
        )
        return View(name, columns, [*plain, *curves], protected, is_linear)


class _Guesses:
    """Curves in what some columns alone say of the outcome and of the largest groups."""

    def __init__(self, table: pd.DataFrame, logit: Tensor, membership: Tensor) -> None:
        self._device, self._models = logit.device, []
        largest = membership[membership.sum(1).argsort(descending=True, stable=True)]
        for wanted in [logit.sigmoid(), *largest[:_MOST_GUESSED]]:
            rates = LabelRates(table, values := wanted.double().cpu().numpy())
            trees = HistGradientBoostingRegressor(
                learning_rate=0.3, max_iter=30, early_stopping=False
            )
            self._models.append((rates, trees.fit(rates.fitted, values)))
        self._curves = Curves(*self._guessed(table))
        self.size = self._curves.size + 1

    def __call__(self, table: pd.DataFrame) -> Tensor:
        logit, membership = self._guessed(table)
        return torch.cat([logit[:, None], self._curves.terms(logit, membership)], dim=1)

    def _guessed(self, table: pd.DataFrame) -> tuple[Tensor, Tensor]:
        found = np.array([trees.predict(rates(table)) for rates, trees in self._models], np.float32)
        guessed = torch.tensor(found, device=self._device)
        return guessed[0].logit(eps=3e-3), guessed[1:].clamp(min=0)
