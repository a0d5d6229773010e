"""The score nearest to a blind one under which every learner's groups fare alike.

It aims at Definition 4 of the paper: the best predictor of the generated target is fair on the real
distribution. Flexible learners approach the score itself. A linear one cannot, and would show a gap
of its own, so it is simulated alongside and held to the same limits.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .linear_student import LinearStudent

_WIDTH = 12
_N_CUTS = 10
_STEPS = 120
_BLIND_STEPS = 40
_RATE = 0.03
_CALIBRATION = 0.1
_RIDGE = 5e-5
_SOFTNESS = 0.05  # of a decision, in standard deviations of the score
_STIFFNESS = 5.0  # of the Lagrangian's quadratic term
_MULTIPLIER_RATE = 0.1

# The gaps that are let stand. Closing the last of a gap costs far more than it is worth.
_KEY_SLACK = 0.008  # at probability 0.5 and at the base rate
_SLACK = 0.02  # at every other cut
_LINEAR_SLACK = 0.048  # the same, for the linear learner
_SWAP_SLACK = 0.008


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

    @property
    def summary(self) -> Tensor:
        return torch.cat([self.logit[None], self.membership])


class FairScore(nn.Module):
    """logit + g(logit, membership) + w . features.

    The best score under limits on group rates depends on a row only through its outcome's and its
    group's chances, so g can be tiny and cannot overfit. The linear term steers linear learners.
    """

    def __init__(self, evidence: Evidence, random: torch.Generator) -> None:
        super().__init__()
        summary, features = evidence.summary, evidence.features
        self._centre, self._scale = summary.mean(1, True), summary.std(1, keepdim=True) + 1e-3
        self._mean_features = features.mean(0)
        centred = features - self._mean_features
        variances, axes = torch.linalg.eigh(centred.T @ centred / len(features))
        self._whitener = (axes * (variances.clamp(0) + 0.02).rsqrt() * 0.1) @ axes.T
        start = torch.randn(_WIDTH, len(summary) + 1, generator=random, device=summary.device)
        self.hidden = nn.Parameter(0.7 * start)
        self.output = nn.Parameter(summary.new_zeros(_WIDTH + len(summary) + 1))
        self.linear = nn.Parameter(summary.new_zeros(features.shape[1]))

    def forward(self, evidence: Evidence) -> Tensor:
        """The log-odds of the favourable outcome, shape (rows,)."""
        inputs = ((evidence.summary - self._centre) / self._scale).clamp(-5, 5)
        inputs = F.pad(inputs, (0, 0, 0, 1), value=1)
        curve = self.output @ torch.cat([(self.hidden @ inputs).tanh(), inputs])
        weights = self._whitener @ self.linear
        return evidence.logit + curve + evidence.features @ weights - self._mean_features @ weights


def fit_fair_score(
    evidence: Evidence,
    student: LinearStudent,
    compared: Tensor,
    random: torch.Generator,
) -> FairScore:
    """Keep as much ranking power and calibration as the limits on the gaps allow.

    The limits are met by an augmented Lagrangian, since no fixed penalty suits every table.

    Args:
        compared: How much the gap between each two groups counts, shape (groups, groups).
            All zeros asks for blindness alone.
    """
    steps = _STEPS if compared.any() else _BLIND_STEPS
    score = FairScore(evidence, random)
    optimiser = torch.optim.Adam(score.parameters(), lr=_RATE, betas=(0.8, 0.95))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    blind = evidence.logit.sigmoid()
    base_rate = blind.mean()
    levels = torch.cat([(torch.arange(_N_CUTS).to(blind) + 0.5) / _N_CUTS, 1 - base_rate[None]])
    members = evidence.membership / evidence.membership.sum(1, keepdim=True)

    def excess(chosen: Tensor, slack: float) -> Tensor:
        rates = chosen @ members.T
        limits = F.pad(torch.full_like(levels[1:], slack), (0, 2), value=_KEY_SLACK)
        return ((rates[:, :, None] - rates[:, None]) * compared - limits[:, None, None]).flatten()

    multipliers = blind.new_zeros(())
    for _ in range(steps):
        logits = score(evidence)
        chances = logits.sigmoid()
        student_logits, swap_gap = student.learn(chances)
        drift = chances.mean() - base_rate
        excesses = [torch.stack([swap_gap - _SWAP_SLACK, drift - 1e-3, -drift - 1e-3])]
        loss = F.binary_cross_entropy_with_logits(logits, blind) * _CALIBRATION
        loss = loss + _RIDGE * score.linear.square().sum()
        if compared.any():
            chosen = _soft_decisions(logits, levels)
            loss = loss - (chosen[:_N_CUTS] @ blind).mean() / blind.sum() / (1 - base_rate)  # AUROC
            excesses += [
                excess(chosen, _SLACK),
                excess(_soft_decisions(student_logits, levels), _LINEAR_SLACK),
            ]
        over = torch.cat(excesses)
        pressure = (multipliers + _STIFFNESS * over.detach()).clamp(0)
        multipliers = multipliers + _MULTIPLIER_RATE * (pressure - multipliers)
        optimiser.zero_grad()
        (loss + pressure @ over).backward()
        optimiser.step()
        schedule.step()
    return score.requires_grad_(False)


def _soft_decisions(logits: Tensor, levels: Tensor) -> Tensor:
    """Smoothed decisions at these quantiles and, last, at probability 0.5: (levels + 1, rows)."""
    scaled = logits / (_SOFTNESS * logits.std() + 1e-6)  # so that shrinking the score hides no gap
    still = scaled.detach()
    cuts = torch.quantile(still[::4], levels)
    # A quantile moves with the rows around it. Its value stays; this gives it that gradient.
    near = (still - cuts[:, None]).abs_().neg_().clamp_(min=-30).exp_()
    cuts = cuts + near @ (scaled - still) / near.sum(1)
    return (scaled - F.pad(cuts, (0, 1))[:, None]).sigmoid()
