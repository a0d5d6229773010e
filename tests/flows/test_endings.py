"""What an engineer sees of a deployment's nights: its links, verdicts, logs and notifications."""

import re
from contextlib import suppress

import pandas as pd
import pytest
from playwright.sync_api import expect
from prefect import get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.filters import FlowRunFilter
from prefect.deployments import run_deployment
from prefect.exceptions import FailedRun
from prefect.flow_engine import run_flow
from prefect.logging.loggers import flow_run_logger
from prefect.states import Pending
from servers import eventually
from webhooks import webhook

from fairrelease.decaf.errors import InputError
from fairrelease.flows import release as flows

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("one_gate")]


@pytest.fixture(scope="module")
def client(prefect_server):
    with get_client(sync_client=True) as client:
        client.create_work_pool(WorkPoolCreate(name="nightly", type="process"))
        yield client


@pytest.fixture
def told(client):
    """What arrives at the block custom-webhook/owner."""
    with webhook("owner", {"a": "{{body}}"}) as received:
        yield received


def night(client, deployment, **parameters):
    """Run a deployment here, as a worker's engine does. Return the run and its verdict."""
    run = run_deployment(f"release/{deployment}", parameters=parameters, timeout=0)
    client.set_flow_run_state(run.id, Pending())
    run = client.read_flow_run(run.id)
    with suppress(FailedRun, InputError):
        run_flow(flows.release, flow_run=run, error_logger=flow_run_logger(run))
    shown = client.read_artifacts(flow_run_filter=FlowRunFilter(id={"any_": [run.id]}))
    (verdict,) = (artifact.data for artifact in shown if artifact.type == "markdown")
    return client.read_flow_run(run.id), verdict


def test_nights_after_a_rollback_to_a_release_that_no_longer_passes(
    client, cli, release, write_tiny_config, told, tmp_path, caplog, browser_page
):
    config = write_tiny_config(name="nightly", refresh="needed", notify="custom-webhook/owner")
    source, dataset = tmp_path / "tiny.csv", tmp_path / "releases/nightly"
    _, printed, _ = cli("deploy", config, "--pool", "nightly")
    table = pd.read_csv(source)
    assert release(config, "one").status == "published"

    table[:-20].to_csv(source, index=False)
    valid, verdict = night(client, "nightly")
    assert (valid.state.name, valid.state.message[:11]) == ("Still valid", "Release one")
    assert re.search("published nothing.*All that follows is of release one.*passed", verdict, re.S)

    table["approved"] = table.approved.map({"yes": "no", "no": "yes"})
    table.to_csv(source, index=False)
    assert release(config, "two", force=True, allow_changes=True).status == "published"
    assert cli("rollback", dataset, "--to", "one")[0] == 0
    unchanged, rolled_back = night(client, "nightly")
    assert re.search("Release two .* was rolled back; latest stays one", rolled_back)
    assert ("passed" in rolled_back, "releases/two" in rolled_back) == (False, False)

    table[:600].to_csv(source, index=False)
    blocked, advice = night(client, "nightly")
    for text in [blocked.state.message, advice]:
        assert "run once with `allow_changes`" in text
    logged = [record.getMessage() for record in caplog.records if "prefect" in record.name]
    assert "--allow-changes" not in "".join([blocked.state.message, advice, *logged])

    source.unlink()
    failed, cause = night(client, "nightly")
    assert re.search("# Failed.*tiny.csv", cause, re.S)
    assert "unexpected exception" not in caplog.text

    flagged = {"Unchanged": unchanged, "Blocked": blocked, "Failed": failed}
    for (name, run), verdict in zip(flagged.items(), [rolled_back, advice, cause], strict=True):
        assert run.state.name == name
        assert run.state.message.startswith("Warning: Release one was flagged")
        assert verdict.startswith("**Warning: Release one was flagged")
        assert re.search("Latest, which teams are pulling: .*/releases/one\n", verdict)

    eventually(lambda: len(told) >= len(flagged))
    every_run, bad_runs = re.findall(r"http://\S+", printed)
    with browser_page() as browser:
        for link, runs in [
            (every_run, [valid, *flagged.values()]),
            (bad_runs, [blocked, failed]),
        ]:
            browser.goto(link)
            for text in [f"{len(runs)} Flow runs", *(run.name for run in runs)]:
                expect(browser.locator("body")).to_contain_text(text, timeout=60_000)
    assert sorted(message["a"].split("/")[-1] for message in told) == sorted(
        str(run.id) for run in flagged.values()
    )
    assert all(message["a"].startswith("Warning: Release one") for message in told)


def test_a_run_without_a_config_has_a_verdict(client, cli, write_config, caplog):
    assert cli("deploy", write_config(name="lost"), "--pool", "nightly")[0] == 0
    run, verdict = night(client, "lost", config="absent.yaml")
    assert run.state.name == "Failed"
    assert re.match("# Failed.*absent.yaml", verdict, re.S)
    logged = [record for record in caplog.records if record.name == "prefect.flow_runs"]
    assert "absent.yaml" in logged[-1].getMessage()


def test_deploy_says_which_runs_spend_epsilon(client, cli, write_config):
    for every_days, refresh, said in [
        ({}, "always", "Each changed source spends an epsilon of 2. Runs are blocked"),
        ({"every_days": 30}, "needed", "every 30 days, .* pays to test .* needed. Runs in between"),
    ]:
        config = write_config(name="paid", privacy={"epsilon": 2} | every_days, refresh=refresh)
        assert re.search(said, cli("deploy", config, "--pool", "nightly")[1])
