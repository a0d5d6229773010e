"""Evaluate the small part of Python's syntax that rules are written in. Nothing is executed.

Missing values follow SQL: a sum or a comparison that has one is unknown.
"""

import ast
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from .columns import is_number
from .roles import BOOLEANS
from .scales import DAY, Scale, is_date, primitive, ticks_of

_MAX_PLACES = 38  # of a decimal
_SPANS = {"days": DAY, "hours": DAY // 24, "minutes": DAY // 1_440, "seconds": DAY // 86_400}
CALENDAR = {
    "year": "year",
    "month": "month",
    "day": "day",
    "weekday": "day_of_week",
    "hour": "hour",
}
_SET = ["1", "1.0", "true", "t", "yes", "y", "x", "checked"]
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
# The kind of a result, by its operator and operands.
_RESULTS: dict[tuple[type, str, str], str] = {
    **{(sign, "number", "number"): "number" for sign in _ARITHMETIC},
    **{
        (sign, kind, "duration"): kind
        for sign in (ast.Add, ast.Sub)
        for kind in ("datetime", "time", "duration")
    },
    **{(ast.Sub, kind, kind): "duration" for kind in ("datetime", "time")},
    **{(sign, "duration", "duration"): "number" for sign in (ast.Div, ast.FloorDiv)},
    **{(sign, "duration", "number"): "duration" for sign in (ast.Mult, ast.Div)},
    (ast.Mult, "number", "duration"): "duration",
}


class ExpressionError(Exception):
    """A fault in an expression. Its text ends a sentence that begins with the rule."""


@dataclass(frozen=True)
class Term:
    """The values of an expression in each row, and what kind of thing they are."""

    values: pd.Series  # of a nullable dtype
    kind: str  # number, text, boolean, datetime, time or duration
    zone: str | None = None
    in_days: bool = False  # a date without a time of day, or a duration of whole days


class Evaluator:
    """Evaluates syntax trees over a primitive table. `scales` say which numbers are times.

    A timestamp is compared with a date by its day. Noon is then not after its own date, though it
    is after that date's start, so a `lenient` evaluator leaves that one comparison unknown.
    """

    def __init__(
        self, table: pd.DataFrame, scales: Mapping[str, Scale], *, lenient: bool = False
    ) -> None:
        self._table, self._scales, self._is_lenient = table, scales, lenient

    def __call__(self, node: ast.expr, like: Term | None = None) -> Term:
        """A literal takes its meaning from `like`, the term that it stands beside."""
        match node:
            case ast.Name(name):
                return self._column(name)
            case ast.Constant(bool() | int() | float() | str() as value):
                return self._literal(value, like)
            case ast.UnaryOp(ast.USub(), operand):
                return self(ast.BinOp(ast.Constant(-1), ast.Mult(), operand))
            case ast.UnaryOp(ast.Not(), operand):
                return Term(~self.truth(operand), "boolean")
            case ast.BoolOp(word, operands):
                join = operator.and_ if isinstance(word, ast.And) else operator.or_
                return Term(reduce(join, map(self.truth, operands)), "boolean")
            case ast.BinOp(ast.Constant(str()) as instant, ast.Sub(), right):
                earlier = self(right)
                return _calculate(self(instant, earlier), ast.Sub, earlier)
            case ast.BinOp(left, ast.Sub(), ast.Constant(str()) as instant):
                later = self(left)
                return _calculate(later, ast.Sub, self(instant, later))
            case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
                return _calculate(self(left), type(sign), self(right))
            case ast.Compare(first, signs, others):
                links = map(self._compare, [first, *others], signs, others)
                return Term(reduce(operator.and_, links), "boolean")
            case ast.IfExp(test, body, otherwise):
                chosen, yes, no = self.truth(test), self(body, like), self(otherwise, like)
                _require_alike(yes, no)
                is_yes = chosen.fillna(False)
                if yes.values.dtype == no.values.dtype:
                    values = yes.values.where(is_yes, no.values)
                else:
                    values = no.values.mask(is_yes).combine_first(yes.values.where(is_yes))
                in_days = yes.in_days and no.in_days
                return Term(values.mask(chosen.isna()), yes.kind, yes.zone, in_days)
            case ast.Call(ast.Name(function), arguments, []):
                return self._call(function, arguments)
        raise ExpressionError(f"uses {ast.unparse(node)!r}, which rules do not have")

    def truth(self, node: ast.expr) -> pd.Series:
        """Evaluate a condition, which is true, false or missing in each row."""
        term = self(node)
        if term.kind != "boolean":
            raise ExpressionError(f"has a {term.kind} where it needs a condition, such as a < b")
        return term.values

    def _column(self, name: str) -> Term:
        column, scale = self._table[name], self._scales.get(name)
        if types.is_bool_dtype(column):
            return Term(column.astype("boolean"), "boolean")
        if not is_number(column):
            return Term(column.astype("string"), "text")
        # Wide, so that no sum overflows; through text, so that 0.1 in 32 bits is still 0.1.
        wide = column.astype("string") if str(column.dtype).lower() == "float32" else column
        values = wide.astype("Int64" if types.is_integer_dtype(column) else "Float64")
        if scale and scale.kind not in (None, "decimal"):
            kind = "datetime" if scale.kind == "date" else str(scale.kind)
            return Term(values, kind, scale.zone, scale.kind == "date" or bool(scale.calendar))
        return Term(values, "number")

    def _literal(self, value: Any, like: Term | None) -> Term:
        kind, zone, in_days = "text" if isinstance(value, str) else "number", None, False
        if like and like.kind == "text":
            value, kind = str(value), "text"
        elif isinstance(value, bool) or (like and like.kind == "boolean"):
            if str(value).lower() in BOOLEANS:
                value, kind = BOOLEANS[str(value).lower()], "boolean"
        elif like and like.kind != "number" and kind == "text":
            zone, in_days = like.zone, is_date(value)
            try:
                value, kind = ticks_of(value, like.kind, like.zone), like.kind
            except ValueError:
                raise ExpressionError(
                    f'has {value!r}, which is no {like.kind}; write as in "2024-01-31" or "09:30"'
                ) from None
        if isinstance(value, int) and value >= 2**64:  # pandas would hold it as an object
            value = float(Decimal(value))
        cells = pd.array([value]).take(np.zeros(len(self._table), int))
        return Term(pd.Series(cells, self._table.index), kind, zone, in_days)

    def _compare(self, left: ast.expr, sign: ast.cmpop, right: ast.expr) -> pd.Series:
        match left, sign, right:
            case _, ast.NotIn(), _:
                return ~self._compare(left, ast.In(), right)
            case _, ast.In(), ast.List([_, *_] as options) | ast.Tuple([_, *_] as options):
                return reduce(operator.or_, (self._compare(left, ast.Eq(), o) for o in options))
            case ast.Tuple(names), ast.Eq(), ast.Tuple(values) if len(names) == len(values):
                return reduce(operator.and_, map(self._compare, names, [sign] * len(names), values))
        if type(sign) not in _COMPARISONS:
            raise ExpressionError("compares in an unknown way; use <, <=, ==, !=, or `in` a list")
        a = self(left, self(right) if isinstance(left, ast.Constant) else None)
        b = self(right, a)
        _require_alike(a, b)
        if a.kind == "text" and not isinstance(sign, ast.Eq | ast.NotEq):
            raise ExpressionError("puts text in order; declare the column numeric or a date")
        if a.kind == "datetime" and (a.in_days or b.in_days):
            return self._compare_days(a, sign, b)
        if "f" in (a.values.dtype.kind, b.values.dtype.kind):  # so that 0.1 + 0.2 == 0.3
            difference = a.values - b.values
            is_rounding = abs(difference) <= 1e-14 * abs(a.values)
            difference = difference.mask(is_rounding.fillna(False), 0)
            return _COMPARISONS[type(sign)](difference, 0)
        return _COMPARISONS[type(sign)](a.values, b.values).astype("boolean")

    def _compare_days(self, a: Term, sign: ast.cmpop, b: Term) -> pd.Series:
        clocks = [_clock_ticks(term) for term in (a, b)]
        result = _COMPARISONS[type(sign)](clocks[0] // DAY, clocks[1] // DAY).astype("boolean")
        if self._is_lenient and isinstance(sign, ast.Lt | ast.Gt):
            by_instant = _COMPARISONS[type(sign)](*clocks)
            return result.mask((by_instant & ~result).fillna(False))
        return result

    def _call(self, function: str, arguments: list[ast.expr]) -> Term:
        match function, [self(argument) for argument in arguments], arguments:
            case "missing", [term], _:
                return Term(term.values.isna().astype("boolean"), "boolean")
            case "abs", [Term(values, "number" | "duration" as kind)], _:
                return Term(abs(values), kind)
            case "round", [Term(values, "number")], _:
                return Term(values.round(), "number")
            case "round", [Term(values, "number"), _], [_, ast.Constant(int(places))]:
                if places > _MAX_PLACES:
                    raise ExpressionError(f"rounds to too many places; use {_MAX_PLACES} or fewer")
                return Term(values.round(places), "number")
            case "floor", [Term(values, "number")], _:
                return Term((values + 1e-9) // 1, "number")  # 0.3 / 0.1 is a hair under 3
            case "count", [_, *_] as flags, _:
                return Term(sum(is_set(flag.values).astype("Int64") for flag in flags), "number")
            case "date", [Term(values, "datetime", zone)], _:
                scale = Scale("datetime", "", zone)
                midnights = scale.at_clock(scale.clock(values).dt.normalize())
                return Term(midnights.astype("Int64"), "datetime", zone, in_days=True)
            case field, [Term(values, "datetime", zone)], _ if field in CALENDAR:
                numbers = getattr(Scale("datetime", "", zone).clock(values).dt, CALENDAR[field])
                return Term(numbers.astype("Int64") + (field == "weekday"), "number")
            case unit, [Term(values, "number")], _ if unit in _SPANS:
                in_days = unit == "days" and values.dtype.kind == "i"
                return Term(values * _SPANS[unit], "duration", in_days=in_days)
        raise ExpressionError(
            f"calls {function} wrongly; there are missing(x), abs(x), round(x, 2), floor(x), "
            "count(a, b), days(n), hours(n), minutes(n), seconds(n), date(t), year(t), month(t), "
            "day(t), weekday(t) and hour(t), and together(a, b) as a rule of its own"
        )


def is_set(flags: pd.Series) -> pd.Series:
    """Whether each value is 1, true or yes, however that is spelt."""
    codes, values = pd.factorize(flags)
    is_on = np.append(values.astype("str").str.lower().isin(_SET), False)
    return pd.Series(is_on[codes], flags.index)


def _calculate(a: Term, sign: type, b: Term) -> Term:
    if (sign, a.kind, b.kind) not in _RESULTS:
        raise _mismatch(a, b)
    right = b.values
    if sign in (ast.Div, ast.FloorDiv, ast.Mod):
        right = right.mask(right.eq(0).fillna(False))
    values, kind = _ARITHMETIC[sign](a.values, right), _RESULTS[sign, a.kind, b.kind]
    return Term(values, kind, a.zone, a.in_days and b.in_days and sign in (ast.Add, ast.Sub))


def _clock_ticks(term: Term) -> pd.Series:
    """The instants by their own zone's clock. A date that a clock change has moved is put back."""
    ticks = term.values
    if term.zone:
        ticks = primitive(Scale("datetime", "", term.zone).clock(ticks)).astype("Int64")
    return (ticks + DAY // 2) // DAY * DAY if term.in_days else ticks


def _require_alike(a: Term, b: Term) -> None:
    if a.kind != b.kind:
        raise _mismatch(a, b)


def _mismatch(a: Term, b: Term) -> ExpressionError:
    return ExpressionError(
        f"cannot combine a {a.kind} with a {b.kind} in that way; put text and dates in quotes, "
        "and write a length of time as days(30)"
    )
