"""With `publish_protected: false`, a release is repaired and audited by columns that it lacks."""

import json

import numpy as np
import pandas as pd
import pytest
from applicants import applicants, auditor_of, failed

PUBLISHED = ["skill", "hours", "approved"]
RULE = 'title != "Mr" or hours > 0'


def workers(n_rows, seed, bias=1):
    """Men work longer, and are approved more often even for the same hours."""
    return applicants(
        n_rows,
        seed,
        lambda t: 2 * t.skill + bias * (t.hours / 8 + (t.sex == "m") - 5.5),
        title=lambda r, t: np.where(t.sex == "m", "Mr", r.choice(["Ms", "Mrs"], len(t))),
        hours=lambda r, t: r.normal(37 + 6 * (t.sex == "m"), 5).round().astype(int),
    )


@pytest.fixture
def write_workers(write_config, tmp_path):
    def write(n_rows=3_000, **settings):
        workers(n_rows, 0).to_csv(tmp_path / "workers.csv", index=False)
        usual = {"source": "workers.csv", "objective": "likelihood", "publish_protected": False}
        return write_config(**usual | settings)

    return write


@pytest.mark.slow
def test_no_file_has_them_and_the_gap_is_still_closed(write_workers, release, tmp_path):
    settings = {"definitions": ["none", "dp"], "rules": [RULE]}
    result = release(write_workers(**settings), "blind")
    assert result.status == "published", result.problems
    manifest, folder = result.manifest, next((tmp_path / "releases").rglob("README.md")).parent
    for file in manifest.data_files:
        assert list(pd.read_parquet(folder / file.path)) == PUBLISHED
        assert b"title" not in (folder / file.path).read_bytes()
    assert manifest.source.withheld == ["sex", "title"]
    assert list(manifest.source.stored_as) == list(manifest.split.histograms) == PUBLISHED
    for name in "README.md", "report.html", "croissant.json":
        assert "as protected: sex and title." in (folder / name).read_text()
    gaps = {name: dataset.audit.gap("dp") for name, dataset in manifest.datasets.items()}
    assert gaps["none"].figure.value > 0.1 > 0.05 > gaps["dp"].figure.value
    assert {group.group for group in gaps["dp"].groups} == {"f", "m"}

    switched = write_workers(**settings | {"definitions": ["none"], "publish_protected": True})
    assert "'sex' is new, 'title' is new" in release(switched).problems[0]
    whole = release(switched, allow_changes=True).read("none")
    assert len(whole.merge(pd.read_parquet(folder / "data/none"), on=PUBLISHED)) < len(whole) / 10


@pytest.mark.slow
def test_a_private_release_lacks_the_columns_that_its_counts_found(write_workers, release):
    types = dict.fromkeys(["sex", "title", "approved"], "text")
    types |= {"skill": "float", "hours": "integer"}
    settings = {"privacy": {"epsilon": 10}, "types": types, "definitions": ["ftu"], "rows": 1_500}
    for seed in 0, 1:
        result = release(write_workers(**settings), seed=seed)
        assert (result.status, list(result.read("ftu"))) == ("published", PUBLISHED)
    assert result.manifest.datasets["ftu"].audit.gap("ftu").figure.value == 0
    assert "audit: swaps" not in {each.step for each in result.manifest.privacy.spending}


def test_a_table_from_another_tool_need_not_have_them():
    auditor = auditor_of(workers(2_500, 0, bias=0), publish_protected=False, rules=[RULE])
    fair = auditor.audit("dp", workers(2_000, 1, bias=0)[PUBLISHED])
    assert not failed(fair.audit)
    assert "as protected: sex and title." in fair.to_html()
    assert "DP" in failed(auditor.audit("dp", workers(2_000, 1)[PUBLISHED]).audit)
    assert "copies" in failed(auditor.audit("none", workers(2_500, 0, bias=0)[PUBLISHED]).audit)


def test_check_says_what_is_left_out(write_workers, cli):
    assert json.loads(cli("check", write_workers(), "--json")[1])["withheld"] == ["sex", "title"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"subsets": ["skill", "sex"]}, "`subsets` names 'sex', which `publish_protected"),
        ({"subsets": ["skill", "title"]}, "`subsets` names 'title', which `publish_protected"),
        ({"keep": ["title"]}, "every column that a model could learn from"),
    ],
)
def test_teams_must_have_the_columns_to_train_on(write_workers, cli, settings, message):
    code, _, errors = cli("check", write_workers(300, **settings))
    assert (code, message in " ".join(errors.split())) == (2, True)
