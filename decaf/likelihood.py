"""Fit the mechanisms by maximum likelihood, each on its real parents."""

import torch
from torch import Tensor

from .generator import Generator, pick_
from .training import Training

_RATE = 0.02
_MEMORY_EPOCHS = 5  # weight decay forgets what this many passes over the rows do not confirm
_MAX_ROUNDS = 60
_MATCHING_ROWS = 40_000


def fit_likelihood(training: Training) -> None:
    """Train until the validation rows stop improving."""
    generator, n_rows = training.generator, len(training.rows)
    batch_rows = training.batch_rows or min(max(64, n_rows // 8), max(512, n_rows // 250), 8192)
    weights = [generator.inputs.weight, generator.outputs.weight]
    decay = min(batch_rows / n_rows, 1 / 8) / _RATE / _MEMORY_EPOCHS
    optimiser = torch.optim.AdamW(
        [
            {"params": weights, "weight_decay": decay},
            {"params": [generator.hidden_bias, generator.output_bias], "weight_decay": 0.0},
        ],
        lr=_RATE,
        betas=(0.9, 0.99),
        eps=3e-4,  # large, so that a rare code's faint gradient is not blown up to a full step
        fused=training.can_fuse,
    )
    batches = training.batches(batch_rows)

    def step() -> None:
        loss = -generator(next(batches)).mean(0).sum()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    steps = min(50, max(5, n_rows // batch_rows))
    training.run("likelihood", step, steps=steps, rounds=_MAX_ROUNDS, patience=3)


@torch.no_grad()
def start_at_marginals(generator: Generator, codes: Tensor) -> None:
    """Make the untrained generator draw each column by its real shares."""
    for column, mechanism in enumerate(generator.mechanisms()):
        mechanism.output_bias.copy_(_shares(codes[:, column], generator.sizes[column]).log())


@torch.no_grad()
def match_marginals(generator: Generator, codes: Tensor, random: torch.Generator) -> None:
    """Shift each column's biases until, on generated parents, its shares are the real ones.

    Small errors otherwise add up along the graph.
    """
    mechanisms = generator.mechanisms()
    noise = torch.rand(len(mechanisms), _MATCHING_ROWS, generator=random, device=codes.device)
    drawn = torch.empty_like(noise, dtype=torch.long).T
    for column in generator.order:
        real = _shares(codes[:, column], generator.sizes[column])
        chances = mechanisms[column].logits(drawn).softmax(0)
        factors = torch.ones_like(real)
        for _ in range(8):  # iterative proportional fitting
            made = factors * (chances @ (factors @ chances).reciprocal()) / _MATCHING_ROWS
            factors *= (real / made).clamp(0.5, 2)
        mechanisms[column].output_bias.add_(factors.log())
        drawn[:, column] = pick_(chances.mul_(factors[:, None]), noise[column])


def _shares(codes: Tensor, size: int) -> Tensor:
    counts = torch.zeros(size, device=codes.device)
    counts.index_add_(0, codes, torch.ones_like(codes, dtype=counts.dtype))
    return counts.clamp(0.1) / len(codes)
