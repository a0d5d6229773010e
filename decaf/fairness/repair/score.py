"""The scores that repair chooses from, and their inputs. None of them sees a protected column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import HistGradientBoostingRegressor
from torch import Tensor
from torch.nn import functional as F

from ...generator.structural import StructuralModel
from ...metrics.features import Features, LabelRates
from ...schema.columns import is_feature
from ...schema.roles import MAX_GROUPS
from ..attributes import Grouping, columns_of

_MAX_PROFILES = 32  # more are more exact where protected values are many, and take longer

_KNOTS = 3  # of each curve; with more, it dips at the gated cutoffs, and learners smooth that away

_MOST_GUESSED = 4  # cells whose membership a subset's learner is taken to work out


class Beliefs(NamedTuple):
    """Probabilities, with a column for each row."""

    targets: Tensor  # of the target's codes
    profiles: Tensor
    favourable: Tensor  # of each profile together with the favourable outcome


class Posterior:
    """P(target, protected | all other columns), by Bayes' rule over the mechanisms.

    A profile is one combination of protected values. Every row is tried with every profile, so the
    result cannot depend on the row's own. Where there are too many, a few stand for each group.
    """

    def __init__(
        self, model: StructuralModel, target: str, finest: Grouping, favourable: Tensor
    ) -> None:
        """`favourable` is the share of each of the target's codes that is."""
        self._model, self._favourable = model, favourable
        self._target = model.names.index(target)
        hidden = model.schema.with_equivalents(columns_of(finest.attributes))
        self._protected = [model.names.index(name) for name in hidden if name != target]
        # A part that is made from a hidden value would give it away, so all rows get the same.
        telling = model.schema.parts_made_from([target, *hidden])
        self._telling = [model.positions[part] for part in telling]
        self._usual = model.pool[:, self._telling].cpu().mode(0).values.to(model.device)
        codes = model.pool[:, self._protected].cpu().numpy()
        rows, weights = _choose_profiles(codes, finest.groups(model.pool_table))
        self._profiles = [
            dict(zip(self._protected, each, strict=True)) for each in codes[rows].tolist()
        ]
        self._log_weights = torch.tensor(np.log(weights), dtype=torch.float32, device=model.device)
        self._examples = model.pool_table.iloc[rows]

    def belongs_to(self, grouping: Grouping, groups: Sequence[str]) -> Tensor:
        """Which profiles are in each of some groups, as 0 and 1: (groups, profiles)."""
        belongs = grouping.groups(self._examples).to_numpy() == np.array(groups, object)[:, None]
        return torch.tensor(belongs).to(self._log_weights)

    def __call__(self, codes: Tensor) -> Beliefs:
        """The beliefs about rows with these codes."""
        parts = []
        for rows in self._model.chunks(len(codes), self._target):
            trial = codes[rows].clone()
            trial[:, self._telling] = self._usual
            joint = self._model.log_joint(trial, self._target, self._profiles, self._telling)
            joint += self._log_weights[:, None, None]
            posterior = joint.flatten(0, 1).softmax(0).view_as(joint)
            parts.append((posterior.sum(0), posterior.sum(1), self._favourable @ posterior))
        return Beliefs(*(torch.cat(pieces, dim=1) for pieces in zip(*parts, strict=True)))


