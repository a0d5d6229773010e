"""A Parquet file, in batches."""

from collections.abc import Iterator
from functools import partial
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fairrelease.ingest.readers.cells import BATCH_CELLS, require_width
from fairrelease.tables import TEXT_TYPES, cell_sizes

PANDAS_DTYPE = b"pandas dtype"
"""A field's mark of the dtype that pandas saved it from."""

_BATCH_BYTES = 50_000_000


def read_parquet(content: IO[bytes], origin: str) -> Iterator[pa.Table]:
    # In nanoseconds, Spark's INT96 timestamps would wrap round after the year 2262.
    options = {"buffer_size": 2**20, "pre_buffer": False, "coerce_int96_timestamp_unit": "us"}
    open_file = partial(pq.ParquetFile, content, **options)
    schema = open_file().schema_arrow
    require_width(len(schema), origin)
    saved = schema.pandas_metadata or {}
    dtypes = {entry["field_name"]: entry["numpy_type"] for entry in saved.get("columns", [])}
    # A named index of pandas is a column like any other, and an unnamed one is none.
    kept = [at for at, name in enumerate(schema.names) if not name.startswith("__index_level_")]
    kept.sort(key=lambda at: schema.names[at] not in saved.get("index_columns", []))
    wanted = pa.schema(
        pa.field(field.name, field.type, metadata={PANDAS_DTYPE: dtypes.get(field.name) or ""})
        for field in map(schema.field, kept)
    )
    # A long text may be saved once and stand in every row, so it is spelt out a little at a time.
    file = open_file(read_dictionary=[field.name for field in schema if field.type in TEXT_TYPES])
    for batch in file.iter_batches(BATCH_CELLS // max(len(schema), 1)):
        for rows in _slices(pa.table(batch.select(kept))):
            yield pa.table(rows.columns, schema=wanted)


def _slices(batch: pa.Table) -> Iterator[pa.Table]:
    sizes = sum(map(cell_sizes, batch.columns), np.zeros(len(batch), np.int64))
    _, starts, lengths = np.unique(
        sizes.cumsum() // _BATCH_BYTES, return_index=True, return_counts=True
    )
    return map(batch.slice, starts, lengths)
