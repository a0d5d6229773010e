"""Read each cell by itself, as the type that was declared for its column.

A value is a function of the declaration and of that one cell, and a cell that does not fit is
missing. Differential privacy rests on this: no row may change how another is read.
"""

import datetime as dt
import re
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Context, Decimal
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairrelease.config import Column, Declaration, Source
from fairrelease.decaf.private.domain import LARGEST, SECONDS
from fairrelease.decaf.schema.roles import BOOLEANS
from fairrelease.ingest.parsing.numbers import NUMBERS, number_and_unit, without_missing_values
from fairrelease.ingest.parsing.text import NO_VALUE
from fairrelease.ingest.readers.cells import NO_RESULT, UNREADABLE, cell_text, portable
from fairrelease.tables import to_series

_LONGEST = 1_000  # characters
_MOST_UNITS = 10
_TEXT = (pa.string(), pa.large_string())
_PER_SECOND = {"s": 1, "ms": 1_000, "us": 1_000_000, "ns": 1_000_000_000}
_DAY = 86_400  # seconds
_EXACT = Context(prec=100)
_COUNTED = re.compile(r"(days|(?:milli)?seconds) since (\d{4}-\d\d-\d\d)")
_MONTH, _CLOCK_AFTER = r"(?P<month>[A-Za-z]{3,9})\.?", r"(?!\d)(?P<clock>.*)"
_PLAIN_DATES = [
    r"(?P<year>\d{4})[./-](?P<month>\d\d?)[./-](?P<day>\d\d?)",
    rf"(?P<day>\d\d?)\.?[ /-]?{_MONTH}[ /-]?(?P<year>\d{{4}})",
    rf"{_MONTH} (?P<day>\d\d?),? (?P<year>\d{{4}})",
]
_YEAR_LAST = {  # by `source.day_first`
    True: [r"(?P<day>\d\d?)[./-](?P<month>\d\d?)[./-](?P<year>\d{4})"],
    False: [r"(?P<month>\d\d?)[./-](?P<day>\d\d?)[./-](?P<year>\d{4})"],
    None: [],
}
_CLOCK = re.compile(r"(?i)(\d\d?)(:\d\d(?::\d\d(?:\.\d+)?)?) ?([ap]m)?(.*)")


