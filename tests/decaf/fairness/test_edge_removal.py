import networkx as nx
import numpy as np
import pytest

from fairrelease.decaf import Fairness, Surrogate
from fairrelease.decaf.fairness.edge_removal import edges_to_cut
from fairrelease.decaf.graph import markov_boundary


def cut(edges, definition, **settings):
    fairness = Fairness(
        definition, protected=["a"], target="y", favourable=1, method="cut", **settings
    )
    return {"".join(edge) for edge in edges_to_cut(nx.DiGraph(map(tuple, edges.split())), fairness)}


@pytest.mark.parametrize("definition", ["ftu", "dp", "cf"])
@pytest.mark.parametrize("seed", range(40))
def test_proposition_1_holds_on_random_dags(definition, seed):
    """What predicts the target after the cut is d-separated from the protected column."""
    random = np.random.default_rng(seed)
    real = nx.DiGraph(np.triu(random.random((9, 9)) < random.uniform(0.15, 0.5), 1))
    protected, target, *explanatory = random.permutation(9)[:4].tolist()
    fairness = Fairness(
        definition, protected=[protected], target=target, favourable=1, explanatory=explanatory
    )
    generated = nx.restricted_view(real, [], edges_to_cut(real, fairness))
    predictors, given = markov_boundary(generated, target), set(fairness.given)
    assert protected not in predictors
    if definition != "ftu":
        assert all(nx.is_d_separator(real, protected, one, given) for one in predictors - given)


def test_each_definition_cuts_what_its_corollary_says():
    edges = "ay ap py ae ey uy"
    assert cut(edges, "ftu") == {"ay"}
    assert cut(edges, "cf", explanatory=["e"]) == {"ay", "py"}
    assert cut(edges, "dp") == {"ay", "py", "ey"}


def test_children_and_spouses_are_cut_too():
    assert cut("yc ac", "ftu") == {"ac"}
    assert cut("yc ac yd", "dp") == {"yc"}


def test_the_directed_criterion_spares_a_common_cause():
    assert cut("ua uy ap py", "dp") == {"uy", "py"}
    assert cut("ua uy ap py", "dp", criterion="directed") == {"py"}


def gap(table):
    return np.ptp((table.approved == "yes").groupby(table.sex).mean())


def test_cutting_for_dp_closes_the_gap_and_changes_the_target_alone(model, fair):
    fairness = fair("dp", method="cut")
    assert gap(model.sample(20_000)) > 0.15
    assert gap(model.sample(20_000, fairness=fairness)) < 0.02
    assert model.sampler(fairness).changed_columns == ["approved"]


def test_surrogates_order_the_outcome_as_their_names_say(model, fair):
    def approval_rate(*surrogate):
        fairness = fair(
            "ftu", method="cut", surrogates={("sex", "approved"): Surrogate(*surrogate)}
        )
        sampler = model.sampler(fairness)
        sampler.request = None  # so that all are drawn for the same random people
        return (sampler.sample(10_000, seed=0).approved == "yes").mean()

    assert approval_rate("min") + 0.03 < approval_rate("marginal") < approval_rate("max") - 0.03
    assert approval_rate("max") == approval_rate("fixed", "male")


def test_a_named_edge_can_be_cut(model):
    table = model.sample(20_000, cut=[("sex", "part_time")])
    assert np.ptp(table.groupby("sex").part_time.mean()) < 0.02
    richest = model.sample(5_000, cut={("education", "income"): Surrogate("max")})
    assert richest.income.mean() > 1.1 * model.sample(5_000).income.mean()
