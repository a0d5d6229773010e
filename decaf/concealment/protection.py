"""What `Decaf.fit` does for the people in a table, and says where it can do nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import pandas as pd

from ..errors import InputError, require_columns, warn_of_privacy
from ..schema.columns import is_number, require_table
from ..schema.constraints import read_rules
from ..schema.rows import RealRows
from ..schema.scales import dtype_name, kind_of, primitive
from ..spec import TableSpec
from .identifier import Identifier
from .labels import find_withheld_labels
from .people import find_repeats
from .personal import MANY, personal_kind

EntityKey: TypeAlias = str | Sequence[str] | pd.Series

_FEWEST_PEOPLE = 10


def screen_frame(
    table: pd.DataFrame, spec: TableSpec, entity_key: EntityKey | None
) -> tuple[RealRows, dict[str, Identifier]]:
    """The rows with whose they are, and the columns to make up, which are reduced to flags."""
    require_table(table)
    require_columns(spec.protected, table.columns, "protected")
    require_columns(spec.roles, table.columns, "target")
    require_columns(spec.public, table.columns, "public")
    if spec.rare_below < 1:
        raise InputError(f"`rare_below` is {spec.rare_below}; make it 1 or more.")
    real, keys = with_people(table, entity_key)
    rules = read_rules(spec.rules, spec.target)
    needed = {*spec.roles, *spec.public}.union(*(rule.columns for rule in rules))
    made_up = [name for name in keys if name not in needed]
    if spec.rare_below > 1:
        real, withheld = _screened(real, keys, needed, spec)
        made_up += withheld

    shown = table.copy(deep=False)
    for name in made_up:
        shown[name] = table[name].notna()
    return real.with_table(shown), {name: _identifier(table[name]) for name in made_up}


def warn_of_emptied_columns(real: pd.DataFrame, concealed: pd.DataFrame) -> None:
    """Warn of each column in which concealment left no value."""
    for name in real.columns[(concealed.count() == 0) & (real.count() > 0)]:
        warn_of_privacy(
            f"Too few people have a value of {name!r} to hide among, so samples have none."
        )


def _screened(
    real: RealRows, keys: list[str], needed: set[str], spec: TableSpec
) -> tuple[RealRows, list[str]]:
    """The rows with the people that were found in them, and the other columns to make up."""
    protected, public, rare_below = spec.protected, spec.public, spec.rare_below
    table = real.table.drop(columns=keys)
    kinds = {n: kind for n in table if n not in needed and (kind := personal_kind(table[n]))}
    holds = {name: kind.label for name, kind in kinds.items() if not kind_of(table[name])}
    for name in kinds.keys() - holds.keys():
        warn_of_privacy(f"Column {name!r} seems to hold {kinds[name].label}; keep only their year.")

    constants = protected or _likely_constants(table)
    if found := find_repeats(real.with_table(table), constants, holds, public):
        warn_of_privacy(
            f"Rows seem to repeat per person: {found}. They count as one; pass `entity_key`."
        )
        real = found.key.rows(real.table, table)
    rest = real.with_table(table.drop(columns=list(holds)))
    withheld = find_withheld_labels(rest, needed, protected, public)
    holds |= {name: why.reason for name, why in withheld.items()}
    for name in rest.table:
        if name not in needed and _is_unshared_text(rest, name, rare_below):
            holds[name] = f"text that most people share with fewer than {rare_below - 1} others"
    for name, what in holds.items():
        warn_of_privacy(
            f"Column {name!r} holds {what}, so samples get made-up values. If its values are no "
            "secret, name it in `public`."
        )
    return real, list(holds)


def with_people(table: pd.DataFrame, entity_key: EntityKey | None) -> tuple[RealRows, list[str]]:
    if entity_key is None:
        return RealRows.of(table), []
    if isinstance(entity_key, pd.Series):
        names, key = list[str](), entity_key.to_frame()
    else:
        names = [entity_key] if isinstance(entity_key, str) else list(entity_key)
        require_columns(names, table.columns, "entity_key")
        key = table[names]
    if len(key) != len(table) or key.isna().any(axis=None):
        raise InputError("`entity_key` must say whose row it is for every row; fill its gaps.")
    real = RealRows.of(table, key)
    if real.n_people < _FEWEST_PEOPLE:
        raise InputError(
            f"By `entity_key` the table has {real.n_people} people; pass at least {_FEWEST_PEOPLE}."
        )
    return real, names


def _is_unshared_text(real: RealRows, name: str, rare_below: int) -> bool:
    column = real.table[name]
    if is_number(column) or kind_of(column) or not column.count():
        return False
    is_rare = real.support([name])[column.notna().to_numpy()] < rare_below
    is_text = pd.api.types.infer_dtype(primitive(column).astype(object), skipna=True) == "string"
    return is_text and bool(is_rare.all() or (is_rare.mean() > 0.5 and column.nunique() > MANY))


def repeat_warnings(real: RealRows, protected: Sequence[str]) -> Iterator[str]:
    """For differential privacy, under which no search of the rows may change the model."""
    if found := find_repeats(real, protected or _likely_constants(real.table)):
        yield (
            f"Rows seem to repeat per person: {found}. Until you pass `entity_key`, the guarantee "
            "is for each row, and not for such people."
        )


def _likely_constants(table: pd.DataFrame) -> list[str]:
    """With no protected column named, those with the fewest values stand in, as a sex would."""
    sizes = table.nunique()
    return list(sizes[sizes.between(2, MANY)].nsmallest(3).index)


def _identifier(column: pd.Series) -> Identifier:
    """Of the column's own dtype, unless that has no room for new values."""
    identifier = Identifier() if kind_of(column) else Identifier.unlike(primitive(column), 2**31)
    is_text = pd.api.types.is_string_dtype(column.dtype)
    if identifier.first is None:
        return replace(identifier, dtype=dtype_name(column.dtype) if is_text else "str")
    is_wide = column.dtype.itemsize >= 8
    return replace(identifier, dtype=dtype_name(column.dtype) if is_wide else "Int64")
