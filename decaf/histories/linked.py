"""Tables whose rows belong to each other: a person's rows in order, and each row's children.

A panel is no special case. Its rows belong to a person just as a child table's belong to a row.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from ..schema.rows import RealRows
from ..schema.scales import primitive_table

MAIN = ""
"""The name of the table that has the target."""

_FEWEST_SAMPLED = 1_000  # people, however long their histories are


@dataclass(frozen=True)
class Linked:
    """A tree of tables, each listed after its parent. Rows are in order of owner, and then of time.

    Attributes:
        owners: By table, the position of each row's parent row or, in `MAIN`, its person's number.
            People are numbered from 0, and each has a row.
        parents: By child table, the name of its parent.
        weights: By person, how many of the population they stand for, if that differs.
        households: By person, whom they count as one with in matters of privacy, if anyone.
    """

    tables: dict[str, pd.DataFrame]
    owners: dict[str, np.ndarray]
    parents: dict[str, str]
    weights: np.ndarray | None = None
    households: np.ndarray | None = None

    @property
    def n_people(self) -> int:
        """How many people the rows belong to."""
        return int(self.owners[MAIN].max(initial=-1)) + 1

    @property
    def primitive(self) -> Self:
        """The same rows as numbers, booleans and text."""
        return self.map(lambda _, table: primitive_table(table))

    def children(self, name: str) -> list[str]:
        """The tables right under this one."""
        return [child for child, parent in self.parents.items() if parent == name]

    def ancestors(self, name: str) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each table above this one, the nearest first, with each row's position there."""
        rows = np.arange(len(self.owners[name]))
        while name != MAIN:
            name, rows = self.parents[name], self.owners[name][rows]
            yield name, rows

    def people(self, name: str) -> np.ndarray:
        """For each of a table's rows, its person's number."""
        owners = self.owners[name]
        return owners if name == MAIN else self.people(self.parents[name])[owners]

    def people_of_owners(self, name: str) -> np.ndarray:
        """For each of a table's `counts`, the person whom its owner is or belongs to."""
        return np.arange(self.n_people) if name == MAIN else self.people(self.parents[name])

    def rows(self, name: str) -> RealRows:
        """One table, with whose its rows are, and what they weigh."""
        people = self.people(name)
        weights = None if self.weights is None else self.weights[people]
        holders = people if self.households is None else self.households[people]
        return RealRows(self.tables[name], holders, weights=weights)

    def counts(self, name: str) -> np.ndarray:
        """How many of a table's rows each parent row has or, in `MAIN`, each person."""
        n_owners = self.n_people if name == MAIN else len(self.tables[self.parents[name]])
        return np.bincount(self.owners[name], minlength=n_owners)

    def places(self, name: str) -> np.ndarray:
        """For each of a table's rows, how many of its owner's come before it."""
        owners = self.owners[name]
        return np.arange(len(owners)) - owners.searchsorted(owners)

    def map(self, change: Callable[[str, pd.DataFrame], pd.DataFrame]) -> Self:
        """The same rows with other columns or values, which `change` gives for each table."""
        return replace(self, tables={name: change(name, t) for name, t in self.tables.items()})

    def take(self, people: np.ndarray) -> "Linked":
        """The whole histories of these people, given by number or as a mask."""
        is_taken = np.zeros(self.n_people, bool)
        is_taken[people] = True
        return self.keep(MAIN, is_taken[self.owners[MAIN]])

    def keep(self, name: str, is_kept: np.ndarray) -> "Linked":
        """Keep some of one table's rows, and under it only the rows that belong to those."""
        tables, owners = dict(self.tables), dict(self.owners)
        tables[name], owners[name] = tables[name][is_kept], owners[name][is_kept]
        tables[name] = tables[name].reset_index(drop=True)
        by_person = [self.weights, self.households]
        if name == MAIN:
            owners[name], people = pd.factorize(owners[name])
            by_person = [None if each is None else each[people] for each in by_person]
        kept = Linked(tables, owners, self.parents, *by_person)
        for child in self.children(name):
            kept = kept.keep(child, is_kept[owners[child]])
            kept.owners[child] = (is_kept.cumsum() - 1)[kept.owners[child]]
        return kept

    def sample(self, most_rows: int) -> np.ndarray:
        """Choose people evenly, until one of the tables would have over so many of their rows."""
        order = np.random.default_rng(0).permutation(self.n_people)
        sizes = [np.bincount(self.people(name), minlength=self.n_people) for name in self.tables]
        fits = np.cumsum(np.array(sizes)[:, order], axis=1).max(axis=0) <= most_rows
        return order[: max(fits.sum(), _FEWEST_SAMPLED)]

    def before(self, name: str) -> "Linked":
        """The tables that are listed before this one."""
        names = list(self.tables)[: list(self.tables).index(name)]
        parents = {child: self.parents[child] for child in names[1:]}
        return replace(self, tables={each: self.tables[each] for each in names}, parents=parents)

    def head(self, n_rows: int) -> "Linked":
        """The first rows of the main table, with theirs in the others."""
        return self.keep(MAIN, np.arange(len(self.owners[MAIN])) < n_rows)

    @staticmethod
    def joined(parts: Sequence["Linked"]) -> "Linked":
        """Put different people's histories one after another."""
        tables, owners = {}, {}
        for name in parts[0].tables:
            starts = np.cumsum([0, *(len(part.counts(name)) for part in parts)])
            tables[name] = pd.concat([part.tables[name] for part in parts], ignore_index=True)
            moved = (part.owners[name] + start for part, start in zip(parts, starts, strict=False))
            owners[name] = np.concatenate(list(moved))
        return Linked(tables, owners, parts[0].parents)
