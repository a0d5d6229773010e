import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from ruamel.yaml import YAML

from fairrelease.core.config import load_config
from fairrelease.decaf.simulation import lending
from fairrelease.prefect_session import configure_prefect

_home = tempfile.TemporaryDirectory(prefix="fairrelease-tests-")

# Before anything reads them: no test may see the developer's servers or credentials.
for name in [name for name in os.environ if name.startswith(("AWS_", "PREFECT_"))]:
    del os.environ[name]
os.environ |= {
    "AWS_ACCESS_KEY_ID": "dummyuser",
    "AWS_SECRET_ACCESS_KEY": "dummysecret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "PREFECT_HOME": _home.name,
}
configure_prefect()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="session", autouse=True)
def s3_port():
    """Every boto3 client points here, whether or not a server has been started."""
    port = free_port()
    os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{port}"
    return port


@pytest.fixture(scope="session")
def s3(s3_port, tmp_path_factory):
    """A client of MinIO if that is on PATH, and of moto otherwise."""
    import boto3

    if not shutil.which("minio"):
        from moto.server import ThreadedMotoServer

        server = ThreadedMotoServer("127.0.0.1", s3_port, verbose=False)
        server.start()
        yield boto3.client("s3")
        server.stop()
        return

    folder = tmp_path_factory.mktemp("minio")
    settings = {"MINIO_ROOT_USER": "dummyuser", "MINIO_ROOT_PASSWORD": "dummysecret"}
    minio = subprocess.Popen(
        ["minio", "server", folder, "--quiet", "--address", f"127.0.0.1:{s3_port}"],
        env=os.environ | settings | {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off"},
    )
    try:
        for _ in range(300):
            with suppress(httpx.TransportError):
                if httpx.get(f"http://127.0.0.1:{s3_port}/minio/health/cluster").is_success:
                    break
            time.sleep(0.2)
        yield boto3.client("s3")
    finally:
        minio.kill()
        minio.wait()


@pytest.fixture
def bucket(s3):
    name = f"test-{uuid.uuid4().hex}"
    s3.create_bucket(Bucket=name)
    return name


@pytest.fixture(scope="session")
def prefect_url():
    from prefect.settings import get_current_settings
    from prefect.testing.utilities import prefect_test_harness

    with prefect_test_harness(server_startup_timeout=300):
        yield get_current_settings().api.url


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
def publish_table():
    """Publish a table as the dp dataset of a release, without training or auditing anything."""
    from datetime import UTC, datetime

    from fairrelease.core.catalog.manifest import Manifest, sha256
    from fairrelease.core.catalog.publishing import publish

    def publish_table(releases, release_id, table, *, day=1, error=None):
        data = table.to_parquet(index=False)
        file = {"path": "data/dp/part-00000.parquet", "size": len(data), "sha256": sha256(data)}
        dataset = {
            "seed": 0,
            "debiasing": {"method": "repair", "changed_columns": ["approved"]},
            "files": [file | {"rows": len(table)}],
            "audit": {"definition": "dp", "error": error},
        }
        manifest = Manifest(
            name="loans",
            release_id=release_id,
            created_at=datetime(2026, 1, day, tzinfo=UTC),
            config={"seed": 0, "protected": ["sex"], "target": "approved", "favourable": ["yes"]},
            source={"fingerprint": "0" * 64, "rows": 5, "rows_without_target": 0, "columns": {}},
            split={"training_rows": 4, "held_out_rows": 1, "earlier_attempts": 0},
            seeds={},
            versions={},
            device="cpu",
            graph=[],
            checks=[],
            datasets={"dp": dataset},
        )
        return publish(releases, manifest, lambda _: data)

    return publish_table
