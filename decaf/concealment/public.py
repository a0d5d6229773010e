"""What shows that a column's values are public knowledge, and so may be published exactly.

Everything here is evidence of safety. Where it is overlooked, a value stays private.
"""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from ..schema.columns import is_number
from .personal import words_of

_WIDE_SHARE, _WIDE_PEOPLE = 0.05, 50
_LIST_MEDIAN, _LIST_MEAN = 5, 15  # people who share a value; a household has fewer
_HEAP, _HEAP_TIMES = 12, 5  # people; times those of the usual value
_CODE_LISTS = re.compile(
    r"(^| )(zip|post(al)? ?code|postal|plz|pin ?code|cep|fips|tract|country|nationality|province"
    r"|county|city|town|district|diagn\w+|diag|dx|icd|cpt|drg|naics|occupation|industry|specialty"
    r"|product|sku|state|municipality|borough|neighbou?rhood|job( title)?|department|language"
    r"|brand|drug|medication|procedure)( ?(code|name|\d+))*$"
)
_OF_A_CODE = re.compile(r"(^| )(lat(itude)?|lon(g|gitude)?|lng|easting|northing|price|tariff)( |$)")


def is_widely_held(holders: np.ndarray, n_people: int) -> np.ndarray:
    """Which of these counts of people are too large for one person, household or small firm."""
    return holders >= max(_WIDE_SHARE * n_people, _WIDE_PEOPLE)


def is_list(holders: np.ndarray) -> bool:
    """Whether values with so many holders each are a list that people choose from.

    Most people then share their value with several others, and on average with more than a family.
    """
    shared_with = np.repeat(holders, holders)
    if not len(shared_with):
        return False
    return bool(np.median(shared_with) >= _LIST_MEDIAN and shared_with.mean() >= _LIST_MEAN)


def is_heaped(holders: np.ndarray) -> bool:
    """Whether a quarter of people have a few favourite values, as a small sample of a list shows.

    Households are more alike in size than that.
    """
    least = max(_HEAP, _HEAP_TIMES * float(np.median(holders)))
    return bool(holders[holders >= least].sum() >= holders.sum() / 4)


def public_columns(
    table: pd.DataFrame, declared: Collection[str] = (), private: Collection[str] = ()
) -> set[str]:
    """The `declared` columns, those headed as a public list of codes, and what a code stands for.

    A postcode that many share vouches for its coordinates, and a product for its price. One that
    also fixes a `private` column, such as an income, is one household's, and vouches for nothing.
    """
    listed = [n for n in table if n in declared or _CODE_LISTS.search(words_of(n))]
    codes = [name for name in listed if name in declared or _may_be_codes(table[name])]
    numbers = [n for n in table if _OF_A_CODE.search(words_of(n)) and is_number(table[n])]
    secrets = table[[name for name in private if name not in {*codes, *numbers}]]
    keys = [name for name in codes if numbers and is_list(table[name].value_counts().to_numpy())]
    keys = [name for name in keys if name in declared or not _fixed_by(table[name], secrets)]
    return {*codes, *(name for key in keys for name in _fixed_by(table[key], table[numbers]))}


def _may_be_codes(column: pd.Series) -> bool:
    """A heading such as `product` may also stand over amounts, which no list of codes has."""
    if not is_number(column):
        return True
    values = column.dropna().to_numpy(float)
    return bool((abs(values) < 1_000).all() or (values % 1 == 0).all())


def _fixed_by(key: pd.Series, numbers: pd.DataFrame) -> list[str]:
    """The columns that are the same in nearly all rows that have one value of the key."""
    is_repeat = key.duplicated() & key.notna()
    usual = numbers.groupby(pd.factorize(key)[0]).transform("first")
    agree, known = (numbers == usual)[is_repeat].sum(), numbers[is_repeat].count()
    # A column that is nearly all zeros agrees with any key.
    varies = (numbers != numbers.median())[is_repeat].sum() - (len(numbers[is_repeat]) - known)
    return list(numbers.columns[(known - agree) < 0.02 * varies])
