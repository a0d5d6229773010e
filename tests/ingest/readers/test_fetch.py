"""Sources in buckets: which files they stand for, and what a fault of storage is taken for."""

from datetime import UTC, datetime
from urllib.parse import unquote

import pyarrow as pa
import pytest
from clouds import Blob, refusal
from deltalake import write_deltalake

from fairrelease import InputError
from fairrelease.errors import TransientError
from fairrelease.ingest.readers.fetch import is_delta_table, open_files, read_delta
from fairrelease.storage import open_bucket

pytestmark = pytest.mark.slow

TABLE = pa.table({"age": [30, 40]})


def contents(uri):
    found = []
    for file in open_files(uri):
        file.content.seek(0)
        found.append((file.content.read(), file.partition))
    return found


def write_table(place):
    write_deltalake(f"{place}/lake", TABLE, storage_options=open_bucket(place).delta_options())
    return f"{place}/lake"


@pytest.mark.parametrize("kind", ["az", "gs"])
def test_a_file_a_folder_and_a_glob(new_place, kind):
    place = new_place(kind)
    files = {"in/city=A%20B/a.csv": b"a", "in/b.csv": b"b", "in/_SUCCESS": b"", "inn/c.csv": b"c"}
    for key, data in (files | {"in": b"", "in/city=A%20B": b""}).items():  # as Hadoop marks folders
        open_bucket(place).swap(key, None, data)
    assert contents(f"{place}/in/b.csv") == contents(f"{place}/in/b*") == [(b"b", {})]
    for folder in ["in", "in/", "in/**"]:
        assert contents(f"{place}/{folder}") == [(b"b", {}), (b"a", {"city": "A B"})]
    with pytest.raises(InputError, match=f"No file is at {place}/in/z"):
        contents(f"{place}/in/z")


def test_the_folders_of_google_s_console_are_no_files(new_place, google):
    place, files = new_place("gs"), {"in/": b"", "in/empty/": b"", "in/a/": b"", "in/a/b": b"b"}
    for name, data in files.items():
        google.buckets[place.removeprefix("gs://")][name] = Blob(data, "1", datetime.now(UTC))
    assert contents(f"{place}/in") == [(b"b", {})]


@pytest.mark.parametrize("kind", ["s3", "az", "gs"])
def test_a_fault_in_a_delta_scan_is_transient(new_place, relay_to, kind):
    lake = write_table(new_place(kind))
    assert is_delta_table(lake)
    assert list(read_delta(lake)) == [TABLE]

    relay = relay_to(lake)
    for fault, error, text in [
        (lambda _: refusal(503, "SlowDown"), TransientError, "check its storage"),
        (relay.cut_short, TransientError, "check its storage"),
        (lambda _: refusal(403, "AccessDenied"), InputError, "credentials"),
        (lambda _: refusal(404, "NoSuchKey"), InputError, "has all its files"),
    ]:
        relay.meddle = lambda request, fault=fault: (
            fault if unquote(request.target).endswith(".parquet") else relay.forward
        )(request)
        with pytest.raises(error, match=text):
            list(read_delta(lake))


def test_a_delta_table_in_another_region(new_place, relay_to):
    lake = write_table(new_place("s3"))
    relay = relay_to(lake)

    def in_ireland(request):
        is_right = "/eu-west-1/" in request.headers["authorization"]
        reply = relay.forward(request) if is_right else refusal(301, "PermanentRedirect")
        return reply._replace(headers=reply.headers | {"x-amz-bucket-region": "eu-west-1"})

    relay.meddle = in_ireland
    assert list(read_delta(lake)) == [TABLE]
