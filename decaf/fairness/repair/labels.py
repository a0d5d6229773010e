"""Coin flips with as little luck in them as possible, since a learner would pick the luck up."""

import numpy as np

_MAX_BALANCED_CELLS = 10_000_000  # a larger table has little luck left, and takes long to balance
_MAX_BALANCED_FEATURES = 500
_ROUNDS = 200
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def draw_labels(
    probabilities: np.ndarray, groups: np.ndarray, features: np.ndarray, start: float
) -> np.ndarray:
    """Systematic sampling along the score within every group, then balanced over the features."""
    order = np.lexsort([probabilities, groups])
    drawn = np.empty(len(probabilities), dtype=bool)
    drawn[order] = np.diff(np.floor(probabilities[order].cumsum() + start), prepend=0) > 0
    if features.size <= _MAX_BALANCED_CELLS and features.shape[1] <= _MAX_BALANCED_FEATURES:
        pairs = order[: len(order) // 2 * 2].reshape(-1, 2)
        first, second = pairs.T
        pairs = pairs[(drawn[first] != drawn[second]) & (groups[first] == groups[second])]
        _balance(drawn, probabilities, features.astype(float), pairs)
    return drawn


def even_noise(keys: list[np.ndarray], start: float) -> np.ndarray:
    """Uniform noise that covers 0 to 1 evenly among any rows that are neighbours by these keys."""
    ranks = np.lexsort(keys).argsort()
    return (start + _GOLDEN_RATIO * ranks) % 1


def _balance(
    drawn: np.ndarray, probabilities: np.ndarray, features: np.ndarray, pairs: np.ndarray
) -> None:
    """Swap the labels of pairs, until the favoured rows' features add up as expected."""
    variance = (features.T * (probabilities * (1 - probabilities))) @ features
    whitened = features @ np.linalg.inv(np.linalg.cholesky(variance + np.eye(len(variance)))).T
    luck = (drawn - probabilities) @ whitened
    first, second = pairs.T
    changes = np.where(drawn[first], 1, -1)[:, None] * (whitened[second] - whitened[first])
    sizes = (changes**2).sum(axis=1)
    for _ in range(_ROUNDS if len(pairs) else 0):
        costs = 2 * changes @ luck + sizes
        if costs[best := costs.argmin()] >= 0:
            break
        luck += changes[best]
        changes[best] *= -1
        drawn[pairs[best]] ^= True
