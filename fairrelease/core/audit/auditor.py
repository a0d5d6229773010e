"""Put one table through every gate, beside what the real data would score."""

import numpy as np

from fairrelease.core.audit.downstream import Downstream
from fairrelease.core.audit.gates import GATES
from fairrelease.core.audit.gates.fairness import measure_gaps
from fairrelease.core.audit.inputs import AuditInputs, RealData
from fairrelease.core.audit.results import Audit, GateResult
from fairrelease.core.audit.sensitivity import columns_left_out
from fairrelease.decaf.fairness.definitions import DEFINITIONS


def baseline(real: RealData) -> tuple[list[GateResult], np.ndarray]:
    """The gaps of learners trained on real rows, and the best one's scores."""
    downstream = Downstream(real.config, real.train.even.table, real.judges)
    return measure_gaps(real.config, downstream), downstream.best_scores


def audit_table(inputs: AuditInputs) -> Audit:
    results = [result for gate in GATES for result in gate.measure(inputs)]
    own = next(r for r in results if r.gate == DEFINITIONS[inputs.definition].own_gate)
    left_out = columns_left_out(inputs.real.config, own, inputs.real.judges, inputs.table)
    flags = [
        f"the {learner} learner predicts one class for everyone at probability 0.5"
        for learner, scores in inputs.downstream.scores.items()
        if len(set(scores > 0.5)) == 1
    ]
    return Audit(definition=inputs.definition, gates=results, flags=flags, left_out=left_out)
