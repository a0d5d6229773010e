"""The paper's debiasing: which edges to remove (Corollaries 1 to 3)."""

import networkx as nx

from .fairness import Fairness
from .graph import Edge, markov_boundary


def edges_to_cut(graph: nx.DiGraph, fairness: Fairness) -> list[Edge]:
    """The edges whose removal leaves no proxy in the target's Markov boundary (Proposition 1).

    A proxy that is a parent or a child loses its edge with the target. One that is a spouse loses
    its edges into the target's remaining children, which is what made it informative.
    """
    target = fairness.target
    proxies = {name for name in markov_boundary(graph, target) if _is_proxy(graph, name, fairness)}
    blanket = {target, *graph.successors(target)} - proxies
    return [
        (parent, child)
        for parent, child in graph.edges
        if (parent in proxies and child in blanket) or (parent == target and child in proxies)
    ]


def _is_proxy(graph: nx.DiGraph, column: str, fairness: Fairness) -> bool:
    """Whether the column tells of a protected one beyond what the explanatory columns tell."""
    protected, given = set(fairness.protected), set(fairness.given)
    if column in protected:
        return True
    if fairness.definition == "ftu" or column in given:
        return False
    if fairness.criterion == "directed":
        return bool(protected & nx.ancestors(nx.restricted_view(graph, given, []), column))
    return not nx.is_d_separator(graph, protected, {column}, given)
