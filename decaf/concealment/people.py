"""Find whose rows a table's are, where no key says so.

Rows that share a value are one person's, or one household's, if they also agree in traits that have
nothing to do with each other, such as a sex, a region and a score. Counting such rows once protects
their combination of common values too. A precise number is concealed whether or not this succeeds.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ..schema.columns import entropy
from ..schema.rows import RARE_BELOW, RealRows, number_rows
from ..schema.scales import primitive
from .numbers import Agreement, find_private_numbers, is_widely_held, public_columns
from .personal import MANY, holds_given_names_only

_NEW_TRAIT = 0.3  # nats that a column adds to the others
HOUSEHOLD = 20  # rows
_COMBINED = 5  # of the most varied columns


@dataclass(frozen=True)
class Key:
    """The columns that say whose row it is. Without any, no two rows are one person's."""

    names: list[str] = field(default_factory=list)
    shared: list[Any] = field(default_factory=list)  # values that strangers have, such as 0

    def links(self, table: pd.DataFrame) -> np.ndarray:
        """Which rows have a value that says whose they are. Each of the others is a person."""
        links = np.full(len(table), bool(self.names))
        for name in self.names:
            links &= (table[name].notna() & ~primitive(table[name]).isin(self.shared)).to_numpy()
        return links

    def people(self, table: pd.DataFrame) -> np.ndarray:
        """Number each row's person, from 0."""
        alone = -1 - np.arange(len(table))
        return pd.factorize(np.where(self.links(table), number_rows(table[self.names]), alone))[0]

    def rows(self, seen: pd.DataFrame, table: pd.DataFrame) -> RealRows:
        """The rows of `seen`, with their people as the key's columns in `table` give them."""
        return RealRows(seen, self.people(table))


@dataclass(frozen=True)
class Repeats:
    """A key that was found, and the evidence for it."""

    key: Key
    constant: list[str]  # the columns in which its rows agree
    n_linked: int  # rows that are not their person's first

    def __str__(self) -> str:
        listed = ", ".join(map(repr, self.constant[:4]))
        return f"rows that share {' and '.join(map(repr, self.key.names))} also agree in {listed}"


def find_repeats(
    real: RealRows,
    protected: Sequence[str] = (),
    identifiers: Collection[str] = (),
    public: Collection[str] = (),
    labels: Collection[str] = (),
) -> Repeats | None:
    """Find the key that joins the most rows into people, without dividing anyone in `real.people`.

    Args:
        identifiers: Columns that are not published, as they may say who someone is.
        public: Columns whose values are nobody's own.
        labels: Columns that are known to hold categories.
    """
    rows = RealRows.of(real.table[real.is_first])
    table = rows.primitive.table
    search = _KeySearch(table, protected, identifiers, public)
    private = find_private_numbers(rows.with_table(rows.table[search.traits]), protected, public)
    names = [
        name
        for name in sorted(search.sizes, key=search.sizes.__getitem__, reverse=True)
        if search.sizes[name] > MANY
        and name not in {*protected, *labels}
        and not holds_given_names_only(rows.table[name])  # which have one sex, and many bearers
    ]

    def key_of(name: str) -> Key:
        counts = table[name].value_counts()
        recurring = counts.index[counts > 1]
        shared = recurring.difference(private[name]).tolist() if name in private else []
        wide = counts.index[is_widely_held(counts.to_numpy(), len(table))].tolist()
        alike = [value for value in wide if search.is_one_person(name, value)]
        return Key([name], [value for value in sorted({*shared, *wide}) if value not in alike])

    def is_among(key: Key, columns: Collection[str]) -> bool:
        return len(key.names) == 1 and key.names[0] in columns

    def worth(found: Repeats) -> float:
        """The coarser a key's values, the more strangers it joins by chance."""
        return found.n_linked * (
            1 + 0.2 * is_among(found.key, identifiers) + 0.1 * is_among(found.key, private)
        )

    filled = [name for name in names if table[name].count() > 0.9 * len(table)]
    varied = [name for name in filled if name not in identifiers][:_COMBINED]
    keys = [key_of(name) for name in names if name not in public]
    keys += [Key(list(some)) for size in (2, 3) for some in combinations(varied, size)]
    found = (search.repeats(key, is_among(key, private)) for key in keys)
    whole = (each for each in found if each and _keeps_people_whole(real, each.key))
    return max(whole, key=worth, default=None)