@dataclass(frozen=True)
class CellReader:
    """Reads one column's cells, which come as text or in a type that the source declares."""

    kind: pa.DataType  # of the values that it gives
    declared: Declaration
    column: Column
    source: Source
    is_amount: bool  # a number that is modelled, and not a label
    marks: str  # the decimal marks that its text may have; a cell that two would read is a misfit
    units: set[str] = field(default_factory=set)  # some of those that it has taken off, for a note

    def read(self, column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
        """The values, and which cells did not fit."""
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        cells = column.cast(kind).cast(portable(kind), safe=False).combine_chunks()
        is_empty = cells.is_null(nan_is_null=True)
        if cells.type in _TEXT or cells.type != self.kind or self.column.map:
            cells, is_marked = self._from_text(_within_limits(cells))
            is_empty = pc.or_(is_empty, is_marked)
        if self.source.missing and self.kind != pa.string():
            held = _within_limits(cells, zoned="naive")  # so that 9999-12-31 can be a mark
            unmarked = without_missing_values(
                to_series(pa.chunked_array([held])), self.source.missing
            )
            is_marked = pc.and_(held.is_valid(), pa.array(unmarked.isna(), pa.bool_()))
            cells, is_empty = pc.if_else(is_marked, None, cells), pc.or_(is_empty, is_marked)
        values = _within_limits(cells)
        if self.is_amount:
            most = 2.0**63 if pa.types.is_integer(self.kind) else LARGEST
            sizes = pc.abs(values.cast(pa.float64(), safe=False))
            values = pc.if_else(pc.less(sizes, most), values, None)
        return values, pc.and_not(values.is_null(), is_empty).to_numpy(zero_copy_only=False)

    def _from_text(self, cells: pa.Array) -> tuple[pa.Array, pa.Array]:
        """The values, and which cells mean "missing". Each distinct text is read once."""
        marks = self.marks if cells.type in _TEXT else "."
        encoded = _as_bytes(cells).dictionary_encode()
        values, are_marked = [], []
        for spelt in encoded.dictionary.to_pylist():
            try:
                value = self._value(spelt.decode(), marks)
                is_marked = value is None
            except (ValueError, ArithmeticError, LookupError):
                value, is_marked = None, False
            values.append(value)
            are_marked.append(is_marked)
        marked = pa.array(are_marked, pa.bool_()).take(encoded.indices).fill_null(False)
        return pa.array(values, self.kind).take(encoded.indices), marked

    def _value(self, text: str, marks: str) -> Any:
        """None for a cell that means "missing". It raises for one that does not fit."""
        if len(text) > _LONGEST or UNREADABLE in text or text == NO_RESULT:
            raise ValueError
        if self.column.map:
            text = self.column.map.get(text, self._loose_spellings.get(_loose(text), text))
            text = "" if text in ("null", "~") else text
        if text.strip() in self._missing:
            return None
        if self.kind == pa.string():
            return None if self._is_marked_number(text, marks) else text
        if NO_VALUE.fullmatch(text := text.strip()):
            return None
        if pa.types.is_boolean(self.kind):
            return BOOLEANS[_loose(text).lower()]
        if pa.types.is_time(self.kind):
            return _time_of_day(text)
        if pa.types.is_duration(self.kind):
            return _duration(text)
        if pa.types.is_temporal(self.kind):
            return self._placed(self._instant(text))
        return self._stored(self._number(text, marks))

    def _number(self, text: str, marks: str) -> Decimal:
        unit = ""
        if not (numbers := _numbers(text, marks)):
            bare, unit = number_and_unit(text, any_unit=self.column.type == "numeric")
            numbers = _numbers(bare or "", marks)
        (number,) = numbers
        if unit and len(self.units) < _MOST_UNITS:
            self.units.add(unit)
        return number

    @cached_property
    def _loose_spellings(self) -> dict[str, str]:
        return {_loose(text): value for text, value in self.column.map.items()}

    @cached_property
    def _missing(self) -> set[str]:
        return {"", *map(str.strip, self.source.missing)}

    @cached_property
    def _marked_numbers(self) -> set[Decimal]:
        return {Decimal(text) for text in self._missing if re.fullmatch(r"-?\d+(\.\d+)?", text)}

    def _is_marked_number(self, text: str, marks: str) -> bool:
        """The mark -999 stands for -999.0 too, but 99 not for the code 099."""
        is_plain = self._marked_numbers and re.fullmatch(rf"-?(0|[1-9]\d*)([{marks}]\d+)?", text)
        return bool(is_plain) and Decimal(text.replace(",", ".")) in self._marked_numbers

    def _stored(self, number: Decimal) -> int | float | Decimal:
        kind = self.kind
        if pa.types.is_floating(kind):
            return float(number)
        if pa.types.is_decimal(kind):
            rounded = _EXACT.quantize(number, Decimal(1).scaleb(-kind.scale))
            if rounded.copy_abs() >= 10 ** (kind.precision - kind.scale):
                raise OverflowError
            return rounded
        if (whole := _EXACT.quantize(number, Decimal(1))) != number:
            raise ValueError
        return pa.scalar(int(whole), kind).as_py()  # which raises unless the type holds it

    def _instant(self, text: str) -> dt.datetime:
        if not (spelling := self.declared.format):
            return _plain_instant(text, self.source.day_first)
        with suppress(ValueError):
            return self._spelt_instant(text, spelling)
        return _plain_instant(text, None)

    def _spelt_instant(self, text: str, spelling: str) -> dt.datetime:
        if counted := _COUNTED.fullmatch(spelling):
            elapsed = dt.timedelta(**{counted[1]: float(text)})
            return dt.datetime.fromisoformat(counted[2]) + elapsed
        if re.fullmatch("(%[YymdHMSj])+", spelling):  # a number, which may have lost its first 0
            text, width = _loose(text), len(dt.datetime(2000, 1, 1).strftime(spelling))
            if len(text) not in (width - 1, width):
                raise ValueError
            text = text.zfill(width)
        instant = dt.datetime.strptime(text, spelling)
        if "%y" in spelling and (latest := self.declared.latest_year):
            return instant.replace(year=latest - (latest - instant.year) % 100)
        return instant

    def _placed(self, instant: dt.datetime) -> dt.date:
        """In the column's zone. Without one, a time that has an offset is given in UTC."""
        zone = self.declared.timezone
        if pa.types.is_date(self.kind):
            is_moved = zone and instant.tzinfo
            return (instant.astimezone(ZoneInfo(str(zone))) if is_moved else instant).date()
        if zone and not instant.tzinfo:
            instant = instant.replace(tzinfo=ZoneInfo(zone))
        return instant.astimezone(dt.UTC).replace(tzinfo=None) if instant.tzinfo else instant


def _within_limits(cells: pa.Array, zoned: str = "zoned") -> pa.Array:
    """Without the values that no later step could hold."""
    if pa.types.is_floating(kind := cells.type):
        return pc.if_else(pc.is_finite(cells), cells, None)
    if not pa.types.is_temporal(kind) or pa.types.is_interval(kind):
        return cells
    ticks = cells.view(pa.int32() if kind.bit_width == 32 else pa.int64())
    per_second = 1 / _DAY if pa.types.is_date(kind) else _PER_SECOND[kind.unit]
    seconds = pc.divide(ticks.cast(pa.float64(), safe=False), float(per_second))
    low, high = SECONDS[zoned if getattr(kind, "tz", None) else "naive"]
    if pa.types.is_time(kind):
        low, high = 0, _DAY
    elif pa.types.is_duration(kind):
        low, high = SECONDS["duration"]
    return pc.if_else(pc.and_(pc.greater_equal(seconds, low), pc.less(seconds, high)), cells, None)


def _as_bytes(cells: pa.Array) -> pa.Array:
    """Each cell's text, not yet decoded, since a file may hold some that is no UTF-8."""
    kind = cells.type
    if pa.types.is_nested(kind) or pa.types.is_interval(kind):
        return pc.if_else(cells.is_valid(), pa.scalar(UNREADABLE.encode()), None)
    if kind in _TEXT:
        return cells.cast(pa.large_binary())
    if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        return cells.cast(pa.large_string()).cast(pa.large_binary())
    return pa.array(map(cell_text, cells.to_pylist()), pa.large_string()).cast(pa.large_binary())


def _loose(text: str) -> str:
    """1.0 as 1, and True as true."""
    whole = re.sub(r"^(-?\d+)\.0$", r"\1", text)
    return whole.lower() if whole.lower() in ("true", "false") else whole


def _numbers(text: str, marks: str) -> set[Decimal]:
    """What the text spells, with each of these decimal marks."""
    return {
        Decimal(re.sub("[, ']" if mark == "." else "[. ']", "", text).replace(",", "."))
        for mark in marks
        if re.fullmatch(NUMBERS[mark], text)
    }


def _plain_instant(text: str, day_first: bool | None) -> dt.datetime:
    """In any spelling that leaves no doubt which is the day."""
    patterns = (date + _CLOCK_AFTER for date in [*_PLAIN_DATES, *_YEAR_LAST[day_first]])
    if not (found := next(filter(None, (re.fullmatch(p, text) for p in patterns)), None)):
        return dt.datetime.fromisoformat(_loose(text))
    month = found["month"]
    number = int(month) if month.isdigit() else dt.datetime.strptime(month[:3], "%b").month
    date = dt.date(int(found["year"]), number, int(found["day"]))
    return dt.datetime.combine(date, _clock(found["clock"].lstrip(" T,:") or "00:00"))


def _clock(text: str) -> dt.time:
    if not (found := _CLOCK.fullmatch(text)):
        raise ValueError
    hour, rest, half, offset = found.groups("")
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
    return dt.time.fromisoformat(f"{hours:02}{rest}{re.sub('UTC|GMT', 'Z', offset.strip())}")


def _time_of_day(text: str) -> dt.time:
    return _clock(text).replace(tzinfo=None)


def _duration(text: str) -> dt.timedelta:
    if re.fullmatch(r"[\d.+-]+|-?P[^T]*[YM].*", text):  # no unit, or one of no fixed length
        raise ValueError
    return dt.timedelta(microseconds=pd.Timedelta(text) // pd.Timedelta(1, "us"))
