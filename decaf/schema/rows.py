"""Real rows, and whose they are. Whatever decides that a value may be shown counts people."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from .scales import primitive_table

RARE_BELOW = 5  # people

_DOUBLED_CELLS = 2_000_000  # with twice the rows, fewer of the light ones are lost


@dataclass(frozen=True)
class RealRows:
    """Rows of a table, with whose they are and how many people each stands for."""

    table: pd.DataFrame
    people: np.ndarray  # for each row, its person's number
    even_rows: int | None = None  # so many are an even sample; the rest top small groups up
    weights: np.ndarray | None = None  # how many of the population each row stands for
    unlabelled: "RealRows | None" = None  # of the same sample, but without a target

    @classmethod
    def of(cls, table: pd.DataFrame, key: pd.DataFrame | None = None) -> Self:
        """Rows that agree in the columns of `key` are one person's. Without any, no two are."""
        is_keyed = key is not None and len(key.columns)
        return cls(table, number_rows(key) if is_keyed else np.arange(len(table)))

    @property
    def n_people(self) -> int:
        """How many people the rows belong to."""
        return len(pd.unique(self.people))

    def support(self, names: Sequence[str]) -> np.ndarray:
        """For each row, how many people have its values in these columns."""
        values = number_rows(self.table[list(names)])
        return np.bincount(values[self.first_of_each(values)])[values]

    @property
    def is_first(self) -> np.ndarray:
        """Which rows are their person's first."""
        return ~pd.Series(self.people).duplicated().to_numpy()

    def first_of_each(self, values: np.ndarray) -> np.ndarray:
        """Which rows are the first in which their person has their value."""
        pairs = values.astype(np.int64) * (self.people.max(initial=0) + 1) + self.people
        return ~pd.Index(pairs).duplicated()

    @property
    def even(self) -> "RealRows":
        """The rows that are an even sample of the source, without those that top groups up."""
        rows = slice(self.even_rows)
        weights = None if self.weights is None else self.weights[rows]
        return RealRows(self.table.iloc[rows], self.people[rows], None, weights, self.unlabelled)

    @property
    def everyone(self) -> "RealRows":
        """The even rows and then the unlabelled ones: all the people whom a model will judge."""
        even = replace(self.even, unlabelled=None)
        return RealRows.joined([even, self.unlabelled]) if self.unlabelled else even

    @staticmethod
    def joined(parts: Sequence["RealRows"]) -> "RealRows":
        """Put rows one after another. Their people must be numbered alike."""
        is_weighted = any(part.weights is not None for part in parts)
        return RealRows(
            pd.concat([part.table for part in parts], ignore_index=True),
            np.concatenate([part.people for part in parts]),
            weights=np.concatenate([part.row_weights for part in parts]) if is_weighted else None,
        )

    @property
    def row_weights(self) -> np.ndarray:
        """The `weights`, or 1 for every row."""
        return np.ones(len(self.table)) if self.weights is None else self.weights

    @property
    def person_weights(self) -> np.ndarray | None:
        """Weights by which each person counts once, or None if all have as many rows."""
        n_rows = np.bincount(self.people)[self.people]
        return self.row_weights / n_rows if n_rows.min() < n_rows.max() else None

    @property
    def population(self) -> "RealRows":
        """The even rows, each as often as its weight says, to within one time.

        A row's copies stay one person's, so whatever counts people is not fooled by them.
        """
        even = self.even
        if even.weights is None:
            return even
        rows = even.by_weight(np.arange(len(even.table)))
        return RealRows(even.table.iloc[rows].reset_index(drop=True), even.people[rows])

    def by_weight(self, rows: np.ndarray) -> np.ndarray:
        """Repeat each of these rows' positions as often as its weight says."""
        if self.weights is None or not len(rows):
            return rows
        n_rows = len(rows) * (2 if len(rows) * self.table.shape[1] < _DOUBLED_CELLS else 1)
        order = rows[np.random.default_rng(0).permutation(len(rows))]
        bounds = self.weights[order].cumsum()
        return order[bounds.searchsorted((np.arange(n_rows) + 0.5) / n_rows * bounds[-1])]

    @property
    def primitive(self) -> Self:
        """The same rows as numbers, booleans and text."""
        unlabelled = self.unlabelled and self.unlabelled.primitive
        return replace(self, table=primitive_table(self.table), unlabelled=unlabelled)

    def with_table(self, table: pd.DataFrame) -> Self:
        """The same people and weights, with other values."""
        return replace(self, table=table)

    def one_row_each(self) -> pd.DataFrame:
        """A row of each person, drawn at random, and in random order."""
        order = np.random.default_rng(0).permutation(len(self.table))
        return self.table.iloc[order[~pd.Series(self.people[order]).duplicated().to_numpy()]]


def number_rows(table: pd.DataFrame) -> np.ndarray:
    """Number the distinct rows 0, 1, ... in order of first appearance."""
    numbers = np.zeros(len(table), np.int64)
    for _, column in table.items():
        codes, values = pd.factorize(column, use_na_sentinel=False)
        numbers = pd.factorize(numbers * len(values) + codes)[0]
    return numbers