def _keeps_people_whole(real: RealRows, key: Key) -> bool:
    if real.n_people == len(real.table):
        return True
    joined = key.people(real.table)
    return int(real.first_of_each(joined).sum()) == real.n_people


class _KeySearch:
    """A table as codes, with -1 for missing."""

    def __init__(
        self,
        table: pd.DataFrame,
        protected: Sequence[str],
        identifiers: Collection[str],
        public: Collection[str],
    ) -> None:
        order = np.random.default_rng(0).permutation(len(table))
        self._table, self._protected = table.iloc[order], {*protected}
        self._codes = {name: pd.factorize(column)[0] for name, column in self._table.items()}
        self.sizes = {name: int(codes.max()) + 1 for name, codes in self._codes.items()}
        self.traits = [n for n in table if n not in identifiers and self.sizes[n] > 1]
        self._public = (
            public_columns(RealRows.of(table[self.traits]), protected, public) - self._protected
        )
        self._constant = Agreement([self._codes[n] for n in self.traits], self.traits).constant
        own = [name for name in self.traits if name in self._protected]
        self._constant_protected = Agreement([self._codes[n] for n in own], own).constant

    def repeats(self, key: Key, is_private: bool) -> Repeats | None:
        """Among all rows that share a value or, where many do by chance, among the regulars."""
        people = key.people(self._table)
        sizes = np.bincount(people)[people]
        n_linked = len(people) - int(people.max()) - 1
        if key.names[1:] and is_widely_held(sizes, len(people)).any():
            return None
        needs_protected = not is_private and key.names[0] in self.traits
        for least in 2, RARE_BELOW:
            rows = np.flatnonzero(sizes >= least)
            if needs_protected and not self._constant_protected(people, rows):
                continue  # which is far quicker to see than all that is constant
            constant = [n for n in self._constant(people, rows) if n not in key.names]
            if constant and key.names[1:]:  # what one column fixes says nothing of the combination
                alone = (self._constant(self._codes[name], rows) for name in key.names)
                constant = sorted({*constant}.difference(*alone), key=constant.index)
            if constant and self._are_people(key, constant, sizes[rows].mean(), is_private):
                return Repeats(key, constant, n_linked)
        return None

    def is_one_person(self, name: str, value: Any) -> bool:
        """Whether the many rows that have this value are a regular's, or else a crowd's."""
        rows = np.flatnonzero(self._table[name].isin([value]))
        if not {*self._constant_protected(self._codes[name], rows)} - {name}:
            return False
        constant = [other for other in self._constant(self._codes[name], rows) if other != name]
        return self._n_unrelated(constant) >= 2

    def _are_people(self, key: Key, constant: list[str], size: float, is_private: bool) -> bool:
        """A postcode fixes a city, an employer a sector, and a survey's weight a sex and a race."""
        if self._public.issuperset(key.names):
            personal = [name for name in constant if name not in self._public]
            return bool(self._protected & {*personal}) and self._n_unrelated(personal) >= 3
        n_traits, is_identifier = self._n_unrelated(constant), key.names[0] not in self.traits
        if is_identifier and (size <= HOUSEHOLD or self._protected & {*constant}):
            return True
        is_most = size <= HOUSEHOLD or len(constant) >= len(self.traits) / 2
        if n_traits >= 3 and is_most and (is_private or is_identifier):
            return True
        # A private number is concealed in any case, and a few coarse traits point at nobody.
        is_telling = not is_private or any(self.sizes[name] > MANY for name in constant)
        return bool(self._protected & {*constant}) and n_traits >= (2 if is_telling else 3)

    def _n_unrelated(self, names: list[str]) -> int:
        """How many of these columns say something new, where a city and its state count once."""
        joint, count = np.zeros(len(self._table), int), 0
        ordered = (self._codes[name] + 1 for name in sorted(names, key=self.sizes.__getitem__))
        for codes in {
            column.tobytes(): column for column in ordered
        }.values():  # one of each that match
            both = number_rows(pd.DataFrame({"joint": joint, "codes": codes}))
            before, alone, after = (entropy(each) for each in (joint, codes, both))
            count += not count or after - max(before, alone) > _NEW_TRAIT
            joint = both
        return count
