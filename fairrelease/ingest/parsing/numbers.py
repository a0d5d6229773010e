"""Read text as numbers, where that can be done in only one way, and find the missing ones."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from statistics import mode

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairrelease.decaf.concealment.personal import MANY, words_of
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.schema.columns import is_number
from fairrelease.decaf.schema.scales import TEMPORAL, kind_of, primitive, ticks_of
from fairrelease.ingest.parsing.text import (
    Parser,
    as_missing,
    declare,
    first_row,
    matches,
    require_fit,
    without_marks,
)

_SIGNS = "".join(c for c in map(chr, range(0x10000)) if unicodedata.category(c) == "Sc")
CURRENCY = rf"[A-Z]{{0,3}}[{_SIGNS}]|Rs\.?"  # such as €, R$ and US$
_WORD = r"[^\d\s.,()+@-][^\d\s,()+@]{0,11}"
_DIGITS = r"[.,]?\d(?:[\d.,' ]*\d)?\.?(?:[eE][+-]?\d+)?|-"
_OPENING, _CLOSING = r"(\(?[+-]?) *", r" *([)-]?)"
_MARKED, _WITH_ANY_UNIT = (
    re.compile(rf"{_OPENING}({unit})? *{_OPENING}({_DIGITS}){_CLOSING} *({unit})?{_CLOSING}")
    for unit in (f"{CURRENCY}|%", f"{CURRENCY}|{_WORD}")
)
_AS_TYPED = str.maketrans("\u2212\u2013\u2019\uff05\u00a0\u2009\u202f", "--'%   ")
_NO_CENTS = re.compile(r"(?<=\d)([.,])(--?|\u2014)")  # as in the price 556.-
OPEN_ENDED = r"\d+-"  # an age band or a grade, unless it is declared a number
_LONGEST = 60

_GROUPED = r"[1-9][0-9]{0,2}(%s[0-9]{3})+"
_SPACED = "|".join(_GROUPED % separator for separator in " '")
_IN_LAKHS = r"[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}"
_EXPONENT = r"([eE][+-]?[0-9]+)?"
NUMBERS = {
    ".": rf"[+-]?(([0-9]+|{_GROUPED % ','}|{_SPACED}|{_IN_LAKHS})(\.[0-9]*)?|\.[0-9]+){_EXPONENT}",
    ",": rf"[+-]?(([0-9]+|{_GROUPED % '[.]'}|{_SPACED})(,[0-9]+)?|,[0-9]+){_EXPONENT}",
}
_ANY_NUMBER = "|".join(NUMBERS.values())
_WHOLE = r"[+-]?[0-9]{1,19}"
_PADDED = r"0[0-9]+(\.[0-9]*)?"
_LETTERED = r"[0-9]{2,}E[0-9]+"  # no program writes a power of ten so
_NO_AMOUNTS = r"\+\d+( \d+)+|\d{3}( \d{3}){2,}|\(\d\d?\)"  # phone numbers, and items in a list
_CODE_NAME = r"\b(code|icd|dx|diag|version|clause|section|tariff)(s|nosis)?\d*\b"
_ONLY_A_CODE = r"(\bcode|^(icd|dx|diag|diagnosis)) ?\d*$"  # unlike "age at diagnosis"
PLAIN = r"\d+(\.\d+)?"
_ODD_SHARE = 0.05  # of a column's numbers, which may be typed by hand in another style

MAX_DIGITS = 38
_LEAST_WHOLE_DIGITS = 20  # so that the type seldom depends on the rows


def split_units(cells: pd.Series, *, any_unit: bool = False) -> tuple[pd.Series, pd.Series]:
    """Each cell's signed number, which is missing if it is no figure, and its unit.

    The unit is a currency or a percent sign, unless `any_unit` allows a word such as kg.
    """
    has_symbols = cells.notna() & ~matches(cells, r"[+-]?[\d.,]+")
    if not has_symbols.any():
        return cells, pd.Series("", cells.index, dtype="str")
    with_symbols = cells.where(has_symbols)
    parts = {text: number_and_unit(text, any_unit) for text in with_symbols.dropna().unique()}
    numbers = with_symbols.map({text: number for text, (number, _) in parts.items()}).astype("str")
    units = with_symbols.map({text: unit for text, (_, unit) in parts.items()}).astype("str")
    return numbers.where(has_symbols, cells), units.fillna("")


def number_and_unit(text: str, any_unit: bool) -> tuple[str | None, str]:
    """Split one text into its signed number and its unit: "($1,200)" gives "-1,200" and "$".

    The number is None if the text is no figure.
    """
    if len(text) > _LONGEST or (not any_unit and re.fullmatch(OPEN_ENDED, text)):
        return None, ""
    typed = _NO_CENTS.sub(r"\g<1>00", text.translate(_AS_TYPED).strip())
    found = (_WITH_ANY_UNIT if any_unit else _MARKED).fullmatch(typed)
    if not found:
        return None, ""
    first, before, second, digits, third, after, fourth = found.groups("")
    signs, unit = first + second + third + fourth, f"{before} {after}".strip()
    # Accountants write $- for nothing, and brackets or a sign at the end for a negative.
    if digits == "-" and re.fullmatch(CURRENCY, unit):
        return "0", unit
    if digits == "-" or signs not in ("", "+", "-", "()"):
        return None, ""
    return "-" * (signs in ("-", "()")) + digits, unit


@dataclass(frozen=True)
class Numbers:
    """The parser of one column of numbers, which knows its decimal mark and its unit."""

    mark: str
    unit: str
    is_whole: bool
    is_declared: bool
    dash_is_zero: bool

    def __call__(self, cells: pd.Series) -> pd.Series:
        values = without_marks(cells.replace("-", "0") if self.dash_is_zero else cells)
        numbers, units = split_units(values, any_unit=self.is_declared)
        require_fit(
            values, matches(numbers, NUMBERS[self.mark]) & _share(self.unit, numbers, units)
        )
        if not self.is_declared:
            require_fit(values, ~matches(values, _PADDED))
        digits = _with_point(numbers, self.mark)
        if not self.is_whole:
            return digits.astype("double[pyarrow]").astype(float)
        require_fit(values, _fit_64_bits(digits))
        exact = digits.astype("int64[pyarrow]")  # past 2**53 too
        return exact.astype("Int64" if exact.hasnans else "int64")


def decimal_mark(columns: Iterable[pd.Series], delimiter: str) -> str | None:
    """The decimal mark that a file's unmistakable numbers use.

    It is None if that is in doubt, so that 1.234 could mean either, and "" if nothing shows it.
    """
    distinct = (without_marks(cells).dropna().drop_duplicates() for cells in columns)
    fitting = (
        _marks_that_fit(split_units(cells)[0]) for cells in distinct if _may_be_figures(cells)
    )
    proven = {marks[0] for marks in fitting if len(marks) == 1}
    if proven:
        return proven.pop() if len(proven) == 1 else None
    return None if delimiter == ";" else ""


def number_parser(values: pd.Series, mark: str | None, *, must: bool) -> Numbers | None:
    """A parser for a column with these values, or None if they are no numbers.

    `mark` is the file's, from `decimal_mark`. With `must`, the column was declared numeric.
    """
    distinct = values.drop_duplicates()
    if not _may_be_figures(distinct):
        return None
    numbers, units = split_units(distinct, any_unit=must)
    if not _marks_that_fit(numbers) or (not must and (values.empty or _are_codes(values))):
        return None
    unit = mode(units[units != ""].tolist() or [""])
    if len(others := distinct[~_share(unit, numbers, units)]):
        raise InputError(
            f"Column {values.name!r} has numbers in more than one unit, or a mark such as CR or K "
            f"on only some ({first_row(others)}); write them all one way, or declare the column "
            "categorical."
        )
    mark = _mark_of(numbers, mark, has_symbols=bool((numbers != distinct).any()), unit=unit)
    digits = _with_point(numbers, mark)
    is_accounting = distinct.str.startswith("(").any() and not unit
    has_zero = matches(digits, r"[0.]+").any()
    return Numbers(mark, unit, _fit_64_bits(digits).all(), must, is_accounting and not has_zero)


def spelt_numbers(distinct: pd.Series, mark: str) -> pd.Series:
    """The number that each text spells, if any. A code such as 099 spells none."""
    numbers = split_units(distinct)[0]
    fits = matches(numbers, NUMBERS[mark]) & ~matches(distinct, _PADDED)
    return _with_point(numbers.where(fits), mark).astype("double[pyarrow]").astype(float)


def refuse_none_among_counts(cells: pd.Series) -> None:
    """Raise `InputError` for None among counts: Python means missing by it, and a survey zero."""
    distinct = cells.dropna().drop_duplicates()
    nones, counts = distinct[distinct.str.lower() == "none"], without_marks(distinct).dropna()
    if len(nones) and (counts == "1").any() and matches(counts, r"[1-9]\d?").all():
        raise InputError(
            f"Column {cells.name!r} has None among counts ({first_row(nones)}); if that is "
            "zero, give the column a `map` such as {None: 0}, or else "
            f"{as_missing(nones)}."
        )


def refuse_broken_numbers(distinct: pd.Series, cells: pd.Series, *, must: bool) -> None:
    """Raise where reading a column as categories would silently misread its numbers."""
    numbers = split_units(distinct, any_unit=must)[0]
    words = distinct[~matches(numbers, _ANY_NUMBER)]
    n_numbers = len(distinct) - len(words)
    if words.empty:
        if not _marks_that_fit(numbers) and not _are_codes(cells):
            raise _two_ways(distinct[distinct.str.contains(",")])
        return
    if len(words) > 5 and matches(words, OPEN_ENDED).all():
        choices = "numeric if those are negative, or else to categorical"
        raise declare(cells, f"has numbers that end in a dash ({first_row(words)})", choices)
    # Many words that have digits, such as V45 beside 250.8, make a column of codes.
    remarks = len(words) <= 3 or (len(words) < n_numbers and not words.str.contains(r"\d").any())
    if must or (n_numbers > MANY and remarks):
        raise InputError(
            f"Column {cells.name!r} holds numbers but also text ({first_row(words)}); if that "
            f"stands for none, {as_missing(words)}, or else declare the column categorical."
        )
    if len(distinct) > MANY and are_measures(distinct):
        raise declare(
            cells,
            "has numbers with units",
            "numeric to leave out a unit that all have, or else to categorical, id or drop",
        )


def are_measures(distinct: pd.Series) -> bool:
    """Whether most values are numbers with a unit, such as 12 kg or EUR 30, and not like V45.8."""
    sample = distinct[:1_000]
    sample = sample[matches(sample, rf"[(+-]*(\d|{CURRENCY}|[^\d\s]{{1,3}} ).*")]
    numbers, units = split_units(sample, any_unit=True)
    is_measure = (units != "") & matches(numbers, _ANY_NUMBER)
    if is_measure.sum() <= len(distinct[:1_000]) / 2 or units.nunique() > 8:
        return False
    are_set_apart = matches(sample[is_measure], rf".*([ .,]|{CURRENCY}).*").all()
    return bool(are_set_apart or numbers[is_measure].str.len().nunique() > 1)


def _may_be_figures(distinct: pd.Series) -> bool:
    """A quick way to rule out most text."""
    return bool(matches(distinct, r"\D*(\d[^A-DF-Za-df-z]*|-)\D*").all())


def _share(unit: str, numbers: pd.Series, units: pd.Series) -> pd.Series:
    """A currency is often left off. But 0.5 among percentages could be 50%, and CR is a sign."""
    may_lack_it = bool(re.fullmatch(CURRENCY, unit)) or matches(numbers, "[0.,]+")
    return (units == unit) | ((units == "") & may_lack_it)


def _mark_of(numbers: pd.Series, of_file: str | None, *, has_symbols: bool, unit: str) -> str:
    fitting, marked = _marks_that_fit(numbers), numbers[numbers.str.contains("[.,]")]
    if marked.empty or of_file in fitting:
        return of_file or "."
    if not of_file and len(fitting) == 1:
        # Beside decimal points elsewhere, a bare 1,5 might list two codes.
        if fitting == ["."] or has_symbols or numbers.str.contains("[ '.]").any():
            return fitting[0]
    elif not of_file and unit[-1:] in ("$", "£", "₹", "¥") and marked.str.contains(",").all():
        return "."  # money has no three decimals
    elif of_file == "" and unit in ("", "%") and not marked.str.contains(",").any():
        # 556 beside 55.930 is no way to write fractions, and nor is 556 beside many like 55.932.
        is_fixed = marked.str.endswith("0").any() or len(marked) > MANY
        if not (is_fixed and matches(numbers, r"[+-]?[1-9]\d*").any()):
            return "."
    raise _two_ways(marked)


def _marks_that_fit(numbers: pd.Series) -> list[str]:
    return [mark for mark, pattern in NUMBERS.items() if matches(numbers, pattern).all()]


def _with_point(cells: pd.Series, mark: str) -> pd.Series:
    grouping = "[, '+]" if mark == "." else "[. '+]"
    ungrouped = cells.str.replace(grouping, "", regex=True)
    return ungrouped if mark == "." else ungrouped.str.replace(",", ".")


def _fit_64_bits(digits: pd.Series) -> pd.Series:
    size = digits.str.removeprefix("-")
    return matches(digits, _WHOLE) & ((size.str.len() < 19) | (size < str(2**63)))


def _are_codes(values: pd.Series) -> bool:
    """Whether reading these figures as numbers would lose part of what they say.

    It would for 00501, 008.45 and 12E3, for 250.00 beside 311, and for very many digits.
    """
    distinct = values.drop_duplicates()
    digits = distinct[matches(distinct, r"[+-]?[0-9]+")]
    if matches(distinct, f"{_PADDED}|{_LETTERED}").any() or not _fit_64_bits(digits).all():
        return True
    if len(distinct) and matches(distinct, _NO_AMOUNTS).all():
        return True
    fractions, words = distinct[matches(distinct, r"\d+\.\d+")], words_of(values.name)
    if matches(fractions, NUMBERS[","]).all():  # any points may be between thousands
        return False
    are_short = matches(fractions, r"\d+\.\d\d?").all()
    if re.search(_ONLY_A_CODE, words) and are_short and not fractions.str.endswith(".0").all():
        return True
    merged = fractions[fractions.str.rstrip("0").duplicated()]
    is_named = bool(re.search(_CODE_NAME, words))
    if merged.empty:
        recur = len(distinct) <= len(values) / 2  # as amounts seldom do
        return (is_named or recur) and _have_own_zeros(distinct)
    if not is_named and len(distinct) <= max(MANY, len(values) / 5):
        raise declare(
            values,
            f"has values that differ only in final zeros, as 2.1 and 2.10 do ({first_row(merged)})",
            "numeric if they are equal, or categorical if they are codes",
        )
    return is_named


def _have_own_zeros(distinct: pd.Series) -> bool:
    """Whether each number has one spelling, whose final zeros follow no style of writing them."""
    if not matches(distinct, PLAIN).all():
        return False
    figures = distinct[~matches(distinct, r"[0.]+|9+")]  # which may stand for none
    places = figures.str.replace(r"^\d+\.?", "", regex=True).str.len()
    if not places.any() or not figures.astype(float).is_unique:
        return False
    is_fixed = places == mode(places[places > 0])
    significant = figures.str.replace(".", "").str.lstrip("0").str.len()
    n_significant = mode(significant[places > 0])
    styles = [
        ~matches(figures, r".*\.\d+0"),  # the shortest: 7.5, and 20 or 20.0
        is_fixed,  # 7.50 and 20.00
        (is_fixed & ~matches(figures, r".*\.0+")) | (places == 0),  # 7.50 and 20
        (significant == n_significant) | ((places == 0) & (significant > n_significant)),
    ]
    return all((~fits).mean() > _ODD_SHARE for fits in styles)


def _two_ways(cells: pd.Series) -> InputError:
    return InputError(
        f"Column {cells.name!r} has numbers with commas or points that can be read in two ways "
        f"({first_row(cells)}); set `source.decimal` to the one that begins a fraction, write "
        "them all one way, or declare the column categorical."
    )


def narrower(cells: pd.Series) -> Parser | None:
    """A parser that rounds decimals to the 38 digits that Spark reads, or None if they fit."""
    if kind_of(cells) != "decimal" or cells.dtype.pyarrow_dtype.precision <= MAX_DIGITS:
        return None
    largest = primitive(cells).abs().fillna(0).max()
    whole_digits = max(len(f"{largest:.0f}") + 1, _LEAST_WHOLE_DIGITS)
    if whole_digits > MAX_DIGITS:
        return primitive
    return partial(_rounded, places=min(cells.dtype.pyarrow_dtype.scale, MAX_DIGITS - whole_digits))


def _rounded(cells: pd.Series, places: int) -> pd.Series:
    require_fit(cells, primitive(cells).abs() < 10.0 ** (MAX_DIGITS - places))
    rounded = pc.round(pa.array(cells), places).cast(pa.decimal128(MAX_DIGITS, places))
    return pd.Series(pd.arrays.ArrowExtensionArray(rounded), cells.index, name=cells.name)


def without_missing_text(cells: pd.Series, marks: Sequence[str], decimal: str | None) -> pd.Series:
    """Make blank cells missing, and those that `marks` lists.

    Given the `decimal` mark, a listed number is missing however it is spelt: -999 covers -999.0.
    """
    distinct = cells.drop_duplicates().dropna().astype("str")
    is_marked = distinct.str.strip().isin(["", *map(str.strip, marks)])
    if decimal and len(numbers := _numbers(decimal, *marks)):
        is_marked |= spelt_numbers(distinct, decimal).isin(numbers)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        names = cells.cat.categories
        unwanted = names.astype("str").isin(["", *distinct[is_marked]])
        return cells.cat.remove_categories(names[unwanted]) if unwanted.any() else cells
    return cells.mask(cells.isin(distinct[is_marked])) if is_marked.any() else cells


def without_missing_values(cells: pd.Series, marks: Sequence[str]) -> pd.Series:
    """Make the cells that `marks` lists missing, in a column of numbers, dates or times."""
    kind = kind_of(cells)
    if not marks or not (kind or is_number(cells)):
        return cells
    values = primitive(cells.astype("float32") if cells.dtype == "float16" else cells)
    if kind in TEMPORAL:
        zone = getattr(cells.dtype, "tz", None)
        return cells.mask(values.isin(_ticks(marks, str(kind), zone)).to_numpy(bool))
    numbers = _numbers(".", *marks)
    # -99.9 is another number in single precision.
    marked = values.isin(numbers.astype(values.dtype) if values.dtype.kind == "f" else numbers)
    needs_gaps = marked.any() and cells.dtype.kind in "iu"
    return (cells.convert_dtypes() if needs_gaps else cells).mask(marked.to_numpy(bool))


@cache
def _numbers(decimal: str, *marks: str) -> pd.Series:
    texts = pd.Series(marks, dtype="str")
    return spelt_numbers(texts, decimal).fillna(spelt_numbers(texts, ".")).dropna()


def _ticks(marks: Sequence[str], kind: str, zone: str | None) -> list[int]:
    ticks = []
    for mark in marks:
        with suppress(ValueError):
            if kind in ("date", "datetime") or ":" in mark:  # 99 is no time
                ticks.append(ticks_of(mark, kind, zone))
    return ticks
