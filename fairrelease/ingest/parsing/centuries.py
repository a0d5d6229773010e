"""Give years of two digits their century."""

import datetime as dt

import pandas as pd

from fairrelease.decaf.concealment.personal import BIRTH_DATES, words_of
from fairrelease.decaf.errors import InputError

_NEAR, _FURTHEST_AHEAD = 5, 35  # years
_SURELY_PAST = 69  # from here on, as strptime has it


def latest_year(instants: pd.Series) -> int:
    """The end of the hundred years in which these dates lie. Raises where that is unclear."""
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
    centuries = (latest - instants.dt.year) // 100
    for shift in centuries.dropna().unique():
        instants = instants.mask(
            centuries == shift, instants + pd.DateOffset(years=100 * int(shift))
        )
    return instants
