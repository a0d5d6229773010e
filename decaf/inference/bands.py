"""Find the columns that name a band of another, such as an age group, or a part of a date."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..schema.constraints import Formula, Spellings, parse_rule
from ..schema.encoders import FEW_NUMBERS
from ..schema.expressions import CALENDAR
from ..schema.scales import DAY
from .evidence import DIRTY, NAMED_PEOPLE, Evidence, literal, number, quoted

_MOST_BANDS = 36
_MOST_FIELD_VALUES = 150  # such as years of birth
_SCREENED_ROWS = 1_000


def find_bands(evidence: Evidence) -> Iterator[Spellings]:
    """Yield formulas for the columns that name a number's band or a date's weekday or year."""
    few = [name for name in evidence.names if 1 < evidence.sizes[name] <= _MOST_FIELD_VALUES]
    if not few:
        return
    codes = np.column_stack([evidence.codes[name][: len(evidence.trial)] for name in few])
    for source in evidence.names:
        explained = {source}
        for term, values in _terms(evidence, source):
            known = np.flatnonzero(np.isfinite(values[: len(codes)]))[:_SCREENED_ROWS]
            for at in _steady(codes[known], values[known]):
                if few[at] not in explained and (text := _bands(evidence, few[at], term, values)):
                    explained.add(few[at])
                    yield [text]


def _terms(evidence: Evidence, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """What a column could be banded by, with every row's value of it."""
    kind, rows = evidence.kind(name), evidence.rows[[name]]
    if kind == "datetime":
        for term in (f"{field}({quoted(name)})" for field in CALENDAR):
            numbers = Formula(f"_ = {term}", ["_", name]).result(rows.assign(_=0), evidence.scales)
            yield term, numbers.to_numpy(float, na_value=np.nan)
    if kind in ("number", "datetime") and evidence.sizes[name] > FEW_NUMBERS:
        yield quoted(name), rows[name].to_numpy(float, na_value=np.nan)


def _steady(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The columns that seldom change when the rows are sorted by these values."""

    def changes(rows: np.ndarray) -> np.ndarray:
        return ((rows[1:] != rows[:-1]) & (rows[1:] >= 0) & (rows[:-1] >= 0)).sum(axis=0)

    in_order, bands = changes(codes[values.argsort(kind="stable")]), codes.max(axis=0, initial=0)
    strays = (in_order - bands - 2).clip(0)
    return np.flatnonzero((strays <= 3 * DIRTY * len(codes)) & (strays < changes(codes) / 4))


def _bands(evidence: Evidence, name: str, term: str, values: np.ndarray) -> str | None:
    column, codes = evidence.rows[name], evidence.codes[name]
    known = np.isfinite(values) & (codes >= 0)
    is_field = term.endswith(")")
    if is_field and evidence.kind(name) == "number":
        shift = np.median(column[known].to_numpy(float) - values[known])
        shifted = f" {'-' if shift < 0 else '+'} {number(abs(shift))}" if shift else ""
        if evidence.holds(text := f"{quoted(name)} = {term}{shifted}"):
            return text
    runs = _runs(values[known], codes[known])
    if not 1 < len(runs) <= _MOST_BANDS or evidence.kind(name) not in (None, "number"):
        return None
    labels = [literal(column.iloc[(codes == run.code).argmax()], column) for run in runs]
    is_date = not is_field and evidence.kind(parse_rule(term).columns[0]) == "datetime"
    bounds = [
        (_day_between if is_date else _round_between)(a.last, b.first) for a, b in pairwise(runs)
    ]
    cases = [f"{label} if {term} < {bound}" for label, bound in zip(labels, bounds, strict=False)]
    text = f"{quoted(name)} = {' else '.join([*cases, labels[-1]])}"
    return text if evidence.holds(text) else None


class _Run(NamedTuple):
    code: int
    first: float
    last: float


def _runs(values: np.ndarray, codes: np.ndarray) -> list[_Run]:
    """The stretches of values in which enough people have one code."""
    if not len(values):
        return []
    distinct, places = np.unique(values, return_inverse=True)
    width = codes.max() + 1
    pairs, firsts, counts = np.unique(places * width + codes, return_index=True, return_counts=True)
    # Each value's commonest code. Of two that tie, the one that came later.
    order = np.lexsort([firsts, counts, pairs // width])
    usual = order[np.diff(pairs[order] // width, append=len(distinct)) > 0]
    values, codes, counts = distinct, pairs[usual] % width, counts[usual]

    # A dirty row makes a short run of its own, and splits the one that it lies in.
    for least in 2, NAMED_PEOPLE:
        runs = (np.diff(codes, prepend=-1) != 0).cumsum()
        is_kept = np.bincount(runs, counts)[runs] >= least
        values, codes, counts = values[is_kept], codes[is_kept], counts[is_kept]
    starts, ends = np.diff(codes, prepend=-1) != 0, np.diff(codes, append=-1) != 0
    return list(map(_Run, codes[starts], values[starts], values[ends]))


def _round_between(below: float, above: float) -> str:
    """The roundest number over one and up to the other, which is likely the one in use."""
    start = int(np.ceil(np.log10(max(abs(below), abs(above)))))
    for digits in range(-start, 17 - start):
        for multiple in 1, 2:
            bound = round(
                np.floor(round(above * multiple * 10.0**digits, 6)) / multiple / 10.0**digits,
                digits + 1,
            )
            if below < bound <= above:
                return number(bound)
    return number(above)


def _day_between(below: float, above: float) -> str:
    last = np.datetime64(int(above // DAY), "D")
    starts = (last.astype(f"datetime64[{unit}]").astype("datetime64[D]") for unit in "YM")
    return f'"{next((day for day in starts if day.astype(int) * DAY > below), last)}"'
