"""One immutable record for each thing that an owner decided about a release."""

import re
from datetime import UTC, datetime
from typing import Literal

from pydantic import Field, ValidationError

from fairrelease.catalog.formats import refuse_newer
from fairrelease.errors import IntegrityError
from fairrelease.records import Record
from fairrelease.storage.store import Store

FORMAT_VERSION = 1
Kind = Literal["rollback", "revoke", "prune", "override"]
_ROLLBACK = re.compile(r"events/rollback-(\d{8}T\d{12}Z)-(.+)\.json")


class Event(Record):
    format_version: int = FORMAT_VERSION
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
        }[self.kind]
        return f"{done} on {self.at:%Y-%m-%d}" + (f" ({self.reason})" if self.reason else "")


class Events:
    def __init__(self, store: Store) -> None:
        self._store = store

    def record(self, event: Event) -> None:
        """Only a rollback can happen to a release twice; of any other kind the first one stands."""
        when = f"-{event.at:%Y%m%dT%H%M%S%fZ}" if event.kind == "rollback" else ""
        key = f"events/{event.kind}{when}-{event.release_id}.json"
        self._store.swap(key, None, event.model_dump_json(indent=1).encode())

    def all(self) -> list[Event]:
        events = filter(None, map(self._read, self._store.listing("events/")))
        return sorted(events, key=lambda event: event.at)

    def revoked(self) -> set[str]:
        """Found by name alone, so that a damaged record still revokes."""
        keys, start = self._store.listing("events/"), "events/revoke-"
        return {k.removeprefix(start).removesuffix(".json") for k in keys if k.startswith(start)}

    def rollbacks(self) -> list[tuple[datetime, str]]:
        """When, and to which release, oldest first. These too are found by name alone."""
        named = filter(None, map(_ROLLBACK.fullmatch, self._store.listing("events/")))
        return [(datetime.strptime(name[1], "%Y%m%dT%H%M%S%f%z"), name[2]) for name in named]

    def revoked_files(self, release_id: str) -> list[str]:
        """Those that the record of a revocation lists, if it can be read."""
        try:
            event = self._read(f"events/revoke-{release_id}.json")
        except IntegrityError:
            return []
        return event.files if event else []

    def withdrawal(self, release_id: str) -> Event | None:
        """The event that took a release's data away, if any did."""
        revoked, pruned = (f"events/{kind}-{release_id}.json" for kind in ["revoke", "prune"])
        return self._read(revoked) or self._read(pruned)

    def _read(self, key: str) -> Event | None:
        data, where = self._store.read(key), f"{self._store.location}/{key}"
        if data is None:
            return None
        try:
            return Event.model_validate_json(data)
        except ValidationError:
            refuse_newer(data, FORMAT_VERSION, where)
            raise IntegrityError(f"{where} is damaged; restore it.") from None
