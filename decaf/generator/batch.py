"""Keep relations and transforms while a batch of rows is drawn, column by column.

Masks bar the codes that a relation rules out. A `Batch` works out each computed or transformed
column as soon as its parents' values are there, so that its children see the result.
"""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
import torch
from pandas.api.extensions import ExtensionArray
from torch import Tensor

from ..schema.cells import NEVER
from ..schema.constraints import Constraint, Limits, Lookup, OneHot, Scales
from ..schema.encoders import Bins, Encoder
from ..schema.expressions import is_set
from ..schema.schema import Exceptions, Schema
from ..schema.transforms import as_numbers, composed
from ..seeds import derive_seed
from .network import Mask

Surrogates = Mapping[int, Mapping[int, Tensor]]
"""By child, then by parent: the codes that the child sees in that parent's place."""

_BARRED = 1e-10  # a trace of its odds, so that a row to which no code is open still gets one
_POINTS = 4  # tried in each range of numbers
_MOST_TRIED = 2_000_000  # pairs of values


class Batch:
    """The values of one batch of rows, each column's made once and only when it is needed.

    Attributes:
        fixed: By position, the codes of the columns that an intervention sets.
        evenly: The columns whose codes are dealt out in their very shares, and not left to luck.
        is_stray: Which rows have a number whose parts put it outside the real range.
    """

    def __init__(
        self,
        schema: Schema,
        seed: int,
        fixed: Mapping[int, Tensor] | None = None,
        numbers: Mapping[str, ExtensionArray] | None = None,
        surrogates: Surrogates | None = None,
        evenly: Container[int] = (),
        rebounds: bool = False,
    ) -> None:
        """`numbers` has the very values of the `fixed` columns whose codes are ranges.

        `rebounds` is for rows that cannot simply be dropped. Were those that fall below zero drawn
        again, too few counters would start afresh.
        """
        self._rebounds = rebounds
        self._schema, self._seed = schema, derive_seed(seed, "decode")
        self.fixed, self.surrogates, self.evenly = fixed or {}, surrogates or {}, evenly
        self.is_stray = np.zeros(1, bool)
        self._positions = {name: at for at, name in enumerate(schema.encoders)}
        self._values = {name: pd.Series(values) for name, values in (numbers or {}).items()}
        unfinished = [*schema.computed, *(transform.name for transform in schema.transforms)]
        self._finished_by = {self._positions[[n, *self._split(n)][-1]]: n for n in unfinished}

    def exceptions(self, codes: Tensor) -> Exceptions:
        """Which rows were drawn as the exceptions of each relation that has any."""
        return {
            relation.text: codes[:, self._positions[flag]].cpu().numpy() > 0
            for flag, relation in self._schema.flags.items()
        }

    def values(self, name: str, codes: Tensor) -> pd.Series:
        """A column's primitive values, decoded from its codes the first time they are asked for."""
        if name not in self._values:
            self._values[name] = self._decoded(name, codes[:, self._positions[name]])
        return self._values[name]

    def finish(self, drawn: int, codes: Tensor) -> None:
        """After a draw: if it was a column's last, work out that column, and mend its codes."""
        if drawn not in self._finished_by:
            return
        name = self._finished_by[drawn]
        transforms, is_set = self._schema.transforms_of(name), self._positions[name] in self.fixed
        if relation := self._schema.computed.get(name):
            if not is_set:
                rows = pd.DataFrame(
                    {other: self._seen(other, name, codes) for other in relation.order}
                )
                self._set(name, self._schema.compute(relation, rows, self.exceptions(codes)), codes)
            return
        numbers, random = self.numbers(name, codes), np.random.default_rng([self._seed, drawn])
        if is_set:
            parts = {
                p: inferred
                for transform in transforms
                for p, inferred in transform.infer(numbers).items()
            }
        else:
            bins, scale = self._schema.encoders[name], self._schema.scales.get(name)
            assert isinstance(bins, Bins)
            values, applies, is_stray = composed(
                self.values(name, codes),
                transforms,
                numbers,
                bins,
                scale,
                random,
                rebounds=self._rebounds,
            )
            self._set(name, values, codes)
            self.is_stray = self.is_stray | is_stray
            parts = {p: np.where(applies, numbers[p], np.nan) for p in self._split(name)}
        for part, part_values in parts.items():
            if is_set or np.isnan(part_values).any():
                self._set(part, pd.Series(part_values), codes)

    def numbers(self, name: str, codes: Tensor) -> dict[str, np.ndarray]:
        """All that a column's transforms read, as that column sees it."""
        inputs = [
            other for transform in self._schema.transforms_of(name) for other in transform.inputs
        ]
        read = dict.fromkeys([name, *inputs, *self._split(name)])
        return {
            other: as_numbers(self._seen(other, name, codes), self._schema.scales.get(other))
            for other in read
        }

    def _split(self, name: str) -> list[str]:
        return [part for each in self._schema.transforms_of(name) for part in each.parts]

    def _seen(self, name: str, child: str, codes: Tensor) -> pd.Series:
        stand_in = self.surrogates.get(self._positions[child], {}).get(self._positions[name])
        return (
            self.values(name, codes) if stand_in is None else self._decoded(name, stand_in, child)
        )

    def _decoded(self, name: str, codes: Tensor, *purpose: str) -> pd.Series:
        """Each column has its own stretch of one random stream."""
        at, drawn = self._positions[name], codes.cpu().numpy()
        column, scale = self._schema.encoders[name], self._schema.scales.get(name)
        stream = np.random.PCG64(derive_seed(self._seed, *purpose) if purpose else self._seed)
        n_noisy = len(drawn) if isinstance(column, Bins) else 0
        values = column.decode(
            drawn, np.random.Generator(stream.advance(at * len(drawn))).random(n_noisy)
        )
        return scale.snap(values) if scale and self._schema.is_input(name) else values

    def _set(self, name: str, values: pd.Series, codes: Tensor) -> None:
        at, self._values[name] = self._positions[name], values
        encoded = torch.as_tensor(self._schema.encoders[name].encode(values), device=codes.device)
        codes[:, at] = torch.where(encoded >= 0, encoded, codes[:, at])


