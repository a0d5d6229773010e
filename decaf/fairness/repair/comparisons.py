"""The sets of people whose favourable rates must agree, and each row's weight in them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ...metrics.overlap import Overlap
from ...schema.roles import MAX_GROUPS, is_favourable, partitions
from ..request import Fairness
from .posterior import Beliefs

_FEWEST_ROWS = 30  # real ones; a smaller group's rate is mostly luck, and chasing it costs everyone


class Comparisons:
    """A cell is a group, or those of it who have one outcome. Cells of one block are compared.

    Attributes:
        shares: Of all people, by cell. In a block, the largest comes first.
        blocks: Each cell's number of its block.
        left_out: By partition, how many groups have no cell, and their share of the people.
    """

    def __init__(self, table: pd.DataFrame, fairness: Fairness, n_real: int) -> None:
        self._fairness = fairness
        groups, truth = self._groups_and_truth(table)
        self._blocks: dict[tuple[str, bool | None], pd.Series] = {}
        self.left_out: dict[str, tuple[int, float]] = {}
        for name, labels in groups.items():
            is_kept = np.ones(len(labels), bool)
            for outcome in fairness.outcomes or [None]:
                among = labels if outcome is None else labels[truth == outcome]
                shares = among.value_counts() / len(labels)
                n_kept = np.clip((n_real * shares >= _FEWEST_ROWS).sum(), 2, MAX_GROUPS)
                self._blocks[name, outcome] = shares[:n_kept]
                is_kept &= labels.isin(shares.index[:n_kept]).to_numpy()
            if not is_kept.all():
                self.left_out[name] = labels[~is_kept].nunique(), float((~is_kept).mean())
        self.shares = np.concatenate([own.to_numpy() for own in self._blocks.values()])
        self.blocks = np.repeat(range(len(self._blocks)), [*map(len, self._blocks.values())])
        self._overlaps = {
            name: Overlap(table[fairness.given], labels)
            for name, labels in groups.items()
            if fairness.given and labels.nunique() > 1
        }

    def expected(
        self, beliefs: Beliefs, profile_groups: Mapping[str, np.ndarray], table: pd.DataFrame
    ) -> Tensor:
        """Without a look at the rows' protected values or outcomes. Shape (cells, rows)."""
        everyone, favourable = beliefs.profiles, beliefs.favourable
        by_outcome = {None: everyone, True: favourable, False: (everyone - favourable).clamp(min=0)}
        weights = []
        for (name, outcome), shares in self._blocks.items():
            belongs = profile_groups[name] == shares.index.to_numpy()[:, None]
            own = torch.tensor(belongs).to(everyone) @ by_outcome[outcome]
            if overlap := self._overlaps.get(name):
                at = overlap.groups.get_indexer(shares.index)
                own *= torch.tensor(overlap.by_group(table)[at]).to(own)
            weights.append(own + 1e-9)
        return torch.cat(weights)

    def observed(self, table: pd.DataFrame) -> np.ndarray:
        """Of real rows, by their own values. Shape (cells, rows)."""
        (groups, truth), weights = self._groups_and_truth(table), []
        for (name, outcome), shares in self._blocks.items():
            own = groups[name].to_numpy() == shares.index.to_numpy()[:, None]
            if outcome is not None:
                own &= truth == outcome
            if name in self._overlaps and groups[name].nunique() > 1:
                given = table[self._fairness.given]
                own = own * Overlap(given, groups[name])(given, groups[name])
            weights.append(own)
        return np.concatenate(weights)

    def _groups_and_truth(self, table: pd.DataFrame) -> tuple[dict[str, pd.Series], np.ndarray]:
        fairness = self._fairness
        truth = is_favourable(table[fairness.target], fairness.favourable)
        return partitions(table, fairness.protected, fairness.cuts), truth
