"""Causal graphs over named columns. An edge is always written (parent, child)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import networkx as nx
import numpy as np

from .errors import InputError, require_columns

Edge = tuple[str, str]


def build_graph(edges: Iterable[Sequence[str]], columns: Iterable[str]) -> nx.DiGraph:
    """A DAG over all the columns with exactly these edges."""
    graph = nx.DiGraph()
    graph.add_nodes_from(columns)
    for parent, child in edges:
        require_columns([parent, child], graph, "graph")
        graph.add_edge(parent, child, origin="supplied")
    if not nx.is_directed_acyclic_graph(graph):
        cycle = [parent for parent, _ in nx.find_cycle(graph)]
        raise InputError(
            f"The graph has the cycle {' -> '.join(map(str, [*cycle, cycle[0]]))}; "
            "remove or reverse one of these edges."
        )
    return graph


def require_edges(graph: nx.DiGraph, edges: Iterable[Edge]) -> None:
    """Raise unless the graph has all of these edges."""
    for parent, child in edges:
        if not graph.has_edge(parent, child):
            raise InputError(
                f"The graph has no edge {parent} -> {child} to cut; name one that it has, or make "
                "it a required edge."
            )


def markov_boundary(graph: nx.DiGraph, node: str) -> set[str]:
    """The node's parents, its children and their other parents: all that predicts it."""
    children = set(graph.successors(node))
    spouses = {parent for child in children for parent in graph.predecessors(child)}
    return (set(graph.predecessors(node)) | children | spouses) - {node}


@dataclass(frozen=True)
class Knowledge:
    """What is known about the graph before looking at the data.

    Attributes:
        roots: Columns without parents.
        sinks: Columns without children.
        required: Edges that must be there. They override `roots` and `sinks`.
        forbidden: Edges that must not be there.
        tiers: Groups of columns in time order. No edge leads to an earlier tier.
    """

    roots: Sequence[str] = ()
    sinks: Sequence[str] = ()
    required: Sequence[Edge] = ()
    forbidden: Sequence[Edge] = ()
    tiers: Sequence[Sequence[str]] = ()

    def with_roles(self, target: str | None, protected: Sequence[str]) -> "Knowledge":
        """Make protected columns roots and the target a sink, unless tiers say otherwise."""
        preceded = {name for tier in self.tiers[1:] for name in tier}
        followed = {name for tier in self.tiers[:-1] for name in tier}
        roots = [name for name in protected if name not in preceded]
        sinks = [] if target is None or target in followed else [target]
        return replace(self, roots=[*self.roots, *roots], sinks=[*self.sinks, *sinks])

    def allowed(self, columns: Sequence[str]) -> np.ndarray:
        """allowed[i, j] says whether the edge from column i to column j may exist."""
        build_graph([*self.required], columns)
        tiered = [name for tier in self.tiers for name in tier]
        in_edges = [name for edge in self.forbidden for name in edge]
        require_columns([*self.roots, *self.sinks, *tiered, *in_edges], columns, "graph")
        if repeated := [name for name in tiered if tiered.count(name) > 1]:
            raise InputError(f"Column {repeated[0]!r} is in two tiers; keep it in one.")

        rank = {name: number for number, tier in enumerate(self.tiers) for name in tier}
        tiers = np.array([rank.get(name, np.nan) for name in columns])
        permitted = ~(tiers[:, None] > tiers) & ~np.eye(len(columns), dtype=bool)
        permitted &= ~adjacency(self.forbidden, columns)
        required = adjacency(self.required, columns)
        for parent, child in np.argwhere(required & ~permitted):
            raise InputError(
                f"The edge {columns[parent]} -> {columns[child]} is required, yet forbidden or "
                "against the tiers; drop one of the two rules."
            )
        permitted[:, [columns.index(name) for name in self.roots]] = False
        permitted[[columns.index(name) for name in self.sinks]] = False
        return (permitted & ~required.T) | required

    def check(self, graph: nx.DiGraph) -> None:
        """Raise if a graph breaks this knowledge or has a cycle."""
        columns = list(graph)
        edges = adjacency(build_graph(graph.edges, columns).edges, columns)
        broken = (edges & ~self.allowed(columns)) | (adjacency(self.required, columns) & ~edges)
        for parent, child in np.argwhere(broken):
            raise InputError(
                f"The graph contradicts the background knowledge at {columns[parent]} -> "
                f"{columns[child]}; loosen the knowledge or supply the whole graph."
            )


def adjacency(edges: Iterable[Edge], columns: Sequence[str]) -> np.ndarray:
    """matrix[i, j] says whether there is an edge from column i to column j."""
    position = {name: index for index, name in enumerate(columns)}
    matrix = np.zeros((len(columns), len(columns)), dtype=bool)
    for parent, child in edges:
        matrix[position[parent], position[child]] = True
    return matrix
