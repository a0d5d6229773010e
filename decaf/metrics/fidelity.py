"""How far a table's columns, and pairs of columns, are from the real ones.

A distance is the total variation between shares, with numbers cut at deciles and rare categories
pooled, less what two samples of these sizes would show by chance. So 0 is ideal at any size,
and chance can take a distance below it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

from ..schema.columns import is_number, places_among, text_counts
from ..schema.rows import RealRows
from ..schema.scales import Scale
from .estimate import Estimate
from .utility import auroc_estimate

_MAX_CATEGORIES = 30
_UNSEEN = _MAX_CATEGORIES + 1  # the cell of a value that no table is expected to have
_CELLS = _UNSEEN + 1
_MAX_ROWS = 100_000
PAIRED_ROWS, _PAIRED_CELLS = 30_000, 2_000_000  # a narrow table's pairs may have more rows
_ROWS_FOR_SPREAD = 2_000
_MAX_ROW_PAIRS = 50_000
_COUNTED_TOGETHER = 16  # columns, whose pairs of cells must fit 16 bits
_CODE_ROWS = 10


@dataclass(frozen=True)
class Link:
    """How strongly two columns go together in one table, and how much of that the other lacks.

    Strength is the share of rows that would have to change to make the columns independent.
    """

    names: tuple[str, str]
    strength: float
    lacking: Estimate
    is_real: bool  # or else the table has it, and the real rows lack it


class Codes:
    """Numbers a column's commonest values from 1, whatever their type: a postcode is a code too.

    A blank is 0, and any other value has the last code.
    """

    def __init__(self, column: pd.Series, most: int, least_share: float = 0) -> None:
        self._is_number = is_number(column)
        counts = (
            column.astype(float).value_counts() if self._is_number else text_counts(column.dropna())
        )
        self.common = counts.index[counts >= max(_CODE_ROWS, least_share * len(column))][:most]
        self.size = len(self.common) + 2

    def __call__(self, column: pd.Series) -> np.ndarray:
        """Return each row's code."""
        if self._is_number:
            places = self.common.get_indexer(column.astype(float))
        else:
            places = places_among(self.common, column)
        return np.where(column.isna(), 0, places % (self.size - 1) + 1)


def some_rows(real: RealRows) -> RealRows:
    """Draw at most `PAIRED_ROWS` rows, and the same ones of any table that is as long."""
    rows = np.random.default_rng(0).permutation(len(real.table))[:PAIRED_ROWS]
    return RealRows(real.table.iloc[rows], real.people[rows])


