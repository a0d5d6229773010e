"""Read each cell by itself, as the type that was declared for its column.

A value is a function of the declaration and of that one cell, and a cell that does not fit is
missing. Differential privacy rests on this: no row may change how another is read.
"""

import datetime as dt
import re
from dataclasses import dataclass
from decimal import Context, Decimal
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairrelease.core.config import Declaration, Source
from fairrelease.core.parsing.figures import number_and_unit
from fairrelease.core.parsing.missing import without_missing_values
from fairrelease.core.parsing.numbers import NUMBERS
from fairrelease.core.parsing.text import NO_VALUE
from fairrelease.core.readers.cells import NO_RESULT, UNREADABLE, cell_text
from fairrelease.core.tables import to_series
from fairrelease.decaf.differential.domain import LARGEST, SECONDS
from fairrelease.decaf.table.roles import BOOLEANS

_LONGEST = 1_000  # characters
_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_PER_SECOND = {"s": 1, "ms": 1_000, "us": 1_000_000, "ns": 1_000_000_000}
_DAY = 86_400  # seconds
_EXACT = Context(prec=100)
_ROUNDED_TYPES = {
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.time64("ns"): pa.time64("us"),
}
_COUNTED = re.compile(r"(days|(?:milli)?seconds) since (\d{4}-\d\d-\d\d)")
_YEAR_FIRST = re.compile(r"(\d{4})[./-](\d\d?)[./-](\d\d?)(?!\d)(.*)")
_YEAR_LAST = re.compile(r"(\d\d?)[./-](\d\d?)[./-](\d{4})(.*)")
_CLOCK = re.compile(r"(?i)(\d\d?)(:\d\d(?::\d\d(?:\.\d+)?)?) ?([ap]m)?(.*)")


@dataclass(frozen=True)
class CellReader:
    """Of one column. Its cells come as text, or in a type that the source declares."""

    kind: pa.DataType  # of the values that it gives
    declared: Declaration
    spellings: dict[str, str]  # the column's `map`
    source: Source
    is_amount: bool = False  # a number that is modelled, and not a label

    def read(self, cells: pa.Array) -> tuple[pa.Array, int]:
        """The values, and how many cells did not fit."""
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        values = within_limits(cells)
        n_misfits = values.null_count - pc.sum(cells.is_null(nan_is_null=True), min_count=0).as_py()
        if values.type in _TEXT or values.type != self.kind or self.spellings:
            values, n_unread = self._from_text(values)
            n_misfits += n_unread
        if self.source.missing and self.kind != pa.string():
            column = without_missing_values(_series(values), self.source.missing)
            values = pa.array(column, self.kind, from_pandas=True)
        n_missing, values = values.null_count, within_limits(values)
        if self.is_amount:
            most = 2.0**63 if pa.types.is_integer(self.kind) else LARGEST
            sizes = pc.abs(values.cast(pa.float64(), safe=False))
            values = pc.if_else(pc.less(sizes, most), values, None)
        return values, n_misfits + values.null_count - n_missing

    def _from_text(self, cells: pa.Array) -> tuple[pa.Array, int]:
        mark = (self.source.decimal or ".") if cells.type in _TEXT else "."
        encoded = _as_bytes(cells).dictionary_encode()
        values, are_misfits = [], []
        for spelt in encoded.dictionary.to_pylist():
            try:
                value, is_misfit = self._value(spelt.decode(), mark), False
            except (ValueError, ArithmeticError, LookupError):
                value, is_misfit = None, True
            values.append(value)
            are_misfits.append(is_misfit)
        misfits = pa.array(are_misfits, pa.bool_()).take(encoded.indices)
        return pa.array(values, self.kind).take(encoded.indices), misfits.true_count

    def _value(self, text: str, mark: str) -> Any:
        """None for a cell that means "missing". It raises for one that does not fit."""
        if len(text) > _LONGEST or UNREADABLE in text or text == NO_RESULT:
            raise ValueError
        if self.spellings:
            text = self.spellings.get(text, self._loose_spellings.get(_loose(text), text))
            text = "" if text in ("null", "~") else text
        if text.strip() in self._marks:
            return None
        if self.kind == pa.string():
            return None if self._is_marked_number(text, mark) else text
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
        return self._stored(_number(text, mark, self.declared.unit))

    @cached_property
    def _loose_spellings(self) -> dict[str, str]:
        return {_loose(text): value for text, value in self.spellings.items()}

    @cached_property
    def _marks(self) -> set[str]:
        return {"", *map(str.strip, self.source.missing)}

    @cached_property
    def _marked_numbers(self) -> set[Decimal]:
        return {Decimal(text) for text in self._marks if re.fullmatch(r"-?\d+(\.\d+)?", text)}

    def _is_marked_number(self, text: str, mark: str) -> bool:
        """The mark -999 stands for -999.0 too, but 99 not for the code 099."""
        is_plain = self._marked_numbers and re.fullmatch(rf"-?(0|[1-9]\d*)([{mark}]\d+)?", text)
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
        whole = int(_EXACT.quantize(number, Decimal(1)))
        return pa.scalar(whole, kind).as_py()  # which raises unless the type holds it

    def _instant(self, text: str) -> dt.datetime:
        spelling = self.declared.format
        if not spelling:
            return _plain_instant(text, self.source.day_first)
        if counted := _COUNTED.fullmatch(spelling):
            elapsed = dt.timedelta(**{counted[1]: float(_number(text, ".", None))})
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


