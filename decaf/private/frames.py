"""From a DataFrame of real rows to noisy counts, for `Decaf.fit`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import pandas as pd

from ..concealment.protection import EntityKey, repeat_warnings, with_people
from ..errors import InputError, require_columns, warn_of_privacy
from ..schema.columns import require_table
from ..schema.constraints import read_rules
from ..spec import TableSpec
from .budget import Allowance, Guarantee, require_people
from .curator import Account, Census
from .declared import as_text, typed_table
from .domain import Domain
from .known import Known, unusable_rules
from .measurements import Measurements
from .plan import Plan
from .stand_ins import loss_notes
from .survey import survey


def measure_frame(
    table: pd.DataFrame,
    spec: TableSpec,
    guarantee: Guarantee,
    entity_key: EntityKey | None,
    rows_per_person: int | None,
    values: Mapping[str, Sequence[Any]],
    ranges: Mapping[str, Sequence[Any]],
) -> tuple[Measurements, pd.DataFrame]:
    """The noisy counts of a DataFrame, and its columns and dtypes as an empty one."""
    target, protected = spec.target, spec.protected
    require_table(table)
    told = {name: list(islice(own, 1)) for name, own in {**ranges, **values}.items()}
    table, examples = typed_table(table, told)
    table, entity_key = _keyed_rows(table, entity_key)
    real, keys = with_people(table, entity_key)
    parsed = read_rules(spec.rules, target)
    if problems := unusable_rules(parsed):
        raise InputError(problems[0])
    named = {"protected": protected, "values": list(values), "ranges": list(ranges)}
    named |= {"target": [] if target is None else [target]}
    named |= {"rules": [name for rule in parsed for name in rule.columns]}
    for role, names in named.items():
        require_columns(names, table.columns.drop(keys), role)
    if rows_per_person is not None and not (entity_key is not None and rows_per_person >= 1):
        raise InputError("`rows_per_person` must be 1 or more, and needs an `entity_key`.")
    blanks = [Domain.of_type(examples[name]) for name in table if name not in keys]
    known = {own.name: Known.of(own, values.get(own.name), ranges.get(own.name)) for own in blanks}

    def fewest_people(own: Guarantee) -> int:
        return Allowance.of(own).fewest_people(len(blanks))

    census = Census(real.people, table.__getitem__, Account(Allowance.of(guarantee)))
    require_people(census.has_at_least, guarantee, fewest_people)
    repeats = []
    with suppress(ArithmeticError, ValueError):  # no odd row may stop a fit
        repeats = list(repeat_warnings(real, protected))
    for warning in repeats:
        warn_of_privacy(warning)

    is_keyed = entity_key is not None
    found = survey(census, Plan(blanks, target, None, protected, known, is_keyed, rows_per_person))
    for note in loss_notes(found):
        warn_of_privacy(f"{note}.")
    return found, table[:0]


def _keyed_rows(
    table: pd.DataFrame, entity_key: EntityKey | None
) -> tuple[pd.DataFrame, EntityKey | None]:
    """Without the rows that do not say whose they are."""
    if entity_key is None:
        return table, None
    if not isinstance(entity_key, pd.Series):
        names = [entity_key] if isinstance(entity_key, str) else list(entity_key)
        require_columns(names, table.columns, "entity_key")
        return table.dropna(subset=names), names
    if len(entity_key) != len(table):
        raise InputError("`entity_key` must be as long as the table; give one for each row.")
    key = as_text(entity_key) if entity_key.dtype == object else entity_key
    return table[key.notna().to_numpy()], key.dropna()