def _choose_profiles(codes: np.ndarray, groups: pd.Series) -> tuple[list[int], np.ndarray]:
    """A row for each profile, and how many rows it stands for per row that really has it."""
    profile = np.unique(codes, axis=0, return_inverse=True)[1].ravel()
    counts = np.bincount(profile)
    if len(counts) <= _MAX_PROFILES:
        return np.unique(profile, return_index=True)[1].tolist(), np.ones(len(counts))
    sizes = groups.value_counts()[:MAX_GROUPS]
    each = max(1, _MAX_PROFILES // len(sizes))
    rows = []
    for group in sizes.index:
        members = np.flatnonzero(groups == group)
        evenly = ((np.arange(each) + 0.5) / each * len(members)).astype(int)
        rows += members[profile[members].argsort(kind="stable")[evenly]].tolist()
    return rows, np.repeat(sizes.to_numpy(), each) / each / counts[profile[rows]]


@dataclass(frozen=True)
class ScoreInputs:
    """All that the score may know of a row.

    Attributes:
        logit: logit p(x), shape (rows,).
        membership: The row's expected weight in each cell, shape (cells, rows).
        features: What the simulated learners see of it, but for its protected values, and then any
            that are for the score alone. Shape (rows, features).
    """

    logit: Tensor
    membership: Tensor
    features: Tensor


class Curves:
    """Curves of a logit, one for everyone and two for each cell, mixed by membership."""

    def __init__(self, logit: Tensor, membership: Tensor) -> None:
        self._knots = torch.quantile(logit, torch.linspace(0.01, 0.99, _KNOTS).to(logit))
        self._scale = membership.square().mean(1, keepdim=True).sqrt() + 1e-6
        self.size = _KNOTS * (2 * len(membership) + 1)

    def terms(self, logit: Tensor, membership: Tensor) -> Tensor:
        """What the curves' weights multiply, shape (rows, size)."""
        return (self._mixes(membership)[:, None] * self.hats(logit)).flatten(0, 1).T

    def __call__(self, logit: Tensor, membership: Tensor, weights: Tensor) -> Tensor:
        """`terms` times the weights, in far less memory."""
        hats = self.hats(logit)
        return (weights.view(-1, len(hats)) @ hats * self._mixes(membership)).sum(0)

    def hats(self, logit: Tensor) -> Tensor:
        """The piecewise linear basis at each logit, shape (knots, rows)."""
        lows, widths = self._knots[:-1, None], self._knots.diff()[:, None] + 1e-6
        ramps = F.pad(((logit - lows) / widths).clamp(0, 1), (0, 0, 1, 0), value=1)
        return ramps - F.pad(ramps[1:], (0, 0, 0, 1))

    def _mixes(self, membership: Tensor) -> Tensor:
        shares = (membership / self._scale).clamp(max=5)
        return F.pad(torch.cat([shares, shares.sqrt()]), (0, 0, 1, 0), value=1)


class FairScore:
    """A row's log-odds after repair: logit + curves + w . features.

    Under constraints on group rates, the best score depends on a row only through its outcome's and
    its group's probabilities, so a few curves suffice. The last term steers the simulated learners.
    """

    def __init__(self, score_inputs: ScoreInputs) -> None:
        self._curves = Curves(score_inputs.logit, score_inputs.membership)
        self.weights = score_inputs.logit.new_zeros(
            self._curves.size + score_inputs.features.shape[1]
        )

    def __call__(self, score_inputs: ScoreInputs) -> Tensor:
        """The log-odds of the favourable outcome, shape (rows,)."""
        curved, straight = self.weights.tensor_split([self._curves.size])
        curves = self._curves(score_inputs.logit, score_inputs.membership, curved)
        return score_inputs.logit + curves + score_inputs.features @ straight

    def terms(self, score_inputs: ScoreInputs) -> Tensor:
        """What the weights multiply, shape (rows, terms)."""
        curves = self._curves.terms(score_inputs.logit, score_inputs.membership)
        return torch.cat([curves, score_inputs.features], dim=1)


@dataclass(frozen=True)
class View:
    """What one learner sees: positions among the features, and among the protected ones."""

    name: str
    columns: Sequence[str]
    features: list[int]
    protected: list[int]
    is_linear: bool = True
    is_subset: bool = False  # one that the user listed
    has_parity: bool = True  # or else it must only ignore the groups, and another view has parity


class Views:
    """The features of the learners that repair simulates, for all columns and for each subset.

    A flexible learner approaches the score itself, with or without the protected columns. A linear
    one cannot, and is simulated both ways, and again without any features of histories.

    A flexible one that has only a subset approaches the score's mean given that. It is simulated as
    a linear learner of curves in what those columns say of the outcome and of the groups.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        protected: pd.DataFrame,
        subsets: Sequence[Sequence[str]],
        logit: Tensor,
        membership: Tensor,
    ) -> None:
        """`table` has the columns that the score may see, and `protected` the others that ship."""
        self._device = logit.device
        self._plain, self._protected = Features(table), Features(protected)
        self.n_plain = n_features = len(self._plain.names)
        self.views = [self._view("all columns", [*table, *protected])]
        if len(protected.columns):
            self.views.append(self._view("no protected column", [*table]))
        if len(own := [name for name in table if not is_feature(name)]) < table.shape[1]:
            self.views.append(self._view("no histories", own))
            if len(protected.columns):
                aware = self._view("the groups and no histories", [*own, *protected])
                self.views.append(replace(aware, has_parity=False))
        self._guesses = []
        for subset in subsets:
            view = replace(self._view(f"only {', '.join(subset)}", subset), is_subset=True)
            self.views.append(view)
            if seen := [column for column in table if column in subset]:
                self._guesses.append(guesses := _Guesses(table[seen], logit, membership))
                positions = range(n_features, n_features := n_features + guesses.size)
                self.views.append(
                    replace(view, features=[*view.features, *positions], is_linear=False)
                )

    def features(self, table: pd.DataFrame) -> Tensor:
        """All the learners' features of these rows, but for the protected ones."""
        plain = torch.as_tensor(self._plain(table), device=self._device)
        guessed = [guesses(table) for guesses in self._guesses]
        return torch.cat([plain, *guessed], dim=1) if guessed else plain

    def protected(self, table: pd.DataFrame) -> Tensor:
        """The rows' protected values as features."""
        return torch.tensor(self._protected(table), device=self._device)

    def _view(self, name: str, columns: Sequence[str]) -> View:
        plain, protected = (
            [at for at, (column, _) in enumerate(features.names) if column in columns]
            for features in (self._plain, self._protected)
        )
        return View(name, columns, plain, protected)


class _Guesses:
    """Curves in what some columns alone say of the outcome and of the largest groups."""

    def __init__(self, table: pd.DataFrame, logit: Tensor, membership: Tensor) -> None:
        self._device, self._models = logit.device, []
        largest = membership[membership.sum(1).argsort(descending=True, stable=True)]
        for wanted in [logit.sigmoid(), *largest[:_MOST_GUESSED]]:
            rates = LabelRates(table, values := wanted.double().cpu().numpy())
            trees = HistGradientBoostingRegressor(
                learning_rate=0.3, max_iter=30, early_stopping=False
            )
            self._models.append((rates, trees.fit(rates(table, is_fitted=True), values)))
        self._curves = Curves(*self._guessed(table))
        self.size = self._curves.size + 1

    def __call__(self, table: pd.DataFrame) -> Tensor:
        logit, membership = self._guessed(table)
        return torch.cat([logit[:, None], self._curves.terms(logit, membership)], dim=1)

    def _guessed(self, table: pd.DataFrame) -> tuple[Tensor, Tensor]:
        found = np.array([trees.predict(rates(table)) for rates, trees in self._models], np.float32)
        guessed = torch.tensor(found, device=self._device)
        return guessed[0].logit(eps=3e-3), guessed[1:].clamp(min=0)
