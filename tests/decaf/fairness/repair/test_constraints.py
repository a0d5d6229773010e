"""Each thing that a user may ask of repair, judged on strangers."""

import numpy as np
import pandas as pd
import pytest
import torch
from fairlearn.metrics import equal_opportunity_difference, equalized_odds_difference
from models import LEARNERS, spread, swap_gap, train
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score, roc_auc_score

from fairrelease import FairreleaseError
from fairrelease.decaf import Decaf, Fairness
from fairrelease.decaf.fairness.repair import solver
from fairrelease.decaf.metrics.features import Features

LINEAR, TREES = LEARNERS


def students(n_rows, seed):
    """Both marks help everyone, but one group has had less schooling."""
    random = np.random.default_rng(seed)
    is_behind = random.random(n_rows) < 0.4
    test, grades = (random.normal(size=n_rows) - lag * is_behind for lag in (1.8, 0.2))
    passes = 1 + 0.5 * test + 1.2 * grades + random.logistic(size=n_rows) > 0
    wealth = random.normal(size=n_rows) - 1.5 * is_behind
    columns = {"test": test.round(2), "grades": grades.round(2), "wealth": wealth.round(2)}
    return pd.DataFrame({"behind": is_behind, **columns, "passed": np.where(passes, "yes", "no")})


@pytest.fixture(scope="module")
def school():
    roles = {"target": "passed", "protected": ["behind"]}
    model = Decaf(objective="likelihood").fit(students(6_000, 0), rare_below=1, **roles)
    return model, lambda **settings: Fairness("dp", **roles, favourable="yes", **settings)


def test_a_tolerance_is_the_gap_that_is_left_and_buys_accuracy(model, fair, strangers):
    tight, loose = (
        train(LINEAR, model.sample(20_000, fairness=fair("dp", tolerance=gap)))(strangers)
        for gap in (None, 0.1)
    )
    assert (
        spread(tight > 0.5, strangers.sex) < 0.03 < 0.07 < spread(loose > 0.5, strangers.sex) < 0.12
    )
    truth = strangers.approved == "yes"
    assert roc_auc_score(truth, loose) > roc_auc_score(truth, tight) + 0.01


@pytest.mark.parametrize(
    ("definition", "gap"),
    [("opportunity", equal_opportunity_difference), ("odds", equalized_odds_difference)],
)
def test_error_rates_agree_as_fairlearn_measures_them(model, fair, strangers, definition, gap):
    before, after = (
        train(TREES, model.sample(20_000, fairness=f)) for f in (None, fair(definition))
    )

    def of(score):
        truth = strangers.approved == "yes"
        return gap(truth, score(strangers) > 0.5, sensitive_features=strangers.sex)

    assert of(after) < 0.04 < 0.15 < of(before)
    assert swap_gap(after, strangers) < 0.02


def test_a_monotone_column_keeps_its_direction_and_the_gap_stays_closed(school):
    (model, fair), people = school, students(20_000, 1)

    def rise(score):
        return (score(people.assign(wealth=1.0)) - score(people.assign(wealth=-2.0))).mean()

    free, held = (
        train(LINEAR, model.sample(20_000, fairness=fair(monotone=asked)), "passed")
        for asked in ({}, {"wealth": "increasing"})
    )
    assert rise(free) < -0.03 < -0.005 < rise(held)
    assert spread(held(people) > 0.5, people.behind) < 0.04


def test_where_nothing_useful_is_left_there_is_a_warning_and_a_tolerance_mends_it(school):
    model, fair = school
    rising = dict.fromkeys(["test", "grades", "wealth"], "increasing")
    with pytest.warns(
        RuntimeWarning, match="leave little that is useful.* Try a wider `tolerance`"
    ):
        model.sampler(fair(monotone=rising))
    assert not model.sampler(fair(monotone=rising, tolerance=0.3)).reached.failures


@pytest.mark.parametrize("learner", LEARNERS, ids=["linear", "trees"])
def test_a_model_that_has_only_a_subset_is_fair_too(model, fair, strangers, learner):
    subset = ["age", "income", "amount", "credit_score"]

    def gaps(**settings):
        table = model.sample(20_000, fairness=fair("dp", **settings))
        scores = (train(learner, rows)(strangers) for rows in (table, table[[*subset, "approved"]]))
        return [spread(scored > 0.5, strangers.sex) for scored in scores]

    assert max(gaps(subsets=[subset])) < 0.04 < gaps()[1]


@pytest.mark.parametrize(
    "learner", [Ridge(), HistGradientBoostingRegressor()], ids=["linear", "trees"]
)
def test_regressors_of_an_amount_are_fair_and_useful(model, fair, strangers, learner):
    def predicted(fairness):
        table = model.sample(20_000, fairness=fairness)
        features = Features(table.drop(columns="income"))
        return clone(learner).fit(features(table), table.income).predict(features(strangers))

    after = predicted(fair("dp", target="income", favourable=">= 35000"))
    assert spread(after >= 35_000, strangers.sex) < 0.04
    assert spread(predicted(None) >= 35_000, strangers.sex) > 0.15
    assert r2_score(strangers.income, after) > 0.25


def test_a_ratio_is_aimed_at_where_few_are_selected(model, fair, strangers):
    fairness = fair("dp", tolerance=0.1, ratio=0.9, selection_rates=[0.1])
    scores = train(LINEAR, model.sample(20_000, fairness=fairness))(strangers)
    rates = pd.Series(scores > np.quantile(scores, 0.9)).groupby(strangers.sex).mean()
    assert rates.min() / rates.max() > 0.85


def test_groups_that_are_too_small_are_reported(loans):
    table = loans[:3_000].assign(sex=loans.sex[:3_000].mask(np.arange(3_000) < 15, "other"))
    model = Decaf(objective="likelihood").fit(
        table, graph=[("sex", "approved"), ("age", "approved")]
    )
    fairness = Fairness("ftu", protected=["sex"], target="approved", favourable="yes")
    assert model.sampler(fairness).reached.left_out == {}
    fairness = Fairness("dp", protected=["sex"], target="approved", favourable="yes")
    n_groups, share = model.sampler(fairness).reached.left_out["sex"]
    assert (n_groups, share) == (1, pytest.approx(0.005, abs=0.003))


def test_a_solver_that_breaks_down_says_so(model, fair, monkeypatch):
    monkeypatch.setattr(solver, "_non_negative_solution", lambda _, wanted: wanted * torch.nan)
    with pytest.raises(FairreleaseError, match="solver broke down in step 1"):
        model.sampler(fair("dp", tolerance=0.123))


def test_a_direction_is_not_reversed_through_a_near_copy():
    def with_total(table):
        extra = np.random.default_rng(0).normal(0, 0.2, len(table))
        return table.assign(total=(table.wealth + extra).round(2))

    roles, people = {"target": "passed", "protected": ["behind"]}, with_total(students(5_000, 1))
    model = Decaf(objective="likelihood").fit(with_total(students(6_000, 0)), rare_below=1, **roles)
    fairness = Fairness("dp", **roles, favourable="yes", monotone={"wealth": "increasing"})
    score = train(LINEAR, model.sample(20_000, fairness=fairness), "passed")
    poor, rich = (score(people.assign(wealth=level, total=level)).mean() for level in (-2.0, 1.0))
    assert rich > poor - 0.01


def test_a_subset_that_says_nothing_but_the_group_is_reported(school):
    model, fair = school
    with pytest.warns(RuntimeWarning, match="a useful score for a learner that has only wealth"):
        model.sampler(fair(subsets=[["wealth"]]))
