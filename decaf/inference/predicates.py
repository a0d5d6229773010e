"""Find the conditions that rows obey: orders, one-hot flags, and blanks that go together."""

from collections.abc import Iterator
from dataclasses import dataclass

import networkx as nx
import numpy as np

from ..schema.constraints import Spellings
from ..schema.encoders import FEW_NUMBERS
from ..schema.expressions import is_set
from .evidence import DIRTY, NAMED_PEOPLE, Evidence, literal, quoted

_SCREENED_ROWS = 1_000
_FEWEST_ORDERED_VALUES = 3  # flags have relations of their own
_PEOPLE_FOR_RATINGS = 1_000  # among fewer, two ratings that rise together seldom cross anyway
_SHARP = 10  # times as many rows lie just inside a true limit as beyond it
_CROSSING = 0.02  # of strangers' values; columns that overlap less keep their order anyway

_EXPECTED_CLASHES = 8  # with fewer, a flag could miss the others of a set by chance

_FEW_VALUES = 30  # of a column that says when another is blank, such as a status
_MANY_NUMBERS = 10
_STAND_IN = 0.1  # of the rows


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
        names, is_whole = _set_from(waiting, flags)
        text = f"count({', '.join(map(quoted, names))}) {'==' if is_whole else '<='} 1"
        if len(names) > 1 and evidence.holds(text):
            yield [text]
            waiting = [name for name in waiting if name not in names]
        else:
            waiting = waiting[1:]


def _set_from(waiting: list[str], flags: dict[str, np.ndarray]) -> tuple[list[str], bool]:
    """The first flag with those that exclude it and each other, and whether one is always set."""
    names, covered = waiting[:1], flags[waiting[0]].copy()
    for name in waiting[1:]:
        is_on = flags[name]
        if (is_on & covered).sum() <= is_on.sum() * min(3 * DIRTY, covered.mean() / 2):
            names.append(name)
            covered |= is_on
    if covered.mean() >= 1 - DIRTY:
        return names, True
    counts = {name: flags[name].sum() for name in names}
    others = {name: covered.mean() - count / len(covered) for name, count in counts.items()}
    return [name for name in names if counts[name] * others[name] >= _EXPECTED_CLASHES], False


@dataclass(frozen=True)
class _Blank:
    name: str
    text: str
    rows: np.ndarray
    is_missing: bool


def find_blanks(evidence: Evidence) -> Iterator[Spellings]:
    """Yield the blanks that go together: missing values, and stand-ins such as -1 or 0."""
    blanks = [blank for name in evidence.names for blank in _blanks(evidence, name)]
    if not blanks:
        return
    marks = np.array([blank.rows for blank in blanks], np.float32)
    both, counts, n_rows = marks @ marks.T, marks.sum(axis=1), marks.shape[1]
    alone = counts[:, None] - both  # rows that have the one blank, and not the other
    by_chance = np.outer(counts, n_rows - counts) / n_rows

    def are_rare(rows: np.ndarray, expected: np.ndarray) -> np.ndarray:
        return (rows <= DIRTY * n_rows) & (rows < expected / 5)

    alike = are_rare(alone + alone.T, by_chance + by_chance.T)
    opposed = n_rows - alone - alone.T
    unlike = are_rare(opposed, n_rows - by_chance - by_chance.T)
    leaders: list[int] = []
    for at, blank in enumerate(blanks):
        guesses = (
            f"{blanks[leader].text} {sign} {blank.text}"
            for leader in leaders
            for sign, pairs in (("==", alike), ("!=", unlike))
            if pairs[leader, at] and blanks[leader].name != blank.name
        )
        if text := next(filter(evidence.holds, guesses), None):
            yield [text]
        else:
            leaders.append(at)

    for at in leaders:
        yield from _by_status(evidence, blanks[at])
    implies, missing = nx.DiGraph(), [at for at in leaders if blanks[at].is_missing]
    seldom_alone = are_rare(alone, by_chance)
    for first in missing:
        for then in missing:
            if counts[first] < counts[then] and seldom_alone[first, then]:
                implies.add_edge(first, then)
    for first, then in nx.transitive_reduction(implies).edges:
        if evidence.holds(text := f"{blanks[then].text} or not {blanks[first].text}"):
            yield [text]


def _blanks(evidence: Evidence, name: str) -> Iterator[_Blank]:
    codes, column = evidence.codes[name], evidence.rows[name]
    if (codes < 0).any():
        yield _Blank(name, f"missing({quoted(name)})", codes < 0, True)
    if evidence.kind(name) == "number" and evidence.sizes[name] > _MANY_NUMBERS:
        is_commonest = codes == np.bincount(codes[codes >= 0]).argmax()
        value = column.iloc[is_commonest.argmax()]
        is_common = is_commonest.sum() >= max(_STAND_IN * len(codes), NAMED_PEOPLE)
        if is_common and value in (0, column.min(), column.max()):
            yield _Blank(name, f"({quoted(name)} == {literal(value, column)})", is_commonest, False)


def _by_status(evidence: Evidence, blank: _Blank) -> Iterator[Spellings]:
    """Such as a closing date that is missing when, and only when, the status is open."""
    for name in evidence.names:
        column, codes = evidence.rows[name], evidence.codes[name]
        is_status = 1 < evidence.sizes[name] <= _FEW_VALUES and evidence.kind(name) in (
            None,
            "number",
        )
        if name == blank.name or not is_status:
            continue
        sizes, blank_rows = (np.bincount(codes + 1, weights)[1:] for weights in (None, blank.rows))
        is_blank = blank_rows > sizes / 2
        strays = np.minimum(blank_rows, sizes - blank_rows).sum()
        if strays > DIRTY * len(codes) or is_blank.all() or not is_blank.any():
            continue
        word, listed = ("in", is_blank) if is_blank.mean() <= 0.5 else ("not in", ~is_blank)
        firsts = [
            (codes == code).argmax() for code in np.flatnonzero(listed & (sizes >= NAMED_PEOPLE))
        ]
        values = ", ".join(sorted(literal(value, column) for value in column.iloc[firsts]))
        if values and evidence.holds(text := f"{blank.text} == ({quoted(name)} {word} [{values}])"):
            yield [text]
