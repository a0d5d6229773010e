"""Rows that are made from the noisy counts alone. From here on they take the real rows' place."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..errors import InputError
from ..schema.columns import decimals_of
from ..schema.constraints import Constraint, Formula
from ..schema.schema import LEAST_ALLOWED
from .calibration import calibrated_weights
from .measurements import Measurements
from .mixture import spread_evenly

_STEPS = 160
_DRAWN = 4  # times the rows wanted, so that weighting repeats few
_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 20_000, 100_000, 3_000_000
_NOTICEABLE = 0.05  # of the rows


def stand_in_rows(
    found: Measurements, n_rows: int, seed: int, rules: Sequence[Constraint] = ()
) -> pd.DataFrame:
    """In the source's own types."""
    random, mixture = np.random.default_rng(seed), found.mixture()
    mixture.fit(found.tables, _STEPS)
    cells = found.draw(mixture, _DRAWN * n_rows, random)
    weights, columns = calibrated_weights(found, cells), {}
    for at, domain in enumerate(found.domains):
        own = _with_lost_replaced(found, at, cells[at], found.strata_of(cells), random)
        columns[domain.name] = domain.decode(own, random.random(len(own)))
    table = pd.DataFrame(columns)
    weights *= _obeying(table, found, rules)
    chosen = random.permutation(spread_evenly(np.zeros(n_rows, int), weights[None], random))
    table = table.iloc[chosen].reset_index(drop=True)
    return pd.DataFrame({own.name: own.restore(table[own.name]) for own in found.domains})


def training_rows(found: Measurements) -> int:
    """Stand-ins are free, so the generator gets enough to learn all that they hold."""
    return min(max(found.rows, _FEWEST_ROWS), _MOST_ROWS, _MOST_CELLS // len(found.domains))


def loss_notes(found: Measurements) -> list[str]:
    """What the rows lack, that a user would not expect them to."""
    lost, notes = lost_shares(found), []
    for at, domain in enumerate(found.domains):
        is_empty = not found.estimated(at)[:, : domain.missing].any()
        if is_empty and lost.get(domain.name, 0) < _NOTICEABLE:
            notes.append(
                f"Column {domain.name!r} is empty, since too few people have a value of it"
            )
    if found.left_out >= _NOTICEABLE:
        notes.append(
            f"About {found.left_out:.0%} of the source's rows were left out, since no more than "
            f"{found.rows_per_person} of a person's are used"
        )
    for name, share in lost.items():
        if share >= _NOTICEABLE:
            fate = "are left empty" if _is_mostly_lost(found, name) else "get a common value"
            notes.append(
                f"In column {name!r}, about {min(share, 1):.0%} of the rows have a value that is "
                f"too rare to be found privately, and {fate}; to keep them, declare the column's "
                "values or range"
            )
    return notes


def lost_shares(found: Measurements) -> dict[str, float]:
    """By column, the share of rows whose value was too rare to be found."""
    shares = (found.estimated(at)[:, -1].sum() for at in range(len(found.domains)))
    return {
        domain.name: float(rows / found.admitted_rows)
        for domain, rows in zip(found.domains, shares, strict=True)
        if rows
    }


def _is_mostly_lost(found: Measurements, name: str) -> bool:
    at = [own.name for own in found.domains].index(name)
    rows = found.estimated(at).sum(0)
    return bool(rows[-1] >= rows[: found.domains[at].missing].sum())


def _with_lost_replaced(
    found: Measurements,
    column: int,
    cells: np.ndarray,
    strata: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """By values that were found, unless those are too few to stand for the rest."""
    domain, rows = found.domains[column], found.estimated(column)
    odds, is_lost = rows[:, : domain.missing], cells == domain.lost
    if not is_lost.any() or _is_mostly_lost(found, domain.name):
        return cells
    cells = cells.copy()
    cells[is_lost] = spread_evenly(strata[is_lost], odds + 1e-9, random)
    return cells


def _obeying(table: pd.DataFrame, found: Measurements, rules: Sequence[Constraint]) -> np.ndarray:
    """Compute the formulas' columns in place, and say which rows then obey every rule."""
    domains = {own.name: own for own in found.domains}
    scales = {name: own.scale for name, own in domains.items() if own.scale}
    obeys = np.ones(len(table), bool)
    for rule in rules:
        if isinstance(rule, Formula):
            drawn, result = table[rule.derived], rule.result(table, scales)
            if domains[rule.derived].is_number:
                places = decimals_of(drawn.dropna().to_numpy(float))
                result = result.astype(float).replace([np.inf, -np.inf], np.nan)
                result = domains[rule.derived].typed(
                    result if places is None else result.round(places)
                )
            table[rule.derived] = result.mask(drawn.isna() | result.isna(), drawn)
        obeys &= ~rule.broken(table, scales)
    if obeys.mean() < LEAST_ALLOWED:
        raise InputError(
            f"Under {LEAST_ALLOWED:.0%} of the rows that are made from the noisy counts obey the "
            "rules; write an equation as a formula (c = a + b), or leave the strictest rule out."
        )
    return obeys
