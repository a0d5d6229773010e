"""The bytes of a source: a path, a glob, or an s3:// or https:// URL."""

import glob
import re
from fnmatch import fnmatchcase
from pathlib import Path

import httpx

from fairrelease.core.catalog.store import open_store
from fairrelease.core.errors import InputError, TransientError
from fairrelease.core.locations import is_url, without_secrets


def fetch(uri: str) -> dict[str, bytes]:
    """Each file's content by a name that is safe to show, in order of name."""
    if uri.startswith(("https://", "http://")):
        return {without_secrets(uri): _download(uri)}
    if is_url(uri) and not uri.startswith("s3://"):
        raise InputError(f"Cannot read {without_secrets(uri)}; give a path, s3:// or https:// URL.")
    files = _from_s3(uri) if is_url(uri) else _from_disk(uri)
    if not files:
        raise InputError(f"No file is at {uri}; correct `source` (it is relative to the config).")
    return files


def _from_disk(pattern: str) -> dict[str, bytes]:
    if Path(pattern).is_dir():
        raise InputError(f"{pattern} is a folder; name its files with a glob such as /*.parquet.")
    # The config's own folder may hold brackets, so only * and ? make a pattern.
    escaped = pattern.replace("[", "[[]")
    try:
        return {p: Path(p).read_bytes() for p in sorted(glob.glob(escaped, recursive=True))}  # noqa: PTH207
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None


def _from_s3(uri: str) -> dict[str, bytes]:
    bucket, _, pattern = uri.removeprefix("s3://").partition("/")
    store, keys = open_store(f"s3://{bucket}"), [pattern]
    prefix = re.split(r"[*?]", pattern)[0]
    if prefix != pattern:
        keys = [key for key in store.listing(prefix) if fnmatchcase(key, pattern)]
    return {f"s3://{bucket}/{key}": data for key in keys if (data := store.read(key)) is not None}


def _download(url: str) -> bytes:
    shown = without_secrets(url)
    try:
        reply = httpx.get(url, follow_redirects=True, timeout=60)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        cause = type(error).__name__
        raise TransientError(f"Cannot reach {shown} ({cause}); check the address.") from None
    if reply.is_server_error or reply.status_code == httpx.codes.TOO_MANY_REQUESTS:
        raise TransientError(f"{shown} answered {reply.status_code}; try again.")
    if not reply.is_success:
        raise InputError(f"{shown} answered {reply.status_code}; check the address and its access.")
    return reply.content
