"""One-hot flags are one attribute, however they are written and however rare one of them is."""

import json

import numpy as np
import pandas as pd
import pytest
from applicants import applicants

from fairrelease.decaf.fairness.attributes import find_attributes

FLAGS = ["native", "black", "asian", "white"]


def flags(n_rows=2_000, n_native=3):
    race = np.random.default_rng(5).choice(FLAGS[1:], n_rows, p=[0.3, 0.2, 0.5]).astype(object)
    race[:n_native] = "native"
    return pd.DataFrame({name: race == name for name in FLAGS})


@pytest.mark.parametrize("words", [(False, True), (0, 1), (0.0, 1.0), ("no", "yes")])
def test_a_very_rare_flag_joins_its_set(words):
    table = flags().map(words.__getitem__)
    (attribute,) = find_attributes(table, FLAGS, {}, {})
    assert attribute.protected == FLAGS
    assert set(attribute.groups(table)) == set(FLAGS)
    assert find_attributes(table, ["black"], {}, {})[0].spelt_by == ["native", "asian", "white"]


def test_a_declared_flag_stays_in_its_set_once_it_is_concealed():
    (attribute,) = find_attributes(flags(n_native=0), FLAGS, {}, dict.fromkeys(FLAGS, FLAGS))
    assert attribute.protected == FLAGS


def test_a_whole_set_is_found_through_noise():
    table = flags(n_native=0)[FLAGS[1:]]
    noisy = table ^ (np.random.default_rng(0).random(table.shape) < 0.03)
    assert find_attributes(noisy, ["black"], {}, {})[0].spelt_by == ["asian", "white"]


def test_flags_that_are_only_seldom_raised_together_stay_apart():
    random = np.random.default_rng(0)
    female = random.random(2_000) < 0.5
    veteran = random.random(2_000) < np.where(female, 0.02, 0.2)
    table = pd.DataFrame({"female": female, "veteran": veteran, "twin": np.arange(2_000) == 0})
    assert find_attributes(table, ["female"], {}, {})[0].columns == ["female"]


def test_check_names_the_groups_by_their_flags(write_config, cli, tmp_path):
    applicants(2_000, 0).join(flags(n_native=12) * 1).to_csv(tmp_path / "flags.csv", index=False)
    found = json.loads(cli("check", write_config(source="flags.csv", protected=FLAGS), "--json")[1])
    assert found["problems"] == []
    assert {group["group"] for group in found["groups"]} == set(FLAGS)
    assert list(found["proxies"]) == [" / ".join(FLAGS)]
