"""The private copy of a source that a whole run works from, and the schema to publish."""

import json
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types
from pandas.api.extensions import ExtensionDtype

from fairrelease.catalog.manifest import SourceRecord, TableRecord
from fairrelease.config import ColumnType, Config, Source
from fairrelease.config.loader import mentioned_columns, read_suite_file
from fairrelease.decaf.concealment.people import Key
from fairrelease.decaf.concealment.personal import Identifier
from fairrelease.decaf.fairness.attributes import Attribute
from fairrelease.decaf.histories.linked import MAIN
from fairrelease.decaf.schema.columns import is_number
from fairrelease.errors import TransientError
from fairrelease.ingest.children import SourceHistories, TypedTable
from fairrelease.ingest.columns import for_model, modelled
from fairrelease.ingest.counts import SourceCounts
from fairrelease.ingest.parsing.types import Reading
from fairrelease.ingest.readers.cells import portable
from fairrelease.ingest.readers.fetch import is_delta_table, local_paths
from fairrelease.ingest.readers.parquet import PANDAS_DTYPE
from fairrelease.ingest.split import ROW_HASH, row_hashes
from fairrelease.ingest.table import SourceTable, read_source
from fairrelease.locations import is_url
from fairrelease.records import Record, sha256
from fairrelease.storage.workspace import Ref, Workspace
from fairrelease.tables import duration_units, to_arrow, to_frame, to_parquet, to_series

T = TypeVar("T")

_QUICK_BYTES = 20_000_000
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


class TableSnapshot(Record):
    """One table as a run read it: its typed rows in the workspace, and how to publish it."""

    parts: list[Ref]
    template: Ref  # a table of no rows, with the types to publish, of the withheld columns too
    counts: SourceCounts
    types: dict[str, ColumnType]
    identifiers: dict[str, Identifier]
    stored_as: dict[str, str]
    withheld: list[str] = []  # the columns that are modelled and audited by, and never published
    protected: list[str] = []  # of a child table, the columns that spell a protected attribute
    steady: list[str] = []  # the identifiers that all of one owner's rows share
    copied: dict[str, tuple[str, str]] = {}  # by column, the table above and its column there

    @property
    def rows(self) -> int:
        """How many rows a release can be made from."""
        return self.counts.rows

    @property
    def modelled(self) -> list[str]:
        """The columns that the model is trained on."""
        return modelled(self._own_types, self.counts.missing)

    def published(self, by_column: Mapping[str, T]) -> dict[str, T]:
        """Keep the entries of the columns that a release has."""
        return {name: entry for name, entry in by_column.items() if name not in self.withheld}

    def release_schema(self, workspace: Workspace) -> pa.Schema:
        """Read the schema of a release's files. Its metadata names no withheld column either."""
        schema = workspace.get_arrow(self.template).schema
        if not self.withheld:
            return schema
        about = schema.pandas_metadata
        about["columns"] = [c for c in about["columns"] if c["field_name"] not in self.withheld]
        fields = [field for field in schema if field.name not in self.withheld]
        return pa.schema(fields, {"pandas": json.dumps(about)})

    def for_model(self, table: pd.DataFrame) -> pd.DataFrame:
        """Real rows as the model sees them."""
        return for_model(table, self._own_types, self.counts.missing)

    def for_audit(self, table: pd.DataFrame) -> pd.DataFrame:
        """Published rows, seen in the same way."""
        return for_model(table, self.published(self._own_types), self.counts.missing)

    @property
    def _own_types(self) -> dict[str, ColumnType]:
        return {name: kind for name, kind in self.types.items() if name not in self.copied}


class Snapshot(TableSnapshot):
    """A source as one run read it: its main table, any others, and what is known of them."""

    fingerprint: str
    rows_without_target: int
    notes: list[str]
    entity_key: list[str] = []  # the config's, or else columns that were found to mark people
    shared_keys: list[Any] = []  # values of those that mark nobody
    as_read: list[Ref] = []  # for the user's suite: the parts with the rows that were left out
    rows_read: int = 0
    unlabelled: list[Ref] = []  # the parts of the rows that lack only a target
    attributes: list[Attribute] = []  # without any, whoever needs them finds them
    is_panel: bool = False
    tables: dict[str, TableSnapshot] = {}
    links: dict[str, TableRecord] = {}  # what a manifest says of those

    @property
    def has_histories(self) -> bool:
        """Whether a made-up person has several rows, in this table or in others."""
        return self.is_panel or bool(self.tables)

    @property
    def by_table(self) -> dict[str, TableSnapshot]:
        """The main table, and then each other one."""
        return {MAIN: self, **self.tables}

    @property
    def cells_a_row(self) -> int:
        """How many cells a row of the main table has, with its share of the other tables'."""
        return round(sum(t.rows * len(t.stored_as) for t in self.by_table.values()) / self.rows)

    @property
    def without_rows(self) -> "Snapshot":
        """All that is known of the source, for whoever has no need to read it."""
        tables = {name: table.replace(parts=[]) for name, table in self.tables.items()}
        return self.replace(parts=[], as_read=[], unlabelled=[], tables=tables)

    @property
    def key(self) -> Key:
        """What tells whose each row is."""
        return Key(self.entity_key, self.shared_keys)

    @property
    def record(self) -> SourceRecord:
        """What a manifest says of the source."""
        fields = dict(self) | {"stored_as": self.published(self.stored_as), "tables": self.links}
        return SourceRecord(columns=dict(self.types), rows=self.rows, **fields)

    @property
    def columns_by_type(self) -> dict[str, list[str]]:
        """The columns' names, under each type that occurs."""
        kinds = sorted(set(self.types.values()))
        return {kind: [name for name in self.types if self.types[name] == kind] for kind in kinds}

    def rows_to_make(self, config: Config) -> int:
        """How many rows each dataset gets."""
        return self.counts.rows_to_make(config)

    def for_release(self, table: pd.DataFrame, first_row: int, schema: pa.Schema) -> pa.Table:
        """Generated rows in the source's schema, with identifiers that nobody really has."""
        rows = to_arrow(table)
        columns = dict(zip(rows.column_names, rows.columns, strict=True))
        for name, identifier in self.identifiers.items():
            fresh = identifier.values(range(first_row, first_row + len(table)))
            is_there = columns.get(name, True)
            columns[name] = pc.if_else(is_there, pa.array(fresh), None)
        return pa.table([columns[field.name].cast(field.type) for field in schema], schema=schema)


