"""The few operations that a folder and an S3 bucket both offer."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import Protocol

from fairrelease.decaf.errors import FairreleaseError

GRACE = timedelta(hours=24)
"""Files that belong to no release may be a run's in flight, until they have lain this long."""

Guard = Callable[[], None]
"""Raises unless the caller may still change things."""


class Store(Protocol):
    """Objects by key. A write is all or nothing; `TransientError` means it may be tried again."""

    location: str

    def check(self) -> None:
        """Raise `InputError` if the place does not exist, or plainly cannot be written to."""

    def check_writes(self) -> None:
        """Raise `InputError` unless `swap` can be trusted here. This may write, to find out."""

    def read(self, key: str) -> bytes | None:
        """The object, or None if there is none."""

    def swap(self, key: str, expected: bytes | None, data: bytes) -> bool:
        """Write only if the object is now `expected` (None: absent). Say whether it holds `data`.

        Repeating a write that went through therefore succeeds, as a retry needs it to.
        """

    def listing(self, prefix: str) -> dict[str, datetime]:
        """All keys under a folder-like prefix, sorted, and when each was written."""

    def delete(self, key: str) -> None:
        """Remove the object, if there is one."""

    def lock(self, on_wait: Callable[[], None]) -> AbstractContextManager[Guard]:
        """One holder at a time, across machines. A holder that dies lets go.

        So may one that stalls: the guard then raises `FairreleaseError`.
        """


def lost_turn(location: str) -> FairreleaseError:
    return FairreleaseError(
        f"This process lost its turn at {location} while it or the storage was stalled, and so "
        "published and removed nothing more; see how the run that took over ends, or run again."
    )
