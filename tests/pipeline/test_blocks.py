"""Whole releases with a planted fault, which publish nothing."""

import re

import pytest
from publishers import publish_table

from fairrelease import FairreleaseError
from fairrelease.catalog.releases import Releases
from fairrelease.decaf import Decaf
from fairrelease.decaf.fairness.repair.target import Repair
from fairrelease.decaf.simulation import LENDING_GRAPH

pytestmark = pytest.mark.slow

QUICK = {"objective": "likelihood", "definitions": ["dp"]}


@pytest.fixture
def run(release, write_config, loans, tmp_path):
    def run(table=loans[["sex", "part_time", "credit_score", "approved"]][:4_000], **settings):
        table.to_csv(tmp_path / "source.csv", index=False)
        return release(write_config(source="source.csv", **QUICK, **settings))

    return run


@pytest.fixture
def blocked(run, tmp_path, loans):
    """Run over an earlier release, make sure that nothing changed, and return the result."""
    releases = Releases(tmp_path / "releases/loans")
    publish_table(releases, "earlier", loans[:5])

    def contents():
        return {key: releases.store.read(key) for key in releases.store.listing("")}

    def blocked(**settings):
        before, result = contents(), run(**settings, changes={"allow_schema": True})
        assert result.status == "blocked", result.message
        assert contents() == before
        (report,) = (tmp_path / ".fairrelease").rglob("report.html")
        assert "What to try next" in report.read_text()
        assert "&lt;code" not in report.read_text()
        return result

    return blocked


def test_a_graph_that_hides_a_proxy_from_the_cut(blocked, loans):
    edges = [[a, b] for a, b in LENDING_GRAPH if a != "sex" or b == "approved"]
    result = blocked(table=loans[:4_000], method="cut", graph={"edges": edges}, gates={"dp": 0.05})
    assert re.search(r"DP gap 0\.\d+ is over the threshold 0\.05", result.message)
    assert any("`method: repair`" in step for step in result.to_dict()["next_steps"])


def test_debiasing_that_does_nothing(blocked, monkeypatch):
    monkeypatch.setattr(Repair, "draw", lambda self, codes, table, random: table.approved)
    result = blocked()
    assert re.match(r"dp: FTU gap .*; dp: DP gap ", result.message)
    assert result.advised_config is None  # only a gate as wide as the bias would pass


def test_shuffled_labels(blocked, monkeypatch, loans):
    def shuffled(self, codes, table, random):
        return table.approved.sample(frac=1, random_state=0, ignore_index=True)

    monkeypatch.setattr(Repair, "draw", shuffled)
    result = blocked(table=loans[:4_000])
    assert ("dp: utility" in result.message, result.advised_config) == (True, None)
    assert result.to_dict()["next_steps"][0].startswith("No config is advised")


def test_an_error_in_the_audit_is_a_failure_and_keeps_its_text_private(
    run, monkeypatch, caplog, tmp_path
):
    monkeypatch.setattr("fairrelease.pipeline.stages.audit_table", lambda *_: float("CANARY"))
    with pytest.raises(FairreleaseError, match="The audit stage failed: ValueError") as raised:
        run()
    assert type(raised.value) is FairreleaseError
    assert "CANARY" not in str(raised.value) + caplog.text
    assert not Releases(tmp_path / "releases/loans").ids()


def test_a_failed_expectation_blocks_before_training(blocked, monkeypatch, loans):
    monkeypatch.delattr(Decaf, "train")
    assert "expected at least 100 rows" in blocked(table=loans[:60]).message
