"""Gaps between groups in a model's favourable decisions. Each lies in [0, 1], and 0 is fair."""

from collections.abc import Iterable
from itertools import combinations

import numpy as np
import pandas as pd

from .estimate import Estimate, Z


def group_rates(
    chosen: np.ndarray, groups: pd.Series, weights: np.ndarray | None = None
) -> dict[str, Estimate]:
    """Each group's favourable rate. Uneven weights count as fewer rows (Kish's effective size)."""
    weights = np.ones(len(chosen)) if weights is None else weights
    rates = {}
    for group, rows in groups.groupby(groups).indices.items():
        own = weights[rows]
        rate = np.average(chosen[rows], weights=own)
        rates[group] = Estimate.share(rate, own.sum() ** 2 / (own**2).sum())
    return rates


def parity_gap(rates: Iterable[Estimate]) -> Estimate:
    """The largest difference between any two of these rates."""
    return Estimate.largest(abs(first - second) for first, second in combinations(rates, 2))


def swap_gap(decisions: np.ndarray) -> Estimate:
    """The largest change in the favourable rate when only the protected value changes.

    `decisions` has shape (protected values, rows): the same people under each value.
    """
    pairs = combinations(decisions.astype(int), 2)
    return Estimate.largest(abs(_paired_change(first - second)) for first, second in pairs)


def flipped_share(decisions: np.ndarray) -> float:
    """The share of people whose decision depends on that value. Opposite effects add up here."""
    return float(np.mean(decisions.any(axis=0) != decisions.all(axis=0)))


def at_rate(scores: np.ndarray, rate: float) -> np.ndarray:
    """The decisions at the cut that selects this share of the rows."""
    return scores > np.quantile(scores, 1 - rate)


def _paired_change(changes: np.ndarray) -> Estimate:
    """The mean of changes of -1, 0 and 1, with a row's worth of doubt added each way."""
    padded = np.append(changes, [-1, 1])
    margin = Z * padded.std() / np.sqrt(len(padded))
    value, centre = float(changes.mean()), float(padded.mean())
    return Estimate(value, min(value, centre - float(margin)), max(value, centre + float(margin)))
