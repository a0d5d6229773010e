"""The causal generator: X_i = G_i(Pa(X_i), Z_i) (van Breugel et al., 2021, Eq. 2).

Each G_i is a network with one hidden layer and a softmax over the column's codes, and Z_i is the
uniform number that picks a code from it. Mechanisms share no weight, and a weight exists only where
the graph has an edge, so a column cannot respond to anything but its parents.
"""

import math
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional as F

from ..schema.encoders import Bins, Encoder

_BITS = 1 / math.log(2)  # in a nat
_IMPOSSIBLE = -1e4  # the logit of padding; finite, so that no gradient is NaN


class Mask(NamedTuple):
    """Factors for a column's odds, by an earlier column's code: shape (own codes, its codes).

    Attributes:
        unless: A flag. In the rows that have it set, the mask does not apply.
    """

    column: int
    factors: Tensor
    unless: int | None = None


_KNOTS = 8
_OWN_SHARE = {"value": 0.6, "range": 0.1}


class _Sparse(NamedTuple):
    """A sparse matrix, row by row: the entries' columns, where each row starts, and the entries."""

    columns: Tensor
    starts: Tensor
    values: Tensor | None = None  # None if all are 1

    def times(self, dense: Tensor) -> Tensor:
        return F.embedding_bag(
            self.columns, dense, self.starts, mode="sum", per_sample_weights=self.values
        )


