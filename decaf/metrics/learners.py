"""The models that downstream teams are likely to train, and the features they would build."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from ..schema.columns import as_text, is_number, places_among, text_counts

_MAX_INDICATORS = 60
_MAX_TREE_FEATURES = 600
_MAX_EPOCHS, _PATIENCE, _LEAST_GAIN = 200, 5, 3e-4
_PRIOR_ROWS = 5  # with the mean label, added to each category's own
_FOLDS = 5


class Mlp(ClassifierMixin, BaseEstimator):
    """A neural network that stops when its loss on a tenth of the rows no longer falls.

    scikit-learn's own stops by accuracy, which is flat where the outcome is rare. It then keeps
    its first, random weights, whose gaps say nothing about the table.
    """

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def fit(self, inputs: np.ndarray, labels: np.ndarray) -> Self:
        self.classes_, labels = np.unique(np.asarray(labels), return_inverse=True)
        order = np.random.default_rng(self.seed).permutation(len(inputs))
        watched, trained = np.split(order, [len(order) // 10 + 1])
        rows, losses = (inputs[trained], labels[trained]), [np.inf]
        network = MLPClassifier((100,), random_state=np.random.RandomState(self.seed))
        while len(losses) <= _MAX_EPOCHS:
            network.partial_fit(*rows, classes=[0, 1])
            right = network.predict_proba(inputs[watched])[np.arange(len(watched)), labels[watched]]
            losses.append(-np.log(right + 1e-7).mean())
            if losses[-1] == min(losses):
                self._network = deepcopy(network)
            if min(losses[:-_PATIENCE], default=np.inf) - min(losses) < _LEAST_GAIN:
                break
        return self

    def predict_proba(self, inputs: np.ndarray) -> np.ndarray:
        return self._network.predict_proba(inputs)


LEARNERS: dict[str, Callable[[int], BaseEstimator]] = {
    "trees": lambda seed: HistGradientBoostingClassifier(random_state=seed),
    "mlp": Mlp,
    "linear": lambda seed: LogisticRegression(max_iter=1000),
}
# For a target that is an amount. Each has the features of the learner that it is listed under.
REGRESSORS: dict[str, Callable[[int], BaseEstimator]] = {
    "trees": lambda seed: HistGradientBoostingRegressor(random_state=seed),
    "linear": lambda seed: Ridge(),
}


def quick_trees() -> HistGradientBoostingClassifier:
    """Small boosted trees, for where many models are needed."""
    return HistGradientBoostingClassifier(
        learning_rate=0.3, max_iter=30, max_leaf_nodes=16, max_bins=63, early_stopping=False
    )


def quick_linear() -> Pipeline:
    """A linear model for the features of `LabelRates`, held back so little that it finds sums."""
    missing = SimpleImputer(add_indicator=True, keep_empty_features=True)
    linear = LogisticRegression(C=100, solver="newton-cholesky", max_iter=25, tol=1e-3)
    return make_pipeline(missing, StandardScaler(), linear)


class LabelRates:
    """Each column as one feature: a number as it is, and a category as its mean label.

    Attributes:
        fitted: The features of the table itself. No row's own label is in them.
    """

    def __init__(self, table: pd.DataFrame, labels: np.ndarray) -> None:
        self._names, self._mean, self._rates = table.columns, labels.mean(), {}
        self.fitted = np.empty(table.shape)
        folds = np.random.default_rng(0).integers(0, _FOLDS, len(table))
        for at, (name, column) in enumerate(table.items()):
            if is_number(column):
                self.fitted[:, at] = column.astype(float) if column.count() else 0
                continue
            codes, values = pd.factorize(as_text(column))
            cells, shape = folds * len(values) + codes, (_FOLDS, len(values))
            sums, counts = (
                np.bincount(cells, own, _FOLDS * len(values)).reshape(shape)
                for own in (labels - self._mean, None)
            )
            rates = sums.sum(0) / (counts.sum(0) + _PRIOR_ROWS)
            others = (sums.sum(0) - sums) / (counts.sum(0) - counts + _PRIOR_ROWS)
            self._rates[name] = pd.Series(rates, values)
            is_wide = len(values) > _MAX_INDICATORS
            self.fitted[:, at] = others[folds, codes] if is_wide else rates[codes]

    def __call__(self, table: pd.DataFrame) -> np.ndarray:
        features = np.empty((len(table), len(self._names)))
        for at, name in enumerate(self._names):
            if name in self._rates:
                rates = self._rates[name]
                features[:, at] = np.append(rates, 0)[places_among(rates.index, table[name])]
            else:
                features[:, at] = table[name].astype(float)
        return features


class Features:
    """Numbers standardised and all else one-hot, as fitted on one table.

    A missing number is the mean plus an indicator. Rare and unseen categories are all zeros.
    """

    def __init__(self, table: pd.DataFrame) -> None:
        self._numbers = [name for name in table if is_number(table[name])]
        numbers = table[self._numbers].astype(float)
        self._mean, self._spread = numbers.mean(), numbers.std().replace(0, 1)
        self._gappy = [name for name in self._numbers if table[name].hasnans]
        self._categories = {
            name: text_counts(table[name]).index[:_MAX_INDICATORS].sort_values()
            for name in table
            if name not in self._numbers
        }

    @property
    def names(self) -> list[tuple[str, str | None]]:
        """For each feature, its column and, for an indicator, its value."""
        numbers: list[tuple[str, str | None]] = [(name, None) for name in self._numbers]
        values = [(name, value) for name, common in self._categories.items() for value in common]
        return [*numbers, *((name, "(missing)") for name in self._gappy), *values]

    def __call__(self, table: pd.DataFrame) -> np.ndarray:
        """Shape (rows, features)."""
        numbers = ((table[self._numbers].astype(float) - self._mean) / self._spread).fillna(0)
        plain = np.hstack([numbers.to_numpy(float), table[self._gappy].isna().to_numpy(bool)])
        features, start = np.zeros((len(table), len(self.names)), np.float32), plain.shape[1]
        features[:, :start] = plain
        for name, common in self._categories.items():
            places = places_among(common, table[name])
            features[places >= 0, start + places[places >= 0]] = 1
            start += len(common)
        return features


class FullFeatures:
    """`Features`, and then what teams add for a column with too many values for its indicators.

    Without that, a postcode could carry a group's labels past every learner. A linear model gets
    an indicator for every other value too, and the other learners each value's mean label.
    Of a very wide table, trees get that for every category, since indicators would take minutes.
    """

    def __init__(self, table: pd.DataFrame, labels: np.ndarray) -> None:
        counts = {n: text_counts(table[n]) for n in table if not is_number(table[n])}
        self._rare = {n: own.index[_MAX_INDICATORS:] for n, own in counts.items()}
        self._rare = {name: values for name, values in self._rare.items() if len(values)}
        self.plain, self._rates = Features(table), LabelRates(table[list(self._rare)], labels)
        self._spread = self._rates.fitted.std(axis=0) + 1e-9
        is_wide = len(self.plain.names) > _MAX_TREE_FEATURES
        self._for_trees = LabelRates(table, labels) if is_wide else None

    def __call__(self, table: pd.DataFrame, *, is_fitted: bool = False) -> dict[str, Any]:
        """By learner. `is_fitted` says that this is the very table that was fitted."""
        inputs = self._with_rare_values(table, is_fitted)
        if self._for_trees:
            inputs["trees"] = self._for_trees.fitted if is_fitted else self._for_trees(table)
        return inputs

    def _with_rare_values(self, table: pd.DataFrame, is_fitted: bool) -> dict[str, Any]:
        plain = self.plain(table)
        if not self._rare:
            return dict.fromkeys(LEARNERS, plain)
        rates = self._rates.fitted if is_fitted else self._rates(table)
        parts = [sparse.csr_array(plain)]
        for name, values in self._rare.items():
            codes = places_among(values, table[name])
            cells = np.flatnonzero(codes >= 0), codes[codes >= 0]
            parts.append(
                sparse.csr_array((np.ones(len(cells[0])), cells), (len(table), len(values)))
            )
        dense = np.hstack([plain, rates / self._spread], dtype=np.float32)
        return dict.fromkeys(LEARNERS, dense) | {"linear": sparse.hstack(parts, "csr")}
