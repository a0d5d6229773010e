"""A release of linked tables is read, shown, rolled back and revoked as one."""

import json
from pathlib import Path

import mlcroissant
import pandas as pd
import pytest
from publishers import datasets_of, overwrite, publish_datasets
from pyiceberg.catalog import load_catalog

import fairrelease
from fairrelease.catalog.diff import schema_changes
from fairrelease.catalog.iceberg import table_name
from fairrelease.catalog.manifest import Manifest, SourceRecord, TableRecord
from fairrelease.config.iceberg import Iceberg
from fairrelease.pipeline.catch_up import catch_up, note_catalog
from fairrelease.reports.croissant import croissant
from fairrelease.reports.pages import render_card, render_report

FLAT = Manifest.from_json(
    (Path(__file__).parents[1] / "fixtures/v3/manifest.json").read_bytes(), "the fixture"
)
ODD = "<b>year</b>"


def columns(*names):
    return {
        "columns": dict.fromkeys(names, "numeric"),
        "stored_as": dict.fromkeys(names, "integer"),
    }


SOURCE = SourceRecord(
    fingerprint="0" * 64,
    rows=5,
    rows_without_target=0,
    is_panel=True,
    **columns("who", ODD),
    tables={
        "bills": TableRecord(
            parent="",
            key={"payer": "who", ODD: ODD},
            order_by=["bill"],
            **columns("payer", ODD, "bill"),
        ),
        "parts": TableRecord(parent="bills", key={"bill": "bill"}, order_by=[], **columns("bill")),
    },
)
CONFIG = FLAT.config | {"entity_key": ["who"], "order_by": [ODD]}


def tables_of(who, definition="dp"):
    """One person's two years, three bills and one part of a bill; then someone who has none."""
    bills = pd.DataFrame({"payer": who, ODD: [1, 1, 2], "bill": [who, who + 100, who + 200]})
    return {
        definition: [
            pd.DataFrame({"who": who, ODD: [1, 2]}),
            pd.DataFrame({"who": -who, ODD: [1]}),
        ],
        f"{definition}-bills": [bills, bills[:0]],
        f"{definition}-parts": [bills[["bill"]][:1], bills[["bill"]][:0]],
    }


def publish(releases, name, day, parts=None):
    parts = parts or tables_of(day)
    return publish_datasets(releases, name, parts, day=day, source=SOURCE, config=CONFIG)


@pytest.fixture
def home(releases):
    publish(releases, "mon", 1)
    publish(releases, "tue", 2)
    return Path(releases.store.location)


