"""The causal generator: X_i = G_i(Pa(X_i), Z_i) (van Breugel et al., 2021, Eq. 2).

Each G_i is a network with one hidden layer and a softmax over the column's codes, and Z_i is the
uniform number that picks a code from it. Mechanisms share no weight, and a weight exists only where
the graph has an edge, so a column cannot respond to anything but its parents.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

import networkx as nx
import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional as F

from ..schema.encoders import Bins, Encoder

_BITS = 1 / math.log(2)  # in a nat
_IMPOSSIBLE = -1e4  # the logit of padding; finite, so that no gradient is NaN

Masks = Sequence[tuple[int, Tensor]]
"""Earlier columns, each with factors of shape (own codes, its codes) that bar some draws."""

_KNOTS = 8
_OWN_SHARE = {"value": 0.6, "range": 0.1}


class Generator(nn.Module):
    """All the mechanisms of one table. Columns are known by position, rows by their codes."""

    edge_parents: Tensor
    edge_starts: Tensor
    first_edges: Tensor
    slots: Tensor
    padding: Tensor
    lineup: Tensor
    places: Tensor

    def __init__(
        self, columns: Sequence[Encoder], graph: nx.DiGraph, width: int, random: torch.Generator
    ) -> None:
        super().__init__()
        index = {column.name: position for position, column in enumerate(columns)}
        self.sizes = [column.size for column in columns]
        self.parents = [sorted(index[p] for p in graph.predecessors(c.name)) for c in columns]
        self.masks: Mapping[int, Masks] = {}
        self.order = [index[n] for n in nx.lexicographical_topological_sort(graph, key=index.get)]

        # Mechanisms line up by size, so that those of like size share one padded matrix product.
        lineup = sorted(range(len(columns)), key=self.sizes.__getitem__)
        edges = [(parent, child) for child in lineup for parent in self.parents[child]]
        self.inputs = Codebook([(columns[p], child) for p, child in edges], width, random, 0.2)
        self.outputs = Codebook([(c, i) for i, c in enumerate(columns)], width, random, 0.02)
        self.hidden_bias = nn.Parameter(torch.zeros(len(columns), width))
        self.output_bias = nn.Parameter(torch.zeros(sum(self.sizes)))

        first_edges = [0, *accumulate(len(self.parents[child]) for child in lineup)]
        self._edges = {c: slice(*first_edges[i : i + 2]) for i, c in enumerate(lineup)}
        self._shapes, slots, padding = [], [], []
        for _, alike in groupby(lineup, lambda c: max(self.sizes[c] - 1, 7).bit_length()):
            children = list(alike)
            size = self.sizes[children[-1]]
            self._shapes.append((len(children), size))
            for child in children:
                spare = size - self.sizes[child]
                slots += [*range(*self.outputs.starts[child : child + 2]), *[0] * spare]
                padding += [False] * self.sizes[child] + [True] * spare

        for name, values in {
            "edge_parents": [parent for parent, _ in edges],
            "edge_starts": self.inputs.starts[:-1],
            "first_edges": first_edges[:-1],
            "slots": slots,
            "lineup": lineup,
            "places": [lineup.index(child) for child in range(len(columns))],
        }.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.long), persistent=False)
        self.register_buffer("padding", torch.tensor(padding), persistent=False)

    @property
    def device(self) -> torch.device:
        return self.hidden_bias.device

    def forward(self, codes: Tensor) -> Tensor:
        """log P(X_i | Pa(X_i)) for all mechanisms at once. Both shapes are (rows, columns)."""
        n_rows, n_edges = len(codes), len(self.edge_parents)
        lookups = codes[:, self.edge_parents] + self.edge_starts
        bags = self.first_edges + n_edges * torch.arange(n_rows, device=self.device)[:, None]
        summed = F.embedding_bag(lookups.flatten(), self.inputs(), bags.flatten(), mode="sum")
        summed = summed.view(n_rows, *self.hidden_bias.shape)
        hidden = (summed + self.hidden_bias[self.lineup]).relu_()

        counts, cells = [n for n, _ in self._shapes], [n * size for n, size in self._shapes]
        weights = self.outputs().index_select(0, self.slots).split(cells)
        biases = self.output_bias[self.slots].masked_fill(self.padding, _IMPOSSIBLE).split(cells)
        observed = codes[:, self.lineup].T.split(counts)
        likelihoods = []
        for units, weight, bias, seen, shape in zip(
            hidden.split(counts, 1), weights, biases, observed, self._shapes, strict=True
        ):
            logits = bias.view(*shape, 1).baddbmm(weight.view(*shape, -1), units.permute(1, 2, 0))
            likelihoods.append(logits.log_softmax(1).gather(1, seen[:, None]).squeeze(1))
        return torch.cat(likelihoods)[self.places].T

    def mechanisms(self) -> list["Mechanism"]:
        """Each column's own network, for running one after another."""
        rows, starts = self.inputs(), self.inputs.starts
        weights, biases = self.outputs().split(self.sizes), self.output_bias.split(self.sizes)
        spans = [self._edges[child] for child in range(len(self.sizes))]
        return [
            Mechanism(
                self.parents[child],
                (self.edge_starts[span] - starts[span.start]).int(),
                rows[starts[span.start] : starts[span.stop]],
                self.hidden_bias[child],
                weights[child],
                biases[child],
                [(other, mask.to(self.device)) for other, mask in self.masks.get(child, ())],
            )
            for child, span in enumerate(spans)
        ]

    def owners(self) -> dict[str, Tensor]:
        """For each parameter, the column whose mechanism each of its rows belongs to."""
        columns = torch.arange(len(self.sizes), device=self.device)
        sizes = torch.tensor(self.sizes, device=self.device)
        return {
            "inputs.weight": self.inputs.owners,
            "outputs.weight": self.outputs.owners,
            "hidden_bias": columns,
            "output_bias": columns.repeat_interleave(sizes, output_size=sum(self.sizes)),
        }


