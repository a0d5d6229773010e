"""`fairrelease prune`, `erase` and `reproduce`: the commands that open the private workspace."""

import sys
from contextlib import suppress
from pathlib import Path

from fairrelease.catalog.maintenance import prune
from fairrelease.catalog.releases import Releases
from fairrelease.cli.display import say, show_json
from fairrelease.config import Retention, load_config
from fairrelease.decaf.errors import FairreleaseError, InputError
from fairrelease.locations import is_url
from fairrelease.pipeline.cleanup import erase, is_erased, sweep, vanished_releases
from fairrelease.storage.workspace import Workspace, folder_for


def prune_dataset(
    dataset: str,
    keep: int | None,
    days: int | None,
    root: str | None,
    *,
    dry_run: bool,
    accept_unsafe: bool,
) -> None:
    """`prune`: remove old releases and leftovers, and sweep the workspace at `root` if given."""
    releases = Releases(dataset, accept_unsafe=accept_unsafe)
    workspace = Workspace(root, folder_for(dataset), accept_unsafe=accept_unsafe) if root else None
    if not workspace:  # which has something to clear even if every run was blocked
        releases.require_any()
    elif not workspace.exists():
        raise InputError(
            f"{root} holds no run of {dataset}; give --workspace as the config has it."
        )

    pruned = prune(releases, keep, days, dry_run=dry_run)
    verb = "Would remove" if dry_run else "Removed"
    for name in [*(f"release {release_id}" for release_id in pruned.releases), *pruned.leftovers]:
        say(f"{verb} {name}")
    say(f"{verb} {len(pruned.releases)} releases and {len(pruned.leftovers)} leftover files.")
    if workspace:
        with workspace.turn(_say_waiting):
            retention = Retention(days=days)
            swept = sweep(workspace, releases, retention, gone=pruned.releases, dry_run=dry_run)
            vanished = vanished_releases(workspace, releases)
        say(f"{verb} {len(swept)} files of the workspace.")
        for release_id in vanished:
            say(
                f"Release {release_id} is not at the destination, and nothing there says why, so "
                "its real rows stay. If it is gone for good, delete "
                f"{workspace.place(release_id, '')} and prune again."
            )


def erase_workspace(path: Path, *, dry_run: bool, as_json: bool) -> None:
    """`erase`: remove a dataset's real rows and models, and say what stays."""
    config = load_config(path)
    releases = Releases(config.dataset)
    folders, others = _folders(Workspace.of(config), releases)
    n_files, lost, notes = 0, list[str](), list[str]()
    for folder in filter(Workspace.exists, folders):
        with folder.turn(_say_waiting):
            erased = erase(folder, releases, dry_run=dry_run)
        n_files, lost = n_files + len(erased.keys), lost + erased.releases
        notes += [
            f"{folder.store.location}/{key} was not written by fairrelease, and stays."
            for key in erased.strays
        ]
    notes += [
        f"{other.store.location} is of another destination, and stays. Erase it with that "
        "destination's config, or delete its folders objects, stages, runs and errors."
        for other in others
    ]
    if not any(map(Workspace.exists, folders)):
        notes.append("No run has used that folder. If runs were made elsewhere, erase there too.")
    elif is_url(config.workspace):
        notes.append("If the bucket has versioning, erased files last until their versions expire.")

    places = [folder.store.location for folder in folders]
    if as_json:
        status = "dry run" if dry_run else "erased"
        found = {"workspaces": places, "files": n_files, "not_reproducible": lost, "notes": notes}
        show_json({"format_version": 1, "status": status, "problems": [], **found})
        return
    say(f"{'Would erase' if dry_run else 'Erased'} {n_files} files of {' and '.join(places)}.")
    for release_id in lost:
        say(f"Release {release_id} {'could' if dry_run else 'can'} no longer be reproduced.")
    for note in ["Published releases and the privacy ledger stay as they are.", *notes]:
        say(note)


def _folders(workspace: Workspace, releases: Releases) -> tuple[list[Workspace], list[Workspace]]:
    """The dataset's folders in the workspace, and those of other datasets of its name.

    A destination that was moved gets a new folder, and its earlier releases name the old one.
    """
    namesakes, named = workspace.namesakes(), set[str]()
    with suppress(FairreleaseError, OSError):
        named = {manifest.workspace_folder for manifest in releases.history(skip_newer=True)}
    earlier = [other for other in namesakes if other.folder in named]
    return [workspace, *earlier], [other for other in namesakes if other not in earlier]


def reproduce_release(dataset: str, release_id: str | None, root: str) -> None:
    """`reproduce`: make a release again from the workspace at `root`, and compare the bytes."""
    manifest = Releases(dataset).verify(release_id)
    workspace = Workspace(root, manifest.workspace_folder)
    if not workspace.exists():
        raise InputError(
            f"{root} has no snapshot of the source of release {manifest.release_id}; give "
            "--workspace as the config has it."
        )
    with workspace.turn(_say_waiting):
        if is_erased(workspace, manifest.release_id):
            raise InputError(
                f"The real rows of release {manifest.release_id} were erased, so it cannot be "
                "reproduced; `fairrelease verify` still checks its files."
            )
        say(f"Making release {manifest.release_id} again.")
        from fairrelease.pipeline.reproduction import reproduce  # imports torch

        before = workspace.store.listing("objects/")
        try:
            reproduce(manifest, workspace)
        finally:
            workspace.remove(workspace.store.listing("objects/").keys() - before)
    say(f"All {len(manifest.data_files)} Parquet files are the same, byte for byte.")


def _say_waiting() -> None:
    print("Waiting for a run to end.", file=sys.stderr)
