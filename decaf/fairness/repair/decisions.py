"""Who a score favours, blurred a little so that each group's rate has a gradient."""

import torch
from torch import Tensor
from torch.nn import functional as F

from .anchor import Anchor
from .solver import Linearised

_SMOOTHING = 0.012  # the share of rows a decision is blurred over: more is steadier, and less exact
_RESOLUTION = 0.02  # in log-odds: finer would rely on differences that no learner can see
_USUALLY_WATCHED = 64  # gaps in each step: more take longer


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
