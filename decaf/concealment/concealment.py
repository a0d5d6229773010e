"""Replace the values that so few people have that one could point at a person.

The model, its bins and the report's histograms are all made from the result. They never meet a
rare value, so none of them can keep one.
"""

from collections.abc import Iterable, Mapping, Sequence

import networkx as nx
import numpy as np
import pandas as pd

from ..errors import require_columns
from ..schema.columns import is_number
from ..schema.constraints import Combinations, Lookup, Spellings, parse_rule, read_rules
from ..schema.rows import RealRows
from ..schema.scales import primitive_table, scales_of
from ..schema.schema import find_equivalents, with_equivalents
from ..spec import TableSpec
from .blurring import blur
from .donors import Donors
from .reshaping import reshaped


def conceal(
    real: RealRows,
    spec: TableSpec,
    relations: Sequence[Spellings],
    private: Mapping[str, np.ndarray],
) -> pd.DataFrame:
    """The table as a model may see it.

    A rare number is blurred. A rare category gives way to a common one from a row that is like
    its own, and columns whose values go together all take the same row's. A `private`
    number is rare however many rows have it.
    """
    rows, written = real.primitive, read_rules(spec.rules)
    target, protected, rare_below = spec.target, spec.protected, spec.rare_below
    for rule in written:
        require_columns(rule.columns, rows.table.columns, "rules")
    holders = {name: _holders(rows, name, values) for name, values in private.items()}
    found = [parse_rule(spellings[0]) for spellings in relations]
    keys = nx.empty_graph(rows.table.columns, nx.DiGraph)
    keys.add_edges_from(rule.columns for rule in found if isinstance(rule, Lookup))
    equivalents = find_equivalents(rows, [*written, *found], [target, *protected])
    # A column of little but private numbers has none to lend, and is blurred apart from its twins.
    apart = {n for n, values in private.items() if rows.table[n].dropna().isin(values).mean() > 0.5}
    sets = [
        *([name for name in names if name not in apart] for names in equivalents),
        *(rule.columns for rule in written if isinstance(rule, Combinations)),
    ]
    concealed, blurred = real.table.copy(deep=False), {}
    donors = Donors(rows, rare_below, target)

    def determined_by(names: list[str]) -> list[str]:
        reached = (name for key in names for name in nx.dfs_preorder_nodes(keys, key))
        return [name for name in reached if name not in names]

    # A key comes before what it determines, which may have to follow it.
    for names in sorted(_linked(keys, sets), key=lambda own: -len(determined_by(own))):
        own, determined = primitive_table(concealed[names]), determined_by(names)
        if len(names) == 1 and is_number(own[names[0]]) and not determined:
            blurred[names[0]] = blur(own[names[0]], holders.get(names[0], real.people), rare_below)
            continue
        people = next((holders[name] for name in names if name in holders), real.people)
        chosen = donors.choose(RealRows(own, people), determined)
        for name in with_equivalents([*names, *determined], sets):
            taken = concealed[name].iloc[chosen].set_axis(concealed.index)
            if name in names:
                concealed[name] = taken
            elif name not in protected:
                concealed[name] = taken.where(
                    taken.notna() & concealed[name].notna(), concealed[name]
                )

    scales = scales_of(real.table)
    plain = {target, *protected, *(rule.derived for rule in [*written, *found])}
    blurred |= reshaped(rows, holders, blurred, scales, plain, [*written, *found], rare_below)
    for name, numbers in blurred.items():
        if not numbers.equals(rows.table[name]):
            scale = scales.get(name)
            concealed[name] = scale.restore(scale.snap(numbers)) if scale else numbers
    for name in concealed.select_dtypes("category"):
        concealed[name] = _without_lost_labels(concealed[name], real.table[name])
    return concealed


def _holders(rows: RealRows, name: str, private: np.ndarray) -> np.ndarray:
    """For each row, whose number it has: all rows with one private number count as one person."""
    column = rows.table[name]
    codes = pd.factorize(column)[0] + rows.people.max() + 1
    return np.where(column.isin(private), codes, rows.people)


def _linked(names: Iterable[str], sets: Iterable[Sequence[str]]) -> list[list[str]]:
    links = nx.empty_graph(names)
    for linked in sets:
        nx.add_path(links, linked)
    return [[name for name in links if name in own] for own in nx.connected_components(links)]


def _without_lost_labels(column: pd.Series, real: pd.Series) -> pd.Series:
    """A categorical type lists its values, even those that no row has."""
    return column if column.equals(real) else column.cat.remove_unused_categories()
