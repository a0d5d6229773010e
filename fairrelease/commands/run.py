"""`fairrelease run` and `demo`: refuse bad input at once, run the flow, and say how it ended."""

import sys
from importlib.resources import files
from pathlib import Path

from fairrelease.commands.display import say, show_gates, show_json, show_next_steps
from fairrelease.commands.prefect_session import configure_prefect, require_server, wait_for_records
from fairrelease.core.catalog.manifest import MANIFEST, REPORT, Manifest
from fairrelease.core.config import Source, load_config
from fairrelease.core.documents.verdicts import verdict_of
from fairrelease.core.errors import BlockedError, FairreleaseError, TransientError
from fairrelease.core.locations import is_url
from fairrelease.core.readers.fetch import local_paths
from fairrelease.core.sources.table import read_source
from fairrelease.decaf.simulation import lending
from fairrelease.pipeline.publish import named_release
from fairrelease.pipeline.run import Run, preflight

_QUICK_BYTES = 20_000_000


def run_config(path: Path, release_id: str | None, *, as_json: bool, **options: bool) -> None:
    run = Run(load_config(path), release_id)
    try:
        preflight(run)
        if _is_quick_to_read(run.config.source):
            read_source(run.config)  # the flow reads it again, once its turn has come
    except TransientError as error:
        print(f"{error} The flow will retry.", file=sys.stderr)

    configure_prefect()
    require_server()
    from fairrelease.flows.release import release

    state = release(str(path.absolute()), release_id=run.release_id, **options, return_state=True)
    wait_for_records(state.state_details.flow_run_id)
    if not (state.is_completed() or state.name == "Blocked"):
        cause = state.result(raise_on_failure=False) if state.is_failed() else None
        ending = FairreleaseError(f"The run ended {state.name}: {state.message}")
        raise cause if isinstance(cause, FairreleaseError) else ending
    status = {"Blocked": "blocked", "Unchanged": "unchanged"}.get(state.name or "", "published")
    _show_ending(run, status, state.message or "", as_json=as_json)
    if status == "blocked":
        raise BlockedError(state.message)


def _show_ending(run: Run, status: str, message: str, *, as_json: bool) -> None:
    if status == "unchanged" and not as_json:
        say(f"Unchanged. {message}. To release it again, add --force.")
        return
    if status == "blocked":
        kept = run.workspace.kept_for(run.release_id, MANIFEST) or b""
        manifest, place = Manifest.from_json(kept, run.release_id), None
        report = run.workspace.place(run.release_id, REPORT)
    else:
        release_id = run.release_id if status == "published" else named_release(message)
        manifest, place = run.releases.manifest(release_id), run.releases.place(release_id)
        report = f"{place}/{REPORT}"
    if as_json:
        show_json(verdict_of(manifest, status, message=message, release=place, report=report))
        return
    show_gates(manifest)
    show_next_steps(manifest)
    say(f"{message}\nReport: {report}" if place else f"Report: {report}")
    if place:
        dataset, definition = run.config.dataset, run.config.definitions[-1]
        say(f"Pull it: fairrelease pull {dataset} --definition {definition} --out fair.csv")


def _is_quick_to_read(source: Source) -> bool:
    if source.query or is_url(source.uri):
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
