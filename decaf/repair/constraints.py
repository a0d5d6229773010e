"""What the fair score must obey. Each constraint is a function of the solver's current iterate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from .anchor import Anchor
from .learner import LinearLearner
from .solver import Linearised

_SMOOTHING = 0.012  # the share of rows a decision is blurred over: more is steadier, and less exact
_RESOLUTION = 0.02  # in log-odds: finer would rely on differences that no learner can see
N_EVEN_CUTOFFS = 12  # more leave less room for a gap between two of them, and take longer
_LEAST_GAP = 0.001  # smaller would chase the few rows above a high cutoff
_KNOWN_TO = 2.5  # standard errors
_LARGE_TABLE_ROWS = 15_000
_MAX_CONSTRAINTS = 64  # more watch more gaps in each step, which then takes longer


class Decisions:
    """Who is favoured at some quantiles of a score and, last, at probability 0.5."""

    def __init__(self, logits: Tensor, quantiles: Tensor) -> None:
        sample = logits[::2].sort().values
        self.quantiles = torch.cat([quantiles, (sample < 0).float().mean()[None]])
        around = self.quantiles + _SMOOTHING * torch.arange(-2, 3, 2).to(quantiles)[:, None]
        below, cutoffs, above = sample[(around.clamp(0, 1) * (len(sample) - 1)).long()]
        self._widths = ((above - below) / 4 + _RESOLUTION)[:, None]
        self._cutoffs = F.pad(cutoffs[:-1], (0, 1))[:, None]
        self._chosen = self._blurred(logits)
        self._density = (1 - self._chosen).mul_(self._chosen).div_(self._widths)
        # A quantile moves with the rows around it, and probability 0.5 does not.
        self._pull = F.pad(1 / self._density[:-1].sum(1), (0, 1))

    def gradients(self, cutoffs: Tensor, weights: Tensor) -> Tensor:
        """Of each cutoff's weighted count of favoured rows, in the logits: (cutoffs, rows)."""
        density = self._density[cutoffs]
        direct = density * weights
        return direct.addcmul_(density, (direct.sum(1) * self._pull[cutoffs])[:, None], value=-1)

    def rates(self, members: Tensor, anchor: Anchor | None, real_logits: Tensor) -> Tensor:
        """Each group's favourable rate, shape (cutoffs, groups)."""
        rates = self._chosen @ members.T
        if anchor is None:
            return rates
        return anchor.corrected(rates, self._chosen.mean(1), self._blurred(real_logits))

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
        n_watched = min(_MAX_CONSTRAINTS, len(rates) * 2 * (len(members) - 1))
        at = torch.where(is_worst, violations, violations - 1).flatten().topk(n_watched).indices
        worst = violations.flatten()[at]
        cutoffs, pairs = at // len(members) ** 2, at % len(members) ** 2
        contrast = members[pairs // len(members)] - members[pairs % len(members)]
        return Linearised(worst, self.gradients(cutoffs, contrast))

    def _blurred(self, logits: Tensor) -> Tensor:
        return (logits - self._cutoffs).div_(self._widths).clamp_(-20, 20).sigmoid_()


@dataclass(frozen=True)
class Tolerances:
    """The gaps that may remain. Each trades fairness for AUROC; a gap's last bit costs most."""

    at_cutoffs: float = 0.009  # at the cutoffs that the gates judge
    widening: float = 0.25  # per quantile away from them; gradual, since learners smooth the score
    elsewhere: float = 0.028  # far from all of them
    linear: float = 0.044  # the same for a linear learner, which is harder to steer
    swap: float = 0.008  # how far that learner's rate may move with the protected values
    early_swap: float = 0.012  # the same if it is stopped early
    base_rate: float = 0.001  # how far the share of favourable labels may move
    of_rate: float = 1.0  # the most that a gap may be of the share of people favoured

    @classmethod
    def of(cls, n_rows: int, ratio: float | None) -> "Tolerances":
        """On a small table, a linear learner may lean one way so that others lean less the other.

        As with a gap's threshold, most of what a `ratio` allows is left for the learners' luck.
        """
        lean = min(max((_LARGE_TABLE_ROWS / n_rows) ** 0.5, 1), 2.75)
        of_rate = (1 - ratio) / 5 if ratio else cls.of_rate
        return cls(swap=cls.swap * lean, early_swap=cls.early_swap / lean, of_rate=of_rate)


@dataclass(frozen=True)
class Iterate:
    """The score so far, and the learners that have followed it."""

    logits: Tensor
    probabilities: Tensor
    base_rate: Tensor
    quantiles: Tensor  # of the cutoffs: evenly spaced ones, then those that the gates judge
    members: Tensor  # each row's weight in each group's rate, shape (groups, rows)
    linear: LinearLearner
    early_stopped: LinearLearner
    anchor: Anchor | None
    real_logits: Tensor  # of the anchor's rows
    real_linear_logits: Tensor
    unrepaired: Tensor  # each group's lead over everyone before repair, shape (cutoffs, groups)

    @cached_property
    def decisions(self) -> Decisions:
        return Decisions(self.logits, self.quantiles)

    def on_logits(self, on_labels: Linearised) -> Linearised:
        derivative = self.probabilities * (1 - self.probabilities)
        return Linearised(on_labels.violations, on_labels.gradients * derivative)


Constraint = Callable[[Iterate], Linearised]  # with gradients in the score's logits


@dataclass(frozen=True)
class Sizes:
    """What the sizes of the groups mean for the constraints.

    Attributes:
        scale: It multiplies each two groups' tolerance: (groups, groups), or None for no parity.
        errors: The standard errors of their gaps: (groups, groups).
        unlearnt: The share of each group's correction that flexible learners miss: (groups,).
        profiles: Protected values to swap, as features: (profiles, protected features).
        swap_scale: It multiplies each two profiles' tolerance: (profiles, profiles).
    """

    scale: Tensor | None
    errors: Tensor
    unlearnt: Tensor
    profiles: Tensor
    swap_scale: Tensor


def constraints_for(allowed: Tolerances, sizes: Sizes) -> list[Constraint]:
    scale = sizes.scale

    def base_rate(at: Iterate) -> Linearised:
        sign, n_rows = torch.arange(-1.0, 2, 2, device=at.logits.device), len(at.logits)
        violations = sign * (at.probabilities.mean() - at.base_rate) - allowed.base_rate
        return at.on_logits(Linearised(violations, sign[:, None].expand(2, n_rows) / n_rows))

    def gaps(at: Iterate, decisions: Decisions, rates: Tensor, widest: float) -> Linearised:
        assert scale is not None
        quantiles = decisions.quantiles
        distances = (quantiles[:, None] - quantiles[N_EVEN_CUTOFFS:]).abs().amin(1)
        tightest = (allowed.of_rate * (1 - quantiles)).clamp(_LEAST_GAP, allowed.at_cutoffs)
        further = (allowed.widening * distances).clamp(max=widest - allowed.at_cutoffs)
        # Away from the gated cutoffs, no gap is closed more exactly than the real rows can show it.
        room = scale.maximum(_KNOWN_TO * sizes.errors / allowed.elsewhere)
        tolerance = tightest[:, None, None] * scale + further[:, None, None] * room
        return decisions.worst_gaps(rates, at.members, tolerance)

    def parity(at: Iterate) -> Linearised:
        rates = at.decisions.rates(at.members, at.anchor, at.real_logits)
        return gaps(at, at.decisions, rates + sizes.unlearnt * at.unrepaired, allowed.elsewhere)

    def linear_parity(at: Iterate) -> Linearised:
        decisions = Decisions(at.linear.logits, at.quantiles)
        rates = decisions.rates(at.members, at.anchor, at.real_linear_logits)
        own = gaps(at, decisions, rates, allowed.linear)
        return at.on_logits(at.linear.on_labels(own))

    def swaps(at: Iterate, learner: LinearLearner, tolerance: float) -> Linearised:
        return at.on_logits(learner.swap_gaps(sizes.profiles, tolerance * sizes.swap_scale))

    unawareness: list[Constraint] = [
        base_rate,
        lambda at: swaps(at, at.linear, allowed.swap),
        lambda at: swaps(at, at.early_stopped, allowed.early_swap),
    ]
    if scale is None:
        return unawareness
    return [parity, *unawareness, linear_parity]
