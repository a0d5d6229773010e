"""Columns of which one never exceeds the other, such as a start and an end."""

from collections.abc import Iterator

import networkx as nx
import numpy as np

from ..schema.constraints import Spellings
from ..schema.encoders import FEW_NUMBERS
from .evidence import DIRTY, Evidence
from .relation import quoted

_SCREENED_ROWS = 1_000
_FEWEST_VALUES = 3  # flags have relations of their own
_PEOPLE_FOR_RATINGS = 1_000  # among fewer, two ratings that rise together seldom cross anyway
_SHARP = 10  # times as many rows lie just inside a true limit as beyond it
_CROSSING = 0.02  # of strangers' values; columns that overlap less keep their order anyway


def find_orders(evidence: Evidence) -> Iterator[Spellings]:
    """Of `a <= b`, `b <= c` and `a <= c`, the last goes without saying unless b has gaps."""
    for kind in "datetime", "time", "duration", "number":
        names = [
            name
            for name in evidence.names
            if evidence.kind(name) == kind and evidence.sizes[name] >= _FEWEST_VALUES
        ]
        below = nx.DiGraph()
        for lower, upper in _screened(evidence, names):
            closes_circle = upper in below and lower in nx.descendants(below, upper)
            is_likely = not closes_circle and _is_sharp(evidence, lower, upper)
            if is_likely and evidence.holds(text := _order(evidence, lower, upper)):
                below.add_edge(lower, upper, text=text)
        for lower, upper, text in below.edges(data="text"):
            between = set(below.successors(lower)) & set(below.predecessors(upper))
            if not any(_fills(evidence, middle, lower, upper) for middle in between):
                yield [text]


def _screened(evidence: Evidence, names: list[str]) -> Iterator[tuple[str, str]]:
    if len(names) < 2:
        return
    numbers = np.column_stack([evidence.numbers(name) for name in names])
    for at, lower in enumerate(names):
        rows = numbers[np.isfinite(numbers[:, at])][:_SCREENED_ROWS]
        n_rows, own = np.isfinite(rows).sum(axis=0), rows[:, [at]]
        over = (own > rows).sum(axis=0)
        by_chance = ((np.roll(own, 1) > rows) & (rows != 0)).sum(axis=0)
        is_likely = (over <= 2 * DIRTY * n_rows) & (
            by_chance > np.maximum(_CROSSING * n_rows, 5 * over)
        )
        yield from ((lower, names[other]) for other in np.flatnonzero(is_likely) if other != at)


def _is_sharp(evidence: Evidence, lower: str, upper: str) -> bool:
    """Exceptions that thin out from the other rows are the tail of a spread, and no mistakes."""
    is_coarse = max(evidence.sizes[lower], evidence.sizes[upper]) <= FEW_NUMBERS
    if is_coarse and len(evidence.rows) < _PEOPLE_FOR_RATINGS:
        return False
    a, b = (evidence.rows[name].to_numpy(float, na_value=np.nan) for name in (lower, upper))
    margins = (b - a) / (abs(a) + abs(b) + 1e-300) if evidence.kind(lower) == "number" else b - a
    beyond = -margins[margins < 0]
    if len(beyond) < 3:
        return True
    return ((margins >= 0) & (margins <= np.median(beyond))).sum() >= _SHARP * len(beyond)


def _order(evidence: Evidence, lower: str, upper: str) -> str:
    has_ties = (evidence.rows[lower] == evidence.rows[upper]).any()
    return f"{quoted(lower)} {'<=' if has_ties else '<'} {quoted(upper)}"


def _fills(evidence: Evidence, middle: str, lower: str, upper: str) -> bool:
    codes = evidence.codes
    return not ((codes[middle] < 0) & (codes[lower] >= 0) & (codes[upper] >= 0)).any()
