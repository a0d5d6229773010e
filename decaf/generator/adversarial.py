"""The paper's training: the whole generator, run in topological order, against a critic."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..schema.encoders import Bins, Encoder
from .network import Generator, pick_
from .optimiser import Adam
from .training import Training

_BATCH_ROWS = 256
_CRITIC_WIDTH = 128
_GRADIENT_PENALTY = 10.0
_SMOOTHING = 0.1  # without it a minimax critic grows sure, and its gradients say nothing
_CRITIC_RATE = 4e-3
_RATE = 2e-3
_WARM_RATE = 3e-4
_WARM_STEPS = 5  # in a round; after a warm start, the first round without a gain is the last
_MAX_ROUNDS = 40


class Critic(nn.Module):
    """D of Eq. 3. It sees one-hot codes and, so that order counts, each number's rank."""

    ranks: Tensor

    def __init__(self, columns: Sequence[Encoder], random: torch.Generator) -> None:
        super().__init__()
        ranks = torch.block_diag(
            *(torch.linspace(-2, 2, c.size)[:, None] * isinstance(c, Bins) for c in columns)
        )
        self.register_buffer("ranks", ranks)
        widths = [sum(ranks.shape), _CRITIC_WIDTH, _CRITIC_WIDTH, 1]
        self.weights = nn.ParameterList(
            torch.randn(after, before, generator=random) / before**0.5
            for before, after in pairwise(widths)
        )
        self.biases = nn.ParameterList(torch.zeros(width) for width in widths[1:])

    def features(self, one_hots: Tensor) -> Tensor:
        """What the critic sees of one-hot rows: those, and each number's rank."""
        return torch.cat([one_hots, one_hots @ self.ranks], dim=1)

    def forward(self, features: Tensor) -> Tensor:
        """How real each row looks, shape (rows,)."""
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            features = F.linear(F.leaky_relu(features, 0.2) if layer else features, weight, bias)
        return features[:, 0]


def fit_adversarially(training: Training, critic: Critic, loss: str, *, warm: bool) -> None:
    """Alternate critic and generator steps. After a `warm` start they are few and small.

    `loss` is "wasserstein" (WGAN-GP, as in the authors' code) or "minimax" (Eq. 3).
    """
    generator, random = training.generator, training.random
    critic_loss, generator_loss = LOSSES[loss]
    critic_optimiser, generator_optimiser = (
        Adam(module.parameters(), rate, (0.0, 0.99))
        for module, rate in [(critic, _CRITIC_RATE), (generator, _WARM_RATE if warm else _RATE)]
    )
    batches = training.batches(training.batch_rows or _BATCH_ROWS)
    starts = torch.tensor(generator.outputs.starts[:-1], device=generator.device)

    def step() -> None:
        codes = next(batches)
        one_hots = torch.zeros(len(codes), sum(generator.sizes), device=codes.device)
        real = critic.features(one_hots.scatter_(1, codes + starts, 1))
        fake = critic.features(generate_one_hots(generator, len(codes), random))
        critic_optimiser.descend(critic_loss(critic, real, fake.detach(), random))
        generator_optimiser.descend(generator_loss(critic(fake)))

    if warm:
        training.run("adversarial", step, steps=_WARM_STEPS, rounds=_MAX_ROUNDS, patience=1)
    else:
        training.run("adversarial", step, steps=100, rounds=_MAX_ROUNDS, patience=8)


def generate_one_hots(generator: Generator, n_rows: int, random: torch.Generator) -> Tensor:
    """Whole generated rows, one-hot, through which gradients pass."""
    mechanisms = generator.mechanisms()
    noise = torch.rand(len(mechanisms), n_rows, generator=random, device=generator.device)
    made: dict[int, Tensor] = {}
    for column in generator.order:
        mechanism = mechanisms[column]
        parents = [noise.new_empty(n_rows, 0), *(made[parent] for parent in mechanism.parents)]
        logits = mechanism.logits(torch.cat(parents, dim=1))
        made[column] = draw_one_hots(logits, noise[column]).T
    return torch.cat([made[column] for column in sorted(made)], dim=1)


def draw_one_hots(logits: Tensor, noise: Tensor) -> Tensor:
    """Draw one-hot codes, (codes, rows), with the second-order gradient of Liu et al. (2023)."""
    probabilities = logits.softmax(0)
    codes = pick_(probabilities.detach().clone(), noise)
    drawn = torch.zeros_like(probabilities).scatter_(0, codes[None], 1)
    halfway = ((drawn + probabilities.detach()) / 2).clamp(1e-12).log() + (logits - logits.detach())
    gradient = 2 * halfway.softmax(0) - probabilities / 2
    return drawn + (gradient - gradient.detach())


def _steepness(critic: Critic, real: Tensor, fake: Tensor, random: torch.Generator) -> Tensor:
    """The length of the critic's gradient somewhere between each real and fake row."""
    blend = torch.rand(len(real), 1, generator=random, device=real.device)
    between = real.lerp(fake, blend).requires_grad_()
    (gradient,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    return gradient.norm(dim=1)


def _wasserstein(critic: Critic, real: Tensor, fake: Tensor, random: torch.Generator) -> Tensor:
    penalty = (_steepness(critic, real, fake, random) - 1).relu().square().mean()
    return critic(fake).mean() - critic(real).mean() + _GRADIENT_PENALTY * penalty


def _minimax(critic: Critic, real: Tensor, fake: Tensor, random: torch.Generator) -> Tensor:
    penalty = _steepness(critic, real, fake, random).square().mean()
    return (F.softplus(-critic(real)) + F.softplus(critic(fake))).mean() + _SMOOTHING * penalty


LOSSES = {
    "wasserstein": (_wasserstein, lambda realness: -realness.mean()),
    "minimax": (_minimax, lambda realness: -F.softplus(realness).mean()),
}
