"""Foresee the fairness and utility gates' verdict on a table, from the training rows alone.

The audit has the held-out people too, who move each figure a little. So a rehearsal judges every
figure as it might be at worst.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairrelease.auditing.contrasts import Contrasts, Favoured
from fairrelease.auditing.findings import Finding, RegressionFinding, UtilityFinding
from fairrelease.auditing.gate import Trial
from fairrelease.auditing.gates.fairness import Gaps
from fairrelease.auditing.gates.monotone import Directions
from fairrelease.auditing.gates.utility import least_utility, r_squared
from fairrelease.auditing.limits import Limit
from fairrelease.auditing.real import ExactReference, ExactRows, NotGivenError, Question
from fairrelease.auditing.results import Audit
from fairrelease.config import Config
from fairrelease.decaf.metrics.estimate import Estimate, Z
from fairrelease.ingest.split import HELD_OUT_ONE_IN

GROWTH = HELD_OUT_ONE_IN / (HELD_OUT_ONE_IN - 1)  # the audit's people, for each training one

# In standard errors. The held-out people move a gap by 0.45 of its own, so this is passed one time
# in fifteen.
_GAP_ROOM, _UTILITY_ROOM = 0.67, 0.5
_LEAST_ROOM = 0.002
_TRUSTED_GAIN = 0.85  # of utility: the generator has seen the training rows, which flatters it


class Rehearsal(ExactReference):
    """Training rows that answer as the whole source might, if the held-out people are unlucky.

    Attributes:
        caution: How many times the usual room a figure must have.
    """

    caution = 1.0

    @property
    def rows(self) -> ExactRows:
        raise NotGivenError("a rehearsal needs only the verdict")

    def ask(self, questions: Sequence[Question]) -> list[Any]:
        return [[self._at_worst(each) for each in answer] for answer in super().ask(questions)]

    def findings(self, trial: Trial, config: Config, before: Trial, audit: Audit) -> list[Finding]:
        """Judge a table by a config's thresholds, with learners that are trained only once.

        Args:
            before: The table of this definition that was audited, and `audit` its audit.
        """
        self.config = self.evaluation.config = trial.config = config
        found = [
            finding
            for gate in (Gaps(), Directions())
            for finding in gate.judge(trial, self.ask(gate.questions(trial)))
        ]
        found += [self._utility(f, before, trial) for f in audit.gates if f.gate == "utility"]
        return [finding for finding in found if finding.gated]

    def _at_worst(self, answer: Favoured | Contrasts) -> "_Unlucky | Contrasts":
        if isinstance(answer, Contrasts):
            return _widened(answer, self.caution)
        return _Unlucky(replace(answer, people=answer.people * GROWTH), self.caution)

    def _utility(self, audited: Finding, before: Trial, trial: Trial) -> Finding:
        """Move the audit's figure by what the new table gains or loses on the training rows.

        Models of the real rows have learnt those very rows, so they are no yardstick there.
        """
        if not (audited.gated and audited.figure and audited.figure.half_width):
            return audited
        value, error = audited.figure.value, audited.figure.error
        if trial is not before:
            gain = _kept(audited, trial) - _kept(audited, before)
            value += min(gain, _TRUSTED_GAIN * gain)
        figure = Estimate.normal(value - self.caution * (_UTILITY_ROOM * error + 0.01), error)
        finding = audited.replace(figure=figure, threshold=least_utility(trial), remedies=[])
        return finding.judged(strict=self.config.gates.strict)


@dataclass(frozen=True)
class _Unlucky:
    """Stands in for one decider's rates, and compares them as they might be at worst."""

    favoured: Favoured
    caution: float

    def contrasts(self, limit: Limit, shares: list[float]) -> Iterator[Contrasts]:
        return (_widened(each, self.caution) for each in self.favoured.contrasts(limit, shares))


def _widened(contrasts: Contrasts, caution: float) -> Contrasts:
    """Widen every gap by what the held-out people may add to it."""
    errors = np.minimum(contrasts.below, contrasts.above) / Z
    return replace(contrasts, value=contrasts.value + caution * (_GAP_ROOM * errors + _LEAST_ROOM))


def _kept(audited: Finding, trial: Trial) -> float:
    """Return a table's skill on the training rows, on the scale of an audit's utility figure."""
    if isinstance(audited, RegressionFinding):
        skill = r_squared(trial.real.evaluation, trial.downstream)[0]
        return float(np.sqrt(max(skill, 0) / audited.real_r_squared))
    assert isinstance(audited, UtilityFinding)
    assert audited.yardstick
    return (max(trial.downstream.aurocs.values()) - 0.5) / max(audited.yardstick - 0.5, 0.05)
