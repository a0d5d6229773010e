"""Gather a source's files, or its query's rows, into one table on disk that is not yet typed."""

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairrelease.config import Source
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.schema.columns import MAX_COLUMNS
from fairrelease.errors import SourceSettingError
from fairrelease.ingest.parsing.text import yaml_scalar
from fairrelease.ingest.readers.cells import (
    MAX_CELL_LENGTH,
    Header,
    is_untyped,
    label_rows,
    typed_cells,
)
from fairrelease.ingest.readers.fetch import SourceFile, is_delta_table, open_files, read_delta
from fairrelease.ingest.readers.files import checked_batches, read_file, unpacked
from fairrelease.records import sha256
from fairrelease.tables import TableFile, cell_sizes, joined, rows_within, to_frame, to_parquet

PART_CELLS = 2_000_000
SAMPLE_ROWS, _SAMPLE_CELLS = 150_000, 6_000_000
_MAX_HELD_TEXT = 1_000_000_000  # bytes


class Spool:
    """Holds a table on disk, so that it can be read more than once without fitting in memory.

    Iterating gives parts of a fixed number of rows, however the batches came, in one schema.
    """

    def __init__(self) -> None:
        self.schema, self.n_rows = pa.schema([]), 0
        self._parts, self._waiting = TableFile("lz4"), list[pa.Table]()
        self._text_bytes = Counter[str]()

    def add(self, batch: pa.Table, origin: str) -> None:
        """Append a batch, and widen the schema to fit it. `origin` names it in errors."""
        self._widen(batch.schema, origin)
        _require_short_cells(batch, origin)
        self._waiting.append(batch)
        self.n_rows += len(batch)
        part_rows = rows_within(PART_CELLS, len(self.schema), most=PART_CELLS)
        self._require_little_text(batch, origin, max(part_rows, self._sample_rows))
        while sum(map(len, self._waiting)) >= part_rows:
            rows = self._joined(*self._waiting)
            self._parts.append(rows[:part_rows].combine_chunks())
            self._waiting = [rows[part_rows:]]

    def __iter__(self) -> Iterator[pa.Table]:
        yield from map(self._joined, self._parts)
        if sum(map(len, self._waiting)):
            yield self._joined(*self._waiting)

    def frames(self) -> Iterator[pd.DataFrame]:
        """The parts, indexed by their rows' positions in the table."""
        start = 0
        for part in self:
            yield to_frame(part).set_axis(pd.RangeIndex(start, start := start + len(part)))

    def sample(self) -> pd.DataFrame:
        """Rows from all over the table, or all that a small one has, indexed in the same way."""
        random, parts, positions, start = np.random.default_rng(0), [], [], 0
        for part in self:
            chosen = np.flatnonzero(random.random(len(part)) < self._sample_rows / self.n_rows)
            parts.append(part.take(chosen))
            positions.append(start + chosen)
            start += len(part)
        return to_frame(joined(parts)).set_axis(np.concatenate(positions))

    @property
    def _sample_rows(self) -> int:
        return rows_within(_SAMPLE_CELLS, len(self.schema), SAMPLE_ROWS)

    def _require_little_text(self, batch: pa.Table, origin: str, held_rows: int) -> None:
        for name, cells in zip(batch.column_names, batch.columns, strict=True):
            self._text_bytes[name] += int(cell_sizes(cells).sum())
        if self._text_bytes.total() * min(held_rows, self.n_rows) > _MAX_HELD_TEXT * self.n_rows:
            ((name, _),) = self._text_bytes.most_common(1)
            raise InputError(
                f"Column {name!r} of {origin} has so much text that the rows held at once are "
                f"over the limit of {_MAX_HELD_TEXT // 10**6:,} MB; shorten it, or list the "
                "other columns under `keep`."
            )

    def _joined(self, *tables: pa.Table) -> pa.Table:
        try:
            return joined([self.schema.empty_table(), *tables])
        except pa.ArrowInvalid:
            raise InputError(
                "A column has huge integers in some rows and fractions in others; give it one type."
            ) from None

    def _widen(self, schema: pa.Schema, origin: str) -> None:
        for column in [] if schema == self.schema else schema:
            try:
                both = [self.schema, pa.schema([column])]
                self.schema = pa.unify_schemas(both, promote_options="permissive")
            except pa.ArrowException:
                raise InputError(
                    f"Column {column.name!r} is {column.type} in {origin}, and "
                    f"{self.schema.field(column.name).type} before that; give it one type."
                ) from None


def _require_short_cells(batch: pa.Table, origin: str) -> None:
    for name, cells in zip(batch.column_names, batch.columns, strict=True):
        is_text = cells.type in (pa.string(), pa.large_string())
        if is_text and (pc.max(pc.utf8_length(cells)).as_py() or 0) > MAX_CELL_LENGTH:
            raise InputError(
                f"Column {name!r} of {origin} has a cell over the limit of {MAX_CELL_LENGTH:,} "
                "characters; shorten it, or list the other columns under `keep`."
            )


@dataclass(frozen=True)
class WantedColumns:
    """What the config says of the columns to read."""

    roles: Sequence[str] = ()  # those by which the header is found
    named: Collection[str] = ()  # those that are found in any letter case
    kept: Collection[str] | None = None  # the only ones to read
    is_also_read: Callable[[pa.Table, str], bool] = lambda _batch, _name: False
    at_most: int = MAX_COLUMNS


