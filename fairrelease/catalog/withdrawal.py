"""Rollback and revocation: the only two things that move latest back.

Each records its event first, so nothing happens off the record, and can be repeated after a crash.
"""

import re
from collections.abc import Container
from typing import Any

from fairrelease.catalog.events import Event
from fairrelease.catalog.manifest import Manifest
from fairrelease.catalog.pointer import Pointer, move_pointer, pointing_at
from fairrelease.catalog.releases import Releases, release_key
from fairrelease.catalog.rolled_back import after_rollback, left_behind
from fairrelease.decaf.errors import InputError
from fairrelease.locations import NAME_PATTERN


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
    """The releases that have a file of this one, and in which of their datasets."""
    files = {checksum for _, checksum in releases.checksums(release_id)}
    others = sorted(releases.standing_ids() - {release_id})
    return {other: held for other in others if (held := _holding(releases, other, files))}


def revoked_keys(releases: Releases, prefix: str = "releases/") -> list[str]:
    """Revoked Parquet that is still stored, even by a run that has written no manifest.

    A dataset goes whole, or a tool that reads its folder would take the rest for all of it.
    """
    revoked = releases.revoked()
    stored = list(releases.store.listing(prefix)) if revoked.releases else []
    folders = [release_key(release_id, "data/") for release_id in revoked.releases]
    for name in {key.split("/")[1] for key in stored} - revoked.releases:
        if re.fullmatch(NAME_PATTERN, name):
            held = _holding(releases, name, revoked.files)
            folders += [release_key(name, f"data/{definition}/") for definition in held]
    return [key for key in stored if key.startswith(tuple(folders))]


def _holding(releases: Releases, release_id: str, files: Container[str]) -> list[str]:
    """The definitions under which a release has any of these files."""
    checksums = releases.checksums(release_id)
    return sorted({path.split("/")[1] for path, checksum in checksums if checksum in files})


def _point_at(
    release_id: str | None, history: list[Manifest], pointer: Pointer, behind: set[str]
) -> dict[str, Any]:
    """All of today's releases count as reached, even one whose publisher died before latest."""
    ranks = [pointer.reached, *(manifest.rank for manifest in history)]
    return pointing_at(release_id, max(filter(None, ranks), default=None), behind)
