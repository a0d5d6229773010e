"""Whole runs that are killed, interrupted or cancelled."""

import os
import signal
import threading

import publishers
import pytest
from prefect import get_client
from prefect.runtime import flow_run
from prefect.states import Cancelling, Crashed
from servers import eventually

from fairrelease.config import load_config
from fairrelease.decaf import Decaf
from fairrelease.flows.release import release
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.sequence import Stages, run_release
from fairrelease.tasks.stages import SILENCED

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("prefect_server", "one_gate")]


@pytest.fixture
def config(write_tiny_config):
    return lambda seed: write_tiny_config(seed=seed)


def assert_whole_and_recoverable(path, seed):
    releases = Run(load_config(path)).releases
    for release_id in releases.ids():
        releases.verify(release_id)
    assert run_release(Run(load_config(path)), Stages()).status != "blocked"
    assert releases.verify().config["seed"] == seed
    assert len(releases.ids()) == seed + 1


def test_sigkill_early_midway_and_late(config):
    """tests/catalog/test_faults.py kills a publication at each of its writes."""
    assert_whole_and_recoverable(config(0), 0)
    for seed, prefix in enumerate(["objects/", "stages/train", "releases/"], start=1):
        child = publishers.start(publishers.run_until_it_writes, config(seed), prefix)
        child.join()
        assert child.exitcode == -signal.SIGKILL
        assert Run(load_config(config(seed))).releases.verify().config["seed"] == seed - 1
        assert_whole_and_recoverable(config(seed), seed)


def test_ctrl_c(config):
    store = Run(load_config(path := config(0))).workspace.store
    child = publishers.start(publishers.run_command, "run", path)
    eventually(lambda: store.listing("objects/"))
    os.kill(child.pid, signal.SIGINT)
    child.join()
    assert child.exitcode == 130
    assert Run(load_config(config(0))).releases.ids() == []
    assert_whole_and_recoverable(config(0), 0)


def test_a_run_that_is_cancelled_but_not_stopped_publishes_nothing(config, monkeypatch, caplog):
    fit = Decaf.train

    def cancel_and_train(*arguments, **options):
        with get_client(sync_client=True) as client:
            client.set_flow_run_state(flow_run.id, Cancelling(), force=True)
        return fit(*arguments, **options)

    monkeypatch.setattr(Decaf, "train", cancel_and_train)
    assert not release(str(config(0)), return_state=True).is_completed()
    assert "The run was cancelled" in caplog.text
    assert Run(load_config(config(0))).releases.store.listing("") == {}
    assert_whole_and_recoverable(config(0), 0)


def test_a_run_that_a_restarted_server_took_for_dead_publishes(write_tiny_config, monkeypatch):
    fit = Decaf.train

    def fall_silent_and_train(*arguments, **options):
        with get_client(sync_client=True) as client:
            client.set_flow_run_state(flow_run.id, Crashed(message=SILENCED))
        return fit(*arguments, **options)

    monkeypatch.setattr(Decaf, "train", fall_silent_and_train)
    state = release(str(write_tiny_config()), return_state=True)
    assert (state.name, state.message.split()[0]) == ("Completed", "Published")


def test_a_run_that_hangs_fails_at_its_limit_and_gives_up_its_turn(write_tiny_config, monkeypatch):
    monkeypatch.setattr(
        "fairrelease.pipeline.stages.take_snapshot", lambda *_: threading.Event().wait()
    )
    path = write_tiny_config(timeout_hours=0.0003)
    state = release(str(path), return_state=True)
    assert (state.name, "raise `timeout_hours`" in state.message) == ("Failed", True)
    with Run(load_config(path)).workspace.turn(pytest.fail):
        pass


def test_runs_of_one_dataset_take_turns(write_tiny_config, any_place):
    path = write_tiny_config(destination=f"{any_place}/fair", workspace=f"{any_place}/private")
    children = [publishers.start(publishers.run_command, "run", path) for _ in range(3)]
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0] * 3
    assert len(Run(load_config(path)).releases.ids()) == 1