class Comparison:
    """A table beside the real one, with both cut into the same cells."""

    def __init__(
        self, real: RealRows, made: RealRows, rare_below: int = 1, *, by_person: bool = False
    ) -> None:
        """Links leave out the real rows whose category fewer than `rare_below` people have.

        A table that was drawn `by_person`, and not row by row, has more chance in every figure.
        """
        self._by_person = by_person
        drawn = [pd.Series(range(len(side.table))) for side in (real, made)]
        drawn = [
            rows.sample(min(len(rows), _MAX_ROWS), random_state=0).to_numpy() for rows in drawn
        ]
        self._names = list(real.table)
        self._people = real.people[drawn[0]], made.people[drawn[1]]
        self._sides = [np.empty((len(self._names), len(rows)), np.uint8) for rows in drawn]
        self.noise = np.sqrt(1 / len(drawn[0]) + 1 / len(drawn[1]))
        for at, name in enumerate(self._names):
            real_cells, made_cells = _cells(real.table[name], made.table[name])
            if rare_below > 1 and not is_number(real.table[name]):
                real_cells[real.support([name]) < rare_below] = _UNSEEN
            self._sides[0][at], self._sides[1][at] = real_cells[drawn[0]], made_cells[drawn[1]]

    def worst_shape(self) -> tuple[str, Estimate]:
        """The column that is furthest off, and its distance."""
        sizes, shapes = [side.shape[1] for side in self._sides], {}
        effective = np.transpose([self._column_sizes(side) for side in (0, 1)])
        for name, ns, *sides in zip(self._names, effective, *self._sides, strict=True):
            real, made = (np.bincount(cells, minlength=_CELLS) / len(cells) for cells in sides)
            influence = np.sign(made - real) / 2
            variance = sum(influence[cells].var() / n for cells, n in zip(sides, ns, strict=True))
            distance = _distance(real, made, sizes, np.sqrt((1 / ns).sum()))
            shapes[name] = Estimate.normal(float(distance), np.sqrt(variance))
        return max(shapes, key=shapes.__getitem__), Estimate.largest(shapes.values())

    def _column_sizes(self, side: int) -> np.ndarray:
        """For each column, how many rows of a side count."""
        cells = self._sides[side]
        if not self._by_person:
            return np.full(len(cells), cells.shape[1])
        shares = np.array([np.bincount(column, minlength=_CELLS) for column in cells])
        return _Repeats(cells, self._people[side]).effective_sizes(None, shares / cells.shape[1])

    def pairs(self) -> Estimate:
        """The mean distance over all pairs of columns.

        A generator must not learn what a few people's many rows show by chance, so here chance
        counts people. Single columns it can match exactly.
        """
        n_columns = len(self._names)
        if n_columns < 2:
            return Estimate(0.0, 0.0, 0.0)
        most = max(PAIRED_ROWS, _PAIRED_CELLS // n_columns)
        sides = [side[:, :most] for side in self._sides]
        repeats = [
            _Repeats(side, people[:most]) for side, people in zip(sides, self._people, strict=True)
        ]
        sizes = [side.shape[1] for side in sides]
        some = [side[:, :_ROWS_FOR_SPREAD].astype(int) for side in sides]
        total, influences = 0.0, [np.zeros(cells.shape[1]) for cells in some]
        for first, counts in enumerate(zip(*map(_joint_counts, sides), strict=True)):
            shares = [n.reshape(len(n), -1) / size for n, size in zip(counts, sizes, strict=True)]
            effective = map(_Repeats.effective_sizes, repeats, [first] * 2, shares)
            noise = np.sqrt(sum(1 / size for size in effective))
            total += _distance(shares[0], shares[1], sizes, noise).sum()
            signs = np.sign(shares[1] - shares[0]) / 2
            for influence, cells in zip(influences, some, strict=True):
                joint = cells[first] * _CELLS + cells[first + 1 :]
                influence += np.take_along_axis(signs, joint, 1).sum(0)
        if self._by_person:
            sizes = [self._column_sizes(side).min() for side in (0, 1)]
        variance = sum(rows.var() / size for rows, size in zip(influences, sizes, strict=True))
        n_pairs = n_columns * (n_columns - 1) / 2
        return Estimate.normal(total / n_pairs, np.sqrt(variance) / n_pairs)

    def standardised_pmse(self) -> tuple[float, float]:
        """The mean over columns, and over pairs, of synthpop's `S_pMSE` (Raab et al., 2021).

        It is about 1 for rows that were drawn at the real rows' own shares.
        """
        most = max(PAIRED_ROWS, _PAIRED_CELLS // len(self._names))
        sides = [side[:, :most] for side in self._sides]
        counts = ([np.bincount(cells, minlength=_CELLS) for cells in side] for side in sides)
        columns = _standardised_pmse(*map(np.array, counts))
        pairs = [
            _standardised_pmse(real.reshape(len(real), -1), made.reshape(len(made), -1))
            for real, made in zip(*map(_joint_counts, sides), strict=True)
        ]
        if self._by_person:  # a pair repeats no more than its more changeable column
            repeats = self._sides[1].shape[1] / self._column_sizes(1)
            columns /= repeats
            pairs = [p / repeats[at + 1 :].clip(max=repeats[at]) for at, p in enumerate(pairs)]
        return float(columns.mean()), float(np.concatenate(pairs).mean())

    def links(self) -> Iterator[Link]:
        """Yield the link of every pair of columns, as the real rows and as the table have it.

        Half of the people show in which cells a pair gathers, and the other half by how much, so
        chance adds nothing to a link's strength.
        """
        halves, squares = [], 0.0
        for cells, people in zip(self._sides, self._people, strict=True):
            numbers = pd.factorize(people[:PAIRED_ROWS])[0]
            halves += [cells.take(np.flatnonzero(numbers % 2 == half), axis=1) for half in (0, 1)]
            squares += (np.bincount(numbers) ** 2).sum() / len(numbers) ** 2
        for first, counts in enumerate(zip(*map(_joint_counts, halves), strict=True)):
            seen = np.stack(counts)[..., :_UNSEEN, :_UNSEEN].astype(np.float32)
            totals = seen.sum(axis=(2, 3), keepdims=True).clip(1)
            shares = seen / totals
            excess = shares - shares.sum(2, keepdims=True) * shares.sum(3, keepdims=True)
            left = totals[:2].sum(axis=0).ravel() / (halves[0].shape[1] + halves[1].shape[1])
            errors = np.sqrt(squares / left) / 2
            real, made = excess[:2], excess[2:]
            for linked, other, is_real in (real, made, True), (made, real, False):
                strengths, matched = (
                    ((linked[::-1] > 0) * side).sum((0, 2, 3)) / 2 for side in (linked, other)
                )
                for at, second in enumerate(self._names[first + 1 :]):
                    lacking = Estimate.normal(strengths[at] - matched[at], errors[at])
                    yield Link((self._names[first], second), float(strengths[at]), lacking, is_real)


class _Repeats:
    """How alike one person's rows are, in any two columns."""

    def __init__(self, cells: np.ndarray, people: np.ndarray) -> None:
        numbers = pd.factorize(people)[0]
        sizes, lined_up = np.bincount(numbers), np.argsort(numbers, kind="stable")
        others = sizes[numbers[lined_up]] - 1
        self._n_rows, self._others = len(people), others.mean()
        if self._others:
            random, n_pairs = np.random.default_rng(0), min(_MAX_ROW_PAIRS, 4 * others.sum())
            one = random.choice(len(people), n_pairs, p=others / others.sum())
            start = (sizes.cumsum() - sizes)[numbers[lined_up[one]]]
            other = start + (one - start + 1 + random.integers(others[one])) % (others[one] + 1)
            agree = (cells[:, lined_up[one]] == cells[:, lined_up[other]]).astype(np.float32)
            self._alike = agree @ agree.T / n_pairs

    def effective_sizes(self, first: int | None, shares: np.ndarray) -> np.ndarray:
        """How many strangers' rows would tell as much (Kish, 1965).

        That is of the `first` column with each later one or, without any, of each column alone.
        """
        if not self._others:
            return np.full(len(shares), self._n_rows)
        by_chance = (shares**2).sum(axis=1)
        agree = self._alike.diagonal() if first is None else self._alike[first, first + 1 :]
        alike = (agree - by_chance).clip(0) / (1 - by_chance).clip(1e-9)
        return self._n_rows / (1 + self._others * alike)


def _joint_counts(cells: np.ndarray) -> Iterator[np.ndarray]:
    """For each column but the last, its counts with every later one: (later, cells, cells)."""
    for first in range(len(cells) - 1):
        later, counts = cells[first + 1 :], []
        # Many columns at a time, since threads wait for each other after every call.
        for block in np.array_split(later, len(later) // _COUNTED_TOGETHER + 1):
            joint = block + cells[first].astype(np.uint16) * _CELLS
            joint += np.arange(len(block), dtype=np.uint16)[:, None] * _CELLS**2
            counts.append(np.bincount(joint.ravel(), minlength=len(block) * _CELLS**2))
        yield np.concatenate(counts).reshape(-1, _CELLS, _CELLS)


def _distance(
    real: np.ndarray, made: np.ndarray, sizes: list[int], noise: float | np.ndarray
) -> np.ndarray:
    """Return the distance between shares along their last axis, less what chance adds."""
    pooled = (sizes[0] * real + sizes[1] * made) / sum(sizes)
    chance = noise * np.sqrt(pooled * (1 - pooled).clip(0) / (2 * np.pi)).sum(axis=-1)
    return abs(made - real).sum(axis=-1) / 2 - chance


def _standardised_pmse(real: np.ndarray, made: np.ndarray) -> np.ndarray:
    """For each row of counts, Voas and Williamson's statistic over its degrees of freedom."""
    ratio, both = made[0].sum() / real[0].sum(), real + made
    expected = both.clip(1) * ratio / (1 + ratio)
    return ((made - ratio * real) ** 2 / expected).sum(1) / ((both > 0).sum(1) - 1).clip(1)


def _cells(real: pd.Series, made: pd.Series) -> list[np.ndarray]:
    """The cell of every real row, and of every made one. Cell 0 is for the missing or uncommon."""
    if not is_number(real):
        common = text_counts(real).index[:_MAX_CATEGORIES]
        return [places_among(common, side) + 1 for side in (real, made)]
    deciles = real.astype(float).quantile(np.linspace(0.1, 0.9, 9)).unique()
    return [
        np.where(side.isna(), 0, deciles.searchsorted(side.astype(float)) + 1)
        for side in (real, made)
    ]


DETECTION_ROWS, _DETECTION_CELLS = 8_000, 800_000  # of each side
_DETECTION_CATEGORIES = 60


def detection(real: RealRows, made: RealRows, scales: Mapping[str, Scale]) -> Estimate:
    """Estimate how well boosted trees tell a table's rows from real ones: 0.5 is guessing.

    It is their AUROC on a third of the people. They get each column, and an instant's weekday and
    hour. They know nothing of the generator's relations, and so can notice what it missed.
    """
    names = real.table.columns
    size = min(
        len(real.table), len(made.table), DETECTION_ROWS, _DETECTION_CELLS // max(len(names), 1)
    )
    random = np.random.default_rng(0)
    drawn = [(side, random.permutation(len(side.table))[:size]) for side in (real, made)]
    both = pd.concat([side.table[names].iloc[rows] for side, rows in drawn], ignore_index=True)
    is_made = np.arange(2 * size) >= size
    people = pd.factorize(
        2 * np.concatenate([side.people[rows] for side, rows in drawn]) + is_made
    )[0]
    is_tested = people % 3 == 0
    features = [view for name in names for view in _views(both[name], scales.get(name), size)]
    is_trained = ~is_tested
    varied = [
        feature
        for feature in features
        if feature[is_trained].nunique() > 1 or 0 < feature[is_trained].count() < is_trained.sum()
    ]
    if not varied or len(np.unique(2 * is_made + is_tested)) < 4:
        return Estimate(0.5, 0.0, 1.0)
    inputs = pd.concat(varied, axis=1, ignore_index=True)
    trees = HistGradientBoostingClassifier(
        learning_rate=0.2, max_iter=50, max_leaf_nodes=16, max_bins=127, early_stopping=False
    )
    scores = trees.fit(inputs[~is_tested], is_made[~is_tested]).predict_proba(inputs[is_tested])
    return auroc_estimate(is_made[is_tested], scores[:, 1], people[is_tested])


def _views(column: pd.Series, scale: Scale | None, n_real: int) -> list[pd.Series]:
    if not is_number(column):
        common = text_counts(column[:n_real]).index[:_DETECTION_CATEGORIES]
        return [pd.Series(places_among(common, column) + 1, dtype="category")]
    views = [column.astype(float)]
    if scale and scale.is_instant:
        clock = scale.clock(column).dt
        views += [clock.day_of_week.astype(float), clock.hour + clock.minute / 60]
    return views
