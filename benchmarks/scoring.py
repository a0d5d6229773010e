"""Train learners on a synthetic table and score them on real rows.

Repair simulates neither the forest nor the neighbours, so they show whether its result carries to
learners that it never met.
"""

import warnings
from collections.abc import Callable, Iterable
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier

from fairrelease.decaf import Fairness
from fairrelease.decaf.fairness.attributes import Grouping, plain_attributes
from fairrelease.decaf.metrics.disclosure import copied_share
from fairrelease.decaf.metrics.features import Features
from fairrelease.decaf.metrics.gaps import at_rate, group_rates
from fairrelease.decaf.metrics.learners import LEARNERS
from fairrelease.decaf.metrics.overlap import Overlap
from fairrelease.decaf.metrics.utility import auroc
from fairrelease.decaf.schema.columns import as_text, is_number
from fairrelease.decaf.schema.roles import is_favourable

UNMET_LEARNERS: dict[str, Callable[[int], BaseEstimator]] = {
    "forest": lambda seed: RandomForestClassifier(min_samples_leaf=5, random_state=seed),
    "neighbours": lambda seed: KNeighborsClassifier(50),
}
_ALL_LEARNERS = {
    **LEARNERS,
    **UNMET_LEARNERS,
    # scikit-learn's own, as a team would take it, and not the one that the audit trains.
    "mlp": lambda seed: MLPClassifier((100,), early_stopping=True, random_state=seed),
    # On a few hundred rows, an MLP that may stop early does so before it has learnt.
    "patient mlp": lambda seed: MLPClassifier((100,), random_state=seed),
}
_MIN_GROUP_ROWS = 500


def downstream(
    learner: str, table: pd.DataFrame, test: pd.DataFrame, roles: Fairness
) -> dict[str, float]:
    """One learner's usefulness, and its gaps between the groups that are large enough to judge."""
    features = Features(table.drop(columns=roles.target))
    labels = is_favourable(table[roles.target], roles.favourable)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = _ALL_LEARNERS[learner](0)
        model.fit(features(table), labels)
    scores = model.predict_proba(features(test))[:, 1]
    truth = is_favourable(test[roles.target], roles.favourable)
    groups = Grouping(plain_attributes(roles.protected, roles.cuts)).groups(test)
    sizes = groups.value_counts()
    large = sizes.index[sizes >= min(_MIN_GROUP_ROWS, sizes.iloc[1])]

    def rates(chosen: np.ndarray, weights: np.ndarray | None = None) -> list[float]:
        found = group_rates(chosen, groups, weights)
        return [found[group].value for group in large]

    def gap(chosen: np.ndarray, weights: np.ndarray | None = None) -> float:
        return float(np.ptp(rates(chosen, weights)))

    swaps = (test.loc[groups == group, list(roles.protected)].iloc[0] for group in large)
    at_base_rate = rates(at_rate(scores, truth.mean()))
    figures = {
        "auroc": auroc(truth, scores),
        "accuracy": np.mean((scores > 0.5) == truth),
        "hard_auroc": balanced_accuracy_score(truth, scores > 0.5),
        "ftu": np.ptp([model.predict(features(test.assign(**swap))).mean() for swap in swaps]),
        "dp": gap(scores > 0.5),
        "dp_base_rate": np.ptp(at_base_rate),
        "dp_balanced": gap(scores > labels.mean()),
        "true_positive": gap(scores > 0.5, truth + 1e-9),
        "false_positive": gap(scores > 0.5, ~truth + 1e-9),
        "short_of_ratio": 1
        - min(min(own) / max(*own, 1e-9) for own in (rates(scores > 0.5), at_base_rate)),
        "dp_any_cut": max(gap(at_rate(scores, rate)) for rate in np.linspace(0.05, 0.95, 19)),
    }
    if roles.explanatory:
        figures["cf"] = gap(scores > 0.5, Overlap(test[roles.explanatory], groups)(test, groups))
    return figures


def likeness(train: pd.DataFrame, test: pd.DataFrame, table: pd.DataFrame) -> dict[str, float]:
    """Raw distances to the training rows, and how well trees tell the table from real strangers."""
    cells = {name: _cells(train[name], table[name]) for name in train}

    def distance(joint: np.ndarray) -> float:
        parts = np.split(joint, [len(train)])
        real, made = (np.bincount(part, minlength=joint.max() + 1) / len(part) for part in parts)
        return abs(real - made).sum() / 2

    shapes = [
        ks_2samp(train[name].dropna(), table[name].dropna(), method="asymp").statistic
        if is_number(train[name])
        else distance(cells[name])
        for name in train
    ]
    pairs = [distance(a * (b.max() + 1) + b) for a, b in combinations(cells.values(), 2)]
    size = min(len(test), len(table))
    mixed = pd.concat([rows.sample(size, random_state=0) for rows in (test, table)])
    inputs, is_made = Features(mixed)(mixed), np.repeat([0, 1], size)
    detection = cross_val_score(LEARNERS["trees"](0), inputs, is_made, cv=3, scoring="roc_auc")
    return {
        "shape_error": np.mean(shapes),
        "pair_error": np.mean(pairs),
        "detection_auc": detection.mean(),
        "extra_copies": copied_share(train, table).value - copied_share(train, test).value,
    }


def summary(
    learners: Iterable[str], table: pd.DataFrame, test: pd.DataFrame, roles: Fairness
) -> dict[str, float]:
    """The first learner's AUROC and accuracy, and the worst learner's gaps."""
    figures = pd.DataFrame([downstream(name, table, test, roles) for name in learners])
    return figures.max().to_dict() | figures.loc[0, ["auroc", "accuracy", "hard_auroc"]].to_dict()


def _cells(real: pd.Series, made: pd.Series) -> np.ndarray:
    both = pd.concat([real, made])
    if not is_number(real):
        return pd.factorize(as_text(both))[0]
    deciles = real.astype(float).quantile(np.linspace(0.1, 0.9, 9)).unique()
    return np.where(both.isna(), 0, np.searchsorted(deciles, both.astype(float)) + 1)
