import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference
from scipy.spatial.distance import cdist
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier

from fairrelease.decaf.metrics import gaps
from fairrelease.decaf.metrics.disclosure import NearestRows, Nearness, copied_share
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.decaf.metrics.features import Features, FullFeatures
from fairrelease.decaf.metrics.fidelity import Comparison
from fairrelease.decaf.metrics.mlp import Mlp, Network
from fairrelease.decaf.metrics.overlap import Overlap
from fairrelease.decaf.metrics.utility import auroc, auroc_estimate, utility_kept
from fairrelease.decaf.schema.rows import RealRows


def parity(chosen, groups, weights=None):
    rates = gaps.group_rates(np.array(chosen), pd.Series(groups), weights).values()
    return max(rates) - min(rates)


def test_parity_by_hand():
    assert parity([1, 1, 1, 0, 1, 0, 0, 0], [*"aaaabbcc"]).value == 0.75


@pytest.mark.parametrize("seed", range(5))
def test_parity_agrees_with_fairlearn(seed):
    random = np.random.default_rng(seed)
    groups, chosen, weights = random.integers(4, size=300), *random.random((2, 300))
    chosen = chosen < 0.2 + 0.1 * groups
    for given in [None, weights]:
        theirs = demographic_parity_difference(
            chosen, chosen, sensitive_features=groups, sample_weight=given
        )
        assert parity(chosen, groups, given).value == pytest.approx(theirs)


def test_opposite_flips_cancel_in_the_gap_but_not_in_the_flipped_share():
    decisions = np.array([[1, 1, 0, 0, 1], [0, 0, 1, 0, 1]])
    assert gaps.paired_change(decisions[0] - decisions[1], np.arange(5)).value == pytest.approx(0.2)
    assert gaps.flipped_share(decisions) == pytest.approx(0.6)


@pytest.mark.parametrize("scores", [np.zeros(200), np.arange(200) % 3 / 4, np.arange(200) / 200])
def test_a_cutoff_favours_the_share_asked_for_even_among_ties(scores):
    assert gaps.at_rate(scores, 0.11).mean() == pytest.approx(0.11)


def test_a_person_s_like_rows_narrow_no_interval():
    truth, scores, people = np.arange(60) % 2 == 0, np.arange(60) % 7 / 7, np.arange(60)
    for figure in [
        lambda at: auroc_estimate(truth[at], scores[at], people[at]),
        lambda at: gaps.Groups(pd.Series(truth[at]), people[at]).rates(scores[at] > 0.5)[0],
    ]:
        assert figure(people.repeat(5)).half_width == pytest.approx(figure(people).half_width)


@pytest.mark.parametrize("hits", [0, 7, 40])
def test_a_share_s_interval_agrees_with_scipy(hits):
    ours = Estimate.share(hits / 40, 40)
    theirs = binomtest(hits, 40).proportion_ci(method="wilson")
    assert (ours.low, ours.high) == pytest.approx(theirs, abs=1e-4)


def test_a_gap_s_interval_covers_the_truth_19_times_in_20():
    random, groups = np.random.default_rng(0), np.repeat([0, 1], [100, 300])
    found = [parity(random.random(400) < 0.5 - 0.2 * groups, groups) for _ in range(400)]
    assert np.mean([gap.low <= 0.2 <= gap.high for gap in found]) == pytest.approx(0.95, abs=0.025)


def test_overlap_weights_remove_a_gap_that_the_explanatory_column_explains(loans):
    weights = Overlap(loans[["part_time"]], loans.sex)(loans, loans.sex)
    assert parity(loans.part_time, loans.sex).value > 0.2
    assert parity(loans.part_time, loans.sex, weights).value < 0.01


