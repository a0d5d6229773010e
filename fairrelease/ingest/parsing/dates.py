"""Read text as dates, times or durations, where that can be done in only one way."""

import datetime as dt
import re
import warnings
from dataclasses import dataclass, replace
from functools import partial, reduce

import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from fairrelease.config import Column
from fairrelease.decaf.concealment.personal import BIRTH_DATES, MANY, words_of
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.schema.scales import Scale, dtype_name, primitive
from fairrelease.ingest.parsing.text import (
    Parser,
    as_missing,
    declare,
    first_row,
    matches,
    require_fit,
    without_marks,
)

_END, _MONTH = r"(\d{4}|\d{1,2})", r"[A-Za-z]{3,9}\.?"  # either end is a year or a day
LOOKS_LIKE_DATE = (
    rf"([A-Za-z]{{3,9}},? )?({_END}([./-]\d{{1,2}}[./-]|\.?[ /-]{_MONTH}[ /-]){_END}"
    rf"|{_MONTH} \d{{1,2}},? \d{{4}}|\d{{8}}T\d{{4,6}}Z?)($|[ T,])"
)
_LOOKS = {
    "date": LOOKS_LIKE_DATE,
    "time": r"([01]?\d|2[0-3]):\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?$",
    "duration": r"(-?\d+ days?,? \+?|-)?\d+:\d\d:\d\d(\.\d+)?$|-?\d+ days?$"
    r"|-?P[\dT][\dDTHMS.]*[DHMS]$",
}
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_RUN_TOGETHER = rf"(?i)^(\d\d?)({_MONTHS})(\d\d|\d{{4}})($|[: ])"  # as Stata and SAS write
_SHORT_YEAR = r"(\d\d?([./-])\d\d?[./-]|\d\d?([ /-])[A-Za-z]{3,9}[ /-])\d\d($| .*)"
_SHORT_ORDERS = [("%d", "%m", "%y"), ("%m", "%d", "%y"), ("%y", "%m", "%d")]
_NUMBER = r"\d+(\.\d+)?"
_OFFSET = r".*(?::\d\d|T\d{4,6})(?:\.\d+)? ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$"
_CLOCKS = ["%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M%p", "%I:%M:%S%p"]
_ISO = "ISO8601"
# pandas would take a bare number for nanoseconds, and months for minutes.
NO_DURATION = r"[\d., +-]+|-?P[^T]*[YM].*"
COUNTED = re.compile(r"(days|(?:milli)?seconds) since (\d{4}-\d\d-\d\d)")
RUN_OF_DIGITS = re.compile("(%[YymdHMSj])+")  # a format whose cells may be saved as numbers

_DIGITS = r"\d{7,8}|\d{12}|\d{14}"
COMPACT = ["%Y%m%d", "%d%m%Y", "%m%d%Y", "%Y%m%d%H%M", "%Y%m%d%H%M%S"]
SERIAL = r"\d{1,5}(\.\d+)?|2958465"  # the last is 31 December 9999
_DAY_ZERO = "1899-12-30"
_PER_SECOND = {"seconds": 1, "milliseconds": 1_000}
_MOST_SECONDS = 2.56e11  # from a workbook's first day to its last
_DATE_NAME = (
    r"(?<!to)(?<!to )(?<!up)(?<!vali)(?<!candi)(?<!man)date\b|\b(dt|datum|fecha|since)\b| (at|on)$"
    r"|^(opened|closed|hired|joined|created|updated|applied|admitted|issued|start|end|due)$"
)
_PLACE_NAME = r"zip|post|plz|code|fips|\b(id|no|number)\b"

_NEAR, _FURTHEST_AHEAD = 5, 35  # years
_SURELY_PAST = 69  # from here on, as strptime has it


@dataclass(frozen=True)
class Spelling:
    """One way of writing dates, such as %d/%m/%Y."""

    format: str
    is_given: bool = False
    has_serials: bool = False
    latest_year: int | None = None  # for years of two digits

    @property
    def names_zone(self) -> bool:
        """Whether the user's format has an offset from UTC or a zone's name."""
        return self.is_given and "%z" in self.format.lower()

    def read(self, cells: pd.Series) -> pd.Series:
        """The cells as instants in UTC, missing where they are not written this way."""
        if self.is_given:
            instants = read_spelt(cells.str.replace(r"^(\d+)\.0$", r"\1", regex=True), self.format)
        else:
            instants = read_spelt(cells := plain_dates(cells), self.format)
        if self.latest_year:
            instants = in_century(instants, self.latest_year)
        if self.has_serials:
            instants = instants.mask(matches(cells, SERIAL), read_serials(cells))
        if not self.is_given and self.format not in COMPACT:
            instants = instants.fillna(read_spelt(cells.where(cells.str.isdigit()), COMPACT[0]))
        return instants


