"""One step of sequential quadratic programming, with no read from the device."""

from dataclasses import dataclass

import torch
from torch import Tensor

_ITERATIONS = 60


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

    A limit gives way by `give` times its price, so limits that conflict still yield a step. The
    prices solve a small non-negative least-squares problem, here by ADMM.
    """
    slopes, slope = limits.slopes.double(), slope.double()
    directions = slopes @ reach
    identity = torch.eye(len(slopes), dtype=slopes.dtype, device=slopes.device)
    coupling = directions @ slopes.T + give * identity
    damping = 0.1 * coupling.diagonal()
    inverse, _ = torch.linalg.inv_ex(coupling + damping.diag())
    start, pull = inverse @ (limits.excess - directions @ slope), inverse * damping
    prices = torch.zeros_like(start)
    for _ in range(_ITERATIONS):
        prices = start.addmv(pull, prices.abs()) + prices.clamp(max=0)
    return -(reach @ slope + prices.clamp(0) @ directions).float()


def invert(matrix: Tensor) -> Tensor:
    return torch.linalg.inv_ex(matrix.double())[0]
