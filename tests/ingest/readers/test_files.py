"""Sources beyond one clean CSV file: other formats, other spellings, and limits."""

import datetime as dt
import gzip
import json

import pandas as pd
import pyarrow as pa
import pytest
from openpyxl import Workbook

from fairrelease import InputError
from fairrelease.config import load_config
from fairrelease.ingest.readers import raw
from fairrelease.ingest.table import read_source
from fairrelease.tables import to_arrow, to_frame

ROWS = [
    {
        "sex": "f",
        "zip": "00501",
        "pay": 1.5,
        "n": 7,
        "day": dt.date(2020, 1, 17),
        "approved": "yes",
    },
    {"sex": "m", "zip": "10001", "pay": 20.0, "n": None, "day": None, "approved": "no"},
]


def rows_of(config):
    return to_arrow(read_source(config).rows).to_pylist()


def save_workbook(path, *sheets):
    book = Workbook()
    book.active.append(["Read me first"])
    for name in sheets:
        sheet = book.create_sheet(name)
        for row in [["Loans, 2026"], [], list(ROWS[0]), *(list(row.values()) for row in ROWS)]:
            sheet.append([None, *row])
    book.save(path)


def test_excel_with_a_title_and_a_sheet_of_notes(make_config, tmp_path):
    save_workbook(tmp_path / "book.xlsx", "Loans")
    assert rows_of(make_config(source="book.xlsx")) == ROWS


def test_of_two_likely_sheets_one_must_be_named(make_config, tmp_path):
    save_workbook(tmp_path / "book.xlsx", "North", "South")
    with pytest.raises(InputError, match=r"set `source.sheet` to one of \['North', 'South'\]"):
        read_source(make_config(source="book.xlsx"))
    with pytest.raises(InputError, match="did you mean 'South'"):
        read_source(make_config(source={"uri": "book.xlsx", "sheet": "Suoth"}))
    assert rows_of(make_config(source={"uri": "book.xlsx", "sheet": "South"})) == ROWS


def test_json_lines_whose_keys_come_and_go(make_config, tmp_path):
    rows = [{key: value for key, value in row.items() if value} for row in ROWS[::-1]]
    text = "\ufeff" + "\r\n\r\n".join(json.dumps(row, default=str) for row in rows)
    (tmp_path / "rows.jsonl.gz").write_bytes(gzip.compress(text.encode()))
    assert rows_of(make_config(source="rows.jsonl.gz")) == ROWS[::-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps([{"sex": "CANARY"}], indent=1), "Line 1 .* is no JSON object"),
        ('{"sex": "f"}\n["CANARY"]', "Line 2 .* is no JSON object"),
    ],
)
def test_faulty_json_is_refused(make_config, tmp_path, text, message):
    (tmp_path / "rows.json").write_text(text)
    with pytest.raises(InputError, match=message) as caught:
        read_source(make_config(source="rows.json"))
    assert "CANARY" not in str(caught.value)


@pytest.mark.parametrize("pattern", ["", "/", "/*/*/*.parquet"])
def test_partitioned_parquet_on_disk_and_on_s3(make_config, tmp_path, s3, bucket, pattern):
    folder = tmp_path / "run=1"
    pa.parquet.write_to_dataset(pa.Table.from_pylist(ROWS), folder, partition_cols=["sex", "n"])
    (folder / "_SUCCESS").touch()
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        s3.upload_file(path, bucket, str(path.relative_to(tmp_path)))
    for root in [tmp_path, f"s3://{bucket}"]:
        assert rows_of(make_config(source=f"{root}/run=1{pattern}")) == ROWS


