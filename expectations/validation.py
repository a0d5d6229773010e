"""Run a suite, and keep only those parts of the result that cannot hold a cell's value."""

import logging
import threading

import great_expectations as gx
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig

from fairrelease.core.audit.results import Check
from fairrelease.core.config import Config
from fairrelease.core.sources.snapshot import Snapshot
from fairrelease.expectations import suites

# Its errors quote cells, and some of its loggers set their own level.
logging.getLogger("great_expectations").propagate = False
logging.getLogger("great_expectations").handlers = [logging.NullHandler()]

_LOCK = threading.Lock()  # the current context is a global, and shared it gives wrong verdicts


def validate_source(config: Config, table: pd.DataFrame) -> list[Check]:
    checks = validate(table, suites.source_suite(config))
    checks += validate(suites.role_counts(config, table), suites.role_suite(config))
    if config.expectations:
        checks += validate(table, suites.user_suite(config.expectations))
    return checks


def validate_output(
    config: Config, definition: str, snapshot: Snapshot, train: pd.DataFrame, table: pd.DataFrame
) -> list[Check]:
    n_rows = snapshot.rows_to_make(config)
    return validate(table, suites.output_suite(definition, snapshot, train, n_rows))


def validate(table: pd.DataFrame, suite: gx.ExpectationSuite) -> list[Check]:
    with _LOCK:
        context = gx.get_context(mode="ephemeral")
        context.variables.progress_bars = ProgressBarsConfig(globally=False)
        asset = context.data_sources.add_pandas("tables").add_dataframe_asset("table")
        batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": table})
        outcome = batch.validate(
            suite, result_format={"result_format": "BASIC", "partial_unexpected_count": 0}
        )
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
