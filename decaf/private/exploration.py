"""Find each column's values, precision and ranges from noisy counts, unless they were declared.

Numbers are first counted on a fixed grid of magnitudes. The crowded ranges are then cut finer and
counted again, so no bound is ever a real row's own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ..schema.scales import DAY
from .budget import ROLE_WEIGHT
from .curator import Curator
from .domain import CALENDARS, Domain, Known

_MAGNITUDES = [float(f"{digit}e{power}") for power in range(-9, 19) for digit in (1, 2, 5)]
_EDGES = [*(-edge for edge in _MAGNITUDES[::-1]), 0.0, *_MAGNITUDES]
_YEARS = [1685, 1900, 1940, 1970, 1990, 2005, 2015, 2020, 2025, 2030, 2040, 2100, 2255]
_INSTANT_EDGES = [float(np.datetime64(str(year), "us").astype(np.int64)) for year in _YEARS]
_NUMBER_GRAINS = [float(f"1e{power}") for power in range(3, -7, -1)]
_TIME_GRAINS = [3_600e6, 900e6, 60e6, 1e6, 1e3]
_ROUNDS = 4  # the last is needed only by numbers that lie close together, far from 0
_SURE, _LIKELY = 4.5, 2  # standard deviations; the lower will do beside a range that is sure
_PIECE = 6  # standard deviations that a piece should have on average
_END_PIECES = 4
_MOST_PIECES, _FINEST = 48, 1 / 24  # the latter is a share of the rows


def explore(
    curator: Curator, blanks: Sequence[Domain], known: Mapping[str, Known], roles: Sequence[str]
) -> list[Domain]:
    """Give each blank domain its cells, from what is `known` or else from noisy counts.

    `curator` sees plain columns. `roles` are those whose values matter most.
    """
    allowance, told = (
        curator.account.allowance,
        {d.name: known.get(d.name, Known()) for d in blanks},
    )
    weights = {
        n: ROLE_WEIGHT if n in roles else 1 for n, declared in told.items() if not declared.values
    }
    n_numbers = sum(blank.is_number and blank.name in weights for blank in blanks)
    domains = []
    for blank in blanks:
        declared = told[blank.name]
        if declared.values:
            domains.append(replace(blank, values=list(declared.values)))
            continue
        rho = allowance.share("common values") * weights[blank.name] / sum(weights.values())
        common = curator.common_values(blank.name, rho, allowance.delta / len(weights) * 0.999)
        low, high = declared.range or (-np.inf, np.inf)
        domain = replace(
            blank, values=[v for v in common if not declared.range or low <= v <= high]
        )
        if domain.is_number:
            domain = _with_ranges(curator, domain, declared, n_numbers)
        domains.append(domain)
    return domains


def _with_ranges(curator: Curator, domain: Domain, known: Known, n_numbers: int) -> Domain:
    def others(rows: pd.DataFrame) -> np.ndarray:
        numbers = rows[domain.name].mask(rows[domain.name].isin(domain.values)).dropna().to_numpy()
        return numbers.clip(*known.range) if known.range else numbers

    curator, allowance = curator.seeing(others), curator.account.allowance
    grain, n_rows = _grain(curator, domain, allowance.share("precision") / n_numbers)
    domain, rho = replace(domain, grain=grain), allowance.share("ranges") / n_numbers / _ROUNDS
    if known.range:  # its high end is a value too
        low, high = known.range
        found = {(low, high + domain.step / 2 if domain.step else high): n_rows}
    else:
        is_instant = domain.scale and domain.scale.is_instant
        found = _crowded(curator, domain, rho, [_INSTANT_EDGES if is_instant else _EDGES])
    wholes = list(found)
    for _ in range(_ROUNDS - 1):
        enough = max(_PIECE * curator.scale(rho), _FINEST * sum(found.values()))
        edges = {ends: _cut(domain, *ends, rows / enough) for ends, rows in found.items()}
        edges = {ends: cut for ends, cut in edges.items() if len(cut) > 2}
        if not edges:
            break
        pieces = _crowded(curator, domain, rho, list(edges.values()))
        was_cut = [(low, high) for low, high in edges if any(low <= at < high for at, _ in pieces)]
        found = {ends: rows for ends, rows in found.items() if ends not in was_cut} | pieces
    # The rows may fill only a part of the outermost ranges, and their next count will show which.
    ranges = sorted(found)
    outermost = [] if known.range else [*ranges[:1], *ranges[-1:]]
    full = [ends for ends in outermost if found[ends] > _FINEST / 2 * sum(found.values())]
    cuts = [
        *known.cuts,
        *(edge for ends in full for edge in _cut(domain, *ends, _END_PIECES)[1:-1]),
    ]
    return replace(domain, ranges=_tidied(domain, ranges + _gaps(ranges, wholes), cuts))


def _gaps(
    ranges: list[tuple[float, float]], wholes: list[tuple[float, float]]
) -> list[tuple[float, float]]:
    """The stretches between ranges that may hold rows, though too thinly for a piece to show it.

    They are those in a range that was crowded as a whole, and the one around 0, where the grid is
    so fine that no range is crowded.
    """
    return [
        (low, high)
        for (_, low), (high, _) in pairwise(ranges)
        if low < 0 < high or any(max(low, first) < min(high, last) for first, last in wholes)
    ]


def _tidied(
    domain: Domain, found: list[tuple[float, float]], cuts: Sequence[float]
) -> list[tuple[float, float]]:
    """Within what the type can hold, and divided at the cuts."""
    if isinstance(grain := domain.grain, float):  # the first number that is not under each
        nearest = domain.on_grain(np.array(cuts, float), grain)
        cuts = domain.on_grain(nearest + grain * (nearest < cuts), grain).tolist()
    ranges = (
        ends
        for low, high in np.clip(sorted(found), *domain.limits).tolist()
        if low < high
        for ends in pairwise([low, *sorted({at for at in cuts if low < at < high}), high])
    )
    return [ends for ends in ranges if _has_room(domain, *ends)]


def _grain(curator: Curator, domain: Domain, rho: float) -> tuple[float | str | None, float]:
    """The finest that a good share of the numbers need, and how many numbers there are."""
    grains: list[Any] = [size for size in _NUMBER_GRAINS if size >= 1 or not domain.is_whole]
    if domain.scale and domain.scale.kind not in (None, "decimal"):
        days = list(CALENDARS) if domain.scale.is_instant else [float(DAY)]
        grains = days if domain.scale.kind == "date" else [*days, *_TIME_GRAINS, 1.0]

    def coarsest(numbers: np.ndarray) -> np.ndarray:
        slack = 0 if domain.is_whole else 1e-7 if "32" in domain.dtype else 1e-14
        fits = [
            abs(domain.on_grain(numbers, option) - numbers) <= slack * abs(numbers)
            for option in grains
        ]
        return np.array([*fits, np.ones(len(numbers), bool)]).argmax(axis=0)

    counts = curator.count("precision", domain.name, rho, coarsest, len(grains) + 1)
    rows = np.where(counts.array > 3.5 * counts.scale, counts.array, 0)
    if not rows.any():  # so the common values are all there is to go by
        rows = np.bincount(coarsest(np.array(domain.values, float)), minlength=len(rows)) * 1e-9
    needed = np.flatnonzero(rows > rows.sum() / 20)
    finest = needed[-1] if len(needed) else len(grains)
    return [*grains, grains[-1] if domain.is_whole else None][finest], rows.sum()


def _crowded(
    curator: Curator, domain: Domain, rho: float, stretches: list[list[float]]
) -> dict[tuple[float, float], float]:
    """The ranges between these edges that hold rows, with their noisy counts."""
    ranges = sorted(ends for edges in stretches for ends in pairwise(edges))
    lows, highs = np.array(ranges).T

    def place(numbers: np.ndarray) -> np.ndarray:
        at = lows.searchsorted(numbers, side="right") - 1
        return np.where(numbers <= highs[at], at, -1)

    counts = curator.count("ranges", domain.name, rho, place, len(ranges))
    scores, has_room = counts.array / counts.scale, [_has_room(domain, *ends) for ends in ranges]
    is_kept, is_joined = (scores > _SURE) & has_room, highs[:-1] == lows[1:]
    for value in domain.values:  # a common value vouches for the numbers around it
        is_kept |= (lows <= value) & (value < highs) & (scores > _LIKELY) & has_room
    for _ in ranges:
        is_beside = np.append(is_kept[1:] & is_joined, 0) | np.append(0, is_kept[:-1] & is_joined)
        is_kept |= is_beside.astype(bool) & (scores > _LIKELY) & has_room
    return {ranges[at]: counts.values[at] for at in np.flatnonzero(is_kept)}


def _cut(domain: Domain, low: float, high: float, pieces: float) -> list[float]:
    """Edges that are round numbers, for about so many pieces."""
    if pieces < 2:
        return [low, high]
    least = max((high - low) / min(pieces, _MOST_PIECES), domain.step)
    unit = domain.step if isinstance(domain.grain, str) else 1
    power = 10 ** np.floor(np.log10(least / unit))
    width = next(
        unit * power * factor for factor in (1, 2, 5, 10) if unit * power * factor >= least * 0.8
    )
    inner = np.arange(np.floor(low / width) + 1, np.ceil(high / width)) * width
    return [low, *sorted({edge for edge in inner.round(12).tolist() if low < edge < high}), high]


def _has_room(domain: Domain, low: float, high: float) -> bool:
    """Whether a number can lie in this range that is not one of the common values."""
    if not isinstance(domain.grain, float):
        return True
    first, after = np.ceil((np.array([low, high]) / domain.grain).round(6))
    return after - first > sum(low <= value < high for value in domain.values)
