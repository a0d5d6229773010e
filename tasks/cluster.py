"""Have the workers of a Dask cluster make a dataset's parts, and upload them to the workspace."""

import threading
from contextlib import AbstractContextManager, nullcontext

import torch
from cachetools import LRUCache
from prefect.context import TaskRunContext
from threadpoolctl import threadpool_limits

from fairrelease.decaf.devices import choose_device
from fairrelease.errors import TransientError
from fairrelease.ingest.snapshot import Snapshot
from fairrelease.pipeline.outputs import Continuation, GenerationJob, Model, Part
from fairrelease.pipeline.parts import PartMaker, part_maker, part_rows
from fairrelease.pipeline.provenance import code_digest, digest
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.stage import IMPERSONAL, log, stage
from fairrelease.storage.workspace import Workspace
from fairrelease.tasks.options import as_task
from fairrelease.tasks.remote import open_job

WAIT_SECONDS = 60
_BUILDING = threading.Lock()
_makers = LRUCache[str, PartMaker](maxsize=4)


def make_parts_on_dask(
    run: Run, snapshot: Snapshot, model: Model, definition: str, continuation: Continuation | None
) -> list[Part]:
    """Make each part as a Dask task. Only the job's name and the part's number are sent."""
    from distributed import Client
    from prefect_dask import DaskTaskRunner

    config, workspace = run.config, run.workspace
    job = GenerationJob(
        settings=config.public() | {"device": str(choose_device(config.device))},  # never auto
        code=code_digest(),
        snapshot=snapshot.without_rows,
        model=model,
        definition=definition,
        continuation=continuation,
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
    log.info("Making %s parts on Dask", len(numbers), extra=IMPERSONAL)
    unsafe = config.accept_unsafe_store
    place = {"root": workspace.root, "folder": workspace.folder, "unsafe": unsafe, "job": key}
    runner = DaskTaskRunner(address=config.dask, client_kwargs={"set_as_default": False})
    with runner as cluster, _without_arguments():
        futures = [cluster.submit(make_part, place | {"number": n}) for n in numbers]
        return [Part.model_validate_json(future.result()) for future in futures]


def _without_arguments() -> AbstractContextManager:
    """Prefect sends the calling task's arguments along, and those hold the source's secrets."""
    context = TaskRunContext.get()
    return context.model_copy(update={"parameters": {}}) if context else nullcontext()


@as_task(name="make-part", task_run_name="make part {number}")
def make_part(root: str, folder: str, unsafe: bool, job: str, number: int) -> str:
    """Make one part on a worker, and return its record as JSON."""
    run, asked = open_job(Workspace(root, folder, accept_unsafe=unsafe), job, GenerationJob)
    # Made a stage only here, since Dask would pickle one with this module's lock in it.
    return stage("make-part")(_make).work(run, asked, number).model_dump_json()


def _make(run: Run, job: GenerationJob, number: int) -> Part:
    # Sums round differently among another number of threads, so workers use the flow's.
    torch.set_num_threads(job.threads)
    threadpool_limits(job.threads)
    key = digest(run.workspace.store.location, job)
    with _BUILDING:
        if key not in _makers:
            _makers[key] = part_maker(
                run, job.snapshot, job.model, job.definition, job.continuation
            )
        maker = _makers[key]
    return maker.make(number)
