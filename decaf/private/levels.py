"""Merge a column's cells into a few levels, since every cell of a table brings its own noise."""

from collections.abc import Sequence

import numpy as np
from scipy.special import xlogy

from .domain import Domain

_OUTCOME_WEIGHT = 10  # what merging loses about the target counts this much more than all else


def merge_cells(
    domain: Domain,
    rows: np.ndarray,
    most_levels: int,
    fewest_rows: float,
    sides: Sequence[object] | None = None,
) -> list[int]:
    """Each cell's level. The smallest joins whichever it costs the least information to join.

    Args:
        rows: Estimated, with shape (cells, strata).
        sides: A label for each cell; those that differ are never merged.
    """
    labels = np.unique(np.array(sides or [0] * domain.size, str), return_inverse=True)[1]
    ranks = np.full(domain.size, np.nan)  # which only the cells of a number have
    if domain.is_number:
        ranks[: domain.missing] = domain.middles.argsort(kind="stable").argsort()
    levels, rows = np.arange(domain.size), rows + 1e-9  # a level is named after one of its cells
    is_level, is_open = np.ones((2, domain.size), bool)
    while is_open.any():
        smallest = np.where(is_open, rows.sum(1), np.inf).argmin()
        if is_level.sum() <= most_levels and rows[smallest].sum() >= fewest_rows:
            break
        is_open[smallest] = False
        others = np.flatnonzero(is_level & (labels == labels[smallest]) & (levels != smallest))
        if not np.isnan(ranks[smallest]):
            others = _neighbours(others, ranks[others] - ranks[smallest])
        if len(others):
            joined = others[_lost_by_merging(rows[smallest], rows[others]).argmin()]
            levels[levels == smallest], is_level[smallest] = joined, False
            rows[joined] += rows[smallest]
    return np.unique(levels, return_inverse=True)[1].tolist()


def _neighbours(levels: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    sides = [np.flatnonzero(offsets < 0), np.flatnonzero(offsets > 0)]
    return levels[[side[abs(offsets[side]).argmin()] for side in sides if len(side)]]


def _lost_by_merging(one: np.ndarray, others: np.ndarray) -> np.ndarray:
    def entropy(rows: np.ndarray) -> np.ndarray:
        return xlogy(rows.sum(-1), rows.sum(-1)) - xlogy(rows, rows).sum(-1)

    sizes = np.column_stack(np.broadcast_arrays(one.sum(), others.sum(1)))
    return entropy(sizes) + _OUTCOME_WEIGHT * (
        entropy(one + others) - entropy(one) - entropy(others)
    )
