"""What the fair score must obey. Each constraint is a function of the solver's current iterate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from .learner import LinearLearner
from .solver import Linearised

_SMOOTHING = 0.012  # the share of rows a decision is blurred over: more is steadier, and less exact
_RESOLUTION = 0.02  # in log-odds: finer would rely on differences that no learner can see
_MAX_CONSTRAINTS = 64  # more watch more gaps in each step, which then takes longer


class Decisions:
    """Who is favoured at some quantiles of a score and, last, at probability 0.5."""

    def __init__(self, logits: Tensor, quantiles: Tensor) -> None:
        sample = logits[::2].sort().values
        self.quantiles = torch.cat([quantiles, (sample < 0).float().mean()[None]])
        around = self.quantiles + _SMOOTHING * torch.arange(-2, 3, 2).to(quantiles)[:, None]
        below, cutoffs, above = sample[(around.clamp(0, 1) * (len(sample) - 1)).long()]
        widths = ((above - below) / 4 + _RESOLUTION)[:, None]
        distances = (logits - F.pad(cutoffs[:-1], (0, 1))[:, None]).div_(widths).clamp_(-20, 20)
        self._chosen = distances.sigmoid_()
        self._density = (1 - self._chosen).mul_(self._chosen).div_(widths)
        # A quantile moves with the rows around it, and probability 0.5 does not.
        self._pull = F.pad(1 / self._density[:-1].sum(1), (0, 1))

    def gradients(self, cutoffs: Tensor, weights: Tensor) -> Tensor:
        """Of each cutoff's weighted count of favoured rows, in the logits: (cutoffs, rows)."""
        density = self._density[cutoffs]
        direct = density * weights
        return direct.addcmul_(density, (direct.sum(1) * self._pull[cutoffs])[:, None], value=-1)

    def worst_gaps(self, members: Tensor, allowed: Tensor) -> Linearised:
        """The gaps that are furthest over what is allowed, or nearest to it.

        Args:
            members: Each row's weight in each group's rate, shape (groups, rows).
            allowed: By how much one group's rate may exceed another's: (cutoffs, groups, groups).
        """
        rates = self._chosen @ members.T
        violations = rates[:, :, None] - rates[:, None] - allowed
        n_watched = min(_MAX_CONSTRAINTS, len(rates) * (len(members) - 1))
        worst, at = violations.flatten().topk(n_watched)
        cutoffs, pairs = at // len(members) ** 2, at % len(members) ** 2
        contrast = members[pairs // len(members)] - members[pairs % len(members)]
        return Linearised(worst, self.gradients(cutoffs, contrast))


@dataclass(frozen=True)
class Tolerances:
    """The gaps that may remain. Each trades fairness for AUROC; a gap's last bit costs most."""

    at_cutoffs: float = 0.009  # at probability 0.5 and at the base rate, which the gates judge
    widening: float = 0.25  # per quantile away from them; gradual, since learners smooth the score
    elsewhere: float = 0.028  # far from both
    linear: float = 0.044  # the same for a linear learner, which is harder to steer
    swap: float = 0.008  # how far that learner's rate may move with the protected values
    early_swap: float = 0.012  # the same if it is stopped early
    base_rate: float = 0.001  # how far the share of favourable labels may move


@dataclass(frozen=True)
class Iterate:
    """The score so far, and the learners that have followed it."""

    logits: Tensor
    probabilities: Tensor
    base_rate: Tensor
    quantiles: Tensor  # of the cutoffs; the last is the base rate's
    members: Tensor  # each row's weight in each group's rate, shape (groups, rows)
    linear: LinearLearner
    early_stopped: LinearLearner

    @cached_property
    def decisions(self) -> Decisions:
        return Decisions(self.logits, self.quantiles)

    def on_logits(self, on_labels: Linearised) -> Linearised:
        derivative = self.probabilities * (1 - self.probabilities)
        return Linearised(on_labels.violations, on_labels.gradients * derivative)


Constraint = Callable[[Iterate], Linearised]  # with gradients in the score's logits


def constraints_for(allowed: Tolerances, scale: Tensor | None) -> list[Constraint]:
    """`scale` multiplies each two groups' tolerance: (groups, groups), or None for no parity."""

    def base_rate(at: Iterate) -> Linearised:
        sign, n_rows = torch.arange(-1.0, 2, 2, device=at.logits.device), len(at.logits)
        violations = sign * (at.probabilities.mean() - at.base_rate) - allowed.base_rate
        return at.on_logits(Linearised(violations, sign[:, None].expand(2, n_rows) / n_rows))

    def gaps(at: Iterate, decisions: Decisions, widest: float) -> Linearised:
        distances = (decisions.quantiles[:, None] - decisions.quantiles[-2:]).abs().amin(1)
        assert scale is not None
        tolerance = (allowed.at_cutoffs + allowed.widening * distances).clamp(max=widest)
        return decisions.worst_gaps(at.members, tolerance[:, None, None] * scale)

    def linear_parity(at: Iterate) -> Linearised:
        own = gaps(at, Decisions(at.linear.logits, at.quantiles), allowed.linear)
        return at.on_logits(at.linear.on_labels(own))

    unawareness: list[Constraint] = [
        base_rate,
        lambda at: at.on_logits(at.linear.swap_gaps(allowed.swap)),
        lambda at: at.on_logits(at.early_stopped.swap_gaps(allowed.early_swap)),
    ]
    if scale is None:
        return unawareness
    return [lambda at: gaps(at, at.decisions, allowed.elsewhere), *unawareness, linear_parity]
