"""Find and open the files of a source: a path, a folder, a glob, a URL or a Delta table."""

import glob
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO
from urllib.parse import unquote

import httpx
import pyarrow as pa

from fairrelease.decaf.errors import FairreleaseError, InputError
from fairrelease.errors import SourceSettingError, TransientError
from fairrelease.ingest.readers.cells import WITHOUT_VIEWS, require_width
from fairrelease.locations import is_bucket, is_url, without_secrets
from fairrelease.storage import open_bucket

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_WILDCARDS = {"/**/": "/(.*/)?", "/**": "/.*", "*": "[^/]*", "?": "[^/]"}

_LOGS = {  # the folder, and how the name of a file in it ends
    "Delta": ("_delta_log", ".json"),
    "Hudi": (".hoodie", "hoodie.properties"),
    "Iceberg": ("metadata", ".metadata.json"),
}
_STORAGE_FAULT = r"Generic (S3|MicrosoftAzure|GCS|LocalFileSystem) error"


@dataclass(frozen=True)
class SourceFile:
    """One open file of a source."""

    name: str  # safe to show
    content: IO[bytes]
    partition: dict[str, str]  # from folders such as year=2026


def open_files(uri: str) -> Iterator[SourceFile]:
    """Open a source's files one at a time, in order of name.

    A download lies in a temporary file that has no name, so no crash can leave it behind.
    """
    if uri.startswith(("https://", "http://")):
        return _from_web(uri)
    if is_url(uri) and not is_bucket(uri):
        raise SourceSettingError(
            f"Cannot read {uri.partition(':')[0]}:// as a file",
            "give a path, an s3://, az://, gs:// or https:// URL, or for a database its "
            "`source.query`.",
        )
    return _from_bucket(uri.rstrip("/")) if is_url(uri) else _from_disk(uri)


def local_paths(pattern: str) -> list[str]:
    """The data files that a path, a folder or a glob stands for. Raises if there is none."""
    # The config's own folder may hold brackets, so only * and ? make a pattern.
    escaped = pattern.replace("[", "[[]") + "/**" * Path(pattern).is_dir()
    found = glob.glob(escaped, recursive=True, include_hidden=True)  # noqa: PTH207
    return _data_files(pattern, [path for path in found if not Path(path).is_dir()])


def _from_disk(pattern: str) -> Iterator[SourceFile]:
    for path in local_paths(pattern):
        try:
            content = Path(path).open("rb")  # noqa: SIM115
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        with content:
            yield SourceFile(path, content, _partition(pattern, path))


def _from_bucket(uri: str) -> Iterator[SourceFile]:
    scheme, _, rest = uri.partition("://")
    bucket, _, pattern = rest.partition("/")
    root, prefix = f"{scheme}://{bucket}/", re.split(r"[*?]", pattern)[0]
    store = open_bucket(root.rstrip("/"))
    with TemporaryFile() as content:
        is_found = pattern and prefix == pattern and store.download(pattern, content)
        # Some tools mark a folder with an empty object of its name.
        if is_found and (content.tell() or not store.listing(f"{pattern}/")):
            yield SourceFile(uri, content, {})
            return
    if prefix == pattern:
        keys = list(store.listing(f"{pattern}/".lstrip("/")))
    else:
        keys = [key for key in store.listing(prefix) if _matches(root + key, uri)]
    for name in _data_files(uri, [root + key for key in keys if not key.endswith("/")]):
        with TemporaryFile() as content:
            if not store.download(name.removeprefix(root), content):
                raise TransientError(f"{name} vanished as the source was read; try again.")
            yield SourceFile(name, content, _partition(uri, name))


def _from_web(url: str) -> Iterator[SourceFile]:
    shown = without_secrets(url)
    with TemporaryFile() as content:
        try:
            with httpx.stream("GET", url, follow_redirects=True, timeout=60) as reply:
                content.writelines(reply.iter_bytes())
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = type(error).__name__
            raise TransientError(f"Cannot reach {shown} ({cause}); check the address.") from None
        if reply.is_server_error or reply.status_code == httpx.codes.TOO_MANY_REQUESTS:
            raise TransientError(f"{shown} answered {reply.status_code}; try again.")
        if not reply.is_success:
            raise InputError(
                f"{shown} answered {reply.status_code}; check the address and its access."
            )
        yield SourceFile(shown, content, {})


