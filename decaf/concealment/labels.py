"""Judge the text columns that have many values: diagnoses and postcodes, or surnames and policies.

A category is published exactly, so such a column is withheld unless something shows that its values
are a public list: many people share each, and they say something about those people. A surname and
a policy number can say something too, such as a region, so words and long numbers must show more.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from ..schema.columns import is_number
from ..schema.rows import RARE_BELOW, RealRows, number_rows
from .donors import coarse_codes
from .numbers import find_private_numbers
from .personal import MANY
from .public import is_list, is_widely_held, public_columns

_FEWEST, _SHORT_LIST = 5, 60  # values, such as the states of a country
_MOST_PEOPLE = 20_000  # who are looked at
_TELLS, _SURE = 0.02, 6  # the share of a column's variance that is explained; standard errors
_FIXES = 0.7
_REFERENCE = 6  # digits; a postcode or a diagnosis has fewer
_COMMON_WORD = 50  # people; most of a table's surnames have fewer
_YEAR_OR_ROUNDING = re.compile(r"(?<!\d)(19|20)\d\d(?!\d)|(00+1?|99+)(?!\d)|(?<!\d)0+")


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
    """By column. One that has a role is published in any case."""
    table = real.primitive.table
    texts = [n for n in table if not is_number(table[n]) and table[n].nunique() >= _FEWEST]
    if not (texts := [name for name in texts if name not in {*roles, *public}]):
        return {}
    exempt, private = public_columns(table, public), find_private_numbers(real, protected, public)
    rows = real.with_table(table)
    found = {name: _judge(rows, name, protected, private) for name in texts if name not in exempt}
    return {name: withheld for name, withheld in found.items() if withheld}


def _judge(
    real: RealRows, name: str, protected: Sequence[str], private: dict[str, np.ndarray]
) -> Withheld | None:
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
    rows, values = real.table[is_judged].drop(columns=name), values[is_judged]
    for other, numbers in private.items():
        if _fixes(values, rows[other].where(rows[other].isin(numbers))):
            return Withheld(f"labels that each go with one precise {other!r}", is_certain=are_many)
    if are_many and not is_list(holders[is_narrow]):
        return Withheld("many values that each belong to a few people", is_certain=False)
    if np.median(list(map(_telling_digits, texts))) >= _REFERENCE:
        return Withheld("labels with long numbers in them", is_certain=False)
    if is_narrow.sum() <= _SHORT_LIST:
        return None
    if not _tells(values, rows, protected):
        return Withheld("many values that say nothing of the other columns", is_certain=False)
    if texts.str.contains(r"\d").mean() < 0.5 and np.median(holders[is_narrow]) < _COMMON_WORD:
        return Withheld("many words that few people share", is_certain=False)
    return None


def _telling_digits(label: str) -> int:
    """How many digits its longer parts have, less years and zeros: 5 in "E119, 2024, 25000"."""
    parts = (part for part in re.findall(r"[^\W_]+", label) if len(re.findall(r"\d", part)) > 2)
    return sum(len(re.findall(r"\d", _YEAR_OR_ROUNDING.sub("", part))) for part in parts)


def _fixes(values: np.ndarray, numbers: pd.Series) -> bool:
    """Whether most rows have the number of the row before them with the same value."""
    before = numbers.groupby(values).shift()
    return bool((numbers == before).sum() > _FIXES * pd.Series(values).duplicated().sum())


def _tells(values: np.ndarray, others: pd.DataFrame, protected: Sequence[str]) -> bool:
    """Whether the values explain another column, by an analysis of variance.

    What the protected groups explain is taken out first, since a name tells a sex or an origin.
    """
    chosen = np.random.default_rng(0).permutation(len(values))[:_MOST_PEOPLE]
    coarse = pd.DataFrame(
        {name: coarse_codes(column.iloc[chosen]) for name, column in others.items()}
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
