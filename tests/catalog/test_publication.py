"""One behaviour suite, run on a folder and on S3."""

import json
import re

import pytest
from publishers import FIRST, SECOND, datasets_of, overwrite, publish_table

import fairrelease
from fairrelease import InputError, IntegrityError
from fairrelease.auditing.results import Audit
from fairrelease.catalog.publication import publish
from fairrelease.catalog.releases import Releases
from fairrelease.errors import BlockedError

PART = "releases/one/data/dp/part-00000.parquet"
MANIFEST = "releases/one/manifest.json"


def test_the_layout_and_reading_back(releases):
    publish_table(releases, "one", FIRST)
    assert list(releases.store.listing("")) == ["latest.json", PART, MANIFEST]
    publish_table(releases, "two", SECOND, day=2)
    assert json.loads(releases.store.read("latest.json"))["release_id"] == "two"
    assert fairrelease.read(releases.store.location, definition="dp").equals(SECOND)
    assert fairrelease.read(releases.store.location, "dp", release="one").equals(FIRST)
    assert [manifest.release_id for manifest in releases.history()] == ["two", "one"]


def test_a_release_that_failed_its_audit_writes_nothing(releases):
    with pytest.raises(BlockedError):
        publish_table(releases, "one", FIRST, refusal="broken")
    assert list(releases.store.listing("")) == []


def test_a_release_is_never_overwritten(releases):
    publish_table(releases, "one", FIRST)
    with pytest.raises(InputError, match="already used"):
        publish_table(releases, "one", SECOND)
    assert releases.table("dp").equals(FIRST)


def test_files_left_by_another_run_never_join_a_release(releases):
    releases.store.swap("releases/one/data/none/part-00000.parquet", None, b"biased")
    with pytest.raises(InputError, match="already used"):
        publish_table(releases, "one", FIRST)
    assert releases.ids() == []


def test_a_later_release_is_latest_even_if_its_clock_is_behind(releases):
    publish_table(releases, "one", FIRST, day=9, sequence=1)
    assert publish_table(releases, "two", SECOND, day=1, sequence=2) == "two"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda r: overwrite(r, PART, lambda data: b"Q" + data[1:]), "does not match"),
        (lambda r: r.store.delete(PART), "is missing"),
        (lambda r: overwrite(r, MANIFEST, lambda data: data.replace(b"sex", b"age")), "edited"),
        (lambda r: overwrite(r, MANIFEST, lambda data: data[:50]), "edited or damaged"),
        (lambda r: overwrite(r, "latest.json", lambda data: b"{"), "latest.json is damaged"),
    ],
)
def test_damage_is_refused(releases, damage, message):
    publish_table(releases, "one", FIRST)
    damage(releases)
    for use in [releases.verify, lambda: releases.table("dp")]:
        with pytest.raises(IntegrityError, match=message):
            use()
    publish_table(releases, "two", SECOND, day=2)
    assert releases.table("dp").equals(SECOND)


@pytest.mark.parametrize(
    "path", ["../two/data/dp/part-00000.parquet", "/etc/hostname", "data/dp/../../../x.json"]
)
def test_a_manifest_with_a_valid_checksum_still_cannot_lead_outside(releases, path):
    publish_table(releases, "two", FIRST)
    publish_table(releases, "one", FIRST, day=2)
    manifest = releases.manifest()
    dataset = manifest.datasets["dp"]
    astray = dataset.replace(files=[dataset.files[0].replace(path=path)])
    overwrite(releases, MANIFEST, lambda _: manifest.replace(datasets={"dp": astray}).to_json())
    with pytest.raises(IntegrityError, match="edited"):
        releases.table("dp")


def test_the_manifest_of_a_blocked_run_is_no_release(releases):
    publish_table(releases, "one", FIRST)
    overwrite(releases, MANIFEST, lambda _: releases.manifest().replace(refusal="no").to_json())
    with pytest.raises(IntegrityError):
        releases.table("dp")


def test_a_file_that_no_audit_saw_fails_verification(releases):
    publish_table(releases, "one", FIRST)
    releases.store.swap(PART.replace("00000", "00001"), None, b"stray")
    with pytest.raises(IntegrityError, match="manifest does not list"):
        releases.verify()


def test_what_is_not_there_is_named(releases):
    with pytest.raises(InputError, match="No release is published"):
        releases.table("dp")
    publish_table(releases, "one", FIRST)
    with pytest.raises(InputError, match="no 'cf' dataset; choose from dp"):
        releases.table("cf")
    with pytest.raises(InputError, match="no release 'two'"):
        releases.table("dp", "two")
    with pytest.raises(InputError, match="cannot be a release id"):
        releases.table("dp", "../one")


def test_a_later_version_s_gates_and_datasets_can_be_read(tmp_path, cli):
    releases = Releases(tmp_path / "loans")
    publish_table(releases, "one", FIRST)
    datasets, contents = datasets_of({"equal_odds": [SECOND]})
    figure = {"value": 0.9, "low": 0.8, "high": 1}
    gate = {"gate": "ratio", "figure": figure, "threshold": 0.8, "measure": "lowest rate"}
    gate["is_floor"] = True
    audit = Audit(definition="equal_odds", gates=[gate])
    later = {"equal_odds": datasets["equal_odds"].replace(audit=audit)}
    manifest = releases.manifest().replace(release_id="two", sequence=2, datasets=later)
    publish(releases, manifest, lambda file: contents[file.path])

    assert [m.release_id for m in Releases(tmp_path / "loans").history()] == ["two", "one"]
    assert releases.table("equal_odds").equals(SECOND)
    assert re.search(r"ratio .* ≥ 0.8", cli("show", tmp_path / "loans")[1])
    assert "equal_odds ratio" in cli("diff", tmp_path / "loans", "one")[1]
    assert cli("verify", tmp_path / "loans")[0] == 0
