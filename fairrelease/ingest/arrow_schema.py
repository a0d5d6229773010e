"""The Arrow schema of a release: the source's own, as far as every reader can follow it."""

from collections.abc import Mapping
from contextlib import suppress

import pandas as pd
import pyarrow as pa
from pandas.api import types
from pandas.api.extensions import ExtensionDtype

from fairrelease.decaf.concealment.identifier import Identifier
from fairrelease.ingest.readers.cells import portable
from fairrelease.ingest.readers.parquet import PANDAS_DTYPE
from fairrelease.ingest.table import SourceTable
from fairrelease.tables import to_series

_STORED_AS = {
    pa.types.is_integer: "integer",
    pa.types.is_floating: "float",
    pa.types.is_decimal: "decimal",
    pa.types.is_boolean: "boolean",
    pa.types.is_date: "date",
    pa.types.is_timestamp: "datetime",
    pa.types.is_time: "time",
    pa.types.is_duration: "duration",
}
_TEXT = (pa.string(), pa.large_string())


def published_schema(
    source: SourceTable, identifiers: dict[str, Identifier], n_rows: int
) -> pa.Schema:
    fields, dtypes = [], {}
    for name, reading in source.readings.items():
        if reading.type == "drop":
            continue
        kind, saved = portable(reading.published), source.schema.field(name)
        if name in identifiers:
            kind = _roomy(kind, identifiers[name], n_rows)
        fields.append(pa.field(name, kind))
        dtypes[name] = _saved_dtype(saved) if saved.type == kind else None
    return with_pandas_dtypes(fields, source.counter.missing, dtypes)


def with_pandas_dtypes(
    fields: list[pa.Field], missing: Mapping[str, int], saved: Mapping[str, ExtensionDtype | None]
) -> pa.Schema:
    """Its pandas metadata brings back nullable integers, and the dtypes that pandas had saved."""
    columns = {}
    for field in fields:
        cells = pa.chunked_array([pa.nulls(bool(missing.get(field.name)), field.type)])
        is_exact = pa.types.is_integer(field.type) or pa.types.is_boolean(field.type)
        example, dtype = to_series(cells) if is_exact else cells.to_pandas(), saved.get(field.name)
        columns[field.name] = example[:0] if dtype is None else pd.Series(dtype=dtype)
    metadata = pa.Schema.from_pandas(pd.DataFrame(columns), preserve_index=False).metadata
    return pa.schema(fields, metadata)


def stored_as(kind: pa.DataType) -> str:
    return next((name for is_kind, name in _STORED_AS.items() if is_kind(kind)), "text")


def _roomy(kind: pa.DataType, identifier: Identifier, n_rows: int) -> pa.DataType:
    if identifier.first is None:
        return kind if kind in _TEXT else pa.string()
    try:
        pa.array([identifier.first + n_rows]).cast(kind)
    except pa.ArrowException:
        return pa.int64()
    return kind


def _saved_dtype(field: pa.Field) -> ExtensionDtype | None:
    with suppress(TypeError, ValueError, NotImplementedError):
        dtype = types.pandas_dtype((field.metadata or {}).get(PANDAS_DTYPE, b"").decode())
        return dtype if isinstance(dtype, ExtensionDtype) else None
    return None
