import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pytest
from prefect.settings import Settings
from publishers import publish_table

from fairrelease.catalog.releases import Releases
from fairrelease.cli.deploy import server_url

pytestmark = pytest.mark.usefixtures("one_gate")


@pytest.fixture
def dataset(tmp_path):
    table = pd.DataFrame({"=name": ["=1+1", "-5", "plain"], "n": [-1, 2, 3]})
    publish_table(Releases(tmp_path / "loans"), "one", table)
    publish_table(Releases(tmp_path / "loans"), "two", table[:1], day=2)
    return tmp_path / "loans"


def cutting(**surrogate):
    return {"method": "cut", "cut": {"surrogates": [surrogate]}}


@pytest.mark.parametrize("command", ["run", "check"])
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sead": 1}, "did you mean 'seed'?"),
        ({"protected": ["sexx"]}, "did you mean 'sex'?"),
        ({"columns": {"agee": {"type": "numeric"}}}, "did you mean 'age'?"),
        ({"graph": {"edges": [["age", "incom"]]}}, "did you mean 'income'?"),
        ({"favourable": "granted"}, "'granted' never occurs"),
        ({"source": "absent.csv"}, "No file is at"),
        ({"source": os.devnull}, "has no rows"),
        ({"graph": {"edges": [["age", "income"], ["income", "age"]]}}, "has the cycle"),
        ({"definitions": ["cf"]}, "needs `explanatory`"),
        ({"expectations": "absent.json"}, "Cannot read the suite"),
        (cutting(edge=["sexx", "approved"]), "did you mean 'sex'?"),
        (cutting(edge=["sex", "approved"], kind="fixed"), "has no `value`"),
        (cutting(edge=["sex", "approved"], kind="fixed", value="M"), "never has a value like 'M'"),
        (cutting(edge=["sex", "age"]) | {"graph": {"edges": []}}, "no edge sex -> age"),
        ({"device": "cuda:99"}, "no such CUDA device"),
    ],
)
def test_bad_input_exits_2_with_one_line(cli, write_config, tmp_path, command, settings, message):
    code, _, errors = cli(command, write_config(**settings))
    assert code == 2
    assert message in errors
    assert errors.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["config.yaml"]


@pytest.mark.parametrize("command", ["run", "check"])
def test_an_unexpected_error_keeps_its_text_private(cli, write_config, monkeypatch, command):
    cell = "CANARY"
    monkeypatch.setattr("fairrelease.ingest.parsing.types.Reader.choose", lambda *_: float(cell))
    code, _, errors = cli(command, write_config())
    assert code == 1
    assert "unexpected ValueError" in errors
    assert cell not in errors


@pytest.mark.parametrize("command", ["run", "check"])
def test_a_bucket_that_is_not_there_exits_2(cli, write_config, s3, command):
    code, _, errors = cli(command, write_config(destination="s3://absent-bucket/fair"))
    assert (code, "'absent-bucket' does not exist" in errors) == (2, True)


def test_check_shows_types_and_groups(cli, write_config):
    code, output, _ = cli("check", write_config())
    assert code == 0
    assert ["part_time", "boolean", "0.0%"] in [line.split() for line in output.splitlines()]
    assert "female" in output


def test_pull_writes_parquet_exactly_and_csv_without_formulas(cli, dataset, tmp_path):
    pull = ["pull", dataset, "--definition", "dp", "--out"]
    assert cli(*pull, tmp_path / "a.parquet")[0] == 0
    assert pd.read_parquet(tmp_path / "a.parquet").to_dict("list") == {"=name": ["=1+1"], "n": [-1]}
    assert cli(*pull, tmp_path / "a.csv", "--release", "one")[0] == 0
    assert (tmp_path / "a.csv").read_text() == "'=name,n\n'=1+1,-1\n-5,2\nplain,3\n"
    assert cli(*pull, tmp_path / "a.xlsx")[0] == 2


def test_verify_and_pull_refuse_a_damaged_release(cli, dataset, tmp_path):
    assert cli("verify", dataset)[0] == 0
    (dataset / "releases/two/data/dp/part-00000.parquet").write_bytes(b"PAR1")
    assert cli("verify", dataset)[0] == 1
    assert cli("verify", dataset, "--release", "one")[0] == 0
    assert cli("pull", dataset, "--definition", "dp", "--out", tmp_path / "a.csv")[0] == 1
    assert not (tmp_path / "a.csv").exists()


