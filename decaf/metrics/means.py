"""How far a table's means and shares are from the real ones, among everyone and in each group."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from ..fairness.attributes import Grouping
from ..schema.columns import is_number
from ..schema.rows import RARE_BELOW, RealRows
from .estimate import effective_people
from .fidelity import Codes, some_rows

_MOST_SHARES, _LEAST_SHARE = 30, 0.01  # of one column's values, and of the rows for each
_LEAST_PEOPLE = 50


@dataclass(frozen=True)
class Shift:
    """How far one mean or share is off, in spreads: a spread is the rows' mean distance from it.

    Attributes:
        value: The one whose share it is, which is NaN for a blank, and None for the mean.
        group: Whom it is among, in words. Everyone's is empty.
        rows: One real row can move the `size` by 1 over so many.
    """

    column: str
    value: str | float | None
    group: str
    size: float
    error: float
    rows: float


class Means:
    """Each number's mean, and the share of each column's blanks and common values, by group.

    Numbers are held within the fifth person's from either end, since a release may not show the
    others' and one slip of the pen would decide the mean.
    """

    def __init__(self, real: RealRows, exact: pd.DataFrame, groupings: Sequence[Grouping]) -> None:
        """`exact` has the same rows' numbers, as they were before any was concealed."""
        exact, real = some_rows(real.with_table(exact)).table, some_rows(real)
        self._groupings, self._ends = groupings, {}
        firsts = real.table[real.is_first]  # so that a common value is one of many people
        self._codes = {name: Codes(firsts[name], _MOST_SHARES, _LEAST_SHARE) for name in firsts}
        for name in filter(lambda name: is_number(exact[name]), exact):
            numbers = np.sort(exact[name][real.is_first].dropna().astype(float))
            if len(numbers) >= _LEAST_PEOPLE:
                self._ends[name] = numbers[RARE_BELOW - 1], numbers[-RARE_BELOW]

        members = self._members(real.table)
        n_people = _n_people(members, real.people)
        self._groups = members.columns[(n_people >= _LEAST_PEOPLE) | (members.columns == "")]
        self._rows_each = (members.sum() / n_people)[self._groups].to_numpy()[:, None]
        matrix = sparse.csr_array(members[self._groups].to_numpy(float).T)
        self._real = {}
        for name, column in real.table.items():
            features = self._features(name, column, exact.get(name))
            deviations = pd.DataFrame(features).pipe(lambda rows: abs(rows - rows.mean()))
            spreads, furthest = deviations.mean().to_numpy(), deviations.max().to_numpy()
            self._real[name] = *_moments(matrix, features), spreads, furthest

    def shifts(self, made: RealRows) -> Iterator[Shift]:
        """Yield one for each figure in each group that is large enough."""
        table = (made := some_rows(made)).table
        members = self._members(table).reindex(columns=self._groups, fill_value=False)
        made_rows_each = (members.sum() / _n_people(members, made.people)).to_numpy()[:, None]
        matrix = sparse.csr_array(members.to_numpy(float).T)
        for name, (n_real, means, variances, spreads, furthest) in self._real.items():
            features = self._features(name, table[name], table[name])
            n_made, made_means, made_variances = _moments(matrix, features)
            n_people, n_made = n_real / self._rows_each, n_made / made_rows_each
            widest = np.maximum(variances, variances[0])  # a few rows may vary little by chance
            with np.errstate(invalid="ignore", divide="ignore"):
                units = spreads * np.sqrt(widest / variances[0])
                sizes, rows = (made_means - means) / units, n_real * units / furthest
                squares = np.maximum(widest, made_variances) * (1 / n_people + 1 / n_made)
                errors = np.sqrt(squares) / units
            values = [None, np.nan, *self._codes[name].common]
            for group, figure in np.argwhere(np.isfinite(sizes) & (n_people >= _LEAST_PEOPLE)):
                found = (float(each[group, figure]) for each in (sizes, errors, rows))
                yield Shift(name, values[figure], self._groups[group], *found)

    def _members(self, table: pd.DataFrame) -> pd.DataFrame:
        """Which rows are in each group. The first, which has no name, is everyone."""
        members = {"": np.ones(len(table), bool)}
        for grouping in self._groupings:
            labels, groups = pd.factorize(grouping.groups(table))
            for at, group in enumerate(groups):
                members[f"{grouping.name} is {group!r}"] = labels == at
        return pd.DataFrame(members)

    def _features(self, name: str, column: pd.Series, numbers: pd.Series | None) -> np.ndarray:
        """Each row's number, or NaN, and then a flag for a blank and for each common value."""
        codes, features = self._codes[name], np.full((len(column), self._codes[name].size), np.nan)
        features[:, 1:] = codes(column)[:, None] == np.arange(codes.size - 1)
        if numbers is not None and name in self._ends:
            low, high = self._ends[name]
            features[:, 0] = numbers.astype(float).clip(low, high) - low
        return features


def _n_people(members: pd.DataFrame, people: np.ndarray) -> pd.Series:
    """Each group's size, with a person's rows counted as one."""
    return members.apply(lambda is_member: effective_people(people, is_member.to_numpy(float)))


@np.errstate(invalid="ignore")
def _moments(members: sparse.csr_array, features: np.ndarray) -> tuple[np.ndarray, ...]:
    """The known rows, their mean and their variance, each with shape (groups, features)."""
    n_known, known = members @ ~np.isnan(features), np.nan_to_num(features)
    means = members @ known / n_known
    return n_known, means, members @ known**2 / n_known - means**2
