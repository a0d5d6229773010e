"""Whether models trained on a dataset still predict the target for real people."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from fairrelease.auditing.advice import utility_remedies
from fairrelease.auditing.counting import HAIR, Count, People
from fairrelease.auditing.downstream import Downstream
from fairrelease.auditing.evaluation import EvaluationSet
from fairrelease.auditing.findings import Finding, RegressionFinding, UtilityFinding
from fairrelease.auditing.gate import Gate, Trial
from fairrelease.auditing.real import (
    NEEDS_HELD_OUT,
    ExactReference,
    NoisyReference,
    NotGivenError,
    Question,
    Reference,
    real_learners,
)
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.decaf.metrics.utility import auroc_estimate, utility_kept
from fairrelease.decaf.private.curator import Counts

_KEPT = "share that the best learner keeps of the AUROC above 0.5 that {} rows give"
_PRECISE = 1 / 3  # the most that the real figure's margin may be of its lead over guessing
_PLENTY_OF_ROWS = 20_000
_BLOCKS = 20  # of people, each left out in turn for a regressor's interval
_BANDS, _REDRAWS = 12, 400
_NOTHING = Estimate(0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Kept:
    """How much of a yardstick's lead over guessing a dataset keeps.

    Attributes:
        beside: The other fields of its `UtilityFinding`.
    """

    figure: Estimate
    measure: str
    beside: dict[str, Any]


@dataclass(frozen=True)
class Ranks(Question[Kept]):
    """How well do a dataset's learners rank real people, beside a yardstick's?

    Under privacy no model of the real rows may be shown. The yardstick is then one of the stand-in
    rows, which have the noise but no debiasing.
    """

    downstream: Downstream

    def exact(self, real: ExactReference) -> Kept:
        baseline, beside = real_learners(real), {}
        if real.rows.held_out:
            beside = {"aurocs": self.downstream.aurocs, "yardstick": max(baseline.aurocs.values())}
        auroc, is_cross_validated = real.once(real_auroc)
        if not auroc.low > 0.5:
            reason = "even the real rows predict the target no better than guessing"
            return Kept(_NOTHING, reason, beside)

        evaluation, scores = real.evaluation, self.downstream.scores[self.downstream.best]
        unseen, figures = evaluation.held_out, []
        if len(unseen):
            truth, people = evaluation.truth[unseen], pd.factorize(evaluation.people[unseen])[0]
            divisor = auroc.value if is_cross_validated else None
            real_scores = baseline.scores[baseline.best][unseen]
            kept = utility_kept(truth, scores[unseen], real_scores, people, divisor)
            figures.append((kept, _KEPT.format("real")))
        if is_cross_validated:  # a weak signal, with which chance alone could pass on the others
            seen, lead = _auroc_among(evaluation, scores, evaluation.trained), auroc.value - 0.5
            kept = Estimate.normal((seen.value - 0.5) / lead, seen.error / lead)
            figures.append((kept, f"{_KEPT.format('real')}, on the training rows"))
        return Kept(*min(figures), beside)

    def counts(self, real: NoisyReference) -> list[Count]:
        yardstick = Downstream(real.train.table, real.evaluation, None, [self.downstream.best])
        return [
            Count("ranks", f"ranks by {name}", 2 * _BANDS, partial(self._cell, learners))
            for name, learners in [("the dataset", self.downstream), ("undebiased rows", yardstick)]
        ]

    def noisy(self, real: NoisyReference, counts: Mapping[str, Counts]) -> Kept:
        ours, yardstick = (
            _noisy_auroc(counts[f"ranks by {name}"], real.measurements.rows_per_person)
            for name in ("the dataset", "undebiased rows")
        )
        lead = max(yardstick.value - 0.5, 2 * yardstick.error)
        kept = (ours.value - 0.5) / lead
        figure = Estimate.normal(kept, np.hypot(ours.error, kept * yardstick.error) / lead)
        beside = {
            "meaning": "How much a model keeps of its lead over guessing, once debiased.",
            "aurocs": {self.downstream.best: ours.value},
            "yardstick": yardstick.value,
            "yardstick_rows": "undebiased synthetic rows",
        }
        if not ours.low > 0.5:
            reason = f"an AUROC of {ours.value:.2f} could be guessing, for all that the noise shows"
            return Kept(_NOTHING, reason, beside)
        return Kept(figure, _KEPT.format("undebiased"), beside)

    def _cell(self, learners: Downstream, people: People) -> np.ndarray:
        """Band the scores. Both outcomes weigh alike, so that a rare one is spread over many."""
        learner, truth = self.downstream.best, learners.evaluation.truth
        weights, places = 1 / np.bincount(truth)[truth.astype(int)], np.arange(1, _BANDS) / _BANDS
        edges = np.quantile(
            learners.scores[learner], places, weights=weights, method="inverted_cdf"
        )
        bands = (edges * (1 + HAIR)).searchsorted(people.scores(learners)[learner])
        return np.where(people.outcomes >= 0, people.truth * _BANDS + bands, -1)


class Utility(Gate):
    """Blocks a dataset whose learners rank real people much worse than the yardstick does."""

    name = "utility"
    meaning = "How much a model keeps of the lead over guessing that real rows would give it."

    def questions(self, trial: Trial) -> list[Question]:
        return [Ranks(trial.downstream)]

    def judge(self, trial: Trial, answers: list[Kept]) -> list[Finding]:
        (kept,) = answers
        finding = self.finding(
            UtilityFinding,
            figure=kept.figure,
            measure=kept.measure,
            threshold=least_utility(trial),
            is_floor=True,
            **kept.beside,
        ).judged(strict=trial.config.gates.strict)
        if not (finding.aurocs or finding.problem):  # training rows can only show a table useless
            raise NotGivenError(NEEDS_HELD_OUT)
        return [finding]

    def remedies(self, finding: Finding, trial: Trial) -> list[str]:
        return utility_remedies(trial.real.once(real_auroc)[0], trial)


class Regression(Utility):
    """The same for regressors, where the target is an amount."""

    aspect = "utility of regressors"
    meaning = "The same for models that predict the amount itself."

    def questions(self, trial: Trial) -> list[Question]:
        return []

    def judge(self, trial: Trial, answers: list[Any]) -> list[Finding]:
        evaluation = trial.real.evaluation
        if not evaluation.boundary:
            return []
        if not trial.real.rows.held_out:
            raise NotGivenError(NEEDS_HELD_OUT)
        real, ours = (
            r_squared(evaluation, learners)
            for learners in (real_learners(trial.real), trial.downstream)
        )
        finding = self.finding(
            RegressionFinding,
            # The square root puts it on the other utility's scale: both grow as a correlation.
            figure=_jackknife(np.sqrt(ours.clip(0) / real.clip(1e-3))),
            measure="square root of the share that the best regressor keeps of the R² that real "
            "rows give",
            threshold=least_utility(trial),
            is_floor=True,
            gated=bool(_jackknife(real).half_width < _PRECISE * real[0]),
            r_squared=ours[0],
            real_r_squared=real[0],
        )
        return [finding.judged(strict=trial.config.gates.strict)]


def real_auroc(real: Reference) -> tuple[Estimate, bool]:
    """Return how well real rows predict the target, and whether that took cross-validation.

    Where the signal is weak and the held-out rows are few, they cannot tell it from guessing.
    """
    baseline, evaluation = real_learners(real), real.evaluation
    if len(rows := evaluation.held_out):
        found = _auroc_among(evaluation, baseline.scores[baseline.best], rows)
        if found.half_width < _PRECISE * (found.value - 0.5) or len(rows) > _PLENTY_OF_ROWS:
            return found, False
    return evaluation.cross_validated_auroc(), True


def least_utility(trial: Trial) -> float:
    """Return the floor of a dataset's utility: the config's, or else its definition's."""
    chosen = trial.config.gates.utility
    return trial.definition.min_utility if chosen is None else chosen


