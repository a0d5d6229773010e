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

_BANDS = [0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.92]  # quantiles of the score
_RAREST_BAND = 0.01  # of a group; less lets a handful of generated rows steer the solver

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
        taught: The same among the rows that the generator learnt from, shape (groups, rows).
        trust: How far a group's real rate replaces its generated one.
        typical: Positions of rows, each as often as its weight in the first population says.
    """

    weights: Tensor
    members: Tensor
    taught: Tensor
    trust: Tensor
    typical: Tensor

    @classmethod
    def of(
        cls, weights: Tensor, membership: Tensor, has_target: Tensor, typical: Tensor
    ) -> "RealRates":
        """From the rows' weights in each population, and in each group: (groups, rows)."""
        members = F.normalize((weights[:, None] * membership).flatten(0, 1), p=1)
        taught = F.normalize(weights[0] * has_target * membership, p=1)
        sizes = members.sum(1) / (members.square().sum(1) + 1e-12)
        trust = sizes / (sizes + _WORTH_OF_GENERATED)
        return cls(weights / weights.sum(1, keepdim=True), members, taught, trust, typical)

    def raked(self, members: Tensor, logits: Tensor, real_logits: Tensor) -> Tensor:
        """Reweight each group's generated rows, band by band of the score, to its population.

        Generated rows are like the real rows that have a target, each counted once. Where only a
        group's best have one, they would say that a low score is no concern of that group's, and
        send the solver the wrong way.
        """
        edges = _at(logits.sort().values, logits.new_tensor(_BANDS))
        in_band, really = (
            torch.eye(len(edges) + 1).to(edges)[torch.bucketize(each, edges)]
            for each in (logits, real_logits)
        )
        taught = self.taught.repeat(len(self.weights), 1)
        ratios = (self.members @ really + _RAREST_BAND) / (taught @ really + _RAREST_BAND)
        raked = members * (ratios @ in_band.T)
        return raked / raked.sum(1, keepdim=True)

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


@dataclass(frozen=True)
class Cutoffs:
    """Where teams cut a score: evenly spaced ones first, and then those that the gates judge.

    Attributes:
        even: Shares of the generated rows that lie below.
        selected: Shares of everyone who lie below. Real people may be unlike the generated rows,
            which are of those who have a target.
        fixed: In log-odds.
    """

    even: Tensor
    selected: Tensor
    fixed: Tensor

    def among(self, generated: Tensor, everyone: Tensor) -> Tensor:
        """Return them all in log-odds, given two samples of scores in rising order."""
        return torch.cat([_at(generated, self.even), _at(everyone, self.selected), self.fixed])


def _at(sample: Tensor, quantiles: Tensor) -> Tensor:
    return sample[(quantiles.clamp(0, 1) * (len(sample) - 1)).long()]


class Decisions:
    """Who a score favours at each cutoff, among generated rows and among any real ones.

    Each decision is blurred a little, so that a group's rate has a gradient.
    """

    def __init__(
        self, logits: Tensor, cutoffs: Cutoffs, real_rates: RealRates | None, real_logits: Tensor
    ) -> None:
        sample = logits[::2].sort().values
        everyone = real_logits[real_rates.typical].sort().values if real_rates else sample
        self._cutoffs = cutoffs.among(sample, everyone)[:, None]
        self.quantiles = (sample < self._cutoffs).float().mean(1)
        below, above = (_at(sample, self.quantiles + side * _SMOOTHING) for side in (-2, 2))
        self._widths = ((above - below) / 4 + _RESOLUTION)[:, None]
        self._chosen = self._blurred(logits)
        self._density = (1 - self._chosen).mul_(self._chosen).div_(self._widths)
        # A quantile moves with the rows around it, and a fixed cutoff does not.
        n_fixed = len(cutoffs.fixed)
        self._pull = F.pad(1 / (self._density[:-n_fixed].sum(1) + 1e-9), (0, n_fixed))
        self._real_rates, self._real_logits = real_rates, real_logits

    def gradients(self, cutoffs: Tensor, weights: Tensor) -> Tensor:
        """Of each cutoff's weighted count of favoured rows, in the logits: (cutoffs, rows)."""
        density = self._density[cutoffs]
        direct = density * weights
        return direct.addcmul_(density, (direct.sum(1) * self._pull[cutoffs])[:, None], value=-1)

    @property
    def overall(self) -> Tensor:
        """The share of the generated rows that is favoured, shape (cutoffs,)."""
        return self._chosen.mean(1)

    def rates(self, members: Tensor) -> Tensor:
        """Each group's favourable rate, shape (cutoffs, groups)."""
        rates = self._chosen @ members.T
        if self._real_rates is None:
            return rates
        return self._real_rates.corrected(rates, self.overall, self._blurred(self._real_logits))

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
    cutoffs: Cutoffs
    members: Tensor  # each row's weight in each cell's rate, shape (cells, rows)
    raked: Tensor  # the same as real people weigh, which says how a step will move their rates
    real_rates: RealRates | None
    real_logits: Tensor  # of the real rows

    @cached_property
    def probabilities(self) -> Tensor:
        """Each generated row's chance of a favourable label."""
        return self.logits.sigmoid()

    @cached_property
    def decisions(self) -> Decisions:
        """Who the score itself favours."""
        return Decisions(self.logits, self.cutoffs, self.real_rates, self.real_logits)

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


class Parity:
    """Requires the score itself to favour all groups alike, since flexible learners approach it."""

    def __init__(self, allowed: Tolerances, unrepaired: Iterate) -> None:
        rates, overall = (
            unrepaired.decisions.rates(unrepaired.members),
            unrepaired.decisions.overall,
        )
        self._allowed, self._unlearnt = allowed, allowed.unlearnt * (rates - overall[:, None])
        self._astray = torch.zeros_like(rates)

    def follow(self, at: Iterate, logits: Tensor, real_logits: Tensor) -> None:
        """Allow from now on for how a learner's rates differ from the score's, given its logits."""
        learnt = Decisions(logits, at.cutoffs, at.real_rates, real_logits)
        self._astray = learnt.rates(at.members) - at.decisions.rates(at.members)

    def __call__(self, at: Iterate) -> Linearised:
        rates = at.decisions.rates(at.members) + self._unlearnt + self._astray
        most = self._allowed.at(at.decisions.quantiles, is_linear=False)
        return at.decisions.worst_gaps(rates, at.raked, most).through(at.terms)


def learnt_parity(allowed: Tolerances, learner: LinearLearner, real_inputs: Tensor) -> Requirement:
    """Require a simulated learner to favour all groups alike."""

    def constraint(at: Iterate) -> Linearised:
        real_logits = learner.predict(real_inputs)
        decisions = Decisions(learner.logits, at.cutoffs, at.real_rates, real_logits)
        rates = decisions.rates(at.members)
        most = allowed.at(decisions.quantiles, is_linear=True)
        return at.from_labels(learner.from_logits(decisions.worst_gaps(rates, at.raked, most)))

    return constraint


def unawareness(learner: LinearLearner, profiles: Tensor, allowed: Tensor) -> Requirement:
    """Require a simulated learner's rate not to move when the protected values are swapped."""
    return lambda at: at.from_labels(learner.swap_gaps(profiles, allowed, at.cutoffs.fixed))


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
