"""The paper's baselines, with DECAF's encoding, critic and losses: only the generator differs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import networkx as nx
import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from fairrelease.decaf.generator.adversarial import LOSSES, Critic, draw_one_hots
from fairrelease.decaf.generator.optimiser import Adam
from fairrelease.decaf.schema.encoders import Encoder, fit_encoders


@dataclass(frozen=True)
class Settings:
    steps: int = 3_000
    rate: float = 1e-3
    loss: str = "wasserstein"
    blindness: float = 0  # FairGAN's lambda
    width: int = 128
    batch_rows: int = 256

    def hurried(self, quick: bool) -> "Settings":
        return replace(self, steps=24) if quick else self


class Gan:
    """One network that makes a table's columns from noise and from its `given` columns."""

    def __init__(
        self, table: pd.DataFrame, settings: Settings, seed: int, given: Sequence[str] = ()
    ) -> None:
        torch.manual_seed(seed)
        self._settings, columns = settings, fit_encoders(table)
        self._given = [column for column in columns if column.name in given]
        self._made = [column for column in columns if column.name not in given]
        self._sizes, width = [column.size for column in self._made], settings.width
        conditions, real = _one_hots(self._given, table), _one_hots(self._made, table)
        network = nn.Sequential(
            *(nn.Linear(width + conditions.shape[1], width), nn.LayerNorm(width), nn.ReLU()),
            *(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, real.shape[1])),
        )
        network[-1].bias.data = real.mean(0).clamp(1e-6).log()  # as DECAF starts at the marginals
        self._network = self._train(network, conditions, real)

    @torch.no_grad()
    def sample(self, given: pd.DataFrame) -> pd.DataFrame:
        """The given rows, with the made columns beside them."""
        one_hots = self._generate(self._network, _one_hots(self._given, given))
        made = {
            column.name: column.decode(part.argmax(1).numpy(), torch.rand(len(part)).numpy())
            for column, part in zip(self._made, one_hots.split(self._sizes, 1), strict=True)
        }
        return given.reset_index(drop=True).assign(**made)

    def _train(self, network: nn.Module, conditions: Tensor, real: Tensor) -> nn.Module:
        settings, random = self._settings, torch.default_generator
        critic, spy = Critic([*self._given, *self._made], random), Critic(self._made, random)
        critic_loss, generator_loss = LOSSES[settings.loss]
        for_network, for_critic, for_spy = (
            Adam(module.parameters(), settings.rate * haste, (0.0, 0.99))
            for module, haste in [(network, 1), (critic, 2), (spy, 2)]
        )
        average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(1 - 20 / settings.steps))
        for step in range(settings.steps):
            rows = torch.randint(len(real), (settings.batch_rows,))
            given, made = conditions[rows], self._generate(network, conditions[rows])
            true, fake = (critic.features(torch.cat([given, x], 1)) for x in (real[rows], made))
            for_critic.descend(critic_loss(critic, true, fake.detach(), random))
            loss = generator_loss(critic(fake))
            if settings.blindness and step > settings.steps / 2:
                # FairGAN's second phase: a second critic guesses the group from the made columns.
                group, seen = given[:, 0], spy.features(made)
                for_spy.descend(F.binary_cross_entropy_with_logits(spy(seen.detach()), group))
                loss -= settings.blindness * F.binary_cross_entropy_with_logits(spy(seen), group)
            for_network.descend(loss)
            average.update_parameters(network)
        return average

    def _generate(self, network: nn.Module, conditions: Tensor) -> Tensor:
        noise = torch.randn(len(conditions), self._settings.width)
        logits = network(torch.cat([noise, conditions], 1)).T.contiguous().split(self._sizes)
        return torch.cat([draw_one_hots(part, torch.rand(len(noise))) for part in logits]).T


class GanPerColumn:
    """The reproducibility report's variant: each column has a GAN, conditioned on its parents."""

    def __init__(
        self, table: pd.DataFrame, graph: nx.DiGraph, settings: Settings, seed: int
    ) -> None:
        self._table, self._graph, self._settings, self._seed = table, graph, settings, seed
        self._gans: dict[tuple[str, ...], Gan] = {}

    def sample(self, n_rows: int, cut: Sequence[tuple[str, str]] = ()) -> pd.DataFrame:
        """A column that loses a parent gets a new GAN, which never sees that parent."""
        graph, rows = nx.restricted_view(self._graph, [], cut), pd.DataFrame(index=range(n_rows))
        for name in nx.topological_sort(graph):
            family = (*graph.predecessors(name), name)
            if family not in self._gans:
                table = self._table[list(family)]
                self._gans[family] = Gan(table, self._settings, self._seed, given=family[:-1])
            rows = self._gans[family].sample(rows)
        return rows[self._table.columns]


def _one_hots(columns: Sequence[Encoder], table: pd.DataFrame) -> Tensor:
    parts = [np.eye(column.size)[column.encode(table[column.name])] for column in columns]
    return torch.tensor(np.hstack([np.empty((len(table), 0)), *parts]), dtype=torch.float32)
