"""Find the conditions that rows obey: orders, and one-hot flags."""

from collections.abc import Iterator

import networkx as nx
import numpy as np

from ..schema.cells import LEAST_EXPECTED
from ..schema.constraints import Spellings
from ..schema.encoders import FEW_NUMBERS
from ..schema.expressions import is_set
from .evidence import DIRTY, MOST_EXCEPTIONS, NAMED_PEOPLE, Evidence, number, quoted

_SCREENED_ROWS = 1_000
_FEWEST_ORDERED_VALUES = 3  # flags have relations of their own
_PEOPLE_FOR_RATINGS = 1_000  # among fewer, two ratings that rise together seldom cross anyway
_SHARP = 6  # times as many rows lie just inside a true limit as beyond it
_CROSSING = 0.005  # of strangers' values; columns that overlap less keep their order anyway

_EXPECTED_CLASHES = 8  # with fewer, a flag could miss the others of a set by chance


def find_orders(evidence: Evidence) -> Iterator[Spellings]:
    """Yield the pairs of columns of which one never exceeds the other, as a start and an end.

    Of `a <= b`, `b <= c` and `a <= c`, the last goes without saying unless b has gaps.
    """
    for kind in "datetime", "time", "duration", "number":
        names = [
            name
            for name in evidence.names
            if evidence.kind(name) == kind and evidence.sizes[name] >= _FEWEST_ORDERED_VALUES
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
        n_rows, lows = np.isfinite(rows).sum(axis=0), rows[:, [at]]
        over = (lows > rows).sum(axis=0)
        by_chance = ((np.roll(lows, 1) > rows) & (rows != 0)).sum(axis=0)
        is_likely = (over <= 1.2 * MOST_EXCEPTIONS * n_rows) & (
            by_chance > np.maximum(_CROSSING * n_rows, 3 * over)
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
    if offset := _offset(evidence, lower, upper):
        return f"{quoted(lower)} + {number(offset)} <= {quoted(upper)}"
    has_ties = (evidence.rows[lower] == evidence.rows[upper]).any()
    return f"{quoted(lower)} {'<=' if has_ties else '<'} {quoted(upper)}"


def _offset(evidence: Evidence, lower: str, upper: str) -> float:
    """A round number by which one always exceeds the other, if people come right up to it.

    Years at work, say, are at most a person's age less 16.
    """
    a, b = (evidence.rows[name].to_numpy(float, na_value=np.nan) for name in (lower, upper))
    gaps = np.sort((b - a)[np.isfinite(b - a)]).round(9)
    if evidence.kind(lower) != "number" or len(gaps) < NAMED_PEOPLE or gaps[0] <= 0:
        return 0
    unit = 10 ** np.floor(np.log10(gaps[0]) - 1)
    offset = round(np.floor(round(gaps[0] / unit, 6)) * unit, 9)
    by_chance = np.roll(b, 1) - a
    matters = ((by_chance > 0) & (by_chance < offset)).sum() >= LEAST_EXPECTED
    return offset if matters and gaps[NAMED_PEOPLE - 1] <= 1.1 * offset else 0


def _fills(evidence: Evidence, middle: str, lower: str, upper: str) -> bool:
    codes = evidence.codes
    return not ((codes[middle] < 0) & (codes[lower] >= 0) & (codes[upper] >= 0)).any()


def find_flag_sets(evidence: Evidence) -> Iterator[Spellings]:
    """Yield the sets of flags of which exactly one, or at most one, is set in each row."""
    flags = {
        name: rows
        for name in evidence.names
        if evidence.sizes[name] <= 2
        and 0 < (rows := is_set(evidence.rows[name]).to_numpy()).mean() < 1
    }
    waiting = list(flags)
    while len(waiting) > 1:
        names = _set_from(waiting, flags)
        guesses = (f"count({', '.join(map(quoted, names))}) {sign} 1" for sign in ("==", "<="))
        holding = (text for text in guesses if evidence.holds(text, strictly=True))
        if len(names) > 1 and (text := next(holding, None)):
            yield [text]
            waiting = [name for name in waiting if name not in names]
        else:
            waiting = waiting[1:]


def _set_from(waiting: list[str], flags: dict[str, np.ndarray]) -> list[str]:
    """The first flag with those that exclude it and each other."""
    names, covered = waiting[:1], flags[waiting[0]].copy()
    for name in waiting[1:]:
        is_on = flags[name]
        if (is_on & covered).sum() <= is_on.sum() * min(3 * DIRTY, covered.mean() / 2):
            names.append(name)
            covered |= is_on
    if covered.mean() >= 1 - DIRTY:
        return names
    counts = {name: flags[name].sum() for name in names}
    others = {name: covered.mean() - count / len(covered) for name, count in counts.items()}
    return [name for name in names if counts[name] * others[name] >= _EXPECTED_CLASHES]
