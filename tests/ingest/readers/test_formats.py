"""One table gives the same rows from each format, in each encoding that its writers choose."""

import datetime as dt
import gzip
import json
import sys

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from fairrelease import InputError
from fairrelease.config import Source
from fairrelease.ingest.parsing.types import Reader
from fairrelease.ingest.readers import files, parquet
from fairrelease.ingest.readers.raw import WantedColumns, read_raw
from fairrelease.ingest.snapshot import published_schema
from fairrelease.ingest.table import read_source
from fairrelease.tables import to_arrow

N = 120
TABLE = pd.DataFrame(
    {
        "sex": ["f", "m"] * (N // 2),
        "age": [20 + n * 7 % 43 for n in range(N)],
        "pay": [None, *(n * 1.25 for n in range(1, N))],
        "zip": ["00501", "10001", "94110"] * (N // 3),
        "day": [dt.date(2020, 1, 1) + dt.timedelta(n) for n in range(N)],
        "approved": ["yes", "yes", "no", "no"] * (N // 4),
    }
)
ROWS = pa.table(TABLE).to_pylist()
PRIVATE = {"privacy": {"epsilon": 1}}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


@pytest.fixture
def rows_of(make_config):
    return lambda **keys: to_arrow(read_source(make_config(source="table", **keys)).rows)


def typed(path, **settings):
    """The file's rows, without the searches that a whole source goes through."""
    source = Source(uri=str(path), **settings)
    spool = read_raw(source, WantedColumns()).spool
    cells = spool.sample()
    reader = Reader(cells, spool.schema, source, {})
    return to_arrow(pd.DataFrame({n: reader.choose(cells[n]).parse(cells[n]) for n in cells}))


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY", "PLAIN"])
def test_parquet_text_in_any_encoding(path, encoding):
    encodings = {"zip": encoding, "age": "DELTA_BINARY_PACKED", "pay": "BYTE_STREAM_SPLIT"}
    pq.write_table(pa.table(TABLE), path, use_dictionary=["sex"], column_encoding=encodings)
    assert typed(path).to_pylist() == ROWS


def test_duckdbs_second_version_of_parquet(path):
    texts = pa.table({"text": [f"row {n}" for n in range(N)]})
    duckdb.from_arrow(texts).query("t", f"COPY t TO '{path}' (FORMAT parquet, PARQUET_VERSION v2)")
    assert "DELTA_LENGTH_BYTE_ARRAY" in pq.read_metadata(path).row_group(0).column(0).encodings
    (read,) = read_raw(Source(uri=str(path)), WantedColumns()).spool
    assert read.to_pydict() == texts.to_pydict()


@pytest.mark.parametrize("first", ["PAR1", "PAR1_score", "PK", "HEADER RECORD", "$FL2"])
def test_a_header_may_begin_as_a_binary_format_does(path, first):
    TABLE.rename(columns={"age": first}).set_index(first).to_csv(path)
    assert typed(path)[first].to_pylist() == TABLE.age.tolist()


def test_parquet_that_is_cut_short_is_called_damaged(rows_of, path):
    path.write_bytes(TABLE.to_parquet()[:900])
    with pytest.raises(InputError, match="damaged or cut short"):
        rows_of()


LONG = "x" * 10_000


@pytest.mark.parametrize(
    ("cell", "kind", "encoding"),
    [
        ([LONG], pa.list_(pa.string()), None),
        ({"a": LONG}, pa.struct({"a": pa.string()}), None),
        (LONG, pa.string(), None),
        (LONG, pa.string(), "DELTA_BYTE_ARRAY"),
        (LONG.encode(), pa.binary(len(LONG)), None),
    ],
    ids=["list", "struct", "dictionary", "prefixes", "fixed"],
)
def test_a_long_value_in_every_row_is_never_spelt_out_at_once(
    path, monkeypatch, cell, kind, encoding
):
    options = {"use_dictionary": False, "column_encoding": encoding} if encoding else {}
    table = pa.table({"long": pa.array([cell] * 3_000, kind), "n": pa.array(["a"] * 3_000)})
    pq.write_table(table, path, compression="zstd", **options)
    monkeypatch.setattr(parquet, "_BATCH_BYTES", 1_000_000)
    before = pa.total_allocated_bytes()
    with path.open("rb") as file:
        held = [(len(b), pa.total_allocated_bytes()) for b in parquet.read_parquet(file, "t")]
    assert sum(n_rows for n_rows, _ in held) == 3_000
    assert max(size for _, size in held) - before < 10_000_000  # of 30 MB


@pytest.mark.parametrize("settings", [{}, PRIVATE], ids=["exact", "private"])
@pytest.mark.slow
def test_the_advice_for_a_list_column_works(rows_of, path, settings):
    pq.write_table(pa.table(TABLE).add_column(1, "tags", pa.array([["a"]] * N)), path)
    for declared in [{}, {"type": "categorical"}, {"type": "id"}]:
        with pytest.raises(InputError, match=r"'tags' holds nested .* `type` to drop, or"):
            rows_of(columns={"tags": declared}, **settings)
    dropped = rows_of(columns={"tags": {"type": "drop"}}, **settings)
    assert dropped.drop_columns("tags").to_pylist() == ROWS
    assert rows_of(keep=list(TABLE), **settings).to_pylist() == ROWS


def test_the_arrays_that_pandas_makes_of_lists_are_nested_too(make_config):
    with pytest.raises(InputError, match="'tags' holds nested values"):
        read_source(make_config(), TABLE.assign(tags=[np.array(["a", "b"])] * N))


@pytest.mark.slow
def test_every_time_of_day_is_published_as_spark_reads_it(make_config, path):
    clocks = pa.array([dt.time(9, 30), dt.time(17, 5)] * (N // 2))
    table = pa.table(TABLE)
    for kind in pa.time32("s"), pa.time32("ms"), pa.time64("ns"):
        table = table.append_column(kind.unit, clocks.cast(kind))
    pq.write_table(table, path)
    for settings in {}, PRIVATE:
        source = read_source(make_config(source="table", **settings))
        schema = published_schema(source.readings, source.schema, source.counter.missing, {}, N)
        pq.write_table(schema.empty_table(), path.with_name("release"))
        saved = pq.read_metadata(path.with_name("release")).schema
        assert {str(column.logical_type) for column in list(saved)[-3:]} == {
            "Time(isAdjustedToUTC=false, timeUnit=microseconds)"
        }


def save_json(path, rows):
    path.write_text("\n".join(json.dumps(row, default=str) for row in rows))


@pytest.mark.parametrize(
    "spell",
    [
        lambda at, value: value,
        lambda at, value: value if value is None else str(value),
        lambda at, value: f" {value} " if value is not None and at % 7 == 0 else value,
        lambda at, value: "n/a" if value is None else value,
    ],
    ids=["plain", "quoted", "padded", "n/a"],
)
def test_json_is_typed_as_csv_is(rows_of, path, monkeypatch, spell):
    monkeypatch.setattr(files, "_BATCH_ROWS", 50)
    save_json(path, [{k: spell(at, v) for k, v in row.items()} for at, row in enumerate(ROWS)])
    types = {"sex": "text", "age": "integer", "pay": "float", "zip": "text", "day": "date"}
    assert typed(path).to_pylist() == ROWS
    assert rows_of(types=types | {"approved": "text"}, **PRIVATE).to_pylist() == ROWS


def test_a_first_json_row_of_words_is_a_row(rows_of, path):
    save_json(path, [{"sex": "x", "age": "n/a", "pay": "n/a", "approved": "maybe"}, *ROWS])
    assert len(rows_of()) == N + 1


CODED = TABLE.assign(sex=np.where(TABLE.sex == "f", 1, 2))
LABELS = {"variable_value_labels": {"sex": {1: "f", 2: "m", 9: "refused"}}}
WRITERS = {
    "stata": lambda path: pyreadstat.write_dta(CODED, path, **LABELS),
    "old stata": lambda path: pyreadstat.write_dta(CODED, path, version=12, **LABELS),
    "spss": lambda path: pyreadstat.write_sav(CODED, path, **LABELS),
    "compressed spss": lambda path: pyreadstat.write_sav(CODED, path, compress=True, **LABELS),
    "portable spss": lambda path: pyreadstat.write_por(TABLE, path),
    "sas": lambda path: pyreadstat.write_xport(TABLE, path),
    "old sas": lambda path: pyreadstat.write_xport(TABLE, path, file_format_version=5),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_statistical_files_are_read_with_their_labels(path, kind):
    WRITERS[kind](path)
    read = typed(path)
    assert read.rename_columns(list(TABLE)).to_pylist() == ROWS
    assert read.schema.types[1] == pa.int64()


@pytest.mark.slow
def test_a_statistical_file_may_be_gzipped_and_private(rows_of, path):
    WRITERS["spss"](path)
    path.write_bytes(gzip.compress(path.read_bytes()))
    types = {"sex": "text", "age": "integer", "pay": "float", "day": "date"}
    assert rows_of(types=types, **PRIVATE).to_pylist() == ROWS


@pytest.mark.slow
def test_a_label_among_numbers_is_asked_about(rows_of, path):
    pyreadstat.write_sav(TABLE, path, variable_value_labels={"age": {20: "refused"}})
    with pytest.raises(InputError, match="'age' holds numbers but also text"):
        rows_of()
    ages = rows_of(columns={"age": {"missing": "refused"}})["age"].to_pylist()
    assert ages == [None if age == 20 else age for age in TABLE.age]


@pytest.mark.parametrize(
    ("kind", "shown_as", "number", "meant"),
    [
        ("dta", "%tdDD/NN/CCYY", 22_006, dt.date(2020, 4, 1)),
        ("dta", "%-td", -1, dt.date(1959, 12, 31)),
        ("dta", "%tm", 723, dt.date(2020, 4, 1)),
        ("dta", "%tq", 241, dt.date(2020, 4, 1)),
        ("dta", "%tw", 3_121, dt.date(2020, 1, 8)),
        ("dta", "%tcDDmonCCYY_HH:MM", 90_060_000, dt.datetime(1960, 1, 2, 1, 1)),
        ("sav", "MOYR8", 13_805_078_400, dt.date(2020, 4, 1)),
        ("xport", "MONYY7.", 22_006, dt.date(2020, 4, 1)),
        ("dta", "%9.0g", 22_006, 22_006),
    ],
)
def test_a_date_is_one_in_any_display_format(path, kind, shown_as, number, meant):
    table = TABLE[["sex", "approved"]].assign(when=[None, *[float(number)] * (N - 1)])
    getattr(pyreadstat, f"write_{kind}")(table, path, variable_format={"when": shown_as})
    assert typed(path)["when"].to_pylist()[:2] == [None, meant]


def test_a_code_may_be_listed_as_missing_though_it_has_a_label(path):
    pyreadstat.write_sav(TABLE, path, variable_value_labels={"age": {20: "refused"}})
    ages = typed(path, missing=["20"])["age"].to_pylist()
    assert ages == [None if age == 20 else age for age in TABLE.age]


def test_codes_with_an_e_are_no_powers_of_ten(path):
    TABLE.assign(sku=["12E3", "10E5", "731"] * (N // 3)).to_csv(path, index=False)
    assert typed(path)["sku"].to_pylist()[:3] == ["12E3", "10E5", "731"]


@pytest.mark.parametrize("kind", ["date", "timestamp"])
def test_a_date_of_infinity_is_named(path, kind):
    query = f"select 'f' as sex, 'yes' as approved, 'infinity'::{kind} as until from range({N})"
    duckdb.sql(query).write_parquet(str(path))
    with pytest.raises(InputError, match="'until' has a date that is infinite"):
        typed(path)


def test_statas_single_precision_gains_no_digits(path):
    TABLE[["sex", "approved"]].assign(share=np.float32(0.1)).to_stata(path, write_index=False)
    assert set(typed(path)["share"].to_pylist()) == {0.1}


def test_a_statistical_file_that_cannot_be_read_says_why(rows_of, path, monkeypatch):
    WRITERS["stata"](path)
    path.write_bytes(path.read_bytes()[:-1_500])
    with pytest.raises(InputError, match="is damaged"):
        rows_of()
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r"pip install 'fairrelease\[stats\]'"):
        rows_of()


@pytest.mark.parametrize(("kind", "none"), [("csv", 0), ("parquet", -1)])
@pytest.mark.slow
def test_the_advice_for_no_date_leaves_other_columns_alone(rows_of, path, kind, none):
    days = [none, *(int(f"{day:%Y%m%d}") for day in TABLE.day[1:])]
    getattr(TABLE.assign(day=days, debt=[none, 1] * (N // 2)), f"to_{kind}")(path, index=False)
    with pytest.raises(InputError, match=rf'add `day: {{missing: \["?{none}"?\]}}`'):
        rows_of()
    columns = {"day": {"missing": [str(none)]}}
    types = dict.fromkeys(TABLE, "text") | {"day": "date", "debt": "integer"}
    for read in rows_of(columns=columns), rows_of(columns=columns, types=types, **PRIVATE):
        assert read["day"].to_pylist() == [None, *TABLE.day[1:]]
        assert read["debt"].to_pylist() == [none, 1] * (N // 2)


@pytest.mark.parametrize(("scale", "fault"), [(1e200, "too large"), (1e-200, "too small")])
def test_weights_that_no_sum_can_hold_are_refused(rows_of, path, scale, fault):
    TABLE.assign(weight=TABLE.age * scale).to_csv(path, index=False)
    with pytest.raises(InputError, match=f"weights in 'weight' are {fault}"):
        rows_of(weights="weight")
