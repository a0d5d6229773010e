"""Whether a table holds values that several real rows have, but that are still one holder's.

Where a person, a household or a firm has many rows and no key says so, its values are on both
sides of the split, and held-out rows are no control. These probes need neither. They check
concealment, and so find such values by rules of their own.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.stats import poisson
from scipy.stats.contingency import crosstab, expected_freq

from ..schema.columns import common_step, is_number
from ..schema.rows import RealRows
from ..schema.scales import DAY, Scale
from .singling_out import Exposure

_FALSE_ALARM = 1e-5  # for each column
_DECOYS = np.array([-4, -3, -2, -1, 1, 2, 3, 4])
_FAMILY = 10  # rows, on average, who share a value
_CROWD_SHARE, _CROWD = 0.04, 40
_MOST_ROWS = 30_000
_MANY = 20  # values
_LONG = 6  # digits; a postcode has fewer


@dataclass(frozen=True)
class OwnValues:
    """The values of one column that are each one holder's.

    Attributes:
        steps: For numbers, how far from each the next possible one lies.
    """

    name: str
    values: pd.Index
    steps: np.ndarray | None = None

    def exposure(self, rows: RealRows) -> Exposure:
        """Count the labels in a table, or the people with the numbers against those just beside."""
        made = rows.table[self.name]
        made = made[rows.first_of_each(pd.factorize(made, use_na_sentinel=False)[0])]
        if self.steps is None:
            return Exposure([self.name], len(self.values), int(self.values.isin(made).sum()), 0, 1)
        drawn = np.sort(made.dropna().to_numpy(float))
        decoys = self.values.to_numpy(float) + _DECOYS[:, None] * self.steps
        low, high = decoys - self.steps / 2, decoys + self.steps / 2
        beside = int((drawn.searchsorted(high, "right") - drawn.searchsorted(low)).sum())
        most = poisson.isf(_FALSE_ALARM, 2 * (beside + 1) / len(_DECOYS))
        found = int(made.isin(self.values).sum())
        return Exposure([self.name], len(made), found, beside / len(_DECOYS), most)


def find_own_values(
    real: pd.DataFrame,
    names: Sequence[str],
    headed: Collection[str],
    protected: Sequence[str],
    scales: Mapping[str, Scale],
) -> Iterator[OwnValues]:
    """Search these columns for recurring values that are one holder's.

    A column that is `headed` as public is searched too. Its heading settles only what no rows can:
    that words which few people share are towns, and not surnames.
    """
    amounts = [n for n in names if is_number(real[n]) and n not in {*headed, *scales}]
    for name in names:
        holders = real[name].value_counts().sort_index()
        holders = holders[holders > 0]
        is_crowd = holders >= max(_CROWD_SHARE * len(real), _CROWD)
        is_one = cache(partial(_is_of_one_group, real, name, protected))
        is_plain = partial(_is_plainly_private, real, name, holders, is_crowd, is_one, amounts)
        if name in headed and not is_plain():
            continue
        if is_number(real[name]):
            is_day = name in scales and scales[name].is_instant and not any(holders.index % DAY)
            yield from _numbers(name, holders, is_crowd, is_one, DAY if is_day else 1)
        elif (
            _are_private_labels(holders[~is_crowd], real.drop(columns=protected), name)
            or is_plain()
        ):
            yield OwnValues(name, holders.index[~is_crowd & (holders >= 5)])


def _is_plainly_private(
    real: pd.DataFrame,
    name: str,
    holders: pd.Series,
    is_crowd: pd.Series,
    of_one_group: Callable[[], np.ndarray],
    amounts: Sequence[str],
) -> bool:
    """Whether no crowds share the values, and they are long or each go with one long amount."""
    if (~is_crowd).sum() <= _MANY:
        return False
    rows, strangers = holders[~is_crowd], holders.mask(of_one_group(), 1)[~is_crowd]
    if rows @ strangers >= _FAMILY * rows.sum():
        return False
    shared = real[real[name].isin(rows.index[rows > 1])]
    numbers = shared[list(amounts)].groupby(shared[name], observed=True)
    is_fixed = (numbers.nunique() == 1).mean() > 0.9
    fixed = (column.dropna().unique() for _, column in numbers.first().loc[:, is_fixed].items())
    return any(len(values) > _MANY and _are_long(values) for values in [rows.index, *fixed])


def _are_long(values: Collection[str | float]) -> bool:
    """Whether most of these numbers, or the longest numbers in these labels, have many digits."""

    def digits(value: str | float) -> int:
        if not isinstance(value, str):
            return _precision(value)[0]
        return max((len(run.strip("0")) for run in re.findall(r"\d+", value)), default=0)

    return bool(np.median(list(map(digits, values))) >= _LONG)


def _numbers(
    name: str,
    holders: pd.Series,
    is_crowd: pd.Series,
    of_one_group: Callable[[], np.ndarray],
    unit: int,
) -> Iterator[OwnValues]:
    """Find the long, isolated numbers that recur."""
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
    if is_tariff and listed @ ((digits >= _LONG) | is_one[tried]) < 0.7 * listed.sum():
        is_long &= digits >= 7
    if is_long.any():
        yield OwnValues(name, holders.index[tried][is_long], last_place[is_long].clip(grid) * unit)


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
    if len(holders) <= _MANY:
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
