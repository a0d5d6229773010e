"""The logistic regression that a downstream team would fit, as a function of the labels."""

import torch
from torch import Tensor

_CURVATURE_EVERY = 5
_MAX_LOGIT_STEP = 3.0  # Newton's method overshoots where the curvature is nearly nil


class LinearStudent:
    """Follows changing labels by one Newton step a call, which gradients can pass through.

    Like the real learner, it sees the protected columns and has a ridge penalty of 1 in all.
    """

    def __init__(self, features: Tensor, protected: Tensor, chances: Tensor, n_rows: int) -> None:
        """Shapes: (rows, features), (rows, protected features), (rows,); `n_rows` it would see."""
        self._inputs = torch.cat([torch.ones_like(chances)[:, None], features, protected], dim=1)
        self._profiles = protected[:: len(protected) // 1000 + 1]
        self._ridge = torch.full_like(self._inputs[0], 1 / n_rows)
        self._weights, self._logits = torch.zeros_like(self._ridge), torch.zeros_like(chances)
        self._calls = 0
        for _ in range(12):
            self._measure_curvature()
            self._step(chances)

    def learn(self, chances: Tensor) -> tuple[Tensor, Tensor]:
        """Its logits, and how far its favourable rate moves when the protected values do."""
        self._calls += 1
        if self._calls % _CURVATURE_EVERY == 0:
            self._measure_curvature()
        weights, logits = self._step(chances)
        effects = self._profiles @ weights[-self._profiles.shape[1] :]
        fitted = self._logits.sigmoid()
        return logits, (effects.max() - effects.min()) * (fitted * (1 - fitted)).mean()

    def _step(self, chances: Tensor) -> tuple[Tensor, Tensor]:
        slope = (chances - self._logits.sigmoid()) @ self._inputs / len(chances)
        step = self._inverse_curvature @ (slope - self._ridge * self._weights)
        change = self._inputs @ step
        damping = (change.detach().abs().max() / _MAX_LOGIT_STEP).clamp(min=1)
        weights, logits = self._weights + step / damping, self._logits + change / damping
        self._weights, self._logits = weights.detach(), logits.detach()
        return weights, logits

    def _measure_curvature(self) -> None:
        fitted = self._logits.sigmoid()
        curvature = (self._inputs.T * (fitted * (1 - fitted))) @ self._inputs / len(fitted)
        inverse, _ = torch.linalg.inv_ex((curvature + self._ridge.diag()).double())
        self._inverse_curvature = inverse.float()
