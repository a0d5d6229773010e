"""Whose favourable rates must agree, and how closely.

Each tolerance trades fairness for AUROC, and a gap's last bit costs most.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ...metrics.overlap import Overlap
from ...schema.roles import MAX_GROUPS, is_favourable, partitions
from ..request import Fairness
from .score import Beliefs

_FEWEST_ROWS = 30  # real ones; a smaller group's rate is mostly noise, which is costly to chase

N_EVEN_CUTOFFS = 12  # more leave less room for a gap between two of them, and take longer
UNCONSTRAINED = 1e3

# Gaps in the favourable rate.
_USUAL = 0.023  # the tolerance, unless the user gives one
_LEAST_GAP = 0.001  # smaller would chase the few rows above a high cutoff
_WIDENING = 0.4  # per quantile away from the gated cutoffs; gradual, as learners smooth the score
_FURTHER, _LINEAR_FURTHER = 0.025, 0.052  # the most that adds; a linear learner is harder to steer
# A gap that a user leaves at the gated cutoffs is naturally wider at others: by this much of it for
# each quantile away from them, and at most by this much.
_GROWTH, _MOST_GROWN = 8.0, 2.0

# In standard errors of a gap: how exactly it is worth closing.
_OF_LARGE, _OF_MINOR, _OF_SMALL, _AT_OTHER_CUTOFFS = 0.35, 1.5, 1.1, 3.0
_LARGE, _MINOR = 0.045, 0.025  # shares of people; a minor group's last bit costs the others much
_JUDGED_ROWS, _JUDGED_SLACK = 200, 0.033  # a group of so many real rows may be judged at 0.05

# Allowances for the learners.
_UNLEARNT, _FEW_ROWS = 0.04, 500  # the share of its correction that a group of so few rows misses
_SWAP, _EARLY_SWAP = 0.008, 0.012  # how far a learner's rate may move with the protected values
_LARGE_TABLE_ROWS = 15_000


class Comparisons:
    """The sets of people whose favourable rates must agree, and each row's weight in them.

    A cell is a group, or those of it who have one outcome. Cells of one block are compared.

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
        self.shares = np.concatenate([block.to_numpy() for block in self._blocks.values()])
        self.blocks = np.repeat(range(len(self._blocks)), [*map(len, self._blocks.values())])
        self._overlaps = {
            name: Overlap(table[fairness.given], labels)
            for name, labels in groups.items()
            if fairness.given and labels.nunique() > 1
        }

    def expected(
        self, beliefs: Beliefs, profile_groups: Mapping[str, np.ndarray], table: pd.DataFrame
    ) -> Tensor:
        """Each row's weight in each cell, as its unprotected columns predict it: (cells, rows)."""
        everyone, favourable = beliefs.profiles, beliefs.favourable
        by_outcome = {None: everyone, True: favourable, False: (everyone - favourable).clamp(min=0)}
        weights = []
        for (name, outcome), shares in self._blocks.items():
            belongs = profile_groups[name] == shares.index.to_numpy()[:, None]
            weight = torch.tensor(belongs).to(everyone) @ by_outcome[outcome]
            if overlap := self._overlaps.get(name):
                at = overlap.groups.get_indexer(shares.index)
                weight *= torch.tensor(overlap.by_group(table)[at]).to(weight)
            weights.append(weight + 1e-9)
        return torch.cat(weights)

    def observed(self, table: pd.DataFrame) -> np.ndarray:
        """Each real row's weight in each cell, by its actual values: (cells, rows)."""
        (groups, truth), weights = self._groups_and_truth(table), []
        for (name, outcome), shares in self._blocks.items():
            weight = groups[name].to_numpy() == shares.index.to_numpy()[:, None]
            if outcome is not None:
                weight &= truth == outcome
            if name in self._overlaps and groups[name].nunique() > 1:
                given = table[self._fairness.given]
                weight = weight * Overlap(given, groups[name])(given, groups[name])
            weights.append(weight)
        return np.concatenate(weights)

    def _groups_and_truth(self, table: pd.DataFrame) -> tuple[dict[str, pd.Series], np.ndarray]:
        fairness = self._fairness
        truth = is_favourable(table[fairness.target], fairness.favourable)
        return partitions(table, fairness.protected, fairness.cuts), truth