def _auroc_among(evaluation: EvaluationSet, scores: np.ndarray, rows: np.ndarray) -> Estimate:
    people = pd.factorize(evaluation.people[rows])[0]
    return auroc_estimate(evaluation.truth[rows], scores[rows], people)


def _noisy_auroc(counts: Counts, rows_per_person: int) -> Estimate:
    """Return the AUROC of banded counts. Its error is from drawing people and noise again."""
    rows = counts.array.reshape(2, _BANDS)
    spread = np.sqrt(counts.scale**2 + rows.clip(0) * rows_per_person)
    redrawn = rows + spread * np.random.default_rng(0).normal(size=(_REDRAWS, *rows.shape))
    return Estimate.normal(np.clip(_banded_auroc(rows), 0, 1), _banded_auroc(redrawn).std())


def _banded_auroc(rows: np.ndarray) -> np.ndarray:
    shares = rows / rows.sum(-1, keepdims=True).clip(1)
    others, favourable = shares[..., 0, :], shares[..., 1, :]
    return (favourable * (others.cumsum(-1) - others / 2)).sum(-1)


def r_squared(evaluation: EvaluationSet, learners: Downstream) -> np.ndarray:
    """Return the best regressor's R² on all tested people, and then on all but each block."""
    rows = evaluation.tested
    amounts = evaluation.leads(evaluation.rows.iloc[rows])

    def squared_errors(predicted: np.ndarray) -> np.ndarray:
        errors = (amounts - predicted) ** 2
        by_block = np.bincount(evaluation.people[rows] % _BLOCKS, errors, _BLOCKS)
        return by_block.sum() - np.append(0, by_block)

    predictions = (leads[rows] for leads in learners.predicted_leads.values())
    best = min(map(squared_errors, predictions), key=itemgetter(0))
    return 1 - best / (squared_errors(amounts.mean()) + 1e-12)


def _jackknife(figures: np.ndarray) -> Estimate:
    return Estimate.normal(figures[0], np.sqrt((_BLOCKS - 1) * figures[1:].var()))