@dataclass(frozen=True)
class Instants:
    """The parser of one column of dates, with or without their times."""

    spelling: Spelling
    zone: str | None
    column: Column
    has_time: bool

    def __call__(self, cells: pd.Series) -> pd.Series:
        zone, column, values = self.zone, self.column, without_marks(cells)
        instants = self.spelling.read(values)
        has_offset = values.str.match(_OFFSET) | self.spelling.names_zone
        require_fit(values, instants.notna() & (bool(column.timezone) | (has_offset == bool(zone))))
        clock = instants.dt.tz_localize(None)
        if zone:
            clock = instants.dt.tz_convert(zone).where(has_offset, in_zone(clock, zone))
        if self.has_time and column.type != "date":
            return clock
        require_fit(values, (clock == clock.dt.normalize()) | (column.type == "date"))
        return clock.dt.tz_localize(None).dt.normalize().astype(pd.ArrowDtype(pa.date32()))


def plain_dates(cells: pd.Series) -> pd.Series:
    """Tidy dates for pandas: 24jan2023 becomes 24 jan 2023, and 20230124.0 loses its fraction."""
    if not matches(cells, r"\d+(\.0|[A-Za-z]{3}\d.*)").any():
        return cells
    spaced = cells.str.replace(_RUN_TOGETHER, r"\1 \2 \3 ", regex=True).str.strip()
    return spaced.str.replace(r"^(\d+)\.0$", r"\1", regex=True)


def time_parser(
    distinct: pd.Series, column: Column, day_first: bool | None, *, must: bool
) -> Parser | None:
    """A parser for a column with these values, or None if they are no dates, times or durations.

    With `must`, the column was declared as one, so a value that cannot be read is an error.
    """
    if not must and not matches(distinct, r"(?s).*\d.*").any():
        return None
    plain = plain_dates(distinct)
    shares = {kind: plain.str.match(look).mean() for kind, look in _LOOKS.items()}
    if shares["date"]:  # a spreadsheet turns some dates into numbers, and leaves the others
        shares["date"] += matches(plain, r"\d{5}(\.\d+)?|\d{8}").mean()
    kind = str(column.type or "date") if must else max(shares, key=shares.__getitem__)
    is_sure = must or (len(distinct) > MANY and shares[kind] > 0.9)
    if not (is_sure or (kind == "date" and shares[kind] > 0.999)):
        return None
    if kind in ("time", "duration"):
        parser: Parser = partial(_spans, is_clock=kind == "time")
        unread = distinct[_elapsed(distinct, kind == "time").isna()]
    else:
        spelling = _spelling(distinct, column, day_first, is_sure)
        instants = spelling.read(distinct)
        unread = distinct[instants.isna() | _are_strays(plain, instants, spelling)]
        has_time = column.type == "datetime" or distinct.str.contains(":").any()
        has_time |= (instants.dropna() != instants.dropna().dt.normalize()).any()
        has_time |= "%H" in spelling.format or "%I" in spelling.format
        zone = column.timezone or _zone(distinct) or ("UTC" if spelling.names_zone else None)
        parser = Instants(spelling, zone, column, bool(has_time))
    if len(unread) and is_sure:
        raise InputError(
            f"Column {distinct.name!r} has a {kind} that cannot be read, or is spelt unlike the "
            f"others ({first_row(unread)}); if it stands for none, {as_missing(unread)}. Or else "
            'mend it, set a `format` such as "%d/%m/%y", or set the `type` to categorical.'
        )
    return None if len(unread) else parser


def in_zone(instants: pd.Series, zone: str) -> pd.Series:
    """Give times a zone, or convert them to it.

    An hour that the clocks repeat is taken as the first, and one that they skip as the next.
    """
    if instants.dt.tz:
        return instants.dt.tz_convert(zone)
    return instants.dt.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")


