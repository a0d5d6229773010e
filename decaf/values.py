"""Between a column's codes and values as a user types them."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from .bins import Bins
from .encoding import Column
from .errors import InputError
from .roles import is_favourable


def code_of(column: Column, value: Any) -> int:
    """The code of a value as the user typed it."""
    if isinstance(column, Bins):
        number = pd.to_numeric(value, errors="coerce")
        fits = number % 1 == 0 or not types.is_integer_dtype(column.dtype)
        if fits and column.lows[0] <= number <= column.highs[-1]:
            return int(column.encode(pd.Series([number]))[0])
    elif (matches := is_favourable(typical_values(column), value)).any():
        return int(matches.argmax())
    raise InputError(f"Column {column.name!r} never has a value like {value!r}; use one it has.")


def typical_values(column: Column) -> pd.Series:
    return column.decode(np.arange(column.size), np.full(column.size, 0.5))
