"""Generate one table of histories, row after row, from its two steps."""

from itertools import count

import numpy as np
import pandas as pd

from ..generator.structural import StructuralModel
from ..schema.encoders import Bins
from ..schema.schema import Exceptions, Schema
from ..seeds import derive_seed
from .course import PLACE, Course
from .features import count_of, is_count

_ROUND_ROWS, _MOST_COPIES = 1_000, 16  # a round takes as long for fewer rows, so those are copied
_TRIES, _STARTS = 48, 3  # of one row, and of one owner's rows
_ROUNDING = 0.001  # of a column's range
_OWNER, _START, _FAILED = "\x1fowner", "\x1fstart", "\x1ffailed"


class Walk:
    """Generates one table: in each round, the next row of every owner who still lacks one.

    A row that breaks a rule is drawn again. An owner for whom none will do, as when time has run
    out, starts again, and in the end keeps the rows that there are.
    """

    def __init__(
        self,
        course: Course,
        first: StructuralModel | None,
        later: StructuralModel | None,
        known: pd.DataFrame,
        seed: int,
    ) -> None:
        """`known` has a row for each owner, with their count of rows."""
        self._course, self._steps, self._seed = course, (first, later), seed
        self._known = known.assign(**{_OWNER: np.arange(len(known)), _START: 0, _FAILED: 0})
        self._count, self._starts = count_of(course.name), np.zeros(len(known), int)
        self._seen: list[set[int]] = [set() for _ in course.unique]

    def rows(self) -> tuple[pd.DataFrame, np.ndarray]:
        """The rows in order, and each one's owner."""
        starting, going = self._known[self._known[self._count] > 0], pd.DataFrame()
        made = [self._known[:0][[_OWNER, _START]]]
        for number in count():
            if not len(starting) + len(going):
                break
            waiting, moved = list[pd.DataFrame](), list[pd.DataFrame]()
            for step, known, again in zip(
                self._steps, (starting, going), (waiting, moved), strict=True
            ):
                if len(known):
                    rows, after, stuck = self._round(
                        step, known, derive_seed(self._seed, number, PLACE in known)
                    )
                    made.append(rows)
                    moved.append(after[after[PLACE] < after[self._count]])
                    again.append(stuck[stuck[_FAILED] < _TRIES])
                    waiting.append(self._restarted(stuck[stuck[_FAILED] >= _TRIES]))
            starting, going = _stacked(waiting), _stacked(moved)
        rows = _stacked(made) if made[1:] else made[0]
        rows = rows[rows[_START].to_numpy() == self._starts[rows[_OWNER]]] if len(rows) else made[0]
        rows = rows.sort_values(_OWNER, kind="stable", ignore_index=True)
        return rows.drop(columns=[_OWNER, _START]), rows[_OWNER].to_numpy()

    def _round(
        self, step: StructuralModel | None, known: pd.DataFrame, seed: int
    ) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
        """Return the rows that were made, what is then known of their owners, and of the others."""
        n_copies = int(np.clip(_ROUND_ROWS // len(known), 1, _MOST_COPIES))
        whose = np.tile(np.arange(len(known)), n_copies)
        tried = known.take(whose).reset_index(drop=True)
        rows, is_allowed = self._drawn(step, tried, seed)
        rows = rows.assign(**{_OWNER: tried[_OWNER], _START: tried[_START]})
        marks = [
            pd.util.hash_pandas_object(rows[[_OWNER, _START, *names]].astype("str"), index=False)
            for names in self._course.unique
        ]
        for mark, seen in zip(marks, self._seen, strict=True):
            is_allowed &= ~np.fromiter(map(seen.__contains__, mark.tolist()), bool, len(mark))
        served, firsts = np.unique(whose[is_allowed], return_index=True)
        chosen = np.flatnonzero(is_allowed)[firsts]
        for mark, seen in zip(marks, self._seen, strict=True):
            seen.update(mark.take(chosen).tolist())
        rows, stuck = rows.take(chosen), known.take(np.delete(np.arange(len(known)), served))
        after = self._course.advanced(tried.take(chosen), rows).assign(**{_FAILED: 0})
        return rows, after, stuck.assign(**{_FAILED: stuck[_FAILED] + n_copies})

    def _drawn(
        self, step: StructuralModel | None, known: pd.DataFrame, seed: int
    ) -> tuple[pd.DataFrame, np.ndarray]:
        course = self._course
        names = [*course.constant, *course.varying]
        if step is None:  # no column is left to draw
            return known.reindex(columns=names), np.ones(len(known), bool)
        context = course.context(known)
        given = [name for name in step.names if name in context]
        counts = [step.positions[n] for n in step.names if is_count(n) and n not in context]
        batch = step.batch_given(context[given], seed, evenly=counts)
        codes, rows = step.generate(len(known), step.random(seed), batch, given)
        is_allowed = _allowed(step.schema, rows, batch.exceptions(codes), known[_FAILED].to_numpy())
        is_allowed &= ~batch.is_stray
        drawn = {name: rows[name] if name in rows else known[name] for name in names}
        return pd.DataFrame(drawn, copy=False), is_allowed & course.runs_forward(known, rows)

    def _restarted(self, stuck: pd.DataFrame) -> pd.DataFrame:
        owners = stuck[_OWNER][stuck[_START] + 1 < _STARTS].to_numpy()
        self._starts[owners] += 1
        return self._known.take(owners).assign(**{_START: self._starts[owners]})


def _allowed(
    schema: Schema, rows: pd.DataFrame, exceptions: Exceptions, failures: np.ndarray
) -> np.ndarray:
    """Which drawn rows may be kept. A balance that rounding took under 0 is mended in place."""
    for name in schema.computed:
        if isinstance(bins := schema.encoders[name], Bins):
            low, high = bins.lows[0], bins.highs[-1]
            inside = rows[name].clip(low, high)
            is_near = (abs(inside - rows[name]) <= _ROUNDING * (high - low)).fillna(False)
            rows[name] = rows[name].mask(is_near, inside)
    is_allowed = schema.allows(rows, exceptions)
    # No mask holds a number that is put together from parts, so its limits are tried for a while.
    for limits in schema.relations:
        if not limits.is_checked and schema.transforms_of(limits.child):
            is_allowed &= ~limits.broken(rows, schema.scales) | (failures >= _TRIES / 2)
    return is_allowed


def _stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    filled = [table for table in tables if len(table)]
    return pd.concat(filled, ignore_index=True) if filled else pd.DataFrame()
