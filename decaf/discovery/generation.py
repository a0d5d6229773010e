"""The whole graph that a generator needs: discovered, able to keep the relations, and completed."""

from dataclasses import replace

import networkx as nx

from ..data import Table
from ..graph import Edge, Knowledge
from ..inference.planning import Planner
from ..schema.constraints import Lookup
from .completion import causal_order, complete, open_edges
from .search import discover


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
    real, given = prepared.rows.primitive, knowledge or Knowledge()
    target, protected = prepared.spec.target, prepared.spec.protected
    table = real.table if real.weights is None else real.population.table
    known, names = given.with_roles(target, protected), list(table.columns)
    allowed = nx.from_numpy_array(
        open_edges(known, names), create_using=nx.DiGraph, nodelist=names, edge_attr=None
    )
    planner = Planner(prepared, allowed, given.required)
    required = [
        *given.required,
        *(edge for relation in planner.relations for edge in relation.edges),
    ]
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
    aims = {name: [*own, *(b for a, b in settled if a == name)] for name, own in views.items()}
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
