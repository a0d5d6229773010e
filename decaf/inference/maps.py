"""Find pairs of columns that are coordinates, and divide their map into cells."""

import re
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.spatial import KDTree
from scipy.special import xlogy
from scipy.stats import rankdata

from ..schema.transforms import Numbers, Place, map_units, without

_FEWEST_ROWS, _FEWEST_VALUES = 300, 100
_PEOPLE_A_CELL, _FEWEST_IN_A_CELL, _MOST_CELLS = 30, 10, 300
_FITTED_ROWS, _SEARCHED_ROWS = 20_000, 5_000
_TIED = 0.05  # of the rows
_CLUSTERED = 0.5  # in nats: what one coordinate says of the other beyond its mean and spread
_NAMES = (
    re.compile(r"(?<![a-z])(lat|latitude)(?![a-z])"),
    re.compile(r"(?<![a-z])(lon|lng|long|longitude)(?![a-z])"),
)


def fit_places(pair: Sequence[str], numbers: Numbers, spikes: Sequence[list[float]]) -> list[Place]:
    from sklearn.cluster import KMeans  # slow to import, and few tables have a map

    points = _points(pair, numbers, spikes)[:_FITTED_ROWS]
    n_cells = min(len(points) // _PEOPLE_A_CELL, _MOST_CELLS, len(np.unique(points, axis=0)))
    scaled = points / map_units(points)
    search = KMeans(n_cells, max_iter=15, random_state=0).fit(scaled)
    kept = search.cluster_centers_[
        np.bincount(search.labels_, minlength=n_cells) >= _FEWEST_IN_A_CELL
    ]
    cells = KDTree(kept).query(scaled)[1]
    members = [points[cells == cell] for cell in range(len(kept))]
    middles = [np.median(own, axis=0).tolist() for own in members]
    spreads = np.array(
        [np.ptp(np.quantile(own, [0.1, 0.9], axis=0), axis=0) / 2.6 for own in members]
    )
    return [
        Place(name, spikes[axis], list(pair), middles, spreads[:, axis].tolist())
        for axis, name in enumerate(pair)
    ]


def find_maps(numbers: Numbers, spikes: dict[str, list[float]]) -> list[tuple[str, str]]:
    """Pairs that are named as coordinates, or whose points gather in scattered clusters."""
    some = {name: without(own[:_SEARCHED_ROWS], spikes[name]) for name, own in numbers.items()}
    names = [
        name
        for name, own in some.items()
        if np.isfinite(own).sum() >= _FEWEST_ROWS and len(np.unique(own)) >= _FEWEST_VALUES
    ]
    pairs: list[tuple[str, str]] = []
    for (i, a), (j, b) in combinations(enumerate(names), 2):
        is_named = _are_named(a, b) or _are_named(b, a)
        if not (is_named or j == i + 1) or any(a in pair or b in pair for pair in pairs):
            continue
        points = _points((a, b), some, [[], []])
        if len(points) >= _FEWEST_ROWS and (is_named or _are_clustered(points)):
            pairs.append((a, b))
    return pairs


def _are_named(latitude: str, longitude: str) -> bool:
    words = [
        re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(name)).lower() for name in (latitude, longitude)
    ]
    stems = [pattern.subn("", word) for pattern, word in zip(_NAMES, words, strict=True)]
    return stems[0] == stems[1] and stems[0][1] == 1


def _are_clustered(points: np.ndarray) -> bool:
    """In both directions, since a curve is a function in one of them."""
    n_cells = int(np.clip(np.sqrt(len(points) / 5), 8, 32))

    def cells(values: np.ndarray) -> np.ndarray:
        return ((rankdata(values) - 1) * n_cells / len(values)).astype(int)

    def beyond_the_mean(given: np.ndarray, values: np.ndarray) -> float:
        rows = cells(given)
        sizes = np.bincount(rows).clip(1)
        residual = values - (np.bincount(rows, values) / sizes)[rows]
        residual /= np.sqrt(np.bincount(rows, residual**2) / sizes)[rows] + 1e-12
        shares = np.bincount(rows * n_cells + cells(residual), minlength=n_cells**2) / len(rows)
        joint = shares.reshape(n_cells, -1)
        entropies = [-xlogy(own, own).sum() for own in (joint.sum(0), joint.sum(1), joint)]
        return entropies[0] + entropies[1] - entropies[2] - (n_cells - 1) ** 2 / 2 / len(rows)

    x, y = points.T
    if np.mean(x == y) > _TIED:  # a `Residual` keeps those exactly
        return False
    return beyond_the_mean(x, y) > _CLUSTERED and beyond_the_mean(y, x) > _CLUSTERED


def _points(pair: Sequence[str], numbers: Numbers, spikes: Sequence[list[float]]) -> np.ndarray:
    points = np.column_stack(
        [without(numbers[n], own) for n, own in zip(pair, spikes, strict=True)]
    )
    return points[np.isfinite(points).all(axis=1)]
