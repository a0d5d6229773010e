"""The family of scores that repair chooses from. None of them sees a protected column."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

_KNOTS = 7  # of each curve: more follow the best score closer, and fit more noise
_MOST_CURVED = 32  # cells; among more, each has too few rows for so many knots


@dataclass(frozen=True)
class Evidence:
    """All that the score may know of a row.

    Attributes:
        logit: logit p(x), shape (rows,).
        membership: The row's expected weight in each cell, shape (cells, rows).
        features: What the simulated learners see of it, but for its protected values, and then any
            that are for the score alone. Shape (rows, features).
    """

    logit: Tensor
    membership: Tensor
    features: Tensor


class Curves:
    """Curves of a logit, one for everyone and two for each cell, mixed by membership."""

    def __init__(self, logit: Tensor, membership: Tensor) -> None:
        n_knots = _KNOTS if len(membership) <= _MOST_CURVED else 3
        self._knots = torch.quantile(logit, torch.linspace(0.01, 0.99, n_knots).to(logit))
        self._scale = membership.square().mean(1, keepdim=True).sqrt() + 1e-6
        self.size = n_knots * (2 * len(membership) + 1)

    def terms(self, logit: Tensor, membership: Tensor) -> Tensor:
        """Shape (rows, size)."""
        return (self._mixes(membership)[:, None] * self.hats(logit)).flatten(0, 1).T

    def __call__(self, logit: Tensor, membership: Tensor, weights: Tensor) -> Tensor:
        """`terms` times the weights, in far less memory."""
        hats = self.hats(logit)
        return (weights.view(-1, len(hats)) @ hats * self._mixes(membership)).sum(0)

    def hats(self, logit: Tensor) -> Tensor:
        lows, widths = self._knots[:-1, None], self._knots.diff()[:, None] + 1e-6
        ramps = F.pad(((logit - lows) / widths).clamp(0, 1), (0, 0, 1, 0), value=1)
        return ramps - F.pad(ramps[1:], (0, 0, 0, 1))

    def _mixes(self, membership: Tensor) -> Tensor:
        shares = (membership / self._scale).clamp(max=5)
        return F.pad(torch.cat([shares, shares.sqrt()]), (0, 0, 1, 0), value=1)


class FairScore:
    """logit + curves + w . features.

    Under constraints on group rates, the best score depends on a row only through its outcome's and
    its group's probabilities, so a few curves suffice. The last term steers the simulated learners.
    """

    def __init__(self, evidence: Evidence) -> None:
        self._curves = Curves(evidence.logit, evidence.membership)
        self.weights = evidence.logit.new_zeros(self._curves.size + evidence.features.shape[1])

    def __call__(self, evidence: Evidence) -> Tensor:
        """The log-odds of the favourable outcome, shape (rows,)."""
        curved, straight = self.weights.tensor_split([self._curves.size])
        curves = self._curves(evidence.logit, evidence.membership, curved)
        return evidence.logit + curves + evidence.features @ straight

    def terms(self, evidence: Evidence) -> Tensor:
        """What the weights multiply, shape (rows, terms)."""
        curves = self._curves.terms(evidence.logit, evidence.membership)
        return torch.cat([curves, evidence.features], dim=1)
