"""Real rows, which say how each group fares under a score.

A generator that was fitted on few rows understates the proxies, so a score that is fair on its rows
is not yet fair on real ones. Real rows correct each group's rate. Gradients still come from the
generated rows, so the solver cannot fit any one real row.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from torch import Tensor

_ROWS_OF_A_GROUP = 8_000  # more give its rate more exactly, and take longer
_WORTH_OF_GENERATED = 100  # in real rows of a group: higher chases less of a small group's luck


@dataclass(frozen=True)
class Anchor:
    """
    Attributes:
        weights: Each row's weight in the population, shape (rows,).
        members: Its weight in each group's rate, shape (groups, rows).
        trust: How far a group's real rate replaces its generated one, shape (groups,).
    """

    weights: Tensor
    members: Tensor
    trust: Tensor

    @classmethod
    def of(cls, weights: Tensor, membership: Tensor) -> "Anchor":
        members = membership * weights
        members /= members.sum(1, keepdim=True) + 1e-12
        sizes = members.sum(1) / (members.square().sum(1) + 1e-12)
        return cls(weights / weights.sum(), members, sizes / (sizes + _WORTH_OF_GENERATED))

    def corrected(self, rates: Tensor, overall: Tensor, chosen: Tensor) -> Tensor:
        """Generated rates, (cutoffs, groups), moved by what real rows show beyond a common shift.

        Args:
            overall: The share of all generated rows that is favoured, shape (cutoffs,).
            chosen: The decisions on the real rows, shape (cutoffs, rows).
        """
        common = chosen @ self.weights - overall
        return rates + self.trust * (chosen @ self.members.T - common[:, None] - rates)


def thinned(groups: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The positions of enough rows of each group, and how many rows each stands for."""
    kept = (_ROWS_OF_A_GROUP / groups.map(groups.value_counts()).to_numpy(float)).clip(max=1)
    rows = np.flatnonzero(np.random.default_rng(0).random(len(groups)) < kept)
    return rows, 1 / kept[rows]
