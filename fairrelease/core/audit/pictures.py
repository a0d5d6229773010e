"""Two columns side by side, in cells that are coarse enough to publish."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from fairrelease.core.audit.histograms import Histogram
from fairrelease.core.audit.inputs import RealData
from fairrelease.core.audit.results import MIN_SHOWN_PEOPLE, PairPicture


def picture_of(names: tuple[str, str], real: RealData, table: pd.DataFrame) -> PairPicture:
    """The labels are those of the report's histograms, which know no rare value."""
    shown, rows = real.train.population, real.unconcealed.population
    histograms = {}
    for name in names:
        kind = real.scales[name].kind if name in real.scales else None
        histograms[name] = Histogram.of(shown.table[name], shown.people).replace(kind=kind)
    shape = [len(own.labels) for own in histograms.values()]
    cells, made = _cells(histograms, rows.table), _cells(histograms, table)
    shares, made_shares, people = (
        np.bincount(own, minlength=np.prod(shape)).reshape(shape) / total
        for own, total in [
            (cells, len(cells)),
            (made, len(made)),
            (cells[rows.first_of_each(cells)], 1),
        ]
    )
    is_shown = people >= MIN_SHOWN_PEOPLE
    used = [np.flatnonzero((is_shown | (made_shares > 0)).any(axis=axis)) for axis in (1, 0)]
    down, across = (
        [own.labels[at] for at in kept] for own, kept in zip(histograms.values(), used, strict=True)
    )
    return PairPicture(
        names=names,
        labels=(down, across),
        real=np.ma.array(shares.round(4), mask=~is_shown)[np.ix_(*used)].tolist(),
        made=made_shares.round(4)[np.ix_(*used)].tolist(),
    )


def _cells(histograms: Mapping[str, Histogram], table: pd.DataFrame) -> np.ndarray:
    (first, down), (second, across) = histograms.items()
    return down.cells_of(table[first]) * len(across.labels) + across.cells_of(table[second])
