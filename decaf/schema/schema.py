"""The `Schema`: what stands between a user's table and the generator's codes."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, product
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd

from ..concealment.personal import Identifier
from ..errors import InputError, require_columns
from .constraints import (
    Combinations,
    Constraint,
    Equivalence,
    Formula,
    Limits,
    Lookup,
    OneHot,
    Predicate,
    read_rules,
    require_free,
)
from .encoders import MAX_CATEGORIES, Bins, Categories, Encoder, fit_encoders
from .roles import TableSpec
from .rows import RealRows, number_rows
from .scales import TEMPORAL, Scale, primitive_table, scales_of, ticks_of
from .transforms import Calendar, Place, Residual, Transform, as_numbers, part_name

LEAST_ALLOWED = 0.02  # of the generated rows; under this, what is left is no fair sample of them


_KINDS: dict[str, Any] = {
    "bins": Bins,
    "categories": Categories,
    "formula": Formula,
    "predicate": Predicate,
    "one-hot": OneHot,
    "lookup": Lookup,
    "limits": Limits,
    "combinations": Combinations,
    "equivalence": Equivalence,
    "residual": Residual,
    "calendar": Calendar,
    "place": Place,
}
Exceptions = Mapping[str, np.ndarray]
"""By a relation's text, which rows are its exceptions."""

NO_EXCEPTIONS: Exceptions = {}

_PEOPLE_A_VALUE = 5  # with fewer, any two columns could pair off by chance


