"""Whether models trained on a dataset still predict the target for real people."""

from fairrelease.core.audit.inputs import AuditInputs, Gate
from fairrelease.core.audit.results import GateResult, breach
from fairrelease.decaf.fairness.definitions import DEFINITIONS
from fairrelease.decaf.metrics.utility import auroc, beats_guessing, utility_kept

_ADVICE = (
    "Little of the signal survives this definition. Try cf with `explanatory` columns, or ftu, or "
    "supply more rows."
)


def _measure(inputs: AuditInputs) -> list[GateResult]:
    gates, truth, real = inputs.real.config.gates, inputs.real.judges.truth, inputs.real_scores
    figure = utility_kept(truth, inputs.downstream.best_scores, real)
    least = DEFINITIONS[inputs.definition].min_utility if gates.utility is None else gates.utility
    measure = "share of real data's AUROC above 0.5 that the best learner keeps"
    if not beats_guessing(truth, real):
        measure = "even the real rows predict the target no better than guessing"
    aurocs = inputs.downstream.aurocs | {"real_data": auroc(truth, real)}
    result = GateResult(
        gate="utility",
        figure=figure,
        threshold=least,
        is_floor=True,
        problem=breach("utility", figure, least, measure, strict=gates.strict, floor=True),
        measure=measure,
        real=utility_kept(truth, real, real),
        details={f"auroc_{name}": value for name, value in aurocs.items()},
    )
    return [result]


GATE = Gate(("utility",), _measure, lambda _: _ADVICE, is_about_debiasing=True)
