"""What stays in the workspace once a run has ended, and after `erase`."""

import json
import os
import re
import shutil
import threading
from pathlib import Path

import pandas as pd
import pytest
from nights import start_run

import fairrelease
from fairrelease import FairreleaseError, InputError
from fairrelease.catalog.maintenance import revoke
from fairrelease.catalog.releases import Releases
from fairrelease.config import load_config
from fairrelease.decaf import sampler
from fairrelease.errors import TransientError
from fairrelease.pipeline import cleanup, stages, synthesize
from fairrelease.pipeline.disclosure import SECRET
from fairrelease.storage.store import FolderStore
from fairrelease.storage.workspace import Workspace

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("one_gate")]
FIXTURES = Path(__file__).parents[1] / "fixtures/workspaces"
CONFIG = {
    "name": "loans",
    "source": "loans.csv",
    "destination": "releases",
    "protected": ["sex"],
    "target": "approved",
    "favourable": "yes",
    "definitions": ["none"],
    "objective": "likelihood",
    "graph": {"edges": [["sex", "approved"], ["credit_score", "approved"]]},
    "gates": {"utility": 0.5},
}
SAFE = {"secrets/key", "ledger/000000.json", "answers/a.json", "mine/notes.txt"}
BLOCKING = {"gates": {"utility": 2}}


def write_config(**settings):
    Path("loans.yaml").write_text(json.dumps(CONFIG | settings))
    return "loans.yaml"


def night(release_id, settings=(), **options):
    return fairrelease.release(write_config(**dict(settings)), release_id=release_id, **options)


def workspace():
    return Workspace.of(load_config("loans.yaml"))


def objects():
    return set(workspace().store.listing("objects/"))


def tables():
    return {key for key in objects() if key.endswith(".parquet")}


def lose_a_row():
    pd.read_csv("loans.csv")[:-1].to_csv("loans.csv", index=False)


def wait(days):
    for path in Path(".fairrelease").rglob("*"):
        os.utime(path, (path.stat().st_mtime - days * 86_400,) * 2)


@pytest.fixture(scope="module")
def first_night(tmp_path_factory, loans, one_gate):
    folder, kept = tmp_path_factory.mktemp("night"), tmp_path_factory.mktemp("kept")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        source = loans[["sex", "credit_score", "approved"]][:1_500]
        source.assign(approved=source.approved.mask(source.index < 9)).to_csv(
            "loans.csv", index=False
        )
        assert night("one").status == "published"
    shutil.copytree(folder, kept, dirs_exist_ok=True)
    return folder, kept


@pytest.fixture(autouse=True)
def needed(first_night, monkeypatch):
    """Go back to the end of the first night, and give the tables that it left."""
    folder, kept = first_night
    shutil.rmtree(folder)
    shutil.copytree(kept, folder)
    monkeypatch.chdir(folder)
    return tables()


def test_a_release_keeps_one_copy_of_its_rows_and_is_reproduced_from_it(needed, cli):
    sizes = [len(pd.read_parquet(f"{workspace().store.location}/{key}")) for key in needed]
    assert sorted(sizes) == [0, 9, 1_491]  # the schema, and the rows without and with a target
    before = objects()
    assert night("two").status == "unchanged"
    assert cli("reproduce", "releases/loans")[0] == 0
    assert objects() == before


def test_a_recipe_of_format_1_is_reproduced_with_the_seeds_of_its_time(cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sampler, "spelled_out", lambda _: "dp/approved/sex/0.1")
        gates = {"ftu": 0.3, "dp": 0.3, "utility": 0.5}
        night("two", {"definitions": ["none", "dp"], "tolerance": 0.1, "gates": gates})
    recipe = json.loads(workspace().kept_for("two", "recipe.json")) | {"format_version": 1}
    workspace().keep_for("two", "recipe.json", json.dumps(recipe).encode())
    assert cli("reproduce", "releases/loans", "--release", "two")[0] == 0


def test_a_block_leaves_its_report_and_for_a_week_its_model(needed, monkeypatch):
    before = objects()
    lose_a_row()
    result = night("two", BLOCKING | {"seed": 1})
    assert (result.status, tables()) == ("blocked", needed)
    assert len(objects() - before) == 2
    report = Path(result.report).read_text()

    monkeypatch.delattr(synthesize.Decaf, "train")
    assert night("three", {"changes": {"min_rows": 1}}).status == "blocked"
    assert night("four", BLOCKING | {"seed": 1}).message == result.message
    wait(days=8)
    night("five", {"changes": {"min_rows": 1}})
    assert (objects(), Path(result.report).read_text()) == (before, report)


def test_a_standing_release_keeps_its_model(monkeypatch):
    wait(days=8)
    assert night("two").status == "unchanged"
    monkeypatch.delattr(synthesize.Decaf, "train")
    assert night("two", {"gates": {"utility": 0.4}}).status == "published"


