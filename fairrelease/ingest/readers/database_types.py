"""The types that a database declares for a query's columns, whatever their cells hold."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import sqlalchemy as sql

from fairrelease.ingest.readers.cells import ANY_DECIMAL, UNREADABLE

_POSTGRES_NUMERIC = 1700
_POSTGRES = {  # by type code; any other is text
    16: pa.bool_(),
    20: pa.int64(),
    21: pa.int16(),
    23: pa.int32(),
    700: pa.float32(),
    701: pa.float64(),
    1082: pa.date32(),
    1083: pa.time64("us"),
    1114: pa.timestamp("us"),
    1184: pa.timestamp("us", "UTC"),
    1186: pa.duration("us"),
}
_SQLITE = {  # by what the name of the type holds; the first that fits
    "INT|BOOL": pa.int64(),
    "CHAR|CLOB|TEXT": pa.string(),
    "REAL|FLOA|DOUB|DEC|NUMERIC": pa.float64(),
    "DATETIME|TIMESTAMP": pa.timestamp("us"),
    "DATE": pa.date32(),
    "TIME": pa.time64("us"),
}


def of_column(connection: sql.Connection, described: Sequence[Any]) -> pa.DataType | None:
    """From a cursor's description. Only PostgreSQL's type codes are known."""
    if connection.dialect.name != "postgresql":
        return None
    code, precision, scale = described[1], described[4], described[5]
    if code != _POSTGRES_NUMERIC:
        return _POSTGRES.get(code, pa.string())
    fits = precision and scale is not None and 0 <= scale <= precision <= ANY_DECIMAL.precision
    return pa.decimal128(precision, scale) if fits else ANY_DECIMAL


def of_sqlite(connection: sql.Connection, query: str) -> list[pa.DataType | None]:
    """Its driver describes no types, but a view has them. A computed column has none."""
    if connection.dialect.name != "sqlite":
        return []
    connection.exec_driver_sql(f"CREATE TEMPORARY VIEW fairrelease_source AS {query}")
    columns = connection.exec_driver_sql("PRAGMA temp.table_info(fairrelease_source)")
    return [
        next((kind for name, kind in _SQLITE.items() if re.search(name, column.type.upper())), None)
        for column in columns
    ]


def forgive_odd_cells(connection: sql.Connection) -> None:
    """A driver would fail the whole query for one cell that Python cannot hold."""
    driver: Any = connection.connection.driver_connection
    if connection.dialect.name == "sqlite":
        driver.text_factory = lambda cell: cell.decode(errors="replace")
    elif connection.dialect.driver == "psycopg":
        for code, kind in _POSTGRES.items():
            if pa.types.is_temporal(kind):
                usual = driver.adapters.get_loader(code, 0)
                driver.adapters.register_loader(code, _forgiving(usual))


def _forgiving(usual: Any) -> type:
    from psycopg import DataError
    from psycopg.adapt import Loader

    class Forgiving(Loader):
        def __init__(self, oid: int, context: Any = None) -> None:
            super().__init__(oid, context)
            self._usual = usual(oid, context)

        def load(self, data: Any) -> Any:
            with suppress(DataError):
                return self._usual.load(data)
            return UNREADABLE

    return Forgiving
