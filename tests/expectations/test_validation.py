import json
import logging
import weakref
from logging.handlers import BufferingHandler

import pandas as pd
import pyarrow as pa
import pytest

from fairrelease import InputError
from fairrelease.auditing.results import failed_checks
from fairrelease.decaf.data import ExactSource
from fairrelease.decaf.schema.roles import TableSpec
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.expectations.suites import output_suite
from fairrelease.expectations.validation import (
    Inspection,
    validate,
    validate_counts,
    validate_suite,
)
from fairrelease.ingest.counts import SourceCounter
from fairrelease.ingest.snapshot import take_snapshot
from fairrelease.pipeline.run import Run


def validate_source(config, table):
    census = SourceCounter(config, [])
    for part in table[:50], table[50:]:
        census.usable(part)
    own = validate_suite(config, list(table), len(table), table.__getitem__)
    return validate_counts(config, census.counts()) + own


def test_the_source_needs_rows_in_both_outcomes_and_two_groups(make_config, loans):
    config = make_config()
    assert failed_checks(validate_source(config, loans)) == []
    for table, need in [
        (loans[:99], "at least 100 rows, not 99"),
        (loans.assign(approved="yes"), "rows, not 0, in each outcome for column 'approved'"),
        (
            loans.assign(sex=["f"] * 19 + ["m"] * 7_981),
            "rows, not 19, in two groups for column 'sex'",
        ),
    ]:
        (problem,) = failed_checks(validate_source(config, table))
        assert need in problem


@pytest.fixture
def with_suite(make_config, tmp_path):
    def with_suite(*expectations):
        (tmp_path / "suite.json").write_text(json.dumps({"expectations": expectations}))
        return make_config(expectations="suite.json")

    return with_suite


def test_the_user_s_suite_blocks_unless_it_only_warns_and_leaks_no_cell(with_suite, loans):
    known = {"column": "sector", "value_set": ["care", "retail", "trades", "technology"]}
    expectation = {"type": "expect_column_values_to_be_in_set", "kwargs": known}
    table = loans.assign(sector=["CANARY", *loans.sector[1:]])
    checks = validate_source(with_suite(expectation), table)
    assert failed_checks(checks) == [
        "suite.json: expected column values to be in set for column 'sector' (1 rows break this)"
    ]
    assert "CANARY" not in repr(checks)
    assert not failed_checks(
        validate_source(with_suite(expectation | {"severity": "warning"}), table)
    )


def test_the_user_s_suite_sees_every_column_s_name_and_the_columns_of_a_condition(
    with_suite, loans
):
    names = {"type": "expect_table_columns_to_match_set", "kwargs": {"column_set": list(loans)}}
    only_men = {"row_condition": 'sex == "male"', "condition_parser": "pandas"}
    kwargs = {"column": "approved", "value_set": ["yes"], **only_men}
    config = with_suite(names, {"type": "expect_column_values_to_be_in_set", "kwargs": kwargs})
    (problem,) = failed_checks(validate_source(config, loans))
    refused = (loans.sex == "male") & (loans.approved == "no")
    assert f"({refused.sum():,} rows" in problem


@pytest.mark.parametrize("order", [1, -1])
def test_two_expectations_of_one_type_on_one_column_are_both_kept(with_suite, loans, order):
    kind = {"type": "expect_column_values_to_be_between"}
    strict = kind | {"kwargs": {"column": "age", "min_value": 30}}
    lax = kind | {"kwargs": {"column": "age", "min_value": 0}, "severity": "warning"}
    checks = validate_source(with_suite(*[strict, lax][::order]), loans)
    assert sorted(check.passed for check in checks if check.suite == "suite.json") == [False, True]
    assert len(failed_checks(checks)) == 1


