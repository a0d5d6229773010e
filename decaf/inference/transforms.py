"""Choose the transforms that make each column of numbers easier to learn."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ..graph import Edge
from ..schema.columns import common_step, entropy, is_number
from ..schema.encoders import FEW_NUMBERS
from ..schema.rows import RealRows
from ..schema.scales import DAY, Scale
from ..schema.transforms import (
    MIN_ROWS,
    Calendar,
    Numbers,
    Place,
    Residual,
    Transform,
    as_numbers,
    favours_hours,
    find_spikes,
    logarithms,
    map_units,
    without,
)
from .regression import ForwardSelection

_SAMPLE_ROWS = 20_000

# Residuals.
_MOST_ANCHORS = 6
_SEARCHED_ROWS = 5_000
# In nats a row: how much less uncertain the residual must be than the column itself.
_WORTH, _WORTH_FOR_ORDER = 0.3, 0.15
_TIED, _WORTH_FOR_TIES = 0.03, -0.3  # of the rows, beyond chance; ties are kept at some cost
_SIMPLER_BY = 0.05
_QUANTILES = np.linspace(0.01, 0.99, 25)

# Maps.
_FEWEST_POINTS, _FEWEST_VALUES = 300, 100
_PEOPLE_A_CELL, _FEWEST_IN_A_CELL, _MOST_CELLS = 30, 10, 300
_FITTED_ROWS, _MAP_ROWS = 20_000, 5_000
_EQUAL_COORDINATES = 0.05  # of the rows
_CLUSTERED = 0.5  # in nats: what one coordinate says of the other beyond its mean and spread
_NAMES = (
    re.compile(r"(?<![a-z])(lat|latitude)(?![a-z])"),
    re.compile(r"(?<![a-z])(lon|lng|long|longitude)(?![a-z])"),
)


class TransformSearch:
    """Chooses each column's transforms, from a sample of the rows."""

    def __init__(
        self,
        real: RealRows,
        scales: Mapping[str, Scale],
        plain: Collection[str | None],
        apart: Sequence[set[str]] = (),
        with_maps: bool = True,
    ) -> None:
        """
        Args:
            real: Primitive rows.
            plain: Columns that get no shape, since they have a role or are computed.
            apart: Sets of columns that no shape may join.
        """
        order = np.random.default_rng(0).permutation(len(real.table))[:_SAMPLE_ROWS]
        self._scales, self._apart, rows = scales, apart, real.table.iloc[order]
        self._with_maps = with_maps
        self._is_first = ~pd.Series(real.people[order]).duplicated().to_numpy()
        self._numbers = {
            n: as_numbers(column, scales.get(n)) for n, column in rows.items() if is_number(column)
        }
        self._instants = {name for name, scale in scales.items() if scale.is_instant}
        self._spikes = {
            name: find_spikes(values)
            for name, values in self._numbers.items()
            if name not in plain and len(pd.unique(values)) > FEW_NUMBERS
        }

    @cached_property
    def maps(self) -> list[tuple[str, str]]:
        """The pairs of columns that are coordinates."""
        free = self._of_people([name for name in self._spikes if name not in self._instants])
        return [pair for pair in find_maps(free, self._spikes) if self._may_join(pair)]

    def transforms(
        self, parents: Mapping[str, Sequence[str]], orders: Sequence[Edge]
    ) -> list[Transform]:
        """The transforms of all columns.

        Each reads only parents of its column. `parents` lists the columns in causal order.
        """
        places: dict[str, Transform] = {}
        for pair in self.maps if self._with_maps else []:
            for first, second in pair, pair[::-1]:
                # The cell settles the second coordinate, so it must have seen all of its parents.
                if set(parents[second]) - set(parents[first]) == {first}:
                    spikes = self._spikes[first], self._spikes[second]
                    fitted = fit_places((first, second), self._of_people(pair), spikes)
                    places |= {place.name: place for place in fitted}
        found: list[Transform] = []
        for name in filter(self._spikes.__contains__, parents):
            found += [places[name]] if name in places else self._of(name, parents[name], orders)
        return found

    def _of(self, name: str, parents: Sequence[str], orders: Sequence[Edge]) -> list[Transform]:
        anchors = [n for n in parents if n in self._numbers and self._may_join([n, name])]
        ordered = [n for n in anchors if (n, name) in orders or (name, n) in orders]
        candidate = self._residuals.best(name, anchors, ordered) if anchors else None
        if candidate and not self._may_join([name, *candidate.anchors]):
            candidate = None
        calendar = None
        if name in self._instants and self._scales[name].calendar in (None, "day"):
            calendar = Calendar.fit(name, self._numbers[name], self._spikes[name])
        if candidate and calendar:
            candidate = replace(candidate, by_day=calendar.has_time and self._lasts_days(candidate))
            calendar = replace(calendar, has_weekday=False, has_time=candidate.by_day)
        is_useful = calendar and (calendar.parts or len(calendar.open_days) < 7)
        return [
            transform for transform in (candidate, calendar if is_useful else None) if transform
        ]

    def _lasts_days(self, candidate: Residual) -> bool:
        """Whether the time of day goes by the clock, and not by the time since the anchor."""
        residual = candidate.split(self._numbers)[candidate.residual]
        residual = residual[np.isfinite(residual)]
        is_gap = candidate.weights == [1] and candidate.anchors[0] in self._instants
        is_long = np.median(abs(residual)) > DAY / 2 and np.mean(residual % DAY == 0) < 0.5
        return bool(is_gap and is_long and favours_hours(self._numbers[candidate.name]))

    def _of_people(self, names: Sequence[str]) -> Numbers:
        """A row of each, or one person's home would become a cell of the map."""
        return {name: self._numbers[name][self._is_first] for name in names}

    def _may_join(self, names: Sequence[str]) -> bool:
        return not any(ignored <= {*names} for ignored in self._apart)

    @cached_property
    def _residuals(self) -> "_ResidualSearch":
        return _ResidualSearch(self._numbers, self._instants, self._spikes)


