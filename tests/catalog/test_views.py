"""A dataset's page and its Iceberg tables follow whatever is done to its releases."""

from datetime import date, time
from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from publishers import publish_datasets, publish_table, table_of
from pyiceberg.catalog import load_catalog

import fairrelease
from fairrelease.config.iceberg import Iceberg
from fairrelease.pipeline.catch_up import catch_up, note_catalog


@pytest.fixture
def properties(tmp_path):
    (tmp_path / "db").mkdir()
    return {
        "type": "sql",
        "uri": f"sqlite:///{tmp_path}/db/c.db",
        "warehouse": f"file://{tmp_path}/w",
    }


@pytest.fixture
def week(releases, properties):
    """Three releases, which the catalogue has. It gives a definition's table as it is now."""
    for day, name in enumerate(["mon", "tue", "wed"], start=1):
        publish_table(releases, name, table_of(day), day=day, parts=2)
    note_catalog(releases, Iceberg(catalog=properties, namespace="fair"))
    assert catch_up(releases) == []
    return lambda definition="dp": load_catalog(**properties).load_table(f"fair.loans_{definition}")


def days(table, tag=None):
    snapshot = tag and table.snapshot_by_name(tag).snapshot_id
    return table.scan(snapshot_id=snapshot).to_pandas().x.tolist()[::3]


def page(releases):
    return " ".join(releases.store.read("index.html").decode().split())


def test_a_table_shows_latest_and_has_a_tag_for_each_release_without_a_copy(week, tmp_path):
    table = week()
    assert (days(table), days(table, "mon")) == ([3, 3], [1, 1])
    assert pl.scan_iceberg(table, reader_override="native").collect()["x"].sum() == 6
    assert not [*(tmp_path / "w").rglob("*.parquet")]


def test_it_follows_rollback_revoke_and_prune(week, releases, cli):
    dataset = releases.store.location
    assert cli("rollback", dataset, "--to", "tue", "--reason", "<b>late</b>")[0] == 0
    assert days(week()) == [2, 2]
    assert "The latest release is <b>tue</b>" in page(releases)
    assert "rolled back</span>. Release tue was made latest" in page(releases)
    assert "&lt;b&gt;late" in page(releases)

    cli("revoke", dataset, "--release", "tue", "--reason", "real names")
    table = week()
    assert (days(table), set(table.refs())) == ([1, 1], {"main", "mon", "wed"})
    entries = (
        entry
        for snapshot in table.snapshots()
        for manifest in snapshot.manifests(table.io)
        for entry in manifest.fetch_manifest_entry(table.io, discard_deleted=False)
    )
    assert {Path(entry.data_file.file_path).parts[-4] for entry in entries} == {"mon", "wed"}
    assert "(real names)" in page(releases)

    publish_table(releases, "thu", table_of(4), day=4)
    cli("prune", dataset, "--keep", 1)
    assert (days(week()), set(week().refs())) == ([4], {"main", "wed", "thu"})
    cli("revoke", dataset, "--release", "thu", "--reason", "all")
    assert days(week()) == []
    assert "There is no release to take" in page(releases)


def test_a_catalogue_that_was_down_is_caught_up(week, releases, cli, tmp_path):
    (tmp_path / "db").rename(tmp_path / "away")
    publish_table(releases, "thu", table_of(4), day=4)
    code, _, errors = cli("revoke", releases.store.location, "--release", "mon", "--reason", "x")
    assert (code, "Could not update the Iceberg tables" in errors) == (0, True)
    assert "<b>thu</b>" in page(releases)
    (tmp_path / "away").rename(tmp_path / "db")
    cli("prune", releases.store.location)
    assert (days(week()), set(week().refs())) == ([4], {"main", "tue", "wed", "thu"})


def test_columns_and_datasets_may_change_and_change_back(week, releases, cli):
    wider = pd.DataFrame(
        {
            "x": ["a"],
            "a.b c": pd.Categorical(["b"]),
            "day": [date(2026, 1, 2)],
            "at": [pd.Timestamp("2026-01-02 03:04", tz="UTC")],
            "fee": [Decimal("1.50")],
            "time": [time(3, 4)],
            "small": pd.array([7], "int8"),
            "flag": [True],
        }
    )
    publish_datasets(releases, "main", {"dp": [wider], "ftu": [table_of(9)]}, day=4)
    assert catch_up(releases) == []
    assert week().scan().to_pandas().astype(object).equals(wider.astype(object))
    assert (days(week(), "mon"), days(week("ftu"))) == ([1, 1], [9])
    cli("rollback", releases.store.location, "--to", "wed")
    assert (week().schema().column_names, days(week()), days(week("ftu"))) == (["x"], [3, 3], [])


def test_somebody_elses_table_is_left_alone(releases, properties):
    catalog = load_catalog(**properties)
    catalog.create_namespace("fair")
    theirs = catalog.create_table("fair.loans_dp", pl.DataFrame({"y": [1]}).to_arrow().schema)
    publish_table(releases, "mon", table_of(1))
    (warning,) = catch_up(releases, Iceberg(catalog=properties, namespace="fair"))
    assert "is not this dataset's" in warning
    assert catalog.load_table("fair.loans_dp").metadata == theirs.metadata


@pytest.mark.slow
def test_a_run_keeps_secrets_at_home_and_a_revoked_report_says_so(
    write_tiny_config, properties, cli, tmp_path, one_gate, caplog
):
    catalog = properties | {
        "uri": "sqlite:///db/c.db",
        "warehouse": "w",
        "s3.secret-access-key": "hunter2",
    }
    config = write_tiny_config(iceberg={"catalog": catalog, "namespace": "fair"})
    said = fairrelease.release(config, release_id="mon").to_dict(), caplog.text
    assert len(load_catalog(**properties).load_table("fair.loans_none").scan().to_arrow()) > 1_000
    files = [*(tmp_path / "releases").rglob("*.*"), *(tmp_path / "w").rglob("*.json")]
    assert not any(
        b"hunter2" in text for text in [*map(Path.read_bytes, files), str(said).encode()]
    )

    assert [*(tmp_path / "w").rglob("*.json")]
    with pytest.warns(RuntimeWarning, match="in 'fair' no longer follow"):
        assert fairrelease.release(write_tiny_config()).status == "unchanged"

    cli("revoke", tmp_path / "releases/loans", "--release", "mon", "--reason", "<i>names</i>")
    report, card = (
        (tmp_path / "releases/loans/releases/mon" / name).read_text()
        for name in ["report.html", "README.md"]
    )
    assert report.index("This release was revoked") < report.index("<h1")
    assert card.index("This release was revoked") < card.index("# ")
    assert "<i>names" not in report + card
