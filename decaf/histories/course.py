"""How one table's rows follow each other, and the context that each row is generated from.

A row's context is the rows above it, the tables beside it and its owner's earlier rows. The same
functions make it of real rows, to learn from, and of generated ones.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from operator import itemgetter
from typing import Self

import numpy as np
import pandas as pd

from ..schema.columns import feature, places_among
from ..schema.constraints import Constraint
from ..schema.encoders import MAX_CATEGORIES
from ..schema.rows import RARE_BELOW, number_rows
from ..schema.scales import kind_of, primitive
from .features import HistoryFeatures, common_categories, count_of, earlier, is_extreme
from .linked import MAIN, Linked
from .order import times

PLACE, LEFT = feature("owner", "row number"), feature("owner", "rows left")

WIDE = 50  # columns that vary; with more, each is told only its own last value, to save time
_MOST_INSTANTS, _MOST_SHARES = 4, 8
_REPEATS = 20  # that chance would give, for none to mean that a value cannot come twice


def first(name: str) -> str:
    """The name of the context that has a column's value in the owner's first row."""
    return feature(name, "first")


def of_ancestor(table: str, name: str) -> str:
    """The name of the context that has a column of the row above, in that table."""
    return feature(name, f"of {table or 'the main table'}")


def ancestry(linked: Linked, name: str) -> pd.DataFrame:
    """For each row of a child table's parent: that row, those above it, and its count of rows."""
    parent = linked.parents[name]
    lineage = [(parent, np.arange(len(linked.tables[parent]))), *linked.ancestors(parent)]
    return pd.DataFrame(
        {
            column if column == count_of(name) else of_ancestor(table, column): values.array[rows]
            for table, rows in lineage
            for column, values in linked.tables[table].items()
        }
    )


def siblings(linked: Linked, name: str, features: HistoryFeatures) -> dict[str, np.ndarray]:
    """For the same rows, what they have in the tables that are generated before this one."""
    made = linked.before(name).primitive
    found = (features.aggregates(made, other) for other in made.children(linked.parents[name]))
    aggregates = chain.from_iterable(each.items() for each in found)
    counts = set(map(count_of, linked.tables))  # which the parent has
    return {what: v for what, v in aggregates if not (is_extreme(what) or what in counts)}


