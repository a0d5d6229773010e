"""Make a release visible, whole or not at all."""

import json
from collections.abc import Callable

from fairrelease.core.catalog.manifest import FORMAT_VERSION, File, Manifest
from fairrelease.core.catalog.releases import MANIFEST, POINTER, Releases, release_key
from fairrelease.core.errors import BlockedError, InputError, TransientError

_MAX_RACES = 50


def require_unused(releases: Releases, release_id: str) -> None:
    """Raise unless the destination is there and nothing was written under this id."""
    releases.store.check()
    if releases.store.keys(release_key(release_id)):
        raise _taken(releases, release_id)


def publish(releases: Releases, manifest: Manifest, fetch: Callable[[File], bytes]) -> str:
    """Write the files, then the manifest, then move the pointer, and return the release's place.

    Every step may be repeated, so a failed call can simply be made again.
    """
    if manifest.problems:
        raise BlockedError("; ".join(manifest.problems))

    def create(path: str, data: bytes) -> None:
        if not releases.store.swap(release_key(manifest.release_id, path), None, data):
            raise _taken(releases, manifest.release_id)

    for file in manifest.files:
        create(file.path, fetch(file))
    create(MANIFEST, manifest.to_json())
    _advance_pointer(releases, manifest)
    return f"{releases.store.location}/{release_key(manifest.release_id)}".rstrip("/")


def _advance_pointer(releases: Releases, manifest: Manifest) -> None:
    """Point at this release, unless a racing publisher already points at a newer one."""
    pointer = json.dumps({"format_version": FORMAT_VERSION, "release_id": manifest.release_id})
    for _ in range(_MAX_RACES):
        current = releases.store.read(POINTER)
        latest = None if current is None else releases.manifest(releases.pointed_id(current))
        if latest and latest.created_at > manifest.created_at:
            return
        if releases.store.swap(POINTER, current, pointer.encode()):
            return
    raise TransientError(f"Other publishers keep moving {POINTER}; try again.")


def _taken(releases: Releases, release_id: str) -> InputError:
    return InputError(
        f"The release id {release_id!r} is already used at {releases.store.location}, and releases "
        "are never overwritten; choose another id."
    )
