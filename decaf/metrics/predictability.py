"""How well real rows predict their own labels, each scored by models that never saw it."""

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from .estimate import Estimate
from .learners import FullFeatures
from .utility import auroc_estimate

_FOLDS = 4
_MAX_ROWS = 30_000
_SHARED_ROWS = 1.5  # the folds' models share training rows, which widens the standard error


def cross_validated_auroc(table: pd.DataFrame, labels: np.ndarray, people: np.ndarray) -> Estimate:
    """The better of small trees and a linear model, both held back as a weak signal needs."""
    rows = np.sort(np.random.default_rng(0).permutation(len(table))[:_MAX_ROWS])
    table, labels, people = table.iloc[rows], labels[rows], pd.factorize(people[rows])[0]
    folds = np.random.default_rng(0).permutation(people.max() + 1)[people] % _FOLDS
    learners = {
        "trees": HistGradientBoostingClassifier(
            max_iter=40, max_leaf_nodes=8, early_stopping=False
        ),
        "linear": LogisticRegression(C=0.1, max_iter=300),
    }
    ranks = np.full((len(learners), len(table)), 0.5)
    for fold in range(_FOLDS):
        seen, unseen = folds != fold, folds == fold
        if unseen.any() and len(np.unique(labels[seen])) > 1:
            features = FullFeatures(table[seen], labels[seen])
            inputs, others = features(table[seen], is_fitted=True), features(table[unseen])
            for own, (name, learner) in zip(ranks, learners.items(), strict=True):
                scores = learner.fit(inputs[name], labels[seen]).predict_proba(others[name])[:, 1]
                own[unseen] = (rankdata(scores) - 0.5) / len(scores)
    best = max(auroc_estimate(labels, own, people) for own in ranks)
    return Estimate.normal(best.value, _SHARED_ROWS * best.error)
