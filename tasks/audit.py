"""Judge the very files that would ship."""

from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd
from prefect import get_run_logger

from fairrelease.core.audit.auditor import Auditor
from fairrelease.core.audit.results import Audit
from fairrelease.core.errors import BlockedError, TransientError
from fairrelease.core.handover import Baseline, Candidate, Split
from fairrelease.core.run import Run
from fairrelease.core.sources.snapshot import Snapshot
from fairrelease.decaf.quantities import plain_table
from fairrelease.decaf.rows import RealRows
from fairrelease.expectations.inspection import Inspection
from fairrelease.tasks.stage import AFTER_GENERATION, describe_privately, reusable, stage

_UNAUDITED = AFTER_GENERATION - {"gates"}


@stage("audit-real-data")
@reusable(despite=_UNAUDITED)
def audit_real_data(run: Run, split: Split) -> Baseline:
    auditor = _auditor(run, split)
    with _failing_closed(run, "the real data"):
        gates, scores = auditor.baseline()
    return Baseline(gates=gates, scores=run.workspace.put_table(pd.DataFrame({"score": scores})))


@stage("audit", "audit {candidate.definition}")
@reusable(despite=_UNAUDITED)
def audit(
    run: Run, snapshot: Snapshot, split: Split, baseline: Baseline, candidate: Candidate
) -> Audit:
    workspace, definition = run.workspace, candidate.definition
    auditor, changed = _auditor(run, split), candidate.debiasing.changed_columns
    real = baseline.gates, workspace.get_table(baseline.scores)["score"].to_numpy()
    inspection = Inspection(run, snapshot, workspace.get_table(split.train), definition)
    workspace.record_attempt(split.held_out, run.release_id)
    with _failing_closed(run, definition):
        checks, sample = inspection.of(map(workspace.get_arrow, candidate.parts))
        result = auditor.audit(definition, sample, changed, *real).replace(checks=checks)
    get_run_logger().info("; ".join(result.problems + result.flags) or "every gate passed")
    return result


def _auditor(run: Run, split: Split) -> Auditor:
    read = run.workspace.get_table
    train, real, held_out = (
        plain_table(read(rows)) for rows in [split.train, split.real_train, split.held_out]
    )
    own, others = (
        read(r)["person"].to_numpy() for r in [split.train_people, split.held_out_people]
    )
    return Auditor(run.config, train, held_out, split.even_rows, RealRows(real, own), others)


@contextmanager
def _failing_closed(run: Run, subject: str) -> Iterator[None]:
    try:
        yield
    except TransientError:
        raise
    except Exception as error:
        cause = describe_privately(run, error)
        raise BlockedError(f"the audit of {subject} failed: {cause}") from None