@dataclass(frozen=True)
class Tolerances:
    """The gaps that repair may leave between every two cells, as tensors of (cells, cells).

    Attributes:
        aim: The gap at the gated cutoffs, which leaves room for learners' sampling error.
        slack: What is left in any case, since the real rows cannot show a gap more exactly.
        errors: The most that each gap has as a standard error.
        of_rate: The most that a gap may be of the share of people favoured.
        looseness: How far the user's tolerance is above the usual one.
        unlearnt: The share of each cell's correction that flexible learners miss, shape (cells,).
    """

    aim: Tensor
    slack: Tensor
    errors: Tensor
    of_rate: float
    looseness: float
    unlearnt: Tensor

    @classmethod
    def of(
        cls,
        cells: Comparisons,
        tolerance: float | None,
        ratio: float | None,
        n_real: int,
        n_rows: int,
        device: torch.device,
    ) -> "Tolerances":
        """The tolerances for a model of `n_real` real rows, and a table of `n_rows`."""
        asked = _USUAL if tolerance is None else tolerance
        variances = 0.25 / n_real / cells.shares
        errors = np.sqrt(variances[:, None] + variances)
        aim = np.maximum(asked - errors, 0.4 * asked).clip(_LEAST_GAP)
        is_compared = (cells.blocks[:, None] == cells.blocks) & ~np.eye(len(errors), dtype=bool)

        rank = np.arange(len(errors)) - cells.blocks.searchsorted(cells.blocks)
        worth = np.interp(cells.shares, [_MINOR, _LARGE], [_OF_MINOR, _OF_LARGE])
        worth[rank < 2] = _OF_LARGE
        most = _JUDGED_SLACK * min(asked / _USUAL, 1)
        slack = (np.maximum.outer(worth, worth) * errors).clip(max=most).clip(_OF_LARGE * errors)
        # Each small group may stray by its sampling error, so two of them may differ by the sum.
        is_small = (n_real * cells.shares < _JUDGED_ROWS) & (rank > 1)
        stray = _OF_SMALL * np.sqrt(variances)
        slack = np.where(is_small[:, None] | is_small, stray[:, None] + stray, slack)
        slack[~is_compared] = UNCONSTRAINED

        # Trees and networks hold back where they see few rows, as they do of a small group.
        unlearnt = _UNLEARNT * np.sqrt(_FEW_ROWS / n_rows / cells.shares).clip(max=1)
        # Most of what a ratio allows is left for sampling error, unless the user wants it.
        of_rate = (1 - ratio) * (0.2 if asked <= _USUAL else 0.6) if ratio else UNCONSTRAINED
        aims, slacks, spreads, missed = (
            torch.tensor(array, dtype=torch.float32, device=device)
            for array in (aim, slack, errors, unlearnt)
        )
        return cls(aims, slacks, spreads, of_rate, max(asked - _USUAL, 0), missed)

    def at(self, quantiles: Tensor, *, is_linear: bool) -> Tensor:
        """The gap that each two cells may have at each cutoff.

        Shape (cutoffs, cells, cells). The even cutoffs come first, and then the gated ones.
        """
        by_ratio = (self.of_rate * (1 - quantiles)).clamp(min=_LEAST_GAP)[:, None, None]
        slack = self.slack * (by_ratio / (_USUAL / 2)).clamp(max=1)
        distances = (quantiles[:, None] - quantiles[N_EVEN_CUTOFFS:]).abs().amin(1)
        most = _LINEAR_FURTHER if is_linear else _FURTHER
        further = (_WIDENING * distances).clamp(max=most)[:, None, None]
        room = (_AT_OTHER_CUTOFFS * self.errors / _FURTHER).clamp(min=1)
        grown = self.looseness * (_GROWTH * distances).clamp(max=_MOST_GROWN)[:, None, None]
        return self.aim.minimum(by_ratio).maximum(slack) + further * room + grown


def swap_tolerances(shares: np.ndarray, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """How far a learner's rate may move between protected values whose groups have these shares.

    Returns one matrix for a learner that converges, and one for a learner that stops early. On a
    small table the first may lean to one side, so that others lean less to the other.
    """
    lean = np.clip(np.sqrt(_LARGE_TABLE_ROWS / n_rows), 1, 2.75)
    scale = np.sqrt(_FEW_ROWS / n_rows / np.minimum.outer(shares, shares)).clip(1)
    np.fill_diagonal(scale, UNCONSTRAINED)
    return _SWAP * lean * scale, _EARLY_SWAP / lean * scale
