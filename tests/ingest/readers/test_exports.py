"""What spreadsheets, survey tools, R, Spark and lakes really save."""

import datetime as dt
import json
import re
import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from openpyxl import Workbook

from fairrelease import InputError
from fairrelease.errors import problems_of
from fairrelease.ingest.readers import raw
from fairrelease.ingest.table import read_source
from fairrelease.storage import open_bucket

TABLE = pd.DataFrame(
    {
        "sex": ["f"] * 20 + ["m"] * 20,
        "age": [20 + n * 7 % 23 for n in range(40)],
        "approved": ["yes", "no"] * 20,
    }
)
CSV = TABLE.to_csv(index=False)
HEADER, BODY = CSV.split("\n", 1)


@pytest.fixture
def read(make_config, tmp_path):
    def read(content=None, source="table", **settings):
        if content is not None:
            data = content.encode() if isinstance(content, str) else content
            (tmp_path / "table").write_bytes(data)
        return read_source(make_config(source=source, **settings))

    return read


NUMBERED = "".join(
    f'"{n}" {line}\n' for n, line in enumerate(BODY.replace(",", " ").splitlines(), 1)
)


@pytest.mark.parametrize(
    "content",
    [
        TABLE.to_csv(),
        TABLE.set_axis([0, 1] * 20).to_csv(),
        TABLE.set_axis(pd.MultiIndex.from_product([range(2), range(20)])).to_csv(),
        f"{HEADER.replace(',', ' ')}\n{NUMBERED}",
        f"{HEADER}\nWhat is your sex?,How old are you?,Were you approved?\n{BODY}",
        f'{HEADER}\nSex?,Age?,Approved?\n"{{""Id"":""Q1""}}","{{""Id"":""Q2""}}",Q3\n{BODY}',
    ],
    ids=["index", "repeating index", "two indexes", "R", "questions", "questions and ids"],
)
def test_what_is_no_data_is_left_out(read, content):
    pd.testing.assert_frame_equal(read(content).rows, TABLE)


def test_skipped_labels_are_noted_and_an_odd_row_is_not_skipped(read):
    assert "describes the columns" in read(f"{HEADER}\nSex?,Age?,Approved?\n{BODY}").notes[0]
    assert len(read(f"{HEADER}\nx,33,maybe\n{BODY}").rows) == 41


def test_named_rows_and_an_index_that_was_read_back_are_identifiers(read):
    named = TABLE.set_axis([f"case{n}" for n in range(40)])
    assert read(named.to_csv()).types["column_1"] == "id"
    assert read(TABLE.to_csv(index_label="Unnamed: 0")).types["Unnamed: 0"] == "id"


def test_repeated_headers_are_numbered_but_a_role_must_be_settled(read):
    source = read(TABLE[["age", *TABLE]].to_csv(index=False))
    assert list(source.rows) == ["age", "sex", "age.1", "approved"]
    assert "the later is called 'age.1'" in source.notes[0]
    twice = TABLE[[*TABLE, "sex"]].to_csv(index=False)
    with pytest.raises(InputError, match=re.escape("add `sex.1: {type: drop}`")):
        read(twice)
    assert read(twice, columns={"sex.1": {"type": "drop"}}).types["sex.1"] == "drop"
    pd.testing.assert_frame_equal(read(twice, keep=["age"]).rows, TABLE)


def test_keep_reads_only_its_columns_and_those_with_a_role(read):
    wide = pd.concat([TABLE, pd.DataFrame("1,5", TABLE.index, range(600))], axis=1)
    with pytest.raises(InputError, match="list those to release under `keep`"):
        read(wide.to_csv(index=False))
    pd.testing.assert_frame_equal(read(keep=["age"], columns={"7": {"type": "id"}}).rows, TABLE)
    with pytest.raises(InputError, match="`keep` names the column 'aeg'"):
        read(keep=["aeg"])


def test_every_problem_is_named_at_once(read):
    table = TABLE.assign(pay=["$1", "€2"] * 20, at="01/02/2020", sex=["f", "F", "m", "m"] * 10)
    with pytest.raises(InputError, match=r"^5 problems:") as caught:
        read(table.to_csv(index=False), favourable="good", columns={"agee": {"type": "drop"}})
    causes = ["'agee'", "'pay'", "'at'", "'sex' spells", "'good'"]
    assert all(c in found for c, found in zip(causes, problems_of(caught.value), strict=True))


@pytest.mark.parametrize(
    "save", [pd.DataFrame.to_parquet, lambda t: t.to_json(lines=True, orient="records")]
)
def test_empty_text_is_missing(read, save):
    table = TABLE.copy()
    table.loc[0, "approved"], table.loc[1, "sex"] = "", ""
    source = read(save(table))
    assert (source.rows_without_target, source.counter.missing["sex"]) == (1, 1)


