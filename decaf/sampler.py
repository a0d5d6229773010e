"""Make tables from a trained model, changed as a definition or an intervention asks."""

from collections.abc import Container, Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import torch

from .errors import InputError, require_columns
from .fairness.edge_removal import CutEdges, edges_to_cut
from .fairness.request import Fairness, Surrogate
from .generator.structural import StructuralModel
from .graph import Edge
from .repair.target import Repair
from .seeds import derive_seed
from .table.bins import Bins
from .table.roles import code_of
from .table.rules import require_free
from .table.schema import LEAST_ALLOWED

Cuts = Iterable[Edge] | Mapping[Edge, Surrogate]
Mix = Mapping[str, Mapping[Any, float]]

_PART_ROWS = 262_144  # bounds the memory that a large sample needs beside its result
_TRIAL_ROWS = 5_000  # enough to tell that the rules allow too few


class Sampler:
    """One debiased view of a model. Building it does the slow part; sampling is then cheap."""

    def __init__(
        self,
        model: StructuralModel,
        fairness: Fairness | None,
        cut: Cuts,
        n_rows: int,
        real: pd.DataFrame | None = None,
    ) -> None:
        self._model, self._fairness, self._repair = model, fairness, None
        edges = dict(cut) if isinstance(cut, Mapping) else {(a, b): Surrogate() for a, b in cut}
        if fairness:
            fairness.check(model.pool_table)
            require_free(fairness.target, model.schema.rules)
            _require_drawn([fairness.target, *fairness.protected], model.schema.offsets)
        if fairness and fairness.method == "cut":
            hidden = model.schema.with_equivalents(fairness.protected)
            needed = dict.fromkeys(edges_to_cut(model.graph, fairness, hidden), Surrogate())
            edges = needed | dict(fairness.surrogates) | edges
        elif fairness and edges:
            raise InputError("Repair is fitted to the uncut model; use `method='cut'` with `cut`.")
        elif fairness:
            self._repair = Repair(model, fairness, n_rows, real)
        self.reached = self._repair.reached if self._repair else None
        self._cut = CutEdges(model, edges, fairness)
        self.cut_edges = list(edges)
        self._repaired = [fairness.target] if fairness and self._repair else []
        changed = self._repaired or [child for _, child in edges]
        self.changed_columns = model.schema.with_equivalents(changed)

    def sample(self, n_rows: int, seed: int, mix: Mix | None = None) -> pd.DataFrame:
        """`mix` sets columns by intervention, each to some values in given shares."""
        if not isinstance(n_rows, Integral) or n_rows < 1:
            raise InputError(f"Cannot make {n_rows!r} rows; ask for one or more, as an integer.")
        require_columns(mix or {}, self._model.names, "do` or `mix")
        _require_drawn(mix or {}, self._model.schema.computed)
        if set(mix or {}) & set(self._repaired):
            raise InputError("Repair draws the target, so it cannot be set too; drop one of them.")
        if fairness := self._fairness:
            # Were two requests to share their rows, a join would give the biased label back.
            options = [fairness.tolerance, dict(fairness.monotone), [*map(list, fairness.subsets)]]
            asked = [*fairness.protected, *(own for own in options if own not in (None, {}, []))]
            seed = derive_seed(seed, fairness.definition, fairness.target, *asked)
        parts, kept, drawn = [], 0, 0
        while kept < n_rows:
            wanted = min(_PART_ROWS, (n_rows - kept) * (drawn + 1) // (kept + 1))
            parts.append(self._part(wanted, derive_seed(seed, drawn), mix or {})[: n_rows - kept])
            kept, drawn = kept + len(parts[-1]), drawn + wanted
            if drawn >= _TRIAL_ROWS and kept < LEAST_ALLOWED * drawn:
                raise self._model.schema.too_strict()
        return self._model.schema.for_user(pd.concat(parts, ignore_index=True))

    def _part(self, n_rows: int, seed: int, mix: Mix) -> pd.DataFrame:
        """Draw this many primitive rows, and keep those that obey the rules once debiased."""
        model, fixed, numbers = self._model, {}, {}
        for name, shares in mix.items():
            index = model.names.index(name)
            column, choice = model.columns[index], _choose(name, shares, n_rows, seed)
            values = [model.schema.primitive_value(name, value) for value in shares]
            options = np.array([code_of(column, value) for value in values])
            fixed[index] = torch.as_tensor(options[choice], device=model.device)
            if isinstance(column, Bins):  # the very number, not another from its bin
                numbers[name] = pd.Series(values).astype(column.dtype).array[choice]

        surrogates = self._cut.draw(n_rows, model.random(seed, "surrogates"))
        codes = model.draw(n_rows, model.random(seed, "rows"), fixed, surrogates)
        table, fits = model.decode(codes, seed, [*mix, *self.changed_columns], numbers)
        if self._repair:
            table[self._repaired[0]] = self._repair.draw(codes, table, model.random(seed, "target"))
            if len(self.changed_columns) > 1:
                model.schema.follow(table, self._repaired)
        return table[fits & model.schema.allows(table)] if model.schema.rules else table


def _require_drawn(names: Iterable[str], computed: Container[str]) -> None:
    for name in names:
        if name in computed:
            raise InputError(
                f"Column {name!r} is computed from another by a rule; to set it or give it a "
                "role, fit without that rule, or name the role in `fit`."
            )


def _choose(name: str, shares: Mapping[Any, float], n_rows: int, seed: int) -> np.ndarray:
    """Which option each row gets: in the shares asked for, to the row, and in random order."""
    weights = np.array(list(shares.values()), dtype=float)
    if not (weights >= 0).all() or not np.isclose(weights.sum(), 1):
        raise InputError(f"The shares for {name!r} must be at least 0 and add up to 1.")
    ranks = np.random.default_rng(derive_seed(seed, "mix", name)).permutation(n_rows)
    return np.searchsorted(weights.cumsum() / weights.sum(), (ranks + 0.5) / n_rows)
