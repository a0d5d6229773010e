"""Run a suite, and keep only those parts of the result that cannot hold a cell's value."""

import gc
import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import great_expectations as gx
import numpy as np
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig

from fairrelease.auditing.results import Check
from fairrelease.config import Config
from fairrelease.config.suite_file import mentioned_columns
from fairrelease.expectations import suites
from fairrelease.ingest.counts import Counts

# Its errors quote cells, and some of its loggers set their own level.
logging.getLogger("great_expectations").propagate = False
logging.getLogger("great_expectations").handlers = [logging.NullHandler()]

_LOCK = threading.Lock()  # the current context is a global, and shared it gives wrong verdicts
_MANY_CELLS = 1_000_000


def validate_counts(config: Config, counts: Counts) -> list[Check]:
    return [check for pair in suites.count_suites(config, counts) for check in validate(*pair)]


def validate_suite(
    config: Config, names: list[str], n_rows: int, load: Callable[[list[str]], pd.DataFrame]
) -> list[Check]:
    """Run the user's suite on every row that was read, loading only the columns it mentions."""
    if not config.expectations:
        return []
    name, batches = Path(config.expectations).name, dict[tuple[str, ...], list[Any]]()
    for expectation in suites.user_expectations(config.expectations):
        asked = expectation.configuration
        mentioned = tuple(mentioned_columns({"type": asked.type, "kwargs": asked.kwargs}, names))
        batches.setdefault(mentioned, []).append(expectation)

    checks, unread = [], pd.Series(np.broadcast_to(False, n_rows), copy=False)
    for mentioned, expectations in batches.items():
        loaded = load(list(mentioned)) if mentioned else {}
        table = pd.DataFrame({column: loaded.get(column, unread) for column in names}, copy=False)
        checks += validate(table, gx.ExpectationSuite(name=name, expectations=expectations))
    return checks


def validate(table: pd.DataFrame, suite: gx.ExpectationSuite) -> list[Check]:
    with _LOCK:
        context = gx.get_context(mode="ephemeral")
        context.variables.progress_bars = ProgressBarsConfig(globally=False)
        if table.size >= _MANY_CELLS:
            gc.collect()  # the last context holds its table in a cycle, so parts would pile up
        asset = context.data_sources.add_pandas("tables").add_dataframe_asset("table")
        batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": table})
        without_cells = {"result_format": "BASIC", "partial_unexpected_count": 0}
        outcome = batch.validate(suite, result_format=without_cells)
    return [
        Check(
            suite=suite.name,
            expectation=asked.description or asked.type.removeprefix("expect_").replace("_", " "),
            column=asked.kwargs.get("column"),
            passed=bool(result.success),
            blocking=asked.severity == "critical",
            unexpected_rows=result.result.get("unexpected_count"),
        )
        for result in outcome.results
        if (asked := result.expectation_config)
    ]
