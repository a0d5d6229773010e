"""What `Decaf.fit` does for the people in a table, and says where it can do nothing."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import pandas as pd

from ..errors import InputError, PrivacyWarning, require_columns
from ..relations.relation import Spellings
from ..table.columns import is_number, require_table
from ..table.rows import RARE_BELOW, RealRows
from ..table.rules import read_rules
from ..table.scales import dtype_name, kind_of, primitive
from .concealment import conceal
from .identifier import Identifier
from .personal import MANY, personal_kind
from .repeats import find_repeats

EntityKey: TypeAlias = str | Sequence[str] | pd.Series

_FEWEST_PEOPLE = 10


def protect(
    table: pd.DataFrame,
    entity_key: EntityKey | None,
    rare_below: int,
    rules: Sequence[str],
    target: str | None,
    protected: Sequence[str],
    find: Callable[[RealRows], list[Spellings]],
) -> tuple[RealRows, dict[str, Identifier], list[Spellings]]:
    """The rows as a model may see them, the columns to make up, and the relations found."""
    require_table(table)
    require_columns(protected, table.columns, "protected")
    if rare_below < 1:
        raise InputError(f"`rare_below` is {rare_below}; make it 1 or more.")
    real, keys = with_people(table, entity_key)
    modelled = {target, *protected}.union(*(rule.columns for rule in read_rules(rules, target)))
    made_up = [name for name in keys if name not in modelled]
    if rare_below > 1:
        others = [name for name in table if name not in {*keys, *modelled}]
        unshared = [name for name in others if _is_unshared_text(real, name, rare_below)]
        for warning in _warnings(real, unshared, made_up, protected, rare_below):
            warnings.warn(warning, PrivacyWarning, stacklevel=4)
        made_up += unshared

    shown = table.copy(deep=False)
    for name in made_up:
        shown[name] = table[name].notna()
    relations = find(real.with_table(shown))
    if rare_below > 1:
        shown = conceal(real.with_table(shown), rare_below, rules, target, protected, relations)
    for name in shown.columns[(shown.count() == 0) & (table.count() > 0)]:
        emptied = f"Too few people have a value of {name!r} to hide among, so samples have none."
        warnings.warn(emptied, PrivacyWarning, stacklevel=4)
    return real.with_table(shown), {name: _identifier(table[name]) for name in made_up}, relations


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


def _warnings(
    real: RealRows, unshared: list[str], keys: list[str], protected: Sequence[str], rare_below: int
) -> Iterator[str]:
    for name in unshared:
        yield (
            f"In column {name!r}, most people share their value with fewer than {rare_below - 1} "
            "others, so samples get made-up values. To keep it, group its values."
        )
    for name, column in real.table.drop(columns=[*unshared, *keys]).items():
        if kind := personal_kind(column):
            yield (
                f"Column {name!r} seems to hold {kind.label}, and samples can hold real ones; "
                "leave it out, or make it coarser."
            )
    yield from repeat_warnings(real, protected, rare_below)


def repeat_warnings(
    real: RealRows, protected: Sequence[str], rare_below: int = RARE_BELOW
) -> Iterator[str]:
    groups = {name: real.table[name] for name in protected if real.table[name].nunique() <= MANY}
    if found := find_repeats(real, groups or _likely_constants(real.table), rare_below):
        yield (
            f"Rows seem to repeat per person: {found[0]}. Until you pass `entity_key`, the model "
            "cannot protect such people, and will keep their values."
        )


def _likely_constants(table: pd.DataFrame) -> dict[str, pd.Series]:
    """With no protected column named, those with the fewest values stand in, as a sex would."""
    sizes = table.nunique()
    return {name: table[name] for name in sizes[sizes.between(2, MANY)].nsmallest(3).index}


def _identifier(column: pd.Series) -> Identifier:
    """Of the column's own dtype, unless that has no room for new values."""
    identifier = Identifier() if kind_of(column) else Identifier.unlike(primitive(column), 2**31)
    is_text = pd.api.types.is_string_dtype(column.dtype)
    if identifier.first is None:
        return replace(identifier, dtype=dtype_name(column.dtype) if is_text else "str")
    is_wide = column.dtype.itemsize >= 8
    return replace(identifier, dtype=dtype_name(column.dtype) if is_wide else "Int64")
