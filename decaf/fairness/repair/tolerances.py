"""Whose favourable rates must agree, and how closely.

Each tolerance trades fairness for AUROC, and a gap's last bit costs most.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtri
from torch import Tensor

from ...metrics.gaps import Groups
from ...metrics.overlap import Overlap
from ...schema.roles import MAX_GROUPS, is_favourable
from ...schema.rows import RealRows
from ..attributes import Attribute, Grouping, groupings
from ..request import Fairness
from .score import Beliefs, Posterior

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
_UNLEARNT, _SOME_ROWS = 0.08, 4_000  # the share of its correction that a group of so many misses
_FEW_ROWS = 500  # of a group, on which a learner leans to one side by chance
_SWAP, _EARLY_SWAP = 0.008, 0.012  # how far a learner's rate may move with the protected values
_LARGE_TABLE_ROWS = 15_000


@dataclass(frozen=True)
class _Block:
    """Cells that are compared with each other: a grouping's groups, or those with one outcome."""

    grouping: Grouping
    outcome: bool | None
    shares: pd.Series  # of all generated people, by group, with the largest first
    sizes: pd.Series  # how many real rows of equal weight would tell as much of each
    overlap: Overlap | None


class Comparisons:
    """The sets of people whose favourable rates must agree, and each row's weight in them.

    A cell is a group, or those of it who have one outcome. Cells of one block are compared.

    Attributes:
        shares: Of all people, by cell. In a block, the largest comes first.
        sizes: The real rows that each cell's rate rests on. A group's weight is no part of that.
        blocks: Each cell's number of its block.
        left_out: By grouping, how many groups have no cell, and their share of the people.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        fairness: Fairness,
        attributes: Sequence[Attribute],
        real: RealRows,
        scale: float = 1,
    ) -> None:
        """`table` has generated rows. Each `real` one counts as `scale` rows of evidence."""
        self._fairness, self._scale, self._blocks = fairness, scale, list[_Block]()
        self.left_out: dict[str, tuple[int, float]] = {}
        for plain in groupings(attributes):
            is_kept = self._add(plain, table, real)
            if pooled := plain.pooled(self._sizes(plain.groups(real.table), real)):
                is_kept |= self._add(pooled, table, real)
            if not is_kept.all():
                n_groups = plain.groups(table)[~is_kept].nunique()
                self.left_out[plain.name] = n_groups, float((~is_kept).mean())
        self.shares = np.concatenate([block.shares for block in self._blocks])
        self.sizes = np.concatenate([block.sizes for block in self._blocks])
        self.blocks = np.repeat(range(len(self._blocks)), [len(b.shares) for b in self._blocks])

    def expected(self, beliefs: Beliefs, posterior: Posterior, table: pd.DataFrame) -> Tensor:
        """Each row's weight in each cell, as its unprotected columns predict it: (cells, rows)."""
        everyone, favourable = beliefs.profiles, beliefs.favourable
        by_outcome = {None: everyone, True: favourable, False: (everyone - favourable).clamp(min=0)}
        weights = []
        for block in self._blocks:
            groups = block.shares.index
            weight = posterior.belongs_to(block.grouping, groups) @ by_outcome[block.outcome]
            if overlap := block.overlap:
                at = overlap.groups.get_indexer(groups)
                weight *= torch.tensor(overlap.by_group(table)[at]).to(weight)
            weights.append(weight + 1e-9)
        return torch.cat(weights)

    def observed(self, real: RealRows) -> np.ndarray:
        """Each real row's weight in each cell, by its actual values: (cells, rows)."""
        table, weights = real.table, []
        for block in self._blocks:
            groups = block.grouping.groups(table)
            cells = self._among(groups, table, block.outcome).to_numpy()
            weight = cells == block.shares.index.to_numpy()[:, None]
            if block.overlap and groups.nunique() > 1:
                given = table[self._fairness.given]
                weight = weight * Overlap(given, groups, real.weights)(given, groups)
            weights.append(weight)
        return np.concatenate(weights)

    def _add(self, grouping: Grouping, table: pd.DataFrame, real: RealRows) -> np.ndarray:
        """Add a grouping's blocks, and return which generated rows are in a cell of each."""
        groups, real_groups = grouping.groups(table), grouping.groups(real.table)
        given, is_kept = self._fairness.given, np.ones(len(table), bool)
        overlap = Overlap(table[given], groups) if given and groups.nunique() > 1 else None
        for outcome in self._fairness.outcomes or [None]:
            shares = self._among(groups, table, outcome).value_counts() / len(table)
            sizes = self._sizes(self._among(real_groups, real.table, outcome), real)
            sizes = sizes.reindex(shares.index, fill_value=1)
            kept = shares.index[(sizes >= _FEWEST_ROWS) | (np.arange(len(sizes)) < 2)][:MAX_GROUPS]
            self._blocks.append(_Block(grouping, outcome, shares[kept], sizes[kept], overlap))
            is_kept &= groups.isin(kept).to_numpy()
        return is_kept

    def _among(self, groups: pd.Series, table: pd.DataFrame, outcome: bool | None) -> pd.Series:
        """Blank the group of whoever lacks an outcome, if one is asked for."""
        if outcome is None:
            return groups
        fairness = self._fairness
        return groups.where(is_favourable(table[fairness.target], fairness.favourable) == outcome)

    def _sizes(self, groups: pd.Series, real: RealRows) -> pd.Series:
        """By group, how many strangers of equal weight would tell as much as its rows."""
        found = Groups(groups, real.people, real.weights)
        return pd.Series(self._scale * found.least_size, found.names)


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
        n_rows: int,
        n_populations: int,
        device: torch.device,
    ) -> "Tolerances":
        """The tolerances for a table of `n_rows`, with every cell once in each population."""
        asked = _USUAL if tolerance is None else tolerance
        variances = 0.25 / cells.sizes
        errors = np.sqrt(variances[:, None] + variances)
        aim = np.maximum(asked - errors, 0.4 * asked).clip(_LEAST_GAP)
        is_compared = (cells.blocks[:, None] == cells.blocks) & ~np.eye(len(errors), dtype=bool)

        rank = np.arange(len(errors)) - cells.blocks.searchsorted(cells.blocks)
        worth = np.interp(cells.shares, [_MINOR, _LARGE], [_OF_MINOR, _OF_LARGE])
        worth[rank < 2] = _OF_LARGE
        most = _JUDGED_SLACK * min(asked / _USUAL, 1)
        slack = (np.maximum.outer(worth, worth) * errors).clip(max=most).clip(_OF_LARGE * errors)
        # Each small group may stray by its sampling error, so two of them may differ by the sum.
        is_small = (cells.sizes < _JUDGED_ROWS) & (rank > 1)
        # Among many, some stray further by chance alone.
        n_small = np.bincount(cells.blocks, is_small)[cells.blocks]
        stray = ndtri(n_small / (n_small + 1)).clip(_OF_SMALL) * np.sqrt(variances)
        slack = np.where(is_small[:, None] | is_small, stray[:, None] + stray, slack)
        slack[~is_compared] = UNCONSTRAINED

        # Trees and networks hold back where they see few rows, as they do of a small group.
        unlearnt = _UNLEARNT * np.sqrt(_SOME_ROWS / n_rows / cells.shares).clip(max=1)
        # Most of what a ratio allows is left for sampling error, unless the user wants it.
        of_rate = (1 - ratio) * (0.2 if asked <= _USUAL else 0.6) if ratio else UNCONSTRAINED
        each = np.tile(np.arange(len(errors)), n_populations)
        aim, slack, errors = (array[np.ix_(each, each)] for array in (aim, slack, errors))
        population = np.arange(len(each)) // len(cells.sizes)
        slack[population[:, None] != population] = UNCONSTRAINED
        aims, slacks, spreads, missed = (
            torch.tensor(array, dtype=torch.float32, device=device)
            for array in (aim, slack, errors, unlearnt[each])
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
