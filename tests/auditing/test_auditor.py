import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from applicants import applicants, auditor_of, failed

from fairrelease.auditing.diagnostics import with_fewer_columns
from fairrelease.auditing.downstream import Downstream
from fairrelease.auditing.evaluation import EvaluationSet
from fairrelease.auditing.findings import Finding, GroupRate
from fairrelease.auditing.gate import Gate
from fairrelease.auditing.gates.utility import Utility
from fairrelease.decaf.metrics.disclosure import Nearness
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.decaf.simulation import lending
from fairrelease.reports.statements import headline


@pytest.fixture(scope="module")
def audit(loans):
    auditor = auditor_of(loans[:3_750], explanatory=["education"])
    return lambda definition, table: auditor.audit(definition, table).audit


@pytest.fixture(scope="module")
def fresh():
    return lending(3_000, seed=5)


def test_each_definition_is_held_to_its_own_gates_and_shown_all(audit, fresh):
    parity, undebiased = audit("dp", fresh), audit("none", fresh)
    assert failed(parity) == {"FTU", "DP"}
    assert [each.gate("utility").threshold for each in (parity, undebiased)] == [0.5, 0.8]
    assert (failed(undebiased), str(headline(undebiased))) == (set(), "not debiased")
    assert {result.gate for result in undebiased.findings} == {
        "ftu",
        "dp",
        "cf",
        "ratio",
        "utility",
        "fidelity",
        "privacy",
    }
    dp = undebiased.gate("dp")
    assert (dp.verdict, dp.real_passes) == ("not gated", False)
    assert dp.figure.value == pytest.approx(dp.real.value, abs=0.08)
    assert not any(effect.is_reversed for effect in undebiased.effects)


def test_of_a_wide_table_the_columns_that_matter_are_left_out(loans, make_config):
    random = np.random.default_rng(0)
    wide = loans[:1_500].assign(**{f"x{n}": random.integers(0, 3, 1_500) for n in range(40)})
    wide = wide[wide.columns[::-1]]
    groups = [GroupRate(partition="sex", group=name, judged=True) for name in loans.sex.unique()]
    gate = Finding(gate="dp", figure=None, threshold=0.05, measure="", groups=groups)
    left_out = with_fewer_columns(gate, EvaluationSet(make_config(), RealRows.of(wide)), wide)
    assert len(left_out.without) == 24
    assert {"sex", "income"} <= set(left_out.without)
    assert left_out.without["sex"] < left_out.with_all


def test_a_constant_target_is_fair_but_blocked_and_flagged(audit, fresh):
    result = audit("dp", fresh.assign(approved="no"))
    assert failed(result) == {"utility"}
    assert len(result.flags) == 3


def test_a_weak_signal_is_told_from_none_and_from_shuffled_labels():
    def weak(seed, strength=0.35):
        return applicants(2_000, seed, lambda table: strength * table.skill - 1.5)

    def utility(auditor, table):
        return auditor.audit("dp", table, [Utility()]).audit.gate("utility")

    auditor = auditor_of(weak(0))
    assert utility(auditor, weak(1)).verdict == "passed"
    assert utility(auditor, weak(1, -0.1)).verdict == "failed"
    assert "no better than guessing" in utility(auditor_of(weak(0, 0)), weak(1, 0)).problem


def test_copied_rows_are_blocked_even_with_new_labels(audit, fresh, loans):
    copied = pd.concat([loans[:300].assign(approved="no"), fresh[300:]], ignore_index=True)
    assert failed(audit("ftu", copied)) == {
        "FTU",
        "copies",
        "nearness",
        "singling out",
        "inference",
    }


def test_a_generator_that_memorises_is_blocked_though_it_blurs_its_copies(audit, loans):
    noise = np.random.default_rng(0).integers(1, 300, 3_000)
    blurred = loans[:3_000].assign(income=loans.income[:3_000] + noise)
    assert failed(audit("none", blurred)) == {"nearness", "membership", "singling out", "inference"}


def test_a_distorted_column_is_blocked_and_named(audit, fresh):
    assert "worst column, age" in audit("none", fresh.assign(age=fresh.age + 8)).problems[0]


def shuffled(table, *names):
    random = np.random.default_rng(0)
    return table.assign(**{name: random.permutation(table[name]) for name in names})


def test_shuffled_columns_are_blocked(audit, fresh):
    assert "worst pair" in failed(audit("dp", shuffled(fresh, *fresh)))


def test_one_lost_or_invented_link_among_many_columns_is_blocked_and_named():
    noise = {f"x{n}": lambda random, t: random.integers(0, 5, len(t)) for n in range(8)}
    echo = {"echo": lambda random, t: (t.x0 + random.normal(0, 2, len(t))).round()}
    real, table = (applicants(2_500, seed, **noise, **echo) for seed in (0, 1))
    auditor = auditor_of(real)
    assert not failed(auditor.audit("none", table).audit)
    lost = auditor.audit("none", shuffled(table, "echo"))
    assert (failed(lost.audit), "lost from the link between x0 and echo" in lost.problems[0]) == (
        {"worst pair"},
        True,
    )
    (problem,) = auditor.audit("none", table.assign(x2=table.x1)).problems
    assert "invented in the link between x1 and x2" in problem


def test_a_title_is_swapped_with_the_sex_that_it_matches(make_config, loans):
    real = loans[:200].assign(title=loans.sex.map({"female": "Ms", "male": "Mr"}))
    evaluation = EvaluationSet(make_config(), RealRows.of(real))
    swapped = evaluation.as_members(evaluation.partitions[0], "female", evaluation.rows[:200])
    assert set(swapped.sex + " " + swapped.title) == {"female Ms"}


def test_the_real_side_is_built_once_for_any_number_of_tables(loans, fresh, monkeypatch):
    auditor, built = auditor_of(loans[:1_500]), []
    for kind in [Downstream, Nearness]:

        def counting(self, rows, *arguments, build=kind.__init__, **options):
            built.append((type(self).__name__, len(rows)))
            build(self, rows, *arguments, **options)

        monkeypatch.setattr(kind, "__init__", counting)
    for n_rows in [700, 800]:
        auditor.audit("dp", fresh[:n_rows])
    assert Counter(built) == {
        ("Downstream", 700): 2,  # with and without the protected column
        ("Downstream", 800): 2,  # with and without the protected column
        ("Downstream", 1_200): 1,
        ("Nearness", 1_200): 1,
    }


class MeanAge(Gate):
    name, meaning = "age", "How much older the rows are than real people."

    def judge(self, trial, answers):
        older = trial.table.age.mean() - trial.real.rows.train.table.age.mean()
        figure = Estimate.normal(older, 0.3)
        return [self.finding(Finding, figure=figure, threshold=2, measure="years").judged()]

    def remedies(self, finding, trial):
        return ["Make them younger."]


def test_a_gate_that_is_one_class_blocks_and_is_laid_out_everywhere(loans, fresh):
    auditor = auditor_of(loans[:1_500])
    assert auditor.audit("none", fresh, [MeanAge()]).passed
    result = auditor.audit("none", fresh.assign(age=fresh.age + 5), [MeanAge()])
    assert re.fullmatch(r"none: age [\d.]+ is over the threshold 2 \(years\)", *result.problems)
    assert result.to_dict()["next_steps"] == ["Make them younger."]
    assert MeanAge.meaning in result.to_html()
    assert "failed" in result._repr_html_()
