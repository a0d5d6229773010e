"""Show each published table as an Iceberg table whose data files are the releases' own Parquet.

The destination is the truth, and a table only follows it, so any command can bring it up to date.
Every release is a snapshot without a parent. None then names another's files, not even as deleted,
and a revoked file leaves with its own snapshots.
"""

import os
import re
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg import types
from pyiceberg.catalog import load_catalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.schema import Schema
from pyiceberg.table import Table, update
from pyiceberg.table.name_mapping import MappedField, NameMapping
from pyiceberg.table.refs import MAIN_BRANCH, SnapshotRefType
from pyiceberg.typedef import Record

from fairrelease.catalog.manifest import File, Manifest
from fairrelease.catalog.releases import Releases
from fairrelease.catalog.state import read_pointer
from fairrelease.config.iceberg import Iceberg
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.fairness.definitions import DEFINITIONS
from fairrelease.decaf.histories.linked import MAIN
from fairrelease.locations import is_url, real_location
from fairrelease.records import sha256

_OWNER, _RELEASE = "fairrelease.dataset", "fairrelease.release-id"  # of a table, and of a snapshot
_ADDING = "fairrelease-adding-"  # a passing branch, on which a snapshot has no parent
_MAPPING = "schema.name-mapping.default"  # by which engines read Parquet that has no field ids


class _Shown(NamedTuple):
    """One table of one release."""

    manifest: Manifest
    files: list[File]

    def columns(self, releases: Releases) -> pa.Schema:
        """Read its schema from its smallest file."""
        smallest = min(self.files, key=lambda file: file.size)
        return pq.read_schema(pa.BufferReader(releases.checked(self.manifest, smallest)))


def table_name(dataset: str, definition: str, table: str = MAIN) -> str:
    """Name an Iceberg table, such as loans_dp or loans_dp__payments.

    A child's name that could be read as part of another dataset's gets a digest, so none collide.
    """
    if "__" in table or table.rpartition("_")[2].lower() in DEFINITIONS:
        table = re.sub("_+", "_", f"{table}_{sha256(table.encode())[:8]}")
    return f"{dataset}_{definition}" + (table and f"__{table}")


def sync(releases: Releases, settings: Iceberg) -> None:
    """Give every table a tag for each release that can be read, and show latest."""
    if not (history := releases.history()):
        return
    latest_id = read_pointer(releases.store).release_id
    catalog = load_catalog(settings.catalog_name, **settings.properties)
    catalog.create_namespace_if_not_exists(settings.namespace)
    owner, namespace = real_location(releases.store.location), settings.namespace.split(".")
    tables = _readable(releases, history)
    # A table that no release has any more is emptied. Some catalogues list names in lower case.
    ours = re.compile(f"(?i){re.escape(history[0].name)}_({'|'.join(DEFINITIONS)})(__.+)?")
    for *_, name in catalog.list_tables(settings.namespace):
        if ours.fullmatch(name) and name.lower() not in map(str.lower, tables):
            tables[name] = {}
    for name, shown in tables.items():
        if catalog.table_exists(place := (*namespace, name)):
            table = catalog.load_table(place)
        else:
            schema = Schema(*_fields(next(iter(shown.values())).columns(releases), {}))
            # Without that, an engine's upkeep or DROP TABLE PURGE would delete the releases' files.
            properties = {_OWNER: owner, "gc.enabled": "false"}
            table = catalog.create_table_if_not_exists(place, schema, properties=properties)
        if table.properties.get(_OWNER) == owner:
            _Mirror(table, releases).follow(shown, latest_id)
        elif shown:
            raise InputError(
                f"The Iceberg table {'.'.join(place)} is not this dataset's; drop it, or choose "
                "another `iceberg.namespace`"
            )


def _readable(releases: Releases, history: list[Manifest]) -> dict[str, dict[str, _Shown]]:
    """By Iceberg table and release, oldest first, the files that were not revoked."""
    revoked, standing = releases.revoked(), releases.standing_ids()
    found: dict[str, dict[str, _Shown]] = {}
    for manifest in (each for each in reversed(history) if each.release_id in standing):
        for definition in sorted(manifest.datasets.keys() - revoked.datasets(manifest)):
            for table, files in manifest.datasets[definition].by_table.items():
                name = table_name(history[0].name, definition, table)
                found.setdefault(name, {})[manifest.release_id] = _Shown(manifest, files)
    return found


