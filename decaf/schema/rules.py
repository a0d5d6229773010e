"""What every row must obey: a condition, a formula for a column, or values that go together."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import numpy as np
import pandas as pd

from ..errors import InputError, require_list
from .bins import decimals_of
from .expressions import Evaluator, ExpressionError, Term
from .scales import Scale

_QUOTED = re.compile(r"""("[^"]*"|'[^']*')|`([^`]+)`""")
_CONSTANTS = {"true": True, "false": False}


class Rule:
    """Such as `start < end`, `total = price * quantity` or `together(city, country)`."""

    def __init__(self, text: str) -> None:
        self.text, self.derived, self.together = text, None, []
        match _parse(text):
            case [ast.Assign([ast.Name(name)], formula)]:
                self.derived, self._node = name, formula
            case [ast.Expr(condition)]:
                self._node = condition
            case _:
                raise InputError(
                    f"Cannot read the rule {text!r}; write a condition such as a < b or a formula "
                    "such as c = a + b, with text and dates in quotes, and unusual names in "
                    "`backticks`."
                )
        nodes = list(ast.walk(self._node))
        functions = [node.func for node in nodes if isinstance(node, ast.Call)]
        names = (node.id for node in nodes if isinstance(node, ast.Name) and node not in functions)
        self.inputs = list(dict.fromkeys(names))
        self.columns = [self.derived, *self.inputs] if self.derived else self.inputs
        match self._node:
            case ast.Call(ast.Name("together"), listed) if len(listed) == len(self.columns) > 1:
                self.together = self.columns

    @property
    def ordered_pairs(self) -> list[tuple[str, str]]:
        """The (lower, upper) columns of a rule such as `a < b <= c`."""
        if self.derived or not isinstance(self._node, ast.Compare):
            return []
        terms = [self._node.left, *self._node.comparators]
        links = zip(pairwise(terms), self._node.ops, strict=True)
        return [
            (a.id, b.id) if isinstance(sign, ast.Lt | ast.LtE) else (b.id, a.id)
            for (a, b), sign in links
            if isinstance(a, ast.Name) and isinstance(b, ast.Name)
            if isinstance(sign, ast.Lt | ast.LtE | ast.Gt | ast.GtE)
        ]

    def broken(self, table: pd.DataFrame, scales: Mapping[str, Scale]) -> np.ndarray:
        """Which rows of a primitive table break it. A missing value breaks no comparison."""
        if self.together:  # real rows are what it is defined by
            return np.zeros(len(table), bool)
        with self._explained():
            evaluate = Evaluator(table, scales)
            if self.derived is None:
                return ~evaluate.truth(self._node).to_numpy(bool, na_value=True)
            stored = evaluate(ast.Name(self.derived))
            return _differs(stored, self.formula(table, scales)).to_numpy(bool, na_value=False)

    def formula(self, table: pd.DataFrame, scales: Mapping[str, Scale]) -> pd.Series:
        with self._explained():
            evaluate = Evaluator(table, scales)
            stored = evaluate(ast.Name(str(self.derived)))
            result = evaluate(self._node, like=stored)
            if (stored.kind, result.kind) == ("number", "boolean"):  # a flag of 0 and 1
                return result.values.astype("Int64")
            if result.kind != stored.kind:
                raise ExpressionError(
                    f"gives a {result.kind} to a column of kind {stored.kind}; a duration becomes "
                    "a number when it is divided, as by days(1)"
                )
            return result.values

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ExpressionError as error:
            raise InputError(f"The rule {self.text!r} {error}.") from None
        except RecursionError:
            raise InputError(f"The rule {self.text!r} is nested too deeply; split it.") from None


def read_rules(texts: Iterable[str], target: str | None = None) -> list[Rule]:
    """The rules, with each formula after those that it builds on."""
    require_list(texts, "rules")
    rules = [Rule(text) for text in texts]
    formulas = {rule.derived: rule for rule in rules if rule.derived}
    for rule in rules:
        if rule.derived and formulas[rule.derived] is not rule:
            raise InputError(f"Two rules derive {rule.derived!r}; keep one of them.")
    require_free(target, rules)
    try:
        order = list(TopologicalSorter({n: r.inputs for n, r in formulas.items()}).static_order())
    except CycleError as error:
        raise InputError(
            f"The rules derive {error.args[1][0]!r} from itself; remove one of those formulas."
        ) from None
    return [formulas[n] for n in order if n in formulas] + [r for r in rules if not r.derived]


def require_free(target: str | None, rules: Sequence[Rule]) -> None:
    for rule in rules:
        if rule.derived and target in rule.columns:
            raise InputError(
                f"The rule {rule.text!r} ties the target to other columns by a formula, so it "
                "would undo debiasing. Make the column that the others follow from the target, "
                "drop those others, and derive them downstream."
            )


def _parse(text: str) -> list[ast.stmt]:
    """The syntax tree, or nothing. A name in backticks may be any text at all."""
    names: dict[str, str] = {}

    def placeholder(match: re.Match[str]) -> str:
        if match[1]:
            return match[1]
        names[stand_in := f"_quoted_{len(names)}_"] = match[2]
        return stand_in

    class Restorer(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            if node.id in _CONSTANTS:
                return ast.Constant(_CONSTANTS[node.id])
            return ast.Name(names.get(node.id, node.id), ast.Load())

    try:
        return Restorer().visit(ast.parse(_QUOTED.sub(placeholder, text.strip()))).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def _differs(stored: Term, result: pd.Series) -> pd.Series:
    """A stored number may have been rounded, up or down, to its column's last place."""
    if stored.kind != "number":
        return stored.values != result
    places = decimals_of(stored.values.dropna().to_numpy())
    slack = 0 if places is None else 0.999 * 10.0**-places
    return abs(stored.values - result) > slack + 1e-6 * abs(result)
