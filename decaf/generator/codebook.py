"""Learned vectors for codes, in which neighbouring bins of a number learn from each other."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional as F

from ..schema.encoders import Bins, Encoder

_KNOTS = 8
_OWN_SHARE = {"value": 0.6, "range": 0.1}


class Codebook(nn.Module):
    """One vector for every code of every listed column, stacked as (all codes, width).

    A category's vector is free. A bin's is the sum of a straight line over the bins' ranks, a
    curve through a few knots, and a part of its own, which is damped where the bin is a range.
    """

    terms: Tensor
    shares: Tensor
    bags: Tensor
    owners: Tensor

    def __init__(
        self,
        columns: Sequence[tuple[Encoder, int]],
        width: int,
        random: torch.Generator,
        spread: float,
    ) -> None:
        """Each column comes with the mechanism that owns its vectors."""
        super().__init__()
        self.starts = [0, *accumulate(column.size for column, _ in columns)]
        terms: list[int] = []
        shares: list[float] = []
        bags: list[int] = []
        owners: list[int] = []
        spreads: list[float] = []
        for column, owner in columns:
            basis = _basis(column)
            bags += (len(terms) + basis.indptr[:-1]).tolist()
            terms += (len(owners) + basis.indices).tolist()
            shares += basis.data.tolist()
            owners += [owner] * basis.shape[1]
            n_smooth = basis.shape[1] - column.size  # where there is a curve, bins start on it
            spreads += [0.0 if n_smooth else spread] * column.size + [spread] * n_smooth

        for name, values in {"terms": terms, "bags": bags, "owners": owners}.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.long), persistent=False)
        self.register_buffer("shares", torch.tensor(shares), persistent=False)
        start = torch.randn(len(owners), width, generator=random) * torch.tensor(spreads)[:, None]
        self.weight = nn.Parameter(start)

    def forward(self) -> Tensor:
        return F.embedding_bag(
            self.terms, self.weight, self.bags, mode="sum", per_sample_weights=self.shares
        )


def _basis(column: Encoder) -> sparse.csr_array:
    """How much each code takes from each parameter, shape (codes, parameters)."""
    if not isinstance(column, Bins) or len(column.lows) < 3:
        return sparse.eye_array(column.size, format="csr")
    ranks = np.linspace(0, 1, len(column.lows))[:, None]
    n_knots = min(_KNOTS, len(ranks) // 2 + 1)
    hats = (1 - abs(ranks * (n_knots - 1) - np.arange(n_knots))).clip(0)
    smooth = np.pad(np.hstack([2 * ranks - 1, hats]), ((0, int(column.has_missing)), (0, 0)))
    kinds = np.where(np.equal(column.lows, column.highs), "value", "range")
    own = [_OWN_SHARE[kind] for kind in kinds] + [1] * column.has_missing
    return sparse.csr_array(np.hstack([np.diag(own), smooth]))
