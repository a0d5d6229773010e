"""Each way to hide a gap is blocked, and the same table without the gap passes."""

import numpy as np
import pytest
from applicants import applicants, auditor_of, failed

from fairrelease.auditing.gates import GATES
from fairrelease.auditing.gates.fairness import Gaps
from fairrelease.config import Gates
from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.reports.statements import headline, statements

FAIRNESS = [Gaps()]


def is_male(table):
    return table.sex == "m"


def audits(definition, planted, clean, n_rows=3_000, columns=None, by=FAIRNESS, **settings):
    """Of a table with each of the two merits, for a source that has the planted one."""
    columns = columns or {}
    auditor = auditor_of(applicants(n_rows, 0, planted, **columns), **settings)
    tables = (applicants(n_rows, 1, merit, **columns) for merit in (planted, clean))
    return [auditor.audit(definition, table, by).audit for table in tables]


def test_every_gap_has_a_threshold():
    assert set(GAPS) <= set(Gates.model_fields)


def test_use_of_the_group_is_found_where_hardly_anyone_reaches_probability_one_half():
    planted, clean = audits(
        "ftu", lambda t: -3.4 + 1.8 * is_male(t) + t.skill, lambda t: -2.4 + t.skill
    )
    assert "with balanced classes" in planted.gate("ftu").problem
    assert planted.gate("ftu").figure.value > 0.15
    assert clean.gate("ftu").verdict == "passed"


def test_small_intersections_that_cancel_are_compared_with_each_other():
    columns = {"race": lambda random, t: random.choice(["x", "y"], len(t))}
    planted, clean = audits(
        "dp",
        lambda t: t.skill + np.where(is_male(t) == (t.race == "x"), 1, -1),
        lambda t: 3 * t.skill,
        1_000,
        columns,
        protected=["sex", "race"],
    )
    assert "by sex & race" in planted.gate("dp").problem
    assert planted.gate("dp").figure.value > 0.4
    crossed = [group for group in clean.gate("dp").groups if group.partition == "sex & race"]
    assert {group.status for group in crossed} == {"undecided"}


