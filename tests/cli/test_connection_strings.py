"""Wherever a connection string is given, no message and no file name repeats it."""

import sqlite3

import pytest

from fairrelease.locations import without_secrets

NO_URLS = [
    "jdbc:postgresql://db/bank?user=me&password=CANARY",
    "jdbc:sqlserver://db:1433;databaseName=bank;password=CANARY",
    "jdbc:oracle:thin:me/CANARY@db:1521:bank",
    "Driver={ODBC Driver 18};Server=db;Uid=me;Pwd={CANARY/1}",
    "Data Source=db; User ID=me; Password = CANARY",
    "host=db dbname=bank password='CANARY 1'",
    "password=CANARY",
    "me:CANARY@db/bank",
    "me:1/CANARY@tcp(db:3306)/bank",
    "me/CANARY@db:1521/bank",
    "/data/bank.mdb;PWD=CANARY",
    " postgresql://me:CANARY@db/bank",
    "postgresql:/me:CANARY@db/bank",
    "s3://KEY:CANARY/1@lake/fair",
    "s3://lake/fair?X-Amz-Signature=CANARY",
    "az://lake/fair?sv=2024-11-04&sig=CANARY",
    "gs://KEY:CANARY@lake/fair",
]
URLS = [
    "sqlserver://db;user=me;password=CANARY",
    "oracle+no_driver://me:CANARY@db/bank",
    "nodriver://me:[CANARY@db/bank;password=CANARY",
    "nodriver://me:1/CANARY@db",
    "sqlite:///bank.db;password=CANARY",
]


@pytest.mark.parametrize("text", NO_URLS + URLS)
def test_a_connection_string_is_refused_without_being_shown(
    cli, write_config, tmp_path, monkeypatch, caplog, text
):
    monkeypatch.chdir(tmp_path)
    endings = [
        cli("init", text),
        cli("init", text, "--query", "SELECT 1"),
        cli("list", text),
        cli("check", text),
    ]
    for settings in [
        {"source": text},
        {"source": {"uri": text, "query": "SELECT 1"}},
        {"destination": text},
        {"workspace": text},
        {"expectations": text},
    ]:
        endings.append(cli("check", write_config(**settings)))
        # The flow is what opens a source that is a URL, and it does so as `check` does.
        if text in NO_URLS or "source" not in settings:
            endings.append(cli("run", write_config(**settings)))
    assert {code for code, *_ in endings} == {2}
    assert "CANARY" not in f"{endings}{caplog.text}"
    assert [path.name for path in tmp_path.iterdir()] == ["config.yaml"]


def test_a_login_that_could_be_a_path_is_not_shown_either(cli, write_config):
    code, _, errors = cli("check", write_config(source="me/CANARY@bank"))
    assert (code, "No file is at" in errors, "CANARY" in errors) == (2, True, False)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:CANARY@host:8080/a b.csv?sig=CANARY#CANARY", "https://host:8080/a b.csv"),
        ("https://me:CAN@ARY@[::1]/a.csv;session=CANARY", "https://[::1]/a.csv"),
        ("https://host/@team/a.csv?to=a@b", "https://host/@team/a.csv"),
        ("https://me:12/CANARY@host/a.csv", "https://..."),
        ("https://me:[CANARY@host/a.csv", "https://host/a.csv"),
        ("https://me:a[CANARY]@host/a.csv", "https://host/a.csv"),
        ("${DATABASE_URL}", "${DATABASE_URL}"),
        ("${DRIVER}://me:CANARY@db/bank", "${DRIVER}..."),
        ("https://me:CANARY?@host/a.csv", "https://..."),
        ("postgresql://host/bank&password=CANARY", "postgresql://..."),
        ("s3://lake/year=2026/part-?.csv", "s3://lake/year=2026/part-?.csv"),
    ],
)
def test_a_url_is_shown_without_its_login_and_parameters(url, shown):
    assert without_secrets(url) == shown


@pytest.mark.parametrize("folder", ["city=New York/key=1", "me@work", "a=1;b=2", "10:00@home"])
def test_a_path_that_is_there_is_a_path(make_config, tmp_path, folder):
    (tmp_path / folder).mkdir(parents=True)
    config = make_config(source=f"{folder}/*.csv", destination=f"{folder}/new")
    assert config.source.uri == f"{tmp_path}/{folder}/*.csv"


@pytest.mark.parametrize("place", ["out/run@2026-01-01T10:00", "s3://lake/me@work/sort key=1"])
def test_an_odd_destination_need_not_be_there_yet(make_config, place):
    assert make_config(destination=place).destination.endswith(place)


@pytest.mark.filterwarnings("ignore:Query string")
def test_init_writes_a_login_to_the_config_alone(cli, loans, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loans[:200].to_sql("loans", sqlite3.connect("bank.db"), index=False)
    ending = cli("init", "sqlite:///bank.db?password=CANARY", "--query", "SELECT * FROM loans")
    assert (ending[0], "CANARY" in str(ending)) == (0, False)
    assert "password=CANARY" in (tmp_path / "bank.yaml").read_text()
