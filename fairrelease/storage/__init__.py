"""Folders and buckets, and the private workspace in one."""

from importlib.util import find_spec

from fairrelease.decaf.errors import InputError
from fairrelease.locations import is_bucket, require_place
from fairrelease.storage.bucket import BucketStore
from fairrelease.storage.store import FolderStore, Store


def open_store(location: str, *, accept_unsafe: bool = False) -> Store:
    """The store at a folder's path or a bucket's URL.

    `accept_unsafe` allows writing to a bucket that ignores conditional writes.
    """
    if is_bucket(location):
        return open_bucket(location, accept_unsafe=accept_unsafe)
    require_place(location)
    return FolderStore(location)


def open_bucket(location: str, *, accept_unsafe: bool = False) -> BucketStore:
    """The store at an s3://, az:// or gs:// URL. A cloud's client is imported only if needed."""
    require_place(location)
    if location.startswith("s3://"):
        from fairrelease.storage.s3 import S3Store

        return S3Store(location, accept_unsafe)
    if location.startswith("az://"):
        _require_extra(location, "azure")
        from fairrelease.storage.azure import AzureStore

        return AzureStore(location, accept_unsafe)
    _require_extra(location, "gcs")
    from fairrelease.storage.gcs import GoogleStore

    return GoogleStore(location, accept_unsafe)


def _require_extra(location: str, extra: str) -> None:
    if not find_spec("obstore"):
        raise InputError(f"To use {location}, run `pip install 'fairrelease[{extra}]'`.")
