"""Give generated histories the identifiers and keys that join their files."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from fairrelease.decaf.histories.linked import Linked
from fairrelease.ingest.snapshot import Snapshot, id_spacing
from fairrelease.pipeline.samples import Files
from fairrelease.tables import to_arrow, to_frame


@dataclass(frozen=True)
class Keying:
    """Makes the files of a part, which have these `schemas`."""

    snapshot: Snapshot
    schemas: Mapping[str, pa.Schema]

    def keyed(self, made: Linked, first_row: int, taken: Linked | None = None) -> Linked:
        """Every column of the files. No identifier is one that the `taken` histories have."""
        keyed = made.map(lambda _, table: table.copy(deep=False))
        for name, table in self.snapshot.by_table.items():
            rows, others = keyed.tables[name], taken.tables[name] if taken else pd.DataFrame()
            start = first_row * id_spacing(table.rows, self.snapshot.rows)
            for column, identifier in table.published(table.identifiers).items():
                free = identifier.values(range(start, start + len(rows) + len(others)))
                free = free[~free.isin(others[column])] if taken else free
                is_steady = column in table.steady
                numbers = pd.factorize(made.owners[name])[0] if is_steady else np.arange(len(rows))
                values = pd.Series(free.convert_dtypes().array[numbers])
                rows[column] = values.where(rows[column]) if column in rows else values
            above = dict(keyed.ancestors(name))
            for column, (other, original) in table.published(table.copied).items():
                rows[column] = keyed.tables[other][original].array[above[other]]
        return keyed.map(lambda name, rows: to_frame(self._typed(name, rows)))

    def files(self, keyed: Linked) -> Files:
        """The tables to store."""
        return {name: self._typed(name, rows) for name, rows in keyed.tables.items()}

    def _typed(self, name: str, rows: pd.DataFrame) -> pa.Table:
        schema = self.schemas[name]
        cells = to_arrow(rows[schema.names])
        return pa.table([cells[field.name].cast(field.type) for field in schema], schema=schema)
