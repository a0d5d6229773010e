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
    LEAST_EXPECTED,
    NEVER,
    SELDOM,
    USUAL,
    Cells,
    count_pairs,
    expected_counts,
    judge_pairs,
    keeps_to_partners,
    may_have_gaps,
)
from ..schema.constraints import Constraint, Spellings
from ..schema.encoders import FEW_NUMBERS
from .evidence import Evidence, quoted

_RANGES = 32
_IMPOSSIBLE = 3  # people
_MANY_CELLS = 50_000  # take long to count, so a quicker test comes first
_MOST_CELLS = 12_000_000  # more would take gigabytes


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
    for a, b, counts, verdicts in _gaps(cells):
        if not is_wanted(text := f"limits({quoted(a)}, {quoted(b)})"):
            continue
        # It is worth an edge if the others would leave a few impossible, or double its exceptions.
        n_exceptions = max(counts[verdicts == SELDOM].sum(), LEAST_EXPECTED)
        costs = (verdicts == NEVER) / _IMPOSSIBLE + (verdicts == SELDOM) / n_exceptions
        if any({a, b} <= {*relation.columns} for relation in known):
            costs[:-1, :-1] = 0
        worth = (expected_counts(counts) - counts) * costs
        for middle in filter(linked[b].__contains__, linked[a]):
            if worth.sum() < 1:
                break
            given = linked[b][middle] / linked[b][middle].sum(axis=0).clip(1)
            worth = np.minimum(worth, (linked[a][middle] @ given.T - counts).clip(0) * costs)
        if worth.sum() >= 1:
            lookup = f"determines({quoted(a)}, {quoted(b)})"
            is_lookup = (
                worth.sum() - worth[:-1, :-1].sum() < 1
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
    verdicts: np.ndarray


def _gaps(cells: dict[str, Cells]) -> list[_Gap]:
    """The pairs of columns that have gaps: the widest first, and of equal ones the simplest."""
    found = []
    for a, b in combinations(sorted(cells, key=lambda name: -cells[name].size), 2):
        if _may_be_related(cells[a], cells[b]):
            verdicts = judge_pairs(cells[a], cells[b], only_shared=True)
            if (verdicts != USUAL).any():
                found.append(_Gap(a, b, count_pairs(cells[a], cells[b]), verdicts))

    def width(gap: _Gap) -> float:
        return round(expected_counts(gap.counts)[gap.verdicts != USUAL].sum() / gap.counts.sum(), 2)

    return sorted(found, key=lambda gap: (-width(gap), gap.counts.size))


def _may_be_related(a: Cells, b: Cells) -> bool:
    """Quick tests: for a box, and then for values that keep to their partners."""
    if a.size * b.size > _MOST_CELLS:
        return False
    is_quick = a.coarse.size * b.coarse.size <= _MANY_CELLS
    if is_quick and may_have_gaps(count_pairs(a.coarse, b.coarse)):
        return True
    for code, other in (a, b), (b, a):
        if (
            code.is_exact
            and code.size > FEW_NUMBERS
            and may_have_gaps(_shared(code, other.kinds[0]))
        ):
            return True
    if not (a.is_exact and b.is_exact):
        return False
    if a.size * b.size <= _MANY_CELLS:
        return may_have_gaps(_shared(a, b))
    distinct, by_chance = (
        len(np.unique(a.rows * b.size + others)) for others in (b.rows, np.roll(b.rows, 1))
    )
    return distinct < 0.97 * by_chance


def _shared(a: Cells, b: Cells) -> np.ndarray:
    return count_pairs(a, b, only_shared=True)
