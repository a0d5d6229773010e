"""Read a dataset's files back as a team would, to try models on them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from fairrelease.auditing.gate import Trial
from fairrelease.auditing.real import Reference
from fairrelease.config import Config
from fairrelease.decaf.histories.linked import MAIN, Linked
from fairrelease.decaf.histories.preparation import SAMPLED_ROWS, Outline
from fairrelease.decaf.schema.scales import primitive_table
from fairrelease.expectations.validation import sampled_rows
from fairrelease.ingest.links import in_order, link
from fairrelease.ingest.snapshot import Snapshot
from fairrelease.tables import joined, to_arrow, to_frame

Files = Mapping[str, pa.Table]
"""One part of a dataset: by table, the rows of the same people."""


def as_histories(config: Config, files: Files) -> Linked:
    """Join one part's files by their keys, as a team would."""
    main = to_frame(files[MAIN])
    return link(config, main.take(in_order(config, main)), lambda name: [to_frame(files[name])])


@dataclass(frozen=True)
class Sample:
    """As many of a dataset's primitive rows as an audit takes, as a `Trial` wants them."""

    table: pd.DataFrame
    people: np.ndarray | None = None
    histories: Linked | None = None

    @classmethod
    def of(
        cls,
        config: Config,
        snapshot: Snapshot,
        outline: Outline | None,
        parts: Iterable[Files],
        n_rows: int = 0,
    ) -> "Sample":
        """Take the same share of each part of a dataset of `n_rows`, or else the first rows."""
        most, tables = sampled_rows(len(snapshot.stored_as)), list[pa.Table]()
        people, histories = [], []
        for files in parts:
            size = len(files[MAIN])
            wanted = round(min(most / n_rows, 1) * size) if n_rows else most - sum(map(len, tables))
            if outline:
                own = as_histories(config, files).head(wanted)
                own = own.map(lambda n, rows: snapshot.by_table[n].for_audit(rows)).primitive
                people.append(own.owners[MAIN] + sum(map(len, tables)))
                tables.append(to_arrow(outline.features.beside(own)))
                histories.append(own.take(own.sample(SAMPLED_ROWS * size // (n_rows or size))))
            else:
                rows = snapshot.for_audit(to_frame(files[MAIN][:wanted]))
                tables.append(to_arrow(primitive_table(rows)))
            if not n_rows and wanted <= size:
                break
        if not outline:
            return cls(to_frame(joined(tables)))
        return cls(
            to_frame(joined(tables)),
            pd.factorize(np.concatenate(people))[0],
            Linked.joined(histories),
        )

    def trial(
        self,
        real: Reference,
        definition: str,
        changed_columns: Sequence[str] = (),
        relations: Sequence[str] = (),
        before: pd.DataFrame | None = None,
    ) -> Trial:
        """Hold these rows to a definition."""
        about = real, definition, self.table, changed_columns, relations
        return Trial(*about, before=before, people=self.people, histories=self.histories)
