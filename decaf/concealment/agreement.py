"""Tell rows that are one person's from strangers', by the columns in which they agree."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

_CONSTANT = 0.7  # Cohen's kappa between two rows of one person; a tenth of cells may be mistyped
_FEWEST_PAIRS, _MOST_PAIRS, _MOST_ROWS = 25, 3_000, 50_000
_FEW_TRAITS = 3


class Agreement:
    """Some columns of a table whose rows are in random order, so that the first are strangers."""

    def __init__(self, codes: Sequence[np.ndarray], names: Sequence[str]) -> None:
        """Each column is given as codes, with -1 for missing."""
        self.names, self._matrix = names, np.array(codes, np.int32).T

    def constant(self, groups: np.ndarray, rows: np.ndarray) -> list[str]:
        """The columns in which two of these rows agree when they are of one group."""
        rows = rows[np.argsort(groups[rows], kind="stable")]
        firsts = np.flatnonzero(groups[rows[1:]] == groups[rows[:-1]])
        if len(firsts) < _FEWEST_PAIRS or not self.names:
            return []
        firsts = firsts[:: len(firsts) // _MOST_PAIRS + 1]
        one, other = self._matrix[rows[firsts]], self._matrix[rows[firsts + 1]]
        strangers = self._matrix[np.arange(len(one)) % len(self._matrix)]
        is_known = (one >= 0) & (other >= 0)
        is_compared = (one >= 0) & (strangers >= 0)
        chance = ((one != strangers) & is_compared).sum(0) / is_compared.sum(0).clip(1)
        expected, differing = chance * is_known.sum(0), ((one != other) & is_known).sum(0)
        is_constant = (expected >= _FEWEST_PAIRS / 2) & (differing <= (1 - _CONSTANT) * expected)
        return [name for name, found in zip(self.names, is_constant, strict=True) if found]


def are_strangers(
    table: pd.DataFrame, name: str, values: np.ndarray, protected: Sequence[str]
) -> bool:
    """Whether the rows that share one of a column's `values` seem to be different people's.

    One person's agree in a protected column, or in most others. A postcode's agree only in a few.
    """
    rows = table.sample(min(len(table), _MOST_ROWS), random_state=0)
    codes = {other: pd.factorize(column)[0] for other, column in rows.items()}
    others = [other for other in table if other != name and codes[other].max() > 0]
    agreement = Agreement([codes[other] for other in others], others)
    constant = agreement.constant(codes[name], np.flatnonzero(rows[name].isin(values)))
    return {*constant}.isdisjoint(protected) and len(constant) < max(len(others) / 2, _FEW_TRAITS)
