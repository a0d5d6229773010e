"""Make tables from a trained model: plain, debiased, intervened on, or given some values."""

import re
from collections.abc import Collection, Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .devices import explained_memory_errors
from .errors import InputError, require_columns
from .fairness.attributes import columns_of
from .fairness.edge_removal import CutEdges, edges_to_cut
from .fairness.repair.target import Repair
from .fairness.request import Fairness, Surrogate
from .generator.batch import Batch
from .generator.structural import StructuralModel
from .graph import Edge
from .schema.columns import is_number
from .schema.constraints import OneHot, require_drawn
from .schema.encoders import Bins
from .schema.expressions import is_set
from .schema.roles import COMPARISONS, as_list, code_of, is_favourable
from .schema.rows import RealRows
from .schema.schema import LEAST_ALLOWED
from .schema.transforms import Place, Residual
from .seeds import derive_seed, spelled_out

Cuts = Iterable[Edge] | Mapping[Edge, Surrogate]
Mix = Mapping[str, Mapping[Any, float]]

_RAREST = 1 / 2_000  # of the drawn rows
_FEWEST_TRIED = 20_000  # so that the likeliest row of a batch is about the likeliest of all

_COMPARISON = re.compile(r"\s*(>=|<=|>|<)\s*(.+)")

_PART_ROWS = 262_144  # bounds the memory that a large sample needs beside its result
_TRIAL_HITS = 100  # rows that should have been kept by now: enough to tell that too few are


class Conditions:
    """The values that sampled rows are `given`, which also say what their causes were.

    For each column that is a value, None for missing, a comparison such as ">= 40", or a list of
    any of them. A single value is set, and the row is then kept in proportion to how likely its
    parents were to give it. Anything else is simply tested.

    Attributes:
        fixed: Those that are met by setting the column.
    """

    def __init__(
        self,
        model: StructuralModel,
        given: Mapping[str, Any],
        intervened: Collection[str],
        repaired: list[str],
    ) -> None:
        if not isinstance(given, Mapping):
            raise InputError("`given` must map columns to values, such as {'sex': 'Female'}.")
        require_columns(given, model.names, "given")
        if both := [name for name in given if name in model.schema.with_equivalents([*intervened])]:
            raise InputError(f"Column {both[0]!r} is both set and given; drop one of the two.")
        self._model, self.given = model, given
        self._repaired = model.schema.with_equivalents(repaired)
        self.fixed: dict[str, Any] = {}
        for name, wanted in given.items():
            values = [value for value in as_list(wanted) if self._is_value(name, value)]
            for value in values:  # a misspelt one is an error, and not a rare one
                encoder = model.schema.encoders[name]
                if name not in model.schema.derived or not isinstance(encoder, Bins):
                    code_of(encoder, model.schema.primitive_value(name, value))
            if len(values) == len(as_list(wanted)) == 1 and self._can_be_set(name):
                self.fixed[name] = values[0]

    def met(
        self, codes: Tensor, table: pd.DataFrame, batch: Batch, random: torch.Generator
    ) -> np.ndarray:
        """Which drawn rows to keep, by the conditions on the columns that repair leaves alone."""
        weights = self._matching(table, [n for n in self.given if n not in self._repaired]) * 1.0
        for name in self.fixed:
            weights *= self._likelihood(name, codes, batch)
        return self._model.uniform(random, len(table)).cpu().numpy() * weights.max() < weights

    def met_by_repaired(self, table: pd.DataFrame) -> np.ndarray:
        """Which rows meet the conditions on the columns that repair has drawn again."""
        return self._matching(table, [name for name in self.given if name in self._repaired])

    def too_rare(self) -> InputError:
        """The error for conditions that hardly any row meets."""
        return InputError(
            f"Under one generated row in {1 / _RAREST:,.0f} has the given "
            f"{' and '.join(map(repr, self.given))}; give fewer columns, or a comparison such as "
            '">= 40" in place of an exact number.'
        )

    def _can_be_set(self, name: str) -> bool:
        model = self._model
        settled = {*model.schema.derived, *model.schema.computed, *self._repaired, *self.fixed}
        return settled.isdisjoint(model.schema.with_equivalents([name]))

    def _is_value(self, name: str, wanted: Any) -> bool:
        return not pd.isna(wanted) and not self._comparison(name, wanted)

    def _comparison(self, name: str, wanted: Any) -> re.Match[str] | None:
        """A category may well be called ">50K"."""
        is_numeric = isinstance(self._model.schema.encoders[name], Bins)
        return _COMPARISON.fullmatch(wanted) if is_numeric and isinstance(wanted, str) else None

    def _matching(self, table: pd.DataFrame, names: list[str]) -> np.ndarray:
        is_met = np.ones(len(table), bool)
        for name in names:
            if name not in self.fixed:
                each = [self._matches(table[name], wanted) for wanted in as_list(self.given[name])]
                is_met &= np.any(each, axis=0)
        return is_met

    def _matches(self, column: pd.Series, wanted: Any) -> np.ndarray:
        if pd.isna(wanted):
            return column.isna().to_numpy()
        comparison = self._comparison(column.name, wanted)
        value = self._model.schema.primitive_value(
            column.name, comparison[2] if comparison else wanted
        )
        if not (comparison and is_number(column)):
            return is_favourable(column, [value])
        if pd.isna(bound := pd.to_numeric(value, errors="coerce")):
            raise InputError(f'Cannot compare {column.name!r} by {wanted!r}; write as in ">= 40".')
        return COMPARISONS[comparison[1]](column, bound).to_numpy(bool, na_value=False)

    def _likelihood(self, name: str, codes: Tensor, batch: Batch) -> np.ndarray:
        """Of the value that was set, given each row's parents, times a constant."""
        model = self._model
        likelihood = self._probability(name, codes, batch)
        for transform in model.schema.transforms_of(name):
            numbers = batch.numbers(name, codes)
            if isinstance(transform, Residual):
                part = transform.residual
                bins, part_bins = model.schema.encoders[name], model.schema.encoders[part]
                assert isinstance(bins, Bins)
                assert isinstance(part_bins, Bins)
                residual = transform.split(numbers)[part]
                finer = self._probability(part, codes, batch) * part_bins.density(residual)
                coarser = likelihood * bins.density(numbers[name])
                stretch = numbers[name] if transform.is_product else 1
                likelihood = np.where(np.isnan(residual), coarser, finer / stretch)
            elif isinstance(transform, Place):
                density = transform.density(numbers)
                likelihood = np.where(
                    np.isnan(density), likelihood * np.isnan(density).all(), density
                )
        return likelihood

    def _probability(self, name: str, codes: Tensor, batch: Batch) -> np.ndarray:
        at, parts = self._model.positions[name], []
        for rows, odds in self._model.odds(at, codes, batch.surrogates):
            parts.append(odds.gather(0, codes[rows, at][None])[0] / odds.sum(0))
        return torch.cat(parts).cpu().numpy()


