"""One behaviour suite, run on a folder and on S3."""

import json
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import fairrelease
from fairrelease import InputError, IntegrityError
from fairrelease.core.catalog.releases import Releases
from fairrelease.core.errors import BlockedError, TransientError

PART = "releases/one/data/dp/part-00000.parquet"
MANIFEST = "releases/one/manifest.json"
FIRST, SECOND = pd.DataFrame({"x": [1, 2]}), pd.DataFrame({"x": [3]})


@pytest.fixture(params=["folder", "s3"])
def releases(request, tmp_path):
    on_s3 = request.param == "s3"
    return Releases(
        f"s3://{request.getfixturevalue('bucket')}/fair" if on_s3 else tmp_path / "fair"
    )


def overwrite(releases, key, change):
    current = releases.store.read(key)
    assert releases.store.swap(key, current, change(current))


def test_the_layout_and_reading_back(releases, publish_table):
    publish_table(releases, "one", FIRST)
    assert releases.store.keys("") == ["latest.json", PART, MANIFEST]
    publish_table(releases, "two", SECOND, day=2)
    assert json.loads(releases.store.read("latest.json"))["release_id"] == "two"
    assert fairrelease.read(releases.store.location, definition="dp").equals(SECOND)
    assert fairrelease.read(releases.store.location, "dp", release="one").equals(FIRST)
    assert [manifest.release_id for manifest in releases.history()] == ["two", "one"]


def test_a_release_that_failed_its_audit_writes_nothing(releases, publish_table):
    with pytest.raises(BlockedError):
        publish_table(releases, "one", FIRST, error="broken")
    assert releases.store.keys("") == []


def test_a_release_is_never_overwritten(releases, publish_table):
    publish_table(releases, "one", FIRST)
    with pytest.raises(InputError, match="already used"):
        publish_table(releases, "one", SECOND)
    assert releases.table("dp").equals(FIRST)


@pytest.mark.parametrize("reply_lost", [False, True])
@pytest.mark.parametrize("failing", ["parquet", "manifest.json", "latest.json"])
def test_a_failed_write_leaves_a_whole_latest_and_can_be_retried(
    releases, publish_table, monkeypatch, failing, reply_lost
):
    publish_table(releases, "one", FIRST)
    swap = releases.store.swap

    def flaky(key, *contents):
        if not key.endswith(failing):
            return swap(key, *contents)
        if reply_lost:
            swap(key, *contents)
        raise TransientError

    with monkeypatch.context() as patch, pytest.raises(TransientError):  # noqa: PT012
        patch.setattr(releases.store, "swap", flaky)
        publish_table(releases, "two", SECOND, day=2)
    moved = reply_lost and failing == "latest.json"
    assert releases.verify().release_id == ("two" if moved else "one")
    publish_table(releases, "two", SECOND, day=2)
    assert releases.table("dp").equals(SECOND)


def test_racing_publishers_all_land_and_the_newest_is_latest(releases, publish_table):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda d: publish_table(releases, f"r{d}", FIRST, day=d), range(8, 0, -1)))
    assert len(releases.history()) == 8
    assert releases.latest_id() == "r8"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda r: overwrite(r, PART, lambda data: b"Q" + data[1:]), "does not match"),
        (lambda r: r.store.delete(PART), "is missing"),
        (lambda r: overwrite(r, MANIFEST, lambda data: data.replace(b"cpu", b"gpu")), "edited"),
        (lambda r: overwrite(r, MANIFEST, lambda data: data[:50]), "edited or damaged"),
        (lambda r: overwrite(r, "latest.json", lambda data: b"{"), "latest.json is damaged"),
    ],
)
def test_damage_is_refused(releases, publish_table, damage, message):
    publish_table(releases, "one", FIRST)
    damage(releases)
    for use in [releases.verify, lambda: releases.table("dp")]:
        with pytest.raises(IntegrityError, match=message):
            use()


def test_a_file_that_no_audit_saw_fails_verification(releases, publish_table):
    publish_table(releases, "one", FIRST)
    releases.store.swap(PART.replace("00000", "00001"), None, b"stray")
    with pytest.raises(IntegrityError, match="manifest does not list"):
        releases.verify()


def test_what_is_not_there_is_named(releases, publish_table):
    with pytest.raises(InputError, match="No release is published"):
        releases.table("dp")
    publish_table(releases, "one", FIRST)
    with pytest.raises(InputError, match="no 'cf' dataset; choose from dp"):
        releases.table("cf")
    with pytest.raises(InputError, match="no release 'two'"):
        releases.table("dp", "two")
    with pytest.raises(InputError, match="cannot be a release id"):
        releases.table("dp", "../one")
