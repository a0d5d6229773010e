"""Roll back, revoke and prune releases.

Each records its event first, so nothing happens off the record, and can be repeated after a crash.
"""

import re
from collections.abc import Container
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from fairrelease.catalog.manifest import MANIFEST, Manifest, definition_of
from fairrelease.catalog.releases import Releases, release_key
from fairrelease.catalog.state import Event, Pointer, move_pointer, pointing_at, read_pointer
from fairrelease.decaf.errors import InputError
from fairrelease.locations import NAME_PATTERN
from fairrelease.storage.store import GRACE


def roll_back(releases: Releases, release_id: str, reason: str = "") -> None:
    """Make an intact release latest, until one made later is published."""
    manifest = releases.verify(release_id)
    event = Event(kind="rollback", release_id=release_id, reason=reason)

    def decide(pointer: Pointer) -> dict[str, Any]:
        withdrawn = releases.events.withdrawal(release_id) or releases.revoked().touches(manifest)
        if withdrawn or release_id in pointer.pruning:
            raise InputError(f"Release {release_id} is being removed; choose another.")
        history = releases.history()
        behind = after_rollback(left_behind(releases, pointer), release_id, history)
        replaced = pointer.replaced if pointer.release_id == release_id else pointer.release_id
        releases.events.record(event)
        return _point_at(release_id, history, pointer, behind) | {"replaced": replaced}

    move_pointer(releases.store, decide)


def revoke(releases: Releases, release_id: str, reason: str) -> str | None:
    """Remove a release's Parquet, wherever it lies, and return the id that is latest then."""
    if not reason.strip():
        raise InputError("The reason is empty; say why, since downstream teams will read it.")
    if not releases.exists(release_id):  # a damaged manifest must not stop a revocation
        releases.manifest(release_id)
    files = sorted({checksum for _, checksum in releases.checksums(release_id)})
    releases.events.record(Event(kind="revoke", release_id=release_id, reason=reason, files=files))
    for heir in heirs(releases, release_id):
        why = f"it keeps rows of release {release_id}, which was revoked"
        releases.events.unflag(heir)
        releases.events.record(Event(kind="flag", release_id=heir, reason=why))

    def decide(pointer: Pointer) -> dict[str, Any]:
        revoked, latest = releases.revoked(), pointer.release_id
        gone = {*revoked.releases, *pointer.pruning}
        if latest and latest not in gone and not _holding(releases, latest, revoked.files):
            return {}
        history, behind = releases.history(), left_behind(releases, pointer)
        others = (m.release_id for m in history if m.release_id not in gone | behind)
        return _point_at(next(filter(releases.is_intact, others), None), history, pointer, behind)

    latest = move_pointer(releases.store, decide).release_id
    for key in revoked_keys(releases):
        releases.store.delete(key)
    return latest


def other_holders(releases: Releases, release_id: str) -> dict[str, list[str]]:
    """The other releases that have a file of this one, and in which of their datasets."""
    files = {checksum for _, checksum in releases.checksums(release_id)}
    others = sorted(releases.standing_ids() - {release_id})
    return {other: held for other in others if (held := _holding(releases, other, files))}


def heirs(releases: Releases, release_id: str) -> list[str]:
    """The standing releases that continue this one, directly or not, and so keep rows of it."""
    line = [release_id]
    for manifest in reversed(releases.history(skip_newer=True)):
        if manifest.continues and manifest.continues.release_id in line:
            line.append(manifest.release_id)
    standing = releases.standing_ids()
    return [name for name in line[1:] if name in standing]


def revoked_keys(releases: Releases, prefix: str = "releases/") -> list[str]:
    """The keys of revoked Parquet that is still stored, even by a run that wrote no manifest.

    A dataset that has one revoked file is listed whole, or a tool that reads its folder would take
    the rest for all of it.
    """
    revoked = releases.revoked()
    stored = list(releases.store.listing(prefix)) if revoked.releases else []
    folders = [release_key(release_id, "data/") for release_id in revoked.releases]
    for name in {key.split("/")[1] for key in stored} - revoked.releases:
        if re.fullmatch(NAME_PATTERN, name):
            held = _holding(releases, name, revoked.files)
            # A slash follows the definition in its main table's path, and a dash in the others'.
            folders += [release_key(name, f"data/{each}{end}") for each in held for end in "/-"]
    return [key for key in stored if key.startswith(tuple(folders))]


def _holding(releases: Releases, release_id: str, files: Container[str]) -> list[str]:
    """The definitions under which a release has any of these files."""
    checksums = releases.checksums(release_id)
    return sorted({definition_of(path) for path, checksum in checksums if checksum in files})


def _point_at(
    release_id: str | None, history: list[Manifest], pointer: Pointer, behind: set[str]
) -> dict[str, Any]:
    """All of today's releases count as reached, even one whose publisher died before latest."""
    ranks = [pointer.reached, *(manifest.rank for manifest in history)]
    return pointing_at(release_id, max(filter(None, ranks), default=None), behind)


def left_behind(releases: Releases, pointer: Pointer) -> set[str]:
    """The ids of the releases that rollbacks have moved latest away from.

    Only an owner can make one of them latest again. The pointer lists them; if it was damaged or
    has no such list, they are worked out from the events.
    """
    if pointer.left_behind is not None:
        return set(pointer.left_behind)
    rollbacks, behind = releases.events.rollbacks(), set[str]()
    history = releases.history() if rollbacks else []
    reached = [m for m in history if not pointer.reached or pointer.has_reached(m.rank)]
    for at, target_id in rollbacks:
        then = [m for m in reached if m.created_at <= at or m.release_id == target_id]
        behind = after_rollback(behind, target_id, then)
    return behind - {pointer.release_id}


def after_rollback(behind: set[str], target_id: str, history: list[Manifest]) -> set[str]:
    """Add to `behind` the releases that a rollback to `target_id` leaves behind.

    Those are every newer release, and any older one that has the same inputs as one of them.
    """
    target = next((m for m in history if m.release_id == target_id), None)
    # If the target was pruned since, so was all that was older.
    newer = {m.release_id: m.inputs for m in history if not target or m.rank > target.rank}
    inputs = set(newer.values()) - {target and target.inputs}
    return {*behind, *newer, *(m.release_id for m in history if m.inputs in inputs)} - {target_id}


@dataclass(frozen=True)
class Pruned:
    """What `prune` removed, or in a dry run would remove."""

    releases: list[str]
    leftovers: list[str]  # keys


def prune(releases: Releases, keep: int | None, days: int | None, *, dry_run: bool) -> Pruned:
    """Remove old releases, and the files that failed runs left at the destination.

    A release stays if it is among the newest `keep`, or under `days` old; with neither, all do. So
    do latest, any release that a rollback left behind, and the records of revoked ones: with those
    gone, a nightly run would publish them again. Only whole releases count towards `keep`.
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
    releases.events.unflag(release_id)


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
