"""`fairrelease.release`, and the stages without Prefect."""

import datetime as dt
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from one_gate import judge_by

import fairrelease
from fairrelease.config import config_from
from fairrelease.errors import BlockedError, TransientError
from fairrelease.pipeline.local import LocalStages
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.stage import stage

ROLES = {"name": "loans", "protected": "sex", "target": "approved", "favourable": "yes"}


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    quick = {"definitions": ("none",), "objective": "likelihood", "gates": {"utility": 0.5}}
    return ROLES | quick | {"destination": Path("releases")}


@pytest.fixture
def frame(loans):
    return loans[["sex", "credit_score", "education", "approved"]][:1_500]


@pytest.mark.slow
def test_a_frame_is_released_as_its_file_would_be(settings, frame, tmp_path, cli):
    before = frame.copy()
    result = fairrelease.release(settings, frame)
    assert (result.status, result.verdict, result.passed) == ("published", "passed", True)
    assert result.location == str(tmp_path / "releases/loans/releases" / result.release_id)
    assert Path(result.report).is_file()
    assert result.read("none").equals(fairrelease.read("releases/loans", "none"))
    utility = result.figures.set_index("gate").loc["utility"]
    assert utility["threshold"] == 0.5 < utility["value"] < utility["high"]
    assert result.report in repr(result)
    assert frame.equals(before)
    assert cli("reproduce", result.dataset)[0] == 0

    frame.to_parquet("loans.parquet")
    again = fairrelease.release(settings, "loans.parquet")
    assert (again.status, again.location) == ("unchanged", result.location)


@pytest.mark.slow
def test_a_block_is_a_result_whose_text_stays_text_in_a_notebook(settings, frame):
    renamed = frame.assign(**{"<b>email": [f"{n}@x.test" for n in frame.index]})
    result = fairrelease.release(settings | {"gates": {"utility": 2}}, renamed)
    assert (result.status, result.passed, result.location) == ("blocked", False, None)
    assert "loans: blocked" in (page := result._repr_html_())
    assert "&lt;b&gt;email" in page
    assert "<b>email" not in page
    with pytest.raises(BlockedError, match="utility"):
        result.read("none")


@pytest.mark.slow
def test_a_dry_run_changes_nothing_at_the_destination(settings, frame, tmp_path, monkeypatch):
    judge_by(monkeypatch)
    settings |= {"retention": {"releases": 1}}
    fairrelease.release(settings, frame)
    (tmp_path / "releases/loans/latest.json").unlink()  # which a run that is unchanged mends
    before = sorted((tmp_path / "releases").rglob("*"))
    assert fairrelease.release(settings, frame, dry_run=True).status == "unchanged"
    tried = fairrelease.release(settings | {"seed": 1}, frame, dry_run=True)
    assert (tried.status, tried.passed) == ("dry run", True)
    assert sorted((tmp_path / "releases").rglob("*")) == before
    with pytest.raises(fairrelease.InputError, match="dry run"):
        tried.read("none")


@pytest.mark.slow
def test_huge_integers_and_far_dates_with_gaps_are_released(settings, frame):
    at = np.arange(len(frame))
    table = frame.assign(
        account=pd.Series(2**62 + 1 + 2**40 * (at % 300), dtype="Int64").mask(at % 7 == 0),
        ends=[
            [
                dt.datetime(9999, 12, 31, 23, 59, 59, 999_999),
                None,
                dt.datetime(2020, 1, 1 + n % 28),
            ][n % 3]
            for n in at
        ],
    )
    result = fairrelease.release(settings | {"columns": {"account": {"type": "numeric"}}}, table)
    assert result.problems == []
    rows = result.read("none")
    assert 2**62 < rows["account"].min() < rows["account"].max() <= table["account"].max()
    assert set(rows["ends"].dropna().dt.year) == {2020, 9999}


@pytest.mark.parametrize(
    ("config", "source", "message"),
    [
        (["name"], None, "give a file's path, or a dict"),
        ({}, np.zeros((3, 3)), "Expected a pandas DataFrame, not ndarray"),
        ({}, None, "`source` is missing"),
    ],
)
def test_bad_arguments_name_their_cause(settings, config, source, message):
    with pytest.raises(fairrelease.InputError, match=message):
        fairrelease.release(config or settings, source)


def test_a_frame_replaces_the_place_and_keeps_how_cells_are_read(write_config, frame):
    saved = {"uri": "sqlite:///a.db", "query": "SELECT 1", "sha256": "0" * 64, "missing": ["?"]}
    source = config_from(write_config(source=saved), frame).source
    assert (source.query, source.sha256, source.missing) == (None, None, ["?"])


def test_any_collection_is_a_list_in_a_mapping(settings, frame):
    given = settings | {"keep": frame.columns[:2], "protected": {"sex", "education"}}
    config = config_from(given, frame)
    assert (config.keep, config.protected) == (["sex", "credit_score"], ["education", "sex"])


@pytest.mark.parametrize(("error", "n_tries"), [(TransientError, 4), (fairrelease.InputError, 1)])
def test_only_storage_is_tried_again(make_config, monkeypatch, error, n_tries):
    monkeypatch.setattr("time.sleep", lambda _: None)
    tries = []

    @stage("failing")
    def failing(run):
        tries.append(run)
        raise error("No.")

    with pytest.raises(error):
        LocalStages().call(failing, Run(make_config()))
    assert len(tries) == n_tries
