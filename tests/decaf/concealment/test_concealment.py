"""No value that few people have reaches a model, whatever its type."""

import json
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import torch
from holders import PRIVATE
from people import OWN, staff, uneven

from fairrelease.decaf import Decaf, InputError, PrivacyWarning
from fairrelease.decaf.concealment.blurring import blur
from fairrelease.decaf.concealment.concealment import conceal
from fairrelease.decaf.data import ExactSource
from fairrelease.decaf.generator.training import split_by_person
from fairrelease.decaf.schema.constraints import parse_rule
from fairrelease.decaf.schema.encoders import Bins
from fairrelease.decaf.schema.roles import TableSpec
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.decaf.schema.scales import primitive


def concealed(values, people=None, **options):
    table = values if isinstance(values, pd.DataFrame) else pd.DataFrame({"x": values})
    people = np.arange(len(table)) if people is None else np.asarray(people)
    return (
        ExactSource(RealRows(table, people), TableSpec(relations=False, **options))
        .prepare()
        .rows.table
    )


@pytest.mark.parametrize("dtype", ["str", "category", object])
def test_a_rare_category_gives_way_to_a_common_one(dtype):
    table = concealed(pd.Series(["a"] * 20 + ["b"] * 5 + ["c"] * 4 + [None], dtype=dtype))
    assert (set(table.x.dropna()), table.x.isna().sum()) == ({"a", "b"}, 1)
    assert b"\x01\x00\x00\x00c" not in table.to_parquet(compression=None)


def test_one_person_s_many_rows_count_once():
    assert set(concealed(["a"] * 20 + ["b"] * 20, [*range(20), *[99] * 20]).x) == {"a"}


def test_a_column_of_nothing_but_rare_values_is_refused():
    with pytest.raises(InputError, match="Each value of column 'x' belongs to fewer than 5"):
        concealed(list("abcdefgh"))


SPELLINGS = {
    "cents": lambda n: n / 100,
    "whole": lambda n: n,
    "negative": lambda n: -n,
    "unsigned": lambda n: n.astype("uint64") + np.uint64(2**63),
    "gappy": lambda n: n.astype("Int64").mask(n % 3 == 0),
    "beside zeros": lambda n: n * (n % 4 == 0),
    "decimal": lambda n: n.map(lambda cents: Decimal(cents).scaleb(-2)),
    "instant": lambda n: pd.to_datetime(n, unit="s", utc=True),
    "duration": lambda n: pd.to_timedelta(n, unit="s"),
}


