import json

import numpy as np
import pandas as pd
import pytest

from fairrelease.decaf import InputError
from fairrelease.decaf.schema.encoders import fit_encoders
from fairrelease.decaf.schema.roles import TableSpec
from fairrelease.decaf.schema.schema import Schema


def round_trip(column):
    stored = json.dumps(Schema.fit(column.to_frame("x"), TableSpec()).to_json())
    fitted = Schema.from_json(json.loads(stored)).encoders["x"]
    return fitted.decode(fitted.encode(column), np.random.default_rng(0).random(len(column)))


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(["b", "NA", None, "00501"]),
        pd.Series([True, False, True]),
        pd.Series([True, None, False], dtype="boolean"),
        pd.Series([3, -1, 7], dtype="int8"),
        pd.Series([2**53 + 1, None, 2**53 + 3], dtype="Int64"),
        pd.Series([0.5, np.nan, 2.25], dtype="float32"),
        pd.Series([np.nan, np.nan]),
        pd.Series([4, 4, 4]),
        pd.Series(["low", "high"], dtype=pd.CategoricalDtype(["low", "mid", "high"], ordered=True)),
        pd.Series([10, 20, None], dtype="category"),
    ],
    ids=lambda column: str(column.dtype),
)
def test_few_values_come_back_exactly(column):
    pd.testing.assert_series_equal(round_trip(column), column, check_names=False)


def test_many_numbers_keep_their_spike_range_and_precision_but_are_not_copied():
    random = np.random.default_rng(0)
    prices = pd.Series(random.lognormal(8, 1, 20_000).round(2) * (random.random(20_000) < 0.1))
    made = round_trip(prices)
    assert ((made == 0) == (prices == 0)).all()
    assert made.between(prices.min(), prices.max()).all()
    assert (made == made.round(2)).all()
    assert made.mean() == pytest.approx(prices.mean(), rel=0.03)
    assert made[made > 0].isin(prices).mean() < 0.02


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame({"x": [1.0, np.inf]}), "'x' holds an infinite value"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "Two columns are named 'x'"),
        (pd.DataFrame({"x": map(str, range(5_001))}), "5,001 categories"),
        (pd.DataFrame({"x": pd.to_datetime(["2020-01-01"])}), "'x' holds Timestamp values"),
    ],
)
def test_a_column_that_cannot_be_modelled_is_named(table, message):
    with pytest.raises(InputError, match=message):
        fit_encoders(table)
