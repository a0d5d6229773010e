"""The paper's debiasing: the edges to remove (Corollaries 1 to 3), and their stand-ins (Eq. 4)."""

from collections.abc import Mapping, Sequence
from typing import Any

import networkx as nx
import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..generator.batch import Surrogates
from ..generator.structural import StructuralModel
from ..graph import Edge, markov_boundary, require_edges
from ..schema.encoders import Bins, Encoder
from ..schema.roles import code_of, is_favourable
from .request import Fairness, Surrogate

_TRIAL_ROWS = 2_000


def edges_to_cut(graph: nx.DiGraph, fairness: Fairness, alike: Sequence[str] = ()) -> list[Edge]:
    """The edges whose removal leaves no proxy in the target's Markov boundary (Proposition 1).

    A proxy that is a parent or a child loses its edge with the target. One that is a spouse loses
    its edges into the target's remaining children, which is what made it informative. The
    columns in `alike` match a protected one, and count as protected.
    """
    target = fairness.target
    protected = {*fairness.protected, *alike} - {target, *fairness.given}
    boundary = markov_boundary(graph, target)
    proxies = {name for name in boundary if _is_proxy(graph, name, protected, fairness)}
    blanket = {target, *graph.successors(target)} - proxies
    return [
        (parent, child)
        for parent, child in graph.edges
        if (parent in proxies and child in blanket) or (parent == target and child in proxies)
    ]


def _is_proxy(graph: nx.DiGraph, column: str, protected: set[str], fairness: Fairness) -> bool:
    """Whether the column tells of a protected one beyond what the explanatory columns tell."""
    given = set(fairness.given)
    if column in protected:
        return True
    if not fairness.parity or column in given:
        return False
    if fairness.criterion == "directed":
        return bool(protected & nx.ancestors(nx.restricted_view(graph, given, []), column))
    return not nx.is_d_separator(graph, protected, {column}, given)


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
        """Draw the codes that each child sees in place of the parents that it is cut from.

        For one child they all come from one other row, so that they fit together.
        """
        pool, surrogates = self._model.pool, dict[int, dict[int, Tensor]]()
        for child, codes in self._codes.items():
            strangers = torch.randint(len(pool), (n_rows,), generator=random, device=pool.device)
            seen = {at: pool[strangers, at] for parent in codes for at in self._with_parts(parent)}
            surrogates |= dict.fromkeys(self._with_parts(child), seen)
            for parent, code in codes.items():
                if code is not None:
                    seen[parent].fill_(code)
        return surrogates

    def _with_parts(self, column: int) -> list[int]:
        model = self._model
        return [
            column,
            *(model.positions[part] for part in model.schema.parts(model.names[column])),
        ]

    def _code(self, parent: int, child: int, surrogate: Surrogate) -> int | None:
        columns, rows = list(self._model.schema.encoders.values()), self._model.pool[:_TRIAL_ROWS]
        if surrogate.kind == "marginal":
            return None
        if surrogate.kind == "fixed":
            return code_of(columns[parent], surrogate.value)
        sizes = torch.tensor(self._sizes(columns[child], surrogate.value), device=rows.device)

        mechanism = self._model.mechanisms[child]

        def mean_size(code: int) -> float:
            stand_in: dict[int, Tensor] = {parent: torch.full_like(rows[:, 0], code)}
            odds = mechanism.odds_from(mechanism.summed(rows, stand_in))
            return (sizes.float() @ odds / odds.sum(0)).mean().item()

        best = max if surrogate.kind == "max" else min
        return best(self._model.pool[:, parent].unique().tolist(), key=mean_size)

    def _sizes(self, child: Encoder, value: Any) -> np.ndarray:
        """What each of the child's codes counts for, when it is made largest or smallest."""
        values = child.typical_values()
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
