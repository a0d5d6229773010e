"""The private copy of a source that a whole run works from."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairrelease.core.catalog.manifest import SourceRecord
from fairrelease.core.config import ColumnType, Config
from fairrelease.core.records import Record
from fairrelease.core.sources.arrow_schema import published_schema, stored_as
from fairrelease.core.sources.counts import Counts
from fairrelease.core.sources.table import for_model, modelled, read_source
from fairrelease.core.storage.workspace import Ref, Workspace
from fairrelease.core.tables import to_arrow, to_parquet
from fairrelease.decaf.privacy.identifier import Identifier


class Snapshot(Record):
    parts: list[Ref]
    template: Ref  # a table of no rows, with the schema to publish
    fingerprint: str
    counts: Counts
    rows_without_target: int
    types: dict[str, ColumnType]
    identifiers: dict[str, Identifier]
    stored_as: dict[str, str]
    notes: list[str]
    entity_key: list[str] = []  # the config's, or else an identifier that was found to repeat
    as_read: list[Ref] = []  # for the user's suite: the parts with the rows that were left out
    rows_read: int = 0

    @property
    def rows(self) -> int:
        return self.counts.rows

    @property
    def record(self) -> SourceRecord:
        return SourceRecord(columns=dict(self.types), rows=self.rows, **self.model_dump())

    @property
    def modelled(self) -> list[str]:
        return modelled(self.types, self.counts.missing)

    @property
    def columns_by_type(self) -> dict[str, list[str]]:
        kinds = sorted(set(self.types.values()))
        return {kind: [name for name in self.types if self.types[name] == kind] for kind in kinds}

    def rows_to_make(self, config: Config) -> int:
        return config.rows or self.rows

    def for_model(self, table: pd.DataFrame) -> pd.DataFrame:
        return for_model(table, self.types, self.counts.missing)

    def for_release(self, table: pd.DataFrame, first_row: int, schema: pa.Schema) -> pa.Table:
        """Generated rows in the source's schema, with identifiers that nobody really has."""
        rows = to_arrow(table)
        columns = dict(zip(rows.column_names, rows.columns, strict=True))
        for name, identifier in self.identifiers.items():
            fresh = identifier.values(range(first_row, first_row + len(table)))
            is_there = columns.get(name, True)
            columns[name] = pc.if_else(is_there, pa.array(fresh), None)
        return pa.table([columns[field.name].cast(field.type) for field in schema], schema=schema)


def take_snapshot(
    config: Config, workspace: Workspace, frame: pd.DataFrame | None = None
) -> Snapshot:
    source = read_source(config, workspace.put_table, frame)
    counter, identifiers = source.counter, {}
    n_rows = config.rows or counter.rows
    for name, ends in counter.id_ends.items():
        real = pd.Series(ends, dtype=source.rows[name].dtype) if ends else source.rows[name]
        identifiers[name] = Identifier.unlike(real, n_rows)
    schema = published_schema(source, identifiers, n_rows)
    return Snapshot(
        parts=source.parts,
        template=workspace.put(to_parquet(schema.empty_table()), "parquet"),
        fingerprint=source.fingerprint,
        counts=counter.counts,
        rows_without_target=source.rows_without_target,
        types=source.types,
        identifiers=identifiers,
        stored_as={field.name: stored_as(field.type) for field in schema},
        notes=source.notes,
        entity_key=source.entity_key,
        as_read=source.as_read,
        rows_read=counter.rows_read,
    )
