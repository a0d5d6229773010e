"""Adam, without torch's `Optimizer`, whose first use spends seconds on importing a compiler."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    """Adam with decoupled weight decay (Loshchilov and Hutter, 2019).

    Attributes:
        rate: The learning rate, which may be changed between steps.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        rate: float,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        decays: Sequence[float] | None = None,
    ) -> None:
        """`decays` has each parameter's weight decay, by default none."""
        self.rate, self._betas, self._eps = rate, betas, eps
        self._parameters = list(parameters)
        self._decays = decays or [0.0] * len(self._parameters)
        # The meta device, on which tests check that nothing is read back, has no fused kernel.
        self._is_fused = not self._parameters[0].is_meta
        counter = torch.zeros((), device=self._parameters[0].device if self._is_fused else "cpu")
        self._states = [
            (torch.zeros_like(weight), torch.zeros_like(weight), counter.clone())
            for weight in self._parameters
        ]

    def descend(self, loss: Tensor) -> None:
        """Take one step down this loss."""
        for weight in self._parameters:
            weight.grad = None
        loss.backward(inputs=self._parameters)
        with torch.no_grad():
            for weight, decay, state in zip(
                self._parameters, self._decays, self._states, strict=True
            ):
                if weight.grad is None:  # of a generator whose graph has no edges
                    continue
                mean, square, n_steps = state
                adam(
                    [weight],
                    [weight.grad],
                    [mean],
                    [square],
                    [],
                    [n_steps],
                    fused=self._is_fused,
                    decoupled_weight_decay=True,
                    amsgrad=False,
                    beta1=self._betas[0],
                    beta2=self._betas[1],
                    lr=self.rate,
                    weight_decay=decay,
                    eps=self._eps,
                    maximize=False,
                )
