"""latest.json: the only object that ever changes, and so the place where races are settled."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from fairrelease.catalog.formats import refuse_newer
from fairrelease.errors import IntegrityError, TransientError
from fairrelease.records import Record
from fairrelease.storage.store import Store

FORMAT_VERSION = 1
POINTER = "latest.json"
_MAX_RACES = 50


class Pointer(Record):
    format_version: int = FORMAT_VERSION
    release_id: str | None  # None once every release is revoked
    revision: int = 0
    # The rank of the newest release so far. A publisher must beat it, so none undoes a rollback.
    reached: tuple[int, datetime] | None = None
    pruning: list[str] = []  # releases on their way out, which may not become latest
    # Releases that only a rollback makes latest again. None if the writer kept no such list.
    left_behind: list[str] | None = None
    replaced: str | None = None  # the release that a rollback took latest from, while it stands

    def has_reached(self, rank: tuple[int, datetime]) -> bool:
        return self.reached is not None and self.reached >= rank


def read_pointer(store: Store) -> Pointer:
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
    """The changes that make a release latest."""
    others = sorted(left_behind - {release_id})
    return {"release_id": release_id, "reached": reached, "left_behind": others, "replaced": None}


def _parse(store: Store, stored: bytes | None) -> Pointer:
    if stored is None:
        return Pointer(release_id=None)
    where = f"{store.location}/{POINTER}"
    refuse_newer(stored, FORMAT_VERSION, where)
    try:
        return Pointer.model_validate_json(stored)
    except ValidationError:
        raise IntegrityError(f"{where} is damaged; `fairrelease rollback` rewrites it.") from None