def _spelling(
    distinct: pd.Series, column: Column, day_first: bool | None, is_sure: bool
) -> Spelling:
    """The one that reads the most values."""
    plain = plain_dates(distinct)
    if column.format:
        options = [Spelling(column.format, is_given=True)]
    else:
        has_serials = bool(matches(plain, r"\d{5}(\.\d+)?").any())
        options = [Spelling(f, has_serials=has_serials) for f in _guesses(plain, day_first)]
    try:
        readings = {spelling: spelling.read(distinct) for spelling in options}
    except ValueError:
        raise InputError(
            f'The `format` of column {distinct.name!r} is not valid; write it like "%d/%m/%Y" '
            'or "seconds since 1970-01-01".'
        ) from None
    whole = {spelling: read for spelling, read in readings.items() if read.notna().all()}
    # Days run through the month, as the years that might be mistaken for them seldom do.
    if any("%y" in s.format and read.dt.day.nunique() >= 28 for s, read in whole.items()):
        whole = {spelling: read for spelling, read in whole.items() if read.dt.day.nunique() >= 28}
    best = next(iter(whole), None) or max(readings, key=lambda s: readings[s].count())
    rivals = [spelling for spelling, read in whole.items() if (read != readings[best]).any()]
    if "%y" in best.format and not is_sure and (rivals or "." in best.format):
        return Spelling(_ISO)  # a few codes such as 1.2.10, which that will not read
    if any(spelling.format.startswith("%y") for spelling in [best, *rivals]) and rivals:
        raise InputError(
            f"The dates in column {distinct.name!r} can be read with the year first or last; "
            'under `columns`, set a `format` such as "%d/%m/%y".'
        )
    if rivals:
        raise InputError(
            f"The dates in column {distinct.name!r} can be read with the day or the month first; "
            "set `source.day_first` to true or false."
        )
    if "%y" not in best.format:
        return best
    return replace(best, latest_year=column.latest_year or latest_year(readings[best]))


def _guesses(plain: pd.Series, day_first: bool | None) -> list[str]:
    if (words := plain[~matches(plain, _NUMBER)][:9]).empty:
        found = set(COMPACT)
    else:
        found = {spelling for text in words for spelling in _formats_of(text)}
    # A `day_first` of either kind says that a short year comes last.
    unwanted = {True: ("%m", "%y"), False: ("%d", "%y"), None: ()}[day_first]
    starts = (*unwanted, "%Y-%d", "%Y/%d", "%Y.%d")
    return [_ISO, *(f for f in sorted(found) if "%m" not in f or not f.startswith(starts))]


def _formats_of(text: str) -> list[str]:
    if short := re.fullmatch(_SHORT_YEAR, text):  # for which pandas has no guess
        long = _formats_of(f"2000-01-13{short[4]}")
        if short[2]:
            orders = [short[2].join(order) for order in _SHORT_ORDERS]
        else:
            orders = [short[3].join(["%d", month, "%y"]) for month in ("%b", "%B")]
        return [order + iso.removeprefix("%Y-%m-%d") for order in orders for iso in long[:1]]
    with warnings.catch_warnings(action="ignore"):  # of an order other than the one asked for
        cases = (text, text.title())  # it knows Jan, but not JAN
        found = [guess_datetime_format(case, first) for case in cases for first in (False, True)]
    return list(filter(None, found))


def _are_strays(plain: pd.Series, instants: pd.Series, spelling: Spelling) -> pd.Series:
    """Numbers among dates that are no dates like the others."""
    is_serial = matches(plain, SERIAL) & spelling.has_serials
    spelt, serials = instants[~is_serial].dropna(), instants[is_serial]
    is_short = matches(plain, r"-\d+|\d{1,4}") & (spelling.format == _ISO)  # taken for a year
    is_stray = is_short & (is_short.mean() < 0.5)
    if spelt.empty or serials.empty:
        return is_stray
    # A spreadsheet that expects the month first converts only the dates that it can get wrong.
    may_be_swapped = "%m" in spelling.format and spelt.dt.day.min() > 12 >= serials.dt.day.max()
    years = spelt.dt.year.min() - 50, spelt.dt.year.max() + 50
    return is_stray | (is_serial & (may_be_swapped | ~instants.dt.year.between(*years)))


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


def _elapsed(cells: pd.Series, is_clock: bool) -> pd.Series:
    if not is_clock:
        return pd.to_timedelta(cells.mask(matches(cells, NO_DURATION)), errors="coerce")
    readings = (read_spelt(cells.str.replace(" ", ""), spelling) for spelling in _CLOCKS)
    instants = reduce(pd.Series.fillna, readings)
    return instants - instants.dt.normalize()


def _spans(cells: pd.Series, is_clock: bool) -> pd.Series:
    values = without_marks(cells)
    spans = _elapsed(values, is_clock).dt.as_unit("us")
    require_fit(values, spans.notna())
    clock = Scale("time", dtype_name(pd.ArrowDtype(pa.time64("us"))))
    return clock.restore(primitive(spans)) if is_clock else spans


