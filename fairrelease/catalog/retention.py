"""Remove releases past their retention, and what failed runs left at the destination."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from fairrelease.catalog.events import Event
from fairrelease.catalog.manifest import MANIFEST, Manifest
from fairrelease.catalog.pointer import Pointer, move_pointer, read_pointer
from fairrelease.catalog.releases import Releases, release_key
from fairrelease.catalog.rolled_back import left_behind
from fairrelease.catalog.withdrawal import revoked_keys
from fairrelease.storage.store import GRACE


@dataclass(frozen=True)
class Pruned:
    releases: list[str]
    leftovers: list[str]  # keys


def prune(releases: Releases, keep: int | None, days: int | None, *, dry_run: bool) -> Pruned:
    """A release stays if it is among the newest `keep`, or under `days` old; by default all do.

    So do latest, any release that a rollback left behind, and the records of revoked ones: with
    those gone, a nightly run would publish them again. Only whole releases count towards `keep`.
    """
    revoked, history = releases.revoked(), releases.history()
    standing = [manifest for manifest in history if manifest.release_id not in revoked.releases]
    whole = [manifest for manifest in standing if not revoked.touches(manifest)]
    surplus = [m for m in standing if sum(other.rank > m.rank for other in whole) >= (keep or 0)]
    old = [] if keep is None and days is None else _older_than(surplus, days or 0)

    def expired(pointer: Pointer) -> list[str]:
        latest = next((m for m in history if m.release_id == pointer.release_id), None)
        due = {m.release_id for m in old if latest and m.rank < latest.rank}
        due -= left_behind(releases, pointer)
        return sorted(due | set(filter(releases.exists, pointer.pruning)))

    def claim(pointer: Pointer) -> dict[str, Any] | None:
        due = expired(pointer)
        return {"pruning": due} if due else None

    pointer = read_pointer(releases.store) if dry_run else move_pointer(releases.store, claim)
    pruned = Pruned(expired(pointer), _leftovers(releases, pointer.release_id))
    if not dry_run:
        for release_id in pruned.releases:
            _remove(releases, release_id)
        for key in pruned.leftovers:
            releases.store.delete(key)
    return pruned


def _older_than(manifests: list[Manifest], days: int) -> list[Manifest]:
    now = datetime.now(UTC)
    return [m for m in manifests if (now - m.created_at) / timedelta(days=1) >= days]


def _remove(releases: Releases, release_id: str) -> None:
    """The manifest goes first, so that half a release is never visible."""
    releases.events.record(Event(kind="prune", release_id=release_id))
    releases.store.delete(release_key(release_id, MANIFEST))
    for key in releases.store.listing(release_key(release_id)):
        releases.store.delete(key)


def _leftovers(releases: Releases, latest_id: str | None) -> list[str]:
    """Files without a manifest, and Parquet that an interrupted revocation did not get to."""
    folders: dict[str, dict[str, datetime]] = {}
    stored = releases.store.listing("probes/") | releases.store.listing("releases/")
    for key, written in stored.items():
        folders.setdefault(key.split("/")[1], {})[key] = written
    keys = {key for key in revoked_keys(releases) if key.split("/")[1] != latest_id}
    for name, files in folders.items():
        is_stale = datetime.now(UTC) - max(files.values()) > GRACE
        if is_stale and f"releases/{name}/{MANIFEST}" not in files:
            keys |= set(files)
    return sorted(keys)
