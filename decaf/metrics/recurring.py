"""Whether a table repeats values that several real rows have, but that are still somebody's own.

Where a person, a household or a firm has many rows and no key says so, its values are on both sides
of the split, and held-out rows are no control. These probes need neither a key nor a control, and
nothing here asks what was concealed.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.stats import poisson
from scipy.stats.contingency import crosstab, expected_freq

from ..schema.columns import common_step, is_number
from ..schema.scales import DAY, Scale
from .singling_out import Exposure

_FALSE_ALARM = 1e-5  # for each column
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
    """For each of these columns that has such values."""
    for name in names:
        holders = real[name].value_counts().sort_index()
        is_crowd = holders >= max(_CROWD_SHARE * len(real), _CROWD)
        if is_number(real[name]):
            is_day = name in scales and scales[name].is_instant and not any(holders.index % DAY)
            is_one = _is_of_one_group(real, name, protected)
            yield from _numbers(holders, is_crowd, is_one, table[name], DAY if is_day else 1)
        elif _are_private_labels(holders[~is_crowd], real.drop(columns=protected), name):
            labels = holders.index[~is_crowd & (holders >= 5)]
            yield Exposure([name], len(labels), int(labels.isin(table[name]).sum()), 0, 1)


def _numbers(
    holders: pd.Series, is_crowd: pd.Series, is_one: np.ndarray, made: pd.Series, unit: int
) -> Iterator[Exposure]:
    """Count the rows that have a long, isolated real number, against those just beside it."""
    values, counts = holders.index.to_numpy(float) / unit, holders.to_numpy()
    grid = common_step(holders.index.to_numpy()) / unit if len(values) else 0
    is_alone = _is_isolated(values, grid)
    tried = np.flatnonzero(is_alone & (counts >= 2))
    if not len(tried):
        return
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
    most = poisson.isf(_FALSE_ALARM, 2 * (beside + 1) / len(_DECOYS))
    yield Exposure([str(made.name)], len(made), found, beside / len(_DECOYS), most)


def _is_of_one_group(real: pd.DataFrame, name: str, protected: Sequence[str]) -> np.ndarray:
    """For each value, whether its rows are of one sex, say, as a person's are and a crowd's not."""
    values, distinct = pd.factorize(real[name], sort=True)
    is_one, is_known = np.zeros(len(distinct), bool), values >= 0
    for other in {*protected} - {name} if is_known.any() else ():
        groups = pd.factorize(real[other], use_na_sentinel=False)[0][is_known]
        counts = crosstab(values[is_known], groups, sparse=True).count.tocsr()
        rows, commonest = np.bincount(values[is_known]), np.ravel(counts.argmax(axis=1))
        expected = rows * (1 - np.ravel(counts.sum(axis=0))[commonest] / len(groups))
        is_one |= (expected >= 5) & (rows - counts.max(axis=1).toarray().ravel() <= expected / 10)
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
