"""The stages as Prefect tasks: retries for storage alone, threads, artifacts and remote workers.

Stages work with exact figures, so their logs, states and errors reach Prefect without numbers.
"""

import functools
import logging
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from prefect import Task, get_client, get_run_logger
from prefect.exceptions import FailedRun, MissingContextError
from prefect.futures import PrefectFuture, wait
from prefect.runtime import flow_run
from prefect.states import Failed, State

from fairrelease.auditing.withholding import without_numbers
from fairrelease.catalog.manifest import GraphEdge
from fairrelease.decaf.errors import FairreleaseError
from fairrelease.errors import BlockedError
from fairrelease.pipeline import advice, publish, record, stages, stream, synthesize, watch
from fairrelease.pipeline.outputs import Model, Split
from fairrelease.pipeline.results import ReleaseResult
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.sequence import Stages
from fairrelease.pipeline.stage import P, R, Stage, keep_error, log, owner_log
from fairrelease.tasks import artifacts, remote
from fairrelease.tasks.cluster import make_parts_on_dask
from fairrelease.tasks.options import as_task
from fairrelease.tasks.wording import for_the_form

SILENCED = "Its heartbeat stopped, so its process or its machine died."
_BLOCKED = "Blocked"


class TaskStages(Stages):
    """Runs each stage as the Prefect task of its name."""

    make_parts = staticmethod(make_parts_on_dask)

    def __init__(self) -> None:
        self._futures: list[PrefectFuture] = []

    def call(self, stage: Stage[P, R], run: Run, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return _result(TASKS[stage](run, *args, **kwargs, return_state=True))

    def each(self, stage: Stage[..., R], run: Run, calls: list[tuple], **kwargs: Any) -> list[R]:
        self._futures = [TASKS[stage].submit(run, *args, **kwargs) for args in calls]
        self.wait_for_threads()
        return [_result(future.state) for future in self._futures]

    def wait_for_threads(self) -> None:
        """Wait until the tasks that run side by side have ended."""
        wait(self._futures)

    def train(self, run: Run, split: Split, graph: list[GraphEdge]) -> Model:
        if run.trainer:
            return self.call(remote.train_elsewhere, run, split, graph, run.trainer)
        bar = artifacts.TrainingBar()
        model = self.call(synthesize.train, run, split, graph, progress=bar.advance)
        bar.finish(model.device)
        return model

    def show(self, run: Run, result: ReleaseResult) -> None:
        self.call(artifacts.show, run, result)

    def require_running(self) -> None:
        """Raise if the run was cancelled. The UI stops only a worker's processes, and slowly."""
        with get_client(sync_client=True) as client:
            state = client.read_flow_run(flow_run.id).state
        # A server that was down has missed the heartbeats, and takes a live run for dead.
        if not (state and (state.is_running() or state.message == SILENCED)):
            raise FairreleaseError("The run was cancelled or given up, so it published nothing.")


def _task(stage: Stage) -> Task:
    """Make a stage a task. One that finds a reason to block ends Blocked, with its result."""

    @functools.wraps(stage.work)
    def work(run: Run, *args: Any, **kwargs: Any) -> Any:
        try:
            result = stage.work(run, *args, **kwargs)
        except BlockedError as error:
            return _blocked(str(error), _Refusal(error))
        except FairreleaseError as error:
            _withhold_numbers(run, error)
            raise
        if problems := stage.problems(result):
            return _blocked("; ".join(problems), result)
        return result

    return as_task(name=stage.name, task_run_name=stage.title)(work)


def _blocked(reason: str, result: Any) -> State:
    return Failed(name=_BLOCKED, message=for_the_form(without_numbers(reason)), data=result)


@dataclass(frozen=True, repr=False)
class _Refusal:
    """Carries an error past Prefect, which would record its exact words."""

    error: BlockedError


def _result(state: State) -> Any:
    result = state.result(raise_on_failure=state.name != _BLOCKED)
    if isinstance(result, _Refusal):
        raise result.error
    return result


def _withhold_numbers(run: Run, error: FairreleaseError) -> None:
    """Take them out of an error's message, and say where the owner finds it whole."""
    if (text := without_numbers(whole := str(error))) != whole:
        with suppress(OSError, FairreleaseError):
            text += f"\nIts numbers are kept from Prefect; see {keep_error(run, whole)}"
        error.args = (text,)


def _outside_a_run(record: logging.LogRecord) -> bool:
    """Let a line through outside a flow. Inside one, send it to the log of its task.

    One that has a number is left out or, if it is a warning, loses the number.
    """
    try:
        logger = get_run_logger()
    except MissingContextError:
        return True
    if record.name != owner_log.name:
        text = record.getMessage()
        safe = text if getattr(record, "is_impersonal", False) else without_numbers(text)
        if safe == text or record.levelno >= logging.WARNING:
            logger.log(record.levelno, for_the_form(safe))
    return False


def _without_expected_traceback(record: logging.LogRecord) -> bool:
    """An error raised on purpose says it all in its message.

    A worker's engine ends any failed or blocked run by calling its error unexpected.
    """
    error = record.exc_info and record.exc_info[1]
    if not isinstance(error, FairreleaseError | FailedRun):
        return True
    record.exc_info = None
    return "unexpected exception" not in str(record.msg)


# Every task, in the order in which a release runs them.
TASKS: dict[Stage, Task] = {
    stage: _task(stage)
    for stage in list[Stage](
        [
            stages.take_turn,
            stages.ingest,
            stages.look_back,
            publish.confirm,  # which ends a run that has nothing new
            stages.validate,
            watch.watch,  # here with `refresh: needed`, and else after a block
            stages.prepare,
            stages.compare,
            stream.resume,
            synthesize.discover,
            synthesize.train,
            remote.train_elsewhere,  # in its place, with a trainer
            remote.hand_back,  # on that trainer
            stages.calibrate,
            synthesize.generate,
            stages.begin_audit,
            stages.audit,
            record.record,
            advice.advise,  # after a block
            record.report,
            publish.publish,
            stages.report_exactly,
            artifacts.show,
            publish.apply_retention,
            publish.update_views,
        ]
    )
}

log.setLevel(logging.INFO)
log.addFilter(_outside_a_run)
owner_log.addFilter(_outside_a_run)
for _logger in ["prefect.task_runs", "prefect.flow_runs"]:
    logging.getLogger(_logger).addFilter(_without_expected_traceback)
