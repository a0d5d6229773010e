import numpy as np
import pandas as pd
import pytest

from fairrelease.ingest.split import is_held_out, split_rows


def test_a_fifth_is_held_out_and_rows_keep_their_side_as_the_table_changes(loans, make_config):
    held_out = pd.Series(is_held_out(loans, make_config()))
    assert held_out.mean() == pytest.approx(0.2, abs=0.02)
    changed = loans.sample(frac=0.5, random_state=0).iloc[:, ::-1].astype({"age": float})
    assert (is_held_out(changed, make_config()) == held_out[changed.index]).all()


def test_equal_rows_fall_on_both_sides_but_one_entity_on_one(loans, make_config):
    alike = loans[["sex", "approved"]]
    assert is_held_out(alike, make_config()).mean() == pytest.approx(0.2, abs=0.02)
    sides = pd.Series(is_held_out(loans, make_config(entity_key="credit_score")))
    assert sides.groupby(loans.credit_score).nunique().max() == 1


@pytest.mark.parametrize("dtype", ["int64", "uint64", "Int64"])
def test_keys_too_long_for_a_float_are_told_apart(loans, make_config, dtype):
    table = loans.assign(who=pd.array(5 * 10**18 + loans.index // 2, dtype))
    assert is_held_out(table, make_config(entity_key="who")).mean() == pytest.approx(0.2, abs=0.02)


BY_ROW = [4, 14, 17, 23, 32, 36, 40, 50, 54, 55, 56]
BY_PERSON = [0, 1, 6, 7, 10, 11, 20, 21, 30, 31, 38, 39, 40, 41, 50, 51]


@pytest.mark.parametrize(("key", "held_out"), [(None, BY_ROW), ("who", BY_PERSON)])
def test_the_same_rows_are_held_out_as_in_every_earlier_release(make_config, key, held_out):
    """Were pandas' hash to change, people who were trained on would judge the next release."""
    table = pd.DataFrame({"sex": ["f", "m"] * 30, "approved": ["yes", "no", "no"] * 20})
    table = table.assign(who=np.arange(60) // 2, pay=np.arange(60) * 1.5)
    sides = split_rows(make_config(entity_key=key), lambda: iter([table[:7], table[7:]]))
    assert (sides.held_out.pay / 1.5).tolist() == held_out
