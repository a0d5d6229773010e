"""How a causal graph can keep a relation: one of its columns is made last, from the others."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import networkx as nx
import pandas as pd

from ..graph import Edge
from ..schema.bins import FEW_NUMBERS
from ..schema.columns import is_number
from ..schema.scales import Scale
from .relation import Spellings, is_count, is_lookup, parsed


@dataclass(frozen=True)
class Way:
    """A relation's columns in the order of their making.

    The last one is computed from the others, or else drawn from the values that they leave open.
    """

    text: str
    columns: list[str]
    computes: bool = False

    @property
    def child(self) -> str:
        return self.columns[-1]

    @property
    def edges(self) -> list[Edge]:
        if is_count(self.text):
            return list(combinations(self.columns, 2))
        return [(parent, self.child) for parent in self.columns[:-1]]


def choose_ways(
    relations: Sequence[Spellings],
    rows: pd.DataFrame,
    scales: Mapping[str, Scale],
    allowed: nx.DiGraph,
    required: Sequence[Edge] = (),
    not_computed: Sequence[str | None] = (),
) -> list[Way]:
    """For each relation, its best way within the allowed edges that closes no cycle, if any."""
    graph, ways = nx.DiGraph(required), list[Way]()
    graph.add_nodes_from(rows.columns)
    for spellings in relations:
        computed = {*not_computed, *(way.child for way in ways if way.computes)}
        narrowed = {way.child for way in ways if is_lookup(way.text) and not way.computes}
        for way in _ways(spellings, rows, scales, allowed, computed | narrowed):
            is_open = all(
                allowed.has_edge(parent, child) and not nx.has_path(graph, child, parent)
                for parent, child in way.edges
            )
            if is_open and not (way.computes and way.child in computed):
                graph.add_edges_from(way.edges)
                ways.append(way)
                break
    return ways


def _ways(
    spellings: Spellings,
    rows: pd.DataFrame,
    scales: Mapping[str, Scale],
    allowed: nx.DiGraph,
    settled: set[str | None],
) -> Iterator[Way]:
    text, rule = spellings[0], parsed(spellings[0])
    columns = rule.columns
    if rule.derived:
        for own in map(parsed, spellings):
            yield Way(own.text, [*own.inputs, str(own.derived)], computes=True)
    elif is_lookup(text):
        # A city and then one of its postcodes: few cities are far easier to learn than many codes.
        if columns[0] not in settled and all(_has_exact_codes(rows[name]) for name in columns):
            yield Way(text, columns[::-1])
        yield Way(text, columns, computes=True)
    elif is_count(text):
        columns = sorted(columns, key=allowed.subgraph(columns).in_degree)
    elif rule.ordered_pairs:
        # A start and then its end, but a whole and then its part.
        scale = scales.get(columns[0])
        columns = columns if scale and scale.kind in ("date", "datetime", "time") else columns[::-1]
    else:
        columns = sorted(columns, key=lambda name: rows[name].nunique())
    for child in reversed(columns):
        yield Way(text, [*(name for name in columns if name != child), child])


def _has_exact_codes(column: pd.Series) -> bool:
    return not is_number(column) or column.nunique() <= FEW_NUMBERS
