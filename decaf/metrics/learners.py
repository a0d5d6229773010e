"""The models that downstream teams are likely to train."""

from collections.abc import Callable
from typing import Self

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from .estimate import Estimate
from .features import FullFeatures
from .mlp import Mlp
from .utility import auroc_estimate

_MANY_ROWS = 10_000  # with more, trees spare a tenth to tell when to stop
_TREES_PATIENCE = 10
_FEW_BINS = 63  # whose edges a small sample can place


class Trees(ClassifierMixin, BaseEstimator):
    """Boosted trees by LightGBM, on one thread, so that the machine does not change the result.

    Args:
        stops_early: Whether, of a large table, to stop once a tenth of the rows gain no more.
        least_gain: Of a split, as a chi-square. With enough, chance makes none.
    """

    _objective = "binary"

    def __init__(
        self,
        seed: int = 0,
        *,
        max_iter: int = 100,
        learning_rate: float = 0.1,
        max_leaves: int = 31,
        max_bins: int = 255,
        stops_early: bool = False,
        least_gain: float = 0,
    ) -> None:
        self.seed, self.max_iter, self.learning_rate = seed, max_iter, learning_rate
        self.max_leaves, self.max_bins, self.stops_early = max_leaves, max_bins, stops_early
        self.least_gain = least_gain

    def fit(self, inputs: np.ndarray, labels: np.ndarray) -> Self:
        self.classes_, labels = np.unique(np.asarray(labels), return_inverse=True)
        return self._boost(np.asarray(inputs), labels)

    def predict_proba(self, inputs: np.ndarray) -> np.ndarray:
        scores = self._outputs(inputs)
        return np.column_stack([1 - scores, scores])

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return self.classes_[(self._outputs(inputs) > 0.5).astype(int)]

    def decision_function(self, inputs: np.ndarray) -> np.ndarray:
        """Return the log-odds."""
        return self._outputs(inputs, raw_score=True)

    def _boost(self, inputs: np.ndarray, targets: np.ndarray) -> Self:
        import lightgbm  # which a bare GPU image lacks, and training does not need

        settings = {
            "objective": self._objective,
            "learning_rate": self.learning_rate,
            "num_leaves": self.max_leaves,
            "max_bin": self.max_bins,
            "min_gain_to_split": self.least_gain,
            "seed": self.seed % 2**31,
            "bin_construct_sample_cnt": 50_000 if self.max_bins > _FEW_BINS else 5_000,
            "feature_pre_filter": False,
            "force_row_wise": True,
            "num_threads": 1,
            "verbose": -1,
        }
        rows, watched = lightgbm.Dataset(inputs, targets, params=settings), []
        if self.stops_early and len(inputs) > _MANY_ROWS:
            is_watched = np.random.default_rng(self.seed).random(len(inputs)) < 0.1
            watched = [rows.subset(np.flatnonzero(is_watched).tolist())]
            rows = rows.subset(np.flatnonzero(~is_watched).tolist())
            settings["early_stopping_round"] = _TREES_PATIENCE
        self._booster = lightgbm.train(settings, rows, self.max_iter, watched)
        return self

    def _outputs(self, inputs: np.ndarray, raw_score: bool = False) -> np.ndarray:
        inputs = np.asarray(inputs)
        return np.asarray(self._booster.predict(inputs, raw_score=raw_score, num_threads=1))


class RegressionTrees(Trees):
    """The same trees, for an amount."""

    _objective = "regression"

    def fit(self, inputs: np.ndarray, amounts: np.ndarray) -> Self:
        return self._boost(np.asarray(inputs), amounts)

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return self._outputs(inputs)


LEARNERS: dict[str, Callable[[int], BaseEstimator]] = {
    "trees": lambda seed: Trees(seed, stops_early=True),
    "mlp": Mlp,
    "linear": lambda seed: LogisticRegression(max_iter=1000),
}
# For a target that is an amount. Each has the features of the learner that it is listed under.
REGRESSORS: dict[str, Callable[[int], BaseEstimator]] = {
    "trees": lambda seed: RegressionTrees(seed, stops_early=True),
    "linear": lambda seed: Ridge(),
}


def quick_trees() -> Trees:
    """Make small boosted trees, for where many models are needed."""
    return Trees(max_iter=30, learning_rate=0.3, max_leaves=16, max_bins=_FEW_BINS)


def quick_linear() -> Pipeline:
    """Make a linear model for `LabelRates`, regularised so little that it finds exact sums."""
    missing = SimpleImputer(add_indicator=True, keep_empty_features=True)
    linear = LogisticRegression(C=100, solver="newton-cholesky", max_iter=25, tol=1e-3)
    return make_pipeline(missing, StandardScaler(), linear)


_FOLDS = 4
_MAX_ROWS = 30_000
_SHARED_ROWS = 1.5  # the folds' models share training rows, which widens the standard error


def cross_validated_auroc(table: pd.DataFrame, labels: np.ndarray, people: np.ndarray) -> Estimate:
    """Estimate how well rows predict their labels, each scored by models that never saw it.

    It is the better of small trees and a linear model, both regularised as a weak signal needs.
    """
    rows = np.sort(np.random.default_rng(0).permutation(len(table))[:_MAX_ROWS])
    table, labels, people = table.iloc[rows], labels[rows], pd.factorize(people[rows])[0]
    folds = np.random.default_rng(0).permutation(people.max() + 1)[people] % _FOLDS
    learners = {
        "trees": Trees(max_iter=40, max_leaves=8),
        "linear": LogisticRegression(C=0.1, max_iter=300),
    }
    ranks = np.full((len(learners), len(table)), 0.5)
    for fold in range(_FOLDS):
        seen, unseen = folds != fold, folds == fold
        if unseen.any() and len(np.unique(labels[seen])) > 1:
            features = FullFeatures(table[seen], labels[seen])
            inputs, others = features(table[seen], is_fitted=True), features(table[unseen])
            for ranked, (name, learner) in zip(ranks, learners.items(), strict=True):
                scores = learner.fit(inputs[name], labels[seen]).predict_proba(others[name])[:, 1]
                ranked[unseen] = (rankdata(scores) - 0.5) / len(scores)
    best = max(auroc_estimate(labels, ranked, people) for ranked in ranks)
    return Estimate.normal(best.value, _SHARED_ROWS * best.error)
