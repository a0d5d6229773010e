"""What all tasks share: reuse by content, retries for storage alone, and errors safe to store."""

import functools
import logging
import traceback
import uuid
from collections.abc import Callable, Set
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, get_type_hints

from prefect import Task, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.exceptions import FailedRun
from prefect.states import State

from fairrelease.core.errors import FairreleaseError, TransientError
from fairrelease.core.provenance import digest, software
from fairrelease.core.run import Run

P = ParamSpec("P")
R = TypeVar("R")
Stage = Callable[Concatenate[Run, P], R]

RETRY_DELAYS: list[float] = [2, 10, 30]

# Settings that bear only on the later stages.
AFTER_GENERATION = {"gates", "definitions", "description", "license"}
AFTER_TRAINING = AFTER_GENERATION | {"method", "cut", "explanatory", "rows"}


def _is_transient(task: Any, task_run: Any, state: State) -> bool:
    return isinstance(state.data, TransientError)


TASK_OPTIONS: dict[str, Any] = {
    "cache_policy": NO_CACHE,  # any other policy pickles results
    "persist_result": False,
    "retries": len(RETRY_DELAYS),
    "retry_delay_seconds": RETRY_DELAYS,
    "retry_condition_fn": _is_transient,
}


def stage(name: str, run_name: str | None = None) -> Callable[[Stage[P, R]], Task[..., R]]:
    """Make a task of a function whose first argument is the run."""
    as_task = task(name=name, task_run_name=run_name or name, **TASK_OPTIONS)
    return lambda function: as_task(guarded(name, function))


def guarded(name: str, function: Stage[P, R]) -> Stage[P, R]:
    """The function, but raising only errors that are safe to store."""

    @functools.wraps(function)
    def guarding(run: Run, /, *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(run, *args, **kwargs)
        except FairreleaseError:
            raise
        except Exception as error:
            message = f"The {name} stage failed: {describe_privately(run, error)}."
        raise FairreleaseError(message)  # out here, it carries no trace of the original

    return guarding


def reusable(*, despite: Set[str]) -> Callable[[Stage[P, R]], Stage[P, R]]:
    """Take an earlier result of the same arguments, software and settings, these ones apart."""

    def decorate(function: Stage[P, R]) -> Stage[P, R]:
        @functools.wraps(function)
        def reusing(run: Run, /, *args: P.args, **kwargs: P.kwargs) -> R:
            settings = run.config.public() | {"device": run.training_device}
            relevant = {key: value for key, value in settings.items() if key not in despite}
            key = f"{function.__name__}-{digest(software(), relevant, args, kwargs)}"
            result = run.workspace.recall(key, get_type_hints(function)["return"])
            if result is None:
                result = function(run, *args, **kwargs)
                run.workspace.remember(key, result)
            else:
                get_run_logger().info("Reused from an earlier run")
            return result

        return reusing

    return decorate


def describe_privately(run: Run, error: Exception) -> str:
    """Name an unexpected error. Its text may quote a real row, so that goes to the workspace."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    cause = f"{type(error).__name__} in {Path(frame.filename).name}, line {frame.lineno}"
    if isinstance(error, OSError) and error.strerror:
        cause += f" ({error.strerror})"
    try:
        text = "".join(traceback.format_exception(error)).encode()
        return f"{cause}; see {run.workspace.keep(f'errors/{uuid.uuid4().hex}.txt', text)}"
    except (OSError, FairreleaseError):
        return cause


def _without_expected_traceback(record: logging.LogRecord) -> bool:
    """An error raised on purpose says it all in its message."""
    error = record.exc_info and record.exc_info[1]
    if isinstance(error, FairreleaseError):
        record.exc_info = None
    return not isinstance(error, FailedRun)  # how a worker's engine takes the state Blocked


for _logger in ["prefect.task_runs", "prefect.flow_runs"]:
    logging.getLogger(_logger).addFilter(_without_expected_traceback)
