"""Put one table through every gate, beside what the real data would score."""

from collections.abc import Sequence

import numpy as np

from fairrelease.auditing import consequences
from fairrelease.auditing.downstream import Downstream
from fairrelease.auditing.gates import GATES
from fairrelease.auditing.gates.fairness import measure_gaps, measure_ratio
from fairrelease.auditing.gates.regression import squared_errors
from fairrelease.auditing.gates.utility import real_auroc
from fairrelease.auditing.inputs import AuditInputs, Gate, RealData
from fairrelease.auditing.precision import RATIO
from fairrelease.auditing.results import Audit, Baseline, GateResult
from fairrelease.auditing.sensitivity import with_fewer_columns
from fairrelease.decaf.fairness.definitions import DEFINITIONS, GAPS


def measure_baseline(real: RealData) -> tuple[Baseline, np.ndarray]:
    """The figures of learners trained on real rows, and the best one's scores."""
    downstream = Downstream(real.train.population.table, real.judges)
    gaps = measure_gaps(downstream)
    auroc, is_cross_validated = real_auroc(downstream)
    baseline = Baseline(
        gaps=gaps,
        ratios={g.gate: measure_ratio(g.gate, downstream) for g in gaps if GAPS[g.gate].parity},
        auroc=auroc,
        is_cross_validated=is_cross_validated,
        squared_errors=squared_errors(downstream),
        errors=consequences.error_rates(downstream),
        effects=consequences.linear_effects(downstream),
    )
    return baseline, downstream.scores[downstream.best]


def audit_table(inputs: AuditInputs, gates: Sequence[Gate] = GATES) -> Audit:
    results = [result for gate in gates for result in gate.results(inputs)]
    downstream, judges = inputs.downstream, inputs.real.judges
    own = next(r for r in results if r.gate == DEFINITIONS[inputs.definition].own_gate)
    return summarised(inputs, results).replace(
        left_out=with_fewer_columns(own, judges, inputs.table),
        errors=consequences.error_rates(downstream),
        real_errors=inputs.baseline.errors,
        effects=consequences.changed_effects(inputs.baseline.effects, downstream),
    )


def summarised(inputs: AuditInputs, results: list[GateResult]) -> Audit:
    downstream, judges = inputs.downstream, inputs.real.judges
    flags = [
        f"the {learner} learner predicts one class for everyone at probability 0.5"
        for learner, scores in downstream.scores.items()
        if learner in downstream.models and len(np.unique(scores > 0.5)) == 1
    ]
    ratio = next(result for result in results if result.gate == RATIO)
    config, definition = judges.config, DEFINITIONS[inputs.definition]
    classes = "several" if judges.rows[config.target].nunique() > 2 else "two"
    return Audit(
        definition=inputs.definition,
        gates=[result for result in results if result is not ratio],
        ratio=ratio,
        tolerance=config.tolerance if definition.compares_rates else None,
        target_kind="amount" if judges.boundary else f"{classes} classes",
        flags=flags,
        audited_rows=len(inputs.table),
        judged_rows=judges.n_real_rows,
        favourable_share=downstream.labels.mean(),
        source_favourable_share=judges.truth.mean(),
    )
