"""Judge the very files that would ship."""

from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd

from fairrelease.core.audit.auditor import audit_table, baseline
from fairrelease.core.audit.inputs import AuditInputs, RealData
from fairrelease.core.audit.results import Audit
from fairrelease.core.config import Affects
from fairrelease.core.errors import BlockedError, TransientError
from fairrelease.core.sources.snapshot import Snapshot
from fairrelease.core.storage.workspace import Ref
from fairrelease.decaf.table.rows import RealRows
from fairrelease.decaf.table.scales import primitive_table
from fairrelease.expectations.inspection import Inspection
from fairrelease.pipeline.outputs import Baseline, Candidate, Split
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.stage import cached, describe_privately, log, stage


@stage("audit-real-data")
@cached(Affects.AUDIT)
def audit_real_data(run: Run, split: Split) -> Baseline:
    real = _real_data(run, split)
    with _failing_closed(run, "the real data"):
        gates, scores = baseline(real)
    return Baseline(gates=gates, scores=run.workspace.put_table(pd.DataFrame({"score": scores})))


@stage("audit", "audit {candidate.definition}")
@cached(Affects.AUDIT)
def audit(
    run: Run, snapshot: Snapshot, split: Split, baseline: Baseline, candidate: Candidate
) -> Audit:
    workspace, definition, real = run.workspace, candidate.definition, _real_data(run, split)
    scores = workspace.get_table(baseline.scores)["score"].to_numpy()
    schema, train = workspace.get_arrow(snapshot.template).schema, workspace.get_table(split.train)
    inspection = Inspection(run.config, snapshot, schema, train, definition)
    workspace.record_attempt(split.held_out, run.release_id)
    with _failing_closed(run, definition):
        checks, sample = inspection.of(map(workspace.get_arrow, candidate.parts))
        table, changed = sample[train.columns], candidate.debiasing.changed_columns
        result = audit_table(AuditInputs(real, definition, table, changed, baseline.gates, scores))
    result = result.replace(checks=checks)
    log.info("; ".join(result.problems + result.flags) or "every gate passed")
    return result


def _real_data(run: Run, split: Split) -> RealData:
    def rows(table: Ref, people: Ref, even_rows: int | None = None) -> RealRows:
        whose = run.workspace.get_table(people)["person"].to_numpy()
        return RealRows(primitive_table(run.workspace.get_table(table)), whose, even_rows)

    return RealData(
        run.config,
        train=rows(split.train, split.train_people, split.even_rows),
        held_out=rows(split.held_out, split.held_out_people),
        unconcealed=rows(split.real_train, split.train_people, split.even_rows),
    )


@contextmanager
def _failing_closed(run: Run, subject: str) -> Iterator[None]:
    try:
        yield
    except TransientError:
        raise
    except Exception as error:
        cause = describe_privately(run, error)
        raise BlockedError(f"the audit of {subject} failed: {cause}") from None
