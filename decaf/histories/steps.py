"""The flat tables that a generator of histories learns from.

Each table gives two steps: an owner's first row, and a later one, each beside its context. A step
is a `Table` like any other, so it has relations, transforms and a graph, and those now reach across
rows and tables: "a balance is the last one plus the amount", or "a payment follows its loan".
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from ..data import ExactSource, Table
from ..discovery.search import complete
from ..graph import Knowledge
from ..inference.evidence import can_be_named, number, quoted
from ..inference.search import find_relations
from ..schema.cells import LEAST_EXPECTED
from ..schema.columns import is_feature, is_number, rank_cells
from ..schema.constraints import Constraint, Equivalence, Limits, Spellings, parse_rule
from ..schema.roles import TableSpec
from ..schema.rows import RARE_BELOW, RealRows
from ..schema.scales import primitive, primitive_table
from ..schema.schema import Schema
from .course import LEFT, PLACE, Course, ancestry, first, of_ancestor, siblings
from .features import HistoryFeatures, count_of, earlier, is_count, is_extreme
from .linked import MAIN, Linked

LABELS = "labels"


class PreparedTable(NamedTuple):
    """One table by itself: its real rows, and all that a model may see of them."""

    source: ExactSource
    table: Table


def step_name(table: str, *, is_later: bool) -> str:
    """What one of a table's two steps is listed as."""
    return f"{'later' if is_later else 'first'} {table}".strip()


