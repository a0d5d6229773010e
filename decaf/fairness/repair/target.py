"""Debiasing by repair: every column stays as generated, and the target is drawn again, fairly."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ...generator.structural import StructuralModel
from ...schema.roles import boundary_of, companions, is_favourable
from ...schema.rows import RealRows
from ...seeds import even_noise
from ..attributes import columns_of, groupings
from ..definitions import DEFINITIONS, Reached
from ..request import SIGNS, Fairness
from .constraints import RealRates, thinned
from .labels import Amounts, TargetSides, draw_labels
from .problem import Problem, ProtectedProfiles, RepairRows, Solution
from .score import Beliefs, Posterior, ScoreInputs, Views
from .tolerances import Comparisons, Tolerances, swap_tolerances

_MAX_SWAPPED = 24  # protected values that are swapped
_MOST_CROSSED = 200  # features; more take too long
_TYPICAL_ROWS = 5_000  # real ones, among which the share that a cutoff favours is taken
_PROBED_ROWS = 1_500  # on which a monotone column is tried at each of these quantiles
_PROBED_AT = [0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98]
_DONORS = 8  # rows that lend their values at each
_UNLEARNT_UTILITY = 0.05  # a learner usually keeps so much less than the score


class Repair:
    """The target's new mechanism, fitted on generated rows and calibrated on real ones."""

    def __init__(
        self,
        model: StructuralModel,
        fairness: Fairness,
        n_rows: int,
        real: RealRows | None = None,
    ) -> None:
        """
        Args:
            n_rows: The size of table that learners are expected to train on.
            real: The primitive rows that the model was trained on, if they are still at hand.
        """
        self._model, self._fairness, table = model, fairness, model.pool_table
        attributes = fairness.attributes(table)
        self._finest = groupings(attributes)[-1]
        column = model.schema.encoders[fairness.target]
        self._sides = TargetSides(column, fairness, model.device)
        self._posterior = Posterior(model, fairness.target, self._finest, self._sides.favourable)
        judged = real and (real.even if fairness.outcomes else real.everyone)
        counted, scale = (judged, 1.0) if judged else (RealRows.of(table), n_rows / len(table))
        self._cells = Comparisons(table, fairness, attributes, counted, scale)

        beliefs = self._posterior(model.pool)
        logit, membership = self._blind(beliefs, table)
        hidden = model.schema.with_equivalents([fairness.target, *columns_of(attributes)])
        published = [name for name in columns_of(attributes) if name not in fairness.withheld]
        seen, protected = table.drop(columns=hidden), table[published]
        self._views = Views(seen, protected, fairness.subsets, logit, membership)
        commonest = self._finest.groups(table).mode()[:1]
        (self._is_commonest,) = self._posterior.belongs_to(self._finest, commonest)
        score_inputs = self._score_inputs(beliefs, table)
        generated = RepairRows(score_inputs, self._views.protected(table))

        compares = fairness.compares_rates
        calibration = self._calibration(judged) if judged and compares else None
        monotone = [(name, probes) for name in fairness.monotone for probes in self._along(name)]
        ratio = fairness.ratio if fairness.parity else None
        n_populations = len(calibration[1].weights) if calibration else 1
        allowed = Tolerances.of(
            self._cells, fairness.tolerance, ratio, n_rows, n_populations, model.device
        )
        solution = Problem(
            generated,
            calibration,
            self._views.views,
            self._swaps(generated.protected, n_rows),
            monotone,
            allowed if compares else None,
            list(self._selection_rates(beliefs, judged)),
            n_rows,
            has_unlabelled=bool(judged and judged.table[fairness.target].hasnans),
        ).solve()
        self._score, self.reached = solution.score, self._reached(solution)
        self._amounts = None
        if self._has_amounts:
            self._amounts = Amounts(self._sides, beliefs.targets, logit, self._score(score_inputs))

    def draw(self, codes: Tensor, table: pd.DataFrame, random: torch.Generator) -> pd.Series:
        """A new target for generated rows: first its side, then a value on that side."""
        beliefs = self._posterior(codes)
        score_inputs = self._score_inputs(beliefs, table)
        logits = self._score(score_inputs)
        start, within, spread = self._model.uniform(random, 3, len(codes))
        features = score_inputs.features[:, : self._views.n_plain].cpu().numpy()
        groups = pd.factorize(self._finest.groups(table))[0]
        probabilities = logits.sigmoid().double().cpu().numpy()
        favoured = draw_labels(probabilities, groups, features, start[0].item())
        if not self._amounts:
            return self._sides.draw(favoured, beliefs.targets, within, spread)
        even = self._tensor(even_noise([probabilities, favoured, groups], within[0].item()))
        return self._sides.draw(favoured, self._amounts.weights(favoured, logits), even, spread)

    def scores(self, table: pd.DataFrame) -> np.ndarray:
        """The log-odds of any primitive rows, each from its own values alone."""
        codes = self._model.codes_of(table)
        return self._score(self._score_inputs(self._posterior(codes), table)).cpu().numpy()

    @property
    def _has_amounts(self) -> bool:
        """Whether the target is an amount, whose regressors must favour all groups alike."""
        fairness, table = self._fairness, self._model.pool_table
        return fairness.compares_rates and bool(
            boundary_of(table[fairness.target], fairness.favourable)
        )

    def _selection_rates(self, beliefs: Beliefs, judged: RealRows | None) -> Iterator[float]:
        """Yield the shares of people at which parity is to be tight, beside the base rate."""
        target, favourable = self._fairness.target, self._fairness.favourable
        yield from self._fairness.selection_rates
        if self._has_amounts:  # a regressor favours those whose mean amount is favourable
            amounts = self._model.schema.encoders[target].typical_values().astype(float).fillna(0)
            predicted = pd.Series(
                (self._tensor(amounts.to_numpy()) @ beliefs.targets).cpu().numpy()
            )
            yield float(np.clip(is_favourable(predicted, favourable).mean(), 0.02, 0.98))
        if judged and judged.table[target].hasnans:  # the source favours fewer than its base rate
            truth = is_favourable(judged.table[target], favourable)
            yield float(np.average(truth, weights=judged.row_weights))

    def _reached(self, solution: Solution) -> Reached:
        fairness = self._fairness
        least = DEFINITIONS[fairness.definition].min_utility + _UNLEARNT_UTILITY
        return Reached(
            solution.steps,
            gap=round(solution.gap, 4),
            utility=round(solution.utility, 4),
            missed=solution.missed,
            left_out=self._cells.left_out if fairness.compares_rates else {},
            is_useful=solution.utility >= least,
        )

    def _blind(self, beliefs: Beliefs, table: pd.DataFrame) -> tuple[Tensor, Tensor]:
        logit = (self._sides.favourable @ beliefs.targets).logit(eps=1e-5)
        return logit, self._cells.expected(beliefs, self._posterior, table)

    def _score_inputs(self, beliefs: Beliefs, table: pd.DataFrame) -> ScoreInputs:
        features, n_plain = self._views.features(table), self._views.n_plain
        if self._fairness.compares_rates and n_plain <= _MOST_CROSSED:
            # These let the score steer a linear learner in the rows where that costs least.
            crossed = features[:, :n_plain] * (1 - self._is_commonest @ beliefs.profiles)[:, None]
            features = torch.cat([features, crossed], dim=1)
        return ScoreInputs(*self._blind(beliefs, table), features)

    def _rows(self, codes: Tensor, table: pd.DataFrame) -> RepairRows:
        return RepairRows(
            self._score_inputs(self._posterior(codes), table), self._views.protected(table)
        )

    def _calibration(self, real: RealRows) -> tuple[RepairRows, RealRates]:
        """Sample the real people, and work out how much each counts in each group's rate."""
        fairness, table = self._fairness, real.table
        strata = self._finest.groups(table)
        if fairness.outcomes:
            strata += is_favourable(table[fairness.target], fairness.favourable).astype(str)
        rows, stands_for = thinned(strata)
        populations = [each for each in (real.row_weights, real.person_weights) if each is not None]
        weights = np.array([stands_for * each[rows] / each.mean() for each in populations])
        sample = table.iloc[rows]
        known = self._rows(self._model.codes_of(sample), sample)
        membership = self._tensor(self._cells.observed(real)[:, rows])
        has_target = self._tensor(sample[fairness.target].notna().to_numpy())
        evenly = (np.arange(_TYPICAL_ROWS) + 0.5) / _TYPICAL_ROWS * weights[0].sum()
        typical = torch.as_tensor(
            weights[0].cumsum().searchsorted(evenly), device=self._model.device
        )
        return known, RealRates.of(self._tensor(weights), membership, has_target, typical)

    def _along(self, name: str) -> list[list[RepairRows]]:
        """The same rows with each of several values of a column: alone, and with its companions."""
        model, table, fairness = self._model, self._model.pool_table, self._fairness
        values = SIGNS[fairness.monotone[name]] * table[name].dropna().astype(float)
        wanted = np.unique(values.quantile(_PROBED_AT, interpolation="nearest"))
        if len(wanted) < len(_PROBED_AT):  # one value is common
            others = values[values != values.mode()[0]]
            wanted = np.union1d(
                wanted, others.quantile([0.1, 0.9], interpolation="nearest").dropna()
            )

        def rows_at(value: float, names: list[str]) -> RepairRows:
            codes, rows = model.pool[:_PROBED_ROWS].clone(), table[:_PROBED_ROWS].copy()
            donors = np.resize((values - value).abs().nsmallest(_DONORS).index, len(rows))
            at = [model.names.index(other) for other in names if other in model.names]
            codes[:, at] = model.pool[torch.as_tensor(donors, device=model.device)][:, at]
            rows[names] = table.loc[donors, names].set_axis(rows.index)
            if parts := [model.positions[part] for part in model.schema.parts_made_from(names)]:
                codes[:, parts] = torch.as_tensor(model.encode(rows)[:, parts], device=model.device)
            return self._rows(codes, rows)

        fixed = {fairness.target, *columns_of(self._finest.attributes), *fairness.monotone} - {name}
        alone = model.schema.with_equivalents([name])
        following = [
            other for other in companions(table.drop(columns=[*fixed]), name) if other not in alone
        ]
        moved = [alone, alone + following] if following else [alone]
        return [[rows_at(value, names) for value in wanted] for names in moved if len(wanted) > 1]

    def _swaps(self, protected: Tensor, n_rows: int) -> ProtectedProfiles:
        groups = self._finest.groups(self._model.pool_table)
        profiles, first, counts = np.unique(
            protected.cpu().numpy(), axis=0, return_index=True, return_counts=True
        )
        if len(profiles) > _MAX_SWAPPED:  # common ones, and both ends of a number's range
            evenly = counts.cumsum().searchsorted(np.linspace(0, len(groups), _MAX_SWAPPED))
            profiles, first = profiles[np.unique(evenly)], first[np.unique(evenly)]
        shares = groups.map(groups.value_counts(normalize=True)).to_numpy(float)[first]
        return ProtectedProfiles(*map(self._tensor, [profiles, *swap_tolerances(shares, n_rows)]))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self._model.device)