@dataclass(frozen=True)
class Mechanism:
    """One G_i, as views of the generator's weights."""

    parents: list[int]
    starts: Tensor  # where each parent's codes begin in `inputs`
    inputs: Tensor  # (codes of all parents, width)
    hidden_bias: Tensor
    outputs: Tensor  # (own codes, width)
    output_bias: Tensor
    masks: Masks

    def odds(self, codes: Tensor, surrogates: Mapping[int, Tensor] | None = None) -> Tensor:
        """What a code is drawn by: its probability, times a number that is the row's own."""
        # Powers of 2 are twice as quick as those of e. No trained logit comes near the limits.
        bias, weights = self.output_bias[:, None] * _BITS, self.outputs * _BITS
        odds = torch.addmm(bias, weights, self._hidden(codes, surrogates).T)
        odds = odds.clamp_(-60, 100).exp2_()
        if not self.parents:
            odds = odds.repeat(1, len(codes))
        for other, mask in self.masks:
            odds *= mask[:, (surrogates or {}).get(other, codes[:, other])]
        return odds

    def logits(self, codes: Tensor, surrogates: Mapping[int, Tensor] | None = None) -> Tensor:
        """Shape (own codes, rows), given the codes (rows, columns) of the table so far.

        `surrogates` holds codes that stand in for some parents, for this mechanism alone (Eq. 4).
        """
        return self._read_out(self._hidden(codes, surrogates)).expand(-1, len(codes))

    def soft_logits(self, one_hots: Tensor) -> Tensor:
        """The same from the parents' one-hot codes side by side, which gradients can pass."""
        return self._read_out((one_hots @ self.inputs).add_(self.hidden_bias).relu_())

    def _hidden(self, codes: Tensor, surrogates: Mapping[int, Tensor] | None) -> Tensor:
        """Shape (rows, width), with one row for all where there are no parents."""
        if not self.parents:
            return self.hidden_bias.relu()[None]
        seen = codes.new_empty(len(codes), len(self.parents), dtype=torch.int32)
        for at, parent in enumerate(self.parents):
            seen[:, at] = (surrogates or {}).get(parent, codes[:, parent])
        summed = F.embedding_bag(seen.add_(self.starts), self.inputs, mode="sum")
        return summed.add_(self.hidden_bias).relu_()

    def _read_out(self, hidden: Tensor) -> Tensor:
        return torch.addmm(self.output_bias[:, None], self.outputs, hidden.T)


def pick_(probabilities: Tensor, noise: Tensor) -> Tensor:
    """A code for each row, from uniform noise and probabilities of shape (codes, rows).

    The probabilities need not add up to 1. They are overwritten, which keeps the work in the cache.
    """
    bounds = probabilities.cumsum_(0)
    return bounds[:-1].le_(noise * bounds[-1]).sum(0).long()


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
