"""Recognise the columns that plainly say who a person is, so that their owner need not be asked.

A column that is missed here is still withheld, by the rules in `labels` and `numbers`.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from unicodedata import normalize

import numpy as np
import pandas as pd
from pandas.api import types

from ..schema.columns import is_number
from ..schema.scales import DAY, kind_of, primitive
from .given_names import GIVEN_NAMES

MANY = 20  # distinct values

_MOST_VALUES = 1_000  # that are looked at
_ENOUGH = 0.25  # of the values; a column of contacts may mix several shapes
_YEAR = 365.25 * DAY

_SOMEONE = (
    "person|customer|cust|client|patient|employee|emp|staff|applicant|candidate|borrower|student"
    "|pupil|member|user|holder|cardholder|owner|tenant|driver|claimant|defendant|offender|guest"
    "|respondent|participant|subscriber|passenger|spouse|mother|father|guardian|manager"
    "|doctor|physician|officer|beneficiary|next of kin|kunde|cliente"
)
_NAME_PART = "first|last|given|family|middle|maiden|full|legal"
_NUMBER = r"( ?(id|no|nr|nbr|num|number|nummer|code))?"
_EMAIL = r"[^@\s]+@[^@\s]+\.[^@\s]+"
_WORDS = r"[^\W\d][^@]*"
_GIVEN_NAME = re.compile(r"(?:[^,]+, *)?(?:(?:mrs?|ms|miss|dr)\.? +)?([a-z]+)")  # "Lee, Dr. Ann"


def are_emails(cells: pd.Series) -> bool:
    return bool(cells.str.fullmatch(_EMAIL).mean() > 0.5)


Test = Callable[[list[str]], float]  # the share of the values that pass


def _spelt(pattern: str) -> Test:
    matcher = re.compile(pattern, re.IGNORECASE)
    return lambda values: sum(bool(matcher.fullmatch(value)) for value in values) / len(values)


def _with_digits(count: int) -> Test:
    return _spelt(rf"\D*(\d\D*){{{count},}}")


def _have_given_names(values: list[str]) -> float:
    unaccented = (re.sub("[\u0300-\u036f]", "", normalize("NFKD", value)) for value in values)
    starts = (_GIVEN_NAME.match(value.lower()) for value in unaccented if value.count(" ") < 5)
    n_known = sum(start[1] in GIVEN_NAMES for start in starts if start)
    return n_known / len(values) if n_known >= 3 else 0


@dataclass(frozen=True)
class Kind:
    """Cells of the right shape are enough. Under a fitting name, they need only be plausible."""

    label: str
    called: str  # how the column's name ends, as words in lower case
    plausible: Test
    shaped: Test | None = None
    least_values: int = 1

    def is_named(self, words: str) -> bool:
        return bool(re.search(rf"(^| )({self.called})( ?\d)?$", words))

    def fits(self, words: str, values: list[str]) -> bool:
        is_named = self.is_named(words) and len(values) >= self.least_values
        tests = [self.shaped, self.plausible if is_named else None]
        return any(test(values) > _ENOUGH for test in tests if test)


BIRTH_DATES = Kind(
    "dates of birth",
    "(dob|d o b|birth ?(date|day|dt)|date ?(of ?)?birth)( .*)?|born( on)?|birth|geburtsdatum"
    "|naissance|nacimiento|nascimento|nascita|geboortedatum",
    _with_digits(6),
)
NAMES = Kind(
    "names",
    f"({_SOMEONE}|{_NAME_PART}|contact|parent|child|kin|nick|sur|fore|f|l) ?(names?|nm)"
    f"|name ({_NAME_PART})|vorname|nachname|pr[eé]nom|apellidos?|cognome",
    _spelt(_WORDS),
    _have_given_names,
)
_KINDS = [
    Kind("e-mail addresses", "e ?mail( address)?", _spelt(".+@.+"), _spelt(f".*{_EMAIL}.*")),
    Kind(
        "national numbers",
        "(ssn|sin|nino?|social security|national( insurance)?|passport|tax(payer)? id|tin|nhs"
        f"|(drivers?|driving) licen[cs]e|aadhaa?r|cpf|dni|bsn|pesel|mrn){_NUMBER}",
        _with_digits(6),
    ),
    Kind("card numbers", f"(card|cc|pan){_NUMBER}", _with_digits(8)),
    Kind("bank account numbers", f"(iban|account|acct|acc|konto){_NUMBER}", _with_digits(6)),
    Kind(
        "phone numbers",
        f"((tele|cell|mobile)? ?phone|tel|mobile|cell|fax|msisdn|tele?f[oó]no?){_NUMBER}",
        _with_digits(7),
    ),
    Kind("IP addresses", "ip( ?addr(ess)?)?", _with_digits(4), least_values=MANY),
    Kind(
        "street addresses",
        "(street|home)? ?(address|addr|adresse)( line)?|street|stra(ss|ß)e",
        _spelt(r".*[^\W\d].*"),
        least_values=MANY,
    ),
    NAMES,
    Kind("names", "^(name|first|last|nom|nombre|nome|naam)", _spelt(_WORDS), least_values=MANY),
    Kind(
        "people's names or numbers",
        f"^({_SOMEONE})|({_SOMEONE}) ?(id|key|ref|code|no|nr|nbr|num|number)",
        _spelt(r".*[^\W\d].*|0\d+"),
        least_values=MANY,
    ),
    BIRTH_DATES,
]


def personal_kind(column: pd.Series) -> Kind | None:
    words, cells = words_of(column.name), column.dropna()
    if cells.empty or types.is_bool_dtype(cells):
        return None
    if kind := kind_of(cells):
        is_date = kind in ("date", "datetime")
        is_birth = is_date and (BIRTH_DATES.is_named(words) or _span_lifetimes(primitive(cells)))
        return BIRTH_DATES if is_birth else None
    values = cells.drop_duplicates()
    values = values.sample(min(len(values), _MOST_VALUES), random_state=0)
    if is_number(values):
        if not (primitive(values) % 1 == 0).all():
            return None
        values = values.astype(object).map(int).astype("str")
        if values.str.len().value_counts(normalize=True).max() < 0.7:  # amounts vary in length
            return None
    text = values.astype("str").str.strip().str[:200].tolist()
    return next((kind for kind in _KINDS if kind.fits(words, text)), None)


def holds_given_names_only(column: pd.Series) -> bool:
    if is_number(column) or not (kind := personal_kind(column)) or kind.label != NAMES.label:
        return False
    return bool(column.dropna().astype("str").str.strip().str.contains("[ ,_.]").mean() < 0.5)


def words_of(name: object) -> str:
    """Both homePhone and HOME_PHONE give "home phone"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub("([a-z])([A-Z])", r"\1 \2", str(name)))).lower()


def _span_lifetimes(ticks: pd.Series) -> bool:
    """Decades of dates from 1900 on, nearly none of them recent enough for a business's records."""
    early, late = 1970 + np.quantile(ticks.astype(float), [0.05, 0.95]) / _YEAR
    return bool(early >= 1900 and late - early >= 20 and late < 2010)
