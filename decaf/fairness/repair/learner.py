"""The logistic regression that a downstream team would fit, as a function of the labels."""

import torch
from torch import Tensor

from .solver import Linearised, invert

_MAX_LOGIT_STEP = 3.0  # longer is quicker, but overshoots where the curvature is nearly nil
_MAX_SWAPS = 32  # more watch more pairs of groups in each step, which then takes longer
_WIDE, _STALE_FOR = 500, 7  # with more features, one Hessian serves for so many calls


class LinearLearner:
    """Follows changing labels by Newton's method. Like a real learner, it sees who is protected."""

    def __init__(self, inputs: Tensor, labels: Tensor, ridge: float) -> None:
        """Shapes: (rows, features) and (rows,)."""
        self._inputs = torch.cat([torch.ones_like(labels)[:, None], inputs], dim=1)
        self._ridge = torch.full_like(self._inputs[0], ridge * len(labels))
        self._ridge[0] = 1e-3
        self._weights, self.logits = torch.zeros_like(self._ridge), torch.zeros_like(labels)
        self._calls = 0
        for _ in range(3):
            self.learn(labels)

    def learn(self, labels: Tensor) -> None:
        """Move towards these labels, which are probabilities of the favourable outcome."""
        if len(self._ridge) <= _WIDE or not self._calls or self._calls % _STALE_FOR == 2:
            fitted = self.logits.sigmoid()
            hessian = (self._inputs.T * (fitted * (1 - fitted))) @ self._inputs
            self._inverse_hessian = invert(hessian + self._ridge.diag()).float()
        self._calls += 1
        for _ in range(3):
            gradient = (labels - self.logits.sigmoid()) @ self._inputs - self._ridge * self._weights
            step = self._inverse_hessian @ gradient
            change = self._inputs @ step
            damping = (change.abs().max() / _MAX_LOGIT_STEP).clamp(min=1)
            self._weights, self.logits = (
                self._weights + step / damping,
                self.logits + change / damping,
            )

    @property
    def coefficients(self) -> Tensor:
        return self._weights[1:]

    def predict(self, inputs: Tensor) -> Tensor:
        """Its logits for other rows."""
        return inputs @ self.coefficients + self._weights[0]

    def from_logits(self, constraints: Linearised) -> Linearised:
        """Constraints on this learner's logits, with their gradients in the labels instead."""
        in_weights = constraints.through(self._inputs)
        return in_weights.through(self._inverse_hessian).through(self._inputs.T)

    def from_coefficients(self, constraints: Linearised) -> Linearised:
        """The same for constraints on its coefficients."""
        return constraints.through(self._inverse_hessian[1:]).through(self._inputs.T)

    def swap_gaps(self, profiles: Tensor, allowed: Tensor) -> Linearised:
        """How far past `allowed` its favourable rate moves between two sets of protected values.

        Shapes: (profiles, features) and (profiles, profiles).
        """
        n_profiles = len(profiles)
        undecided = (2 * self.logits).sigmoid()
        density = 2 * (undecided * (1 - undecided)).mean()  # of logits at 0, where decisions flip
        effects = density * profiles @ self.coefficients
        violations = (effects[:, None] - effects - allowed).flatten()
        worst, at = violations.topk(min(_MAX_SWAPS, n_profiles * (n_profiles - 1)))
        contrasts = density * (profiles[at // n_profiles] - profiles[at % n_profiles])
        return self.from_coefficients(Linearised(worst, contrasts))
