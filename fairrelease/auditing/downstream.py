"""Train the downstream learners on a table, and record how they treat real people."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.dummy import DummyClassifier

from fairrelease.auditing.evaluation import EvaluationSet
from fairrelease.auditing.findings import BLIND
from fairrelease.decaf.histories.features import usual_inputs
from fairrelease.decaf.metrics.features import FullFeatures
from fairrelease.decaf.metrics.gaps import Cutoff
from fairrelease.decaf.metrics.learners import LEARNERS, REGRESSORS
from fairrelease.decaf.metrics.utility import auroc
from fairrelease.decaf.schema.roles import is_favourable
from fairrelease.decaf.seeds import derive_seed

_MAX_TRAINING_ROWS = 200_000
_CHUNK_CELLS = 10_000_000
_EVEN, _BALANCED, _REGRESSOR = "at probability 0.5", "with balanced classes", " regressor"

BLIND_LEARNERS = "trees", "linear"


@dataclass(frozen=True)
class Decider:
    """A learner with a cutoff."""

    learner: str
    cutoff_name: str
    cutoff: Cutoff
    team: str = ""  # which columns it lacks

    @property
    def model(self) -> str:
        """Its learner's name, with its team."""
        return f"{self.learner} {self.team}".strip()

    def __str__(self) -> str:
        if self.learner.endswith(_REGRESSOR):
            return f"{self.model}, {self.cutoff_name.replace(_EVEN, 'at the favourable amount')}"
        return f"{self.learner} learner {self.team}".strip() + f", {self.cutoff_name}"


def gated_cutoffs(
    shares: Mapping[str, float], scores: np.ndarray, taught_rate: float | None
) -> dict[str, Cutoff]:
    """Return the cutoffs to try, by name. At 0.5 alone, a rare outcome would show no gap.

    A team that weights both classes alike favours whoever scores above the rate that was taught.
    """
    balanced = {} if taught_rate is None else {_BALANCED: Cutoff(taught_rate, taught_rate)}
    at_rates = {name: Cutoff.at_rate(scores, share) for name, share in shares.items()}
    return {_EVEN: Cutoff(), **at_rates, **balanced}


class Downstream:
    """Boosted trees, an MLP and a linear model, all trained on one table.

    Where the target is an amount, two regressors predict it too.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        evaluation: EvaluationSet,
        columns: list[str] | None = None,
        learners: Collection[str] = tuple(LEARNERS),
        team: str = "",
    ) -> None:
        """The `learners` have these `columns`, or else all. `team` says so in their names."""
        self.evaluation, self._team, config = evaluation, team, evaluation.config
        if len(table) > _MAX_TRAINING_ROWS:
            table = table.sample(_MAX_TRAINING_ROWS, random_state=0)
        self.table, self.labels = table, is_favourable(table[config.target], config.favourable)
        self.columns = columns or usual_inputs(table, config.target)
        self.features = FullFeatures(table[self.columns], self.labels, config.protected)
        inputs = self.features(table, is_fitted=True)
        seed = derive_seed(config.seed, "audit") % 2**32
        self.is_learnable = min(self.labels.sum(), (~self.labels).sum()) > 1

        def fit(learner: Any, name: str, targets: np.ndarray) -> Future:
            return threads.submit(learner.fit, inputs[name], targets)

        # Side by side, since other audits may be waiting for those that learn from real rows.
        with ThreadPoolExecutor(len(LEARNERS)) as threads:
            models = {
                name: fit(make(seed) if self.is_learnable else DummyClassifier(), name, self.labels)
                for name, make in LEARNERS.items()
                if name in learners
            }
            regressors = {
                name: fit(make(seed), name, evaluation.leads(table))
                for name, make in REGRESSORS.items()
                if evaluation.boundary and name in learners
            }
        self.models = {name: fitted.result() for name, fitted in models.items()}
        self._regressors = {name: fitted.result() for name, fitted in regressors.items()}
        inputs.clear()
        self.scores = self.score(evaluation.rows)

    def blinded(self) -> "Downstream | None":
        """Train the learners of a team that leaves the protected columns out, if there are any."""
        others = [name for name in self.columns if name not in self.evaluation.protected_columns]
        if not 0 < len(others) < len(self.columns):
            return None
        return Downstream(self.table, self.evaluation, others, BLIND_LEARNERS, BLIND)

    def among_labelled(self, labelled: EvaluationSet) -> "Downstream":
        """Return these learners, tried on an evaluation set of just the rows that have a target."""
        team, has_target = copy(self), self.evaluation.has_target
        team.evaluation = labelled
        team.scores = {name: scores[has_target] for name, scores in self.scores.items()}
        vars(team).pop("deciders", None)  # whose cutoffs favour a share of everyone
        return team

    def score(self, rows: pd.DataFrame) -> dict[str, np.ndarray]:
        """Return each learner's probability of the favourable outcome.

        A regressor's score is over one half where the amount that it predicts is favourable.
        """
        parts, size = defaultdict(list), _CHUNK_CELLS // max(len(self.features.plain.names), 200)
        for start in range(0, len(rows), size):
            inputs = self.features(rows[start : start + size])
            for name, model in self.models.items():
                parts[name].append(model.predict_proba(inputs[name]) @ model.classes_)
            for name, model in self._regressors.items():
                parts[name + _REGRESSOR].append(expit(model.predict(inputs[name]).astype(float)))
        return {name: np.concatenate(chunks, dtype=float) for name, chunks in parts.items()}

    @property
    def predicted_leads(self) -> dict[str, np.ndarray]:
        """By regressor, what it predicts of `EvaluationSet.leads`."""
        return {name: logit(self.scores[name + _REGRESSOR]) for name in self._regressors}

    @cached_property
    def deciders(self) -> list[Decider]:
        """Every learner with every gated cutoff."""
        found, evaluation = [], self.evaluation
        for learner, scores in self.scores.items():
            taught_rate = self.labels.mean() if learner in self.models else None
            cutoffs = gated_cutoffs(evaluation.shares, scores[evaluation.typical], taught_rate)
            found += [Decider(learner, *named, self._team) for named in cutoffs.items()]
        return found

    def decisions(self, decider: Decider) -> np.ndarray:
        """Return whom a decider favours: 0, 1, or a tied row's chance."""
        return decider.cutoff(self.scores[decider.learner])

    @cached_property
    def aurocs(self) -> dict[str, float]:
        """Each learner's AUROC on the held-out rows or, without any, on the training rows."""
        rows = self.evaluation.tested
        return {
            name: auroc(self.evaluation.truth[rows], s[rows])
            for name, s in self.scores.items()
            if name in self.models
        }

    @property
    def best(self) -> str:
        """The learner that has the highest AUROC."""
        return max(self.aurocs, key=self.aurocs.__getitem__)
