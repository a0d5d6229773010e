import gzip
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pandas as pd
import pytest

from fairrelease import InputError
from fairrelease.ingest.snapshot import take_snapshot
from fairrelease.ingest.table import read_source
from fairrelease.storage.workspace import Workspace

CLEAN = "sex,zip,pay,debt,owner,note,approved\nf,00501,1.5,,true,NA,yes\nm,10001,20,7,false,,no\n"
EXPECTED = pd.DataFrame(
    {
        "sex": ["f", "m"],
        "zip": ["00501", "10001"],
        "pay": [1.5, 20],
        "debt": pd.array([None, 7], dtype="Int64"),
        "owner": [True, False],
        "note": ["NA", None],
        "approved": ["yes", "no"],
    }
)
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture
def read(make_config, tmp_path):
    def read(content, columns=None, **options):
        (tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_source(make_config(source={"uri": "table", **options}, columns=columns))

    return read


SAME_TABLE = {
    "clean": (CLEAN, {}),
    "gzip": (gzip.compress(CLEAN.encode()), {}),
    "parquet": (EXPECTED.to_parquet(), {}),
    "headerless": (BODY, {"names": HEADER.split(",")}),
    "byte-order mark and CRLF": ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
    "tabs": (CLEAN.replace(",", "\t"), {}),
    "decimal commas": (CLEAN.replace(",", ";").replace(".", ","), {"decimal": ","}),
    "stray spaces": (CLEAN.replace(",", " , "), {}),
    "empty rows": (CLEAN.replace("\n", "\n\n,,,,,,\n"), {}),
    "title": ("Loans by sex, 2026\n\n" + CLEAN, {}),
    "upper-case header": (CLEAN.replace("sex", "SEX"), {}),
    "trailing delimiter": (CLEAN.replace("\n", ",\n"), {}),
    "upper-case booleans": (CLEAN.replace("true", "TRUE").replace("false", "False"), {}),
    "question mark among numbers": (CLEAN.replace("1.5,,", "1.5,?,"), {}),
    "utf-16": (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
}


@pytest.mark.parametrize(("content", "options"), SAME_TABLE.values(), ids=SAME_TABLE)
def test_every_way_of_saving_gives_the_same_table(read, content, options):
    pd.testing.assert_frame_equal(read(content, **options).rows, EXPECTED)


REFUSED = {
    "has no rows": "",
    "Line 3 of .* has 8 fields, not 7": CLEAN.replace("no\n", "no,CANARY\n"),
    "stray quote": CLEAN.replace("m,", '"CANARY,'),
    "two columns named 'approved'": CLEAN.replace("pay", "approved"),
    "set `source.encoding`": CLEAN.replace("NA", "CANARY é").encode("cp1252"),
    "'pay' has numbers with commas": CLEAN.replace("1.5", '"1,500"'),
    "'sex' spells one value in two ways": CLEAN.replace("m,", "F,"),
    "differ only in .* Unicode form": CLEAN.replace("m,", "\N{FULLWIDTH LATIN SMALL LETTER F},"),
    "did you mean 'sexe'": CLEAN.replace("sex", "sexe"),
    "two columns named 'sex'": CLEAN.replace("sex", "Sex").replace("zip", "SEX"),
    "'yes' never occurs": CLEAN.replace("yes", "CANARY"),
    "set `source.names` if the file has no header": "CANARY,CANARY,yes\na,b,no\n",
    "The target 'approved' has a mark such as NA": CLEAN + "f,1,1,1,true,x,NA\n",
    "damaged or cut short": gzip.compress(CLEAN.encode())[:-12],
}


@pytest.mark.parametrize(("message", "content"), REFUSED.items(), ids=REFUSED)
def test_a_refusal_names_its_cause_and_no_cell(read, message, content):
    with pytest.raises(InputError, match=message) as caught:
        read(content)
    assert "CANARY" not in str(caught.value)


def with_column(name, values):
    n = len(values) // 2
    sexes = ["f"] * n + ["m"] * n
    return pd.DataFrame({"sex": sexes, name: values, "approved": ["yes", "no"] * n})


AMOUNTS = [str(7 + 131 * n) for n in range(96)]


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("customer_id", [500_000 + n // 2 for n in range(100)], "may identify people"),
        ("CUSTOMERID", range(100), "may identify people"),
        ("at", [f"01/02/2020 10:{n:02}" for n in range(60)], "day or the month first"),
        ("pay", [f"{amount}.32 EUR" for amount in AMOUNTS], "numbers with units"),
        ("pay", [f"{amount}.5kg" for amount in AMOUNTS] * 3, "numbers with units"),
        ("pay", [*AMOUNTS, "unknown", "refused", "tbd", "n.a."] * 3, "numbers but also text"),
        ("pay", [*AMOUNTS, "00", "0"], "could identify people"),
    ],
)
def test_a_column_that_reads_two_ways_must_be_declared(read, name, values, message):
    content = with_column(name, values).to_csv(index=False)
    with pytest.raises(InputError, match=message):
        read(content)
    assert read(content, columns={name: {"type": "drop"}}).types[name] == "drop"


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("ward_id", [*range(30)] * 2, "numeric"),
        ("diagnosis", [*AMOUNTS, "V45", "V58", "E849", "E878"] * 3, "categorical"),
        ("term", ["36 months"] * 30 + ["60 months"] * 30, "categorical"),
        ("at", [f"2020-01-17T10:{n:02}:00Z" for n in range(60)], "datetime"),
        ("account", [f"{n:08}" for n in range(60)], "id"),
    ],
)
def test_a_column_that_reads_one_way_need_not(read, name, values, kind):
    assert read(with_column(name, values).to_csv(index=False)).types[name] == kind