class _ResidualSearch:
    def __init__(
        self, numbers: Numbers, instants: set[str], spikes: Mapping[str, list[float]]
    ) -> None:
        """The rows are in random order. `instants` are the columns that are dates or timestamps."""
        self._numbers = {name: values[:_SEARCHED_ROWS] for name, values in numbers.items()}
        self._names, self._instants, self._spikes = list(numbers), instants, spikes
        terms = without(np.column_stack(list(self._numbers.values())), [])
        self._sums, self._products = ForwardSelection(terms), ForwardSelection(logarithms(terms))

    def best(self, name: str, parents: Sequence[str], ordered: Sequence[str]) -> Residual | None:
        """Of those that are worth their part. `ordered` parents are always over it, or under."""
        values = without(self._numbers[name], self._spikes[name])
        if np.isfinite(values).sum() < MIN_ROWS or not parents:
            return None
        tied = [other for other in parents if _are_tied(values, self._numbers[other])]
        ordered = [*ordered, *tied]
        step, best, most = common_step(np.unique(values[np.isfinite(values)])), None, 0.0
        for candidate in self._candidates(name, values, parents, ordered):
            anchor, worth = candidate.anchors[0], _WORTH
            if candidate.weights == [1] and anchor in ordered:
                worth = _WORTH_FOR_TIES if anchor in tied else _WORTH_FOR_ORDER
            lead = self._gain(candidate, values, step) - worth
            if lead > most + _SIMPLER_BY * (best is not None):
                best, most = candidate, lead
        return best

    def _candidates(
        self, name: str, values: np.ndarray, parents: Sequence[str], ordered: Sequence[str]
    ) -> Iterator[Residual]:
        """The simplest first."""
        spikes, is_instant = self._spikes[name], name in self._instants
        for anchor in ordered:
            for is_product in (False, True)[: 2 - is_instant]:
                yield Residual(name, spikes, [anchor], [1.0], is_product)
        allowed = np.isin(np.arange(len(self._names)), [self._names.index(n) for n in parents])
        fits = {False: self._sums.fit(values, allowed, _MOST_ANCHORS)}
        if not is_instant:
            allowed &= [other not in self._instants for other in self._names]
            fits[True] = self._products.fit(logarithms(values), allowed, _MOST_ANCHORS)
        for is_product, fit in fits.items():
            if fit:
                anchors = [self._names[at] for at in fit.terms]
                fitted = Residual(name, spikes, anchors, fit.weights.tolist(), is_product)
                yield replace(fitted, anchors=anchors[:1], weights=[1.0])
                yield replace(fitted, weights=fit.weights.round().tolist())
                yield fitted

    def _gain(self, candidate: Residual, values: np.ndarray, step: float) -> float:
        residual = candidate.split(self._numbers)[candidate.residual]
        applies = np.isfinite(residual)
        if applies.sum() < MIN_ROWS:
            return 0
        finest = step or values[applies].std() * 1e-6
        if candidate.is_product:
            size = np.log(values[applies]).mean()
            left = _entropy(residual[applies], finest / np.exp(size)) + size
        else:
            left = _entropy(residual[applies], finest)
        return (
            (_entropy(values[applies], finest) - left) * applies.sum() / np.isfinite(values).sum()
        )


