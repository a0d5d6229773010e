"""Whole runs that are killed, interrupted or cancelled, to a folder and to S3."""

import os
import random
import signal
import threading
import time

import publishers
import pytest
from prefect import get_client
from prefect.runtime import flow_run
from prefect.states import Cancelling, Crashed
from servers import eventually

from fairrelease.config import load_config
from fairrelease.decaf import Decaf
from fairrelease.flows.release import release
from fairrelease.pipeline import prepare
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.sequence import Stages, run_release
from fairrelease.storage import lease
from fairrelease.tasks.stages import SILENCED

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("prefect_server")]
KILLS = 3


@pytest.fixture
def config(write_tiny_config, place, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0.5)  # for a holder that we know is dead
    return lambda seed: write_tiny_config(
        seed=seed, destination=f"{place}/fair", workspace=f"{place}/private"
    )


def start_run(path):
    """In a process of its own; returns once it has begun to write."""
    store = Run(load_config(path)).workspace.store
    for key in store.listing("objects/"):
        store.delete(key)
    child = publishers.start(publishers.run_command, "run", path)
    eventually(lambda: store.listing("objects/"))
    return child


def assert_whole_and_recoverable(path, seed):
    releases = Run(load_config(path)).releases
    for release_id in releases.ids():
        releases.verify(release_id)
    assert run_release(Run(load_config(path)), Stages()).status != "blocked"
    assert releases.verify().config["seed"] == seed
    assert len(releases.ids()) == seed + 1


def test_sigkill_at_random_moments(config, place):
    """tests/core/catalog/test_faults.py kills a publication at each of its writes."""
    releases, child = Run(load_config(config(0))).releases, start_run(config(0))
    began = time.monotonic()
    eventually(releases.ids)
    length, moments = time.monotonic() - began, random.Random(place.startswith("s3"))
    child.join()
    for seed in range(1, KILLS + 1):
        child = start_run(config(seed))
        time.sleep(length * (seed - moments.random()) / KILLS)
        child.kill()
        child.join()
        releases.verify()
        assert_whole_and_recoverable(config(seed), seed)


def test_ctrl_c(config):
    child = start_run(config(0))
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
    monkeypatch.setattr(prepare, "take_snapshot", lambda *_: threading.Event().wait())
    path = write_tiny_config(timeout_hours=0.0003)
    state = release(str(path), return_state=True)
    assert (state.name, "raise `timeout_hours`" in state.message) == ("Failed", True)
    with Run(load_config(path)).workspace.turn(pytest.fail):
        pass


def test_runs_of_one_dataset_take_turns(config):
    path = config(0)
    children = [publishers.start(publishers.run_command, "run", path) for _ in range(3)]
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0] * 3
    assert len(Run(load_config(path)).releases.ids()) == 1
