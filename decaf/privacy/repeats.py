"""Notice that rows repeat per person, where nobody has said so.

People keep their sex and their race. So if the rows that share a value never differ in a protected
column, though strangers' rows often would, that value is one person's. A postcode shows no such
thing, and nor do rows that are alike by chance.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from ..table.columns import is_number
from ..table.rows import RealRows, number_rows
from ..table.scales import primitive
from .personal import MANY, holds_given_names_only, personal_kind

_LOG_CHANCE = np.log(1e-9)
_REGULAR = 1e-3
_WELL_MIXED = 0.5
_MAIN_GROUP = 0.1  # of the rows
_MOST_SUBGROUPS = 100
_COLUMNS_COMBINED = 5


@dataclass(frozen=True)
class _Evidence:
    most_mixed: float  # how often one value's rows may differ, over how often strangers' rows do
    often_repeated: int  # so many values with `rare_below` rows are enough,
    share_repeated: float  # and so is this share of all rows in values that recur


# Numbers need most: a survey's weights nearly tell the sex, and a flat rate may go to one group.
_OF_PERSONAL, _OF_TEXT = _Evidence(0.35, 1, 0.1), _Evidence(0.1, 1, 0.1)
_OF_NUMBERS = _Evidence(0.05, 3, 0.5)


@dataclass(frozen=True)
class Repeats:
    names: list[str]  # the columns that seem to tell people apart
    constant: str  # the protected column that does not vary within them
    n_people: int  # who have several rows
    n_rows: int  # of those people

    def __str__(self) -> str:
        return (
            f"{self.n_people:,} values of {' with '.join(map(repr, self.names))} recur, in "
            f"{self.n_rows:,} rows, and each always has the same {self.constant!r}"
        )


def find_repeats(rows: RealRows, groups: Mapping[str, pd.Series], rare_below: int) -> list[Repeats]:
    """The columns, or else one combination, whose values tie several of `rows.people` together.

    `groups` has each row's group in every protected column, and is missing where that is unknown.
    """
    codes = {name: main_groups(labels) for name, labels in groups.items()}
    sizes = rows.table.drop(columns=list(groups), errors="ignore").nunique()
    names = [
        name
        for name in sizes[sizes > MANY].sort_values(ascending=False, kind="stable").index
        if not holds_given_names_only(rows.table[name])  # which have one sex, and many bearers
    ]
    alone = [_Recurrence(rows, [name], *group) for name in names for group in codes.items()]
    found = {own.names[0]: own.repeats for own in alone if own.marks_people(rare_below)}
    return list(found.values()) or _combined(rows, alone, codes, rare_below)


def _combined(
    rows: RealRows, alone: list["_Recurrence"], groups: Mapping[str, np.ndarray], rare_below: int
) -> list[Repeats]:
    """Such as a postcode with an age. Most rows have to recur, since there are many to try."""
    for constant, labels in groups.items():
        mixed = [r.names[0] for r in alone if r.constant == constant and r.mixed > _WELL_MIXED]
        for size in (2, 3):
            for names in combinations(mixed[:_COLUMNS_COMBINED], size):
                own = _Recurrence(rows, list(names), constant, labels)
                if own.marks_people(rare_below) and own.repeats.n_rows > len(labels) / 2:
                    return [own.repeats]
    return []


def main_groups(labels: pd.Series) -> np.ndarray:
    """Codes, with -1 for the missing and for small groups, which are often "unknown" by name."""
    shares = labels.value_counts(normalize=True)
    return shares.index[: max(2, (shares >= _MAIN_GROUP).sum())].get_indexer(labels)


class _Recurrence:
    """The values that recur in some columns, and how often each comes with several groups."""

    def __init__(self, rows: RealRows, names: list[str], constant: str, groups: np.ndarray) -> None:
        self.names, self.constant, self._cells = names, constant, rows.table[names]
        values = number_rows(self._cells)
        is_known = self._cells.notna().all(axis=1).to_numpy() & (groups >= 0)
        counted = np.flatnonzero(is_known & rows.first_of_each(values))
        counts = np.zeros((values.max() + 1, groups.max() + 1), int)
        np.add.at(counts, (values[counted], groups[counted]), 1)
        sizes, self._n_rows = counts.sum(axis=1), len(counted)
        shares, recurs = counts.sum(axis=0) / max(len(counted), 1), sizes > 1

        differ = 1 - (counts * (counts - 1)).sum(axis=1)[recurs] / (sizes * (sizes - 1))[recurs]
        self._strangers_differ = max(1 - (shares**2).sum(), 1e-9)
        self.mixed = differ.mean() / self._strangers_differ if recurs.any() else 1
        self._recurring = pd.DataFrame(
            {
                "size": sizes[recurs],
                "is_pure": differ == 0,
                "by_chance": (shares ** sizes[recurs, None]).sum(axis=1).clip(1e-300),
                "group": counts[recurs].argmax(axis=1) if len(shares) else 0,
                "row": np.unique(values, return_index=True)[1][recurs],
            }
        )
        self._pure = self._recurring[self._recurring["is_pure"]]
        self.repeats = Repeats(names, constant, len(self._pure), int(self._pure["size"].sum()))

    def marks_people(self, rare_below: int) -> bool:
        sizes, column = self._pure["size"], primitive(self._cells.iloc[:, 0])
        needed = _OF_NUMBERS if is_number(column) else _OF_TEXT
        if needed is _OF_TEXT and self.mixed <= _OF_PERSONAL.most_mixed and personal_kind(column):
            needed = _OF_PERSONAL
        is_widespread = (sizes >= rare_below).sum() >= needed.often_repeated
        is_widespread |= sizes.sum() >= needed.share_repeated * self._n_rows
        is_sure = np.log(self._pure["by_chance"]).sum() < _LOG_CHANCE
        is_telling = is_widespread and is_sure and self.mixed <= needed.most_mixed
        return bool(is_telling or self._has_a_few_regulars()) and not self._divides_groups(column)

    def _has_a_few_regulars(self) -> bool:
        """Where most values are unique, some recur so often that chance would have mixed them."""
        is_pure = self._recurring["is_pure"][self._recurring["by_chance"] < _REGULAR]
        is_sparse = self._recurring["size"].sum() < self._n_rows / 2
        return is_sparse and is_pure.sum() >= max(_OF_NUMBERS.often_repeated, len(is_pure) / 3)

    def _divides_groups(self, column: pd.Series) -> bool:
        """As years of birth divide age groups, in order, and countries regions, unevenly."""
        sizes = self._pure["size"]
        if not is_number(column):
            return MANY / 2 < len(sizes) <= _MOST_SUBGROUPS and sizes.max() > self._n_rows / 3
        in_order = self._pure["group"].to_numpy()[np.argsort(column.to_numpy()[self._pure["row"]])]
        changes = np.mean(np.diff(in_order) != 0)
        return len(self.names) == 1 and len(sizes) > MANY and changes < self._strangers_differ / 4
