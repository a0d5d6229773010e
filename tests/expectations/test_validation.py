import json
import logging
from logging.handlers import BufferingHandler

import pandas as pd
import pytest

from fairrelease import InputError
from fairrelease.core.audit.results import failed_checks
from fairrelease.core.sources.snapshot import take_snapshot
from fairrelease.core.workspace import Workspace
from fairrelease.expectations.validation import validate_output, validate_source


def test_the_source_needs_rows_in_both_outcomes_and_two_groups(make_config, loans):
    config = make_config()
    assert failed_checks(validate_source(config, loans)) == []
    for table, need in [
        (loans[:99], "at least 100 rows"),
        (loans.assign(approved="yes"), "rows in each outcome for column 'approved'"),
        (loans.assign(sex=["f"] * 19 + ["m"] * 7_981), "rows in two groups for column 'sex'"),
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
        owner=pd.array([None, True] * 10, dtype="boolean"),
        grade=pd.Categorical(["a", "b"] * 10),
        ratio=pd.Series(range(20), dtype="float32") / 7,
        nothing=None,
    )
    source.to_parquet(tmp_path / "typed.parquet")
    config = make_config(source="typed.parquet", columns={"age": {"type": "categorical"}})
    workspace = Workspace.of(config)
    snapshot = take_snapshot(config, workspace)
    train = workspace.get_table(snapshot.table)
    return lambda change: failed_checks(
        validate_output(config, "dp", snapshot, train, change(train))
    )


def test_a_faithful_output_passes(problems_of):
    assert problems_of(lambda table: table) == []


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda t: t[1:], "row count"),
        (lambda t: t.iloc[:, ::-1], "ordered list"),
        (lambda t: t.assign(income=t.income * 2), "between for column 'income'"),
        (lambda t: t.assign(sector="mining"), "in set for column 'sector'"),
        (lambda t: t.assign(amount=t.amount.shift()), "not be null for column 'amount'"),
        (lambda t: t.astype({"income": float}), "of type for column 'income'"),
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
