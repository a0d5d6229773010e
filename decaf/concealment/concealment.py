"""Replace the values that so few people have that one could point at a person.

The model, its bins and the report's histograms are all made from the result. They never meet a
rare value, so none of them can keep one.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import networkx as nx
import numpy as np
import pandas as pd

from ..errors import InputError, require_columns
from ..schema.cells import are_codes, cells_of
from ..schema.columns import MOST_RANK_CELLS, entropy, is_number, nearest, rank_cells
from ..schema.constraints import (
    Combinations,
    Constraint,
    Limits,
    Lookup,
    Spellings,
    parse_rule,
    read_rules,
)
from ..schema.roles import TableSpec
from ..schema.rows import RealRows, number_rows
from ..schema.scales import primitive_table, scales_of
from ..schema.schema import find_equivalents, with_equivalents
from .blurring import blur, reshaped

_MOST_COMPARED = 3  # columns
_SCORED_ROWS = 20_000
_FEWEST_DONORS = 10  # in a match; with fewer, their values would be copied too often


def conceal(
    real: RealRows,
    spec: TableSpec,
    relations: Sequence[Spellings],
    private: Mapping[str, np.ndarray],
) -> pd.DataFrame:
    """Replace the rare values of a table, and return it as a model may see it.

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
    keys.add_edges_from(_keyed(found, rows, private))
    equivalents = find_equivalents(rows, [*written, *found], [target, *protected])
    # A column of little but private numbers has none to lend, and is blurred apart from its peers.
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
    for names in sorted(_linked(keys, sets), key=lambda group: -len(determined_by(group))):
        linked, determined = primitive_table(concealed[names]), determined_by(names)
        if len(names) == 1 and is_number(linked[names[0]]) and not determined:
            blurred[names[0]] = blur(
                linked[names[0]], holders.get(names[0], real.people), rare_below
            )
            continue
        people = next((holders[name] for name in names if name in holders), real.people)
        chosen = donors.choose(RealRows(linked, people), determined)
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
    limits = [
        each for each in found if isinstance(each, Limits) and not private.keys() & each.columns
    ]
    for name, numbers in _within_limits(limits, rows, blurred).items():
        if not numbers.equals(rows.table[name]):
            scale = scales.get(name)
            concealed[name] = scale.restore(scale.snap(numbers)) if scale else numbers
    for name in concealed.select_dtypes("category"):
        concealed[name] = _without_lost_labels(concealed[name], real.table[name])
    return concealed


def _within_limits(
    limits: Sequence[Limits], real: RealRows, blurred: Mapping[str, pd.Series]
) -> dict[str, pd.Series]:
    """Where blurring made a row impossible, give it the blurred number of the row most like it."""
    cells, mended = cells_of(real), dict(blurred)
    moved = {name for name in blurred if not blurred[name].equals(real.table[name])}
    for unfitted in (each for each in limits if moved & {*each.columns}):
        limit = unfitted.fit_cells(*map(cells, unfitted.columns))
        was_possible = ~limit.broken(real.table, {})
        for name, other in (limit.columns, limit.columns[::-1]):
            if name not in moved:
                continue
            pair = pd.DataFrame({name: mended[name], other: mended.get(other, real.table[other])})
            is_broken = limit.broken(pair, {})
            kinds, chosen = limit.cells_of(pair[other]), np.arange(len(pair))
            numbers = real.table[name].to_numpy(float, na_value=np.nan)
            for kind in np.unique(kinds[is_broken & was_possible]):
                closest = _closest(numbers, np.flatnonzero((kinds == kind) & ~is_broken), chosen)
                chosen = np.where((kinds == kind) & is_broken & was_possible, closest, chosen)
            mended[name] = mended[name].iloc[chosen].set_axis(pair.index)
    return mended


def _keyed(
    relations: Sequence[Constraint], rows: RealRows, private: Collection[str]
) -> Iterator[list[str]]:
    """Yield the pairs of columns whose first is a code that settles much of the second."""
    cells = cells_of(rows)
    for relation in relations:
        names = relation.columns
        is_public = isinstance(relation, Limits) and {*names}.isdisjoint(private)
        if isinstance(relation, Lookup) or (
            is_public and are_codes(*map(cells, names), only_shared=True)
        ):
            yield names


def _holders(rows: RealRows, name: str, private: np.ndarray) -> np.ndarray:
    """For each row, whose number it has: all rows with one private number count as one person."""
    column = rows.table[name]
    codes = pd.factorize(column)[0] + rows.people.max() + 1
    return np.where(column.isin(private), codes, rows.people)