def within_limits(cells: pa.Array) -> pa.Array:
    """Without the values that no later step could hold, and in a type that Spark can read."""
    kind = cells.type
    if pa.types.is_timestamp(kind) and kind.unit == "ns":
        cells = cells.cast(pa.timestamp("us", kind.tz), safe=False)
    elif kind in _ROUNDED_TYPES:
        cells = cells.cast(_ROUNDED_TYPES[kind], safe=False)
    if pa.types.is_floating(kind := cells.type):
        return pc.if_else(pc.is_finite(cells), cells, None)
    if not pa.types.is_temporal(kind) or pa.types.is_interval(kind):
        return cells
    ticks = cells.view(pa.int32() if kind.bit_width == 32 else pa.int64())
    per_second = 1 / _DAY if pa.types.is_date(kind) else _PER_SECOND[kind.unit]
    seconds = pc.divide(ticks.cast(pa.float64(), safe=False), float(per_second))
    low, high = SECONDS["zoned" if getattr(kind, "tz", None) else "naive"]
    if pa.types.is_time(kind):
        low, high = 0, _DAY
    elif pa.types.is_duration(kind):
        low, high = SECONDS["duration"]
    return pc.if_else(pc.and_(pc.greater_equal(seconds, low), pc.less(seconds, high)), cells, None)


def _series(cells: pa.Array) -> pd.Series:
    return to_series(pa.chunked_array([cells]))


def _as_bytes(cells: pa.Array) -> pa.Array:
    """Each cell's text, not yet decoded, since a file may hold some that is no UTF-8."""
    kind = cells.type
    if pa.types.is_nested(kind) or pa.types.is_interval(kind):
        return pc.if_else(cells.is_valid(), pa.scalar(UNREADABLE.encode()), None)
    if kind in _TEXT:
        return cells.cast(pa.large_binary())
    if pa.types.is_primitive(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return cells.cast(pa.large_string()).cast(pa.large_binary())
    return pa.array(map(cell_text, cells.to_pylist()), pa.large_string()).cast(pa.large_binary())


def _loose(text: str) -> str:
    """1.0 as 1, and True as true."""
    whole = re.sub(r"^(-?\d+)\.0$", r"\1", text)
    return whole.lower() if whole.lower() in ("true", "false") else whole


def _number(text: str, mark: str, unit: str | None) -> Decimal:
    if not re.fullmatch(NUMBERS[mark], text):
        number, found = number_and_unit(text, any_unit=bool(unit))
        if not (number and re.fullmatch(NUMBERS[mark], number)) or (unit and found != unit):
            raise ValueError
        text = number
    return Decimal(re.sub("[, ']" if mark == "." else "[. ']", "", text).replace(",", "."))


def _plain_instant(text: str, day_first: bool | None) -> dt.datetime:
    """As in ISO 8601, or with the year last if the order of day and month is declared."""
    if found := _YEAR_FIRST.fullmatch(text):
        year, month, day, clock = found.groups()
    elif day_first is not None and (found := _YEAR_LAST.fullmatch(text)):
        first, second, year, clock = found.groups()
        day, month = (first, second) if day_first else (second, first)
    else:
        return dt.datetime.fromisoformat(text)
    date = dt.date(int(year), int(month), int(day))
    return dt.datetime.combine(date, _clock(clock.lstrip(" T,") or "00:00"))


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