@pytest.mark.parametrize("rows_each", [1, 12, uneven(400)], ids=["one", "twelve", "uneven"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_nobody_s_own_number_is_left_and_the_shape_is(spelling, rows_each):
    table = staff(400, rows_each)
    real = SPELLINGS[spelling](table.account * 11 + table.who)
    made = concealed(real, table.who).x
    assert made.dtype == real.dtype
    assert made.isna().equals(real.isna())
    real, made = primitive(real.dropna()), primitive(made.dropna())
    assert set(made) & set(real) <= {0}
    assert real.min() <= made.min() <= made.max() < real.max()
    assert made.rank().corr(real.rank()) > 0.99


def test_neither_an_outlier_nor_a_sentinel_widens_the_range():
    pay = np.random.default_rng(0).uniform(1_000, 2_000, 300).round(2)
    made = concealed([*pay, 10**9, *[-999] * 30, *[10**10] * 30]).x
    assert made[301:].tolist() == [-999] * 30 + [10**10] * 30
    assert made[:301].between(1_000, 2_000).all()


@pytest.mark.parametrize(
    "amounts",
    [
        lambda r: ((r.random(6_000) < 0.05) * r.lognormal(7.5, 1.8, 6_000)).round(2),
        lambda r: -r.lognormal(7.5, 1.8, 300).round(2),
        lambda r: r.lognormal(7.5, 1.8, 6_000).round(-3),
        lambda r: np.append(np.arange(600) % 30, r.integers(100, 150, 8)),
    ],
    ids=["claims", "losses", "in thousands", "eight beyond the shared"],
)
def test_a_heavy_tail_keeps_its_sum_as_far_as_the_bins(amounts):
    kept = []
    for seed in range(15):
        real = pd.Series(amounts(random := np.random.default_rng(seed)), name=f"x{seed}")
        made = blur(real, real.index.to_numpy(), 5)
        assert made.abs().max() < real.abs().max()
        codes = (bins := Bins.fit(made)).encode(made).repeat(10)
        kept.append(bins.decode(codes, random.random(len(codes))).mean() / real.mean())
    assert np.median(kept) == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("n_outliers", [1, 4])
def test_outliers_cannot_be_read_off_a_heavy_tail_and_do_not_stretch_it_far(n_outliers):
    claims = np.random.default_rng(0).lognormal(7.5, 1.8, 300).round(2)
    made, with_larger = (
        concealed([*claims, *size * np.arange(1, n_outliers + 1)]).x for size in (1e7, 1e9)
    )
    assert made.equals(with_larger)
    assert made.max() < 2 * claims.max()


def test_common_numbers_stay_exact_and_a_rare_code_joins_its_neighbour():
    real = [0] * 900 + [7_688] * 50 + [15_024] * 50 + [7_001, 15_831, 15_831]
    assert concealed(real).x.tolist() == [*real[:1_000], 7_688, 15_024, 15_024]


def test_crowded_numbers_do_not_pile_up_on_those_that_happen_to_be_common():
    real = pd.Series(np.random.default_rng(0).integers(0, 500, 2_000))
    assert concealed(real).x.nunique() > 0.9 * real.nunique()


@pytest.mark.parametrize(("n_filled", "n_left"), [(20, 20), (14, 0)])
def test_a_column_that_few_people_fill_keeps_none_of_their_figures(n_filled, n_left):
    real = staff(200).salary.where(lambda pay: pay.index < n_filled)
    made = concealed(real).x
    assert (made.count(), made.dropna().isin(real).any()) == (n_left, False)


def test_two_columns_that_the_same_few_fill_are_not_equivalent():
    real = staff(2_000)[["salary", "home_lat"]].where(lambda rows: rows.salary > 70_000)
    made = concealed(real)
    assert made.count().equals(real.count())
    assert not made.salary.dropna().isin(real.salary).any()


def test_a_rare_combination_of_common_values_is_not_kept_together():
    real = pd.DataFrame({"a": [*"x" * 20, *"y" * 20, "x"], "b": [*"p" * 20, *"q" * 20, "q"]})
    assert set(concealed(real, rules=["together(a, b)"]).sum(axis=1)) == {"xp", "yq"}


def test_an_end_keeps_its_distance_from_a_blurred_start():
    start = staff(600).birth_date
    real = pd.DataFrame({"start": start, "end": start + pd.to_timedelta(start.index % 3 + 1, "D")})
    made = concealed(real, rules=["start < end"])
    assert (made.start != real.start).mean() > 0.9
    assert (made.end - made.start == real.end - real.start).mean() > 0.97


def fitted(table, **options):
    return Decaf(objective="likelihood").fit(table, graph=[], **options)


def numbers_in(stored):
    if isinstance(stored, dict | list):
        values = stored.values() if isinstance(stored, dict) else stored
        return {number for value in values for number in numbers_in(value)}
    return {stored}


@pytest.mark.parametrize("rows_each", [6, uneven(300)], ids=["six", "uneven"])
def test_with_an_entity_key_the_library_neither_stores_nor_samples_a_person(rows_each):
    real = staff(300, rows_each).drop(columns="birth_date")
    with pytest.warns(PrivacyWarning):
        files = fitted(real, entity_key="who").to_files()
    stored, made = json.loads(files["model.json"]), Decaf.from_files(files).sample(2_000)
    assert made.dtypes.equals(real.dtypes)
    assert made.who.is_unique
    for name in ["name", *real.columns.intersection(OWN)]:
        assert not numbers_in(stored) & set(real[name])
        assert made[name].isin(real[name]).mean() < 0.005
    assert not made.who.isin(real.who).any()


@pytest.mark.filterwarnings("ignore::fairrelease.decaf.PrivacyWarning")
@pytest.mark.parametrize("case", ["households", "two regulars", "surnames"])
def test_nor_does_it_without_a_key(case):
    real, secrets = PRIVATE[case]
    made = fitted(real[["sex", *secrets]]).sample(2_000)
    for name in secrets:
        assert made[name].isin(real[name]).mean() < 0.003


@pytest.mark.parametrize("dtype", ["str", "category", object])
def test_the_library_makes_up_addresses_and_says_so(dtype):
    real = staff(500)[["sex", "hours"]]
    real["contact"] = pd.Series(
        [f"p{n}@x.test" if n % 5 else None for n in real.index], dtype=dtype
    )
    with pytest.warns(PrivacyWarning, match="'contact'.* made-up values"):
        model = fitted(real)
    assert b"x.test" not in model.to_files()["model.json"]
    made = model.sample(1_000).contact
    assert made.dropna().str.endswith("@example.invalid").all()
    assert made.isna().mean() == pytest.approx(0.2, abs=0.05)


@pytest.mark.parametrize(
    ("table", "said"),
    [
        (
            staff(100, 8)[["sex", "grade", "salary", "home_lat"]],
            "repeat per person: rows that share",
        ),
        (staff(200)[["sex", "birth_date"]], "'birth_date' seems to hold dates of birth"),
        (staff(12)[["sex", "salary"]], "Too few people have a value of 'salary'"),
    ],
)
def test_the_library_says_what_it_cannot_protect(table, said):
    with pytest.warns(PrivacyWarning, match=said):
        fitted(table)


def test_an_ordinary_table_gets_no_warning(loans):
    with warnings.catch_warnings(action="error", category=PrivacyWarning):
        assert fitted(loans[:500]).sample(5).shape == (5, loans.shape[1])


@pytest.mark.parametrize(
    ("key", "message"),
    [("woh", "did you mean 'who'"), ("sex", "has 2 people"), (pd.Series([1]), "for every row")],
)
def test_a_key_that_cannot_count_people_is_refused(key, message):
    with pytest.raises(InputError, match=message):
        fitted(staff(50), entity_key=key)


def test_validation_rows_are_other_people_s():
    people = staff(500, uneven(500)).who.to_numpy()
    validation, training = split_by_person(people, torch.Generator().manual_seed(0))
    assert sorted([*validation, *training]) == list(range(len(people)))
    assert len(set(people[validation])) == 100
    assert not set(people[validation]) & set(people[training])


def test_training_learns_whose_the_rows_are(monkeypatch):
    told = []

    def split(people, random):
        told.append(people)
        return split_by_person(people, random)

    monkeypatch.setattr("fairrelease.decaf.generator.training.split_by_person", split)
    fitted(staff(40, 3)[["who", "sex"]], entity_key="who")
    assert told[0].tolist() == np.arange(40).repeat(3).tolist()


def test_one_person_s_many_rows_make_no_tail_of_their_own():
    random = np.random.default_rng(0)
    people, wealth = random.integers(1, 900, 4_000), random.lognormal(10, 1, 4_000).round()
    people[:60], wealth[:60] = 0, random.normal(7.7e6, 1e4, 60).round()
    assert blur(pd.Series(wealth, name="wealth"), people, 5).max() < 1.5 * wealth[60:].max()


def test_blurring_takes_no_number_across_a_limit():
    random = np.random.default_rng(0)
    days = random.integers(0, 3_000, 3_000)
    real = pd.DataFrame({"season": (days // 100).astype(str), "day": days})
    rows = conceal(RealRows.of(real), TableSpec(), [["limits(day, season)"]], {})
    limit = parse_rule("limits(day, season)").fit(real)
    assert (rows.day != real.day).mean() > 0.5
    assert not (limit.broken(rows, {}) & ~limit.broken(real, {})).any()
    assert limit.broken(conceal(RealRows.of(real), TableSpec(), [], {}), {}).sum() > 2