def test_a_decimal_point_is_no_thousands_mark(read):
    with pytest.raises(InputError, match=r"set `source\.decimal`"):
        read(with_column("ratio", [0.912, 0.033]).to_csv(index=False, sep=";"), decimal=",")


@pytest.mark.parametrize("values", [[[1], [2]], [{"a": 1}, {"a": 2}], [b"\xff", b"\xfe"]])
def test_a_parquet_column_of_neither_numbers_nor_text_must_be_declared(read, values):
    with pytest.raises(InputError, match=r"'extra' (has the type|holds nested values)"):
        read(with_column("extra", values).to_parquet())


@pytest.mark.parametrize("drop", [True, False])
def test_a_named_parquet_index_is_a_column(read, drop):
    rows = read(EXPECTED.set_index("sex", drop=drop).to_parquet()).rows
    pd.testing.assert_frame_equal(rows, EXPECTED)


def test_the_files_of_a_glob_must_agree_on_what_is_a_number(make_config, tmp_path):
    with_column("code", [1, 2]).to_parquet(tmp_path / "1.parquet")
    with_column("code", ["a", "b"]).to_parquet(tmp_path / "2.parquet")
    with pytest.raises(InputError, match=r"'code' is .*string in .*2.parquet, and int64 before"):
        read_source(make_config(source="*.parquet"))


def test_numbers_declared_categorical_are_modelled_as_such_and_published_as_numbers(
    make_config, tmp_path
):
    with_column("zip", pd.array([10_001, None, 2**53 + 1, 7])).to_parquet(tmp_path / "zips")
    config = make_config(source="zips", columns={"zip": {"type": "categorical"}})
    workspace = Workspace.of(config)
    snapshot = take_snapshot(config, workspace)
    rows = workspace.get_table(*snapshot.parts)
    assert rows["zip"].dtype == "str"
    made = snapshot.for_release(rows, 0, workspace.get_arrow(snapshot.template).schema)
    assert made["zip"].to_pylist() == [10_001, None, 2**53 + 1, 7]


def test_types_are_inferred_unless_declared(read):
    types = read(CLEAN, columns={"debt": {"type": "categorical"}, "note": {"type": "drop"}}).types
    kinds = ["categorical", "categorical", "numeric", "categorical", "boolean", "drop"]
    assert list(types.values()) == [*kinds, "categorical"]


def test_rows_without_a_target_are_counted_and_left_out(read):
    source = read(CLEAN + "f,1,1,1,true,x,\n")
    assert (len(source.rows), source.rows_without_target) == (2, 1)


def test_the_checksum_is_the_fingerprint_and_is_checked(read):
    digest = hashlib.sha256(CLEAN.encode()).hexdigest()
    assert read(CLEAN, sha256=digest).fingerprint == digest
    with pytest.raises(InputError, match="SHA-256"):
        read(CLEAN + "\n", sha256=digest)


def test_a_glob_on_disk_and_on_s3(make_config, tmp_path, s3, bucket):
    for number, row in enumerate(BODY.splitlines()):
        (tmp_path / f"part{number}.csv").write_text(f"{HEADER}\n{row}")
        s3.put_object(Bucket=bucket, Key=f"in/part{number}.csv", Body=f"{HEADER}\n{row}")
    for pattern in ["part*.csv", f"s3://{bucket}/in/part*.csv"]:
        pd.testing.assert_frame_equal(read_source(make_config(source=pattern)).rows, EXPECTED)


def test_a_download_keeps_its_signature_out_of_messages(make_config, tmp_path):
    (tmp_path / "loans.csv").write_text(CLEAN)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}"
        assert read_source(make_config(source=f"{site}/loans.csv?key=SECRET")).rows.equals(EXPECTED)
        with pytest.raises(InputError, match=r"other\.csv answered 404"):
            read_source(make_config(source=f"{site}/other.csv?key=SECRET"))
        server.shutdown()


def test_identifiers_are_replaced_by_ones_that_nobody_has(make_config, tmp_path, loans):
    real = loans[:50].assign(customer_id=range(900, 950), email=[f"{n}@x.test" for n in range(50)])
    real.to_csv(tmp_path / "ids.csv", index=False)
    config = make_config(source="ids.csv")
    workspace = Workspace.of(config)
    snapshot = take_snapshot(config, workspace)
    schema = workspace.get_arrow(snapshot.template).schema
    made = snapshot.for_release(loans[:50], 0, schema).to_pandas()
    assert list(made) == list(real)
    for name in ["customer_id", "email"]:
        assert made[name].is_unique
        assert not made[name].isin(real[name]).any()


def test_codes_that_begin_with_p_are_no_durations(read):
    rows = [f"{'fm'[n % 2]},P{n % 79},{'yes' if n % 3 else 'no'}" for n in range(800)]
    assert read("\n".join(["sex,product,approved", *rows])).types["product"] == "categorical"
