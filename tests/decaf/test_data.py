"""One sequence of steps serves `Decaf.fit` and the pipeline."""

import numpy as np
import pandas as pd
import pytest

from fairrelease.decaf import Decaf, PrivacyWarning
from fairrelease.decaf.data import ExactSource, Table
from fairrelease.decaf.discovery import discover_graph
from fairrelease.decaf.schema.roles import TableSpec
from fairrelease.decaf.schema.rows import RealRows

ROLES = {"target": "approved", "protected": ["sex"]}


@pytest.fixture(scope="module")
def frame(loans):
    rows = loans[["sex", "income", "amount", "approved"]][:600]
    return rows.assign(left=(rows.income - rows.amount).round(2))


def test_the_steps_give_the_model_that_fit_gives_even_through_storage(frame):
    rules = ["together(sex, approved)"]
    table = ExactSource.of(frame, TableSpec(**ROLES, rules=rules)).prepare()
    restored = Table.restore(table.describe(), table.rows)
    stepwise = Decaf(objective="likelihood").train(restored, discover_graph(restored))
    assert table.relations
    whole = Decaf(objective="likelihood").fit(frame, **ROLES, rules=rules)
    assert stepwise.to_files() == whole.to_files()


def test_a_table_keeps_no_private_numbers_unless_they_are_declared_public():
    random = np.random.default_rng(0)
    incomes = random.lognormal(10, 0.5, 100).round(2).repeat(6)
    frame = pd.DataFrame({"income": incomes, "age": random.integers(20, 60, 600)})
    table = ExactSource(RealRows.of(frame), TableSpec()).prepare()
    assert table.rows.table.income.isin(incomes).mean() < 0.01
    assert sum(str(income).encode() in table.describe() for income in incomes[::6]) <= 1
    public = ExactSource(RealRows.of(frame), TableSpec(public=["income"])).prepare()
    assert public.rows.table.income.isin(incomes).all()


def test_a_warning_points_at_the_caller_s_line(frame):
    emails = [f"p{number}@x.test" for number in range(50)]
    with pytest.warns(PrivacyWarning) as caught:
        Decaf(objective="likelihood").fit(frame[["sex"]][:50].assign(email=emails))
    assert {warning.filename for warning in caught} == {__file__}


def test_one_household_s_income_is_replaced_though_it_looks_like_a_sentinel():
    random = np.random.default_rng(0)
    incomes = np.append(random.lognormal(11.5, 0.6, 300).astype(int), [111_111, -999]).repeat(6)
    frame = pd.DataFrame({"income": incomes, "age": random.integers(20, 60, len(incomes))})
    concealed = ExactSource(RealRows.of(frame), TableSpec()).prepare().rows.table.income
    assert ((concealed == 111_111).sum(), (concealed == -999).sum() >= 6) == (0, True)


def test_a_group_s_weight_changes_its_share_and_not_the_evidence_about_it(loans):
    rows = loans[["sex", "sector", "approved"]][:1_000]
    weights = np.where(rows.sex == "female", 1, 50) * np.where(rows.approved == "yes", 2, 1.0)
    table = ExactSource.of(rows, TableSpec("approved", ["sex"]), weights=weights).prepare()
    by_group = pd.Series(table.evidence.weights).groupby([rows.sex, rows.approved])
    assert table.evidence.weights[rows.sex == "female"].mean() == pytest.approx(1)
    assert by_group.mean().unstack().eval("yes / no").tolist() == pytest.approx([2, 2])
