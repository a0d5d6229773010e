"""Read text as dates, times or durations, where that can be done in only one way."""

import warnings
from functools import partial, reduce

import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from fairrelease.core.config import Column
from fairrelease.core.errors import InputError
from fairrelease.core.parsing.text import Parser, first_row, require_fit, without_marks
from fairrelease.decaf.privacy.personal import MANY
from fairrelease.decaf.table.scales import Scale, dtype_name, primitive

_END, _MONTH = r"(\d{4}|\d{1,2})", r"[A-Za-z]{3,9}\.?"  # either end is a year or a day
LOOKS_LIKE_DATE = (
    rf"([A-Za-z]{{3,9}},? )?({_END}([./-]\d{{1,2}}[./-]|\.?[ /-]{_MONTH}[ /-]){_END}"
    rf"|{_MONTH} \d{{1,2}},? \d{{4}})($|[ T,])"
)
_LOOKS = {
    "date": LOOKS_LIKE_DATE,
    "time": r"([01]?\d|2[0-3]):\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?$",
    "duration": r"(-?\d+ days?,? \+?|-)?\d+:\d\d:\d\d(\.\d+)?$|-?\d+ days?$|-?P[\dT][\dDTHMS.]+$",
}
_OFFSET = r".*:\d\d(?:\.\d+)? ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$"
_CLOCKS = ["%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M%p", "%I:%M:%S%p"]
_ISO = "ISO8601"


def time_parser(distinct: pd.Series, column: Column, day_first: bool | None) -> Parser | None:
    """For a column with these values, or None if they have nothing to do with time."""
    shares = {kind: distinct.str.match(look).mean() for kind, look in _LOOKS.items()}
    asked = str(column.type or "date" * bool(column.format))
    kind = asked or max(shares, key=shares.__getitem__)
    is_sure = bool(asked) or (len(distinct) > MANY and shares[kind] > 0.9)
    if not (is_sure or (kind == "date" and shares[kind] == 1)):
        return None
    if kind in ("time", "duration"):
        parser = partial(_spans, is_clock=kind == "time")
        unread = distinct[_elapsed(distinct, kind == "time").isna()]
    else:
        spelling, unread = _spelling(distinct, column.format, day_first)
        has_time = column.type == "datetime" or distinct.str.contains(":").any()
        has_time |= "%H" in spelling or "%I" in spelling
        zone = column.timezone or _zone(distinct)
        parser = partial(_instants, spelling=spelling, zone=zone, column=column, has_time=has_time)
    if len(unread) and is_sure:
        raise InputError(
            f"Column {distinct.name!r} has a {kind} that cannot be read, or is spelt unlike the "
            f"others ({first_row(unread)}); mend it, list it under `source.missing`, or under "
            '`columns` set a `format` such as "%d/%m/%y", or the `type` categorical.'
        )
    return None if len(unread) else parser


def in_zone(instants: pd.Series, zone: str) -> pd.Series:
    """An hour that the clocks repeat is taken as the first, and one that they skip as the next."""
    if instants.dt.tz:
        return instants.dt.tz_convert(zone)
    return instants.dt.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")


def _spelling(
    distinct: pd.Series, given: str | None, day_first: bool | None
) -> tuple[str, pd.Series]:
    """The format that reads the most values, and those that it does not read."""
    options = [given] if given else [_ISO, *_guesses(distinct, day_first)]
    try:
        readings = {spelling: _read(distinct, spelling) for spelling in options}
    except ValueError:
        raise InputError(
            f'The `format` of column {distinct.name!r} is not valid; write it like "%d/%m/%Y".'
        ) from None
    best = max(readings, key=lambda spelling: readings[spelling].count())
    if any(read.notna().all() and (read != readings[best]).any() for read in readings.values()):
        raise InputError(
            f"The dates in column {distinct.name!r} can be read with the day or the month first; "
            "set `source.day_first` to true or false."
        )
    return best, distinct[readings[best].isna()]


def _guesses(distinct: pd.Series, day_first: bool | None) -> list[str]:
    with warnings.catch_warnings(action="ignore"):  # of an order other than the one asked for
        found = {guess_datetime_format(t, first) for t in distinct[:9] for first in (True, False)}
    spellings = sorted(filter(None, found))
    unwanted = {True: ("%m",), False: ("%d",), None: ()}[day_first]
    starts = (*unwanted, "%Y-%d", "%Y/%d", "%Y.%d")
    return [each for each in spellings if "%m" not in each or not each.startswith(starts)]


def _zone(distinct: pd.Series) -> str | None:
    """Parquet has one zone for a column, so mixed offsets become UTC."""
    offsets = distinct.str.extract(_OFFSET)[0]
    if 0 < offsets.count() < len(offsets):
        raise InputError(
            f"Only some times in column {distinct.name!r} have an offset from UTC; under "
            "`columns`, set the `timezone` of the others."
        )
    if offsets.nunique() == 1 and (offset := offsets.iloc[0].replace(":", "")).strip("+-0ZUTCGM"):
        return f"{offset[:3]}:{offset[3:] or '00'}"
    return "UTC" if offsets.count() else None


def _read(cells: pd.Series, spelling: str) -> pd.Series:
    return pd.to_datetime(cells, format=spelling, utc=True, errors="coerce").dt.as_unit("us")


def _instants(
    cells: pd.Series, spelling: str, zone: str | None, column: Column, has_time: bool
) -> pd.Series:
    values = without_marks(cells)
    instants = _read(values, spelling)
    has_offset = values.str.match(_OFFSET)
    require_fit(values, instants.notna() & (bool(column.timezone) | (has_offset == bool(zone))))
    clock = instants.dt.tz_localize(None)
    if zone:
        clock = instants.dt.tz_convert(zone).where(has_offset, in_zone(clock, zone))
    if has_time and column.type != "date":
        return clock
    require_fit(values, ~values.str.contains(":") | (column.type == "date"))
    return clock.dt.tz_localize(None).dt.normalize().astype(pd.ArrowDtype(pa.date32()))


def _elapsed(cells: pd.Series, is_clock: bool) -> pd.Series:
    if not is_clock:  # a bare number would be taken for nanoseconds
        return pd.to_timedelta(cells.mask(cells.str.fullmatch(r"[\d.+-]+")), errors="coerce")
    readings = (_read(cells.str.replace(" ", ""), spelling) for spelling in _CLOCKS)
    instants = reduce(pd.Series.fillna, readings)
    return instants - instants.dt.normalize()


def _spans(cells: pd.Series, is_clock: bool) -> pd.Series:
    values = without_marks(cells)
    spans = _elapsed(values, is_clock).dt.as_unit("us")
    require_fit(values, spans.notna())
    clock = Scale("time", dtype_name(pd.ArrowDtype(pa.time64("us"))))
    return clock.restore(primitive(spans)) if is_clock else spans