def test_auroc_agrees_with_scikit_learn_on_ties(loans):
    truth, scores = (loans.approved == "yes").to_numpy(), (loans.credit_score // 50).to_numpy()
    assert auroc(truth, scores) == pytest.approx(roc_auc_score(truth, scores))


def test_utility_by_hand():
    truth, perfect = np.array([False, False, True, True]), np.arange(4)
    assert utility_kept(truth, np.array([0, 2, 1, 3]), perfect, perfect).value == 0.5
    assert utility_kept(truth, np.zeros(4), perfect, perfect).value == 0


def unlinked(table):
    random = np.random.default_rng(0)
    return table.assign(
        **{name: table[name].sample(frac=1, random_state=random).array for name in table}
    )


def compared(real, table, people=None):
    return Comparison(RealRows.of(real, people), RealRows.of(table))


def test_chance_in_pairs_counts_people_and_still_finds_a_lost_link(loans, strangers):
    real = loans.loc[loans.index[:500].repeat(12)]
    people, other = real.index.to_frame(), strangers[:6_000]
    assert compared(real, other, people).pairs().value < 0.01 < compared(real, other).pairs().value
    assert compared(real, unlinked(other), people).pairs().value > 0.02


def test_fidelity_forgives_chance_and_finds_a_shift_and_a_lost_link(loans, strangers):
    real, other = loans[:1_000], strangers[:1_000]
    assert compared(real, other).pairs().value < 0.01
    column, shift = compared(real, other.assign(age=other.age + 10)).worst_shape()
    assert (column, shift.low > 0.15) == ("age", True)
    assert compared(real, unlinked(other)).worst_shape()[1].value < 0.03
    assert compared(real, unlinked(other)).pairs().low > compared(real, other).pairs().high


def test_privacy_finds_copies_and_near_copies(loans, strangers):
    train, held_out, fresh = loans[:1_000], loans[1_000:2_000], strangers[:1_000]
    assert copied_share(train, pd.concat([train[:250], fresh[:750]])).value == 0.25
    nearness = Nearness(train, held_out)
    assert nearness.share(fresh).value == pytest.approx(0.05, abs=0.03)
    assert nearness.share(train.assign(amount=train.amount + 1)).value == 1


@pytest.mark.parametrize("n_labels", [3, 50])
def test_the_nearest_row_is_found_exactly_among_rare_labels_and_dense_numbers(n_labels):
    def rows(n_rows, random):
        labels = random.zipf(1.3, (2, n_rows)).clip(max=n_labels).astype(str)
        return pd.DataFrame({"a": labels[0], "b": labels[1], "x": random.lognormal(0, 1, n_rows)})

    table, others = rows(4_000, np.random.default_rng(0)), rows(500, np.random.default_rng(1))
    features = Features(table)
    exact = cdist(features(others), features(table)).min(axis=1)
    found = NearestRows(features, table).distances(others)
    assert np.sort(found) == pytest.approx(np.sort(exact), rel=1e-3, abs=1e-5)


def test_the_network_learns_step_for_step_as_scikit_learn_s():
    inputs = np.random.default_rng(0).normal(size=(1_100, 6)).astype("float32")
    labels = (inputs[:, 0] * inputs[:, 1] > 0).astype(int)
    ours = Network(6, np.random.RandomState(0), rate=1e-3)
    theirs = MLPClassifier(random_state=np.random.RandomState(0))
    for _ in range(15):
        ours.train(inputs, labels, np.arange(len(inputs)), batch_rows=200)
        theirs.partial_fit(inputs, labels, classes=[0, 1])
    scores = ours.probabilities(inputs)
    assert scores == pytest.approx(theirs.predict_proba(inputs)[:, 1], abs=1e-4)
    assert auroc(labels == 1, scores) > 0.9


def test_a_network_learns_from_any_column_of_a_very_wide_table():
    random = np.random.default_rng(0)
    table = pd.DataFrame({f"c{n}": random.integers(0, 40, 3_000) for n in range(16)})
    table = table.assign(many=random.integers(0, 100, 3_000))
    labels = ((table.c15 < 10) | (table.many % 4 == 0)).to_numpy()
    seen, unseen = table[:2_000].astype("str"), table[2_000:].astype("str")
    features = FullFeatures(seen, labels[:2_000])
    inputs = features(seen, is_fitted=True)["mlp"]
    assert inputs.size < 20 * len(seen)  # cells that are stored, of about 700 a row
    scores = Mlp(0).fit(inputs, labels[:2_000]).predict_proba(features(unseen)["mlp"])[:, 1]
    assert auroc(labels[2_000:], scores) > 0.99
