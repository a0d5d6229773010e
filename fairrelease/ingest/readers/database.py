"""Read the rows of a SQL query. Messages hold no URL, no query and no text of the server's."""

import os
import re
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Context, Decimal
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow as pa
import sqlalchemy as sql
from sqlalchemy import exc

from fairrelease.config import Source
from fairrelease.decaf.errors import FairreleaseError, InputError
from fairrelease.errors import TransientError
from fairrelease.ingest.readers.cells import (
    ANY_DECIMAL,
    BATCH_CELLS,
    UNREADABLE,
    require_width,
    text_column,
    text_field,
    typed_cells,
)
from fairrelease.locations import without_secrets

ORIGIN = "the query's result"
_POSTGRES_NUMBERS = {21: pa.int16(), 23: pa.int32(), 700: pa.float32()}  # by type code
# By SQLSTATE: the connection, a conflict, a lack of resources, a lock, and a server's restart.
_PASSING = ("08", "40", "53", "55P03", "57P")
_MOST_PLACES = 38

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


def read_query(source: Source, *, as_text: bool = False) -> Generator[pa.Table, None, None]:
    """Run the source's query, and yield its rows in batches.

    The transaction is never committed, and in PostgreSQL is read-only. `as_text` gives each cell as
    text, in a field that remembers the type which the database declares.
    """
    query = (source.query or "").strip().removesuffix(";")
    with _connect(source.uri) as connection, _deadline(connection, source.timeout_minutes):
        connection.execution_options(
            stream_results=True, no_parameters=True, postgresql_readonly=True
        )
        try:
            if as_text:
                _forgive_odd_cells(connection)
            of_view = _sqlite_types(connection, query) if as_text else []
            result = connection.exec_driver_sql(query)
            names = list(result.keys())
            described = getattr(result.cursor, "description", None) or [[None] * 6] * len(names)
            require_width(len(names), ORIGIN)
            kinds = of_view or [_declared_type(connection, d) for d in described]
            for rows in result.partitions(BATCH_CELLS // len(names)):
                cells = zip(*rows, strict=True)
                if as_text:
                    texts = [text_column(values, source.decimal) for values in cells]
                    yield pa.table(texts, schema=pa.schema(map(text_field, names, kinds)))
                else:
                    yield pa.table(list(map(_column, names, cells, described)), names=names)
        except exc.SQLAlchemyError as error:
            raise _explained(error) from None


def _explained(error: exc.SQLAlchemyError) -> FairreleaseError:
    original = getattr(error, "orig", error)
    cause = type(original).__name__
    state = getattr(original, "sqlstate", None) or getattr(original, "pgcode", None) or ""
    if getattr(error, "connection_invalidated", False):
        return TransientError("The database dropped the connection; try again.")
    if state.startswith(_PASSING) or "database is locked" in str(original):
        return TransientError(f"The database could not finish the query ({cause}); try again.")
    if isinstance(error, exc.DataError) and not state:  # so it was the driver that objected
        return InputError(
            "The query's result has a date or time that Python cannot hold, such as infinity, "
            "24:00 or a year BC; replace it in `source.query`, as in NULLIF(ends, 'infinity')."
        )
    return InputError(
        f"The database refused `source.query` ({cause}); give one SELECT that runs in your own "
        "client."
    )


@contextmanager
def _deadline(connection: sql.Connection, minutes: float) -> Iterator[None]:
    """Stop the query, where the driver has a way to."""
    driver, is_over = connection.connection.driver_connection, threading.Event()

    def stop() -> None:
        is_over.set()
        for way in filter(None, (getattr(driver, name, None) for name in ["cancel", "interrupt"])):
            way()

    timer = threading.Timer(60 * minutes, stop)
    timer.daemon = True
    timer.start()
    try:
        yield
    except FairreleaseError:
        if not is_over.is_set():
            raise
        raise InputError(
            f"`source.query` was stopped after {minutes:g} minutes; look for a lock that holds it "
            "up, or raise `source.timeout_minutes`."
        ) from None
    finally:
        timer.cancel()


def _connect(uri: str) -> sql.Connection:
    try:
        engine = sql.create_engine(_with_variables(uri), poolclass=sql.NullPool)
    except exc.NoSuchModuleError:
        raise InputError(
            "SQLAlchemy does not know the kind of database that `source.uri` begins with; correct "
            "it, or install its dialect, such as sqlalchemy-redshift."
        ) from None
    except ImportError as error:
        raise InputError(
            f"The database driver {error.name} is missing; install it, for PostgreSQL with "
            "`pip install 'fairrelease[postgres]'`."
        ) from None
    except (exc.ArgumentError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            "With a `query`, `source.uri` must be a SQLAlchemy URL, such as "
            "postgresql://user:${PASSWORD}@host/database."
        ) from None
    if engine.name == "sqlite" and not Path(engine.url.database or "").is_file():
        shown = without_secrets(engine.url.database or "")
        raise InputError(f"No database is at {shown}; correct `source.uri`.")
    try:
        return engine.connect()
    except exc.DBAPIError as error:
        if re.search("password|authenticat|denied|does not exist", str(error.orig), re.IGNORECASE):
            raise InputError(
                "The database refused the login; check the user, the password and the database's "
                "name in `source.uri`."
            ) from None
        raise TransientError("Cannot reach the database; check its host and port.") from None


def _with_variables(uri: str) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise InputError(
                f"`source.uri` uses the variable {match[1]}, which is not set; set it."
            )
        text = os.environ[match[1]]
        return text if "://" in text else quote(text, safe="")

    return re.sub(r"\$\{(\w+)\}", value, uri)


def _column(name: str, values: Sequence[Any], described: Sequence[Any]) -> pa.Array:
    """In the width that the database declares, so that the type does not depend on the rows."""
    if Decimal in set(map(type, values)):
        values = list(map(_storable, values))
    cells = typed_cells(name, values, ORIGIN)
    code, precision, scale = described[1], described[4], described[5]
    if pa.types.is_decimal(cells.type):
        # A negative scale rounds to tens or hundreds, and psycopg reports it as a huge one.
        is_declared = bool(precision and scale is not None and 0 <= scale <= precision)
        width = (precision, scale) if is_declared else (38, max(cells.type.scale, 0))
        with suppress(pa.ArrowInvalid, ValueError):
            return cells.cast(pa.decimal128(*width))
    return cells.cast(_POSTGRES_NUMBERS.get(code, cells.type))


def _storable(value: Any) -> Any:
    is_figure = isinstance(value, Decimal) and value.is_finite()
    if is_figure and value.as_tuple().exponent < -_MOST_PLACES:
        return Context(prec=1_000).quantize(value, Decimal(1).scaleb(-_MOST_PLACES))
    return value


def _declared_type(connection: sql.Connection, described: Sequence[Any]) -> pa.DataType | None:
    """From a cursor's description. Only PostgreSQL's type codes are known."""
    if connection.dialect.name != "postgresql":
        return None
    code, precision, scale = described[1], described[4], described[5]
    if code != _POSTGRES_NUMERIC:
        return _POSTGRES.get(code, pa.string())
    fits = precision and scale is not None and 0 <= scale <= precision <= ANY_DECIMAL.precision
    return pa.decimal128(precision, scale) if fits else ANY_DECIMAL


def _sqlite_types(connection: sql.Connection, query: str) -> list[pa.DataType | None]:
    """Its driver describes no types, but a view has them. A computed column has none."""
    if connection.dialect.name != "sqlite":
        return []
    connection.exec_driver_sql(f"CREATE TEMPORARY VIEW fairrelease_source AS {query}")
    columns = connection.exec_driver_sql("PRAGMA temp.table_info(fairrelease_source)")
    return [
        next((kind for name, kind in _SQLITE.items() if re.search(name, column.type.upper())), None)
        for column in columns
    ]


def _forgive_odd_cells(connection: sql.Connection) -> None:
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
