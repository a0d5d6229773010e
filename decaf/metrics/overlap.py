"""Weights that compare groups only where their explanatory values overlap."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from .features import Features

_MIN_SHARE = 0.03  # a smaller group would shrink the overlap to the few places where it occurs


class Overlap:
    """Overlap weights (Li and Li, 2019), which give all groups one mix of explanatory values."""

    def __init__(
        self, explanatory: pd.DataFrame, groups: pd.Series, weights: np.ndarray | None = None
    ) -> None:
        weights = np.ones(len(groups)) if weights is None else weights / weights.mean()
        self._columns, self._features = explanatory.columns, Features(explanatory)
        self._model = LogisticRegression(max_iter=500, tol=1e-3)
        self._model.fit(self._features(explanatory), groups, weights)
        self.groups = pd.Index(self._model.classes_)
        shares = np.bincount(self.groups.get_indexer(groups), weights) / len(groups)
        self._large = shares >= min(_MIN_SHARE, np.sort(shares)[-2])

    def by_group(self, table: pd.DataFrame) -> np.ndarray:
        """The weight each row would have in each of `groups`, shape (groups, rows)."""
        probabilities = self._model.predict_proba(self._features(table[self._columns])).T.clip(1e-6)
        overlap = 1 / (1 / probabilities[self._large]).sum(axis=0)
        return (overlap / probabilities).clip(max=1 / _MIN_SHARE**2)

    def __call__(self, table: pd.DataFrame, groups: pd.Series) -> np.ndarray:
        """Each row's weight in its own group."""
        return self.by_group(table)[self.groups.get_indexer(groups), np.arange(len(table))]
