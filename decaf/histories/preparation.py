"""From real histories to all that their generator may see: an `Outline`, and steps to learn."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd

from ..concealment.blurring import blur
from ..data import Table
from ..schema.rows import RealRows
from ..schema.schema import Schema
from .ages import add_ages
from .course import Course
from .endings import Endings
from .features import HistoryFeatures, count_of, earlier
from .linked import MAIN, Linked
from .steps import LABELS, PreparedTable, Steps, labels_table
from .totals import Total, find_totals

SAMPLED_ROWS = 250_000  # of any one table, that are learnt from or audited
FEWEST_PEOPLE = 10  # whom a step can be learnt from


@dataclass(frozen=True)
class Outline:
    """All that is fitted to the histories, apart from the steps.

    Attributes:
        schemas: Of each table as a whole, if it has a column to model.
        lengths: How many main rows people have before any ending, and the share with each number.
    """

    parents: dict[str, str]
    courses: dict[str, Course]
    schemas: dict[str, Schema]
    features: HistoryFeatures
    lengths: tuple[list[int], list[float]]
    totals: list[Total]
    endings: Endings

    def to_json(self) -> bytes:
        """The bytes that `from_json` reads."""
        fields = vars(self) | {
            "courses": {name: asdict(course) for name, course in self.courses.items()},
            "schemas": {name: schema.to_json() for name, schema in self.schemas.items()},
            "features": asdict(self.features),
            "totals": list(map(asdict, self.totals)),
            "endings": asdict(self.endings),
        }
        return json.dumps(fields, default=np.generic.item).encode()

    @classmethod
    def from_json(cls, data: bytes) -> Self:
        """The outline that `to_json` was called on."""
        fields = json.loads(data)
        return cls(
            fields["parents"],
            {name: Course(**course) for name, course in fields["courses"].items()},
            {name: Schema.from_json(schema) for name, schema in fields["schemas"].items()},
            HistoryFeatures(**fields["features"]),
            fields["lengths"],
            [Total(**total) for total in fields["totals"]],
            Endings(**fields["endings"]),
        )


@dataclass(frozen=True)
class PreparedHistories:
    """All that a generator of histories may see, and what the audit needs beside the real rows.

    Attributes:
        steps: By `step_name`, and under `LABELS` the main rows with the features that repair sees.
        sampled: The people whose rows in the child tables were learnt from.
        concealed: Their rows, without rare values.
        features: Of all main rows, likewise.
        relations: By child table, those that were found within its rows.
    """

    outline: Outline
    steps: dict[str, Table]
    sampled: np.ndarray
    concealed: Linked
    features: pd.DataFrame
    relations: dict[str, list[str]]


@dataclass(frozen=True)
class Layout:
    """What is known of one table: its order, and the keys by which its children refer to it.

    Attributes:
        protected: The columns that spell a protected attribute, of which no feature is made.
    """

    order_by: Sequence[str] = ()
    keys: Sequence[Sequence[str]] = ()
    protected: Sequence[str] = ()


def prepare_histories(
    real: Linked,
    main: PreparedTable,
    prepare_child: Callable[[str, RealRows], PreparedTable],
    layouts: Mapping[str, Layout],
) -> PreparedHistories:
    """Prepare the training people's histories, of which the `main` table is prepared already."""
    spec, sampled, prepared = main.table.spec, real.sample(SAMPLED_ROWS), {MAIN: main}
    assert spec.target is not None
    endings, counts = Endings.fit(real, spec.target), {n: real.counts(n) for n in real.tables}
    counts[MAIN] = endings.lengths(real, layouts[MAIN].order_by)
    hidden = {name: _concealed_counts(real, name, counts[name], spec.rare_below) for name in counts}
    whole = replace(real, tables=real.tables | {MAIN: main.table.rows.table})

    # Each table's real and concealed rows: all of the main one's, and a sample of the others'.
    sides = {MAIN: (_with_counts(real, counts), _with_counts(whole, hidden))}
    exact, concealed = (side.take(sampled) for side in sides[MAIN])
    for name in real.parents:
        sides[name], rows = (exact, concealed), exact.rows(name)
        if own := list(real.tables[name]):
            prepared[name] = prepare_child(name, rows.with_table(rows.table[own]))
            concealed.tables[name][own] = prepared[name].table.rows.table
    plain = concealed.map(lambda name, table: table[real.tables[name].columns]).primitive
    schemas = {name: each.table.schema for name, each in prepared.items()}

    courses, ages = {}, {}
    for name, layout in layouts.items():
        ages[name] = list(add_ages(*sides[name], name, layout.order_by, spec.rare_below))
        rules, longest = schemas[name].rules if name in schemas else [], int(hidden[name].max())
        courses[name] = Course.fit(
            sides[name][0], name, longest, layout.order_by, layout.keys, rules
        )
    protected = schemas[MAIN].with_equivalents(layouts[MAIN].protected)
    lagged = [n for n in courses[MAIN].varying if n in real.tables[MAIN] and n not in protected]
    unprotected = plain.map(lambda name, table: table.drop(columns=[*layouts[name].protected]))
    features = HistoryFeatures.fit(unprotected, lagged)

    made = features(whole.primitive)
    for name in made.columns.difference(list(map(earlier, lagged))):
        made[name] = blur(made[name], real.rows(MAIN).people, spec.rare_below)
    steps = {LABELS: labels_table(main.table, made, protected)}
    for name, (rows_as_read, rows_as_seen) in sides.items():
        about = features, hidden[MAIN], spec, prepared.get(name), ages[name]
        steps |= Steps(courses[name], rows_as_read, rows_as_seen, *about).tables()

    weights = pd.Series(1.0 if real.weights is None else real.weights, range(real.n_people))
    shares = weights.groupby(hidden[MAIN]).sum() / weights.sum()
    totals = (
        list(_totals(real.take(sampled).primitive, prepared, layouts)) if spec.relations else []
    )
    lengths = shares.index.tolist(), shares.tolist()
    outline = Outline(real.parents, courses, schemas, features, lengths, totals, endings)
    relations = {n: [texts[0] for texts in p.table.relations] for n, p in prepared.items() if n}
    return PreparedHistories(outline, steps, sampled, plain, made, relations)


def _totals(
    real: Linked, prepared: Mapping[str, PreparedTable], layouts: Mapping[str, Layout]
) -> Iterator[Total]:
    for name, parent in real.parents.items():
        if parent in prepared:
            spec, layout = prepared[parent].table.spec, layouts[parent]
            taken = {*spec.roles, *spec.ignore_relations, *layout.order_by, *chain(*layout.keys)}
            yield from find_totals(real, name, [n for n in real.tables[parent] if n not in taken])


def _concealed_counts(real: Linked, name: str, exact: np.ndarray, rare_below: int) -> np.ndarray:
    """A table's counts of rows, without any that could single a person out."""
    counts = pd.Series(exact, name=count_of(name))
    people = real.rows(real.parents.get(name, MAIN)).people
    people = people[real.places(MAIN) == 0] if name == MAIN else people
    counts = blur(counts, people, rare_below).fillna(counts.min())
    if len(np.unique(people[real.counts(name) > 1])) < FEWEST_PEOPLE:
        counts = counts.clip(upper=1)
    return counts.to_numpy(np.int64)


def _with_counts(linked: Linked, counts: Mapping[str, np.ndarray]) -> Linked:
    """How many children a row has is one more of its columns, and is generated with it."""

    def counted(name: str, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(**{count_of(child): counts[child] for child in linked.children(name)})

    return linked.map(counted)
