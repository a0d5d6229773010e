"""Under `privacy`, the columns and their types are declared, and each row is read by itself."""

import datetime as dt
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from odd_rows import TYPES, as_csv, as_json_lines, as_objects, as_sqlite, plain_rows, with_odd_row
from ruamel.yaml import YAML

from fairrelease import InputError
from fairrelease.config import config_from
from fairrelease.ingest.snapshot import take_snapshot
from fairrelease.ingest.table import read_source
from fairrelease.private import source as declared_source
from fairrelease.storage.workspace import Workspace
from fairrelease.tables import to_arrow

ROWS = plain_rows(120)
ROLES = {"sex": "text", "approved": "text"}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def unsearched(monkeypatch):
    """The searches take most of the time, and give only notes."""
    monkeypatch.setattr(declared_source, "_search_notes", lambda *_: [])


def private(**settings):
    roles = {"protected": "sex", "target": "approved", "favourable": "yes"}
    usual = {"name": "loans", "destination": "releases", "privacy": {"epsilon": 20}, **roles}
    return config_from(usual | settings)


def read(saved, **settings):
    return read_source(private(**saved[0] | settings), frame=saved[1])


def stored(saved, **settings):
    """The types to publish, and the rows that the workspace holds."""
    config = private(**saved[0] | settings)
    snapshot = take_snapshot(config, workspace := Workspace.of(config), saved[1])
    fields = {field.name: field.type for field in workspace.get_arrow(snapshot.template).schema}
    return (snapshot.types, snapshot.identifiers, fields), workspace.get_table(*snapshot.parts)


def as_parquet(rows, folder, **columns):
    table = pa.Table.from_pylist(rows).to_pydict() | columns
    pq.write_table(pa.table(table), folder / "rows.parquet")
    return {"source": "rows.parquet"}, None


def one_column(cells, folder, delimiter=",", **settings):
    """Read a CSV file whose column x has these cells."""
    table = pd.DataFrame({"sex": "male", "approved": "yes", "x": cells})
    table.to_csv(folder / "x.csv", sep=delimiter, index=False)
    source = {"uri": "x.csv"} | settings.pop("source", {})
    return read_source(private(source=source, types=ROLES | settings.pop("types", {}), **settings))


@pytest.mark.usefixtures("unsearched")
@pytest.mark.parametrize("save", [as_csv, as_json_lines, as_sqlite, as_objects])
def test_one_arbitrary_row_changes_no_type_no_column_and_no_other_row(save, tmp_path):
    def found(rows):
        source = read(save(rows, tmp_path), entity_key="customer", rules=["fee * fee >= 0"])
        kinds = {name: (own.type, own.published) for name, own in source.readings.items()}
        return kinds, to_arrow(source.rows).to_pylist()

    kinds, plain = found(ROWS[:30])
    assert len(plain) == 30
    for seed in range(40):
        odd_kinds, rows = found(with_odd_row(ROWS[:30], seed))
        assert odd_kinds == kinds
        assert [row for row in rows if row in plain] == plain
        assert len(rows) <= 31


@pytest.mark.parametrize(
    ("save", "odd", "read_as"),
    [
        (as_parquet, {"customer": 10**18}, {"customer": 10**18}),
        (as_sqlite, {"fee": 12.5, "credit_score": 12.5}, {"fee": 12.5, "credit_score": None}),
        (as_csv, {"has_car": "ann@example.org"}, {"has_car": None}),
        (as_csv, {"sex": "ann@example.org"}, {"sex": "ann@example.org"}),
        (as_json_lines, {"new": 1}, {}),
        (as_parquet, {"fee": 1e300}, {"fee": None}),
        (as_parquet, {"fee": np.inf}, {"fee": None}),
        (as_parquet, {"sex": "MALE"}, {"sex": "MALE"}),
        (as_parquet, {"customer": None}, None),
        (as_objects, {"opened": 5}, {"opened": None}),
    ],
)
def test_an_odd_cell_is_kept_blanked_or_dropped_by_itself(save, odd, read_as, tmp_path):
    types, plain = stored(save(ROWS, tmp_path), entity_key="customer")
    odd_types, rows = stored(save([ROWS[0] | odd, *ROWS[1:]], tmp_path), entity_key="customer")
    first, *others = to_arrow(plain).to_pylist()
    assert odd_types == types
    assert to_arrow(rows).to_pylist() == ([] if read_as is None else [first | read_as]) + others