def read_spelt(cells: pd.Series, spelling: str) -> pd.Series:
    """Read text in one format as instants in UTC, missing where it does not fit.

    A date such as 01022023 that was saved as a number gets its first zero back.
    """
    if counted := COUNTED.fullmatch(spelling):
        return _counted(cells, counted[1], counted[2])
    if RUN_OF_DIGITS.fullmatch(spelling):
        width = len(dt.datetime(2000, 1, 1).strftime(spelling))
        cells = cells.mask(cells.str.len() == width - 1, "0" + cells)
        cells = cells.where(cells.str.len() == width)  # or 2023124 would be read in some way
    return pd.to_datetime(cells, format=spelling, utc=True, errors="coerce").dt.as_unit("us")


def read_serials(cells: pd.Series) -> pd.Series:
    """Read a spreadsheet's counts of days, such as 44950, as instants."""
    is_serial = matches(cells, SERIAL) & ~matches(cells, r"0+(\..*)?")
    return _counted(cells.where(is_serial), "days", _DAY_ZERO)


def _counted(cells: pd.Series, unit: str, start: str) -> pd.Series:
    counts = cells.where(matches(cells, r"-?\d+(\.\d+)?")).astype("double[pyarrow]").astype(float)
    seconds = (counts * 86_400).round() if unit == "days" else counts / _PER_SECOND[unit]
    ticks = (seconds.where(seconds.abs() < _MOST_SECONDS) * 1e6).round().to_numpy()
    elapsed = pd.Series(ticks.astype("timedelta64[us]"), cells.index, name=cells.name)
    return pd.Timestamp(start, tz="UTC").as_unit("us") + elapsed


def are_compact_dates(distinct: pd.Series) -> bool:
    """Whether nearly all these numbers are dates such as 20230124.

    Only one number of eight digits in a thousand is a likely date, so many are no accident.
    """
    if distinct.empty or matches(distinct, _DIGITS).mean() <= 0.9:
        return False
    years = (read_spelt(distinct, spelling).dt.year for spelling in COMPACT)
    return any(found.between(1900, 2100).mean() > 0.9 for found in years)


def refuse_possible_dates(distinct: pd.Series) -> None:
    """Raise `InputError` if numbers may be counts of days, whose start only the owner knows."""
    words = words_of(distinct.name)
    if distinct.empty or not matches(distinct, r"\d+(\.\d+)?").all():
        return
    years = read_serials(distinct).dt.year
    is_birth = BIRTH_DATES.is_named(words)
    if is_birth or re.search(_DATE_NAME, words):
        is_short = any(
            read_spelt(distinct, s).notna().all() for s in ["%y%m%d", "%d%m%y", "%m%d%y"]
        )
        is_likely = is_short or years.between(1910, 2100).mean() > 0.9
    else:
        days = pd.to_numeric(distinct)
        is_daily = (days % 1 == 0).all() and (days % 10).nunique() > 5  # pay is rounder
        is_recent = years.between(2000, dt.date.today().year + 2).all()
        is_likely = is_daily and is_recent and not re.search(_PLACE_NAME, words)
    if is_likely:
        raise declare(
            distinct,
            "may hold dates that were saved as numbers",
            f"{'year_only' if is_birth else 'date'} if they count days as a workbook does, or else "
            'to numeric, or give a `format` such as "%y%m%d", or for SAS and Stata "days since '
            '1960-01-01"',
        )


def latest_year(instants: pd.Series) -> int:
    """For dates with two-digit years, the end of the hundred years in which they lie.

    Raises `InputError` where that is unclear.
    """
    now = dt.date.today().year
    years = in_century(instants, now).dt.year.dropna()
    old, new = years[years < now // 100 * 100], years[years >= now // 100 * 100]
    # Years that run on through the present are either future ones, or a whole life ago.
    runs_on = len(old) and len(new) and old.min() + 100 - new.max() <= _NEAR
    is_birth = BIRTH_DATES.is_named(words_of(instants.name))
    is_past = old.empty or is_birth or old.max() % 100 >= _SURELY_PAST
    if is_past and not runs_on:
        return now
    if not is_past and old.min() + 100 <= now + _NEAR and old.max() + 100 <= now + _FURTHEST_AHEAD:
        return now + _FURTHEST_AHEAD
    raise InputError(
        f"The years in column {instants.name!r} have two digits, and their century is unclear; "
        "under `columns`, set its `latest_year` to the last year that it can hold."
    )


def in_century(instants: pd.Series, latest: int) -> pd.Series:
    """Move each date by whole centuries, into the hundred years that end with `latest`."""
    centuries = (latest - instants.dt.year) // 100
    for shift in centuries.dropna().unique():
        instants = instants.mask(
            centuries == shift, instants + pd.DateOffset(years=100 * int(shift))
        )
    return instants
