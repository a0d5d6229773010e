"""Have the workers of a Dask cluster make a dataset's parts, and upload them to the workspace."""

import threading

import torch
from cachetools import LRUCache
from prefect import get_run_logger, task
from threadpoolctl import threadpool_limits

from fairrelease.core.errors import TransientError
from fairrelease.core.generating import PartMaker, part_rows
from fairrelease.core.handover import GenerationJob, Model
from fairrelease.core.provenance import code_digest, digest
from fairrelease.core.run import Run
from fairrelease.core.sources.snapshot import Snapshot
from fairrelease.core.workspace import Ref, Workspace
from fairrelease.tasks.delegate import open_job
from fairrelease.tasks.stage import TASK_OPTIONS, guarded

WAIT_SECONDS = 60
_BUILDING = threading.Lock()
_makers = LRUCache[str, PartMaker](maxsize=4)


def make_parts_on_dask(run: Run, snapshot: Snapshot, model: Model, definition: str) -> list[Ref]:
    """Only the job's name and the parts' numbers go through Dask. It redoes a dead worker's."""
    from distributed import Client
    from prefect_dask import DaskTaskRunner

    config, workspace = run.config, run.workspace
    job = GenerationJob(
        settings=config.public() | {"device": config.device},
        code=code_digest(),
        snapshot=snapshot.replace(parts=[]),
        model=model,
        definition=definition,
        threads=torch.get_num_threads(),
    )
    key = f"job-{digest(job)}"
    workspace.remember(key, job)
    try:
        with Client(config.dask, timeout=WAIT_SECONDS, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=WAIT_SECONDS)
    except OSError:
        raise TransientError("No Dask worker answers at `dask`; start the cluster.") from None

    numbers = range(len(part_rows(run, snapshot)))
    get_run_logger().info("Making %s parts on Dask", len(numbers))
    place = {
        "root": workspace.root,
        "folder": workspace.folder,
        "unsafe": config.accept_unsafe_store,
    }
    with DaskTaskRunner(address=config.dask, client_kwargs={"set_as_default": False}) as cluster:
        futures = [cluster.submit(make_part, place | {"job": key, "number": n}) for n in numbers]
        return [Ref.model_validate_json(future.result()) for future in futures]


@task(name="make-part", task_run_name="make part {number}", **TASK_OPTIONS)
def make_part(root: str, folder: str, unsafe: bool, job: str, number: int) -> str:
    run, asked = open_job(Workspace(root, folder, accept_unsafe=unsafe), job, GenerationJob)
    return guarded("make-part", _make)(run, asked, number).model_dump_json()


def _make(run: Run, job: GenerationJob, number: int) -> Ref:
    # Sums round differently among another number of threads, so workers use the flow's.
    torch.set_num_threads(job.threads)
    threadpool_limits(job.threads)
    key = digest(run.workspace.store.location, job)
    with _BUILDING:
        if key not in _makers:
            _makers[key] = PartMaker(run, job.snapshot, job.model, job.definition)
        maker = _makers[key]
    return maker.make(number)
