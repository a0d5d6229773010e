"""The gates of error rates, subsets, directions and amounts, each with a planted fault."""

import numpy as np
import pytest
from applicants import applicants, auditor_of, failed
from fairlearn.metrics import equal_opportunity_difference, equalized_odds_difference

from fairrelease.auditing.downstream import Downstream
from fairrelease.auditing.gates.fairness import Gaps, measure_gap
from fairrelease.auditing.gates.monotone import Directions
from fairrelease.auditing.gates.utility import Regression
from fairrelease.auditing.real import ExactReference, ExactRows
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.reports.statements import statements

# The same for both sexes but for its level, which a model with both columns can undo.
PROXIES = {
    "height": lambda random, t: (random.normal(size=len(t)) + 2 * (t.sex == "m")).round(2),
    "reach": lambda random, t: (random.normal(size=len(t)) + 2 * (t.sex == "m")).round(2),
}


def said(audit):
    return {own.label: own.text for own in statements(audit)}


@pytest.mark.parametrize(
    ("gate", "oracle"),
    [("opportunity", equal_opportunity_difference), ("odds", equalized_odds_difference)],
)
def test_a_gap_in_error_rates_is_fairlearns(gate, oracle, make_config):
    real = applicants(3_000, 0, lambda t: 2 * t.skill + 1.5, **PROXIES)
    table = applicants(3_000, 1, lambda t: 2 * t.skill + 0.5 * t.height + 1, **PROXIES)
    rows = ExactRows(RealRows.of(real), RealRows.of(real), None)
    reference = ExactReference(make_config(), rows, len(real), {})
    downstream = Downstream(table, reference.evaluation)
    expected = max(
        oracle(real.approved == "yes", downstream.decisions(own) > 0.5, sensitive_features=real.sex)
        for own in downstream.deciders
    )
    assert measure_gap(reference, [downstream], gate).figure.value == pytest.approx(
        expected, abs=0.002
    )


def test_a_gap_among_those_who_lack_the_outcome_blocks_odds_alone():
    def people(seed, lift):
        def merit(table):
            return 8 * table.skill + lift * (table.skill < -0.5) * (table.height > 1)

        return applicants(5_000, seed, merit, height=PROXIES["height"])

    auditor, planted = auditor_of(people(0, 0)), people(1, 10)
    odds = auditor.audit("odds", planted, [Gaps()])
    assert "by sex (without the favourable outcome)" in odds.audit.gate("odds").problem
    assert "Where the odds gap is" in odds.to_html()
    assert not auditor.audit("odds", people(1, 0)).problems


def test_a_gap_in_opportunity_is_blocked():
    auditor = auditor_of(applicants(5_000, 0, **PROXIES))
    planted = applicants(5_000, 1, lambda t: 2 * t.skill + 0.6 * (t.height - 1), **PROXIES)
    assert "opportunity" in failed(auditor.audit("opportunity", planted, [Gaps()]).audit)
    assert not auditor.audit("opportunity", applicants(5_000, 1, **PROXIES)).problems


def test_parity_that_rests_on_a_column_fails_for_the_subset_without_it():
    auditor = auditor_of(applicants(5_000, 0, **PROXIES), subsets=[["skill", "height"]])
    offset = applicants(20_000, 1, lambda t: 2 * t.skill + t.height - t.reach, **PROXIES)
    planted = auditor.audit("dp", offset)
    assert failed(planted.audit) == {"DP with only skill, height"}
    assert "Where the parity gap with only skill, height is" in planted.to_html()
    clean = auditor.audit("dp", applicants(8_000, 1, **PROXIES))
    assert not clean.problems
    assert "audited too: DP gap 0.0" in said(clean.audit)["Models with only skill, height"]


