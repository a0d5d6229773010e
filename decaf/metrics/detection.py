"""How well boosted trees tell a table's rows from real ones.

They get each column, and an instant's weekday and hour. They know nothing of the relations that
the generator found, and so can notice what it missed.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

from ..schema.columns import is_number, places_among, text_counts
from ..schema.rows import RealRows
from ..schema.scales import Scale
from .estimate import Estimate
from .utility import auroc_estimate

DETECTION_ROWS, _MAX_CELLS = 8_000, 800_000  # of each side
_MAX_CATEGORIES = 60


def detection(real: RealRows, made: RealRows, scales: Mapping[str, Scale]) -> Estimate:
    """The AUROC on a third of the people, of trees that saw the others: 0.5 is guessing."""
    names = real.table.columns
    size = min(len(real.table), len(made.table), DETECTION_ROWS, _MAX_CELLS // max(len(names), 1))
    random = np.random.default_rng(0)
    drawn = [(side, random.permutation(len(side.table))[:size]) for side in (real, made)]
    both = pd.concat([side.table[names].iloc[rows] for side, rows in drawn], ignore_index=True)
    is_made = np.arange(2 * size) >= size
    people = pd.factorize(
        2 * np.concatenate([side.people[rows] for side, rows in drawn]) + is_made
    )[0]
    is_tested = people % 3 == 0
    features = [view for name in names for view in _views(both[name], scales.get(name), size)]
    varied = [
        own
        for own in features
        if own[~is_tested].nunique() > 1 or 0 < own[~is_tested].count() < (~is_tested).sum()
    ]
    if not varied or len(np.unique(2 * is_made + is_tested)) < 4:
        return Estimate(0.5, 0.0, 1.0)
    inputs = pd.concat(varied, axis=1, ignore_index=True)
    trees = HistGradientBoostingClassifier(
        learning_rate=0.2, max_iter=50, max_leaf_nodes=16, max_bins=127, early_stopping=False
    )
    scores = trees.fit(inputs[~is_tested], is_made[~is_tested]).predict_proba(inputs[is_tested])
    return auroc_estimate(is_made[is_tested], scores[:, 1], people[is_tested])


def _views(column: pd.Series, scale: Scale | None, n_real: int) -> list[pd.Series]:
    if not is_number(column):
        common = text_counts(column[:n_real]).index[:_MAX_CATEGORIES]
        return [pd.Series(places_among(common, column) + 1, dtype="category")]
    views = [column.astype(float)]
    if scale and scale.is_instant:
        clock = scale.clock(column).dt
        views += [clock.day_of_week.astype(float), clock.hour + clock.minute / 60]
    return views
