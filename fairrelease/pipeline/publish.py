"""Ship the release, and clear out old ones."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from fairrelease.catalog import publication
from fairrelease.catalog.maintenance import prune
from fairrelease.catalog.manifest import File, Manifest
from fairrelease.catalog.state import read_pointer
from fairrelease.config import Retention
from fairrelease.decaf.errors import FairreleaseError
from fairrelease.pipeline.catch_up import catch_up, note_catalog
from fairrelease.pipeline.cleanup import keep_receipt
from fairrelease.pipeline.history import History
from fairrelease.pipeline.outputs import ref_of
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.stage import log, stage
from fairrelease.pipeline.watch import unflag


@stage("confirm")
def confirm(run: Run, history: History, identical: Manifest) -> str:
    """Say which release already has this run's inputs.

    Latest is moved to it if its publisher died before it could do that.
    """
    found = f"Release {identical.release_id} has this source, config and code"
    if history.is_rolled_back:
        latest = read_pointer(run.releases.store).release_id
        found += ", and was rolled back"
    elif run.dry_run:
        return found
    else:
        latest = publication.advance(run.releases_in_turn, identical)
        if not history.is_outdated:  # the source is again the one that it passed on
            unflag(run, identical.release_id)
    return found + _aside(latest, identical)


@stage("publish")
def publish(run: Run, manifest: Manifest, require_running: Callable[[], None]) -> str:
    """Copy a release from the workspace to the destination, and say where it is."""

    def fetch(file: File) -> bytes:
        return run.workspace.get(ref_of(file))

    require_running()
    receipt = partial(keep_receipt, run.workspace, run.release_id)
    latest = publication.publish(run.releases_in_turn, manifest, fetch, before_manifest=receipt)
    return f"Published {run.releases.place(run.release_id)}" + _aside(latest, manifest)


@stage("prune")
def apply_retention(run: Run, retention: Retention) -> None:
    """Prune the releases that the config's `retention` does not keep."""
    pruned = prune(run.releases_in_turn, retention.releases, retention.days, dry_run=False)
    log.info("Pruned %s releases and %s other files", len(pruned.releases), len(pruned.leftovers))


@stage("catch-up")
def update_views(run: Run, is_blocked: bool) -> None:
    """Bring the dataset's page and its Iceberg tables up to date. A block starts no page."""
    with suppress(FairreleaseError, OSError):  # what follows says that the destination is down
        run.warnings += note_catalog(run.releases_in_turn, run.config.iceberg)
    run.warnings += catch_up(run.releases_in_turn, run.config.iceberg, starts_page=not is_blocked)
    for warning in run.warnings:
        log.warning(warning)


def _aside(latest: str | None, manifest: Manifest) -> str:
    return "" if latest == manifest.release_id else f"; latest stays {latest or 'empty'}"
