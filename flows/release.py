"""One release, from a biased table to published Parquet or a block."""

from typing import Annotated

from prefect import flow
from prefect.states import Completed, Failed, State
from prefect.task_runners import ThreadPoolTaskRunner
from prefect.utilities.timeout import timeout
from pydantic import Field, WithJsonSchema

from fairrelease import FairreleaseError
from fairrelease.config import DefinitionName, load_config
from fairrelease.config.settings import MIN_ROWS
from fairrelease.locations import NAME_PATTERN
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.sequence import run_release
from fairrelease.pipeline.stage import THREADS, describe_privately
from fairrelease.tasks.artifacts import show_failure
from fairrelease.tasks.stages import TaskStages
from fairrelease.tasks.time_limit import time_limit
from fairrelease.tasks.wording import state_message


def _optional(kind: str, **limits: object) -> WithJsonSchema:
    """Describe an optional field with its limits outside `anyOf`, so that a refusal names them."""
    return WithJsonSchema({"anyOf": [{"type": kind}, {"type": "null"}], **limits})


_Rows = Annotated[int | None, Field(ge=MIN_ROWS), _optional("integer", minimum=MIN_ROWS)]
_Id = Annotated[str | None, Field(pattern=NAME_PATTERN), _optional("string", pattern=NAME_PATTERN)]


@flow(name="release", task_runner=ThreadPoolTaskRunner(max_workers=THREADS), persist_result=False)
def release(
    config: Annotated[str, Field(min_length=1)],
    seed: int | None = None,
    rows: _Rows = None,
    definitions: list[DefinitionName] | None = None,
    force: bool = False,
    allow_changes: bool = False,
    release_id: _Id = None,
    trainer: str | None = None,
    dry_run: bool = False,
) -> State:
    """Release one dataset. Ends Completed, Unchanged, Still valid, Dry run, Blocked or Failed.

    Args:
        config: The config file's path on the worker.
        seed: In place of the config's seed.
        rows: In place of the config's number of rows for each dataset. The audit needs at
            least 100; to have fewer, take them after pulling.
        definitions: In place of the config's. To leave one of latest's out, allow changes.
        force: Publish even if source, config and code are latest's, or were rolled back.
        allow_changes: Accept a changed schema, far fewer rows, a lost dataset or group, or churn.
        release_id: Letters, digits, dots, dashes and underscores. By default, the time and a
            random suffix.
        trainer: A deployment, such as train/adult, that does the training.
        dry_run: Do everything but publish. A later run reuses the work.
    """
    run = None
    try:
        settings = load_config(config, seed=seed, rows=rows, definitions=definitions or None)
        run = Run(
            settings,
            release_id,
            force=force,
            allow_changes=allow_changes,
            dry_run=dry_run,
            trainer=trainer,
        )
        return _ending(run)
    except FairreleaseError as error:
        warning = show_failure(run, str(error))
        return Failed(message=state_message(str(error), warning), data=error)


def _ending(run: Run) -> State:
    """Make the release. An unexpected error between stages loses its text, as one in them does."""
    stages = TaskStages()
    try:
        with time_limit(run.config.timeout_hours, stages.wait_for_threads, timeout):
            result = run_release(run, stages).public(run)
    except (FairreleaseError, TimeoutError):  # the second is Prefect's way of cancelling
        raise
    except Exception as error:
        raise FairreleaseError(f"The run failed: {describe_privately(run, error)}.") from None
    message = state_message(result.message, result.standing_warning)
    if result.status == "blocked":
        return Failed(name="Blocked", message=message)
    name = "Completed" if result.status == "published" else result.status.capitalize()
    return Completed(name=name, message=message, data=result.release_id)
