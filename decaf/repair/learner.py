"""The logistic regression that a downstream team would fit, as a function of the labels."""

import torch
from torch import Tensor

from .solver import Linearised, invert

_MAX_LOGIT_STEP = 3.0  # longer is quicker, but overshoots where the curvature is nearly nil
_MAX_PROFILES = 1_000  # more find rarer protected values to swap, and take longer


class LinearLearner:
    """Follows changing labels by Newton's method. Like a real learner, it sees who is protected."""

    def __init__(self, features: Tensor, protected: Tensor, labels: Tensor, ridge: float) -> None:
        """Shapes: (rows, features), (rows, protected features) and (rows,)."""
        self._inputs = torch.cat([torch.ones_like(labels)[:, None], features, protected], dim=1)
        self._profiles = protected[:: len(protected) // _MAX_PROFILES + 1]
        self._ridge = torch.full_like(self._inputs[0], ridge * len(labels))
        self._ridge[0] = 1e-3
        self._weights, self.logits = torch.zeros_like(self._ridge), torch.zeros_like(labels)
        for _ in range(3):
            self.learn(labels)

    def learn(self, labels: Tensor) -> None:
        """Move towards these labels, which are probabilities of the favourable outcome."""
        fitted = self.logits.sigmoid()
        hessian = (self._inputs.T * (fitted * (1 - fitted))) @ self._inputs
        self._inverse_hessian = invert(hessian + self._ridge.diag()).float()
        for _ in range(3):
            gradient = (labels - self.logits.sigmoid()) @ self._inputs - self._ridge * self._weights
            step = self._inverse_hessian @ gradient
            change = self._inputs @ step
            damping = (change.abs().max() / _MAX_LOGIT_STEP).clamp(min=1)
            self._weights, self.logits = (
                self._weights + step / damping,
                self.logits + change / damping,
            )

    def on_labels(self, constraints: Linearised) -> Linearised:
        """Constraints on this learner's logits, with their gradients in the labels instead."""
        in_weights = constraints.through(self._inputs)
        return in_weights.through(self._inverse_hessian).through(self._inputs.T)

    def swap_gaps(self, allowed: float) -> Linearised:
        """How far past `allowed` its favourable rate moves with the protected values."""
        n_protected = self._profiles.shape[1]
        effects = self._profiles @ self._weights[-n_protected:]
        ends = self._profiles[torch.stack([effects.argmax(), effects.argmin()])]
        undecided = (2 * self.logits).sigmoid()
        density = 2 * (undecided * (1 - undecided)).mean()  # of logits at 0, where decisions flip
        contrasts = density * (ends - ends.flip(0))
        constraints = Linearised(contrasts @ self._weights[-n_protected:] - allowed, contrasts)
        return constraints.through(self._inverse_hessian[-n_protected:]).through(self._inputs.T)