def test_a_huge_identifier_leaves_the_made_up_ones_whole_numbers(tmp_path):
    saved = as_parquet([ROWS[0] | {"customer": 10**18}, *ROWS[1:]], tmp_path)
    (_, identifiers, fields), _ = stored(saved, columns={"customer": {"type": "id"}})
    assert (fields["customer"], identifiers["customer"].first) == (pa.int64(), 10**15)


@pytest.mark.parametrize("kind", [None, pa.decimal256(60, 2)])
def test_one_large_decimal_widens_nothing(kind, tmp_path):
    def published(largest):
        fees = [largest, *[Decimal("1.50")] * 119]
        saved = as_objects([row | {"fee": fee} for row, fee in zip(ROWS, fees, strict=True)], None)
        if kind:
            return stored(as_parquet(ROWS, tmp_path, fee=pa.array(fees, kind)))[0][2]["fee"]
        return stored(saved, types=TYPES | {"fee": "decimal"})[0][2]["fee"]

    assert published(Decimal(10**50)) == published(Decimal(123_456_789)) == published(Decimal(1))
    assert published(Decimal(1)) == pa.decimal128(38, 2 if kind else 18)


@pytest.mark.parametrize("kind", [pa.timestamp("s", "Asia/Tokyo"), pa.duration("s"), pa.date32()])
def test_a_time_that_nothing_can_hold_is_blanked(kind, tmp_path):
    ticks = pa.int32() if kind == pa.date32() else pa.int64()
    most = 2 ** (ticks.bit_width - 1) - 1
    cells = pa.array([most, -most, *range(118)], ticks).view(kind)
    frame = pd.DataFrame(ROWS).assign(opened=pd.arrays.ArrowExtensionArray(cells))
    source = read(({"source": {"uri": "unread", "missing": ["9999-12-31"]}}, frame))
    assert source.rows["opened"].isna().tolist() == [True] * 2 + [False] * 118


def test_a_bracket_makes_no_dash_a_zero(tmp_path):
    rows = one_column(["(5)", "-", "3"], tmp_path, types={"x": "integer"}).rows
    assert rows["x"].tolist() == [-5, pd.NA, 3]


def test_a_5001st_category_only_warns(tmp_path):
    source = one_column(
        [f"c{n}" for n in range(5_001)], tmp_path, columns={"x": {"type": "categorical"}}
    )
    assert (source.types["x"], len(source.rows)) == ("categorical", 5_001)
    assert any("stops no run" in note and "5,001 categories" in note for note in source.notes)


def test_what_takes_the_whole_table_to_see_is_a_note_and_hides_no_other(tmp_path):
    rows = [row | {"mail": f"p{row['customer']}@example.org"} for row in ROWS * 8]
    rows[0]["sex"] = "MALE"
    notes = "\n".join(read(as_parquet(rows, tmp_path)).notes)
    assert "Column 'mail' is read as categorical, but seems to hold e-mail" in notes
    assert "Rows seem to repeat per person" in notes
    assert "stops no run: Column 'sex' spells one value in two ways" in notes


def test_a_sound_source_has_no_note(tmp_path):
    assert read(as_csv(ROWS, tmp_path), entity_key="customer").notes == []


