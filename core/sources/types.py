"""Give each column its type: the one declared, or else the one its values plainly have."""

import re

import pandas as pd
from pandas.api import types

from fairrelease.core.config import ColumnType, Source
from fairrelease.core.errors import InputError
from fairrelease.decaf.encoding import MAX_CATEGORIES, is_number
from fairrelease.decaf.roles import BOOLEANS

_NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
_COMMA_NUMBER = r"[+-]?([0-9]+|[1-9][0-9]{0,2}(\.[0-9]{3})+)(,[0-9]+)?([eE][+-]?[0-9]+)?"
_DRESSED_NUMBER = "[($€£+−-]* ?[0-9][0-9.,'’ \u00a0\u202f]*[%$€£)-]?"  # noqa: RUF001
_AMOUNT = r"-?\d[\d.,]* [^\d\s]{1,10}|-?\d+[.,]\d+[^\d\s]{1,4}|[A-Z]{3} -?\d+[.,][\d.,]+"
_DATE = r"\d{1,4}[./-]\w{1,3}[./-]\d{1,4}(\b|T)|\d{1,2}:\d\d|(\d{1,2} )?\w{3,9}( \d{1,2})?,? \d{4}$"
_ID_NAME = r"(?i:\bid|_id)$|[a-z]I[dD]$"
UNKNOWN = ["?", "na", "n/a", "#n/a", "nan", "null", r"\n"]
_NO_NUMBER = [*UNKNOWN, "-", ".", "none"]
_MANY = 20  # distinct values
_LARGEST_CODE = 999


def parse_text(column: pd.Series, declared: ColumnType | None, source: Source) -> pd.Series:
    """Cells of text as numbers or booleans, where they are; as they were typed otherwise."""
    column = column.mask(column.isin(["", *source.missing]))
    if declared in ("categorical", "drop"):
        return column
    # Among numbers or booleans, NA or ? can only mean "missing". Among words it may be a category.
    values = column.mask(column.str.lower().isin(_NO_NUMBER))
    distinct = pd.Series(values.dropna().unique(), dtype="str")
    if declared == "boolean" or (
        not declared and len(distinct) and distinct.str.lower().isin(["true", "false"]).all()
    ):
        return _booleans(values)

    numeric = distinct.str.fullmatch(_NUMBER if source.decimal == "." else _COMMA_NUMBER)
    padded = distinct.str.fullmatch(r"0\d+").any()  # 00501 is a code
    too_long = distinct.str.fullmatch(r"[+-]?\d{19,}").any()
    if numeric.all() and (declared == "numeric" or not (distinct.empty or padded or too_long)):
        return _numbers(values, source.decimal)
    words = distinct[~numeric]
    if len(words) and declared != "id":
        _refuse_broken_numbers(values, words, int(numeric.sum()), must=declared == "numeric")
    return column


def settle(column: pd.Series, declared: ColumnType | None) -> tuple[pd.Series, ColumnType]:
    """The column as the model will see it, and its type."""
    if declared in ("id", "drop"):
        return column, declared
    if declared == "numeric" and not is_number(column):
        return parse_text(column.astype("str"), declared, Source(uri=".")), declared
    if declared == "boolean":
        return _booleans(column.astype("str")), declared
    if types.is_bool_dtype(column) and not declared:
        return column, "boolean"
    if is_number(column) and declared != "categorical":
        return column, "id" if not declared and _is_numeric_identifier(column) else "numeric"
    if not declared and _is_identifier(column):
        return column, "id"
    column = _categories(column)
    if column.nunique() > MAX_CATEGORIES:
        raise _declare(column, f"has over {MAX_CATEGORIES:,} categories", "id or drop")
    return column, "categorical"


def _categories(column: pd.Series) -> pd.Series:
    if is_number(column):
        return column.astype("category")
    try:
        return column if _is_text(column) else column.astype("str")
    except UnicodeError:
        raise _declare(column, "holds bytes that are not text", "drop") from None


