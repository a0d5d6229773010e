"""Train the downstream learners on a table, and record how they treat real people."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier

from fairrelease.core.audit.judges import Judges
from fairrelease.decaf.metrics.gaps import Cutoff
from fairrelease.decaf.metrics.learners import LEARNERS, FullFeatures
from fairrelease.decaf.metrics.utility import auroc
from fairrelease.decaf.seeds import derive_seed
from fairrelease.decaf.table.roles import is_favourable

_MAX_TRAINING_ROWS = 200_000
_CHUNK_ROWS = 50_000


@dataclass(frozen=True)
class Decider:
    """A learner with a cutoff."""

    learner: str
    cutoff_name: str
    cutoff: Cutoff

    def __str__(self) -> str:
        return f"{self.learner} learner, {self.cutoff_name}"


def gated_cutoffs(judges: Judges, scores: np.ndarray) -> dict[str, Cutoff]:
    """More than one, since where hardly anyone reaches probability 0.5 there is no gap at it."""
    at_rates = {name: Cutoff.at_rate(scores, share) for name, share in judges.shares.items()}
    return {"at probability 0.5": Cutoff(), **at_rates}


class Downstream:
    """Boosted trees, an MLP and a linear model, all trained on one table."""

    def __init__(self, table: pd.DataFrame, judges: Judges) -> None:
        self.judges, config = judges, judges.config
        if len(table) > _MAX_TRAINING_ROWS:
            table = table.sample(_MAX_TRAINING_ROWS, random_state=0)
        self.table, self.labels = table, is_favourable(table[config.target], config.favourable)
        self.features = FullFeatures(table.drop(columns=config.target), self.labels)
        inputs, seed = (
            self.features(table, is_fitted=True),
            derive_seed(config.seed, "audit") % 2**32,
        )
        self.is_learnable = min(self.labels.sum(), (~self.labels).sum()) > 1
        self.models = {
            name: (make(seed) if self.is_learnable else DummyClassifier()).fit(
                inputs[name], self.labels
            )
            for name, make in LEARNERS.items()
        }
        self.scores = self.score(judges.rows)

    def score(self, rows: pd.DataFrame) -> dict[str, np.ndarray]:
        """Each learner's probability of the favourable outcome."""
        parts: dict[str, list[np.ndarray]] = {name: [] for name in self.models}
        for start in range(0, len(rows), _CHUNK_ROWS):
            inputs = self.features(rows[start : start + _CHUNK_ROWS])
            for name, model in self.models.items():
                parts[name].append(model.predict_proba(inputs[name]) @ model.classes_)
        return {name: np.concatenate(own, dtype=float) for name, own in parts.items()}

    @cached_property
    def deciders(self) -> list[Decider]:
        return [
            Decider(learner, name, cutoff)
            for learner, scores in self.scores.items()
            for name, cutoff in gated_cutoffs(self.judges, scores).items()
        ]

    def decisions(self, decider: Decider) -> np.ndarray:
        return decider.cutoff(self.scores[decider.learner])

    @cached_property
    def aurocs(self) -> dict[str, float]:
        """On the held-out rows or, without any, on the training rows."""
        rows = self.judges.labelled
        return {name: auroc(self.judges.truth[rows], s[rows]) for name, s in self.scores.items()}

    @property
    def best(self) -> str:
        return max(self.aurocs, key=self.aurocs.__getitem__)