@pytest.mark.usefixtures("unsearched")
@pytest.mark.parametrize(
    ("declared", "source", "cells", "values"),
    [
        ("integer", {}, ["1,200", "7.0", "$3", "7.5", "NA", "1e30"], [1_200, 7, 3, *[None] * 3]),
        ("integer", {"missing": ["-999"]}, ["-999.0", "5"], [None, 5]),
        ("float", {"decimal": ","}, ["1.200,5", "1.5", "12%"], [1_200.5, None, 12]),
        ("text", {"missing": ["?"]}, ["007", "?", "NA"], ["007", None, "NA"]),
        ("boolean", {}, ["TRUE", "no", "1.0", "maybe"], [True, False, True, None]),
        ("date", {}, ["2024/3/4", "4mar2024", "March 4, 2024"], [dt.date(2024, 3, 4)] * 3),
        ("date", {}, ["04/03/2024", "13/03/2024"], [None, None]),
        ("date", {"day_first": True}, ["04/03/2024"], [dt.date(2024, 3, 4)]),
        ({"format": "%d.%m.%y", "latest_year": 2010}, {}, ["4.3.45"], [dt.date(1945, 3, 4)]),
        ({"format": "days since 1960-01-01"}, {}, ["2"], [dt.date(1960, 1, 3)]),
        ("datetime", {}, ["2024-03-04T1:30+01:00"], [dt.datetime(2024, 3, 4, 0, 30)]),
        ("time", {}, ["1:30 PM", "25:00"], [dt.time(13, 30), None]),
        ("duration", {}, ["1 days 02:00:00", "5", "5,000"], [dt.timedelta(1, 7_200), None, None]),
        ("text", {"missing": ["-999"]}, ["(999)", "0999"], [None, "0999"]),
    ],
)
def test_a_cell_is_read_as_its_declared_type(declared, source, cells, values, tmp_path):
    rows = one_column(cells, tmp_path, types={"x": declared}, source=source).rows
    assert to_arrow(rows)["x"].to_pylist() == values


def test_beside_semicolons_a_number_that_could_be_two_is_not_guessed(tmp_path):
    source = one_column(["12,5", "12.5", "1.200"], tmp_path, ";", types={"x": "float"})
    assert to_arrow(source.rows)["x"].to_pylist() == [12.5, 12.5, None]
    assert "In column 'x', 1 of the cells cannot be read" in source.notes[0]


def test_a_format_makes_dates_of_what_was_drafted_as_numbers(tmp_path):
    told = {"types": {"x": "integer"}, "columns": {"x": {"format": "%Y%m"}}}
    assert one_column([202403], tmp_path, **told).rows["x"].tolist() == [dt.date(2024, 3, 1)]


def test_units_that_were_taken_off_are_named(tmp_path):
    source = one_column(["5 kg", "7 lb"], tmp_path, columns={"x": {"type": "numeric"}})
    assert source.rows["x"].tolist() == [5, 7]
    assert "without 'kg', 'lb'" in source.notes[0]


@pytest.mark.parametrize(
    ("cells", "declared", "line"),
    [
        (["1.5", "2", "3"], "integer", "types:\n  x: float"),
        (["13/01/2024", "02/01/2024"], "date", 'x: {type: date, format: "%d/%m/%Y"}'),
        (["1.200,5", "3,25"], "float", '`decimal: ","` under `source`'),
    ],
)
def test_a_wrong_declaration_is_refused_with_the_right_one(cells, declared, line, tmp_path):
    with pytest.raises(InputError, match="Many cells of 'x' cannot be read") as error:
        one_column(cells * 200, tmp_path, types={"x": declared})
    assert line in str(error.value)


def test_one_person_s_many_misfits_count_once(tmp_path):
    rows = [*ROWS, *[ROWS[0] | {"customer": 0, "fee": "none known"}] * 500]
    assert read(as_csv(rows, tmp_path), entity_key="customer").counter.unread == 0
    with pytest.raises(InputError, match="Many cells of 'fee'"):
        read(as_csv(rows, tmp_path))


@pytest.mark.usefixtures("unsearched")
def test_a_broken_line_goes_alone_and_many_are_refused(tmp_path):
    saved, path = as_csv(ROWS, tmp_path), tmp_path / "rows.csv"
    header, *lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(["Loans approved by sex\n", header, '1,"male\n', "2,3\n", *lines]))
    source = read(saved)
    assert source.rows["customer"].tolist() == list(range(1, 121))
    assert source.notes[0].startswith("2 lines were left out")
    path.write_text("".join([header, *lines, *["2,3\n"] * 200]))
    with pytest.raises(InputError, match="Many lines of the source"):
        read(saved)


