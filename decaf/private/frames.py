"""From a DataFrame of real rows to noisy counts, for `Decaf.fit`."""

import datetime as dt
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..concealment.screening import EntityKey, repeat_warnings, with_people
from ..errors import InputError, require_columns, warn_of_privacy
from ..schema.columns import require_table
from ..schema.constraints import read_rules
from ..schema.roles import TableSpec
from .budget import Allowance, Guarantee, require_people
from .curator import Account, Census
from .domain import LARGEST, SECONDS, Domain, Known, Plan, unusable_rules
from .measurements import Measurements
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
    told = {name: list(islice(given, 1)) for name, given in {**ranges, **values}.items()}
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
    known = {
        blank.name: Known.of(blank, values.get(blank.name), ranges.get(blank.name))
        for blank in blanks
    }

    def fewest_people(option: Guarantee) -> int:
        return Allowance.of(option).fewest_people(len(blanks))

    census = Census(real.people, table.__getitem__, Account(Allowance.of(guarantee)))
    require_people(census.has_at_least, guarantee, fewest_people)
    repeats = []
    with suppress(ArithmeticError, ValueError):  # no odd row may stop a fit
        repeats = list(repeat_warnings(real, protected))
    for warning in repeats:
        warn_of_privacy(warning)

    is_keyed = entity_key is not None
    measured = survey(
        census, Plan(blanks, target, None, protected, known, is_keyed, rows_per_person)
    )
    for note in loss_notes(measured):
        warn_of_privacy(f"{note}.")
    return measured, table[:0]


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
    key = _cells_as_text(entity_key) if entity_key.dtype == object else entity_key
    return table[key.notna().to_numpy()], key.dropna()


def typed_table(
    table: pd.DataFrame, declared: Mapping[str, Sequence[Any]]
) -> tuple[pd.DataFrame, dict[str, pd.Series]]:
    """Give each column the type that is declared for it, so that no cell decides a type.

    Python objects have no dtype, and are of the kind of the column's declared values, or else text.
    A cell that does not fit becomes missing. Also returns a public example of each column.
    """
    typed, examples = table.copy(deep=False), {}
    for name, column in table.items():
        example = next(iter(declared.get(name, ())), "")
        typed[name] = _like(example, column) if column.dtype == object else _within_limits(column)
        is_object = typed[name].dtype == object
        examples[name] = pd.Series([example], name=name) if is_object else typed[name][:0]
        is_filled = ~column.map(_is_missing) if column.dtype == object else column.notna()
        if n_misfits := is_filled.sum() - typed[name].count():
            warn_of_privacy(
                f"In column {name!r}, {n_misfits:,} of the cells do not fit, and count as missing."
            )
    return typed, examples


def _cells_as_text(column: pd.Series) -> pd.Series:
    def text(cell: Any) -> str | None:
        with suppress(ValueError):  # such as a number of thousands of digits
            return re.sub("[\ud800-\udfff]", "\ufffd", str(cell))
        return None

    return _each(column, text, "str")


def _like(example: Any, column: pd.Series) -> pd.Series:
    kind = type(example)
    if kind is bool:
        return _each(
            column, lambda cell: cell if type(cell) in (bool, np.bool_) else None, "boolean"
        )
    if kind in (dt.date, dt.time):
        return _each(
            column,
            lambda cell: cell if type(cell) is kind and not getattr(cell, "tzinfo", None) else None,
        )
    if kind is Decimal:
        return _each(_each(column, _number, float), Decimal)
    if isinstance(example, Real):
        return _each(column, _number, float)
    if pd.api.types.infer_dtype(column) not in ("string", "empty"):
        warn_of_privacy(
            f"Column {column.name!r} has no dtype of its own, and is read as text though it holds "
            "other objects; convert it, or declare its `values` or its range in their type."
        )
    return _cells_as_text(column)


def _number(cell: Any) -> float | None:
    with suppress(ValueError, TypeError, OverflowError):
        return number if abs(number := float(cell)) < LARGEST else None
    return None


def _each(column: pd.Series, read: Callable[[Any], Any], dtype: Any = object) -> pd.Series:
    cells = [None if _is_missing(cell) else read(cell) for cell in column]
    return pd.Series(cells, column.index, dtype, column.name)


def _is_missing(cell: Any) -> bool:
    return cell.is_nan() if isinstance(cell, Decimal) else pd.isna(cell) is True


def _within_limits(column: pd.Series) -> pd.Series:
    if column.dtype.kind not in "Mm" or isinstance(column.dtype, pd.ArrowDtype):
        return column
    span = "duration" if column.dtype.kind == "m" else "zoned" if column.dt.tz else "naive"
    seconds = column.array.asi8 / (np.timedelta64(1, "s") / np.timedelta64(1, column.dt.unit))
    return column.where((SECONDS[span][0] <= seconds) & (seconds < SECONDS[span][1]))
