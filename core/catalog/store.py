"""The few operations that a folder and an S3 bucket both offer."""

from typing import Protocol

from fairrelease.core.errors import InputError
from fairrelease.core.locations import is_url, without_secrets


class Store(Protocol):
    """Objects by key. A write is all or nothing; `TransientError` means it may be tried again."""

    location: str

    def check(self) -> None:
        """Raise `InputError` if the place does not exist, or plainly cannot be written to."""

    def read(self, key: str) -> bytes | None:
        """The object, or None if there is none."""

    def swap(self, key: str, expected: bytes | None, data: bytes) -> bool:
        """Write only if the object is now `expected` (None: absent). Say whether it holds `data`.

        Repeating a write that went through therefore succeeds, as a retry needs it to.
        """

    def keys(self, prefix: str) -> list[str]:
        """All keys under a folder-like prefix, sorted."""

    def delete(self, key: str) -> None:
        """Remove the object, if there is one."""


def open_store(location: str) -> Store:
    if location.startswith("s3://"):
        from fairrelease.core.catalog.s3 import S3Store  # boto3 takes half a second to import

        return S3Store(location)
    if is_url(location):
        raise InputError(f"Cannot use {without_secrets(location)}; give a folder or an s3:// URL.")
    from fairrelease.core.catalog.folder import FolderStore

    return FolderStore(location)
