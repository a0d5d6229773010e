"""Read Parquet in batches of bounded size, however much its text repeats."""

from collections.abc import Iterator
from functools import partial
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fairrelease.ingest.readers.cells import BATCH_CELLS, WITHOUT_VIEWS, require_width
from fairrelease.tables import TEXT_TYPES, cell_sizes

PANDAS_DTYPE = b"pandas dtype"
"""A field's mark of the dtype that pandas saved it from."""

_UNREAD = pa.list_(pa.bool_())  # the type of the empty column that stands for a nested one
_DELTAS = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}
_BATCH_BYTES = 50_000_000
_FEW_ROWS = 100
_WIDEST_NUMBER = 32  # bytes


def read_parquet(content: IO[bytes], origin: str) -> Iterator[pa.Table]:
    """A Parquet file, in batches. No release can have a nested column, so those come empty."""
    # In nanoseconds, Spark's INT96 timestamps would wrap round after the year 2262.
    options = {"buffer_size": 2**20, "pre_buffer": False, "coerce_int96_timestamp_unit": "us"}
    open_file = partial(pq.ParquetFile, content, **options)
    file = open_file()
    require_width(len(file.schema_arrow), origin)
    wanted = _fields(file.schema_arrow)
    flat = {field.name for field in wanted if field.type != _UNREAD}
    # A long text may be saved once and stand in every row. It is read as a code where Arrow can do
    # that, and otherwise a few rows at a time.
    long, coded = _long_columns(file) & flat, _codable_columns(file) & flat
    most_rows = BATCH_CELLS // max(len(wanted), 1)
    pieces = open_file(read_dictionary=list(coded)).iter_batches(
        _FEW_ROWS if long - coded else most_rows, columns=sorted(flat)
    )
    for batch in _regrouped(pieces, most_rows):
        for rows in _slices(batch):
            yield _with_fields(rows, wanted)


def _fields(schema: pa.Schema) -> pa.Schema:
    """The columns to give. A named index of pandas comes first, and an unnamed one is none."""
    saved = schema.pandas_metadata or {}
    dtypes = {entry["field_name"]: entry["numpy_type"] for entry in saved.get("columns", [])}
    kept = [field for field in schema if not field.name.startswith("__index_level_")]
    kept.sort(key=lambda field: field.name not in saved.get("index_columns", []))

    def read_as(kind: pa.DataType) -> pa.DataType:
        is_nested = pa.types.is_nested(getattr(kind, "storage_type", kind))
        return _UNREAD if is_nested else WITHOUT_VIEWS.get(kind, kind)

    return pa.schema(
        pa.field(each.name, read_as(each.type), True, {PANDAS_DTYPE: dtypes.get(each.name) or ""})
        for each in kept
    )


def _long_columns(file: pq.ParquetFile) -> set[str]:
    """The columns whose cells can be of any length."""
    return {
        column.path
        for column in map(file.schema.column, range(len(file.schema)))
        if column.physical_type == "BYTE_ARRAY" or column.length > _WIDEST_NUMBER
    }


def _codable_columns(file: pq.ParquetFile) -> set[str]:
    """The columns that Arrow can read as dictionaries: text that is nowhere delta-encoded."""
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    chunks = (group.column(at) for group in groups for at in range(group.num_columns))
    deltas = {chunk.path_in_schema for chunk in chunks if _DELTAS & {*chunk.encodings}}
    return {
        field.name
        for field in file.schema_arrow
        if field.type in TEXT_TYPES or pa.types.is_dictionary(field.type)
    } - deltas


def _regrouped(pieces: Iterator[pa.RecordBatch], most_rows: int) -> Iterator[pa.Table]:
    """Join small pieces, until they have so many rows or fill a batch's bytes."""
    held, n_rows, n_bytes = [], 0, 0
    for piece in pieces:
        held.append(piece)
        n_rows, n_bytes = n_rows + len(piece), n_bytes + piece.get_total_buffer_size()
        if n_rows >= most_rows or n_bytes >= _BATCH_BYTES:
            yield pa.Table.from_batches(held)
            held, n_rows, n_bytes = [], 0, 0
    if held:
        yield pa.Table.from_batches(held)


def _slices(batch: pa.Table) -> Iterator[pa.Table]:
    """Cut a batch so that each slice's text fits a batch's bytes once it is spelt out."""
    sizes = sum(map(cell_sizes, batch.columns), np.zeros(len(batch), np.int64))
    _, starts, lengths = np.unique(
        sizes.cumsum() // _BATCH_BYTES, return_index=True, return_counts=True
    )
    return map(batch.slice, starts, lengths)


def _with_fields(rows: pa.Table, wanted: pa.Schema) -> pa.Table:
    """The rows in the wanted order and types. Two columns may have one name."""
    places = {name: iter(rows.schema.get_all_field_indices(name)) for name in wanted.names}
    columns = [
        pa.nulls(len(rows), _UNREAD) if field.type == _UNREAD else rows[next(places[field.name])]
        for field in wanted
    ]
    return pa.table(columns, schema=wanted).combine_chunks()
