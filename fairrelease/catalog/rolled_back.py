"""Which releases rollbacks have left behind. They stay back until an owner asks for them."""

from fairrelease.catalog.manifest import Manifest
from fairrelease.catalog.pointer import Pointer
from fairrelease.catalog.releases import Releases


def left_behind(releases: Releases, pointer: Pointer) -> set[str]:
    """The pointer's list. If that is damaged or from an earlier version, the events tell."""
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
    """A rollback leaves every newer release behind, and any older one with the inputs of those."""
    target = next((m for m in history if m.release_id == target_id), None)
    # If the target was pruned since, so was all that was older.
    newer = {m.release_id: m.inputs for m in history if not target or m.rank > target.rank}
    inputs = set(newer.values()) - {target and target.inputs}
    return {*behind, *newer, *(m.release_id for m in history if m.inputs in inputs)} - {target_id}
