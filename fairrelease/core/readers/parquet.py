"""A Parquet file, in batches."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from fairrelease.core.readers.cells import BATCH_CELLS, require_width

PANDAS_DTYPE = b"pandas dtype"
"""A field's mark of the dtype that pandas saved it from."""


def read_parquet(content: IO[bytes], origin: str) -> Iterator[pa.Table]:
    file = pq.ParquetFile(content, buffer_size=2**20, pre_buffer=False)
    schema = file.schema_arrow
    require_width(len(schema), origin)
    saved = schema.pandas_metadata or {}
    dtypes = {entry["field_name"]: entry["numpy_type"] for entry in saved.get("columns", [])}
    # A named index of pandas is a column like any other, and an unnamed one is none.
    kept = [at for at, name in enumerate(schema.names) if not name.startswith("__index_level_")]
    kept.sort(key=lambda at: schema.names[at] not in saved.get("index_columns", []))
    fields = [
        pa.field(field.name, field.type, metadata={PANDAS_DTYPE: dtypes.get(field.name) or ""})
        for field in map(schema.field, kept)
    ]
    for batch in file.iter_batches(BATCH_CELLS // max(len(schema), 1)):
        yield pa.table(batch.select(kept).columns, schema=pa.schema(fields))
