"""One night after another: what is skipped, reused, blocked and reported."""

import json
import re

import pandas as pd
import pytest
import torch

from fairrelease import FairreleaseError, InputError
from fairrelease.catalog.maintenance import revoke, roll_back
from fairrelease.catalog.releases import Releases
from fairrelease.pipeline import reproduction, synthesize
from fairrelease.storage.workspace import Workspace

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("one_gate")]

NEEDED_BY = {
    "split": "real_data.split_rows",
    "discover": "synthesize.build_graph",
    "train": "synthesize.Decaf.train",
    "generate": "synthesize.part_maker",
    "audit": "stages.audit_table",
}


@pytest.fixture
def night(write_tiny_config, release):
    def night(release_id, settings=(), **options):
        config = str(write_tiny_config(**dict(settings)))
        return release(config, release_id=release_id, **options)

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
            monkeypatch.delattr(f"fairrelease.pipeline.{NEEDED_BY[name]}")

    return forbid


def test_the_same_inputs_never_undo_a_rollback_or_a_revocation(
    night, published, forbid, edit_source
):
    assert night("one").status == night("two", seed=1).status == "published"
    forbid("train")
    roll_back(published, "one")
    edit_source(lambda table: table, sep=";")
    result = night("three", {"schedule": "0 2 * * *"}, seed=1)
    assert result.status == "unchanged"
    assert result.message.endswith("latest stays one")
    assert night("one").status == "unchanged"

    revoke(published, "two", "wrong")
    for options in [{}, {"force": True}, {"settings": {"description": "the same files"}}]:
        result = night("four", seed=1, **options)
        assert result.status == "blocked"
        assert "release two, which was revoked" in result.message
    assert (published.ids(), published.latest_id()) == (["one", "two"], "one")

    with pytest.raises(InputError, match="already used"):
        night("one", force=True)
    assert night("five", force=True).status == "published"
    assert published.latest_id() == "five"
    assert published.events.all()[-1].reason == "forced, with the inputs of release one"


def test_a_block_repeats_and_a_new_threshold_trains_nothing(night, published, forbid):
    too_strict = {"gates": {"utility": 2}}
    first = night("one", too_strict)
    forbid("discover", "train")
    assert (first.status, night("two", too_strict).message) == ("blocked", first.message)
    assert re.match(r"none: utility \d\.\d+ is under the threshold 2 ", first.message)
    assert night("three").status == "published"
    assert published.manifest().split.earlier_attempts == 1


def test_a_new_map_does_not_hide_earlier_attempts(night, published):
    night("one", {"gates": {"utility": 2}})
    night("two", {"columns": {"education": {"map": {"master": "higher"}}}})
    assert published.manifest().split.earlier_attempts == 1


def test_a_new_description_audits_nothing(night, forbid):
    night("one")
    forbid("audit")
    assert night("two", {"description": "the same files"}).status == "published"


def test_damage_to_the_release_or_the_workspace_is_mended_by_the_next_run(
    night, published, tmp_path
):
    night("one")
    checksum = published.manifest().data_files[0].sha256
    for copy in [*tmp_path.rglob("part-*.parquet"), *tmp_path.rglob(f"{checksum}.parquet")]:
        copy.write_bytes(b"PAR1")
    assert night("two").status == "published"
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
        with pytest.raises(FairreleaseError, match="publish stage failed"):
            night("one")
    assert night("one").status != "blocked"
    assert published.verify().release_id == "one"


def test_a_new_schema_or_a_collapse_blocks_until_it_is_allowed(night, published, edit_source):
    night("one")
    edit_source(lambda table: table.assign(credit_score=table.credit_score / 8, extra=True))
    result = night("two")
    assert result.status == "blocked"
    assert "'credit_score' went from integer to float, 'extra' is new" in result.message
    assert night("two", {"changes": {"allow_schema": True}}).status == "published"

    edit_source(lambda table: table[:700])
    result = night("three", {"changes": {"allow_schema": True}})
    assert "at least 50% of the 1,500 source rows of release two, and found 700" in result.message
    assert night("three", allow_changes=True).status == "published"
    assert [event.kind for event in published.events.all()] == ["override"] * 2


