"""What an owner declares of a column, which is public and so costs nothing to find."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from ..errors import InputError
from ..schema.constraints import Combinations, Constraint
from ..schema.roles import BOOLEANS
from ..schema.scales import TEMPORAL, ticks_of
from .domain import Domain


@dataclass(frozen=True)
class Known:
    """Values are plain, as `Domain.plain` gives them."""

    values: Sequence[Any] = ()
    range: tuple[float, float] | None = None
    cuts: Sequence[float] = ()  # that no range may straddle

    @classmethod
    def of(
        cls,
        blank: Domain,
        values: Sequence[Any] | None,
        ends: Sequence[Any] | None,
        cuts: Sequence[float] = (),
    ) -> Self:
        """From values as a user types them."""
        if isinstance(values, str) or (values and ends):
            raise InputError(f"Give column {blank.name!r} a list of values, or else a range.")
        listed = list(dict.fromkeys(_plain(blank, value) for value in values or ()))
        if not ends:
            return cls(listed, None, cuts)
        numbers = [_plain(blank, end) for end in ends] if blank.is_number else []
        if len(numbers) != 2 or numbers[0] >= numbers[1]:
            raise InputError(
                f"The range of column {blank.name!r} must be its lowest and its highest value, "
                "such as [0, 120], and the column must hold numbers or times."
            )
        return cls(listed, (numbers[0], numbers[1]), cuts)


def unusable_rules(rules: Sequence[Constraint]) -> list[str]:
    return [
        f"The rule {rule.text!r} would copy real rows' combinations, which `epsilon` forbids; join "
        "those columns into one, or leave the rule out."
        for rule in rules
        if isinstance(rule, Combinations)
    ]


def _plain(blank: Domain, value: Any) -> Any:
    kind = blank.scale.kind if blank.scale else None
    try:
        if blank.scale and kind in TEMPORAL:
            return float(ticks_of(value, kind, blank.scale.zone))
        if blank.is_number and not math.isfinite(float(value)):
            raise ValueError
        if blank.dtype.startswith("bool"):
            return BOOLEANS[str(value).lower()]
    except (KeyError, TypeError, ValueError):
        wanted = kind or ("number" if blank.is_number else "boolean")
        raise InputError(
            f"Column {blank.name!r} needs a {wanted} in its values or range, not {value!r}."
        ) from None
    return float(value) if blank.is_number else value if blank.dtype == "category" else str(value)
