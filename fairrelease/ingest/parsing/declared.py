"""Read each cell by itself, as the type that was declared for its column.

A value is a function of the declaration and of that one cell, and a cell that does not fit is
missing. Differential privacy rests on this: no row may change how another is read.
"""

import datetime as dt
import re
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Context, Decimal
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairrelease.config import Column, Declaration, Source
from fairrelease.decaf.private.domain import LARGEST, SECONDS
from fairrelease.decaf.schema.roles import BOOLEANS
from fairrelease.ingest.parsing.dates import COUNTED, NO_DURATION, RUN_OF_DIGITS
from fairrelease.ingest.parsing.numbers import (
    NUMBERS,
    number_and_unit,
    without_missing_text,
    without_missing_values,
)
from fairrelease.ingest.parsing.text import mapped, without_marks
from fairrelease.ingest.readers.cells import NESTED, NO_RESULT, UNREADABLE, cell_text, portable
from fairrelease.tables import to_series

_LONGEST = 1_000  # characters
_MOST_UNITS = 10
_TEXT = (pa.string(), pa.large_string())
_PER_SECOND = {"s": 1, "ms": 1_000, "us": 1_000_000, "ns": 1_000_000_000}
_DAY = 86_400  # seconds
_EXACT = Context(prec=100)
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
        if self._missing and self.kind != pa.string():
            held = _within_limits(cells, zoned="naive")  # so that 9999-12-31 can be a mark
            unmarked = without_missing_values(to_series(pa.chunked_array([held])), self._missing)
            is_marked = pc.and_(held.is_valid(), pa.array(unmarked.isna(), pa.bool_()))
            cells, is_empty = pc.if_else(is_marked, None, cells), pc.or_(is_empty, is_marked)
        values = _within_limits(cells)
        if self.is_amount:
            most = 2.0**63 if pa.types.is_integer(self.kind) else LARGEST
            sizes = pc.abs(values.cast(pa.float64(), safe=False))
            values = pc.if_else(pc.less(sizes, most), values, None)
        return values, pc.and_not(values.is_null(), is_empty).to_numpy(zero_copy_only=False)

    @property
    def _missing(self) -> list[str]:
        return [*self.source.missing, *self.column.missing]

    def _from_text(self, cells: pa.Array) -> tuple[pa.Array, pa.Array]:
        """The values, and which cells mean "missing". Each distinct text is read once."""
        marks = self.marks if cells.type in _TEXT else "."
        encoded = _as_bytes(cells).dictionary_encode()
        texts = (spelt.decode(errors="replace") for spelt in encoded.dictionary.to_pylist())
        cleaned = self._cleaned(pd.Series(list(map(_readable, texts)), dtype="str"), marks)
        values = [None] * len(cleaned)
        for at, text in cleaned[cleaned.notna() & (cleaned != UNREADABLE)].items():
            with suppress(ValueError, ArithmeticError, LookupError):
                values[at] = self._value(text, marks)
        marked = pa.array(cleaned.isna()).take(encoded.indices).fill_null(False)
        return pa.array(values, self.kind).take(encoded.indices), marked

    def _cleaned(self, texts: pd.Series, marks: str) -> pd.Series:
        """With the `map` and the marks for "missing" applied, as they are without `privacy`."""
        if self.column.map:
            texts = mapped(texts, self.column.map).fillna(texts)
        for mark in marks:
            texts = without_missing_text(texts, self._missing, mark)
        if self.kind == pa.string():
            return texts
        return without_marks(texts.str.strip())

    def _value(self, text: str, marks: str) -> Any:
        """It raises for a cell that does not fit."""
        if self.kind == pa.string():
            return text
        if pa.types.is_boolean(self.kind):
            return BOOLEANS[text.lower().removesuffix(".0")]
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
        if counted := COUNTED.fullmatch(spelling):
            elapsed = dt.timedelta(**{counted[1]: float(text)})
            return dt.datetime.fromisoformat(counted[2]) + elapsed
        if RUN_OF_DIGITS.fullmatch(spelling):  # which may have lost its first 0
            text, width = text.removesuffix(".0"), len(dt.datetime(2000, 1, 1).strftime(spelling))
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


def _readable(text: str) -> str:
    is_lost = len(text) > _LONGEST or UNREADABLE in text or text in (NO_RESULT, NESTED)
    return UNREADABLE if is_lost else text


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
        return dt.datetime.fromisoformat(text.removesuffix(".0"))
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
    if re.fullmatch(NO_DURATION, text):
        raise ValueError
    return dt.timedelta(microseconds=pd.Timedelta(text) // pd.Timedelta(1, "us"))
