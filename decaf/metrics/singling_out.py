"""Whether a table holds values, or small combinations, that just one real person has.

Some turn up by chance, so each count is held against what chance would give. Three controls say
how much that is, and the most generous one is used:
- how often the table holds the held-out people's own values, which its maker never saw;
- how often real people happen on each other's values;
- for numbers, how much of the room around each real one the table fills.

Nothing here asks what the generator did about rare values.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import poisson
from scipy.stats.contingency import crosstab, expected_freq

from ..schema.columns import common_step, is_number
from ..schema.rows import RealRows
from ..schema.scales import DAY, Scale

_FALSE_ALARM = 0.002  # over all the probes of one table
_SLACK = 1.1  # the controls are estimates
_COLUMNS_COMBINED = {2: 12, 3: 7}  # by the size of a combination
_FEW_NUMBERS = 300


@dataclass(frozen=True)
class Exposure:
    """What one probe found, beside what chance would give."""

    names: list[str]
    owned: int  # values of these columns that one person has, who is in the training rows
    found: int  # how many of them the table holds
    expected: float  # by chance
    most: float  # that chance explains


def exposures(
    train: RealRows, held_out: RealRows, table: pd.DataFrame, whole_row: Sequence[str]
) -> list[Exposure]:
    """Probe every column, combinations of the most varied ones, and the `whole_row`."""
    probe = _Probe(train, held_out, table)
    varied = list(train.table.nunique().sort_values(ascending=False, kind="stable").index)
    sets: list[tuple[str, ...]] = [(name,) for name in varied]
    sets += [
        both for size, n in _COLUMNS_COMBINED.items() for both in combinations(varied[:n], size)
    ]
    sets += [tuple(whole_row), tuple(n for n in whole_row if not is_number(train.table[n]))]
    sets = [names for names in dict.fromkeys(sets) if names]
    return [probe.exposure(list(names), _FALSE_ALARM / len(sets)) for names in sets]


class _Probe:
    """The three tables, one below the other, as codes."""

    def __init__(self, train: RealRows, held_out: RealRows, table: pd.DataFrame) -> None:
        self._rows = pd.concat([train.table, held_out.table, table], ignore_index=True)
        self._codes = {
            name: pd.factorize(column, use_na_sentinel=False)[0].astype(np.int32)
            for name, column in self._rows.items()
        }
        people = np.append(train.people, held_out.people + train.people.max() + 1)
        self._people, self._n_train, self._n_real = people, len(train.table), len(people)
        # One row of each person is tried, or a person with many rows would count many times.
        self._tried = RealRows(pd.DataFrame(index=range(len(people))), people).one_row_each().index

    def exposure(self, names: list[str], false_alarm: float) -> Exposure:
        codes = self._codes[names[0]].astype(np.int64)
        for name in names[1:]:
            codes = codes * (self._codes[name].max() + 1) + self._codes[name]
            if codes.max() > len(codes):  # renumbering is slow, and only then needed
                codes = pd.factorize(codes)[0]
        real, made = np.split(codes, [self._n_real])
        in_train, in_held_out = self._holders(real, size=codes.max() + 1)
        holders, is_made = in_train + in_held_out, np.bincount(made, minlength=len(in_train)) > 0
        is_unique = (holders == 1) & (np.bincount(real[self._tried], minlength=len(holders)) > 0)
        owned, controls = is_unique & (in_train == 1), is_unique & (in_held_out == 1)
        n_owned, found = int(owned.sum()), int(is_made[owned].sum())
        if not n_owned:
            return Exposure(names, 0, 0, 0.0, 1.0)

        is_numeric = len(names) == 1 and is_number(self._rows[names[0]])
        # That no two real people collide proves little, except of a few numbers that never recur.
        recurring = max((holders > 1).sum() - 2, 0) / (holders > 0).sum()
        doubt = min(recurring + (n_owned / _FEW_NUMBERS) ** 2, 1) if is_numeric else 1
        # The chance that a stranger's row has a given value that was seen once (Good, 1953).
        collisions = _generously((holders == 2).sum()) + doubt
        chance = 2 * collisions / (holders == 1).sum() / holders.sum()
        expected = max(
            n_owned * _generously(is_made[controls].sum()) / max(controls.sum(), 1),
            n_owned * -np.expm1(-chance * len(made)),
            self._room_filled(names[0], owned[real]) if is_numeric else 0,
        )
        most = poisson.isf(false_alarm, _SLACK * expected) if expected else 0
        return Exposure(names, n_owned, found, float(min(expected, n_owned)), max(float(most), 1))

    def _holders(self, real: np.ndarray, size: int) -> list[np.ndarray]:
        """By value, how many training people have it, and how many held-out ones."""
        is_new = np.ones(len(real), bool)
        if len(self._tried) < len(real):
            is_new = ~pd.Series(real * (self._people.max() + 1) + self._people).duplicated().values
        sides = zip(np.split(real, [self._n_train]), np.split(is_new, [self._n_train]), strict=True)
        return [np.bincount(values[counted], minlength=size) for values, counted in sides]

    def _room_filled(self, name: str, is_owned: np.ndarray) -> float:
        """How many owned numbers the table would hit, were its own spread evenly between them."""
        real, made = self._rows[name][: self._n_real], self._rows[name][self._n_real :]
        values, drawn = (np.unique(column.dropna().to_numpy()) for column in (real, made))
        if len(values) < 2:
            return 0
        places = values.searchsorted(np.unique(real[is_owned].dropna().to_numpy()))
        below, above = values[(places - 1).clip(0)], values[(places + 1).clip(max=len(values) - 1)]
        is_first, is_last = places == 0, places == len(values) - 1
        # A float32 has few digits, and so a grid of its own.
        finest = np.spacing(abs(values[places]) + 1e-30) if values.dtype.kind == "f" else 1
        step = np.maximum(common_step(values), finest)
        room = (above.astype(float) - below) / step - 1 + is_first + is_last
        start = np.where(is_first, drawn.searchsorted(below), drawn.searchsorted(below, "right"))
        stop = np.where(is_last, drawn.searchsorted(above, "right"), drawn.searchsorted(above))
        return float(((stop - start) / room.clip(1)).clip(0, 1).sum())


def _generously(count: float) -> float:
    return count + 2 * np.sqrt(count)


_FALSE_ALARM_OF_A_COLUMN = 1e-5  # for each column
_DECOYS = np.array([-4, -3, -2, -1, 1, 2, 3, 4])
_FAMILY = 10  # rows, on average, who share a value
_CROWD_SHARE, _CROWD = 0.04, 40
_MOST_ROWS = 30_000


def recurring_exposures(
    real: pd.DataFrame,
    table: pd.DataFrame,
    names: Sequence[str],
    protected: Sequence[str],
    scales: Mapping[str, Scale],
) -> Iterator[Exposure]:
    """Probe columns for values that several real rows have, but that are still one holder's.

    Where a person, a household or a firm has many rows and no key says so, its values are on both
    sides of the split, and held-out rows are no control. These probes need neither.
    """
    for name in names:
        holders = real[name].value_counts().sort_index()
        is_crowd = holders >= max(_CROWD_SHARE * len(real), _CROWD)
        if is_number(real[name]):
            is_day = name in scales and scales[name].is_instant and not any(holders.index % DAY)
            is_one = partial(_is_of_one_group, real, name, protected)
            yield from _numbers(holders, is_crowd, is_one, table[name], DAY if is_day else 1)
        elif _are_private_labels(holders[~is_crowd], real.drop(columns=protected), name):
            labels = holders.index[~is_crowd & (holders >= 5)]
            yield Exposure([name], len(labels), int(labels.isin(table[name]).sum()), 0, 1)


def _numbers(
    holders: pd.Series,
    is_crowd: pd.Series,
    of_one_group: Callable[[], np.ndarray],
    made: pd.Series,
    unit: int,
) -> Iterator[Exposure]:
    """Count the rows that have a long, isolated real number, against those just beside it."""
    values, counts = holders.index.to_numpy(float) / unit, holders.to_numpy()
    grid = common_step(holders.index.to_numpy()) / unit if len(values) else 0
    is_alone = _is_isolated(values, grid)
    tried = np.flatnonzero(is_alone & (counts >= 2))
    if not len(tried):
        return
    is_one = of_one_group()
    digits, last_place = np.array([_precision(value) for value in values[tried]]).T
    if unit == DAY:
        days = pd.DatetimeIndex(values[tried].astype("datetime64[D]"))
        digits, last_place[:] = np.where(days.is_month_start | days.is_month_end, 0, 5), 1
    is_long = (digits >= 5) & (counts[tried] >= 3) & (~is_crowd | is_one).to_numpy()[tried]
    if is_long.sum() < 10:  # a cap, or a flat rate
        is_long &= (counts[tried] < 150) | is_one[tried]

    listed = np.where(digits >= 4, counts[tried], 0)
    n_rows = listed.sum() + (is_alone & (counts == 1)).sum()
    in_heaps = listed[listed >= max(_FAMILY, 3 * np.median(counts[is_alone]))].sum()
    is_tariff = listed @ listed > _FAMILY * n_rows or in_heaps > n_rows / 5
    if is_tariff and listed @ ((digits >= 6) | is_one[tried]) < 0.7 * listed.sum():
        is_long &= digits >= 7
    if not is_long.any():
        return

    drawn = np.sort(made.dropna().to_numpy(float)) / unit
    owned, step = values[tried][is_long], last_place[is_long].clip(grid)

    def rows_at(points: np.ndarray) -> int:
        low, high = points - step / 2, points + step / 2
        return int((drawn.searchsorted(high, "right") - drawn.searchsorted(low)).sum())

    beside = sum(rows_at(owned + shift * step) for shift in _DECOYS)
    found = int(made.isin(holders.index[tried][is_long]).sum())
    most = poisson.isf(_FALSE_ALARM_OF_A_COLUMN, 2 * (beside + 1) / len(_DECOYS))
    yield Exposure([str(made.name)], len(made), found, beside / len(_DECOYS), most)


def _is_of_one_group(real: pd.DataFrame, name: str, protected: Sequence[str]) -> np.ndarray:
    """For each value, whether its rows are of one sex, say, as a person's are and a crowd's not."""
    values, distinct = pd.factorize(real[name], sort=True)
    is_one, is_known = np.zeros(len(distinct), bool), values >= 0
    for other in {*protected} - {name} if is_known.any() else ():
        groups = pd.factorize(real[other], use_na_sentinel=False)[0][is_known]
        n_groups = groups.max() + 1
        cells, counts = np.unique(values[is_known] * n_groups + groups, return_counts=True)
        by_size = np.lexsort((-counts, cells // n_groups))
        commonest = by_size[np.unique(cells[by_size] // n_groups, return_index=True)[1]]
        rows, shares = np.bincount(values[is_known]), np.bincount(groups) / len(groups)
        expected = rows * (1 - shares[cells[commonest] % n_groups])
        is_one |= (expected >= 5) & (rows - counts[commonest] <= expected / 10)
    return is_one


def _is_isolated(values: np.ndarray, grid: float) -> np.ndarray:
    """Whether each has room for many others around it, and is neither on a grid nor an end."""
    if len(values) < 3:
        return np.zeros(len(values), bool)
    padded = np.pad(values, 2, mode="edge")
    is_isolated = padded[4:] - padded[:-4] > 30 * grid
    below, above = values[1:-1] - values[:-2], values[2:] - values[1:-1]
    if np.mean(abs(above - below) < 0.2 * (above + below)) > 0.55:
        is_isolated[:] = False
    is_isolated[[0, -1]] = False
    return is_isolated


def _precision(value: float) -> tuple[int, float]:
    """A number's telling digits, which are none in 199.95 or 88,888, and its last one's worth."""
    is_single = value % 1 and float(np.float32(value)) == value
    shortest = np.float32(abs(value)) if is_single else np.float64(abs(value))
    figures, _, power = np.format_float_scientific(shortest, 12).partition("e")
    figures = figures.replace(".", "").rstrip("0")
    is_round = len(set(figures)) < 2 or set(figures[3:-1]) in ({"0"}, {"9"})
    n_telling = 0 if is_round else len(re.sub("9+.?$", "", figures))
    return n_telling, 10.0 ** (int(power) + 1 - len(figures))


def _are_private_labels(holders: pd.Series, rows: pd.DataFrame, name: str) -> bool:
    """Whether many labels each belong to a handful of people, or are independent of all else."""
    holders = holders[holders > 0]
    if len(holders) <= 20:
        return False
    if holders @ holders < _FAMILY * holders.sum():
        return True
    rows = rows[rows[name].isin(holders.index[holders > 1])][:_MOST_ROWS]
    labels = pd.factorize(rows[name])[0]
    others = (column for other, column in rows.items() if other != name)
    return len(holders) > 60 and not any(_depend(labels, column) for column in others)


def _depend(labels: np.ndarray, column: pd.Series) -> bool:
    """Pearson's test, at three standard errors."""
    if is_number(column):
        column = np.ceil(4 * column.rank(pct=True))
    else:
        column = column.where(column.isin(column.value_counts().index[:20]))
    counts = crosstab(labels, pd.factorize(column)[0]).count
    expected, freedom = expected_freq(counts), np.prod(np.subtract(counts.shape, 1))
    return bool(
        ((counts - expected) ** 2 / expected).sum() > freedom + 3 * np.sqrt(2 * freedom) + 1
    )
