"""The stages that deal with the real rows: from taking a snapshot to auditing against it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial

import pyarrow as pa
import torch
from threadpoolctl import threadpool_limits

from fairrelease.auditing.auditor import audit_table
from fairrelease.auditing.gate import Gate, names_of
from fairrelease.auditing.real import Reference
from fairrelease.auditing.results import Audit, Check, failed_checks
from fairrelease.catalog.manifest import File, Manifest
from fairrelease.config import Affects
from fairrelease.decaf.histories.linked import MAIN
from fairrelease.decaf.histories.preparation import Outline
from fairrelease.decaf.schema.schema import Schema
from fairrelease.expectations.links import link_checks
from fairrelease.expectations.validation import Inspection, merged
from fairrelease.ingest.snapshot import take_snapshot
from fairrelease.pipeline.history import SUITE, History, read_history
from fairrelease.pipeline.outputs import Candidate, Model, Prepared, ref_of, stored_parts
from fairrelease.pipeline.private_data import PrivateData
from fairrelease.pipeline.real_data import ExactData, RealData
from fairrelease.pipeline.record import begin_manifest, unmet_checks
from fairrelease.pipeline.run import Run, preflight
from fairrelease.pipeline.samples import Sample
from fairrelease.pipeline.stage import IMPERSONAL, cached, log, owner_log, stage
from fairrelease.pipeline.watch import published_rows
from fairrelease.storage.workspace import Workspace
from fairrelease.tables import to_frame


@stage("take-turn")
def take_turn(run: Run, held: ExitStack) -> None:
    """Wait until no other run of this dataset is going, and keep the others waiting."""
    preflight(run)
    if not run.dry_run:
        run.releases.store.check_writes()
    held.enter_context(run.workspace.turn(lambda: log.info("Waiting for another run to end")))


@stage("ingest")
def ingest(run: Run) -> RealData:
    """Copy the source to the workspace. This alone decides how its rows may be read."""
    snapshot = take_snapshot(run.config, run.workspace, run.frame)
    log.info("%s rows, and %s more without a target", snapshot.rows, snapshot.rows_without_target)
    for kind, names in snapshot.columns_by_type.items():
        log.info("%s: %s", kind, ", ".join(names), extra=IMPERSONAL)
    for note in snapshot.notes:
        owner_log.warning(note)
    return PrivateData(run, snapshot) if run.config.privacy else ExactData(run, snapshot)


@stage("look-back")
def look_back(run: Run, real: RealData) -> History:
    """Read what earlier releases mean for this run."""
    return read_history(run, real.inputs(), real.may_repeat)


@stage("validate", problems=unmet_checks)
def validate(run: Run, real: RealData, history: History) -> Manifest:
    """Check the source, and begin the manifest."""
    snapshot, checks = real.validate(history)
    n_met = sum(check.passed for check in checks)
    log.info("%s of %s expectations met", n_met, len(checks), extra=IMPERSONAL)
    return begin_manifest(run, snapshot, history, checks)


@stage("prepare")
def prepare(run: Run, real: RealData) -> Prepared:
    """Make the rows that a model may see: concealed real ones, or stand-ins."""
    return real.prepare()


@stage("compare", problems=unmet_checks)
def compare(run: Run, manifest: Manifest, history: History, prepared: Prepared) -> Manifest:
    """Check the prepared rows against the last release. A group that is concealed is lost too."""
    checks = [check for check in manifest.checks if check.suite != SUITE]
    checks += history.checks(run, prepared.snapshot) + history.group_checks(run, prepared.split)
    return begin_manifest(run, prepared.snapshot, history, checks)


@stage("calibrate")
def calibrate(run: Run, real: RealData, prepared: Prepared, model: Model) -> Prepared:
    """Make the rows that repair is calibrated on stand for the real people."""
    return real.calibrate(prepared, model)


@stage("begin-audit")
def begin_audit(
    run: Run, real: RealData, prepared: Prepared, candidates: list[Candidate], gates: Sequence[Gate]
) -> list[Reference]:
    """Return the real side of each audit."""
    return real.references(prepared, candidates, gates)


def _unmet(result: Audit) -> list[str]:
    """Name what blocks. A gate's sentence is not yet blurred, and may name a small group."""
    gates = [
        f"{result.definition}: {gate.name} is not met" for gate in result.findings if gate.blocks
    ]
    return failed_checks(result.checks) + gates


