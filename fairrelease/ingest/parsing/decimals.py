"""Narrow decimals to the 38 digits that Spark and Athena can read."""

from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairrelease.decaf.schema.scales import kind_of, primitive
from fairrelease.ingest.parsing.text import Parser, require_fit

MAX_DIGITS = 38
_LEAST_WHOLE_DIGITS = 20  # so that the type seldom depends on the rows


def narrower(cells: pd.Series) -> Parser | None:
    """For a column of decimals that needs it. It rounds the last places away."""
    if kind_of(cells) != "decimal" or cells.dtype.pyarrow_dtype.precision <= MAX_DIGITS:
        return None
    largest = primitive(cells).abs().fillna(0).max()
    whole_digits = max(len(f"{largest:.0f}") + 1, _LEAST_WHOLE_DIGITS)
    if whole_digits > MAX_DIGITS:
        return primitive
    return partial(_rounded, places=min(cells.dtype.pyarrow_dtype.scale, MAX_DIGITS - whole_digits))


def _rounded(cells: pd.Series, places: int) -> pd.Series:
    require_fit(cells, primitive(cells).abs() < 10.0 ** (MAX_DIGITS - places))
    rounded = pc.round(pa.array(cells), places).cast(pa.decimal128(MAX_DIGITS, places))
    return pd.Series(pd.arrays.ArrowExtensionArray(rounded), cells.index, name=cells.name)