def _is_numeric_identifier(column: pd.Series) -> bool:
    """Whether the name says so and no value repeats. Raise where only one of the two is plain."""
    name, named = str(column.name), _is_named_as_id(column)
    if named and column.is_unique:
        return True
    if column.nunique() > _MANY and types.is_integer_dtype(column):
        repeats = named and column.max() > _LARGEST_CODE
        if repeats or (name.lower().endswith("id") and column.is_unique):  # CUSTOMERID, or PAID
            raise _declare(column, "may identify people", "id, drop, numeric or categorical")
    return False


def _is_identifier(column: pd.Series) -> bool:
    """Whether nearly every value is unique. Raise if they are dates, or too many to be classes."""
    if not _is_text(column):
        raise _declare(column, f"has the type {column.dtype}", "numeric, categorical or drop")
    cells = column.dropna().astype("str")
    n_distinct, n_values = cells.nunique(), len(cells)
    if n_distinct <= _MANY:
        return False
    if cells.str.match(_DATE).mean() > 0.9:
        raise _declare(
            column, "holds dates or times, which are not modelled", "categorical or drop"
        )
    if cells.str.fullmatch(_AMOUNT).mean() > 0.9:
        raise InputError(
            f"Column {column.name!r} has numbers with units; save them as plain numbers, or under "
            "`columns` set its `type` to categorical or drop."
        )
    if n_distinct <= n_values / 2:
        return False
    # Numbers of several lengths are more often amounts than identifiers.
    amounts = cells.str.fullmatch(_NUMBER).mean() > 0.9 and cells.str.len().nunique() > 1
    if n_distinct < 0.95 * n_values or (amounts and not _is_named_as_id(column)):
        problem = "has so many different values that they could identify people"
        raise _declare(column, problem, "id, drop, numeric or categorical")
    return True


def _is_named_as_id(column: pd.Series) -> bool:
    return bool(re.search(_ID_NAME, str(column.name)))


def _is_text(column: pd.Series) -> bool:
    kinds = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    return types.infer_dtype(kinds, skipna=True) in ("string", "empty")


def _numbers(values: pd.Series, decimal: str) -> pd.Series:
    if decimal == ",":
        values = values.str.replace(".", "").str.replace(",", ".")
    if values.dropna().str.fullmatch(r"[+-]?\d{1,18}").all():
        whole = values.str.removeprefix("+").astype("int64[pyarrow]")  # exact past 2**53
        return whole.astype("Int64" if values.hasnans else "int64")
    return values.astype(float)


def _booleans(values: pd.Series) -> pd.Series:
    booleans = values.str.lower().map(BOOLEANS)
    if booleans.count() < values.count():
        raise _declare(values, "holds more than true and false, or yes and no", "categorical")
    return booleans.astype("boolean" if booleans.hasnans else "bool")


def _refuse_broken_numbers(values: pd.Series, words: pd.Series, n_numbers: int, must: bool) -> None:
    """Raise where reading a column as categories would silently misread its numbers."""
    row = int(values.isin(words).argmax()) + 1
    if words.str.fullmatch(_DRESSED_NUMBER).all() and not words.str.match(_DATE).all():
        raise InputError(
            f"Column {values.name!r} has numbers with commas, points, spaces or units that can be "
            f"read in two ways (first in data row {row}); set `source.decimal`, save them as plain "
            "numbers, or declare the column categorical."
        )
    # Many words that have digits, such as V45 beside 250.8, make a column of codes.
    remarks = len(words) <= 3 or (len(words) < n_numbers and not words.str.contains(r"\d").any())
    if must or (n_numbers > _MANY and remarks):
        raise InputError(
            f"Column {values.name!r} holds numbers but also text (first in data row {row}); list "
            "that text under `source.missing`, or declare the column categorical."
        )


def _declare(column: pd.Series, problem: str, choices: str) -> InputError:
    return InputError(
        f"Column {column.name!r} {problem}; under `columns`, set its `type` to {choices}."
    )
