"""Small questions about a column of values: its kind, its text, and its numbers' grid."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from ..errors import InputError

MAX_COLUMNS = 500

_RANGES, MOST_RANK_CELLS = 8, 61
_MISSING = "(missing)"
_START, _END = " \u2039", "\u203a"  # brackets that headers do not have


def feature(of: str, what: str) -> str:
    """The name of a column that is made from people's histories, and that no source has."""
    return f"{of}{_START}{what}{_END}"


def is_feature(name: object) -> bool:
    """Whether `feature` gave a column its name."""
    return isinstance(name, str) and name.endswith(_END) and _START in name


def is_number(column: pd.Series) -> bool:
    """Whether a column holds numbers. Booleans are none."""
    return types.is_numeric_dtype(column) and not types.is_bool_dtype(column)


def positions(column: pd.Series, values: Sequence[Any]) -> np.ndarray:
    """Where each cell is among these values, or -1."""
    codes, distinct = pd.factorize(column)
    known = pd.Index(values, dtype=object).get_indexer(distinct.astype(object))
    return np.append(known, -1)[codes]


def as_text(column: pd.Series) -> pd.Series:
    """Values as a user sees them, with "missing" as one more value."""
    return column.astype("str").fillna(_MISSING)


def text_counts(column: pd.Series) -> pd.Series:
    """As `as_text(column).value_counts()`, without making every cell's text."""
    codes, texts = _distinct_texts(column)
    counts = Counter[str]()
    for text, count in zip(texts, np.bincount(codes).tolist(), strict=True):
        counts[text] += count
    return pd.Series(dict(counts.most_common()), dtype=int)


def places_among(texts: pd.Index, column: pd.Series) -> np.ndarray:
    """Where each cell's text is among these, or -1."""
    codes, distinct = _distinct_texts(column)
    places = {text: place for place, text in enumerate(texts.tolist())}
    return np.array([places.get(text, -1) for text in distinct], np.intp)[codes]


def _distinct_texts(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Number the values, and give their texts as a list, with which pandas would be slow."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    texts = distinct.astype("str").tolist()
    return codes, [text if isinstance(text, str) else _MISSING for text in texts]


def require_table(table: pd.DataFrame) -> None:
    """Raise if a table is empty or too wide, or has two columns of one name."""
    if table.empty:
        raise InputError("The table is empty; pass at least one row and one column.")
    if table.columns.has_duplicates:
        name = table.columns[table.columns.duplicated()][0]
        raise InputError(f"Two columns are named {name!r}; rename one of them.")
    if (n_columns := sum(not is_feature(name) for name in table)) > MAX_COLUMNS:
        raise InputError(
            f"The table has {n_columns:,} columns, over the limit of {MAX_COLUMNS}; leave some out."
        )


def as_builtin(value: Any, column: pd.Series) -> Any:
    """A column's value as a plain Python text or number, which JSON can hold."""
    plain = value.item() if isinstance(value, np.generic) else value
    if not isinstance(plain, str | int | float):
        raise InputError(
            f"Column {column.name!r} holds {type(value).__name__} values; convert it to numbers, "
            "booleans or text, or leave it out."
        )
    return plain


def require_finite(values: np.ndarray, name: str) -> None:
    """Raise if a column has an infinite value."""
    if not np.isfinite(values).all():
        raise InputError(f"Column {name!r} holds an infinite value; replace it or make it missing.")


def nearest(options: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each value, the position of the nearest of the sorted options."""
    above = options.searchsorted(values).clip(max=len(options) - 1)
    below = (above - 1).clip(0)
    to_below, to_above = (abs(options[i] - values.astype(float)) for i in (below, above))
    return np.where(to_below < to_above, below, above)


def decimals_of(values: np.ndarray) -> int | None:
    """The fewest decimal places that hold all these numbers, or None if over ten."""
    return next((places for places in range(11) if (values.round(places) == values).all()), None)


def common_step(values: np.ndarray) -> float:
    """The grid that all of these sorted values keep to."""
    return step_of(values, values[:1], decimals_of(values))


def step_of(values: np.ndarray, lows: np.ndarray, decimals: int | None) -> float:
    """The grid that values keep to above the lows of their bins, such as 0.25, 100 or one day."""
    if values.dtype.kind in "iu":
        return int(np.gcd.reduce(values.astype(np.uint64) - lows.astype(np.uint64)))
    units = (values.astype(float) - lows) * 10.0 ** (decimals or 0)
    if decimals is None or units.max() > 2**50:
        return 0
    return int(np.gcd.reduce(units.round().astype(np.int64))) / 10**decimals


def rank_cells(column: pd.Series) -> np.ndarray:
    """A number's eighth of the rows, or a category's rank by size, with the rarest as one."""
    if is_number(column):
        return (column.rank(pct=True) * _RANGES * 0.9999).fillna(_RANGES).to_numpy(int)
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    ranks = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    return ranks.clip(max=MOST_RANK_CELLS - 1)[codes]


def entropy(codes: np.ndarray) -> float:
    """The entropy of a column of codes, in nats."""
    counts = np.bincount(codes)
    shares = counts[counts > 0] / len(codes)
    return float(-(shares * np.log(shares)).sum())
