"""The order-independent PC algorithm (Colombo and Maathuis, 2014), within background knowledge."""

from itertools import combinations, islice

import numpy as np

from .counts import Contingency
from .pdag import meek_rules, members, reachable, to_dag

_ALPHA = 0.01
_MAX_GIVEN = 3  # past this, tables of counts are too sparse to test
_MAX_TESTS = 200  # for one edge and one size of conditioning set


def pc(counts: Contingency, allowed: np.ndarray, required: np.ndarray) -> np.ndarray:
    """The adjacency matrix of a DAG that agrees with the data's independences."""
    skeleton, separators = _skeleton(counts, allowed | allowed.T, required | required.T)
    graph = skeleton & skeleton.T & allowed & allowed.T | required
    for parent, child in np.argwhere(skeleton & allowed & ~allowed.T):
        graph[parent, child] |= parent not in reachable(graph & ~graph.T, child)

    for (x, y), separator in separators.items():
        for middle in members(graph[x] & graph[y]):
            if middle not in separator:
                _direct(graph, x, middle)
                _direct(graph, y, middle)

    # Tests on finite data can contradict each other; then direct one edge by fiat and go on.
    while True:
        while len(compelled := np.argwhere(meek_rules(graph))):
            _direct(graph, *compelled[0])
        if (dag := to_dag(graph)) is not None:
            return dag
        _direct(graph, *np.argwhere(graph & graph.T)[0])


def _skeleton(
    counts: Contingency, possible: np.ndarray, required: np.ndarray
) -> tuple[np.ndarray, dict[tuple[int, int], tuple[int, ...]]]:
    """The edges that no set of columns explains away, and the sets that explained the others."""
    skeleton, separators = possible.copy(), {}
    for size in range(_MAX_GIVEN + 1):
        adjacent = [members(row) for row in skeleton]
        for x, y in np.argwhere(np.triu(skeleton & ~required)).tolist():
            sides = ([node for node in adjacent[a] if node != b] for a, b in ((x, y), (y, x)))
            subsets = {s for side in sides for s in islice(combinations(side, size), _MAX_TESTS)}
            for given in sorted(subsets):
                if counts.p_value(x, y, given) > _ALPHA:
                    skeleton[x, y] = skeleton[y, x] = False
                    separators[x, y] = given
                    break
    return skeleton, separators


def _direct(graph: np.ndarray, parent: int, child: int) -> None:
    """Direct an undirected edge as asked, or the other way if that would close a cycle."""
    if graph[parent, child] and graph[child, parent]:
        if parent in reachable(graph & ~graph.T, child):
            parent, child = child, parent
        graph[child, parent] = False
