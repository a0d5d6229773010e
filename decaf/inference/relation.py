"""A relation is a rule that nobody wrote. It is spelt as rules are, so that users can read it."""

import json
import keyword
import re
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from ..errors import require_columns, require_list
from ..schema.columns import is_number
from ..schema.constraints import parse_rule

_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def ignored_sets(entries: Sequence[str], names: Iterable[str]) -> list[set[str]]:
    """Each entry is a column or a relation, and turns off whatever involves all that it names."""
    require_list(entries, "ignore_relations")
    names = list(names)
    found = [columns_named(entry, names) for entry in entries]
    require_columns([name for own in found for name in own], names, "ignore_relations")
    return [set(own) for own in found]


def columns_named(entry: str, names: Sequence[str]) -> list[str]:
    is_relation = entry not in names and re.search(r"[=<>(]", entry)
    return (is_relation and parse_rule(entry).columns) or [entry]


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
