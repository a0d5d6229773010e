"""What all tasks share: no caching, retries for storage alone, and errors safe to store."""

import functools
import logging
import traceback
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.states import State

from fairrelease.core.config import Config
from fairrelease.core.errors import FairreleaseError, TransientError
from fairrelease.core.workspace import Workspace

P = ParamSpec("P")
R = TypeVar("R")

RETRY_DELAYS: list[float] = [2, 10, 30]


def stage(name: str, run_name: str | None = None) -> Callable[[Callable[P, R]], Task[P, R]]:
    """Make a task of a function whose first argument is the config."""

    def decorate(function: Callable[P, R]) -> Task[P, R]:
        @functools.wraps(function)
        def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
            try:
                return function(*args, **kwargs)
            except FairreleaseError:
                raise
            except Exception as error:
                config = next(arg for arg in args if isinstance(arg, Config))
                message = f"The {name} stage failed: {describe_privately(config, error)}."
            raise FairreleaseError(message)  # out here, it carries no trace of the original

        return task(
            name=name,
            task_run_name=run_name or name,
            cache_policy=NO_CACHE,  # any other policy pickles results
            persist_result=False,
            retries=len(RETRY_DELAYS),
            retry_delay_seconds=RETRY_DELAYS,
            retry_condition_fn=_is_transient,
        )(guarded)

    return decorate


def describe_privately(config: Config, error: Exception) -> str:
    """Name an unexpected error. Its text may quote a real row, so that goes to the workspace."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    cause = f"{type(error).__name__} in {Path(frame.filename).name}, line {frame.lineno}"
    if isinstance(error, OSError) and error.strerror:
        cause += f" ({error.strerror})"
    try:
        text = "".join(traceback.format_exception(error)).encode()
        return f"{cause}; see {Workspace(config).keep(f'errors/{uuid.uuid4().hex}.txt', text)}"
    except (OSError, FairreleaseError):
        return cause


def _without_expected_traceback(record: logging.LogRecord) -> bool:
    """An error raised on purpose says it all in its message."""
    if record.exc_info and isinstance(record.exc_info[1], FairreleaseError):
        record.exc_info = None
    return True


for _logger in ["prefect.task_runs", "prefect.flow_runs"]:
    logging.getLogger(_logger).addFilter(_without_expected_traceback)


def _is_transient(task: Any, task_run: Any, state: State) -> bool:
    return isinstance(state.data, TransientError)
