"""The rows of a SQL query. Messages hold no URL, no query and no text of the server's."""

import os
import re
from collections.abc import Generator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow as pa
import sqlalchemy as sql
from sqlalchemy import exc

from fairrelease.core.errors import InputError, TransientError
from fairrelease.core.locations import without_secrets
from fairrelease.core.readers.cells import BATCH_CELLS, require_width, typed_cells

ORIGIN = "the query's result"
_POSTGRES_NUMBERS = {21: pa.int16(), 23: pa.int32(), 700: pa.float32()}  # by type code


def read_query(uri: str, query: str) -> Generator[pa.Table, None, None]:
    """In a transaction that is never committed, and in PostgreSQL is read-only."""
    with _connect(uri) as connection:
        connection.execution_options(
            stream_results=True, no_parameters=True, postgresql_readonly=True
        )
        try:
            result = connection.exec_driver_sql(query.strip().removesuffix(";"))
            names = list(result.keys())
            described = getattr(result.cursor, "description", None) or [[None] * 6] * len(names)
            require_width(len(names), ORIGIN)
            for rows in result.partitions(BATCH_CELLS // len(names)):
                columns = map(_column, names, zip(*rows, strict=True), described)
                yield pa.table(list(columns), names=names)
        except exc.SQLAlchemyError as error:
            if getattr(error, "connection_invalidated", False):
                raise TransientError("The database dropped the connection; try again.") from None
            cause = type(getattr(error, "orig", error)).__name__
            raise InputError(
                f"The database refused `source.query` ({cause}); give one SELECT that runs in "
                "your own client."
            ) from None


def _connect(uri: str) -> sql.Connection:
    try:
        engine = sql.create_engine(_with_variables(uri), poolclass=sql.NullPool)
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
    cells = typed_cells(name, values, ORIGIN)
    code, precision, scale = described[1], described[4], described[5]
    if pa.types.is_decimal(cells.type):
        with suppress(pa.ArrowInvalid, ValueError):
            return cells.cast(pa.decimal128(precision or 38, scale or cells.type.scale))
    return cells.cast(_POSTGRES_NUMBERS.get(code, cells.type))
