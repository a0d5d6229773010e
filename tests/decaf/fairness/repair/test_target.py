import numpy as np
import pandas as pd
import pytest
from models import LEARNERS, spread, swap_gap, train
from sklearn.metrics import roc_auc_score

from fairrelease.decaf import Decaf, InputError
from fairrelease.decaf.fairness.repair.labels import draw_labels
from fairrelease.decaf.metrics.overlap import Overlap
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.decaf.schema.scales import primitive_table
from fairrelease.decaf.simulation import LENDING_GRAPH


@pytest.mark.parametrize("learner", LEARNERS, ids=["linear", "trees"])
def test_dp_holds_on_real_people_at_every_cut_and_stays_useful(model, fair, strangers, learner):
    score = train(learner, model.sample(20_000, fairness=fair("dp")))
    scores = score(strangers)
    assert spread(scores > 0.5, strangers.sex) < 0.03
    for cut in np.quantile(scores, [0.1, 0.3, 0.7, 0.9]):
        assert spread(scores > cut, strangers.sex) < 0.06
    assert swap_gap(score, strangers) < 0.03
    assert roc_auc_score(strangers.approved == "yes", scores) > 0.8


def test_real_rows_correct_a_generator_that_understates_a_proxy(loans, fair, strangers):
    """Its graph hides from it that the sector depends on sex."""

    def favouring_technology(table):
        is_raised = (table.sector == "technology") & (table.credit_score > 600)
        return table.assign(approved=table.approved.mask(is_raised, "yes"))

    real, people = favouring_technology(loans[:3_000]), favouring_technology(strangers)
    edges = [*(edge for edge in LENDING_GRAPH if edge != ("sex", "sector")), ("sector", "approved")]
    blind = Decaf(objective="likelihood").fit(real, graph=edges, rare_below=1)
    samplers = (
        blind.sampler(fair("dp")),
        blind.calibrated_sampler(fair("dp"), RealRows.of(real), 10_000),
    )
    scores = (train(LEARNERS[0], sampler.sample(10_000, 0))(people) for sampler in samplers)
    plain, calibrated = (spread(scored > 0.5, people.sex) for scored in scores)
    assert calibrated < 0.04 < 0.07 < plain


def test_labels_are_drawn_with_little_imbalance_in_any_feature():
    random = np.random.default_rng(0)
    features, probabilities = random.normal(size=(2_000, 10)), random.random(2_000)
    drawn = draw_labels(probabilities, np.arange(2_000) % 2, features, 0.5)
    by_coin = np.sqrt((probabilities * (1 - probabilities)).sum())
    assert abs((drawn - probabilities) @ features).max() < by_coin / 5
    assert drawn[probabilities < 0.2].mean() == pytest.approx(0.1, abs=0.02)


def test_ftu_removes_the_direct_effect_and_leaves_the_proxies(model, fair, strangers):
    assert swap_gap(train(LEARNERS[0], model.sample(20_000)), strangers) > 0.1
    score = train(LEARNERS[0], model.sample(20_000, fairness=fair("ftu")))
    assert swap_gap(score, strangers) < 0.02
    assert spread(score(strangers) > 0.5, strangers.sex) > 0.1


def test_cf_leaves_only_the_gap_that_the_explanatory_columns_explain(model, fair, strangers):
    table = model.sample(20_000, fairness=fair("cf", explanatory=["part_time"]))
    chosen = train(LEARNERS[0], table)(strangers) > 0.5
    weights = Overlap(strangers[["part_time"]], strangers.sex)(strangers, strangers.sex)
    rates = [
        np.average(chosen[group], weights=weights[group])
        for group in strangers.groupby("sex").indices.values()
    ]
    assert np.ptp(rates) < 0.03
    assert spread(chosen, strangers.sex) > 0.05


def test_the_base_rate_is_kept(model, fair, loans):
    table = model.sample(20_000, fairness=fair("dp"))
    assert (table.approved == "yes").mean() == pytest.approx(
        (loans.approved == "yes").mean(), abs=0.015
    )


def test_definitions_share_no_rows_that_a_join_could_use(model, fair):
    tables = [model.sample(2_000, fairness=f) for f in [None, fair("ftu"), fair("dp")]]
    assert not pd.concat(tables).duplicated(["age", "income", "amount"]).any()


