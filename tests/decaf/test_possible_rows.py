"""What real people never are, samples are not; what a few are, a few rows are."""

import numpy as np
import pandas as pd
import pytest

from fairrelease.decaf import Decaf, Fairness

N_ROWS = 5_000
NO_DATE = pd.Timestamp("1900-01-01")


@pytest.fixture(scope="module")
def real():
    random = np.random.default_rng(0)

    def some(share):
        return random.random(N_ROWS) < share

    table = pd.DataFrame({"sex": random.choice(["f", "m"], N_ROWS)})
    table["age"] = random.integers(12, 80, N_ROWS)
    table["pregnant"] = pd.Series(some(0.1)).where((table.sex == "f") & table.age.between(20, 49))
    table["drugs"] = pd.Series(random.choice(["yes", "no"], N_ROWS)).where(
        (table.age < 60) | some(0.02)
    )
    table["zip"] = (
        10_000 + random.choice(1_500, 200, replace=False)[random.integers(0, 200, N_ROWS)]
    )
    table["precinct"] = (table.zip * 13 + 5 * some(0.3)) % 41
    table["fee"] = pd.Series(random.gamma(3, 20, N_ROWS).round(2)).where(table.zip % 3 == 0)
    table["gross"] = random.lognormal(8, 0.4, N_ROWS).round(2)
    table["tax"] = (table.gross * random.uniform(0.1, 0.3, N_ROWS)).round(2)
    table["net"] = (table.gross - table.tax).round(2).mask(some(0.03), -999)
    table["bonus"] = pd.Series(random.gamma(2, 50, N_ROWS).round(2)).where(table.gross > 2_750)
    table["limit"] = random.lognormal(8, 0.6, N_ROWS).round(2)
    used = np.where(is_over := some(0.025), random.uniform(1.05, 2, N_ROWS), random.random(N_ROWS))
    table["balance"] = (table.limit * used).round(2)
    table["start"] = pd.Timestamp("2020") + pd.to_timedelta(random.integers(0, 900, N_ROWS), "D")
    stay = pd.to_timedelta(random.geometric(0.02, N_ROWS), "D")
    table["end"] = (table.start + stay).mask(some(0.015), NO_DATE)
    table["tenure"] = (random.random(N_ROWS) * (table.age - 9)).astype(int)
    is_held = (table.age < 22) & ~(is_fast := some(0.08) & (table.age < 22))
    table["power"] = random.integers(np.where(is_fast, 200, 50), np.where(is_held, 101, 300))
    return table.assign(approved=np.where(some(0.6) & ~is_over & ~is_fast, "yes", "no"))


@pytest.fixture(scope="module")
def model(real):
    return Decaf(objective="likelihood").fit(real, target="approved", protected=["sex"])


@pytest.fixture(scope="module")
def made(model):
    return model.sample(20_000)


NEVER = {
    "a pregnant man": lambda t: t.pregnant.notna() & (t.sex == "m"),
    "asked at another age": lambda t: t.pregnant.notna() & ~t.age.between(20, 49),
    "a bonus on the wrong side of a threshold": lambda t: t.bonus.notna() != (t.gross > 2_750),
    "a postcode in another precinct": lambda t: ~((t.precinct - 13 * t.zip) % 41).isin([0, 5]),
    "at work before the age of ten": lambda t: t.tenure > t.age - 10,
    "a fee where the postcode has none": lambda t: t.fee.notna() != (t.zip % 3 == 0),
    "a wrong sum": lambda t: (t.net != -999) & (abs(t.gross - t.tax - t.net) > 0.011),
    "an end before its start": lambda t: (t.end < t.start) & (t.end != NO_DATE),
}
SELDOM = {
    "asked past 59": lambda t: t.drugs.notna() & (t.age >= 60),
    "an unknown net": lambda t: t.net == -999,
    "over the limit": lambda t: t.balance > t.limit,
    "young, in a fast car": lambda t: (t.age < 22) & (t.power > 100),
    "no end": lambda t: t.end == NO_DATE,
}


@pytest.mark.parametrize("kind", NEVER)
def test_what_nobody_is_no_row_is(made, kind):
    assert NEVER[kind](made).mean() < 0.003


@pytest.mark.parametrize("kind", SELDOM)
def test_exceptions_keep_their_rate(real, made, kind):
    assert SELDOM[kind](made).mean() == pytest.approx(SELDOM[kind](real).mean(), rel=0.25)


@pytest.mark.parametrize("kind", ["over the limit", "young, in a fast car"])
def test_exceptions_keep_their_outcome(made, kind):
    assert (made.approved[SELDOM[kind](made)] == "yes").mean() < 0.1


def test_they_last_through_saving_and_repair(model):
    loaded = Decaf.from_files(model.to_files())
    assert loaded.sample(300).equals(model.sample(300))
    fairness = Fairness("ftu", protected=["sex"], target="approved", favourable="yes")
    fair = loaded.sample(3_000, fairness=fairness)
    assert max(is_so(fair).mean() for is_so in NEVER.values()) < 0.005


def test_a_limit_follows_an_intervention(model):
    assert model.sample(500, do={"sex": "m"}).pregnant.isna().all()


def test_exceptions_that_too_few_people_have_are_not_shown(real):
    table = real[["gross", "tax"]][:1_500].assign(net=lambda t: (t.gross - t.tax).round(2))
    table.loc[:3, "net"] += 500
    made = Decaf(objective="likelihood").fit(table).sample(5_000)
    assert (abs(made.gross - made.tax - made.net) < 0.011).all()


def test_a_minority_keeps_its_difference_among_many_columns():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(0, 6, (3_000, 15))).add_prefix("q")
    table["group"] = random.choice(["large", "small"], 3_000, p=[0.93, 0.07])
    risk = -1.5 + 0.9 * (table.group == "small") + 0.15 * (table.iloc[:, :15].sum(axis=1) - 37.5)
    table["ill"] = random.logistic(size=3_000) < risk
    made = (
        Decaf(objective="likelihood").fit(table, target="ill", protected=["group"]).sample(60_000)
    )
    real, kept = (rows.ill.groupby(rows.group).mean().diff().iloc[1] for rows in (table, made))
    assert kept == pytest.approx(real, rel=0.2)


def test_ties_keep_their_share_and_the_column_its_range():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"billed": random.lognormal(7, 1.1, 1_500).round(2)})
    is_in_full = (random.random(1_500) < 0.09) & (table.billed < 3_000)
    table["paid"] = table.billed.where(
        is_in_full, (table.billed.clip(upper=3_000) * random.random(1_500)).round(2)
    )
    made = Decaf(objective="likelihood").fit(table).sample(8_000)
    assert (made.paid == made.billed).mean() == pytest.approx(is_in_full.mean(), rel=0.25)
    assert made.paid.max() <= table.paid.max()
