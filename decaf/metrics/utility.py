"""How much of the real data's predictive power a synthetic table keeps."""

import numpy as np
from scipy.stats import rankdata

from .estimate import Estimate


def auroc(truth: np.ndarray, scores: np.ndarray) -> float:
    """The chance that a favourable row outscores an unfavourable one; 0.5 is guessing."""
    return float(_placements(truth, scores)[0].mean())


def auroc_estimate(truth: np.ndarray, scores: np.ndarray, people: np.ndarray) -> Estimate:
    """Return the AUROC with its interval, which allows for people who have several rows."""
    placements = _placements(truth, scores)
    return Estimate.normal(placements[0].mean(), _error(truth, placements, people))


def utility_kept(
    truth: np.ndarray,
    scores: np.ndarray,
    real_scores: np.ndarray,
    people: np.ndarray,
    real_auroc: float | None = None,
) -> Estimate:
    """1 - (AUROC lost against real data) / (real data's AUROC - 0.5): 1 keeps all, 0 nothing.

    The interval is DeLong's for two models on the same rows, carried through the ratio.

    Args:
        real_auroc: For the divisor, where it is known from more rows than these.
    """
    ours, real = _placements(truth, scores), _placements(truth, real_scores)
    available = (real_auroc or real[0].mean()) - 0.5
    kept = 1 - (real[0].mean() - ours[0].mean()) / available
    slope = 1 if real_auroc else kept
    error = _error(truth, (ours[0] - slope * real[0], ours[1] - slope * real[1]), people)
    return Estimate.normal(kept, error / available)


def _error(
    truth: np.ndarray, placements: tuple[np.ndarray, np.ndarray], people: np.ndarray
) -> float:
    """Return an AUROC's standard error, clustered by person (Obuchowski, 1997)."""
    influence = np.empty(len(truth))
    influence[truth], influence[~truth] = ((side - side.mean()) / len(side) for side in placements)
    return float(np.sqrt((np.bincount(people, influence) ** 2).sum()))


def _placements(truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each favourable row, and each other, the share of the opposite rows in right order."""
    ranks = rankdata(scores)
    above = (ranks[truth] - rankdata(scores[truth])) / (~truth).sum()
    below = (ranks[~truth] - rankdata(scores[~truth])) / truth.sum()
    return above, 1 - below
