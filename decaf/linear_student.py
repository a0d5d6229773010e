"""The logistic regression that a downstream team would fit, as a function of the labels."""

import torch
from torch import Tensor

from .quadratic import Limits, invert

_MAX_LOGIT_STEP = 3.0  # Newton's method overshoots where the curvature is nearly nil
_MAX_PROFILES = 1_000


class LinearStudent:
    """Follows changing labels by Newton's method. Like a real learner, it sees who is protected."""

    def __init__(self, features: Tensor, protected: Tensor, chances: Tensor, ridge: float) -> None:
        """Shapes: (rows, features), (rows, protected features) and (rows,)."""
        self._inputs = torch.cat([torch.ones_like(chances)[:, None], features, protected], dim=1)
        self._profiles = protected[:: len(protected) // _MAX_PROFILES + 1]
        self._ridge = torch.full_like(self._inputs[0], ridge * len(chances))
        self._ridge[0] = 1e-3
        self._weights, self.logits = torch.zeros_like(self._ridge), torch.zeros_like(chances)
        for _ in range(3):
            self.learn(chances)

    def learn(self, chances: Tensor) -> None:
        """Move towards these chances of the favourable label."""
        fitted = self.logits.sigmoid()
        curvature = (self._inputs.T * (fitted * (1 - fitted))) @ self._inputs
        self._inverse_curvature = invert(curvature + self._ridge.diag()).float()
        for _ in range(3):
            slope = (chances - self.logits.sigmoid()) @ self._inputs - self._ridge * self._weights
            step = self._inverse_curvature @ slope
            change = self._inputs @ step
            damping = (change.abs().max() / _MAX_LOGIT_STEP).clamp(min=1)
            self._weights, self.logits = (
                self._weights + step / damping,
                self.logits + change / damping,
            )

    def on_labels(self, limits: Limits) -> Limits:
        """Limits with slopes in the student's logits, restated with slopes in the labels."""
        return limits.through(self._inputs).through(self._inverse_curvature).through(self._inputs.T)

    def swap_limits(self, allowed: float) -> Limits:
        """A limit on how far its favourable rate moves with the protected values, either way."""
        n_protected = self._profiles.shape[1]
        effects = self._profiles @ self._weights[-n_protected:]
        ends = self._profiles[torch.stack([effects.argmax(), effects.argmin()])]
        undecided = (2 * self.logits).sigmoid()
        density = 2 * (undecided * (1 - undecided)).mean()  # of logits at 0, where decisions flip
        contrasts = density * (ends - ends.flip(0))
        limits = Limits(contrasts @ self._weights[-n_protected:] - allowed, contrasts)
        return limits.through(self._inverse_curvature[-n_protected:]).through(self._inputs.T)