@pytest.fixture
def read_cells(make_config, tmp_path):
    """Read these cells of a CSV file, in a column `x` with these settings."""

    def read_cells(cells, column=None, delimiter=",", **source):
        n = max(len(cells), 2)
        table = pd.DataFrame({"sex": "f", "x": cells * (n // len(cells)), "approved": "yes"})
        table.to_csv(tmp_path / "x.csv", index=False, sep=delimiter)
        config = make_config(source={"uri": "x.csv", **source}, columns=column and {"x": column})
        return to_arrow(read_source(config).rows)["x"][: len(cells)]

    return read_cells


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%d %b %Y",
        "%d-%b-%Y",
        "%B %d, %Y",
    ],
)
@pytest.mark.parametrize("clock", ["", " %H:%M", " %I:%M:%S %p"])
def test_every_spelling_of_a_date_gives_the_same(read_cells, spelling, clock):
    instants = [dt.datetime(2020, 5, 4, 15, 30), dt.datetime(2021, 2, 17, 9, 5)]
    read = read_cells([*(at.strftime(spelling + clock) for at in instants), "NA"]).to_pylist()
    assert read == [*(at if clock else at.date() for at in instants), None]


def utc(hour):
    return pd.Timestamp(2020, 7, 1, hour, tz="UTC")


@pytest.mark.parametrize(
    ("cells", "settings", "kind", "expected"),
    [
        (["01/02/2020"], {"day_first": True}, pa.date32(), [dt.date(2020, 2, 1)]),
        (["01/02/2020"], {"day_first": False}, pa.date32(), [dt.date(2020, 1, 2)]),
        (["1/2/20"], {"column": {"format": "%d/%m/%y"}}, pa.date32(), [dt.date(2020, 2, 1)]),
        (["20200201"], {"column": {"type": "date"}}, pa.date32(), [dt.date(2020, 2, 1)]),
        (["9999-12-31"], {}, pa.date32(), [dt.date.max]),
        (["2020-07-01T12:00+02:00"], {}, pa.timestamp("us", "+02:00"), [utc(10)]),
        (
            ["2020-07-01T12:00+02:00", "2020-07-01T12:00Z"],
            {},
            pa.timestamp("us", "UTC"),
            [utc(10), utc(12)],
        ),
        (
            ["2020-07-01 12:00", "2020-07-01 12:00Z"],
            {"column": {"timezone": "Europe/London"}},
            pa.timestamp("us", "Europe/London"),
            [utc(11), utc(12)],
        ),
        (
            ["9:30", "1:05 pm"],
            {"column": {"type": "time"}},
            pa.time64("us"),
            [dt.time(9, 30), dt.time(13, 5)],
        ),
        (
            ["36:00:00", "1 day, 12:00:00", "PT36H"],
            {"column": {"type": "duration"}},
            pa.duration("us"),
            [dt.timedelta(hours=36)] * 3,
        ),
        (["1,5", "1.234,25"], {"delimiter": ";"}, pa.float64(), [1.5, 1234.25]),
        (["1,234.5", "2"], {}, pa.float64(), [1234.5, 2]),
        (["1,234", "2"], {"decimal": "."}, pa.int64(), [1234, 2]),
        (["1.234", "2"], {}, pa.float64(), [1.234, 2]),
        ([str(2**63 - 1), ""], {}, pa.int64(), [2**63 - 1, None]),
        (["-999", "3"], {"missing": "-999"}, pa.int64(), [None, 3]),
        (["a\nb", "None"], {}, pa.large_string(), ["a\nb", "None"]),
        (["1.2.3", "1.2.4-a"], {}, pa.large_string(), ["1.2.3", "1.2.4-a"]),
        (
            ["A", "B", "C"],
            {"column": {"map": {"A": "1", "B": "2", "C": ""}}},
            pa.int64(),
            [1, 2, None],
        ),
    ],
)
def test_how_cells_are_read(read_cells, cells, settings, kind, expected):
    read = read_cells(cells, **settings)
    assert (read.type, read.to_pylist()) == (kind, expected)


DAYS = [f"{day}/01/2020" for day in range(1, 32)]


@pytest.mark.parametrize(
    ("cells", "settings", "message"),
    [
        (["01/02/2020", "03/04/2020"], {}, "set `source.day_first`"),
        (DAYS, {"day_first": False}, "data row 13"),
        ([*DAYS, "01/31/2020"], {}, r"spelt unlike the others \(first in data row 32"),
        ([day[:-2] for day in DAYS[9:]], {}, "set a `format`"),
        (["2020-07-01 12:00", "2020-07-01 12:00Z"], {}, "set the `timezone`"),
        (["1.234", "950"], {"delimiter": ";"}, "set `source.decimal`"),
        (["1.5", "1,5"], {}, "set `source.decimal`"),
        (["x" * 1_000_001], {}, "over the limit of 1,000,000 characters"),
        ([f"shop {n}" for n in range(5_001)] * 3, {}, "5,001 categories or more, over the limit"),
    ],
)
def test_what_is_ambiguous_or_too_large_names_its_remedy(read_cells, cells, settings, message):
    with pytest.raises(InputError, match=message):
        read_cells(cells, **settings)


@pytest.mark.parametrize(
    ("usual", "odd", "expected"),
    [("7", "7.5", 7.5), ("7", "007", "007"), ("true", "maybe", "maybe"), ("", "x", "x")],
)
def test_a_cell_that_the_sample_missed_still_decides(
    make_config, tmp_path, monkeypatch, usual, odd, expected
):
    monkeypatch.setattr(raw, "SAMPLE_ROWS", 20)
    monkeypatch.setattr(raw, "PART_CELLS", 900)
    (tmp_path / "t").write_text("sex,x,approved\n" + f"f,{usual},yes\n" * 999 + f"f,{odd},yes")
    parts = list(map(to_frame, read_source(make_config(source="t")).kept.parts))
    assert (len(parts), len({part.x.dtype for part in parts})) == (4, 1)
    assert parts[-1].x.iloc[-1] == expected


def test_a_map_settles_two_spellings_in_any_format(make_config, tmp_path):
    pd.DataFrame({"sex": ["Male", "male", "f"], "approved": "yes"}).to_parquet(tmp_path / "t")
    with pytest.raises(InputError, match="give it a `map`"):
        read_source(make_config(source="t"))
    config = make_config(source="t", columns={"sex": {"map": {"male": "Male"}}})
    assert read_source(config).rows.sex.tolist() == ["Male", "Male", "f"]


def test_null_markers_apply_to_typed_files_too(make_config, tmp_path):
    table = pd.DataFrame(
        {"sex": pd.Categorical(["?", "f"]), "n": [-1, 2**53 + 1], "approved": "yes"}
    )
    table.to_parquet(tmp_path / "t")
    assert rows_of(make_config(source={"uri": "t", "missing": ["?", "-1"]})) == [
        {"sex": None, "n": None, "approved": "yes"},
        {"sex": "f", "n": 2**53 + 1, "approved": "yes"},
    ]


def test_too_many_columns_a_huge_config_and_too_few_rows_are_refused(make_config, tmp_path):
    pd.DataFrame([range(499)]).assign(sex="f", approved="yes").to_csv(tmp_path / "t", index=False)
    with pytest.raises(InputError, match="501 columns, over the limit of 500"):
        read_source(make_config(source="t"))
    (tmp_path / "huge.yaml").write_text("#" * 1_000_001)
    with pytest.raises(InputError, match="over the limit of 1,000,000 bytes"):
        load_config(tmp_path / "huge.yaml")
    with pytest.raises(InputError, match="`rows` is 1, and the audit needs at least 100"):
        make_config(rows=1)


def test_a_part_that_cannot_be_opened_is_not_skipped(make_config, tmp_path):
    (tmp_path / "lake").mkdir()
    pd.DataFrame(ROWS).to_parquet(tmp_path / "lake/0.parquet")
    (tmp_path / "lake/1.parquet").symlink_to(tmp_path / "unmounted.parquet")
    with pytest.raises(InputError, match=r"Cannot read .*1\.parquet"):
        read_source(make_config(source="lake"))
