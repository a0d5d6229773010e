"""Fit the mechanisms by maximum likelihood, each on its real parents."""

from collections.abc import Callable, Container

import torch
from torch import Tensor

from .network import Generator, pick_
from .training import Training

_RATE = 0.02
_MEMORY_EPOCHS = 5  # weight decay forgets what this many passes over the rows do not confirm
_MAX_ROUNDS = 60
MATCHING_ROWS = 40_000
_MATCHING_CELLS = 20_000_000  # rows times codes, held at once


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
def match_marginals(
    generator: Generator,
    codes: Tensor,
    random: torch.Generator,
    weights: Tensor | None = None,
    finish: Callable[[int, Tensor], None] | None = None,
    unmatched: Container[int] = (),
) -> None:
    """Shift each column's biases until, on generated parents, its shares are the real ones.

    Small errors otherwise add up along the graph. `finish` is called after each column's draw.
    """
    mechanisms = generator.mechanisms()
    noise = torch.rand(len(mechanisms), MATCHING_ROWS, generator=random, device=codes.device)
    drawn = torch.empty_like(noise, dtype=torch.long).T
    for column in generator.order:
        mechanism, size = mechanisms[column], generator.sizes[column]
        real, n_rows = _shares(codes[:, column], size, weights), _MATCHING_CELLS // size
        if column not in unmatched:
            mechanism.output_bias.add_(_factors(mechanism.odds(drawn[:n_rows]), real).log())
        for rows, own_noise in zip(drawn.split(n_rows), noise[column].split(n_rows), strict=True):
            rows[:, column] = pick_(mechanism.odds(rows), own_noise)
        if finish:
            finish(column, drawn)


def _factors(odds: Tensor, shares: Tensor) -> Tensor:
    """For each code's odds, by iterative proportional fitting."""
    odds, factors = odds / odds.sum(0), torch.ones_like(shares)
    for _ in range(12):
        totals = factors @ odds
        made = factors * (odds @ totals.reciprocal()) / len(totals)
        factors *= (shares / made).clamp(0.5, 2)
    return factors


def _shares(codes: Tensor, size: int, weights: Tensor | None = None) -> Tensor:
    weights = torch.ones_like(codes, dtype=torch.float32) if weights is None else weights
    counts = torch.zeros(size, device=codes.device)
    # Each adds in a fixed order on its own kind of device, and in any order on the other.
    if codes.is_cpu:
        counts.index_add_(0, codes, weights)
    else:
        counts.index_put_((codes,), weights, accumulate=True)
    return counts.clamp(weights.min() / 10) / weights.sum()
