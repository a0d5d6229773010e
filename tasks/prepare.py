"""From the source to training and held-out rows."""

from prefect import get_run_logger

from fairrelease.core.audit.results import Check
from fairrelease.core.catalog.manifest import SplitRecord
from fairrelease.core.config import Config
from fairrelease.core.handover import Split
from fairrelease.core.preflight import preflight
from fairrelease.core.sources.snapshot import Snapshot, take_snapshot
from fairrelease.core.sources.split import split_rows
from fairrelease.core.workspace import Workspace
from fairrelease.expectations.validation import validate_source
from fairrelease.tasks.stage import stage


@stage("ingest")
def ingest(config: Config, release_id: str, snapshot: Snapshot | None) -> Snapshot:
    """Snapshot the source, unless the caller already has."""
    preflight(config, release_id)
    snapshot = snapshot or take_snapshot(config)
    log = get_run_logger()
    log.info("%s rows, and %s more without a target", snapshot.rows, snapshot.rows_without_target)
    for kind, names in snapshot.columns_by_type.items():
        log.info("%s: %s", kind, ", ".join(names))
    return snapshot


@stage("validate")
def validate(config: Config, snapshot: Snapshot) -> list[Check]:
    checks = validate_source(config, Workspace(config).get_table(snapshot.table))
    get_run_logger().info("%s of %s expectations met", sum(c.passed for c in checks), len(checks))
    return checks


@stage("split")
def split(config: Config, snapshot: Snapshot) -> Split:
    workspace = Workspace(config)
    train, held_out = split_rows(config, workspace.get_table(snapshot.table), snapshot.types)
    held_out_ref = workspace.put_table(held_out)
    record = SplitRecord(
        training_rows=len(train),
        held_out_rows=len(held_out),
        earlier_attempts=workspace.count_attempts(held_out_ref),
    )
    get_run_logger().info("%s training rows, %s held out for the audit", len(train), len(held_out))
    return Split(train=workspace.put_table(train), held_out=held_out_ref, record=record)
