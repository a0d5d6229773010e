"""Training alone, as a deployment for a work pool with GPUs."""

from prefect import flow
from prefect.utilities.timeout import timeout

from fairrelease.pipeline.outputs import TrainingJob
from fairrelease.storage.workspace import Workspace
from fairrelease.tasks.remote import hand_back, open_job
from fairrelease.tasks.stages import TaskStages
from fairrelease.tasks.time_limit import time_limit


@flow(name="train", persist_result=False)
def training(workspace: str, folder: str, job: str, accept_unsafe_store: bool = False) -> None:
    """Train the model that a release is waiting for. The release starts this flow itself."""
    shared = Workspace(workspace, folder, accept_unsafe=accept_unsafe_store)
    run, asked = open_job(shared, job, TrainingJob)
    stages = TaskStages()
    with time_limit(run.config.timeout_hours, stages.wait_for_threads, timeout):
        stages.call(hand_back, run, job, stages.train(run, asked.split, asked.graph))
