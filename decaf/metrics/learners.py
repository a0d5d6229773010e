"""The models that downstream teams are likely to train, and the features they would build."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from ..table.columns import as_text, is_number

_MAX_INDICATORS = 60

LEARNERS: dict[str, Callable[[int], BaseEstimator]] = {
    "trees": lambda seed: HistGradientBoostingClassifier(random_state=seed),
    "mlp": lambda seed: MLPClassifier((100,), early_stopping=True, random_state=seed),
    "linear": lambda seed: LogisticRegression(max_iter=1000),
}


class Features:
    """Numbers standardised and all else one-hot, as fitted on one table.

    A missing number is the mean plus an indicator. Rare and unseen categories are all zeros.
    """

    def __init__(self, table: pd.DataFrame) -> None:
        self._numbers = [name for name in table if is_number(table[name])]
        numbers = table[self._numbers].astype(float)
        self._mean, self._spread = numbers.mean(), numbers.std().replace(0, 1)
        self._gappy = [name for name in self._numbers if table[name].hasnans]
        self._categories = {
            name: as_text(table[name]).value_counts().index[:_MAX_INDICATORS].sort_values()
            for name in table
            if name not in self._numbers
        }

    def __call__(self, table: pd.DataFrame) -> np.ndarray:
        """Shape (rows, features)."""
        numbers = ((table[self._numbers].astype(float) - self._mean) / self._spread).fillna(0)
        indicators = [
            common.get_indexer(as_text(table[name]))[:, None] == np.arange(len(common))
            for name, common in self._categories.items()
        ]
        parts = [numbers.to_numpy(float), table[self._gappy].isna().to_numpy(bool), *indicators]
        return np.hstack(parts, dtype=np.float32)
