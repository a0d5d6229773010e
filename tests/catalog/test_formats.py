"""What a later version wrote is never taken for absent, and never written over."""

import json

import pytest
from nights import night
from publishers import overwrite

from fairrelease import InputError
from fairrelease.catalog.maintenance import prune, revoke, roll_back
from fairrelease.catalog.manifest import _checksum
from fairrelease.catalog.releases import Releases


def another_shape(_):
    return b'{"format_version": 99, "release": {"id": "two"}}'


def another_choice(data):
    fields = json.loads(data.replace(b'"repair"', b'"reweigh"'))
    del fields["checksum"]
    return json.dumps(fields | {"checksum": _checksum(fields)}).encode()


@pytest.fixture
def releases(tmp_path):
    assert night(tmp_path, "one", "A") == night(tmp_path, "two", "B") == "Published"
    return Releases(tmp_path / "releases/loans")


@pytest.mark.parametrize(
    ("key", "change"),
    [
        ("releases/two/manifest.json", another_shape),
        ("releases/two/manifest.json", another_choice),
        ("latest.json", another_shape),
    ],
)
def test_an_old_version_changes_nothing_beside_a_newer_record(releases, tmp_path, key, change):
    overwrite(releases, key, change)
    before = releases.store.listing("")
    for act in [
        lambda: night(tmp_path, "three", "C"),
        lambda: roll_back(releases, "one"),
        lambda: prune(releases, 1, None, dry_run=False),
        lambda: releases.table("dp"),
    ]:
        with pytest.raises(InputError, match=f"{key} has a newer format; upgrade"):
            act()
    assert releases.store.listing("") == before


def test_the_releases_beside_a_newer_one_are_listed_read_and_revoked(releases, cli):
    overwrite(releases, "releases/two/manifest.json", another_shape)
    listed = json.loads(cli("list", releases.store.location, "--json")[1])
    assert {e["release_id"]: e["verdict"] for e in listed} == {"one": "passed", "two": "unreadable"}
    assert releases.table("dp", "one").dp.tolist() == ["A"]
    assert revoke(releases, "one", "wrong") == "two"


def test_a_newer_event_is_not_called_damaged(releases):
    releases.store.swap("events/hold-two.json", None, another_shape(None))
    with pytest.raises(InputError, match="newer format"):
        releases.events.all()
