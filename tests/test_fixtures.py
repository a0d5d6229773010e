"""What earlier versions stored still opens, whole."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
from publishers import FIRST, publish_table

import fairrelease
from fairrelease.catalog.diff import schema_changes
from fairrelease.catalog.manifest import Manifest
from fairrelease.catalog.migrations import MANIFEST_FORMAT
from fairrelease.catalog.releases import Releases
from fairrelease.config import Privacy, detached_config
from fairrelease.decaf import Decaf, Fairness
from fairrelease.decaf.private.stand_ins import stand_in_rows
from fairrelease.ingest.snapshot import take_snapshot
from fairrelease.pipeline.cleanup import read_recipe
from fairrelease.private.ledger import Ledger
from fairrelease.private.public import StoredMeasurements
from fairrelease.reports.pages import render_card
from fairrelease.storage.workspace import Workspace

FIXTURES = Path(__file__).parent / "fixtures"
COLUMNS = ["sex", "credit_score", "education", "approved"]


@pytest.fixture(params=sorted(FIXTURES.glob("*/loans")), ids=lambda path: path.parent.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param.parent, tmp_path / "stored")


def test_a_release_opens_and_its_history_goes_on(stored, cli):
    dataset = stored / "loans"
    table = fairrelease.read(dataset, "dp")
    assert (len(table), list(table.columns)) == (1_500, COLUMNS)
    for command in ["verify", "list", "show"]:
        assert cli(command, dataset)[0] == 0
    assert "seed" in cli("diff", dataset, "withdrawn")[1]
    with pytest.raises(fairrelease.InputError, match=r"revoked .* \(an example\)"):
        fairrelease.read(dataset, "dp", release="withdrawn")

    releases = Releases(dataset)
    assert releases.manifest().datasets["dp"].audit.gate("dp").verdict == "passed"
    assert publish_table(releases, "next", FIRST, sequence=3) == "next"
    assert cli("rollback", dataset, "--to", "first")[0] == 0


def test_show_gives_a_stored_manifest_as_it_is_with_its_checksum(stored, cli):
    written = json.loads((stored / "loans/releases/first/manifest.json").read_text())
    assert json.loads(cli("show", stored / "loans", "--json")[1]) == written | {"events": []}


@pytest.mark.parametrize("version", ["c3fd991", "7e228db"])
def test_an_earlier_manifest_is_migrated_and_shown_with_its_checksum(version, tmp_path, cli):
    written = (FIXTURES / f"workspaces/{version}/runs/published/manifest.json").read_bytes()
    releases = Releases(tmp_path)
    releases.store.swap("releases/published/manifest.json", None, written)
    shown = json.loads(cli("show", tmp_path, "--release", "published", "--json")[1])
    assert shown["checksum"] == json.loads(written)["checksum"]
    manifest = releases.manifest("published")
    assert manifest.format_version == MANIFEST_FORMAT
    assert manifest.datasets["none"].audit.gate("utility").is_floor


def test_a_recipe_from_before_keys_were_found_takes_the_config_s(tmp_path):
    workspace = Workspace(str(tmp_path), "loans")
    written = (FIXTURES / "workspaces/c3fd991/runs/published/recipe.json").read_bytes()
    workspace.keep_for("one", "recipe.json", written)
    assert read_recipe(workspace, "one", {"entity_key": ["who"]}).snapshot.key.names == ["who"]


def test_the_source_of_a_stored_release_still_has_its_schema(stored, make_config, loans, tmp_path):
    loans[COLUMNS].to_csv(tmp_path / "same.csv", index=False)
    config = make_config(source="same.csv")
    today = take_snapshot(config, Workspace.of(config)).record
    assert schema_changes(Releases(stored / "loans").manifest().source, today) == []


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*/model")), ids=lambda p: p.parent.name)
def test_a_saved_model_still_makes_the_table_it_learnt(path, loans):
    model = Decaf.load(path, device="cpu")
    parity = Fairness("dp", protected=["sex"], target="approved", favourable="yes")
    real, plain, fair = (
        (table.approved == "yes").groupby(table.sex).mean()
        for table in [loans[:1_500], model.sample(20_000), model.sample(20_000, fairness=parity)]
    )
    assert abs(plain - real).max() < 0.04
    assert abs(fair.male - fair.female) < 0.04 < 0.1 < plain.male - plain.female


def test_a_saved_model_keeps_its_identifiers_and_its_calendar_of_years():
    made = Decaf.load(FIXTURES / "v2/model", device="cpu").sample(500)
    assert made.who.tolist() == list(range(10_000, 10_500))
    assert made.born.dt.is_year_start.all()


def test_a_saved_model_keeps_its_relations_and_its_shapes():
    model = Decaf.load(FIXTURES / "v3/model", device="cpu")
    made = model.sample(500)
    assert len(model.relations) == 4
    assert (made.net == made.gross - made.tax).all()
    assert (made.closed - made.opened).dt.days.between(0, 30).all()
    assert made.opened.dt.day_of_week.max() == 4
    assert (made.branch.str[0] == made.region).all()
    assert (abs(made.lat - made.lat.round()) < 0.3).mean() > 0.95


def test_a_manifest_of_format_2_opens_whole():
    manifest = Manifest.from_json((FIXTURES / "v2/manifest.json").read_bytes(), "the fixture")
    dataset = manifest.datasets["odds"]
    assert (manifest.format_version, manifest.verdict, dataset.audit.tolerance) == (
        MANIFEST_FORMAT,
        "passed",
        0.1,
    )
    assert [gate.title for gate in dataset.audit.gates if gate.columns] == [
        "odds without sex",
        "direction of income",
        "direction of income without sex",
    ]
    assert "It met every constraint" in render_card(manifest, "releases/loans")


def test_a_manifest_of_format_3_opens_as_one_table():
    stored = (FIXTURES / "v3/manifest.json").read_bytes()
    manifest = Manifest.from_json(stored, "the fixture")
    assert (json.loads(stored)["format_version"], manifest.format_version) == (3, MANIFEST_FORMAT)
    assert (manifest.verdict, manifest.source.has_histories) == ("passed", False)
    assert [file.path for file in manifest.data_files] == ["data/dp/part-00000.parquet"]
    assert detached_config(manifest.config).tables == {}
    assert "Main table" not in render_card(manifest, "releases/loans")


def numbers_in(value):
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [number for item in items for number in numbers_in(item)]
    return [value] if isinstance(value, int | float) and not isinstance(value, bool) else []


@pytest.mark.parametrize(
    "path",
    sorted(FIXTURES.rglob("manifest.json")),
    ids=lambda path: str(path.relative_to(FIXTURES)),
)
def test_every_stored_figure_of_a_gate_is_in_its_typed_finding(path):
    manifest = Manifest.from_json(path.read_bytes(), "the fixture")
    assert Manifest.from_json(manifest.to_json(), "its copy") == manifest
    for name, dataset in json.loads(path.read_text())["datasets"].items():
        findings = manifest.datasets[name].audit.gates
        for stored, finding in zip(dataset["audit"]["gates"], findings, strict=True):
            assert not Counter(numbers_in(stored)) - Counter(numbers_in(finding.model_dump()))


def test_a_blurred_manifest_opens_whole():
    manifest = Manifest.from_json((FIXTURES / "blurred/manifest.json").read_bytes(), "the fixture")
    groups = {
        group.group: group for group in manifest.datasets["opportunity"].audit.gate("dp").groups
    }
    assert (manifest.is_blurred, manifest.verdict) == (True, "passed")
    assert (groups["m & C"].people > 20, groups["f & C"].people) == (True, None)
    assert "are blurred" in render_card(manifest, "releases/x")


def test_a_private_release_its_ledger_and_its_noisy_counts_still_open():
    folder = FIXTURES / "v3/private"
    manifest = Manifest.from_json((folder / "manifest.json").read_bytes(), "the fixture")
    assert "Epsilon 4, delta 1e-06" in render_card(manifest, "releases/loans")
    ledger = Ledger(Workspace(str(folder / "workspace"), "loans"), Privacy(epsilon=4))
    assert ledger.spent == manifest.privacy.spent == 4
    found = StoredMeasurements.model_validate_json(ledger.answer(ledger.entries[0])).measurements
    rows = stand_in_rows(found, 2_000, seed=0)
    assert list(rows) == COLUMNS
    assert 0.1 < (rows.approved == "yes").groupby(rows.sex).mean().diff().iloc[1] < 0.3
