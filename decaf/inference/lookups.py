"""Columns that another determines, as a postcode does a city."""

from collections.abc import Iterator

import numpy as np

from ..schema.constraints import Spellings
from .evidence import DIRTY, Evidence
from .relation import quoted

_SCREENED_PAIRS = 500
_SHARED_BY = 5  # people
_SHARED_ROWS = {"text": 0.05, "number": 0.5}  # numbers that few share are amounts, and no keys


def find_lookups(evidence: Evidence) -> Iterator[Spellings]:
    """Of postcode to city, city to state and postcode to state, the last goes without saying."""
    names, sizes = evidence.names, evidence.sizes
    codes = np.column_stack([evidence.codes[name] for name in names])
    determined: dict[str, list[str]] = {}
    for key in sorted(names, key=sizes.__getitem__):
        found, implied = determined.setdefault(key, []), set[str]()
        likely = [names[at] for at in _alike_within(codes, evidence.codes[key])]
        if not likely or not _is_key(evidence, key):
            continue
        for name in sorted(likely, key=sizes.__getitem__, reverse=True):
            text = f"determines({quoted(key)}, {quoted(name)})"
            is_coarser = name != key and name in determined
            if is_coarser and name not in implied and evidence.holds(text):
                if (evidence.codes[name] >= 0).all():
                    implied.update(determined[name])
                found += [name, *determined[name]]
                yield [text]


def _alike_within(codes: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The columns in which two people with one key nearly always agree, and strangers do not."""
    order = np.argsort(keys, kind="stable")
    firsts = np.flatnonzero((keys[order[1:]] == keys[order[:-1]]) & (keys[order[1:]] >= 0))
    firsts = firsts[:: len(firsts) // _SCREENED_PAIRS + 1]
    one, other = codes[order[firsts]], codes[order[firsts + 1]]

    def differing(others: np.ndarray) -> np.ndarray:
        return ((one != others) & (one >= 0) & (others >= 0)).sum(axis=0)

    within, between = differing(other), differing(codes[: len(one)])
    return np.flatnonzero((within <= 3 * DIRTY * len(one)) & (within < between / 3))


def _is_key(evidence: Evidence, name: str) -> bool:
    codes = evidence.codes[name]
    counts = np.bincount(codes[codes >= 0])
    least = _SHARED_ROWS["number" if evidence.kind(name) else "text"]
    beside_commonest = np.sort(counts)[:-1]
    return bool(
        beside_commonest[beside_commonest >= _SHARED_BY].sum() > least * beside_commonest.sum()
    )
