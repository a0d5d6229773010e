"""What the stores of every cloud share: a swap by conditional write, its probe, and the lease."""

import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from functools import cached_property
from http import HTTPStatus
from typing import IO, Any, ClassVar, Literal
from urllib.parse import urlsplit

from fairrelease.decaf.errors import FairreleaseError, InputError
from fairrelease.errors import TransientError
from fairrelease.storage.lease import lease
from fairrelease.storage.store import Guard

Condition = Any
"""What must hold for a write to happen, as a cloud's client spells it. None asks nothing."""

Outcome = Literal["written", "refused", "unsupported"]
"""What became of a write. The last two are said of its condition."""


class BucketStore(ABC):
    """A `Store` under a prefix of a bucket. `swap` rests on the cloud's conditional writes.

    A cloud supplies the requests. They take whole paths, and are made within `_explained`.
    """

    _IF_ABSENT: ClassVar[Condition]
    _IF_STALE: ClassVar[Condition]  # names a version that no object has
    _REMEDIES: ClassVar[dict[str, str]]  # by what a refusal mentions; the first match counts
    _TRANSIENT: ClassVar[str] = r"^(5\d\d|408|429) "
    _ENDPOINT_SETTING: ClassVar[str]

    def __init__(self, location: str, accept_unsafe: bool) -> None:
        self.location, self._accept_unsafe = location, accept_unsafe
        self._bucket, _, prefix = location.partition("://")[2].partition("/")
        self._prefix = prefix.strip("/") + "/" if prefix.strip("/") else ""
        with self._explained():
            self._client = self._connect()

    def check(self) -> None:
        with self._explained():
            next(self._pages(self._prefix), None)

    def check_writes(self) -> None:
        if not self._honours_conditions and not self._accept_unsafe:
            raise InputError(
                f"{self.location} ignores conditional writes, so two writers at once could "
                "overwrite each other; use another store, or accept that risk with "
                "`accept_unsafe_store: true` or --accept-unsafe-store."
            )

    def read(self, key: str) -> bytes | None:
        return self._get(key)[0]

    def download(self, key: str, file: IO[bytes]) -> bool:
        """Like `read`, for an object that need not fit in memory. Say whether there is one."""
        with self._explained():
            if found := self._open(self._prefix + key):
                file.writelines(found[0])
        return found is not None

    def swap(self, key: str, expected: bytes | None, data: bytes) -> bool:
        self.check_writes()
        condition = self._IF_ABSENT
        if expected is not None or not self._honours_conditions:
            current, if_unchanged = self._get(key)
            if current != expected:
                return current == data
            condition = if_unchanged if self._honours_conditions else None
        # The write that beat ours may be our own earlier try, whose reply was lost.
        return self._put(key, data, condition) == "written" or self.read(key) == data

    def listing(self, prefix: str) -> dict[str, datetime]:
        """As for any `Store`, but the prefix may end within a name."""
        start = self._prefix + prefix
        with self._explained():
            found = sorted(item for page in self._pages(start) for item in page.items())
        return {path[len(self._prefix) :]: time for path, time in found if path.startswith(start)}

    def delete(self, key: str) -> None:
        with self._explained():
            self._remove(self._prefix + key)

    def lock(self, on_wait: Callable[[], None]) -> AbstractContextManager[Guard]:
        return lease(self, on_wait)

    @abstractmethod
    def delta_options(self) -> dict[str, str]:
        """The settings with which deltalake reaches this bucket as we do. They hold secrets."""

    @abstractmethod
    def _connect(self) -> Any:
        """Make the client, from the cloud's usual variables."""

    @abstractmethod
    def _open(self, path: str) -> tuple[Iterable[bytes], Condition] | None:
        """An object's content and the condition that it is unchanged, or None if it is absent."""

    @abstractmethod
    def _write(self, path: str, data: bytes, condition: Condition) -> Outcome:
        """Write an object in one request."""

    @abstractmethod
    def _pages(self, prefix: str) -> Iterator[dict[str, datetime]]:
        """Paths and when each was written: those with this prefix, and perhaps others."""

    @abstractmethod
    def _remove(self, path: str) -> None:
        """Delete an object, if there is one."""

    @abstractmethod
    def _explained(self) -> AbstractContextManager[None]:
        """Turn the client's errors into ours, leaving out their text, which may quote a secret."""

    @cached_property
    def _honours_conditions(self) -> bool:
        """Whether two writes that ought to be refused are.

        The first write has a condition too, since a bucket's policy may forbid any without one.
        """
        key, doomed = f"probes/{uuid.uuid4().hex}", [self._IF_ABSENT, self._IF_STALE]
        if self._put(key, b"", self._IF_ABSENT) == "unsupported":
            return False
        try:
            return all(self._put(key, b"", condition) == "refused" for condition in doomed)
        finally:
            with suppress(InputError):  # without the right to delete, `prune` clears up
                self.delete(key)

    def _get(self, key: str) -> tuple[bytes | None, Condition]:
        with self._explained():
            found = self._open(self._prefix + key)
            return (b"".join(found[0]), found[1]) if found else (None, None)

    def _put(self, key: str, data: bytes, condition: Condition) -> Outcome:
        with self._explained():
            return self._write(self._prefix + key, data, condition)

    def _refusal(self, status: int, code: str, text: str) -> FairreleaseError:
        """The error for a server's answer. Its text only chooses the remedy."""
        if code in ("NoSuchBucket", "ContainerNotFound"):
            kind = "bucket" if "Bucket" in code else "container"
            return InputError(
                f"The {kind} {self._bucket!r} does not exist; create it or correct its name."
            )
        if status == HTTPStatus.INSUFFICIENT_STORAGE:
            return FairreleaseError(f"{self.location} is full; free some space.")
        said = f"{status} {code} {text}"
        if re.search(self._TRANSIENT, said):
            return TransientError(f"{self.location} answered {code}; try again.")
        remedy = next(text for sign, text in self._REMEDIES.items() if re.search(sign, said, re.I))
        return InputError(f"{self.location} answered {code}; {remedy}.")

    def _unreachable(self, cause: str) -> TransientError:
        return TransientError(
            f"Cannot reach {self.location} ({cause}); check the network and "
            f"{self._ENDPOINT_SETTING}."
        )

    def _bad_endpoint(self) -> InputError:
        """The endpoint is never shown, as it may hold a login."""
        return InputError(
            f"Cannot use {self.location}; check that {self._ENDPOINT_SETTING}, or whatever else "
            "sets the endpoint, starts with https:// or http://, as in https://store.internal:9000."
        )


def is_endpoint(url: str) -> bool:
    """Whether a URL can be a server's address."""
    with suppress(ValueError):
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    return False


def folder_of(prefix: str) -> str:
    """A prefix up to its last slash, for a cloud that lists only whole folders."""
    return prefix[: prefix.rfind("/") + 1]


def content_type(path: str) -> str:
    """What a bucket tells a browser that an object is, so that a page opens and is not saved."""
    return "text/html; charset=utf-8" if path.endswith(".html") else "application/octet-stream"
