"""Which relations are found, and which must not be."""

import numpy as np
import pandas as pd
import pytest

from fairrelease.decaf import InputError
from fairrelease.decaf.concealment.numbers import find_private_numbers
from fairrelease.decaf.inference.search import find_relations
from fairrelease.decaf.schema.roles import TableSpec
from fairrelease.decaf.schema.rows import RealRows

N_ROWS = 1_500


def amounts(random, mean=5):
    return random.lognormal(mean, 0.6, N_ROWS).round(2)


def days(random, span=2_000):
    return pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, span, N_ROWS), "D")


def table_of(**columns):
    """Each column is made from the random numbers and the table so far."""
    random, table = np.random.default_rng(0), pd.DataFrame(index=range(N_ROWS))
    for name, make in columns.items():
        table[name] = make(random, table)
    return table


def found(table, target=None, key=None, ignored=(), **options):
    real = RealRows.of(table, None if key is None else table[[key]])
    spec, private = (
        TableSpec(target, ignore_relations=ignored, **options),
        find_private_numbers(real, (), ()),
    )
    return [spellings[0] for spellings in find_relations(real, spec, private)]


def an_amount(random, _):
    return amounts(random)


def a_day(random, _):
    return days(random)


def later(random, table):
    return table.a + pd.to_timedelta(random.geometric(0.1, N_ROWS), "D")


def a_status(random, _):
    return random.choice(["open", "paid", "void"], N_ROWS)


def a_postcode(random, _):
    return pd.Series(random.integers(0, 150, N_ROWS))


RELATIONS = {
    "c = a + b": table_of(a=an_amount, b=an_amount, c=lambda _, t: (t.a + t.b).round(2)),
    "total = a + b + c - d": table_of(
        **dict.fromkeys("abcd", an_amount), total=lambda _, t: (t.a + t.b + t.c - t.d).round(2)
    ),
    "b = 0.19 * a": table_of(a=an_amount, b=lambda _, t: (0.19 * t.a).round(2)),
    "c = a / b": table_of(a=an_amount, b=an_amount, c=lambda _, t: (t.a / t.b).round(2)),
    "bmi = kg / cm / cm * 10000": table_of(
        kg=lambda r, _: r.normal(75, 12, N_ROWS).round(1),
        cm=lambda r, _: r.normal(170, 10, N_ROWS).round(),
        bmi=lambda _, t: (t.kg / (t.cm / 100) ** 2).round(1),
    ),
    "paid = price * (1 - off)": table_of(
        price=an_amount,
        off=lambda r, _: r.choice([0, 0.1, 0.25, 0.4], N_ROWS),
        paid=lambda _, t: (t.price * (1 - t.off)).round(2),
    ),
    "n = (b - a) / days(1)": table_of(a=a_day, b=later, n=lambda _, t: (t.b - t.a).dt.days),
    'age = ("2060-01-01" - a) // days(365)': table_of(
        a=lambda r, _: days(r, 4_000), age=lambda _, t: (pd.Timestamp("2060") - t.a).dt.days // 365
    ),
    "n = (date(b) - date(a)) / days(1)": table_of(
        a=lambda r, _: days(r) + pd.to_timedelta(r.integers(0, 1_440, N_ROWS), "min"),
        b=lambda r, t: t.a + pd.to_timedelta(r.integers(60, 9_000, N_ROWS), "min"),
        n=lambda _, t: (t.b.dt.normalize() - t.a.dt.normalize()).dt.days,
    ),
    "late = (b - a) / days(1) if b > a else 0": table_of(
        a=a_day,
        b=lambda r, t: t.a + pd.to_timedelta(r.integers(-20, 40, N_ROWS), "D"),
        late=lambda _, t: (t.b - t.a).dt.days.clip(lower=0),
    ),
    "y = year(a)": table_of(a=a_day, y=lambda _, t: t.a.dt.year),
    "w = false if weekday(a) < 6 else true": table_of(
        a=a_day, w=lambda _, t: t.a.dt.day_of_week > 4
    ),
    'size = "S" if a < 100 else "M" if a < 250 else "L"': table_of(
        a=an_amount,
        size=lambda _, t: pd.cut(t.a, [0, 100, 250, np.inf], labels=list("SML")).astype(str),
    ),
    "a < b": table_of(a=a_day, b=later),
    "used <= limit": table_of(
        limit=an_amount, used=lambda r, t: np.minimum(t.limit, amounts(r, 4.5))
    ),
    "determines(`post code`, city)": table_of(
        **{"post code": a_postcode}, city=lambda _, t: "c" + (t["post code"] % 17).astype(str)
    ),
    "limits(age, drugs)": table_of(
        age=lambda r, _: r.integers(18, 80, N_ROWS),
        drugs=lambda r, t: pd.Series(a_status(r, t)).where(t.age < 60),
    ),
    "limits(zip, precinct)": table_of(
        zip=lambda r, _: 10_000 + 7 * r.integers(0, 50, N_ROWS),
        precinct=lambda r, t: (t.zip * 13 + 5 * (r.random(N_ROWS) < 0.3)) % 23,
    ),
    "count(a, b, c) == 1": table_of(
        a=lambda r, _: r.random(N_ROWS) < 0.3,
        b=lambda r, t: ~t.a & (r.random(N_ROWS) < 0.5),
        c=lambda _, t: ~t.a & ~t.b,
    ),
    "count(a, b) <= 1": table_of(
        a=lambda r, _: r.choice(["Y", "N"], N_ROWS),
        b=lambda r, t: np.where((t.a == "N") & (r.random(N_ROWS) < 0.5), "Y", "N"),
    ),
    "limits(a, b)": table_of(
        a=lambda r, _: pd.Series(amounts(r)).mask(r.random(N_ROWS) < 0.3),
        b=lambda r, t: pd.Series(a_status(r, t)).mask(t.a.isna()),
    ),
    "limits(closed, status)": table_of(
        status=a_status, closed=lambda r, t: pd.Series(days(r)).mask(t.status == "open")
    ),
}
SUM = RELATIONS["c = a + b"]


