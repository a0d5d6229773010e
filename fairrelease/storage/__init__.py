"""Folders and buckets, and the private workspace in one."""

from fairrelease.locations import require_place
from fairrelease.storage.store import FolderStore, Store


def open_store(location: str, *, accept_unsafe: bool = False) -> Store:
    """The store at a folder's path or an s3:// URL.

    `accept_unsafe` allows writing to a bucket that ignores conditional writes.
    """
    require_place(location)
    if location.startswith("s3://"):
        from fairrelease.storage.s3 import S3Store  # boto3 takes half a second to import

        return S3Store(location, accept_unsafe)
    return FolderStore(location)
