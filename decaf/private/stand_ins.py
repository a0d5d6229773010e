"""Rows that are made from the noisy counts alone. From here on they take the real rows' place."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from ..errors import InputError
from ..schema.constraints import Constraint
from ..schema.schema import LEAST_ALLOWED, Schema
from .curator import Counts, Curator
from .measurements import Calibration, Measurements, Mixture, spread_evenly

_FITTING_STEPS = 200
_DRAWN = 4  # times the rows wanted, so that weighting repeats few
_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 20_000, 100_000, 3_000_000
_NOTICEABLE = 0.05  # of the rows

_TRIAL_ROWS = 20_000
_BANDS = [0.3, 0.55, 0.7, 0.8, 0.9], [0.2, 0.4, 0.7]  # quantiles of each score
_USUAL_ERROR = 0.3  # of a cell's rows, in the mixture


def stand_in_rows(
    measured: Measurements, n_rows: int, seed: int, rules: Sequence[Constraint] = ()
) -> pd.DataFrame:
    """Draw rows that agree with the noisy counts and obey the rules, in the source's types."""
    random, mixture = np.random.default_rng(seed), measured.mixture()
    mixture.fit(measured.tables, _FITTING_STEPS)
    cells = measured.draw(mixture, _DRAWN * n_rows, random)
    weights, columns = calibrated_weights(measured, cells), {}
    for at, domain in enumerate(measured.domains):
        kept = _with_lost_replaced(measured, at, cells[at], measured.strata_of(cells), random)
        columns[domain.name] = domain.decode(kept, random.random(len(kept)))
    table = pd.DataFrame(columns)
    weights *= _obeying(table, measured, rules)
    chosen = random.permutation(spread_evenly(np.zeros(n_rows, int), weights[None], random))
    table = table.iloc[chosen].reset_index(drop=True)
    return pd.DataFrame(
        {domain.name: domain.restore(table[domain.name]) for domain in measured.domains}
    )