def sorted_sum(text):
    return sorted(text.replace(" - ", " + -").replace(" = ", " + ").split(" + "))


@pytest.mark.parametrize("dirty_rows", [0, 10])
@pytest.mark.parametrize("relation", RELATIONS)
def test_a_relation_is_found_in_spite_of_a_few_dirty_rows(relation, dirty_rows):
    table = RELATIONS[relation].copy()
    last = table.columns[-1]
    table.loc[: dirty_rows - 1, last] = table[last].to_numpy()[100 : 100 + dirty_rows]
    if dirty_rows and relation.startswith("determines"):  # which has no room for exceptions
        relation = relation.replace("determines", "limits")
    assert sorted_sum(relation) in map(sorted_sum, found(table))


def test_a_limit_that_follows_from_two_others_is_not_listed():
    table = RELATIONS["determines(`post code`, city)"].assign(state=lambda t: t.city.str[-1])
    assert sorted(found(table)) == ["determines(`post code`, city)", "determines(city, state)"]


@pytest.mark.parametrize("n_rows", [20, 150, 1_500])
def test_chance_makes_no_relation(n_rows):
    random = np.random.default_rng(n_rows)
    makers = [
        lambda: random.lognormal(random.normal(), 1, n_rows).round(1),
        lambda: random.integers(0, random.integers(2, 400), n_rows),
        lambda: random.random(n_rows) < 0.02,
        lambda: pd.Series(random.integers(0, 300, n_rows)).astype(str),
        lambda: pd.Series(random.normal(size=n_rows)).mask(random.random(n_rows) < 0.97),
    ]
    assert found(pd.DataFrame({f"x{n}": makers[n % 5]() for n in range(30)})) == []


def test_ratings_that_rise_together_are_in_no_order():
    random = np.random.default_rng(0)
    mood = random.normal(size=(200, 1))
    ratings = (3 + mood + random.normal(np.arange(12) / 6 - 1, 0.5, (200, 12))).round().clip(1, 5)
    assert found(pd.DataFrame(ratings).add_prefix("q")) == []


def test_the_thin_tail_of_a_spread_is_no_order():
    table = table_of(a=an_amount, b=lambda r, t: t.a * r.lognormal(0.72, 0.3, N_ROWS))
    assert 0 < (table.a > table.b).mean() < 0.015
    assert found(table) == []


@pytest.mark.parametrize("target", ["a", "c"])
def test_none_involves_the_target(target):
    assert not any(target in text for text in found(SUM, target))


def test_what_a_person_s_own_rows_repeat_is_no_relation():
    people = table_of(pay=an_amount, home=a_status)[:200].assign(who=range(200))
    visits = people.loc[people.index.repeat(6)].reset_index(drop=True)
    visits["fee"] = np.random.default_rng(0).random(len(visits))
    assert found(visits, key="who") == found(visits.drop(columns="who")) == []
    desks = visits.assign(desk=visits.who * 7 % 200).drop(columns="pay")
    assert "determines(desk, home)" in found(desks.drop(columns="who"))
    assert found(desks, key="who") == []


def test_a_label_that_few_people_have_is_never_quoted():
    table = table_of(a=an_amount)
    table["size"] = np.where(table.a < 150, "small", "large")
    table.loc[table.a.nlargest(3).index, "size"] = "CANARY"
    assert found(table) == ['size = "small" if a < 150 else "large"']


@pytest.mark.parametrize("entry", ["c", "c = a + b", "a = c - b"])
def test_one_can_be_turned_off(entry):
    assert found(SUM, ignored=[entry]) == []


def test_turning_off_a_column_that_is_not_there_is_an_error():
    with pytest.raises(InputError, match="`ignore_relations` names the column 'cc'"):
        found(SUM, ignored=["cc = a + b"])


def test_a_rule_is_not_found_again():
    assert found(SUM, rules=["c = a + b"]) == []
    assert found(RELATIONS["a < b"], rules=["a <= b"]) == []
