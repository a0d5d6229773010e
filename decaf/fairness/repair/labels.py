"""Draw the repaired target: first whether each row is favoured, and then a value on that side."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ...errors import InputError
from ...generator.network import pick_
from ...schema.encoders import Encoder
from ...schema.roles import is_favourable
from ..request import Fairness

_MAX_BALANCED_CELLS = 10_000_000  # a larger table is nearly balanced, and takes long to mend
_MAX_BALANCED_FEATURES = 500
_ROUNDS = 200

_GRID = 64  # points tried in a numeric target's bin: more place its threshold more exactly
_BANDS = 40  # of the score: more let amounts follow it more finely
_RAKING_ROUNDS = 20


def draw_labels(
    probabilities: np.ndarray, groups: np.ndarray, features: np.ndarray, start: float
) -> np.ndarray:
    """Draw which rows are favoured, given each one's probability.

    Independent coin flips would leave chance patterns that a learner picks up. So this samples
    systematically along the score within every group, and then balances each group's labels over
    the features.
    """
    order = np.lexsort([probabilities, groups])
    drawn = np.empty(len(probabilities), dtype=bool)
    drawn[order] = np.diff(np.floor(probabilities[order].cumsum() + start), prepend=0) > 0
    if features.size <= _MAX_BALANCED_CELLS and features.shape[1] <= _MAX_BALANCED_FEATURES:
        for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
            drawn[rows] = _balanced(drawn[rows], probabilities[rows], features[rows].astype(float))
    return drawn


def _balanced(drawn: np.ndarray, probabilities: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Swap neighbours' labels, until the favoured rows' features add up as expected."""
    pairs = np.arange(len(drawn) // 2 * 2).reshape(-1, 2)
    pairs = pairs[drawn[pairs[:, 0]] != drawn[pairs[:, 1]]]
    variance = (features.T * (probabilities * (1 - probabilities))) @ features
    whitened = features @ np.linalg.inv(np.linalg.cholesky(variance + np.eye(len(variance)))).T
    imbalance = (drawn - probabilities) @ whitened
    first, second = pairs.T
    changes = np.where(drawn[first], 1, -1)[:, None] * (whitened[second] - whitened[first])
    sizes = (changes**2).sum(axis=1)
    for _ in range(_ROUNDS if len(pairs) else 0):
        costs = 2 * changes @ imbalance + sizes
        if costs[best := costs.argmin()] >= 0:
            break
        imbalance += changes[best]
        changes[best] *= -1
        drawn[pairs[best]] ^= True
    return drawn


class TargetSides:
    """Which of the target's values are favourable. A bin of numbers can straddle the threshold."""

    def __init__(self, column: Encoder, fairness: Fairness, device: torch.device) -> None:
        codes, noise = np.mgrid[: column.size, :_GRID].reshape(2, -1)
        values = column.decode(codes, noise / (_GRID - 1))
        self._column = column
        self._grid = is_favourable(values, fairness.favourable).reshape(-1, _GRID)
        if self._grid.all():
            raise InputError(f"Every {fairness.target!r} is favourable; narrow `favourable`.")
        self.favourable = torch.tensor(self._grid.mean(axis=1), dtype=torch.float32, device=device)
        self.shares = torch.stack([1 - self.favourable, self.favourable])  # (sides, codes)

    def draw(
        self, favoured: np.ndarray, weights: Tensor, within: Tensor, spread: Tensor
    ) -> pd.Series:
        """Draw a value of the target for each row, on its favoured or unfavoured side.

        `weights` of the codes have shape (codes, rows). The last two are uniform noise.
        """
        side = favoured.astype(int)
        on_side = self.shares[torch.as_tensor(side, device=weights.device)].T
        drawn = pick_((weights + 1e-12) * on_side, within).cpu().numpy()
        sides = np.stack([~self._grid, self._grid])
        first, last = sides.argmax(axis=2), _GRID - 1 - sides[..., ::-1].argmax(axis=2)
        low, high = (end[side, drawn] / (_GRID - 1) for end in (first, last))
        return self._column.decode(drawn, low + (high - low) * spread.cpu().numpy())


class Amounts:
    """Amounts that depend on a row only through its fair score.

    Whatever a regressor learns of them, be it their mean, logarithm or median, then ranks people
    as that score does. A row gets the amounts of those who had its rank before repair.
    """

    def __init__(self, sides: TargetSides, targets: Tensor, before: Tensor, after: Tensor) -> None:
        """For generated rows: their probabilities of the target's codes, and their two logits."""
        edges = torch.linspace(0, 1, _BANDS + 1)[1:-1].to(before)
        self._edges = after.quantile(edges)
        in_band = torch.eye(_BANDS).to(before)
        old, new = (
            in_band[torch.bucketize(before, before.quantile(edges))],
            in_band[self._bands(after)],
        )
        known = (targets @ old).T + 1e-6 * targets.mean(1)  # (bands, codes)
        mass = known * sides.shares[:, None]  # (sides, bands, codes)
        by_code = mass.sum(1, keepdim=True)
        by_band = (torch.stack([(-after).sigmoid(), after.sigmoid()]) @ new)[:, :, None]
        # Repair moves people between the sides, and each side should keep its mix of amounts.
        for _ in range(_RAKING_ROUNDS):
            mass = mass * by_band / (mass.sum(2, keepdim=True) + 1e-12)
            mass = mass * by_code / (mass.sum(1, keepdim=True) + 1e-12)
        self._weights = mass / (sides.shares[:, None] + 1e-12)

    def weights(self, favoured: np.ndarray, logits: Tensor) -> Tensor:
        """The odds of the target's codes, given each row's side and score: (codes, rows)."""
        side = torch.as_tensor(favoured.astype(int), device=logits.device)
        return self._weights[side, self._bands(logits)].T

    def _bands(self, logits: Tensor) -> Tensor:
        return torch.bucketize(logits, self._edges)