def _data_files(pattern: str, paths: Iterable[str]) -> list[str]:
    """Without what writers leave beside the data, such as _SUCCESS and .crc files."""
    below = {path: _below(pattern, path) for path in sorted(paths)}
    found = [path for path, rest in below.items() if not re.search(r"/[_.][^=/]*(/|$)", rest)]
    if not found:
        raise SourceSettingError(
            f"No file is at {without_secrets(pattern)}",
            "correct `source` (it is relative to the config).",
        )
    if found != [pattern]:
        refuse_table_files(found)
    return found


def _matches(path: str, pattern: str) -> bool:
    """As on disk: * stays within a folder, and ** stands for any number of folders, or none."""
    pieces = re.split(r"(/\*\*/|/\*\*$|[*?])", pattern)
    return bool(re.fullmatch("".join(_WILDCARDS.get(p) or re.escape(p) for p in pieces), path))


def _below(pattern: str, path: str) -> str:
    """The part of a path that the user did not spell out, from its slash on."""
    return path.removeprefix(re.sub(r"/[^/]*[*?].*", "", pattern))


def _partition(pattern: str, path: str) -> dict[str, str]:
    pairs = re.findall(r"/([^/=]+)=([^/]*)(?=/)", _below(pattern, path))
    return {unquote(key): unquote(value).replace(_NO_PARTITION, "") for key, value in pairs}


def is_delta_table(uri: str) -> bool:
    """Whether a folder, on disk or in a bucket, has a Delta table's log."""
    can_be = is_bucket(uri) or not is_url(uri)
    return can_be and not re.search(r"[*?]", uri) and _holds(uri, *_LOGS["Delta"])


def refuse_table_files(paths: Iterable[str]) -> None:
    """Raise `InputError` for files inside a Delta, Hudi or Iceberg table, at any depth.

    Such a folder holds deleted rows beside the current ones.
    """
    folders = {
        path[: slash.start()]
        for path in paths
        if path.endswith(".parquet")
        for slash in re.finditer(r"(?<![:/])/", path)
    }
    for folder in sorted(path for path in folders if "=" not in path.rpartition("/")[2]):
        for kind in (kind for kind, log in _LOGS.items() if _holds(folder, *log)):
            remedy = "export it to plain Parquet, or read it with a SQL query"
            raise InputError(
                f"{folder} is a table in {kind}'s format, whose files include deleted rows; "
                + ("give that folder itself as `source`." if kind == "Delta" else f"{remedy}.")
            )


def read_delta(uri: str) -> Iterator[pa.Table]:
    """A Delta table's current rows, in an order that holds for as long as it does not change."""
    try:
        import deltalake
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise InputError(
            f"{uri} is a Delta table, whose files include deleted rows; to read the current "
            "ones, run `pip install 'fairrelease[delta]'`."
        ) from None
    try:
        options = open_bucket(uri).delta_options() | {"max_retries": "2"} if is_url(uri) else None
        table = deltalake.DeltaTable(uri, storage_options=options)
        engine = deltalake.QueryBuilder().register("source", table)
        engine.execute("SET datafusion.execution.target_partitions = 1").read_all()
        batches = pa.RecordBatchReader.from_stream(engine.execute("SELECT * FROM source"))
        require_width(len(batches.schema), uri)
        schema = pa.schema((f.name, WITHOUT_VIEWS.get(f.type, f.type)) for f in batches.schema)
        for batch in batches:
            yield pa.table(batch).cast(schema)
    except (OSError, DeltaError, pa.ArrowException) as error:
        raise _delta_error(uri, error) from None


def _delta_error(uri: str, error: Exception) -> FairreleaseError:
    """During a scan, only its text tells a fault of storage from one of the table."""
    if re.search(r"lacked (the necessary privileges|valid authentication)", str(error)):
        return InputError(f"May not read the Delta table {uri}; check the credentials' rights.")
    if isinstance(error, OSError) or re.search(_STORAGE_FAULT, str(error)):
        return TransientError(f"Cannot read the Delta table {uri}; check its storage.")
    return InputError(
        f"Cannot read the Delta table {uri} ({type(error).__name__}); check that it has all "
        "its files, upgrade deltalake, or export it to plain Parquet."
    )


def _holds(folder: str, log: str, ending: str) -> bool:
    if not is_url(folder):
        return any(Path(folder, log).glob(f"*{ending}"))
    with suppress(InputError):  # a policy may allow only the source's own prefix to be listed
        names = open_bucket(f"{folder.rstrip('/')}/{log}").listing("")
        return any(name.endswith(ending) for name in names)
    return False
