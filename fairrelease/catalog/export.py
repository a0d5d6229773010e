"""Write a pulled table to one local file, a part at a time."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pandas.api import types

from fairrelease.decaf.errors import InputError
from fairrelease.storage.folder import replacing

# Text that a spreadsheet would run. A signed number, or a sign alone, is no formula.
_FORMULA = r"^([=@\t\r]|[+-][\d.,\s+-]*[^\d.,\s+-])"


def export(parts: Iterator[pa.Table], path: Path) -> int:
    """Write `.parquet` exactly, or `.csv` with an apostrophe before anything like a formula.

    Returns the number of rows.
    """
    write = {".parquet": _write_parquet, ".csv": _write_csv}.get(path.suffix.lower())
    if write is None:
        raise InputError(f"Cannot tell what to write to {path}; end it in .parquet or .csv.")
    first = next(parts)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            return sum(write(chain([first], parts), first.schema, draft))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _write_parquet(parts: Iterator[pa.Table], schema: pa.Schema, path: Path) -> Iterator[int]:
    with pq.ParquetWriter(path, schema) as writer:
        for part in parts:
            writer.write_table(part)
            yield len(part)


def _write_csv(parts: Iterator[pa.Table], schema: pa.Schema, path: Path) -> Iterator[int]:
    with path.open("w", encoding="utf-8", newline="") as file:
        pd.DataFrame(columns=_inert(pd.Series(schema.names))).to_csv(file, index=False)
        for part in parts:
            part.to_pandas().apply(_inert).to_csv(file, index=False, header=False)
            yield len(part)


def _inert(column: pd.Series) -> pd.Series:
    if types.is_numeric_dtype(column) or column.dtype.kind == "m":
        return column
    return column.astype("str").str.replace(_FORMULA, r"'\1", regex=True)
