"""Delta, Hudi and Iceberg tables, whose folders hold deleted rows beside the current ones."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from fairrelease.decaf.errors import InputError
from fairrelease.errors import TransientError
from fairrelease.ingest.readers.cells import require_width
from fairrelease.locations import is_url

_LOGS = {  # the folder, and how the name of a file in it ends
    "Delta": ("_delta_log", ".json"),
    "Hudi": (".hoodie", "hoodie.properties"),
    "Iceberg": ("metadata", ".metadata.json"),
}
_WITHOUT_VIEWS = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}


def is_delta_table(uri: str) -> bool:
    can_be = uri.startswith("s3://") or not is_url(uri)
    return can_be and not re.search(r"[*?]", uri) and _holds(uri, *_LOGS["Delta"])


def refuse_table_files(paths: Iterable[str]) -> None:
    """Wherever the table begins, since a pattern may pick files from deep inside it."""
    folders = {
        path[: slash.start()]
        for path in paths
        if path.endswith(".parquet")
        for slash in re.finditer(r"(?<![:/])/", path)
    }
    for folder in sorted(own for own in folders if "=" not in own.rpartition("/")[2]):
        for kind in (kind for kind, log in _LOGS.items() if _holds(folder, *log)):
            remedy = "export it to plain Parquet, or read it with a SQL query"
            raise InputError(
                f"{folder} is a table in {kind}'s format, whose files include deleted rows; "
                + ("give that folder itself as `source`." if kind == "Delta" else f"{remedy}.")
            )


def read_delta(uri: str) -> Iterator[pa.Table]:
    """The current rows, in an order that holds for as long as the table does not change."""
    try:
        import deltalake
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise InputError(
            f"{uri} is a Delta table, whose files include deleted rows; to read the current "
            "ones, run `pip install 'fairrelease[delta]'`."
        ) from None
    try:
        table = deltalake.DeltaTable(uri, storage_options=_s3_options() if is_url(uri) else None)
        engine = deltalake.QueryBuilder().register("source", table)
        engine.execute("SET datafusion.execution.target_partitions = 1").read_all()
        batches = pa.RecordBatchReader.from_stream(engine.execute("SELECT * FROM source"))
        require_width(len(batches.schema), uri)
        schema = pa.schema((f.name, _WITHOUT_VIEWS.get(f.type, f.type)) for f in batches.schema)
        for batch in batches:
            yield pa.table(batch).cast(schema)
    except OSError:
        raise TransientError(f"Cannot read the Delta table {uri}; check its storage.") from None
    except (DeltaError, pa.ArrowException) as error:
        raise InputError(
            f"Cannot read the Delta table {uri} ({type(error).__name__}); check that it has all "
            "its files, upgrade deltalake, or export it to plain Parquet."
        ) from None


def _holds(folder: str, log: str, ending: str) -> bool:
    if not is_url(folder):
        return any(Path(folder, log).glob(f"*{ending}"))
    from fairrelease.storage.s3 import S3Store  # boto3 takes half a second to import

    with suppress(InputError):  # a policy may allow only the source's own prefix to be listed
        names = S3Store(f"{folder}/{log}", accept_unsafe=False).listing("")
        return any(name.endswith(ending) for name in names)
    return False


def _s3_options() -> dict[str, str]:
    """deltalake would look for credentials in its own way, and so might find others than boto3."""
    import boto3

    session = boto3.Session()
    client, keys = session.client("s3"), session.get_credentials().get_frozen_credentials()
    options = {
        "aws_access_key_id": keys.access_key,
        "aws_secret_access_key": keys.secret_key,
        "aws_session_token": keys.token,
        "aws_region": session.region_name or "us-east-1",
        "aws_endpoint_url": client.meta.endpoint_url,
        "aws_allow_http": "true",
    }
    return {name: value for name, value in options.items() if value}
