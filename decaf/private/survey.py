"""Every question that a model asks of the real rows, in order."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..schema.roles import is_favourable
from .calibration import calibrate
from .curator import Census, Curator
from .domain import Domain
from .exploration import explore
from .known import Known
from .levels import merge_cells
from .measurements import Measurements
from .pairs import Pairs
from .plan import Plan

_MOST_CELLS, _MOST_ROWS = 20_000_000, 1_000_000  # held at once
_CAPS = [1, 2, 3, 4, 6, 8, 12, 16, 24, 36, 52, 100, 200, 400, 1_000]  # rows of a person
_MOST_LEFT_OUT = 0.1  # of the rows; noise grows with the cap, so it is no higher than this needs
_MOST_STRATA, _MOST_LEVELS = 4, 20
_ROWS_OF_A_CELL, _ROWS_OF_A_LEVEL, _ROWS_OF_A_STRATUM = 5, 8, 250  # in standard deviations


def survey(census: Census, plan: Plan) -> Measurements:
    allowance = census.account.allowance
    people = max(round(census.count("size", allowance.share("size")).values[0]), 1)
    cap, left_out = _cap(census, plan)
    share = min(1, min(_MOST_ROWS, _MOST_CELLS / len(plan.blanks)) / people / cap)
    curator = census.admit(cap, share).seeing(partial(_plain, plan.blanks))
    domains = explore(curator, plan.blanks, plan.known, [plan.target or "", *plan.protected])
    curator = curator.seeing(lambda rows: [own.encode(rows[own.name]) for own in domains])

    found = Measurements(people, cap, left_out, share, domains, None, [0], [])
    found = _count_columns(curator, plan, found)
    found = replace(found, levels=_levels(curator, plan, found))
    pairs, protected = Pairs(curator, found), [*map(plan.place, plan.protected)]
    found = replace(found, checks=pairs.for_checks(), pairs=pairs.with_groups(protected))
    is_calibrated = plan.target is not None and bool(protected)
    mixture, kept_back = found.mixture(), allowance.share("calibration") * is_calibrated
    found = pairs.add_most_needed(found, mixture, kept_back)
    if is_calibrated:
        found = calibrate(curator, found, mixture, protected)
    return replace(found, reads=census.account.reads)


def _plain(blanks: Sequence[Domain], rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({blank.name: blank.plain(rows[blank.name]) for blank in blanks}, copy=False)


def _cap(census: Census, plan: Plan) -> tuple[int, float]:
    """The most rows of a person to admit, and about what share of the rows that leaves out."""
    if not plan.is_keyed:
        return 1, 0.0
    step = "rows per person"
    counts = census.count(step, census.account.allowance.share(step), _CAPS[:-1])
    people = np.where(counts.array > 3.5 * counts.scale, counts.array, 0)

    def left_out(cap: int) -> float:
        return float(np.subtract(_CAPS, cap).clip(0) @ people / max(_CAPS @ people, 1))

    cap = plan.rows_per_person or next(own for own in _CAPS if left_out(own) <= _MOST_LEFT_OUT)
    return cap, round(left_out(cap), 2)


def _count_columns(curator: Curator, plan: Plan, found: Measurements) -> Measurements:
    """The target alone, and every other column by the target's strata."""
    domains, budget = found.domains, curator.account.allowance.share("columns")
    weights = [own.size ** (2 / 3) for own in domains]  # which gives the least error in all
    rhos = [budget * weight / sum(weights) for weight in weights]
    counted = {}
    if plan.target is not None:
        at = plan.place(plan.target)
        own = domains[at]
        counted[at] = curator.count("columns", own.name, rhos[at], lambda rows: rows[at], own.size)
        alone = replace(found, domains=[own], columns=[counted[at]])
        rows, noise = alone.estimated(0).T, counted[at].scale
        most = int(np.clip(rows.sum() / noise / _ROWS_OF_A_STRATUM, 2, _MOST_STRATA))
        strata = merge_cells(own, rows, most, 5 * noise, _sides(own, plan))
        found = replace(found, target=at, strata=strata)
    for at, own in enumerate(domains):
        if at != found.target:
            question, size = partial(_by_stratum, found, at), found.n_strata * own.size
            counted[at] = curator.count("columns", own.name, rhos[at], question, size)
    return replace(found, columns=[counted[at] for at in range(len(domains))])


def _by_stratum(found: Measurements, column: int, cells: list[np.ndarray]) -> np.ndarray:
    return found.strata_of(cells) * found.domains[column].size + cells[column]


def _sides(domain: Domain, plan: Plan) -> list[Any] | None:
    """What keeps a column's cells apart: being favourable or not, or being different groups."""
    values = pd.Series(domain.middles if domain.is_number else domain.values)
    cuts = sorted(plan.known.get(domain.name, Known()).cuts)
    if values.empty:
        return None
    if domain.name == plan.target and plan.favourable is not None:
        return [*is_favourable(values, plan.favourable), False, False]
    if domain.name in plan.protected and (cuts or not domain.ranges):
        groups = np.searchsorted(cuts, values, side="right") if cuts else range(len(values))
        return [*groups, groups[-1], groups[-1]]
    return None


def _levels(curator: Curator, plan: Plan, found: Measurements) -> list[list[int]]:
    """As many as leave a pair's cells well clear of its noise."""
    noise = curator.scale(curator.account.allowance.share("pairs") * 2 / len(found.domains))
    room = found.admitted_rows / found.n_strata / (_ROWS_OF_A_CELL * noise)
    most, levels = float(np.clip(room**0.5, 3, _MOST_LEVELS)), []
    for at, domain in enumerate(found.domains):
        if at == found.target:  # the strata say it all
            levels.append([0] * domain.size)
            continue
        sides = _sides(domain, plan)
        # Neighbouring numbers are alike, and so lose less by merging than categories do.
        own_most = 1.5 * most if not domain.is_number else 1 if sides else most
        rows = found.estimated(at).T
        levels.append(merge_cells(domain, rows, int(own_most), _ROWS_OF_A_LEVEL * noise, sides))
    return levels
