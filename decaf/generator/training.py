"""Train the mechanisms: what both objectives share, and the fit by maximum likelihood."""

from collections.abc import Callable, Iterator
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from .network import Generator, running_sums
from .optimiser import Adam

Progress = Callable[[str, int, float], None]
"""Called with a phase, its step, and the best validation loss so far in nats a row."""

_TOLERANCE = 1e-3  # in nats a column: a gain under this is no gain
_MAX_VALIDATION_ROWS = 20_000

_RATE = 0.02
_MEMORY_EPOCHS = 12  # weight decay forgets what this many passes over the rows do not confirm
_MAX_ROUNDS, _PATIENCE = 60, 2


class Training:
    """One generator's training: its rows, and each mechanism's best weights so far.

    Mechanisms overfit at different times, so each keeps its own best checkpoint, by its
    likelihood on validation rows. No phase can therefore leave a mechanism worse than it found it.
    """

    def __init__(
        self,
        generator: Generator,
        codes: Tensor,
        people: np.ndarray,
        random: torch.Generator,
        batch_rows: int | None = None,
        progress: Progress | None = None,
        weights: Tensor | None = None,
    ) -> None:
        """`weights` say how many people each row stands for."""
        self.generator, self.random, self._progress = generator, random, progress
        self.batch_rows = batch_rows
        validation, others = split_by_person(people, random)
        self._validation, self.rows = codes[validation], codes[others]
        self._weights = None if weights is None else (weights[validation], weights[others])
        self._owners = generator.owners()
        self._best_weights = deepcopy(generator.state_dict())
        self._best_losses = self._losses(generator)

    def batches(self, size: int) -> Iterator[Tensor]:
        """Endless batches of real rows, which never leave their device."""
        size = min(size, len(self.rows))
        while True:
            order = torch.randperm(len(self.rows), generator=self.random, device=self.rows.device)
            if self._weights:  # each row as often as its weight says, to within one time
                weights = self._weights[1].double()
                bounds = weights.cumsum(0) if weights.is_cpu else running_sums(weights)
                start = torch.rand(1, generator=self.random, device=order.device)
                places = (order + start).double() * bounds[-1] / len(order)
                order = torch.searchsorted(bounds[:-1], places)
            for first in range(0, len(order) - size + 1, size):
                yield self.rows[order[first : first + size]]

    def run(
        self, phase: str, step: Callable[[], None], *, steps: int, rounds: int, patience: int
    ) -> None:
        """Validate after every round of steps, stop on a plateau, and restore the best weights."""
        average = deepcopy(self.generator).requires_grad_(False)
        history = [self._best_losses.sum().item()]
        for done in range(1, steps * rounds + 1):
            step()
            # An average that leans to recent steps does what a decaying rate would, with no need
            # to know when training will end.
            for mean, weight in zip(average.parameters(), self.generator.parameters(), strict=True):
                mean.lerp_(weight.detach(), min(1, 6 / done))
            if done % steps == 0:
                history.append(self._keep_best(average))
                if self._progress:
                    self._progress(phase, done, history[-1])
                gain = history[-patience - 1] - history[-1] if len(history) > patience else None
                if gain is not None and gain < _TOLERANCE * len(self.generator.sizes):
                    break
        self.generator.load_state_dict(self._best_weights)

    def _keep_best(self, candidate: Generator) -> float:
        losses = self._losses(candidate)
        improved = losses < self._best_losses
        self._best_losses = torch.where(improved, losses, self._best_losses)
        for name, weight in candidate.state_dict().items():
            rows = improved[self._owners[name]].view(-1, *[1] * (weight.dim() - 1))
            self._best_weights[name] = torch.where(rows, weight, self._best_weights[name])
        return self._best_losses.sum().item()

    @torch.no_grad()
    def _losses(self, generator: Generator) -> Tensor:
        chunks = self._validation.split(1024 if self._validation.is_cpu else _MAX_VALIDATION_ROWS)
        losses = -torch.cat([generator(chunk) for chunk in chunks])
        return (
            self._weights[0] @ losses / self._weights[0].sum() if self._weights else losses.mean(0)
        )


def split_by_person(people: np.ndarray, random: torch.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Split rows into validation and training by person, so that memorising people does not pay."""
    numbers = np.unique(people, return_inverse=True)[1]
    n_people = int(numbers.max()) + 1
    turns = np.random.default_rng(random.initial_seed()).permutation(n_people)[numbers]
    order = np.argsort(turns, kind="stable")
    share = max(n_people // 10, min(n_people // 5, 1_000), 1)
    n_rows = min((turns < share).sum(), _MAX_VALIDATION_ROWS)
    return order[:n_rows], order[turns[order] > turns[order[n_rows - 1]]]


def fit_likelihood(training: Training) -> None:
    """Train until the validation rows stop improving."""
    generator, n_rows = training.generator, len(training.rows)
    batch_rows = training.batch_rows or min(max(64, n_rows // 8), max(512, n_rows // 250), 8192)
    weights = [generator.inputs.weight, generator.outputs.weight]
    decay = min(batch_rows / n_rows, 1 / 8) / _RATE / _MEMORY_EPOCHS
    optimiser = Adam(
        [*weights, generator.hidden_bias, generator.output_bias],
        _RATE,
        betas=(0.9, 0.99),
        eps=3e-4,  # large, so that a rare code's faint gradient is not blown up to a full step
        decays=[decay, decay, 0.0, 0.0],
    )
    batches = training.batches(batch_rows)

    def step() -> None:
        optimiser.descend(-generator(next(batches)).mean(0).sum())

    steps = min(50, max(5, n_rows // batch_rows))
    training.run("likelihood", step, steps=steps, rounds=_MAX_ROUNDS, patience=_PATIENCE)