@dataclass(frozen=True)
class Steps:
    """Makes one table's steps from its `real` and its `concealed` rows, which have their counts.

    Attributes:
        lengths: By person, the concealed count of their main rows.
        prepared: The table by itself, unless it has no column to model.
        ages: The formulas of its columns that count time.
    """

    course: Course
    real: Linked
    concealed: Linked
    features: HistoryFeatures
    lengths: np.ndarray
    main: TableSpec
    prepared: PreparedTable | None
    ages: list[str]

    def tables(self) -> dict[str, Table]:
        course, name = self.course, self.course.name
        places, owners = self.real.places(name), self.real.owners[name]
        real_above, above = self._above(self.real), self._above(self.concealed)
        # The rows past the longest history that many people share would be somebody's own.
        longest = course.longest
        real_above[count_of(name)] = np.maximum(real_above[count_of(name)], self.real.counts(name))
        above[count_of(name)] = np.maximum(
            above[count_of(name)], real_above[count_of(name)].clip(upper=longest)
        )
        steps = {}
        for is_later, own in (False, [*course.constant, *course.varying]), (True, course.varying):
            rows = np.flatnonzero((places > 0) == is_later)
            is_kept = places[rows] < max(longest, 1)
            if not (own and is_kept.any()):
                continue
            sides = []
            for linked, fixed in (self.real, real_above), (self.concealed, above):
                known = fixed.iloc[owners[rows]].reset_index(drop=True)
                if is_later:
                    known = pd.concat([known, course.past(linked.tables[name], places)], axis=1)
                own_rows = linked.tables[name][own].iloc[rows].reset_index(drop=True)
                side = pd.concat([course.context(known), own_rows], axis=1)
                sides.append(side[is_kept].reset_index(drop=True))
            steps[step_name(name, is_later=is_later)] = self._table(
                sides[0], sides[1], own, rows[is_kept]
            )
        return steps

    def _above(self, linked: Linked) -> pd.DataFrame:
        name = self.course.name
        if name == MAIN:
            return pd.DataFrame({count_of(name): self.lengths})
        return ancestry(linked, name).assign(**siblings(linked, name, self.features))

    def _table(
        self, exact: pd.DataFrame, concealed: pd.DataFrame, own: list[str], rows: np.ndarray
    ) -> Table:
        name, constant = self.course.name, self.course.constant  # which a rule may name
        varies = (n for n in exact if n in constant or concealed[n].nunique(dropna=False) > 1)
        given = [n for n in varies if n not in own]
        # Counts and times come first, so that what else a row has can follow from them.
        names = [
            *given,
            *sorted(own, key=lambda n: (not is_count(n), n not in self.course.order_by)),
        ]
        real, oversampled = self._weighed(exact[names], rows)
        spec = self._spec(given, own, is_later=bool(self.real.places(name)[rows[0]]))
        source = ExactSource(real, spec, oversampled)
        table = source.fitted_to(concealed[names], self._relations(real, spec, own))
        # Nothing bars a row for what it is given, and a limit on its context only bars codes.
        fitted = {
            text: replace(each, is_checked=False)
            if isinstance(each, Limits) and any(map(is_feature, each.columns))
            else each
            for text, each in table.fitted.items()
        }
        schema = _without_given_ties(table.schema, concealed, given)
        seen = self._with_real_gaps(real.primitive.table, table.rows.primitive.table, schema)
        return replace(table, rows=real.with_table(seen), schema=schema, fitted=fitted)

    def _weighed(self, table: pd.DataFrame, rows: np.ndarray) -> tuple[RealRows, np.ndarray | None]:
        """A step's rows with their weights as evidence, and what those leave to their shares.

        As in a flat table, a minority that a survey sought out is learnt from all its rows.
        """
        name, real = self.course.name, self.real.rows(self.course.name)
        weights = extra = real.weights
        if name == MAIN and self.prepared:
            weights, extra = self.prepared.source.real.weights, self.prepared.source.oversampled
            extra = weights if extra is None else extra * (1 if weights is None else weights)
        if weights is not None and extra is not None:
            *_, (_, above) = [(MAIN, np.arange(len(weights))), *self.real.ancestors(name)]
            main = self.concealed.tables[MAIN]
            groups = [rank_cells(primitive(main[each]))[above] for each in self.main.protected]
            weights = weights / pd.Series(weights).groupby(groups).transform("mean").to_numpy()
            weights, extra = weights[rows], (extra / weights)[rows]
        elif extra is not None:
            extra = extra[rows]
        return RealRows(table, real.people[rows], weights=weights), extra

    def _spec(self, given: list[str], own: list[str], *, is_later: bool) -> TableSpec:
        spec = (
            self.prepared.table.spec if self.prepared else TableSpec(relations=self.main.relations)
        )
        return replace(
            spec,
            target=spec.target if spec.target in own else None,
            protected=[] if is_later else spec.protected,
            rules=[text for text in spec.rules if {*parse_rule(text).columns} & {*own}],
            given=given,
            recalled={name: earlier(name) for name in own if earlier(name) in given},
        )

    def _relations(self, real: RealRows, spec: TableSpec, own: list[str]) -> list[Spellings]:
        """Those within a row, and then any between it and its context."""
        within = self.prepared.table.relations if self.prepared else []
        private = self.prepared.source.private_numbers if self.prepared else {}
        found = []
        if spec.relations:
            target = self.main.target or ""
            tied = [PLACE, LEFT, count_of(self.course.name), *map(earlier, own), *own]
            tied += [*self.course.constant, *self._ancestors()]
            names = real.table.columns.intersection(tied, sort=False)
            names = names.drop([earlier(target), of_ancestor(MAIN, target)], errors="ignore")
            private = private | {earlier(name): values for name, values in private.items()}
            rows = real.with_table(real.table[names])
            found = find_relations(rows, spec, {n: private[n] for n in names if n in private})
        across = [each for each in found if any(map(is_feature, parse_rule(each[0]).columns))]
        across = [texts for texts in across if not self._says_less(parse_rule(texts[0]))]
        kept = [*([text] for text in self.ages), *within, *across]  # the first get their way
        said = [{*parse_rule(texts[0]).columns} for texts in kept if "limits(" not in texts[0]]
        if spec.relations:
            kept += [
                [t] for t in _never_turning(real, spec) if {*parse_rule(t).columns} not in said
            ]
        return [each for each in kept if {*parse_rule(each[0]).columns} & {*own}]

    def _says_less(self, relation: Constraint) -> bool:
        """Whether a formula only repeats an age's, or says that a number mostly stays as it was.

        Its exceptions would be drawn with no regard to the last value, which a residual has.
        """
        names, ages = {*relation.columns}, [parse_rule(text) for text in self.ages]
        is_copy = any(names == {name, earlier(name)} for name in names)
        is_age = any(age.derived in names and len(names & {*age.columns}) > 1 for age in ages)
        return bool(relation.derived) and (is_copy or is_age)

    def _ancestors(self) -> list[str]:
        above = (table for table, _ in self.real.ancestors(self.course.name))
        return [of_ancestor(table, name) for table in above for name in self.real.tables[table]]

    def _with_real_gaps(
        self, exact: pd.DataFrame, concealed: pd.DataFrame, schema: Schema
    ) -> pd.DataFrame:
        """Move the context along with whatever concealment moved.

        Blurred one by one, two events a minute apart would lose that minute, and a salary would
        never stay the same. Gaps are blurred in their turn, before any is stored. But for a tie, no
        code changes, or the context would give away which rows were blurred, and so what they are.
        """
        course, seen = self.course, concealed.copy(deep=False)
        pairs = [(name, at(name)) for name in course.varying for at in (earlier, first)]
        pairs += product([course.clock] if course.clock else [], course.instants)
        for name, other in (pair for pair in pairs if {*pair} <= {*exact}):
            if is_number(exact[name]) and is_number(exact[other]):
                now, then, moved = (
                    c.astype(float) for c in (exact[name], exact[other], seen[name])
                )
                along, plain = moved - (now - then), seen[other].astype(float)
                codes = [schema.encoders[other].encode(each) for each in (along, plain)]
                is_kept = along.notna() & (codes[0] == codes[1]) & (plain != then)
                seen[other] = along.where(is_kept, plain).mask(now == then, moved)
            elif (is_same := (exact[name] == exact[other]).fillna(False)).any():
                seen[other] = seen[other].astype(seen[name].dtype).mask(is_same, seen[name])
        return seen


