"""Run the suites on the source and on each dataset, keeping no part of a result that has a cell."""

import gc
import logging
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import great_expectations as gx
import numpy as np
import pandas as pd
import pyarrow as pa
from great_expectations.data_context.types.base import ProgressBarsConfig

from fairrelease.auditing.results import Check
from fairrelease.config import Config
from fairrelease.config.loader import mentioned_columns, read_suite_file
from fairrelease.decaf.schema.columns import is_number
from fairrelease.decaf.schema.constraints import Constraint
from fairrelease.decaf.schema.scales import primitive_table
from fairrelease.decaf.schema.schema import Schema
from fairrelease.expectations import suites
from fairrelease.expectations.suites import identifier_suite, output_suite
from fairrelease.expectations.times import Times
from fairrelease.ingest.counts import SourceCounts
from fairrelease.ingest.snapshot import TableSnapshot
from fairrelease.tables import rows_within, to_frame

# Its errors quote cells, and some of its loggers set their own level.
logging.getLogger("great_expectations").propagate = False
logging.getLogger("great_expectations").handlers = [logging.NullHandler()]

_LOCK = threading.Lock()  # the current context is a global, and shared it gives wrong verdicts
_MANY_CELLS = 1_000_000
_NO_RESULT = "no row was judged; check that the column exists, and that the values suit its type"

_SAMPLE_CELLS, _SAMPLE_ROWS = 12_000_000, 200_000


def validate_counts(config: Config, counts: SourceCounts) -> list[Check]:
    """Check that a source has enough rows, in all and in each outcome and group."""
    return [check for pair in suites.count_suites(config, counts) for check in validate(*pair)]


def validate_suite(
    config: Config, names: list[str], n_rows: int, load: Callable[[list[str]], pd.DataFrame]
) -> list[Check]:
    """Run the user's suite on every row that was read, loading only the columns it mentions."""
    if not config.expectations:
        return []
    path, batches = config.expectations, dict[tuple[str, ...], list[tuple[int, Any]]]()
    for number, fields in enumerate(read_suite_file(path), start=1):
        suites.user_expectation(fields, number, path)  # so that a faulty one is refused at once
        batches.setdefault(tuple(mentioned_columns(fields, names)), []).append((number, fields))

    checks, unread = [], pd.Series(np.broadcast_to(False, n_rows), copy=False)
    for mentioned, entries in batches.items():
        loaded = load(list(mentioned)) if mentioned else {}
        times = Times({column: loaded.get(column, unread) for column in names})
        # As a list, since adding to a suite keeps only the last of one type on one column.
        asked = [suites.user_expectation(times.as_numbers(f), n, path) for n, f in entries]
        suite = gx.ExpectationSuite(name=Path(path).name, expectations=asked)
        found = validate(pd.DataFrame(times.columns, copy=False), suite)
        checks += [check.replace(column=times.real_name(check.column)) for check in found]
    return checks


def validate(table: pd.DataFrame, suite: gx.ExpectationSuite) -> list[Check]:
    """Run a suite on a table, and return a check for each of its expectations."""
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
            remedy=None if result.success or result.result else _NO_RESULT,
        )
        for result in outcome.results
        if (asked := result.expectation_config)
    ]


def sampled_rows(n_columns: int) -> int:
    """The most rows of a dataset that an audit trains on."""
    return rows_within(_SAMPLE_CELLS, n_columns, _SAMPLE_ROWS)


