"""Where the target is an amount, whether regressors trained on a dataset still predict it."""

import numpy as np

from fairrelease.auditing.downstream import Downstream
from fairrelease.auditing.gates.utility import least_utility
from fairrelease.auditing.inputs import AuditInputs, Gate
from fairrelease.auditing.judges import Judges
from fairrelease.auditing.remedies import utility_remedies
from fairrelease.auditing.results import GateResult, breach
from fairrelease.decaf.metrics.estimate import Estimate

ASPECT = "utility of regressors"
_MEASURE = "square root of the share that the best regressor keeps of the R² that real rows give"
_BLOCKS = 20  # of people, each left out in turn for the interval
_PRECISE = 1 / 3  # the most that the real R²'s margin may be of it, for the gate to apply


def squared_errors(downstream: Downstream) -> list[float]:
    """The best regressor's, summed by block of held-out people. Empty without either."""
    judges = downstream.judges
    if not (judges.boundary and judges.is_held_out.any()):
        return []
    found = (_by_block(judges, own) for own in downstream.predicted_leads.values())
    return list(min(found, key=sum))


def _measure(inputs: AuditInputs) -> list[GateResult]:
    judges, gates = inputs.real.judges, inputs.real.config.gates
    if not inputs.baseline.squared_errors:
        return []
    guessed = _by_block(judges, judges.leads(judges.rows)[judges.is_held_out].mean())
    real, ours = (
        1 - _sums(np.array(own)) / (_sums(guessed) + 1e-12)
        for own in (inputs.baseline.squared_errors, squared_errors(inputs.downstream))
    )
    # The square root puts it on the scale of the other utility: both then grow as a correlation.
    figure, least = _jackknife(np.sqrt(ours.clip(0) / real.clip(1e-3))), least_utility(inputs)
    result = GateResult(
        gate="utility",
        aspect=ASPECT,
        gated=bool(_jackknife(real).half_width < _PRECISE * real[0]),
        figure=figure,
        threshold=least,
        is_floor=True,
        problem=breach(ASPECT, figure, least, _MEASURE, strict=gates.strict, floor=True),
        measure=_MEASURE,
        details={"r_squared": ours[0], "r_squared_real_data": real[0]},
    )
    return [result]


GATE = Gate(_measure, utility_remedies)


def _by_block(judges: Judges, predicted: np.ndarray) -> np.ndarray:
    errors = (judges.leads(judges.rows) - predicted) ** 2
    return np.bincount(judges.people % _BLOCKS, errors * judges.is_held_out, _BLOCKS)


def _sums(by_block: np.ndarray) -> np.ndarray:
    """Of all blocks, and then of all but each."""
    return by_block.sum() - np.append(0, by_block)


def _jackknife(figures: np.ndarray) -> Estimate:
    return Estimate.normal(figures[0], np.sqrt((_BLOCKS - 1) * figures[1:].var()))
