"""The card's lines load their own release, or else say what became of it."""

import json
import re
import shutil
import sys
from datetime import timedelta
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest

from fairrelease.catalog.manifest import Manifest
from fairrelease.catalog.releases import Releases
from fairrelease.catalog.state import Event
from fairrelease.reports.croissant import croissant
from fairrelease.reports.pages import render_card

STORED = (Path(__file__).parents[1] / "fixtures/v3/private/manifest.json").read_bytes()
MANIFEST = Manifest.from_json(STORED, "it").replace(release_id="one")
with_each_library = pytest.mark.parametrize("library", ["pandas", "duckdb", "polars"])


def write(folder, manifest, n_rows):
    (folder / "data/dp").mkdir(parents=True)
    pd.DataFrame({"n": range(n_rows)}).to_parquet(folder / "data/dp/part-00000.parquet")
    (folder / "manifest.json").write_bytes(manifest.to_json())


def run(library, home):
    card = render_card(MANIFEST, f"{home}/releases/one")
    (lines,) = re.findall(rf"```python\n(import os, {library}.*?)```", card, re.DOTALL)
    exec(lines, scope := {})
    return scope


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A dataset's folder, while the working folder has another release of the same id."""
    write(tmp_path / "it's {here}/releases/one", MANIFEST, 3)
    other = MANIFEST.replace(created_at=MANIFEST.created_at + timedelta(seconds=1))
    write(tmp_path / "work", other, 5)
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "it's {here}"


@with_each_library
def test_another_release_in_the_working_folder_is_not_loaded(library, home):
    assert len(run(library, home)["table"]) == 3
    Path("manifest.json").unlink()
    assert len(run(library, home)["table"]) == 3


@with_each_library
def test_a_copy_of_the_release_is_loaded(library, home, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.move(home / "releases/one", tmp_path / "copy"))
    assert len(run(library, home)["table"]) == 3


@with_each_library
@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({"kind": "revoke", "reason": 'It has "real" names'}, 'was revoked. It has "real" names'),
        ({"kind": "prune"}, "was pruned"),
        ({"kind": "flag"}, "could not be read.*index.html says why"),
    ],
)
def test_the_lines_say_why_the_rows_are_gone(library, home, event, message):
    Releases(home).events.record(Event(release_id="one", **event))
    shutil.rmtree(home / "releases/one/data")
    with pytest.raises(RuntimeError, match=f"Release one {message}"):
        run(library, home)


@pytest.mark.parametrize(
    ("home", "for_spark", "advice"),
    [
        ("s3://lake/loans", "s3a://lake/loans", "AWS variables"),
        ("gs://lake/loans", "gs://lake/loans", "Google's default credentials"),
        ("az://lake/loans", "abfss://lake@acme.dfs.core.windows.net/loans", "adlfs"),
    ],
)
def test_each_cloud_is_named_as_its_readers_need(home, for_spark, advice, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "acme")
    for name in "pyspark", "pyspark.sql":
        monkeypatch.setitem(sys.modules, name, Mock())
    read = run("pyspark", home)["spark"].read.parquet
    read.assert_called_once_with(f"{for_spark}/releases/one/data/dp")
    place = f"{home}/releases/one"
    card = render_card(MANIFEST, place)
    assert advice in card
    assert card.count(f"home, release = {home!r}") >= 3
    assert json.loads(croissant(MANIFEST, place))["url"] == place