@dataclass(frozen=True)
class Course:
    """What holds between the rows of one owner.

    Attributes:
        longest: The most rows that a made-up owner gets.
        order_by: The columns that never run backwards, and without `has_ties` never stand still.
        constant: Those that keep their first value.
        unique: Sets of columns whose values an owner never has twice.
        averaged: Numbers whose mean so far is in the context, and categories whose share is.
        clock: The column that says when a row was, if one has dates.
        instants: The dates in the rows above. A network cannot subtract, so it gets the gaps.
    """

    name: str
    longest: int
    order_by: list[str]
    has_ties: bool
    constant: list[str]
    varying: list[str]
    unique: list[list[str]]
    averaged: list[tuple[str, str | None]]
    clock: str | None
    instants: list[str]

    @classmethod
    def fit(
        cls,
        real: Linked,
        name: str,
        longest: int,
        order_by: Sequence[str],
        keys: Sequence[Sequence[str]],
        rules: Sequence[Constraint],
    ) -> Self:
        """Find it in the real rows. `keys` are the columns that its children refer to."""
        table, owners, people = real.tables[name], real.owners[name], real.people(name)
        later = np.flatnonzero(real.places(name))
        codes = {column: number_rows(table[[column]]) for column in table}

        def changes(column: str) -> bool:
            """What very few people do is a slip of the pen or, if not, their secret."""
            changers = people[later[codes[column][later] != codes[column][later - 1]]]
            return len(np.unique(changers)) >= min(RARE_BELOW, len(later) // 20 + 1)

        def never_repeats(column: str) -> bool:
            values, sizes = codes[column], real.counts(name)
            by_chance = ((np.bincount(values) / len(values)) ** 2).sum() * sizes @ (sizes - 1) / 2
            is_unique = not pd.Index(owners * len(values) + values).has_duplicates
            return is_unique and by_chance >= _REPEATS and values.max() < MAX_CATEGORIES

        changing = set(filter(changes, table))
        for rule in rules:
            changing |= {rule.derived} if rule.derived and changing & {*rule.inputs} else set()
        order_by = [column for column in order_by if column in changing]
        varying = [column for column in table if column in changing]
        unique = [
            [column] for column in varying if column not in order_by and never_repeats(column)
        ]
        unique += [[column for column in key if column in changing] for key in keys]
        ranks = times(table[order_by])
        above = ancestry(real, name) if name != MAIN else pd.DataFrame()
        averaged = list[tuple[str, str | None]]()
        for column in (n for n in varying if len(varying) <= WIDE and not kind_of(table[n])):
            common = common_categories(real.rows(name), column, _MOST_SHARES)
            averaged += [(column, None)] if common is None else [(column, c) for c in common]
        return cls(
            name,
            longest,
            order_by,
            has_ties=bool((ranks[later] == ranks[later - 1]).any()),
            constant=[column for column in table if column not in changing],
            varying=varying,
            unique=unique,
            averaged=averaged[: 2 * WIDE] if real.counts(name).max() > 2 else [],
            clock=next(iter(_instants(table[[*order_by, *table.columns.drop(order_by)]])), None),
            instants=_instants(above)[:_MOST_INSTANTS],
        )

    @property
    def remembered(self) -> list[str]:
        """The columns whose first value is in the context."""
        return self.varying if len(self.varying) <= WIDE else []

    def past(self, table: pd.DataFrame, places: np.ndarray) -> pd.DataFrame:
        """What is known of the rows before, for each row but an owner's first."""
        later = np.flatnonzero(places)
        known = {name: table[name].array[later] for name in self.constant}
        known |= {earlier(name): table[name].array[later - 1] for name in self.varying}
        known |= {first(n): table[n].array[later - places[later]] for n in self.remembered}
        for name, values in self._addends(table):
            known[name] = (
                pd.Series(values).groupby((places == 0).cumsum()).cumsum().array[later - 1]
            )
        return pd.DataFrame(known | {PLACE: places[later]})

    def advanced(self, known: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
        """What is known after these rows, of owners of whom so much was `known` before."""
        is_first, now = PLACE not in known, dict(known.items())
        now |= {earlier(name): rows[name] for name in self.varying}
        if is_first:
            now |= {name: rows[name] for name in self.constant}
            now |= {first(name): rows[name] for name in self.remembered}
        for name, values in self._addends(rows):
            now[name] = values if is_first else now[name].to_numpy() + values
        return pd.DataFrame(now | {PLACE: now.get(PLACE, 0) + 1}, known.index, copy=False)

    def context(self, known: pd.DataFrame) -> pd.DataFrame:
        """What a row is generated from, given all that is known before it."""
        seen, instants = dict(known.items()), list(self.instants)
        if PLACE in known:
            seen[LEFT] = known[count_of(self.name)] - known[PLACE]
            seen[PLACE] = known[PLACE] + 1  # as a source numbers its visits
            for name, category in self.averaged:
                sums = seen.pop(feature(name, f"sum of {category}")).to_numpy()
                sizes = seen.pop(feature(name, "known"), known[PLACE]).to_numpy()
                what = "mean" if category is None else f"share of {category}"
                seen[feature(name, f"{what} so far")] = sums / np.where(sizes > 0, sizes, np.nan)
            instants[:0] = [earlier(self.clock)] if self.clock in self.varying else []
        for name in instants[1:]:
            gap = primitive(known[name]) - primitive(known[instants[0]])
            seen[feature(name, "gap")] = gap.astype(float)
        return pd.DataFrame(seen, known.index, copy=False)

    def runs_forward(self, known: pd.DataFrame, rows: pd.DataFrame) -> np.ndarray:
        """Which rows come after their owner's last in time."""
        if not self.order_by or PLACE not in known:
            return np.ones(len(rows), bool)
        last = known[list(map(earlier, self.order_by))].set_axis(self.order_by, axis=1)
        before, after = np.split(times(pd.concat([last, rows[self.order_by]])), 2)
        return after >= before if self.has_ties else after > before

    def _addends(self, rows: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
        """Yield what each row adds to the sums from which the means so far are taken."""
        for name, listed in groupby(self.averaged, itemgetter(0)):
            categories = [category for _, category in listed]
            if categories == [None]:
                values = primitive(rows[name]).to_numpy(float, na_value=np.nan)
                yield feature(name, "sum of None"), np.nan_to_num(values)
                yield feature(name, "known"), np.isfinite(values) * 1.0
                continue
            codes = places_among(pd.Index(categories), rows[name])
            for code, category in enumerate(categories):
                yield feature(name, f"sum of {category}"), (codes == code) * 1.0


def _instants(table: pd.DataFrame) -> list[str]:
    return [name for name, column in table.items() if kind_of(column) in ("date", "datetime")]
