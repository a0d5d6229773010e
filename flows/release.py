"""One release, from a biased table to published Parquet or a block."""

from typing import Annotated

from prefect import flow
from prefect.states import Completed, Failed, State
from prefect.task_runners import ThreadPoolTaskRunner
from prefect.utilities.timeout import timeout
from pydantic import Field

from fairrelease.config import DefinitionName, load_config
from fairrelease.config.settings import MIN_ROWS
from fairrelease.locations import NAME_PATTERN
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.sequence import run_release
from fairrelease.pipeline.stage import THREADS
from fairrelease.tasks.stages import TaskStages
from fairrelease.tasks.time_limit import time_limit


@flow(name="release", task_runner=ThreadPoolTaskRunner(max_workers=THREADS), persist_result=False)
def release(
    config: Annotated[str, Field(min_length=1)],
    seed: int | None = None,
    rows: Annotated[int, Field(ge=MIN_ROWS)] | None = None,
    definitions: list[DefinitionName] | None = None,
    force: bool = False,
    allow_changes: bool = False,
    release_id: Annotated[str, Field(pattern=NAME_PATTERN)] | None = None,
    trainer: str | None = None,
    dry_run: bool = False,
) -> State:
    """Release one dataset. Ends Completed, Unchanged, Dry run, or in a failed state named Blocked.

    Args:
        config: The config file's path on the worker.
        seed: In place of the config's seed.
        rows: In place of the config's number of rows for each dataset.
        definitions: In place of the config's. To leave one of latest's out, allow changes.
        force: Publish even if source, config and code are latest's, or were rolled back.
        allow_changes: Accept a changed schema, far fewer rows, or a lost dataset or group.
        release_id: By default, the time and a random suffix.
        trainer: A deployment, such as train/adult, that does the training.
        dry_run: Do everything but publish. A later run reuses the work.
    """
    settings = load_config(config, seed=seed, rows=rows, definitions=definitions or None)
    run = Run(
        settings,
        release_id,
        force=force,
        allow_changes=allow_changes,
        dry_run=dry_run,
        trainer=trainer,
    )
    stages = TaskStages()
    with time_limit(settings.timeout_hours, stages.wait_for_threads, timeout):
        result = run_release(run, stages).public(run)
    if result.status == "blocked":
        return Failed(name="Blocked", message=result.message)
    name = "Completed" if result.status == "published" else result.status.capitalize()
    return Completed(name=name, message=result.message, data=result.release_id)
