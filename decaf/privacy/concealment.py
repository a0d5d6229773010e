"""Replace the values that so few people have that one could point at a person.

The model, its bins and the report's histograms are all made from the result. They never meet a
rare value, so none of them can keep one.
"""

from collections.abc import Iterable, Sequence

import networkx as nx
import numpy as np
import pandas as pd

from ..errors import InputError, require_columns
from ..table.bins import decimals_of, nearest
from ..table.columns import is_number
from ..table.combinations import find_equivalents
from ..table.rows import RealRows
from ..table.rules import read_rules
from ..table.scales import primitive_table
from ..table.schema import find_offsets, gaps_between, scales_of, widened
from .blurring import blur


class AllRareError(InputError):
    """Columns have no value, or no combination, that could stand in for the rare ones."""

    def __init__(self, names: Sequence[str], rare_below: int) -> None:
        what = "value of column" if len(names) == 1 else "combination of"
        listed = " and ".join(map(repr, names))
        self.names = names
        self.cause = f"each {what} {listed} belongs to fewer than {rare_below} people"
        super().__init__(f"E{self.cause[1:]}; leave such a column out, or group its values.")


def conceal(
    real: RealRows, rare_below: int, rules: Sequence[str] = (), roles: Sequence[str | None] = ()
) -> pd.DataFrame:
    """The table as a model may see it.

    A rare number is blurred. A rare category gives way to a common one, drawn by its share, and
    columns whose values go together all take the same row's: if one is a number, the nearest.
    """
    rows, parsed = real.with_table(primitive_table(real.table)), read_rules(rules)
    for rule in parsed:
        require_columns(rule.columns, rows.table.columns, "rules")
    equivalents = find_equivalents(rows)
    offsets = find_offsets(rows.table, parsed, equivalents, roles)
    concealed, blurred = real.table.copy(deep=False), {}
    for names in _linked(rows.table.columns, [*equivalents, *(rule.together for rule in parsed)]):
        if len(names) == 1 and is_number(rows.table[names[0]]):
            blurred[names[0]] = blur(rows.table[names[0]], real.people, rare_below)
            continue
        donors = _donors(rows, names, rare_below)
        for name in names:
            concealed[name] = real.table[name].iloc[donors].set_axis(concealed.index)
    # Blurred one by one, a start and an end a day later would lose that day.
    for upper, lower in offsets.items():
        if upper in blurred and lower in blurred:
            gaps = blur(gaps_between(rows.table, upper, lower), real.people, rare_below)
            blurred[upper] = _like(blurred[upper], widened(blurred[lower]) + gaps)

    scales = scales_of(real.table[list(blurred)])
    for name, numbers in blurred.items():
        if not numbers.equals(rows.table[name]):
            scale = scales.get(name)
            concealed[name] = scale.restore(scale.snap(numbers)) if scale else numbers
    for name in concealed.select_dtypes("category"):
        concealed[name] = _without_lost_labels(concealed[name], real.table[name])
    return concealed


def _linked(names: Iterable[str], sets: Iterable[Sequence[str]]) -> list[list[str]]:
    links = nx.empty_graph(names)
    for linked in sets:
        nx.add_path(links, linked)
    return [[name for name in links if name in own] for own in nx.connected_components(links)]


def _donors(rows: RealRows, names: list[str], rare_below: int) -> np.ndarray:
    """For each row, the one whose values it takes: most often itself."""
    own, is_known = np.arange(len(rows.table)), rows.table[names].notna().any(axis=1).to_numpy()
    is_rare = is_known & (rows.support(names) < rare_below)
    shared = is_known & ~is_rare
    safe = own[shared if shared.any() else ~is_rare]
    if not len(safe):
        raise AllRareError(names, rare_below)
    donors = np.random.default_rng(0).choice(safe, len(own))
    if number := next((name for name in names if is_number(rows.table[name])), None):
        values = rows.table[number].to_numpy(float, na_value=np.nan)
        options = safe[np.argsort(values[safe], kind="stable")][: (~np.isnan(values[safe])).sum()]
        if len(options):
            donors = np.where(np.isnan(values), donors, options[nearest(values[options], values)])
    return np.where(is_rare, donors, own)


def _like(column: pd.Series, sums: pd.Series) -> pd.Series:
    """Sums in the column's type, precision and range."""
    if not column.count():
        return column
    decimals = decimals_of(column.dropna().to_numpy())
    sums = sums if decimals is None else sums.round(decimals)
    return sums.clip(column.min(), column.max()).astype(column.dtype).rename(column.name)


def _without_lost_labels(column: pd.Series, real: pd.Series) -> pd.Series:
    """A categorical type lists its values, even those that no row has."""
    return column if column.equals(real) else column.cat.remove_unused_categories()
