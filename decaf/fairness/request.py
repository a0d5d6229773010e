"""What a user asks of debiasing."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import chain
from numbers import Real
from typing import Any

import pandas as pd

from ..errors import InputError, require_choice, require_columns, require_list
from ..graph import Edge
from ..schema.columns import is_number
from ..schema.encoders import fit_encoders
from ..schema.roles import code_of, require_favourable, require_groups
from ..schema.scales import primitive
from .attributes import Attribute, find_attributes
from .definitions import DEBIASED

SIGNS = {"increasing": 1, "decreasing": -1}
MAX_SUBSETS = 8


@dataclass(frozen=True)
class Surrogate:
    """What a mechanism sees in place of a parent whose edge is cut (Section 5.2 of the paper).

    Attributes:
        kind: "marginal" draws the parent afresh for every row. "fixed" uses `value`. "max" and
            "min" use the one value of the parent that makes the child largest or smallest.
        value: For "fixed", the parent's value. For "max" and "min", the child's value whose chance
            counts as its size; by default the favourable outcome, or a numeric child's mean.
    """

    kind: str = "marginal"
    value: Any = None

    def __post_init__(self) -> None:
        require_choice(self.kind, ["marginal", "fixed", "max", "min"], "kind")
        if self.kind == "fixed" and self.value is None:
            raise InputError(
                "A fixed surrogate has no `value`; give it one of the parent's values."
            )


@dataclass(frozen=True)
class Fairness:
    """A definition of fairness, the columns it is about, and how to reach it.

    Attributes:
        definition: "ftu" (fairness through unawareness), "dp" (demographic parity), "cf" (parity
            among people who are alike in the explanatory columns), "opportunity" (equal true
            positive rates) or "odds" (equal false positive rates too).
        favourable: A value, a list of values or, for a numeric target, a text such as ">= 10".
        method: "repair" refits the target's mechanism; "cut" removes edges, as the paper does.
        cuts: For a numeric protected column, the points that divide it into groups.
        criterion: For "cut", which columns count as proxies: all that are "d-connected" to a
            protected column, or only those on a "directed" path from one.
        surrogates: For "cut", stand-ins by edge, where the default "marginal" is not wanted.
        ratio: For "repair", the least that one group's rate should be of another's.
        selection_rates: For "repair", shares of people at which parity matters most.
        tolerance: For "repair", the gap that it may leave. By default, as little as it can.
        monotone: For "repair", columns whose effect must be "increasing" or "decreasing".
        subsets: For "repair", sets of columns on which models must be fair too.
        spelt_by: By protected column, the others that say the same, such as a title beside a sex.
            For a column that is not listed, they are found in the rows.
        withheld: For "repair", the protected columns that you will remove before anyone trains on
            the rows. If that is all of them, no learner that has them needs to be made fair.
    """

    definition: str
    _: KW_ONLY
    protected: Sequence[str]
    target: str
    favourable: Any
    explanatory: Sequence[str] = ()
    method: str = "repair"
    cuts: Mapping[str, Sequence[float]] = field(default_factory=dict)
    criterion: str = "d-connected"
    surrogates: Mapping[Edge, Surrogate] = field(default_factory=dict)
    ratio: float | None = None
    selection_rates: Sequence[float] = ()
    tolerance: float | None = None
    monotone: Mapping[str, str] = field(default_factory=dict)
    subsets: Sequence[Sequence[str]] = ()
    spelt_by: Mapping[str, Sequence[str]] = field(default_factory=dict)
    withheld: Sequence[str] = ()

    def __post_init__(self) -> None:
        require_choice(self.definition, DEBIASED, "definition")
        require_choice(self.method, ["repair", "cut"], "method")
        require_choice(self.criterion, ["d-connected", "directed"], "criterion")
        if isinstance(self.protected, str) or not self.protected:
            raise InputError("`protected` must list one or more columns, such as ['sex'].")
        if self.parity == "explanatory" and not self.explanatory:
            raise InputError(
                f"The {self.definition} definition needs `explanatory` columns; list those that "
                "may justify a gap."
            )
        require_list(self.explanatory, "explanatory")
        if not all(map(pd.api.types.is_list_like, self.cuts.values())):
            raise InputError("`cuts` must give each column a list, such as {'age': [25]}.")
        named = [*self.protected, self.target, *(self.explanatory or ())]
        if repeated := [name for name in named if named.count(name) > 1]:
            raise InputError(
                f"Column {repeated[0]!r} is named twice among `protected`, `target` and "
                "`explanatory`; give it one role."
            )
        if self.ratio is not None and not 0 <= self.ratio < 1:
            raise InputError("`ratio` must be at least 0 and under 1, such as 0.8.")
        rates = self.selection_rates
        if not pd.api.types.is_list_like(rates) or not all(0 < rate < 1 for rate in rates):
            raise InputError("`selection_rates` must list shares between 0 and 1, such as [0.3].")
        if self.method != "cut" and (self.surrogates or self.criterion != "d-connected"):
            raise InputError("`surrogates` and `criterion` apply only when `method` is cut.")
        self._require_sound_options()

    def _require_sound_options(self) -> None:
        gap = 0 if self.tolerance is None else self.tolerance
        if isinstance(gap, bool) or not isinstance(gap, Real) or not 0 <= float(gap) <= 1:
            raise InputError("`tolerance` must be a gap between 0 and 1, such as 0.08.")
        if not isinstance(self.monotone, Mapping):
            raise InputError("`monotone` must map columns, such as {'score': 'increasing'}.")
        for name, direction in self.monotone.items():
            require_choice(direction, SIGNS, f"monotone.{name}")
            if name in (*self.protected, self.target):
                raise InputError(f"`monotone` names {name!r}, which has a role; remove it there.")
        if not all(pd.api.types.is_list_like(subset) and len(subset) for subset in self.subsets):
            raise InputError("`subsets` must be lists of columns, such as [['age', 'hours']].")
        if any(self.target in subset for subset in self.subsets):
            raise InputError(f"`subsets` lists what models learn from; remove {self.target!r}.")
        if len(self.subsets) > MAX_SUBSETS:
            raise InputError(f"`subsets` has over {MAX_SUBSETS} sets; keep those that teams use.")
        for name, others in self.spelt_by.items():
            require_list(others, "spelt_by")
            if name not in self.protected:
                raise InputError(f"`spelt_by` is for protected columns; remove it from {name!r}.")
            if taken := [other for other in others if other in self.other_roles]:
                raise InputError(f"`spelt_by` names {taken[0]!r}, which has a role; remove it.")
        needs_repair = self.tolerance is not None or self.monotone or self.subsets or self.outcomes
        if needs_repair and self.method == "cut":
            raise InputError(
                "Cutting edges cannot aim at `tolerance`, `monotone`, `subsets`, opportunity or "
                "odds; use the `method` repair."
            )

    @property
    def outcomes(self) -> tuple[bool, ...]:
        """The real outcomes among whose holders rates are compared, if any."""
        return DEBIASED[self.definition].outcomes

    @property
    def compares_rates(self) -> bool:
        """Whether groups must be favoured at equal rates."""
        return DEBIASED[self.definition].compares_rates

    @property
    def parity(self) -> str | None:
        """Among whom rates must agree, whatever their outcome: "everyone", or "explanatory"."""
        return DEBIASED[self.definition].parity

    @property
    def given(self) -> list[str]:
        """The columns through which a gap is allowed to remain."""
        return list(self.explanatory) if self.parity == "explanatory" else []

    @property
    def other_roles(self) -> list[str]:
        """The columns that cannot spell a protected one, since models are meant to use them."""
        return [self.target, *(self.explanatory or ()), *self.monotone]

    def attributes(self, people: pd.DataFrame) -> list[Attribute]:
        """Find the protected attributes, in one primitive row of each person."""
        return find_attributes(people, self.protected, self.cuts, self.spelt_by, self.other_roles)

    def check(self, table: pd.DataFrame) -> None:
        """Raise unless the table has these columns and values."""
        require_columns(self.protected, table.columns, "protected")
        require_columns([self.target], table.columns, "target")
        require_columns(self.explanatory or (), table.columns, "explanatory")
        require_columns(self.cuts, table.columns, "cuts")
        require_columns(self.monotone, table.columns, "monotone")
        require_columns([*chain(*self.subsets)], table.columns, "subsets")
        require_columns([*chain(*self.spelt_by.values())], table.columns, "spelt_by")
        require_columns(self.withheld, table.columns, "withheld")
        for name in self.monotone:
            column = table[name]
            if not (is_number(primitive(column)) or pd.api.types.infer_dtype(column) == "boolean"):
                raise InputError(
                    f"`monotone` names {name!r}, whose values have no order; make them numbers, "
                    "as a `map` such as {low: 1, high: 2} does."
                )
        require_favourable(table[self.target], self.favourable)
        for name in self.protected:
            require_groups(table[name], self.cuts.get(name, ()))
        for (parent, child), surrogate in self.surrogates.items():
            require_columns([parent, child], table.columns, "surrogates")
            if surrogate.kind == "fixed":
                code_of(fit_encoders(table[[parent]])[0], surrogate.value)
