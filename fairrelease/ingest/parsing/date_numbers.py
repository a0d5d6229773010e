"""Dates that are written as bare numbers: 20230124, or a workbook's count of days."""

import datetime as dt
import re

import pandas as pd

from fairrelease.decaf.concealment.personal import BIRTH_DATES, words_of
from fairrelease.ingest.parsing.text import declare, matches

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


def read_spelt(cells: pd.Series, spelling: str) -> pd.Series:
    """Instants in UTC. A number that was a date such as 01022023 has lost its first zero."""
    if counted := re.fullmatch(r"(days|(?:milli)?seconds) since (\d{4}-\d\d-\d\d)", spelling):
        return _counted(cells, counted[1], counted[2])
    if re.fullmatch("(%[YymdHMSj])+", spelling):
        width = len(dt.datetime(2000, 1, 1).strftime(spelling))
        cells = cells.mask(cells.str.len() == width - 1, "0" + cells)
        cells = cells.where(cells.str.len() == width)  # or 2023124 would be read in some way
    return pd.to_datetime(cells, format=spelling, utc=True, errors="coerce").dt.as_unit("us")


def read_serials(cells: pd.Series) -> pd.Series:
    is_serial = matches(cells, SERIAL) & ~matches(cells, r"0+(\..*)?")
    return _counted(cells.where(is_serial), "days", _DAY_ZERO)


def _counted(cells: pd.Series, unit: str, start: str) -> pd.Series:
    counts = cells.where(matches(cells, r"-?\d+(\.\d+)?")).astype("double[pyarrow]").astype(float)
    seconds = (counts * 86_400).round() if unit == "days" else counts / _PER_SECOND[unit]
    ticks = (seconds.where(seconds.abs() < _MOST_SECONDS) * 1e6).round().to_numpy()
    elapsed = pd.Series(ticks.astype("timedelta64[us]"), cells.index, name=cells.name)
    return pd.Timestamp(start, tz="UTC").as_unit("us") + elapsed


def are_compact_dates(distinct: pd.Series) -> bool:
    """One number of eight digits in a thousand is a likely date, so many are no accident."""
    if distinct.empty or matches(distinct, _DIGITS).mean() <= 0.9:
        return False
    years = (read_spelt(distinct, spelling).dt.year for spelling in COMPACT)
    return any(own.between(1900, 2100).mean() > 0.9 for own in years)


def refuse_possible_dates(distinct: pd.Series) -> None:
    """Other numbers may be dates too, but only the owner can say on which day they begin."""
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
