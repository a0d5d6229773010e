import gc
import os
import shutil
import signal
import sys
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path

import clouds
import pytest
from ruamel.yaml import YAML
from servers import answers, eventually, free_port, listens, prefect, process

from fairrelease.catalog.releases import Releases
from fairrelease.cli import main
from fairrelease.cli.deploy import configure_prefect
from fairrelease.config import load_config
from fairrelease.decaf.simulation import lending
from fairrelease.pipeline.run import Run

gc.set_threshold(100_000)  # the default spends a fifth of the imports on looking for cycles

# A background job ignores Ctrl-C, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

_home = tempfile.TemporaryDirectory(prefix="fairrelease-tests-")
_startup = str(Path(__file__).parent / "support/startup")
S3_PORT, AZURE_PORT, GOOGLE_PORT, PREFECT_PORT = (free_port() for _ in range(4))
_CLOUDS = {"s3": S3_PORT, "az": AZURE_PORT, "gs": GOOGLE_PORT}

# Before anything reads them: no test may see the developer's servers or credentials.
for name in list(os.environ):
    if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "PREFECT_")):
        del os.environ[name]
for scheme, port in _CLOUDS.items():
    os.environ |= clouds.settings(scheme, port)
os.environ |= {
    "AWS_ACCESS_KEY_ID": "dummyuser",
    "AWS_SECRET_ACCESS_KEY": "dummysecret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "PREFECT_HOME": _home.name,
    "PREFECT_API_URL": f"http://127.0.0.1:{PREFECT_PORT}/api",
    "PREFECT_RUNNER_POLL_FREQUENCY": "2",
    "PREFECT_WORKER_QUERY_SECONDS": "2",
    "PYTHONPATH": os.pathsep.join(filter(None, [_startup, os.environ.get("PYTHONPATH")])),
}
configure_prefect()


_SERVERS_AND_REAL_TABLES = {"s3", "azurite", "prefect_server", "browser_page", "real_data", "port"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark as slow whatever needs a server or real tables, and group the tests for the workers.

    Those that need Prefect share one worker and its server, and start first as they take longest.
    Any other file goes whole to one worker.
    """
    for item in items:
        if _SERVERS_AND_REAL_TABLES & set(item.fixturenames):
            item.add_marker("slow")
        group = "prefect" if "prefect_server" in item.fixturenames else item.location[0]
        item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda item: "prefect_server" not in item.fixturenames)


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """A client of MinIO if that is on PATH, and of moto otherwise."""
    import boto3

    if shutil.which("minio"):
        folder = tmp_path_factory.mktemp("minio")
        command = ["minio", "server", folder, "--quiet", "--address", f"127.0.0.1:{S3_PORT}"]
        health = "minio/health/cluster"
    else:
        command, health = (
            [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", S3_PORT],
            "",
        )
    settings = {"MINIO_ROOT_USER": "dummyuser", "MINIO_ROOT_PASSWORD": "dummysecret"}
    with process(*command, **settings, MINIO_BROWSER="off", MINIO_UPDATE="off"):
        eventually(lambda: answers(f"http://127.0.0.1:{S3_PORT}/{health}"))
        yield boto3.client("s3")


@pytest.fixture(scope="session")
def lasting_bucket(s3):
    s3.create_bucket(Bucket="tests")
    return "tests"


@pytest.fixture
def bucket(s3, lasting_bucket):
    """Emptied and not made anew, which takes MinIO a second."""
    for listed in s3.get_paginator("list_objects_v2").paginate(Bucket=lasting_bucket):
        if keys := [{"Key": entry["Key"]} for entry in listed.get("Contents", [])]:
            s3.delete_objects(Bucket=lasting_bucket, Delete={"Objects": keys})
    return lasting_bucket


@pytest.fixture(scope="session")
def azurite():
    if not shutil.which("azurite-blob"):
        pytest.skip("azurite-blob is not on PATH")
    address = ["--blobHost", "127.0.0.1", "--blobPort", AZURE_PORT]
    options = ["--disableTelemetry", "--inMemoryPersistence", "--silent"]
    account = f"{clouds.AZURE_ACCOUNT}:{clouds.AZURE_KEY}"
    with process("azurite-blob", *address, *options, AZURITE_ACCOUNTS=account):
        eventually(lambda: listens(AZURE_PORT))
        yield


@pytest.fixture(scope="session")
def google():
    stand_in = clouds.GoogleStandIn()
    with clouds.serving(stand_in, GOOGLE_PORT):
        yield stand_in


@pytest.fixture
def new_place(request, tmp_path):
    """Make an empty place of a kind: "folder", or a bucket's scheme."""

    def new_place(kind):
        name = uuid.uuid4().hex
        match kind:
            case "s3":
                name = request.getfixturevalue("bucket")
            case "az":
                request.getfixturevalue("azurite")
                clouds.create_container(AZURE_PORT, name)
            case "gs":
                request.getfixturevalue("google").buckets[name] = {}
        return str(tmp_path) if kind == "folder" else f"{kind}://{name}"

    return new_place


@pytest.fixture
def relay_to(monkeypatch):
    """Put a relay before a bucket's server, for stores opened from then on. They retry at once."""
    from botocore.retries.standard import ExponentialBackoff

    from fairrelease.storage import obstore_bucket

    def relay_to(place):
        scheme = place.partition(":")[0]
        relay = clouds.Relay(_CLOUDS[scheme])
        for setting in clouds.settings(scheme, stack.enter_context(clouds.serving(relay))).items():
            monkeypatch.setenv(*setting)
        return relay

    monkeypatch.setattr(ExponentialBackoff, "delay_amount", lambda *_: 0)
    backoff = {"init_backoff": timedelta(milliseconds=1)}
    monkeypatch.setitem(obstore_bucket._RETRIES, "backoff", backoff)
    with ExitStack() as stack:
        yield relay_to


@pytest.fixture
def place(tmp_path):
    """An empty folder. tests/storage/test_contract.py shows that a bucket behaves alike."""
    return str(tmp_path)


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.slow)])
def any_place(request, new_place):
    """An empty folder, and an empty bucket. S3 stands for every cloud."""
    return new_place(request.param)


