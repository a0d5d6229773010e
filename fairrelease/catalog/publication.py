"""Make a release visible, whole or not at all."""

from collections.abc import Callable
from typing import Any

from fairrelease.catalog.maintenance import left_behind, revoked_keys
from fairrelease.catalog.manifest import MANIFEST, File, Manifest
from fairrelease.catalog.releases import Releases, release_key
from fairrelease.catalog.state import Event, Pointer, move_pointer, pointing_at
from fairrelease.decaf.errors import InputError
from fairrelease.errors import BlockedError, TransientError


def require_unused(releases: Releases, release_id: str) -> None:
    """Raise `InputError` if a release has, or ever had, this id.

    Files without a manifest do not use an id up, so that the run that left them can finish.
    """
    if releases.exists(release_id) or releases.events.withdrawal(release_id):
        raise _taken(releases, release_id)


def publish(
    releases: Releases,
    manifest: Manifest,
    fetch: Callable[[File], bytes],
    before_manifest: Callable[[], None] = lambda: None,
) -> str | None:
    """Write the files, then the manifest, then move the pointer, and return the latest id.

    Every step may be repeated, so a failed call can simply be made again.
    """
    if manifest.problems:
        raise BlockedError("; ".join(manifest.problems))
    release_id, record = manifest.release_id, manifest.to_json()

    def create(path: str, data: bytes) -> None:
        if not releases.store.swap(release_key(release_id, path), None, data):
            raise _taken(releases, release_id)

    if releases.store.read(release_key(release_id, MANIFEST)) != record:
        require_unused(releases, release_id)
        _require_unrevoked(releases, manifest)
        for file in manifest.files:
            create(file.path, fetch(file))
        present = releases.paths(release_id)
        if present - manifest.paths:
            raise _taken(releases, release_id)
        if present != manifest.paths:
            raise TransientError(f"Files of {release_id} vanished as it was published; try again.")
        if reason := "; ".join(manifest.overrides):
            releases.events.record(Event(kind="override", release_id=release_id, reason=reason))
        before_manifest()
        create(MANIFEST, record)
    latest = advance(releases, manifest)
    if latest != release_id and not releases.events.withdrawal(release_id):
        _require_unrevoked(releases, manifest)  # a revocation may have come during the upload
    return latest


def advance(releases: Releases, manifest: Manifest) -> str | None:
    """Point at a release, unless it or a newer one has been latest, and return the latest id."""

    def decide(pointer: Pointer) -> dict[str, Any] | None:
        if pointer.has_reached(manifest.rank):
            return None
        if releases.events.withdrawal(manifest.release_id) or releases.revoked().touches(manifest):
            return None
        return pointing_at(manifest.release_id, manifest.rank, left_behind(releases, pointer))

    return move_pointer(releases.store, decide).release_id


def _require_unrevoked(releases: Releases, manifest: Manifest) -> None:
    """Block a release that has a revoked file, and take back any that it has uploaded."""
    if origins := releases.revoked().datasets(manifest).values():
        for key in revoked_keys(releases, release_key(manifest.release_id)):
            releases.store.delete(key)
        raise BlockedError(
            f"{manifest.release_id} has a file of release {min(origins)}, which was revoked; mend "
            "the source or the config, or choose another seed"
        )


def _taken(releases: Releases, release_id: str) -> InputError:
    return InputError(
        f"The release id {release_id!r} is already used at {releases.store.location}, and releases "
        "are never overwritten; choose another id."
    )
