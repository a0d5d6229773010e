"""What the source, and each generated table, must look like."""

from typing import Any

import great_expectations as gx
import great_expectations.expectations as gxe
import pandas as pd
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

from fairrelease.config import Config
from fairrelease.config.settings import MIN_ROWS
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.schema.columns import is_number
from fairrelease.ingest.counts import SourceCounts

MIN_CLASS_ROWS = 20  # for each outcome, and for two groups of each protected column


def count_suites(
    config: Config, counts: SourceCounts
) -> list[tuple[pd.DataFrame, gx.ExpectationSuite]]:
    """Suites about a source's counts, each with the table of one row that it is to be run on."""

    def at_least(least: int, found: int, what: str = "") -> dict[str, Any]:
        shortfall = f", not {found}," if found < least else ""
        return {
            "min_value": least,
            "description": f"at least {least} rows{shortfall}{what}".rstrip(","),
        }

    classes = {config.target: " in each outcome"}
    classes |= dict.fromkeys(config.protected, " in two groups")
    size = gxe.ExpectTableRowCountToBeBetween(**at_least(MIN_ROWS, counts.rows))
    no_gaps: dict[str, Any] = {"max_value": 0, "description": "no missing entity key"}
    keys = [gxe.ExpectColumnMaxToBeBetween(column=name, **no_gaps) for name in config.entity_key]
    roles = [
        gxe.ExpectColumnMinToBeBetween(
            column=name, **at_least(MIN_CLASS_ROWS, counts.second_largest[name], what)
        )
        for name, what in classes.items()
    ]
    pairs: list[tuple[pd.DataFrame, list[Any]]] = [
        (pd.DataFrame(index=range(counts.rows)), [size]),
        (pd.DataFrame([counts.missing]), keys),
        (pd.DataFrame([counts.second_largest]), roles),
    ]
    return [(t, gx.ExpectationSuite(name="source", expectations=e)) for t, e in pairs if e]


def user_expectation(fields: dict[str, Any], number: int, path: str) -> Any:
    """The expectation that an entry of the user's suite file describes."""
    try:
        # An id belongs to the context that the suite was saved from.
        given = {key: value for key, value in fields.items() if key != "id"}
        return ExpectationConfiguration(**given).to_domain_obj()
    except Exception:  # Great Expectations raises many kinds, with no common base
        raise InputError(
            f"Expectation {number} of {path} is not valid; check its `type` and `kwargs`."
        ) from None


def identifier_suite(definition: str, identifiers: list[str]) -> gx.ExpectationSuite:
    """The suite that expects each made-up identifier to be unique."""
    unique: list[Any] = [gxe.ExpectColumnValuesToBeUnique(column=name) for name in identifiers]
    return gx.ExpectationSuite(name=definition, expectations=unique)


def output_suite(definition: str, train: pd.DataFrame) -> gx.ExpectationSuite:
    """The suite that expects no category, range or null that these primitive rows lack."""
    expectations: list[Any] = []
    for name in train:
        values = train[name].dropna()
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
