"""Columns whose values go together: equivalents, which determine each other, and declared sets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .bins import nearest
from .columns import MAX_CATEGORIES, is_number
from .rows import RealRows, number_rows
from .rules import Rule

_PEOPLE_A_VALUE = 5  # with fewer, any two columns could pair off by chance


@dataclass(frozen=True)
class Combinations:
    """The values that some columns have side by side."""

    names: list[str]
    rows: list[list[Any]]

    @classmethod
    def fit(cls, table: pd.DataFrame, names: Sequence[str]) -> "Combinations":
        seen = table[list(names)].drop_duplicates()
        return cls(list(names), seen.astype(object).where(seen.notna(), None).to_numpy().tolist())

    def holds(self, table: pd.DataFrame) -> np.ndarray:
        both = pd.concat([self._seen(table), table[self.names]], ignore_index=True)
        groups = both.groupby(self.names, dropna=False, sort=False).ngroup().to_numpy()
        return np.isin(groups[len(self.rows) :], groups[: len(self.rows)])

    def follow(self, table: pd.DataFrame, leader: str) -> None:
        """Give the other equivalents the values that go with the leader's."""
        seen = self._seen(table)
        places = pd.Index(seen[leader]).get_indexer(table[leader])
        if is_number(seen[leader]) and (places < 0).any():  # drawn between two real numbers
            numbers = seen[leader].dropna().sort_values()
            between = table[leader][places < 0].to_numpy(float)
            places[places < 0] = numbers.index[nearest(numbers.to_numpy(), between)]
        for name, values in seen.items():
            table[name] = pd.Series(values.array.take(places), table.index, values.dtype)

    def _seen(self, like: pd.DataFrame) -> pd.DataFrame:
        seen = pd.DataFrame(self.rows, columns=self.names, dtype=object)
        return seen.astype(like.dtypes[self.names])


def find_equivalents(
    rows: RealRows, rules: Sequence[Rule] = (), roles: Sequence[str | None] = ()
) -> list[list[str]]:
    """Sets of columns that say the same thing in other words, with "missing" as a value.

    A formula that is fed from outside a set makes new values, as a total does and its tax with
    it. Such a set is none, unless one of its columns has a role.
    """
    alike: dict[bytes, list[str]] = {}
    for name, column in rows.table.items():
        # Numbered in order of first appearance, equivalents come out identical.
        codes, values = pd.factorize(column, use_na_sentinel=False)
        if 1 < len(values) <= MAX_CATEGORIES:
            alike.setdefault(codes.astype(np.int32).tobytes(), []).append(name)

    def is_computed(names: list[str]) -> bool:
        is_fed = any(rule.derived in names and {*rule.inputs} - {*names} for rule in rules)
        return is_fed and {*roles}.isdisjoint(names)

    found = (names for names in alike.values() if len(names) > 1 and not is_computed(names))
    return [names for names in found if _are_shared(rows, names[0])]


def _are_shared(rows: RealRows, name: str) -> bool:
    """Whether most people share their value, leaving out the commonest: often zero or missing."""
    values = number_rows(rows.table[[name]])
    holders = np.sort(np.bincount(values[rows.first_of_each(values)]))[:-1]
    return bool(holders[holders >= _PEOPLE_A_VALUE].sum() >= holders.sum() / 2)


def with_equivalents(names: Sequence[str], sets: list[list[str]]) -> list[str]:
    equivalents = (name for linked in sets if set(linked) & set(names) for name in linked)
    return list(dict.fromkeys([*names, *equivalents]))
