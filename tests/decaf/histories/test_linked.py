import numpy as np
import pandas as pd
import pytest

from fairrelease.decaf.histories.ages import add_ages
from fairrelease.decaf.histories.course import Course
from fairrelease.decaf.histories.features import HistoryFeatures
from fairrelease.decaf.histories.linked import MAIN, Linked
from fairrelease.decaf.histories.order import has_plain_order, times
from fairrelease.decaf.schema.constraints import parse_rule
from fairrelease.decaf.schema.scales import primitive_table, scales_of


@pytest.fixture
def linked():
    tables = {
        MAIN: pd.DataFrame({"wage": [10, 11, 20, 30]}),
        "loans": pd.DataFrame({"sum": [1.0, 3.0, np.nan, 7.0], "kind": list("abab")}),
        "payments": pd.DataFrame({"paid": [2.0, 4.0, 9.0, 5.0]}),
    }
    owners = {MAIN: [0, 0, 1, 2], "loans": [0, 0, 2, 3], "payments": [0, 0, 1, 3]}
    owners = {name: np.array(each) for name, each in owners.items()}
    return Linked(tables, owners, {"loans": MAIN, "payments": "loans"}, np.array([1.0, 2.0, 3.0]))


def test_people_are_taken_with_all_their_rows(linked):
    taken = linked.take(np.array([2, 1]))
    assert taken.tables["payments"]["paid"].tolist() == [5]
    assert [owners.tolist() for owners in taken.owners.values()] == [[0, 1], [0, 1], [1]]
    assert taken.rows("payments").weights.tolist() == [3]


def test_joining_the_halves_gives_the_whole(linked):
    both = Linked.joined([linked.take(np.array([0])), linked.take(np.array([1, 2]))])
    for name, table in linked.tables.items():
        pd.testing.assert_frame_equal(both.tables[name], table)
        assert both.owners[name].tolist() == linked.owners[name].tolist()


def test_features_have_their_right_values(linked):
    summarised = {"loans": {"sum": None, "kind": ["a"]}, "payments": {"paid": None}}
    made = HistoryFeatures(["wage"], summarised)(linked).fillna(-1)
    made.columns = made.columns.str.replace("\u2039", "(").str.replace("\u203a", ")")
    assert made.to_dict("list") == {
        "wage (last)": [-1, 10, -1, -1],
        "person (earlier rows)": [0, 1, 0, 0],
        "loans (rows)": [2, 0, 1, 1],
        "loans.sum (mean)": [2, -1, -1, 7],
        "loans.sum (lowest)": [1, -1, -1, 7],
        "loans.sum (highest)": [3, -1, -1, 7],
        "loans.sum (latest)": [3, -1, -1, 7],
        "loans.kind (share of a)": [0.5, -1, 1, 0],
        "loans.kind (latest is a)": [0, -1, 1, 0],
        "payments (rows) (mean over loans)": [1.5, -1, 0, 1],
        "payments.paid (mean) (mean over loans)": [6, -1, -1, 5],
        "payments.paid (latest) (mean over loans)": [6.5, -1, -1, 5],
    }


def test_numbers_in_text_are_ordered_as_numbers_and_blanks_come_last():
    waves = pd.DataFrame({"wave": ["wave 10", None, "wave 9", "Wave 9"], "day": [1, 1, 2, 2]})
    assert times(waves).tolist() == [1, 2, 0, 0]


@pytest.mark.parametrize(
    ("values", "is_plain"),
    [
        (["2013J", "2014B"], True),
        (["2020-Q4", "2021-Q1"], True),
        (["wave 9", "wave 10"], True),
        (["Q4 2020", "Q1 2021"], False),
        (["2020 spring", "2020 autumn"], False),
        (["March", "April"], False),
    ],
)
def test_only_text_whose_numbers_order_it_can_order_rows(values, is_plain):
    assert has_plain_order(pd.Series(values)) == is_plain


def panel(**columns):
    owners = np.repeat(np.arange(100), 4)
    table = pd.DataFrame({"year": np.tile([2001, 2002, 2004, 2007], 100), **columns})
    return Linked({MAIN: table}, {MAIN: owners}, {})


def test_what_a_walk_knows_is_what_training_saw():
    random = np.random.default_rng(0)
    wage = np.where(random.random(400) < 0.2, np.nan, random.random(400))
    real = panel(wage=wage, sex=np.repeat(random.choice(["f", "m"], 100), 4))
    course, table = Course.fit(real, MAIN, 4, ["year"], [], []), real.tables[MAIN]
    assert (course.constant, course.has_ties) == (["sex"], False)
    known, past = pd.DataFrame(index=range(100)), course.past(table, real.places(MAIN))
    for place in range(3):
        known = course.advanced(known, table[place::4].reset_index(drop=True))
        pd.testing.assert_frame_equal(known[past.columns], past[place::3].reset_index(drop=True))


@pytest.mark.parametrize(
    ("clock", "months"),
    [
        (lambda months: months, 1),
        (lambda months: months, 12),
        (lambda months: [f"{month // 12}-{month % 12 + 1:02}" for month in months], 1),
        (lambda months: pd.to_datetime([f"{m // 12}-{m % 12 + 1}-01" for m in months]), 1),
        (lambda months: pd.to_datetime([f"{m // 12}-{m % 12 + 1}-01" for m in months]), 12),
    ],
)
def test_what_counts_time_gets_a_formula_that_its_rows_obey(clock, months):
    random = np.random.default_rng(0)
    now = 24_000 + random.integers(1, 9, (100, 4)).cumsum(axis=1).ravel()
    age = (now - np.repeat(random.integers(23_500, 23_900, 100), 4)) // months
    real = panel(year=clock(now), age=age, children=np.tile([0, 0, 2, 3], 100))
    (formula,) = add_ages(real, real.map(lambda _, rows: rows.copy()), MAIN, ["year"], 5)
    rows = real.tables[MAIN]
    assert formula.startswith("age = ")
    assert (
        parse_rule(formula).result(primitive_table(rows), scales_of(rows)).tolist() == age.tolist()
    )
