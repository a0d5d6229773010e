"""`fairrelease run`: refuse bad input at once, then run the flow and say how it ended."""

from pathlib import Path

from fairrelease.core.catalog.manifest import REPORT, Manifest
from fairrelease.core.catalog.releases import MANIFEST
from fairrelease.core.config import load_config
from fairrelease.core.errors import BlockedError, FairreleaseError, TransientError
from fairrelease.core.preflight import destination_of, new_release_id, preflight
from fairrelease.core.sources.snapshot import take_snapshot
from fairrelease.core.workspace import Workspace
from fairrelease.display import say, show_gates
from fairrelease.prefect_session import configure_prefect, require_server, wait_for_records


def run_release(path: Path, release_id: str | None) -> None:
    config = load_config(path)
    release_id = new_release_id() if release_id is None else release_id
    try:
        preflight(config, release_id)
        snapshot = take_snapshot(config)
    except TransientError as error:
        say(f"{error} The flow will retry.")
        snapshot = None

    configure_prefect()
    require_server()
    from fairrelease.flows.release import release

    state = release(str(path.absolute()), release_id, snapshot, return_state=True)
    wait_for_records(state.state_details.flow_run_id)
    if state.is_failed() and state.name != "Blocked":
        cause = state.result(raise_on_failure=False)
        raise cause if isinstance(cause, FairreleaseError) else FairreleaseError(state.message)

    workspace = Workspace(config)
    record = workspace.store.read(workspace.run_key(release_id, MANIFEST))
    if record:
        show_gates(Manifest.from_json(record, release_id))
    if state.name == "Blocked":
        if record:
            say(f"Report: {workspace.store.location}/{workspace.run_key(release_id, REPORT)}")
        raise BlockedError(state.message)
    if not state.is_completed():
        raise FairreleaseError(f"The run ended {state.name}: {state.message}")
    dataset = destination_of(config).store.location
    say(f"{state.message}\nReport: {dataset}/releases/{release_id}/{REPORT}")
    say(f"Pull it: fairrelease pull {dataset} --definition {config.definitions[-1]} --out fair.csv")
