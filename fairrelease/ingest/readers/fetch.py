"""The files of a source: a path, a folder, a glob, or an s3:// or https:// URL."""

import glob
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO
from urllib.parse import unquote

import httpx

from fairrelease.decaf.errors import InputError
from fairrelease.errors import TransientError
from fairrelease.ingest.readers.lakes import refuse_table_files
from fairrelease.locations import is_url, without_secrets

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_WILDCARDS = {"/**/": "/(.*/)?", "/**": "/.*", "*": "[^/]*", "?": "[^/]"}


@dataclass(frozen=True)
class SourceFile:
    name: str  # safe to show
    content: IO[bytes]
    partition: dict[str, str]  # from folders such as year=2026


def open_files(uri: str) -> Iterator[SourceFile]:
    """One at a time, in order of name. A download lies in a temporary file that has no name."""
    if uri.startswith(("https://", "http://")):
        return _from_web(uri)
    if is_url(uri) and not uri.startswith("s3://"):
        raise InputError(
            f"Cannot read {uri.partition(':')[0]}:// as a file; give a path, an s3:// or https:// "
            "URL, or for a database its `source.query`."
        )
    return _from_s3(uri) if is_url(uri) else _from_disk(uri)


def local_paths(pattern: str) -> list[str]:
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


def _from_s3(uri: str) -> Iterator[SourceFile]:
    from fairrelease.storage.s3 import S3Store  # boto3 takes half a second to import

    bucket, _, pattern = uri.removeprefix("s3://").partition("/")
    root, prefix = f"s3://{bucket}/", re.split(r"[*?]", pattern)[0]
    store = S3Store(root.rstrip("/"), accept_unsafe=False)
    with TemporaryFile() as content:
        if pattern and prefix == pattern and store.download(pattern, content):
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
        raise InputError(
            f"No file is at {without_secrets(pattern)}; correct `source` (it is relative to the "
            "config)."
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
