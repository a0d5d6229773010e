"""The paper's debiasing: which edges to remove (Corollaries 1 to 3)."""

from collections.abc import Sequence

import networkx as nx

from .fairness import Fairness
from .graph import Edge, markov_boundary


def edges_to_cut(graph: nx.DiGraph, fairness: Fairness, twins: Sequence[str] = ()) -> list[Edge]:
    """The edges whose removal leaves no proxy in the target's Markov boundary (Proposition 1).

    A proxy that is a parent or a child loses its edge with the target. One that is a spouse loses
    its edges into the target's remaining children, which is what made it informative. The
    `twins` of protected columns count as protected.
    """
    target = fairness.target
    protected = {*fairness.protected, *twins} - {target, *fairness.given}
    boundary = markov_boundary(graph, target)
    proxies = {name for name in boundary if _is_proxy(graph, name, protected, fairness)}
    blanket = {target, *graph.successors(target)} - proxies
    return [
        (parent, child)
        for parent, child in graph.edges
        if (parent in proxies and child in blanket) or (parent == target and child in proxies)
    ]


def _is_proxy(graph: nx.DiGraph, column: str, protected: set[str], fairness: Fairness) -> bool:
    """Whether the column tells of a protected one beyond what the explanatory columns tell."""
    given = set(fairness.given)
    if column in protected:
        return True
    if fairness.definition == "ftu" or column in given:
        return False
    if fairness.criterion == "directed":
        return bool(protected & nx.ancestors(nx.restricted_view(graph, given, []), column))
    return not nx.is_d_separator(graph, protected, {column}, given)
