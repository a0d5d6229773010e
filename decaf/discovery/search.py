"""From a table to a causal graph over its columns, and on to the graph that a generator needs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ..data import Table
from ..errors import require_choice, require_columns
from ..graph import Edge, Knowledge, adjacency
from ..inference.planning import Planner
from ..schema.columns import require_table
from ..schema.constraints import Limits, Lookup
from ..schema.encoders import fit_encoders
from ..schema.scales import primitive_table
from ..seeds import derive_seed
from .algorithms import Contingency, ges, pair_counts, pc

_ALGORITHMS = {"ges": ges, "pc": pc}
_MAX_ROWS = 50_000
_MAX_CELLS = 2_500_000  # a search takes time in rows times the square of columns

_LEVELS = 10
_MAX_PARENTS = 32
_ALPHA, _ROOT_ALPHA = 0.03, 0.001
_TARGET_ALPHA = 0.2  # a weak predictor left out of the target costs more than a needless one
_NEGLIGIBLE = 1e-5  # a variance under this is rounding, or a level that hardly occurs


def discover(
    table: pd.DataFrame,
    *,
    target: str | None = None,
    protected: Sequence[str] = (),
    knowledge: Knowledge | None = None,
    algorithm: str = "ges",
    resamples: int = 10,
    seed: int = 0,
) -> nx.DiGraph:
    """Find a sparse DAG over the table's columns, not yet completed for generation.

    Numbers are cut into a few ranges and "missing" counts as a value, so any mix of types works.
    Where the data cannot tell an edge's direction, the table's column order decides.

    Args:
        target: A sink, unless the knowledge says otherwise.
        protected: Roots, unless the knowledge says otherwise.
        algorithm: "ges" searches by score, "pc" by tests of independence.
        resamples: Each edge's `stability` is the share of this many random halves of the rows in
            which its two columns are joined, in either direction (Meinshausen and Bühlmann, 2010).
            With 0, edges have no `stability`.
    """
    require_choice(algorithm, _ALGORITHMS, "algorithm")
    names = list(table.columns)
    require_columns([] if target is None else [target], names, "target")
    require_columns(protected, names, "protected")
    knowledge = (knowledge or Knowledge()).with_roles(target, protected)
    allowed, required = knowledge.allowed(names), adjacency(knowledge.required, names)

    # Fewer levels on fewer rows, or no parent would be worth its parameters.
    n_rows = min(len(table), _MAX_CELLS // max(len(names), 1))
    codes = coarse_codes(table, int(np.clip(n_rows**0.25 / 2, 3, 6)), min(n_rows, _MAX_ROWS))
    search, counts = _ALGORITHMS[algorithm], Contingency(codes)
    dag = search(counts, allowed, required)
    joined = np.zeros(dag.shape)
    random = np.random.default_rng(derive_seed(seed, "resample"))
    for _ in range(resamples):
        half = random.choice(codes, (len(codes) + 1) // 2, replace=False)
        # Only the edges that were found need a verdict, and their rivals are the closest columns.
        again = search(Contingency(half), allowed & (dag | dag.T | counts.closest), required)
        joined += again | again.T

    graph = nx.DiGraph()
    graph.add_nodes_from(names)
    for parent, child in np.argwhere(dag):
        stability = {"stability": float(joined[parent, child] / resamples)} if resamples else {}
        graph.add_edge(names[parent], names[child], origin="discovered", **stability)
    knowledge.check(graph)
    return graph


def coarse_codes(table: pd.DataFrame, levels: int, n_rows: int = _MAX_ROWS) -> np.ndarray:
    """Encode up to `n_rows` of a table's rows, with about `levels` codes a column."""
    require_table(table)
    rows = primitive_table(table.sample(n_rows, random_state=0) if len(table) > n_rows else table)
    encoders = fit_encoders(rows)
    return np.column_stack(
        [each.coarsen(each.encode(rows[each.name]), levels) for each in encoders]
    )


