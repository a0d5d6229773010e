"""Judge the very files that would ship."""

from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd
from prefect import get_run_logger

from fairrelease.core.audit.auditor import Auditor
from fairrelease.core.audit.results import Audit
from fairrelease.core.errors import BlockedError
from fairrelease.core.handover import Baseline, Candidate, Split
from fairrelease.core.run import Run
from fairrelease.core.sources.snapshot import Snapshot
from fairrelease.expectations.validation import validate_output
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
    auditor, table = _auditor(run, split), workspace.get_table(*candidate.parts)
    real = baseline.gates, workspace.get_table(baseline.scores)["score"].to_numpy()
    workspace.record_attempt(split.held_out, run.release_id)
    with _failing_closed(run, definition):
        checks = validate_output(run.config, definition, snapshot, auditor.train, table)
        result = auditor.audit(definition, table, candidate.debiasing.changed_columns, *real)
    result = result.replace(checks=checks)
    get_run_logger().info("; ".join(result.problems + result.flags) or "every gate passed")
    return result


def _auditor(run: Run, split: Split) -> Auditor:
    return Auditor(run.config, *map(run.workspace.get_table, [split.train, split.held_out]))


@contextmanager
def _failing_closed(run: Run, subject: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = describe_privately(run, error)
        raise BlockedError(f"the audit of {subject} failed: {cause}") from None
