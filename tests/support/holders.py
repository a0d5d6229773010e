"""Tables whose values belong to a person, a household or a firm, and tables of public values.

None says whose row it is. Each comes with the columns that are its point.
"""

import numpy as np
from people import letters, staff, uneven

PLAIN = ["sex", "grade", "hours", "approved"]
STRANGERS, PANEL = staff(5_000), staff(600, 8)
PAYSLIPS = staff(200, 24)
REGULARS = staff(5_000, [40] * 2 + [1] * 4_998)


def with_only(table, *names, **more):
    return table[[*PLAIN, *names]].assign(**more)


def _random(seed):
    return np.random.default_rng([23, seed])


def _shared(values, seed, skew=0.0):
    """Each stranger gets one of the values."""
    shares = 1 / np.arange(1, len(values) + 1) ** skew
    return np.asarray(values)[_random(seed).choice(len(values), 5_000, p=shares / shares.sum())]


def _amounts(n_amounts, seed):
    return _random(seed).lognormal(11, 0.6, n_amounts).round(2)


def _references(n_references, seed):
    return _random(seed).choice(9 * 10**7, n_references, replace=False) + 10**7


def _of_households(spelling):
    return with_only(STRANGERS, x=_shared([spelling(n) for n in _references(700, 1)], 2))


SURNAMES = [f"Q{letters(n)}ski" for n in range(300)]
_IS_MISTYPED = _random(0).random(len(PANEL)) < 0.02

