"""Deployments on a real server, with real workers."""

import os
import signal
import sys
from contextlib import ExitStack
from datetime import timedelta
from functools import partialmethod
from importlib.resources import files
from zoneinfo import ZoneInfo

import publishers
import pytest
from prefect import get_client
from prefect.blocks.system import Secret
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.deployments import run_deployment
from prefect.exceptions import PrefectHTTPStatusError
from prefect.states import Cancelling, Late, Scheduled
from prefect.workers.process import ProcessWorker
from servers import eventually, prefect, process
from webhooks import webhook

from fairrelease.catalog.releases import Releases
from fairrelease.config import load_config
from fairrelease.deployments import scheduling
from fairrelease.flows.release import release
from fairrelease.storage.workspace import Workspace
from fairrelease.tasks import remote

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client(prefect_server):
    with get_client(sync_client=True) as client:
        template = ProcessWorker.get_default_base_job_template()
        for name in ["cpu", "gpu", "idle", "fairrelease"]:
            pool = WorkPoolCreate(name=name, type="process", base_job_template=template)
            client.create_work_pool(pool)
        yield client


@pytest.fixture
def notifications(client):
    """What arrives at the block custom-webhook/team."""
    with webhook("team", {"subject": "{{subject}}", "body": "{{body}}"}) as received:
        yield received


def start(name, **parameters):
    return run_deployment(f"release/{name}", parameters=parameters, timeout=0).id


def ending(client, run_id):
    eventually(lambda: client.read_flow_run(run_id).state.is_final(), seconds=300)
    return client.read_flow_run(run_id).state


def wait_until_running(client, run_id):
    eventually(lambda: client.read_flow_run(run_id).state.is_running())


def test_serve_takes_runs_from_a_typed_form_and_tells_of_bad_nights(
    client, cli, write_tiny_config, notifications, tmp_path
):
    schedule = {"cron": "30 2 * * *", "timezone": "Asia/Kolkata"}
    config = write_tiny_config(name="served", schedule=schedule, notify="custom-webhook/team")
    with process(sys.executable, "-m", "fairrelease", "serve", config) as serving:
        title = "fairrelease served: notify when no worker takes a run"
        eventually(lambda: client.read_automations_by_name(title))
        deployment = client.read_deployment_by_name("release/served")
        (due, *_) = eventually(
            lambda: [r for r in client.read_flow_runs() if r.deployment_id == deployment.id]
        )
        assert f"{due.expected_start_time.astimezone(ZoneInfo('Asia/Kolkata')):%H:%M}" == "02:30"
        for wrong in [{"seed": "x"}, {"rows": 0}, {"definitions": ["fair"]}]:
            with pytest.raises(PrefectHTTPStatusError):
                start("served", **wrong)

        with Workspace.of(load_config(config)).turn(pytest.fail):  # keeps the run going
            cancelled = start("served")
            wait_until_running(client, cancelled)
            # A restarted server would have forgotten a lease, and Prefect would end the run.
            running = client.read_flow_run(cancelled).state
            assert running.state_details.deployment_concurrency_lease_id is None
            client.set_flow_run_state(cancelled, Cancelling())
            assert ending(client, cancelled).name == "Cancelled"

        assert ending(client, start("served", seed=7, rows=1_234)).name == "Completed"
        manifest = Releases(tmp_path / "releases/served").verify()
        assert (manifest.config["seed"], manifest.datasets["none"].rows) == (7, 1_234)

        (tmp_path / "tiny.csv").write_text("sex,approved,education,credit_score\nmale,yes,a,1\n")
        assert ending(client, start("served")).name == "Blocked"
        (told,) = eventually(lambda: notifications)
        assert told["subject"] == "fairrelease served: Blocked"
        assert "expected at least 100 rows" in told["body"]

        serving.send_signal(signal.SIGINT)
        serving.wait(60)
    assert client.read_deployment(deployment.id).paused
    assert cli("deploy", config, "--pool", "idle")[0] == 0
    assert not client.read_deployment(deployment.id).paused


def test_training_runs_on_a_pool_of_its_own_with_a_workspace_on_s3(
    client, cli, write_tiny_config, bucket
):
    places = {"destination": f"s3://{bucket}/fair", "workspace": f"s3://{bucket}/private"}
    config = write_tiny_config(name="pooled", **places)
    assert cli("deploy", config, "--pool", "cpu", "--train-pool", "gpu")[0] == 0
    with ExitStack() as workers:
        for pool in ["cpu", "gpu"]:
            workers.enter_context(prefect("worker", "start", "--pool", pool))
        run_id = start("pooled")
        state = ending(client, run_id)
    assert state.name == "Completed", state.message
    (child,) = (run for run in client.read_flow_runs() if run.work_pool_name == "gpu")
    trained_in = {task.flow_run_id for task in client.read_task_runs() if task.name == "train"}
    assert (child.id in trained_in, run_id in trained_in) == (True, False)
    assert (
        cli("reproduce", f"s3://{bucket}/fair/pooled", "--workspace", places["workspace"])[0] == 0
    )


