"""What every row must obey: formulas, predicates, lookups, and values that go together.

Each kind only says which rows break it. `Schema` is what makes generated rows obey them.
"""

import ast
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, compress, pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from ..errors import InputError, require_list
from .cells import NEVER, SELDOM, Cells, are_codes, cell_numbers, judge_pairs
from .columns import decimals_of, is_number, nearest, positions
from .expressions import Evaluator, ExpressionError, Term
from .rows import number_rows
from .scales import Scale

_QUOTED = re.compile(r"""("[^"]*"|'[^']*')|`([^`]+)`""")
_CONSTANTS = {"true": True, "false": False}


Spellings = list[str]
"""The ways to write one relation, the best first: `net = gross - tax`, `gross = net + tax`."""

Scales = Mapping[str, Scale]


@dataclass(frozen=True)
class Constraint(ABC):
    """Something that every row obeys. `parse_rule` makes one from its text.

    A user declares it as a rule, or `inference` finds it in the rows as a relation. A rule holds in
    every sampled row. A relation is kept along the graph's edges, so an intervention can lift it.

    Attributes:
        order: Of a relation, its columns in the order that they are generated in.
        computes: Whether the last column is worked out from the others. If not, it is drawn from
            the values that they leave open.
        is_checked: Whether generated rows that break it are dropped.
        has_exceptions: Whether some real people break it. Each generated row then first draws
            whether it is one of them.
    """

    text: str
    columns: list[str]
    _: KW_ONLY
    order: list[str] = field(default_factory=list)
    computes: bool = False
    is_checked: bool = True
    has_exceptions: bool = False

    @property
    def is_declared(self) -> bool:
        """Whether it holds whatever the graph is, as a rule does."""
        return not self.order

    @property
    def derived(self) -> str | None:
        """The column that a formula gives."""
        return None

    @property
    def inputs(self) -> list[str]:
        """Its columns, but for the one that a formula gives."""
        return self.columns[1:] if self.derived else self.columns

    @property
    def ordered_pairs(self) -> list[tuple[str, str]]:
        """The (lower, upper) columns of a condition such as `a < b <= c`."""
        return []

    @property
    def child(self) -> str:
        """The column that is generated last."""
        return self.order[-1] if self.order else self.columns[0]

    @property
    def edges(self) -> list[tuple[str, str]]:
        """The edges that a graph needs, to keep it in its `order`."""
        return [(parent, self.child) for parent in self.order[:-1]]

    def fit(self, rows: pd.DataFrame) -> Self:
        """The constraint with whatever only these primitive rows can spell out."""
        return self

    @abstractmethod
    def broken(self, rows: pd.DataFrame, scales: Scales) -> np.ndarray:
        """Which of these primitive rows break it. A missing value breaks no comparison."""

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ExpressionError as error:
            raise InputError(f"The rule {self.text!r} {error}.") from None
        except RecursionError:
            raise InputError(f"The rule {self.text!r} is nested too deeply; split it.") from None


@dataclass(frozen=True)
class Formula(Constraint):
    """A column that follows from others, such as `total = price * quantity`."""

    @property
    def derived(self) -> str:
        return self.columns[0]

    def result(self, rows: pd.DataFrame, scales: Scales) -> pd.Series:
        """What the right-hand side gives for each row, missing where it is unknown."""
        with self._explained():
            evaluate = Evaluator(rows, scales)
            stored = evaluate(ast.Name(self.derived))
            result = evaluate(_expression(self.text), like=stored)
            if (stored.kind, result.kind) == ("number", "boolean"):  # a flag of 0 and 1
                return result.values.astype("Int64")
            if result.kind != stored.kind:
                raise ExpressionError(
                    f"gives a {result.kind} to a column of kind {stored.kind}; a duration becomes "
                    "a number when it is divided, as by days(1)"
                )
            return result.values

    def broken(self, rows: pd.DataFrame, scales: Scales) -> np.ndarray:
        stored = Evaluator(rows, scales)(ast.Name(self.derived))
        return _differs(stored, self.result(rows, scales)).to_numpy(bool, na_value=False)


@dataclass(frozen=True)
class Predicate(Constraint):
    """A condition, such as `start < end` or `missing(fee) == (status in ["open"])`."""

    @property
    def ordered_pairs(self) -> list[tuple[str, str]]:
        node = _expression(self.text)
        if not isinstance(node, ast.Compare):
            return []
        terms = [_without_offset(term) for term in (node.left, *node.comparators)]
        links = zip(pairwise(terms), node.ops, strict=True)
        return [
            (a.id, b.id) if isinstance(sign, ast.Lt | ast.LtE) else (b.id, a.id)
            for (a, b), sign in links
            if isinstance(a, ast.Name) and isinstance(b, ast.Name)
            if isinstance(sign, ast.Lt | ast.LtE | ast.Gt | ast.GtE)
        ]

    def broken(self, rows: pd.DataFrame, scales: Scales) -> np.ndarray:
        with self._explained():
            truth = Evaluator(rows, scales, lenient=True).truth(_expression(self.text))
        return ~truth.to_numpy(bool, na_value=True)