def test_the_user_s_suite_sees_the_rows_that_are_left_out(
    with_suite, write_tiny_config, release, cli, tmp_path
):
    with_suite({"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "approved"}})
    config = write_tiny_config(expectations="suite.json")
    with (tmp_path / "tiny.csv").open("a") as file:
        file.write("male,700,school,\n")
    assert "'approved' (1 rows break this)" in release(config).message
    assert cli("check", config)[0] == 3


NOON = pd.Series(pd.to_datetime(["2024-01-01 12:00", "2024-06-30 23:30", None]))
TIMES = pd.DataFrame(
    {
        "stamp": NOON,
        "zoned": NOON.dt.tz_localize("America/New_York"),
        "date": NOON.dt.normalize().astype("date32[pyarrow]"),
    }
)


def between(column, low, high, kind="values"):
    kwargs = {"column": column, "min_value": low, "max_value": high}
    return {"type": f"expect_column_{kind}_to_be_between", "kwargs": kwargs}


def checks_of_times(config):
    return validate_suite(config, list(TIMES), len(TIMES), TIMES.__getitem__)


@pytest.mark.parametrize("column", ["stamp", "zoned", "date"])
def test_dates_and_timestamps_may_bound_each_other(with_suite, column):
    days = {"column": column, "value_set": ["2024-01-01", "2024-06-30"]}
    pair = {"column_A": "date", "column_B": column, "or_equal": True}
    obeyed = [
        between(column, "2024-01-01", "2024-06-30"),
        between(column, "2024-01-01T09:00:00", "2024-06-30T23:59:59"),
        between(column, "2023-12-31T00:00:00Z", None),
        between(column, "2024-06-30", "2024-06-30", "max"),
        {"type": "expect_column_values_to_be_in_set", "kwargs": days},
        {"type": "expect_column_pair_values_a_to_be_greater_than_b", "kwargs": pair},
    ]
    broken = [between(column, None, "2024-06-29"), between(column, "2024-01-02T00:00:00", None)]
    checks = checks_of_times(with_suite(*obeyed, *broken))
    assert sum(check.passed for check in checks) == len(obeyed)
    assert [(c.column, c.unexpected_rows) for c in checks if not c.passed] == [(column, 1)] * 2


def test_an_expectation_that_cannot_be_worked_out_says_so(with_suite):
    config = with_suite(between("stamp", 5, None))
    (problem,) = failed_checks(checks_of_times(config))
    assert "'stamp' (no row was judged; check that" in problem


def test_an_empty_or_unknown_suite_is_refused(with_suite, loans):
    with pytest.raises(InputError, match="lists no `expectations`"):
        validate_source(with_suite(), loans)
    with pytest.raises(InputError, match=r"Expectation 1 of .* is not valid"):
        validate_source(with_suite({"type": "expect_miracles", "kwargs": {}}), loans)


@pytest.fixture
def problems_of(make_config, tmp_path, loans):
    """What the output suite says of a changed copy of a source with every kind of dtype."""
    source = loans[:20].assign(
        debts=pd.array([None, *range(19)], dtype="Int64"),
        owner=pd.array([None, True, False, True, False] * 4, dtype="boolean"),
        grade=pd.Categorical(["a", "b"] * 10),
        ratio=pd.Series(range(20), dtype="float32") / 7,
        nothing=None,
    )
    source.to_parquet(tmp_path / "typed.parquet")
    columns = {"age": {"type": "categorical"}}
    run = Run(make_config(source="typed.parquet", columns=columns, rules="debts != 2 or owner"))
    snapshot = take_snapshot(run.config, run.workspace)
    train = run.workspace.get_table(*snapshot.parts)
    prepared = ExactSource(
        RealRows.of(train), TableSpec(rules=run.config.rules, rare_below=1)
    ).prepare()
    faithful = snapshot.for_release(train, 0, run.workspace.get_arrow(snapshot.template).schema)

    def problems_of(change):
        table = change(faithful.to_pandas())
        part = pa.table(
            [_like(faithful, name, cells) for name, cells in table.items()], list(table)
        )
        schema = run.workspace.get_arrow(snapshot.template).schema
        inspection = Inspection(snapshot, schema, prepared.schema, prepared.rows.table, "dp")
        checks = inspection.of(lambda: [part[:9], part[9:]], snapshot.rows)
        return failed_checks(checks)

    return problems_of


def _like(faithful, name, cells):
    is_retyped = cells.dtype == float and name == "income"
    return pa.array(cells).cast(pa.float64() if is_retyped else faithful[name].type)


def test_a_faithful_output_passes(problems_of):
    assert problems_of(lambda table: table) == []


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda t: t[1:], "row count"),
        (lambda t: t.iloc[:, ::-1], "ordered list"),
        (lambda t: t.assign(income=t.income * 2), "between for column 'income'"),
        (lambda t: t.assign(income=t.income.mask(t.index == 15, -1)), "'income' (1 rows break"),
        (lambda t: t.assign(sector="mining"), "in set for column 'sector' (20 rows break this)"),
        (lambda t: t.assign(amount=t.amount.shift()), "not be null for column 'amount'"),
        (lambda t: t.astype({"income": float}), "type for column 'income'"),
        (lambda t: t.assign(debts=2), "rule debts != 2 or owner (8 rows break this)"),
    ],
)
def test_a_faulty_output_fails(problems_of, change, expected):
    (problem,) = problems_of(change)
    assert expected in problem


def test_great_expectations_logs_nothing(make_config, loans, capfd):
    heard = BufferingHandler(1_000)
    logging.getLogger().addHandler(heard)
    try:
        validate_source(make_config(), loans)
    finally:
        logging.getLogger().removeHandler(heard)
    assert [record.name for record in heard.buffer] == []
    assert capfd.readouterr().err == ""


@pytest.mark.slow
def test_large_parts_are_let_go_once_validated():
    suite, held = output_suite("dp", pd.DataFrame({"x": [0, 1]})), []
    for _ in range(3):
        part = pd.DataFrame({"x": [0, 1] * 500_000})
        held.append(weakref.ref(part))
        validate(part, suite)
    assert [reference() is None for reference in held] == [True, True, False]
