import numpy as np
import pandas as pd
import pytest

from fairrelease.core.audit.histograms import Histogram, drift
from fairrelease.core.errors import BlockedError
from fairrelease.core.sources.rare import conceal_rare_values


@pytest.fixture
def conceal(make_config):
    def conceal(values, people=None):
        table = pd.DataFrame({"x": values, "approved": "yes", "who": people})
        config = make_config(entity_key=None if people is None else "who")
        return conceal_rare_values(config, table.drop(columns="who"), table)

    return conceal


@pytest.mark.parametrize("dtype", ["str", "category"])
def test_a_rare_category_gives_way_to_a_common_one(conceal, dtype):
    table, counts = conceal(pd.Series(["a"] * 20 + ["b"] * 5 + ["c"] * 4 + [None], dtype=dtype))
    assert (set(table.x.dropna()), table.x.isna().sum(), counts) == ({"a", "b"}, 1, {"x": 4})
    assert b"\x01\x00\x00\x00c" not in table.to_parquet(compression=None)


def test_extremes_move_in_to_the_fifth_person_s(conceal):
    table, counts = conceal([*range(99), 10**9])
    assert (table.x.min(), table.x.max(), counts) == (4, 95, {"x": 8})


def test_one_person_s_many_rows_count_once(conceal):
    table, _ = conceal(["a"] * 20 + ["b"] * 20, people=[*range(20), *[99] * 20])
    assert set(table.x) == {"a"}


def test_a_column_of_nothing_but_rare_values_is_refused(conceal):
    with pytest.raises(BlockedError, match="each value of column 'x' belongs to fewer than 5"):
        conceal(list("abcdefgh"))


def test_histograms_name_no_small_class_and_measure_drift():
    table = pd.DataFrame({"n": np.arange(100.0), "c": ["a"] * 91 + ["b"] * 9})
    histograms = {name: Histogram.of(column) for name, column in table.items()}
    assert histograms["c"].labels == ["a", "(other)", "(missing)"]
    shares = {name: cells.shares for name, cells in histograms.items()}
    assert drift(histograms, shares, table.assign(n=table.n + 50)) == {"n": 0.5, "c": 0}