@pytest.mark.parametrize("nested", [{"a": 1}, [1, "b"]])
def test_nested_json_must_be_declared(read, nested):
    lines = "\n".join(json.dumps(row | {"extra": nested}) for row in TABLE.to_dict("records"))
    with pytest.raises(InputError, match="'extra' holds nested values"):
        read(lines)
    assert read(lines, columns={"extra": {"type": "drop"}}).types["extra"] == "drop"


def test_sparks_far_timestamps_do_not_wrap_round(read, tmp_path):
    ends = [dt.datetime(9999, 12, 31), dt.datetime(1, 1, 1), dt.datetime(2020, 1, 1)] * 13
    ends.append(ends[0])
    table = pa.table(TABLE).append_column("ends", pa.array(ends))
    pq.write_table(table, tmp_path / "table", use_deprecated_int96_timestamps=True)
    assert read().rows["ends"].tolist() == ends


def test_text_that_swells_as_it_is_read_is_refused(read, tmp_path, monkeypatch):
    monkeypatch.setattr(raw, "_MAX_HELD_TEXT", 10**6)
    TABLE.assign(essay="x" * 90_000).to_parquet(tmp_path / "table")
    with pytest.raises(InputError, match=r"'essay' .* has so much text"):
        read()
    pd.testing.assert_frame_equal(read(keep=["age"]).rows, TABLE)


@pytest.fixture
def sheet():
    """The table from B3 on, under a merged title."""
    sheet = Workbook().active
    for row in [["Loans"], [], list(TABLE), *TABLE.to_numpy().tolist()]:
        sheet.append([None, *row])
    sheet.merge_cells("B1:D1")
    return sheet


def test_cells_merged_down_a_column_are_filled(read, sheet, tmp_path):
    for cells in ["B4:B23", "B24:B43"]:
        sheet.merge_cells(cells)
    sheet.parent.save(tmp_path / "table")
    pd.testing.assert_frame_equal(read().rows, TABLE)


@pytest.mark.parametrize("result", ["<v/>", "<v>0</v>", "<v>33</v>"])
def test_a_formula_needs_its_saved_result(read, sheet, tmp_path, result):
    sheet["C9"] = "=30+3"
    sheet.parent.save(tmp_path / "first")
    with (
        zipfile.ZipFile(tmp_path / "first") as old,
        zipfile.ZipFile(tmp_path / "table", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, re.sub(r"<v ?/>|<v></v>", result, old.read(name).decode()))
    if "33" in result:
        assert read().rows["age"][5] == 33
        return
    with pytest.raises(InputError, match=r"'age' has formulas with no saved result .* row 6"):
        read()
    assert len(read(columns={"age": {"type": "drop"}}).rows) == 40


@pytest.mark.parametrize("cell", ["BZ1048576", "XFD1048576"])
def test_a_stray_cell_is_pointed_at(read, sheet, tmp_path, cell):
    sheet[cell].number_format = "0.00"  # which alone does no harm
    sheet.parent.save(tmp_path / "table")
    assert len(read().rows) == 40
    sheet[cell] = "x"
    sheet.parent.save(tmp_path / "table")
    with pytest.raises(InputError, match=f"reaches out to cell {cell}; delete"):
        read()


def save_open_document(path, rows):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ["office", "table", "text"]
    )
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        table = f'<table:table table:name="Loans">{rows}</table:table>'
        book.writestr("content.xml", f"<office:document {spaces}>{table}</office:document>")


def test_open_document_is_merged_and_limited_alike(read, tmp_path):
    def cell(text, more=""):
        return f'<table:table-cell office:value-type="string" {more}><text:p>{text}</text:p></table:table-cell>'  # noqa: E501

    lines = [
        cell("sex") + cell("approved"),
        cell("f", 'table:number-rows-spanned="2"') + cell("yes"),
    ]
    lines.append("<table:covered-table-cell/>" + cell("no"))
    rows = "".join(f"<table:table-row>{line}</table:table-row>" for line in lines)
    save_open_document(tmp_path / "table", rows)
    assert read().rows["sex"].tolist() == ["f", "f"]
    rows += '<table:table-row table:number-rows-repeated="999996"/><table:table-row>'
    rows += f'<table:table-cell table:number-columns-repeated="77"/>{cell("x")}</table:table-row>'
    save_open_document(tmp_path / "table", rows)
    with pytest.raises(InputError, match="cell BZ1000000"):
        read()


