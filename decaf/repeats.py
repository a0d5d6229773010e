"""Notice that rows repeat per person, where nobody has said so.

People keep their sex and their race. So if the rows that share a value never differ in a protected
column, though strangers' rows often would, that value is one person's. A postcode shows no such
thing, and nor do rows that are alike by chance.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from .encoding import is_number
from .personal import MANY, holds_given_names_only
from .quantities import plain
from .rows import RealRows, number_rows

_LOG_CHANCE = np.log(1e-9)
_WELL_MIXED = 0.5
_MOST_SUBGROUPS = 100
_COLUMNS_COMBINED = 5


@dataclass(frozen=True)
class _Evidence:
    most_mixed: float  # of the values that chance would mix; typing errors mix a few
    often_repeated: int  # so many values with `rare_below` rows are enough,
    share_repeated: float  # and so is this share of all rows in values that recur


# Numbers need more: a survey's weights nearly tell the sex, and a flat rate may go to one group.
_OF_TEXT, _OF_NUMBERS = _Evidence(0.1, 1, 0.1), _Evidence(0.05, 3, 0.5)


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
    sizes = rows.table.drop(columns=list(groups), errors="ignore").nunique()
    names = [
        name
        for name in sizes[sizes > MANY].sort_values(ascending=False, kind="stable").index
        if not holds_given_names_only(rows.table[name])  # which have one sex, and many bearers
    ]
    alone = [_Recurrence(rows, [name], *group) for name in names for group in groups.items()]
    found = {own.names[0]: own.repeats for own in alone if own.marks_people(rare_below)}
    return list(found.values()) or list(_combined(rows, alone, groups, rare_below))[:1]


def _combined(
    rows: RealRows, alone: list["_Recurrence"], groups: Mapping[str, pd.Series], rare_below: int
) -> Iterator[Repeats]:
    """Such as a postcode with an age. Most rows have to recur, since there are many to try."""
    for constant, labels in groups.items():
        mixed = [r.names[0] for r in alone if r.constant == constant and r.mixed > _WELL_MIXED]
        for size in (2, 3):
            for names in combinations(mixed[:_COLUMNS_COMBINED], size):
                own = _Recurrence(rows, list(names), constant, labels)
                if own.marks_people(rare_below) and own.repeats.n_rows > len(labels) / 2:
                    yield own.repeats
                    return


class _Recurrence:
    """The values that recur in some columns, and how often each comes with several groups."""

    def __init__(self, rows: RealRows, names: list[str], constant: str, labels: pd.Series) -> None:
        self.names, self.constant, self._cells = names, constant, rows.table[names]
        values, groups = number_rows(self._cells), pd.factorize(labels)[0]
        is_known = self._cells.notna().all(axis=1).to_numpy() & (groups >= 0)
        counted = is_known & rows.first_of_each(values)
        by_value = pd.DataFrame({"group": groups, "row": range(len(groups))})[counted]
        by_value = by_value.groupby(values[counted]).agg(
            size=("group", "size"), low=("group", "min"), high=("group", "max"), row=("row", "min")
        )
        repeated = by_value[by_value["size"] > 1]
        is_pure = (repeated["low"] == repeated["high"]).to_numpy()
        shares = np.bincount(groups[counted]) / max(counted.sum(), 1)
        pure_by_chance = (shares ** repeated[["size"]].to_numpy()).sum(axis=1)

        self._pure, self._n_rows, self._shares = repeated[is_pure], counted.sum(), shares
        self._log_chance = np.log(pure_by_chance[is_pure].clip(1e-300)).sum()
        self.mixed = (~is_pure).sum() / max((1 - pure_by_chance).sum(), 1e-9)
        self.repeats = Repeats(names, constant, len(self._pure), int(self._pure["size"].sum()))

    def marks_people(self, rare_below: int) -> bool:
        sizes, column = self._pure["size"], plain(self._cells.iloc[:, 0])
        needed = _OF_NUMBERS if is_number(column) else _OF_TEXT
        is_widespread = (
            sizes >= rare_below
        ).sum() >= needed.often_repeated or sizes.sum() >= needed.share_repeated * self._n_rows
        is_telling = self.mixed <= needed.most_mixed and self._log_chance < _LOG_CHANCE
        return bool(is_widespread and is_telling and not self._divides_groups(column))

    def _divides_groups(self, column: pd.Series) -> bool:
        """As years of birth divide age groups, in order, and countries regions, unevenly."""
        sizes = self._pure["size"]
        if not is_number(column):
            return MANY / 2 < len(sizes) <= _MOST_SUBGROUPS and sizes.max() > self._n_rows / 3
        in_order = self._pure["low"].to_numpy()[np.argsort(column.to_numpy()[self._pure["row"]])]
        changes, by_chance = np.mean(np.diff(in_order) != 0), 1 - (self._shares**2).sum()
        return len(self.names) == 1 and changes < by_chance / 4