def discover_graph(
    prepared: Table,
    knowledge: Knowledge | None = None,
    *,
    algorithm: str = "ges",
    resamples: int = 0,
    seed: int = 0,
) -> nx.DiGraph:
    """The graph that a generator needs: discovered, able to keep the relations, and completed.

    Weights can join columns that the rows do not, so edges are sought in the population.
    """
    real, given = prepared.evidence.primitive, knowledge or Knowledge()
    target, protected = prepared.spec.target, prepared.spec.protected
    table = real.table if real.weights is None else real.population.table
    known, names = given.with_roles(target, protected), list(table.columns)
    allowed = nx.from_numpy_array(
        open_edges(known, names), create_using=nx.DiGraph, nodelist=names, edge_attr=None
    )
    planner = Planner(prepared, allowed, given.required)
    directed = [each for each in planner.relations if not isinstance(each, Limits)]
    required = [*given.required, *(edge for relation in directed for edge in relation.edges)]
    maps = _keepable(planner.maps, allowed, required)
    others = [(n, second) for first, second in maps for n in names if n not in (first, second)]
    given = replace(given, required=[*required, *maps], forbidden=[*given.forbidden, *others])
    graph = discover(
        table,
        target=target,
        protected=protected,
        knowledge=given,
        algorithm=algorithm,
        resamples=resamples,
        seed=seed,
    )

    known = given.with_roles(target, protected)
    order = causal_order(graph, known, names)
    earlier = {
        name: [other for other in order[:at] if allowed.has_edge(other, name)]
        for at, name in enumerate(order)
    }
    # A limit can be kept in either direction, so it follows the causal order.
    limits = [each for each in planner.relations if isinstance(each, Limits)]
    wanted = [sorted(each.columns, key=order.index) for each in limits]
    # Exceptions may have outcomes of their own.
    excepted = [n for each in planner.relations if each.has_exceptions for n in each.order[-2:]]
    wanted += [[name, target] for name in excepted if target is not None]
    is_open = pd.DataFrame(open_edges(known, names), names, names)
    for parent, child in wanted:
        is_forward = order.index(parent) < order.index(child)
        if is_forward and is_open.loc[parent, child] and not graph.has_edge(parent, child):
            graph.add_edge(parent, child, origin="added")
    schema = planner.schema_for(earlier | {second: [first] for first, second in maps})
    for transform in schema.transforms:
        new = [n for n in transform.inputs if n in graph and not graph.has_edge(n, transform.name)]
        graph.add_edges_from(((name, transform.name) for name in new), origin="added")
    # What settles a later column needs that column's causes too.
    settled = [
        *maps,
        *(each.order for each in schema.computed.values() if isinstance(each, Lookup)),
    ]
    views = {name: [name, *schema.parts(name)] for name in names}
    aims = {name: [*seen, *(b for a, b in settled if a == name)] for name, seen in views.items()}
    return complete(graph, schema.with_parts(table), known, target, views, aims)


def _keepable(maps: list[Edge], allowed: nx.DiGraph, required: list[Edge]) -> list[Edge]:
    """Those whose second coordinate can have the first as its only parent."""
    graph = nx.DiGraph(required)
    graph.add_nodes_from(allowed)
    return [
        (first, second)
        for first, second in maps
        if allowed.has_edge(first, second) and set(graph.predecessors(second)) <= {first}
        if not nx.has_path(graph, second, first)
    ]


def complete(
    graph: nx.DiGraph,
    table: pd.DataFrame,
    knowledge: Knowledge,
    target: str | None = None,
    views: Mapping[str, list[str]] | None = None,
    aims: Mapping[str, list[str]] | None = None,
) -> nx.DiGraph:
    """Return a copy of the graph with the edges that a generator needs, as `origin="added"`.

    Theorem 2 of the paper asks only for a graph that the data is Markov to, and extra edges keep
    that true. So the discovered graph fixes the order, and each column gains earlier columns as
    parents for as long as one of them still tells something about it. A root that is linked to it
    at all is always one, so that no group's difference has to survive a chain of other columns.

    Args:
        views: By column, what its children see of the table: by default, that column.
        aims: By column, what its parents should predict: by default, the same.
    """
    names, position = list(graph), {name: at for at, name in enumerate(table.columns)}
    views = views or {name: [name] for name in names}
    owners = {position[view]: name for name, seen in views.items() for view in seen}
    allowed = pd.DataFrame(open_edges(knowledge, names), names, names)
    codes = coarse_codes(table, _LEVELS)
    covariance, order = _indicator_covariance(codes), causal_order(graph, knowledge, names)

    completed = graph.copy()
    for at, child in enumerate(order):
        is_open = allowed[child].to_dict()
        earlier = [name for name in order[:at] if is_open[name] or graph.has_edge(name, child)]
        most = _MAX_PARENTS + sum(head == child for _, head in knowledge.required)
        for aim in (aims or views)[child] if earlier else []:
            residual = _PartialCovariance(
                covariance, position[aim], [position[v] for n in earlier for v in views[n]]
            )
            linked = (owners[view] for view in residual.predictors(len(codes), _ROOT_ALPHA))
            roots = [n for n in linked if n in knowledge.roots and not completed.has_edge(n, child)]
            completed.add_edges_from(((root, child) for root in roots), origin="added")
            unused = list(completed.predecessors(child))
            while completed.in_degree(child) < min(most, len(earlier)):
                for view in (view for name in unused for view in views[name]):
                    residual.explain_by(position[view])
                best = residual.predictors(len(codes), _TARGET_ALPHA if child == target else _ALPHA)
                if not best:
                    break
                unused = [owners[best[0]]]
                completed.add_edge(unused[0], child, origin="added")
    return completed