class _SparseProduct(torch.autograd.Function):
    """A sparse matrix times a dense one, whose gradient is a product with the transpose.

    torch's own gradient of `embedding_bag` sorts all entries and takes ten times as long.
    """

    @staticmethod
    def forward(
        ctx: Any, dense: Tensor, matrix: _Sparse, transpose: Callable[[], _Sparse]
    ) -> Tensor:
        ctx.transpose = transpose
        return matrix.times(dense.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.transpose().times(gradient.contiguous()), None, None


class Generator(nn.Module):
    """All the mechanisms of one table. Columns are known by position, rows by their codes."""

    edge_parents: Tensor
    edge_children: Tensor  # as places in the lineup
    edge_ranks: Tensor  # among the edges into that child
    edge_starts: Tensor  # of their vectors in `inputs`
    input_codes: Tensor  # for each of those vectors, its code among all columns' codes
    input_shifts: Tensor  # and the number of its edge, less that of its column
    code_starts: Tensor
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
        self.masks: Mapping[int, Sequence[Mask]] = {}
        self.tables: dict[tuple[int, int], Tensor] = {}  # masks that were fitted, by edge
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

        places, starts = np.argsort(lineup), self.outputs.starts
        for name, values in {
            "edge_parents": [parent for parent, _ in edges],
            "edge_children": [places[child] for _, child in edges],
            "edge_ranks": [self.parents[child].index(parent) for parent, child in edges],
            "input_codes": [code for p, _ in edges for code in range(starts[p], starts[p + 1])],
            "input_shifts": [e - p for e, (p, _) in enumerate(edges) for _ in range(self.sizes[p])],
            "code_starts": starts[:-1],
            "edge_starts": self.inputs.starts[:-1],
            "first_edges": first_edges,
            "slots": slots,
            "lineup": lineup,
            "places": places,
        }.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.long), persistent=False)
        self.register_buffer("padding", torch.tensor(padding), persistent=False)

    @property
    def device(self) -> torch.device:
        """Where its weights are."""
        return self.hidden_bias.device

    def forward(self, codes: Tensor) -> Tensor:
        """log P(X_i | Pa(X_i)) for all mechanisms at once. Both shapes are (rows, columns)."""
        columns = codes.T.contiguous()
        parents = self._parents_seen(columns), partial(self._rows_seeing, columns)
        summed = _SparseProduct.apply(self.inputs(), *parents)
        summed = summed.view(len(columns), len(codes), -1)
        hidden = (summed + self.hidden_bias[self.lineup, None]).relu_()

        counts, cells = [n for n, _ in self._shapes], [n * size for n, size in self._shapes]
        weights = self.outputs().index_select(0, self.slots).split(cells)
        biases = self.output_bias[self.slots].masked_fill(self.padding, _IMPOSSIBLE).split(cells)
        observed = columns[self.lineup].split(counts)
        likelihoods = []
        for units, weight, bias, seen, shape in zip(
            hidden.split(counts), weights, biases, observed, self._shapes, strict=True
        ):
            logits = bias.view(shape)[:, None].baddbmm(units, weight.view(*shape, -1).mT)
            likelihoods.append(logits.log_softmax(2).gather(2, seen[..., None]).squeeze(2))
        return torch.cat(likelihoods)[self.places].T

    def _parents_seen(self, columns: Tensor) -> _Sparse:
        """For each mechanism and row, the input vectors of its parents' codes."""
        n_rows = columns.shape[1]
        rows = torch.arange(n_rows, device=self.device)
        starts = self.first_edges[:-1, None] * n_rows + self.first_edges.diff()[:, None] * rows
        places = starts.index_select(0, self.edge_children).add_(self.edge_ranks[:, None])
        vectors = columns.index_select(0, self.edge_parents).add_(self.edge_starts[:, None])
        ordered = vectors.new_empty(vectors.numel()).scatter_(
            0, places.flatten(), vectors.flatten()
        )
        return _Sparse(ordered, starts.flatten())

    def _rows_seeing(self, columns: Tensor) -> _Sparse:
        """The transpose of that. One sort of a column's rows serves all the edges that leave it."""
        n_rows = columns.shape[1]
        codes, rows = (columns + self.code_starts[:, None]).sort(dim=1, stable=True)
        seeing = rows.index_select(0, self.edge_parents).add_(self.edge_children[:, None] * n_rows)
        every_code = torch.arange(len(self.output_bias), device=self.device)
        firsts = torch.searchsorted(codes.flatten(), every_code).index_select(0, self.input_codes)
        return _Sparse(seeing.flatten(), firsts.add_(self.input_shifts, alpha=n_rows))

    def mechanisms(self) -> list["Mechanism"]:
        """Each column's own network, for running one after another."""
        rows, starts = self.inputs(), self.inputs.starts
        weights, biases = self.outputs().split(self.sizes), self.output_bias.split(self.sizes)
        masks = [[*self.masks.get(child, ())] for child in range(len(self.sizes))]
        for (parent, child), factors in sorted(self.tables.items()):
            masks[child].append(Mask(parent, factors))
        spans = [self._edges[child] for child in range(len(self.sizes))]
        return [
            Mechanism(
                self.parents[child],
                [start - starts[span.start] for start in starts[span]],
                rows[starts[span.start] : starts[span.stop]],
                self.hidden_bias[child],
                weights[child],
                biases[child],
                [mask._replace(factors=mask.factors.to(self.device)) for mask in masks[child]],
            )
            for child, span in enumerate(spans)
        ]

    def add_effects(self, effects: Sequence[np.ndarray], levels: Sequence[np.ndarray]) -> None:
        """Add to each column's log-odds what its parents' codes say of its levels.

        Every level gets a hidden unit, with a bias so high that it is never switched off.

        Args:
            effects: By column, shape (all its parents' codes, its levels).
            levels: By column, each code's level.
        """
        width = max(each.shape[1] for each in effects)
        padded = [np.pad(each, [(0, 0), (0, width - each.shape[1])]) for each in effects]
        highs = [len(self.parents[c]) * abs(each).max(initial=0) for c, each in enumerate(effects)]
        self.inputs.widen(np.concatenate([padded[child] for child in self.lineup.tolist()]))
        self.outputs.widen(np.concatenate(levels)[:, None].clip(max=width - 1) == np.arange(width))
        biases = self.hidden_bias.new_tensor(highs)
        self.hidden_bias.data = torch.cat([self.hidden_bias, biases[:, None].expand(-1, width)], 1)
        self.output_bias.sub_(biases[self.owners()["output_bias"]])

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
    starts: list[int]  # where each parent's codes begin in `inputs`
    inputs: Tensor  # (codes of all parents, width)
    hidden_bias: Tensor
    outputs: Tensor  # (own codes, width)
    output_bias: Tensor
    masks: Sequence[Mask]

    def odds(self, codes: Tensor, surrogates: Mapping[int, Tensor] | None = None) -> Tensor:
        """What a code is drawn by: its probability, times a number that is the row's own.

        Args:
            codes: Of the table so far, shape (rows, columns).
            surrogates: Codes that stand in for some parents, for this mechanism alone (Eq. 4).

        Returns:
            Shape (own codes, rows).
        """
        odds = self.odds_from(self.summed(codes, surrogates))
        if not self.parents:
            odds = odds.repeat(1, len(codes))
        for other, factors, unless in self.masks:
            factors = factors.index_select(1, (surrogates or {}).get(other, codes[:, other]))
            odds *= factors if unless is None else factors.masked_fill_(codes[:, unless] > 0, 1)
            odds /= odds.amax(0).clamp_(min=1e-37)  # or several masks could leave nothing
        return odds

    def summed(
        self,
        codes: Tensor,
        surrogates: Mapping[int, Tensor] | None = None,
        left_out: Container[int] = (),
    ) -> Tensor:
        """The hidden layer's input, shape (rows, width), or one row for all if no parent counts."""
        counted = [at for at, parent in enumerate(self.parents) if parent not in left_out]
        if not counted:
            return self.hidden_bias[None].clone()
        seen = codes.new_empty(len(counted), len(codes), dtype=torch.int32)
        for row, at in zip(seen, counted, strict=True):
            parent = self.parents[at]
            row.copy_((surrogates or {}).get(parent, codes[:, parent])).add_(self.starts[at])
        return F.embedding_bag(seen.T, self.inputs, mode="sum").add_(self.hidden_bias)

    def effect(self, given: Mapping[int, int]) -> Tensor:
        """What these codes, by column, add to the hidden layer's input. Shape (width,)."""
        starts = zip(self.parents, self.starts, strict=True)
        vectors = (
            self.inputs[start + given[parent]] for parent, start in starts if parent in given
        )
        return sum(vectors, torch.zeros_like(self.hidden_bias))

    def odds_from(self, summed: Tensor) -> Tensor:
        """The odds, before any mask, from the hidden layer's input, which is overwritten."""
        # Powers of 2 are twice as quick as those of e. No trained logit comes near the limits.
        bias, weights = self.output_bias[:, None] * _BITS, self.outputs * _BITS
        return torch.addmm(bias, weights, summed.relu_().T).clamp_(-60, 100).exp2_()

    def logits(self, one_hots: Tensor) -> Tensor:
        """Shape (own codes, rows), from the parents' one-hot codes, which gradients can pass."""
        hidden = (one_hots @ self.inputs).add_(self.hidden_bias).relu_()
        return torch.addmm(self.output_bias[:, None], self.outputs, hidden.T)