@dataclass(frozen=True)
class OneHot(Predicate):
    """Flags of which at most one is set, as in `count(red, green, blue) <= 1`, or exactly one."""

    is_exact: bool = False

    @property
    def edges(self) -> list[tuple[str, str]]:
        return list(combinations(self.order, 2))


@dataclass(frozen=True)
class Lookup(Constraint):
    """The value that goes with each value of a key, as in `determines(postcode, city)`."""

    keys: list[Any] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)

    @property
    def key(self) -> str:
        """The column that determines the other."""
        return self.columns[0]

    @property
    def name(self) -> str:
        """The column that is looked up."""
        return self.columns[1]

    def fit(self, rows: pd.DataFrame) -> Self:
        """Each key gets its commonest value, since a few rows may be dirty."""
        key = self.key
        pairs = rows[self.columns].dropna().astype(object).value_counts(sort=False)
        usual = pairs.sort_values(kind="stable").index.to_frame().drop_duplicates(key, keep="last")
        if is_number(rows[key]):
            usual = usual.reset_index(drop=True).sort_values(key)
        return replace(self, keys=usual[key].tolist(), values=usual[self.name].tolist())

    def follow(self, keys: pd.Series, drawn: pd.Series) -> pd.Series:
        """The values that go with these keys, or the drawn ones where either is missing.

        A number that lies between two keys takes the nearer one's value.
        """
        places = positions(keys, self.keys)
        if is_number(keys) and (is_new := (places < 0) & keys.notna().to_numpy()).any():
            places[is_new] = nearest(np.array(self.keys, float), keys[is_new].to_numpy(float))
        return self._at(places, drawn).where((places >= 0) & drawn.notna(), drawn)

    def broken(self, rows: pd.DataFrame, scales: Scales) -> np.ndarray:
        places, values = positions(rows[self.key], self.keys), rows[self.name]
        codes, usual = pd.factorize(pd.Index(self.values, dtype=object))
        differs = positions(values, usual) != np.append(codes, -1)[places]
        return differs & (places >= 0) & values.notna().to_numpy()

    def _at(self, places: np.ndarray, like: pd.Series) -> pd.Series:
        values = pd.Series(self.values, dtype=object).astype(like.dtype)
        return pd.Series(values.array.take(places), like.index, like.dtype)


@dataclass(frozen=True)
class Limits(Constraint):
    """Two columns with pairs of values that people never or seldom have: `limits(age, answer)`.

    Attributes:
        cells: Of each column, as `cell_numbers` takes them.
        verdicts: For each cell of the first column, a digit for each of the second's, as
            `judge_pairs` gives them.
        is_of_codes: Whether the first column's values each keep to a few of the second's.
    """

    cells: list[list[Any]] = field(default_factory=list)
    verdicts: list[str] = field(default_factory=list)
    is_of_codes: bool = False

    def fit(self, rows: pd.DataFrame) -> Self:
        """Each row should be another person's."""
        return self.fit_cells(*(Cells.of(rows[name]) for name in self.columns))

    def fit_cells(self, a: Cells, b: Cells) -> Self:
        """As `fit`, with columns that are cut already."""
        verdicts, cells = judge_pairs(a, b), []
        for side in a, b:  # neighbouring numbers that are treated alike become one cell
            changes = np.count_nonzero(np.diff(verdicts[:-1], axis=0, prepend=-1), axis=1)
            is_new = (changes > 0) | (not side.is_number)
            cells.append(list(compress(side.values, is_new)))
            verdicts = verdicts[np.append(is_new, True)].T
        digits = [(row + ord("0")).tobytes().decode() for row in verdicts]
        return replace(self, cells=cells, verdicts=digits, is_of_codes=are_codes(a, b))

    def broken(self, rows: pd.DataFrame, scales: Scales) -> np.ndarray:
        if not self.cells:  # it is not fitted yet, and real rows are what defines it
            return np.zeros(len(rows), bool)
        return self.judge(rows) >= (SELDOM if self.has_exceptions else NEVER)

    def judge(self, rows: pd.DataFrame) -> np.ndarray:
        """The verdict on each row's pair of values."""
        return self.table[*(self.cells_of(rows[name]) for name in self.columns)]

    def cells_of(self, column: pd.Series) -> np.ndarray:
        """Where the values of one of its columns are in its `table`."""
        return cell_numbers(column, self.cells[self.columns.index(column.name)])

    @property
    def table(self) -> np.ndarray:
        """The verdicts as numbers, with a last row and column for values that have no cell."""
        digits = np.frombuffer("".join(self.verdicts).encode(), np.int8) - ord("0")
        return np.pad(digits.reshape(len(self.verdicts), -1), (0, 1))