def open_edges(knowledge: Knowledge, names: list[str]) -> np.ndarray:
    """Which edges a completed graph may have, as a matrix.

    Roots may gain each other as parents, or the output would lose their joint mix.
    """
    is_root = np.array([name in knowledge.roots for name in names])
    among_roots = replace(knowledge, roots=()).allowed(names) & np.outer(is_root, is_root)
    return knowledge.allowed(names) | among_roots


def causal_order(graph: nx.DiGraph, knowledge: Knowledge, names: list[str]) -> list[str]:
    """A topological order with roots early and sinks late, so that the most edges stay open."""
    tiers = {name: number for number, tier in enumerate(knowledge.tiers) for name in tier}

    def priority(name: str) -> tuple[int, ...]:
        place = (name in knowledge.sinks) - (name in knowledge.roots)
        return place, tiers.get(name, 0), names.index(name)

    return list(nx.lexicographical_topological_sort(graph, key=priority))


def _indicator_covariance(codes: np.ndarray) -> np.ndarray:
    """Covariance of the one-hot columns, shape (columns, levels, columns, levels)."""
    sizes, products = codes.max(axis=0) + 1, pair_counts(codes)
    shares = products.diagonal() / len(codes)
    is_level = np.arange(sizes.max()) < sizes[:, None]  # the others are padding
    covariance = np.zeros((is_level.size, is_level.size))
    covariance[np.ix_(is_level.ravel(), is_level.ravel())] = products / len(codes) - np.outer(
        shares, shares
    )
    return covariance.reshape(*is_level.shape, *is_level.shape)


class _PartialCovariance:
    """What is left of a child and its possible parents after regressing on the chosen ones."""

    def __init__(self, covariance: np.ndarray, child: int, others: list[int]) -> None:
        self._covariance, self._columns = covariance, [child, *others]
        self._variances = covariance[self._columns, :, self._columns]
        self._with_child = covariance[self._columns, :, child]
        self._factor = np.zeros((*self._variances.shape[:2], 0))  # a block Cholesky factor

    def explain_by(self, parent: int) -> None:
        at = self._columns.index(parent)
        with_parent = self._covariance[self._columns, :, parent] - self._factor @ self._factor[at].T
        whitener = _whitener(self._variances[at])
        block = with_parent @ whitener[:, whitener.any(axis=0)]
        self._variances -= block @ block.transpose(0, 2, 1)
        self._with_child -= block @ block[0].T
        self._factor = np.concatenate([self._factor, block], axis=2)

    def predictors(self, n_rows: int, alpha: float) -> list[int]:
        """The columns that tell more than chance would, by Pillai's trace, the best first."""
        whiteners = _whitener(self._variances)
        correlations = whiteners[1:].transpose(0, 2, 1) @ self._with_child[1:] @ whiteners[0]
        statistic = n_rows * (correlations**2).sum(axis=(1, 2))
        ranks = whiteners.any(axis=1).sum(axis=1)
        freedom = ranks[1:] * ranks[0]
        significant = (freedom > 0) & (chdtrc(freedom.clip(1), statistic) < alpha)
        order = np.argsort(freedom - statistic, kind="stable")
        return [self._columns[1 + at] for at in order[significant[order]]]


def _whitener(covariance: np.ndarray) -> np.ndarray:
    """W with W.T @ covariance @ W the identity, and zero columns where nothing varies."""
    variances, axes = np.linalg.eigh(covariance)
    return axes * np.where(variances > _NEGLIGIBLE, variances, np.inf)[..., None, :] ** -0.5
