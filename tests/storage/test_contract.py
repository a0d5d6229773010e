"""What every `Store` must do. Other tests rely on this, and use a folder."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import publishers
import pytest
from publishers import FIRST, SECOND, publish_table, table_of

from fairrelease.catalog.maintenance import prune, revoke, roll_back
from fairrelease.catalog.releases import Releases
from fairrelease.storage import lease, open_store


@pytest.fixture
def store(any_place):
    return open_store(f"{any_place}/inner")


def test_a_swap_writes_only_over_what_it_expects(store):
    assert store.read("a/key") is None
    assert not store.swap("a/key", b"absent", b"one")
    assert store.swap("a/key", None, b"one")
    assert not store.swap("a/key", None, b"two")
    assert not store.swap("a/key", b"other", b"two")
    assert store.read("a/key") == b"one"
    assert store.swap("a/key", b"one", b"")
    assert store.read("a/key") == b""


def test_a_repeated_swap_succeeds(store):
    assert [store.swap("key", None, b"one") for _ in range(2)] == [True, True]
    assert [store.swap("key", b"one", b"two") for _ in range(2)] == [True, True]


def test_of_racing_swaps_one_wins(store):
    store.swap("key", None, b"first")
    with ThreadPoolExecutor(4) as pool:
        won = list(pool.map(lambda n: store.swap("key", b"first", bytes([n])), range(4)))
    assert (sum(won), store.read("key")) == (1, bytes([won.index(True)]))


def test_a_listing_is_sorted_dated_and_stays_in_its_folder(store, any_place):
    open_store(f"{any_place}/inner-too").swap("a/beside", None, b"")
    for key in ["a/2", "ab/1", "a/1/deep"]:
        store.swap(key, None, b"")
    assert list(store.listing("")) == ["a/1/deep", "a/2", "ab/1"]
    assert (list(store.listing("a/")), store.listing("absent/")) == (["a/1/deep", "a/2"], {})
    assert abs(store.listing("a/")["a/2"] - datetime.now(UTC)) < timedelta(minutes=30)


@pytest.mark.slow
def test_a_listing_of_more_than_a_thousand_keys(store):
    keys = [f"many/{n:05}" for n in range(1_001)]
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda key: store.swap(key, None, b""), keys))
    assert list(store.listing("many/")) == keys


def test_a_deleted_key_is_gone_and_may_be_deleted_or_written_again(store):
    store.swap("a/key", None, b"one")
    for _ in range(2):
        store.delete("a/key")
    assert (store.read("a/key"), store.listing("")) == (None, {})
    assert store.swap("a/key", None, b"two")


def test_a_lock_has_one_holder_at_a_time_however_long_it_is_held(any_place, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 1.5)
    order, waiting = [], threading.Event()

    def second():
        with open_store(any_place).lock(waiting.set):
            order.append("second")

    with ThreadPoolExecutor(1) as pool, open_store(any_place).lock(pytest.fail):
        pool.submit(second)
        assert waiting.wait(30)
        time.sleep(2 if any_place.startswith("s3") else 0.1)
        order.append("first")
    assert order == ["first", "second"]
    with open_store(any_place).lock(pytest.fail):
        pass


@pytest.mark.slow
def test_a_holder_that_dies_lets_go(any_place, monkeypatch):
    child = publishers.start(publishers.die_holding_the_lock, any_place)
    child.join()
    assert child.exitcode == -signal.SIGKILL
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 1.5)
    with open_store(any_place).lock(lambda: None) as require_held:
        require_held()


def test_a_history_is_kept_in_it(store):
    releases = Releases(store.location)
    for day, table in enumerate([table_of(1), FIRST, SECOND, table_of(4)], start=1):
        publish_table(releases, f"r{day}", table, day=day)
    roll_back(releases, "r3")
    assert revoke(releases, "r3", "wrong") == "r2"
    assert prune(releases, 1, None, dry_run=False).releases == ["r1"]
    assert (releases.ids(), releases.paths("r3")) == (["r2", "r3", "r4"], set())
    assert releases.table("dp").equals(FIRST)
