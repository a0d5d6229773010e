"""What the card and the Croissant file say about loading a release on S3 that has durations."""

import json
import re

import duckdb
import mlcroissant
import numpy as np
import pandas as pd
import pytest

from fairrelease.catalog.releases import Releases
from fairrelease.catalog.state import Event
from fairrelease.reports.croissant import croissant
from fairrelease.reports.pages import render_card


@pytest.fixture(scope="module")
def releases(s3, loans, write_config_in, release, tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("waits"), loans[["credit_score", "sex", "approved"]]
    waits = pd.to_timedelta(np.random.default_rng(0).integers(1, 20, len(table)), unit="min")
    table = table.assign(wait=waits.as_unit("ms").where(table.index % 9 > 0))
    table[:1_500].to_parquet(folder / "waits.parquet")
    s3.create_bucket(Bucket="cards")
    config = write_config_in(
        folder,
        source="waits.parquet",
        destination="s3://cards/fair",
        definitions=["none"],
        objective="likelihood",
        graph={"edges": [["credit_score", "approved"], ["sex", "approved"]]},
        gates={"ftu": 0.2, "dp": 0.2, "utility": 0.5},
    )
    result = release(config, "one")
    assert result.status == "published", result.message
    return Releases("s3://cards/fair/loans")


@pytest.fixture
def copy(releases, tmp_path):
    for path in releases.paths("one"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(releases.store.read(f"releases/one/{path}"))
    return tmp_path


@pytest.mark.parametrize("library", ["pandas", "polars"])  # DuckDB would download an extension
def test_the_card_s_lines_load_the_table_from_s3(releases, library, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    card = releases.store.read("releases/one/README.md").decode()
    (lines,) = re.findall(rf"```python\n(import os, {library}.*?)```", card, re.DOTALL)
    exec(lines, scope := {})
    assert scope["folder"] == "s3://cards/fair/loans/releases/one/data/none"
    table = scope["table"] if library == "pandas" else scope["table"].to_pandas()
    pd.testing.assert_frame_equal(table, releases.table("none"))


def test_the_card_gives_the_unit_of_the_numbers_that_duckdb_shows(releases, copy):
    assert "| wait | duration, in milliseconds |" in (copy / "README.md").read_text()
    [(longest,)] = duckdb.read_parquet(f"{copy}/data/none/*.parquet").max("wait").fetchall()
    assert pd.Timedelta(milliseconds=longest) == releases.table("none").wait.max()


def test_mlcroissant_loads_durations(releases, copy):
    dataset = mlcroissant.Dataset(copy / "croissant.json")
    assert (dataset.metadata.issues.errors, dataset.metadata.issues.warnings) == (set(), set())
    loaded = pd.Series([record["none/wait"] for record in dataset.records("none")])
    assert loaded.tolist() == releases.table("none").wait.tolist()
    assert "milliseconds" in dataset.metadata.record_sets[0].fields[-1].description


def test_croissant_has_what_its_specification_requires(releases, copy):
    unstated, manifest = json.loads((copy / "croissant.json").read_text()), releases.manifest()
    assert unstated["url"] == "s3://cards/fair/loans/releases/one"
    assert "not named" in unstated["creator"]["name"]
    assert "Not stated" in unstated["license"]
    assert json.loads(croissant(manifest, "/a b/one"))["url"] == "file:///a%20b/one"

    given = {"url": "https://example.org/loans", "creator": "Risk", "license": "CC-BY-4.0"}
    manifest = manifest.replace(config=manifest.config | given)
    stated = json.loads(croissant(manifest, "s3://cards"))
    assert [stated["url"], stated["creator"]["name"], stated["license"]] == list(given.values())
    assert "Published by: Risk" in render_card(manifest, "s3://cards")


def test_the_card_s_lines_say_why_a_release_on_s3_was_revoked(releases, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    releases.events.record(Event(kind="revoke", release_id="gone", reason="It has real names"))
    manifest = releases.manifest().replace(release_id="gone")
    card = render_card(manifest, releases.place("gone"))
    for lines in re.findall(r"```python\n(import os, (?:pandas|polars).*?)```", card, re.DOTALL):
        with pytest.raises(RuntimeError, match=r"gone was revoked\. It has real names"):
            exec(lines, {})
