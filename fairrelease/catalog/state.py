"""What happened to releases after they were made: events, revocations and `latest.json`."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import Field, ValidationError

from fairrelease.catalog.manifest import Manifest, definition_of
from fairrelease.catalog.migrations import EVENT_FORMAT, POINTER_FORMAT, refuse_newer
from fairrelease.errors import IntegrityError, TransientError
from fairrelease.records import Record
from fairrelease.storage.store import Store

POINTER = "latest.json"
_MAX_RACES = 50

Kind = Literal["rollback", "revoke", "prune", "override", "flag"]
_ROLLBACK = re.compile(r"events/rollback-(\d{8}T\d{12}Z)-(.+)\.json")


class Pointer(Record):
    """The content of `latest.json`, which says which release readers should take.

    It is the only object that is ever overwritten, so racing writers are put in order here.
    """

    format_version: int = POINTER_FORMAT
    release_id: str | None  # None once every release is revoked
    revision: int = 0
    # The rank of the newest release so far. A publisher must beat it, so none undoes a rollback.
    reached: tuple[int, datetime] | None = None
    pruning: list[str] = []  # releases on their way out, which may not become latest
    # Releases that only a rollback makes latest again. None if the writer kept no such list.
    left_behind: list[str] | None = None
    replaced: str | None = None  # the release that a rollback took latest from, while it stands

    def has_reached(self, rank: tuple[int, datetime]) -> bool:
        """Whether a release of this rank, or a later one, has been latest."""
        return self.reached is not None and self.reached >= rank


def read_pointer(store: Store) -> Pointer:
    """Read `latest.json`. Where there is none, the pointer names no release."""
    return _parse(store, store.read(POINTER))


def move_pointer(store: Store, decide: Callable[[Pointer], dict[str, Any] | None]) -> Pointer:
    """Make the changes that `decide` returns, and ask it again if anyone else wrote meanwhile.

    Each write raises the revision, so even one that changes nothing else makes rivals look again.
    """
    for _ in range(_MAX_RACES):
        stored = store.read(POINTER)
        try:
            current = _parse(store, stored)
        except IntegrityError:
            current = Pointer(release_id=None)
        if (changes := decide(current)) is None:
            return current
        moved = current.model_copy(update=changes | {"revision": current.revision + 1})
        if store.swap(POINTER, stored, moved.model_dump_json(indent=1).encode()):
            return moved
    raise TransientError(f"Other publishers keep moving {POINTER}; try again.")


def pointing_at(
    release_id: str | None, reached: tuple[int, datetime] | None, left_behind: set[str]
) -> dict[str, Any]:
    """The changes to a pointer that make a release latest."""
    others = sorted(left_behind - {release_id})
    return {"release_id": release_id, "reached": reached, "left_behind": others, "replaced": None}


def _parse(store: Store, stored: bytes | None) -> Pointer:
    if stored is None:
        return Pointer(release_id=None)
    where = f"{store.location}/{POINTER}"
    refuse_newer(stored, POINTER_FORMAT, where)
    try:
        return Pointer.model_validate_json(stored)
    except ValidationError:
        raise IntegrityError(f"{where} is damaged; `fairrelease rollback` rewrites it.") from None


class Event(Record):
    """A record of something that happened to a release. Only a flag is ever taken back."""

    format_version: int = EVENT_FORMAT
    kind: Kind
    release_id: str
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    reason: str = ""
    files: list[str] = []  # the SHA-256 of each file revoked; early revocations list none

    def __str__(self) -> str:
        done = {
            "rollback": "made latest by a rollback",
            "revoke": "revoked",
            "prune": "pruned",
            "override": "published by override",
            "flag": "flagged",
        }[self.kind]
        return f"{done} on {self.at:%Y-%m-%d}" + (f" ({self.reason})" if self.reason else "")


class Events:
    """The events in a dataset's `events/` folder."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def record(self, event: Event) -> None:
        """Store an event. Only a rollback can recur; of other kinds the first stands."""
        when = f"-{event.at:%Y%m%dT%H%M%S%fZ}" if event.kind == "rollback" else ""
        key = f"events/{event.kind}{when}-{event.release_id}.json"
        self._store.swap(key, None, event.model_dump_json(indent=1).encode())

    def all(self) -> list[Event]:
        """Every event, oldest first."""
        events = filter(None, map(self._read, self._store.listing("events/")))
        return sorted(events, key=lambda event: event.at)

    def release_ids(self, kind: Literal["revoke", "prune"]) -> set[str]:
        """The releases that have such an event, by file name, so that a damaged record counts."""
        keys, start = self._store.listing("events/"), f"events/{kind}-"
        return {k.removeprefix(start).removesuffix(".json") for k in keys if k.startswith(start)}

    def rollbacks(self) -> list[tuple[datetime, str]]:
        """The time and the target of each rollback, oldest first, from the files' names alone."""
        named = filter(None, map(_ROLLBACK.fullmatch, self._store.listing("events/")))
        return [(datetime.strptime(name[1], "%Y%m%dT%H%M%S%f%z"), name[2]) for name in named]

    def revoked_files(self, release_id: str) -> list[str]:
        """The checksums that a release's revocation lists; none if that cannot be read."""
        try:
            event = self._read(f"events/revoke-{release_id}.json")
        except IntegrityError:
            return []
        return event.files if event else []

    def withdrawal(self, release_id: str) -> Event | None:
        """The event that took a release's data away, if any did."""
        revoked, pruned = (f"events/{kind}-{release_id}.json" for kind in ["revoke", "prune"])
        return self._read(revoked) or self._read(pruned)

    def flag_of(self, release_id: str) -> Event | None:
        """The event that warns against a release, if there is one."""
        return self._read(f"events/flag-{release_id}.json")

    def unflag(self, release_id: str) -> None:
        """Remove that event."""
        self._store.delete(f"events/flag-{release_id}.json")

    def _read(self, key: str) -> Event | None:
        data, where = self._store.read(key), f"{self._store.location}/{key}"
        if data is None:
            return None
        try:
            return Event.model_validate_json(data)
        except ValidationError:
            refuse_newer(data, EVENT_FORMAT, where)
            raise IntegrityError(f"{where} is damaged; restore it.") from None


class Revoked(Record):
    """What was revoked. It belongs to the files, so it reaches every release that holds one."""

    releases: set[str] = set()  # those that an owner named
    files: dict[str, str] = {}  # SHA-256 -> the release with which it was revoked

    def datasets(self, manifest: Manifest) -> dict[str, str]:
        """The definitions that have a revoked file, and the release with which that was revoked."""
        held = ((definition_of(file.path), file.sha256) for file in manifest.filled_files)
        return {name: self.files[checksum] for name, checksum in held if checksum in self.files}

    def touches(self, manifest: Manifest) -> bool:
        """Whether a release was revoked, or has a file of one that was."""
        return manifest.release_id in self.releases or bool(self.datasets(manifest))
