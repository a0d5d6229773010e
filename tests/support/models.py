"""What a downstream team would train, and how it treats people."""

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from fairrelease.decaf.metrics.features import Features

LEARNERS = [LogisticRegression(), HistGradientBoostingClassifier(random_state=0)]


def train(learner, table, target="approved", labels=None):
    """A function from people to their scores."""
    features = Features(table.drop(columns=target))
    learner = clone(learner).fit(
        features(table), table[target] == "yes" if labels is None else labels
    )
    return lambda people: learner.predict_proba(features(people))[:, 1]


def spread(chosen, *groups):
    return np.ptp(pd.Series(chosen).groupby([*groups]).mean())


def swap_gap(score, people):
    return np.ptp([(score(people.assign(sex=sex)) > 0.5).mean() for sex in ["female", "male"]])