def _are_tied(values: np.ndarray, others: np.ndarray) -> bool:
    return bool(np.mean(values == others) > _TIED + 3 * np.mean(values == np.roll(others, 1)))


def _entropy(values: np.ndarray, finest: float) -> float:
    """From the spacings of quantiles (Vasicek, 1976), of which none counts as under `finest`."""
    spacings = np.diff(np.quantile(values, _QUANTILES)) * (len(_QUANTILES) - 1)
    return float(np.log(np.maximum(spacings, finest) + 1e-300).mean())


def fit_places(pair: Sequence[str], numbers: Numbers, spikes: Sequence[list[float]]) -> list[Place]:
    """Cluster a map's points into cells that many people share, and return both coordinates."""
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
    middles = [np.median(cell_points, axis=0).tolist() for cell_points in members]
    spreads = np.array(
        [
            np.ptp(np.quantile(cell_points, [0.1, 0.9], axis=0), axis=0) / 2.6
            for cell_points in members
        ]
    )
    return [
        Place(name, spikes[axis], list(pair), middles, spreads[:, axis].tolist())
        for axis, name in enumerate(pair)
    ]


def find_maps(numbers: Numbers, spikes: dict[str, list[float]]) -> list[tuple[str, str]]:
    """Pairs that are named as coordinates, or whose points gather in scattered clusters."""
    some = {name: without(values[:_MAP_ROWS], spikes[name]) for name, values in numbers.items()}
    names = [
        name
        for name, values in some.items()
        if np.isfinite(values).sum() >= _FEWEST_POINTS and len(np.unique(values)) >= _FEWEST_VALUES
    ]
    pairs: list[tuple[str, str]] = []
    for (i, a), (j, b) in combinations(enumerate(names), 2):
        is_named = _are_named(a, b) or _are_named(b, a)
        if not (is_named or j == i + 1) or any(a in pair or b in pair for pair in pairs):
            continue
        points = _points((a, b), some, [[], []])
        if len(points) >= _FEWEST_POINTS and (is_named or _are_clustered(points)):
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
        return ((pd.Series(values).rank().to_numpy() - 1) * n_cells / len(values)).astype(int)

    def beyond_the_mean(given: np.ndarray, values: np.ndarray) -> float:
        rows = cells(given)
        sizes = np.bincount(rows).clip(1)
        residual = values - (np.bincount(rows, values) / sizes)[rows]
        residual /= np.sqrt(np.bincount(rows, residual**2) / sizes)[rows] + 1e-12
        columns = cells(residual)
        shared = entropy(rows) + entropy(columns) - entropy(rows * n_cells + columns)
        return shared - (n_cells - 1) ** 2 / 2 / len(rows)

    x, y = points.T
    if np.mean(x == y) > _EQUAL_COORDINATES:  # a `Residual` keeps those exactly
        return False
    return beyond_the_mean(x, y) > _CLUSTERED and beyond_the_mean(y, x) > _CLUSTERED


def _points(pair: Sequence[str], numbers: Numbers, spikes: Sequence[list[float]]) -> np.ndarray:
    points = np.column_stack(
        [without(numbers[n], apart) for n, apart in zip(pair, spikes, strict=True)]
    )
    return points[np.isfinite(points).all(axis=1)]
