"""For a row with a rare category, another row that is like it and has a common one."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import xlogy

from ..errors import InputError
from ..schema.columns import is_number, nearest
from ..schema.rows import RealRows, number_rows

_MOST_COMPARED = 3  # columns
_RANGES, _MOST_CATEGORIES = 8, 60
_SCORED_ROWS = 20_000
_FEWEST_DONORS = 10  # in a match; with fewer, their values would be copied too often


class AllRareError(InputError):
    """Columns have no value, or no combination, that could stand in for the rare ones."""

    def __init__(self, names: Sequence[str], rare_below: int) -> None:
        what = "value of column" if len(names) == 1 else "combination of"
        listed = " and ".join(map(repr, names))
        self.names = names
        self.cause = f"each {what} {listed} belongs to fewer than {rare_below} people"
        super().__init__(f"E{self.cause[1:]}; leave such a column out, or group its values.")


class Donors:
    def __init__(self, real: RealRows, rare_below: int, target: str | None) -> None:
        """Rows are not compared by the target, which would make chance look like an effect."""
        self._real, self._rare_below, self._target = real, rare_below, target

    def choose(self, columns: RealRows, determined: Sequence[str]) -> np.ndarray:
        """For each row, the one whose values of these columns it takes: most often itself.

        A donor agrees in the columns that they determine, if any does. It then has the nearest
        number or, without one, agrees in the columns that say most about them.
        """
        own = columns.table
        names, rows = list(own), np.arange(len(own))
        is_known = own.notna().any(axis=1).to_numpy()
        is_rare = is_known & (columns.support(names) < self._rare_below)
        if not is_rare.any():
            return rows
        shared = is_known & ~is_rare
        safe = rows[shared if shared.any() else ~is_rare]
        if not len(safe):
            raise AllRareError(names, self._rare_below)
        random, alike = np.random.default_rng(0), np.zeros(len(rows), np.int64)
        donors = random.choice(safe, len(rows))
        exact = [number_rows(self._real.table[[name]]) for name in reversed(determined)]
        telling = self._telling(number_rows(own), safe, [*names, *determined])
        for codes, fewest in [*((c, 1) for c in exact), *((c, _FEWEST_DONORS) for c in telling)]:
            alike = pd.factorize(alike * (codes.max() + 1) + codes)[0]
            donors = _within(alike, safe, fewest, donors, random)
        if number := next((name for name in names if is_number(own[name])), None):
            closest = _closest(own[number].to_numpy(float, na_value=np.nan), safe, donors)
            fits = np.all([codes[closest] == codes[donors] for codes in exact], axis=0)
            donors = np.where(fits, closest, donors)
        return np.where(is_rare, donors, rows)

    def _telling(self, values: np.ndarray, rows: np.ndarray, but: list[str]) -> list[np.ndarray]:
        """The coarse codes of the columns that say most about these values, beyond chance."""
        rows, scores = rows[:: len(rows) // _SCORED_ROWS + 1], {}
        values = pd.factorize(values[rows])[0]
        for name, codes in self._coarse.items():
            if name not in but:
                shuffled = np.random.default_rng(0).permutation(codes[rows])
                scores[name] = _joint_entropy(values, shuffled) - _joint_entropy(
                    values, codes[rows]
                )
        least = max(0.02, 3 / np.sqrt(len(rows)))
        best = sorted(scores, key=scores.__getitem__, reverse=True)[:_MOST_COMPARED]
        return [self._coarse[name] for name in best if scores[name] > least]

    @cached_property
    def _coarse(self) -> dict[str, np.ndarray]:
        table = self._real.table
        return {name: coarse_codes(table[name]) for name in table if name != self._target}


def _closest(numbers: np.ndarray, safe: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    options = safe[np.argsort(numbers[safe], kind="stable")][: np.isfinite(numbers[safe]).sum()]
    if not len(options):
        return otherwise
    return np.where(np.isnan(numbers), otherwise, options[nearest(numbers[options], numbers)])


def coarse_codes(column: pd.Series) -> np.ndarray:
    """A number's eighth of the rows, or a category's rank by size, with the rarest as one."""
    if is_number(column):
        return (column.rank(pct=True) * _RANGES * 0.9999).fillna(_RANGES).to_numpy(int)
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    ranks = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    return ranks.clip(max=_MOST_CATEGORIES)[codes]


def _joint_entropy(a: np.ndarray, b: np.ndarray) -> float:
    shares = np.bincount(a * (b.max() + 1) + b) / len(a)
    return -xlogy(shares, shares).sum()


def _within(
    groups: np.ndarray,
    safe: np.ndarray,
    fewest: int,
    otherwise: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """For each row a safe one of its own group, if that has enough."""
    lined_up = safe[groups[safe].argsort(kind="stable")]
    sizes = np.bincount(groups[safe], minlength=groups.max() + 1)
    places = (sizes.cumsum() - sizes)[groups] + (random.random(len(groups)) * sizes[groups]).astype(
        int
    )
    return np.where(sizes[groups] >= fewest, lined_up.take(places, mode="clip"), otherwise)
