"""All of a source's files, or its query's rows, as one table that is not yet typed."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import islice
from tempfile import TemporaryFile

import pandas as pd
import pyarrow as pa

from fairrelease.config import Source
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.schema.columns import MAX_COLUMNS
from fairrelease.ingest.parsing.text import yaml_scalar
from fairrelease.ingest.readers.cells import is_untyped, typed_cells
from fairrelease.ingest.readers.fetch import open_files
from fairrelease.ingest.readers.files import read_file, unpacked
from fairrelease.ingest.readers.header import Header, label_rows
from fairrelease.ingest.readers.lakes import is_delta_table, read_delta
from fairrelease.ingest.readers.spool import Spool
from fairrelease.records import sha256
from fairrelease.tables import to_parquet


@dataclass(frozen=True)
class Wanted:
    """What the config says of the columns."""

    roles: Sequence[str] = ()  # those by which the header is found
    named: Collection[str] = ()  # those that are found in any letter case
    kept: Collection[str] | None = None  # the only ones to read
    is_also_read: Callable[[pa.Table, str], bool] = lambda _batch, _name: False
    at_most: int = MAX_COLUMNS


@dataclass
class RawTable:
    spool: Spool
    wanted: Wanted
    fingerprint: str = ""
    names: dict[str, None] = field(default_factory=dict)  # of all columns, kept or not
    also_read: list[str] = field(default_factory=list)  # though not kept
    notes: dict[str, None] = field(default_factory=dict)

    def add(self, batches: Iterable[pa.Table], origin: str, *, is_ragged: bool = False) -> None:
        """The batches of one file. Those of a ragged one may each have other columns."""
        header, kept = None, self.wanted.kept
        for batch in batches:
            if header is None or is_ragged:
                header = Header(batch, origin, self.wanted.named)
                batch = self._without_labels(batch)
                self._note_twins(header, origin)
            batch = header.apply(batch)
            self._require_header(batch, origin)
            self.names |= dict.fromkeys(batch.column_names)
            if kept is not None:
                batch = self._narrowed(batch, kept)
            is_alike = {*batch.column_names, *self.also_read} == set(self.spool.schema.names)
            if self.spool.n_rows and not (is_ragged or is_alike):
                raise InputError(
                    f"{origin} has other columns than the files before it; narrow the glob, or "
                    "list the columns that all have under `keep`."
                )
            self.spool.add(batch, origin)
            if (n_columns := len(self.spool.schema)) > self.wanted.at_most:
                raise InputError(
                    f"{origin} has {n_columns:,} columns, over the limit of "
                    f"{self.wanted.at_most:,}; list those to release under `keep`."
                )

    def _narrowed(self, batch: pa.Table, kept: Collection[str]) -> pa.Table:
        if not self.spool.n_rows:
            others = (name for name in batch.column_names if name not in kept)
            asked = (name for name in others if self.wanted.is_also_read(batch, name))
            self.also_read = list(islice(asked, max(self.wanted.at_most - len(kept), 0)))
        return batch.select([n for n in batch.column_names if n in kept or n in self.also_read])

    def _without_labels(self, first: pa.Table) -> pa.Table:
        if n_rows := label_rows(first):
            rows = "row under the header describes" if n_rows == 1 else "rows under it describe"
            self.notes[f"The {rows} the columns, and so went unread"] = None
        return first[n_rows:]

    def _note_twins(self, header: Header, origin: str) -> None:
        wanted = self.wanted
        for twin, name in header.twins.items():
            if twin in wanted.named or (wanted.kept is not None and twin not in wanted.kept):
                continue
            if name in wanted.roles:
                raise InputError(
                    f"{origin} has two columns named {name!r}, and the later is read as {twin!r}; "
                    f"if the first is the one you mean, add `{yaml_scalar(twin)}: {{type: drop}}` "
                    "under `columns`, or give it another `type`."
                )
            self.notes[f"Two columns are named {name!r}, so the later is called {twin!r}"] = None

    def _require_header(self, batch: pa.Table, origin: str) -> None:
        roles = self.wanted.roles
        if roles and all(map(is_untyped, batch.schema)) and not {*roles} & {*batch.column_names}:
            # The first line may be a real row, so nothing of it is quoted.
            raise InputError(
                f"No line of {origin} names {roles[0]!r} or {roles[1]!r}; check their spelling, "
                "or set `source.names` if the file has no header."
            )


@contextmanager
def open_raw(
    source: Source, wanted: Wanted, frame: pd.DataFrame | None = None
) -> Iterator[RawTable]:
    """A `frame` is read in place of the source's files."""
    with TemporaryFile() as file:
        raw, digests = RawTable(Spool(file), wanted), []
        if frame is not None:
            raw.add([_from_frame(frame)], origin := "The DataFrame")
        elif source.query:
            from fairrelease.ingest.readers import database  # SQLAlchemy is slow to import

            with closing(database.read_query(source)) as batches:
                raw.add(batches, origin := database.ORIGIN)
        elif is_delta_table(source.uri):
            raw.add(read_delta(source.uri), origin := source.uri)
        else:
            for each in open_files(source.uri):
                each.content.seek(0)
                digests.append(hashlib.file_digest(each.content, "sha256").hexdigest())  # type: ignore[call-overload]
                origin, is_json = each.name, unpacked(each)[1] == "json"
                raw.add(read_file(each, source, wanted.roles), origin, is_ragged=is_json)
        if not raw.spool.n_rows:
            raise InputError(f"{origin} has no rows; point `source` at a table with data.")
        raw.fingerprint = fingerprint_of(source, digests, raw.spool)
        yield raw


def fingerprint_of(source: Source, digests: list[str], spool: Spool) -> str:
    """From the files' `digests`, or else from the rows. It must be the one that the config pins."""
    digests = digests or [sha256(to_parquet(part)) for part in spool]
    fingerprint = digests[0] if len(digests) == 1 else sha256("".join(digests).encode())
    if source.sha256 and source.sha256.lower() != fingerprint:
        raise InputError(
            f"The source's SHA-256 is {fingerprint}, not the one in `source.sha256`; update the "
            "config if the change is expected."
        )
    return fingerprint


def frame_columns(frame: pd.DataFrame) -> list[pd.Series]:
    """A named index is a column like any other, and an unnamed one is none."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Expected a pandas DataFrame, not {type(frame).__name__}; convert it.")
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    columns = [*(frame.index.get_level_values(name) for name in levels)]
    return [*map(pd.Series, columns), *(column for _, column in frame.items())]


def _from_frame(frame: pd.DataFrame) -> pa.Table:
    columns = frame_columns(frame)
    arrays = [
        typed_cells(str(column.name), column.where(column.notna(), None).tolist(), "the DataFrame")
        if column.dtype == object
        else from_column(column)
        for column in columns
    ]
    return pa.table(arrays, names=[str(column.name) for column in columns])


def from_column(column: pd.Series) -> pa.Array:
    held = column.cat.categories.dtype if column.dtype == "category" else column.dtype
    if isinstance(held, pd.IntervalDtype | pd.PeriodDtype):
        column = column.astype("str")
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, TypeError):
        raise InputError(
            f"Column {column.name!r} of the DataFrame has the dtype {column.dtype}; convert it to "
            "numbers, dates or text."
        ) from None
