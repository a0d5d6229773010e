"""From the source to training and held-out rows."""

from contextlib import ExitStack

from prefect import get_run_logger

from fairrelease.core.catalog.manifest import Manifest
from fairrelease.core.handover import Split
from fairrelease.core.making import split_source
from fairrelease.core.past import Past, read_past
from fairrelease.core.preflight import preflight
from fairrelease.core.recording import begin_manifest
from fairrelease.core.run import Run
from fairrelease.core.sources.snapshot import Snapshot, take_snapshot
from fairrelease.expectations.validation import validate_counts, validate_suite
from fairrelease.tasks.stage import AFTER_TRAINING, reusable, stage


@stage("take-turn")
def take_turn(run: Run, held: ExitStack) -> None:
    """Wait until no other run of this dataset is going, and keep the others waiting."""
    preflight(run)
    run.releases.store.check_writes()
    log = get_run_logger()
    held.enter_context(run.workspace.turn(lambda: log.info("Waiting for another run to end")))


@stage("ingest")
def ingest(run: Run) -> Snapshot:
    snapshot, log = take_snapshot(run.config, run.workspace), get_run_logger()
    log.info("%s rows, and %s more without a target", snapshot.rows, snapshot.rows_without_target)
    for kind, names in snapshot.columns_by_type.items():
        log.info("%s: %s", kind, ", ".join(names))
    for note in snapshot.notes:
        log.warning(note)
    return snapshot


@stage("look-back")
def look_back(run: Run, snapshot: Snapshot) -> Past:
    return read_past(run, snapshot)


@stage("validate")
def validate(run: Run, snapshot: Snapshot, past: Past) -> Manifest:
    checks = validate_counts(run.config, snapshot.counts)
    checks += validate_suite(
        run.config,
        list(snapshot.types),
        snapshot.rows,
        lambda names: run.workspace.get_table(*snapshot.parts, columns=names),
    )
    checks += past.checks(run, snapshot)
    get_run_logger().info("%s of %s expectations met", sum(c.passed for c in checks), len(checks))
    return begin_manifest(run, snapshot, past, checks)


@stage("split")
@reusable(despite=AFTER_TRAINING | {"seed"})
def split(run: Run, snapshot: Snapshot) -> Split:
    rows, log = split_source(run, snapshot), get_run_logger()
    log.info("%s training rows, %s held out for the audit", rows.training_rows, rows.held_out_rows)
    if rows.concealed:
        log.info("Rows whose rare value was replaced: %s", rows.concealed)
    for note in rows.notes:
        log.warning(note)
    return rows
