"""Rows that are made from the noisy counts alone. From here on they take the real rows' place."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from ..errors import InputError
from ..schema.columns import decimals_of
from ..schema.constraints import Constraint, Formula
from ..schema.schema import LEAST_ALLOWED
from .curator import Counts, Curator
from .measurements import Calibration, Measurements, Mixture, spread_evenly

_FITTING_STEPS = 160
_DRAWN = 4  # times the rows wanted, so that weighting repeats few
_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 20_000, 100_000, 3_000_000
_NOTICEABLE = 0.05  # of the rows

_TRIAL_ROWS = 20_000
_BANDS = [0.3, 0.55, 0.7, 0.8, 0.9], [0.2, 0.4, 0.7]  # quantiles of each score
_USUAL_ERROR = 0.3  # of a cell's rows, in the mixture


def stand_in_rows(
    found: Measurements, n_rows: int, seed: int, rules: Sequence[Constraint] = ()
) -> pd.DataFrame:
    """In the source's own types."""
    random, mixture = np.random.default_rng(seed), found.mixture()
    mixture.fit(found.tables, _FITTING_STEPS)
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


def calibrate(
    curator: Curator, found: Measurements, mixture: Mixture, protected: list[int]
) -> Measurements:
    cells = found.draw(mixture, _TRIAL_ROWS, np.random.default_rng(0))
    inputs = [at for at in range(len(cells)) if at not in (found.target, *protected)]
    groups = [at for at in protected if len(np.unique(_levels(found, at, cells))) > 1]
    if not (inputs and groups and len(np.unique(found.strata_of(cells))) > 1):
        return found
    rho, calibrations = curator.account.left / len(groups) * (1 - 1e-6), []
    outcome = _score(found, cells, inputs, found.strata_of(cells))
    for group in groups:
        weights = [outcome, _score(found, cells, inputs, _levels(found, group, cells))]
        edges = [
            np.unique(np.quantile(_scores(own, cells), bands)).tolist()
            for own, bands in zip(weights, _BANDS, strict=True)
        ]
        own = Calibration(group, weights, edges, Counts([], 0))
        size = found.n_strata * found.sizes[group] * np.prod([len(e) + 1 for e in edges])
        about, question = str(found.domains[group].name), partial(_places, found, own)
        counts = curator.count("calibration", about, rho, question, int(size))
        calibrations.append(replace(own, counts=counts))
    return replace(found, calibrations=calibrations)


def calibrated_weights(found: Measurements, cells: list[np.ndarray]) -> np.ndarray:
    """For drawn rows."""
    weights = np.full(len(cells[0]), found.admitted_rows / len(cells[0]))
    for calibration in found.calibrations:
        places, counts = _places(found, calibration, cells), calibration.counts
        weights *= towards(np.bincount(places, weights, len(counts.values)), counts)[places]
    return weights


def towards(made: np.ndarray, counts: Counts) -> np.ndarray:
    """For each cell, a factor that moves it to its noisy count, as far as that can be trusted."""
    doubt = (_USUAL_ERROR * made) ** 2
    trusted = doubt / (doubt + counts.scale**2)
    return (1 + trusted * (counts.array / made.clip(1e-9) - 1)).clip(0.1, 5)


def _levels(found: Measurements, column: int, cells: list[np.ndarray]) -> np.ndarray:
    return np.take(found.levels[column], cells[column])


def _score(
    found: Measurements, cells: list[np.ndarray], inputs: list[int], labels: np.ndarray
) -> list[list[float]]:
    """The weights of a linear model that tells other labels from the commonest."""
    sizes = [domain.size for domain in found.domains]
    blocks = [
        sparse.eye(size, format="csr")[own] * (at in inputs)
        for at, (size, own) in enumerate(zip(sizes, cells, strict=True))
    ]
    is_other = labels != np.bincount(labels).argmax()
    model = LogisticRegression(C=0.3, tol=1e-3, max_iter=300).fit(sparse.hstack(blocks), is_other)
    return [own.tolist() for own in np.split(model.coef_[0].round(4), np.cumsum(sizes)[:-1])]


def _scores(weights: list[list[float]], cells: list[np.ndarray]) -> np.ndarray:
    return np.sum([np.take(own, at) for own, at in zip(weights, cells, strict=True)], axis=0)


def _places(found: Measurements, calibration: Calibration, cells: list[np.ndarray]) -> np.ndarray:
    group = calibration.group_column
    places = found.strata_of(cells) * found.sizes[group] + _levels(found, group, cells)
    for weights, edges in zip(calibration.weights, calibration.edges, strict=True):
        places = places * (len(edges) + 1) + np.searchsorted(edges, _scores(weights, cells))
    return places
