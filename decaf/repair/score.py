"""The most useful score that ignores the protected columns, and under which groups fare alike.

With p(x) the probability of the favourable outcome given the unprotected columns, the score is
s(x) = logit p(x) + w . terms(x), and the weights w solve

    minimise    -AUROC(s) + calibration * cross-entropy(p, sigmoid s) + ridge * |w|^2 / 2
    subject to  rate_a(s > t) - rate_b(s > t) <= tolerance(t)   for groups a, b and cutoffs t
                the same for a linear learner that is trained on labels drawn from s
                |that learner's rate with one protected value - with another| <= tolerance
                |mean sigmoid s - mean p| <= tolerance

over generated rows. FTU alone drops the first two constraints, and the AUROC. The gaps are
constraints and not penalties, since no one weight for a penalty suits every table.

This aims at Definition 4 of the paper: the best predictor of the generated target is fair on the
real distribution. Flexible learners approach s itself. A linear one cannot, and so is simulated.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from .constraints import Constraint, Iterate
from .learner import LinearLearner
from .solver import Linearised, constrained_step, invert

_KNOTS = 7  # of each curve: more follow the best score closer, and fit more noise
_N_CUTOFFS = 12  # more leave less room for a gap between two of them, and take longer
_STEPS, _UNAWARE_STEPS = 20, 4  # more meet the constraints more exactly, and take longer
_CALIBRATION = 0.008  # higher keeps the probabilities truer, and costs AUROC
_RIDGE = 2e-5  # higher keeps the correction small, and meets the constraints less well
_EARLY_STOPPING_RIDGE = 1e-3  # higher stands for learners that stop sooner
_STEP_SIZE = 11.0  # in Newton steps on the cross-entropy: longer is quicker, and may oscillate
_MIN_CURVATURE = 0.055  # lower lets rows whose outcome is nearly sure move further in a step
_TRUST_RADIUS = 0.5  # a step's spread in log-odds: larger is quicker, and less nearly linear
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
    evidence: Evidence, protected: Tensor, n_rows: int, constraints: list[Constraint], parity: bool
) -> FairScore:
    """Solve the problem above by sequential quadratic programming.

    Args:
        protected: The rows' own protected values as features, which only the learners see.
        n_rows: The size of table that learners will train on.
    """
    score, unaware = FairScore(evidence), evidence.logit.sigmoid()
    terms, base_rate = score.terms(evidence), unaware.mean()
    scale = len(unaware) * base_rate * (1 - base_rate)
    cutoffs = torch.arange(_N_CUTOFFS, device=unaware.device)
    quantiles = torch.cat([(cutoffs.to(unaware) + 0.5) / _N_CUTOFFS, 1 - base_rate[None]])
    members = evidence.membership / evidence.membership.sum(1, keepdim=True)
    curvature = unaware * (1 - unaware) / scale + _MIN_CURVATURE / len(unaware)
    hessian = (terms.T * curvature) @ terms + 1e-3 * torch.eye(terms.shape[1]).to(terms)
    inverse_hessian = invert(hessian)
    linear = LinearLearner(evidence.features, protected, unaware, 1 / n_rows)
    # A learner that stops early shares a proxy's weight with the protected column, as ridge does.
    early_stopped = LinearLearner(evidence.features, protected, unaware, _EARLY_STOPPING_RIDGE)

    score.weights = terms.new_zeros(terms.shape[1])
    steps = _STEPS if parity else _UNAWARE_STEPS
    for step in range(steps):
        logits = evidence.logit + terms @ score.weights
        at = Iterate(logits, logits.sigmoid(), base_rate, quantiles, members, linear, early_stopped)
        linear.learn(at.probabilities)
        early_stopped.learn(at.probabilities)
        gradient = _CALIBRATION * (at.probabilities - unaware)
        if parity:  # AUROC is a mean over evenly spaced cutoffs
            gradient -= at.decisions.gradients(cutoffs, unaware).mean(0)
        change = constrained_step(
            gradient @ terms / scale + _RIDGE * score.weights,
            _STEP_SIZE * min(1, 2.5 * (1 - step / steps)) * inverse_hessian,
            Linearised.join([constraint(at) for constraint in constraints]).through(terms),
            _SOFTNESS,
        )
        score.weights += change / ((terms @ change).std() / _TRUST_RADIUS).clamp(min=1)
    return score
