"""The way from real rows to the `Table` that a model learns from.

There are two sources. An `ExactSource` finds the rows' relations and then conceals their rare
values. A `PrivateSource` makes stand-in rows from noisy counts. Whatever comes after `prepare()`
sees only the `Table`, and need not know which of them made it.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from .concealment.concealment import conceal
from .concealment.numbers import find_private_numbers
from .concealment.personal import Identifier
from .concealment.screening import EntityKey, screen_frame
from .inference.fitting import fit_relations
from .inference.search import find_relations
from .private.budget import Guarantee
from .schema.columns import is_number, rank_cells
from .schema.constraints import Constraint, Spellings, read_rules
from .schema.roles import TableSpec
from .schema.rows import RealRows
from .schema.scales import primitive
from .schema.schema import Exceptions, Schema, tagged, untagged

if TYPE_CHECKING:
    from .private.measurements import Measurements


@dataclass(frozen=True)
class Table:
    """All that a model may see: rows that are safe to learn from, and what is known of them.

    Attributes:
        rows: Concealed rows or stand-ins, in the user's types, with their people and weights.
        source_rows: How many real rows they stand for. Under privacy, a noisy count.
        relations: Those that the real rows obey, each in all its spellings.
        oversampled: Where small groups were topped up, how many people each row stands for.
        fitted: Every spelling of the relations, as a constraint that is fitted to the rows.
        broken_rows: By spelling, the rows that were exceptions before they were concealed.
    """

    rows: RealRows
    spec: TableSpec
    schema: Schema
    source_rows: int
    relations: list[Spellings] = field(default_factory=list)
    oversampled: np.ndarray | None = None
    fitted: dict[str, Constraint] = field(default_factory=dict)
    broken_rows: dict[str, list[int]] = field(default_factory=dict)

    @property
    def exceptions(self) -> Exceptions:
        """Which rows are the exceptions of each relation that has any."""
        rows = np.arange(len(self.rows.table))
        return {text: np.isin(rows, broken) for text, broken in self.broken_rows.items()}

    @property
    def evidence(self) -> RealRows:
        """The rows, with weights that average 1 within each protected group.

        A survey that sought a minority out weights it back, but knows it no less well for that. So
        it is learnt from these rows, and only its share is taken from the true weights.
        """
        if self.rows.weights is None:
            return self.rows
        weights = pd.Series(self.rows.weights, copy=True)
        for name in self.spec.protected:
            weights /= weights.groupby(rank_cells(primitive(self.rows.table[name]))).transform(
                "mean"
            )
        return replace(self.rows, weights=weights.to_numpy())

    def describe(self) -> bytes:
        """All but the arrays, as JSON, so that a later stage need not fit anything again."""
        fields = {
            "spec": asdict(self.spec),
            "schema": self.schema.to_json(),
            "source_rows": self.source_rows,
            "relations": self.relations,
            "fitted": list(map(tagged, self.fitted.values())),
            "broken_rows": self.broken_rows,
        }
        return json.dumps(fields, default=np.generic.item).encode()

    @classmethod
    def restore(
        cls, description: bytes, rows: RealRows, oversampled: np.ndarray | None = None
    ) -> Self:
        """The table that `describe` was called on, given its arrays."""
        fields = json.loads(description)
        spec, schema = TableSpec(**fields.pop("spec")), Schema.from_json(fields.pop("schema"))
        fitted = {each["text"]: untagged(each) for each in fields.pop("fitted")}
        return cls(rows, spec, schema, oversampled=oversampled, fitted=fitted, **fields)


@dataclass(frozen=True)
class ExactSource:
    """Real rows that may be read exactly.

    Attributes:
        real: In a column of `identifiers`, they only say whether the row has a value.
        identifiers: The columns that get made-up values.
    """

    real: RealRows
    spec: TableSpec
    oversampled: np.ndarray | None = None
    identifiers: dict[str, Identifier] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        spec: TableSpec,
        entity_key: EntityKey | None = None,
        weights: np.ndarray | None = None,
        oversampled: np.ndarray | None = None,
    ) -> Self:
        """Screen a DataFrame for repeated people and personal columns, and warn of any."""
        real, identifiers = screen_frame(frame, spec, entity_key)
        return cls(replace(real, weights=weights), spec, oversampled, identifiers)

    @cached_property
    def private_numbers(self) -> dict[str, np.ndarray]:
        """By column, the numbers that recur only because one holder has several rows."""
        return find_private_numbers(self.real, self.spec.protected, self.spec.public)

    def prepare(self) -> Table:
        """Find the relations, conceal rare values, and fit the schema to what is left.

        Relations come first, since concealment blurs what is exact.
        """
        real, spec, private = self.real, self.spec, self.private_numbers
        relations = find_relations(real, spec, private) if spec.relations else []
        concealed = conceal(real, spec, relations, private) if spec.rare_below > 1 else real.table
        return self.fitted_to(concealed, relations)

    def fitted_to(self, concealed: pd.DataFrame, relations: list[Spellings]) -> Table:
        """The last step of `prepare`, for these rows without their rare values."""
        spec, rows = self.spec, self.real.with_table(concealed)
        fitted, broken_rows = fit_relations(relations, self.real, rows, spec)
        schema = Schema.fit(concealed, spec, [fitted[spellings[0]] for spellings in relations])
        schema = replace(schema, identifiers=self.identifiers)
        n_rows = len(concealed)
        return Table(rows, spec, schema, n_rows, relations, self.oversampled, fitted, broken_rows)


@dataclass(frozen=True)
class PrivateSource:
    """Noisy counts of real rows. Whatever is made from them is differentially private.

    Attributes:
        seed: For drawing stand-ins. The noise itself has none.
        template: An empty DataFrame with the source's columns. Those that were not counted are its
            key, and get made-up values.
    """

    measurements: "Measurements"
    spec: TableSpec
    seed: int
    template: pd.DataFrame | None = None

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        spec: TableSpec,
        guarantee: Guarantee,
        seed: int,
        *,
        entity_key: EntityKey | None = None,
        rows_per_person: int | None = None,
        values: Mapping[str, Sequence[Any]] | None = None,
        ranges: Mapping[str, Sequence[Any]] | None = None,
    ) -> Self:
        """Spend the guarantee's whole budget on counting a DataFrame's rows."""
        from .private.frames import measure_frame  # imports torch

        measurements, template = measure_frame(
            frame, spec, guarantee, entity_key, rows_per_person, values or {}, ranges or {}
        )
        return cls(measurements, spec, seed, template)

    def prepare(self) -> Table:
        """Draw stand-in rows, and fit the schema to them. No relation is sought in noise."""
        from .private.stand_ins import stand_in_rows, training_rows  # imports torch

        spec, measurements = replace(self.spec, relations=False), self.measurements
        rules = read_rules(spec.rules, spec.target)
        rows = stand_in_rows(measurements, training_rows(measurements), self.seed, rules)
        identifiers = {}
        if self.template is not None:
            keys = self.template.drop(columns=rows.columns)
            identifiers = {name: Identifier.unrelated(is_number(keys[name])) for name in keys}
            rows = _like_template(rows, self.template)
        schema = Schema.fit(rows, spec)
        schema = replace(schema, identifiers=identifiers)
        return Table(RealRows.of(rows), spec, schema, measurements.rows)


def _like_template(rows: pd.DataFrame, template: pd.DataFrame) -> pd.DataFrame:
    """The rows with the template's columns, and its order of categories. Every row has a key."""
    for name, dtype in template.dtypes.items():
        if name not in rows:
            rows[name] = True
        elif isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
            shown = dtype.categories.intersection(rows[name].cat.categories, sort=False)
            rows[name] = rows[name].cat.set_categories(shown, ordered=True)
    return rows[template.columns]
