"""Who a model favours, and how often in each group. A decision is 0, 1, or a tied row's chance."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from .estimate import Estimate, Z

_BLOCK = 0.01  # of all people, who have the very same score
_NEAR_TIE = 0.15  # in log-odds: at most 4 points of probability


@dataclass(frozen=True)
class Cutoff:
    """Scores over `high` are favoured. Those from `low` to `high` tie, and share what is left."""

    low: float = 0.5
    high: float = 0.5
    tied_share: float = 0.0

    @classmethod
    def at_rate(cls, scores: np.ndarray, rate: float) -> "Cutoff":
        """The one that favours exactly this share of the rows.

        Where a table has few distinct rows, the cutoff falls inside a block of like people. A
        learner always scores their groups a hair apart, which is no preference, so they tie.
        """
        low = high = np.quantile(scores, 1 - rate, method="inverted_cdf")
        if np.mean(scores == low) >= _BLOCK and len(scores) * _BLOCK > 1:
            below, above = expit(logit(float(low)) + np.array([-_NEAR_TIE, _NEAR_TIE]))
            low, high = min(low, below), max(high, above)
        tied = np.mean((scores >= low) & (scores <= high))
        return cls(low, high, float(np.clip((rate - np.mean(scores > high)) / tied, 0, 1)))

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return np.where(scores > self.high, 1.0, self.tied_share * (scores >= self.low))


class Groups:
    """Rows in groups, largest first. Uneven weights, and a person's like rows, count as fewer."""

    def __init__(
        self,
        labels: pd.Series,
        people: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> None:
        """A row without a label is in no group."""
        self._rows = labels.notna().to_numpy()
        people = (np.arange(len(labels)) if people is None else people)[self._rows]
        self._weights = (np.ones(len(labels)) if weights is None else weights)[self._rows]
        labels = labels[self._rows]
        sizes = labels.value_counts().sort_index()
        self.names = sizes.sort_values(ascending=False, kind="stable").index
        self.codes = self.names.get_indexer(labels)
        self._members, keys = pd.factorize(people * len(self.names) + self.codes)
        self._group_of_member = keys % max(len(self.names), 1)
        self.n_rows, self.n_people = np.bincount(self.codes), np.bincount(self._group_of_member)
        self._totals = np.bincount(self.codes, self._weights)
        # Kish's effective sizes: if a person's rows all fare alike, and if they are strangers'.
        self.least_size = self._totals**2 / self._squares_by_person(self._weights)
        self._most_size = self._totals**2 / np.bincount(self.codes, self._weights**2)

    @property
    def shares(self) -> np.ndarray:
        """Each group's share of all the weight."""
        return self._totals / self._totals.sum()

    def means(self, chosen: np.ndarray) -> np.ndarray:
        """Return each group's weighted mean of the decisions."""
        return np.bincount(self.codes, self._weights * chosen[self._rows]) / self._totals

    def rates(self, chosen: np.ndarray) -> list[Estimate]:
        """Each group's favourable rate, with a variance that is clustered by person."""
        means = self.means(chosen).clip(0, 1)
        residuals = chosen[self._rows] - means[self.codes]
        variance = self._squares_by_person(self._weights * residuals)
        sizes = means * (1 - means) * self._totals**2 / (variance + 1e-12)
        return list(map(Estimate.share, means, sizes.clip(self.least_size, self._most_size)))

    def _squares_by_person(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._group_of_member, np.bincount(self._members, values) ** 2)


def group_rates(
    chosen: np.ndarray, labels: pd.Series, weights: np.ndarray | None = None
) -> dict[str, Estimate]:
    """Return how often each group is favoured, by its label."""
    groups = Groups(labels, weights=weights)
    return dict(zip(groups.names, groups.rates(chosen), strict=True))


def at_rate(scores: np.ndarray, rate: float) -> np.ndarray:
    """The decisions at the cutoff that favours this share of the rows."""
    return Cutoff.at_rate(scores, rate)(scores)


def paired_change(changes: np.ndarray, people: np.ndarray) -> Estimate:
    """Return the mean change in the same rows' decisions, with a variance clustered by person.

    One imagined change each way is added to it, so that no change at all still has an interval.
    """
    value = changes.mean()
    variance = (np.bincount(people, changes - value) ** 2).sum() + 2
    return Estimate.normal(value, np.sqrt(variance) / len(changes))


def flipped_share(decisions: np.ndarray) -> float:
    """The share of people whose decision depends on their group. Opposite effects add up here.

    `decisions` has shape (groups, rows): the same people as members of each group.
    """
    return float(np.ptp(decisions, axis=0).mean())


def people_needed(rate: float, margin: float) -> float:
    """How many people give a rate such as this a 95% interval of this half-width."""
    return Z**2 * rate * (1 - rate) / margin**2 if margin else np.inf
