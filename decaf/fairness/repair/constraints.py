"""What the fair score must obey. Each constraint is a function of the solver's current iterate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from .anchor import Anchor
from .decisions import Decisions
from .learner import LinearLearner
from .solver import Linearised
from .tolerances import Tolerances

_BASE_RATE = 0.001  # how far the share of favourable labels may move
_LEAST_RISE = 0.03  # in log-odds over a column's range, so that a learner's luck leaves it rising


@dataclass(frozen=True)
class Iterate:
    """The score so far."""

    weights: Tensor
    terms: Tensor  # that they multiply, for the generated rows
    logits: Tensor
    quantiles: Tensor  # of the cutoffs: evenly spaced ones, then those that the gates judge
    members: Tensor  # each row's weight in each cell's rate, shape (cells, rows)
    anchor: Anchor | None
    real_logits: Tensor  # of the anchor's rows

    @cached_property
    def probabilities(self) -> Tensor:
        return self.logits.sigmoid()

    @cached_property
    def decisions(self) -> Decisions:
        return Decisions(self.logits, self.quantiles)

    def from_labels(self, constraints: Linearised) -> Linearised:
        derivative = self.probabilities * (1 - self.probabilities)
        return Linearised(constraints.violations, constraints.gradients * derivative @ self.terms)


Requirement = Callable[[Iterate], Linearised]  # with gradients in the score's weights


def base_rate(wanted: Tensor) -> Requirement:
    def constraint(at: Iterate) -> Linearised:
        sign, n_rows = torch.arange(-1.0, 2, 2, device=at.logits.device), len(at.logits)
        violations = sign * (at.probabilities.mean() - wanted) - _BASE_RATE
        return at.from_labels(Linearised(violations, sign[:, None].expand(2, n_rows) / n_rows))

    return constraint


def parity(allowed: Tolerances, unrepaired: Iterate) -> Requirement:
    """For flexible learners, which approach the score itself."""
    unlearnt = allowed.unlearnt * unrepaired.decisions.leads(unrepaired.members)

    def constraint(at: Iterate) -> Linearised:
        rates = at.decisions.rates(at.members, at.anchor, at.real_logits) + unlearnt
        most = allowed.at(at.decisions.quantiles, is_linear=False)
        return at.decisions.worst_gaps(rates, at.members, most).through(at.terms)

    return constraint


def learnt_parity(allowed: Tolerances, learner: LinearLearner, real_inputs: Tensor) -> Requirement:
    def constraint(at: Iterate) -> Linearised:
        decisions = Decisions(learner.logits, at.quantiles)
        rates = decisions.rates(at.members, at.anchor, learner.predict(real_inputs))
        most = allowed.at(decisions.quantiles, is_linear=True)
        return at.from_labels(learner.from_logits(decisions.worst_gaps(rates, at.members, most)))

    return constraint


def unawareness(learner: LinearLearner, profiles: Tensor, allowed: Tensor) -> Requirement:
    return lambda at: at.from_labels(learner.swap_gaps(profiles, allowed))


def rising(logits: Tensor, terms: Tensor) -> Requirement:
    """The same people's mean probability must rise as a column is set to each value in turn.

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
    """The same for a learner, given its mean inputs at each value: (values, features)."""
    # A quarter puts log-odds on the scale of the other constraints, which are probabilities.
    steps, least = inputs.diff(dim=0) / 4, _LEAST_RISE / (len(inputs) - 1) / 4

    def constraint(at: Iterate) -> Linearised:
        falls = Linearised(least - steps @ learner.coefficients, -steps)
        return at.from_labels(learner.from_coefficients(falls))

    return constraint
