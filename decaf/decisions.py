"""A score's decisions at many cuts, smoothed so that their rates have slopes."""

import torch
from torch import Tensor
from torch.nn import functional as F

from .quadratic import Limits

_SOFTNESS = 0.012  # a decision is blurred over about this share of the rows
_RESOLUTION = 0.02  # in log-odds; no learner tells closer scores apart
_MAX_LIMITS = 64


class Decisions:
    """Who is favoured at some quantiles of a score and, last, at probability 0.5."""

    def __init__(self, logits: Tensor, levels: Tensor) -> None:
        sample = logits[::2].sort().values
        self.levels = torch.cat([levels, (sample < 0).float().mean()[None]])
        around = self.levels + _SOFTNESS * torch.arange(-2, 3, 2).to(levels)[:, None]
        below, cuts, above = sample[(around.clamp(0, 1) * (len(sample) - 1)).long()]
        widths = ((above - below) / 4 + _RESOLUTION)[:, None]
        distances = (logits - F.pad(cuts[:-1], (0, 1))[:, None]).div_(widths).clamp_(-20, 20)
        self._chosen = distances.sigmoid_()
        self._near = (1 - self._chosen).mul_(self._chosen).div_(widths)
        # A quantile moves with the rows around it, and probability 0.5 does not.
        self._pull = F.pad(1 / self._near[:-1].sum(1), (0, 1))

    def slopes(self, cuts: Tensor, weights: Tensor) -> Tensor:
        """How each cut's weighted count of favoured rows moves with each logit: (cuts, rows)."""
        near = self._near[cuts]
        direct = near * weights
        return direct.addcmul_(near, (direct.sum(1) * self._pull[cuts])[:, None], value=-1)

    def limits(self, members: Tensor, allowed: Tensor) -> Limits:
        """The gaps that are furthest over what is allowed, or nearest to it.

        Args:
            members: Each row's weight in each group's rate, shape (groups, rows).
            allowed: By how much one group's rate may exceed another's: (cuts, groups, groups).
        """
        rates = self._chosen @ members.T
        excess = rates[:, :, None] - rates[:, None] - allowed
        worst, at = excess.flatten().topk(min(_MAX_LIMITS, len(rates) * (len(members) - 1)))
        cuts, pairs = at // len(members) ** 2, at % len(members) ** 2
        contrast = members[pairs // len(members)] - members[pairs % len(members)]
        return Limits(worst, self.slopes(cuts, contrast))
