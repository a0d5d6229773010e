"""`fairrelease audit` and `fairrelease.audit`, on tables as other tools save them."""

import json
import subprocess
import sys

import pandas as pd
import pytest
from applicants import ROLES, applicants

import fairrelease
from fairrelease.config import load_config
from fairrelease.ingest.table import read_companion, read_source


def biased(n_rows, seed):
    return applicants(n_rows, seed, lambda table: 2 * table.skill + (table.sex == "m"))


REAL, UNSEEN, FAIR = biased(1_200, 0), biased(400, 1), applicants(1_500, 2)
WIDE = {"ftu": 0.1, "dp": 0.1}


@pytest.fixture
def audit(cli, write_config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    REAL.to_csv("real.csv", index=False)
    UNSEEN.to_parquet("unseen.parquet")

    def audit(table, *options):
        table.to_csv("made.csv", index=False)
        config = write_config(source="real.csv", gates=WIDE)
        return cli("audit", config, "made.csv", "--definition", "dp", *options)

    return audit


def test_a_fair_table_passes_and_gets_a_report_and_nothing_else_is_written(audit, tmp_path):
    code, output, _ = audit(FAIR, "--held-out", "unseen.parquet", "--report", "audit.html")
    assert (code, "AUROC" in output, "dp: passed" in output) == (0, True, True)
    assert "<title>loans: passed" in (tmp_path / "audit.html").read_text()
    assert not {"releases", ".fairrelease"} & {path.name for path in tmp_path.iterdir()}


def test_a_block_is_json_too(audit):
    code, output, errors = audit(biased(1_500, 2), "--held-out", "unseen.parquet", "--json")
    found = json.loads(output)
    assert (code, found["status"], errors.startswith("Blocked: dp: FTU gap")) == (
        3,
        "blocked",
        True,
    )
    gates = {gate["gate"]: gate["verdict"] for gate in found["datasets"]["dp"]["gates"]}
    assert (gates["dp"], gates["utility"]) == ("failed", "passed")
    assert found["advised_config"] is None  # no config of ours makes that table
    assert [step[:16] for step in found["next_steps"]] == ["Debias the table"]


def test_bad_input_is_json_too(audit):
    code, output, _ = audit(FAIR.drop(columns="skill"), "--json")
    assert (code, json.loads(output)["status"]) == (2, "bad input")
    assert "lacks the source's column 'skill'" in output


def test_without_held_out_rows_it_says_what_cannot_be_given(audit):
    code, output, _ = audit(FAIR)
    assert code == 0
    assert "Cannot be given: Utility, membership, singling out and inference" in output


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        (REAL, "rows equal to a training row"),
        (REAL.assign(skill=REAL.skill + 1e-7), "very near"),
        (FAIR.assign(approved="no"), "utility"),
    ],
)
def test_without_held_out_rows_a_copy_or_a_useless_table_is_still_blocked(table, problem):
    result = fairrelease.audit(ROLES, table, "none", source=REAL)
    assert (result.passed, result.verdict) == (False, "blocked")
    assert any(problem in text for text in result.problems)


def test_held_out_rows_that_are_in_the_source_are_refused():
    with pytest.raises(fairrelease.InputError, match="people who are in the source too"):
        fairrelease.audit(ROLES, REAL, "none", REAL[:400], source=REAL)


def test_a_real_identifier_in_the_table_blocks():
    real = REAL.assign(email=[f"p{n}@x.test" for n in REAL.index])
    table = biased(1_200, 2).assign(email=["p7@x.test", *(f"q{n}@x.test" for n in range(1_199))])
    (problem,) = fairrelease.audit(ROLES, table, "none", source=real).problems
    assert "no real person's value for column 'email' (1 rows" in problem


@pytest.mark.parametrize(("first", "passes"), [(10_000, False), (1_000_000, True)])
def test_so_does_the_number_of_a_loan_that_has_no_outcome_yet(first, passes):
    real = REAL.assign(loan_id=REAL.index + 9_000, approved=REAL.approved[:1_000])
    table = biased(1_200, 2).assign(loan_id=range(first, first + 1_200))
    result = fairrelease.audit(ROLES, table, "none", source=real)
    assert (result.passed, "column 'loan_id' (200 rows" in str(result.problems)) == (
        passes,
        not passes,
    )


def test_a_group_that_the_table_has_lost_blocks():
    real = REAL.assign(sex=REAL.sex.mask(REAL.index < 40, "x"))
    result = fairrelease.audit(ROLES, biased(1_200, 2), "none", source=real)
    assert "hardly any are of 'x'" in result.problems[0]
    assert any(text.startswith("Cannot be given") for text in result.reservations)


def test_an_infinite_value_is_refused():
    with pytest.raises(fairrelease.InputError, match="infinite value in 'skill'"):
        fairrelease.audit(ROLES, FAIR.assign(skill=float("inf")), "dp", source=REAL)


@pytest.fixture
def read_like(write_config, tmp_path):
    """The source has no header, a code, a date in its own format, and a `map`."""
    rows = [f"{'fM'[n % 2]};{n % 3};0{n % 9 + 1}.02.2020;{n % 5 == 0}" for n in range(200)]
    (tmp_path / "odd.csv").write_text("\n".join(rows))
    columns = {
        "sex": {"map": {"M": "m"}},
        "code": {"type": "categorical"},
        "day": {"format": "%d.%m.%Y"},
    }
    source = {"uri": "odd.csv", "names": ["sex", "code", "day", "approved"]}
    config = load_config(write_config(source=source, columns=columns, favourable="true"))

    def read_like(text):
        (tmp_path / "made.csv").write_text(text)
        return read_companion(config, read_source(config), tmp_path / "made.csv", "The table")

    return read_like


@pytest.mark.parametrize(
    "text",
    [
        "f;1;03.02.2020;True\nM;2;04.02.2020;False",
        "sex,code,day,approved\nf,1,2020-02-03,True\nm,2,2020-02-04,False",
        ",sex,code,day,approved\n0,f,1,2020-02-03,True\n1,m,2,2020-02-04,False",
        "Approved\tSEX\tcode\tday\n1\tF\t1.0\t2020-02-03\n0\tm \t2.0\t2020-02-04",
    ],
)
def test_a_table_is_read_alike_however_it_is_saved(read_like, text):
    rows = read_like(text)[["sex", "code", "day", "approved"]].astype("str")
    assert rows.to_numpy().tolist() == [
        ["f", "1", "2020-02-03", "True"],
        ["m", "2", "2020-02-04", "False"],
    ]


@pytest.mark.parametrize(
    ("row", "column"), [("woman,1,2020-02-03,True", "sex"), ("f,1,soon,True", "day")]
)
def test_values_that_the_source_cannot_have_meant_are_refused(read_like, row, column):
    with pytest.raises(fairrelease.InputError, match=f"has values in column '{column}'"):
        read_like(f"sex,code,day,approved\n{row}\n{row}")


def test_a_column_of_mixed_objects_is_refused():
    mixed = REAL.assign(skill=pd.Series([1, "a"] * 600, dtype=object))
    with pytest.raises(fairrelease.InputError, match="'skill' of the DataFrame mixes"):
        fairrelease.audit(ROLES, FAIR, "dp", source=mixed)


@pytest.mark.slow
def test_it_needs_no_prefect_and_no_torch():
    code = "import sys, fairrelease.cli.run; print({'prefect', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
