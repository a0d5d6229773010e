"""Personal columns are noticed by name or by shape, and ordinary ones are left alone."""

import numpy as np
import pandas as pd
import pytest
from people import GIVEN, letters

from fairrelease.decaf.concealment.personal import personal_kind

N = range(100, 160)
WORDS = [f"Q{letters(n)}" for n in N]
NAMES = [*GIVEN["female"], *GIVEN["male"]]


def days(start, years):
    return pd.Timestamp(start) + pd.to_timedelta(np.linspace(0, years * 365, 60).round(), "D")


@pytest.mark.parametrize(
    ("name", "values", "label"),
    [
        ("x", NAMES, "names"),
        ("x", [name.upper() for name in NAMES], "names"),
        ("x", [f"{word}, Dr. {name}" for word, name in zip(WORDS, NAMES, strict=False)], "names"),
        ("x", ["José García", "Chloé Roux", "Björn Ek", "Inês Sá", "María Paz"], "names"),
        ("Surname", WORDS[:5], "names"),
        ("customerLastName", WORDS, "names"),
        ("NAME", WORDS, "names"),
        ("customer", WORDS, "people's names or numbers"),
        ("patient_id", [f"P-{n}" for n in N], "people's names or numbers"),
        ("x", [f"Ann <a{n}@x.test>" if n % 2 else "none" for n in N], "e-mail addresses"),
        ("Mobile No.", [7_700_900_000.0 + n for n in N], "phone numbers"),
        ("SSN", [900_120_000 + n for n in N], "national numbers"),
        ("card_no", [f"4111 1111 1111 1{n}" for n in N], "card numbers"),
        ("account", [12_345_000 + n for n in N], "bank account numbers"),
        ("address_line_1", WORDS, "street addresses"),
        ("last_ip", [f"192.0.2.{n}" for n in N], "IP addresses"),
        ("DOB", days("2015-01-01", 3), "dates of birth"),
        *((name, days("1940-01-01", 60), "dates of birth") for name in ["bday", "fecha_nac"]),
        ("x", days("1950-01-01", 55).date, "dates of birth"),
        ("date_of_birth", [19_800_000 + n for n in N], "dates of birth"),
    ],
)
def test_a_personal_column_is_noticed(name, values, label):
    assert personal_kind(pd.Series(values, name=name)).label == label


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("telephone", ["A191", "A192"]),
        ("email", [True, False]),
        ("contact", ["cellular", "telephone"]),
        ("customer", ["new", "returning"]),
        ("name", ["basic", "plus", "premium"]),
        ("product_name", WORDS),
        ("store_id", [f"S-{n}" for n in N]),
        ("city", ["Charlotte", "Austin", "Florence", "Victoria", "San Jose", "Santa Maria"]),
        ("month", ["Jan", "Feb", "Mar", "April", "May", "June"]),
        ("account_balance", [12_345_000 + n for n in N]),
        ("savings_account", [int(1.12**n) for n in N]),
        ("postcode", [f"{n}01-1234" for n in N]),
        ("stamp", [1_700_000_000_000 + 7_919 * n for n in N]),
        ("country_of_birth", WORDS),
        ("birth_year", range(1950, 2000)),
        ("hired", days("1995-01-01", 30)),
        *((name, days("1940-01-01", 60)) for name in ["joined", "member_since", "BuildDate"]),
    ],
)
def test_an_ordinary_column_is_not(name, values):
    assert personal_kind(pd.Series(values, name=name)) is None
