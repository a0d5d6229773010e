"""What earlier releases mean for a run: where latest goes, and what blocks it."""

from functools import partial

import nights
import pytest
from publishers import drop_fields, just_before, overwrite

from fairrelease import InputError, IntegrityError
from fairrelease.catalog.diff import diff
from fairrelease.catalog.maintenance import prune, revoke, roll_back
from fairrelease.catalog.releases import Releases
from fairrelease.config import load_config
from fairrelease.pipeline.run import Run


@pytest.fixture
def releases(tmp_path):
    return Releases(tmp_path / "releases/loans")


@pytest.fixture
def night(tmp_path):
    return partial(nights.night, tmp_path)


@pytest.fixture
def publish(night):
    """Releases r1, r2 and so on, from the sources that these letters stand for."""

    def publish(sources):
        for n, source in enumerate(sources, start=1):
            assert night(f"r{n}", source) == "Published"

    return publish


def served(releases):
    return releases.table("dp").dp[0]


def test_fewer_definitions_do_not_bring_a_revoked_file_back(night, releases):
    night("r1", "A", definitions=["ftu", "dp"])
    revoke(releases, "r1", "real names")
    assert "other files than those of release r1, which was revoked" in night("r2", "A")


def test_a_release_with_only_another_description_shares_a_revocation(night, releases):
    night("r1", "A")
    night("r2", "A", description="the same bytes")
    assert revoke(releases, "r2", "real names") is None
    assert "release r1, since it has a file of release r2, which was revoked" in night("r3", "A")


def test_latest_follows_a_source_that_goes_back(publish, night, releases):
    publish("ABA")
    assert served(releases) == "A"
    assert releases.manifest().notes == [
        "The source, config and code went back to those of release r1"
    ]
    assert night("r4", "A") == "Unchanged: Release r3 has this source, config and code"


def test_going_back_is_checked_like_any_release(night, releases):
    night("r1", "A", rows=400)
    night("r2", "B", types={"age": "numeric"}, allow_changes=True)
    ending = night("r3", "A", rows=400)
    assert "'age' is gone" in ending
    assert "source rows of release r2, and found 400" in ending
    assert served(releases) == "B"
    assert night("r3", "A", rows=400, allow_changes=True) == "Published"


def test_the_command_that_made_an_earlier_release_may_be_given_again(publish, night):
    publish("AB")
    assert night("r1", "A").endswith("latest stays r2")


def as_an_earlier_version_wrote_it(releases):
    drop_fields(releases, "latest.json", "left_behind", "replaced")


@pytest.mark.parametrize("rewrite", [lambda _: None, as_an_earlier_version_wrote_it])
@pytest.mark.parametrize("rewritten_after", ["rollback", "release"])
def test_what_was_rolled_back_stays_back(publish, night, releases, rewrite, rewritten_after):
    publish("ABCD")
    roll_back(releases, "r3")
    if rewritten_after == "rollback":
        rewrite(releases)
    night("r5", "E")
    if rewritten_after == "release":
        rewrite(releases)
    assert prune(releases, 1, None, dry_run=True).releases == ["r1", "r2", "r3"]
    assert night("r6", "D").endswith("was rolled back; latest stays r5")
    assert revoke(releases, "r5", "wrong") == "r3"


@pytest.mark.parametrize("ask", ["rollback", "force"])
def test_until_someone_asks_for_it(publish, night, releases, ask):
    publish("AB")
    roll_back(releases, "r1")
    if ask == "rollback":
        roll_back(releases, "r2")
    else:
        night("r3", "B", force=True)
    night("r4", "C")
    assert night("r5", "B") == "Published"


def test_a_revocation_leaves_no_latest_rather_than_one_that_was_rolled_back(publish, releases):
    publish("AB")
    roll_back(releases, "r1")
    assert revoke(releases, "r1", "wrong") is None
    with pytest.raises(InputError, match="revoked or rolled back"):
        served(releases)


def test_a_rollback_holds_against_an_older_release_of_the_same_inputs(publish, night, releases):
    publish("ABA")
    roll_back(releases, "r2")
    assert night("r4", "A").endswith("latest stays r2")
    assert revoke(releases, "r2", "wrong") is None


