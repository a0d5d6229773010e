"""Read text as numbers, where that can be done in only one way."""

from collections.abc import Iterable
from functools import partial

import pandas as pd

from fairrelease.core.errors import InputError
from fairrelease.core.parsing.dates import LOOKS_LIKE_DATE
from fairrelease.core.parsing.text import Parser, first_row, require_fit, without_marks
from fairrelease.decaf.privacy.personal import MANY

_GROUPED = r"[1-9][0-9]{0,2}(%s[0-9]{3})+"
NUMBERS = {
    ".": rf"[+-]?(([0-9]+|{_GROUPED % ','})(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?",
    ",": rf"[+-]?([0-9]+|{_GROUPED % '[.]'})(,[0-9]+)?([eE][+-]?[0-9]+)?",
}
_WHOLE = r"[+-]?[0-9]{1,19}"
_PADDED = r"0[0-9]+"
_DRESSED = "[($€£+−-]* ?[0-9][0-9.,'’ \u00a0\u202f]* ?[%$€£)-]?"  # noqa: RUF001
_WITH_UNIT = r"-?\d[\d.,]* [^\d\s]{1,10}|-?\d+[.,]\d+[^\d\s]{1,4}|[A-Z]{3} -?\d+[.,][\d.,]+"


def decimal_mark(columns: Iterable[pd.Series], delimiter: str) -> str | None:
    """The mark that a file's unmistakable numbers use. None if 1.234 could mean either."""
    distinct = (without_marks(cells).dropna().drop_duplicates() for cells in columns)
    fitting = map(_marks_that_fit, distinct)
    proven = {marks[0] for marks in fitting if len(marks) == 1}
    if proven:
        return proven.pop() if len(proven) == 1 else None
    return None if delimiter == ";" else ""


def number_parser(distinct: pd.Series, mark: str | None, *, must: bool) -> Parser | None:
    """For a column with these values, or None if they are no numbers.

    `mark` is the file's decimal mark: None where that is in doubt, and "" where nothing shows it.
    """
    fitting = _marks_that_fit(distinct)
    if not fitting or (not must and (distinct.empty or _are_codes(distinct))):
        return None
    if not distinct.str.contains("[.,]").any():
        mark = mark or "."
    elif (mark == "" and not distinct.str.contains(",").any()) or (not mark and fitting == ["."]):
        mark = "."
    if mark is None or mark not in fitting:
        raise _two_ways(distinct[distinct.str.contains("[.,]")])
    digits = _with_point(distinct, mark)
    return partial(_numbers, mark=mark, whole=bool(_fit_64_bits(digits).all()), must=must)


def refuse_broken_numbers(distinct: pd.Series, cells: pd.Series, *, must: bool) -> None:
    """Raise where reading a column as categories would silently misread its numbers."""
    words = distinct[~distinct.str.fullmatch("|".join(NUMBERS.values()))]
    n_numbers = len(distinct) - len(words)
    if words.empty:
        if not _marks_that_fit(distinct) and not _are_codes(distinct):
            raise _two_ways(distinct[distinct.str.contains(",")])
        return
    is_phone = words.str.match(r"[+(]?\d[\d ()-]{8,}$").all() and len(distinct) > len(cells) / 2
    is_date = words.str.match(LOOKS_LIKE_DATE).all()
    if words.str.fullmatch(_DRESSED).all() and not (is_date or is_phone):
        raise _two_ways(words)
    # Many words that have digits, such as V45 beside 250.8, make a column of codes.
    remarks = len(words) <= 3 or (len(words) < n_numbers and not words.str.contains(r"\d").any())
    if must or (n_numbers > MANY and remarks):
        raise InputError(
            f"Column {cells.name!r} holds numbers but also text ({first_row(words)}); list that "
            "text under `source.missing`, or declare the column categorical."
        )
    if len(distinct) > MANY and cells.str.fullmatch(_WITH_UNIT).mean() > 0.9:
        raise InputError(
            f"Column {cells.name!r} has numbers with units; save them as plain numbers, or under "
            "`columns` set its `type` to categorical or drop."
        )


def _numbers(cells: pd.Series, mark: str, whole: bool, must: bool) -> pd.Series:
    values = without_marks(cells)
    require_fit(values, values.str.fullmatch(NUMBERS[mark]))
    if not must:
        require_fit(values, ~values.str.fullmatch(_PADDED))
    digits = _with_point(values, mark)
    if not whole:
        return digits.astype("double[pyarrow]").astype(float)
    require_fit(values, _fit_64_bits(digits))
    exact = digits.astype("int64[pyarrow]")  # past 2**53 too
    return exact.astype("Int64" if exact.hasnans else "int64")


def _marks_that_fit(distinct: pd.Series) -> list[str]:
    return [mark for mark, pattern in NUMBERS.items() if distinct.str.fullmatch(pattern).all()]


def _with_point(cells: pd.Series, mark: str) -> pd.Series:
    ungrouped = cells.str.replace("," if mark == "." else ".", "").str.removeprefix("+")
    return ungrouped if mark == "." else ungrouped.str.replace(",", ".")


def _fit_64_bits(digits: pd.Series) -> pd.Series:
    size = digits.str.removeprefix("-")
    return digits.str.fullmatch(_WHOLE) & ((size.str.len() < 19) | (size < str(2**63)))


def _are_codes(distinct: pd.Series) -> bool:
    """Such as 00501, or digits too many for an integer."""
    digits = distinct[distinct.str.fullmatch(r"[+-]?[0-9]+")]
    return bool(digits.str.fullmatch(_PADDED).any() or not _fit_64_bits(digits).all())


def _two_ways(cells: pd.Series) -> InputError:
    return InputError(
        f"Column {cells.name!r} has numbers with commas, points, spaces or units that can be read "
        f"in two ways ({first_row(cells)}); set `source.decimal`, save them as plain numbers, or "
        "declare the column categorical."
    )
