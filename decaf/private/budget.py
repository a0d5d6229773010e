"""A guarantee, how its budget is shared among the reads, and how many people it takes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real

from ..errors import InputError
from . import noise

DELTA = 1e-6
MIN_EPSILON, MAX_EPSILON, MAX_DELTA = 0.001, 1_000, 0.001
# Of what a model may spend. What a step leaves unspent goes to the pairs.
SHARES = {
    "size": 0.01,
    "rows per person": 0.03,
    "common values": 0.12,
    "precision": 0.02,
    "ranges": 0.08,
    "columns": 0.19,
    "groups": 0.17,
    "choice of pairs": 0.06,
    "pairs": 0.22,
    "calibration": 0.06,
    "checks": 0.02,
    "links": 0.02,
}
ROLE_WEIGHT = 3  # the values of the target and of a protected column count as so many columns'
_EPSILONS = [0.1, 0.2, 0.5, 1, 1.5, 2, 3, 4, 5, 7, 10, 15, 20, 30, 50, 100]
_THRESHOLDS = 4  # a table needs room for so many common values
_DOUBT = 6  # standard deviations, which noise passes less than once in 10^9 times


@dataclass(frozen=True)
class Guarantee:
    """(epsilon, delta) differential privacy, for adding or removing one person.

    Half of delta pays for showing common values, and half for turning rho into epsilon.
    """

    epsilon: float
    delta: float = DELTA

    def __post_init__(self) -> None:
        if not (isinstance(self.epsilon, Real) and MIN_EPSILON <= self.epsilon <= MAX_EPSILON):
            raise InputError(
                f"`epsilon` is {self.epsilon!r}; give a number from {MIN_EPSILON} to "
                f"{MAX_EPSILON:,}. 1 is strong, and 10 is weak."
            )
        if not (isinstance(self.delta, Real) and 1e-12 <= self.delta <= MAX_DELTA):
            raise InputError(
                f"`delta` is {self.delta!r}; give a number from 1e-12 to {MAX_DELTA}, well under "
                "one over the number of people."
            )

    @property
    def rho(self) -> float:
        """The whole budget, in zero-concentrated differential privacy."""
        return noise.rho_of(self.epsilon, self.delta / 2)

    def epsilon_of(self, rho: float) -> float:
        """The epsilon that spending `rho` amounts to, at this delta."""
        return noise.epsilon_of(rho, self.delta / 2)


@dataclass(frozen=True)
class Allowance:
    """What some reads may spend together."""

    rho: float
    delta: float = 0.0

    @classmethod
    def of(cls, guarantee: Guarantee, share: float = 1) -> "Allowance":
        """A share of a guarantee's rho, with all the delta that common values may use."""
        return cls(guarantee.rho * share, guarantee.delta / 2)

    def share(self, step: str) -> float:
        """The rho that one step of the survey may spend."""
        return self.rho * SHARES[step]

    def people_of_a_value(self, n_columns: int) -> int:
        """About how many people must share a value, for it to be found."""
        weight = n_columns + 2 * (ROLE_WEIGHT - 1)
        scale = noise.scale_for(self.share("common values") / weight)
        return noise.threshold_for(scale, self.delta / n_columns)

    def fewest_people(self, n_columns: int) -> int:
        """How many people a table of this width needs, for its counts to rise above the noise."""
        return max(_THRESHOLDS * self.people_of_a_value(n_columns), 100)

    @property
    def doubt(self) -> int:
        """The most by which the noisy number of people is wrong."""
        return math.ceil(_DOUBT * noise.scale_for(self.share("size")))


def require_people(
    has_at_least: Callable[[int], bool], guarantee: Guarantee, needed: Callable[[Guarantee], int]
) -> None:
    """Raise if a table has too few people for a guarantee, and say which epsilon would do.

    `needed` depends on public facts alone. The error is for the owner's eyes.
    """
    if has_at_least(needed(guarantee)):
        return

    def ample(option: Guarantee) -> int:  # so that its noisy count is surely enough too
        return needed(option) + 3 * Allowance.of(option).doubt

    wider = (
        replace(guarantee, epsilon=epsilon) for epsilon in _EPSILONS if epsilon > guarantee.epsilon
    )
    enough = next((option for option in wider if has_at_least(ample(option))), None)
    remedy = f", or an `epsilon` of {enough.epsilon:g}" if enough else ", and no `epsilon` would do"
    raise InputError(
        f"The table has too few people for an `epsilon` of {guarantee.epsilon:g}: noise would "
        f"drown them. Nothing was spent. It takes about {ample(guarantee):,} people{remedy}."
    )
