"""Whether synthetic rows are closer to the training rows than other real people's rows are.

Held-out rows are the baseline of every figure. That matters: in a table of a few categories, most
strangers equal some training row.
"""

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu
from sklearn.neighbors import NearestNeighbors

from .estimate import Estimate
from .learners import Features

_NEAR = 0.05
MAX_QUERIES = 5_000
_MAX_INDEXED_ROWS = 100_000
_MAX_TREE_FEATURES, _MAX_TREE_NUMBERS = 24, 8
_MAX_EXACT_FEATURES, _SKETCHED, _BLOCK_ROWS, _MEASURED = 600, 192, 2_000, 3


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
    """Distances to a table's nearest row."""

    def __init__(self, features: Features, table: pd.DataFrame) -> None:
        self._features, values = features, [value for _, value in features.names]
        self._rows, self._sketch = _some(table, _MAX_INDEXED_ROWS), None
        if len(values) > _MAX_EXACT_FEATURES:
            self._sketch = np.random.default_rng(0).standard_normal((len(values), _SKETCHED), "f4")
            self._blocks = [features(rows) @ self._sketch for rows in _blocks(self._rows)]
            return
        # Both searches are exact. A tree is many times quicker, but only in few dimensions.
        is_narrow = len(values) <= _MAX_TREE_FEATURES and values.count(None) <= _MAX_TREE_NUMBERS
        self._index = NearestNeighbors(n_neighbors=1, algorithm="kd_tree" if is_narrow else "brute")
        self._index.fit(features(self._rows).astype(float))

    def distances(self, table: pd.DataFrame) -> np.ndarray:
        points = self._features(_some(table, MAX_QUERIES))
        if self._sketch is None:
            distances = self._index.kneighbors(points.astype(float))[0][:, 0]
        else:
            distances = self._by_sketch(points, points @ self._sketch)
        return distances.round(5)  # so that rounding errors do not break ties

    def _by_sketch(self, points: np.ndarray, sketched: np.ndarray) -> np.ndarray:
        """A random projection keeps a near copy near. The likeliest are then measured exactly."""
        rows, scores = [], []
        for number, block in enumerate(self._blocks):
            closeness = sketched @ block.T
            closeness -= (block**2).sum(axis=1) / 2
            best = closeness.argmax(axis=1)
            rows.append(number * _BLOCK_ROWS + best)
            scores.append(closeness[np.arange(len(best)), best])
        likeliest = np.take_along_axis(np.array(rows), np.argsort(scores, axis=0)[-_MEASURED:], 0)
        found = (points - self._features(self._rows.iloc[own]) for own in likeliest)
        return np.sqrt(
            np.min([np.einsum("ij,ij->i", own, own) for own in found], axis=0), dtype=float
        )


def _some(table: pd.DataFrame, most: int) -> pd.DataFrame:
    return table.sample(min(len(table), most), random_state=0)


def _blocks(table: pd.DataFrame) -> list[pd.DataFrame]:
    return [table[start : start + _BLOCK_ROWS] for start in range(0, len(table), _BLOCK_ROWS)]
