"""Training alone, as a deployment for a work pool with GPUs."""

from prefect import flow

from fairrelease.core.handover import TrainingJob
from fairrelease.core.workspace import Workspace
from fairrelease.tasks.delegate import hand_back, open_job
from fairrelease.tasks.synthesize import train


@flow(name="train", persist_result=False)
def training(workspace: str, folder: str, job: str, accept_unsafe_store: bool = False) -> None:
    """Train the model that a release is waiting for. The release starts this flow itself."""
    shared = Workspace(workspace, folder, accept_unsafe=accept_unsafe_store)
    run, asked = open_job(shared, job, TrainingJob)
    hand_back(run, job, train(run, asked.split, asked.graph))