@pytest.mark.parametrize("save", [as_csv, as_json_lines])
def test_a_config_without_types_is_refused_with_the_lines_to_paste(save, tmp_path):
    source = save(ROWS, tmp_path)[0]["source"]
    with pytest.raises(InputError, match="no type is guessed") as error:
        read(({"source": source}, None), entity_key="customer")
    pasted = YAML(typ="safe").load(str(error.value).partition("\n")[2])
    assert pasted["types"] == {name: TYPES[name] for name in list(TYPES)[1:]}
    assert len(read(({"source": source} | pasted, None), entity_key="customer").rows) == 120


def test_a_type_under_columns_is_enough_and_keeps_what_was_last_released(tmp_path):
    kinds = ["id", "categorical", "numeric", "numeric", "boolean", "date", "categorical"]
    settings = {"columns": {n: {"type": kind} for n, kind in zip(TYPES, kinds, strict=True)}}
    saved = as_csv(ROWS, tmp_path)[0] | {"types": {}}, None
    assert stored(saved, **settings)[0][2]["credit_score"] == pa.float64()
    released = str(Path(__file__).parents[1] / "fixtures/v1")
    assert stored(saved, destination=released, **settings)[0][2]["credit_score"] == pa.int64()


def test_a_typed_source_needs_no_declaration(tmp_path):
    frame = pd.DataFrame(ROWS).drop(columns=["opened", "customer"])
    frame = frame.astype({"credit_score": "int16", "sex": object, "approved": "category"})
    frame = frame.assign(band=pd.Categorical([1, 2] * 60), size=["low", "high"] * 60)
    maps = {"size": {"map": {"low": "1", "high": "2"}}, "sex": {"map": {"male": "m"}}}
    (types, _, fields), rows = stored(({"source": "unread"}, frame), columns=maps)
    assert {name: (types[name], str(kind)) for name, kind in fields.items()} == {
        "sex": ("categorical", "string"),
        "credit_score": ("numeric", "int16"),
        "fee": ("numeric", "double"),
        "has_car": ("boolean", "bool"),
        "approved": ("categorical", "dictionary<values=string, indices=int32, ordered=0>"),
        "band": ("categorical", "int64"),
        "size": ("numeric", "int64"),
    }
    assert (set(rows["sex"]), set(rows["size"])) == ({"m", "female"}, {1, 2})


def test_objects_that_are_no_text_must_be_declared():
    with pytest.raises(InputError, match=r"(?s)Many cells of 'opened'.*opened: date"):
        read(({"source": "unread"}, pd.DataFrame(ROWS * 3)))


def test_the_workspace_gets_no_dropped_column_and_no_unused_identifier(tmp_path):
    rows = [row | {"mail": f"p{row['customer']}@example.org", "notes": "secret"} for row in ROWS]
    columns = {"mail": {"type": "id"}, "notes": {"type": "drop"}, "customer": {"type": "id"}}
    _, kept = stored(as_csv(rows, tmp_path), columns=columns)
    assert "notes" not in kept
    assert set(kept["mail"]) == set(kept["customer"]) == {True}


def test_what_init_drafts_reads_the_same_with_privacy_as_without(cli, tmp_path):
    table = pd.DataFrame(ROWS).assign(
        fee=lambda own: own.fee / 4 + 0.001,
        opened=lambda own: [f"{day:%d.%m.%Y}" for day in own.opened],
        seen=[f"2024-03-04T{n // 60:02}:{n % 60:02}:00Z" for n in range(120)],
    )
    table.drop(columns="customer").to_csv("loans.csv", sep=";", decimal=",", index=False)
    assert cli("init", "loans.csv")[0] == 0
    settings = YAML(typ="base").load(tmp_path / "loans.yaml")
    plain = read_source(config_from(settings)).rows
    declared = read_source(config_from(settings | {"privacy": {"epsilon": 20}})).rows
    assert to_arrow(declared).equals(to_arrow(plain))
