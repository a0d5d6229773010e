import numpy as np
import pandas as pd
import pytest

from fairrelease.decaf import Decaf, Fairness, InputError
from fairrelease.decaf.metrics.features import Features
from fairrelease.decaf.metrics.learners import LEARNERS
from fairrelease.decaf.schema.constraints import (
    Combinations,
    Formula,
    Lookup,
    OneHot,
    Predicate,
    parse_rule,
    read_rules,
)
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.decaf.schema.scales import primitive_table, scales_of
from fairrelease.decaf.schema.schema import find_equivalents

TABLE = pd.DataFrame(
    {
        "a": pd.array([100, 2, None], dtype="Int8"),
        "b": [0.1, 0.2, 0.3],
        "small": np.array([0.1, 0.2, 0.3], dtype="float32"),
        "net pay": [0.3, 0.4, 0.5],
        "land": ["UK", "FR", None],
        "zip": pd.Categorical([1, 2, 3]),
        "owner": [True, False, True],
        "start": pd.to_datetime(["2020-01-01", "2020-06-01", "2021-01-01"]).date,
        "end": pd.to_datetime(["2020-01-03", "2020-06-01", None]).tz_localize("Europe/Paris"),
    }
)


def broken_rows(text):
    return np.flatnonzero(
        parse_rule(text).broken(primitive_table(TABLE), scales_of(TABLE))
    ).tolist()


@pytest.mark.parametrize(
    ("text", "broken"),
    [
        ("0 <= a < 50", [0]),
        ("a * 100000000000000000000000 < 1e24", [0]),
        pytest.param("b > 1" + "0" * 400, [0, 1, 2], id="past any float"),
        ("a * a > 5000", [1]),
        ("a > -3", []),
        ("not missing(a)", [2]),
        ("b + 0.2 == `net pay`", []),
        ("b + 0.2 < `net pay`", [0, 1, 2]),
        ("small <= 0.1", [1, 2]),
        ("land in ['UK', 'DE']", [1]),
        ("land not in ['UK', '`DE`']", [0]),
        ("(land, zip) in [('UK', 1), ('FR', 3)]", [1]),
        ("owner or a > 50", [1]),
        ("owner == true and owner == 'yes'", [1]),
        ("start < end", [1]),
        ("'2020-06-01' <= start", [0]),
        ("end >= '2020-06-01'", [0]),
        ("abs(end - start) <= hours(2)", [0]),
        ("1 / (a - 2) > 1", [0]),
        ("`net pay` = b * 3", [1, 2]),
        ("`net pay` = round(b + 0.21, 1)", []),
        ("land = 'UK' if b < 0.25 else 'FR'", [1]),
        ("a = 2 if owner else 2.0", [0]),
        ("owner = b != 0.2", []),
    ],
)
def test_which_rows_break_a_rule(text, broken):
    assert broken_rows(text) == broken


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("net pay > 0", "backticks"),
        ("a", "needs a condition"),
        ("end - start >= 30", r"days\(30\)"),
        ("start > 2020-10-10", "dates in quotes"),
        ("start > '01/02/2020'", "no datetime"),
        ("a = end - start", r"days\(1\)"),
        ("land < 'UK'", "puts text in order"),
        ("a is 1", "unknown way"),
        ("a.real > 0", "rules do not have"),
        ("print(a) > 0", "calls print wrongly"),
        ("round(a, 999999999999) < 9", "too many places"),
        ("round(a / 3, 400) < 9", "too many places"),
        pytest.param("-" * 300 + "a < 1", "nested too deeply|Cannot read", id="deep"),
        ("import os", "Cannot read"),
    ],
)
def test_a_faulty_rule_is_explained(text, message):
    with pytest.raises(InputError, match=message):
        broken_rows(text)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["a = b", "a = c"], "Two rules derive 'a'"),
        (["a = b", "b = a"], "from itself"),
        (["y = a > 1"], "undo debiasing"),
        (["a = y * 2"], "undo debiasing"),
        (["determines(a, b)"], "write it as together"),
    ],
)
def test_formulas_that_contradict_are_refused(texts, message):
    with pytest.raises(InputError, match=message):
        read_rules(texts, target="y")


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("a = b + 1", Formula),
        ("a < b", Predicate),
        ("count(a, b) >= 1", Predicate),
        ("count(a, b) <= 1", OneHot),
        ("determines(a, b)", Lookup),
        ("together(a, b)", Combinations),
    ],
)
def test_a_text_is_read_as_its_kind_of_constraint(text, kind):
    assert (type(parse_rule(text)), parse_rule(text).columns) == (kind, ["a", "b"])


RULES = [
    "yearly = monthly * 12",
    "monthly = amount / term",
    "band = 'high' if credit_score >= 650 else 'low'",
    "start < end",
    "age >= 21",
    "together(sector, desk)",
    "approved == 'no' or credit_score > 560",
]
ROLES = {"target": "approved", "protected": ["sex"]}


