"""Recognise identifiers that are of no known personal kind, by how seldom their values recur."""

import re

import pandas as pd
from pandas.api import types

from fairrelease.decaf.concealment.personal import MANY
from fairrelease.decaf.schema.columns import MAX_CATEGORIES, is_number
from fairrelease.ingest.parsing.figures import undress
from fairrelease.ingest.parsing.numbers import NUMBERS, are_measures
from fairrelease.ingest.parsing.text import declare, entity_key_line

_ID_NAME = r"(?i:(\b|_)(id|key|nbr|no|number|phone|ssn))$|[a-z]I[dD]$"
_ROW_NUMBERS = r"Unnamed: 0(\.\d+)?|\.\.\.1"  # an index that pandas or R read back
_MONTH = r"[^\d\s!-/:-@]{3,10}\.?"  # in any language
_DAY_OR_YEAR, _MARK = r"(\d\d?|[12]\d{3})", r"[^\dA-Za-z]{1,2}"
_DATE = (
    rf"\D{{0,12}}({_DAY_OR_YEAR}{_MARK}[0-3]?\d{_MARK}{_DAY_OR_YEAR}"
    rf"|\d\d?(st|nd|rd|th|er|\.)?[ -]?(de |of )?{_MONTH},?[ -]?(de )?\d\d(\d\d)?"
    rf"|{_MONTH} \d\d?(st|nd|rd|th)?,? \d{{4}}|\d\d?:\d\d)(\D.{{0,24}})?"
)
_LARGEST_CODE = 999
_CHOICES = "id, drop, numeric or categorical"


def why_identifying(column: pd.Series) -> str | None:
    """What marks a column of numbers or text as an identifier. Raises where that is unclear."""
    cells = column.dropna()
    return _of_numbers(cells) if is_number(cells) else _of_text(cells.astype("str"))


def is_named_as_id(column: pd.Series) -> bool:
    return bool(re.search(_ID_NAME, str(column.name)))


def _of_numbers(cells: pd.Series) -> str | None:
    name, named = str(cells.name).lower(), is_named_as_id(cells)
    if re.fullmatch(_ROW_NUMBERS, str(cells.name)) and (cells % 1 == 0).all():
        return "row numbers"
    if named and len(cells) and cells.is_unique and (cells % 1 == 0).all():
        return "unique numbers under such a name"
    if cells.nunique() > MANY and types.is_integer_dtype(cells):
        repeats = named and cells.max() > _LARGEST_CODE
        if repeats or (name.endswith("id") and cells.is_unique):  # CUSTOMERID, or PAID
            line = entity_key_line([str(cells.name)])
            raise declare(cells, "may identify people", f"{_CHOICES}, or add the line {line}")
    return None


def _of_text(cells: pd.Series) -> str | None:
    n_distinct = cells.nunique()
    is_prose = n_distinct > MANY and cells.str.count(" ").mean() >= 3
    if n_distinct <= max(MANY, len(cells) / 2) and not (is_prose and n_distinct > MAX_CATEGORIES):
        return None
    if not is_named_as_id(cells):
        _refuse_figures_and_dates(cells.drop_duplicates()[:1_000])
    return "free text" if is_prose else "mostly unique text"


def _refuse_figures_and_dates(distinct: pd.Series) -> None:
    """Fresh identifiers in their place would silently take the column out of the release."""
    if distinct.str.fullmatch(_DATE).mean() > 0.5:
        raise declare(
            distinct,
            "seems to hold dates or times, in a spelling that was not recognised",
            'id, drop or categorical, or give a `format` such as "%d %m %Y"',
        )
    numbers = undress(distinct)[0]
    # Numbers of several lengths, or with fractions, are more often amounts than identifiers.
    is_varied = distinct.str.len().nunique() > 1 or distinct.str.contains("[.,]").mean() > 0.5
    are_numbers = numbers.str.fullmatch("|".join(NUMBERS.values())).mean() > 0.5
    if (are_numbers and is_varied) or are_measures(distinct):
        problem = "has figures with so many different values that they could identify people"
        raise declare(distinct, problem, _CHOICES)