def masks_of(schema: Schema) -> dict[int, list[Mask]]:
    """By column, the codes that its relations leave open, once its parents have theirs."""
    positions, masks = {name: at for at, name in enumerate(schema.encoders)}, defaultdict(list)
    flags = {relation.text: positions[flag] for flag, relation in schema.flags.items()}

    def add(parent: str, child: str, factors: np.ndarray, unless: int | None = None) -> None:
        mask = Mask(positions[parent], torch.tensor(factors, dtype=torch.float32), unless)
        masks[positions[child]].append(mask)

    encoders = schema.encoders
    for part, owner in schema.owners.items():
        if encoders[part].typical_values().hasnans:  # its column's draw says where it is missing
            factors = np.ones((encoders[part].size, encoders[owner].size))
            factors[-1] = _BARRED
            add(owner, part, factors)
    for relation in schema.relations:
        if isinstance(relation, OneHot):
            for mask in _of_flags(relation, encoders):
                add(*mask)
        elif len(relation.order) == 2 and not (relation.computes or isinstance(relation, Limits)):
            parent, child = (encoders[name] for name in relation.order)
            is_open = _open_pairs(relation, parent, child, schema.scales)
            if is_open is not None:
                factors = np.where(is_open, 1, _BARRED)
                add(parent.name, child.name, factors, flags.get(relation.text))
    return dict(masks)


class Cellwise(NamedTuple):
    """An edge whose counts are matched cell by cell.

    Attributes:
        parent_cells, child_cells: For each code, its cell.
        factors: To start from, with shape (child's cells, parent's cells).
    """

    parent: int
    child: int
    parent_cells: np.ndarray
    child_cells: np.ndarray
    factors: np.ndarray


def cellwise_edges(schema: Schema, graph: nx.DiGraph, target: str | None) -> Iterator[Cellwise]:
    """Yield the edges of limits, and those from each flag to its column and to the target."""
    positions, encoders = {name: at for at, name in enumerate(schema.encoders)}, schema.encoders
    for limits in (each for each in schema.relations if isinstance(each, Limits)):
        values = [encoders[name].typical_values().rename(name) for name in limits.columns]
        verdicts = limits.table[np.ix_(*map(limits.cells_of, values))]
        if limits.child != limits.columns[0]:
            verdicts = verdicts.T
        verdicts, child_cells = np.unique(verdicts, axis=0, return_inverse=True)
        verdicts, parent_cells = np.unique(verdicts, axis=1, return_inverse=True)
        parent, child = (positions[name] for name in limits.order)
        factors = np.where(verdicts == NEVER, _BARRED, 1)
        yield Cellwise(parent, child, parent_cells, child_cells, factors)
    for flag, relation in schema.flags.items():
        outcomes = [name for name in graph.successors(relation.child) if name == target]
        for name in relation.child, *schema.parts(relation.child), *outcomes:
            if name not in schema.flags:
                cells = np.arange(2), np.arange(encoders[name].size)
                factors = np.ones((encoders[name].size, 2))
                yield Cellwise(positions[flag], positions[name], *cells, factors)


def _of_flags(
    flags: OneHot, encoders: Mapping[str, Encoder]
) -> Iterator[tuple[str, str, np.ndarray]]:
    is_on = {name: is_set(encoders[name].typical_values()).to_numpy() for name in flags.order}
    for parent, child in flags.edges:
        factors = np.where(np.outer(is_on[child], is_on[parent]), _BARRED**2, 1)
        if flags.is_exact and (parent, child) == (flags.order[0], flags.child):
            factors[~is_on[child]] = _BARRED  # the last is set, unless another is
        yield parent, child, factors


def _open_pairs(
    relation: Constraint, parent: Encoder, child: Encoder, scales: Scales
) -> np.ndarray | None:
    """Shape (child's codes, parent's codes), or None if there are too many to try."""
    if isinstance(relation, Lookup):
        values = {relation.key: relation.keys, relation.name: relation.values}
        seen = np.zeros((child.size + 1, parent.size + 1), bool)  # a code of -1 lands in the last
        seen[tuple(c.encode(pd.Series(values[c.name])) for c in (child, parent))] = True
        seen = seen[:-1, :-1]
        return seen | ~seen.any(axis=0) | ~seen.any(axis=1, keepdims=True)
    children, parents = _points(child), _points(parent)
    if len(children) * len(parents) > _MOST_TRIED:
        return None
    at_child, at_parent = np.indices((len(children), len(parents))).reshape(2, -1)
    pairs = {child.name: children.take(at_child), parent.name: parents.take(at_parent)}
    rows = pd.DataFrame({name: tried.reset_index(drop=True) for name, tried in pairs.items()})
    obeys = ~relation.broken(rows, scales)
    by_code = obeys.reshape(child.size, len(children) // child.size, parent.size, -1)
    return by_code.sum(axis=(1, 3)) > 0


def _points(column: Encoder) -> pd.Series:
    spots = np.linspace(0, 1, _POINTS) if isinstance(column, Bins) else np.zeros(1)
    return column.decode(np.arange(column.size).repeat(len(spots)), np.tile(spots, column.size))
