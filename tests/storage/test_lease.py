"""A holder that stalls keeps its turn if it can, and does no harm if it cannot."""

import threading
import time
from contextlib import contextmanager

import pytest
from nights import start_run
from publishers import FIRST, SECOND, datasets_of, just_before, publish_table
from servers import eventually

from fairrelease import FairreleaseError
from fairrelease.config import Retention
from fairrelease.pipeline import publish
from fairrelease.pipeline.cleanup import sweep
from fairrelease.pipeline.history import History
from fairrelease.storage import lease, open_store


def take_over(store):
    while not store.swap("turn", store.read("turn"), b"a rival"):
        pass


@contextmanager
def turn_of(run):
    """A lease works in any store, though only a bucket needs one."""
    store = run.workspace.store
    store.lock = lambda on_wait: lease.lease(store, on_wait)
    with run.workspace.turn(pytest.fail):
        yield


@pytest.fixture
def run(tmp_path, place):
    run = start_run(tmp_path, "two", destination=f"{place}/fair", workspace=f"{place}/private")
    publish_table(run.releases, "one", FIRST)
    return run


@pytest.fixture
def second(run):
    datasets, contents = datasets_of({"dp": [SECOND]})
    run.workspace.put(*contents.values(), "parquet")
    return run.releases.manifest().replace(release_id="two", sequence=2, datasets=datasets)


def test_a_stalled_renewal_does_not_hold_up_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0.2)
    store, stalls, answered = open_store(str(tmp_path)), iter([True]), threading.Event()
    swap = store.swap

    def stalling(*arguments):
        if next(stalls, False):
            answered.wait()
        return swap(*arguments)

    with lease.lease(store, pytest.fail):
        store.swap = stalling
        eventually(lambda: not stalls.__length_hint__())
        before = store.read("turn")
        assert eventually(lambda: store.read("turn") != before, seconds=30)
        answered.set()
    assert store.read("turn") == b""


def test_renewals_do_not_pile_up_at_a_slow_store(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0.02)
    store, waiting, answered = open_store(str(tmp_path)), [], threading.Event()
    read = store.read

    def slow(key):
        waiting.append(key)
        answered.wait()
        return read(key)

    with lease.lease(store, pytest.fail):
        store.read = slow
        eventually(lambda: len(waiting) >= 4)
        answered.wait(0.1)
        n_waiting = len(waiting)
        answered.set()
    assert n_waiting == 4


def test_a_guard_rewrites_the_lease_only_once_it_has_aged(tmp_path, monkeypatch):
    """Google allows an object one write a second, and a sweep asks before every deletion."""
    store = open_store(str(tmp_path))
    with lease.lease(store, pytest.fail) as require_held:
        require_held()
        renewed = store.read("turn")
        require_held()
        assert store.read("turn") == renewed

        later = time.time() + lease.EXPIRY_SECONDS / 2
        monkeypatch.setattr(time, "time", lambda: later)
        require_held()
        assert store.read("turn") != renewed
        take_over(store)
        with pytest.raises(FairreleaseError, match="lost its turn"):
            require_held()


def test_a_holder_that_keeps_its_turn_publishes(run, second):
    with turn_of(run):
        publish.publish.work(run, second, lambda: None)
    assert run.releases.verify().release_id == "two"


def test_a_holder_that_lost_its_turn_writes_nothing(run, second):
    before = run.releases.store.listing("")
    with turn_of(run):
        take_over(run.workspace.store)
        with pytest.raises(FairreleaseError, match="lost its turn"):
            publish.publish.work(run, second, lambda: None)
        with pytest.raises(FairreleaseError, match="lost its turn"):
            publish.confirm.work(run, History.model_construct(is_rolled_back=False), second)
    assert run.releases.store.listing("") == before
    assert run.workspace.store.read("turn") == b"a rival"


def test_a_turn_lost_during_the_upload_makes_no_release(run, second):
    part = "releases/two/data/dp/part-00000.parquet"
    just_before(run.releases, part, lambda: take_over(run.workspace.store))
    with turn_of(run), pytest.raises(FairreleaseError, match="lost its turn"):
        publish.publish.work(run, second, lambda: None)
    assert (run.releases.ids(), run.releases.latest_id()) == (["one"], "one")


def test_a_holder_that_lost_its_turn_removes_nothing(run):
    publish_table(run.releases, "two", SECOND, day=2)
    rival_s = run.workspace.put(b"in use", "parquet")
    with turn_of(run):
        take_over(run.workspace.store)
        with pytest.raises(FairreleaseError, match="lost its turn"):
            publish.apply_retention.work(run, Retention(releases=1))
        with pytest.raises(FairreleaseError, match="lost its turn"):
            sweep(run.workspace, run.releases)
    assert run.releases.ids() == ["one", "two"]
    assert run.workspace.holds(rival_s)
