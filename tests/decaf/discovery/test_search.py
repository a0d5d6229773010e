import networkx as nx
import numpy as np
import pandas as pd
import pytest

from fairrelease.decaf import InputError, Knowledge, discover
from fairrelease.decaf.discovery import complete
from fairrelease.decaf.simulation import LENDING_GRAPH

ROLES = {"target": "approved", "protected": ["sex"]}


@pytest.fixture(params=["ges", "pc"])
def find(request):
    return lambda table, **more: discover(
        table, **{"algorithm": request.param, "resamples": 0} | more
    )


def test_a_collider_and_what_it_compels_are_directed(find):
    random = np.random.default_rng(0)
    a, b, stranger = random.integers(2, size=(3, 5_000))
    c = (random.random(5_000) < 0.1 + 0.4 * (a + b)).astype(int)
    d = c ^ (random.random(5_000) < 0.2)
    graph = find(pd.DataFrame({"d": d, "c": c, "stranger": stranger, "b": b, "a": a}))
    assert set(graph.edges) == {("a", "c"), ("b", "c"), ("c", "d")}


def test_the_simulated_skeleton_is_mostly_found(find, strangers):
    graph = find(strangers, **ROLES)
    found, true = (set(map(frozenset, edges)) for edges in (graph.edges, LENDING_GRAPH))
    assert 2 * len(found & true) / (len(found) + len(true)) > 0.8
    assert graph.in_degree("sex") == graph.out_degree("approved") == 0


def test_knowledge_holds_before_and_after_completion(find, loans):
    knowledge = Knowledge(
        required=[("approved", "amount")],
        forbidden=[("age", "income")],
        tiers=[["credit_score"], ["age"]],
    )
    found = find(loans, knowledge=knowledge, **ROLES)
    for graph in [found, complete(found, loans, knowledge.with_roles(**ROLES))]:
        assert nx.is_directed_acyclic_graph(graph)
        assert list(graph.successors("approved")) == ["amount"]
        assert not {("age", "income"), ("age", "credit_score")} & set(graph.edges)
        assert graph.has_edge("credit_score", "age")


def test_constant_duplicated_derived_and_gappy_columns_break_nothing(find, loans):
    table = loans[:2_000].assign(
        constant=1,
        empty=np.nan,
        twin=loans.sector,
        monthly=loans.income / 12,
        age=loans.age.mask(loans.index % 3 == 0),
    )
    graph = complete(find(table, **ROLES), table, Knowledge().with_roles(**ROLES), "approved")
    assert nx.is_directed_acyclic_graph(graph)
    assert graph.degree("constant") == graph.degree("empty") == 0
    assert graph.to_undirected().has_edge("twin", "sector")
    assert graph.to_undirected().has_edge("monthly", "income")


def test_edges_carry_their_stability(loans):
    graph = discover(loans[:1_500], **ROLES).to_undirected()
    assert graph.edges["sex", "part_time"]["stability"] == 1
    assert min(stability for *_, stability in graph.edges(data="stability")) < 1


def test_completion_restores_what_a_sparse_graph_lost(loans):
    sparse = nx.DiGraph(LENDING_GRAPH)
    lost = [("amount", "approved"), ("education", "income")]
    sparse.remove_edges_from(lost)
    completed = complete(sparse, loans, Knowledge().with_roles(**ROLES), "approved")
    assert [completed.edges[edge]["origin"] for edge in lost] == ["added", "added"]
    assert not completed.to_undirected().has_edge("sex", "age")


@pytest.mark.parametrize(
    ("tiers", "roots", "sinks"),
    [([["sex"], ["approved"]], ["sex"], ["approved"]), ([["approved"], ["sex"]], [], [])],
)
def test_a_tier_frees_a_role_only_where_another_tier_asks_for_it(tiers, roots, sinks):
    knowledge = Knowledge(tiers=tiers).with_roles(**ROLES)
    assert (knowledge.roots, knowledge.sinks) == (roots, sinks)


def test_contradictory_knowledge_is_refused(loans):
    knowledge = Knowledge(required=[("age", "income")], tiers=[["income"], ["age"]])
    with pytest.raises(InputError, match="age -> income is required, yet"):
        discover(loans, knowledge=knowledge)
