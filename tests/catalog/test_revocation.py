"""A revocation belongs to the files, in whatever release they are."""

import json

import pytest
from publishers import drop_fields, just_before, overwrite, publish_datasets, table_of

from fairrelease import InputError
from fairrelease.catalog.maintenance import other_holders, prune, revoke, roll_back
from fairrelease.catalog.releases import Releases
from fairrelease.errors import BlockedError

SOUND, LEAKY, OTHER = table_of(1), table_of(2), table_of(3)
REVOCATION = "events/revoke-leaky.json"


@pytest.fixture
def releases(tmp_path):
    """The dp file of `leaky`, which is latest, is also the first of `holder`'s two."""
    releases = Releases(tmp_path / "loans")
    publish_datasets(releases, "sound", {"dp": [SOUND]})
    publish_datasets(releases, "holder", {"ftu": [OTHER], "dp": [LEAKY, SOUND]}, day=2)
    publish_datasets(releases, "leaky", {"dp": [LEAKY]}, day=3)
    return releases


def stored_copies(releases):
    leaky = LEAKY.to_parquet(index=False)
    return [key for key in releases.store.listing("") if releases.store.read(key) == leaky]


def publish_again(releases):
    return publish_datasets(releases, "again", {"cf": [OTHER, LEAKY]}, day=9)


def test_a_holder_loses_that_dataset_and_keeps_its_others(releases):
    assert revoke(releases, "leaky", "real names") == "sound"
    assert releases.paths("holder") == {"data/ftu/part-00000.parquet"}
    assert releases.table("ftu", "holder").equals(OTHER)
    assert releases.table("dp").equals(SOUND)
    for use in [
        releases.verify,
        lambda r: releases.table("dp", r),
        lambda r: roll_back(releases, r),
    ]:
        with pytest.raises(InputError, match=r"of release leaky, which was revoked .*real names"):
            use("holder")


def test_latest_leaves_a_holder_when_another_release_is_revoked(releases):
    assert revoke(releases, "holder", "real names") is None
    assert stored_copies(releases) == []


def test_a_revoked_file_is_not_published_under_any_definition(releases):
    revoke(releases, "leaky", "real names")
    before = releases.store.listing("")
    with pytest.raises(BlockedError, match="release leaky, which was revoked"):
        publish_again(releases)
    assert releases.store.listing("") == before


def test_the_commands_name_the_holders(releases, cli):
    dataset = releases.store.location
    publish_datasets(releases, "copy", {"dp": [LEAKY]}, day=4)
    assert cli("revoke", dataset, "--release", "leaky", "--reason", "names")[1].splitlines() == [
        "Revoked leaky. Latest is sound.",
        "Release copy has some of its files, and so loses its dataset 'dp'.",
        "Release holder has some of its files, and so loses its dataset 'dp'.",
    ]
    verdicts = [entry["verdict"] for entry in json.loads(cli("list", dataset, "--json")[1])]
    assert verdicts == ["revoked", "revoked", "partly revoked", "passed"]
    assert (
        "dp dataset was revoked with release leaky"
        in cli("show", dataset, "--release", "holder")[1]
    )


def cut_short(releases, key):
    overwrite(releases, key, lambda data: data[:-30])


@pytest.mark.parametrize("damaged", ["leaky", "holder"])
def test_without_a_manifest_the_files_speak_for_themselves(releases, damaged):
    overwrite(releases, f"releases/{damaged}/manifest.json", lambda _: b"{")
    assert other_holders(releases, "leaky") == {"holder": ["dp"]}
    assert revoke(releases, "leaky", "real names") == "sound"
    assert stored_copies(releases) == []
    with pytest.raises(BlockedError):
        publish_again(releases)


@pytest.mark.parametrize(
    "afterwards",
    [
        lambda r: cut_short(r, REVOCATION),
        lambda r: drop_fields(r, REVOCATION, "files"),
        lambda r: (
            drop_fields(r, REVOCATION, "files"),
            cut_short(r, "releases/leaky/manifest.json"),
        ),
    ],
)
def test_a_record_without_checksums_still_revokes_the_files_and_outlives_pruning(
    releases, afterwards
):
    revoke(releases, "leaky", "real names")
    afterwards(releases)
    publish_datasets(releases, "new", {"dp": [OTHER]}, day=4)
    assert prune(releases, 1, None, dry_run=False).releases == ["holder", "sound"]
    with pytest.raises(BlockedError):
        publish_again(releases)


def test_a_holder_takes_no_place_among_the_releases_kept(releases):
    revoke(releases, "leaky", "real names")
    publish_datasets(releases, "new", {"dp": [OTHER]}, day=4)
    assert prune(releases, 2, None, dry_run=False).releases == []


def test_a_holder_that_an_earlier_version_left_as_latest_is_refused_and_mended(releases):
    roll_back(releases, "holder")
    record = {"format_version": 1, "kind": "revoke", "release_id": "leaky", "reason": "names"}
    releases.store.swap(REVOCATION, None, json.dumps(record).encode())
    with pytest.raises(InputError, match="its owner should revoke leaky again"):
        releases.table("dp")
    assert revoke(releases, "leaky", "names") == "sound"
    assert stored_copies(releases) == []


def test_pruning_finishes_a_revocation_that_died(releases, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(releases.store, "delete", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            revoke(releases, "leaky", "real names")
    with pytest.raises(InputError, match="revoked"):
        releases.table("dp", "holder")
    assert len(stored_copies(releases)) == 2
    prune(releases, None, None, dry_run=False)
    assert stored_copies(releases) == []


@pytest.mark.parametrize(
    "moment",
    ["releases/again/data/cf/part-00000.parquet", "releases/again/manifest.json", "latest.json"],
)
def test_a_publisher_loses_to_a_revocation_during_its_upload(releases, moment):
    just_before(releases, moment, lambda: revoke(releases, "leaky", "real names"))
    with pytest.raises(BlockedError, match="release leaky, which was revoked"):
        publish_again(releases)
    assert (releases.latest_id(), stored_copies(releases)) == ("sound", [])


def test_a_revocation_reaches_a_copy_published_while_it_began(releases):
    just_before(releases, REVOCATION, lambda: publish_again(releases))
    assert revoke(releases, "leaky", "real names") == "sound"
    assert stored_copies(releases) == []


def test_a_rollback_loses_to_the_revocation_of_its_files(releases):
    just_before(releases, "latest.json", lambda: revoke(releases, "leaky", "real names"))
    with pytest.raises(InputError, match="being removed"):
        roll_back(releases, "holder")
    assert releases.verify().release_id == "sound"
