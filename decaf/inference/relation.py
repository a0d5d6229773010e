"""A relation is a rule that nobody wrote. It is spelt as rules are, so that users can read it."""

import json
import keyword
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from ..errors import require_columns, require_list
from ..schema.bins import nearest
from ..schema.columns import is_number, positions
from ..schema.rules import Rule
from ..schema.scales import Scale

Spellings = list[str]
"""Ways to write one relation, the best first: `net = gross - tax`, `gross = net + tax`."""

_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


@lru_cache(4096)
def parsed(text: str) -> Rule:
    return Rule(text)


def is_lookup(text: str) -> bool:
    """As in `determines(postcode, city)`, which only the real rows can spell out."""
    return text.startswith("determines(")


def is_count(text: str) -> bool:
    """As in `count(red, green, blue) == 1`."""
    return text.startswith("count(")


@dataclass(frozen=True)
class Lookup:
    """The value that goes with each value of a key. Like a rule, it ignores missing ones."""

    key: str
    name: str
    keys: list[Any]
    values: list[Any]

    @classmethod
    def fit(cls, rows: pd.DataFrame, key: str, name: str) -> "Lookup":
        """By majority, since a few rows may be dirty."""
        pairs = rows[[key, name]].dropna().astype(object).value_counts(sort=False)
        usual = pairs.sort_values(kind="stable").index.to_frame().drop_duplicates(key, keep="last")
        if is_number(rows[key]):
            usual = usual.reset_index(drop=True).sort_values(key)
        return cls(key, name, usual[key].tolist(), usual[name].tolist())

    def follow(self, keys: pd.Series, drawn: pd.Series) -> pd.Series:
        """A number that lies between two keys takes the nearer one's value."""
        places = self._places(keys)
        if is_number(keys) and (is_new := (places < 0) & keys.notna().to_numpy()).any():
            places[is_new] = nearest(np.array(self.keys, float), keys[is_new].to_numpy(float))
        return self._at(places, drawn).where((places >= 0) & drawn.notna(), drawn)

    def broken(self, rows: pd.DataFrame) -> np.ndarray:
        places, values = self._places(rows[self.key]), rows[self.name]
        codes, usual = pd.factorize(pd.Index(self.values, dtype=object))
        differs = positions(values, usual) != np.append(codes, -1)[places]
        return differs & (places >= 0) & values.notna().to_numpy()

    def _places(self, keys: pd.Series) -> np.ndarray:
        return positions(keys, self.keys)

    def _at(self, places: np.ndarray, like: pd.Series) -> pd.Series:
        values = pd.Series(self.values, dtype=object).astype(like.dtype)
        return pd.Series(values.array.take(places), like.index, like.dtype)


def broken(
    text: str, rows: pd.DataFrame, scales: Mapping[str, Scale], real: pd.DataFrame
) -> np.ndarray:
    """Which of these primitive rows break a relation of the `real` ones."""
    rule = parsed(text)
    return (
        Lookup.fit(real, *rule.columns).broken(rows)
        if is_lookup(text)
        else rule.broken(rows, scales)
    )


def ignored_sets(entries: Sequence[str], names: Iterable[str]) -> list[set[str]]:
    """Each entry is a column or a relation, and turns off whatever involves all that it names."""
    require_list(entries, "ignore_relations")
    names = list(names)
    found = [columns_named(entry, names) for entry in entries]
    require_columns([name for own in found for name in own], names, "ignore_relations")
    return [set(own) for own in found]


def columns_named(entry: str, names: Sequence[str]) -> list[str]:
    is_relation = entry not in names and re.search(r"[=<>(]", entry)
    return (is_relation and parsed(entry).columns) or [entry]


def can_be_named(name: Any) -> bool:
    return isinstance(name, str) and bool(name) and "`" not in name


def quoted(name: str) -> str:
    is_word = keyword.iskeyword(name) or name in ("true", "false")
    return name if _PLAIN_NAME.fullmatch(name) and not is_word else f"`{name}`"


def literal(value: Any, column: pd.Series) -> str:
    """One of a column's values, as a rule has it."""
    if pd.api.types.is_bool_dtype(column):
        return str(bool(value)).lower()
    return number(value) if is_number(column) else json.dumps(str(value), ensure_ascii=False)


def number(value: float) -> str:
    return str(int(value)) if value == int(value) else repr(float(value))
