"""Write a pulled table to one local file."""

from pathlib import Path

import pandas as pd
from pandas.api import types

from fairrelease.core.catalog.folder import replacing
from fairrelease.core.errors import InputError

# Text that a spreadsheet would run. A signed number, or a sign alone, is no formula.
_FORMULA = r"^([=@\t\r]|[+-][\d.,\s+-]*[^\d.,\s+-])"


def export(table: pd.DataFrame, path: Path) -> None:
    """Write `.parquet` exactly, or `.csv` with an apostrophe before anything like a formula."""
    suffix = path.suffix.lower()
    if suffix not in (".parquet", ".csv"):
        raise InputError(f"Cannot tell what to write to {path}; end it in .parquet or .csv.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            if suffix == ".parquet":
                table.to_parquet(draft, index=False)
            else:
                header = _inert(table.columns.to_series()).tolist()
                table.apply(_inert).to_csv(draft, index=False, header=header)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _inert(column: pd.Series) -> pd.Series:
    if types.is_numeric_dtype(column):
        return column
    return column.astype("str").str.replace(_FORMULA, r"'\1", regex=True)
