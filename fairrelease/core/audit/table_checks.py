"""What no gate sees in another tool's table. Our own generator cannot have these faults."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from fairrelease.core.audit.results import Check
from fairrelease.core.config import Config
from fairrelease.core.sources.table import SourceTable
from fairrelease.decaf.table.columns import is_number
from fairrelease.decaf.table.roles import partitions
from fairrelease.decaf.table.rows import RealRows
from fairrelease.decaf.table.rules import read_rules
from fairrelease.decaf.table.scales import primitive_table
from fairrelease.decaf.table.schema import scales_of

_EXPECTED_ROWS = 20  # of a group, in both tables; fewer could be missing by chance
_LEAST_KEPT = 0.2


def check_table(
    config: Config, source: SourceTable, table: pd.DataFrame, definition: str
) -> list[Check]:
    check = partial(Check, suite=definition)
    checks = []
    for rule in read_rules(config.rules):
        named = table[rule.columns]
        n_rows = int(rule.broken(primitive_table(named), scales_of(named)).sum())
        found = check(expectation=f"the rule {rule.text}", passed=not n_rows)
        checks.append(found.replace(unexpected_rows=n_rows, remedy="remove those rows"))
    for name, n_rows in _copied_identifiers(config, source, table):
        found = check(expectation="no real person's value", column=name, passed=not n_rows)
        checks.append(found.replace(unexpected_rows=n_rows, remedy="remove that column"))
    for name, lost in _lost_groups(config, source, table):
        but = f", but hardly any are of {', '.join(map(repr, lost))}," if lost else ""
        found = check(expectation=f"rows of every group{but}", column=name, passed=not lost)
        checks.append(found.replace(remedy="have the tool keep small groups"))
    return checks


def _copied_identifiers(
    config: Config, source: SourceTable, table: pd.DataFrame
) -> Iterator[tuple[str, int]]:
    """Numbered ones agree by chance, and are left out."""
    rows = source.rows
    for name, kind in source.types.items():
        if kind == "id" and name in table and not is_number(rows[name]):
            real = RealRows.of(rows[[name]].astype("str"), rows[source.entity_key])
            rare = real.table[name][real.support([name]) < config.rare_below].dropna()
            yield name, int(table[name].astype("str").isin(rare).sum())


def _lost_groups(
    config: Config, source: SourceTable, table: pd.DataFrame
) -> Iterator[tuple[str, list[str]]]:
    real = RealRows.of(source.rows[config.protected], source.rows[source.entity_key])
    both = pd.concat([primitive_table(own[config.protected]) for own in (real.table, table)])
    groups = partitions(both, config.protected, config.cuts)
    for name in config.protected:
        known, made = groups[name][: len(real.table)], groups[name][len(real.table) :]
        n_people = pd.Series(real.people).groupby(known).nunique()
        expected = known.value_counts(normalize=True) * len(table)
        found = made.value_counts().reindex(expected.index, fill_value=0)
        is_large = (expected >= _EXPECTED_ROWS) & (n_people[expected.index] >= _EXPECTED_ROWS)
        yield name, list(expected.index[is_large & (found < _LEAST_KEPT * expected)])
