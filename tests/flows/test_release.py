"""Whole releases, against a Prefect server."""

import re
import time

import duckdb
import numpy as np
import pandas as pd
import pytest
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter
from publishers import publish_table

import fairrelease
from fairrelease.core.audit.auditor import Auditor
from fairrelease.core.catalog.folder import FolderStore
from fairrelease.core.catalog.releases import Releases
from fairrelease.core.errors import TransientError
from fairrelease.decaf import Decaf
from fairrelease.decaf.repair import Repair
from fairrelease.decaf.simulation import LENDING_GRAPH
from fairrelease.flows.release import release

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("prefect_server")]

# With 1,600 held-out rows, a gap is known only to about 0.05.
QUICK = {
    "objective": "likelihood",
    "definitions": ["dp"],
    "gates": {"ftu": 0.1, "dp": 0.1, "cf": 0.1},
}


@pytest.fixture
def run(write_config):
    return lambda **settings: release(str(write_config(**QUICK | settings)), return_state=True)


@pytest.fixture
def blocked(run, tmp_path, loans):
    """Run over an earlier release, make sure that nothing changed, and return the reason."""
    releases = Releases(tmp_path / "releases/loans")
    publish_table(releases, "earlier", loans[:5])

    def contents():
        return {key: releases.store.read(key) for key in releases.store.listing("")}

    def blocked(**settings):
        before, state = contents(), run(**settings, changes={"allow_schema": True})
        assert (state.name, state.is_failed()) == ("Blocked", True), state.message
        assert contents() == before
        (report,) = (tmp_path / ".fairrelease").rglob("report.html")
        assert "What to try next" in report.read_text()
        assert "&lt;code" not in report.read_text()
        return state.message

    return blocked


def task_names(state, expected):
    this_run = FlowRunFilter(id={"any_": [state.state_details.flow_run_id]})
    with get_client(sync_client=True) as client:
        for _ in range(100):  # the server records them a little later
            names = {task.name for task in client.read_task_runs(flow_run_filter=this_run)}
            if names == expected:
                break
            time.sleep(0.2)
    return names


def test_a_release_to_s3(run, bucket, loans):
    definitions = ["ftu", "dp", "cf", "none"]
    state = run(
        destination=f"s3://{bucket}/fair",
        workspace=f"s3://{bucket}/private",
        definitions=definitions,
        explanatory=["education", "sector"],
    )
    assert state.name == "Completed", state.message
    manifest = Releases(f"s3://{bucket}/fair/loans").verify()
    assert [d.debiasing.method for d in manifest.datasets.values()] == [*["repair"] * 3, "none"]

    table = fairrelease.read(f"s3://{bucket}/fair/loans", definition="dp")
    assert table.shape == loans.shape
    pd.testing.assert_series_equal(table.dtypes, loans.dtypes)
    assert np.ptp((table.approved == "yes").groupby(table.sex).mean()) < 0.05

    stages = {
        "take-turn",
        "ingest",
        "look-back",
        "validate",
        "split",
        "discover",
        "train",
        "audit-real-data",
        "record",
        "report",
        "publish",
        "show",
    }
    stages |= {f"{stage} {name}" for stage in ["generate", "audit"] for name in definitions}
    assert task_names(state, stages) == stages


def test_a_storage_error_is_retried_and_users_text_stays_text(run, monkeypatch, tmp_path, loans):
    swap, failures = FolderStore.swap, [TransientError("slow down")]

    def flaky(store, key, *contents):
        if key == "latest.json" and failures:
            raise failures.pop()
        return swap(store, key, *contents)

    monkeypatch.setattr(FolderStore, "swap", flaky)
    loans.rename(columns={"sector": "<b>"}).to_csv(tmp_path / "odd.csv", index=False)
    assert run(source="odd.csv", rows=9_000).name == "Completed"
    assert not failures
    (folder,) = (tmp_path / "releases/loans/releases").iterdir()
    assert len(duckdb.read_parquet(f"{folder}/data/dp/*.parquet").df()["<b>"]) == 9_000
    assert "&lt;b&gt;" in (folder / "report.html").read_text()


def test_numbers_declared_categorical_gain_no_new_value(run, tmp_path, loans):
    zips = np.random.default_rng(0).choice(np.arange(10_000, 90_000, 400), len(loans))
    loans.assign(zip=zips).to_parquet(tmp_path / "zips.parquet")
    state = run(source="zips.parquet", columns={"zip": {"type": "categorical"}})
    assert state.name == "Completed", state.message
    made = fairrelease.read(tmp_path / "releases/loans", definition="dp")["zip"]
    assert made.dtype == zips.dtype
    assert set(made) <= set(zips)


def test_a_mistake_found_late_is_logged_without_a_traceback(run, caplog):
    state = run(method="cut", cut={"surrogates": [{"edge": ["approved", "age"]}]})
    assert "no edge approved -> age" in state.message
    assert "no edge approved -> age" in caplog.text
    assert "Traceback" not in caplog.text


def test_a_threshold_that_cannot_be_met(blocked):
    message = blocked(gates=QUICK["gates"] | {"utility": 1.5})
    assert re.match(r"dp: utility 0\.\d+ is under the threshold 1\.5", message)


def test_a_graph_that_hides_a_proxy_from_the_cut(blocked):
    edges = [[a, b] for a, b in LENDING_GRAPH if a != "sex" or b == "approved"]
    message = blocked(method="cut", graph={"edges": edges}, gates={"dp": 0.05})
    assert re.search(r"DP gap 0\.\d+ is over the threshold 0\.05", message)


def test_debiasing_that_does_nothing(blocked, monkeypatch):
    monkeypatch.setattr(Repair, "draw", lambda self, codes, table, random: table.approved)
    assert re.match(r"dp: FTU gap .*; dp: DP gap ", blocked())


def test_shuffled_labels(blocked, monkeypatch):
    def shuffled(self, codes, table, random):
        return table.approved.sample(frac=1, random_state=0, ignore_index=True)

    monkeypatch.setattr(Repair, "draw", shuffled)
    assert "dp: utility" in blocked()


def test_an_error_in_the_audit_blocks_and_keeps_its_text_private(blocked, monkeypatch, caplog):
    monkeypatch.setattr(Auditor, "audit", lambda *_: float("CANARY"))
    message = blocked()
    assert "the audit of dp failed: ValueError" in message
    assert "CANARY" not in message + caplog.text


def test_a_failed_expectation_blocks_before_training(blocked, monkeypatch, tmp_path, loans):
    monkeypatch.delattr(Decaf, "fit")
    loans[:60].to_csv(tmp_path / "short.csv", index=False)
    assert "expected at least 100 rows" in blocked(source="short.csv")


def test_an_unexpected_error_fails_and_keeps_its_text_private(run, monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(Decaf, "fit", lambda *_, **__: float("CANARY"))
    state = run()
    assert state.name == "Failed"
    assert "CANARY" not in state.message + caplog.text
    (kept,) = (tmp_path / ".fairrelease").rglob("errors/*.txt")
    assert "CANARY" in kept.read_text()
