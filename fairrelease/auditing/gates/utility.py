"""Whether models trained on a dataset still predict the target for real people."""

import numpy as np
import pandas as pd

from fairrelease.auditing.downstream import Downstream
from fairrelease.auditing.inputs import AuditInputs, Gate
from fairrelease.auditing.remedies import utility_remedies
from fairrelease.auditing.results import NEEDS_HELD_OUT, GateResult, breach
from fairrelease.decaf.fairness.definitions import DEFINITIONS
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.decaf.metrics.predictability import cross_validated_auroc
from fairrelease.decaf.metrics.utility import auroc, auroc_estimate, utility_kept

_MEASURE = "share that the best learner keeps of the AUROC above 0.5 that real rows give"
_PRECISE = 1 / 3  # the most that the real AUROC's margin may be of its lead over guessing
_PLENTY_OF_ROWS = 20_000


def real_auroc(real: Downstream) -> tuple[Estimate, bool]:
    """How well real rows predict the target, and whether that took cross-validation to tell.

    Where the signal is weak and the held-out rows are few, they cannot tell it from guessing.
    """
    judges, config = real.judges, real.judges.config
    if (rows := judges.is_held_out).any():
        people = pd.factorize(judges.people[rows])[0]
        found = auroc_estimate(judges.truth[rows], real.scores[real.best][rows], people)
        if found.half_width < _PRECISE * (found.value - 0.5) or rows.sum() > _PLENTY_OF_ROWS:
            return found, False
    inputs = judges.rows.drop(columns=config.target)
    return cross_validated_auroc(inputs, judges.truth, judges.people), True


def least_utility(inputs: AuditInputs) -> float:
    least = inputs.real.config.gates.utility
    return DEFINITIONS[inputs.definition].min_utility if least is None else least


def _measure(inputs: AuditInputs) -> list[GateResult]:
    gates, judges, real = inputs.real.config.gates, inputs.real.judges, inputs.baseline.auroc
    least = least_utility(inputs)
    figure, measure = _kept(inputs)
    result = GateResult(
        gate="utility",
        figure=figure,
        threshold=least,
        is_floor=True,
        problem=breach("utility", figure, least, measure, strict=gates.strict, floor=True),
        measure=measure,
    )
    rows = judges.is_held_out
    if not rows.any():  # the training rows can show a table useless, no more
        return [result if result.problem else result.not_given(NEEDS_HELD_OUT)]
    aurocs = inputs.downstream.aurocs
    aurocs = aurocs | {"real_data": auroc(judges.truth[rows], inputs.real_scores[rows])}
    details = {f"auroc_{name}": value for name, value in aurocs.items()}
    return [result.replace(real=Estimate(*[float(real.low > 0.5)] * 3), details=details)]


GATE = Gate(_measure, utility_remedies)


def _kept(inputs: AuditInputs) -> tuple[Estimate, str]:
    """With a weak signal, the training rows must agree: luck alone could pass on the others."""
    judges, baseline = inputs.real.judges, inputs.baseline
    if not baseline.auroc.low > 0.5:
        reason = "even the real rows predict the target no better than guessing"
        return Estimate(0.0, 0.0, 0.0), reason
    scores, known = inputs.downstream.scores[inputs.downstream.best], baseline.auroc.value

    def on(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return judges.truth[rows], scores[rows], pd.factorize(judges.people[rows])[0]

    figures = []
    if (unseen := judges.is_held_out).any():
        truth, ours, people = on(unseen)
        divisor = known if baseline.is_cross_validated else None
        kept = utility_kept(truth, ours, inputs.real_scores[unseen], people, divisor)
        figures.append((kept, _MEASURE))
    if baseline.is_cross_validated:
        seen = auroc_estimate(*on(~unseen))
        kept = Estimate.normal((seen.value - 0.5) / (known - 0.5), seen.error / (known - 0.5))
        figures.append((kept, f"{_MEASURE}, on the training rows"))
    return min(figures)
