"""Stand-ins for the parents of cut edges (Eq. 4 of the paper)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .bins import Bins
from .encoding import Column
from .errors import InputError
from .fairness import Fairness, Surrogate
from .graph import Edge, require_edges
from .roles import is_favourable
from .structural import StructuralModel, Surrogates
from .values import code_of, typical_values

_TRIAL_ROWS = 2_000


class CutEdges:
    """Edges that are cut, each with the value or the distribution that takes its parent's place."""

    def __init__(
        self, model: StructuralModel, edges: Mapping[Edge, Surrogate], fairness: Fairness | None
    ) -> None:
        self._model, self._fairness = model, fairness
        self._codes: dict[int, dict[int, int | None]] = {}  # None draws from the marginal
        require_edges(model.graph, edges)
        for edge, surrogate in edges.items():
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
        values = typical_values(child)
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
