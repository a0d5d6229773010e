"""Write the documents, ship the release, and clear out old ones."""

from prefect import get_client, get_run_logger
from prefect.runtime import flow_run

from fairrelease.core.audit.results import Audit
from fairrelease.core.catalog import publishing
from fairrelease.core.catalog.manifest import File, Manifest
from fairrelease.core.catalog.pruning import prune
from fairrelease.core.config import Retention
from fairrelease.core.errors import FairreleaseError
from fairrelease.core.handover import Candidate, Model, Split
from fairrelease.core.past import Past
from fairrelease.core.recording import add_results, finish_manifest, keep_recipe
from fairrelease.core.run import Run
from fairrelease.core.sources.snapshot import Snapshot
from fairrelease.core.sweeping import sweep
from fairrelease.core.workspace import Ref
from fairrelease.tasks.stage import stage


@stage("record")
def record(
    run: Run,
    manifest: Manifest,
    snapshot: Snapshot,
    past: Past,
    split: Split,
    model: Model,
    audited: list[tuple[Candidate, Audit]],
) -> Manifest:
    keep_recipe(run, snapshot, split, model, device=audited[0][0].device)
    manifest = add_results(run, manifest, past, split, model, audited)
    if manifest.changes:
        get_run_logger().info("Since %s: %s", manifest.changes.release_id, manifest.changes)
    return manifest


@stage("report")
def report(run: Run, manifest: Manifest) -> Manifest:
    return finish_manifest(run, manifest)


@stage("publish")
def publish(run: Run, manifest: Manifest) -> str:
    def fetch(file: File) -> bytes:
        suffix = file.path.rpartition(".")[2]
        return run.workspace.get(Ref(sha256=file.sha256, suffix=suffix, size=file.size))

    _require_running()
    latest = publishing.publish(run.releases, manifest, fetch)
    aside = "" if latest == run.release_id else f"; latest stays {latest}"
    return f"Published {run.releases.place(run.release_id)}{aside}"


@stage("prune")
def apply_retention(run: Run, retention: Retention) -> None:
    pruned = prune(run.releases, retention.releases, retention.days, dry_run=False)
    swept = sweep(run.workspace, run.releases.standing_ids(), retention.days, dry_run=False)
    get_run_logger().info(
        "Pruned %s releases and %s other files", len(pruned.releases), len(pruned.leftovers + swept)
    )


def _require_running() -> None:
    """Cancelling in the UI stops only processes that a worker started, and takes a while."""
    with get_client(sync_client=True) as client:
        state = client.read_flow_run(flow_run.id).state
    if not (state and state.is_running()):
        raise FairreleaseError("The run was cancelled or given up, so it published nothing.")
