"""How close one causal graph is to another. An edge that runs both ways is undirected."""

import networkx as nx
import numpy as np

from fairrelease.decaf.discovery.algorithms import equivalence_class


def compare(found: nx.DiGraph, truth: nx.DiGraph) -> dict[str, float]:
    """The Hamming distance is between equivalence classes, which is all that data can tell."""
    names = sorted({*found, *truth})
    ours, true = (_as_class(graph, names) for graph in (found, truth))
    joined, truly = ours | ours.T, true | true.T
    return {
        "Skeleton F1": 2 * (joined & truly).sum() / (joined.sum() + truly.sum()),
        "SHD": np.triu((ours != true) | (ours != true).T).sum(),
    }


def _as_class(graph: nx.DiGraph, names: list[str]) -> np.ndarray:
    edges = np.array([[graph.has_edge(a, b) for b in names] for a in names])
    is_dag = nx.is_directed_acyclic_graph(graph)
    return equivalence_class(edges, ~np.eye(len(names), dtype=bool)) if is_dag else edges