def pick_(probabilities: Tensor, noise: Tensor) -> Tensor:
    """A code for each row, from uniform noise and probabilities of shape (codes, rows).

    The probabilities need not add up to 1. They are overwritten, which keeps the work in the cache.
    """
    bounds = probabilities.cumsum_(0) if probabilities.is_cpu else running_sums(probabilities)
    return bounds[:-1].le_(noise * bounds[-1]).sum(0).long()


def running_sums(weights: Tensor) -> Tensor:
    """The cumulative sum along the first axis, times a constant for each column, in double.

    It adds whole numbers, since CUDA adds floats in any order, and so gives other bytes each time.
    """
    units = 2**52 / len(weights) / weights.amax(0).double().clamp(min=1e-200)
    return (weights.double() * units).long().cumsum(0).double()


class Codebook(nn.Module):
    """One vector for every code of every listed column, stacked as (all codes, width).

    A category's vector is free. A bin's is the sum of a straight line over the bins' ranks, a
    curve through a few knots, and a part of its own, which is damped where the bin is a range.
    """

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
        distinct = {column.name: column for column, _ in columns}
        by_name = {name: _basis(column) for name, column in distinct.items()}
        bases = [by_name[column.name] for column, _ in columns]
        owners: list[int] = []
        spreads: list[float] = []
        for (column, owner), basis in zip(columns, bases, strict=True):
            owners += [owner] * basis.shape[1]
            n_smooth = basis.shape[1] - column.size  # where there is a curve, bins start on it
            spreads += [0.0 if n_smooth else spread] * column.size + [spread] * n_smooth

        whole = sparse.block_diag(bases) if bases else sparse.coo_array((0, 0))
        self._basis, self._transpose = _SparseBuffer(whole), _SparseBuffer(whole.T)
        self.register_buffer("owners", torch.tensor(owners, dtype=torch.long), persistent=False)
        start = torch.randn(len(owners), width, generator=random) * torch.tensor(spreads)[:, None]
        self.weight = nn.Parameter(start)

    def forward(self) -> Tensor:
        """The vectors, shape (all codes, width)."""
        return _SparseProduct.apply(self.weight, self._basis(), self._transpose)

    def widen(self, entries: np.ndarray) -> None:
        """Append these entries to the vectors, through each code's own part."""
        parameters, starts, shares = self._basis()
        assert shares is not None
        added = self.weight.new_zeros(len(self.weight), entries.shape[1])
        added[parameters[starts]] = added.new_tensor(entries) / shares[starts, None]
        self.weight.data = torch.cat([self.weight, added], dim=1)


class _SparseBuffer(nn.Module):
    """A fixed sparse matrix that moves with its module. Calling it gives the matrix."""

    def __init__(self, matrix: sparse.sparray) -> None:
        super().__init__()
        rows = matrix.tocsr()
        self.register_buffer("columns", torch.tensor(rows.indices).long(), persistent=False)
        self.register_buffer("starts", torch.tensor(rows.indptr[:-1]).long(), persistent=False)
        self.register_buffer("values", torch.tensor(rows.data).float(), persistent=False)

    def forward(self) -> _Sparse:
        return _Sparse(*self.buffers())


def _basis(column: Encoder) -> sparse.csr_array:
    """How much each code takes from each parameter, shape (codes, parameters)."""
    if not isinstance(column, Bins) or len(column.lows) < 3:
        return sparse.eye_array(column.size, format="csr")
    ranks = np.linspace(0, 1, len(column.lows))[:, None]
    n_knots = min(_KNOTS, len(ranks) // 2 + 1)
    hats = (1 - abs(ranks * (n_knots - 1) - np.arange(n_knots))).clip(0)
    smooth = np.pad(np.hstack([2 * ranks - 1, hats]), ((0, int(column.has_missing)), (0, 0)))
    kinds = np.where(np.equal(column.lows, column.highs), "value", "range")
    individual = [_OWN_SHARE[kind] for kind in kinds] + [1] * column.has_missing
    return sparse.csr_array(np.hstack([np.diag(individual), smooth]))
