"""One step of sequential quadratic programming, with no read from the device."""

from dataclasses import dataclass

import torch
from torch import Tensor

_ITERATIONS = 16


@dataclass(frozen=True)
class Limits:
    """Quantities that should be at most 0: values (limits,), and slopes (limits, variables)."""

    excess: Tensor
    slopes: Tensor

    @classmethod
    def join(cls, *parts: "Limits") -> "Limits":
        return cls(torch.cat([p.excess for p in parts]), torch.cat([p.slopes for p in parts]))

    def through(self, jacobian: Tensor) -> "Limits":
        return Limits(self.excess, self.slopes @ jacobian)


def limited_step(slope: Tensor, reach: Tensor, limits: Limits, give: float) -> Tensor:
    """The d that minimises slope . d + d . inverse(reach) . d / 2 within the linearised limits.

    A limit gives way by `give` times its price, so limits that conflict still yield a step.
    """
    slopes, slope = limits.slopes.double(), slope.double()
    directions = slopes @ reach
    coupling = directions @ slopes.T
    coupling.diagonal().add_(give)
    prices = _non_negative_solution(coupling, limits.excess - directions @ slope)
    return -(reach @ slope + prices @ directions).float()


def _non_negative_solution(matrix: Tensor, wanted: Tensor) -> Tensor:
    """The x >= 0 that minimises x . matrix . x / 2 - wanted . x, by an interior-point method."""
    x = 0.01 / matrix.diagonal()
    room = torch.full_like(x, 0.1)
    for _ in range(_ITERATIONS):
        aim = 0.1 * (x * room).mean() / x
        factor, _ = torch.linalg.cholesky_ex(matrix + (room / x).diag())
        x_step = (wanted - matrix @ x + aim)[:, None].cholesky_solve(factor)[:, 0]
        room_step = aim - room - room / x * x_step
        length = 0.99 / torch.cat([-x_step / x, -room_step / room]).max().clamp(min=0.99)
        x, room = x + length * x_step, room + length * room_step
    return x


def invert(matrix: Tensor) -> Tensor:
    return torch.linalg.inv_ex(matrix.double())[0]
