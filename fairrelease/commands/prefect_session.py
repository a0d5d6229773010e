"""Run a flow from a short-lived command, with or without a Prefect server."""

import os
import time
from uuid import UUID

from fairrelease.core.errors import FairreleaseError, InputError
from fairrelease.core.locations import without_secrets
from fairrelease.core.telemetry import TELEMETRY_OFF

_MAX_POLLS = 20
_POLL_SECONDS = 1.0
_DEFAULTS = TELEMETRY_OFF | {
    # These matter only when no PREFECT_API_URL is set. The stock 20 s is too short when cold.
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "300",
}


def configure_prefect() -> None:
    """Call before importing Prefect, which reads its settings once. The user's own ones win."""
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    if os.environ.get("PREFECT_API_URL") == "":  # Prefect would send its events there, and fail
        del os.environ["PREFECT_API_URL"]


def require_server(*, lasting: bool = False) -> None:
    """A temporary server will do for one run, but schedules need a `lasting` one."""
    from prefect import get_client
    from prefect.settings import get_current_settings

    if url := get_current_settings().api.url:
        with get_client(sync_client=True) as client:
            if client.api_healthcheck() is not None:
                raise FairreleaseError(
                    f"Cannot reach Prefect at {without_secrets(url)}; start that server"
                    + ("." if lasting else ", or unset PREFECT_API_URL to use a temporary one.")
                )
    elif lasting:
        raise InputError(
            "Schedules need a Prefect server; run `prefect server start`, and set "
            "PREFECT_API_URL=http://127.0.0.1:4200/api."
        )


def wait_for_records(run_id: UUID | None) -> None:
    """The temporary server saves task runs late, and loses those still queued when we exit."""
    from prefect import get_client
    from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
    from prefect.settings import get_current_settings

    if run_id is None or get_current_settings().api.url:
        return
    this_run, known = FlowRunFilter(id=FlowRunFilterId(any_=[run_id])), 0
    with get_client(sync_client=True) as client:
        for _ in range(_MAX_POLLS):
            tasks = client.read_task_runs(flow_run_filter=this_run)
            if 0 < len(tasks) == known and all(t.state and t.state.is_final() for t in tasks):
                return
            known = len(tasks)
            time.sleep(_POLL_SECONDS)