def test_list_and_show(cli, dataset):
    history = json.loads(cli("list", dataset, "--json")[1])
    assert [(entry["release_id"], entry["latest"]) for entry in history] == [
        ("two", True),
        ("one", False),
    ]
    assert "latest" in cli("list", dataset)[1]
    assert json.loads(cli("show", dataset, "--release", "one", "--json")[1])["release_id"] == "one"
    assert cli("show", dataset)[1].startswith("loans two: passed")


def test_rollback_revoke_and_prune(cli, dataset):
    def listed():
        history = json.loads(cli("list", dataset, "--json")[1])
        return [(entry["release_id"], entry["verdict"], entry["latest"]) for entry in history]

    publish_table(Releases(dataset), "three", pd.DataFrame({"n": [1]}), day=3)
    assert cli("rollback", dataset, "--to", "four")[0] == 2
    assert cli("rollback", dataset, "--to", "one")[0] == 0
    assert cli("revoke", dataset, "--release", "three", "--reason", " ")[0] == 2
    assert cli("revoke", dataset, "--release", "three", "--reason", "[bad] source")[0] == 0
    assert listed() == [
        ("three", "revoked", False),
        ("two", "passed", False),
        ("one", "passed", True),
    ]
    assert "([bad] source)" in cli("show", dataset, "--release", "three")[1]
    assert "three was revoked" in cli("list", dataset)[1]
    assert cli("verify", dataset, "--release", "three")[0] == 2

    assert cli("rollback", dataset, "--to", "two")[0] == 0
    assert "Would remove release one" in cli("prune", dataset, "--keep", 1, "--dry-run")[1]
    assert len(listed()) == 3
    assert "Removed release one" in cli("prune", dataset, "--keep", 1)[1]
    assert listed() == [("three", "revoked", False), ("two", "passed", True)]


@pytest.mark.parametrize("command", ["list", "prune"])
def test_a_wrong_dataset_is_named_and_not_created(cli, tmp_path, command):
    code, _, errors = cli(command, tmp_path / "typo")
    assert (code, "No release is published" in errors) == (2, True)
    assert not (tmp_path / "typo").exists()


def fresh_process(*arguments, flags=(), **environment):
    command = [sys.executable, *flags, "-m", "fairrelease", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["--help", "verify", "pull", "run"])
def test_help_reading_and_refusals_import_nothing_heavy(dataset, write_config, tmp_path, command):
    arguments = {
        "verify": [dataset],
        "pull": [dataset, "--definition", "dp", "--out", tmp_path / "out.csv"],
        "run": [write_config(favourable="granted")],
    }
    result = fresh_process(command, *arguments.get(command, []), flags=["-X", "importtime"])
    assert result.returncode == (2 if command == "run" else 0)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "prefect", "great_expectations", "sklearn"}


@pytest.mark.slow
def test_names_are_printed_whatever_the_locale(loans, tmp_path):
    loans[:200].rename(columns={"age": "年齢"}).to_csv(tmp_path / "loans.csv", index=False)
    arguments = ["init", tmp_path / "loans.csv", "--out", tmp_path / "loans.yaml"]
    result = fresh_process(*arguments, PYTHONIOENCODING="cp1252")
    assert result.returncode == 0
    assert "年齢" in result.stdout


@pytest.mark.slow
@pytest.mark.parametrize("command", ["serve", "deploy"])
def test_schedules_need_a_lasting_server(write_config, command):
    result = fresh_process(command, write_config(), PREFECT_API_URL="")
    assert result.returncode == 2
    assert "prefect server start" in result.stderr


@pytest.mark.slow
def test_another_process_reproduces_a_release_after_its_source_is_gone(
    release, write_tiny_config, tmp_path
):
    config = write_tiny_config(definitions=["ftu", "dp"], graph=None)
    assert release(config).status == "published"
    (tmp_path / "tiny.csv").write_text("overwritten")
    dataset, workspace = tmp_path / "releases/loans", tmp_path / ".fairrelease"
    result = fresh_process("reproduce", dataset, "--workspace", workspace)
    assert result.returncode == 0, result.stderr
    assert "All 2 Parquet files are the same" in result.stdout


