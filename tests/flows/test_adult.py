"""Releases of the Adult census table, where FAIRRELEASE_DATA has it."""

from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

import fairrelease
from fairrelease.decaf.learners import Features
from fairrelease.flows.release import release

pytestmark = pytest.mark.slow

EXAMPLE = YAML(typ="safe").load((files("fairrelease.deployments") / "adult.yaml").read_text())


@pytest.fixture
def run(real_data, prefect_server, write_config):
    local = EXAMPLE | {"source": EXAMPLE["source"] | {"uri": str(real_data / "adult/adult.data")}}
    return lambda **settings: release(str(write_config(**local | settings)), return_state=True)


def test_the_example_config_gives_fair_and_useful_tables(run, real_data, tmp_path):
    state = run()
    assert state.name == "Completed", state.message
    names = EXAMPLE["source"]["names"]
    test = pd.read_csv(
        real_data / "adult/adult.test", names=names, skiprows=1, skipinitialspace=True
    )
    for definition, least_auroc, largest_gap in [
        ("ftu", 0.9, 1),
        ("cf", 0.87, 1),
        ("dp", 0.86, 0.04),
    ]:
        table = fairrelease.read(tmp_path / "releases/adult", definition)
        features = Features(table.drop(columns="income"))
        trees = HistGradientBoostingClassifier(random_state=0).fit(features(table), table.income)
        scores = pd.Series(trees.predict_proba(features(test))[:, 1])
        assert roc_auc_score(test.income == ">50K.", scores) >= least_auroc
        assert np.ptp((scores > 0.5).groupby(test.sex).mean()) <= largest_gap


def test_the_paper_s_cut_for_dp_is_blocked_as_useless(run, tmp_path):
    state = run(definitions=["dp"], method="cut")
    assert state.name == "Blocked"
    assert "dp: utility" in state.message
    assert not (tmp_path / "releases").exists()
