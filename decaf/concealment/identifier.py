"""Made-up values for a column that identifies people."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ..schema.columns import is_number
from ..schema.scales import dtype_named
from .personal import are_emails


@dataclass(frozen=True)
class Identifier:
    """Numbers from `first` on, or else text."""

    first: int | None = None
    is_email: bool = False
    dtype: str = "str"  # that `fill` gives

    @classmethod
    def unlike(cls, real: pd.Series, n_rows: int) -> Self:
        """`real` has a sample of the column or, of numbers, the least and the greatest."""
        real = real.dropna()
        if not is_number(real) or real.empty:
            return cls(is_email=are_emails(real.astype("str")))
        low, high = int(real.min()), int(real.max())
        most = 2**53 if real.dtype.kind not in "iu" else np.iinfo(real.dtype.type).max
        above = 10 ** len(str(abs(high)))  # round, so that it says little of the greatest
        if 10 * above + n_rows <= most:  # out of reach of the real ones that are still to come
            above *= 10
        if above + n_rows > most and low > n_rows:
            return cls(first=1)
        return cls(first=above if above + n_rows < 2**63 else None)

    @classmethod
    def unrelated(cls, is_numeric: bool) -> Self:
        """Without a look at the real ones: numbers so high that hardly any real one is."""
        return cls(first=10**15, dtype="int64") if is_numeric else cls()

    def values(self, rows: range) -> pd.Series:
        if self.first is not None:
            return pd.Series(rows) + self.first
        return "synthetic-" + pd.Series(rows).astype("str") + "@example.invalid" * self.is_email

    def fill(self, is_there: pd.Series) -> pd.Series:
        values = self.values(range(len(is_there))).set_axis(is_there.index)
        return values.astype(dtype_named(self.dtype)).where(is_there)
