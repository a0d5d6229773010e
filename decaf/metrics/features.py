"""A table as the features that downstream teams would build from it."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..schema.columns import as_text, is_number, places_among, text_counts

_MAX_INDICATORS = 60
_MAX_TREE_FEATURES = 600
_PRIOR_ROWS = 5  # with the mean label, added to each category's rows
_FOLDS = 5
_SOME_ROWS = 2_000
_DENSE_CELLS = 10_000_000
_LEARNERS = "trees", "mlp", "linear"


class LabelRates:
    """Each column as one feature: a number as it is, and a category as its mean label."""

    def __init__(self, table: pd.DataFrame, labels: np.ndarray) -> None:
        self._names, self._mean, self._rates = table.columns, labels.mean(), {}
        self._when_fitted: dict[int, np.ndarray | float] = {}
        folds = np.random.default_rng(0).integers(0, _FOLDS, len(table))
        for at, (name, column) in enumerate(table.items()):
            if is_number(column):
                if not column.count():
                    self._when_fitted[at] = 0
                continue
            codes, values = pd.factorize(as_text(column))
            cells, shape = folds * len(values) + codes, (_FOLDS, len(values))
            sums, counts = (
                np.bincount(cells, weights, _FOLDS * len(values)).reshape(shape)
                for weights in (labels - self._mean, None)
            )
            rates = sums.sum(0) / (counts.sum(0) + _PRIOR_ROWS)
            others = (sums.sum(0) - sums) / (counts.sum(0) - counts + _PRIOR_ROWS)
            self._rates[name] = pd.Series(rates, values)
            if len(values) > _MAX_INDICATORS:
                self._when_fitted[at] = others[folds, codes]

    def __call__(self, table: pd.DataFrame, *, is_fitted: bool = False) -> np.ndarray:
        """Return a table's features, with shape (rows, columns).

        Of the table that `is_fitted`, no row's own label is in them.
        """
        features = np.empty((len(table), len(self._names)))
        for at, name in enumerate(self._names):
            if is_fitted and at in self._when_fitted:
                features[:, at] = self._when_fitted[at]
            elif name in self._rates:
                rates = self._rates[name]
                features[:, at] = np.append(rates, 0)[places_among(rates.index, table[name])]
            else:
                features[:, at] = table[name].astype(float)
        return features


class Features:
    """Numbers standardised and all else one-hot, as fitted on one table.

    A missing number is the mean plus an indicator. Rare and unseen categories are all zeros.
    """

    def __init__(self, table: pd.DataFrame, whole: Collection[str] = ()) -> None:
        """In the `whole` columns, rare categories get an indicator too."""
        self._numbers = [name for name in table if is_number(table[name])]
        numbers = table[self._numbers].astype(float)
        self._mean, self._spread = numbers.mean().to_numpy(), numbers.std().replace(0, 1).to_numpy()
        # Standardised, a rare flag would be so large that a network treats its holders by chance.
        is_flag = (numbers.isin([0, 1]) | numbers.isna()).all().to_numpy()
        self._spread = np.where(is_flag, 1, self._spread)
        self._gappy = [name for name in self._numbers if table[name].hasnans]
        self._categories = {
            name: text_counts(table[name])
            .index[: None if name in whole else _MAX_INDICATORS]
            .sort_values()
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
        """Return a table's features, with shape (rows, features)."""
        numbers = table[self._numbers].to_numpy(float, na_value=np.nan) - self._mean
        numbers /= self._spread
        numbers[np.isnan(numbers)] = 0
        features = np.zeros((len(table), len(self.names)), np.float32)
        features[:, : len(self._numbers)] = numbers
        start = len(self._numbers) + len(self._gappy)
        features[:, len(self._numbers) : start] = table[self._gappy].isna().to_numpy(bool)
        for name, common in self._categories.items():
            places = places_among(common, table[name])
            rows = np.flatnonzero(places >= 0)
            features.ravel()[rows * features.shape[1] + start + places[rows]] = 1
            start += len(common)
        return features


