"""Recognise identifiers that are of no known personal kind, by how seldom their values recur."""

import re

import pandas as pd
from pandas.api import types

from fairrelease.core.parsing.numbers import NUMBERS
from fairrelease.core.parsing.text import declare, entity_key_line
from fairrelease.decaf.privacy.personal import MANY
from fairrelease.decaf.table.columns import MAX_CATEGORIES, is_number

_ID_NAME = r"(?i:(\b|_)(id|key|nbr|no|number|phone|ssn))$|[a-z]I[dD]$"
_LARGEST_CODE = 999
_CHOICES = "id, drop, numeric or categorical"


def why_identifying(column: pd.Series) -> str | None:
    """What marks a column of numbers or text as an identifier. Raises where that is unclear."""
    cells = column.dropna()
    return _of_numbers(cells) if is_number(cells) else _of_text(cells.astype("str"))


def is_named_as_id(column: pd.Series) -> bool:
    return bool(re.search(_ID_NAME, str(column.name)))


def _of_numbers(cells: pd.Series) -> str | None:
    name, named = str(cells.name).lower(), is_named_as_id(cells)
    if named and len(cells) and cells.is_unique and (cells % 1 == 0).all():
        return "unique numbers under such a name"
    if cells.nunique() > MANY and types.is_integer_dtype(cells):
        repeats = named and cells.max() > _LARGEST_CODE
        if repeats or (name.endswith("id") and cells.is_unique):  # CUSTOMERID, or PAID
            line = entity_key_line([str(cells.name)])
            raise declare(cells, "may identify people", f"{_CHOICES}, or add the line {line}")
    return None


def _of_text(cells: pd.Series) -> str | None:
    n_distinct = cells.nunique()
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
