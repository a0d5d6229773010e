"""The codes that a relation leaves open to a column, once its parents have theirs.

A barred code keeps a trace of its odds, so that a row to which nothing is open still gets one.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import torch

from ..inference.relation import is_count
from ..inference.ways import Way
from ..layout import Layout
from ..schema.bins import Bins
from ..schema.columns import Column
from ..schema.expressions import is_set
from ..schema.roles import typical_values
from ..schema.scales import Scale
from .network import Masks

_BARRED = 1e-10
_POINTS = 4  # tried in each range of numbers
_MOST_TRIED = 2_000_000  # pairs of values


def masks_of(
    layout: Layout, columns: Sequence[Column], scales: Mapping[str, Scale]
) -> dict[int, Masks]:
    by_name, positions = {c.name: c for c in columns}, {c.name: at for at, c in enumerate(columns)}
    masks = defaultdict(list)
    for parent, child, factors in _factors(layout, by_name, scales):
        masks[positions[child]].append(
            (positions[parent], torch.tensor(factors, dtype=torch.float32))
        )
    return dict(masks)


def _factors(
    layout: Layout, columns: Mapping[str, Column], scales: Mapping[str, Scale]
) -> Iterator[tuple[str, str, np.ndarray]]:
    for part, owner in layout.owners.items():
        if columns[part].has_missing:  # the column's own draw says where its parts are missing
            factors = np.ones((columns[part].size, columns[owner].size))
            factors[-1] = _BARRED
            yield owner, part, factors
    for way in layout.ways:
        if is_count(way.text):
            yield from _of_flags(way, columns)
        elif len(way.columns) == 2 and not way.computes:
            parent, child = (columns[name] for name in way.columns)
            is_open = _open_pairs(way, parent, child, layout, scales)
            if is_open is not None:
                yield parent.name, child.name, np.where(is_open, 1, _BARRED)


def _of_flags(way: Way, columns: Mapping[str, Column]) -> Iterator[tuple[str, str, np.ndarray]]:
    is_on = {name: is_set(typical_values(columns[name])).to_numpy() for name in way.columns}
    for parent, child in way.edges:
        factors = np.where(np.outer(is_on[child], is_on[parent]), _BARRED**2, 1)
        if way.text.endswith("== 1") and (parent, child) == (way.columns[0], way.child):
            factors[~is_on[child]] = _BARRED  # the last is set, unless another is
        yield parent, child, factors


def _open_pairs(
    way: Way, parent: Column, child: Column, layout: Layout, scales: Mapping[str, Scale]
) -> np.ndarray | None:
    """Shape (child's codes, parent's codes), or None if there are too many to try."""
    if lookup := layout.lookups.get(way.text):
        values = {lookup.key: lookup.keys, lookup.name: lookup.values}
        seen = np.zeros((child.size + 1, parent.size + 1), bool)  # a code of -1 lands in the last
        seen[tuple(c.encode(pd.Series(values[c.name])) for c in (child, parent))] = True
        seen = seen[:-1, :-1]
        return seen | ~seen.any(axis=0) | ~seen.any(axis=1, keepdims=True)
    children, parents = _points(child), _points(parent)
    if len(children) * len(parents) > _MOST_TRIED:
        return None
    at_child, at_parent = np.indices((len(children), len(parents))).reshape(2, -1)
    pairs = {child.name: children.take(at_child), parent.name: parents.take(at_parent)}
    rows = pd.DataFrame({name: own.reset_index(drop=True) for name, own in pairs.items()})
    obeys = ~layout.broken(way, rows, scales)
    by_code = obeys.reshape(child.size, len(children) // child.size, parent.size, -1)
    return by_code.sum(axis=(1, 3)) > 0


def _points(column: Column) -> pd.Series:
    spots = np.linspace(0, 1, _POINTS) if isinstance(column, Bins) else np.zeros(1)
    return column.decode(np.arange(column.size).repeat(len(spots)), np.tile(spots, column.size))
