"""Tables between Arrow, pandas and Parquet, with no loss of type, and in pieces of bounded size."""

import io
import weakref
from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

TEXT_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
_NATIVE = [
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_boolean,
    pa.types.is_string,
    pa.types.is_large_string,
    pa.types.is_string_view,
    pa.types.is_dictionary,
    pa.types.is_timestamp,
    pa.types.is_duration,
]


class TableFile:
    """A list of tables on disk, so that many can be kept without fitting in memory.

    Its file has no name, so it goes with this object, and no crash can leave it behind.
    """

    def __init__(self, compression: str | None = None) -> None:
        self._file, self._starts = TemporaryFile(), list[int]()  # noqa: SIM115
        self._options = pa.ipc.IpcWriteOptions(compression=compression)
        weakref.finalize(self, self._file.close)

    def append(self, table: pa.Table) -> None:
        """Add a table at the end."""
        self._starts.append(self._file.seek(0, io.SEEK_END))
        with pa.ipc.new_stream(self._file, table.schema, options=self._options) as stream:
            stream.write_table(table)

    def __iter__(self) -> Iterator[pa.Table]:
        for start in self._starts:
            self._file.seek(start)
            yield pa.ipc.open_stream(self._file).read_all()


def rows_within(cells: int, n_columns: int, most: int) -> int:
    """How many rows of this width fit in so many `cells`, up to `most`."""
    return min(most, cells // max(n_columns, 1))


def cell_sizes(cells: pa.ChunkedArray) -> np.ndarray:
    """The bytes of text in each row of a column, however it is encoded."""

    def sizes(chunk: pa.Array) -> pa.Array:
        if pa.types.is_dictionary(chunk.type):
            return pc.binary_length(chunk.dictionary).take(chunk.indices)
        return pc.binary_length(chunk)

    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if kind not in TEXT_TYPES:  # of lists and the like, the mean size
        is_small = pa.types.is_primitive(kind) or pa.types.is_decimal(kind)
        return np.full(len(cells), 0 if is_small else cells.nbytes // max(len(cells), 1))
    return np.concatenate([[0], *(sizes(c).fill_null(0).to_numpy() for c in cells.chunks)])[1:]


def to_frame(table: pa.Table) -> pd.DataFrame:
    """An Arrow table as a DataFrame, with the dtypes that `to_series` gives."""
    columns = zip(table.column_names, table.columns, strict=True)
    return pd.DataFrame({name: to_series(cells) for name, cells in columns}, copy=False)


def to_series(cells: pa.ChunkedArray) -> pd.Series:
    """An Arrow column as a Series.

    Integers with missing values do not become floats, nor dates and Decimals slow Python objects.
    """
    if not any(is_kind(cells.type) for is_kind in _NATIVE):
        return pd.Series(pd.arrays.ArrowExtensionArray(cells))
    if cells.null_count and (pa.types.is_integer(cells.type) or pa.types.is_boolean(cells.type)):
        nullable = pd.array(cells[:0].to_numpy()).dtype
        return cells.to_pandas(types_mapper=lambda _: nullable)
    return cells.to_pandas()


def to_arrow(frame: pd.DataFrame) -> pa.Table:
    """A DataFrame as an Arrow table, without its index."""
    return pa.table({name: pa.array(column, from_pandas=True) for name, column in frame.items()})


def joined(tables: Iterable[pa.Table]) -> pa.Table:
    """Stack tables, widening a column's type where they differ."""
    return pa.concat_tables(tables, promote_options="permissive")


def to_parquet(table: pa.Table) -> bytes:
    """A table as Parquet. Equal tables give equal bytes, whatever their layout in memory."""
    buffer = io.BytesIO()
    pq.write_table(table.combine_chunks(), buffer, compression="zstd")
    return buffer.getvalue()


def from_parquet(data: bytes, columns: list[str] | None = None) -> pa.Table:
    """Read Parquet's bytes, or only some of their columns."""
    return pq.ParquetFile(pa.BufferReader(data)).read(columns)


def duration_units(schema: pa.Schema) -> dict[str, str]:
    """By duration column, its unit in words, such as "seconds"."""
    words = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
    return {f.name: words[f.type.unit] for f in schema if pa.types.is_duration(f.type)}