def _never_turning(real: RealRows, spec: TableSpec) -> Iterator[str]:
    """Yield a formula for a row's number, and an order for any other that only rises, or falls."""
    rows, free = real.primitive.table, {spec.target, *spec.ignore_relations}
    for name, last in spec.recalled.items():
        if is_number(rows[name]) and rows[name].count() and can_be_named(name) and name not in free:
            if PLACE in rows and (leads := rows[name] - rows[PLACE]).nunique(dropna=False) == 1:
                yield f"{quoted(name)} = {quoted(PLACE)} + {number(leads.iloc[0])}"
                continue
            for lower, upper in (last, name), (name, last):
                margins = rows[upper].astype(float) - rows[lower].astype(float)
                n_with, n_against = (
                    len({*real.people[each]}) for each in (margins > 0, margins < 0)
                )
                if n_against < RARE_BELOW and n_with >= LEAST_EXPECTED * (n_against + 1):
                    yield f"{quoted(lower)} <= {quoted(upper)}"


def _without_given_ties(schema: Schema, rows: pd.DataFrame, given: list[str]) -> Schema:
    """Leave at most one given column in each set of equivalents, since none of them may change."""
    constraints: list[Any] = []
    for each in schema.constraints:
        if isinstance(each, Equivalence):
            leader = [name for name in each.columns if name in given][:1]
            names = [*leader, *(name for name in each.columns if name not in given)]
            if len(names) < 2:
                continue
            each = Equivalence.of(names, schema.derived).fit(primitive_table(rows[names]))
        constraints.append(each)
    return replace(schema, constraints=constraints)


def labels_table(main: Table, features: pd.DataFrame, protected: Sequence[str]) -> Table:
    """The main rows with the features that say more of the target, to learn it and the groups from.

    An earlier target is never one: on real people it is the biased one, whatever a release has.
    """
    target, rows = main.spec.target, primitive_table(main.rows.table)
    assert target is not None
    own = main.schema.with_equivalents([*protected, target])
    barred = list(map(earlier, own))
    plain = [name for name in rows if name not in own]
    tried = [name for name in features if name not in barred and not is_extreme(name)]
    table = pd.concat([rows[plain], features[tried], rows[[target]]], axis=1)
    graph = nx.empty_graph(table.columns, nx.DiGraph)
    graph.add_edges_from(edges := [(name, target) for name in plain])
    unlinked = list(product([*plain, *tried], repeat=2))
    knowledge = Knowledge(sinks=[target], required=edges, forbidden=unlinked)
    telling = complete(graph, table, knowledge).pred[target]
    given = [*plain, *(name for name in tried if name in telling)]
    table = pd.concat([table[given], rows[own]], axis=1)
    spec = replace(main.spec, rules=(), relations=False, protected=[], given=given)
    labels = RealRows(table, main.rows.people, weights=main.evidence.weights)
    return Table(labels, spec, Schema.fit(table, spec), main.source_rows)
