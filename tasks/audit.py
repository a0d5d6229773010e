"""Judge the very files that would ship."""

import pandas as pd
from prefect import get_run_logger

from fairrelease.core.audit.auditor import Auditor
from fairrelease.core.audit.results import Audit
from fairrelease.core.config import Config
from fairrelease.core.errors import BlockedError
from fairrelease.core.handover import Baseline, Candidate, Split
from fairrelease.core.sources.snapshot import Snapshot
from fairrelease.core.workspace import Workspace
from fairrelease.expectations.validation import validate_output
from fairrelease.tasks.stage import describe_privately, stage


@stage("audit-real-data")
def audit_real_data(config: Config, split: Split) -> Baseline:
    workspace = Workspace(config)
    workspace.record_attempt(split.held_out)
    auditor = _auditor(config, workspace, split)
    try:
        gates, scores = auditor.baseline()
    except Exception as error:
        cause = describe_privately(config, error)
    else:
        return Baseline(gates=gates, scores=workspace.put_table(pd.DataFrame({"score": scores})))
    raise BlockedError(f"the audit of the real data failed: {cause}")


@stage("audit", "audit {candidate.definition}")
def audit(
    config: Config, snapshot: Snapshot, split: Split, baseline: Baseline, candidate: Candidate
) -> Audit:
    workspace, definition = Workspace(config), candidate.definition
    auditor, table = _auditor(config, workspace, split), workspace.get_table(*candidate.parts)
    real = baseline.gates, workspace.get_table(baseline.scores)["score"].to_numpy()
    try:
        checks = validate_output(config, definition, snapshot, auditor.train, table)
        result = auditor.audit(definition, table, candidate.debiasing.changed_columns, *real)
        result = result.model_copy(update={"checks": checks})
    except Exception as error:
        result = Audit(definition=definition, error=describe_privately(config, error))
    get_run_logger().info("; ".join(result.problems + result.flags) or "every gate passed")
    return result


def _auditor(config: Config, workspace: Workspace, split: Split) -> Auditor:
    return Auditor(config, workspace.get_table(split.train), workspace.get_table(split.held_out))
