"""Sets of flags of which exactly one, or at most one, is set: a category in one-hot form."""

from collections.abc import Iterator

import numpy as np

from ..schema.constraints import Spellings
from ..schema.expressions import is_set
from .evidence import DIRTY, Evidence
from .relation import quoted

_EXPECTED_CLASHES = 8  # with fewer, a flag could miss the rest of a set by luck


def find_flag_sets(evidence: Evidence) -> Iterator[Spellings]:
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
        own = flags[name]
        if (own & covered).sum() <= own.sum() * min(3 * DIRTY, covered.mean() / 2):
            names.append(name)
            covered |= own
    if covered.mean() >= 1 - DIRTY:
        return names, True
    counts = {name: flags[name].sum() for name in names}
    others = {name: covered.mean() - count / len(covered) for name, count in counts.items()}
    return [name for name in names if counts[name] * others[name] >= _EXPECTED_CLASHES], False
