"""Judge the very files that would ship."""

import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from fairrelease.auditing.auditor import audit_table, measure_baseline
from fairrelease.auditing.inputs import AuditInputs, RealData
from fairrelease.auditing.results import Audit, Check, failed_checks
from fairrelease.config import Affects
from fairrelease.decaf.schema.scales import scales_of
from fairrelease.expectations.validation import Inspection
from fairrelease.ingest.snapshot import Snapshot
from fairrelease.pipeline.outputs import Candidate, RealFigures, Split
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.stage import cached, owner_log, stage


@stage("audit-real-data")
@cached(Affects.AUDIT)
def audit_real_data(run: Run, snapshot: Snapshot, split: Split) -> RealFigures:
    baseline, scores = measure_baseline(_real_data(run, snapshot, split))
    kept = run.workspace.put_table(pd.DataFrame({"score": scores}))
    return RealFigures(baseline=baseline, scores=kept)


def _unmet(result: Audit) -> list[str]:
    """Name what blocks. A gate's own sentence is not yet blurred, and may name a small group."""
    gates = [
        f"{result.definition}: {gate.name} is not met" for gate in result.results if gate.blocks
    ]
    return failed_checks(result.checks) + gates


@stage("audit", "audit {candidate.definition}", problems=_unmet)
@cached(Affects.AUDIT)
def audit(
    run: Run, snapshot: Snapshot, split: Split, figures: RealFigures, candidate: Candidate
) -> Audit:
    checks, table = inspect(run, snapshot, split, candidate)
    inputs = inputs_for(run, snapshot, split, figures, candidate, table)
    with own_threads(run, "openmp"):  # whose limit holds for the calling thread alone
        result = audit_table(inputs).replace(checks=checks)
    owner_log.info("; ".join(result.problems + result.flags) or "every gate passed")
    return result


def inspect(
    run: Run, snapshot: Snapshot, split: Split, candidate: Candidate
) -> tuple[list[Check], pd.DataFrame]:
    """Check a dataset's files, and take a sample of their primitive rows for the gates."""
    workspace, definition = run.workspace, candidate.definition
    schema, train = workspace.get_arrow(snapshot.template).schema, workspace.get_table(split.train)
    inspection = Inspection(run.config, snapshot, schema, train, definition, split.relations)
    workspace.record_attempt([snapshot.fingerprint, split.held_out.sha256], run.attempt_id)
    checks, sample = inspection.of(lambda: map(workspace.get_arrow, candidate.parts))
    return checks, sample[train.columns]


def inputs_for(
    run: Run,
    snapshot: Snapshot,
    split: Split,
    figures: RealFigures,
    candidate: Candidate,
    table: pd.DataFrame,
) -> AuditInputs:
    return AuditInputs(
        _real_data(run, snapshot, split),
        candidate.definition,
        table,
        changed_columns=candidate.debiasing.changed_columns,
        baseline=figures.baseline,
        real_scores=run.workspace.get_table(figures.scores)["score"].to_numpy(),
        relations=candidate.relations,
    )


def own_threads(run: Run, api: str) -> threadpool_limits:
    """Audits run side by side, and threads that outnumber the cores mostly wait for each other."""
    return threadpool_limits(max(torch.get_num_threads() // len(run.config.definitions), 1), api)


def _real_data(run: Run, snapshot: Snapshot, split: Split) -> RealData:
    train = split.concealed_rows(run.workspace)
    return RealData(
        run.config,
        train=train.primitive,
        held_out=split.strangers(run.workspace).primitive,
        unconcealed=split.unconcealed_rows(run.workspace).primitive,
        source_rows=snapshot.rows,
        scales=scales_of(train.table),
    )
