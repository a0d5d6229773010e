"""Whole releases, against a Prefect server."""

import re
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from noises import seeded_noise
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.exceptions import ParameterTypeError
from prefect.utilities.schema_tools import validate

import fairrelease
from fairrelease.catalog.manifest import MANIFEST, PUBLIC_MANIFEST, Manifest
from fairrelease.catalog.releases import Releases
from fairrelease.config import load_config
from fairrelease.decaf.private import stand_ins
from fairrelease.errors import BlockedError, TransientError
from fairrelease.flows.release import release
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.sequence import Stages, run_release
from fairrelease.storage.store import FolderStore

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("prefect_server", "one_gate")]


@pytest.fixture
def run(write_tiny_config):
    return lambda **settings: release(str(write_tiny_config(**settings)), return_state=True)


def task_states(state, is_complete):
    this_run = FlowRunFilter(id={"any_": [state.state_details.flow_run_id]})
    with get_client(sync_client=True) as client:
        for _ in range(100):  # the server records them a little later
            states = {t.name: t.state_name for t in client.read_task_runs(flow_run_filter=this_run)}
            if is_complete(states):
                break
            time.sleep(0.2)
    return states


def artifacts_of(state):
    this_run = FlowRunFilter(id={"any_": [state.state_details.flow_run_id]})
    with get_client(sync_client=True) as client:
        return "".join(str(a.data) for a in client.read_artifacts(flow_run_filter=this_run))


def test_a_release_to_s3(write_config, bucket, loans, tmp_path):
    source = loans.drop(columns=["age", "income"])[:4_000]
    source.to_csv(tmp_path / "half.csv", index=False)
    definitions = ["ftu", "dp", "cf", "none"]
    config = write_config(
        source="half.csv",
        objective="likelihood",
        destination=f"s3://{bucket}/fair",
        workspace=f"s3://{bucket}/private",
        definitions=definitions,
        explanatory=["education", "sector"],
    )
    state = release(str(config), return_state=True)
    assert state.name == "Completed", state.message
    manifest = Releases(f"s3://{bucket}/fair/loans").verify()
    assert [d.debiasing.method for d in manifest.datasets.values()] == [*["repair"] * 3, "none"]

    table = fairrelease.read(f"s3://{bucket}/fair/loans", definition="dp")
    assert table.shape == source.shape
    pd.testing.assert_series_equal(table.dtypes, source.dtypes)
    assert np.ptp((table.approved == "yes").groupby(table.sex).mean()) < 0.05

    stages = {
        "take-turn",
        "ingest",
        "look-back",
        "validate",
        "prepare",
        "compare",
        "resume",
        "discover",
        "train",
        "calibrate",
        "begin-audit",
        "exact-report",
        "record",
        "report",
        "publish",
        "show",
        "catch-up",
    }
    stages |= {f"{stage} {name}" for stage in ["generate", "audit"] for name in definitions}
    assert set(task_states(state, lambda states: set(states) == stages)) == stages


def test_a_storage_error_is_retried_and_gives_the_bytes_of_a_run_without_prefect(
    write_tiny_config, monkeypatch, tmp_path, caplog
):
    here = Run(load_config(write_tiny_config(rows=900, destination="elsewhere")))
    expected = run_release(here, Stages()).manifest.data_files
    swap, failures = FolderStore.swap, [TransientError("slow down")]

    def flaky(store, key, *contents):
        if key == "latest.json" and failures:
            raise failures.pop()
        return swap(store, key, *contents)

    monkeypatch.setattr(FolderStore, "swap", flaky)
    config = str(write_tiny_config(rows=900))
    assert release(config, return_state=True).name == "Completed"
    assert not failures
    assert Releases(tmp_path / "releases/loans").verify().data_files == expected
    assert len(duckdb.read_parquet(f"{tmp_path}/releases/loans/**/*.parquet").df()) == 900
    (line,) = (
        r for r in caplog.records if "expectations met" in r.message and r.name != "fairrelease"
    )
    assert line.task_run_name == "validate"

    unchanged = release(config, return_state=True)
    assert (unchanged.name, unchanged.is_completed()) == ("Unchanged", True)
    assert unchanged.result() == Releases(tmp_path / "releases/loans").latest_id()
    blocked = release(str(write_tiny_config(rows=900, gates={"utility": 2})), return_state=True)
    assert (blocked.name, blocked.is_failed()) == ("Blocked", True)
    states = task_states(blocked, lambda states: states.get("catch-up") == "Completed")
    assert {name: own for name, own in states.items() if own != "Completed"} == {
        "audit none": "Blocked"
    }


