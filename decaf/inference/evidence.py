"""The real rows in which relations are sought, what it takes for one to count, and its spelling.

A relation is a rule that nobody wrote. It is spelt as rules are, so that users can read it.
"""

import json
import keyword
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, require_columns, require_list
from ..schema.cells import LEAST_EXPECTED
from ..schema.columns import is_number
from ..schema.constraints import Constraint, Formula, Lookup, parse_rule
from ..schema.rows import RARE_BELOW, RealRows
from ..schema.scales import Scale

MOST_EXCEPTIONS = 0.1  # the share of rows that may break a relation
DIRTY = 0.02  # the same for a first guess, whose errors could be rounding
NAMED_PEOPLE = 10  # a relation quotes a value only if so many have it

_MAX_PEOPLE, _TRIAL_PEOPLE = 30_000, 4_000
# Of the rows that chance would break, the share that may be broken really.
_OF_CHANCE, _OF_CHANCE_IN_ORDER = 0.1, 0.25

_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Evidence:
    """The rows in which relations are sought: one of each person, in random order.

    What one person's rows repeat proves nothing about the table.

    Attributes:
        names: The columns that may take part in a relation.
        trial: The first rows, which are enough to reject most guesses.
        codes: By column, its values numbered, with -1 for missing.
    """

    def __init__(self, real: RealRows, scales: Mapping[str, Scale], names: Sequence[str]) -> None:
        rows = real.with_table(real.table.reset_index(drop=True)).one_row_each()[:_MAX_PEOPLE]
        codes = {name: pd.factorize(column)[0] for name, column in rows.items()}
        self.rows, self.codes, self.scales = rows.reset_index(drop=True), codes, scales
        self.trial = self.rows[:_TRIAL_PEOPLE]
        self.sizes = {name: int(numbered.max()) + 1 for name, numbered in codes.items()}
        self.names = [name for name in names if can_be_named(name) and self._varies(name)]

    def kind(self, name: str) -> str | None:
        """A column's kind: "number", "datetime", "time", "duration", or None for all else."""
        scale = self.scales.get(name)
        if not is_number(self.rows[name]):
            return None
        if scale and scale.kind not in (None, "decimal"):
            return "datetime" if scale.is_instant else scale.kind
        return "number"

    def numbers(self, name: str) -> np.ndarray:
        """A column's trial rows as floats."""
        return self.trial[name].to_numpy(float, na_value=np.nan)

    def holds(self, text: str, *, strictly: bool = False) -> bool:
        """Whether nearly all rows obey a relation, and chance would not have done that.

        `strictly` allows only so few exceptions that they could not be shown anyway.
        """
        try:
            rule = parse_rule(text)
            needs_values = isinstance(rule, Formula | Lookup) or rule.ordered_pairs
            for rows in self.trial, self.rows:
                named = rows[rule.columns].dropna() if needs_values else rows[rule.columns]
                is_broken, n_tested = self._broken(rule, named)
                most = min(MOST_EXCEPTIONS * n_tested, RARE_BELOW - 1 if strictly else n_tested)
                if is_broken.sum() > most:
                    return False
            by_chance = self._broken(rule, _shuffled(named))[0].sum()
        except InputError:  # a name or a value that rules cannot spell
            return False
        share = _OF_CHANCE_IN_ORDER if rule.ordered_pairs else _OF_CHANCE
        return bool(by_chance >= LEAST_EXPECTED + is_broken.sum() / share)

    def _broken(self, rule: Constraint, named: pd.DataFrame) -> tuple[np.ndarray, int]:
        """Which rows break it, and how many could have."""
        if isinstance(rule, Lookup):
            return _strays(*(pd.factorize(column)[0] for _, column in named.items()))
        return rule.broken(named, self.scales), len(named)

    def _varies(self, name: str) -> bool:
        return self.sizes[name] + (self.codes[name] < 0).any() > 1


def _shuffled(rows: pd.DataFrame) -> pd.DataFrame:
    """Each column beside other people's values. The rows are already in random order."""
    places = np.arange(len(rows))
    moved = {
        name: column.array.take(np.roll(places, at))
        for at, (name, column) in enumerate(rows.items())
    }
    return pd.DataFrame(moved).astype(rows.dtypes)


def _strays(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, int]:
    """The rows that lack their key's usual value. A key's first row cannot, and tests nothing."""
    _, first, counts = np.unique(
        keys * (values.max(initial=0) + 1) + values, return_index=True, return_counts=True
    )
    usual, rising = np.zeros(keys.max(initial=0) + 1, int), first[counts.argsort(kind="stable")]
    usual[keys[rising]] = values[rising]  # the last assignment stands
    return usual[keys] != values, len(keys) - len(usual)


def ignored_sets(entries: Sequence[str], names: Iterable[str]) -> list[set[str]]:
    """The sets of columns that `ignore_relations` names.

    Each entry is a column or a relation, and turns off whatever involves all that it names.
    """
    require_list(entries, "ignore_relations")
    names = list(names)
    found = [columns_named(entry, names) for entry in entries]
    require_columns([name for named in found for name in named], names, "ignore_relations")
    return [set(named) for named in found]


def columns_named(entry: str, names: Sequence[str]) -> list[str]:
    """The columns in an entry of `ignore_relations`, which is a column or a relation."""
    is_relation = entry not in names and re.search(r"[=<>(]", entry)
    return (is_relation and parse_rule(entry).columns) or [entry]


def can_be_named(name: Any) -> bool:
    """Whether a rule can spell this column's name."""
    return isinstance(name, str) and bool(name) and "`" not in name


def quoted(name: str) -> str:
    """A column's name as a rule spells it, in backticks if need be."""
    is_word = keyword.iskeyword(name) or name in ("true", "false")
    return name if _PLAIN_NAME.fullmatch(name) and not is_word else f"`{name}`"


def literal(value: Any, column: pd.Series) -> str:
    """One of a column's values, as a rule has it."""
    if pd.api.types.is_bool_dtype(column):
        return str(bool(value)).lower()
    return number(value) if is_number(column) else json.dumps(str(value), ensure_ascii=False)


def number(value: float) -> str:
    """A number as a rule spells it."""
    return str(int(value)) if value == int(value) else repr(float(value))
