"""How much of the real data's predictive power a synthetic table keeps."""

import numpy as np
from scipy.stats import rankdata

from .estimate import Estimate


def auroc(truth: np.ndarray, scores: np.ndarray) -> float:
    """The chance that a favourable row outscores an unfavourable one; 0.5 is guessing."""
    return float(_placements(truth, scores)[0].mean())


def beats_guessing(truth: np.ndarray, scores: np.ndarray) -> bool:
    """Whether the whole 95% interval of the AUROC lies above 0.5."""
    placements = _placements(truth, scores)
    error = np.sqrt(sum(side.var() / len(side) for side in placements))
    return Estimate.normal(placements[0].mean(), error).low > 0.5


def utility_kept(truth: np.ndarray, scores: np.ndarray, real_scores: np.ndarray) -> Estimate:
    """(AUROC - 0.5) / (real data's AUROC - 0.5): 1 keeps all, 0 keeps nothing.

    The interval is DeLong's for two models on the same rows, carried through the ratio. Where the
    real data is not clearly better than guessing there is nothing to keep: the figure is 0.
    """
    if not beats_guessing(truth, real_scores):
        return Estimate(0.0, 0.0, 0.0)
    ours, real = _placements(truth, scores), _placements(truth, real_scores)
    available = real[0].mean() - 0.5
    kept = (ours[0].mean() - 0.5) / available
    variance = sum((a - kept * b).var() / len(a) for a, b in zip(ours, real, strict=True))
    return Estimate.normal(kept, np.sqrt(variance) / available)


def _placements(truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each favourable row, and each other, the share of the opposite rows in right order."""
    ranks = rankdata(scores)
    above = (ranks[truth] - rankdata(scores[truth])) / (~truth).sum()
    below = (ranks[~truth] - rankdata(scores[~truth])) / truth.sum()
    return above, 1 - below
