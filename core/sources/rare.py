"""Replace values that so few people have that publishing one could point at a person."""

import networkx as nx
import numpy as np
import pandas as pd

from fairrelease.core.config import Config
from fairrelease.core.errors import BlockedError, InputError
from fairrelease.decaf.bins import FEW_NUMBERS, nearest
from fairrelease.decaf.combinations import find_twins
from fairrelease.decaf.encoding import is_number
from fairrelease.decaf.quantities import plain, plain_table
from fairrelease.decaf.roles import require_favourable
from fairrelease.decaf.rules import Rule


def conceal_rare_values(
    config: Config, train: pd.DataFrame, source_rows: pd.DataFrame
) -> tuple[pd.DataFrame, dict[str, int]]:
    """The training rows as the model may see them, and how many changed in each column.

    A rare value gives way to another row's, so that no new value appears: a number to the nearest
    safe one, and a category to a common one, drawn by its share. Columns whose values go together
    all take the same row's.
    """
    key, least = config.entity_key, config.rare_below
    people = source_rows.groupby(key).ngroup() if key else train.index.to_series()
    rows, concealed, counts = plain_table(train), train.copy(), {}
    for names in _linked(config, rows):
        donors = _donors(rows[names], people, least)
        if not (changed := int((donors != np.arange(len(rows))).sum())):
            continue
        for name in names:
            column = pd.Series(train[name].array.take(donors, allow_fill=True), train.index)
            concealed[name], counts[name] = column, changed
    for name in train.select_dtypes("category"):  # Parquet stores a label even where no row has it
        concealed[name] = concealed[name].cat.remove_unused_categories()
    try:
        require_favourable(plain(concealed[config.target]), config.favourable)
    except InputError:
        raise BlockedError(
            f"fewer than {least} people in the training rows have one of the favourable values; "
            "take it out of `favourable`, or lower `rare_below`"
        ) from None
    return concealed, counts


def _linked(config: Config, rows: pd.DataFrame) -> list[list[str]]:
    links = nx.empty_graph(rows.columns)
    for names in [*find_twins(rows), *(Rule(text).together for text in config.rules)]:
        nx.add_path(links, names)
    return [sorted(names) for names in nx.connected_components(links)]


def _donors(rows: pd.DataFrame, people: pd.Series, least: int) -> np.ndarray:
    """For each row, the one whose values it takes: most often itself, and -1 for none."""
    own, first = np.arange(len(rows)), rows.iloc[:, 0]
    if rows.shape[1] == 1 and is_number(first):
        return _nearest_safe(first, people, least)
    exposed = np.any([_is_exposed(column, people, least) for _, column in rows.items()], axis=0)
    known = ~exposed & first.notna().to_numpy()
    safe = own[known if known.any() else ~exposed]
    if not len(safe):
        raise BlockedError(
            f"each value of column {first.name!r} belongs to fewer than {least} people; under "
            "`columns`, set its `type` to id or drop"
        )
    return np.where(exposed, np.random.default_rng(0).choice(safe, len(own)), own)


def _is_exposed(column: pd.Series, people: pd.Series, least: int) -> np.ndarray:
    if is_number(column):
        return _nearest_safe(column, people, least) != np.arange(len(column))
    return (people.groupby(column).transform("nunique") < least).to_numpy()


def _nearest_safe(column: pd.Series, people: pd.Series, least: int) -> np.ndarray:
    """Extremes move in to the `least`-th person's. Among a few numbers, each may be a code."""
    donors, known = np.arange(len(column)), column.notna().to_numpy()
    numbers = column.dropna()
    ranges = numbers.groupby(people).agg(["min", "max"])
    if len(ranges) < 2 * least - 1:
        return np.where(known, -1, donors)
    ends = ranges["min"].nsmallest(least).max(), ranges["max"].nlargest(least).min()
    wanted = numbers.clip(*sorted(ends))
    if wanted.nunique() <= FEW_NUMBERS:
        holders = people[known].groupby(wanted).nunique()
        common = holders.index[holders >= least].to_numpy()
        is_rare = ~wanted.isin(common)
        wanted[is_rare] = common[nearest(common, wanted[is_rare].to_numpy())]
    values, firsts = np.unique(numbers.to_numpy(), return_index=True)
    moved = donors[known][firsts[values.searchsorted(wanted.to_numpy())]]
    donors[known] = np.where(wanted == numbers, donors[known], moved)
    return donors
