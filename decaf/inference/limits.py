"""Find the pairs of columns in which one limits the other.

That covers a question that stops at some age, blanks that go together, the tracks that a type of
school has, and a postcode's city.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..schema.cells import (
    USUAL,
    Cells,
    count_pairs,
    expected_counts,
    judge_pairs,
    keeps_to_partners,
    may_have_gaps,
)
from ..schema.constraints import Constraint, Spellings
from .evidence import Evidence, quoted

_RANGES = 32
_STRAYS = 2  # people; a limit that would keep fewer out of its gap is not worth an edge
_MANY_CELLS = 50_000  # take long to count, so a quicker test comes first
_MOST_CELLS = 4_000_000


def find_limits(
    evidence: Evidence,
    names: Sequence[str],
    known: Sequence[Constraint],
    private: Container[str],
    is_wanted: Callable[[str], bool],
) -> Iterator[Spellings]:
    """Yield the limits among these columns, the strongest first, but none that others imply.

    Of postcode and city, city and state, and postcode and state, the last goes without saying.
    The `known` relations leave nothing to say of their columns but where they are missing.
    """
    cells = {
        name: Cells.of(evidence.rows[name], _RANGES, is_private=name in private) for name in names
    }
    linked: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for a, b, counts, is_gap in _gaps(cells):
        if not is_wanted(text := f"limits({quoted(a)}, {quoted(b)})"):
            continue
        if any({a, b} <= {*relation.columns} for relation in known):
            is_gap[:-1, :-1] = False
        # How many more people a generator could put in the gap, if it knew only the other limits.
        stray = (expected_counts(counts) - counts) * is_gap
        for middle in filter(linked[b].__contains__, linked[a]):
            if stray.sum() < _STRAYS:
                break
            given = linked[b][middle] / linked[b][middle].sum(axis=0).clip(1)
            stray = np.minimum(stray, (linked[a][middle] @ given.T - counts).clip(0))
        if stray.sum() >= _STRAYS:
            lookup = f"determines({quoted(a)}, {quoted(b)})"
            is_lookup = (
                stray.sum() - stray[:-1, :-1].sum() < _STRAYS
                and keeps_to_partners(cells[a], cells[b], _shared(cells[a], cells[b]))
                and is_wanted(lookup)
                and evidence.holds(lookup, strictly=True)
            )
            yield [lookup if is_lookup else text]
        linked[a][b], linked[b][a] = counts, counts.T


class _Gap(NamedTuple):
    """Two columns, of which the first has more cells, and the pairs of cells that people avoid."""

    first: str
    second: str
    counts: np.ndarray
    is_gap: np.ndarray


def _gaps(cells: dict[str, Cells]) -> list[_Gap]:
    """The pairs of columns that have gaps: the widest first, and of equal ones the simplest."""
    found = []
    for a, b in combinations(sorted(cells, key=lambda name: -cells[name].size), 2):
        if _may_be_related(cells[a], cells[b]):
            is_gap = judge_pairs(cells[a], cells[b], only_shared=True) != USUAL
            if is_gap.any():
                found.append(_Gap(a, b, count_pairs(cells[a], cells[b]), is_gap))

    def width(gap: _Gap) -> float:
        return round(expected_counts(gap.counts)[gap.is_gap].sum() / gap.counts.sum(), 2)

    return sorted(found, key=lambda gap: (-width(gap), gap.counts.size))


def _may_be_related(a: Cells, b: Cells) -> bool:
    if a.size * b.size <= _MANY_CELLS:
        return may_have_gaps(count_pairs(a, b)) or (
            a.is_exact and b.is_exact and may_have_gaps(_shared(a, b))
        )
    distinct, by_chance = (
        len(np.unique(a.rows * b.size + others)) for others in (b.rows, np.roll(b.rows, 1))
    )
    return a.size * b.size <= _MOST_CELLS and distinct < 0.97 * by_chance


def _shared(a: Cells, b: Cells) -> np.ndarray:
    return count_pairs(a, b, only_shared=True)
