"""`fairrelease prune` and `reproduce`: the commands that also open the private workspace."""

from fairrelease.commands.display import say
from fairrelease.core.catalog.releases import Releases
from fairrelease.core.catalog.retention import prune
from fairrelease.core.errors import InputError
from fairrelease.core.storage.workspace import Workspace, folder_for, sweep


def prune_dataset(
    dataset: str,
    keep: int | None,
    days: int | None,
    root: str | None,
    *,
    dry_run: bool,
    accept_unsafe: bool,
) -> None:
    releases = Releases(dataset, accept_unsafe=accept_unsafe)
    releases.require_any()
    workspace = Workspace(root, folder_for(dataset), accept_unsafe=accept_unsafe) if root else None
    if workspace and not workspace.store.listing("runs/"):
        raise InputError(
            f"{root} holds no run of {dataset}; give --workspace as the config has it."
        )

    pruned = prune(releases, keep, days, dry_run=dry_run)
    verb = "Would remove" if dry_run else "Removed"
    for name in [*(f"release {release_id}" for release_id in pruned.releases), *pruned.leftovers]:
        say(f"{verb} {name}")
    say(f"{verb} {len(pruned.releases)} releases and {len(pruned.leftovers)} leftover files.")
    if workspace:
        with workspace.turn(lambda: say("Waiting for a run to end.")):
            standing = releases.standing_ids() - set(pruned.releases)
            swept = sweep(workspace, standing, days, dry_run=dry_run)
        say(f"{verb} {len(swept)} files of the workspace.")


def reproduce_release(dataset: str, release_id: str | None, root: str) -> None:
    manifest = Releases(dataset).verify(release_id)
    say(f"Making release {manifest.release_id} again.")
    from fairrelease.pipeline.reproduction import reproduce  # imports torch

    reproduce(manifest, Workspace(root, manifest.workspace_folder))
    say(f"All {len(manifest.data_files)} Parquet files are the same, byte for byte.")
