"""What no gate sees in another tool's table. Our own generator cannot have these faults."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from fairrelease.auditing.results import Check
from fairrelease.config import Config
from fairrelease.decaf.concealment.numbers import is_widely_held
from fairrelease.decaf.schema.columns import is_number
from fairrelease.decaf.schema.constraints import read_rules
from fairrelease.decaf.schema.roles import partitions
from fairrelease.decaf.schema.scales import primitive_table, scales_of
from fairrelease.ingest.table import SourceTable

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
    for name, n_rows in _copied_identifiers(source, table):
        found = check(expectation="no real person's value", column=name, passed=not n_rows)
        checks.append(found.replace(unexpected_rows=n_rows, remedy="remove that column"))
    for name, lost in _lost_groups(config, source, table):
        but = f", but hardly any are of {', '.join(map(repr, lost))}," if lost else ""
        found = check(expectation=f"rows of every group{but}", column=name, passed=not lost)
        checks.append(found.replace(remedy="have the tool keep small groups"))
    return checks


def _copied_identifiers(source: SourceTable, table: pd.DataFrame) -> Iterator[tuple[str, int]]:
    """By column, the rows that have a real one. Row numbers and marks such as "none" are none."""
    for name in (name for name, kind in source.types.items() if kind == "id" and name in table):
        real, made = source.rows[name].dropna(), table[name]
        counts = real.value_counts()
        private = counts.index[~is_widely_held(counts.to_numpy(), len(source.rows))]
        if not is_number(real):
            yield name, int(made.astype("str").isin(private.astype("str")).sum())
        elif (ends := source.counter.id_ends.get(name)) and min(ends) > 1:
            # Of a counter, the numbers of the rows that were left out are real too.
            numbers = pd.to_numeric(made, errors="coerce", dtype_backend="numpy_nullable")
            is_counter = max(ends) - min(ends) < 2 * source.counter.rows_read
            is_real = numbers.between(min(ends), max(ends)) if is_counter else numbers.isin(private)
            yield name, int(is_real.sum())


def _lost_groups(
    config: Config, source: SourceTable, table: pd.DataFrame
) -> Iterator[tuple[str, list[str]]]:
    real = source.key.rows(source.rows[config.protected], source.rows)
    both = pd.concat([primitive_table(own[config.protected]) for own in (real.table, table)])
    groups = partitions(both, config.protected, config.cuts)
    for name in config.protected:
        known, made = groups[name][: len(real.table)], groups[name][len(real.table) :]
        n_people = pd.Series(real.people).groupby(known).nunique()
        expected = known.value_counts(normalize=True) * len(table)
        found = made.value_counts().reindex(expected.index, fill_value=0)
        is_large = (expected >= _EXPECTED_ROWS) & (n_people[expected.index] >= _EXPECTED_ROWS)
        yield name, list(expected.index[is_large & (found < _LEAST_KEPT * expected)])
