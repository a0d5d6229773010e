"""How many people's decisions change when a team retrains on this release in place of the last."""

from contextlib import suppress
from typing import Any

import numpy as np

from fairrelease.auditing.downstream import Downstream
from fairrelease.auditing.findings import ChurnFinding, Finding
from fairrelease.auditing.gate import Gate, Trial
from fairrelease.auditing.real import NotGivenError, Reference, real_learners
from fairrelease.decaf.metrics.estimate import Estimate

_LEARNERS = "trees", "linear"  # an MLP changes its mind whatever the rows


class Churn(Gate):
    """Shows that share beside the one for real rows, and blocks it if the config has a limit."""

    name = "churn"
    meaning = "How many people get another decision from a model that is retrained on this release."

    def judge(self, trial: Trial, answers: list[Any]) -> list[Finding]:
        if trial.before is None:
            return []
        real, limit = trial.real, trial.config.gates.churn
        flips = _flips(Downstream(trial.before, real.evaluation, None, _LEARNERS), trial.downstream)
        learner, of_real, people = max(flips, key=flips.__getitem__), None, "stand-in"
        with suppress(NotGivenError):
            of_real, people = real.once(_of_real_rows).get(learner), "real"
        finding = self.finding(
            ChurnFinding,
            figure=flips[learner],
            measure=f"share of {people} people whose decision changes since the last release, for "
            f"the {learner} learner at the base rate",
            threshold=1 if limit is None else limit,
            gated=limit is not None,
            real=of_real,
        )
        return [finding.judged(strict=trial.config.gates.strict)]

    def remedies(self, finding: Finding, trial: Trial) -> list[str]:
        return [
            "If the source has drifted or a setting has changed, decisions should change too: run "
            "once with --allow-changes. Or else raise `gates.churn`."
        ]


def _of_real_rows(real: Reference) -> dict[str, Estimate]:
    if (before := real.rows.before) is None:
        return {}
    then = Downstream(before.population.table, real.evaluation, None, _LEARNERS)
    return _flips(then, real_learners(real))


def _flips(then: Downstream, now: Downstream) -> dict[str, Estimate]:
    evaluation, flips = now.evaluation, {}
    for name in _LEARNERS:
        old, new = (
            evaluation.cutoff_for(scores, evaluation.base_rate)(scores)
            for scores in (then.scores[name], now.scores[name])
        )
        share = np.average(abs(new - old), weights=evaluation.weights)
        flips[name] = Estimate.share(float(share), evaluation.people.max() + 1)
    return flips
