"""Whether a dataset's columns, alone and in pairs, look like the real ones."""

from fairrelease.core.audit.inputs import AuditInputs, Gate
from fairrelease.core.audit.results import GateResult, breach
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.decaf.metrics.fidelity import Comparison
from fairrelease.decaf.table.rows import RealRows

_ALLOWED = 0.03  # on top of three standard errors
_ADVICE = (
    "Check the named column's `type`. If you supplied `graph.edges`, remove them: a sparse graph "
    "loses dependencies."
)


def _measure(inputs: AuditInputs) -> list[GateResult]:
    gates, kept = inputs.real.config.gates, inputs.table.columns.drop(inputs.changed_columns)
    train = inputs.real.train.even.with_table(inputs.real.train.even.table[kept])
    made, real = (Comparison(train, t) for t in (RealRows.of(inputs.table), inputs.real.held_out))

    def judged(aspect: str, measure: str, figure: Estimate, control: Estimate) -> GateResult:
        # A worse table has a wider interval, and may not be allowed more than real rows would be.
        margin = 3 * min(figure.at_least(0).error, control.error * made.noise / real.noise)
        threshold = round(_ALLOWED + margin, 3) if gates.fidelity is None else gates.fidelity
        return GateResult(
            gate="fidelity",
            aspect=aspect,
            figure=figure.at_least(0),
            threshold=threshold,
            problem=breach("fidelity", figure, threshold, measure, strict=gates.strict),
            measure=measure,
            real=control.at_least(0),
        )

    column, shape = made.worst_shape()
    return [
        judged("shapes", f"distance of the worst column, {column}", shape, real.worst_shape()[1]),
        judged("pairs", "mean distance over pairs of columns", made.pairs(), real.pairs()),
    ]


GATE = Gate(("fidelity",), _measure, lambda _: _ADVICE)