PRIVATE = {
    "a panel with mistyped sexes": (
        with_only(PANEL, "salary", sex=PANEL.sex.mask(_IS_MISTYPED, "male")),
        ["salary"],
    ),
    "a panel whose protected column varies": (
        with_only(PANEL, "salary", "home_lat", sex=_random(1).permutation(PANEL.sex)),
        ["salary", "home_lat"],
    ),
    "a panel in which each has their own postcode": (
        with_only(staff(300, 24), "salary", postcode=np.repeat(_references(300, 0) // 999, 24)),
        ["salary"],
    ),
    "an uneven panel": (with_only(staff(900, uneven(900)), "account"), ["account"]),
    "households": (
        _of_households("HH-{}".format).assign(income=_shared(_amounts(700, 3), 2)),
        ["x", "income"],
    ),
    "employers' turnover": (
        with_only(STRANGERS, turnover=_shared((_amounts(150, 4) * 100).round(), 5, skew=1)),
        ["turnover"],
    ),
    "two regulars": (with_only(REGULARS, "salary"), ["salary"]),
    "surnames": (with_only(STRANGERS, nazwisko=_shared(SURNAMES, 6, skew=0.6)), ["nazwisko"]),
    "a family's policy number": (_of_households("P{}".format), ["x"]),
    "the same, as a number": (_of_households(int), ["x"]),
    "a family's phone": (_of_households("+44 20 {}".format), ["x"]),
    "a family's street": (_of_households("{} Mill Lane".format), ["x"]),
    "a family's card": (_of_households(lambda n: 4 * 10**15 + int(n) * 7_919), ["x"]),
    "two years of payslips in whole numbers": (
        with_only(PAYSLIPS, salary=PAYSLIPS.salary.round(), grade=STRANGERS.grade[: len(PAYSLIPS)]),
        ["salary"],
    ),
    "one customer with a sixteenth of the rows": (
        with_only(
            STRANGERS,
            limit=STRANGERS.salary.mask(STRANGERS.who < 310, 43_217.55),
            sex=STRANGERS.sex.mask(STRANGERS.who < 310, "female"),
        ),
        ["limit"],
    ),
}


def _headed(case, heading):
    """The same table, with its first secret under a heading that public codes have."""
    table, (name, *others) = PRIVATE[case]
    return table.rename(columns={name: heading}), [heading, *others]


PRIVATE |= {
    "a family's number, headed as a district": _headed("the same, as a number", "district"),
    "a family's policy, headed as a product": _headed("a family's policy number", "product"),
    "two years of an account, headed as a product": (
        with_only(PAYSLIPS, product=PAYSLIPS.account),
        ["product"],
    ),
}

_FAMILY, _CASE = _shared(range(250), 14), _shared([*range(15), *[-1] * 400], 15)
_REGION = _FAMILY % 7
DOUBTFUL = {  # as they might be towns, or products
    "surnames that go with a region": {"x": np.array(SURNAMES)[_FAMILY], "region": _REGION},
    "policies that go with a region": {
        "x": np.char.add("P-", _references(250, 16).astype(str))[_FAMILY],
        "region": _REGION,
    },
    "a few case numbers": {
        "x": np.append(np.char.add("CP/2024/", _references(15, 17).astype(str)), "none")[_CASE]
    },
    "a few labels, each with an amount": {
        "x": np.array([*SURNAMES[:15], "none"])[_CASE],
        "owed": np.append(_amounts(15, 18), 0)[_CASE],
    },
}

SHORT_REFERENCES = with_only(  # of households, which only their incomes tell from districts
    STRANGERS,
    district=_shared([f"H{n}" for n in range(700)], 2),
    income=_shared(_amounts(700, 3), 2),
)

_PLACE = _random(7).integers(0, 120, 5_000)
_POSTCODES = 10_000 + _random(8).choice(80_000, 120, replace=False)
_CODES = [f"{'EIJK'[n % 4]}{10 + n // 4}.{n % 7}" for n in range(160)]
_HEAPS = [0] * 150 + [2_174, 3_103, 4_386, 5_178, 7_298, 7_688, 14_084, 15_024, 99_999] * 2
_FEW_GAINS = np.zeros(5_000, int)
_FEW_GAINS[:70] = np.repeat([15_024, 7_688, 7_298], [32, 20, 18])
_FEW_GAINS[70:190] = np.repeat(1_001 + 311 * np.arange(60) + np.arange(60) ** 2, 2)

PUBLIC = {
    "postcodes as numbers": (with_only(STRANGERS, x=_POSTCODES[_PLACE]), ["x"]),
    "postcodes and where they are": (
        with_only(
            STRANGERS,
            postcode=[f"AB{n} {n % 9}CD" for n in _PLACE],
            lat=_random(9).uniform(50, 55, 120).round(6)[_PLACE],
        ),
        ["postcode", "lat"],
    ),
    "diagnosis codes, by their heading": (
        with_only(STRANGERS, icd10=_shared(_CODES, 10)),
        ["icd10"],
    ),
    "postcodes that few share": (
        with_only(STRANGERS, zip=np.resize(_references(359, 21) // 999, 5_000)),
        ["zip"],
    ),
    "long product codes that many share": (
        with_only(STRANGERS, sku=_references(120, 23)[_PLACE]),
        ["sku"],
    ),
    "diagnosis codes that tell something": (
        with_only(STRANGERS, x=np.array(_CODES)[_PLACE], nights=_PLACE % 9 + STRANGERS.who % 4),
        ["x"],
    ),
    "list prices": (
        with_only(STRANGERS, paid=_shared(_random(11).integers(5, 400, 80) - 0.01, 12)),
        ["paid"],
    ),
    "bands and seasons": (
        with_only(
            STRANGERS,
            band=_shared([f"{n * 25_000 + 1}-{(n + 1) * 25_000}" for n in range(30)], 19),
            season=_shared([f"{year}/{year + 1}" for year in range(1995, 2025)], 20),
        ),
        ["band", "season"],
    ),
    "a minimum wage": (
        with_only(STRANGERS, pay=np.where(_PLACE < 10, 21_673.15, 30_000 + _PLACE % 9 * 1_000)),
        ["pay"],
    ),
    "a few people's capital gains": (with_only(STRANGERS, gain=_FEW_GAINS), ["gain"]),
    "capital gains": (with_only(STRANGERS, gain=_shared(_HEAPS, 13)), ["gain"]),
}