@pytest.fixture(scope="module")
def real(loans):
    random, table = np.random.default_rng(0), loans.copy()
    table["term"] = random.choice([12, 24, 36], len(table))
    table["monthly"] = (table.amount / table.term).round(2)
    table["yearly"] = (table.monthly * 12).round(2).mask(table.age > 60)
    table["band"] = np.where(table.credit_score >= 650, "high", "low")
    days = pd.to_timedelta(random.integers(0, 3_000, len(table)), "D")
    table["start"] = pd.Timestamp("2015-01-01") + days
    table["end"] = table.start + pd.to_timedelta(random.integers(1, 8, len(table)), "D")
    table["desk"] = table.sector + random.choice([" north", " south"], len(table))
    table["title"] = table.sex.map({"female": "Ms", "male": "Mr"})
    table["years"] = table.education.astype("category").cat.codes * 3 + 9
    return table.query("age >= 21 and (approved == 'no' or credit_score > 560)")


@pytest.fixture(scope="module")
def model(real):
    return Decaf.from_files(
        Decaf(objective="likelihood").fit(real, rules=RULES, **ROLES).to_files()
    )


@pytest.mark.slow
@pytest.mark.parametrize("method", [None, "repair", "cut"])
def test_rules_and_equivalents_hold_in_every_row(model, real, method):
    fairness = method and Fairness("dp", favourable="yes", method=method, **ROLES)
    made = model.sample(8_001, fairness=fairness)
    assert len(made) == 8_001
    assert made.dtypes.equals(real.dtypes)
    assert (made.monthly == (made.amount / made.term).round(2)).all()
    assert (made.yearly == (made.monthly * 12).round(2))[made.yearly.notna()].all()
    assert made.yearly.isna().mean() == pytest.approx(real.yearly.isna().mean(), abs=0.02)
    assert ((made.band == "high") == (made.credit_score >= 650)).all()
    assert set((made.end - made.start).dt.days) == set(range(1, 8))
    assert made.age.min() == 21
    assert not len(made.query("approved == 'yes' and credit_score <= 560"))
    for pair in (["sector", "desk"], ["sex", "title"], ["education", "years"]):
        assert set(made.groupby(pair).groups) == set(real.groupby(pair).groups)


@pytest.mark.slow
def test_rules_and_an_equivalent_of_sex_do_not_undo_debiasing(model, real):
    made = model.sample(30_000, fairness=Fairness("dp", favourable="yes", **ROLES))

    def gap(table):
        features = Features(primitive_table(table).drop(columns="approved"))
        learner = LEARNERS["trees"](0).fit(
            features(primitive_table(table)), table.approved == "yes"
        )
        decisions = pd.Series(
            learner.predict_proba(features(primitive_table(real)))[:, 1] > 0.5, real.index
        )
        return np.ptp(decisions.groupby(real.sex).mean().to_numpy())

    assert gap(made) < 0.05 < 0.15 < gap(real)


@pytest.mark.slow
def test_an_equivalent_follows_an_intervention(model):
    assert set(model.sample(200, do={"title": "Ms"}).sex) == {"female"}
    with pytest.raises(InputError, match="'monthly' is computed"):
        model.sample(200, do={"monthly": 100})


def test_equivalents_count_missing_as_a_value_and_need_recurring_values():
    table = pd.DataFrame({"a": ["x", "y", None] * 9, "b": [None, 1.5, 2] * 9, "c": [1, 1, 2] * 9})
    wider = table.assign(d=range(27), e=range(27), f=0, g=0)
    assert find_equivalents(RealRows.of(wider)) == [["a", "b"]]
    made = Decaf(objective="likelihood").fit(table, graph=[]).sample(200)
    assert len(made[["a", "b"]].drop_duplicates()) == 3


def test_equivalents_hold_where_numbers_are_drawn_between_real_ones():
    codes = np.random.default_rng(0).zipf(1.3, 4_000).clip(max=10**6)
    table = pd.DataFrame({"code": codes, "label": [f"no {code}" for code in codes]})
    made = Decaf(objective="likelihood").fit(table, graph=[]).sample(2_000)
    assert (made.label == "no " + made.code.astype("str")).all()


def test_rules_that_nothing_obeys_are_refused(loans):
    model = Decaf(objective="likelihood").fit(loans[["age"]][:200], rules=["age > 200"])
    with pytest.raises(InputError, match="Under 2% of the generated rows"):
        model.sample(10)


@pytest.mark.parametrize("zone", [None, "Pacific/Auckland", "America/New_York"])
@pytest.mark.parametrize("stored", ["date32[pyarrow]", "datetime64[us]"])
def test_a_timestamp_is_compared_with_a_date_by_its_day(zone, stored):
    sent = pd.Series(pd.to_datetime(["2024-03-09 23:30", "2024-03-10 23:30", "2024-03-11 00:30"]))
    due = pd.Series([pd.Timestamp("2024-03-10")] * 3).astype(stored)
    table = pd.DataFrame({"sent": sent.dt.tz_localize(zone), "due": due, "late": [0, 0, 1]})
    for text, expected in {
        "sent <= due": [0, 0, 1],
        "due >= sent": [0, 0, 1],
        "not sent > due": [0, 0, 1],
        'sent <= "2024-03-10"': [0, 0, 1],
        'sent <= "2024-03-10 12:00"': [0, 1, 1],
        "sent <= due - days(1)": [0, 1, 1],
        "sent == due": [1, 0, 1],
        "sent < due": [0, 1, 1],
        "due < sent": [1, 0, 0],
        "due < date(sent)": [1, 1, 0],
        "late = sent > due": [0, 0, 0],
    }.items():
        broken = parse_rule(text).broken(primitive_table(table), scales_of(table))
        assert broken.tolist() == expected, text