@stage("audit", "audit {candidate.definition}", problems=_unmet)
def audit(
    run: Run, prepared: Prepared, candidate: Candidate, real: Reference, gates: Sequence[Gate]
) -> Audit:
    """Judge the very files that would ship."""
    asked = [real.key, *names_of(gates)]
    result = _audit_files(run, prepared, candidate, asked, real=real, gates=gates)
    if run.allow_changes:  # or one large change would block every night after it
        allowed = [f.replace(gated=False) if f.gate == "churn" else f for f in result.gates]
        result = result.replace(gates=allowed)
    unlike = [str(finding.problem) for finding in result.unlike]
    owner_log.info("; ".join(result.problems + unlike + result.flags) or "every gate passed")
    return result


@cached(Affects.AUDIT)
def _audit_files(
    run: Run,
    prepared: Prepared,
    candidate: Candidate,
    asked: list[str],  # stands for the keyword arguments in the cache's key
    *,
    real: Reference,
    gates: Sequence[Gate],
) -> Audit:
    workspace, snapshot, definition = run.workspace, prepared.snapshot, candidate.definition
    workspace.record_attempt(
        [snapshot.fingerprint, prepared.split.held_out.table.sha256], run.attempt_id
    )
    outline = prepared.split.outline(workspace)
    checks = _inspect(run, prepared, outline, candidate)
    parts, n_rows = stored_parts(workspace, candidate), snapshot.rows_to_make(run.config)
    sample = Sample.of(run.config, snapshot, outline, parts, n_rows)
    previous, before = prepared.previous, None
    if previous and definition in previous.definitions:
        before = published_rows(run, snapshot, outline, previous.release_id, definition).table
    with share_threads(run, "openmp"):  # whose limit holds for the calling thread alone
        changed = candidate.debiasing.changed_columns
        trial = sample.trial(real, definition, changed, candidate.relations, before)
        return audit_table(trial, gates).replace(checks=checks)


def _inspect(
    run: Run, prepared: Prepared, outline: Outline | None, candidate: Candidate
) -> list[Check]:
    """Check each table's files by themselves, and then how they belong together."""
    workspace, snapshot, split = run.workspace, prepared.snapshot, prepared.split
    main, checks = split.table(workspace), list[Check]()
    learnt = {MAIN: (main.schema, main.rows.table)}
    if split.histories and outline:
        concealed = split.histories.concealed.get(workspace).tables
        learnt |= {n: (outline.schemas.get(n, Schema({})), concealed[n]) for n in snapshot.tables}
    for name, table in snapshot.by_table.items():
        suite, refs = f"{candidate.definition} {name}".strip(), candidate.by_table[name]
        inspection = Inspection(table, table.release_schema(workspace), *learnt[name], suite)
        n_rows = snapshot.rows_to_make(run.config) if name == MAIN else None
        checks += inspection.of(partial(_read, workspace, refs), n_rows)
    if not outline:
        return checks
    for files in stored_parts(workspace, candidate):
        tables = {name: to_frame(rows) for name, rows in files.items()}
        checks += link_checks(run.config, outline.courses, tables, candidate.definition)
    return merged(checks)


def _read(workspace: Workspace, files: list[File]) -> Iterator[pa.Table]:
    return (workspace.get_arrow(ref_of(file)) for file in files)


def share_threads(run: Run, api: str) -> threadpool_limits:
    """Give each audit its share of the threads, since more than the cores wait for each other."""
    return threadpool_limits(max(torch.get_num_threads() // len(run.config.definitions), 1), api)


@stage("exact-report")
def report_exactly(run: Run, real: RealData, released: Manifest, gates: Sequence[Gate]) -> None:
    """Give the owner exact figures, if the verdict rested on noisy ones."""
    real.report_exactly(released, gates)
