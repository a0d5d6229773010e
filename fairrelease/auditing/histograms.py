"""Distributions of one column or two, in cells that are coarse enough to publish."""

from collections.abc import Callable, Mapping
from datetime import timedelta
from itertools import pairwise
from math import prod
from typing import Self

import numpy as np
import pandas as pd

from fairrelease.auditing.findings import PairPicture
from fairrelease.auditing.results import MIN_SHOWN_PEOPLE
from fairrelease.decaf.schema.columns import is_number, places_among
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.decaf.schema.scales import kind_of, primitive
from fairrelease.records import Record

_MAX_VALUES = 12


class Histogram(Record):
    """Cells up to each of `edges`, or for each of `values`; then all the rest; then missing."""

    edges: list[float] = []
    values: list[str] = []
    shares: list[float] = []
    kind: str | None = None  # of a column about time, whose edges are microseconds

    @classmethod
    def of(cls, column: pd.Series, people: np.ndarray) -> Self:
        """Choose cells for a column, and count it in them. No cell names a rare value."""
        known, kind = primitive(column.dropna()), kind_of(column)
        if is_number(known) and len(known):
            deciles = np.quantile(known.astype(float), np.linspace(0.1, 0.9, 9), method="lower")
            # Rounded, so that an edge is not one person's exact figure.
            digits = 2 - int(np.floor(np.log10(np.ptp(deciles) or abs(deciles[0]) or 1)))
            cells = cls(edges=np.unique(deciles.round(digits)).tolist(), kind=kind)
        else:
            is_shown = RealRows(column.to_frame(""), people).support([""]) >= MIN_SHOWN_PEOPLE
            shown = primitive(column[is_shown].dropna()).astype("str").value_counts()
            cells = cls(values=shown.index[:_MAX_VALUES].tolist())
        return cells.replace(shares=cells.shares_in(column))

    @property
    def labels(self) -> list[str]:
        """The words for each cell."""
        if not self.edges:
            return [*self.values, "(other)", "(missing)"]
        ends = [shown_number(edge, self.kind) for edge in self.edges]
        between = [f"{low} to {high}" for low, high in pairwise(ends)]
        return [f"up to {ends[0]}", *between, f"over {ends[-1]}", "(missing)"]

    def cells_of(self, column: pd.Series) -> np.ndarray:
        """Return each row's place among the labels."""
        column = primitive(column)
        if self.edges:
            cells = np.searchsorted(self.edges, column.astype(float))
        else:
            cells = places_among(pd.Index(self.values), column) % (len(self.values) + 1)
        return np.where(column.isna(), len(self.labels) - 1, cells)

    def shares_in(self, column: pd.Series) -> list[float]:
        """Return the share of a column's rows in each cell."""
        counts = np.bincount(self.cells_of(column), minlength=len(self.labels))
        return (counts / len(column)).round(4).tolist()


def shown_number(number: float, kind: str | None) -> str:
    """Write a primitive number as a user sees it, given the `kind` of a column about time."""
    if kind in ("date", "datetime"):
        instant = str(np.datetime64(int(number), "us"))
        return instant[: 10 if kind == "date" else 16].replace("T", " ")
    if kind in ("time", "duration"):
        return str(timedelta(seconds=round(number / 1e6)))
    return f"{number:.12g}"


def drift(
    histograms: dict[str, Histogram], shares: dict[str, list[float]], table: pd.DataFrame
) -> dict[str, float]:
    """Each column's total variation from these shares, largest first: 0 is alike, 1 disjoint."""
    distances = {
        name: float(abs(np.subtract(shares[name], cells.shares_in(table[name]))).sum()) / 2
        for name, cells in histograms.items()
        if name in table and bool(cells.edges) == is_number(primitive(table[name]))
    }
    rounded = {name: round(distance, 4) for name, distance in distances.items()}
    return dict(sorted(rounded.items(), key=lambda item: -item[1]))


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
        [cells.labels[at] for at in kept]
        for cells, kept in zip(histograms.values(), used, strict=True)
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