@pytest.mark.parametrize(
    ("pattern", "ages"),
    [("*.csv", [1]), ("**/*.csv", [1, 2, 3]), ("*/*.csv", [2]), ("**", [1, 2, 3]), ("?.csv", [1])],
)
def test_a_glob_means_the_same_on_disk_and_on_s3(read, tmp_path, s3, bucket, pattern, ages):
    for age, key in enumerate(["in/a.csv", "in/archive/b.csv", "in/archive/old/c.csv"], 1):
        (tmp_path / key).parent.mkdir()
        (tmp_path / key).write_text(f"{HEADER}\nf,{age},yes")
        s3.upload_file(tmp_path / key, bucket, key)
    for root in [tmp_path, f"s3://{bucket}"]:
        assert read(source=f"{root}/in/{pattern}").rows["age"].tolist() == ages


def test_a_delta_table_gives_its_current_rows_and_never_its_files(read, any_place):
    place = any_place
    lake = f"{place}/lake"
    options = open_bucket(lake).delta_options() if place.startswith("s3") else None
    write_deltalake(lake, TABLE.assign(age=0), partition_by="sex", storage_options=options)
    write_deltalake(lake, TABLE, mode="overwrite", storage_options=options)
    DeltaTable(lake, storage_options=options).delete("age = 20")
    source = read(source=lake)
    assert sorted(source.rows["age"]) == sorted(TABLE["age"][TABLE["age"] != 20])
    assert source.fingerprint == read(source=lake).fingerprint
    for files in [f"{lake}/*/*.parquet", f"{lake}/sex=f", f"{place}/**/*.parquet", place]:
        with pytest.raises(InputError, match="lake is a table in Delta's format"):
            read(source=files)


@pytest.mark.parametrize("log", [".hoodie/hoodie.properties", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("source", ["lake", "lake/data/*.parquet"])
def test_other_table_formats_are_not_taken_for_plain_parquet(read, tmp_path, log, source):
    for path in [tmp_path / "lake" / log, tmp_path / "lake/data/0.parquet"]:
        path.parent.mkdir(parents=True)
        TABLE.to_parquet(path)
    with pytest.raises(InputError, match="include deleted rows; export it"):
        read(source=source)


@pytest.mark.parametrize(
    "text",
    [
        *(CSV + footer for footer in ["(40 rows)", "40 rows selected.\n", "\x1a", "Total,1234,\n"]),
        HEADER + "\n" + BODY.replace("\n", ",\n"),
        CSV + "\ufeff" + HEADER,
    ],
)
def test_what_tools_add_at_the_end_is_no_row(read, text):
    pd.testing.assert_frame_equal(read(text).rows, TABLE)


def test_ditto_marks_swallow_no_rows(read):
    lines = [
        line.replace(",", "\t") + ('\t"' if n % 9 == 1 else "\tnote")
        for n, line in enumerate(CSV.splitlines()[:-4])
    ]
    with pytest.raises(InputError, match="seems to enclose whole rows"):
        read("\n".join(lines))
    assert len(read(source={"uri": "table", "quotes": "none"}).rows) == 36


def test_quotes_as_spark_escapes_them(read):
    text = f"{HEADER},note\n" + BODY.replace("\n", ',"a \\"big\\", one"\n')
    rows = read(text, source={"uri": "table", "quotes": "backslash"}).rows
    assert set(rows["note"]) == {'a "big", one'}


def test_an_unnamed_first_column_that_numbers_no_rows_is_kept(read):
    ages = [30 - n % 5 for n in range(40)]
    assert read(TABLE.set_axis(ages).to_csv()).rows["column_1"].tolist() == ages
    assert "column_1" not in read(TABLE.set_axis([*range(10)] * 4).to_csv()).rows


def test_people_are_told_apart_by_a_column_that_keep_leaves_out(read):
    visits = TABLE.assign(customer_id=range(7_000, 7_040), other=1).loc[TABLE.index.repeat(6)]
    source = read(visits.assign(score=range(240)).to_csv(index=False), keep=["score"])
    assert source.entity_key == ["customer_id"]
    assert list(source.modelled_rows) == ["sex", "approved", "score"]


def test_a_frame_of_odd_types(make_config):
    frame = TABLE.assign(
        band=pd.cut(TABLE.age, [0, 30, 99]),
        half=pd.Series([-999] * 20 + [1.5] * 20, dtype="float16"),
        seen=[dt.date(2020, 1, 1)] + [dt.datetime(2020, 1, 2, 12)] * 39,
    )
    config = make_config(
        source={"uri": "t", "missing": "-999"}, columns={"age": {"map": {"x": "y"}}}
    )
    source = read_source(config, frame=frame)
    assert set(source.rows.band) == {"(0, 30]", "(30, 99]"}
    assert (source.rows.half.count(), source.rows.seen[1].hour) == (20, 12)
    assert "Column 'age' has none of the values that its `map` names" in source.notes
    frame["seen"] = [dt.datetime(2020, 1, 1, tzinfo=dt.UTC), dt.datetime(2020, 1, 1)] * 20
    with pytest.raises(InputError, match="Only some times"):
        read_source(config, frame=frame)
