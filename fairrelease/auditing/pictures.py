"""Two columns side by side, in cells that are coarse enough to publish."""

from collections.abc import Callable, Mapping
from math import prod

import numpy as np
import pandas as pd

from fairrelease.auditing.histograms import Histogram
from fairrelease.auditing.inputs import RealData
from fairrelease.auditing.results import MIN_SHOWN_PEOPLE, PairPicture


def picture_of(names: tuple[str, str], real: RealData, table: pd.DataFrame) -> PairPicture:
    """The labels are those of the report's histograms, which know no rare value."""
    shown, rows = real.train.population, real.unconcealed.population
    histograms = {}
    for name in names:
        kind = real.scales[name].kind if name in real.scales else None
        histograms[name] = Histogram.of(shown.table[name], shown.people).replace(kind=kind)

    def shares(cells: np.ndarray, n_cells: int) -> np.ndarray:
        people = np.bincount(cells[rows.first_of_each(cells)], minlength=n_cells)
        counts = np.bincount(cells, minlength=n_cells)
        return np.where(people >= MIN_SHOWN_PEOPLE, counts / len(cells), np.nan)

    return picture_in(histograms, rows.table, table, shares)


def picture_in(
    histograms: Mapping[str, Histogram],
    real: pd.DataFrame,
    made: pd.DataFrame,
    real_shares: Callable[[np.ndarray, int], np.ndarray],
) -> PairPicture:
    """Draw two columns in the cells of their histograms.

    `real_shares` is given each real row's cell and the number of cells. It gives NaN to hide one.
    """
    shape = [len(cells.labels) for cells in histograms.values()]
    shares = real_shares(_cells(histograms, real), prod(shape)).reshape(shape)
    made_shares = np.bincount(_cells(histograms, made), minlength=prod(shape)) / len(made)
    made_shares, is_shown = made_shares.reshape(shape), ~np.isnan(shares)
    used = [np.flatnonzero((is_shown | (made_shares > 0)).any(axis=axis)) for axis in (1, 0)]
    down, across = (
        [own.labels[at] for at in kept] for own, kept in zip(histograms.values(), used, strict=True)
    )
    return PairPicture(
        names=tuple(histograms),
        labels=(down, across),
        real=np.ma.array(shares.round(4), mask=~is_shown)[np.ix_(*used)].tolist(),
        made=made_shares.round(4)[np.ix_(*used)].tolist(),
    )


def _cells(histograms: Mapping[str, Histogram], table: pd.DataFrame) -> np.ndarray:
    (first, down), (second, across) = histograms.items()
    return down.cells_of(table[first]) * len(across.labels) + across.cells_of(table[second])