def test_drift_and_edges_are_reported_and_a_pinned_graph_stays(
    night, published, edit_source, cli, tmp_path
):
    night("one")
    edit_source(lambda table: table.assign(credit_score=table.credit_score + 60))
    assert night("two", {"graph": {"pin": True}}).status == "published"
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

    here = reproduction.environment()
    monkeypatch.setattr(reproduction, "environment", lambda: here | {"torch": "9.9"})
    assert reproduce()[0] == 0
    monkeypatch.setattr("fairrelease.decaf.generator.training._RATE", 0.03)
    code, errors = reproduce()
    assert code == 1
    assert "from the model on" in errors
    assert f"torch was {here['torch']} and is 9.9" in errors

    assert reproduce(tmp_path / "elsewhere")[0] == 2
    for table in workspace.rglob("*.parquet"):
        table.unlink()
    assert "The source differs" in reproduce()[1]


def test_reproduce_trains_on_as_many_threads_as_the_trainer_had(night, tmp_path, monkeypatch):
    here, seen = synthesize.environment(), {}
    theirs = int(here["threads"]) + 1
    with monkeypatch.context() as patch:
        patch.setattr(synthesize, "environment", lambda: here | {"threads": str(theirs)})
        manifest = night("one").manifest

    def spy_on(method):
        work = getattr(synthesize.Decaf, method)

        def spy(*arguments, **options):
            seen[method] = torch.get_num_threads()
            with reproduction._threads(int(here["threads"])):  # as the release really was made
                return work(*arguments, **options)

        monkeypatch.setattr(synthesize.Decaf, method, spy)

    spy_on("train")
    spy_on("calibrated_sampler")
    workspace = Workspace(str(tmp_path / ".fairrelease"), manifest.workspace_folder)
    reproduction.reproduce(manifest, workspace)
    assert seen == {"train": theirs, "calibrated_sampler": theirs - 1}

    later = manifest.replace(config=manifest.config | {"epsilon": 1})
    with pytest.raises(InputError, match="newer format; upgrade"):
        reproduction.reproduce(later, workspace)


def test_retention_clears_the_workspace_of_all_but_what_reproduce_needs(
    night, published, edit_source, cli, tmp_path
):
    night("one")
    workspace = tmp_path / ".fairrelease"
    recipe = json.loads(next(workspace.rglob("recipe.json")).read_text())
    (snapshot,) = workspace.rglob(recipe["snapshot"]["parts"][0]["sha256"] + "*")
    edit_source(lambda table: table[:-1])
    assert night("two", {"retention": {"releases": 1}}).status == "published"
    assert (published.ids(), snapshot.exists()) == (["two"], False)
    tables = {*workspace.rglob("*.parquet")}
    assert cli("prune", published.store.location, "--workspace", workspace)[0] == 0
    assert {*workspace.rglob("*.parquet")} == tables
    assert cli("reproduce", published.store.location, "--workspace", workspace)[0] == 0


def test_a_lost_group_blocks_before_training_and_its_return_is_published(
    night, published, edit_source, monkeypatch, all_gates
):
    def with_a_third_group(table, n_rows):
        return table.assign(sex=table.sex.mask(table.index < n_rows, "other"))

    edit_source(lambda table: with_a_third_group(table, 400))
    assert night("one").status == "published"
    edit_source(lambda table: with_a_third_group(table, 3))
    with monkeypatch.context() as patch:
        patch.delattr(synthesize.Decaf, "train")
        result = night("two")
    assert result.status == "blocked"
    assert "release one judged, but the release would lack 'other' of sex" in result.message
    assert night("two", allow_changes=True).status == "published"
    assert "'other' of sex" in published.events.all()[-1].reason

    edit_source(lambda table: with_a_third_group(table, 400))
    assert night("three").status == "published"
    assert published.manifest().data_files == published.manifest("one").data_files