class Sampler:
    """One debiased view of a model. Building it does the slow part; sampling is then cheap."""

    def __init__(
        self,
        model: StructuralModel,
        fairness: Fairness | None,
        cut: Cuts,
        n_rows: int,
        real: RealRows | None = None,
    ) -> None:
        self._model, self._repair = model, None
        edges = dict(cut) if isinstance(cut, Mapping) else {(a, b): Surrogate() for a, b in cut}
        self.request = spelled_out([fairness, edges]) if fairness or edges else None
        if fairness:
            fairness.check(model.pool_table)
            model.schema.require_roles(fairness.target, fairness.protected)
        if fairness and fairness.method == "cut":
            hidden = model.schema.with_equivalents(
                columns_of(fairness.attributes(model.pool_table))
            )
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

    @property
    def relations(self) -> list[str]:
        """The model's relations that debiasing leaves alone."""
        relations = self._model.schema.relations
        return [each.text for each in relations if {*each.columns}.isdisjoint(self.changed_columns)]

    @explained_memory_errors()
    def repaired_scores(self, table: pd.DataFrame) -> np.ndarray:
        """The log-odds of the favourable outcome that repair gives these primitive rows."""
        assert self._repair
        return self._repair.scores(table)

    @explained_memory_errors()
    def targets(self, table: pd.DataFrame, target: str, seed: int) -> pd.Series:
        """Draw the debiased target of primitive rows that were generated elsewhere."""
        model, random = self._model, self._model.random(seed, "target")
        if self._repair:
            return self._repair.draw(model.codes_of(table), table, random)
        others = [name for name in model.names if name not in self.changed_columns]
        surrogates = self._cut.draw(len(table), model.random(seed, "surrogates"))
        batch = model.batch_given(table[others], seed, surrogates=surrogates)
        return model.generate(len(table), random, batch, [*others, target])[1][target]

    @explained_memory_errors()
    def sample(
        self, n_rows: int, seed: int, mix: Mix | None = None, given: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """Draw `n_rows` rows in the user's types.

        `mix` sets columns by intervention, each to some values in given shares.
        """
        if not isinstance(n_rows, Integral) or n_rows < 1:
            raise InputError(f"Cannot make {n_rows!r} rows; ask for one or more, as an integer.")
        require_columns(mix or {}, self._model.names, "do` or `mix")
        require_drawn(mix or {}, self._model.schema.derived)
        if set(mix or {}) & set(self._repaired):
            raise InputError("Repair draws the target, so it cannot be set too; drop one of them.")
        if self.request:
            # Were two requests to share their rows, a join would give the biased label back.
            seed = derive_seed(seed, self.request)
        conditions = Conditions(self._model, given or {}, mix or {}, self._repaired)
        settings = {
            **_other_flags(self._model, mix or {}),
            **(mix or {}),
            **{name: {value: 1.0} for name, value in conditions.fixed.items()},
        }
        least_rows, least_kept = (_FEWEST_TRIED, _RAREST) if given else (1, LEAST_ALLOWED)
        parts, kept, drawn = [], 0, 0
        while kept < n_rows:
            wanted = min(_PART_ROWS, max((n_rows - kept) * (drawn + 1) // (kept + 1), least_rows))
            part = self._part(wanted, derive_seed(seed, drawn), settings, conditions)
            parts.append(part[: n_rows - kept])
            kept, drawn = kept + len(parts[-1]), drawn + wanted
            if kept < min(n_rows, least_kept * drawn) and drawn >= _TRIAL_HITS / least_kept:
                raise conditions.too_rare() if given else self._model.schema.too_strict()
        return self._model.schema.for_user(pd.concat(parts, ignore_index=True))

    def _part(self, n_rows: int, seed: int, mix: Mix, conditions: Conditions) -> pd.DataFrame:
        """Draw this many primitive rows, and keep those that obey the rules once debiased."""
        model, fixed, numbers = self._model, {}, {}
        for name, shares in mix.items():
            index = model.names.index(name)
            column, choice = model.schema.encoders[name], _choose(name, shares, n_rows, seed)
            values = [model.schema.primitive_value(name, value) for value in shares]
            options = np.array([code_of(column, value) for value in values])
            fixed[index] = torch.as_tensor(options[choice], device=model.device)
            if isinstance(column, Bins):  # the very number, not another from its bin
                numbers[name] = pd.Series(values).astype(column.dtype).array[choice]

        surrogates = self._cut.draw(n_rows, model.random(seed, "surrogates"))
        batch = Batch(model.schema, seed, fixed, numbers, surrogates)
        decided = [*mix, *self.changed_columns]
        codes, table = model.generate(n_rows, model.random(seed, "rows"), batch, decided)
        is_met = np.ones(n_rows, bool) & ~(batch.is_stray & (not mix and not surrogates))
        if conditions.given:
            is_met &= conditions.met(codes, table, batch, model.random(seed, "given"))
        if not is_met.all():
            met = np.flatnonzero(is_met)
            codes, table = codes[met], table.iloc[met].reset_index(drop=True)
        if self._repair and len(table):
            table[self._repaired[0]] = self._repair.draw(codes, table, model.random(seed, "target"))
            if len(self.changed_columns) > 1:
                model.schema.match_equivalents(table, self._repaired)
        forced = model.schema.with_equivalents([n for n in mix if n not in conditions.fixed])
        is_kept = model.schema.allows(table, batch.exceptions(codes), forced, self.changed_columns)
        is_kept &= conditions.met_by_repaired(table)
        return table if is_kept.all() else table[is_kept]


def _other_flags(model: StructuralModel, mix: Mix) -> Mix:
    """Setting one flag of a one-hot set clears the others."""
    raised = {name for name, shares in mix.items() if is_set(pd.Series(list(shares))).all()}
    sets = (each.order for each in model.schema.relations if isinstance(each, OneHot))
    cleared: dict[str, dict[Any, float]] = {}
    for name in (name for names in sets if raised & {*names} for name in names):
        values = model.schema.encoders[name].typical_values().dropna()
        if len(unset := values[~is_set(values)]):
            cleared[name] = {unset.iloc[0]: 1.0}
    return cleared


def _choose(name: str, shares: Mapping[Any, float], n_rows: int, seed: int) -> np.ndarray:
    """Which option each row gets: in the shares asked for, to the row, and in random order."""
    weights = np.array(list(shares.values()), dtype=float)
    if not (weights >= 0).all() or not np.isclose(weights.sum(), 1):
        raise InputError(f"The shares for {name!r} must be at least 0 and add up to 1.")
    ranks = np.random.default_rng(derive_seed(seed, "mix", name)).permutation(n_rows)
    return np.searchsorted(weights.cumsum() / weights.sum(), (ranks + 0.5) / n_rows)
