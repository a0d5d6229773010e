import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from noises import dictated_noise, largest_move, seeded_noise

from fairrelease.decaf.private.budget import SHARES, Allowance, Guarantee
from fairrelease.decaf.private.curator import Account, Census
from fairrelease.decaf.private.domain import Domain, Known, Plan
from fairrelease.decaf.private.stand_ins import loss_notes, stand_in_rows
from fairrelease.decaf.private.survey import survey
from fairrelease.decaf.schema.constraints import read_rules
from fairrelease.decaf.schema.scales import primitive
from fairrelease.decaf.simulation import lending

N_ROWS = 12_000
ROLES = {"target": "approved", "favourable": "yes", "protected": ["sex"]}


def surveyed(table, people=None, epsilon=2, **plan):
    people = np.arange(len(table)) if people is None else people
    census = Census(people, table.__getitem__, Account(Allowance.of(Guarantee(epsilon))))
    return survey(census, Plan([Domain.of_type(column) for _, column in table.items()], **plan))


@pytest.fixture(scope="module")
def table():
    return lending(N_ROWS, seed=0)[["sex", "sector", "income", "credit_score", "approved"]]


@pytest.fixture(scope="module")
def recorded(table):
    with seeded_noise() as tape:
        return surveyed(table, np.arange(N_ROWS) // 2, is_keyed=True, **ROLES), tape


def test_the_reads_spend_the_allowance_and_no_more(recorded):
    reads, guarantee = recorded[0].reads, Guarantee(2)
    assert {read.step for read in reads} == set(SHARES)
    assert (
        0.999
        < sum(read.sensitivity**2 / 2 / read.scale**2 * picks(read) for read in reads)
        / guarantee.rho
        <= 1
    )
    assert 0 < sum(read.delta for read in reads) <= guarantee.delta / 2


def picks(read):
    return int(read.about.split()[0]) if read.mechanism == "exponential" else 1


def test_an_odd_person_with_many_rows_moves_no_read_past_its_sensitivity(table, recorded):
    found, tape = recorded
    odd = {
        "sex": "other",
        "sector": "crown",
        "income": 10**12,
        "credit_score": 700,
        "approved": "yes",
    }
    more = pd.concat([pd.DataFrame([odd] * 500), table], ignore_index=True)
    people = np.append(np.full(500, N_ROWS // 2), np.arange(N_ROWS) // 2)
    with dictated_noise(tape) as other_tape:
        assert surveyed(more, people, is_keyed=True, **ROLES) == found
    assert found.rows_per_person == 2
    assert largest_move(tape, other_tape) == pytest.approx(1)


@pytest.mark.parametrize(("asked", "cap", "left_out"), [(None, 24, 0), (1, 1, 0.47)])
def test_people_with_many_rows_are_admitted_unless_the_owner_says_otherwise(
    table, asked, cap, left_out
):
    people = np.append(np.arange(6_000), 6_000 + np.arange(6_000) // 24)
    with seeded_noise():
        found = surveyed(table[["sex"]], people, is_keyed=True, rows_per_person=asked)
    assert found.rows_per_person == cap
    assert found.left_out == pytest.approx(left_out, abs=0.05)
    assert any("rows were left out" in note for note in loss_notes(found)) == bool(left_out)


def test_stand_ins_keep_the_bias_and_the_signal(table, recorded):
    rows = stand_in_rows(recorded[0], N_ROWS, seed=0)
    assert rows.dtypes.equals(table.dtypes)
    for by in [lambda side: side["sex"], lambda side: side["credit_score"] > 650]:
        made, real = (
            (side["approved"] == "yes").groupby(by(side)).mean() for side in (rows, table)
        )
        assert made.to_numpy() == pytest.approx(real.to_numpy(), abs=0.04)


def test_every_type_comes_back_with_its_grain_and_about_its_spread():
    random, n = np.random.default_rng(0), 30_000
    start = pd.Timestamp("2024-03-01", tz="Europe/Paris")
    days = pd.Timestamp("1950-01-01") + pd.to_timedelta(random.integers(0, 18_000, n), "D")
    cents = random.integers(0, 100_000, n)
    table = pd.DataFrame(
        {
            "normal": random.normal(0, 1, n),
            "latitude": random.normal(51.5, 0.05, n).round(4),
            "hundreds": random.integers(100, 900, n).astype("int32") * 100,
            "gappy": pd.Series(random.poisson(2, n), dtype="Int8").mask(random.random(n) < 0.2),
            "born": days.date,
            "month": days.to_period("M").to_timestamp(),
            "at": start + pd.to_timedelta(random.integers(0, 14 * 1_440, n), "min"),
            "clock": [
                dt.time(minute // 60, minute % 60) for minute in random.integers(1_000, 1_440, n)
            ],
            "price": pd.array(
                [Decimal(int(amount)).scaleb(-2) for amount in cents],
                pd.ArrowDtype(pa.decimal128(5, 2)),
            ),
            "flag": random.random(n) < 0.3,
            "code": pd.Categorical(random.integers(1, 4, n)),
        }
    )
    with seeded_noise():
        rows = stand_in_rows(surveyed(table), n, seed=0)
    assert rows.dtypes.equals(table.dtypes)
    for name in table.columns.drop(["flag", "code"]):
        real, made = (primitive(side[name]).astype(float) for side in (table, rows))
        for share in [0.1, 0.3, 0.5, 0.7, 0.9]:
            point = real.quantile(share)
            assert (made <= point).mean() == pytest.approx((real <= point).mean(), abs=0.04), name
        assert (~made.between(real.min(), real.max()) & made.notna()).mean() < 0.02, name
    assert (rows["hundreds"] % 100 == 0).all()
    assert rows["latitude"].equals(rows["latitude"].round(4))
    assert (rows["month"].dt.day == 1).all()
    assert (rows["at"].dt.second == 0).all()


def test_what_few_people_have_is_nowhere_and_a_column_of_names_is_left_empty(table):
    odd = table.assign(name=[f"person {number}" for number in range(N_ROWS)])
    odd["sparse"] = odd["income"][:30]
    odd.loc[:19, ["sector", "income"]] = "crown", 123_456_789
    with seeded_noise():
        found = surveyed(odd, **ROLES)
    rows = stand_in_rows(found, N_ROWS, seed=0)
    assert not any(text in repr(found.domains) for text in ["crown", "person", "123456789"])
    assert rows["income"].max() < 200_000
    assert rows["name"].isna().all()
    sparse, names = loss_notes(found)
    assert "'sparse' is empty" in sparse
    assert all(words in names for words in ["'name'", "left empty"])


def test_what_is_declared_is_not_searched_for_and_rules_hold(table):
    table = table.assign(double=2 * table["income"])
    blanks = {name: Domain.of_type(column) for name, column in table.items()}
    known = {
        "sector": Known.of(blanks["sector"], ["care", "retail", "trades", "technology"], None),
        "credit_score": Known.of(blanks["credit_score"], None, ["600", "700"]),
    }
    with seeded_noise() as tape:
        found = surveyed(table, known=known, **ROLES)
    rules = read_rules(["double = 2 * income", "income > 20000"])
    rows = stand_in_rows(found, 5_000, 0, rules)
    assert ("common values", "sector") not in [(step, about) for step, about, *_ in tape]
    assert rows["credit_score"].agg(["min", "max"]).tolist() == [600, 700]
    assert rows["double"].equals(2 * rows["income"])
    assert rows["income"].min() > 20_000


def test_a_larger_budget_counts_more_pairs_and_keeps_what_columns_do_only_together():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.random((4_000, 12)) < 0.5, columns=list("abcdefghijkl"))
    table["approved"] = table["a"] ^ table["b"]
    with seeded_noise():
        few, many = (surveyed(table, epsilon=epsilon, target="approved") for epsilon in (1, 10))
    assert len(many.pairs) > 1.5 * len(few.pairs)
    rows = stand_in_rows(many, 4_000, seed=0)
    assert (rows["approved"] == rows["a"] ^ rows["b"]).mean() > 0.95
