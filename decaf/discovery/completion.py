"""Add the edges that a sparse graph leaves out and the generator needs.

Theorem 2 of the paper asks only for a graph that the data is Markov to, and extra edges keep that
true. So the discovered graph fixes the order, and each column gains earlier columns as parents for
as long as one of them still tells something about it.
"""

from collections.abc import Mapping
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ..graph import Knowledge
from .search import coarse_codes

_LEVELS = 10
_MAX_PARENTS = 24
_ALPHA = 0.01
_TARGET_ALPHA = 0.2  # a weak predictor left out of the target costs more than a needless one
_NEGLIGIBLE = 1e-5  # a variance under this is rounding, or a level that hardly occurs


def complete(
    graph: nx.DiGraph,
    table: pd.DataFrame,
    knowledge: Knowledge,
    target: str | None = None,
    views: Mapping[str, list[str]] | None = None,
    aims: Mapping[str, list[str]] | None = None,
) -> nx.DiGraph:
    """A copy of the graph with more edges, each marked `origin="added"`.

    Args:
        views: By column, what its children see of the table: by default, that column.
        aims: By column, what its parents should predict: by default, the same.
    """
    names, position = list(graph), {name: at for at, name in enumerate(table.columns)}
    views = views or {name: [name] for name in names}
    owners = {position[view]: name for name, own in views.items() for view in own}
    allowed = pd.DataFrame(open_edges(knowledge, names), names, names)
    codes = coarse_codes(table, _LEVELS)
    covariance, order = _indicator_covariance(codes), causal_order(graph, knowledge, names)

    completed = graph.copy()
    for at, child in enumerate(order):
        is_open = allowed[child].to_dict()
        earlier = [name for name in order[:at] if is_open[name] or graph.has_edge(name, child)]
        most = _MAX_PARENTS + sum(own == child for _, own in knowledge.required)
        for aim in (aims or views)[child] if earlier else []:
            residual = _PartialCovariance(
                covariance, position[aim], [position[v] for n in earlier for v in views[n]]
            )
            unused = list(completed.predecessors(child))
            while completed.in_degree(child) < min(most, len(earlier)):
                for view in (view for name in unused for view in views[name]):
                    residual.explain_by(position[view])
                best = residual.best_predictor(
                    len(codes), _TARGET_ALPHA if child == target else _ALPHA
                )
                if best is None:
                    break
                unused = [owners[best]]
                completed.add_edge(owners[best], child, origin="added")
    return completed


def open_edges(knowledge: Knowledge, names: list[str]) -> np.ndarray:
    """Roots may gain each other as parents, or the output would lose their joint mix."""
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
    n_columns, levels = codes.shape[1], codes.max() + 1
    slots = codes + levels * np.arange(n_columns)
    products = np.zeros((n_columns * levels, n_columns * levels))
    for chunk in np.array_split(slots, len(slots) // 4096 + 1):
        indicators = np.zeros((len(chunk), len(products)), dtype=np.float32)
        np.put_along_axis(indicators, chunk, 1, axis=1)
        products += indicators.T @ indicators
    shares = products.diagonal() / len(codes)
    covariance = products / len(codes) - np.outer(shares, shares)
    return covariance.reshape(n_columns, levels, n_columns, levels)


class _PartialCovariance:
    """What is left of a child and its possible parents after regressing on the chosen ones."""

    def __init__(self, covariance: np.ndarray, child: int, others: list[int]) -> None:
        self._covariance, self._columns = covariance, [child, *others]
        self._own = covariance[self._columns, :, self._columns]
        self._with_child = covariance[self._columns, :, child]
        self._factor = np.zeros((*self._own.shape[:2], 0))  # a block Cholesky factor

    def explain_by(self, parent: int) -> None:
        at = self._columns.index(parent)
        with_parent = self._covariance[self._columns, :, parent] - self._factor @ self._factor[at].T
        whitener = _whitener(self._own[at])
        block = with_parent @ whitener[:, whitener.any(axis=0)]
        self._own -= block @ block.transpose(0, 2, 1)
        self._with_child -= block @ block[0].T
        self._factor = np.concatenate([self._factor, block], axis=2)

    def best_predictor(self, n_rows: int, alpha: float) -> int | None:
        """The column with the most left to tell, by Pillai's trace, unless chance explains it."""
        whiteners = _whitener(self._own)
        correlations = whiteners[1:].transpose(0, 2, 1) @ self._with_child[1:] @ whiteners[0]
        statistic = n_rows * (correlations**2).sum(axis=(1, 2))
        ranks = whiteners.any(axis=1).sum(axis=1)
        freedom = ranks[1:] * ranks[0]
        significant = (freedom > 0) & (chdtrc(freedom.clip(1), statistic) < alpha)
        if not significant.any():
            return None
        return self._columns[1 + np.where(significant, statistic - freedom, -np.inf).argmax()]


def _whitener(covariance: np.ndarray) -> np.ndarray:
    """W with W.T @ covariance @ W the identity, and zero columns where nothing varies."""
    variances, axes = np.linalg.eigh(covariance)
    return axes * np.where(variances > _NEGLIGIBLE, variances, np.inf)[..., None, :] ** -0.5
