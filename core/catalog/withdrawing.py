"""Rollback and revocation: the only two things that move latest back.

Each records its event first, so nothing happens off the record, and can be repeated after a crash.
"""

from typing import Any

from fairrelease.core.catalog.events import Event
from fairrelease.core.catalog.pointer import Pointer, move_pointer
from fairrelease.core.catalog.releases import Releases, release_key
from fairrelease.core.errors import InputError


def roll_back(releases: Releases, release_id: str, reason: str = "") -> None:
    """Make an intact release latest, until one made later is published."""
    releases.verify(release_id)
    event = Event(kind="rollback", release_id=release_id, reason=reason)

    def decide(pointer: Pointer) -> dict[str, Any]:
        if release_id in pointer.pruning or releases.events.withdrawal(release_id):
            raise InputError(f"Release {release_id} is being removed; choose another.")
        releases.events.record(event)
        return _point_at(release_id, releases, pointer)

    move_pointer(releases.store, decide)


def revoke(releases: Releases, release_id: str, reason: str) -> str | None:
    """Remove a release's Parquet but keep its record, and return the id that is latest then."""
    if not reason.strip():
        raise InputError("The reason is empty; say why, since downstream teams will read it.")
    if not releases.exists(release_id):  # a damaged manifest must not stop a revocation
        releases.manifest(release_id)
    releases.events.record(Event(kind="revoke", release_id=release_id, reason=reason))

    def decide(pointer: Pointer) -> dict[str, Any]:
        gone = {*releases.events.revoked(), *pointer.pruning}
        if pointer.release_id and pointer.release_id not in gone:
            return {}
        others = (m.release_id for m in releases.history() if m.release_id not in gone)
        return _point_at(next(filter(releases.is_intact, others), None), releases, pointer)

    latest = move_pointer(releases.store, decide).release_id
    for key in releases.store.listing(release_key(release_id, "data/")):
        releases.store.delete(key)
    return latest


def _point_at(release_id: str | None, releases: Releases, pointer: Pointer) -> dict[str, Any]:
    """All of today's releases count as reached, even one whose publisher died before latest."""
    ranks = [pointer.reached, *(manifest.rank for manifest in releases.history())]
    return {"release_id": release_id, "reached": max(filter(None, ranks), default=None)}
