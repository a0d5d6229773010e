"""Partially directed graphs as boolean matrices.

graph[i, j] alone is the edge i -> j; with graph[j, i] too, it is the undirected edge i - j.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order


def to_dag(graph: np.ndarray) -> np.ndarray | None:
    """Direct every edge without a new collider or a cycle, if possible (Dor and Tarsi, 1992)."""
    dag, left = graph & ~graph.T, graph.copy()
    nodes = list(reversed(range(len(graph))))  # ties go to the table's own column order
    while nodes:
        sink = next((node for node in nodes if _can_be_sink(left, node)), None)
        if sink is None:
            return None
        dag[:, sink] |= left[:, sink]
        left[sink] = left[:, sink] = False
        nodes.remove(sink)
    return dag


def equivalence_class(dag: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Undirect each edge that neither colliders nor background knowledge compel."""
    in_collider = dag & _via(_apart(dag), dag)
    graph = dag | (dag & ~in_collider & allowed.T).T
    while (compelled := meek_rules(graph) & dag).any():
        graph &= ~compelled.T
    return graph


def meek_rules(graph: np.ndarray) -> np.ndarray:
    """The undirected edges i - j that the rules of Meek (1995) direct as i -> j."""
    directed, undirected, apart = graph & ~graph.T, graph & graph.T, _apart(graph)
    compelled = undirected & (_via(directed.T, apart) | _via(directed, directed))
    for i, j in np.argwhere(undirected & ~compelled & _via(~apart, directed)):
        into_j = directed[:, j] & (graph[i] | graph[:, i])
        both = into_j & undirected[i]
        third = apart[np.ix_(both, both)].any()
        fourth = directed[np.ix_(undirected[i] & apart[j], into_j)].any()
        compelled[i, j] = third or fourth
    return compelled


def reachable(graph: np.ndarray, start: int) -> np.ndarray:
    """The nodes that a walk from `start` can reach, itself included."""
    return breadth_first_order(csr_array(graph), start, return_predecessors=False)


def is_clique(graph: np.ndarray, nodes: list[int]) -> bool:
    return all(graph[a, b] or graph[b, a] for i, a in enumerate(nodes) for b in nodes[:i])


def members(mask: np.ndarray) -> list[int]:
    return mask.nonzero()[0].tolist()


def _can_be_sink(graph: np.ndarray, node: int) -> bool:
    if (graph[node] & ~graph[:, node]).any():
        return False
    adjacent = members(graph[:, node])
    return all(
        graph[neighbour, other] or graph[other, neighbour]
        for neighbour in members(graph[node])
        for other in adjacent
        if other != neighbour
    )


def _apart(graph: np.ndarray) -> np.ndarray:
    return ~(graph | graph.T | np.eye(len(graph), dtype=bool))


def _via(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether some k has first[i, k] and second[k, j]. Floats make the product fast."""
    return first.astype(np.float32) @ second.astype(np.float32) > 0
