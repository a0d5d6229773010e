"""Releases of the Adult census table, where FAIRRELEASE_DATA has it."""

from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from one_gate import judge_by
from ruamel.yaml import YAML
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

import fairrelease
from fairrelease.decaf.metrics.features import Features

EXAMPLE = YAML(typ="safe").load((files("fairrelease.deployments") / "adult.yaml").read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("adult")


@pytest.fixture
def run(real_data, release, write_config_in, folder):
    """In one workspace, so that the model is trained once, whichever test runs first."""
    local = EXAMPLE | {"source": EXAMPLE["source"] | {"uri": str(real_data / "adult/adult.data")}}
    return lambda **settings: release(
        write_config_in(folder, **local | settings), allow_changes=True
    )


def test_the_paper_s_cut_for_dp_is_blocked_as_useless(run, folder, monkeypatch):
    monkeypatch.setattr("fairrelease.pipeline.sequence.may_be_advised", lambda *_: False)
    judge_by(monkeypatch)
    before = {*folder.glob("releases/**/*")}
    result = run(definitions=["dp"], method="cut", rows=5_000)
    assert result.status == "blocked"
    assert "dp: utility" in result.message
    assert {*folder.glob("releases/**/*")} == before


def test_the_example_config_gives_fair_and_useful_tables(run, real_data, folder):
    result = run()
    assert result.status == "published", result.message
    names = EXAMPLE["source"]["names"]
    test = pd.read_csv(
        real_data / "adult/adult.test", names=names, skiprows=1, skipinitialspace=True
    )
    # FTU leaves the gap that proxies carry, and CF the part that the explanatory columns explain.
    for definition, least_auroc, (least_gap, most_gap) in [
        ("ftu", 0.9, (0.12, 0.21)),
        ("cf", 0.87, (0.03, 0.11)),
        ("dp", 0.86, (0, 0.04)),
    ]:
        table = fairrelease.read(folder / "releases/adult", definition)
        features = Features(table.drop(columns="income"))
        trees = HistGradientBoostingClassifier(random_state=0).fit(features(table), table.income)
        scores, as_men, as_women = (
            pd.Series(trees.predict_proba(features(test.assign(sex=sex)))[:, 1])
            for sex in [test.sex, "Male", "Female"]
        )
        assert roc_auc_score(test.income == ">50K.", scores) >= least_auroc
        assert least_gap <= np.ptp((scores > 0.5).groupby(test.sex).mean()) <= most_gap
        assert abs((as_men > 0.5).mean() - (as_women > 0.5).mean()) < 0.05