def test_prefect_is_told_no_exact_figure(write_tiny_config, tmp_path, caplog, all_gates):
    table = pd.read_csv(tmp_path / "tiny.csv")
    table.loc[:136, "approved"] = None
    table.loc[200, "credit_score"] = 5_000
    table.to_csv(tmp_path / "tiny.csv", index=False)
    settings = {"rows": 900, "rules": ["credit_score < 4000"], "gates": {"utility": 2}}
    state = release(str(write_tiny_config(**settings)), return_state=True)
    (exact,), (public,) = (
        [Manifest.from_json(path.read_bytes(), name) for path in tmp_path.rglob(name)]
        for name in [MANIFEST, PUBLIC_MANIFEST]
    )
    assert (state.name, state.message) == ("Blocked", "; ".join(public.problems))
    assert re.match(r"none: utility \d\.\d+ is under the threshold 2 ", state.message)
    assert public.is_blurred
    assert "1 source rows break" in exact.notes[0]

    logged = "\n".join(record.message for record in caplog.records if "prefect" in record.name)
    assert "expectations met" in logged
    assert "Blocked('none: utility is not met'" in logged
    for count in [exact.source.rows, exact.split.training_rows, exact.source.rows_without_target]:
        assert not re.search(rf"(?<![\w./-])({count}|{count:,})(?![\w./-])", logged)
    shown = artifacts_of(state)
    assert "are blurred" in shown
    assert "break the rule" not in logged + shown
    assert (exact.advised_config["gates"]["utility"] < 1, public.advice) == (True, None)
    assert "utility" in exact.advice.outcome
    assert exact.advice.outcome not in logged + shown
    assert "…" not in logged + shown + state.message


def test_an_error_reaches_prefect_without_its_counts(run):
    state = run(rules=["credit_score < 0"])
    assert "… of the source's … rows break the rule 'credit_score < 0'" in state.message
    assert "… of the source's … rows break the rule" in artifacts_of(state)
    whole = Path(state.message.rpartition("; see ")[2]).read_text()
    assert whole.startswith("1,500 of the source's 1,500 rows")


def test_a_refusal_reaches_prefect_without_its_counts(run, monkeypatch, tmp_path, caplog):
    def refuse(*_):
        raise BlockedError("only 4321 people are left")

    monkeypatch.setattr("fairrelease.pipeline.real_data.split_rows", refuse)
    state = run()
    assert (state.name, state.message) == ("Blocked", "only … people are left")
    assert "4321 people" not in caplog.text
    assert "only 4321 people" in next(tmp_path.rglob("report.html")).read_text()


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ({"rows": 99}, "99 is less than the minimum of 100"),
        ({"release_id": "../x"}, "'../x' does not match"),
        ({"definitions": ["x"]}, "['x'] is not valid"),  # the form offers only the right ones
    ],
)
def test_the_form_refuses_what_the_config_would(asked, said):
    (error,) = validate({"config": "a.yaml"} | asked, release.parameters.model_dump_for_openapi())
    assert error.message.startswith(said)
    with pytest.raises(ParameterTypeError):
        release.validate_parameters({"config": "a.yaml"} | asked)


def test_a_mistake_found_late_is_logged_without_a_traceback(run, caplog):
    cut = {"surrogates": [{"edge": ["approved", "education"]}]}
    state = run(definitions=["dp"], method="cut", cut=cut, graph=None)
    assert "no edge approved -> education" in state.message
    assert "no edge approved -> education" in caplog.text
    assert "Traceback" not in caplog.text


@pytest.mark.parametrize(
    "faulty",
    ["fairrelease.decaf.Decaf.train", "fairrelease.pipeline.sequence.failed_checks"],
    ids=["in a stage", "between stages"],
)
def test_an_unexpected_error_fails_and_keeps_its_text_private(
    run, monkeypatch, caplog, tmp_path, faulty
):
    monkeypatch.setattr(faulty, lambda *_, **__: float("CANARY"))
    state = run()
    assert state.name == "Failed"
    assert "ValueError in" in (shown := artifacts_of(state))
    assert "CANARY" not in state.message + caplog.text + shown
    (kept,) = (tmp_path / ".fairrelease").rglob("errors/*.txt")
    assert "CANARY" in kept.read_text()


def test_a_private_release_with_its_ledger_on_s3(write_tiny_config, bucket, monkeypatch, all_gates):
    monkeypatch.setattr(stand_ins, "_FEWEST_ROWS", 1_500)
    settings = {"privacy": {"epsilon": 20}, "workspace": f"s3://{bucket}/private"}
    types = {"sex": "text", "credit_score": "integer", "education": "text", "approved": "text"}
    path = write_tiny_config(definitions=["dp"], types=types, **settings)
    with seeded_noise():
        state = release(str(path), return_state=True)
    assert state.name == "Completed", state.message
    tasks = task_states(state, lambda states: states.get("catch-up") == "Completed")
    assert {"prepare", "calibrate", "audit dp", "exact-report"} <= tasks.keys()
    assert Run(load_config(path)).ledger.spent == 20