class FullFeatures:
    """`Features`, and then what teams add for a column with too many values for its indicators.

    Without that, a postcode could carry a group's labels past every learner. A linear model gets
    an indicator for every other value too, and the other learners each value's mean label.
    Of a very wide table, trees get that for every category, since indicators would take minutes,
    and the others get sparse arrays, since dense ones would take gigabytes.
    """

    def __init__(
        self, table: pd.DataFrame, labels: np.ndarray, whole: Collection[str] = ()
    ) -> None:
        counts = {
            n: text_counts(table[n]) for n in table if not (is_number(table[n]) or n in whole)
        }
        self._rare = {name: sizes.index[_MAX_INDICATORS:] for name, sizes in counts.items()}
        self._rare = {name: values for name, values in self._rare.items() if len(values)}
        self.plain, self._rates = (
            Features(table, whole),
            LabelRates(table[list(self._rare)], labels),
        )
        self._spread = self._rates(table, is_fitted=True).std(axis=0) + 1e-9
        self._usual = usual_values(self.plain(table[:_SOME_ROWS]))
        is_wide = len(self.plain.names) > _MAX_TREE_FEATURES
        self._for_trees = LabelRates(table, labels) if is_wide else None

    def __call__(self, table: pd.DataFrame, *, is_fitted: bool = False) -> dict[str, Any]:
        """Return each learner's features. `is_fitted` says that this is the fitted table."""
        rates = self._rates(table, is_fitted=is_fitted) / self._spread
        if self._for_trees:
            shifted = self._shifted(table)
            return {
                "trees": self._for_trees(table, is_fitted=is_fitted),
                "mlp": _beside(
                    shifted, [sparse.csr_array(rates, dtype="f4")] if self._rare else []
                ),
                "linear": _beside(shifted, self._rare_indicators(table)),
            }
        plain = self.plain(table)
        if not self._rare:
            return dict.fromkeys(_LEARNERS, plain)
        linear = _beside(sparse_differences(plain, self._usual), self._rare_indicators(table))
        return dict.fromkeys(_LEARNERS, np.hstack([plain, rates], dtype="f4")) | {"linear": linear}

    def _shifted(self, table: pd.DataFrame) -> sparse.csr_array:
        """The plain features, made sparse by a shift, which moves only a learner's intercepts."""
        size = _DENSE_CELLS // len(self._usual)
        chunks = (self.plain(table[start : start + size]) for start in range(0, len(table), size))
        return sparse.vstack([sparse_differences(chunk, self._usual) for chunk in chunks], "csr")

    def _rare_indicators(self, table: pd.DataFrame) -> list[sparse.csr_array]:
        parts = []
        for name, values in self._rare.items():
            codes = places_among(values, table[name])
            ones, starts = np.ones((codes >= 0).sum(), "f4"), np.append(0, (codes >= 0).cumsum())
            shape = len(table), len(values)
            parts.append(sparse.csr_array((ones, codes[codes >= 0], starts), shape))
        return parts


def _beside(features: sparse.csr_array, more: list[sparse.csr_array]) -> sparse.csr_array:
    return sparse.hstack([features, *more], "csr") if more else features


def usual_values(features: np.ndarray) -> np.ndarray:
    """Return each feature's median in the first rows, which for an indicator is its usual value."""
    return np.quantile(features[:_SOME_ROWS], 0.5, axis=0, method="lower")


def sparse_differences(features: np.ndarray, usual: np.ndarray) -> sparse.csr_array:
    """Return the features less their usual values, as a sparse array."""
    differs = features != usual
    columns = np.broadcast_to(np.arange(len(usual), dtype="i4"), features.shape)[differs]
    starts = np.append(0, np.count_nonzero(differs, axis=1).cumsum()).astype("i4")
    differences = features[differs] - usual[columns]
    return sparse.csr_array((differences, columns, starts), features.shape)