# Sources that were read, each with its config and its files' versions at that time.
_read_ahead = ContextVar[list[tuple[object, SourceTable]]]("read_ahead")


@contextmanager
def reading_ahead(config: Config) -> Iterator[None]:
    """Read a small local source now, so that bad input is refused before anything slow starts.

    Inside the block, `take_snapshot` uses what was read, unless the files have changed since.
    """
    token = _read_ahead.set(ahead := [])
    try:
        if all(map(_is_quick_to_read, config.sources)):
            with suppress(TransientError):  # the run will try again
                ahead.append(((config, _versions(config)), read_source(config)))
        yield
    finally:
        _read_ahead.reset(token)


def take_snapshot(
    config: Config, workspace: Workspace, frame: pd.DataFrame | None = None
) -> Snapshot:
    """Read and check the source, or the `frame` in its place, and store it in the workspace.

    Nothing is stored until the source is accepted, and then only what a later stage reads.
    """
    source = _source(config, frame)
    suite = read_suite_file(config.expectations) if config.expectations else []
    checked = list({n: None for each in suite for n in mentioned_columns(each, source.types)})
    parts, unlabelled = (
        [workspace.put_table(_used(config, source, to_frame(part))) for part in kept]
        for kept in (source.kept.parts, source.kept.unlabelled)
    )
    as_read = [workspace.put_table(to_frame(part)[checked]) for part in source.kept.as_read]
    counter, identifiers = source.counter, {}
    n_rows = source.counts.rows_to_make(config)
    n_rows *= id_spacing(source.counts.rows, source.counts.rows) if source.histories else 1
    for name in (name for name, kind in source.types.items() if kind == "id"):
        ends = counter.id_ends.get(name)
        real = pd.Series(ends, dtype=source.rows[name].dtype) if ends else source.rows[name]
        unrelated = Identifier.unrelated(is_number(real))  # with `privacy`, no real one may bear
        identifiers[name] = unrelated if config.privacy else Identifier.unlike(real, n_rows)
    schema = published_schema(source.readings, source.schema, counter.missing, identifiers, n_rows)
    snapshot = Snapshot(
        parts=parts,
        template=workspace.put(to_parquet(schema.empty_table()), "parquet"),
        fingerprint=source.fingerprint,
        counts=source.counts,
        rows_without_target=counter.rows_without_target,
        types=source.types,
        identifiers=identifiers,
        stored_as={field.name: stored_as(field.type) for field in schema},
        notes=source.notes,
        entity_key=source.key.names,
        shared_keys=source.key.shared,
        as_read=as_read,
        rows_read=counter.rows_read,
        unlabelled=unlabelled,
        attributes=source.attributes,
        withheld=config.withheld(source.attributes),
    )
    if source.histories:
        return _with_histories(config, workspace, snapshot, source.histories)
    return snapshot


