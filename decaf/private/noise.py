"""OpenDP's exact mechanisms on integers, and its accounting. Noise is the system's, with no seed.

Costs are in rho, of zero-concentrated differential privacy (Bun and Steinke, 2016), which adds up.
`rows` is the most that one person has, and so the most by which they can move any count or score.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist
from typing import Any

from ..errors import InputError

_MARGIN = 1 + 1e-9  # OpenDP rounds every cost up


@dataclass(frozen=True)
class NoiseMechanism:
    """A way to add noise. `rho` and `delta` are OpenDP's reckoning of what one `draw` costs."""

    name: str
    draw: Callable[[Any], Any]
    scale: float
    rho: float
    delta: float = 0.0
    threshold: int | None = None


@cache
def opendp() -> Any:
    """Import OpenDP, or say how to install it."""
    try:
        import opendp.prelude
    except ImportError:
        raise InputError(
            "Differential privacy needs an extra; run `pip install 'fairrelease[privacy]'`."
        ) from None
    opendp.prelude.enable_features("contrib")
    return opendp.prelude


def scale_for(rho: float, rows: int = 1) -> float:
    """The standard deviation of the noise on each count of a table that costs this much."""
    return rows / math.sqrt(2 * rho) * _MARGIN


def threshold_for(scale: float, delta: float, rows: int = 1) -> int:
    """About the noisy count that none of one person's own values reaches, but for `delta`."""
    return rows + math.ceil(-NormalDist().inv_cdf(delta / rows) * scale) + 1


def gaussian(rho: float, rows: int) -> NoiseMechanism:
    """Adds discrete Gaussian noise to a list of counts."""
    library, scale = opendp(), scale_for(rho, rows)
    space = library.vector_domain(library.atom_domain(T="i64")), library.l2_distance(T="i64")
    draw = library.m.make_gaussian(*space, scale)
    return NoiseMechanism("Gaussian", draw, scale, draw.map(rows))


def thresholded(rho: float, delta: float, rows: int) -> NoiseMechanism:
    """Adds Gaussian noise to counts by key, and keeps only those that come out high."""
    library, scale = opendp(), scale_for(rho, rows)
    integers = library.atom_domain(T="i64")
    distance = library.l02inf_distance(library.absolute_distance(T="i64"))

    def at(threshold: int) -> Any:
        space = library.map_domain(integers, integers), distance
        return library.m.make_gaussian_threshold(*space, scale, threshold)

    threshold = threshold_for(scale, delta, rows)
    while at(threshold).map((rows, rows, rows))[1] > delta:
        threshold += 1
    rho, delta = at(threshold).map((rows, rows, rows))
    threshold += 1  # so that the cost holds whether or not a count on the threshold is kept

    def draw(counts: dict[Any, int]) -> dict[Any, int]:
        keys, kept = list(counts), at(threshold)(dict(enumerate(counts.values())))
        return {keys[place]: count for place, count in kept.items()}

    return NoiseMechanism("Gaussian with a threshold", draw, scale, rho, delta, threshold)


def top(k: int, rho: float, rows: int) -> NoiseMechanism:
    """Picks the places of k high scores, by the exponential mechanism."""
    library, scale = opendp(), scale_for(rho / k, rows)
    space = library.vector_domain(library.atom_domain(T="i64")), library.linf_distance(T="i64")
    draw = library.m.make_noisy_top_k(*space, library.zero_concentrated_divergence(), k, scale)
    return NoiseMechanism("exponential", draw, scale, draw.map(rows))


def epsilon_of(rho: float, delta: float) -> float:
    """The epsilon that `rho` amounts to (Canonne, Kamath and Steinke, 2020)."""
    if rho <= 0:
        return 0.0
    return opendp().c.make_zCDP_to_approxDP(gaussian(rho, 1).draw).map(1).epsilon(delta)


@cache
def rho_of(epsilon: float, delta: float) -> float:
    """The largest rho that stays within this epsilon."""
    from scipy.optimize import brentq  # slow to import, and a config needs none of it

    power = brentq(
        lambda log_rho: epsilon_of(math.exp(log_rho), delta) - epsilon, -60, math.log(epsilon)
    )
    return math.exp(power) * (1 - 1e-7)
