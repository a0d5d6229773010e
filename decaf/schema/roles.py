"""What a user says of a table, and what it means: groups of people, and a favourable outcome."""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from ..errors import InputError, did_you_mean
from .columns import as_text, is_number
from .encoders import Bins, Encoder
from .rows import RARE_BELOW

MAX_GROUPS = 100

_COMPARISON = re.compile(r"(>=|<=|>|<)\s*(-?\d+\.?\d*)")
COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}

_EXPLAINED = 0.8  # of the variance in ranks
_ROWS_OF_A_VALUE = 20  # on average; with fewer, any category would seem to explain a number


@dataclass(frozen=True)
class TableSpec:
    """The columns' roles, and what to keep and to hide. `Decaf.fit` explains most fields.

    Attributes:
        given: Columns that come first, and are always supplied: the others are learnt given them.
        recalled: By column, the given one that has its value of a row before.
    """

    target: str | None = None
    protected: Sequence[str] = ()
    rules: Sequence[str] = ()
    relations: bool = True
    ignore_relations: Sequence[str] = ()
    public: Sequence[str] = ()
    rare_below: int = RARE_BELOW
    given: Sequence[str] = ()
    recalled: Mapping[str, str] = field(default_factory=dict)

    @property
    def roles(self) -> list[str]:
        """The target, if there is one, and the protected columns."""
        return [*([] if self.target is None else [self.target]), *self.protected]


def is_favourable(target: pd.Series, favourable: Any) -> np.ndarray:
    """Which rows have the favourable outcome. A missing target has not.

    `favourable` is a value, a list of values or, for a column of numbers, a text such as ">= 10".
    """
    matches = [_matches(target, value) for value in as_list(favourable)]
    return np.any([match.fillna(False).to_numpy(bool) for match in matches], axis=0)


def boundary_of(target: pd.Series, favourable: Any) -> tuple[float, int] | None:
    """Where a numeric target's favourable values begin, and 1 if they lie above, or -1.

    It is None unless the target is an amount, and `favourable` one comparison.
    """
    first, *others = as_list(favourable)
    comparison = comparison_in(first)
    if others or not comparison or not is_number(target) or target.nunique() <= 2:
        return None
    return comparison[1], 1 if ">" in comparison[0] else -1


def comparison_in(favourable: Any) -> tuple[str, float] | None:
    """The sign and the number of a text such as ">= 10"."""
    found = _COMPARISON.fullmatch(str(favourable))
    return (found[1], float(found[2])) if found else None


def require_favourable(target: pd.Series, favourable: Any) -> None:
    """Raise if one of the favourable values never occurs."""
    if not as_list(favourable):
        raise InputError("`favourable` is empty; name the outcome that people would want.")
    for value in as_list(favourable):
        if not is_favourable(target, value).any():
            counts = target.value_counts()
            # A rare value, or one of many, may be one person's.
            common = counts.index[counts >= max(10, len(target) / 20)][:8].tolist()
            hint = f"; its commonest values are {', '.join(map(repr, common))}." if common else "."
            if is_number(target) and re.match("[<>=]", str(value)):
                hint = '; write a comparison that some rows meet, as plainly as ">= 50000".'
            raise InputError(
                f"The favourable value {value!r} never occurs in column {target.name!r}"
                + did_you_mean(value, common, hint)
            )


def require_groups(column: pd.Series, cuts: Sequence[float]) -> None:
    """Raise unless a protected column divides the rows into a workable number of groups."""
    if len(cuts) and not is_number(column):
        raise InputError(f"Column {column.name!r} has `cuts` but is not numeric; remove them.")
    limit = 20 if is_number(column) else MAX_GROUPS
    if not len(cuts) and column.nunique() > limit:
        remedy = "give it `cuts`, such as [25]" if is_number(column) else "merge some of them"
        raise InputError(
            f"Protected column {column.name!r} has {column.nunique():,} values, too many to "
            f"compare as groups (the limit is {limit}); {remedy}."
        )


def groups_of(column: pd.Series, cuts: Sequence[float]) -> pd.Series:
    """Each row's group by one column: its value as text, or its range between the `cuts`."""
    if len(cuts):
        points = sorted(set(cuts))
        between = [f"{low:g} to under {high:g}" for low, high in pairwise(points)]
        names = [f"under {points[0]:g}", *between, f"{points[-1]:g} and over"]
        column = pd.cut(column.astype(float), [-np.inf, *points, np.inf], right=False, labels=names)
    return as_text(column).reset_index(drop=True)


def as_list(favourable: Any) -> list[Any]:
    """A list as it is, and a single value as a list of one."""
    return list(favourable) if types.is_list_like(favourable) else [favourable]


def _matches(target: pd.Series, value: Any) -> pd.Series:
    """Compare as the user sees the table: the text "1" matches the number 1."""
    text = str(value)
    if types.is_bool_dtype(target):
        return target.isin([BOOLEANS.get(text.lower(), "")])
    if not is_number(target):
        return target.astype("str") == text
    if comparison := comparison_in(text):
        return COMPARISONS[comparison[0]](target, comparison[1])
    return target == pd.to_numeric(value, errors="coerce")


def code_of(column: Encoder, value: Any) -> int:
    """The code of a value as the user typed it."""
    if isinstance(column, Bins):
        number = pd.to_numeric(value, errors="coerce")
        fits = number % 1 == 0 or not types.is_integer_dtype(column.dtype)
        if fits and column.lows[0] <= number <= column.highs[-1]:
            return int(column.encode(pd.Series([number]))[0])
    elif (matches := is_favourable(column.typical_values(), value)).any():
        return int(matches.argmax())
    raise InputError(f"Column {column.name!r} never has a value like {value!r}; use one it has.")


def companions(table: pd.DataFrame, name: str) -> list[str]:
    """The columns that explain 80% of the variance in `name`'s ranks, as an age band does age's.

    Nobody's number changes without them, so checks of monotonicity vary them together.
    """
    table = table[table[name].notna()]
    ranks = table[name].astype(float).rank()

    def explained(column: pd.Series) -> float:
        if column.nunique() < 2 or ranks.nunique() < 2:
            return 0
        if is_number(column):
            return (column.astype(float).rank().fillna(column.count() / 2).corr(ranks)) ** 2
        if column.nunique() * _ROWS_OF_A_VALUE > len(column):
            return 0
        return ranks.groupby(as_text(column)).transform("mean").var() / ranks.var()

    return [other for other in table.columns.drop(name) if explained(table[other]) >= _EXPLAINED]