@pytest.fixture
def releases(place):
    return Releases(f"{place}/fair")


@pytest.fixture(scope="session")
def prefect_server():
    url = os.environ["PREFECT_API_URL"]
    with prefect("server", "start", "--host", "127.0.0.1", "--port", PREFECT_PORT):
        eventually(lambda: answers(f"{url}/health"), seconds=300)
        yield
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        for worker in [APILogWorker, EventsWorker]:  # or they would talk to a dead server at exit
            worker.drain_all()


@pytest.fixture(scope="session")
def browser_page():
    """A page in headless Chromium, which can reach nothing but files and loopback."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")

    @contextmanager
    def page():
        with sync_playwright() as playwright:
            no_network = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
            browser = playwright.chromium.launch(executable_path=chromium, args=[no_network])
            yield browser.new_page()

    return page


@pytest.fixture(scope="session")
def real_data():
    if "FAIRRELEASE_DATA" not in os.environ:
        pytest.skip("FAIRRELEASE_DATA names no folder of real tables")
    return Path(os.environ["FAIRRELEASE_DATA"])


@pytest.fixture(scope="session")
def loans():
    return lending(8_000, seed=0)


@pytest.fixture(scope="session")
def write_config_in(loans, tmp_path_factory):
    """Write a config for the lending table. A setting of None is left out."""
    source = tmp_path_factory.mktemp("source") / "loans.csv"
    loans.to_csv(source, index=False)

    def write(folder, **settings):
        defaults = {
            "name": "loans",
            "source": str(source),
            "destination": "releases",
            "protected": ["sex"],
            "target": "approved",
            "favourable": "yes",
        }
        given = {key: value for key, value in (defaults | settings).items() if value is not None}
        YAML(typ="safe").dump(given, folder / "config.yaml")
        return folder / "config.yaml"

    return write


@pytest.fixture
def write_config(write_config_in, tmp_path):
    return lambda **settings: write_config_in(tmp_path, **settings)


@pytest.fixture
def make_config(write_config):
    return lambda **settings: load_config(write_config(**settings))


@pytest.fixture
def write_tiny_config(write_config, loans, tmp_path):
    """A config for the quickest release that passes its gates, with its own source file."""
    loans[["sex", "credit_score", "education", "approved"]][:1_500].to_csv(
        tmp_path / "tiny.csv", index=False
    )
    tiny = {
        "source": "tiny.csv",
        "definitions": ["none"],
        "objective": "likelihood",
        "graph": {"edges": [[name, "approved"] for name in ["sex", "credit_score", "education"]]},
        "gates": {"ftu": 0.2, "dp": 0.2, "utility": 0.5},
    }
    return lambda **settings: write_config(**tiny | settings)


@pytest.fixture(scope="session")
def release():
    """A whole release without Prefect. It takes what the flow takes."""
    from fairrelease.pipeline.sequence import Stages, run_release

    def release(path, release_id=None, seed=None, **options):
        return run_release(Run(load_config(path, seed=seed), release_id, **options), Stages())

    return release


@pytest.fixture(scope="module")
def one_gate():
    """Releases in this module are judged on utility alone, which `gates.utility: 2` fails."""
    from one_gate import judge_by

    with pytest.MonkeyPatch.context() as patch:
        judge_by(patch)
        yield


@pytest.fixture
def all_gates(one_gate, monkeypatch):
    """For a test in such a module that needs the others."""
    from one_gate import judge_by

    from fairrelease.auditing.gates import GATES

    judge_by(monkeypatch, GATES)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run a command in this process, and return its exit code, output and errors."""

    def cli(*arguments):
        monkeypatch.setattr(sys, "argv", ["fairrelease", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return cli
