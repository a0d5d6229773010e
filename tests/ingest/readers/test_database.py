import datetime as dt
import os
import shutil
import sqlite3
import subprocess
import tempfile
from decimal import Decimal
from pathlib import Path

import pandas as pd
import psycopg
import pyarrow as pa
import pytest
from servers import eventually, free_port, process

from fairrelease import InputError
from fairrelease.errors import TransientError
from fairrelease.ingest.table import read_source

PASSWORD = "s3cr@t/CANARY"
PEOPLE = """
CREATE TABLE people AS SELECT
    gen_random_uuid() AS id,
    (ARRAY['f', 'm'])[n / 401 % 2 + 1] AS sex,
    (n % 90)::smallint AS age,
    CASE WHEN n > 55000 THEN 9007199254740993 + n % 7 END AS big,
    (n % 997 / 100.0)::numeric(10, 2) AS pay,
    n % 5 = 0 AS owner,
    date '2020-01-01' + n % 400 AS day,
    timestamptz '2020-01-01 12:00+02' + n * interval '1 minute' AS at,
    time '09:00' + n % 300 * interval '1 minute' AS clock,
    n % 50 * interval '1 hour' AS wait,
    CASE WHEN n % 11 < 4 THEN 'yes' ELSE 'no' END AS approved
FROM generate_series(1, 60000) n
"""
CONFLICT = """
CREATE FUNCTION conflict() RETURNS int LANGUAGE plpgsql
AS 'BEGIN RAISE serialization_failure; END'
"""


@pytest.fixture(scope="module")
def port():
    """Of a PostgreSQL server that has the table `people`."""
    if not shutil.which("initdb"):
        pytest.skip("PostgreSQL's initdb is not on PATH")
    user, port = "nobody" if os.geteuid() == 0 else None, free_port()  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        setup = ["initdb", "data", "-U", "owner", "--pwfile=password", "-A", "scram-sha-256", "-N"]
        subprocess.run(setup, cwd=folder, user=user, check=True, capture_output=True)

        def connection():
            try:
                login = {"user": "owner", "password": PASSWORD, "dbname": "postgres"}
                return psycopg.connect(host="127.0.0.1", port=port, autocommit=True, **login)
            except psycopg.OperationalError:
                return None

        listen = ["-h", "127.0.0.1", "-p", port, "-k", folder]
        with process("postgres", "-D", f"{folder}/data", *listen, user=user) as server:
            with eventually(connection, seconds=60) as database:
                database.execute(PEOPLE)
                database.execute("CREATE SEQUENCE tickets")
                database.execute(CONFLICT)
            yield port
            server.terminate()
            server.wait(timeout=20)  # it waits for any connection that was left open


@pytest.fixture
def query(make_config, port, monkeypatch):
    monkeypatch.setenv("SECRET", PASSWORD)

    def query(text, login="owner:${SECRET}", port=port, **options):
        uri = f"postgresql://{login}@127.0.0.1:{port}/postgres"
        return read_source(make_config(source={"uri": uri, "query": text, **options}))

    return query


def test_with_privacy_postgres_declares_the_types_and_an_odd_cell_goes_alone(
    make_config, port, monkeypatch
):
    monkeypatch.setenv("SECRET", PASSWORD)
    odd = "NULL, 'f', 1::smallint, 1, 'NaN'::numeric(10, 2), true, 'infinity', 'infinity', '24:00'"
    query = f"(SELECT * FROM people ORDER BY at LIMIT 99) UNION ALL SELECT {odd}, NULL, 'no'"
    uri = f"postgresql://owner:${{SECRET}}@127.0.0.1:{port}/postgres"
    source = read_source(make_config(source={"uri": uri, "query": query}, privacy={"epsilon": 1}))
    assert [reading.published for reading in source.readings.values()] == [
        *(pa.string(), pa.string(), pa.int16(), pa.int64(), pa.decimal128(10, 2), pa.bool_()),
        *(pa.date32(), pa.timestamp("us", "UTC"), pa.time64("us"), pa.duration("us"), pa.string()),
    ]
    first, last = source.rows.iloc[0], source.rows.iloc[99]
    assert (first.pay, first["at"]) == (Decimal("0.01"), pd.Timestamp("2020-01-01 10:01Z"))
    assert (first.clock, first.wait) == (dt.time(9, 1), pd.Timedelta(hours=1))
    assert last.dropna().index.tolist() == ["sex", "age", "big", "owner", "approved"]


