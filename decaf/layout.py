"""What a model does beyond drawing each column's code: the relations it keeps, and its shapes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import combinations, product
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
import pandas as pd

from .graph import Edge
from .inference.relation import Lookup, ignored_sets, is_lookup, parsed
from .inference.ways import Way, choose_ways
from .schema.scales import Scale
from .shapes.calendar import Calendar
from .shapes.guide import Guide
from .shapes.place import Place
from .shapes.search import ShapeSearch
from .shapes.shape import Shape, as_numbers

if TYPE_CHECKING:
    from .data import Table

_SHAPES: dict[str, type[Shape]] = {"guide": Guide, "calendar": Calendar, "place": Place}


@dataclass(frozen=True)
class Layout:
    """Whatever it makes a column depend on is a parent of that column in the graph.

    Attributes:
        lookups: By relation.
        unenforced: Relations that so many drawn rows break that dropping those would skew the rest.
    """

    ways: list[Way] = field(default_factory=list)
    lookups: dict[str, Lookup] = field(default_factory=dict)
    shapes: list[Shape] = field(default_factory=list)
    unenforced: list[str] = field(default_factory=list)

    @cached_property
    def computed(self) -> dict[str, Way]:
        return {way.child: way for way in self.ways if way.computes}

    @property
    def enforced(self) -> list[Way]:
        return [way for way in self.ways if way.text not in self.unenforced]

    @cached_property
    def owners(self) -> dict[str, str]:
        """By part, the column that it is a part of."""
        return {part: shape.name for shape in self.shapes for part in shape.parts}

    def parts(self, name: str) -> list[str]:
        return [part for part, owner in self.owners.items() if owner == name]

    def parts_made_from(self, names: Collection[str]) -> list[str]:
        reading = (own for own in self.shapes if any(name in names for name in own.columns))
        return [part for shape in reading for part in shape.parts]

    def reads(self, name: str) -> bool:
        """Whether another column is made from this one's very value."""
        inputs = [own.inputs for own in self.shapes] + [
            way.columns for way in self.computed.values()
        ]
        return any(name in own for own in inputs)

    def shapes_of(self, name: str) -> list[Shape]:
        return [shape for shape in self.shapes if shape.name == name]

    def with_parts(self, rows: pd.DataFrame, scales: Mapping[str, Scale]) -> pd.DataFrame:
        """Primitive rows, with their hidden parts as further columns."""
        parts = {}
        for shape in self.shapes:
            numbers = {name: as_numbers(rows[name], scales.get(name)) for name in shape.columns}
            for part, values in shape.split(numbers).items():
                parts[part] = pd.Series(values, rows.index, object if shape.parts[part] else float)
        return pd.concat([rows, pd.DataFrame(parts)], axis=1) if parts else rows

    def graph_with_parts(self, graph: nx.DiGraph) -> nx.DiGraph:
        """A part has its column's parents and children, and sees that column's earlier parts."""
        whole, parts = nx.DiGraph(), {name: self.parts(name) for name in graph}
        whole.add_nodes_from([*graph, *self.owners])
        for parent, child in graph.edges:
            whole.add_edges_from(product([parent, *parts[parent]], [child, *parts[child]]))
        whole.add_edges_from(pair for own in parts.values() for pair in combinations(own, 2))
        return whole

    def broken(self, way: Way, rows: pd.DataFrame, scales: Mapping[str, Scale]) -> np.ndarray:
        if way.text in self.lookups:
            return self.lookups[way.text].broken(rows)
        return parsed(way.text).broken(rows, scales)

    def to_json(self) -> dict[str, Any]:
        kinds = {kind: name for name, kind in _SHAPES.items()}
        shapes = [{"kind": kinds[type(shape)], **asdict(shape)} for shape in self.shapes]
        return asdict(self) | {"shapes": shapes}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Layout":
        return cls(
            [Way(**way) for way in fields["ways"]],
            {text: Lookup(**lookup) for text, lookup in fields["lookups"].items()},
            [_SHAPES[shape.pop("kind")](**shape) for shape in fields["shapes"]],
            fields["unenforced"],
        )


NO_LAYOUT = Layout()


class LayoutSearch:
    """Chooses how to keep the relations, and then shapes for any graph that allows that."""

    def __init__(self, table: "Table", allowed: nx.DiGraph, required: Sequence[Edge] = ()) -> None:
        """Columns that have a role are always drawn as they are."""
        schema, spec = table.schema, table.spec
        real = table.rows.with_table(schema.for_generator(table.rows.table))
        apart = ignored_sets(spec.ignore_relations, real.table) if spec.relations else [set()]
        self._rows, self._schema = real.table, schema
        drawn = [*schema.with_equivalents(spec.roles), *schema.computed]
        self.ways = choose_ways(
            table.relations, real.table, schema.scales, allowed, required, drawn
        )
        linked = [name for own in schema.equivalents for name in own.names]
        listed = [name for rule in schema.rules for name in rule.together]
        keys = [parsed(way.text).columns[0] for way in self.ways if is_lookup(way.text)]
        computed = [way.child for way in self.ways if way.computes]
        plain = {*drawn, *linked, *listed, *computed, *keys}
        stale = [{name} for name in schema.computed]  # rules compute those after all draws
        self._shapes = ShapeSearch(real, schema.scales, plain, [*apart, *stale])

    @property
    def maps(self) -> list[tuple[str, str]]:
        return self._shapes.maps

    def layout(self, parents: Mapping[str, Sequence[str]]) -> Layout:
        texts = [way.text for way in self.ways if is_lookup(way.text)]
        lookups = {text: Lookup.fit(self._rows, *parsed(text).columns) for text in texts}
        return Layout(self.ways, lookups, self._shapes.shapes(parents, [*self._orders()]))

    def _orders(self) -> Iterator[Edge]:
        for rule in [*self._schema.rules, *(parsed(way.text) for way in self.ways)]:
            yield from rule.ordered_pairs