class Inspection:
    """Checks one table's files against the source's schema, its rules and the training rows."""

    def __init__(
        self,
        snapshot: TableSnapshot,
        schema: pa.Schema,
        fitted: Schema,
        train: pd.DataFrame,
        suite: str,
    ) -> None:
        self._snapshot, self._name, self._schema, self._fitted = snapshot, suite, schema, fitted
        identifiers = list(snapshot.published(snapshot.identifiers))
        self._identifiers = [name for name in identifiers if name not in snapshot.steady]
        self._unique = identifier_suite(suite, self._identifiers)
        modelled = train.columns.difference([*identifiers, *snapshot.withheld], sort=False)
        self._suite = output_suite(suite, primitive_table(train[modelled]))

    def of(self, parts: Callable[[], Iterable[pa.Table]], n_rows: int | None = None) -> list[Check]:
        """The checks over all parts, which should have `n_rows` in all, if that is given.

        Great Expectations is slow for each call, so it runs once, on every column's extremes. Only
        if those fail are the parts read again, to count the rows that do.
        """
        checks, extremes, found, n_read = list[Check](), [], list[Check](), 0
        for part in parts():
            table = to_frame(part)
            rows = self._primitive(table)
            checks += [*self._shape(part.schema), *self._ties(rows)]
            if self._identifiers:
                checks += validate(table[self._identifiers], self._unique)
            extremes += [_extremes(_with_floats(rows))] if rows.size else []
            n_read += len(rows)
        if extremes and self._suite.expectations:
            found = validate(_extremes(pd.concat(extremes)), self._suite)
        if not all(check.passed for check in found):
            tables = (_with_floats(self._primitive(to_frame(part))) for part in parts())
            found = [check for table in tables for check in validate(table, self._suite)]
        total = [self._check(f"a row count of {n_rows:,}", n_read == n_rows)] if n_rows else []
        return [*total, *merged(checks + found)]

    def _primitive(self, table: pd.DataFrame) -> pd.DataFrame:
        return primitive_table(self._snapshot.for_audit(table))

    def _shape(self, schema: pa.Schema) -> list[Check]:
        is_ordered = schema.names == self._schema.names
        checks = [self._check("the source's ordered list of columns", is_ordered)]
        for field in self._schema:
            is_same = schema.field(field.name).type == field.type
            checks.append(self._check("the source's type", is_same, field.name))
        return checks

    def _ties(self, rows: pd.DataFrame) -> list[Check]:
        """Check the rules and the matching columns, unless one of their columns is withheld."""
        scales = self._fitted.scales
        ties: dict[str, Constraint] = {f"the rule {rule.text}": rule for rule in self._fitted.rules}
        for linked in self._fitted.equivalences:
            ties[f"{' and '.join(map(repr, linked.columns))} to match"] = linked
        obeyed = {
            what: ~tie.broken(rows, scales)
            for what, tie in ties.items()
            if {*tie.columns} <= {*rows}
        }
        return [
            self._check(what, bool(holds.all())).replace(unexpected_rows=int((~holds).sum()))
            for what, holds in obeyed.items()
        ]

    def _check(self, expectation: str, passed: bool, column: str | None = None) -> Check:
        return Check(suite=self._name, expectation=expectation, column=column, passed=passed)


def _with_floats(rows: pd.DataFrame) -> pd.DataFrame:
    """The suite's bounds are floats, which an integer past 2^53 meets only as one too."""
    floats = {name: column.astype(float) for name, column in rows.items() if is_number(column)}
    return pd.DataFrame({**rows, **floats}, copy=False)


def _extremes(table: pd.DataFrame) -> pd.DataFrame:
    """A short table with each column's categories, or its lowest and highest, and any null."""
    kept = {
        name: pd.Series([column.min(), column.max(), *column[column.isna()][:1]])
        if column.dtype == float
        else column.drop_duplicates()
        for name, column in table.items()
    }
    places = np.arange(max(map(len, kept.values())))  # shorter columns repeat their values
    return pd.DataFrame({name: few.array.take(places % len(few)) for name, few in kept.items()})


def merged(checks: Iterable[Check]) -> list[Check]:
    """One check for each expectation and column, from those of several parts."""
    found: dict[tuple[str, str, str | None], Check] = {}
    for check in checks:
        key = check.suite, check.expectation, check.column
        if earlier := found.get(key):
            counts = [c.unexpected_rows for c in (earlier, check) if c.unexpected_rows is not None]
            passed = earlier.passed and check.passed
            check = check.replace(passed=passed, unexpected_rows=sum(counts) if counts else None)
        found[key] = check
    return list(found.values())
