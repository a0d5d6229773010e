"""Clear a workspace of the real rows and models that no release needs any more."""

import re
from datetime import UTC, datetime, timedelta

from fairrelease.core.catalog.pruning import GRACE
from fairrelease.core.workspace import Workspace


def sweep(
    workspace: Workspace, release_ids: set[str], days: int | None, *, dry_run: bool
) -> list[str]:
    """Keep what these releases need to be reproduced, and all that is recent; return the rest.

    The caller holds the workspace's lock, so no run is using any of it.
    """
    store, now, recent = workspace.store, datetime.now(UTC), max(GRACE, timedelta(days=days or 0))
    files = store.listing("")
    kept = {key for key, written in files.items() if now - written < recent}
    kept |= {key for key in files if key.startswith("runs/") and key.split("/")[1] in release_ids}
    records = (key for key in kept if key.endswith(".json") and not key.startswith("objects/"))
    needed = {
        d.decode() for key in records for d in re.findall(b"[0-9a-f]{64}", store.read(key) or b"")
    }

    def is_spent(key: str) -> bool:
        folder, _, name = key.partition("/")
        if folder == "objects":
            return name.partition(".")[0] not in needed
        return folder in ("runs", "stages", "errors", "probes")

    spent = [key for key in files if key not in kept and is_spent(key)]
    for key in [] if dry_run else spent:
        store.delete(key)
    return spent
