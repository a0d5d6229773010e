"""Rollback, revocation and pruning, on a folder and on S3."""

from datetime import timedelta

import pytest
from publishers import SECOND, just_before, publish_table, table_of

from fairrelease import InputError, IntegrityError
from fairrelease.catalog import maintenance
from fairrelease.catalog.maintenance import prune, revoke, roll_back
from fairrelease.catalog.publication import advance


@pytest.fixture(autouse=True)
def three_releases(releases):
    for day in [1, 2, 3]:
        publish_table(releases, f"r{day}", table_of(day), day=day)


def test_a_rollback_holds_until_a_later_release(releases):
    roll_back(releases, "r1", "a bad night")
    assert publish_table(releases, "r3", table_of(3), day=3) == "r1"
    assert advance(releases, releases.manifest("r2")) == "r1"
    assert [(e.kind, e.release_id, e.reason) for e in releases.events.all()] == [
        ("rollback", "r1", "a bad night")
    ]
    assert publish_table(releases, "r4", SECOND, day=4) == "r4"


def test_a_rollback_refuses_a_damaged_release_and_mends_a_damaged_pointer(releases):
    releases.store.delete("releases/r1/data/dp/part-00000.parquet")
    with pytest.raises(IntegrityError):
        roll_back(releases, "r1")
    releases.store.swap("latest.json", releases.store.read("latest.json"), b"{")
    roll_back(releases, "r2")
    assert advance(releases, releases.manifest("r3")) == "r2"


def test_revoking_removes_the_parquet_and_keeps_the_record(releases):
    assert revoke(releases, "r2", "old") == "r3"
    assert revoke(releases, "r3", "leaks") == "r1"
    assert releases.paths("r3") == set()
    assert releases.manifest("r3").release_id == "r3"
    for use in [
        releases.verify,
        lambda r: releases.table("dp", r),
        lambda r: roll_back(releases, r),
    ]:
        with pytest.raises(InputError, match=r"r3 was revoked on .* \(leaks\)"):
            use("r3")


def test_a_publisher_that_retries_does_not_bring_a_revoked_release_back(releases):
    revoke(releases, "r3", "leaks")
    assert publish_table(releases, "r3", table_of(3), day=3) == "r2"
    assert releases.paths("r3") == set()


def test_latest_skips_damaged_releases_and_may_end_up_empty(releases):
    key = "releases/r2/manifest.json"
    releases.store.swap(key, releases.store.read(key), b"{")
    assert revoke(releases, "r3", "wrong") == "r1"
    assert revoke(releases, "r2", "damaged") == "r1"
    assert revoke(releases, "r1", "wrong") is None
    with pytest.raises(InputError, match=r"Every release .* was revoked"):
        releases.table("dp")
    assert publish_table(releases, "r4", SECOND, day=4) == "r4"


def test_revoking_what_is_not_there_records_nothing(releases):
    with pytest.raises(InputError, match="no release 'r9'"):
        revoke(releases, "r9", "typo")
    assert releases.events.all() == []


@pytest.mark.parametrize(
    "rival", [lambda r: revoke(r, "r1", "wrong"), lambda r: prune(r, 1, None, dry_run=False)]
)
def test_a_rollback_loses_to_a_rival_that_removes_its_release(releases, rival):
    just_before(releases, "latest.json", lambda: rival(releases))
    with pytest.raises(InputError):
        roll_back(releases, "r1")
    assert releases.verify().release_id == "r3"


def test_pruning_spares_a_release_that_a_rival_makes_latest(releases):
    just_before(releases, "latest.json", lambda: roll_back(releases, "r1"))
    assert prune(releases, 1, None, dry_run=False).releases == []
    assert releases.verify().release_id == "r1"


def test_two_revocations_at_once_never_leave_a_revoked_latest(releases):
    just_before(releases, "latest.json", lambda: revoke(releases, "r2", "wrong"))
    assert revoke(releases, "r3", "wrong") == "r1"


@pytest.mark.parametrize(
    ("keep", "days", "due"),
    [(None, None, []), (2, None, ["r1"]), (None, 0, ["r1", "r2"]), (1, 36_500, [])],
)
def test_retention(releases, keep, days, due):
    before = releases.store.listing("")
    assert prune(releases, keep, days, dry_run=True).releases == due
    assert releases.store.listing("") == before
    assert prune(releases, keep, days, dry_run=False).releases == due
    assert {key.split("/")[1] for key in releases.store.listing("releases/")} == {
        "r1",
        "r2",
        "r3",
    } - set(due)


def test_pruning_keeps_what_a_nightly_run_would_otherwise_publish_again(releases):
    publish_table(releases, "r4", SECOND, day=4)
    revoke(releases, "r1", "wrong")
    roll_back(releases, "r3")
    assert prune(releases, None, 0, dry_run=False).releases == ["r2"]
    assert releases.ids() == ["r1", "r3", "r4"]
    with pytest.raises(InputError, match="r2 was pruned"):
        releases.table("dp", "r2")
    with pytest.raises(InputError, match="already used"):
        publish_table(releases, "r2", SECOND, day=5)


def test_orphans_go_only_once_they_cannot_be_a_run_in_flight(releases, monkeypatch):
    orphan = "releases/r9/data/dp/part-00000.parquet"
    releases.store.swap(orphan, None, b"half a release")
    assert prune(releases, None, None, dry_run=False).leftovers == []
    monkeypatch.setattr(maintenance, "GRACE", timedelta(seconds=-5))
    assert prune(releases, None, None, dry_run=False).leftovers == [orphan]
    assert releases.store.read(orphan) is None
    assert all(map(releases.is_intact, ["r1", "r2", "r3"]))
