"""Have a worker of another pool, such as one with a GPU, do the training."""

import time
from typing import TypeVar, cast
from uuid import UUID

from prefect import get_client
from prefect.client.schemas import FlowRun
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled

from fairrelease.catalog.manifest import GraphEdge
from fairrelease.config import Affects, detached_config
from fairrelease.decaf.errors import FairreleaseError, InputError
from fairrelease.pipeline.outputs import Job, Model, Split, TrainingJob
from fairrelease.pipeline.provenance import code_digest, digest
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.stage import cached, log, stage
from fairrelease.pipeline.synthesize import of_histories
from fairrelease.storage.workspace import Workspace

START_SECONDS = 3600
_POLL_SECONDS = 2
J = TypeVar("J", bound=Job)


@stage("train-elsewhere")
@cached(Affects.TRAIN, ignoring="graph", also=of_histories)
def train_elsewhere(run: Run, split: Split, graph: list[GraphEdge], deployment: str) -> Model:
    """Start the trainer's deployment and wait. Only the job's name goes through Prefect."""
    workspace, config = run.workspace, run.config
    private = {"device": run.training_device, "timeout_hours": config.timeout_hours}
    settings = config.public() | private
    job = TrainingJob(settings=settings, code=code_digest(), split=split, graph=graph)
    key = f"job-{digest(job)}"
    workspace.remember(key, job)
    place = {"workspace": workspace.root, "folder": workspace.folder}
    parameters = place | {"job": key, "accept_unsafe_store": config.accept_unsafe_store}
    try:
        child = cast(FlowRun, run_deployment(deployment, parameters=parameters, timeout=0))
    except ObjectNotFound:
        raise InputError(f"There is no deployment {deployment}; deploy again.") from None
    log.info("Training as run %s of %s", child.name, deployment)
    _wait_for(child.id, deployment)
    if model := workspace.recall(f"{key}-model", Model):
        return model
    raise FairreleaseError(f"{deployment} left no model in {workspace.root}; run again.")


def open_job(workspace: Workspace, key: str, kind: type[J]) -> tuple[Run, J]:
    """Read a job from the shared workspace, unless other code wrote it."""
    job = workspace.recall(key, kind)
    if job is None:
        raise InputError(
            f"This worker finds no such job in {workspace.root}; all workers must share the "
            "workspace, so put it in a bucket."
        )
    if job.code != code_digest():
        raise InputError(
            "The flow and this worker run different versions of fairrelease; install one on both."
        )
    return Run(detached_config(job.settings), workspace=workspace), job


@stage("hand-back")
def hand_back(run: Run, key: str, model: Model) -> None:
    """Leave a trained model where the waiting release looks for it."""
    run.workspace.remember(f"{key}-model", model)


def _wait_for(child_id: UUID, deployment: str) -> None:
    deadline = time.monotonic() + START_SECONDS
    with get_client(sync_client=True) as client:
        while not ((state := client.read_flow_run(child_id).state) and state.is_final()):
            if state and state.is_scheduled() and time.monotonic() > deadline:
                client.set_flow_run_state(child_id, Cancelled(), force=True)
                raise FairreleaseError(
                    f"No worker took {deployment} in time; start one in its pool."
                )
            time.sleep(_POLL_SECONDS)
    if not state.is_completed():
        raise FairreleaseError(f"Training on {deployment} ended {state.name}: {state.message}")