@pytest.mark.parametrize(
    "change",
    [{"ratio": 0.8}, {"selection_rates": [0.3]}, {"explanatory": ["amount"]}, {"favourable": "no"}],
    ids=str,
)
def test_nor_do_requests_that_differ_in_one_setting(model, fair, change):
    usual = {"explanatory": ["education"]}
    tables = [model.sample(500, fairness=fair("ftu", **usual | asked)) for asked in [{}, change]]
    assert not pd.concat(tables).duplicated(["age", "income", "amount"]).any()


def test_nor_does_a_table_with_a_cut_edge(model):
    tables = [model.sample(500, cut=cut) for cut in [[], [("sex", "approved")]]]
    assert not pd.concat(tables).duplicated(["age", "income", "amount"]).any()


def test_intersections_with_a_numeric_protected_column(model, fair, strangers):
    fairness = fair("dp", protected=["sex", "age"], cuts={"age": [35]})
    groups = strangers.sex, strangers.age >= 35
    before, after = (train(LEARNERS[0], model.sample(20_000, fairness=f)) for f in [None, fairness])
    assert spread(before(strangers) > 0.5, *groups) > 0.4
    assert spread(after(strangers) > 0.5, *groups) < 0.05


def test_a_numeric_target_with_children_needs_no_retraining_and_stays_numeric(
    model, fair, strangers
):
    table = model.sample(20_000, fairness=fair("dp", target="income", favourable=">= 35000"))
    assert table.income.dtype == "int64"
    assert table.income.nunique() > 200
    scores = train(LEARNERS[0], table, "income", table.income >= 35_000)(strangers)
    assert spread(strangers.income >= 35_000, strangers.sex) > 0.12
    assert spread(scores > 0.5, strangers.sex) < 0.04
    assert roc_auc_score(strangers.income >= 35_000, scores) > 0.75


def test_a_set_of_favourable_classes(model, fair, strangers):
    wanted = ["trades", "technology"]
    table = model.sample(20_000, fairness=fair("dp", target="sector", favourable=wanted))
    assert set(table.sector) == set(strangers.sector)
    assert spread(strangers.sector.isin(wanted), strangers.sex) > 0.2
    assert spread(table.sector.isin(wanted), table.sex) < 0.03


def test_a_rare_outcome_is_fair_at_its_base_rate(loans, fair, strangers):
    rare = loans[(loans.approved == "no") | (np.arange(len(loans)) % 8 == 0)]
    model = Decaf(objective="likelihood").fit(rare, graph=LENDING_GRAPH)
    people = strangers[(strangers.approved == "no") | (strangers.index % 8 == 0)].reset_index(
        drop=True
    )
    scores = train(LEARNERS[0], model.sample(10_000, fairness=fair("dp")))(people)
    assert spread(scores > np.quantile(scores, (rare.approved == "no").mean()), people.sex) < 0.03


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"definition": "cf"}, "needs `explanatory` columns"),
        ({"favourable": "Yes"}, "never occurs in column 'approved'; did you mean 'yes'"),
        ({"protected": ["age"]}, "give it `cuts`"),
        ({"protected": "sex"}, "must list one or more columns"),
        ({"protected": ["approved"]}, "give it one role"),
        ({"criterion": "directed"}, "only when `method` is cut"),
        ({"tolerance": 8}, "between 0 and 1"),
        ({"tolerance": 0.1, "method": "cut"}, "use the `method` repair"),
        ({"definition": "odds", "method": "cut"}, "use the `method` repair"),
        ({"monotone": {"income": "up"}}, "increasing"),
        ({"monotone": {"sector": "increasing"}}, "have no order"),
        ({"monotone": {"Income": "increasing"}}, "did you mean 'income'"),
        ({"subsets": ["age", "income"]}, "must be lists of columns"),
        ({"subsets": [["age", "approved"]]}, "remove 'approved'"),
    ],
)
def test_a_mistaken_request_is_named(model, fair, settings, message):
    with pytest.raises(InputError, match=message):
        model.sample(5, fairness=fair(**{"definition": "dp"} | settings))


def test_a_real_row_that_the_model_thinks_impossible_still_gets_a_score(model, fair, strangers):
    sure = Decaf.from_files(model.to_files(), device="cpu")
    biases = sure.trained.mechanisms[sure.trained.positions["sector"]].output_bias
    biases[:2] = biases.new_tensor([-500, 500])
    scores = sure.sampler(fair("ftu")).repaired_scores(primitive_table(strangers[:500]))
    assert np.isfinite(scores).all()
