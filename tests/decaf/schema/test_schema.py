"""The same schema out as in."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fairrelease.decaf import Decaf, Fairness, discover
from fairrelease.decaf.schema.scales import Scale, primitive

N = 3_000
random = np.random.default_rng(0)


def arrow(values, kind):
    return pd.Series(pa.array(values, from_pandas=True).cast(kind), dtype=pd.ArrowDtype(kind))


def instants(unit, most):
    return pd.Series(pd.Timestamp("2001-01-01") + pd.to_timedelta(whole(most), unit))


def whole(most):
    return random.integers(0, most, N)


def gappy(column):
    return pd.Series(column).mask(random.random(N) < 0.2)


def objects(column):
    return pd.Series(
        [None if n % 7 == 0 else value for n, value in enumerate(column)], dtype=object
    )


CODES = random.choice(90_000, 200, replace=False)
MONEY = [Decimal(int(cents)).scaleb(-2) for cents in whole(10**7)]
COLUMNS = {
    "price": pd.Series(random.lognormal(5, 1, N).round(2)),
    "ratio": pd.Series(random.random(N)),
    "quarters": pd.Series(whole(40_000) / 4),
    "hundreds": pd.Series(np.where(random.random(N) < 0.004, -1, 500_000 + whole(9_000) * 100)),
    "codes": pd.Series(random.choice(CODES, N)),
    "mostly zero": pd.Series(whole(10**6) * (random.random(N) < 0.1)),
    "outlier": pd.Series([10**12, *whole(10**5)[1:]]),
    "constant": pd.Series(7.5, range(N)),
    "huge": gappy(pd.array(2**60 + 2 * whole(10**6) + 1)),
    "unsigned": pd.Series(random.integers(0, 2**64, N, dtype=np.uint64)),
    "flag": gappy(pd.array(whole(2).astype(bool))),
    "nothing": pd.Series([None] * N),
    "no dates": pd.Series(pd.NaT, range(N), "datetime64[us]"),
    "words": pd.Series(random.choice(["NA", "None", "00501"], N), dtype="string[python]"),
    "money": objects(MONEY),
    "day": objects(instants("D", 9_000).dt.date),
    "minute": gappy(instants("min", 10**7)).dt.as_unit("ns"),
    "local day": instants("D", 9_000).dt.tz_localize("Europe/London"),
    "offset": instants("s", 10**8).dt.tz_localize("+05:30").dt.as_unit("s"),
    "month": instants("D", 90_000).dt.to_period("M").dt.start_time,
    "month end": instants("D", 90_000) + pd.offsets.MonthEnd(0),
    "clock": objects(instants("s", 86_400).dt.time),
    "wait": gappy(pd.to_timedelta(whole(10**5), "min")),
    "arrow integer": arrow(gappy(whole(10**6)), pa.int32()),
    "arrow float": arrow(gappy(random.random(N)), pa.float64()),
    "arrow flag": arrow(objects(whole(2).astype(bool)), pa.bool_()),
    "arrow text": arrow(objects(random.choice(["a", "b"], N)), pa.string()),
    "arrow category": arrow(random.choice(["a", "b"], N), pa.dictionary(pa.int32(), pa.string())),
    "arrow money": arrow(objects(MONEY[::-1]), pa.decimal128(30, 18)),
    "arrow day": arrow(gappy(instants("D", 9_000)), pa.date32()),
    "arrow instant": arrow(instants("s", 10**8), pa.timestamp("ms", "Asia/Tokyo")),
    "arrow clock": arrow(objects(instants("s", 86_400).dt.time), pa.time32("s")),
    "arrow wait": arrow(pd.to_timedelta(whole(10**5), "s"), pa.duration("ms")),
    "arrow nothing": arrow([None] * N, pa.null()),
    0: pd.Series(whole(3)),
}
REAL = pd.DataFrame(COLUMNS)


@pytest.fixture(scope="module")
def model():
    return Decaf.from_files(Decaf(objective="likelihood").fit(REAL, graph=[]).to_files())


@pytest.fixture(scope="module")
def made(model):
    return model.sample(20_000)


@pytest.mark.parametrize("name", COLUMNS)
def test_dtype_nulls_range_and_spread_are_kept(made, name):
    real, column = REAL[name], made[name]
    assert column.dtype == real.dtype
    assert column.isna().mean() == pytest.approx(real.isna().mean(), abs=0.02 * real.hasnans)
    assert set(map(type, column.dropna()[:50])) == set(map(type, real.dropna()[:50]))
    real, column = primitive(real.dropna()), primitive(column.dropna())
    if real.nunique() < 10:
        assert set(column) == set(real)
        return
    assert real.min() <= column.min() <= column.max() <= real.max()
    for quartile in real.astype(float).quantile([0.25, 0.5, 0.75]):
        assert (column <= quartile).mean() == pytest.approx((real <= quartile).mean(), abs=0.03)


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_survives_being_made_plain(name):
    if scale := Scale.fit(REAL[name]):
        pd.testing.assert_series_equal(scale.restore(primitive(REAL[name])), REAL[name])
    else:
        assert primitive(REAL[name]).equals(REAL[name])


@pytest.mark.parametrize(
    ("name", "holds"),
    [
        ("price", lambda c: c == c.round(2)),
        ("ratio", lambda c: (c != c.round(8)).mean() > 0.99),
        ("quarters", lambda c: c % 0.25 == 0),
        ("hundreds", lambda c: (c == -1) | ((c % 100 == 0) & (c >= 500_000))),
        ("hundreds", lambda c: (c == -1).any()),
        ("codes", lambda c: c.isin(CODES)),
        ("mostly zero", lambda c: abs((c == 0).mean() - 0.9) < 0.02),
        ("mostly zero", lambda c: c[c > 0].isin(REAL["mostly zero"]).mean() < 0.1),
        ("huge", lambda c: c % 2 == 1),
        ("money", lambda c: [value.as_tuple().exponent == -2 for value in c]),
        ("arrow money", lambda c: [value == round(value, 2) for value in c]),
        ("minute", lambda c: c == c.dt.floor("min")),
        ("local day", lambda c: c == c.dt.normalize()),
        ("month", lambda c: c.dt.is_month_start & (c == c.dt.normalize())),
        ("month end", lambda c: c.dt.is_month_end),
        ("clock", lambda c: [value.microsecond == 0 for value in c]),
        ("wait", lambda c: c == c.dt.floor("min")),
    ],
)
def test_granularity_and_special_values_are_kept(made, name, holds):
    assert np.all(holds(made[name].dropna()))


def test_one_row_has_the_same_dtypes(model):
    assert model.sample(1).dtypes.equals(REAL.dtypes)


def test_a_date_can_be_set(model):
    assert set(model.sample(5, do={"day": "2010-05-06"})["day"]) == {dt.date(2010, 5, 6)}


def test_mixed_offsets_become_one_zone():
    zones = [dt.timezone(dt.timedelta(hours=hours)) for hours in (1, -5)]
    real = pd.Series([dt.datetime(2020, 1, 1, 12, tzinfo=zone) for zone in zones])
    back = Scale.fit(real).restore(primitive(real))
    assert back.tolist() == real.tolist()
    assert {value.utcoffset() for value in back} == {dt.timedelta(0)}


def test_nulls_and_dates_keep_their_dependence(loans):
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(loans.age * 30, "D")
    real = loans[["sex", "approved"]].assign(day=day.mask(loans.sex == "male"), age=loans.age)
    assert discover(real, resamples=0).to_undirected().has_edge("age", "day")
    made = Decaf(objective="likelihood").fit(real).sample(5_000)
    assert (made.day.isna() == (made.sex == "male")).mean() > 0.99
    assert primitive(made.day).astype(float).corr(made.age) > 0.95


def test_weights_undo_the_over_representation_of_a_group(loans):
    weights = np.where(loans.sex == "male", 99, 1)
    model = Decaf(objective="likelihood").fit(loans[["sex", "approved"]], weights=weights)
    assert (model.sample(20_000).sex != "male").mean() == pytest.approx(0.01, abs=0.004)


@pytest.mark.slow
def test_five_thousand_categories():
    real = pd.DataFrame({"shop": np.arange(10_000) % 5_000, "sex": ["f", "m"] * 5_000})
    real = real.astype("str").assign(approved=np.arange(10_000) % 3 == 0)
    model = Decaf(objective="likelihood").fit(real, graph=[("shop", "approved")], rare_below=1)
    fairness = Fairness("ftu", protected=["sex"], target="approved", favourable=True)
    made = model.sample(30_001, fairness=fairness)
    assert (len(made), made.shop.isin(real.shop).all()) == (30_001, True)
    assert made.shop.nunique() > 4_900
