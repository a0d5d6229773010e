"""A source as the rest of a private release sees it: its types, and noisy counts."""

from collections.abc import Mapping

import pandas as pd
import pyarrow as pa

from fairrelease.catalog.migrations import refuse_newer
from fairrelease.decaf.private.measurements import Measurements
from fairrelease.decaf.private.stand_ins import loss_notes
from fairrelease.ingest.counts import SourceCounts
from fairrelease.ingest.snapshot import Snapshot, stored_as, with_pandas_dtypes
from fairrelease.records import Record
from fairrelease.storage.workspace import Ref, Workspace
from fairrelease.tables import to_parquet

FORMAT_VERSION = 1


class StoredMeasurements(Record):
    """A model's noisy counts, as the ledger stores them."""

    format_version: int = FORMAT_VERSION
    measurements: Measurements


def read_measurements(workspace: Workspace, ref: Ref) -> Measurements:
    """Read a model's noisy counts from the workspace."""
    data = workspace.get(ref)
    refuse_newer(data, FORMAT_VERSION, f"{workspace.store.location}/{ref.key}")
    return StoredMeasurements.model_validate_json(data).measurements


def declared_snapshot(
    workspace: Workspace, source: Snapshot, has_gaps: Mapping[str, bool] | None = None
) -> Snapshot:
    """Make a snapshot that has the source's names and types, and nothing else of it."""
    identifiers, fields = source.identifiers, list(workspace.get_arrow(source.template).schema)
    for at, name in enumerate(field.name for field in fields):
        if name in identifiers:
            fields[at] = pa.field(name, pa.int64() if identifiers[name].first else pa.string())
    schema = with_pandas_dtypes(fields, has_gaps or {}, {})
    return Snapshot(
        parts=[],
        template=workspace.put(to_parquet(schema.empty_table()), "parquet"),
        fingerprint="",
        counts=SourceCounts(rows=0, missing={}, second_largest={}),
        rows_without_target=0,
        types=source.types,
        identifiers=identifiers,
        stored_as={field.name: stored_as(field.type) for field in schema},
        notes=[],
        withheld=source.withheld,  # those that the config names
    )


def public_snapshot(
    workspace: Workspace, source: Snapshot, measured: Ref, stand_ins: pd.DataFrame
) -> Snapshot:
    """Make a snapshot of the declared types and of what the noisy counts say of the rows."""
    found = read_measurements(workspace, measured)
    declared = declared_snapshot(workspace, source, stand_ins.isna().any().to_dict())
    counts = declared.counts.replace(rows=found.rows)
    return declared.replace(fingerprint=measured.sha256, counts=counts, notes=loss_notes(found))
