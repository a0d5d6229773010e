"""What must hold between the tables under `tables`, before any of them is read."""

import re
from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from fairrelease.config.sections import ChildTable
from fairrelease.decaf.errors import InputError, did_you_mean
from fairrelease.decaf.histories.linked import MAIN
from fairrelease.decaf.schema.constraints import read_rules

MAX_TABLES = 20
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,59}")


def parents_first(tables: dict[str, ChildTable]) -> dict[str, ChildTable]:
    """List each table after its parent, or raise `ValueError` unless they make a tree."""
    if len(tables) > MAX_TABLES:
        raise ValueError(f"there are over {MAX_TABLES} tables; keep those that teams use.")
    for name, table in tables.items():
        if not _NAME.fullmatch(name):
            raise ValueError(
                f"{name!r} cannot name a table, since it becomes a folder; use up to 60 letters, "
                "digits, dashes and underscores, starting with a letter."
            )
        if table.parent not in (MAIN, *tables):
            hint = did_you_mean(table.parent, tables, "; for the main table, leave `parent` out.")
            raise ValueError(f"the parent of {name!r} is {table.parent!r}, which is no table{hint}")
    if len({name.lower() for name in tables}) < len(tables):
        raise ValueError("two tables' names differ only in letter case; rename one of them.")
    try:
        order = list(TopologicalSorter({n: [t.parent] for n, t in tables.items()}).static_order())
    except CycleError as error:
        raise ValueError(
            f"the parents make a circle, {' -> '.join(error.args[1])}; one of those tables must "
            "belong to the main one, so leave its `parent` out."
        ) from None
    return {name: tables[name] for name in order if name != MAIN}


def table_conflicts(tables: Mapping[str, ChildTable], target: str) -> Iterator[str]:
    """Yield what is wrong with each table's key and rules."""
    for name, table in tables.items():
        if len({*table.key.values()}) < len(table.key):
            yield (
                f"The `key` of {name!r} refers twice to one column, so each row would link two "
                "people; a row can belong to only one, so keep one and drop the other column."
            )
        if table.parent == MAIN and target in table.key.values():
            yield f"The `key` of {name!r} has the target, which debiasing changes; remove it."
        try:
            read_rules(table.rules)
        except InputError as error:
            yield f"In the table {name!r}: {error}"
