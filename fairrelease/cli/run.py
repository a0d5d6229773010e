"""`fairrelease run` and `demo`: make a release, under Prefect if it has a server, and report it."""

import sys
from importlib.resources import files
from pathlib import Path

from fairrelease.cli.display import say, show_gates, show_json, show_next_steps
from fairrelease.cli.prefect_session import configure_prefect, require_server, server_url
from fairrelease.config import Source, load_config
from fairrelease.decaf.errors import FairreleaseError
from fairrelease.decaf.simulation import lending
from fairrelease.errors import BlockedError, TransientError
from fairrelease.ingest.readers.fetch import local_paths
from fairrelease.ingest.readers.lakes import is_delta_table
from fairrelease.ingest.table import read_source
from fairrelease.locations import is_url
from fairrelease.pipeline.publish import named_release
from fairrelease.pipeline.results import ReleaseResult, Status
from fairrelease.pipeline.run import Run, preflight

_QUICK_BYTES = 20_000_000
_STATUSES: dict[str | None, Status] = {
    "Completed": "published",
    "Unchanged": "unchanged",
    "Blocked": "blocked",
    "Dry run": "dry run",
}


def run_config(
    path: Path,
    release_id: str | None,
    *,
    as_json: bool,
    force: bool,
    allow_changes: bool,
    dry_run: bool,
) -> None:
    config = load_config(path)
    run = Run(config, release_id, force=force, allow_changes=allow_changes, dry_run=dry_run)
    _refuse_bad_input(run)
    configure_prefect()
    # Dask's workers run Prefect tasks, for which a temporary server will do.
    result = _as_a_flow(run, path) if server_url() or config.dask else _without_prefect(run)
    if as_json:
        show_json(result.to_dict())
    else:
        _show(result, config.definitions[-1])
    if result.status == "blocked":
        raise BlockedError(result.message)


def _refuse_bad_input(run: Run) -> None:
    """At once: before the slow imports, and with no failed run or workspace left behind."""
    try:
        preflight(run)
        if _is_quick_to_read(run.config.source):
            read_source(run.config)  # it is read again, once the run's turn has come
    except TransientError as error:
        print(f"{error} The run will try again.", file=sys.stderr)


def _without_prefect(run: Run) -> ReleaseResult:
    from fairrelease.cli.progress import showing_progress
    from fairrelease.pipeline.local import LocalStages
    from fairrelease.pipeline.sequence import run_release
    from fairrelease.tasks.time_limit import time_limit

    with showing_progress() as progress, time_limit(run.config.timeout_hours):
        return run_release(run, LocalStages(progress))


def _as_a_flow(run: Run, path: Path) -> ReleaseResult:
    require_server()
    from fairrelease.flows.release import release

    state = release(
        str(path.absolute()),
        release_id=run.release_id,
        force=run.force,
        allow_changes=run.allow_changes,
        dry_run=run.dry_run,
        return_state=True,
    )
    if state.name not in _STATUSES:
        cause = state.result(raise_on_failure=False) if state.is_failed() else None
        ending = FairreleaseError(f"The run ended {state.name}: {state.message}")
        raise cause if isinstance(cause, FairreleaseError) else ending
    status, message = _STATUSES[state.name], state.message or ""
    release_id = named_release(message) if status == "unchanged" else run.release_id
    return ReleaseResult.stored(run, status, release_id, message)


def _show(result: ReleaseResult, definition: str) -> None:
    if result.status == "unchanged":
        say(f"Unchanged. {result.message}. To release it again, add --force.")
        return
    show_gates(result.with_notes)
    show_next_steps(result.manifest)
    if result.passed:
        say(result.message)
    say(f"Report: {result.report}")
    if result.exact_warning:
        say(f"Warning: {result.exact_warning}.")
    if result.exact_report:
        say(f"Exact report, which is not private and must not be shared: {result.exact_report}")
    if result.status == "published":
        say(f"Pull it: fairrelease pull {result.dataset} --definition {definition} --out fair.csv")
    elif result.status == "dry run":
        say("To publish it, run again without --dry-run.")


def _is_quick_to_read(source: Source) -> bool:
    if source.query or is_url(source.uri) or is_delta_table(source.uri):
        return False
    return sum(Path(path).stat().st_size for path in local_paths(source.uri)) < _QUICK_BYTES


def write_demo(folder: Path) -> Path:
    """Write the table and its config, unless they are there already, and return the config."""
    table, config = folder / "lending.csv", folder / "demo.yaml"
    folder.mkdir(parents=True, exist_ok=True)
    if not table.exists():
        lending(30_000, seed=0).to_csv(table, index=False)
    if not config.exists():
        config.write_bytes(files("fairrelease.deployments").joinpath("demo.yaml").read_bytes())
    say(f"{table} is a simulated table in which women are refused more often than men like them.")
    say(f"Releasing it as {config} says.")
    return config
