"""Guess how several tables belong together, for `init`: each one's parent and key.

A key is a set of a table's columns whose values are found in its parent, in one row each.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd

from fairrelease.decaf.histories.linked import MAIN
from fairrelease.ingest.profile import ColumnProfile, Profile
from fairrelease.tables import to_series

_FOUND = 0.9  # of a table's rows have their key in the parent; the others are orphans
_USED = 0.5  # of the parent's numbers recur, if nothing but their values ties two columns
_MOST_PAIRS, _LONGEST_KEY = 8, 4
_CODE = r"(uu)?id|key|code|no|nbr|num(ber)?|ref(erence)?"
_ODD = np.uint64(0x9E3779B97F4A7C15)  # mixes the hashes of a row's cells


@dataclass(frozen=True)
class Link:
    """A table's parent and its key, which maps its own columns to the parent's.

    Without a key, `remark` says why none was found.
    """

    parent: str = MAIN
    key: dict[str, str] = field(default_factory=dict)
    remark: str = ""
    rank: tuple[bool, int] = (False, 0)  # whether names suggest it, and how many values it has


def draft_links(tables: Mapping[str, Profile], main_name: str) -> dict[str, Link]:
    """Link each table but `MAIN` to its likeliest parent, so that they make a tree.

    Of two parents the finer wins: an item belongs to its order, though it names the customer too.
    """
    search, links = _Search(tables, main_name), dict[str, Link]()
    children = [name for name in tables if name != MAIN]

    def is_under(name: str, top: str) -> bool:
        return name == top or (name != MAIN and is_under(links[name].parent, top))

    for name in children * len(children):  # a parent may come later than its child
        parents = [parent for parent in [MAIN, *links] if not is_under(parent, name)]
        if found := [link for parent in parents if (link := search.link(name, parent)).key]:
            links[name] = max(found, key=lambda link: link.rank)
    return {name: links.get(name) or Link(remark=search.why_none(name)) for name in children}


class _Search:
    """Compares tables by hashes of their cells. A parent is read whole, a child by its sample."""

    def __init__(self, tables: Mapping[str, Profile], main_name: str) -> None:
        self._tables, self._main_name = tables, main_name
        self._cells, self.link = cache(self._read), cache(self._link)

    def why_none(self, name: str) -> str:
        """Say why a table has no parent, and what to do."""
        others = [other for other in self._tables if other != name]
        if list(self._tables[name].sample) == list(self._tables[MAIN].sample):
            return "it has the main table's columns; to read both as one, give a glob in quotes"
        if user := next((self._title(o) for o in others if self.link(o, name).key), None):
            return f"the rows of {user} refer to it, not the reverse; join its columns into those"
        return self.link(name, MAIN).remark

    def _link(self, child: str, parent: str) -> Link:
        pairs = dict(self._pairs(child, parent))
        shared = list(pairs)[:_MOST_PAIRS]
        keys = (dict(key) for n in range(_LONGEST_KEY) for key in combinations(shared, n + 1))
        found: list[Link] = []
        for key in keys:
            is_longer = any(link.key.items() <= key.items() for link in found)
            if is_longer or len({*key.values()}) < len(key):
                continue
            ours, theirs = self._rows(child, [*key], False), self._rows(parent, [*key.values()])
            if theirs.is_unique and len(ours) and (share := ours.isin(theirs).mean()) >= _FOUND:
                remark = f"{1 - share:.2%} of its rows have no parent" * bool(share < 1)
                rank = all(pairs[pair] for pair in key.items()), ours.nunique()
                found.append(Link(parent, key, remark, rank))
        best = [link for link in found if link.rank == max(other.rank for other in found)]
        if len(best) == 1 or (best and best[0].rank[0]):
            return best[0]
        title, names = self._title(parent), ", ".join(dict.fromkeys(repr(n) for n, _ in shared))
        if best:
            return Link(remark=f"the values of {names} fit {title} in several ways; choose one")
        if shared:
            return Link(
                remark=f"no unique key was found: {title} has the values of {names} too, but not "
                "in one row each; add the columns that tell those rows apart"
            )
        return Link(remark=f"no unique key was found: no column has the values of one in {title}")

    def _pairs(self, child: str, parent: str) -> list[tuple[tuple[str, str], bool]]:
        """The columns whose values the parent has, likeliest first, and if their names agree."""
        found = []
        for ours in self._tables[child].columns:
            for theirs in self._tables[parent].columns:
                is_named = self._is_named_for(ours, theirs, parent)
                is_own = ours.words == ["id"] and ours.n_values == len(self._tables[child].sample)
                may_fit = is_named or (_is_code(ours) and _is_code(theirs) and not is_own)
                if not may_fit or theirs is self._tables[parent].target:
                    continue
                values = self._rows(child, [ours.name], False)
                known = self._rows(parent, [theirs.name])
                is_used = is_named or values.nunique() >= _USED * min(known.nunique(), len(values))
                if len(values) and is_used and values.isin(known).mean() >= _FOUND:
                    found.append((is_named, ours.n_values, (ours.name, theirs.name)))
        return [(pair, is_named) for is_named, _, pair in sorted(found, reverse=True)]

    def _is_named_for(self, ours: ColumnProfile, theirs: ColumnProfile, parent: str) -> bool:
        """Whether two names agree, as `loan_id` does with `LoanID`, or with `id` in `loans`."""
        own, its = (re.sub(r"[\W_]", "", column.name.lower()) for column in (ours, theirs))
        table = re.findall(r"[a-z]{3,}", (parent or self._main_name).lower())
        names_table = any(word.rstrip("s")[:5] in own for word in table)
        is_reference = _is_code(ours) or any(own == word.rstrip("s") for word in table)
        return own == its != "id" or (its == "id" and names_table and is_reference)

    def _rows(self, table: str, columns: list[str], is_whole: bool = True) -> pd.Series:
        """A hash of these cells, for each row that has them all."""
        cells = np.array([self._cells(table, name, is_whole) for name in columns])
        mixed = np.zeros(cells.shape[1], np.uint64)
        for hashes in cells:
            mixed = mixed * _ODD + hashes
        return pd.Series(mixed[cells.all(axis=0)])

    def _read(self, table: str, column: str, is_whole: bool) -> np.ndarray:
        found = self._tables[table]
        if not is_whole:
            return _hashes(found.sample[column])
        return np.concatenate([_hashes(to_series(part[column])) for part in found.spool])

    def _title(self, name: str) -> str:
        return repr(name) if name else "the main table"


def _is_code(column: ColumnProfile) -> bool:
    return column.type in ("id", None) or column.is_called(_CODE)


def _hashes(cells: pd.Series) -> np.ndarray:
    """Equal for 7, 7.0 and " 7", since two files may store one key differently. 0 if missing."""
    text = cells.astype("str").str.strip().str.removesuffix(".0").fillna("")
    return pd.util.hash_array(text.to_numpy(object)) * (text != "").to_numpy(bool)
