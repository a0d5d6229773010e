"""Run the stages without Prefect, and as a flow would: with retries for storage, and threads."""

import inspect
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any

from fairrelease.catalog.manifest import GraphEdge
from fairrelease.errors import TransientError
from fairrelease.pipeline import synthesize
from fairrelease.pipeline.outputs import Model, Split
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.sequence import Stages
from fairrelease.pipeline.stage import RETRY_SECONDS, THREADS, P, R, Stage, log

running = ContextVar("running", default="")  # the stage's title, for whoever shows its log


class LocalStages(Stages):
    """Runs stages in this process, and tells `progress` of each."""

    def __init__(self, progress: Callable[[str], None] = lambda _: None) -> None:
        self._progress = progress

    def call(self, stage: Stage[P, R], run: Run, /, *args: P.args, **kwargs: P.kwargs) -> R:
        arguments = inspect.signature(stage.work).bind(run, *args, **kwargs).arguments
        running.set(stage.title.format_map(arguments))
        self._progress(stage.name)
        for seconds in RETRY_SECONDS:
            try:
                return stage.work(run, *args, **kwargs)
            except TransientError as error:
                log.warning("%s Trying again in %s seconds.", error, seconds)
                time.sleep(seconds)
        return stage.work(run, *args, **kwargs)

    def each(self, stage: Stage[..., R], run: Run, calls: list[tuple], **kwargs: Any) -> list[R]:
        with ThreadPoolExecutor(THREADS) as threads:
            return list(threads.map(lambda args: self.call(stage, run, *args, **kwargs), calls))

    def train(self, run: Run, split: Split, graph: list[GraphEdge]) -> Model:
        return self.call(synthesize.train, run, split, graph, progress=self._progress)
