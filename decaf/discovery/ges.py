"""Greedy equivalence search (Chickering, 2002), within background knowledge."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from .counts import Contingency
from .pdag import equivalence_class, is_clique, members, reachable, to_dag

_MAX_TURNED = 2  # neighbours that one move may direct; keeps dense graphs from exploding
_MIN_GAIN = 1e-6
WIDE, _CANDIDATES = 60, 12  # in a table of more columns, each is tried with only its closest


class _Move(NamedTuple):
    """Insert or delete x -> y, and direct the edges between y and `turned`."""

    gain: float
    x: int
    y: int
    turned: tuple[int, ...]


def ges(counts: Contingency, allowed: np.ndarray, required: np.ndarray) -> np.ndarray:
    """The adjacency matrix of a DAG that no insertion or deletion improves."""
    search = _Search(counts, allowed, required)
    while search.step(inserting=True):
        while search.step(inserting=True):
            pass
        while search.step(inserting=False):
            pass
    return search.dag


class _Search:
    def __init__(self, counts: Contingency, allowed: np.ndarray, required: np.ndarray) -> None:
        self.counts, self.allowed, self.required = counts, allowed, required
        self.dag, self.graph = required, equivalence_class(required, allowed)
        self._tried = allowed & counts.nearest(_CANDIDATES) if len(allowed) > WIDE else allowed
        self._insertions_by_state: dict[tuple[int, bytes], list[_Move]] = {}

    def step(self, *, inserting: bool) -> bool:
        """Make the best valid move, and say whether there was one."""
        find = self._cached_insertions if inserting else self._deletions
        moves = [move for y in range(len(self.graph)) for move in find(y)]
        for move in sorted(moves, reverse=True):
            graph = self._insert(move) if inserting else self._delete(move)
            dag = None if graph is None else to_dag(graph)
            if dag is not None and self._obeys_knowledge(dag) and self._improves(dag):
                self.dag, self.graph = dag, equivalence_class(dag, self.allowed)
                return True
        return False

    def _cached_insertions(self, y: int) -> list[_Move]:
        """The insertions at y change only when the edges at y or at its neighbours do."""
        near = [y, *self._neighbours(y)]
        state = (y, self.graph[near].tobytes() + self.graph[:, near].tobytes())
        if state not in self._insertions_by_state:
            self._insertions_by_state[state] = list(self._insertions(y))
        return self._insertions_by_state[state]

    def _insertions(self, y: int) -> Iterator[_Move]:
        parents, neighbours = self._parents(y), self._neighbours(y)
        for x in members(self._tried[:, y] & ~self.graph[y] & ~self.graph[:, y]):
            shared = self._shared(x, y)
            for turned in _subsets([node for node in neighbours if node not in shared]):
                if is_clique(self.graph, [*shared, *turned]):
                    gain = self._gain(x, y, {*parents, *shared, *turned})
                    if gain > _MIN_GAIN:
                        yield _Move(gain, x, y, turned)

    def _deletions(self, y: int) -> Iterator[_Move]:
        for x in members(self.graph[:, y] & ~self.required[:, y]):
            shared = self._shared(x, y)
            for turned in _subsets(shared):
                kept = [node for node in shared if node not in turned]
                if is_clique(self.graph, kept):
                    gain = -self._gain(x, y, {*self._parents(y), *kept} - {x})
                    if gain > _MIN_GAIN:
                        yield _Move(gain, x, y, turned)

    def _insert(self, move: _Move) -> np.ndarray | None:
        unblocked = self.graph.copy()
        unblocked[:, [*self._shared(move.x, move.y), *move.turned]] = False
        if move.x in reachable(unblocked, move.y):
            return None
        graph = self.graph.copy()
        graph[move.x, move.y] = True
        graph[move.y, list(move.turned)] = False
        return graph

    def _delete(self, move: _Move) -> np.ndarray:
        graph = self.graph.copy()
        graph[move.x, move.y] = graph[move.y, move.x] = False
        for node in move.turned:
            graph[node, move.y] = False
            graph[node, move.x] &= not graph[move.x, node]
        return graph

    def _obeys_knowledge(self, dag: np.ndarray) -> bool:
        return not ((dag & ~self.allowed) | (self.required & ~dag)).any()

    def _improves(self, dag: np.ndarray) -> bool:
        """Knowledge can void a move's local gain, so the whole score has the last word."""
        score = self.counts.score
        changed = members((dag != self.dag).any(axis=0))
        gains = (score(y, members(dag[:, y])) - score(y, members(self.dag[:, y])) for y in changed)
        return sum(gains) > _MIN_GAIN

    def _gain(self, x: int, y: int, parents: set[int]) -> float:
        return self.counts.score(y, parents | {x}) - self.counts.score(y, parents)

    def _parents(self, y: int) -> list[int]:
        return members(self.graph[:, y] & ~self.graph[y])

    def _neighbours(self, y: int) -> list[int]:
        return members(self.graph[:, y] & self.graph[y])

    def _shared(self, x: int, y: int) -> list[int]:
        """The neighbours of y that are adjacent to x."""
        return members(self.graph[:, y] & self.graph[y] & (self.graph[x] | self.graph[:, x]))


def _subsets(nodes: list[int]) -> Iterator[tuple[int, ...]]:
    for size in range(_MAX_TURNED + 1):
        yield from combinations(nodes, size)
