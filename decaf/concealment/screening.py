"""Screen a table for the columns that may not be published, and give those made-up values.

A category is published exactly, so a text column of many values is withheld unless something shows
that they are a public list: many people share each, and they say something about those people. A
surname or a policy number can say something too, so words and long numbers must show more.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from ..errors import InputError, require_columns, warn_of_privacy
from ..schema.columns import is_number, rank_cells, require_table
from ..schema.constraints import read_rules
from ..schema.roles import TableSpec
from ..schema.rows import RARE_BELOW, RealRows, number_rows
from ..schema.scales import dtype_name, kind_of, primitive
from .numbers import are_references, find_private_numbers, is_list, is_widely_held, public_columns
from .people import find_repeats
from .personal import MANY, Identifier, personal_kind

EntityKey: TypeAlias = str | Sequence[str] | pd.Series

_FEWEST_PEOPLE = 10

_FEWEST, _SHORT_LIST = 5, 60  # values, such as the states of a country
_MOST_PEOPLE = 20_000  # who are looked at
_TELLS, _SURE = 0.02, 6  # the share of a column's variance that is explained; standard errors
_FIXES = 0.7
_COMMON_WORD = 50  # people; most of a table's surnames have fewer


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
    others = real.with_table(table.drop(columns=list(holds)))
    withheld = find_withheld_labels(others, needed, protected, public)
    holds |= {name: why.reason for name, why in withheld.items()}
    for name in others.table:
        if name not in needed and _is_unshared_text(others, name, rare_below):
            holds[name] = f"text that most people share with fewer than {rare_below - 1} others"
    for name, what in holds.items():
        warn_of_privacy(
            f"Column {name!r} holds {what}, so samples get made-up values. If its values are no "
            "secret, name it in `public`."
        )
    return real, list(holds)


def with_people(table: pd.DataFrame, entity_key: EntityKey | None) -> tuple[RealRows, list[str]]:
    """The rows with their people numbered by `entity_key`, and the names of the key's columns."""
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
    """Yield a warning if rows seem to repeat per person.

    It is for differential privacy, under which no search of the rows may change the model.
    """
    if found := find_repeats(real, protected or _likely_constants(real.table)):
        yield (
            f"Rows seem to repeat per person: {found}. Until you pass `entity_key`, the guarantee "
            "is for each row, and not for such people."
        )


def _likely_constants(table: pd.DataFrame) -> list[str]:
    """Return the three columns with the fewest values, which a person likely keeps, as a sex."""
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


@dataclass(frozen=True)
class Withheld:
    """Why a column's values may not be published."""

    reason: str  # goes on from "holds"
    is_certain: bool  # or else only the table's owner can know


def find_withheld_labels(
    real: RealRows,
    roles: Collection[str | None],
    protected: Sequence[str],
    public: Collection[str] = (),
) -> dict[str, Withheld]:
    """By column, why its labels may not be published. One that has a role always is."""
    table = real.primitive.table
    texts = [n for n in table if not is_number(table[n]) and table[n].nunique() >= _FEWEST]
    if not (texts := [name for name in texts if name not in {*roles, *public}]):
        return {}
    rows, private = real.with_table(table), find_private_numbers(real, protected, public)
    exempt = public_columns(rows, protected, public, private)
    secrets = {n: table[n].astype(float).where(table[n].isin(private[n])).values for n in private}
    found = {name: _judge(rows, name, protected, secrets) for name in texts if name not in exempt}
    return {name: withheld for name, withheld in found.items() if withheld}


def _judge(
    real: RealRows,
    name: str,
    protected: Sequence[str],
    secrets: Mapping[str, np.ndarray],
) -> Withheld | None:
    """`secrets` are the columns of private numbers, with NaN for any other."""
    values, labels = pd.factorize(real.table[name])
    is_counted = real.first_of_each(values + 1) & (values >= 0)
    holders = np.bincount(values[is_counted])
    if len(holders) > max(holders.sum() / 2, real.n_people / 2, MANY):
        return Withheld("text that is mostly unique to a person", is_certain=True)
    is_narrow = ~is_widely_held(holders, real.n_people)
    if is_narrow.sum() < _FEWEST or not (is_narrow & (holders >= RARE_BELOW)).any():
        return None  # they are the rare ends of a short list, or concealment leaves none of them
    texts, are_many = labels[is_narrow].astype("str"), len(holders) > MANY

    is_judged = is_counted & (is_narrow & (holders > 1))[values]
    judged = np.flatnonzero(is_judged)
    later, earlier = _neighbours(judged, values)
    for other, numbers in secrets.items():
        if (numbers[later] == numbers[earlier]).sum() > _FIXES * len(later):
            return Withheld(f"labels that each go with one precise {other!r}", is_certain=are_many)
    if are_many and not is_list(holders[is_narrow]):
        return Withheld("many values that each belong to a few people", is_certain=False)
    if are_references(texts):
        return Withheld("labels with long numbers in them", is_certain=False)
    if is_narrow.sum() <= _SHORT_LIST:
        return None
    if not _tells(values[judged], real.table.iloc[judged].drop(columns=name), protected):
        return Withheld("many values that say nothing of the other columns", is_certain=False)
    if texts.str.contains(r"\d").mean() < 0.5 and np.median(holders[is_narrow]) < _COMMON_WORD:
        return Withheld("many words that few people share", is_certain=False)
    return None


def _neighbours(rows: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those of the rows that repeat a value, and for each the row that last had it."""
    rows = rows[np.argsort(values[rows], kind="stable")]
    repeats = values[rows[1:]] == values[rows[:-1]]
    return rows[1:][repeats], rows[:-1][repeats]


def _tells(values: np.ndarray, others: pd.DataFrame, protected: Sequence[str]) -> bool:
    """Whether the values explain another column, by an analysis of variance.

    What the protected groups explain is taken out first, since a name tells a sex or an origin.
    """
    chosen = np.random.default_rng(0).permutation(len(values))[:_MOST_PEOPLE]
    coarse = pd.DataFrame(
        {name: rank_cells(column.iloc[chosen]) for name, column in others.items()}
    )
    values, groups = pd.factorize(values[chosen])[0], number_rows(coarse[list(protected)])
    n_rows, n_values = len(values), values.max() + 1
    for _, codes in coarse.drop(columns=list(protected)).items():
        flags = np.eye(codes.max() + 1)[codes]
        residuals = flags - _means(flags, groups)
        total, between = (residuals**2).sum(), (_means(residuals, values) ** 2).sum()
        by_chance = total * (n_values - 1) / n_rows
        if between - by_chance > max(_TELLS * total, _SURE * by_chance * np.sqrt(2 / n_values), 1):
            return True
    return False


def _means(numbers: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each row, the mean of its group's rows."""
    members = sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
    return (members @ numbers / np.bincount(groups)[:, None])[groups]
