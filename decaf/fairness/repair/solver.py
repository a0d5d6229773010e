"""One step of sequential quadratic programming, with no read from the device.

Raising an error would take such a read, so a step that fails is one of NaNs.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

_ITERATIONS = 16  # fixed, as a test of convergence would wait for the GPU; fewer are less exact


@dataclass(frozen=True)
class Linearised:
    """Constraints c(x) <= 0 at one point: c, shape (m,), and its gradients, shape (m, len(x))."""

    violations: Tensor
    gradients: Tensor

    @classmethod
    def join(cls, parts: list["Linearised"]) -> "Linearised":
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


def invert(matrix: Tensor) -> Tensor:
    inverse, failure = torch.linalg.inv_ex(matrix.double())
    return inverse.where(failure == 0, torch.nan)
