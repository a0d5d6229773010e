"""Run a flow from a short-lived command, with or without a Prefect server."""

import os

from fairrelease.decaf.errors import FairreleaseError, InputError
from fairrelease.locations import without_secrets
from fairrelease.telemetry import TELEMETRY_OFF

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


def server_url() -> str | None:
    """From the environment, or from one of Prefect's own files, such as its active profile."""
    from prefect.settings import get_current_settings

    return get_current_settings().api.url


def require_server(*, lasting: bool = False) -> None:
    """A temporary server will do for one run, but schedules need a `lasting` one."""
    from prefect import get_client

    if url := server_url():
        with get_client(sync_client=True) as client:
            if client.api_healthcheck() is not None:
                raise FairreleaseError(
                    f"Cannot reach Prefect at {without_secrets(url)}; start that server"
                    + ("." if lasting else ", or unset PREFECT_API_URL to run without one.")
                )
    elif lasting:
        raise InputError(
            "Schedules need a Prefect server; run `prefect server start`, and set "
            "PREFECT_API_URL=http://127.0.0.1:4200/api."
        )