def _linked(names: Iterable[str], sets: Iterable[Sequence[str]]) -> list[list[str]]:
    links = nx.empty_graph(names)
    for linked in sets:
        nx.add_path(links, linked)
    return [
        [name for name in links if name in component]
        for component in nx.connected_components(links)
    ]


def _without_lost_labels(column: pd.Series, real: pd.Series) -> pd.Series:
    """A categorical type lists its values, even those that no row has."""
    return column if column.equals(real) else column.cat.remove_unused_categories()


class AllRareError(InputError):
    """Raised where columns have no common value that could replace their rare ones."""

    def __init__(self, names: Sequence[str], rare_below: int) -> None:
        what = "value of column" if len(names) == 1 else "combination of"
        listed = " and ".join(map(repr, names))
        self.names = names
        self.cause = f"each {what} {listed} belongs to fewer than {rare_below} people"
        super().__init__(f"E{self.cause[1:]}; leave such a column out, or group its values.")


class Donors:
    """Finds, for a row with a rare category, a similar row whose common category it can take."""

    def __init__(self, real: RealRows, rare_below: int, target: str | None) -> None:
        """Rows are not compared by the `target`, which would make chance look like an effect."""
        self._real, self._rare_below, self._target = real, rare_below, target

    def choose(self, columns: RealRows, determined: Sequence[str]) -> np.ndarray:
        """For each row, the position of the row whose values it takes: most often its own.

        A donor agrees in the columns that they determine, if any does. It then has the nearest
        number or, without one, agrees in the columns that say most about them.
        """
        table = columns.table
        names, rows = list(table), np.arange(len(table))
        is_known = table.notna().any(axis=1).to_numpy()
        is_rare = is_known & (columns.support(names) < self._rare_below)
        if not is_rare.any():
            return rows
        shared = is_known & ~is_rare
        safe = rows[shared if shared.any() else ~is_rare]
        if not len(safe):
            raise AllRareError(names, self._rare_below)
        random, alike = np.random.default_rng(0), np.zeros(len(rows), np.int64)
        donors = random.choice(safe, len(rows))
        exact = [number_rows(self._real.table[[name]]) for name in reversed(determined)]
        telling = self._telling(number_rows(table), safe, [*names, *determined])
        for codes, fewest in [*((c, 1) for c in exact), *((c, _FEWEST_DONORS) for c in telling)]:
            alike = pd.factorize(alike * (codes.max() + 1) + codes)[0]
            donors = _within(alike, safe, fewest, donors, random)
        if number := next((name for name in names if is_number(table[name])), None):
            closest = _closest(table[number].to_numpy(float, na_value=np.nan), safe, donors)
            fits = np.all([codes[closest] == codes[donors] for codes in exact], axis=0)
            donors = np.where(fits, closest, donors)
        return np.where(is_rare, donors, rows)

    def _telling(self, values: np.ndarray, rows: np.ndarray, but: list[str]) -> list[np.ndarray]:
        """The coarse codes of the columns that say most about these values, beyond chance."""
        rows, scores = rows[:: len(rows) // _SCORED_ROWS + 1], {}
        values = pd.factorize(values[rows])[0] * MOST_RANK_CELLS
        shuffled = np.random.default_rng(0).permutation(rows)
        for name, codes in self._coarse.items():
            if name not in but:
                by_chance = entropy(values + codes.take(shuffled))
                scores[name] = by_chance - entropy(values + codes.take(rows))
        least = max(0.02, 3 / np.sqrt(len(rows)))
        best = sorted(scores, key=scores.__getitem__, reverse=True)[:_MOST_COMPARED]
        return [self._coarse[name] for name in best if scores[name] > least]

    @cached_property
    def _coarse(self) -> dict[str, np.ndarray]:
        table = self._real.table
        return {
            name: rank_cells(table[name]).astype(np.int8) for name in table if name != self._target
        }


def _closest(numbers: np.ndarray, safe: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    options = safe[np.argsort(numbers[safe], kind="stable")][: np.isfinite(numbers[safe]).sum()]
    if not len(options):
        return otherwise
    return np.where(np.isnan(numbers), otherwise, options[nearest(numbers[options], numbers)])


def _within(
    groups: np.ndarray,
    safe: np.ndarray,
    fewest: int,
    otherwise: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """For each row a safe one of its own group, if that has enough."""
    lined_up = safe[groups[safe].argsort(kind="stable")]
    sizes = np.bincount(groups[safe], minlength=groups.max() + 1)
    places = (sizes.cumsum() - sizes)[groups] + (random.random(len(groups)) * sizes[groups]).astype(
        int
    )
    return np.where(sizes[groups] >= fewest, lined_up.take(places, mode="clip"), otherwise)
