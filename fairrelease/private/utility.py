"""The utility gate by noisy counts of how real people rank.

No model of the real rows may be shown, so the yardstick is one of the stand-in rows, which have the
noise but no debiasing. A dataset must also be surely better than guessing.
"""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from fairrelease.auditing.downstream import Downstream
from fairrelease.auditing.inputs import AuditInputs
from fairrelease.auditing.results import GateResult, breach
from fairrelease.decaf.fairness.definitions import DEFINITIONS
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.decaf.private.curator import Counts
from fairrelease.private.queries import People, Query

_BANDS, _REDRAWS = 12, 400
_MEASURE = "share that the best learner keeps of the AUROC above 0.5 that undebiased rows give"
_MOST_ALLOWED = 0.2  # by which noise may lower the default threshold


class NoisyUtility:
    def __init__(self, inputs: AuditInputs, rows_per_person: int) -> None:
        self._inputs, self._rows_per_person = inputs, rows_per_person
        self._learner = inputs.downstream.best
        yardstick = Downstream(inputs.real.train.table, inputs.real.judges, only=self._learner)
        self._ranked = {"the dataset": inputs.downstream, "undebiased rows": yardstick}

    def queries(self) -> Iterator[Query]:
        for name, downstream in self._ranked.items():
            yield Query("ranks", f"ranks by {name}", 2 * _BANDS, partial(self._cell, downstream))

    def result(self, counts: Mapping[str, Counts]) -> GateResult:
        gates, definition = self._inputs.real.config.gates, DEFINITIONS[self._inputs.definition]
        ours, yardstick = (self._auroc(counts[f"ranks by {name}"]) for name in self._ranked)
        lead = max(yardstick.value - 0.5, 2 * yardstick.error)
        kept = (ours.value - 0.5) / lead
        figure = Estimate.normal(kept, np.hypot(ours.error, kept * yardstick.error) / lead)
        least, measure = gates.utility, _MEASURE
        if least is None:
            least = round(definition.min_utility - min(2 * figure.error, _MOST_ALLOWED), 2)
        if not ours.low > 0.5:
            figure = Estimate(0.0, 0.0, 0.0)
            measure = (
                f"an AUROC of {ours.value:.2f} could be guessing, for all that the noise shows"
            )
        problem = breach("utility", figure, least, measure, strict=gates.strict, floor=True)
        remedy = (
            "Raise `privacy.epsilon`, supply more people, or `keep` fewer columns, so that there "
            "is less noise. The exact report shows what the real rows would give."
        )
        return GateResult(
            gate="utility",
            figure=figure,
            threshold=least,
            is_floor=True,
            problem=problem,
            remedies=[remedy] if problem else [],
            measure=measure,
            details={f"auroc_{self._learner}": ours.value, "auroc_undebiased": yardstick.value},
        )

    def _cell(self, downstream: Downstream, people: People) -> np.ndarray:
        """Bands hold equal shares of both outcomes together, so a rare one is spread over many."""
        scores, truth = downstream.scores[self._learner], downstream.judges.truth
        weights = 1 / np.bincount(truth)[truth.astype(int)]
        places = np.arange(1, _BANDS) / _BANDS
        edges = np.quantile(scores, places, weights=weights, method="inverted_cdf") * (1 + 1e-5)
        return people.truth * _BANDS + edges.searchsorted(people.scores(downstream)[self._learner])

    def _auroc(self, counts: Counts) -> Estimate:
        """Its error is that of counts which are drawn again, with other people and other noise."""
        rows = counts.array.reshape(2, _BANDS)
        spread = np.sqrt(counts.scale**2 + rows.clip(0) * self._rows_per_person)
        redrawn = rows + spread * np.random.default_rng(0).normal(size=(_REDRAWS, *rows.shape))
        return Estimate.normal(np.clip(_banded_auroc(rows), 0, 1), _banded_auroc(redrawn).std())


def _banded_auroc(rows: np.ndarray) -> np.ndarray:
    shares = rows / rows.sum(-1, keepdims=True).clip(1)
    others, favourable = shares[..., 0, :], shares[..., 1, :]
    return (favourable * (others.cumsum(-1) - others / 2)).sum(-1)