def test_each_table_is_read_and_pulled(home, cli, tmp_path):
    assert fairrelease.read(home, "dp").who.tolist() == [2, 2, -2]
    assert fairrelease.read(home, "dp", "mon", table="bills").bill.tolist() == [1, 101, 201]
    cli("pull", home, "--definition", "dp", "--table", "parts", "--out", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().split() == ["bill", "2"]
    with pytest.raises(fairrelease.InputError, match=r"no table 'bill'.* choose from bills, parts"):
        fairrelease.read(home, "dp", table="bill")


def test_a_damaged_child_table_fails_verify_and_a_rollback(home, cli):
    assert "all 6 files match" in cli("verify", home, "--release", "mon")[1]
    (home / "releases/mon/data/dp-parts/part-00001.parquet").write_bytes(b"")
    for command in ("verify", home, "--release", "mon"), ("rollback", home, "--to", "mon"):
        code, _, errors = cli(*command)
        assert (code, "dp-parts/part-00001.parquet of release mon" in errors) == (1, True)


@pytest.mark.parametrize("is_damaged", [False, True])
def test_an_empty_part_carries_no_revocation(home, releases, cli, is_damaged):
    if is_damaged:
        overwrite(releases, "releases/tue/manifest.json", lambda data: data[:-9])
    assert cli("revoke", home, "--release", "tue", "--reason", "x")[1].endswith("Latest is mon.\n")
    assert not [*home.glob("releases/tue/data/*/*")]
    assert releases.is_intact("mon")
    assert publish(releases, "wed", 3) == "wed"


def test_a_shared_child_file_takes_its_whole_dataset_and_no_other(home, releases, cli):
    shared = {"dp-bills": tables_of(2)["dp-bills"]}
    publish(releases, "wed", 3, tables_of(3) | shared | tables_of(4, "ftu"))
    said = cli("revoke", home, "--release", "tue", "--reason", "x")[1]
    assert "wed has some of its files, and so loses its dataset 'dp'." in said
    left = {path.parent.name for path in home.glob("releases/wed/data/*/*")}
    assert (left, releases.latest_id()) == ({"ftu", "ftu-bills", "ftu-parts"}, "mon")
    with pytest.raises(fairrelease.InputError, match="revoked"):
        releases.table("dp", "wed", "parts")


def test_list_show_and_diff_have_every_table(home, releases, cli):
    publish(releases, "wed", 3, tables_of(3) | {"dp-parts": tables_of(3)["dp-bills"]})
    assert json.loads(cli("list", home, "--json")[1])[0]["tables"] == ["bills", "parts"]
    assert "Rows: 3 (1.00 per parent) in data/dp-parts." in cli("show", home)[1]
    assert json.loads(cli("diff", home, "tue", "--json")[1])["rows"] == {"data/dp-parts": [1, 3]}


def test_tables_keys_and_columns_are_schema_and_being_a_panel_is_not():
    bills = SOURCE.tables["bills"]
    changed = bills.replace(key={"payer": "who"}, stored_as=bills.stored_as | {"bill": "text"})
    assert schema_changes(SOURCE, SOURCE.replace(tables={"bills": changed, "calls": bills})) == [
        "the table 'bills' has another parent or key",
        "'bill' of 'bills' went from integer to text",
        "the table 'parts' is gone",
        "the table 'calls' is new",
    ]
    assert schema_changes(SOURCE, SOURCE.replace(is_panel=False)) == []


def test_iceberg_has_every_table_and_they_move_together(home, releases, cli, tmp_path):
    place = {"type": "sql", "uri": f"sqlite:///{tmp_path}/c.db", "warehouse": f"file://{tmp_path}"}
    note_catalog(releases, Iceberg(catalog=place, namespace="fair"))
    catalog = load_catalog(**place)

    def shown():
        tables = map(catalog.load_table, ["fair.loans_dp", "fair.loans_dp__bills"])
        return [table.scan().to_pandas().iloc[:, 0].tolist() for table in tables]

    assert catch_up(releases) == []
    assert shown() == [[2, 2, -2], [2, 2, 2]]
    cli("revoke", home, "--release", "tue", "--reason", "x")
    assert shown() == [[1, 1, -1], [1, 1, 1]]
    publish_datasets(releases, "wed", {"dp": tables_of(3)["dp"]}, day=3)
    cli("revoke", home, "--release", "mon", "--reason", "x")
    assert shown() == [[3, 3, -3], []]
    assert not catalog.load_table("fair.loans_dp__parts").snapshots()


def test_no_two_iceberg_tables_have_one_name():
    datasets = ["a", "a_dp", "a_dp_", "a_dp__b"]
    tables = ["", "b", "dp", "b_dp", "dp__b", "b_dp__b", "b_dp_b"]
    names = {table_name(dataset, "dp", table) for dataset in datasets for table in tables}
    assert len(names) == len(datasets) * len(tables)


@pytest.fixture
def manifest(tmp_path):
    """One that has an audit, with its files in `tmp_path`."""
    datasets, contents = datasets_of(tables_of(1))
    for path, data in contents.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(data)
    made = FLAT.datasets["dp"].replace(files=datasets["dp"].files, tables=datasets["dp"].tables)
    return FLAT.replace(source=SOURCE, config=CONFIG, datasets={"dp": made})


def test_the_documents_say_how_the_tables_join_and_what_is_promised(manifest, home, releases):
    catch_up(releases)
    card, report = render_card(manifest, "releases/one"), render_report(manifest, [])
    for text in card, report, (home / "index.html").read_text():
        assert "the row of the main table with the same payer (there who) and " in text
        assert "the row of bills with the same bill. Rows: 1 (0.33 per parent) in data/dp-p" in text
        assert "rows have the same who. Such rows are in order of " in text
        assert ODD not in text
    assert "## Columns of parts\n\n| Column |" in card
    assert "child tables, and with each person's row before" in card
    panel = manifest.replace(source=SOURCE.replace(tables={}))
    assert "alone, or with each person's row before" in render_card(panel, "releases/one")


def test_croissant_has_the_keys_and_loads_each_table(manifest, tmp_path):
    (tmp_path / "croissant.json").write_text(croissant(manifest, str(tmp_path)))
    dataset = mlcroissant.Dataset(tmp_path / "croissant.json")
    assert (dataset.metadata.issues.errors, dataset.metadata.issues.warnings) == (set(), set())
    main, bills, parts = json.loads((tmp_path / "croissant.json").read_text())["recordSet"]
    assert main["key"] == [{"@id": field["@id"]} for field in main["field"]]
    assert bills["field"][0]["description"].endswith("refers to dp/who.")
    assert parts["field"][0]["references"] == {"field": {"@id": "dp_bills/bill"}}
    for name, column, values in [
        ("dp", "who", [1, 1, -1]),
        ("dp_bills", "bill", [1, 101, 201]),
        ("dp_parts", "bill", [1]),
    ]:
        assert [record[f"{name}/{column}"] for record in dataset.records(name)] == values
