"""The numerical parts of repair: a step of quadratic programming, and a simulated learner.

Neither reads from the device. Raising an error would take such a read, so a step that fails is one
of NaNs.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

_ITERATIONS = 16  # fixed, as a test of convergence would wait for the GPU; fewer are less exact

_MAX_LOGIT_STEP = 3.0  # longer is quicker, but overshoots where the curvature is nearly nil
_MAX_SWAPS = 32  # more watch more pairs of groups in each step, which then takes longer
_WIDE, _STALE_FOR = 500, 7  # with more features, one Hessian serves for so many calls
_BLOCK = 128  # columns


@dataclass(frozen=True)
class Linearised:
    """Constraints c(x) <= 0 at one point: c, shape (m,), and its gradients, shape (m, len(x))."""

    violations: Tensor
    gradients: Tensor

    @classmethod
    def join(cls, parts: list["Linearised"]) -> "Linearised":
        """Stack several sets of constraints into one."""
        violations = torch.cat([part.violations for part in parts])
        return cls(violations, torch.cat([part.gradients for part in parts]))

    def through(self, jacobian: Tensor) -> "Linearised":
        """The same constraints in the variables that x depends on, by the chain rule."""
        return Linearised(self.violations, self.gradients @ jacobian)


def constrained_step(
    gradient: Tensor, inverse_hessian: Tensor, constraints: Linearised, softness: float
) -> Tensor:
    """The d that minimises g.d + d.H.d / 2, subject to c + J.d <= softness * multipliers.

    It is solved in the dual. The softness lets constraints that conflict still yield a step.
    """
    jacobian, gradient = constraints.gradients.double(), gradient.double()
    directions = jacobian @ inverse_hessian
    coupling = directions @ jacobian.T
    coupling.diagonal().add_(softness)
    multipliers = _non_negative_solution(coupling, constraints.violations - directions @ gradient)
    return -(inverse_hessian @ gradient + multipliers @ directions).float()


def _non_negative_solution(matrix: Tensor, wanted: Tensor) -> Tensor:
    """The x >= 0 that minimises x . matrix . x / 2 - wanted . x, by an interior-point method."""
    x = 0.01 / matrix.diagonal()
    slack = torch.full_like(x, 0.1)
    for _ in range(_ITERATIONS):
        aim = 0.1 * (x * slack).mean() / x
        factor, failure = torch.linalg.cholesky_ex(matrix + (slack / x).diag())
        factor = factor.where(failure == 0, torch.nan)
        x_step = (wanted - matrix @ x + aim)[:, None].cholesky_solve(factor)[:, 0]
        slack_step = aim - slack - slack / x * x_step
        length = 0.99 / torch.cat([-x_step / x, -slack_step / slack]).max().clamp(min=0.99)
        x, slack = x + length * x_step, slack + length * slack_step
    return x


def gram(inputs: Tensor, weights: Tensor | None = None) -> Tensor:
    """inputs.T @ diag(weights) @ inputs. It is symmetric, so only half of it is worked out."""
    products = inputs.new_empty(inputs.shape[1], inputs.shape[1])
    for start in range(0, len(products), _BLOCK):
        block = slice(start, start + _BLOCK)
        weighted = inputs[:, block] if weights is None else inputs[:, block] * weights[:, None]
        products[block, start:] = part = weighted.T @ inputs[:, start:]
        products[start:, block] = part.T
    return products


def invert(matrix: Tensor) -> Tensor:
    """A matrix's inverse in double precision, or NaNs if it has none."""
    inverse, failure = torch.linalg.inv_ex(matrix.double())
    return inverse.where(failure == 0, torch.nan)


class LinearLearner:
    """The logistic regression that a downstream team would fit, as a function of the labels.

    It follows changing labels by Newton's method. Like a real learner, it sees who is protected.
    """

    def __init__(self, inputs: Tensor, labels: Tensor, ridge: float, products: Tensor) -> None:
        """
        Args:
            inputs: Shape (rows, 1 + features), with ones in the first column.
            labels: Shape (rows,).
            products: `gram(inputs)`, which learners with the same inputs can share.
        """
        self._inputs = inputs
        self._ridge = torch.full_like(inputs[0], ridge * len(labels))
        self._ridge[0] = 1e-3
        self._weights, self.logits = torch.zeros_like(self._ridge), torch.zeros_like(labels)
        self._inverse_hessian = invert(products / 4 + self._ridge.diag()).float()
        self._calls = 0
        for _ in range(3):
            self.learn(labels)

    def learn(self, labels: Tensor) -> None:
        """Move towards these labels, which are probabilities of the favourable outcome."""
        if self._calls and (len(self._ridge) <= _WIDE or self._calls % _STALE_FOR == 2):
            fitted = self.logits.sigmoid()
            hessian = gram(self._inputs, fitted * (1 - fitted))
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
        """Its weights, without the intercept."""
        return self._weights[1:]

    def predict(self, inputs: Tensor) -> Tensor:
        """Its logits for other rows."""
        return inputs @ self.coefficients + self._weights[0]

    def from_logits(self, constraints: Linearised) -> Linearised:
        """Constraints on this learner's logits, with their gradients in the labels instead."""
        in_weights = constraints.through(self._inputs)
        return in_weights.through(self._inverse_hessian).through(self._inputs.T)

    def from_coefficients(self, constraints: Linearised) -> Linearised:
        """Constraints on its coefficients, with their gradients in the labels instead."""
        return constraints.through(self._inverse_hessian[1:]).through(self._inputs.T)

    def swap_gaps(self, profiles: Tensor, allowed: Tensor, cutoffs: Tensor) -> Linearised:
        """How far past `allowed` its favourable rate moves between two sets of protected values.

        That is taken at whichever of the `cutoffs`, in log-odds, has most people near it.
        Shapes: (profiles, features), (profiles, profiles) and (cutoffs,).
        """
        n_profiles = len(profiles)
        undecided = (2 * (self.logits - cutoffs[:, None])).sigmoid()
        density = 2 * (undecided * (1 - undecided)).mean(1).max()
        effects = density * profiles @ self.coefficients
        violations = (effects[:, None] - effects - allowed).flatten()
        worst, at = violations.topk(min(_MAX_SWAPS, n_profiles * (n_profiles - 1)))
        contrasts = density * (profiles[at // n_profiles] - profiles[at % n_profiles])
        return self.from_coefficients(Linearised(worst, contrasts))
