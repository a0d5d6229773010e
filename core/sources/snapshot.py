"""The private copy of a source that a whole run works from."""

import pandas as pd

from fairrelease.core.audit.results import Record
from fairrelease.core.catalog.manifest import SourceRecord
from fairrelease.core.config import ColumnType, Config
from fairrelease.core.sources.table import read_source
from fairrelease.core.workspace import Ref, Workspace
from fairrelease.decaf.encoding import is_number


class Snapshot(Record):
    table: Ref
    fingerprint: str
    rows: int
    rows_without_target: int
    types: dict[str, ColumnType]
    first_ids: dict[str, int]  # for numeric identifiers: a round number above every real one
    stored_as: dict[str, str]

    @property
    def record(self) -> SourceRecord:
        return SourceRecord(columns=dict(self.types), **self.model_dump())

    @property
    def published_columns(self) -> list[str]:
        return [name for name, kind in self.types.items() if kind != "drop"]

    @property
    def columns_by_type(self) -> dict[str, list[str]]:
        kinds = sorted(set(self.types.values()))
        return {kind: [name for name in self.types if self.types[name] == kind] for kind in kinds}

    def rows_to_make(self, config: Config) -> int:
        return config.rows or self.rows

    def with_identifiers(self, table: pd.DataFrame, first_row: int) -> pd.DataFrame:
        """Generated rows in the source's column order, with identifiers that nobody really has."""
        numbers = pd.Series(range(first_row, first_row + len(table)))
        fresh = {
            name: numbers + self.first_ids[name]
            if name in self.first_ids
            else "synthetic-" + numbers.astype("str")
            for name, kind in self.types.items()
            if kind == "id"
        }
        return pd.concat([table, pd.DataFrame(fresh)], axis=1)[self.published_columns]


def take_snapshot(config: Config, workspace: Workspace) -> Snapshot:
    source = read_source(config)
    identifiers = [source.rows[name] for name, kind in source.types.items() if kind == "id"]
    largest = {ids.name: int(ids.max()) for ids in identifiers if is_number(ids) and ids.count()}
    first_ids = {name: 10 ** len(str(top)) for name, top in largest.items() if top < 10**18}
    stored_as = {
        name: ("integer" if name in first_ids else "text") if kind == "id" else _stored_as(column)
        for name, column in source.rows.items()
        if (kind := source.types[name]) != "drop"
    }
    return Snapshot(
        table=workspace.put_table(source.rows),
        fingerprint=source.fingerprint,
        rows=len(source.rows),
        rows_without_target=source.rows_without_target,
        types=source.types,
        first_ids=first_ids,
        stored_as=stored_as,
    )


def _stored_as(column: pd.Series) -> str:
    dtype = column.cat.categories.dtype if column.dtype == "category" else column.dtype
    return {"i": "integer", "u": "integer", "f": "float", "b": "boolean"}.get(dtype.kind, "text")
