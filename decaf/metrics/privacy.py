"""Whether synthetic rows are closer to the training rows than other real people's rows are.

Held-out rows are the baseline of every figure. That matters: in a table of a few categories, most
strangers equal some training row.
"""

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

from .estimate import Estimate
from .learners import Features

_NEAR = 0.05
MAX_QUERIES = 5_000
_MAX_INDEXED_ROWS = 100_000
_CHUNK_QUERIES = 48


def copied_share(train: pd.DataFrame, table: pd.DataFrame) -> Estimate:
    """The share of rows that equal a training row."""
    both = pd.concat([table, train], ignore_index=True)  # so that 7 and 7.0 hash alike
    hashes = pd.util.hash_pandas_object(both, index=False).to_numpy()
    return Estimate.share(np.isin(hashes[: len(table)], hashes[len(table) :]).mean(), len(table))


def membership_advantage(
    train: pd.DataFrame, held_out: pd.DataFrame, table: pd.DataFrame
) -> Estimate:
    """How well nearness to a synthetic row tells training rows from held-out ones: AUROC less 0.5.

    This is the attack of Chen et al. (2020) on a generator's output alone.
    """
    index = _Index(Features(train), table)
    members, strangers = index.distances(train), index.distances(held_out)
    pairs = len(members) * len(strangers)
    error = np.sqrt((len(members) + len(strangers) + 1) / 12 / pairs)
    return Estimate.normal(mannwhitneyu(strangers, members).statistic / pairs - 0.5, error)


class Nearness:
    """Counts rows that lie nearer a training row than all but 5% of the held-out rows do."""

    def __init__(self, train: pd.DataFrame, held_out: pd.DataFrame) -> None:
        self._index = _Index(Features(train), train)
        distances = self._index.distances(held_out)
        self._radius = np.quantile(distances, _NEAR)
        self.baseline = self._share(distances)

    def share(self, table: pd.DataFrame) -> Estimate:
        return self._share(self._index.distances(table))

    def _share(self, distances: np.ndarray) -> Estimate:
        return Estimate.share(np.mean(distances <= self._radius), len(distances))


class _Index:
    """Exhaustive search. On few columns, scikit-learn's takes twice as long."""

    def __init__(self, features: Features, table: pd.DataFrame) -> None:
        self._features = features
        self._rows = self._points(table, _MAX_INDEXED_ROWS)
        # A query and a 1, times these, give its squared distances less a constant.
        self._terms = np.vstack([-2 * self._rows.T, np.square(self._rows).sum(axis=1)])

    def distances(self, table: pd.DataFrame) -> np.ndarray:
        points = self._points(table, MAX_QUERIES)
        queries = np.column_stack([points, np.ones(len(points))])
        chunks = np.array_split(queries, len(queries) // _CHUNK_QUERIES + 1)
        nearest = np.concatenate([(chunk @ self._terms).argmin(axis=1) for chunk in chunks])
        distances = np.linalg.norm(points - self._rows[nearest], axis=1)
        return distances.round(5)  # so that rounding errors do not break ties

    def _points(self, table: pd.DataFrame, most: int) -> np.ndarray:
        return self._features(table.sample(min(len(table), most), random_state=0)).astype(float)
