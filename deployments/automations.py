"""What the Prefect server does by itself for a dataset: end dead runs, and tell someone."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from uuid import UUID

from prefect import get_client
from prefect.automations import Automation
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import BlockDocument
from prefect.events.actions import ActionTypes, ChangeFlowRunState, SendNotification
from prefect.events.schemas.automations import EventTrigger, Posture
from prefect.exceptions import ObjectNotFound

from fairrelease.decaf.errors import InputError
from fairrelease.tasks.stages import SILENCED

HEARTBEAT_SECONDS = 30
SILENCE = timedelta(seconds=4 * HEARTBEAT_SECONDS)
_STALL = QUEUE_WAIT = timedelta(minutes=30)
_RUN = "prefect.flow-run."
_QUEUED = {"Late", "AwaitingConcurrencySlot"}  # the second, under a limit set in the UI
_UNQUEUED = {"Pending", "Submitting", "Running", "Cancel*", "Crashed", "Failed", "deleted"}


def install_automations(name: str, notify: list[str]) -> list[str]:
    """Put them in place of any earlier ones of the deployment release/NAME, and name them."""
    with get_client(sync_client=True) as client:
        release, training = (_deployment(client, f"{flow}/{name}") for flow in ["release", "train"])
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


def _deployment(client: SyncPrefectClient, name: str) -> list[str]:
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
