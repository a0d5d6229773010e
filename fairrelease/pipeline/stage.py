"""What makes a function a stage: a name, errors that are safe to store, and reuse of its result."""

import functools
import logging
import traceback
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, get_type_hints

from fairrelease.config import Affects, Config
from fairrelease.decaf.errors import FairreleaseError
from fairrelease.pipeline.provenance import digest, software
from fairrelease.pipeline.run import Run

P = ParamSpec("P")
R = TypeVar("R")
Work = Callable[Concatenate[Run, P], R]

RETRY_SECONDS = [2, 10, 30]  # after each `TransientError`
THREADS = 4  # for calls that may run side by side

# Prefect gets no number from `log`, unless the line is logged with `extra=IMPERSONAL`. It gets
# nothing from `owner_log`, whose lines may tell of people by being there.
log = logging.getLogger("fairrelease")
log.addHandler(logging.NullHandler())
owner_log = log.getChild("owner")
IMPERSONAL = {"is_impersonal": True}


@dataclass(frozen=True)
class Stage(Generic[P, R]):
    """One step of a release, which a runner calls with the `Run` and further arguments."""

    name: str
    title: str  # of one call; it may hold arguments in braces
    work: Work[P, R]
    problems: Callable[[R], list[str]]  # in its result, for which the release will be blocked


def stage(
    name: str, title: str | None = None, problems: Callable[[Any], list[str]] = lambda _: []
) -> Callable[[Work[P, R]], Stage[P, R]]:
    """Make a function a stage. Its unexpected errors lose their text, which may quote a row."""

    def decorate(work: Work[P, R]) -> Stage[P, R]:
        @functools.wraps(work)
        def guarded(run: Run, /, *args: P.args, **kwargs: P.kwargs) -> R:
            try:
                return work(run, *args, **kwargs)
            except FairreleaseError:
                raise
            except Exception as error:
                message = f"The {name} stage failed: {describe_privately(run, error)}."
            raise FairreleaseError(message)  # out here, it carries no trace of the original

        return Stage(name, title or name, guarded, problems)

    return decorate


def describe_privately(run: Run, error: Exception) -> str:
    """Name an unexpected error. Its text may quote a real row, so that goes to the workspace."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    cause = f"{type(error).__name__} in {Path(frame.filename).name}, line {frame.lineno}"
    if isinstance(error, OSError) and error.strerror:
        cause += f" ({error.strerror})"
    try:
        return f"{cause}; see {keep_error(run, ''.join(traceback.format_exception(error)))}"
    except (OSError, FairreleaseError):
        return cause


def keep_error(run: Run, text: str) -> str:
    """Store an error's text in the workspace, and return its place."""
    return run.workspace.keep(f"errors/{uuid.uuid4().hex}.txt", text.encode())


def cached(
    step: Affects, *, ignoring: str = "", also: Callable[[Config], object] | None = None
) -> Callable[[Work[P, R]], Work[P, R]]:
    """Reuse a result while software, device, arguments and settings up to `step` are the same.

    `also` picks out part of a later step's setting. Keyword arguments are no part of the key: they
    say only how the work is done.
    """

    def decorate(work: Work[P, R]) -> Work[P, R]:
        @functools.wraps(work)
        def reusing(run: Run, /, *args: P.args, **kwargs: P.kwargs) -> R:
            settings = run.config.public(up_to=step) | {"device": run.training_device}
            settings.pop(ignoring, None)
            key = f"{work.__name__}-{digest(software(), settings, also and also(run.config), args)}"
            if run.reuse and (result := run.workspace.recall(key, result_type)) is not None:
                log.info("Reused from an earlier run")
                return result
            result = work(run, *args, **kwargs)
            if run.reuse:
                run.workspace.remember(key, result)
            return result

        result_type = get_type_hints(work)["return"]
        return reusing

    return decorate
