"""The order of an owner's rows, by columns such as a date, a year or "wave 2"."""

import re

import numpy as np
import pandas as pd

from ..schema.scales import primitive

_NUMBER = re.compile(r"\d+")
_LETTER = re.compile(r"(?<![^\W\d_])[^\W\d_](?![^\W\d_])")  # that stands alone


def times(table: pd.DataFrame) -> np.ndarray:
    """Rank rows by all their columns, the first first. Ties share a rank, and blanks come last."""
    ranks = np.zeros(len(table), np.int64)
    for _, column in table.items():
        values = primitive(column)
        if _is_text(values):
            codes, texts = pd.factorize(values)
            padded = [_NUMBER.sub(lambda n: n[0].zfill(20), str(text)).casefold() for text in texts]
            values = pd.Series([*padded, None], dtype="str").take(codes)
        codes, distinct = pd.factorize(values, sort=True)
        ranks = pd.factorize(ranks * (len(distinct) + 1) + codes % (len(distinct) + 1), sort=True)[
            0
        ]
    return ranks


def has_plain_order(column: pd.Series) -> bool:
    """Whether `times` cannot misjudge a column, as it would month names, or "Q1 2020".

    Texts must differ only in their numbers and single letters, and have any year first.
    """
    if not _is_text(column := primitive(column)):
        return True
    texts = column.dropna().drop_duplicates().astype("str").str.casefold()
    shapes = texts.str.replace(_NUMBER, "0", regex=True).str.replace(_LETTER, "a", regex=True)
    has_late_year = texts.str.contains(r"^\D*\d{1,2}\D+(?:\d{1,2}\D+)?\d{4}")
    return shapes.nunique() <= 1 and not has_late_year.any()


def _is_text(column: pd.Series) -> bool:
    return not pd.api.types.is_numeric_dtype(column)
