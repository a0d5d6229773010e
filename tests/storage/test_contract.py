"""What every `Store` must do. Other tests rely on this, and use a folder."""

import signal
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import publishers
import pytest
from clouds import Reply, refusal
from publishers import FIRST, SECOND, publish_table, table_of

from fairrelease import InputError
from fairrelease.catalog.maintenance import prune, revoke, roll_back
from fairrelease.catalog.releases import Releases
from fairrelease.errors import TransientError
from fairrelease.locations import is_bucket
from fairrelease.storage import lease, open_store

BUCKETS = [pytest.param(scheme, marks=pytest.mark.slow) for scheme in ["s3", "az", "gs"]]
on_buckets = pytest.mark.parametrize("kind", BUCKETS)


@pytest.fixture(params=["folder", *BUCKETS])
def kind(request):
    return request.param


@pytest.fixture
def place(kind, new_place):
    return new_place(kind)


@pytest.fixture
def store(place):
    return open_store(f"{place}/inner")


@pytest.fixture
def relay(place, relay_to):
    """Ask for it before `store`."""
    return relay_to(place)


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


@pytest.mark.parametrize("first", [None, b"first"])
def test_of_racing_swaps_one_wins(store, first):
    store.swap("key" if first else "another", None, b"first")
    with ThreadPoolExecutor(4) as pool:
        won = list(pool.map(lambda n: store.swap("key", first, bytes([n])), range(4)))
    assert (sum(won), store.read("key")) == (1, bytes([won.index(True)]))


@on_buckets
@pytest.mark.parametrize("first", [None, b"first"])
def test_a_write_loses_to_one_that_overtakes_it(relay, store, first):
    rival = open_store(store.location)
    store.swap("key" if first else "another", None, b"first")

    def overtake(request):
        if request.method == "PUT":
            relay.meddle = relay.forward
            rival.swap("key", first, b"rival")
        return relay.forward(request)

    relay.meddle = overtake
    assert not store.swap("key", first, b"mine")
    assert store.read("key") == b"rival"


@on_buckets
@pytest.mark.parametrize("fault", ["error", "throttling", "lost request", "lost reply"])
def test_a_failed_write_is_whole_or_absent_and_may_be_repeated(relay, store, fault):
    faults = {"error": refusal(500, "InternalError"), "throttling": refusal(429, "SlowDown")}

    def fail(request):
        if request.method != "PUT":
            return relay.forward(request)
        if fault == "lost reply":
            relay.forward(request)
        return faults.get(fault)

    store.check_writes()
    for old, new in [(None, b"one"), (b"one", b"two")]:
        relay.meddle = fail
        with pytest.raises(TransientError):
            store.swap("key", old, new)
        assert store.read("key") == (new if fault == "lost reply" else old)
        relay.meddle = relay.forward
        assert store.swap("key", old, new)
        assert store.read("key") == new


@on_buckets
def test_a_read_that_is_cut_short_is_transient(relay, store):
    store.swap("key", None, b"0123456789")
    relay.meddle = relay.cut_short
    for read in [store.read, store.listing]:
        with pytest.raises(TransientError):
            read("key")


@on_buckets
def test_a_refusal_names_its_code_and_a_remedy_but_not_its_text(relay, store):
    store.check_writes()
    relay.meddle = lambda _: refusal(403, "AccessDenied", "CANARY")
    for call in [store.read, store.listing, store.delete, lambda key: store.swap(key, None, b"")]:
        with pytest.raises(
            InputError, match=r"answered AccessDenied; check .*credentials"
        ) as caught:
            call("key")
        assert "CANARY" not in "".join(traceback.format_exception(caught.value))


@on_buckets
def test_a_missing_bucket_is_not_taken_for_an_empty_one(place):
    store = open_store(f"{place}-absent/inner")
    for call in [store.check, store.check_writes, lambda: store.read("key")]:
        with pytest.raises(InputError, match="-absent' does not exist; create it"):
            call()


@on_buckets
def test_every_write_has_a_condition_as_a_policy_may_demand(relay, store):
    def enforce(request):
        conditions = {"if-match", "if-none-match", "x-goog-if-generation-match"}
        is_allowed = request.method != "PUT" or conditions & request.headers.keys()
        return relay.forward(request) if is_allowed else refusal(403, "AccessDenied")

    relay.meddle = enforce
    assert store.swap("key", None, b"one")
    assert store.swap("key", b"one", b"two")


@on_buckets
def test_a_server_that_ignores_conditions_is_refused(relay, store):
    def accept(request):
        reply = relay.forward(request)
        return Reply(200, {"etag": '"1"'}) if reply.status in (409, 412) else reply

    relay.meddle = accept
    with pytest.raises(InputError, match="ignores conditional writes"):
        store.swap("key", None, b"one")
    assert store.listing("") == {}


def test_a_key_is_kept_as_it_is_spelt(store):
    keys = sorted(["a b/é+ü.csv", "city=New%20York/[0]#1~.csv"])
    for key in keys:
        store.swap(key, None, key.encode())
    assert [store.read(key).decode() for key in store.listing("")] == keys == [*store.listing("")]


def test_a_listing_is_sorted_dated_and_stays_in_its_folder(store, place):
    open_store(f"{place}/inner-too").swap("a/beside", None, b"")
    for key in ["a/2", "ab/1", "a/1/deep"]:
        store.swap(key, None, b"")
    assert list(store.listing("")) == ["a/1/deep", "a/2", "ab/1"]
    assert (list(store.listing("a/")), store.listing("absent/")) == (["a/1/deep", "a/2"], {})
    assert abs(store.listing("a/")["a/2"] - datetime.now(UTC)) < timedelta(minutes=30)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "page"), [("folder", 1_000), ("s3", 1_000), ("gs", 20)])
def test_a_listing_of_more_than_a_page(store, page):
    """Azure's pages hold 5,000, which would take its emulator too long."""
    keys = [f"many/{n:05}" for n in range(page + 1)]
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda key: store.swap(key, None, b""), keys))
    assert list(store.listing("many/")) == keys


def test_a_deleted_key_is_gone_and_may_be_deleted_or_written_again(store):
    store.swap("a/key", None, b"one")
    for _ in range(2):
        store.delete("a/key")
    assert (store.read("a/key"), store.listing("")) == (None, {})
    assert store.swap("a/key", None, b"two")


def test_a_lock_has_one_holder_at_a_time_however_long_it_is_held(place, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 1.5)
    order, waiting = [], threading.Event()

    def second():
        with open_store(place).lock(waiting.set):
            order.append("second")

    with ThreadPoolExecutor(1) as pool, open_store(place).lock(pytest.fail):
        pool.submit(second)
        assert waiting.wait(30)
        time.sleep(2 if is_bucket(place) else 0.1)
        order.append("first")
    assert order == ["first", "second"]
    with open_store(place).lock(pytest.fail):
        pass


@pytest.mark.slow
def test_a_holder_that_dies_lets_go(place, monkeypatch):
    child = publishers.start(publishers.die_holding_the_lock, place)
    child.join()
    assert child.exitcode == -signal.SIGKILL
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 1.5)
    with open_store(place).lock(lambda: None) as require_held:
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


def test_a_page_in_a_bucket_opens_in_a_browser(s3, bucket):
    open_store(f"s3://{bucket}").swap("index.html", None, b"<p>")
    assert s3.head_object(Bucket=bucket, Key="index.html")["ContentType"].startswith("text/html")
