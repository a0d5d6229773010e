"""From a table to a causal graph over its named columns."""

from collections.abc import Sequence

import networkx as nx
import numpy as np
import pandas as pd

from ..errors import require_choice, require_columns
from ..graph import Knowledge, adjacency
from ..schema.columns import require_table
from ..schema.encoders import fit_encoders
from ..schema.scales import primitive_table
from ..seeds import derive_seed
from .counts import Contingency
from .ges import ges
from .pc import pc

_ALGORITHMS = {"ges": ges, "pc": pc}
_MAX_ROWS = 50_000
_MAX_CELLS = 2_500_000  # a search takes time in rows times the square of columns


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
        resamples: Each edge's `stability` is the share of this many bootstrap resamples in which
            its two columns are joined, in either direction. With 0, edges have no `stability`.
    """
    require_choice(algorithm, _ALGORITHMS, "algorithm")
    names = list(table.columns)
    require_columns([] if target is None else [target], names, "target")
    require_columns(protected, names, "protected")
    knowledge = (knowledge or Knowledge()).with_roles(target, protected)
    rules = knowledge.allowed(names), adjacency(knowledge.required, names)

    # Fewer levels on fewer rows, or no parent would be worth its parameters.
    n_rows = min(len(table), _MAX_CELLS // max(len(names), 1))
    codes = coarse_codes(table, int(np.clip(n_rows**0.25 / 2, 3, 6)), min(n_rows, _MAX_ROWS))
    dag = _ALGORITHMS[algorithm](Contingency(codes), *rules)
    joined = np.zeros(dag.shape)
    random = np.random.default_rng(derive_seed(seed, "resample"))
    for _ in range(resamples):
        again = _ALGORITHMS[algorithm](Contingency(random.choice(codes, len(codes))), *rules)
        joined += again | again.T

    graph = nx.DiGraph()
    graph.add_nodes_from(names)
    for parent, child in np.argwhere(dag):
        stability = {"stability": float(joined[parent, child] / resamples)} if resamples else {}
        graph.add_edge(names[parent], names[child], origin="discovered", **stability)
    knowledge.check(graph)
    return graph


def coarse_codes(table: pd.DataFrame, levels: int, n_rows: int = _MAX_ROWS) -> np.ndarray:
    """Coarse codes of as many rows as a search needs."""
    require_table(table)
    rows = primitive_table(table.sample(n_rows, random_state=0) if len(table) > n_rows else table)
    encoders = fit_encoders(rows)
    return np.column_stack(
        [each.coarsen(each.encode(rows[each.name]), levels) for each in encoders]
    )
