"""The config that a blocked run advises, and the release that it then gives."""

import json
from pathlib import Path

import numpy as np
import pytest
from ruamel.yaml import YAML

from fairrelease.auditing.amendments import Amendment
from fairrelease.catalog.manifest import PUBLIC_MANIFEST
from fairrelease.decaf.simulation import LENDING_GRAPH, lending
from fairrelease.pipeline import advice

QUICK = {"definitions": ["dp"], "objective": "likelihood"}


@pytest.fixture
def few_rows(write_config, loans, tmp_path):
    loans[:600].to_csv(tmp_path / "few.csv", index=False)
    own = {"source": "few.csv", "graph": {"edges": [*map(list, LENDING_GRAPH)]}}
    return lambda **settings: write_config(**QUICK | own | {"gates": {"detection": 0.9}} | settings)


def test_a_source_that_is_too_small_is_advised_gates_that_publish(
    few_rows, release, cli, tmp_path, monkeypatch
):
    monkeypatch.setattr("fairrelease.cli.run.server_url", lambda: None)
    checked = json.loads(cli("check", few_rows(), "--json")[1])["advised_gates"]
    search = advice._search

    def without_strangers(run, prepared, *arguments):
        unreadable = prepared.split.replace(held_out=None)
        return search(run, prepared.replace(split=unreadable), *arguments)

    monkeypatch.setattr(advice, "_search", without_strangers)
    code, output, _ = cli("run", few_rows())
    advised = YAML(typ="safe").load(output.split("Advised config:")[1].split("Report:")[0])
    assert (code, advised["gates"]["detection"]) == (3, 0.9)
    assert advised["gates"]["dp"] == pytest.approx(checked["dp"], abs=0.011)
    assert f"dp: {advised['gates']['dp']}" in next(tmp_path.rglob("report.html")).read_text()
    assert json.loads(next(tmp_path.rglob(PUBLIC_MANIFEST)).read_text())["advice"] is None

    result = release(few_rows(**advised))
    assert (result.status, result.manifest.split.earlier_attempts) == ("published", 1)
    assert result.advised_config is result.to_dict()["advised_config"] is None


@pytest.mark.slow
def test_an_error_in_a_trial_leaves_the_block_and_keeps_its_text_private(
    few_rows, release, monkeypatch, caplog
):
    monkeypatch.setattr(advice, "rehearse", lambda *_: float("CANARY"))
    result = release(few_rows())
    assert (result.status, result.advised_config) == ("blocked", None)
    assert ("could be tried: ValueError" in caplog.text, "CANARY" in caplog.text) == (True, False)
    assert Path(result.report).exists()


@pytest.mark.slow
def test_where_parity_costs_too_much_a_tolerance_is_advised_and_publishes(
    write_config, release, tmp_path
):
    table = lending(6_000, seed=0)[["sex", "amount", "credit_score", "education"]]
    table["credit_score"] -= 60 * (table.sex == "female")  # most of the signal is a proxy
    table["approved"] = np.where(table.credit_score + table.index % 250 > 740, "yes", "no")
    table.to_csv(tmp_path / "costly.csv", index=False)
    settings = QUICK | {"source": "costly.csv", "gates": {"dp": 0.05, "utility": 0.4}}
    blocked = release(write_config(**settings))
    advised = blocked.to_dict()["advised_config"]
    assert ("dp: utility" in blocked.message, advised["gates"]["utility"]) == (True, 0.4)
    assert 0.05 < advised["tolerance"] < advised["gates"]["dp"] <= 0.2
    assert release(write_config(**settings | advised)).status == "published"


@pytest.mark.slow
def test_without_advice_it_says_which_change_was_tried_last(few_rows, release, monkeypatch):
    def candidates(config, prepared, trials):
        audited = {name: audit.findings for name, audit in trials.audits.items()}
        yield Amendment().setting(rows=900), audited
        yield Amendment().setting(tolerance=0.11), audited

    monkeypatch.setattr(advice, "_candidates", candidates)
    step = release(few_rows()).to_dict()["next_steps"][0]
    assert 'The last trial, with {"tolerance": 0.11}, gave dp: ' in step
