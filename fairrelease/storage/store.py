"""The few operations that a folder and a bucket both offer, and the store in a folder."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Protocol

from filelock import FileLock, Timeout

from fairrelease.decaf.errors import FairreleaseError, InputError

GRACE = timedelta(hours=24)
"""Files that belong to no release may be a run's in flight, until they have lain this long."""

Guard = Callable[[], None]
"""Raises unless the caller may still change things."""


class Store(Protocol):
    """Objects by key, in a folder or a bucket.

    A write is all or nothing. After a `TransientError`, any call may be made again.
    """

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
        """Take the store's lock, which has one holder at a time, even across machines.

        `on_wait` is called if someone else has it. A holder that dies lets go. So may one that
        stalls: the guard that it was given then raises `FairreleaseError`.
        """


def lost_turn(location: str) -> FairreleaseError:
    """The error for a holder whose lock was taken over."""
    return FairreleaseError(
        f"This process lost its turn at {location} while it or the storage was stalled, and so "
        "published and removed nothing more; see how the run that took over ends, or run again."
    )


class GuardedStore:
    """A `Store` that calls a guard before each change, to ask whether it may still be made."""

    def __init__(self, store: Store, guard: Guard) -> None:
        self._store, self._guard = store, guard
        self.location, self.read, self.listing = store.location, store.read, store.listing
        self.check, self.check_writes, self.lock = store.check, store.check_writes, store.lock

    def swap(self, key: str, expected: bytes | None, data: bytes) -> bool:
        self._guard()
        return self._store.swap(key, expected, data)

    def delete(self, key: str) -> None:
        self._guard()
        self._store.delete(key)


class FolderStore:
    """A `Store` in a local or mounted folder. `swap` rests on a file lock and a rename."""

    def __init__(self, location: str) -> None:
        self.location, self._root = location, Path(location)
        self._draft = self._root / ".draft"

    def check(self) -> None:
        root = self._root.absolute()
        nearest = next(folder for folder in [root, *root.parents] if folder.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(
                f"Cannot write under {nearest}; choose a folder that you can write to."
            )

    check_writes = check

    def read(self, key: str) -> bytes | None:
        try:
            return (self._root / key).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def swap(self, key: str, expected: bytes | None, data: bytes) -> bool:
        path = self._root / key
        with self._writing():
            current = self.read(key)
            if current == expected:
                path.parent.mkdir(parents=True, exist_ok=True)
                # With one draft for the whole store, a killed writer leaves nothing in a release.
                with replacing(path, self._draft) as draft:
                    draft.write_bytes(data)
            return current in (expected, data)

    def listing(self, prefix: str) -> dict[str, datetime]:
        times = {}
        for folder, _, names in os.walk(self._root / prefix, onerror=_raise_unless_absent):
            for path in (Path(folder, name) for name in names if not name.startswith(".")):
                with suppress(FileNotFoundError):  # deleted while we looked
                    written = datetime.fromtimestamp(path.stat().st_mtime, UTC)
                    times[path.relative_to(self._root).as_posix()] = written
        return dict(sorted(times.items()))

    def delete(self, key: str) -> None:
        with self._writing():
            (self._root / key).unlink(missing_ok=True)
            with suppress(OSError):  # the lock file keeps the root itself
                os.removedirs((self._root / key).parent)

    @contextmanager
    def lock(self, on_wait: Callable[[], None]) -> Iterator[Guard]:
        turn = FileLock(self._root / ".turn", thread_local=False)

        def require_held() -> None:
            if not turn.is_locked:
                raise lost_turn(self.location)

        try:
            turn.acquire(blocking=False)
        except Timeout:
            on_wait()
            turn.acquire()
        try:
            with self._writing():  # a killed holder's draft may be real rows, and is not listed
                self._draft.unlink(missing_ok=True)
            yield require_held
        finally:
            turn.release()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with FileLock(self._root / ".lock"):
                yield
        except OSError as error:
            raise FairreleaseError(
                f"Cannot write under {self.location}: {error.strerror}; check its free space and "
                "permissions, then try again."
            ) from None


def _raise_unless_absent(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error


@contextmanager
def replacing(path: Path, draft: Path | None = None) -> Iterator[Path]:
    """Yield a draft to write to, which replaces `path` only once it is whole and on disk."""
    draft = draft or path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