def training_rows(measured: Measurements) -> int:
    """How many stand-ins to train on. They cost nothing, so enough to learn all they hold."""
    return min(max(measured.rows, _FEWEST_ROWS), _MOST_ROWS, _MOST_CELLS // len(measured.domains))


def loss_notes(measured: Measurements) -> list[str]:
    """What the rows lack, that a user would not expect them to."""
    lost, notes = lost_shares(measured), []
    for at, domain in enumerate(measured.domains):
        is_empty = not measured.estimated(at)[:, : domain.missing].any()
        if is_empty and lost.get(domain.name, 0) < _NOTICEABLE:
            notes.append(
                f"Column {domain.name!r} is empty, since too few people have a value of it"
            )
    if measured.left_out >= _NOTICEABLE:
        notes.append(
            f"About {measured.left_out:.0%} of the source's rows were left out, since no more than "
            f"{measured.rows_per_person} of a person's are used"
        )
    for name, share in lost.items():
        if share >= _NOTICEABLE:
            fate = "are left empty" if _is_mostly_lost(measured, name) else "get a common value"
            notes.append(
                f"In column {name!r}, about {min(share, 1):.0%} of the rows have a value that is "
                f"too rare to be found privately, and {fate}; to keep them, declare the column's "
                "values or range"
            )
    return notes


def lost_shares(measured: Measurements) -> dict[str, float]:
    """By column, the share of rows whose value was too rare to be found."""
    shares = (measured.estimated(at)[:, -1].sum() for at in range(len(measured.domains)))
    return {
        domain.name: float(rows / measured.admitted_rows)
        for domain, rows in zip(measured.domains, shares, strict=True)
        if rows
    }


def _is_mostly_lost(measured: Measurements, name: str) -> bool:
    at = [each.name for each in measured.domains].index(name)
    rows = measured.estimated(at).sum(0)
    return bool(rows[-1] >= rows[: measured.domains[at].missing].sum())


def _with_lost_replaced(
    measured: Measurements,
    column: int,
    cells: np.ndarray,
    strata: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """Replace lost values by found ones, unless those are too few to stand for the others."""
    domain, rows = measured.domains[column], measured.estimated(column)
    odds, is_lost = rows[:, : domain.missing], cells == domain.lost
    if not is_lost.any() or _is_mostly_lost(measured, domain.name):
        return cells
    cells = cells.copy()
    cells[is_lost] = spread_evenly(strata[is_lost], odds + 1e-9, random)
    return cells


def _obeying(
    table: pd.DataFrame, measured: Measurements, rules: Sequence[Constraint]
) -> np.ndarray:
    """Compute the formulas' columns in place, and say which rows then obey every rule."""
    scales = {domain.name: domain.scale for domain in measured.domains if domain.scale}
    schema = Schema({domain.name: domain for domain in measured.domains}, scales, list(rules))
    schema.settle(table, list(table))
    obeys = schema.allows(table)
    if obeys.mean() < LEAST_ALLOWED:
        raise InputError(
            f"Under {LEAST_ALLOWED:.0%} of the rows that are made from the noisy counts obey the "
            "rules; write an equation as a formula (c = a + b), or leave the strictest rule out."
        )
    return obeys


def calibrate(
    curator: Curator, measured: Measurements, mixture: Mixture, protected: list[int]
) -> Measurements:
    """Count the real rows by two linear scores, one for the target and one for the group.

    Pairs of columns leave small errors that add up in a score over all columns, which is where
    repair leans on the stand-ins. These counts let `calibrated_weights` correct that.
    """
    cells = measured.draw(mixture, _TRIAL_ROWS, np.random.default_rng(0))
    inputs = [at for at in range(len(cells)) if at not in (measured.target, *protected)]
    groups = [at for at in protected if len(np.unique(_levels(measured, at, cells))) > 1]
    if not (inputs and groups and len(np.unique(measured.strata_of(cells))) > 1):
        return measured
    rho, calibrations = curator.account.left / len(groups) * (1 - 1e-6), []
    outcome = _score(measured, cells, inputs, measured.strata_of(cells))
    for group in groups:
        weights = [outcome, _score(measured, cells, inputs, _levels(measured, group, cells))]
        edges = [
            np.unique(np.quantile(_scores(score, cells), bands)).tolist()
            for score, bands in zip(weights, _BANDS, strict=True)
        ]
        calibration = Calibration(group, weights, edges, Counts([], 0))
        size = measured.n_strata * measured.sizes[group] * np.prod([len(e) + 1 for e in edges])
        about, question = str(measured.domains[group].name), partial(_places, measured, calibration)
        counts = curator.count("calibration", about, rho, question, int(size))
        calibrations.append(replace(calibration, counts=counts))
    return replace(measured, calibrations=calibrations)


def calibrated_weights(measured: Measurements, cells: list[np.ndarray]) -> np.ndarray:
    """Weights that make drawn rows agree with the counts that `calibrate` took."""
    weights = np.full(len(cells[0]), measured.admitted_rows / len(cells[0]))
    for calibration in measured.calibrations:
        places, counts = _places(measured, calibration, cells), calibration.counts
        weights *= towards(np.bincount(places, weights, len(counts.values)), counts)[places]
    return weights


def towards(made: np.ndarray, counts: Counts) -> np.ndarray:
    """For each cell, a factor that moves it to its noisy count, as far as that can be trusted."""
    doubt = (_USUAL_ERROR * made) ** 2
    trusted = doubt / (doubt + counts.scale**2)
    return (1 + trusted * (counts.array / made.clip(1e-9) - 1)).clip(0.1, 5)


def _levels(measured: Measurements, column: int, cells: list[np.ndarray]) -> np.ndarray:
    return np.take(measured.levels[column], cells[column])


def _score(
    measured: Measurements, cells: list[np.ndarray], inputs: list[int], labels: np.ndarray
) -> list[list[float]]:
    """The weights of a linear model that tells other labels from the commonest."""
    sizes = [domain.size for domain in measured.domains]
    blocks = [
        sparse.eye(size, format="csr")[column] * (at in inputs)
        for at, (size, column) in enumerate(zip(sizes, cells, strict=True))
    ]
    is_other = labels != np.bincount(labels).argmax()
    model = LogisticRegression(C=0.3, tol=1e-3, max_iter=300).fit(sparse.hstack(blocks), is_other)
    return [block.tolist() for block in np.split(model.coef_[0].round(4), np.cumsum(sizes)[:-1])]


def _scores(weights: list[list[float]], cells: list[np.ndarray]) -> np.ndarray:
    return np.sum([np.take(column, at) for column, at in zip(weights, cells, strict=True)], axis=0)


def _places(
    measured: Measurements, calibration: Calibration, cells: list[np.ndarray]
) -> np.ndarray:
    group = calibration.group_column
    places = measured.strata_of(cells) * measured.sizes[group] + _levels(measured, group, cells)
    for weights, edges in zip(calibration.weights, calibration.edges, strict=True):
        places = places * (len(edges) + 1) + np.searchsorted(edges, _scores(weights, cells))
    return places
