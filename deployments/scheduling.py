"""Turn a config into Prefect deployments, with automations that end dead runs and tell someone.

The workspace's lock keeps a dataset to one run at a time. So that waiting runs occupy no worker,
they also queue at the server, but not by a deployment's concurrency limit: that rests on a lease
which a restarted server has forgotten, and Prefect then ends the run that holds it.
"""

from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any, cast
from urllib.parse import urlencode
from uuid import UUID

import prefect
from prefect import Flow, get_client
from prefect.automations import Automation
from prefect.client.base import ServerType
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import BlockDocument
from prefect.deployments.runner import RunnerDeployment
from prefect.events.actions import ActionTypes, ChangeFlowRunState, SendNotification
from prefect.events.schemas.automations import EventTrigger, Posture
from prefect.exceptions import ObjectNotFound
from prefect.schedules import Cron
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType

from fairrelease.config import Config, Schedule
from fairrelease.decaf.errors import InputError
from fairrelease.flows.release import release
from fairrelease.flows.train import training
from fairrelease.tasks.stages import SILENCED
from fairrelease.tasks.wording import WARNING
from fairrelease.telemetry import TELEMETRY_OFF

HEARTBEAT_SECONDS = 30
SILENCE = timedelta(seconds=4 * HEARTBEAT_SECONDS)
_STALL = QUEUE_WAIT = timedelta(minutes=30)
_RUN = "prefect.flow-run."
_QUEUED = {"Late", "AwaitingConcurrencySlot"}  # the second, under a limit set in the UI
_UNQUEUED = {"Pending", "Submitting", "Running", "Cancel*", "Crashed", "Failed", "deleted"}

_SLUG = "config"
RUN_ENVIRONMENT = TELEMETRY_OFF | {
    "PREFECT_FLOWS_HEARTBEAT_FREQUENCY": str(HEARTBEAT_SECONDS),
    "PREFECT_CLIENT_MAX_RETRIES": "9",  # waits 17 minutes in all for a server that is restarting
}


def install_automations(name: str, notify: list[str]) -> list[str]:
    """Install the automations of release/NAME in place of any earlier ones, and name them."""
    with get_client(sync_client=True) as client:
        release, training = (_resources(client, f"{flow}/{name}") for flow in ["release", "train"])
        if not release:
            raise InputError(f"There is no deployment release/{name}; deploy it first.")
        both, blocks = release + training, find_blocks(notify)

        def crash(message: str) -> list[ActionTypes]:
            return [ChangeFlowRunState(state="CRASHED", message=message)]

        def tell(what: str, why: str) -> list[ActionTypes]:
            subject, body = f"fairrelease {name}: {what}", why + "\n\n{{ flow_run|ui_url }}"
            return [
                SendNotification(block_document_id=b, subject=subject, body=body) for b in blocks
            ]

        wanted = {
            "end runs whose worker died": (
                _nothing_after({"heartbeat"}, SILENCE, both),
                crash(SILENCED),
            ),
            "end runs that never started": (
                _nothing_after({"Pending", "Submitting"}, _STALL, both),
                crash("A worker took it, but never started it."),
            ),
            "notify on Blocked, Failed and Crashed": (
                _trigger(release, expect={_RUN + s for s in ["Blocked", "Failed", "Crashed"]}),
                tell("{{ flow_run.state.name }}", "{{ flow_run.state.message }}"),
            ),
            # A run that ends in one of those states has the warning in that notification.
            "notify when the release that stands no longer passes": (
                _trigger(
                    release,
                    expect={_RUN + s for s in ["Unchanged", "Still valid", "Dry run"]},
                    match={"prefect.state-message": WARNING + "*"},
                ),
                tell("the release that stands no longer passes", "{{ flow_run.state.message }}"),
            ),
            "notify when no worker takes a run": (
                _nothing_after(_QUEUED, QUEUE_WAIT, release, signs=_UNQUEUED),
                tell(
                    "no worker has taken the run",
                    "It is still queued: no worker is running, or an earlier run has not ended.",
                ),
            ),
        }
        installed = []
        for purpose, (trigger, actions) in wanted.items():
            title = f"fairrelease {name}: {purpose}"
            earlier = client.read_automations_by_name(title)
            if actions:
                Automation(name=title, trigger=trigger, actions=actions).create()
                installed.append(title)
            for automation in earlier:
                client.delete_automation(automation.id)
    return installed