def test_a_training_pool_without_workers_fails_the_run(client, cli, write_tiny_config, monkeypatch):
    config = write_tiny_config(name="waiting", device="cuda")
    assert cli("deploy", config, "--pool", "idle", "--train-pool", "idle")[0] == 0
    monkeypatch.setattr(remote, "START_SECONDS", 0)
    state = release(str(config), trainer="train/waiting", return_state=True)
    assert "No worker took train/waiting" in state.message


def test_a_run_whose_worker_died_is_ended_and_reported(
    client, cli, write_tiny_config, notifications, monkeypatch
):
    config = write_tiny_config(name="shipped", notify="custom-webhook/team")
    shipped = files("fairrelease.deployments") / "prefect.yaml"
    settings = {"FAIRRELEASE_CONFIG": str(config), "FAIRRELEASE_NAME": "shipped"}
    arguments = "--no-prompt", "deploy", "--all", "--prefect-file", shipped
    deploy = publishers.start(publishers.run_prefect, settings, *arguments)
    deploy.join()
    assert deploy.exitcode == 0
    monkeypatch.setattr(scheduling, "SILENCE", timedelta(seconds=10))
    assert cli("automate", config)[0] == cli("automate", config)[0] == 0
    assert len([a for a in client.read_automations() if "shipped" in a.name]) == 5

    with prefect("worker", "start", "--pool", "fairrelease") as worker:
        failing = start("shipped", config="absent.yaml")
        assert ending(client, failing).name == "Failed"
        with Workspace.of(load_config(config)).turn(pytest.fail):
            dying = start("shipped")
            eventually(lambda: any(t.flow_run_id == dying for t in client.read_task_runs()))
            os.killpg(worker.pid, signal.SIGKILL)
    assert ending(client, dying).name == "Crashed"
    eventually(lambda: len(notifications) == 2)
    assert [told["subject"].split()[-1] for told in notifications] == ["Failed", "Crashed"]


def test_runs_queue_one_behind_another_and_those_that_stay_there_are_reported(
    client, cli, write_config, notifications, monkeypatch
):
    monkeypatch.setattr(scheduling, "QUEUE_WAIT", timedelta(seconds=10))
    config = write_config(name="queued", notify="custom-webhook/team")
    assert cli("deploy", config, "--pool", "idle")[0] == 0
    deployment = client.read_deployment_by_name("release/queued")
    assert client.read_deployment(deployment.id).global_concurrency_limit is None
    assert client.read_work_queue_by_name(deployment.work_queue_name, "idle").concurrency_limit == 1

    gone, late, held = (start("queued") for _ in range(3))
    slot = {"name": "AwaitingConcurrencySlot"}
    for run_id, states in {
        gone: [Late(), Cancelling()],
        late: [Late()],
        held: [Late(), Scheduled(**slot), Scheduled(**slot)],
    }.items():
        for state in states:
            client.set_flow_run_state(run_id, state, force=True)
    eventually(lambda: len(notifications) >= 2)
    assert {told["body"].split("/")[-1] for told in notifications} == {str(late), str(held)}
    assert "still queued" in notifications[0]["body"]


def test_a_notification_block_is_found_on_any_page(client, notifications, monkeypatch):
    for name in ["a", "z"]:
        Secret(value=name).save(name, overwrite=True)
    one_a_page = partialmethod(SyncPrefectClient.read_block_documents, limit=1)
    monkeypatch.setattr(SyncPrefectClient, "read_block_documents", one_a_page)
    team = client.read_block_document_by_name("team", "custom-webhook")
    assert scheduling.find_blocks(["custom-webhook/team"]) == [team.id]


def test_datasets_share_a_server_and_mistakes_deploy_nothing(client, cli, write_config):
    def deploy(*options, **settings):
        code, _, errors = cli("deploy", write_config(**settings), "--pool", "idle", *options)
        return code, errors

    assert deploy(name="first")[0] == deploy(name="second", schedule="0 2 * * *")[0] == 0
    assert deploy(name="second")[0] == 0
    assert client.read_deployment_by_name("release/second").schedules == []
    assert "another destination" in deploy(name="first", destination="elsewhere")[1]
    assert deploy("--name", "other", name="first", destination="elsewhere")[0] == 0

    assert "no notification block" in deploy(name="third", notify="slack-webhook/absent")[1]
    assert "no work pool 'typo'" in deploy("--train-pool", "typo", name="third")[1]
    assert "third" not in [deployment.name for deployment in client.read_deployments()]