def id_spacing(n_rows: int, n_main_rows: int) -> int:
    """How many of a table's identifiers are set aside for each main row: for two nights."""
    return 10 ** len(str(5 * n_rows // n_main_rows))


def _with_histories(
    config: Config, workspace: Workspace, snapshot: Snapshot, histories: SourceHistories
) -> Snapshot:
    """Store the child tables too. A column that is copied from above has the type it has there."""
    snapshot = snapshot.replace(steady=histories.tables[MAIN].steady, is_panel=histories.is_panel)
    for name, settings in config.tables.items():
        table, above = histories.tables[name], snapshot.by_table
        n_rows = snapshot.rows_to_make(config) * id_spacing(table.rows, snapshot.rows)
        identifiers = {
            column: Identifier.unlike(_examples(table, column), n_rows)
            for column, kind in table.types.items()
            if kind == "id" and column not in table.copied
        }
        schema = published_schema(table.readings, table.schema, table.missing, identifiers, n_rows)
        fields = {field.name: field for field in schema}
        for column, (other, original) in table.copied.items():
            theirs = workspace.get_arrow(above[other].template).schema.field(original)
            fields[column] = theirs.with_name(column)
        schema = with_pandas_dtypes(list(fields.values()), table.missing, {})
        withheld = [n for n, (other, was) in table.copied.items() if was in above[other].withheld]
        needed = {*settings.key, *settings.order_by, *config.keys_into(name)}
        stored = TableSnapshot(
            parts=[
                workspace.put_table(_needed(part, table.types, needed)) for part in table.frames()
            ],
            template=workspace.put(to_parquet(schema.empty_table()), "parquet"),
            counts=SourceCounts(rows=table.rows, missing=table.missing, second_largest={}),
            types=table.types,
            identifiers=identifiers,
            stored_as={field.name: stored_as(field.type) for field in schema},
            withheld=withheld + table.protected * (not config.publish_protected),
            protected=table.protected,
            steady=table.steady,
            copied=table.copied,
        )
        record = TableRecord(
            **settings.model_dump(include={"parent", "key", "order_by"}),
            columns=stored.published(table.types),
            stored_as=stored.published(stored.stored_as),
            units=duration_units(schema),
        )
        tables, links = snapshot.tables | {name: stored}, snapshot.links | {name: record}
        snapshot = snapshot.replace(tables=tables, links=links)
    return snapshot


def _examples(table: TypedTable, name: str) -> pd.Series:
    column = next(table.frames())[name]
    return pd.Series(ends, dtype=column.dtype) if (ends := table.id_ends.get(name)) else column


def _source(config: Config, frame: pd.DataFrame | None) -> SourceTable:
    if (waiting := _read_ahead.get([])) and frame is None:
        then, source = waiting.pop()
        if then == (config, _versions(config)):
            return source
    return read_source(config, frame)


def _is_quick_to_read(source: Source) -> bool:
    if source.query or is_url(source.uri) or is_delta_table(source.uri):
        return False
    return sum(Path(path).stat().st_size for path in local_paths(source.uri)) < _QUICK_BYTES


def _versions(config: Config) -> list[tuple[str, str]]:
    """The path and SHA-256 of each of the source's files."""
    paths = (path for source in config.sources for path in local_paths(source.uri))
    return [(path, sha256(Path(path).read_bytes())) for path in paths]


def _used(config: Config, source: SourceTable, part: pd.DataFrame) -> pd.DataFrame:
    """Without the dropped columns, and with only whether each identifier is there.

    The rows' hashes are then stored too, so that each stays on its side of the split.
    """
    needed = {*source.entity_key, config.weights}
    if source.histories:
        needed |= {*config.entity_key, *config.order_by, *config.keys_into(MAIN)}
    stored = _needed(part, source.types, needed)
    if any(source.types[name] == "id" and name not in needed for name in stored):
        stored[ROW_HASH] = row_hashes(part[stored.columns])
    return stored


def _needed(part: pd.DataFrame, types: Mapping[str, str], needed: Set[str | None]) -> pd.DataFrame:
    columns = {n: column for n, column in part.items() if types[n] != "drop" or n in needed}
    for name in (name for name in columns if types[name] == "id" and name not in needed):
        columns[name] = part[name].notna().astype("boolean").replace(False, pd.NA)
    return pd.DataFrame(columns, copy=False)


def published_schema(
    readings: Mapping[str, Reading],
    as_saved: pa.Schema,
    missing: Mapping[str, int],
    identifiers: dict[str, Identifier],
    n_rows: int,
) -> pa.Schema:
    """The Arrow schema of a release: the source's, as far as every Parquet reader can follow it."""
    fields, dtypes = [], {}
    for name, reading in readings.items():
        if reading.type == "drop":
            continue
        kind, saved = portable(reading.published), as_saved.field(name)
        if name in identifiers:
            kind = _roomy(kind, identifiers[name], n_rows)
        fields.append(pa.field(name, kind))
        dtypes[name] = _saved_dtype(saved) if saved.type == kind else None
    return with_pandas_dtypes(fields, missing, dtypes)


def with_pandas_dtypes(
    fields: list[pa.Field], missing: Mapping[str, int], saved: Mapping[str, ExtensionDtype | None]
) -> pa.Schema:
    """A schema whose metadata makes pandas restore nullable integers, and the `saved` dtypes."""
    columns = {}
    for field in fields:
        cells = pa.chunked_array([pa.nulls(bool(missing.get(field.name)), field.type)])
        is_exact = pa.types.is_integer(field.type) or pa.types.is_boolean(field.type)
        example, dtype = to_series(cells) if is_exact else cells.to_pandas(), saved.get(field.name)
        columns[field.name] = example[:0] if dtype is None else pd.Series(dtype=dtype)
    metadata = pa.Schema.from_pandas(pd.DataFrame(columns), preserve_index=False).metadata
    return pa.schema(fields, metadata)


def stored_as(kind: pa.DataType) -> str:
    """The name that a manifest gives an Arrow type, such as "integer"."""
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
