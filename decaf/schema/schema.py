"""What stands between a user's table and the generator's: types, equivalents and rules."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..concealment.identifier import Identifier
from ..errors import InputError, require_columns
from .bins import Bins
from .columns import Column, column_from_json, column_to_json, fit_columns
from .combinations import Combinations, find_equivalents, with_equivalents
from .rows import RealRows
from .rules import Rule, read_rules
from .scales import TEMPORAL, Scale, primitive_table, ticks_of

LEAST_ALLOWED = 0.02  # of the generated rows; under this, what is left is no fair sample of them


@dataclass(frozen=True)
class Schema:
    """A table passes through three states: the user's, primitive, and the generator's.

    Attributes:
        equivalents: Columns that match one to one, such as a code and its name.
        offsets: For a rule `a < b` where b follows a closely and no edge joins them, {b: a}. The
            generator then learns b - a in b's place.
        computed: The real range and precision of each column that is computed, not drawn.
        identifiers: Columns that get made-up values. The generator learns only where they have one.
    """

    scales: dict[str, Scale] = field(default_factory=dict)
    equivalents: list[Combinations] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    together: dict[str, Combinations] = field(default_factory=dict)  # by rule
    offsets: dict[str, str] = field(default_factory=dict)
    computed: dict[str, Column] = field(default_factory=dict)
    identifiers: dict[str, Identifier] = field(default_factory=dict)

    @classmethod
    def fit(
        cls,
        table: pd.DataFrame,
        rules: Iterable[str] = (),
        target: str | None = None,
        protected: Sequence[str] = (),
        relations: Sequence[Sequence[str]] = (),
    ) -> "Schema":
        """`relations` were found in the real rows, and each has its best spelling first."""
        scales, rows, parsed = scales_of(table), primitive_table(table), read_rules(rules, target)
        for rule in parsed:
            require_columns(rule.columns, rows.columns, "rules")
            rule.broken(rows[:1], scales)
        linked = find_equivalents(
            RealRows.of(rows), [*parsed, *(Rule(own[0]) for own in relations)], [target, *protected]
        )
        equivalents = [Combinations.fit(rows, names) for names in linked]
        together = {r.text: Combinations.fit(rows, r.together) for r in parsed if r.together}
        derived = [rule.derived for rule in parsed if rule.derived]
        columns = fit_columns(rows[derived]) if derived else []
        computed = {c.name: c.as_one_range() if isinstance(c, Bins) else c for c in columns}
        return cls(scales, equivalents, parsed, together, {}, computed)

    def for_generator(self, table: pd.DataFrame) -> pd.DataFrame:
        real = primitive_table(table)
        rows = real.copy(deep=False)
        for upper, lower in self.offsets.items():
            rows[upper] = _gaps_between(real, upper, lower)
        return rows

    def settle(self, rows: pd.DataFrame, leaders: Sequence[str] = ()) -> np.ndarray:
        """Make the generator's rows primitive, in place, and say which of them can stand."""
        fits = np.ones(len(rows), bool)
        for name, scale in self.scales.items():
            if name not in self.offsets:
                rows[name] = scale.snap(rows[name])
        for upper, lower in self.offsets.items():
            missing, total = rows[upper].isna(), _widened(rows[lower]) + _widened(rows[upper])
            fits &= self._compute(rows, upper, total) | missing.to_numpy()
            if missing.any():
                rows[upper] = rows[upper].mask(missing)
        self.follow(rows, leaders)
        for rule in self.rules:
            if rule.derived:
                result, drawn = rule.formula(rows, self.scales), rows[rule.derived]
                unknown = drawn.isna() | result.isna()  # so missing values keep their real share
                fits &= self._compute(rows, rule.derived, result) | unknown.to_numpy()
                rows[rule.derived] = rows[rule.derived].mask(unknown, drawn)
        return fits

    def follow(self, rows: pd.DataFrame, leaders: Sequence[str]) -> None:
        """In each set of equivalents, the first of the leaders sets the others' values."""
        for linked in self.equivalents:
            linked.follow(rows, next(n for n in [*leaders, *linked.names] if n in linked.names))

    def obeyed(self, rows: pd.DataFrame) -> dict[str, np.ndarray]:
        """By rule, which of these primitive rows obey it."""
        obeyed = {rule.text: ~rule.broken(rows, self.scales) for rule in self.rules}
        return obeyed | {text: seen.holds(rows) for text, seen in self.together.items()}

    def allows(self, rows: pd.DataFrame) -> np.ndarray:
        # A formula can part equivalents again.
        kept = [t.holds(rows) for t in self.equivalents if self.computed.keys() & set(t.names)]
        return np.all([np.ones(len(rows), bool), *self.obeyed(rows).values(), *kept], axis=0)

    def too_strict(self) -> InputError:
        return InputError(
            f"Under {LEAST_ALLOWED:.0%} of the generated rows obey the rules; check that the real "
            "rows do, write an equation as a formula (c = a + b), and join a rule's columns in "
            "the graph."
        )

    def for_user(self, rows: pd.DataFrame) -> pd.DataFrame:
        for name, scale in self.scales.items():
            rows[name] = scale.restore(rows[name])
        for name, identifier in self.identifiers.items():
            rows[name] = identifier.fill(rows[name])
        return rows

    def with_equivalents(self, names: Sequence[str]) -> list[str]:
        return with_equivalents(names, [equivalents.names for equivalents in self.equivalents])

    def primitive_value(self, name: str, value: Any) -> Any:
        scale = self.scales.get(name)
        if scale is None or scale.kind not in TEMPORAL:
            return float(value) if scale and scale.kind == "decimal" else value
        try:
            return ticks_of(value, scale.kind, scale.zone)
        except ValueError:
            raise InputError(f"Column {name!r} needs a {scale.kind}, not {value!r}.") from None

    def to_json(self) -> dict[str, Any]:
        return {
            "scales": [(name, asdict(scale)) for name, scale in self.scales.items()],
            "twins": [asdict(equivalents) for equivalents in self.equivalents],
            "rules": [rule.text for rule in self.rules],
            "together": {text: asdict(seen) for text, seen in self.together.items()},
            "offsets": self.offsets,
            "computed": [column_to_json(column) for column in self.computed.values()],
            "identifiers": [(name, asdict(own)) for name, own in self.identifiers.items()],
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Schema":
        return cls(
            {name: Scale(**scale) for name, scale in fields["scales"]},
            [Combinations(**equivalents) for equivalents in fields["twins"]],
            [Rule(text) for text in fields["rules"]],
            {text: Combinations(**seen) for text, seen in fields["together"].items()},
            fields["offsets"],
            {column["name"]: column_from_json(column) for column in fields["computed"]},
            {name: Identifier(**own) for name, own in fields.get("identifiers", [])},
        )

    def _compute(self, rows: pd.DataFrame, name: str, values: pd.Series) -> np.ndarray:
        rows[name], fits = self.computed[name].conform(values)
        if name in self.scales:
            rows[name] = self.scales[name].snap(rows[name])
        return fits


def scales_of(table: pd.DataFrame) -> dict[str, Scale]:
    return {name: scale for name, column in table.items() if (scale := Scale.fit(column))}


def _gaps_between(rows: pd.DataFrame, upper: str, lower: str) -> pd.Series:
    gaps = (_widened(rows[upper]) - _widened(rows[lower])).rename(upper)
    return gaps.round(9) if gaps.dtype.kind == "f" else gaps


def _widened(column: pd.Series) -> pd.Series:
    return column.astype("Int64" if column.dtype.kind in "iu" else "Float64")