def test_a_rollback_to_a_newer_release_holds_too(publish, night, releases):
    publish("AB")
    roll_back(releases, "r1")
    roll_back(releases, "r2")
    assert night("r3", "A").endswith("latest stays r2")


def test_damage_undoes_no_rollback(publish, night, releases):
    publish("AB")
    roll_back(releases, "r1")
    releases.store.delete("releases/r2/data/dp/part-00000.parquet")
    assert night("r3", "B").endswith("latest stays r1")
    overwrite(releases, "latest.json", lambda _: b"{")
    with pytest.raises(IntegrityError, match="rollback` rewrites it"):
        night("r3", "B")


def test_a_rollback_that_failed_leaves_nothing_behind(publish, night, releases):
    publish("ABC")
    just_before(releases, "latest.json", lambda: revoke(releases, "r1", "wrong"))
    with pytest.raises(InputError):
        roll_back(releases, "r1")
    assert revoke(releases, "r3", "wrong") == "r2"


def test_the_next_run_finishes_for_a_publisher_that_died_before_latest(publish, night, releases):
    publish("A")
    pointer = releases.store.read("latest.json")
    night("r2", "B")
    overwrite(releases, "latest.json", lambda _: pointer)
    assert night("r3", "B").startswith("Unchanged")
    assert releases.latest_id() == "r2"


@pytest.mark.parametrize(
    ("was", "now", "change"),
    [
        ("id", "categorical", "'customer' went from id to categorical"),
        ("id", "numeric", "'customer' went from text to integer and from id to numeric"),
        ("id", "drop", "'customer' is gone"),
        ("drop", "id", "'customer' is new"),
    ],
)
def test_another_type_is_a_changed_schema(night, releases, was, now, change):
    night("r1", "A", types={"customer": was})
    assert f"the columns of release r1, but {change} (" in night("r2", "B", types={"customer": now})
    assert night("r2", "B", types={"customer": now}, allow_changes=True) == "Published"
    assert diff(releases, "r1", "r2")["schema"] == [change]


def test_a_dropped_column_may_come_and_go(night):
    for n, types in enumerate([{}, {"notes": "drop"}, {}]):
        assert night(f"r{n}", f"source {n}", types=types) == "Published"


def test_losing_a_dataset_needs_leave_and_the_next_usual_run_brings_it_back(night, releases):
    usual = {"definitions": ["ftu", "dp"], "changes": {"allow_schema": True}}
    fewer = usual | {"definitions": ["dp"]}
    night("r1", "A", **usual)
    assert "release r1, but `definitions` lacks ftu (if that" in night("r2", "A", **fewer)
    assert night("r2", "A", **fewer, allow_changes=True) == "Published"
    assert "lacks ftu" in releases.events.all()[0].reason
    assert night("r3", "A", **usual) == "Published"
    assert list(releases.manifest().datasets) == ["ftu", "dp"]


def test_a_cosmetic_edit_does_not_bring_rolled_back_files_back(night, tmp_path):
    night("r1", "A")
    night("r2", "B")
    roll_back(Releases(tmp_path / "releases/loans"), "r1")
    assert "release r2, which was rolled back" in night("r3", "B", description="new")
    assert night("r3", "A", description="new") == "Published"
    assert night("r4", "B", description="new", force=True) == "Published"


def test_turning_privacy_on_skips_no_check_and_spends_nothing(night, write_tiny_config, release):
    night("r1", "A")
    types = {"sex": "text", "credit_score": "integer", "education": "text", "approved": "text"}
    path = write_tiny_config(privacy={"epsilon": 1}, types=types)
    result = release(path)
    assert result.status == "blocked"
    assert "'credit_score' is new" in result.message
    assert "`definitions` lacks dp" in result.message
    assert Run(load_config(path)).ledger.spent == 0


def test_turning_privacy_on_still_misses_rows_and_can_be_allowed(night):
    private = {"privacy": {"epsilon": 1}, "rows": 400}
    night("r1", "A")
    assert "50% of the source rows of release r1, and found 400" in night("r2", "B", **private)
    assert night("r2", "B", allow_changes=True, **private) == "Published"
