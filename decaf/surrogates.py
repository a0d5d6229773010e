"""Stand-ins for the parents of cut edges (Eq. 4 of the paper)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .encoding import Bins, Column
from .errors import InputError
from .fairness import Fairness, Surrogate
from .graph import Edge
from .roles import is_favourable
from .structural import StructuralModel, Surrogates

_TRIAL_ROWS = 2_000


class CutEdges:
    """Edges that are cut, each with the value or the distribution that takes its parent's place."""

    def __init__(
        self, model: StructuralModel, edges: Mapping[Edge, Surrogate], fairness: Fairness | None
    ) -> None:
        self._model, self._fairness = model, fairness
        self._codes: dict[int, dict[int, int | None]] = {}  # None draws from the marginal
        for edge, surrogate in edges.items():
            if not model.graph.has_edge(*edge):
                raise InputError(
                    f"The graph has no edge {edge[0]} -> {edge[1]} to cut; name one that it has."
                )
            parent, child = map(model.names.index, edge)
            self._codes.setdefault(child, {})[parent] = self._code(parent, child, surrogate)

    def draw(self, n_rows: int, random: torch.Generator) -> Surrogates:
        """Marginal stand-ins for one child all come from one stranger, so they fit together."""
        pool, surrogates = self._model.pool, {}
        for child, codes in self._codes.items():
            strangers = torch.randint(len(pool), (n_rows,), generator=random, device=pool.device)
            surrogates[child] = {
                parent: pool[strangers, parent]
                if code is None
                else strangers.new_full((n_rows,), code)
                for parent, code in codes.items()
            }
        return surrogates

    def _code(self, parent: int, child: int, surrogate: Surrogate) -> int | None:
        columns, rows = self._model.columns, self._model.pool[:_TRIAL_ROWS]
        if surrogate.kind == "marginal":
            return None
        if surrogate.kind == "fixed":
            return code_of(columns[parent], surrogate.value)
        sizes = torch.tensor(self._sizes(columns[child], surrogate.value), device=rows.device)

        def mean_size(code: int) -> float:
            stand_in: dict[int, Tensor] = {parent: torch.full_like(rows[:, 0], code)}
            chances = self._model.mechanisms[child].logits(rows, stand_in).softmax(0)
            return (sizes.float() @ chances).mean().item()

        best = max if surrogate.kind == "max" else min
        return best(self._model.pool[:, parent].unique().tolist(), key=mean_size)

    def _sizes(self, child: Column, value: Any) -> np.ndarray:
        """What each of the child's codes counts for, when it is made largest or smallest."""
        values = _typical_values(child)
        if value is None and self._fairness and child.name == self._fairness.target:
            value = self._fairness.favourable
        if value is not None:
            return is_favourable(values, value)
        if not isinstance(child, Bins):
            raise InputError(
                f"Column {child.name!r} is not numeric; give the surrogate the `value` of it that "
                "should become more or less likely."
            )
        return values.astype(float).fillna(values.mean()).to_numpy()


def code_of(column: Column, value: Any) -> int:
    """The code of a value as the user typed it."""
    if isinstance(column, Bins):
        number = pd.to_numeric(value, errors="coerce")
        if column.lows[0] <= number <= column.highs[-1]:
            return int(column.encode(pd.Series([number]))[0])
    elif (matches := is_favourable(_typical_values(column), value)).any():
        return int(matches.argmax())
    raise InputError(f"Column {column.name!r} never has a value like {value!r}; use one it has.")


def _typical_values(column: Column) -> pd.Series:
    return column.decode(np.arange(column.size), np.full(column.size, 0.5))
