"""Take off what people write around a number: a currency, a percent sign, brackets or a unit."""

import re
import unicodedata

import pandas as pd

from fairrelease.ingest.parsing.text import matches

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


def undress(cells: pd.Series, *, any_unit: bool = False) -> tuple[pd.Series, pd.Series]:
    """Each cell's signed number, which is missing if it is no figure, and its unit.

    The unit is a currency or a percent sign, unless `any_unit` allows a word such as kg.
    """
    is_dressed = cells.notna() & ~matches(cells, r"[+-]?[\d.,]+")
    if not is_dressed.any():
        return cells, pd.Series("", cells.index, dtype="str")
    dressed = cells.where(is_dressed)
    parts = {text: number_and_unit(text, any_unit) for text in dressed.dropna().unique()}
    numbers = dressed.map({text: number for text, (number, _) in parts.items()}).astype("str")
    units = dressed.map({text: unit for text, (_, unit) in parts.items()}).astype("str")
    return numbers.where(is_dressed, cells), units.fillna("")


def number_and_unit(text: str, any_unit: bool) -> tuple[str | None, str]:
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
