"""The most useful score that ignores the protected columns, and under which groups fare alike.

With p(x) the probability of the favourable outcome given the unprotected columns, the score is
s(x) = logit p(x) + w . terms(x), and the weights w solve

    minimise    -AUROC(s) + calibration * cross-entropy(p, sigmoid s) + ridge * |w|^2 / 2
    subject to  rate_a(s > t) - rate_b(s > t) <= tolerance(t)   for groups a, b and cutoffs t
                the same for a linear learner that is trained on labels drawn from s
                |that learner's rate with one protected value - with another| <= tolerance
                |mean sigmoid s - mean p| <= tolerance

over generated rows, with the groups' rates corrected by real rows where there are any. FTU alone
drops the first two constraints, and the AUROC. The gaps are constraints and not penalties, since no
one weight for a penalty suits every table.

This aims at Definition 4 of the paper: the best predictor of the generated target is fair on the
real distribution. Flexible learners approach s itself. A linear one cannot, and so is simulated.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from .anchor import Anchor
from .constraints import N_EVEN_CUTOFFS, Constraint, Decisions, Iterate
from .learner import LinearLearner
from .solver import Linearised, constrained_step, invert

_KNOTS = 7  # of each curve: more follow the best score closer, and fit more noise
_STEPS, _UNAWARE_STEPS = 20, 4  # more meet the constraints more exactly, and take longer
_CALIBRATION = 0.008  # higher keeps the probabilities truer, and costs AUROC
_RIDGE = 2e-5  # higher keeps the correction small, and meets the constraints less well
_EARLY_STOPPING_RIDGE = 1e-3  # higher stands for learners that stop sooner
_SMALL_TABLE_ROWS = 8_000  # on fewer, an epoch has so few steps that learners stop sooner still
_STEP_SIZE = 11.0  # in Newton steps on the cross-entropy: longer is quicker, and may oscillate
_MIN_CURVATURE = 0.055  # lower lets rows whose outcome is nearly sure move further in a step
_TRUST_RADIUS = 0.7  # in log-odds, how far a step moves a group: larger is less nearly linear
_DAMPED_FROM = 8  # steps shrink from here on, or small groups' rates would swing to and fro
_SOFTNESS = 0.003  # higher copes with constraints that conflict, and meets each less exactly


@dataclass(frozen=True)
class Evidence:
    """All that the score may know of a row. None of it depends on the row's protected values.

    Attributes:
        logit: logit p(x), shape (rows,).
        membership: The row's expected weight in each group, shape (groups, rows).
        features: Its other columns as a linear learner would see them, shape (rows, features).
    """

    logit: Tensor
    membership: Tensor
    features: Tensor


@dataclass(frozen=True)
class Rows:
    """`protected` has their own protected values as features, which only the learners see."""

    evidence: Evidence
    protected: Tensor


class FairScore:
    """logit + curves of the logit, one for each group and mixed by membership, + w . features.

    Under constraints on group rates, the best score depends on a row only through its outcome's and
    its group's probabilities, so a few curves suffice. The last term steers linear learners.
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


def fit_score(
    generated: Rows,
    real: tuple[Rows, Anchor] | None,
    n_rows: int,
    constraints: list[Constraint],
    selection_rates: Sequence[float],
    *,
    parity: bool,
) -> FairScore:
    """Solve the problem above by sequential quadratic programming.

    Args:
        n_rows: The size of table that learners will train on.
        selection_rates: Shares of people at which parity is to be tight, beside the base rate.
    """
    evidence, protected = generated.evidence, generated.protected
    score, unaware = FairScore(evidence), evidence.logit.sigmoid()
    terms, base_rate = score.terms(evidence), unaware.mean()
    scale = len(unaware) * base_rate * (1 - base_rate)
    cutoffs = torch.arange(N_EVEN_CUTOFFS, device=unaware.device)
    gated = torch.cat([unaware.new_tensor(selection_rates), base_rate[None]])
    quantiles = torch.cat([(cutoffs.to(unaware) + 0.5) / N_EVEN_CUTOFFS, 1 - gated])
    members = evidence.membership / evidence.membership.sum(1, keepdim=True)
    curvature = unaware * (1 - unaware) / scale + _MIN_CURVATURE / len(unaware)
    hessian = (terms.T * curvature) @ terms + 1e-3 * torch.eye(terms.shape[1]).to(terms)
    inverse_hessian = invert(hessian)
    linear = LinearLearner(evidence.features, protected, unaware, 1 / n_rows)
    # A learner that stops early shares a proxy's weight with the protected column, as ridge does.
    early_ridge = _EARLY_STOPPING_RIDGE * min(max(_SMALL_TABLE_ROWS / n_rows, 1), 3)
    early_stopped = LinearLearner(evidence.features, protected, unaware, early_ridge)
    known, anchor = real or (generated, None)
    known_terms = score.terms(known.evidence) if real else terms

    unrepaired = Decisions(evidence.logit, quantiles).leads(members)

    score.weights = terms.new_zeros(terms.shape[1])
    steps = _STEPS if parity else _UNAWARE_STEPS
    for step in range(steps):
        logits = evidence.logit + terms @ score.weights
        linear.learn(logits.sigmoid())
        early_stopped.learn(logits.sigmoid())
        at = Iterate(
            *(logits, logits.sigmoid(), base_rate, quantiles, members, linear, early_stopped),
            anchor=anchor,
            real_logits=known.evidence.logit + known_terms @ score.weights,
            real_linear_logits=linear.predict(known.evidence.features, known.protected),
            unrepaired=unrepaired,
        )
        gradient = _CALIBRATION * (at.probabilities - unaware)
        if parity:  # AUROC is a mean over evenly spaced cutoffs
            gradient -= at.decisions.gradients(cutoffs, unaware).mean(0)
        change = constrained_step(
            gradient @ terms / scale + _RIDGE * score.weights,
            _STEP_SIZE * min(1, 2.5 * (1 - step / steps)) * inverse_hessian,
            Linearised.join([constraint(at) for constraint in constraints]).through(terms),
            _SOFTNESS,
        )
        moves = terms @ change
        spread = (members @ (moves - moves.mean()).square()).sqrt().max()
        damping = min(1, _DAMPED_FROM / (step + 1)) ** 2
        score.weights += damping * change / (spread / _TRUST_RADIUS).clamp(min=1)
    return score