SETTINGS = {
    "home/profiles.toml": 'active = "own"\n[profiles.own]\nPREFECT_API_URL = "{}"',
    "prefect.toml": 'api.url = "{}"',
    "pyproject.toml": '[tool.prefect.api]\nurl = "{}"',
    ".env": "PREFECT_API_URL={}",
}
UNUSED_URL = "http://127.0.0.1:1/api"  # which is only read


@pytest.mark.parametrize("file", SETTINGS)
def test_a_server_is_found_in_each_of_prefect_s_files(tmp_path, monkeypatch, file):
    (tmp_path / "home").mkdir()
    (tmp_path / file).write_text(SETTINGS[file].format(UNUSED_URL))
    for name in [name for name in os.environ if name.startswith("PREFECT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("prefect.settings.get_current_settings", Settings)  # as in a new process
    assert server_url() == UNUSED_URL


@pytest.mark.slow
@pytest.mark.parametrize("file", ["prefect.toml", None])
def test_prefect_is_asked_for_a_server_only_if_it_has_settings(tmp_path, file):
    (tmp_path / "home").mkdir()
    if file:
        (tmp_path / file).write_text(SETTINGS[file].format(UNUSED_URL))
    code = (
        "import sys; from fairrelease.cli.deploy import configure_prefect, server_url; "
        "configure_prefect(); print(server_url(), 'prefect' in sys.modules)"
    )
    others = {name: text for name, text in os.environ.items() if not name.startswith("PREFECT_")}
    settings = others | {"PREFECT_HOME": str(tmp_path / "home")}
    said = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=settings)
    assert said.decode().split() == ([UNUSED_URL, "True"] if file else ["None", "False"])


@pytest.fixture
def no_server(monkeypatch):
    monkeypatch.setattr("fairrelease.cli.run.server_url", lambda: None)


@pytest.mark.slow
def test_a_block_without_a_server_exits_3_and_starts_none(write_tiny_config, tmp_path):
    config = write_tiny_config(gates={"utility": 2})
    result = fresh_process("run", config, PREFECT_API_URL="", PREFECT_HOME=str(tmp_path / "home"))
    assert result.returncode == 3
    assert "Blocked: none: utility" in result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    assert not (tmp_path / "releases").exists()
    assert not list(tmp_path.rglob("prefect.db"))
    assert str(next((tmp_path / ".fairrelease").rglob("report.html"))) in result.stdout


def approve_a_dry_run(cli, config, tmp_path):
    code, text, _ = cli("run", config, "--dry-run", "--json", "--release-id", "one")
    tried = json.loads(text)
    assert (code, tried["status"], tried["release"]) == (0, "dry run", None)
    assert "Nothing was published" in Path(tried["report"]).read_text()
    assert not (tmp_path / "releases").exists()

    code, text, _ = cli("run", config, "--json", "--release-id", "one")
    assert (code, json.loads(text)["datasets"]) == (0, tried["datasets"])
    assert Releases(tmp_path / "releases/loans").manifest().split.earlier_attempts == 1


def test_a_dry_run_is_approved_by_running_again(cli, write_tiny_config, tmp_path, no_server):
    approve_a_dry_run(cli, write_tiny_config(), tmp_path)


def test_so_is_one_that_runs_as_a_flow(cli, write_tiny_config, tmp_path, prefect_server):
    approve_a_dry_run(cli, write_tiny_config(), tmp_path)


@pytest.mark.slow
def test_the_terminal_shows_stages_and_no_losses(cli, write_tiny_config, no_server):
    config = write_tiny_config()
    _, text, progress = cli("run", config, "--dry-run")
    assert "run again without --dry-run" in text
    assert "train: The likelihood phase has begun" in progress
    assert "validation loss" not in progress
    assert "train: Reused from an earlier run" in cli("run", config)[2]


def test_the_version(cli):
    assert cli("--version") == (0, f"fairrelease {version('fairrelease')}\n", "")


def test_json_lists_each_problem(cli, write_config):
    code, text, _ = cli("check", write_config(sead=1, rowz=2), "--json")
    assert (code, len(json.loads(text)["problems"])) == (2, 2)
