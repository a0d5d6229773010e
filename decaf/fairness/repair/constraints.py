"""What the fair score must obey. Each constraint is a function of the solver's current iterate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from .solver import Linearised, LinearLearner
from .tolerances import Tolerances

# Real rows.
_ROWS_OF_A_GROUP = 8_000  # more give its rate more exactly, and take longer
_WORTH_OF_GENERATED = 100  # in real rows of a group: higher chases less of its sampling error

# Decisions.
_SMOOTHING = 0.012  # the share of rows a decision is blurred over: more is steadier, and less exact
_RESOLUTION = 0.02  # in log-odds: finer would rely on differences that no learner can see
_USUALLY_WATCHED = 64  # gaps in each step: more take longer

# Constraints.
_BASE_RATE = 0.001  # how far the share of favourable labels may move
_LEAST_RISE = 0.03  # in log-odds over a column's range, so that sampling error leaves it rising


@dataclass(frozen=True)
class RealRates:
    """Corrects each group's favourable rate by real rows.

    A generator that was fitted on few rows understates the proxies, so a score that is fair on its
    rows is not yet fair on real ones. Gradients still come from the generated rows, so the solver
    cannot fit any one real row.

    There may be two populations, in which each row or each person counts once. Every group then
    comes twice.

    Attributes:
        weights: Each row's weight in each population, shape (populations, rows).
        members: Its weight in each group's rate, shape (populations x groups, rows).
        trust: How far a group's real rate replaces its generated one.
    """

    weights: Tensor
    members: Tensor
    trust: Tensor

    @classmethod
    def of(cls, weights: Tensor, membership: Tensor) -> "RealRates":
        """From the rows' weights in each population, and in each group: (groups, rows)."""
        members = (weights[:, None] * membership).flatten(0, 1)
        members /= members.sum(1, keepdim=True) + 1e-12
        sizes = members.sum(1) / (members.square().sum(1) + 1e-12)
        trust = sizes / (sizes + _WORTH_OF_GENERATED)
        return cls(weights / weights.sum(1, keepdim=True), members, trust)

    def corrected(self, rates: Tensor, overall: Tensor, chosen: Tensor) -> Tensor:
        """Generated rates, (cutoffs, groups), moved by what real rows show beyond a common shift.

        Args:
            overall: The share of all generated rows that is favoured, shape (cutoffs,).
            chosen: The decisions on the real rows, shape (cutoffs, rows).
        """
        common = chosen @ self.weights.T - overall[:, None]
        common = common.repeat_interleave(len(self.members) // len(self.weights), dim=1)
        return rates + self.trust * (chosen @ self.members.T - common - rates)


def thinned(groups: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Sample enough rows of each group. Returns their positions, and how many each stands for."""
    kept = (_ROWS_OF_A_GROUP / groups.map(groups.value_counts()).to_numpy(float)).clip(max=1)
    rows = np.flatnonzero(np.random.default_rng(0).random(len(groups)) < kept)
    return rows, 1 / kept[rows]


class Decisions:
    """Who a score favours at some of its quantiles and, last, at some fixed log-odds.

    Each decision is blurred a little, so that a group's rate has a gradient.
    """

    def __init__(self, logits: Tensor, quantiles: Tensor, fixed: Tensor) -> None:
        sample = logits[::2].sort().values
        self.quantiles = torch.cat([quantiles, (sample < fixed[:, None]).float().mean(1)])
        around = self.quantiles + _SMOOTHING * torch.arange(-2, 3, 2).to(quantiles)[:, None]
        below, cutoffs, above = sample[(around.clamp(0, 1) * (len(sample) - 1)).long()]
        self._widths = ((above - below) / 4 + _RESOLUTION)[:, None]
        self._cutoffs = torch.cat([cutoffs[: len(quantiles)], fixed])[:, None]
        self._chosen = self._blurred(logits)
        self._density = (1 - self._chosen).mul_(self._chosen).div_(self._widths)
        # A quantile moves with the rows around it, and a fixed cutoff does not.
        self._pull = F.pad(1 / self._density[: len(quantiles)].sum(1), (0, len(fixed)))

    def gradients(self, cutoffs: Tensor, weights: Tensor) -> Tensor:
        """Of each cutoff's weighted count of favoured rows, in the logits: (cutoffs, rows)."""
        density = self._density[cutoffs]
        direct = density * weights
        return direct.addcmul_(density, (direct.sum(1) * self._pull[cutoffs])[:, None], value=-1)

    def rates(self, members: Tensor, real_rates: RealRates | None, real_logits: Tensor) -> Tensor:
        """Each group's favourable rate, shape (cutoffs, groups)."""
        rates = self._chosen @ members.T
        if real_rates is None:
            return rates
        return real_rates.corrected(rates, self._chosen.mean(1), self._blurred(real_logits))

    def leads(self, members: Tensor) -> Tensor:
        """Each group's rate less everyone's, shape (cutoffs, groups)."""
        return self._chosen @ members.T - self._chosen.mean(1, keepdim=True)

    def worst_gaps(self, rates: Tensor, members: Tensor, allowed: Tensor) -> Linearised:
        """The gaps that are furthest over what is allowed, or nearest to it.

        Args:
            members: Each row's weight in each group's rate, shape (groups, rows).
            allowed: By how much one group's rate may exceed another's: (cutoffs, groups, groups).
        """
        violations = rates[:, :, None] - rates[:, None] - allowed
        # Only each group's worst partner counts, or one group's gaps would crowd the others' out.
        is_worst = violations == violations.amax(1, keepdim=True)
        is_worst |= violations == violations.amax(2, keepdim=True)
        n_watched = min(
            max(_USUALLY_WATCHED, 2 * len(members)), len(rates) * 2 * (len(members) - 1)
        )
        at = torch.where(is_worst, violations, violations - 1).flatten().topk(n_watched).indices
        worst = violations.flatten()[at]
        cutoffs, pairs = at // len(members) ** 2, at % len(members) ** 2
        contrast = members[pairs // len(members)] - members[pairs % len(members)]
        return Linearised(worst, self.gradients(cutoffs, contrast))

    def _blurred(self, logits: Tensor) -> Tensor:
        return (logits - self._cutoffs).div_(self._widths).clamp_(-20, 20).sigmoid_()


@dataclass(frozen=True)
class Iterate:
    """The score at one step of the solver, with all that the constraints read of it."""

    weights: Tensor
    terms: Tensor  # that they multiply, for the generated rows
    logits: Tensor
    quantiles: Tensor  # of the cutoffs: evenly spaced ones, then those that the gates judge
    fixed: Tensor  # two more, in log-odds: probability 0.5, and that of balanced classes
    members: Tensor  # each row's weight in each cell's rate, shape (cells, rows)
    real_rates: RealRates | None
    real_logits: Tensor  # of the real rows

    @cached_property
    def probabilities(self) -> Tensor:
        """Each generated row's chance of a favourable label."""
        return self.logits.sigmoid()

    @cached_property
    def decisions(self) -> Decisions:
        """Who the score itself favours."""
        return Decisions(self.logits, self.quantiles, self.fixed)

    def from_labels(self, constraints: Linearised) -> Linearised:
        """Turn constraints with gradients in the labels into ones in the score's weights."""
        derivative = self.probabilities * (1 - self.probabilities)
        return Linearised(constraints.violations, constraints.gradients * derivative @ self.terms)


Requirement = Callable[[Iterate], Linearised]  # with gradients in the score's weights


def base_rate(wanted: Tensor) -> Requirement:
    """Require the mean chance of a favourable label to stay at `wanted`."""

    def constraint(at: Iterate) -> Linearised:
        sign, n_rows = torch.arange(-1.0, 2, 2, device=at.logits.device), len(at.logits)
        violations = sign * (at.probabilities.mean() - wanted) - _BASE_RATE
        return at.from_labels(Linearised(violations, sign[:, None].expand(2, n_rows) / n_rows))

    return constraint


def parity(allowed: Tolerances, unrepaired: Iterate) -> Requirement:
    """Require the score itself to favour all groups alike, since flexible learners approach it."""
    unlearnt = allowed.unlearnt * unrepaired.decisions.leads(unrepaired.members)

    def constraint(at: Iterate) -> Linearised:
        rates = at.decisions.rates(at.members, at.real_rates, at.real_logits) + unlearnt
        most = allowed.at(at.decisions.quantiles, is_linear=False)
        return at.decisions.worst_gaps(rates, at.members, most).through(at.terms)

    return constraint


def learnt_parity(allowed: Tolerances, learner: LinearLearner, real_inputs: Tensor) -> Requirement:
    """Require a simulated learner to favour all groups alike."""

    def constraint(at: Iterate) -> Linearised:
        decisions = Decisions(learner.logits, at.quantiles, at.fixed)
        rates = decisions.rates(at.members, at.real_rates, learner.predict(real_inputs))
        most = allowed.at(decisions.quantiles, is_linear=True)
        return at.from_labels(learner.from_logits(decisions.worst_gaps(rates, at.members, most)))

    return constraint


def unawareness(learner: LinearLearner, profiles: Tensor, allowed: Tensor) -> Requirement:
    """Require a simulated learner's rate not to move when the protected values are swapped."""
    return lambda at: at.from_labels(learner.swap_gaps(profiles, allowed))


def rising(logits: Tensor, terms: Tensor) -> Requirement:
    """Require the same people's mean probability to rise as a column is set to each value in turn.

    Shapes: (values, rows) and (values, rows, terms).
    """

    def constraint(at: Iterate) -> Linearised:
        probabilities = (logits + terms @ at.weights).sigmoid()
        slopes = (probabilities * (1 - probabilities))[:, None] / probabilities.shape[1]
        gradients, means = (slopes @ terms)[:, 0], probabilities.mean(1)
        least = _LEAST_RISE / (len(means) - 1) * means.mean() * (1 - means.mean())
        return Linearised(least - means.diff(), -gradients.diff(dim=0))

    return constraint


def learnt_rising(learner: LinearLearner, inputs: Tensor) -> Requirement:
    """Require a learner's score to rise too, given its mean inputs: (values, features)."""
    # A quarter puts log-odds on the scale of the other constraints, which are probabilities.
    steps, least = inputs.diff(dim=0) / 4, _LEAST_RISE / (len(inputs) - 1) / 4

    def constraint(at: Iterate) -> Linearised:
        falls = Linearised(least - steps @ learner.coefficients, -steps)
        return at.from_labels(learner.from_coefficients(falls))

    return constraint
