"""What real people never are, in any two columns, and how many of a table's rows are that.

It knows nothing of the generator's relations or bins, and so can notice what they miss.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, permutations, product

import numpy as np
import pandas as pd

from ..schema.columns import is_number
from ..schema.rows import RealRows
from .fidelity import Codes, some_rows

_ALL_CODES = 10_000  # of all columns together
_MOST_CODES = 1_000  # of one
_RANKS = 64  # a number that is past a threshold by less than one of these is not counted
_MOST_EXCEPTIONS = 0.1  # of the real rows; with more, two numbers have no order to keep

_View = tuple[str, bool]  # a column, and whether its cells are ranks and not codes


@dataclass(frozen=True)
class Breach:
    """The `share` of a table's rows that lie outside the real outline of two columns.

    Attributes:
        which: Those rows, in words.
        control: The share of real rows that lie outside other people's, or have that order.
    """

    names: tuple[str, str]
    which: str
    share: float
    control: float
    is_order: bool = False


class Outline:
    """Which codes real rows have together, each code's range of every number, and their orders.

    A blank is a code, so the range of ages among those who answered a question is one of them.
    A further real row may lie outside too. To tell how often, each half of the people is held out
    in turn from an outline of the others.
    """

    def __init__(self, real: RealRows) -> None:
        real = some_rows(real)
        table, most = real.table, min(_ALL_CODES // max(real.table.shape[1], 1), _MOST_CODES)
        self.n_people = real.n_people
        self._codes = {name: Codes(column, most) for name, column in table.items()}
        self._edges = {
            name: np.unique(column.astype(float).quantile(np.arange(1, _RANKS) / _RANKS))
            for name, column in table.items()
            if is_number(column) and column.count()
        }
        self._sizes = {(name, False): codes.size for name, codes in self._codes.items()}
        self._sizes |= {(name, True): len(edges) + 2 for name, edges in self._edges.items()}
        self._ordered = [name for name in self._edges if table[name].nunique() > 2]  # no flags
        self._orders = self._shares_above(table)

        cells, half = self._cells(table), pd.factorize(real.people)[0] % 2
        halved = {view: 2 * places + half for view, places in cells.items()}
        varied = [view for view in cells if np.ptp(cells[view])]
        coded, ranked = ([view for view in varied if view[1] == kind] for kind in (False, True))
        self._barred: dict[tuple[_View, _View], tuple[np.ndarray, float]] = {}
        for a, b in [*combinations(coded, 2), *product(coded, ranked)]:
            shape = self._sizes[a], self._sizes[b], 2
            joint = cells[a] * (2 * shape[1]) + halved[b]
            counts = np.bincount(joint, minlength=np.prod(shape)).reshape(shape)
            barred = ~_allowed(counts.sum(axis=2) > 0, is_ranked=b[1])
            if a[0] != b[0] and barred.any():
                outside = counts[~_allowed(counts[..., ::-1] > 0, is_ranked=b[1])]
                self._barred[a, b] = barred.ravel(), outside.sum() / len(table)

    def breaches(self, made: RealRows) -> Iterator[Breach]:
        """Yield one for each way in which a pair of columns can be wrong."""
        table = some_rows(made).table
        cells, orders = self._cells(table), self._shares_above(table)
        for (a, b), (barred, control) in self._barred.items():
            which = f"rows that pair {a[0]} with {b[0]} as no real row does"
            share = barred[cells[a] * self._sizes[b] + cells[b]].mean()
            yield Breach((a[0], b[0]), which, float(share), float(control))
        for (i, a), (j, b) in permutations(enumerate(self._ordered), 2):
            if (control := float(self._orders[i, j])) <= _MOST_EXCEPTIONS:
                which = f"rows in which {a} is above {b}"
                yield Breach((a, b), which, float(orders[i, j]), control, is_order=True)

    def _cells(self, table: pd.DataFrame) -> dict[_View, np.ndarray]:
        """Each row's code in every column, and its rank in every number. A blank's is 0."""
        cells = {(name, False): codes(table[name]) for name, codes in self._codes.items()}
        for name, edges in self._edges.items():
            numbers = table[name].astype(float).to_numpy()
            cells[name, True] = np.where(np.isnan(numbers), 0, edges.searchsorted(numbers) + 1)
        return cells

    def _shares_above(self, table: pd.DataFrame) -> np.ndarray:
        """For every two numbers, the share of rows in which the first is the larger."""
        numbers = np.array([table[name].astype(float) for name in self._ordered])
        return np.array([np.count_nonzero(row > numbers, axis=1) for row in numbers]) / len(table)


def _allowed(seen: np.ndarray, *, is_ranked: bool) -> np.ndarray:
    """The cells that were seen or, of ranks along axis 1, the blank and all between two such."""
    if not is_ranked:
        return seen
    known, allowed = seen[:, 1:], np.ones_like(seen)
    allowed[:, 1:] = np.logical_or.accumulate(known, axis=1)
    allowed[:, :0:-1] &= np.logical_or.accumulate(known[:, ::-1], axis=1)
    return allowed
