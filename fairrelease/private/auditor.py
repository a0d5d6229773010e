"""Put one table through the gates, with nothing of the real rows but noisy counts."""

from collections.abc import Mapping

from fairrelease.auditing.auditor import summarised
from fairrelease.auditing.gates import monotone
from fairrelease.auditing.gates.fairness import gaps_of_subset, of_subset
from fairrelease.auditing.inputs import AuditInputs
from fairrelease.auditing.remedies import fairness_remedies
from fairrelease.auditing.results import Audit, GateResult
from fairrelease.decaf.fairness.definitions import DEFINITIONS
from fairrelease.decaf.private.curator import Counts
from fairrelease.decaf.private.measurements import Measurements
from fairrelease.private.fidelity import noisy_fidelity
from fairrelease.private.gaps import NoisyGap
from fairrelease.private.queries import Query
from fairrelease.private.utility import NoisyUtility

_LESS_NOISE = (
    "Raise `privacy.epsilon`, supply more people, or list fewer `definitions`, so that there is "
    "less noise. The exact report shows what the noise hides."
)


class NoisyAuditor:
    """`inputs` has the stand-in rows where the real ones would be."""

    def __init__(self, inputs: AuditInputs, found: Measurements) -> None:
        self._inputs, self._found = inputs, found
        self._definition = definition = DEFINITIONS[inputs.definition]
        names = dict.fromkeys(["ftu", definition.parity_gate, *definition.gates])
        self._gaps = [
            NoisyGap(name, inputs.downstream, found, "", name in definition.gates) for name in names
        ]
        self._gaps += [
            NoisyGap(name, downstream, found, aspect, is_gated=True)
            for aspect, downstream in inputs.subsets.items()
            for name in gaps_of_subset(inputs, downstream)
        ]
        self._utility = NoisyUtility(inputs, found.rows_per_person)

    def queries(self) -> list[Query]:
        return [*(query for gap in self._gaps for query in gap.queries()), *self._utility.queries()]

    def audit(self, counts: Mapping[str, Counts]) -> Audit:
        inputs = self._inputs
        results = [
            *(self._with_remedies(own) for gap in self._gaps for own in self._results(gap, counts)),
            *monotone.GATE.results(inputs),
            self._utility.result(counts),
            *noisy_fidelity(inputs, self._found),
        ]
        return summarised(inputs, results).replace(
            is_noisy=True, judged_rows=self._found.rows, unjudged_rows=self._found.left_out
        )

    def _results(self, gap: NoisyGap, counts: Mapping[str, Counts]) -> list[GateResult]:
        results = [gap.result(counts).replace(gated=gap.is_gated)]
        gates_ratio = self._inputs.gates_ratio
        if gap.gap == self._definition.parity_gate and (gates_ratio or not gap.aspect):
            results.append(gap.result(counts, as_ratio=True).replace(gated=gates_ratio))
        return [
            of_subset(own, gap.aspect, gap.downstream) if gap.aspect else own for own in results
        ]

    def _with_remedies(self, result: GateResult) -> GateResult:
        if not result.blocks:
            return result
        is_past = any(group.status == "past" for group in result.groups)
        steps = fairness_remedies(result, self._inputs) if is_past else []
        if (cap := self._found.rows_per_person) > 1:
            steps.append(
                f"Noise is {cap} times as large as it would be with `privacy.rows_per_person: 1`. "
                "The release would then stand for people, and not for all their rows."
            )
        return result.replace(remedies=[_LESS_NOISE, *steps])