@dataclass(frozen=True)
class Combinations(Constraint):
    """Columns that have only the values that real rows have side by side: `together(a, b)`."""

    values: list[list[Any]] = field(default_factory=list)

    def fit(self, rows: pd.DataFrame) -> Self:
        seen = rows[self.columns].drop_duplicates()
        return replace(
            self, values=seen.astype(object).where(seen.notna(), None).to_numpy().tolist()
        )

    def broken(self, rows: pd.DataFrame, scales: Scales) -> np.ndarray:
        if not self.values:  # it is not fitted yet, and real rows are what defines it
            return np.zeros(len(rows), bool)
        groups = number_rows(pd.concat([self._seen(rows), rows[self.columns]], ignore_index=True))
        return ~np.isin(groups[len(self.values) :], groups[: len(self.values)])

    def _seen(self, like: pd.DataFrame) -> pd.DataFrame:
        seen = pd.DataFrame(self.values, columns=self.columns, dtype=object)
        return seen.astype(like.dtypes[self.columns])


@dataclass(frozen=True)
class Equivalence(Combinations):
    """Columns that match one to one, such as a code and its name. Any one settles the others."""

    @classmethod
    def of(
        cls, names: list[str], derived: Collection[str | None], values: Sequence[Any] = ()
    ) -> Self:
        """It holds by itself, unless one of its columns is then `derived` by a rule."""
        text, is_checked = " = ".join(map(str, names)), any(name in derived for name in names)
        return cls(text, names, list(values), is_checked=is_checked)

    def follow(self, table: pd.DataFrame, leader: str) -> None:
        """Give the other equivalents the values that go with the leader's."""
        seen = self._seen(table)
        places = pd.Index(seen[leader]).get_indexer(table[leader])
        if is_number(seen[leader]) and (places < 0).any():  # drawn between two real numbers
            numbers = seen[leader].dropna().sort_values()
            between = table[leader][places < 0].to_numpy(float)
            places[places < 0] = numbers.index[nearest(numbers.to_numpy(), between)]
        for name, values in seen.items():
            table[name] = pd.Series(values.array.take(places), table.index, values.dtype)


@lru_cache(4096)
def parse_rule(text: str) -> Constraint:
    """The constraint that a text spells, or an `InputError` that says how to write one."""
    node = _expression(text)
    nodes = list(ast.walk(node))
    functions = [call.func for call in nodes if isinstance(call, ast.Call)]
    names = (name.id for name in nodes if isinstance(name, ast.Name) and name not in functions)
    columns = list(dict.fromkeys(names))
    match _parse(text)[0], node:
        case ast.Assign([ast.Name(derived)]), _:
            return Formula(text, [derived, *columns], computes=True)
        case _, ast.Call(ast.Name("together"), listed) if len(listed) == len(columns) > 1:
            return Combinations(text, columns)
        case _, ast.Call(ast.Name("determines"), listed) if len(listed) == len(columns) == 2:
            return Lookup(text, columns)
        case _, ast.Call(ast.Name("limits"), listed) if len(listed) == len(columns) == 2:
            return Limits(text, columns)
        case _, ast.Compare(
            ast.Call(ast.Name("count")), [ast.Eq() | ast.LtE() as sign], [ast.Constant(1)]
        ):
            return OneHot(text, columns, is_exact=isinstance(sign, ast.Eq))
    return Predicate(text, columns)


def read_rules(texts: Iterable[str], target: str | None = None) -> list[Constraint]:
    """The rules, with each formula after those that it builds on."""
    require_list(texts, "rules")
    rules = [parse_rule(text) for text in texts]
    formulas = {rule.derived: rule for rule in rules if rule.derived}
    for rule in rules:
        if isinstance(rule, Lookup | Limits):
            raise InputError(
                f"The rule {rule.text!r} can only be found, and not declared; write it as "
                "together(a, b)."
            )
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


def require_drawn(names: Iterable[str], computed: Container[str]) -> None:
    """Raise if one of these columns is among those that rules compute."""
    for name in names:
        if name in computed:
            raise InputError(
                f"Column {name!r} is computed from another by a rule; to set it or give it a "
                "role, fit without that rule, or name the role in `fit`."
            )


def require_free(target: str | None, rules: Sequence[Constraint]) -> None:
    """Raise if a formula ties the target to other columns, which would undo debiasing."""
    for rule in rules:
        if rule.derived and target in rule.columns:
            raise InputError(
                f"The rule {rule.text!r} ties the target to other columns by a formula, so it "
                "would undo debiasing. Make the column that the others follow from the target, "
                "drop those others, and derive them downstream."
            )


def _without_offset(term: ast.expr) -> ast.expr:
    match term:
        case ast.BinOp(ast.Name() as column, ast.Add(), ast.Constant()):
            return column
    return term


def _expression(text: str) -> ast.expr:
    """A condition's syntax tree, or that of a formula's right-hand side."""
    match _parse(text):
        case [ast.Assign([ast.Name()], node) | ast.Expr(node)]:
            return node
    raise InputError(
        f"Cannot read the rule {text!r}; write a condition such as a < b or a formula such as "
        "c = a + b, with text and dates in quotes, and unusual names in `backticks`."
    )


@lru_cache(4096)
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
