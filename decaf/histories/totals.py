"""Columns that sum a row's children up, such as an order's total, or a customer's last visit.

Children are generated given such a column, so they come near it. It is then made exact.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from ..schema.cells import LEAST_EXPECTED
from ..schema.columns import is_number
from ..schema.constraints import Constraint
from ..schema.encoders import Bins
from ..schema.schema import NO_EXCEPTIONS, Schema
from .linked import Linked

_WAYS = ["sum", "max", "min", "mean", "last"]
_EXACT = 0.99  # of the rows
_ROUNDING = 0.0051


@dataclass(frozen=True)
class Total:
    """A `column` of the parent of `child`, which is one `way` of summing up its column `of`.

    Attributes:
        if_none: Its value in a row that has no children.
    """

    column: str
    child: str
    of: str | None  # None for the number of rows
    way: str
    if_none: float | None = None

    def values(self, linked: Linked) -> pd.Series:
        """What the column should be, given primitive rows."""
        counts = pd.Series(linked.counts(self.child))
        if self.of is None:
            return counts.astype(float)
        numbers = linked.tables[self.child][self.of].astype(float)
        found = numbers.groupby(linked.owners[self.child]).agg(self.way).reindex(counts.index)
        return found.mask(counts == 0, self.if_none)

    def applied(self, linked: Linked, schema: Schema, ties: Sequence[Constraint]) -> pd.DataFrame:
        """The parent with that column exact, and formulas worked out again.

        A row that would leave the real range, or break one of the `ties`, stays as it was drawn.
        """
        drawn, wanted = linked.tables[linked.parents[self.child]], self.values(linked)
        exact = schema.encoders[self.column].conform(wanted)
        can_be = wanted.notna() | (schema.encoders[self.column].encode(wanted) >= 0)
        if isinstance(bins := schema.encoders[self.column], Bins) and bins.lows == bins.highs:
            can_be &= wanted.isin(bins.lows) | wanted.isna()
        rows = drawn.assign(**{self.column: exact.where(wanted.notna() | ~can_be)})
        changed = [self.column]
        for tie in (tie for tie in ties if tie.derived and tie.derived not in changed):
            if {*tie.inputs} & {*changed} and tie.computes:
                rows[tie.derived] = schema.compute(tie, rows, NO_EXCEPTIONS)
                changed.append(tie.child)
        for name in changed:
            can_be &= schema.encoders[name].is_in_range(rows[name])
        for tie in (tie for tie in ties if {*tie.columns} & {*changed}):
            can_be &= ~tie.broken(rows, schema.scales)
        return drawn.assign(**{name: rows[name].where(can_be, drawn[name]) for name in changed})


def find_totals(real: Linked, child: str, free: Collection[str]) -> Iterator[Total]:
    """Yield those of the `free` columns of a table's parent that sum its primitive rows up."""
    parent, has_any = real.tables[real.parents[child]], real.counts(child) > 0
    numbers = [name for name, column in real.tables[child].items() if is_number(column)]
    ways = [(None, "size"), *product(numbers, _WAYS)]
    made = {way: Total("", child, *way).values(real)[has_any].to_numpy() for way in ways}
    for name in (name for name in free if is_number(parent[name])):
        stored = parent[name].astype(float)
        own, others = stored[has_any].to_numpy(), stored[~has_any].mode(dropna=False)
        for (of, way), values in made.items():
            agrees, by_chance = (abs(each - values) <= _ROUNDING for each in (own, np.roll(own, 1)))
            is_exact = (agrees | np.isnan(own) & np.isnan(values)).mean() >= _EXACT
            if is_exact and agrees.sum() - by_chance.sum() >= LEAST_EXPECTED:
                yield Total(name, child, of, way, 0.0 if others[:1].eq(0).any() else None)
                break
