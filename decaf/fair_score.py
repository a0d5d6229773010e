"""The most useful blind score under which every learner's groups fare alike.

It aims at Definition 4 of the paper: the best predictor of the generated target is fair on the real
distribution. Flexible learners approach the score itself. A linear one cannot, and would show a gap
of its own, so it is simulated alongside and held to limits too.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from .decisions import Decisions
from .linear_student import LinearStudent
from .quadratic import Limits, invert, limited_step

_KNOTS = 7
_N_CUTS = 12
_STEPS = 20
_BLIND_STEPS = 4
_CALIBRATION = 0.008  # the weight of cross-entropy beside AUROC
_RIDGE = 2e-5
_HASTY_RIDGE = 1e-3

_REACH = 11.0  # a step's length, in Newton steps on the cross-entropy
_MIN_STIFFNESS = 0.055  # or rows whose outcome is nearly sure would move without bound
_MAX_MOVE = 0.5  # the spread of one step's changes, in log-odds
_GIVE = 0.003

# The gaps that are let stand. Closing the last of a gap costs far more than it is worth.
_KEY_SLACK = 0.009  # at probability 0.5 and at the base rate
_WIDENING = 0.25  # gradual, or a learner that smooths the score would inherit the wider gap
_SLACK = 0.028  # far from both
_LINEAR_SLACK = 0.044  # the same, for the linear learner
_SWAP_SLACK = 0.008
_HASTY_SWAP_SLACK = 0.012
_BASE_RATE_SLACK = 0.001


@dataclass(frozen=True)
class Evidence:
    """All that the score may know of a row. None of it depends on the row's protected values.

    Attributes:
        logit: The blind log-odds of the favourable outcome, shape (rows,).
        membership: The row's expected weight in each group, shape (groups, rows).
        features: Its other columns as a linear learner would see them, shape (rows, features).
    """

    logit: Tensor
    membership: Tensor
    features: Tensor


class FairScore:
    """logit + curves of the logit, one for each group and mixed by membership, + w . features.

    The best score under limits on group rates depends on a row only through its outcome's and its
    group's chances, so a few curves suffice. The linear term steers linear learners.
    """

    def __init__(self, evidence: Evidence) -> None:
        logit, membership = evidence.logit, evidence.membership
        self._knots = torch.quantile(logit, torch.linspace(0.01, 0.99, _KNOTS).to(logit))
        self._scale = membership.square().mean(1, keepdim=True).sqrt() + 1e-6
        self.weights = logit.new_zeros(())

    def __call__(self, evidence: Evidence) -> Tensor:
        """The log-odds of the favourable outcome, shape (rows,)."""
        return evidence.logit + self.terms(evidence) @ self.weights

    def terms(self, evidence: Evidence) -> Tensor:
        """What the weights multiply, shape (rows, terms)."""
        lows, widths = self._knots[:-1, None], self._knots.diff()[:, None] + 1e-6
        ramps = F.pad(((evidence.logit - lows) / widths).clamp(0, 1), (0, 0, 1, 0), value=1)
        hats = ramps - F.pad(ramps[1:], (0, 0, 0, 1))
        shares = (evidence.membership / self._scale).clamp(max=5)
        mixes = F.pad(torch.cat([shares, shares.sqrt()]), (0, 0, 1, 0), value=1)
        return torch.cat([(mixes[:, None] * hats).flatten(0, 1).T, evidence.features], dim=1)


def fit_fair_score(
    evidence: Evidence, protected: Tensor, n_rows: int, leeway: Tensor | None
) -> FairScore:
    """Keep as much AUROC and calibration as the limits on the gaps allow, and the base rate.

    The gaps are limits and not penalties, since no one weight for a penalty suits every table.

    Args:
        protected: The rows' own protected values as features, which only the students see.
        n_rows: The size of table that learners will train on.
        leeway: How many times the usual gap each two groups may keep, shape (groups, groups).
            None asks for blindness alone.
    """
    score, blind = FairScore(evidence), evidence.logit.sigmoid()
    terms, base_rate = score.terms(evidence), blind.mean()
    scale = len(blind) * base_rate * (1 - base_rate)
    levels = torch.cat([(torch.arange(_N_CUTS).to(blind) + 0.5) / _N_CUTS, 1 - base_rate[None]])
    even_cuts = torch.arange(_N_CUTS, device=blind.device)
    members = evidence.membership / evidence.membership.sum(1, keepdim=True)
    stiffness = blind * (1 - blind) / scale + _MIN_STIFFNESS / len(blind)
    reach = invert((terms.T * stiffness) @ terms + 1e-3 * torch.eye(terms.shape[1]).to(terms))

    student = LinearStudent(evidence.features, protected, blind, 1 / n_rows)
    # A learner that stops early shares a proxy's weight with the protected column, as ridge does.
    hasty = LinearStudent(evidence.features, protected, blind, _HASTY_RIDGE)

    score.weights = terms.new_zeros(terms.shape[1])
    steps = _BLIND_STEPS if leeway is None else _STEPS
    for step in range(steps):
        logits = evidence.logit + terms @ score.weights
        chances = logits.sigmoid()
        student.learn(chances)
        hasty.learn(chances)
        slope = _CALIBRATION * (chances - blind)
        on_labels = [
            _base_rate_limits(chances, base_rate),
            student.swap_limits(_SWAP_SLACK),
            hasty.swap_limits(_HASTY_SWAP_SLACK),
        ]
        on_logits = []
        if leeway is not None:
            own, linear = Decisions(logits, levels), Decisions(student.logits, levels)
            slope -= own.slopes(even_cuts, blind).mean(0)  # AUROC is a mean over even cuts
            on_logits.append(_gap_limits(own, members, leeway, _SLACK))
            on_labels.append(student.on_labels(_gap_limits(linear, members, leeway, _LINEAR_SLACK)))
        labels = Limits.join(*on_labels)
        on_logits.append(Limits(labels.excess, labels.slopes * (chances * (1 - chances))))
        change = limited_step(
            slope @ terms / scale + _RIDGE * score.weights,
            _REACH * min(1, 2.5 * (1 - step / steps)) * reach,
            Limits.join(*on_logits).through(terms),
            _GIVE,
        )
        score.weights = score.weights + change / ((terms @ change).std() / _MAX_MOVE).clamp(min=1)
    return score


def _gap_limits(decisions: Decisions, members: Tensor, leeway: Tensor, widest: float) -> Limits:
    """Limits that widen with the distance from the last two cuts: the base rate, and 0.5."""
    distances = (decisions.levels[:, None] - decisions.levels[-2:]).abs().amin(1)
    slack = (_KEY_SLACK + _WIDENING * distances).clamp(max=widest)
    return decisions.limits(members, slack[:, None, None] * leeway)


def _base_rate_limits(chances: Tensor, base_rate: Tensor) -> Limits:
    sign = torch.arange(-1.0, 2, 2, device=chances.device)
    slopes = sign[:, None].expand(2, len(chances)) / len(chances)
    return Limits(sign * (chances.mean() - base_rate) - _BASE_RATE_SLACK, slopes)