@dataclass(frozen=True)
class Schema:
    """All that is fitted to a table, apart from its graph and the generator's weights.

    A column has three forms: the user's, primitive (numbers, booleans or text), and codes. `fit`
    gives what needs no graph. Training adds the relations and transforms that its graph can carry.

    Attributes:
        encoders: Between primitive values and codes: the table's columns, then their hidden parts.
        scales: Between the user's types and primitive ones, for the columns in which they differ.
        constraints: Equivalences, then rules, then relations.
        transforms: Whatever one reads is a parent of its column in the graph.
        identifiers: Columns that get made-up values. The generator learns only where they have one.
    """

    encoders: dict[str, Encoder]
    scales: dict[str, Scale] = field(default_factory=dict)
    constraints: list[Constraint] = field(default_factory=list)
    transforms: list[Transform] = field(default_factory=list)
    identifiers: dict[str, Identifier] = field(default_factory=dict)

    @classmethod
    def fit(
        cls, table: pd.DataFrame, spec: TableSpec, relations: Sequence[Constraint] = ()
    ) -> Self:
        """Fit types, encoders, equivalences and rules. `relations` were found in the real rows.

        No bin straddles a point at which one of those changes what is allowed.
        """
        scales, rows = scales_of(table), primitive_table(table)
        declared = read_rules(spec.rules, spec.target)
        for rule in declared:
            require_columns(rule.columns, rows.columns, "rules")
            rule.broken(rows[:1], scales)  # raises if its types do not fit
        known = [*declared, *relations]
        derived = {rule.derived for rule in declared}
        equivalences = [
            Equivalence.of(names, derived)
            for names in find_equivalents(RealRows.of(rows), known, spec.roles)
        ]
        constraints = [constraint.fit(rows) for constraint in (*equivalences, *declared)]
        cuts = defaultdict[str, list[Any]](list)
        for limits in (each for each in relations if isinstance(each, Limits)):
            for name, starts in zip(limits.columns, limits.cells, strict=True):
                cuts[name] += starts
        return cls({each.name: each for each in fit_encoders(rows, cuts)}, scales, constraints)

    @cached_property
    def equivalences(self) -> list[Equivalence]:
        """The sets of columns that match one to one."""
        return [each for each in self.constraints if isinstance(each, Equivalence)]

    @cached_property
    def rules(self) -> list[Constraint]:
        """The constraints that the user declared."""
        declared = (each for each in self.constraints if each.is_declared)
        return [each for each in declared if not isinstance(each, Equivalence)]

    @cached_property
    def relations(self) -> list[Constraint]:
        """The constraints that were found in the rows, and that the graph carries."""
        return [each for each in self.constraints if not each.is_declared]

    @cached_property
    def computed(self) -> dict[str, Constraint]:
        """By column, the relation that works it out as soon as its parents are there."""
        return {relation.child: relation for relation in self.relations if relation.computes}

    @property
    def derived(self) -> list[str]:
        """The columns that rules work out, after all others have been drawn."""
        return [rule.derived for rule in self.rules if rule.derived]

    @cached_property
    def flags(self) -> dict[str, Constraint]:
        """By hidden part, the relation whose exceptions it marks."""
        relations = (each for each in self.relations if each.has_exceptions)
        return {part_name(each.child, f"breaks {each.text}"): each for each in relations}

    @cached_property
    def owners(self) -> dict[str, str]:
        """By hidden part, the column that it is a part of."""
        split = {part: transform.name for transform in self.transforms for part in transform.parts}
        return {flag: relation.child for flag, relation in self.flags.items()} | split

    def with_equivalents(self, names: Sequence[str]) -> list[str]:
        """These columns, and then those that match one of them one to one."""
        return with_equivalents(names, [each.columns for each in self.equivalences])

    def transforms_of(self, name: str) -> list[Transform]:
        """A column's transforms, in the order that they apply in."""
        return [transform for transform in self.transforms if transform.name == name]

    def parts(self, name: str) -> list[str]:
        """A column's hidden parts."""
        return [part for part, owner in self.owners.items() if owner == name]

    def parts_made_from(self, names: Collection[str]) -> list[str]:
        """The hidden parts whose values depend on any of these columns."""
        columns = {part: each.columns for each in self.transforms for part in each.parts}
        columns |= {flag: relation.columns for flag, relation in self.flags.items()}
        return [part for part, read in columns.items() if any(name in names for name in read)]

    def is_input(self, name: str) -> bool:
        """Whether another column is made from this one's very value, and not only its code."""
        return any(name in transform.inputs for transform in self.transforms) or any(
            name in relation.columns for relation in self.computed.values()
        )

    def with_parts(
        self, rows: pd.DataFrame, exceptions: Exceptions = NO_EXCEPTIONS
    ) -> pd.DataFrame:
        """Primitive rows as the generator learns them, with hidden parts as further columns.

        Concealment blurs a formula, so only the `exceptions` can say which rows really broke one.
        """
        parts = {}
        for flag, relation in self.flags.items():
            if exceptions:
                is_broken = exceptions[relation.text]
            else:
                is_broken = relation.broken(rows, self.scales) & (not relation.computes)
            parts[flag] = pd.Series(is_broken, rows.index)
        for transform in self.transforms:
            numbers = {n: as_numbers(rows[n], self.scales.get(n)) for n in transform.columns}
            for part, values in transform.split(numbers).items():
                dtype = object if transform.parts[part] else float
                parts[part] = pd.Series(values, rows.index, dtype)
        return pd.concat([rows, pd.DataFrame(parts)], axis=1) if parts else rows

    def graph_with_parts(self, graph: nx.DiGraph) -> nx.DiGraph:
        """The generator's graph: a part has its column's parents, children and earlier parts.

        A flag comes before its column, too.
        """
        whole, parts = nx.DiGraph(), {name: self.parts(name) for name in graph}
        whole.add_nodes_from([*graph, *self.owners])
        for parent, child in graph.edges:
            whole.add_edges_from(product([parent, *parts[parent]], [child, *parts[child]]))
        whole.add_edges_from(pair for names in parts.values() for pair in combinations(names, 2))
        whole.add_edges_from((flag, relation.child) for flag, relation in self.flags.items())
        return whole

    def compute(
        self, constraint: Constraint, rows: pd.DataFrame, exceptions: Exceptions
    ) -> pd.Series:
        """The column that a formula or a lookup gives these primitive rows.

        An exception, or a value that was drawn as missing, stays as drawn, and so keeps its share.
        """
        drawn = rows[constraint.child]
        if isinstance(constraint, Lookup):
            return constraint.follow(rows[constraint.key], drawn)
        assert isinstance(constraint, Formula)
        result = constraint.result(rows, self.scales)
        is_known = (result.notna() & drawn.notna()).to_numpy(bool)
        is_known = is_known & ~exceptions.get(constraint.text, np.False_)
        return self.encoders[constraint.child].conform(result).where(is_known, drawn)

    def settle(
        self,
        rows: pd.DataFrame,
        order: Sequence[str],
        fixed: Sequence[str] = (),
        exceptions: Exceptions = NO_EXCEPTIONS,
    ) -> None:
        """Make drawn rows consistent, in place: equivalents match, and formulas hold.

        Args:
            order: The columns in the order that they were drawn in.
            fixed: Those that an intervention or debiasing decided, which no relation overrides.
        """
        for name in self.scales:
            rows[name] = self.scales[name].snap(rows[name])
        limited = [relation.child for relation in self.relations if isinstance(relation, Limits)]
        self.match_equivalents(rows, [*fixed, *self.computed, *limited, *order])
        changed = {name for equivalence in self.equivalences for name in equivalence.columns}
        free = [
            self.computed[name] for name in order if name in self.computed and name not in fixed
        ]
        for constraint in [*(rule for rule in self.rules if rule.computes), *free]:
            if constraint.is_declared or not changed.isdisjoint(constraint.order[:-1]):
                values = self.compute(constraint, rows, exceptions)
                scale = self.scales.get(constraint.child)
                rows[constraint.child] = scale.snap(values) if scale else values
                changed.add(constraint.child)

    def match_equivalents(self, rows: pd.DataFrame, leaders: Sequence[str]) -> None:
        """In each set of equivalents, let the first of the leaders set the others' values."""
        for equivalence in self.equivalences:
            names = equivalence.columns
            equivalence.follow(rows, next(name for name in [*leaders, *names] if name in names))

    def allows(
        self,
        rows: pd.DataFrame,
        exceptions: Exceptions = NO_EXCEPTIONS,
        intervened: Collection[str] = (),
        debiased: Collection[str] = (),
    ) -> np.ndarray:
        """Which settled rows may be kept: they obey the constraints, within the real ranges.

        An exception must break its relation instead. A relation is lifted where an intervention or
        debiasing has changed one of its columns.
        """
        allowed = np.ones(len(rows), bool)
        for constraint in self.constraints:
            names, is_rule = {*constraint.columns}, constraint.is_declared
            if not constraint.is_checked or not (is_rule or names.isdisjoint(intervened)):
                continue
            if constraint.computes:
                allowed &= self.encoders[constraint.child].is_in_range(rows[constraint.child])
            if is_rule or (not constraint.computes and names.isdisjoint(debiased)):
                is_exception = exceptions.get(constraint.text, False)
                allowed &= constraint.broken(rows, self.scales) == is_exception
        return allowed

    def require_roles(self, target: str, protected: Sequence[str]) -> None:
        """Raise unless debiasing can give these columns these roles."""
        require_free(target, self.rules)

    def too_strict(self) -> InputError:
        """The error for rules that hardly any generated row obeys."""
        return InputError(
            f"Under {LEAST_ALLOWED:.0%} of the generated rows obey the rules; check that the real "
            "rows do, write an equation as a formula (c = a + b), and join a rule's columns in "
            "the graph."
        )

    def for_user(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Give primitive rows the user's types and their made-up identifiers, in place."""
        for name, scale in self.scales.items():
            rows[name] = scale.restore(rows[name])
        for name, identifier in self.identifiers.items():
            rows[name] = identifier.fill(rows[name])
        return rows

    def primitive_value(self, name: str, value: Any) -> Any:
        """A value of a column as the user typed it, made primitive."""
        scale = self.scales.get(name)
        if scale is None or scale.kind not in TEMPORAL:
            return float(value) if scale and scale.kind == "decimal" else value
        try:
            return ticks_of(value, scale.kind, scale.zone)
        except ValueError:
            raise InputError(f"Column {name!r} needs a {scale.kind}, not {value!r}.") from None

    def to_json(self) -> dict[str, Any]:
        """Plain values, which `from_json` reads. Names are no keys, since they need not be text."""
        return {
            "encoders": list(map(tagged, self.encoders.values())),
            "scales": [(name, vars(scale)) for name, scale in self.scales.items()],
            "constraints": list(map(tagged, self.constraints)),
            "transforms": list(map(tagged, self.transforms)),
            "identifiers": [(name, vars(each)) for name, each in self.identifiers.items()],
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        """The schema that `to_json` was called on."""
        return cls(
            {encoder["name"]: untagged(encoder) for encoder in fields["encoders"]},
            {name: Scale(**scale) for name, scale in fields["scales"]},
            list(map(untagged, fields["constraints"])),
            list(map(untagged, fields["transforms"])),
            {name: Identifier(**identifier) for name, identifier in fields["identifiers"]},
        )


def tagged(item: Encoder | Constraint | Transform) -> dict[str, Any]:
    """An encoder, constraint or transform as plain values, which `untagged` reads."""
    return {"kind": next(name for name, kind in _KINDS.items() if type(item) is kind), **vars(item)}


def untagged(fields: Mapping[str, Any]) -> Any:
    """The encoder, constraint or transform that these stored fields describe."""
    return _KINDS[fields["kind"]](**{key: fields[key] for key in fields if key != "kind"})


def find_equivalents(
    rows: RealRows, rules: Sequence[Constraint] = (), roles: Sequence[str | None] = ()
) -> list[list[str]]:
    """Sets of columns that say the same thing in other words, with "missing" as a value.

    A formula that is fed from outside a set makes new values, as a total does and its tax with
    it. Such a set is none, unless one of its columns has a role.
    """
    alike: dict[bytes, list[str]] = {}
    for name, column in rows.table.items():
        # Numbered in order of first appearance, equivalents come out identical.
        codes, values = pd.factorize(column, use_na_sentinel=False)
        if 1 < len(values) <= MAX_CATEGORIES:
            alike.setdefault(codes.astype(np.int32).tobytes(), []).append(name)

    def is_computed(names: list[str]) -> bool:
        is_fed = any(rule.derived in names and {*rule.inputs} - {*names} for rule in rules)
        return is_fed and {*roles}.isdisjoint(names)

    found = (names for names in alike.values() if len(names) > 1 and not is_computed(names))
    return [names for names in found if _are_shared(rows, names[0])]


def _are_shared(rows: RealRows, name: str) -> bool:
    """Whether most people share their value, leaving out the commonest: often zero or missing."""
    values = number_rows(rows.table[[name]])
    holders = np.sort(np.bincount(values[rows.first_of_each(values)]))[:-1]
    return bool(holders[holders >= _PEOPLE_A_VALUE].sum() >= holders.sum() / 2)


def with_equivalents(names: Sequence[str], sets: list[list[str]]) -> list[str]:
    """These columns, and then the others of each set that has one of them."""
    equivalents = (name for linked in sets if set(linked) & set(names) for name in linked)
    return list(dict.fromkeys([*names, *equivalents]))
