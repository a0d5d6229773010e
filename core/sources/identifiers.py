"""Recognise columns that identify people, and fill them with values that nobody has."""

import re
from typing import Self

import numpy as np
import pandas as pd
from pandas.api import types

from fairrelease.core.audit.results import Record
from fairrelease.core.sources.numbers import NUMBERS
from fairrelease.core.sources.text import MANY, declare
from fairrelease.decaf.encoding import MAX_CATEGORIES, is_number

_ID_NAME = r"(?i:(\b|_)(id|key|nbr|no|number|phone|ssn))$|[a-z]I[dD]$"
_EMAIL = r"[^@\s]+@[^@\s]+\.[^@\s]+"
_LARGEST_CODE = 999
_CHOICES = "id, drop, numeric or categorical"


def why_identifying(column: pd.Series) -> str | None:
    """What marks a column of numbers or text as an identifier. Raises where that is unclear."""
    cells = column.dropna()
    return _of_numbers(cells) if is_number(cells) else _of_text(cells.astype("str"))


def is_named_as_id(column: pd.Series) -> bool:
    return bool(re.search(_ID_NAME, str(column.name)))


class Identifier(Record):
    """Numbers from `first` on, or else text."""

    first: int | None = None
    is_email: bool = False

    @classmethod
    def unlike(cls, real: pd.Series, n_rows: int) -> Self:
        """`real` has a sample of the column or, of numbers, the least and the greatest."""
        real = real.dropna()
        if not is_number(real) or real.empty:
            return cls(is_email=_are_emails(real.astype("str")))
        low, high = int(real.min()), int(real.max())
        most = 2**53 if real.dtype.kind not in "iu" else np.iinfo(real.dtype.type).max
        above = 10 ** len(str(abs(high)))  # round, so that it says little of the greatest
        if above + n_rows > most and low > n_rows:
            return cls(first=1)
        return cls(first=above if above + n_rows < 2**63 else None)

    def values(self, rows: range) -> pd.Series:
        if self.first is not None:
            return pd.Series(rows) + self.first
        return "synthetic-" + pd.Series(rows).astype("str") + "@example.invalid" * self.is_email


def _of_numbers(cells: pd.Series) -> str | None:
    name, named = str(cells.name).lower(), is_named_as_id(cells)
    if named and len(cells) and cells.is_unique and (cells % 1 == 0).all():
        return "unique numbers under such a name"
    if cells.nunique() > MANY and types.is_integer_dtype(cells):
        repeats = named and cells.max() > _LARGEST_CODE
        if repeats or (name.endswith("id") and cells.is_unique):  # CUSTOMERID, or PAID
            raise declare(cells, "may identify people", f"{_CHOICES}, or name it in `entity_key`")
    return None


def _of_text(cells: pd.Series) -> str | None:
    n_distinct = cells.nunique()
    if _are_emails(cells):
        return "e-mail addresses"
    is_prose = n_distinct > MANY and cells.str.count(" ").mean() >= 3
    if n_distinct <= max(MANY, len(cells) / 2):
        return "free text" if is_prose and n_distinct > MAX_CATEGORIES else None
    # Numbers of several lengths are more often amounts than identifiers.
    amounts = cells.str.fullmatch(NUMBERS["."]).mean() > 0.9 and cells.str.len().nunique() > 1
    if amounts and not is_named_as_id(cells):
        raise declare(
            cells, "has so many different values that they could identify people", _CHOICES
        )
    return "free text" if is_prose else "mostly unique text"


def _are_emails(cells: pd.Series) -> bool:
    return bool(cells.str.fullmatch(_EMAIL).mean() > 0.5)
