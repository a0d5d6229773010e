"""Predict one column of numbers from a few others, whatever dirty rows and missing values say."""

from dataclasses import dataclass

import numpy as np

_MIN_ROWS = 40

_MAX_ROWS = 1_500
_TRIMMED = 0.1  # the share of rows that fit worst, which the next round leaves out
_LEAST_GAIN = 0.03  # of the variance that is left
_NEEDED = 1.2  # a term stays if the variance that is left would be this many times as large
_EXACT = 1e-22  # of the variance: rounding
_HOPELESS = 0.5  # of the variance


@dataclass(frozen=True)
class Fit:
    """A column as a weighted sum of some terms, plus a constant."""

    terms: list[int]
    weights: np.ndarray
    constant: float
    unexplained: float  # the residual's share of the standard deviation


class ForwardSelection:
    """Forward selection among the columns of one array, shape (rows, terms), with NaN for gaps."""

    def __init__(self, terms: np.ndarray) -> None:
        self._raw = terms[:_MAX_ROWS]
        self._known = np.isfinite(self._raw)
        self._usable = self._known.sum(axis=0) >= _MIN_ROWS
        self._standard = np.zeros(self._raw.shape)
        for term in np.flatnonzero(self._usable):
            self._standard[self._known[:, term], term] = _standard(
                self._raw[self._known[:, term], term]
            )
        self._squares = self._standard**2

    def fit(self, child: np.ndarray, allowed: np.ndarray, most: int) -> Fit | None:
        """The `allowed` terms, at most so many, that explain nearly all of a column, if any do."""
        child = child[:_MAX_ROWS]
        known = kept = np.isfinite(child)
        if known.sum() < _MIN_ROWS or not np.ptp(child[known]):
            return None
        standard = np.zeros(len(child))
        standard[known] = _standard(child[known])
        for attempt in range(3):
            terms = self._select(standard, kept, allowed & self._usable, most)
            complete = known & self._known[:, terms].all(axis=1)
            if not terms or (kept & complete).sum() < _MIN_ROWS * (1 - 2 * _TRIMMED):
                return None
            errors = abs(_residuals(self._standard[:, terms], standard, kept & complete)[0])
            kept = complete & (errors <= np.quantile(errors[complete], 1 - _TRIMMED))
            if not attempt and np.mean(errors[kept] ** 2) > _HOPELESS * standard[complete].var():
                return None
        terms = self._pruned(terms, standard, kept)
        errors, weights = _residuals(self._raw[:, terms], child, kept)
        constant = np.mean(child[kept] - self._raw[kept][:, terms] @ weights)
        spread = child[kept].std()
        return Fit(terms, weights, constant, errors[kept].std() / spread) if spread else None

    def _select(
        self, child: np.ndarray, rows: np.ndarray, allowed: np.ndarray, most: int
    ) -> list[int]:
        basis = (rows / np.sqrt(rows.sum()))[None]
        left = rows * child - basis[0] * (basis[0] @ child)
        norms = rows @ self._squares - (basis[0] @ self._standard) ** 2
        least, terms = max(_LEAST_GAIN, 20 / rows.sum()), list[int]()
        while len(terms) < most and left @ left > _EXACT * len(left):
            is_open = allowed & (norms > 1e-13 * len(left))
            gains = np.where(is_open, (left @ self._standard) ** 2 / np.maximum(norms, 1e-30), 0)
            if gains.max(initial=0) < min(least, 0.3) * (left @ left):
                break
            terms.append(best := int(gains.argmax()))
            direction = rows * self._standard[:, best]
            for _ in range(2):  # once leaves rounding errors where two columns nearly agree
                direction -= (basis @ direction) @ basis
            direction /= np.linalg.norm(direction)
            basis = np.vstack([basis, direction])
            left -= direction * (direction @ left)
            norms -= (direction @ self._standard) ** 2
            norms[best] = 0
        return terms

    def _pruned(self, terms: list[int], child: np.ndarray, rows: np.ndarray) -> list[int]:
        def left(used: list[int]) -> float:
            return _residuals(self._standard[:, used], child, rows)[0][rows].var() + _EXACT

        for term in terms.copy():
            others = [other for other in terms if other != term]
            if others and left(others) < _NEEDED * left(terms):
                terms = others
        return terms


def _standard(numbers: np.ndarray) -> np.ndarray:
    """Far outliers are pulled in, and so become dirty rows that weigh little."""
    low, high = np.quantile(numbers, [0.02, 0.98])
    if high > low:
        numbers = numbers.clip(low - 3 * (high - low), high + 3 * (high - low))
    return (numbers - numbers.mean()) / (numbers.std() or 1)


def _residuals(
    terms: np.ndarray, child: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of all rows, by least squares on some; and the weights."""
    terms, child = terms - terms[rows].mean(axis=0), child - child[rows].mean()
    spreads = terms[rows].std(axis=0) + 1e-300
    weights = np.linalg.lstsq(terms[rows] / spreads, child[rows])[0] / spreads
    return child - terms @ weights, weights
