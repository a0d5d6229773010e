"""Keep relations and transforms while a batch of rows is drawn, column by column.

Masks bar the codes that a relation rules out. A `Batch` works out each computed or transformed
column as soon as its parents' values are there, so that its children see the result.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
import torch
from pandas.api.extensions import ExtensionArray
from torch import Tensor

from ..schema.constraints import Constraint, Lookup, OneHot, Scales
from ..schema.encoders import Bins, Encoder
from ..schema.expressions import is_set
from ..schema.schema import Schema
from ..schema.transforms import as_numbers, composed
from ..seeds import derive_seed
from .network import Masks

Surrogates = Mapping[int, Mapping[int, Tensor]]
"""By child, then by parent: the codes that the child sees in that parent's place."""

_BARRED = 1e-10  # a trace of its odds, so that a row to which no code is open still gets one
_POINTS = 4  # tried in each range of numbers
_MOST_TRIED = 2_000_000  # pairs of values


class Batch:
    """The values of one batch of rows, each column's made once and only when it is needed.

    Attributes:
        fixed: By position, the codes of the columns that an intervention sets.
    """

    def __init__(
        self,
        schema: Schema,
        seed: int,
        fixed: Mapping[int, Tensor] | None = None,
        numbers: Mapping[str, ExtensionArray] | None = None,
        surrogates: Surrogates | None = None,
    ) -> None:
        """`numbers` has the very values of the `fixed` columns whose codes are ranges."""
        self._schema, self._seed = schema, derive_seed(seed, "decode")
        self.fixed, self.surrogates = fixed or {}, surrogates or {}
        self._positions = {name: at for at, name in enumerate(schema.encoders)}
        self._values = {name: pd.Series(values) for name, values in (numbers or {}).items()}
        unfinished = [*schema.computed, *(transform.name for transform in schema.transforms)]
        self._finished_by = {self._positions[[n, *schema.parts(n)][-1]]: n for n in unfinished}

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
                self._set(name, self._schema.compute(relation, rows), codes)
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
            values, applies = composed(
                self.values(name, codes), transforms, numbers, bins, scale, random
            )
            self._set(name, values, codes)
            parts = {p: np.where(applies, numbers[p], np.nan) for p in self._schema.parts(name)}
        for part, part_values in parts.items():
            if is_set or np.isnan(part_values).any():
                self._set(part, pd.Series(part_values), codes)

    def numbers(self, name: str, codes: Tensor) -> dict[str, np.ndarray]:
        """All that a column's transforms read, as that column sees it."""
        inputs = [
            other for transform in self._schema.transforms_of(name) for other in transform.inputs
        ]
        read = dict.fromkeys([name, *inputs, *self._schema.parts(name)])
        return {
            other: as_numbers(self._seen(other, name, codes), self._schema.scales.get(other))
            for other in read
        }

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


def masks_of(schema: Schema) -> dict[int, Masks]:
    """By column, the codes that its relations leave open, once its parents have theirs."""
    positions, masks = {name: at for at, name in enumerate(schema.encoders)}, defaultdict(list)
    for parent, child, factors in _factors(schema):
        mask = positions[parent], torch.tensor(factors, dtype=torch.float32)
        masks[positions[child]].append(mask)
    return dict(masks)


def _factors(schema: Schema) -> Iterator[tuple[str, str, np.ndarray]]:
    """Parents and children, with factors for the odds: (child's codes, parent's codes)."""
    encoders = schema.encoders
    for part, owner in schema.owners.items():
        if encoders[part].typical_values().hasnans:  # its column's draw says where it is missing
            factors = np.ones((encoders[part].size, encoders[owner].size))
            factors[-1] = _BARRED
            yield owner, part, factors
    for relation in schema.relations:
        if isinstance(relation, OneHot):
            yield from _of_flags(relation, encoders)
        elif len(relation.order) == 2 and not relation.computes:
            parent, child = (encoders[name] for name in relation.order)
            is_open = _open_pairs(relation, parent, child, schema.scales)
            if is_open is not None:
                yield parent.name, child.name, np.where(is_open, 1, _BARRED)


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
