"""Sums, differences, products and ratios, of numbers and of times.

A regression, on the numbers or on their logarithms, says which columns are involved. Its weights,
rounded, suggest formulas, and only one that the rows really obey is kept.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, compress, permutations

import networkx as nx
import numpy as np
import pandas as pd

from ..schema.columns import decimals_of
from ..schema.constraints import Formula, Spellings, parse_rule
from ..schema.scales import DAY
from ..schema.transforms import logarithms
from .evidence import DIRTY, Evidence, number, quoted
from .regression import Fit, ForwardSelection

_MOST_TERMS = 32
_TIGHT = 0.15  # of a column's spread; rounding leaves less unexplained
_RISING, _SPANS_TRIED, _MOST_MOMENTS = 0.6, 3, 20  # a rank correlation; and counts
_SCALED = 30  # with fewer values, rounding could hide that a fitted factor is wrong
_FINE = 200  # a column with so many values may be one unit off, as a sum of rounded amounts is
_UNITS = {
    "seconds(1)": 1 / 86_400,
    "minutes(1)": 1 / 1_440,
    "hours(1)": 1 / 24,
    "days(1)": 1,
    "days(7)": 7,
    "days(365.25)": 365.25,
    "days(365)": 365,
}


@dataclass(frozen=True)
class _Operand:
    text: str
    names: list[str]
    values: np.ndarray
    is_column: bool = True

    @cached_property
    def unit(self) -> float:
        """Of its last decimal place, or 0 if it has full precision."""
        places = decimals_of(self.values[np.isfinite(self.values)])
        return 0 if places is None else 10.0**-places

    @cached_property
    def is_coarse(self) -> bool:
        return self.unit > 0 and len(pd.unique(self.values)) < _SCALED


def find_formulas(evidence: Evidence, taken: Sequence[str]) -> Iterator[Spellings]:
    """Yield the formulas that the rows obey. The `taken` columns are derived already."""
    names = [name for name in evidence.names if evidence.kind(name)]
    if len(names) < 2:
        return
    flags = (name for name in names if evidence.sizes[name] <= 2)  # may be added up, no more
    search, derived, seen = _FormulaSearch(evidence, names), {*taken, *flags}, list[set[str]]()
    feeds = nx.empty_graph(names, nx.DiGraph)
    for child in names:
        while child not in derived:
            found = search.around(child, {child, *nx.descendants(feeds, child)})
            free = [text for text in found if parse_rule(text).derived not in derived]
            if not free or set(parse_rule(free[0]).columns) in seen:
                break
            rule = parse_rule(free[0])
            feeds.add_edges_from((name, rule.derived) for name in rule.inputs)
            derived.add(str(rule.derived))
            seen.append(set(rule.columns))
            yield free


class _FormulaSearch:
    def __init__(self, evidence: Evidence, names: list[str]) -> None:
        self._evidence, self._names = evidence, names
        self._columns = {n: _Operand(quoted(n), [n], evidence.numbers(n)) for n in names}
        self._addends = list(self._columns.values())
        plain = [self._columns[name] for name in names if evidence.kind(name) == "number"]
        self._factors = [*plain, *(factor for term in plain for factor in _rates(term))]
        self._sums = ForwardSelection(np.column_stack([term.values for term in self._addends]))
        self._products = ForwardSelection(
            logarithms(
                abs(np.column_stack([term.values for term in self._factors or self._addends]))
            )
        )

    def around(self, child: str, barred: set[str]) -> Spellings:
        """The true formulas that join this column to some that are not barred."""
        stored = self._columns[child]
        for start, end in self._spans_like(child, barred):
            if found := self._true(self._spans(child, start, end)):
                return found
        as_sum = self._sums.fit(stored.values, _free(self._addends, barred), _MOST_TERMS)
        if found := self._as_sum(stored, as_sum, self._addends):
            return found
        if self._evidence.kind(child) != "number":
            return []
        logs = logarithms(abs(stored.values))
        as_product = self._products.fit(logs, _free(self._factors, barred), _MOST_TERMS)
        if as_product is None:
            return []
        factors, powers = [self._factors[at] for at in as_product.terms], as_product.weights.round()
        factors, powers = (
            [f for f, p in zip(factors, powers, strict=True) if p],
            powers[powers != 0],
        )
        if not factors or abs(powers).max() > 3:
            return []
        if as_product.unexplained < _TIGHT:
            equation = [stored, *factors], np.append(-1, powers)
            if found := self._true(self._solved(*equation, is_product=True), logarithmic=True):
                return found
        if len(factors) < 2:
            return []
        # A product with something added, such as a price times a quantity plus postage.
        names = [name for factor in factors for name in factor.names]
        product = _Operand(_product(factors, powers), names, _multiplied(factors, powers), False)
        addends = [*self._addends, product]
        sums = ForwardSelection(np.column_stack([term.values for term in addends]))
        fit = sums.fit(stored.values, _free(addends, barred), _MOST_TERMS)
        is_plain = fit and np.allclose(abs(fit.weights), 1, atol=0.01)
        return self._as_sum(stored, fit, addends) if is_plain else []

    def _as_sum(self, stored: _Operand, fit: Fit | None, addends: list[_Operand]) -> Spellings:
        if fit is None or fit.unexplained > _TIGHT:
            return []
        terms = [stored, *(addends[at] for at in fit.terms)]
        names = [name for term in terms for name in term.names]
        if any(self._evidence.kind(name) != "number" for name in names):
            return self._true(self._of_times(names))
        return self._true(self._solved(terms, np.append(-1, fit.weights), is_product=False))

    def _solved(
        self, terms: list[_Operand], weights: np.ndarray, is_product: bool
    ) -> Iterator[tuple[str, Iterator[str]]]:
        """For each column of an equation, formulas that might give it, the simplest first."""
        for at, term in enumerate(terms):
            others, solved = terms[:at] + terms[at + 1 :], -np.delete(weights, at) / weights[at]
            is_alone = not any(term.names[0] in other.names for other in others)
            if term.is_column and is_alone and (not is_product or abs(weights[at]) == 1):
                yield term.names[0], (_products if is_product else _sums)(term, others, solved)

    def _of_times(self, names: list[str]) -> Iterator[tuple[str, Iterator[str]]]:
        kinds = {name: self._evidence.kind(name) for name in names}
        moments = [name for name in names if kinds[name] in ("datetime", "time")]
        amounts = [name for name in names if name not in moments]
        if len(moments) == 2 and not amounts:
            for day, instant in permutations(moments):
                if kinds[day] == kinds[instant] == "datetime":
                    yield day, iter([f"date({quoted(instant)})"])
        elif len(moments) == len(amounts) == 1 and kinds[moments[0]] == "datetime":
            yield amounts[0], self._ages(amounts[0], moments[0])

    def _spans_like(self, length: str, barred: set[str]) -> list[tuple[str, str]]:
        """The starts and ends whose distance rises most surely with a column."""
        if self._evidence.kind(length) not in ("number", "duration"):
            return []
        ranks = self._span_ranks.corrwith(pd.Series(self._columns[length].values).rank())
        likely = ranks[ranks.abs() > _RISING].sort_values(key=abs, ascending=False)
        pairs = (self._moments[at][:: 1 if rise > 0 else -1] for at, rise in likely.items())
        return [(a, b) for a, b in pairs if barred.isdisjoint([a, b])][:_SPANS_TRIED]

    @cached_property
    def _moments(self) -> list[tuple[str, str]]:
        kinds = {name: self._evidence.kind(name) for name in self._names}
        moments = [name for name in self._names if kinds[name] in ("datetime", "time")]
        return [(a, b) for a, b in combinations(moments[:_MOST_MOMENTS], 2) if kinds[a] == kinds[b]]

    @cached_property
    def _span_ranks(self) -> pd.DataFrame:
        spans = (self._columns[b].values - self._columns[a].values for a, b in self._moments)
        return pd.DataFrame(dict(enumerate(spans))).rank()

    def _spans(self, length: str, start: str, end: str) -> Iterator[tuple[str, Iterator[str]]]:
        a, b, n = map(quoted, (start, end, length))
        if self._evidence.kind(length) == "duration":
            yield from [(length, iter([f"{b} - {a}"])), (end, iter([f"{a} + {n}"]))]
            return
        amounts = pd.Series(self._columns[length].values)
        days = (self._columns[end].values - self._columns[start].values) / DAY
        units = _units_like((days / amounts.where(amounts > 0)).median())
        forms = "({}) / {}", "({}) // {}", "({}) // {} + 1"
        formulas = [form.format(f"{b} - {a}", unit) for unit in units for form in forms]
        if "days(1)" in units and self._evidence.kind(start) == "datetime":  # nights, not hours
            formulas += [f"(date({b}) - date({a})) / days(1){more}" for more in ("", " + 1")]
        yield length, iter([*formulas, *(f"{formula} if {b} > {a} else 0" for formula in formulas)])
        yield end, (f"{a} + {unit.replace('(1)', f'({n})')}" for unit in units if "(1)" in unit)

    def _ages(self, age: str, date: str) -> Iterator[str]:
        """Whole years or days between a date and one fixed day, such as that of the export."""
        ages, dates = self._columns[age].values, self._columns[date].values
        known = np.isfinite(ages + dates)
        ages, days = ages[known], dates[known] / DAY
        slope = np.corrcoef(pd.Series(ages).rank(), pd.Series(days).rank())[0, 1]
        spreads = [np.ptp(np.quantile(series, [0.1, 0.9])) for series in (days, ages)]
        for unit in _units_like(spreads[0] / (spreads[1] or 1)):
            sign, length = -np.sign(slope), _UNITS[unit]
            # Each row allows the fixed day a window of one unit. Take the day that most allow.
            opens = np.sort(sign * days + ages * length)
            tried = np.arange(np.floor(np.median(opens)), np.median(opens) + length + 2)
            allowing = opens.searchsorted(tried, "right") - opens.searchsorted(
                tried - length, "right"
            )
            best = tried[allowing == allowing.max()]
            day = np.datetime64(int(sign * best[len(best) // 2]), "D")
            between = f'"{day}" - {quoted(date)}' if sign > 0 else f'{quoted(date)} - "{day}"'
            yield f"({between}) // {unit}"

    def _true(
        self, guesses: Iterator[tuple[str, Iterator[str]]], logarithmic: bool = False
    ) -> Spellings:
        found = {}
        for name, formulas in guesses:
            if text := self._best(name, formulas):
                found[name] = text
        return [found[name] for name in self._by_preference(list(found), logarithmic)]

    def _best(self, name: str, formulas: Iterator[str]) -> str | None:
        """The first that gives the stored numbers, or else the nearest if it is near enough."""
        evidence, stored = self._evidence, self._columns[name].values
        slack = 0.5001 * self._columns[name].unit or 1e-6 * abs(stored)
        shares = {}
        for formula in formulas:
            text = f"{quoted(name)} = {formula}"
            try:
                result = Formula(text, [name]).result(evidence.trial, evidence.scales)
            except ValueError:
                continue
            errors = abs(result.to_numpy(float, na_value=np.nan) - stored)
            shares[text] = (errors <= slack).sum() / max(np.isfinite(errors).sum(), 1)
            if shares[text] > 1 - DIRTY / 10:
                break
        most = max(shares.values(), default=0)
        if most < (0.4 if evidence.sizes[name] >= _FINE else 1 - DIRTY):
            return None
        text = next(text for text, share in shares.items() if share > most - DIRTY / 10)
        return text if evidence.holds(text) else None

    def _by_preference(self, names: list[str], logarithmic: bool) -> list[str]:
        """A small or round column would be lost as the difference of two large ones."""
        if any(self._evidence.kind(name) != "number" for name in names):
            return names
        values = {name: self._columns[name].values for name in names}
        spreads = {
            name: np.nanstd(logarithms(abs(column)) if logarithmic else column)
            for name, column in values.items()
        }
        sizes = {name: self._evidence.sizes[name] for name in names}

        def rank(name: str) -> tuple[bool, bool, int]:
            is_varied = sizes[name] >= max(sizes.values()) / 2
            is_large = spreads[name] >= 0.6 * max(spreads.values())
            return is_varied, is_large, self._names.index(name)

        return sorted(names, key=rank, reverse=True)


def _free(terms: list[_Operand], barred: set[str]) -> np.ndarray:
    return np.array([barred.isdisjoint(term.names) for term in terms], bool)


def _rates(term: _Operand) -> list[_Operand]:
    """What a discount or a tax multiplies by, if the column could be one."""
    known = term.values[np.isfinite(term.values)]
    if not len(known) or known.min() < 0 or known.max() >= 100 or len(np.unique(known)) < 2:
        return []
    text, rate = (
        (term.text, term.values) if known.max() < 1 else (f"{term.text} / 100", term.values / 100)
    )
    return [
        _Operand(f"(1 - {text})", term.names, 1 - rate, False),
        _Operand(f"(1 + {text})", term.names, 1 + rate, False),
    ]


def _units_like(days: float) -> list[str]:
    return [unit for unit, length in _UNITS.items() if 0.4 < days / length < 2.5]


def _sums(stored: _Operand, terms: list[_Operand], weights: np.ndarray) -> Iterator[str]:
    values, tried = np.column_stack([term.values for term in terms]), set()
    # What moves a number by less than its last place is only rounding.
    counts = abs(weights) * np.nanstd(values, axis=0) > stored.unit / 2
    terms, weights, values = list(compress(terms, counts)), weights[counts], values[:, counts]
    for digits in range(1, 8 if terms else 0):
        rounded = np.array([_significant(weight, digits) for weight in weights])
        left, text = stored.values - values @ rounded, _sum(terms, rounded)
        if (
            text in tried
            or not np.isfinite(left).any()
            or (stored.is_coarse and (rounded % 1).any())
        ):
            continue
        tried.add(text)
        yield from _rounded_too(text)
        constants = (_significant(np.nanmedian(left), digits) for digits in (2, 4, 7))
        for constant in dict.fromkeys(c for c in constants if abs(c) > stored.unit / 2):
            yield f"{text} {'-' if constant < 0 else '+'} {number(abs(constant))}"


def _products(stored: _Operand, terms: list[_Operand], powers: np.ndarray) -> Iterator[str]:
    text, values = _product(terms, powers), _multiplied(terms, powers)
    yield from _rounded_too(text)
    ratios = stored.values / np.where(values == 0, np.nan, values)
    if not stored.is_coarse and np.isfinite(ratios).any() and (factor := np.nanmedian(ratios)):
        for digits in range(1, 7):
            yield f"{text} * {number(_significant(factor, digits))}"
            yield f"{text} / {number(_significant(1 / factor, digits))}"


def _rounded_too(formula: str) -> list[str]:
    """A stored number is rounded to the nearest anyway."""
    return [formula, f"floor({formula})"]


def _significant(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def _sum(terms: list[_Operand], weights: np.ndarray) -> str:
    text = ""
    for at in np.argsort(weights < 0, kind="stable"):
        factor = "" if abs(weights[at]) == 1 else f"{number(abs(weights[at]))} * "
        text += f" {'-' if weights[at] < 0 else '+'} {factor}{terms[at].text}"
    return text.removeprefix(" + ").strip()


def _product(terms: list[_Operand], powers: np.ndarray) -> str:
    def repeated(sign: int) -> list[str]:
        return [t.text for t, p in zip(terms, powers, strict=True) for _ in range(int(sign * p))]

    return " / ".join([" * ".join(repeated(1)) or "1", *repeated(-1)])


def _multiplied(terms: list[_Operand], powers: np.ndarray) -> np.ndarray:
    values = np.column_stack([term.values for term in terms])
    return (np.where((values == 0) & (powers < 0), np.nan, values) ** powers).prod(axis=1)
