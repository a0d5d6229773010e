"""A config as Prefect deployments: served by this process, or handed to work pools.

The workspace's lock keeps a dataset to one run at a time. So that waiting runs occupy no worker,
they also queue at the server, but not by a deployment's concurrency limit: that rests on a lease
which a restarted server has forgotten, and Prefect then ends the run that holds it.
"""

from pathlib import Path
from typing import Any, cast
from uuid import UUID

import prefect
from prefect import Flow, get_client
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from fairrelease.config import Config, Schedule
from fairrelease.decaf.errors import InputError
from fairrelease.deployments.automations import HEARTBEAT_SECONDS, find_blocks, install_automations
from fairrelease.flows.release import release
from fairrelease.flows.train import training
from fairrelease.telemetry import TELEMETRY_OFF

_SLUG = "config"
RUN_ENVIRONMENT = TELEMETRY_OFF | {
    "PREFECT_FLOWS_HEARTBEAT_FREQUENCY": str(HEARTBEAT_SECONDS),
    "PREFECT_CLIENT_MAX_RETRIES": "9",  # waits 17 minutes in all for a server that is restarting
}


def serve(config: Config, path: Path, name: str) -> None:
    """Take scheduled and on-demand runs until stopped, which pauses the schedule."""
    deployment = _release(config, name, {"config": str(path)})
    _register([deployment], config, name)
    prefect.serve(deployment, limit=1)


def deploy(config: Config, path: str, name: str, pool: str, train_pool: str | None) -> None:
    """`path` is where the workers of `pool` find the config."""
    trainer = f"train/{name}" if train_pool else None
    deployments = [_release(config, name, {"config": path, "trainer": trainer}, pool)]
    if train_pool:
        deployments.insert(0, _deployment(training, name, train_pool))
    _register(deployments, config, name)
    with get_client(sync_client=True) as client:
        queue = client.read_work_queue_by_name(_queue(name), pool)
        client.update_work_queue(queue.id, concurrency_limit=1)


def _queue(name: str) -> str:
    return f"release-{name}"


def _release(
    config: Config, name: str, parameters: dict[str, Any], pool: str | None = None
) -> RunnerDeployment:
    description = f"Publishes to `{config.dataset}`."
    with get_client(sync_client=True) as client:
        try:
            earlier = client.read_deployment_by_name(f"release/{name}").description or ""
        except ObjectNotFound:
            earlier = ""
    if earlier.startswith("Publishes to") and earlier != description:
        raise InputError(
            f"The deployment release/{name} publishes to another destination; give this one "
            "another --name, or delete that one."
        )
    return _deployment(
        release,
        name,
        pool,
        description=description,
        parameters=parameters,
        schedules=[_cron(config.schedule)] if config.schedule else None,
        paused=False,  # a `serve` that stopped has left it paused
        work_queue_name=_queue(name) if pool else None,
        concurrency_limit=None,  # takes away that of an earlier version
    )


def _cron(when: Schedule) -> prefect.schedules.Schedule:
    try:
        return Cron(when.cron, timezone=when.timezone, slug=_SLUG)
    except ValueError:
        raise InputError(
            f'Prefect cannot keep the schedule {when.cron!r}; give one such as "0 2 * * *".'
        ) from None


def _deployment(flow: Flow, name: str, pool: str | None, **settings: Any) -> RunnerDeployment:
    if pool:
        _require_pool(pool)
        settings |= {"work_pool_name": pool, "job_variables": {"env": RUN_ENVIRONMENT}}
    return RunnerDeployment.from_flow(
        flow, name, tags=["fairrelease"], entrypoint_type=EntrypointType.MODULE_PATH, **settings
    )


def _register(deployments: list[RunnerDeployment], config: Config, name: str) -> None:
    find_blocks(config.notify)
    for deployment in deployments:
        deployment_id = cast(UUID, deployment.apply())
        if not deployment.schedules:
            _unschedule(deployment_id)
    install_automations(name, config.notify)


def _unschedule(deployment_id: UUID) -> None:
    """Prefect would keep a schedule that has left the config. Those made in the UI may stay."""
    with get_client(sync_client=True) as client:
        for schedule in client.read_deployment_schedules(deployment_id):
            if schedule.slug == _SLUG:
                client.delete_deployment_schedule(deployment_id, schedule.id)


def _require_pool(pool: str) -> None:
    with get_client(sync_client=True) as client:
        try:
            client.read_work_pool(pool)
        except ObjectNotFound:
            raise InputError(
                f"There is no work pool {pool!r}; make it with `prefect work-pool create {pool} "
                "--type process`."
            ) from None
