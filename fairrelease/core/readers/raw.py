"""All of a source's files, or its query's rows, as one table that is not yet typed."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from tempfile import TemporaryFile

import pandas as pd
import pyarrow as pa

from fairrelease.core.config import Source
from fairrelease.core.errors import InputError
from fairrelease.core.readers.cells import UNTYPED
from fairrelease.core.readers.fetch import open_files
from fairrelease.core.readers.files import read_file, unpacked
from fairrelease.core.readers.spool import Spool
from fairrelease.core.records import sha256
from fairrelease.core.tables import to_parquet


@contextmanager
def open_raw(
    source: Source,
    roles: Sequence[str] = (),
    named: Collection[str] = (),
    frame: pd.DataFrame | None = None,
) -> Iterator[tuple[Spool, str]]:
    """The table and its fingerprint. `named` columns are found in any letter case.

    A `frame` is read in place of the source's files.
    """
    with TemporaryFile() as file:
        spool, digests = Spool(file), []

        def add(batches: Iterable[pa.Table], origin: str, is_ragged: bool = False) -> None:
            for batch in batches:
                batch = _respelled(batch, named)
                _require_header(batch, origin, [] if source.names else roles)
                if spool.n_rows and not is_ragged:
                    _require_same_columns(batch, origin, spool)
                spool.add(batch, origin)

        if frame is not None:
            add([_from_frame(frame)], origin := "The DataFrame")
            digests = [sha256(to_parquet(part)) for part in spool]
        elif source.query:
            from fairrelease.core.readers import database  # SQLAlchemy is slow to import

            with closing(database.read_query(source.uri, source.query)) as batches:
                add(batches, database.ORIGIN)
            digests, origin = [sha256(to_parquet(part)) for part in spool], "The query's result"
        else:
            for each in open_files(source.uri):
                each.content.seek(0)
                digests.append(hashlib.file_digest(each.content, "sha256").hexdigest())  # type: ignore[call-overload]
                origin, is_json = each.name, unpacked(each)[1] == "json"
                add(read_file(each, source, roles), origin, is_ragged=is_json)
        if not spool.n_rows:
            raise InputError(f"{origin} has no rows; point `source` at a table with data.")
        fingerprint = digests[0] if len(digests) == 1 else sha256("".join(digests).encode())
        if source.sha256 and source.sha256.lower() != fingerprint:
            raise InputError(
                f"The source's SHA-256 is {fingerprint}, not the one in `source.sha256`; update "
                "the config if the change is expected."
            )
        yield spool, fingerprint


def _from_frame(frame: pd.DataFrame) -> pa.Table:
    arrays = []
    for name, column in frame.items():
        try:
            arrays.append(pa.array(column, from_pandas=True))
        except pa.ArrowException:
            raise InputError(
                f"Column {name!r} of the DataFrame mixes kinds of value; give it one dtype."
            ) from None
    return pa.table(arrays, names=list(map(str, frame.columns)))


def _respelled(batch: pa.Table, named: Collection[str]) -> pa.Table:
    spellings = {name.casefold(): name for name in sorted(set(named) - set(batch.column_names))}
    titles = batch.column_names
    respelt = [t if t in named else spellings.get(t.casefold(), t) for t in titles]
    return batch.rename_columns(respelt)


def _require_header(batch: pa.Table, origin: str, roles: Sequence[str]) -> None:
    titles = batch.column_names
    is_text = all(UNTYPED in (field.metadata or {}) for field in batch.schema)
    if is_text and roles and not set(roles) & set(titles):
        # The first line may be a real row, so nothing of it is quoted.
        raise InputError(
            f"No line of {origin} names {roles[0]!r} or {roles[1]!r}; check their spelling, or "
            "set `source.names` if the file has no header."
        )
    if len(set(titles)) < len(titles):
        twice = next(title for title in titles if titles.count(title) > 1)
        raise InputError(f"{origin} has two columns named {twice!r}; rename one of them.")


def _require_same_columns(batch: pa.Table, origin: str, spool: Spool) -> None:
    if set(batch.column_names) != set(spool.schema.names):
        raise InputError(f"{origin} has other columns than the files before it; narrow the glob.")
