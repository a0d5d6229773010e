"""One night after another: what is skipped, reused, blocked and reported."""

import json
from datetime import timedelta

import pandas as pd
import pytest

from fairrelease.core import making, reproducing, sweeping
from fairrelease.core.audit.auditor import Auditor
from fairrelease.core.catalog.releases import Releases
from fairrelease.core.catalog.withdrawing import revoke, roll_back
from fairrelease.flows.release import release

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("prefect_server")]


@pytest.fixture
def night(write_tiny_config):
    def night(release_id, settings=(), **options):
        config = str(write_tiny_config(**dict(settings)))
        return release(config, release_id=release_id, **options, return_state=True)

    return night


@pytest.fixture
def published(tmp_path):
    return Releases(tmp_path / "releases/loans")


@pytest.fixture
def edit_source(write_tiny_config, tmp_path):
    original = pd.read_csv(tmp_path / "tiny.csv")
    return lambda edit, **how: edit(original).to_csv(tmp_path / "tiny.csv", index=False, **how)


@pytest.fixture
def forbid(monkeypatch):
    def forbid(*stages):
        for name in stages:
            monkeypatch.delattr(making, name)

    return forbid


def test_the_same_inputs_never_undo_a_rollback_or_a_revocation(
    night, published, forbid, edit_source
):
    assert night("one").name == night("two", seed=1).name == "Completed"
    forbid("train_model")
    roll_back(published, "one")
    edit_source(lambda table: table, sep=";")
    state = night("three", {"schedule": "0 2 * * *"}, seed=1)
    assert (state.name, state.is_completed()) == ("Unchanged", True)
    assert state.message.endswith("latest stays one")
    assert night("one").name == "Unchanged"

    revoke(published, "two", "wrong")
    for options in [{}, {"force": True}, {"settings": {"description": "the same files"}}]:
        state = night("four", seed=1, **options)
        assert state.name == "Blocked"
        assert "release two, which was revoked" in state.message
    assert (published.ids(), published.latest_id()) == (["one", "two"], "one")

    assert "already used" in night("one", force=True).message
    assert night("five", force=True).name == "Completed"
    assert published.latest_id() == "five"
    assert published.events.all()[-1].reason == "forced, with the inputs of release one"


def test_a_block_repeats_and_a_new_threshold_trains_nothing(night, published, forbid, monkeypatch):
    too_strict = {"gates": {"utility": 2}}
    first = night("one", too_strict)
    forbid("split_source", "find_graph", "train_model")
    monkeypatch.delattr("fairrelease.tasks.synthesize.generate_candidate")
    assert (first.name, night("two", too_strict).message) == ("Blocked", first.message)
    assert night("three").name == "Completed"
    assert published.manifest().split.earlier_attempts == 1


def test_a_new_description_audits_nothing(night, monkeypatch):
    night("one")
    monkeypatch.delattr(Auditor, "audit")
    assert night("two", {"description": "the same files"}).name == "Completed"


def test_damage_to_the_release_or_the_workspace_is_mended_by_the_next_run(
    night, published, tmp_path
):
    night("one")
    checksum = published.manifest().data_files[0].sha256
    for copy in [*tmp_path.rglob("part-*.parquet"), *tmp_path.rglob(f"{checksum}.parquet")]:
        copy.write_bytes(b"PAR1")
    assert night("two").name == "Completed"
    assert published.verify().data_files[0].sha256 == checksum


@pytest.mark.parametrize("last_write", ["README.md", "manifest.json"])
def test_the_same_command_finishes_a_publication_that_died(
    night, published, monkeypatch, last_write
):
    swap = type(published.store).swap

    def dying(store, key, *contents):
        written = swap(store, key, *contents)
        if key == f"releases/one/{last_write}":
            raise SystemError
        return written

    with monkeypatch.context() as patch:
        patch.setattr(type(published.store), "swap", dying)
        assert night("one").name == "Failed"
    assert night("one").is_completed()
    assert published.verify().release_id == "one"


