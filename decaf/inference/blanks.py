"""Blanks that go together: missing values, and stand-ins such as -1 or 0 among many numbers."""

from collections.abc import Iterator
from dataclasses import dataclass

import networkx as nx
import numpy as np

from ..schema.constraints import Spellings
from .evidence import DIRTY, NAMED_PEOPLE, Evidence
from .relation import literal, quoted

_FEW_VALUES = 30  # of a column that says when another is blank, such as a status
_MANY_NUMBERS = 10
_STAND_IN = 0.1  # of the rows


@dataclass(frozen=True)
class _Blank:
    name: str
    text: str
    rows: np.ndarray
    is_missing: bool


def find_blanks(evidence: Evidence) -> Iterator[Spellings]:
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
        sizes, blank_rows = (np.bincount(codes + 1, own)[1:] for own in (None, blank.rows))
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