def test_a_model_that_failed_a_privacy_gate_goes_at_once(monkeypatch, all_gates):
    before, judge = objects(), stages.audit_table

    def leaking(*arguments):
        found = judge(*arguments)
        copies = found.gate("privacy")
        gates = [gate.replace(problem="copies") if gate is copies else gate for gate in found.gates]
        return found.replace(gates=gates)

    monkeypatch.setattr(stages, "audit_table", leaking)
    assert (night("two", {"seed": 1}).message, objects()) == ("none: copies", before)


def test_a_dry_run_leaves_no_real_rows_and_its_very_files_are_published(needed, monkeypatch):
    lose_a_row()
    (file,) = night("two", dry_run=True).manifest.data_files
    assert tables() - needed == {f"objects/{file.sha256}.parquet"}
    monkeypatch.delattr(synthesize, "part_maker")
    assert night("two").manifest.data_files == [file]


@pytest.mark.parametrize("error", [InputError("bad"), ValueError("a row"), KeyboardInterrupt()])
def test_a_run_that_stops_short_leaves_no_rows(needed, monkeypatch, error):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(synthesize.Decaf, "train", fail)
    workspace().keep(f"errors/{'0' * 32}.txt", b"another row")
    wait(days=1)
    lose_a_row()
    with pytest.raises((FairreleaseError, KeyboardInterrupt)):
        night("two")
    assert tables() == needed
    assert len(workspace().store.listing("errors/")) == (type(error) is ValueError)


@pytest.mark.parametrize("step", ["README.md", "manifest.json"])
def test_a_failed_publication_leaves_no_rows_and_is_finished_after_another_run(
    needed, monkeypatch, step
):
    swap = FolderStore.swap

    def dying(store, key, *contents):
        assert key != f"releases/two/{step}"
        return swap(store, key, *contents)

    lose_a_row()
    with monkeypatch.context() as patch:
        patch.setattr(FolderStore, "swap", dying)
        with pytest.raises(FairreleaseError, match="publish stage failed"):
            night("two")
    assert len(tables() - needed) == 1  # the generated one
    wait(days=8)
    assert night("three", {"changes": {"min_rows": 1}}).status == "blocked"
    assert night("two").status == "published"


def test_what_a_killed_run_left_goes_with_the_next(needed):
    draft = Path(workspace().store.location, ".draft")
    workspace().put(b"real rows", "parquet")
    for key in [*SAFE, "objects/mine.csv", "stages/mine.json", "errors/mine.txt"]:
        workspace().keep(key, b"{}")
    draft.write_bytes(b"real ro")
    before = set(workspace().store.listing(""))
    night("two")
    assert (tables(), draft.exists()) == (needed, False)
    assert len(before - set(workspace().store.listing(""))) == 1


def test_a_revocation_frees_the_rows_of_every_release_that_it_reaches(cli):
    night("two", {"description": "the same files"})
    revoke(Releases("releases/loans"), "two", "wrong")
    assert (night("three").status, tables()) == ("blocked", set())
    assert cli("prune", "releases/loans", "--workspace", ".fairrelease")[0] == 0
    assert objects() == set()


@pytest.mark.parametrize("fault", ["empty", "unreachable"])
def test_a_faulty_destination_costs_no_release_its_snapshot(needed, fault):
    def unreachable(*_):
        raise TransientError("Cannot reach it")

    releases = Releases("elsewhere/loans")
    if fault == "unreachable":
        releases.store.read = releases.store.listing = unreachable
    wait(days=8)
    cleanup.sweep(workspace(), releases)
    assert (tables(), bool(workspace().kept_for("one", "recipe.json"))) == (needed, True)


def test_a_release_is_not_made_without_its_receipt(needed, monkeypatch):
    swap = FolderStore.swap

    def dying(store, key, *contents):
        assert key != "runs/two/published"
        return swap(store, key, *contents)

    monkeypatch.setattr(FolderStore, "swap", dying)
    with pytest.raises(FairreleaseError, match="publish stage failed"):
        night("two", force=True)
    assert Releases("releases/loans").ids() == ["one"]


def test_a_release_that_vanished_keeps_its_snapshot_until_the_owner_gives_it_up(needed, cli):
    prune = "prune", "releases/loans", "--workspace", ".fairrelease"
    shutil.rmtree("releases")
    lose_a_row()
    assert night("two").status == "published"
    (folder,) = re.findall(r"gone for good, delete (\S+) and", cli(*prune)[1])
    assert tables() > needed
    shutil.rmtree(folder)
    assert "gone for good" not in cli(*prune)[1]
    assert len(needed - tables()) == 1


def test_another_dataset_in_the_workspace_is_left_alone(needed, cli):
    first = workspace()
    before = first.store.listing("")
    assert night("two", {"name": "other"}, dry_run=True).status == "dry run"
    assert cli("erase", "loans.yaml")[0] == 0
    assert (objects(), first.store.listing("")) == (set(), before)


