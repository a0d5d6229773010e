"""Recognise the columns that plainly say who a person is, and make up values for them.

A column that is missed here is still withheld, by the rules in `screening` and `numbers`.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self
from unicodedata import normalize

import numpy as np
import pandas as pd
from pandas.api import types

from ..schema.columns import is_number
from ..schema.scales import DAY, dtype_named, kind_of, primitive

# Given names that are common somewhere in the world, and seldom the name of a place or a thing.
_NAMES = """
aaron abdul abigail adam adriana agnieszka ahmad ahmed aisha akira alan albert alberto alejandro
alessandro alex alexander alexandra ali alice alicia allison amanda amelia amina amir amit amy ana
ananya andrea andreas andrew andrzej angela anil anita anja ann anna anne anthony antonio arjun
arthur ashley ava aylin ayse barbara beatriz ben benjamin betty beverly birgit bob brad brandon
brenda brendan brett brian bruce bruno camila camille carl carla carlos carmen carol caroline
carolyn carrie catherine charles chiara chloe chris christina christine christopher claire clara
claudia cynthia daniel daniela darnell dave david deborah debra deepak denise dennis diana diane
diego dieter dmitri donald donna doris dorothy douglas dylan eduardo edward elena elif elijah
elizabeth ella ellen emily emma eric erik ethan eva eve evelyn fatima fatma felix fernando frances
francesca francesco francisco frank gabriel gabriela gary geoffrey george gerald giovanni giulia
giuseppe gloria grace greg gregory hamza hana hannah hans harold harry haruto hassan heather heidi
helen helga henry hiroshi hugo ian ibrahim igor ines ingrid irene irina isabel isabella ivan jack
jacob jacqueline jamal james jan jane janet janice jason javier jean jeffrey jennifer jeremy
jermaine jerry jessica jill jing joan joanna joao joe johan johannes john jonas jonathan jorge jose
joseph joshua joyce juan judith judy julia julie juergen justin kareem karen karin karl kate
katarzyna katherine kathleen kathryn katie keisha keith kelly kenji kenneth kevin kimberly klaus
kofi kristen krzysztof kwame kyle lakisha larry lars latoya laura lauren laurie layla lea lena leo
leon leroy liam lily linda lisa louis luca lucas lucia lucy luis lukas luke madeline manuel marco
margaret maria mariam marie marilyn mario mark marta martha martin mary mateo matteo matthew max
megan mehmet mei melissa meredith mia michael michelle miguel mike ming mohamed mohammad mohammed
monica monika muhammad mustafa nadia nancy natalia natalie natasha nathan neha neil nicholas nicolas
nicole nina noah nora olga oliver olivia omar oscar pablo pamela paolo patricia patrick paul paula
pedro peter petra philip philippe pierre piotr pooja priya rachel rafael rahul raj rajesh ralph
ravi raymond rebecca ricardo richard robert roberto roger ronald rosa roy ruth ryan sabine sakura
sam samantha samuel sandra sanjay sara sarah scott sean sebastian sergei sergio sharon shirley
silvia simon sofia sophia sophie stefan stephanie stephen steve steven sunita susan susanne sven
svetlana takashi tamika tanisha tatiana teresa terry theresa thomas tim timothy tina todd tom tomasz
tyler tyrone ursula uwe valentina vanessa victor vikram vincent vladimir walter wayne wei wendy
william wolfgang yasmin yuki yusuf zachary zainab zeynep zoe
"""

GIVEN_NAMES = frozenset(_NAMES.split())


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
_HINT_OF_BIRTH = (
    r"bi?rth|dob|\b(born|b ?d(ay|ate|t)|geb|naiss|nac|nasc|na[sș]t|f[oöø]d|urodz|naroz|synty"
    r"|do[gğ]um|lahir|sz[uü]l)|рожд|出生|生日|生年|생년"
)
_NO_MEANING = r"([a-z]{1,2}|col|column|var|field|date|datum|fecha)? ?\d*"  # such as x1
_EMAIL = r"[^@\s]+@[^@\s]+\.[^@\s]+"
_WORDS = r"[^\W\d][^@]*"
_GIVEN_NAME = re.compile(r"(?:[^,]+, *)?(?:(?:mrs?|ms|miss|dr)\.? +)?([a-z]+)")  # "Lee, Dr. Ann"


def are_emails(cells: pd.Series) -> bool:
    """Whether most of these texts are e-mail addresses."""
    return bool(cells.str.fullmatch(_EMAIL).mean() > 0.5)


_Test = Callable[[list[str]], float]  # the share of the values that pass


def _spelt(pattern: str) -> _Test:
    matcher = re.compile(pattern, re.IGNORECASE)
    return lambda values: sum(bool(matcher.fullmatch(value)) for value in values) / len(values)


def _with_digits(count: int) -> _Test:
    return _spelt(rf"\D*(\d\D*){{{count},}}")


def _have_given_names(values: list[str]) -> float:
    unaccented = (re.sub("[\u0300-\u036f]", "", normalize("NFKD", value)) for value in values)
    starts = (_GIVEN_NAME.match(value.lower()) for value in unaccented if value.count(" ") < 5)
    n_known = sum(start[1] in GIVEN_NAMES for start in starts if start)
    return n_known / len(values) if n_known >= 3 else 0


@dataclass(frozen=True)
class PersonalKind:
    """A kind of personal data, and how to recognise a column of it.

    Cells of the right form are enough. Under a fitting heading, they need only be plausible.
    """

    label: str
    called: str  # how the column's name ends, as words in lower case
    plausible: _Test
    shaped: _Test | None = None
    least_values: int = 1

    def is_named(self, words: str) -> bool:
        """Whether a heading, as `words_of` gives it, names this kind."""
        return bool(re.search(rf"(^| )({self.called})( ?\d)?$", words))

    def fits(self, words: str, values: list[str]) -> bool:
        """Whether a column with this heading and these distinct values is of this kind."""
        is_named = self.is_named(words) and len(values) >= self.least_values
        tests = [self.shaped, self.plausible if is_named else None]
        return any(test(values) > _ENOUGH for test in tests if test)


BIRTH_DATES = PersonalKind(
    "dates of birth",
    "(dob|d o b|birth ?(date|day|dt)|date ?(of ?)?birth)( .*)?|born( on)?|birth|geburtsdatum"
    "|naissance|nacimiento|nascimento|nascita|geboortedatum",
    _with_digits(6),
)
NAMES = PersonalKind(
    "names",
    f"({_SOMEONE}|{_NAME_PART}|contact|parent|child|kin|nick|sur|fore|f|l) ?(names?|nm)"
    f"|name ({_NAME_PART})|vorname|nachname|pr[eé]nom|apellidos?|cognome",
    _spelt(_WORDS),
    _have_given_names,
)
_KINDS = [
    PersonalKind(
        "e-mail addresses", "e ?mail( address)?", _spelt(".+@.+"), _spelt(f".*{_EMAIL}.*")
    ),
    PersonalKind(
        "national numbers",
        "(ssn|sin|nino?|social security|national( insurance)?|passport|tax(payer)? id|tin|nhs"
        f"|(drivers?|driving) licen[cs]e|aadhaa?r|cpf|dni|bsn|pesel|mrn){_NUMBER}",
        _with_digits(6),
    ),
    PersonalKind("card numbers", f"(card|cc|pan){_NUMBER}", _with_digits(8)),
    PersonalKind(
        "bank account numbers", f"(iban|account|acct|acc|konto){_NUMBER}", _with_digits(6)
    ),
    PersonalKind(
        "phone numbers",
        f"((tele|cell|mobile)? ?phone|tel|mobile|cell|fax|msisdn|tele?f[oó]no?){_NUMBER}",
        _with_digits(7),
    ),
    PersonalKind("IP addresses", "ip( ?addr(ess)?)?", _with_digits(4), least_values=MANY),
    PersonalKind(
        "street addresses",
        "(street|home)? ?(address|addr|adresse)( line)?|street|stra(ss|ß)e",
        _spelt(r".*[^\W\d].*"),
        least_values=MANY,
    ),
    NAMES,
    PersonalKind(
        "names", "^(name|first|last|nom|nombre|nome|naam)", _spelt(_WORDS), least_values=MANY
    ),
    PersonalKind(
        "people's names or numbers",
        f"^({_SOMEONE})|({_SOMEONE}) ?(id|key|ref|code|no|nr|nbr|num|number)",
        _spelt(r".*[^\W\d].*|0\d+"),
        least_values=MANY,
    ),
    BIRTH_DATES,
]


def personal_kind(column: pd.Series) -> PersonalKind | None:
    """The kind of personal data that a column holds, judged by its heading and cells, or None."""
    words, cells = words_of(column.name), column.dropna()
    if cells.empty or types.is_bool_dtype(cells):
        return None
    if kind := kind_of(cells):
        return BIRTH_DATES if kind in ("date", "datetime") and _are_births(words, cells) else None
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
    """Whether a column holds first names alone, which many strangers share."""
    if is_number(column) or not (kind := personal_kind(column)) or kind.label != NAMES.label:
        return False
    return bool(column.dropna().astype("str").str.strip().str.contains("[ ,_.]").mean() < 0.5)


def words_of(name: object) -> str:
    """A heading as words in lower case: both homePhone and HOME_PHONE give "home phone"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub("([a-z])([A-Z])", r"\1 \2", str(name)))).lower()


