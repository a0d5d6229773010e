"""Whether synthetic rows are closer to the training rows than other real people's rows are.

Each figure is the synthetic table's share less the held-out rows' share, so 0 is ideal. The
baseline matters: in a table of a few categories, most strangers equal some training row.
"""

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from ..learners import Features
from .estimate import Estimate

_NEAR = 0.05
_MAX_QUERIES = 5_000
_MAX_TRAINING_ROWS = 100_000


def copied_share(train: pd.DataFrame, table: pd.DataFrame) -> Estimate:
    """The share of rows that equal a training row."""
    hashes = (pd.util.hash_pandas_object(t, index=False) for t in (table, train))
    return Estimate.share(np.isin(*hashes).mean(), len(table))


class Nearness:
    """Counts rows that lie nearer a training row than all but 5% of the held-out rows do."""

    def __init__(self, train: pd.DataFrame, held_out: pd.DataFrame) -> None:
        self._features = Features(train)
        self._index = NearestNeighbors(n_neighbors=1, algorithm="brute")
        self._index.fit(self._points(train, _MAX_TRAINING_ROWS))
        distances = self._distances(held_out)
        self._radius = np.quantile(distances, _NEAR)
        self.baseline = self._share(distances)

    def share(self, table: pd.DataFrame) -> Estimate:
        return self._share(self._distances(table))

    def _share(self, distances: np.ndarray) -> Estimate:
        return Estimate.share(np.mean(distances <= self._radius), len(distances))

    def _distances(self, table: pd.DataFrame) -> np.ndarray:
        distances, _ = self._index.kneighbors(self._points(table, _MAX_QUERIES))
        return distances[:, 0].round(5)  # so that rounding errors do not break ties

    def _points(self, table: pd.DataFrame, most: int) -> np.ndarray:
        return self._features(table.sample(min(len(table), most), random_state=0)).astype(float)