class _Mirror:
    """One Iceberg table."""

    def __init__(self, table: Table, releases: Releases) -> None:
        self._table, self._releases = table, releases

    def follow(self, shown: Mapping[str, _Shown], latest_id: str | None) -> None:
        """Have these releases and no others."""
        for release_id, release in shown.items():
            if release_id not in self._snapshots.values():
                self._add(release)
        ids = {release_id: snapshot for snapshot, release_id in self._snapshots.items()}
        wanted = {_tag(release_id): ids[release_id] for release_id in shown}
        if latest_id in shown:
            wanted[MAIN_BRANCH] = ids[latest_id or ""]
        self._commit(*self._changes(wanted))

    @property
    def _snapshots(self) -> dict[int, str]:
        """By snapshot, its release."""
        found = {s.snapshot_id: s.summary and s.summary[_RELEASE] for s in self._table.snapshots()}
        return {snapshot: release_id for snapshot, release_id in found.items() if release_id}

    def _changes(self, wanted: Mapping[str, int]) -> Iterator[update.TableUpdate]:
        """Yield what gives the table these references, and no snapshot that none of them names."""
        table, unwanted = self._table, self._snapshots.keys() - wanted.values()
        refs = {name: ref.snapshot_id for name, ref in table.refs().items()}
        for name, snapshot in refs.items():
            is_ours = name == MAIN_BRANCH or name.startswith(_ADDING)
            if name not in wanted and (is_ours or snapshot in unwanted):
                yield update.RemoveSnapshotRefUpdate(ref_name=name)
        for name, snapshot in wanted.items():
            if refs.get(name) != snapshot:
                kind = SnapshotRefType.BRANCH if name == MAIN_BRANCH else SnapshotRefType.TAG
                yield update.SetSnapshotRefUpdate.model_validate(
                    {"ref-name": name, "type": kind, "snapshot-id": snapshot}
                )
        latest = table.snapshot_by_id(wanted.get(MAIN_BRANCH, -1))
        if latest and latest.schema_id != table.schema().schema_id:
            yield update.SetCurrentSchemaUpdate(schema_id=latest.schema_id)
        if unwanted:
            yield update.RemoveSnapshotsUpdate(snapshot_ids=sorted(unwanted))

    def _add(self, shown: _Shown) -> None:
        manifest, files = shown
        self._use(shown.columns(self._releases))
        about, folder = {_RELEASE: manifest.release_id}, self._releases.place(manifest.release_id)
        branch = f"{_ADDING}{uuid4()}" if self._table.snapshots() else None
        with (
            self._table.transaction() as transaction,
            transaction.update_snapshot(about, branch).fast_append() as snapshot,
        ):
            for file in files:
                entry = DataFile.from_args(
                    content=DataFileContent.DATA,
                    file_path=_uri(f"{folder}/{file.path}"),
                    file_format=FileFormat.PARQUET,
                    partition=Record(),
                    record_count=file.rows,
                    file_size_in_bytes=file.size,
                )
                entry.spec_id = self._table.spec().spec_id
                snapshot.append_data_file(entry)

    def _use(self, columns: pa.Schema) -> None:
        """Make these the table's columns. A name keeps its id, so every snapshot stays readable."""
        schemas = self._table.schemas()
        ids = {field.name: field.field_id for each in schemas.values() for field in each.fields}
        fields = _fields(columns, ids)
        ids |= {field.name: field.field_id for field in fields}
        mapping = NameMapping([MappedField(field_id=i, names=[name]) for name, i in ids.items()])
        if self._table.properties.get(_MAPPING) != (text := mapping.model_dump_json()):
            self._commit(update.SetPropertiesUpdate(updates={_MAPPING: text}))
        known = next((number for number in schemas if schemas[number].fields == fields), None)
        if known is None:
            self._commit(
                update.AddSchemaUpdate(schema_=Schema(*fields, schema_id=max(schemas) + 1)),
                update.SetCurrentSchemaUpdate(schema_id=-1),  # the one just added
            )
        elif known != self._table.schema().schema_id:
            self._commit(update.SetCurrentSchemaUpdate(schema_id=known))

    def _commit(self, *changes: update.TableUpdate) -> None:
        if changes:
            self._table.catalog.commit_table(self._table, (), changes)
            self._table.refresh()


def _fields(columns: pa.Schema, ids: Mapping[str, int]) -> tuple[types.NestedField, ...]:
    """The columns as Iceberg's fields. One that has none of these `ids` gets the next."""
    unused = count(max(ids.values(), default=0) + 1)
    return tuple(
        types.NestedField(ids.get(column.name) or next(unused), column.name, _type(column.type))
        for column in columns
    )


def _tag(release_id: str) -> str:
    return f"release {release_id}" if release_id == MAIN_BRANCH else release_id


def _uri(place: str) -> str:
    """A file's place as query engines spell it."""
    if place.startswith("az://"):
        container, _, key = place.removeprefix("az://").partition("/")
        account = os.environ.get("AZURE_STORAGE_ACCOUNT_NAME")
        if not account:
            raise InputError("Iceberg needs the account of az://; set AZURE_STORAGE_ACCOUNT_NAME")
        return f"abfss://{container}@{account}.dfs.core.windows.net/{key}"
    return place if is_url(place) else f"file://{Path(place).absolute().as_posix()}"


def _type(kind: pa.DataType) -> types.IcebergType:
    """The Iceberg type that engines read a Parquet column as."""
    if pa.types.is_dictionary(kind):
        return _type(kind.value_type)
    if pa.types.is_decimal(kind):
        return types.DecimalType(kind.precision, kind.scale)
    if pa.types.is_timestamp(kind):
        return types.TimestamptzType() if kind.tz else types.TimestampType()
    if pa.types.is_integer(kind):
        is_narrow = kind.bit_width + pa.types.is_unsigned_integer(kind) <= 32
        return types.IntegerType() if is_narrow else types.LongType()
    plain = {
        pa.types.is_boolean: types.BooleanType(),
        pa.types.is_float32: types.FloatType(),
        pa.types.is_float64: types.DoubleType(),
        pa.types.is_date: types.DateType(),
        pa.types.is_time: types.TimeType(),
        pa.types.is_duration: types.LongType(),
        pa.types.is_binary: types.BinaryType(),
    }
    return next((found for is_kind, found in plain.items() if is_kind(kind)), types.StringType())
