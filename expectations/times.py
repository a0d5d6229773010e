"""Let a user's expectation compare dates and timestamps, however they are stored.

Great Expectations fails on a date beside a timestamp, or on a zone on one side only. So it is given
both sides as numbers. As in a rule, a timestamp is compared with a date by its day.
"""

import datetime as dt
from contextlib import suppress
from typing import Any

import pandas as pd

from fairrelease.decaf.schema.scales import (
    DAY,
    TEMPORAL,
    Scale,
    is_date,
    kind_of,
    primitive,
    ticks_of,
)

_BOUNDS = ("min_value", "max_value")
_PAIR = ("column_A", "column_B")


class Times:
    """Rewrites expectations about times, and adds the `columns` of numbers that they then read."""

    def __init__(self, columns: dict[str, pd.Series]) -> None:
        self.columns = columns
        self._real_names: dict[str | None, str] = {}

    def as_numbers(self, expectation: dict[str, Any]) -> dict[str, Any]:
        """An entry of a suite file, with any times that it compares turned into numbers."""
        kwargs = expectation.get("kwargs") or {}
        with suppress(ValueError):  # a value that is no time, which then fails as it was written
            if all(self._scale(kwargs.get(key)) for key in _PAIR):
                kwargs = kwargs | self._pair(kwargs)
            elif scale := self._scale(kwargs.get("column")):
                kwargs = kwargs | self._set(kwargs, scale) | self._bounds(kwargs, scale)
        return expectation | {"kwargs": kwargs}

    def real_name(self, name: str | None) -> str | None:
        """The source's column that this one stands for."""
        return self._real_names.get(name, name)

    def _scale(self, name: str | None) -> Scale | None:
        is_temporal = name in self.columns and kind_of(self.columns[name]) in TEMPORAL
        return Scale.fit(self.columns[str(name)]) if is_temporal else None

    def _pair(self, kwargs: dict[str, Any]) -> dict[str, str]:
        scales = {key: scale for key in _PAIR if (scale := self._scale(kwargs[key]))}
        by_day = any(scale.calendar for scale in scales.values())
        return {key: self._add(kwargs[key], scale, by_day) for key, scale in scales.items()}

    def _set(self, kwargs: dict[str, Any], scale: Scale) -> dict[str, Any]:
        if not (values := kwargs.get("value_set")) or not all(isinstance(v, str) for v in values):
            return {}
        by_day = scale.is_instant and (scale.kind == "date" or all(map(is_date, values)))
        numbers = [_number(value, scale, by_day) for value in values]
        return {"value_set": numbers, "column": self._add(kwargs["column"], scale, by_day)}

    def _bounds(self, kwargs: dict[str, Any], scale: Scale) -> dict[str, Any]:
        bounds = {key: kwargs[key] for key in _BOUNDS if isinstance(kwargs.get(key), str)}
        if not bounds:
            return {}
        by_day = scale.kind == "date"
        numbers = {key: _number(text, scale, by_day) for key, text in bounds.items()}
        highest = bounds.get("max_value", "")
        if scale.kind == "datetime" and is_date(highest) and not kwargs.get("strict_max"):
            last = dt.datetime.combine(dt.date.fromisoformat(highest), dt.time.max)
            numbers["max_value"] = _number(last.isoformat(), scale, by_day)
        return numbers | {"column": self._add(kwargs["column"], scale, by_day)}

    def _add(self, name: str, scale: Scale, by_day: bool) -> str:
        """Add a column as numbers, and return the name that it has then."""
        added = f"{name} as {'days' if by_day else 'microseconds'}"
        ticks = primitive(self.columns[name])
        self.columns[added] = _days(ticks, scale) if by_day else ticks
        self._real_names[added] = name
        return added


def _number(text: str, scale: Scale, by_day: bool) -> int:
    if not by_day:
        return ticks_of(text, str(scale.kind), scale.zone)
    return ticks_of(pd.Timestamp(text).date(), "date") // DAY


def _days(ticks: pd.Series, scale: Scale) -> pd.Series:
    """The days since 1970, by the clock of the column's own zone."""
    return primitive(scale.clock(ticks)) // DAY
