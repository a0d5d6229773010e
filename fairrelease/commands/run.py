"""`fairrelease run` and `demo`: refuse bad input at once, run the flow, and say how it ended."""

from importlib.resources import files
from pathlib import Path

from fairrelease.commands.display import say, show_gates
from fairrelease.commands.prefect_session import configure_prefect, require_server, wait_for_records
from fairrelease.core.catalog.manifest import MANIFEST, REPORT, Manifest
from fairrelease.core.config import Source, load_config
from fairrelease.core.errors import BlockedError, FairreleaseError, TransientError
from fairrelease.core.locations import is_url
from fairrelease.core.readers.fetch import local_paths
from fairrelease.core.sources.table import read_source
from fairrelease.decaf.simulation import lending
from fairrelease.pipeline.run import Run, preflight

_QUICK_BYTES = 20_000_000


def run_config(path: Path, release_id: str | None, **options: bool) -> None:
    run = Run(load_config(path), release_id)
    try:
        preflight(run)
        if _is_quick_to_read(run.config.source):
            read_source(run.config)  # the flow reads it again, once its turn has come
    except TransientError as error:
        say(f"{error} The flow will retry.")

    configure_prefect()
    require_server()
    from fairrelease.flows.release import release

    state = release(str(path.absolute()), release_id=run.release_id, **options, return_state=True)
    wait_for_records(state.state_details.flow_run_id)
    if state.name == "Unchanged":
        say(f"Unchanged. {state.message}. To release it again, add --force.")
    elif state.name == "Blocked":
        _show_gates(run)
        say(f"Report: {run.workspace.place(run.release_id, REPORT)}")
        raise BlockedError(state.message)
    elif state.is_completed():
        _show_gates(run)
        dataset, definition = run.config.dataset, run.config.definitions[-1]
        say(f"{state.message}\nReport: {run.releases.place(run.release_id)}/{REPORT}")
        say(f"Pull it: fairrelease pull {dataset} --definition {definition} --out fair.csv")
    else:
        cause = state.result(raise_on_failure=False) if state.is_failed() else None
        ending = FairreleaseError(f"The run ended {state.name}: {state.message}")
        raise cause if isinstance(cause, FairreleaseError) else ending


def _is_quick_to_read(source: Source) -> bool:
    if source.query or is_url(source.uri):
        return False
    return sum(Path(path).stat().st_size for path in local_paths(source.uri)) < _QUICK_BYTES


def _show_gates(run: Run) -> None:
    if record := run.workspace.kept_for(run.release_id, MANIFEST):
        show_gates(Manifest.from_json(record, run.release_id))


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
