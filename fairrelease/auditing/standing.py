"""Whether each group of a partition is within a threshold, past it, or undecided.

Two groups that have people enough are past it when their figure is. Others are past it when their
whole interval is. The largest of many figures is partly luck, which both rules allow for.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from fairrelease.auditing.contrasts import Contrasts
from fairrelease.decaf.metrics.estimate import Estimate, Z

# Training rows flatter a table that was made from them, so the upper margin is this much wider.
_OPTIMISM = 0.25


@dataclass(frozen=True)
class Worst:
    """The largest of some figures: by how much group `high` is favoured over group `low`."""

    figure: Estimate
    contrasts: Contrasts
    high: int
    low: int


class Standing:
    """Arrays have shape (deciders, groups, groups)."""

    def __init__(self, measured: list[Contrasts], limit: float, n_cutoffs: int) -> None:
        self._measured = measured
        self._value, below, above, luck = (
            np.array([getattr(each, name) for each in measured])
            for name in ["value", "below", "above", "luck"]
        )
        is_precise = np.array([each.is_precise for each in measured])
        n_groups, has_enough = is_precise.shape[1], is_precise.any(axis=0)
        self._is_other = ~np.eye(n_groups, dtype=bool)
        n_tries = max(n_groups * (n_groups - 1) // 2, 1) * n_cutoffs
        self._low = self._value - below / Z * -ndtri(0.025 / n_tries)
        self._high = self._value + above * (1 + _OPTIMISM)

        luck[:, :2, :2] = 0  # the two largest groups would be compared in any case
        are_precise = is_precise[:, :, None] & is_precise[:, None] & self._is_other
        self._past = np.where(are_precise, self._value - luck, self._low) > limit
        is_second_look = np.array([each.is_second_look for each in measured])
        if self._past[~is_second_look].any():  # then it would only add its luck to the figure
            self._past[is_second_look] = False
        self.is_past = np.asarray(_either(self._past).any(axis=1))
        # Where only that allowance keeps a pair from being past, its smaller group is undecided.
        is_borderline = np.tril(_either(are_precise & (self._value > limit))).any(axis=1)
        decided = has_enough & (self.is_past | ~is_borderline)
        self.is_within = decided & ~self.is_past & (decided.sum() > 1)
        self._counted = self._past | (are_precise & decided[:, None] & decided)
        self._is_reference = decided | (np.arange(n_groups) < 2)

    def worst(self, learner: str | None = None) -> Worst | None:
        """Among the groups that were decided."""
        is_asked = np.array([learner in (None, each.learner) for each in self._measured])
        counted = self._counted & is_asked[:, None, None]
        past = counted & self._past
        return self._worst_of(past if past.any() else counted, counted)

    def worst_for(self, group: int) -> Worst | None:
        """Against the groups that were decided, or else the two largest."""
        is_own = np.arange(len(self.is_past)) == group
        involved = is_own[:, None] | is_own
        if self.is_past[group] or self.is_within[group]:
            counted = self._counted & involved
            return self._worst_of(counted & self._past if self.is_past[group] else counted, counted)
        is_shown = np.array([each.is_shown for each in self._measured])[:, None, None]
        allowed = self._is_reference | is_own
        among = is_shown & involved & allowed[:, None] & allowed & self._is_other
        return self._worst_of(among, among)

    def _worst_of(self, among: np.ndarray, bounding: np.ndarray) -> Worst | None:
        if not among.any():
            return None
        at = np.unravel_index(np.where(among, self._value, -np.inf).argmax(), among.shape)
        value = float(self._value[at])
        low = np.clip(self._low[bounding].max(), 0, value)
        high = np.clip(self._high[bounding].max(), value, 1)
        figure = Estimate(value, float(low), float(high))
        return Worst(figure, self._measured[at[0]], int(at[1]), int(at[2]))


def _either(pairs: np.ndarray) -> np.ndarray:
    """Which two groups are marked, by any decider and in either direction."""
    marked = np.asarray(pairs.any(axis=0))
    return marked | marked.T
