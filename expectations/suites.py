"""What the source, and each generated table, must look like."""

from pathlib import Path
from typing import Any

import great_expectations as gx
import great_expectations.expectations as gxe
import pandas as pd
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

from fairrelease.core.config import Config
from fairrelease.core.errors import InputError
from fairrelease.core.sources.snapshot import Snapshot
from fairrelease.core.sources.suite_file import read_suite_file
from fairrelease.decaf.encoding import is_number
from fairrelease.decaf.roles import is_favourable, partitions

MIN_ROWS = 100
MIN_CLASS_ROWS = 20  # for each outcome, and for two groups of each protected column


def source_suite(config: Config) -> gx.ExpectationSuite:
    roles = [config.target, *config.protected, *config.explanatory]
    return gx.ExpectationSuite(
        name="source",
        expectations=[
            gxe.ExpectTableRowCountToBeBetween(
                min_value=MIN_ROWS, description=f"at least {MIN_ROWS} rows"
            ),
            *(gxe.ExpectColumnToExist(column=name) for name in roles),
            *(gxe.ExpectColumnValuesToNotBeNull(column=name) for name in config.entity_key),
        ],
    )


def role_counts(config: Config, table: pd.DataFrame) -> pd.DataFrame:
    """One row: for the target and each protected column, the size of its second largest class."""
    classes = {config.target: pd.Series(is_favourable(table[config.target], config.favourable))}
    classes |= partitions(table, config.protected, config.cuts)
    names = [config.target, *config.protected]
    return pd.DataFrame({name: [[*classes[name].value_counts(), 0, 0][1]] for name in names})


def role_suite(config: Config) -> gx.ExpectationSuite:
    """For `role_counts`."""
    classes = {config.target: "each outcome"} | dict.fromkeys(config.protected, "two groups")
    return gx.ExpectationSuite(
        name="source",
        expectations=[
            gxe.ExpectColumnMinToBeBetween(
                column=name,
                min_value=MIN_CLASS_ROWS,
                description=f"at least {MIN_CLASS_ROWS} rows in {what}",
            )
            for name, what in classes.items()
        ],
    )


def user_suite(path: str) -> gx.ExpectationSuite:
    listed = read_suite_file(path)
    suite = gx.ExpectationSuite(name=Path(path).name)
    for number, fields in enumerate(listed, start=1):
        try:
            fields.pop("id", None)  # it belongs to the context that the suite was saved from
            suite.add_expectation_configuration(ExpectationConfiguration(**fields))
        except Exception:  # Great Expectations raises many kinds, with no common base
            raise InputError(
                f"Expectation {number} of {path} is not valid; check its `type` and `kwargs`."
            ) from None
    return suite


def output_suite(
    definition: str, snapshot: Snapshot, train: pd.DataFrame, n_rows: int
) -> gx.ExpectationSuite:
    """The source's schema, and no value, range or null that the training rows lack."""
    expectations: list[Any] = [
        gxe.ExpectTableRowCountToEqual(value=n_rows),
        gxe.ExpectTableColumnsToMatchOrderedList(column_list=snapshot.published_columns),
    ]
    for name in snapshot.published_columns:
        if name not in train:
            expectations.append(gxe.ExpectColumnValuesToBeUnique(column=name))
            continue
        values = train[name].dropna()
        dtype = values.dtype.type.__name__
        expectations.append(gxe.ExpectColumnValuesToBeOfType(column=name, type_=dtype))
        if len(values) == len(train):
            expectations.append(gxe.ExpectColumnValuesToNotBeNull(column=name))
        if values.empty:
            expectations.append(gxe.ExpectColumnValuesToBeNull(column=name))
        elif is_number(values):
            low, high = values.agg(["min", "max"]).tolist()
            between = gxe.ExpectColumnValuesToBeBetween(column=name, min_value=low, max_value=high)
            expectations.append(between)
        else:
            known = values.unique().tolist()
            expectations.append(gxe.ExpectColumnValuesToBeInSet(column=name, value_set=known))
    return gx.ExpectationSuite(name=definition, expectations=expectations)