def test_a_direction_that_is_reversed_or_wrong_only_at_the_top_is_blocked():
    def people(seed, effect):
        marks = {"marks": lambda random, t: random.normal(size=len(t)).round(2)}
        return applicants(5_000, seed, lambda t: 2 * t.skill + effect(t), **marks)

    rising = dict.fromkeys(["skill", "marks"], "increasing")
    auditor = auditor_of(people(0, lambda t: 0.3 * t.marks), monotone=rising)
    for effect in [lambda t: -0.2 * t.marks, lambda t: 0.8 * t.marks - 3 * (t.marks > 1.2)]:
        planted = auditor.audit("ftu", people(1, effect), [Directions()])
        assert "direction of marks" in failed(planted.audit)
    assert not auditor.audit("ftu", people(1, lambda t: 0.1 * t.marks)).problems


def test_a_column_that_must_lower_the_chance_and_is_mostly_zero():
    def people(seed, effect):
        debts = {"debts": lambda random, t: random.poisson(0.05, len(t))}
        return applicants(10_000, seed, lambda t: 2 * t.skill + effect * t.debts, **debts)

    auditor = auditor_of(people(0, -1), monotone={"debts": "decreasing"})
    planted = auditor.audit("ftu", people(1, 1), [Directions()])
    assert "rises as debts grows" in planted.audit.gate("monotone").problem
    assert not auditor.audit("ftu", people(1, -1)).problems


def wages(seed, bonus=0.0):
    """The bonus changes nobody's side of 50."""
    table = applicants(5_000, seed).drop(columns="approved")
    pay = 50 + 10 * table.skill + np.random.default_rng(seed + 9).normal(0, 8, len(table))
    is_paid = (pay > 50) & (table.sex == "m")
    return table.assign(pay=(pay + bonus * is_paid).round(1))


def test_a_gap_in_amounts_is_blocked_though_each_side_is_fair():
    auditor = auditor_of(wages(0, 15), target="pay", favourable="> 50")
    assert "regressor" in auditor.audit("dp", wages(1, 15), [Gaps()]).audit.gate("dp").problem
    clean = auditor.audit("dp", wages(1), [Gaps()]).audit
    assert not failed(clean) & {"FTU", "DP"}
    assert "Equal mean amounts are not promised" in said(clean)["Amounts"]


def test_amounts_that_mislead_a_regressor_are_blocked():
    auditor, table = auditor_of(wages(0), target="pay", favourable="> 50"), wages(1)
    inflated = table.assign(pay=table.pay.where(table.pay < 50, table.pay + 30))
    assert "utility of regressors" in failed(auditor.audit("ftu", inflated, [Regression()]).audit)
    assert not auditor.audit("ftu", table).problems


def test_several_classes_get_their_limit_stated():
    def graded(seed):
        table = applicants(1_500, seed)
        return table.assign(approved=table.approved.mask(table.skill < -1, "never"))

    assert (
        "favourable or not before training"
        in said(auditor_of(graded(0)).audit("dp", graded(1)).audit)["Classes"]
    )


def test_a_reversal_through_a_near_copy_is_blocked():
    def people(seed, effect):
        columns = {
            "hours": lambda random, t: random.normal(size=len(t)).round(2),
            "total": lambda random, t: (t.hours + random.normal(0, 0.2, len(t))).round(2),
        }
        return applicants(
            5_000, seed, lambda t: 2 * t.skill + t.hours + effect * t.total, **columns
        )

    auditor = auditor_of(people(0, 0), monotone={"hours": "increasing"})
    planted = auditor.audit("ftu", people(1, -2), [Directions()])
    assert "with total following" in planted.audit.gate("monotone").problem
    assert not auditor.audit("ftu", people(1, 0)).problems


def test_a_direction_must_hold_on_a_subset_too():
    def people(seed):
        debt = {"debt": lambda random, t: (t.skill + random.normal(size=len(t))).round(2)}
        return applicants(4_000, seed, lambda t: t.skill - 2 * t.debt, **debt)

    auditor = auditor_of(people(0), monotone={"skill": "increasing"}, subsets=[["skill"]])
    assert failed(auditor.audit("ftu", people(1)).audit) == {"direction of skill with only skill"}