def test_tied_scores_hide_no_gap_and_make_none():
    def coarse(seed, favour):
        table = applicants(4_000, seed, lambda t: -2 + favour * is_male(t) + 1.5 * (t.skill > 0))
        return table.assign(skill=table.skill > 0)

    auditor, fair = auditor_of(coarse(0, 1)), coarse(1, 0)
    assert auditor.audit("dp", coarse(1, 1), FAIRNESS).audit.gate("dp").figure.value > 0.3
    twins = fair.assign(sex=np.tile(["f", "m"], 2_000)).iloc[np.arange(4_000) // 2 * 2]
    twins = twins.assign(sex=np.tile(["f", "m"], 2_000))
    assert not failed(auditor.audit("dp", twins, FAIRNESS).audit) & {"FTU", "DP"}


@pytest.mark.slow
def test_a_proxy_with_hundreds_of_values_is_seen():
    def postcode(random, table):
        is_odd = is_male(table) ^ (random.random(len(table)) < 0.05)
        return "P" + (2 * random.integers(0, 250, len(table)) + is_odd).astype(str)

    def redlined(table):
        return 1.5 * table.skill + 0.8 * (table.postcode.str[1:].astype(int) % 2 - 0.5)

    # Its sex is drawn again, so that only the postcode can carry the gap.
    columns = {"postcode": {"type": "categorical"}}
    auditor = auditor_of(applicants(8_000, 0, redlined, postcode=postcode), columns=columns)
    for merit, verdict in [(redlined, "failed"), (lambda t: 1.5 * t.skill, "passed")]:
        table = applicants(8_000, 1, merit, postcode=postcode)
        table["sex"] = np.random.default_rng(0).permutation(table.sex)
        assert auditor.audit("dp", table, FAIRNESS).audit.gate("dp").verdict == verdict


def test_selection_rates_gate_a_gap_that_lies_only_at_the_top():
    columns = {"star": lambda random, t: is_male(t) & (t.skill > 0.9)}
    real, table = (
        applicants(3_000, seed, lambda t: 1.5 * t.skill + 2 * t.star, **columns) for seed in (0, 1)
    )
    usual, asked = (
        auditor_of(real, gates={"dp": 0.1}, selection_rates=rates)
        .audit("dp", table, FAIRNESS)
        .audit
        for rates in ([], [0.1])
    )
    assert usual.gate("dp").verdict == "passed"
    assert "favouring the top 10%" in asked.gate("dp").problem


def test_the_ratio_is_always_shown_and_blocks_only_when_asked():
    columns = {"club": lambda random, t: random.random(len(t)) < 0.05 + 0.2 * is_male(t)}
    real, table = (
        applicants(5_000, seed, lambda t: -3.6 + 2 * t.skill + 2 * t.club, **columns)
        for seed in (0, 1)
    )
    shown, gated = (
        auditor_of(real, gates=gates).audit("dp", table).audit
        for gates in ({"dp": 0.08}, {"dp": 0.08, "ratio": 0.8})
    )
    assert (failed(shown), failed(gated)) == (set(), {"ratio"})
    assert any("under four-fifths" in own.text for own in statements(shown))


DEGREE = {"degree": lambda random, t: random.random(len(t)) < 0.3 + 0.4 * is_male(t)}


def test_cf_lets_the_explained_gap_pass_and_blocks_the_rest():
    planted, explained = audits(
        "cf",
        lambda t: 2 * t.degree + t.skill + 1.5 * is_male(t) - 1.5,
        lambda t: 2 * t.degree + t.skill - 1,
        columns=DEGREE,
        explanatory=["degree"],
        gates={"ftu": 0.1, "cf": 0.1},
    )
    assert (planted.gate("cf").verdict, explained.gate("cf").verdict) == ("failed", "passed")
    assert explained.gate("dp").figure.value > 0.2


def test_opposite_treatment_in_two_departments_does_not_cancel():
    columns = {"is_lab": lambda random, t: random.random(len(t)) < 0.5}
    planted, clean = audits(
        "ftu",
        lambda t: 2 * t.skill + np.where(is_male(t) == t.is_lab, 1.2, -1.2),
        lambda t: 2 * t.skill,
        5_000,
        columns,
        by=GATES,
    )
    assert "decisions that change with the group" in planted.gate("ftu").problem
    assert (clean.problems, "on average" in str(headline(clean))) == ([], False)


def test_cf_says_where_it_holds_only_on_average():
    columns = {
        "is_lab": lambda random, t: random.random(len(t)) < 0.5,
        "club": lambda random, t: (is_male(t) == t.is_lab) ^ (random.random(len(t)) < 0.2),
    }
    offset, even = audits(
        "cf",
        lambda t: 2 * t.skill + 2 * t.club - 1,
        lambda t: 2 * t.skill,
        5_000,
        columns,
        by=GATES,
        explanatory=["is_lab"],
        gates={"ftu": 0.08, "cf": 0.08},
    )
    assert [headline(own).word for own in (offset, even)] == ["passed", "passed"]
    assert ["only on average" in str(headline(own)) for own in (offset, even)] == [True, False]


@pytest.fixture(scope="module")
def balanced():
    """Two columns favour men. Parity is reached by turning the weaker one round."""
    columns = {
        "score": lambda random, t: (random.normal(size=len(t)) + is_male(t)).round(2),
        "wealth": lambda random, t: (random.normal(size=len(t)) + 3 * is_male(t)).round(2),
        "age": lambda random, t: random.integers(20, 60, len(t)),
    }

    def merit(weight):
        return lambda t: (
            t.skill + 1.5 * (t.score - 0.5) + (t.age - 40) / 12 + weight * (t.wealth - 1.5)
        )

    real, table = (applicants(6_000, n, merit(w), **columns) for n, w in [(0, 0.3), (1, -0.5)])
    return auditor_of(real, gates={"ftu": 0.1}).audit("dp", table).audit


def test_a_reversed_effect_comes_first(balanced):
    first, *others = balanced.effects
    assert (first.column, first.is_reversed, first.before > 0 > first.after) == (
        "wealth",
        True,
        True,
    )
    assert not any(effect.is_reversed for effect in others)


def test_the_best_few_columns_and_a_forest_are_tried_and_parity_s_columns_named(balanced):
    left_out = balanced.left_out
    (best,) = left_out.best
    assert set(best.columns) == {"skill", "score", "age"}
    assert best.gap > 0.15 > 0.1 > max(left_out.with_all, left_out.forest)
    said = {own.label: own.text for own in statements(balanced)}
    assert "wealth" in said["Parity rests on"]


def test_error_rates_and_the_share_of_favourable_labels_are_shown(balanced):
    women, men = balanced.errors
    assert women.true_positive.low > men.true_positive.high
    assert balanced.favourable_share == pytest.approx(balanced.source_favourable_share, abs=0.03)
    assert "Error rates" in [own.label for own in statements(balanced) if own.tone == "caution"]
