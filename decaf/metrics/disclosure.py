"""Attacks that look for real people among the nearest synthetic rows.

Held-out rows are the control of every figure. That matters: in a table of a few categories, most
strangers equal some training row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from scipy.stats import mannwhitneyu

from ..schema.columns import is_number
from ..schema.rows import RealRows
from .estimate import Estimate
from .features import Features, sparse_differences, usual_values

_NEAR = 0.05
MAX_QUERIES = 5_000
_MAX_INDEXED_ROWS = 100_000
_MAX_TREE_FEATURES, _MAX_TREE_NUMBERS = 24, 8
_MAX_EXACT_FEATURES, _SKETCHED, _BLOCK_ROWS, _MEASURED = 600, 192, 2_000, 3
_QUERY_ROWS = 128
_DENSE = 0.04  # the share of rows from which a feature is quicker in a dense product
_ROUNDING = 1e-4  # of a squared length; a thousand times single precision's error


def copied_share(train: pd.DataFrame, table: pd.DataFrame) -> Estimate:
    """Return the share of rows that equal a training row."""
    both = pd.concat([table, train], ignore_index=True)  # so that 7 and 7.0 hash alike
    hashes = pd.util.hash_pandas_object(both, index=False).to_numpy()
    return Estimate.share(np.isin(hashes[: len(table)], hashes[len(table) :]).mean(), len(table))


def membership_advantage(
    train: pd.DataFrame, held_out: pd.DataFrame, table: pd.DataFrame
) -> Estimate:
    """How well nearness to a synthetic row tells training rows from held-out ones: AUROC less 0.5.

    This is the attack of Chen et al. (2020) on a generator's output alone.
    """
    index = NearestRows(Features(train), table)
    members, strangers = index.distances(train), index.distances(held_out)
    pairs = len(members) * len(strangers)
    error = np.sqrt((len(members) + len(strangers) + 1) / 12 / pairs)
    return Estimate.normal(mannwhitneyu(strangers, members).statistic / pairs - 0.5, error)


class Nearness:
    """Counts rows that lie nearer a training row than all but 5% of the held-out rows do."""

    def __init__(self, train: pd.DataFrame, held_out: pd.DataFrame) -> None:
        self._index = NearestRows(Features(train), train)
        distances = self._index.distances(held_out)
        self._radius = np.quantile(distances, _NEAR)
        self.baseline = self._share(distances)

    def share(self, table: pd.DataFrame) -> Estimate:
        """Return the share of a table's rows that are so near."""
        return self._share(self._index.distances(table))

    def _share(self, distances: np.ndarray) -> Estimate:
        return Estimate.share(np.mean(distances <= self._radius), len(distances))


class NearestRows:
    """Finds the distance from any row to the nearest row of one table.

    The search is exact, but for a very wide table. There a random projection picks a few likely
    rows, which keeps a near copy near.
    """

    def __init__(self, features: Features, table: pd.DataFrame) -> None:
        self._features = features
        self._rows = _some(table, _MAX_INDEXED_ROWS) if len(table) > _MAX_INDEXED_ROWS else table
        values = [value for _, value in features.names]
        if len(values) > _MAX_EXACT_FEATURES:
            self._sketch = np.random.default_rng(0).standard_normal((len(values), _SKETCHED), "f4")
            self._blocks = [features(rows) @ self._sketch for rows in _blocks(self._rows)]
            self._search = self._by_sketch
        elif len(values) <= _MAX_TREE_FEATURES and values.count(None) <= _MAX_TREE_NUMBERS:
            # Far quicker, but only in few dimensions.
            self._tree = KDTree(features(self._rows), 24, compact_nodes=False, balanced_tree=False)
            self._search = self._by_tree
        else:
            self._products = _Products(features(self._rows))
            self._search = self._by_products

    def distances(self, table: pd.DataFrame) -> np.ndarray:
        """Return the distances of a sample of the rows, rounded so that ties stay ties."""
        return self._search(self._features(_some(table, MAX_QUERIES))).round(5)

    def _by_tree(self, points: np.ndarray) -> np.ndarray:
        return self._tree.query(points)[0]

    def _by_products(self, points: np.ndarray) -> np.ndarray:
        """Search in single precision, and again in double where rounding could have misled."""
        squares = self._products.least_squares(points)
        if (is_close := (squares > 0) & (squares < _ROUNDING * (1 + _squares(points)))).any():
            squares[is_close] = self._products.least_squares(points[is_close].astype(float))
        return np.sqrt(squares)

    def _by_sketch(self, points: np.ndarray) -> np.ndarray:
        sketched, rows, scores = points @ self._sketch, [], []
        for number, block in enumerate(self._blocks):
            closeness = sketched @ block.T
            closeness -= (block**2).sum(axis=1) / 2
            best = closeness.argmax(axis=1)
            rows.append(number * _BLOCK_ROWS + best)
            scores.append(closeness[np.arange(len(best)), best])
        likeliest = np.take_along_axis(np.array(rows), np.argsort(scores, axis=0)[-_MEASURED:], 0)
        found = [_squares(points - self._features(self._rows.iloc[at])) for at in likeliest]
        return np.sqrt(np.min(found, axis=0))


