"""Fit a table's relations and transforms to a causal graph.

A graph keeps a relation by generating one of its columns last, from the others.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import networkx as nx
import pandas as pd

from ..data import Table
from ..graph import Edge
from ..schema.columns import is_number
from ..schema.constraints import (
    Combinations,
    Constraint,
    Formula,
    Limits,
    Lookup,
    OneHot,
)
from ..schema.encoders import FEW_NUMBERS
from ..schema.schema import Schema
from .evidence import ignored_sets
from .transforms import TransformSearch


class Planner:
    """Chooses how each relation is generated, and then transforms for any graph that allows that.

    Attributes:
        relations: Those that can be kept, each with its generation order.
    """

    def __init__(self, table: Table, allowed: nx.DiGraph, required: Sequence[Edge] = ()) -> None:
        """Relations may use the `allowed` edges, and must close no cycle with the `required`."""
        schema, spec, real = table.schema, table.spec, table.rows.primitive
        self._rows, self._schema, self._allowed = real.table, schema, allowed
        drawn = {*schema.with_equivalents(spec.roles), *schema.derived, *spec.given}
        spelt = [[table.fitted[text] for text in spellings] for spellings in table.relations]
        self.relations = self._ordered(spelt, required, drawn)

        known = [*schema.constraints, *self.relations]
        listed = [name for each in known if isinstance(each, Combinations) for name in each.columns]
        keys = [each.key for each in known if isinstance(each, Lookup)]
        limits = (each for each in known if isinstance(each, Limits) and each.is_of_codes)
        keys += [name for each in limits for name in each.columns]
        computed = [each.child for each in known if each.computes]
        apart = ignored_sets(spec.ignore_relations, real.table) if spec.relations else [set()]
        apart += [{name} for name in schema.derived]  # rules compute those after all draws
        self._search = TransformSearch(
            real, schema.scales, {*drawn, *listed, *keys, *computed}, apart
        )

    @property
    def maps(self) -> list[Edge]:
        """The pairs of columns that are coordinates."""
        return self._search.maps

    def schema_for(self, parents: Mapping[str, Sequence[str]]) -> Schema:
        """The table's schema with its relations, and transforms that read only these parents."""
        constraints = [*self._schema.constraints, *self.relations]
        orders = [pair for constraint in constraints for pair in constraint.ordered_pairs]
        transforms = self._search.transforms(parents, orders)
        return replace(self._schema, constraints=constraints, transforms=transforms)

    def _ordered(
        self, relations: Sequence[list[Constraint]], required: Sequence[Edge], drawn: set[str]
    ) -> list[Constraint]:
        """For each relation, its best order that the graph allows, if any."""
        graph, chosen = nx.DiGraph(required), list[Constraint]()
        graph.add_nodes_from(self._rows.columns)
        for spellings in relations:
            computed = {*drawn, *(each.child for each in chosen if each.computes)}
            narrowed = {each.child for each in chosen if isinstance(each, Lookup)}
            for option in self._options(spellings, computed | narrowed):
                is_open = all(
                    self._allowed.has_edge(parent, child) and not nx.has_path(graph, child, parent)
                    for parent, child in option.edges
                )
                if is_open and not (option.computes and option.child in computed):
                    graph.add_edges_from(option.edges)
                    chosen.append(option)
                    break
        return chosen

    def _options(self, spellings: list[Constraint], settled: set[str]) -> Iterator[Constraint]:
        """A relation in each order that it could be generated in, the best first."""
        relation, rows = spellings[0], self._rows
        columns = relation.columns
        if isinstance(relation, Formula):
            for formula in spellings:
                yield replace(formula, order=[*formula.inputs, formula.child])
        elif isinstance(relation, Lookup):
            # A city and then one of its postcodes: few cities are easier to learn than many codes.
            if relation.key not in settled and all(_has_exact_codes(rows[n]) for n in columns):
                yield replace(relation, order=columns[::-1])
            yield replace(relation, order=columns, computes=True)
        elif isinstance(relation, OneHot):
            columns = sorted(columns, key=self._allowed.subgraph(columns).in_degree)
        elif relation.ordered_pairs:
            # A start and then its end, but a whole and then its part.
            scale = self._schema.scales.get(columns[0])
            is_moment = scale and scale.kind in ("date", "datetime", "time")
            columns = columns if is_moment else columns[::-1]
        for child in reversed(columns):
            order = [*(name for name in columns if name != child), child]
            yield replace(relation, order=order, computes=False)


def _has_exact_codes(column: pd.Series) -> bool:
    return not is_number(column) or column.nunique() <= FEW_NUMBERS