@pytest.mark.parametrize("text", [b"{", b'{"format_version": 99}'])
def test_a_recipe_that_cannot_be_read_stops_the_sweep_and_not_the_run(needed, caplog, text):
    workspace().keep_for("one", "recipe.json", text)
    assert night("two").status == "unchanged"
    assert tables() >= needed
    assert "runs/one/recipe.json" in caplog.text


def test_a_failure_to_clean_up_does_not_fail_a_published_run(monkeypatch, caplog):
    def refuse(store, key):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(FolderStore, "delete", refuse)
    assert night("two", force=True).status == "published"
    assert "Could not remove unneeded real rows" in caplog.text


def test_a_dataset_that_was_only_ever_blocked_is_pruned(cli):
    night("two", BLOCKING | {"name": "never"})
    assert (tables(), len(objects())) == (set(), 2)
    wait(days=1)
    assert cli("prune", "releases/never", "--workspace", ".fairrelease")[0] == 0
    assert {key.split("/")[0] for key in workspace().store.listing("")} == {"attempts", "secrets"}
    assert cli("prune", "releases/mistyped", "--workspace", ".fairrelease")[0] == 2


@pytest.mark.parametrize("version", ["c3fd991", "7e228db"])
def test_an_earlier_version_s_workspace_keeps_its_release_and_loses_its_block(
    version, place, tmp_path
):
    """The fixture has the real records, and only the names of the other files."""
    run = start_run(tmp_path, "new", destination=f"{place}/fair", workspace=f"{place}/private")
    folder = FIXTURES / version
    for key in (folder / "keys.txt").read_text().split():
        run.workspace.keep(key, (folder / key).read_bytes() if (folder / key).exists() else b"x")
    recipe = json.loads((folder / "runs/published/recipe.json").read_text())
    refs = [*recipe["snapshot"]["parts"], recipe["snapshot"]["template"], *recipe["model"].values()]
    with run.workspace.turn(pytest.fail):
        cleanup.sweep(run.workspace, run.releases)
        left = run.workspace.store.listing("objects/")
        assert set(left) == {f"objects/{ref['sha256']}.{ref['suffix']}" for ref in refs}
        assert run.workspace.kept_for("blocked", "report.html")
        assert cleanup.erase(run.workspace, run.releases, dry_run=False).releases == ["published"]
    assert not run.workspace.store.listing("objects/")


def test_erase_leaves_the_ledger_the_secrets_and_what_is_not_ours(cli):
    night("blocked", BLOCKING)
    secret = workspace().store.read(SECRET)
    for key in [*SAFE, "errors/a.txt"]:
        workspace().keep(key, b"{}")
    Path("loans.csv").rename("away.csv")
    before = workspace().store.listing("")
    code, text, _ = cli("erase", "loans.yaml", "--dry-run", "--json")
    assert (code, json.loads(text)["not_reproducible"]) == (0, ["one"])
    assert workspace().store.listing("") == before

    for _ in range(2):
        code, text, _ = cli("erase", "loans.yaml")
        assert (code, "Release one can no longer be reproduced" in text) == (0, True)
    assert text.count("was not written by") == text.count("mine/notes.txt was not") == 1
    left = {key for key in workspace().store.listing("") if not key.startswith("attempts/")}
    assert (left, workspace().store.read(SECRET)) == ({*SAFE, SECRET, "runs/one/published"}, secret)
    assert cli("verify", "releases/loans")[0] == 0

    Path("away.csv").rename("loans.csv")
    assert (night("two").status, objects()) == ("unchanged", set())
    assert night("two", force=True).status == "published"
    code, _, errors = cli("reproduce", "releases/loans", "--release", "one")
    assert (code, "rows of release one were erased" in errors) == (2, True)


def test_erase_waits_for_a_run_to_end(needed, cli):
    with workspace().turn(pytest.fail):
        erasing = threading.Thread(target=cli, args=["erase", "loans.yaml"])
        erasing.start()
        erasing.join(0.5)
        assert tables() == needed
    erasing.join()
    assert objects() == set()


def test_erase_follows_a_moved_destination_and_names_another_s_folder(needed, cli):
    earlier = workspace()
    code, text, _ = cli("erase", write_config(destination="another"))
    assert (code, f"{earlier.store.location} is of another destination" in text) == (0, True)
    assert "No run has used that folder" in text
    assert set(earlier.store.listing("objects/")) >= needed
    Path("releases").rename("moved")
    assert "Release one can no longer" in cli("erase", write_config(destination="moved"))[1]
    assert not earlier.store.listing("objects/")


def test_erase_on_s3_needs_no_destination(bucket, cli):
    local = workspace().store
    write_config(workspace=f"s3://{bucket}/private")
    for key in local.listing(""):
        workspace().keep(key, local.read(key))
    shutil.rmtree("releases")
    code, text, _ = cli("erase", "loans.yaml", "--json")
    said = json.loads(text)
    assert (code, said["not_reproducible"], len(said["notes"])) == (0, ["one"], 1)  # on versioning
    left = {key for key in workspace().store.listing("") if not key.startswith("attempts/")}
    assert left == {SECRET, "turn", "runs/one/published"}