def find_blocks(notify: list[str]) -> list[UUID]:
    """The ids of the notification blocks that `notify` names. Raises for an unknown one."""
    with get_client(sync_client=True) as client:
        known = {
            f"{block.block_type.slug}/{block.name}": block.id
            for block in (_all_blocks(client) if notify else [])
            if block.block_type
            and block.block_schema
            and "notify" in block.block_schema.capabilities
        }
    if unknown := [name for name in notify if name not in known]:
        # The text is not quoted: a webhook's secret address is an easy thing to paste here.
        raise InputError(
            f"Entry {notify.index(unknown[0]) + 1} of `notify` is no notification block on this "
            "server; create one under Blocks in the Prefect UI, and give it as type/name, such as "
            f"{next(iter(known), 'slack-webhook/data-team')}."
        )
    return [known[name] for name in notify]


def _all_blocks(client: SyncPrefectClient) -> Iterator[BlockDocument]:
    offset = 0
    while page := client.read_block_documents(offset=offset, include_secrets=False):
        yield from page
        offset += len(page)


def _resources(client: SyncPrefectClient, name: str) -> list[str]:
    try:
        return [f"prefect.deployment.{client.read_deployment_by_name(name).id}"]
    except ObjectNotFound:
        return []


def _nothing_after(
    events: set[str], within: timedelta, deployments: list[str], signs: Iterable[str] = ("*",)
) -> EventTrigger:
    """By default any event is a sign of life: a list of the standard states would miss Blocked."""
    after, expect = ({_RUN + event for event in listed} for listed in (events, signs))
    return _trigger(
        deployments, posture=Posture.Proactive, after=after, expect=expect, within=within
    )


def _trigger(deployments: list[str], **condition: object) -> EventTrigger:
    return EventTrigger.model_validate(
        {
            "match": {"prefect.resource.id": _RUN + "*"},
            "match_related": {"prefect.resource.id": deployments},
            "for_each": {"prefect.resource.id"},
            **condition,
        }
    )


def links(name: str) -> tuple[str, str]:
    """Return the UI's pages for all runs of release/NAME, and for those that went wrong.

    They are in the newer UI, and filter by the type of a state. The older one filters by Prefect's
    own names for states, and so hides runs that end Blocked, Unchanged or Still valid.
    """
    ui = (get_current_settings().ui_url or "").rstrip("/")
    with get_client(sync_client=True) as client:
        deployment = client.read_deployment_by_name(f"release/{name}").id
        if client.server_type != ServerType.CLOUD:
            ui = ui.removesuffix("/v2") + "/v2"
    bad = urlencode({"deployments": deployment, "state-types": '["FAILED","CRASHED"]'})
    return f"{ui}/deployments/deployment/{deployment}", f"{ui}/runs?{bad}"


def serve(config: Config, path: Path, name: str, when_ready: Callable[[], None]) -> None:
    """Take scheduled and on-demand runs until stopped, which pauses the schedule."""
    deployment = _release(config, name, {"config": str(path)})
    _register([deployment], config, name)
    when_ready()
    prefect.serve(deployment, limit=1, print_starting_message=False)  # it links to the older UI


def deploy(config: Config, path: str, name: str, pool: str, train_pool: str | None) -> None:
    """Register the release on `pool`, whose workers find the config at `path`.

    With a `train_pool`, training gets a deployment of its own there.
    """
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
