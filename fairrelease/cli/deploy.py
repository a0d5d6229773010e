"""The commands `serve`, `deploy` and `automate`, and finding the Prefect server."""

import os
from functools import partial
from pathlib import Path

from fairrelease.cli.display import say
from fairrelease.config import Config, load_config
from fairrelease.config.sections import Privacy
from fairrelease.decaf.errors import FairreleaseError, InputError
from fairrelease.locations import is_url, without_secrets
from fairrelease.telemetry import TELEMETRY_OFF

_DEFAULTS = TELEMETRY_OFF | {
    # These matter only when no PREFECT_API_URL is set. The stock 20 s is too short when cold.
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "300",
}


def serve_config(path: Path, name: str | None) -> None:
    """`serve`: run the config's schedule from this process, until it is stopped."""
    config = _connect(path)
    from fairrelease.deployments.scheduling import RUN_ENVIRONMENT, serve

    os.environ.update(RUN_ENVIRONMENT)  # runs are children of this process
    name = name or config.name
    serve(config, path.absolute(), name, partial(_describe, "Serving", name, config))


def deploy_config(
    path: Path, name: str | None, pool: str, train_pool: str | None, worker_config: str | None
) -> None:
    """`deploy`: hand the config's schedule to a work pool, and training to another if given."""
    config = _connect(path)
    from fairrelease.deployments.scheduling import deploy

    name = name or config.name
    deploy(config, worker_config or str(path.absolute()), name, pool, train_pool)
    _describe("Deployed", name, config)
    if train_pool and not is_url(config.workspace):
        say(f"Both pools must see {config.workspace}; on separate machines, put it in a bucket.")


def automate_config(path: Path, name: str | None) -> None:
    """`automate`: install the automations of a deployment that was made from prefect.yaml."""
    config = _connect(path)
    from fairrelease.deployments.scheduling import install_automations

    say("\n".join(install_automations(name or config.name, config.notify)))


def _connect(path: Path) -> Config:
    config = load_config(path)
    configure_prefect()
    require_server(lasting=True)
    return config


def _describe(done: str, name: str, config: Config) -> None:
    from fairrelease.deployments.scheduling import links

    say(f"{done} release/{name}. To run it now: prefect deployment run release/{name}")
    every_run, bad_runs = links(name)
    say(f"Its runs, and its form: {every_run}")
    say(f"Those that were blocked, failed or crashed: {bad_runs}")
    if when := config.schedule:
        say(f"It runs at {when.cron!r} ({when.timezone}), and on demand.")
    else:
        say("The config has no `schedule`, so it runs only on demand.")
    if privacy := config.privacy:
        say(_spending(privacy, is_tested=config.refresh == "needed"))
    if not config.notify:
        say("The config has no `notify`, so nobody will be told of a blocked or failed run.")


def _spending(privacy: Privacy, *, is_tested: bool) -> str:
    """Say which runs spend epsilon, and how much."""
    when = "Each changed source"
    if privacy.every_days:
        days = "day" if privacy.every_days == 1 else f"{privacy.every_days:,} days"
        when = f"One run every {days}, whether or not the source has changed,"
    spends = f"spends an epsilon of {privacy.epsilon:g}"
    if is_tested:
        spends = (
            "pays to test the release that stands, which costs about a tenth of a release, and "
            f"{spends} on a new one only if that is needed"
        )
    between = " Runs in between end Unchanged, and spend nothing." if privacy.every_days else ""
    return (
        f"{when} {spends}.{between} Runs are blocked once `privacy.budget`, which is "
        f"{privacy.budget:g}, is used up; `fairrelease check` says how long it will last."
    )


def configure_prefect() -> None:
    """Set our defaults for Prefect, such as no telemetry, where the user has set nothing.

    Call this before importing Prefect, which reads its settings only once.
    """
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    if os.environ.get("PREFECT_API_URL") == "":  # Prefect would send its events there, and fail
        del os.environ["PREFECT_API_URL"]


def server_url() -> str | None:
    """The Prefect server's URL, from the environment or from Prefect's files, such as a profile."""
    if not _may_name_a_server():  # which saves importing Prefect
        return None
    from prefect.settings import get_current_settings

    return get_current_settings().api.url


def _may_name_a_server() -> bool:
    """Whether there is anything at all in the places where Prefect looks for its settings."""
    variables = {name for name in os.environ if name.upper().startswith("PREFECT_")}
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    project = Path("pyproject.toml")
    return (
        not variables <= {*_DEFAULTS, "PREFECT_HOME"}
        or any(Path(path).exists() for path in (home / "profiles.toml", "prefect.toml", ".env"))
        or (project.is_file() and b"tool.prefect" in project.read_bytes())
    )


def require_server(*, lasting: bool = False) -> None:
    """Raise if the configured Prefect server does not answer.

    With none configured, a temporary one will do for a run, but schedules need a `lasting` one.
    """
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
