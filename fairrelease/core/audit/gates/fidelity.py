"""Whether a dataset's columns, alone and in pairs, look like the real ones."""

from fairrelease.core.audit.inputs import AuditInputs, Gate
from fairrelease.core.audit.results import GateResult, breach
from fairrelease.core.config import Gates
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.decaf.metrics.fidelity import Comparison, Link
from fairrelease.decaf.table.rows import RealRows

# On top of three standard errors.
_ALLOWED = 0.03
_ALLOWED_OF_A_LINK = 0.02  # and half of its strength


def _measure(inputs: AuditInputs) -> list[GateResult]:
    gates, kept = inputs.real.config.gates, inputs.table.columns.drop(inputs.changed_columns)
    train = inputs.real.train.even.with_table(inputs.real.train.even.table[kept])
    made, held_out = Comparison(train, RealRows.of(inputs.table)), inputs.real.held_out
    real = Comparison(train, held_out) if held_out else None

    def judged(aspect: str, measure: str, figure: Estimate, control: Estimate | None) -> GateResult:
        # A worse table has a wider interval, and may not be allowed more than real rows would be.
        most = control.error * made.noise / real.noise if real and control else made.noise / 2
        margin = 3 * min(figure.at_least(0).error, most)
        threshold = round(_ALLOWED + margin, 3) if gates.fidelity is None else gates.fidelity
        return GateResult(
            gate="fidelity",
            aspect=aspect,
            figure=figure.at_least(0),
            threshold=threshold,
            problem=breach("fidelity", figure, threshold, measure, strict=gates.strict),
            measure=measure,
            real=control and control.at_least(0),
        )

    column, shape = made.worst_shape()
    shapes, pairs = (real.worst_shape()[1], real.pairs()) if real else (None, None)
    return [
        judged("shapes", f"distance of the worst column, {column}", shape, shapes),
        judged("pairs", "mean distance over pairs of columns", made.pairs(), pairs),
        *_worst_pair(made, gates),
    ]


def _worst_pair(made: Comparison, gates: Gates) -> list[GateResult]:
    """A mean over all pairs would hide one that is broken. It is never `strict`, as one of many."""

    def most(link: Link) -> float:
        allowed = _ALLOWED_OF_A_LINK if gates.fidelity is None else gates.fidelity
        return round(allowed + max(link.strength, 0) / 2 + 3 * link.lacking.error, 3)

    worst = max(made.links(), key=lambda link: link.lacking.value / most(link), default=None)
    if worst is None:
        return []
    fault = "lost from" if worst.is_real else "invented in"
    measure = f"how much was {fault} the link between {' and '.join(worst.names)}"
    result = GateResult(
        gate="fidelity",
        aspect="worst pair",
        figure=worst.lacking.at_least(0),
        threshold=most(worst),
        problem=breach("fidelity", worst.lacking, most(worst), measure, strict=False),
        measure=measure,
        details={"strength": worst.strength},
    )
    return [result]


def _remedies(result: GateResult, inputs: AuditInputs) -> list[str]:
    if not inputs.is_ours:
        return ["Check that the tool was trained on this source, and how it treats those columns."]
    graph = inputs.real.config.graph
    if result.aspect != "shapes" and (graph.edges is not None or graph.forbidden or graph.pin):
        return ["Join those columns in `graph`, or remove that key: a sparse graph loses links."]
    return ["Check the `type` of the named columns, and give an exact relation under `rules`."]


GATE = Gate(_measure, _remedies)
