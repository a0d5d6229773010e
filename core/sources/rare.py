"""Replace values that so few people have that publishing one could point at a person."""

import pandas as pd

from fairrelease.core.config import Config
from fairrelease.core.errors import BlockedError, InputError
from fairrelease.decaf.encoding import as_text, is_number
from fairrelease.decaf.roles import require_favourable


def conceal_rare_values(
    config: Config, train: pd.DataFrame, source_rows: pd.DataFrame
) -> tuple[pd.DataFrame, dict[str, int]]:
    """The training rows as the model may see them, and how many changed in each column.

    A number beyond the `rare_below`-th person's is moved in to that. A rare category gives way to
    a common one, drawn by its share, so that no new value appears.
    """
    key, least = config.entity_key, config.rare_below
    people = source_rows.groupby(key).ngroup() if key else train.index.to_series()
    concealed, counts = train.copy(), {}
    for name, column in train.items():
        conceal = _without_extremes if is_number(column) else _without_rare_categories
        concealed[name] = conceal(column, people, least)
        if changed := int((as_text(concealed[name]) != as_text(column)).sum()):
            counts[name] = changed
    try:
        require_favourable(concealed[config.target], config.favourable)
    except InputError:
        raise BlockedError(
            f"fewer than {least} people in the training rows have one of the favourable values; "
            "take it out of `favourable`, or lower `rare_below`"
        ) from None
    return concealed, counts


def _without_extremes(column: pd.Series, people: pd.Series, least: int) -> pd.Series:
    ranges = column.dropna().groupby(people).agg(["min", "max"])
    if len(ranges) < 2 * least - 1:
        return column.mask(column.notna())
    return column.clip(ranges["min"].nsmallest(least).max(), ranges["max"].nlargest(least).min())


def _without_rare_categories(column: pd.Series, people: pd.Series, least: int) -> pd.Series:
    holders = people.groupby(column).nunique()
    rare = column.isin(holders.index[holders < least])
    others = column[~rare].dropna() if column[~rare].count() else column[~rare]
    if others.empty:
        raise BlockedError(
            f"each value of column {column.name!r} belongs to fewer than {least} people; under "
            "`columns`, set its `type` to id or drop"
        )
    column = column.copy()
    column[rare] = others.sample(rare.sum(), replace=True, random_state=0).array
    # Parquet stores a category's label even where no row has it.
    return column.cat.remove_unused_categories() if column.dtype == "category" else column
