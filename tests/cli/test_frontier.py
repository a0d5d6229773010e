"""`fairrelease frontier`, and a release at the point that was chosen."""

import json

import pandas as pd
import pytest

from fairrelease.catalog.releases import Releases
from fairrelease.decaf.simulation import LENDING_GRAPH
from fairrelease.pipeline.outputs import Split
from fairrelease.storage.workspace import Workspace

QUICK = {"objective": "likelihood", "graph": {"edges": [*map(list, LENDING_GRAPH)]}}


@pytest.mark.slow
def test_a_point_is_chosen_without_the_held_out_rows_and_then_released(
    cli, write_config, release, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    read, splits = [], []
    with pytest.MonkeyPatch.context() as patch:
        get, made = Workspace.get, Split.__init__
        patch.setattr(Workspace, "get", lambda own, ref: read.append(ref) or get(own, ref))
        patch.setattr(
            Split, "__init__", lambda own, **all_: splits.append(all_) or made(own, **all_)
        )
        code, output, _ = cli("frontier", write_config(**QUICK), "--tolerance", 0.07, "--json")
    assert (code, splits[0]["train"].table in read, splits[0]["held_out"].table in read) == (
        0,
        True,
        False,
    )
    tight, loose, ftu = json.loads(output)["points"]
    assert tight["gap"]["value"] < 0.05 < loose["gap"]["value"] < 0.1 < ftu["gap"]["value"]
    assert tight["auroc"] < loose["auroc"] < ftu["auroc"]
    assert pd.read_csv("loans-frontier.csv").setting[1] == "tolerance: 0.07"
    assert (tmp_path / "loans-frontier.html").read_text().count("<circle") == 3
    assert json.loads(output)["real"]["gap"]["value"] > ftu["gap"]["value"]

    asked = {"tolerance": 0.07, "monotone": {"income": "Increasing"}, "definitions": ["dp"]}
    result = release(write_config(**QUICK, **asked))
    assert (result.status, result.manifest.split.earlier_attempts) == ("published", 0)
    releases = Releases(tmp_path / "releases/loans")
    assert releases.verify().datasets["dp"].debiasing.reached.gap == pytest.approx(0.06, abs=0.02)
    card = next(tmp_path.glob("releases/**/README.md")).read_text()
    for words in ["aim at a gap of 0.07", "wrong way with income", "It met every constraint"]:
        assert words in card


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--definition", "ftu"], "--definition"),
        (["--definition", "cf"], "needs `explanatory`"),
        (["--tolerance", "8"], "between 0 and 1"),
        (["--out", "chart.png"], "name an .html file"),
        (["--out", "mine.html"], "mine.csv would be overwritten"),
    ],
)
def test_a_mistake_is_named_before_any_work(
    cli, write_config, tmp_path, monkeypatch, options, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.csv").write_text("a,b\n")
    code, _, errors = cli("frontier", write_config(), *options)
    assert (code, message in errors, (tmp_path / ".fairrelease").exists()) == (2, True, False)