def test_postgres_types_are_kept(query):
    source = query("SELECT * FROM people WHERE sex NOT LIKE '%:x' ORDER BY at;")
    published = {name: reading.published for name, reading in source.readings.items()}
    assert (source.types["id"], len(source.rows)) == ("id", 60_000)
    assert [published[name] for name in ["age", "big", "pay", "owner", "day", "clock", "wait"]] == [
        *(pa.int16(), pa.int64(), pa.decimal128(10, 2), pa.bool_()),
        *(pa.date32(), pa.time64("us"), pa.duration("us")),
    ]
    first, last = source.rows.iloc[0], source.rows.iloc[-1]
    assert (first.pay, first.day) == (Decimal("0.01"), dt.date(2020, 1, 2))
    assert (first["at"], last.big) == (pd.Timestamp("2020-01-01 10:01Z"), 2**53 + 4)


@pytest.mark.parametrize(
    ("column", "kind", "first"),
    [
        ("CASE WHEN age = 1 THEN 'NaN' ELSE pay END", pa.decimal128(38, 2), None),
        ("(age * 1234)::numeric(6, -2)", pa.decimal128(38, 0), 1200),
        (
            "round(pay, 2 + (age = 0)::int * 50) + 1e9",
            pa.decimal128(38, 18),
            Decimal("1000000000.01"),
        ),
        ("CASE WHEN age = 1 THEN '' ELSE 'a' END", pa.string(), None),
    ],
)
def test_odd_values_are_read_as_what_they_mean(query, column, kind, first):
    source = query(f"SELECT sex, {column} AS x, approved FROM people ORDER BY at LIMIT 500")
    assert source.readings["x"].published == kind
    assert pa.array(source.rows["x"])[0].as_py() == first


def test_a_conflict_is_tried_again(query):
    with pytest.raises(TransientError, match="SerializationFailure"):
        query("SELECT conflict()")


def test_the_fingerprint_follows_the_rows(query):
    prints = [query(f"SELECT * FROM people ORDER BY at LIMIT {n}").fingerprint for n in (9, 9, 10)]
    assert prints[0] == prints[1] != prints[2]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("SELECT * FROM canary", {}, "UndefinedTable"),
        ("SELECT 'CANARY'::int", {}, "InvalidTextRepresentation"),
        ("SELECT nextval('tickets'), * FROM people", {}, "ReadOnlySqlTransaction"),
        ("DELETE FROM people RETURNING *", {}, "give one SELECT"),
        ("SELECT sex, sex, approved FROM people", {}, "two columns named 'sex'"),
        ("SELECT 'infinity'::date", {}, "such as infinity"),
        ("SELECT 'Infinity'::numeric", {}, "a number that is infinite"),
        ("SELECT pg_sleep(60)", {"timeout_minutes": 0.002}, "stopped after 0.002 minutes"),
        ("SELECT * FROM people WHERE false", {}, "has no rows"),
        ("SELECT 1", {"login": "owner:CANARY"}, "refused the login"),
        ("SELECT 1", {"login": "owner:${UNSET}"}, "UNSET, which is not set"),
        (None, {}, "for a database its `source.query`"),
    ],
)
def test_a_refusal_shows_no_secret(query, text, options, message):
    with pytest.raises(InputError, match=message) as caught:
        query(text or "", **options)
    assert "canary" not in str(caught.value).lower()


def test_a_database_that_is_down_is_tried_again(query):
    with pytest.raises(TransientError, match="Cannot reach the database"):
        query("SELECT 1", port=free_port())


def test_sqlite_is_found_beside_the_config_and_never_created(make_config, tmp_path, loans):
    config = make_config(source={"uri": "sqlite:///loans.db", "query": "SELECT * FROM loans"})
    with pytest.raises(InputError, match="No database is at"):
        read_source(config)
    loans.to_sql("loans", sqlite3.connect(tmp_path / "loans.db"), index=False)
    pd.testing.assert_frame_equal(read_source(config).rows, loans.astype({"part_time": int}))
