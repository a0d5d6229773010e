"""Whatever goes wrong while publishing, latest is whole and the next try succeeds."""

import errno
import io
import signal
from itertools import count
from pathlib import Path

import publishers
import pytest
from botocore.awsrequest import AWSResponse
from botocore.exceptions import ConnectionClosedError, ReadTimeoutError
from botocore.retries.standard import ExponentialBackoff
from publishers import FIRST, publish_second, publish_table
from urllib3 import HTTPResponse

from fairrelease import FairreleaseError, InputError
from fairrelease.catalog.maintenance import revoke, roll_back
from fairrelease.catalog.releases import Releases
from fairrelease.catalog.state import read_pointer
from fairrelease.errors import TransientError

WRITES = 5  # two parts, an event, the manifest and the pointer


@pytest.fixture
def releases(any_place):
    return Releases(f"{any_place}/fair")


def assert_whole_and_recoverable(location):
    releases = Releases(location)
    assert releases.latest_id() in releases.ids()
    for release_id in releases.ids():
        releases.verify(release_id)
    assert publish_second(releases) == "two"
    assert releases.verify().release_id == "two"


@pytest.mark.slow
def test_sigkill_at_every_write(any_place):
    for moment in count():
        location = f"{any_place}/{moment}"
        publish_table(Releases(location), "one", FIRST)
        child = publishers.start(publishers.die_publishing_second, location, moment)
        child.join()
        if child.exitcode == 0:
            break
        assert child.exitcode == -signal.SIGKILL
        assert_whole_and_recoverable(location)
    assert moment == WRITES * (2 if any_place.startswith("s3") else 3)


@pytest.mark.slow
def test_eight_publishers_racing(releases):
    days, barrier, seen = [3, 8, 1, 6, 2, 7, 5, 4], publishers.barrier(8), []
    race = publishers.publish_when_all_are_ready
    children = [publishers.start(race, releases.store.location, day, barrier) for day in days]
    while any(child.is_alive() for child in children):
        if read_pointer(releases.store).release_id:
            seen.append(releases.verify().release_id)
    assert [child.exitcode for child in children] == [0] * 8
    assert seen == sorted(seen)
    assert (len(releases.history()), releases.latest_id()) == (8, "r8")


def answer(status, code):
    def fault(client, request):
        body = io.BytesIO(f"<Error><Code>{code}</Code></Error>".encode())
        return AWSResponse(request.url, status, {}, HTTPResponse(body, preload_content=False))

    return fault


def time_out(client, request):
    raise ReadTimeoutError(endpoint_url=request.url)


def lose_the_reply(client, request):
    client._endpoint.http_session.send(request)
    raise ConnectionClosedError(endpoint_url=request.url)


def inject(releases, fault, puts):
    """Let the fault meet these of the store's PUT requests, counted from 0."""
    releases.store.check_writes()
    client, sent = releases.store._client, count()
    client.meta.events.register(
        "before-send.s3.PutObject",
        lambda request, **_: fault(client, request) if next(sent) in puts else None,
    )


@pytest.fixture
def on_s3(bucket, monkeypatch):
    monkeypatch.setattr(ExponentialBackoff, "delay_amount", lambda *_: 0)
    publish_table(Releases(f"s3://{bucket}"), "one", FIRST)
    return Releases(f"s3://{bucket}")


FAULTS = {
    "error": answer(500, "InternalError"),
    "throttling": answer(503, "SlowDown"),
    "timeout": time_out,
    "lost reply": lose_the_reply,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_one_fault_at_each_write_goes_unnoticed(on_s3, fault):
    inject(on_s3, FAULTS[fault], range(0, 2 * WRITES, 2))
    assert publish_second(on_s3) == "two"
    on_s3.verify()


@pytest.mark.parametrize("write", range(WRITES))
@pytest.mark.parametrize("is_stored", [False, True])
def test_a_lasting_fault_is_transient_and_leaves_latest_whole(on_s3, is_stored, write):
    """Each write is both refused and stored without a reply, and each kind of refusal occurs."""
    refusals = ["error", "throttling", "timeout", "conflict"]
    fault = "lost reply" if is_stored else refusals[write % len(refusals)]
    inject(on_s3, FAULTS.get(fault, answer(409, "ConditionalRequestConflict")), range(write, 99))
    with pytest.raises(TransientError):
        publish_second(on_s3)
    assert_whole_and_recoverable(on_s3.store.location)


@pytest.mark.parametrize("write", range(WRITES))
def test_a_full_disk(releases, monkeypatch, write):
    publish_table(releases, "one", FIRST)
    write_bytes, written = Path.write_bytes, count()

    def filling(path, data):
        if next(written) < write:
            return write_bytes(path, data)
        write_bytes(path, data[:9])
        raise OSError(errno.ENOSPC, "No space left on device")

    if releases.store.location.startswith("s3"):
        inject(releases, answer(507, "XMinioStorageFull"), range(write, 99))
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", filling)
        with pytest.raises(FairreleaseError, match=r"free (some )?space"):
            publish_second(releases)
    assert releases.latest_id() == "one"
    assert_whole_and_recoverable(releases.store.location)


@pytest.mark.parametrize("ignored", ["IfNoneMatch", "IfMatch"])
def test_a_store_that_ignores_conditions_is_refused_unless_the_risk_is_accepted(on_s3, ignored):
    def careless(**options):
        releases = Releases(on_s3.store.location, **options)
        releases.store._client.meta.events.register(
            "provide-client-params.s3.PutObject",
            lambda params, **_: {key: value for key, value in params.items() if key != ignored},
        )
        return releases

    before = on_s3.store.listing("")
    for write in [publish_second, lambda r: roll_back(r, "one"), lambda r: revoke(r, "one", "x")]:
        with pytest.raises(InputError, match="ignores conditional writes"):
            write(careless())
    assert on_s3.store.listing("") == before

    assert publish_second(careless(accept_unsafe=True)) == "two"
    assert not careless(accept_unsafe=True).store.swap("latest.json", None, b"over it")