def _are_births(words: str, dates: pd.Series) -> bool:
    """Any event can be decades old, so the dates count only where the heading names no other."""
    if BIRTH_DATES.is_named(words):
        return True
    may_be = re.search(_HINT_OF_BIRTH, words) or re.fullmatch(_NO_MEANING, words)
    return bool(may_be) and _span_lifetimes(primitive(dates))


def _span_lifetimes(ticks: pd.Series) -> bool:
    """Decades of dates from 1900 on, nearly none of them recent enough for a business's records."""
    early, late = 1970 + np.quantile(ticks.astype(float), [0.05, 0.95]) / _YEAR
    return bool(early >= 1900 and late - early >= 20 and late < 2010)


@dataclass(frozen=True)
class Identifier:
    """How to make up values for a column: numbers from `first` on, or else text."""

    first: int | None = None
    is_email: bool = False
    dtype: str = "str"  # that `fill` gives

    @classmethod
    def unlike(cls, real: pd.Series, n_rows: int) -> Self:
        """An identifier for `n_rows` rows that looks like the real ones, and meets none of them.

        `real` has a sample of the column or, of numbers, the least and the greatest.
        """
        real = real.dropna()
        if not is_number(real) or real.empty:
            return cls(is_email=are_emails(real.astype("str")))
        low, high = int(real.min()), int(real.max())
        most = 2**53 if real.dtype.kind not in "iu" else np.iinfo(real.dtype.type).max
        above = 10 ** len(str(abs(high)))  # round, so that it says little of the greatest
        if 10 * above + n_rows <= most:  # out of reach of the real ones that are still to come
            above *= 10
        if above + n_rows > most and low > n_rows:
            return cls(first=1)
        return cls(first=above if above + n_rows < 2**63 else None)

    @classmethod
    def unrelated(cls, is_numeric: bool) -> Self:
        """An identifier chosen without a look at the real ones: its numbers are far above most."""
        return cls(first=10**15, dtype="int64") if is_numeric else cls()

    def values(self, rows: range) -> pd.Series:
        """The made-up values of these row numbers."""
        if self.first is not None:
            return pd.Series(rows) + self.first
        return "synthetic-" + pd.Series(rows).astype("str") + "@example.invalid" * self.is_email

    def fill(self, is_there: pd.Series) -> pd.Series:
        """A made-up value for each row in which `is_there` is true, and a missing one elsewhere."""
        values = self.values(range(len(is_there))).set_axis(is_there.index)
        return values.astype(dtype_named(self.dtype)).where(is_there)
