"""What every task is made with."""

from functools import partial

from prefect import task
from prefect.cache_policies import NO_CACHE

from fairrelease.errors import TransientError
from fairrelease.pipeline.stage import RETRY_SECONDS

as_task = partial(
    task,
    cache_policy=NO_CACHE,  # any other policy pickles results
    persist_result=False,
    retries=len(RETRY_SECONDS),
    retry_delay_seconds=list[float](RETRY_SECONDS),
    retry_condition_fn=lambda _task, _run, state: isinstance(state.data, TransientError),
)