@dataclass(frozen=True)
class Origin:
    """One place that rows come from: a file, a query, a Delta table or a DataFrame."""

    name: str  # safe to show
    batches: Iterable[pa.Table]
    sha256: str | None = None  # of a file
    format: str = ""  # of a file

    @property
    def is_ragged(self) -> bool:
        """Whether each batch may have other columns."""
        return self.format == "json"

    @property
    def has_header_row(self) -> bool:
        """Whether the names are a row like the others, which may be lacking or have more below."""
        return self.format in ("delimited", "excel")


@dataclass
class RawTable:
    """A source's rows before they are typed, and what was noticed while reading them."""

    spool: Spool
    wanted: WantedColumns
    fingerprint: str = ""
    names: dict[str, None] = field(default_factory=dict)  # of all columns, kept or not
    also_read: list[str] = field(default_factory=list)  # though not kept
    notes: dict[str, None] = field(default_factory=dict)

    def add(self, place: Origin) -> None:
        """Append the batches of one place."""
        header, kept, origin, is_ragged = None, self.wanted.kept, place.name, place.is_ragged
        for batch in place.batches:
            if header is None or is_ragged:
                header = Header(batch, origin, self.wanted.named)
                batch = self._without_labels(batch) if place.has_header_row else batch
                self._note_renamed(header, origin)
            batch = header.apply(batch)
            if place.has_header_row:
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

    def _note_renamed(self, header: Header, origin: str) -> None:
        wanted = self.wanted
        for later, name in header.renamed.items():
            if later in wanted.named or (wanted.kept is not None and later not in wanted.kept):
                continue
            if name in wanted.roles:
                raise InputError(
                    f"{origin} has two columns named {name!r}, and the later is read as {later!r}; "
                    f"if the first is the one you mean, add `{yaml_scalar(later)}: {{type: drop}}` "
                    "under `columns`, or give it another `type`."
                )
            self.notes[f"Two columns are named {name!r}, so the later is called {later!r}"] = None

    def _require_header(self, batch: pa.Table, origin: str) -> None:
        roles = self.wanted.roles
        if roles and all(map(is_untyped, batch.schema)) and not {*roles} & {*batch.column_names}:
            # The first line may be a real row, so nothing of it is quoted.
            raise SourceSettingError(
                f"No line of {origin} names {roles[0]!r} or {roles[1]!r}",
                "check their spelling, or set `source.names` if the file has no header.",
            )


def read_raw(source: Source, wanted: WantedColumns, frame: pd.DataFrame | None = None) -> RawTable:
    """Read a whole source, or the `frame` in its place, into a temporary file."""
    raw, digests = RawTable(Spool(), wanted), list[str]()
    from_file = partial(read_file, source=source, roles=wanted.roles)
    with closing(origins(source, frame, _from_frame, from_file)) as opened:
        for origin in opened:
            raw.add(origin)
            digests += filter(None, [origin.sha256])
    if not raw.spool.n_rows:
        raise SourceSettingError(
            f"{origin.name} has no rows", "point `source` at a table with data."
        )
    raw.fingerprint = fingerprint_of(source, digests, raw.spool)
    return raw


def origins(
    source: Source,
    frame: pd.DataFrame | None,
    from_frame: Callable[[pd.DataFrame], pa.Table],
    from_file: Callable[[SourceFile], Iterator[pa.Table]],
    *,
    as_text: bool = False,
) -> Generator[Origin, None, None]:
    """Open the frame if there is one, or else the source's query, Delta table or files in turn.

    `as_text` is for a query, as in `read_query`.
    """
    if frame is not None:
        yield Origin("The DataFrame", [from_frame(frame)])
    elif source.query:
        from fairrelease.ingest.readers import database  # SQLAlchemy is slow to import

        with closing(database.read_query(source, as_text=as_text)) as batches:
            yield Origin(database.ORIGIN, batches)
    elif is_delta_table(source.uri):
        yield Origin(source.uri, read_delta(source.uri))
    else:
        for file in open_files(source.uri):
            file.content.seek(0)
            digest = hashlib.file_digest(file.content, "sha256").hexdigest()  # type: ignore[call-overload]
            kind = unpacked(file)[1]
            yield Origin(file.name, checked_batches(from_file(file), file), digest, kind)


def fingerprint_of(source: Source, digests: list[str], spool: Spool) -> str:
    """A source's SHA-256, from its files' `digests` or else from its rows.

    Raises `InputError` if the config pins another.
    """
    digests = digests or [sha256(to_parquet(part)) for part in spool]
    fingerprint = digests[0] if len(digests) == 1 else sha256("".join(digests).encode())
    if source.sha256 and source.sha256.lower() != fingerprint:
        raise SourceSettingError(
            f"The source's SHA-256 is {fingerprint}, not the one in `source.sha256`",
            "update the config if the change is expected.",
        )
    return fingerprint


def frame_columns(frame: pd.DataFrame) -> list[pd.Series]:
    """A DataFrame's columns. A named index counts as one, and an unnamed one does not."""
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
    """A pandas column as an Arrow array. Intervals and periods become text."""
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
