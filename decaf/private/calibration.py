"""Make the stand-in rows right where repair leans on them: in how scores differ between groups.

Pairs of columns leave small errors that add up in a score over all columns. So the real rows are
counted by two such scores, one for the target and one for the group, and the stand-ins weighted.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from .curator import Counts, Curator
from .measurements import Calibration, Measurements
from .mixture import Mixture

_TRIAL_ROWS = 20_000
_BANDS = [0.3, 0.55, 0.7, 0.8, 0.9], [0.2, 0.4, 0.7]  # quantiles of each score
_USUAL_ERROR = 0.3  # of a cell's rows, in the mixture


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
