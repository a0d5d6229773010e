"""The paper's five measures of a synthetic table, with AUROC taken in both ways."""

import numpy as np
import pandas as pd
from sklearn.metrics import pairwise_distances

from benchmarks.scoring import downstream
from benchmarks.study import Row
from fairrelease.decaf import Fairness
from fairrelease.decaf.metrics.features import Features

_NEIGHBOUR = 3
_MAX_ROWS = 4_000
_TITLES = {"auroc": "AUROC", "hard_auroc": "AUROC, hard", "ftu": "FTU", "dp": "DP", "cf": "CF"}


def measures(learner: str, table: pd.DataFrame, test: pd.DataFrame, roles: Fairness) -> Row:
    figures = downstream(learner, table, test, roles)
    precision, recall = precision_and_recall(test[table.columns], table)
    named = {title: figures[key] for key, title in _TITLES.items() if key in figures}
    return {"Precision": precision, "Recall": recall, **named}


def precision_and_recall(real: pd.DataFrame, made: pd.DataFrame) -> tuple[float, float]:
    """The share of each table that lies within the other's manifold (Kynkäänniemi et al., 2019).

    A manifold is a ball around every row, out to its third nearest neighbour.
    """
    features, size = Features(real), min(len(real), len(made), _MAX_ROWS)
    a, b = (features(rows.sample(size, random_state=0)).astype(float) for rows in (real, made))
    between = pairwise_distances(a, b)
    return _covered(between, a), _covered(between.T, b)


def _covered(distances: np.ndarray, centres: np.ndarray) -> float:
    radii = np.partition(pairwise_distances(centres), _NEIGHBOUR)[:, _NEIGHBOUR]
    return float((distances <= radii[:, None]).any(axis=0).mean())