def test_a_new_schema_or_a_collapse_blocks_until_it_is_allowed(night, published, edit_source):
    night("one")
    edit_source(lambda table: table.assign(credit_score=table.credit_score / 8, extra=True))
    state = night("two")
    assert state.name == "Blocked"
    assert "'credit_score' went from integer to float, 'extra' is new" in state.message
    assert night("two", {"changes": {"allow_schema": True}}).name == "Completed"

    edit_source(lambda table: table[:700])
    state = night("three", {"changes": {"allow_schema": True}})
    assert "at least 50% of the 1,500 source rows of release two, and found 700" in state.message
    assert night("three", allow_changes=True).name == "Completed"
    assert [event.kind for event in published.events.all()] == ["override"] * 2


def test_drift_and_edges_are_reported_and_a_pinned_graph_stays(
    night, published, edit_source, cli, tmp_path
):
    night("one")
    edit_source(lambda table: table.assign(credit_score=table.credit_score + 60))
    assert night("two", {"graph": {"pin": True}}).name == "Completed"
    pinned = published.manifest()
    assert pinned.graph == published.manifest("one").graph
    assert pinned.changes.drift["credit_score"] > 0.2 > 0.05 > pinned.changes.drift["education"]
    assert (
        cli("reproduce", published.store.location, "--workspace", tmp_path / ".fairrelease")[0] == 0
    )

    night("three", {"graph": {"edges": [["credit_score", "approved"], ["sex", "approved"]]}})
    assert published.manifest().changes.removed_edges == ["education -> approved"]
    assert "last 3 releases" in published.store.read("releases/three/report.html").decode()
    found = json.loads(cli("diff", published.store.location, "one", "--json")[1])
    assert (found["new"], found["identical_data"]) == ("three", False)
    assert found["removed_edges"] == ["education -> approved"]
    assert (next(iter(found["drift"]["none"])), list(found["config"])) == (
        "credit_score",
        ["graph.edges"],
    )
    assert "graph.pin" in cli("diff", published.store.location, "one", "two")[1]


def test_reproduce_names_what_differs(night, published, cli, tmp_path, monkeypatch):
    night("one")
    workspace = tmp_path / ".fairrelease"

    def reproduce(root=workspace):
        code, _, errors = cli("reproduce", published.store.location, "--workspace", root)
        return code, errors

    here = reproducing.environment()
    monkeypatch.setattr(reproducing, "environment", lambda: here | {"torch": "9.9"})
    assert reproduce()[0] == 0
    monkeypatch.setattr("fairrelease.decaf.likelihood._RATE", 0.03)
    code, errors = reproduce()
    assert code == 1
    assert "from the model on" in errors
    assert f"torch was {here['torch']} and is 9.9" in errors

    assert reproduce(tmp_path / "elsewhere")[0] == 2
    for table in workspace.rglob("*.parquet"):
        table.unlink()
    assert "The source differs" in reproduce()[1]


def test_retention_clears_the_workspace_of_all_but_what_reproduce_needs(
    night, published, edit_source, cli, tmp_path, monkeypatch
):
    night("one")
    workspace = tmp_path / ".fairrelease"
    recipe = json.loads(next(workspace.rglob("recipe.json")).read_text())
    (snapshot,) = workspace.rglob(recipe["snapshot"]["parts"][0]["sha256"] + "*")
    edit_source(lambda table: table[:-1])
    monkeypatch.setattr(sweeping, "GRACE", timedelta(0))
    assert night("two", {"retention": {"releases": 1}}).name == "Completed"
    assert (published.ids(), snapshot.exists()) == (["two"], False)
    assert "Removed 0 files" in cli("prune", published.store.location, "--workspace", workspace)[1]
    assert cli("reproduce", published.store.location, "--workspace", workspace)[0] == 0


def test_a_lost_group_blocks_before_training_and_its_return_is_published(
    night, published, edit_source, monkeypatch
):
    def with_a_third_group(table, n_rows):
        return table.assign(sex=table.sex.mask(table.index < n_rows, "other"))

    edit_source(lambda table: with_a_third_group(table, 400))
    assert night("one").name == "Completed"
    edit_source(lambda table: with_a_third_group(table, 3))
    with monkeypatch.context() as patch:
        patch.delattr(making, "train_model")
        state = night("two")
    assert state.name == "Blocked"
    assert "release one judged, but the release would lack 'other' of sex" in state.message
    assert night("two", allow_changes=True).name == "Completed"
    assert "'other' of sex" in published.events.all()[-1].reason

    edit_source(lambda table: with_a_third_group(table, 400))
    assert night("three").name == "Completed"
    assert published.manifest().data_files == published.manifest("one").data_files