class _Products:
    """Finds a point's nearest row as that with the largest p·r - |r|²/2.

    Most features are indicators that seldom differ from their usual value. With that taken off
    they are sparse, and add to few of the products.
    """

    def __init__(self, rows: np.ndarray) -> None:
        self._usual = usual_values(rows)
        self._rows = sparse_differences(rows, self._usual)
        n_rows, n_features = rows.shape
        self._is_dense = np.bincount(self._rows.indices, minlength=n_features) > _DENSE * n_rows
        self._sparse = self._rows[:, ~self._is_dense].T.tocsr()
        self._dense = self._rows[:, self._is_dense].T.toarray(order="C")
        self._half_squares = self._rows.astype(float).power(2).sum(axis=1) / 2

    def least_squares(self, points: np.ndarray) -> np.ndarray:
        """Return each point's least squared distance. The search has the points' precision."""
        points, nearest = points - self._usual, []
        left = np.column_stack([points[:, self._is_dense], np.ones(len(points), points.dtype)])
        right = np.vstack([self._dense, -self._half_squares], dtype=points.dtype)
        sparse_left = csr_array(points[:, ~self._is_dense])
        for start in range(0, len(points), _QUERY_ROWS):
            closeness = left[start : start + _QUERY_ROWS] @ right
            more = sparse_left[start : start + _QUERY_ROWS] @ self._sparse
            for row, (first, last) in zip(closeness, pairwise(more.indptr), strict=True):
                np.add.at(row, more.indices[first:last], more.data[first:last].astype(row.dtype))
                nearest.append(row.argmax())
        return _squares(points - self._rows[nearest].toarray())


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows, dtype=float)


def _some(table: pd.DataFrame, most: int) -> pd.DataFrame:
    return table.sample(min(len(table), most), random_state=0)


def _blocks(table: pd.DataFrame) -> list[pd.DataFrame]:
    return [table[start : start + _BLOCK_ROWS] for start in range(0, len(table), _BLOCK_ROWS)]


_MAX_COLUMNS, _MAX_PEOPLE, _MAX_ROWS = 24, 1_500, 30_000  # a distance and a row each fit 15 bits
_CHUNK_PEOPLE = 16
_APART = 1_000  # the distance between two categories, and between the least and greatest number
_CLOSE = 25  # a number guessed within this is right


@dataclass(frozen=True)
class Inference:
    """How often the attack guesses one column right."""

    name: str
    of_training: Estimate
    of_held_out: Estimate
    n_training: int


def inferences(
    train: RealRows, held_out: RealRows, table: pd.DataFrame, first: Sequence[str] = ()
) -> list[Inference]:
    """Guess each column of real people from the table's row that is nearest in the others.

    This is the attack of Giomi et al. (2023). It also works on held-out people, as any good table
    teaches what is true in general, so only the difference is a leak. Of a wide table, the `first`
    columns are tried, and then the most varied.
    """
    commonest = train.table.apply(lambda c: c.value_counts(normalize=True, dropna=False).max())
    varied = commonest[commonest < 1].sort_values(kind="stable").index
    names = list(dict.fromkeys([*first, *varied]))[:_MAX_COLUMNS]
    members, strangers = (side.one_row_each()[:_MAX_PEOPLE] for side in (train, held_out))
    drawn = _some(table, _MAX_ROWS)
    rows = pd.concat([members[names], strangers[names], drawn[names]], ignore_index=True)
    people, made = np.split(_positions(rows), [len(members) + len(strangers)], axis=1)
    is_category = np.array([not is_number(rows[name]) for name in names], bool)
    chunks = np.array_split(people, -(-people.shape[1] // _CHUNK_PEOPLE), axis=1)
    is_right = np.hstack([_guesses(chunk, made, is_category) for chunk in chunks])

    n_training, n_held_out = len(members), len(strangers)
    return [
        Inference(
            name,
            of_training=Estimate.share(guesses[:n_training].mean(), n_training),
            of_held_out=Estimate.share(guesses[n_training:].mean(), n_held_out),
            n_training=n_training,
        )
        for name, guesses in zip(names, is_right, strict=True)
    ]


def _positions(rows: pd.DataFrame) -> np.ndarray:
    """Shape (columns, rows): a category's code, or a number's rank, with missing far from all."""
    columns = [
        (column.rank(pct=True) * _APART).fillna(-_APART).to_numpy(float)
        if is_number(column)
        else pd.factorize(column)[0] % 2**15
        for _, column in rows.items()
    ]
    return np.array(columns).astype(np.int16)


def _guesses(people: np.ndarray, made: np.ndarray, is_category: np.ndarray) -> np.ndarray:
    """Return whether the row that is nearest in the other columns is right: (columns, people)."""
    n_unequal = np.zeros((people.shape[1], made.shape[1]), np.uint8)
    for known, column in zip(people[is_category], made[is_category], strict=True):
        n_unequal += (known[:, None] != column).view(np.uint8)
    totals, most = n_unequal * np.int16(_APART), np.full(made.shape[1], _APART, np.int16)
    gaps = np.empty_like(totals)
    for known, column in zip(people[~is_category], made[~is_category], strict=True):
        np.abs(np.subtract(known[:, None], column, out=gaps), out=gaps)
        totals += np.minimum(gaps, most, out=gaps)

    # No one column adds more than `_APART`, so only these rows can be nearest without it.
    places = np.flatnonzero(totals <= totals.min(axis=1, keepdims=True) + _APART)
    starts = places.searchsorted(np.arange(len(totals)) * made.shape[1])
    n_near, rows = np.diff(starts, append=len(places)), places % made.shape[1]
    gaps = abs(people.repeat(n_near, axis=1) - made.take(rows, axis=1))
    distances = np.minimum(gaps, np.where(is_category, 1, _APART).astype(np.int16)[:, None])
    distances[is_category] *= _APART
    # One number sorts by the distance in the other columns, then by the row, and has the verdict.
    keys = (totals.ravel()[places] - distances).astype(np.int32) << 16 | rows.astype(np.int32) << 1
    return np.minimum.reduceat(keys | (distances <= _CLOSE), starts, axis=1) & 1 == 1
