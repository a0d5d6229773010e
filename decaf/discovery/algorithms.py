"""Two searches for a causal graph, within background knowledge: GES and PC.

Partially directed graphs are boolean matrices. graph[i, j] alone is the edge i -> j; with
graph[j, i] too, it is the undirected edge i - j.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import combinations, islice
from math import lgamma, log, prod
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, gammaln

_MAX_TURNED = 2  # neighbours that one move may direct; keeps dense graphs from exploding
_MIN_GAIN = 1e-6
WIDE, _CANDIDATES = 60, 12  # in a table of more columns, each is tried with only its closest

_PC_ALPHA = 0.01
_MAX_GIVEN = 3  # past this, tables of counts are too sparse to test
_MAX_TESTS = 200  # for one edge and one size of conditioning set


def pair_counts(codes: np.ndarray) -> np.ndarray:
    """How many rows have each two codes, with all columns' codes side by side on both axes."""
    sizes = codes.max(axis=0) + 1
    slots, counts = codes + (sizes.cumsum() - sizes), np.zeros((sizes.sum(), sizes.sum()))
    for chunk in np.array_split(slots, len(slots) // 4096 + 1):
        indicators = np.zeros((len(chunk), len(counts)), dtype=np.float32)
        np.put_along_axis(indicators, chunk, 1, axis=1)
        counts += indicators.T @ indicators
    return counts


class Contingency:
    """Scores and independence tests on a table of small integer codes, cached by family."""

    def __init__(self, codes: np.ndarray) -> None:
        self.n_rows, self.n_columns = codes.shape
        self._columns = np.ascontiguousarray(codes.T, np.int32)
        self._sizes = (codes.max(axis=0) + 1).tolist()
        self._scores: dict[tuple[int, frozenset[int]], float] = {}
        self._last_counted: tuple[frozenset[int], int] | None = None

    def score(self, child: int, parents: Iterable[int], added: int | None = None) -> float:
        """Score a child given its parents: the mean of BIC and BDeu, with a prior of one row.

        BIC alone gives up weak edges among rare values, and BDeu alone chases near copies. Giving
        one parent apart, as `added`, makes it quick to try many beside the same others.
        """
        others = frozenset(parents)
        key = child, others if added is None else others | {added}
        if key not in self._scores:
            table = self._table(others, child, added)
            strata, size = prod(self._sizes[parent] for parent in key[1]), self._sizes[child]
            fit = self._fit(table, strata * size) - self._fit(table.sum(axis=1), strata)
            self._scores[key] = (fit - min(strata, 10**100) * (size - 1) * log(self.n_rows) / 2) / 2
        return self._scores[key]

    @cached_property
    def closest(self) -> np.ndarray:
        """Which pairs of columns are among the few most closely linked, for either of them."""
        starts = np.cumsum([0, *self._sizes])
        counts = pair_counts(self._columns.T)
        expected = np.outer(counts.diagonal(), counts.diagonal()).clip(1) / self.n_rows
        terms = (counts - expected) ** 2 / expected
        pearson = np.add.reduceat(np.add.reduceat(terms, starts[:-1]), starts[:-1], axis=1)
        freedom = np.outer(np.diff(starts) - 1, np.diff(starts) - 1).clip(1)
        strengths = (pearson - freedom) / np.sqrt(freedom)
        np.fill_diagonal(strengths, -np.inf)
        is_near = (-strengths).argsort(axis=1, kind="stable").argsort(axis=1) < _CANDIDATES
        return is_near | is_near.T

    def p_value(self, x: int, y: int, given: Iterable[int]) -> float:
        """Pearson's test that x and y are independent given other columns.

        Degrees of freedom count only the values that occur in each stratum.
        """
        table = self._table(frozenset(given), x, y)
        by_x, by_y = table.sum(axis=2), table.sum(axis=1)
        totals = by_x.sum(axis=1).clip(1)
        expected = by_x[:, :, None] * by_y[:, None, :] / totals[:, None, None]
        statistic = ((table - expected) ** 2 / np.where(expected > 0, expected, 1)).sum()
        free_x, free_y = ((np.count_nonzero(by, axis=1) - 1).clip(0) for by in (by_x, by_y))
        freedom = free_x @ free_y
        return float(chdtrc(freedom, statistic)) if freedom else 1.0

    def _fit(self, counts: np.ndarray, n_cells: int) -> float:
        """What some counts add to the log-likelihood, and to the Dirichlet evidence."""
        seen, prior = counts[counts > 0], 1 / min(n_cells, 10**100)
        return float(
            (seen * np.log(seen) + gammaln(seen + prior)).sum() - len(seen) * lgamma(prior)
        )

    def _table(self, given: frozenset[int], first: int, second: int | None) -> np.ndarray:
        """Counts of shape (strata of `given`, the first column's size, the second's or 1)."""
        if (given, first) != self._last_counted:
            self._last_counted, self._cells = (given, first), self._cells_of(given, first)
        (cells, n_strata), widest = self._cells, max(self._sizes)
        shape = n_strata, self._sizes[first], widest
        cells = cells if second is None else cells + self._columns[second]
        counts = np.bincount(cells, minlength=prod(shape)).reshape(shape)
        return counts[..., : 1 if second is None else self._sizes[second]]

    def _cells_of(self, given: frozenset[int], first: int) -> tuple[np.ndarray, int]:
        """Each row's place in such a table, but for its second column; and the number of strata."""
        cells, n_strata = np.zeros(self.n_rows, np.int32), 1
        for column in sorted(given):
            cells *= self._sizes[column]
            cells += self._columns[column]
            n_strata *= self._sizes[column]
            if n_strata > self.n_rows:  # most strata are empty: number the others afresh
                seen, cells[:] = np.unique(cells, return_inverse=True)
                n_strata = len(seen)
        return (cells * self._sizes[first] + self._columns[first]) * max(self._sizes), n_strata


class _Move(NamedTuple):
    """Insert or delete x -> y, and direct the edges between y and `turned`."""

    gain: float
    x: int
    y: int
    turned: tuple[int, ...]


def ges(counts: Contingency, allowed: np.ndarray, required: np.ndarray) -> np.ndarray:
    """Greedy equivalence search (Chickering, 2002).

    Returns the adjacency matrix of a DAG whose score no insertion or deletion of an edge improves.
    """
    search = _GreedySearch(counts, allowed, required)
    while search.step(inserting=True):
        while search.step(inserting=True):
            pass
        while search.step(inserting=False):
            pass
    return search.dag


class _GreedySearch:
    def __init__(self, counts: Contingency, allowed: np.ndarray, required: np.ndarray) -> None:
        self.counts, self.allowed, self.required = counts, allowed, required
        self.dag, self.graph = required, equivalence_class(required, allowed)
        self._tried = allowed & counts.closest if len(allowed) > WIDE else allowed
        self._insertions_at: dict[int, list[_Move]] = {}

    def step(self, *, inserting: bool) -> bool:
        """Make the best valid move, and say whether there was one."""
        find = self._cached_insertions if inserting else self._deletions
        moves = [move for y in range(len(self.graph)) for move in find(y)]
        for move in sorted(moves, reverse=True):
            graph = self._insert(move) if inserting else self._delete(move)
            dag = None if graph is None else to_dag(graph)
            if dag is not None and self._obeys_knowledge(dag) and self._improves(dag):
                self._move_to(dag)
                return True
        return False

    def _move_to(self, dag: np.ndarray) -> None:
        """The insertions at a node change only when the edges at it or at its neighbours do."""
        before, self.dag, self.graph = self.graph, dag, equivalence_class(dag, self.allowed)
        changed = before != self.graph
        is_touched = changed.any(axis=0) | changed.any(axis=1)
        is_stale = is_touched | (self.graph[is_touched] & self.graph.T[is_touched]).any(axis=0)
        for y in members(is_stale):
            self._insertions_at.pop(y, None)

    def _cached_insertions(self, y: int) -> list[_Move]:
        if y not in self._insertions_at:
            self._insertions_at[y] = list(self._insertions(y))
        return self._insertions_at[y]

    def _insertions(self, y: int) -> Iterator[_Move]:
        parents, neighbours = self._parents(y), self._neighbours(y)
        by_shared: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for x in members(self._tried[:, y] & ~self.graph[y] & ~self.graph[:, y]):
            by_shared[(*self._shared(x, y),)].append(x)
        # Moves that leave y the same other parents come one after another, and share their cells.
        for shared, candidates in by_shared.items():
            for turned in _subsets([node for node in neighbours if node not in shared]):
                if is_clique(self.graph, [*shared, *turned]):
                    for x in candidates:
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
        if reachable(unblocked, move.y)[move.x]:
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
        return self.counts.score(y, parents, x) - self.counts.score(y, parents)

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


def pc(counts: Contingency, allowed: np.ndarray, required: np.ndarray) -> np.ndarray:
    """The order-independent PC algorithm (Colombo and Maathuis, 2014).

    Returns the adjacency matrix of a DAG that agrees with the data's independences.
    """
    skeleton, separators = _skeleton(counts, allowed | allowed.T, required | required.T)
    graph = skeleton & skeleton.T & allowed & allowed.T | required
    for parent, child in np.argwhere(skeleton & allowed & ~allowed.T):
        graph[parent, child] |= not reachable(graph & ~graph.T, child)[parent]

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
                if counts.p_value(x, y, given) > _PC_ALPHA:
                    skeleton[x, y] = skeleton[y, x] = False
                    separators[x, y] = given
                    break
    return skeleton, separators


def _direct(graph: np.ndarray, parent: int, child: int) -> None:
    """Direct an undirected edge as asked, or the other way if that would close a cycle."""
    if graph[parent, child] and graph[child, parent]:
        if reachable(graph & ~graph.T, child)[parent]:
            parent, child = child, parent
        graph[child, parent] = False


def to_dag(graph: np.ndarray) -> np.ndarray | None:
    """Direct every edge without a new collider or a cycle, if possible (Dor and Tarsi, 1992)."""
    dag, left = graph & ~graph.T, graph.copy()
    n_children = dag.sum(axis=1)
    for _ in range(len(graph)):
        childless = reversed(members(n_children == 0))  # ties go to the table's own column order
        sink = next((node for node in childless if _can_be_sink(left, node)), None)
        if sink is None:
            return None
        n_children -= dag[:, sink]
        n_children[sink] = -1
        dag[:, sink] |= left[:, sink]
        left[sink] = left[:, sink] = False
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
    ends = np.flatnonzero(undirected.any(axis=0))  # only among these is anything left to direct
    among, into = np.ix_(ends, ends), directed[:, ends]
    compelled, is_near = np.zeros_like(graph), np.zeros_like(graph)
    compelled[among] = _via(into.T, apart[:, ends]) | _via(directed[ends], into)
    compelled &= undirected
    is_near[among] = _via(~apart[ends], into)
    for i, j in np.argwhere(undirected & ~compelled & is_near):
        into_j = directed[:, j] & (graph[i] | graph[:, i])
        both = into_j & undirected[i]
        third = apart[np.ix_(both, both)].any()
        fourth = directed[np.ix_(undirected[i] & apart[j], into_j)].any()
        compelled[i, j] = third or fourth
    return compelled


def reachable(graph: np.ndarray, start: int) -> np.ndarray:
    """Which nodes a walk from `start` can reach, itself included."""
    reached, waiting = np.arange(len(graph)) == start, [start]
    while waiting:
        for node in members(graph[waiting.pop()]):
            if not reached[node]:
                reached[node] = True
                waiting.append(node)
    return reached


def is_clique(graph: np.ndarray, nodes: list[int]) -> bool:
    """Whether an edge joins every two of these nodes."""
    return all(graph[a, b] or graph[b, a] for i, a in enumerate(nodes) for b in nodes[:i])


def members(mask: np.ndarray) -> list[int]:
    """The positions at which a mask is true."""
    return mask.nonzero()[0].tolist()


def _can_be_sink(graph: np.ndarray, node: int) -> bool:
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
