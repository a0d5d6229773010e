"""How each row follows the one before, and whether made-up histories have a real person's.

A sequence is the rows of one owner: a person's in the main table, or a parent row's in a child.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.stats import poisson

from ..histories.linked import Linked
from ..schema.columns import is_number
from ..schema.rows import RealRows
from .estimate import Estimate, effective_people
from .singling_out import Exposure, Probe

_FALSE_ALARM = 0.001  # over all the probes of whole sequences
_BITS = 40, 64, 100, 160, 256, 400  # of a passage; chance gives a billion pairs about 30
_BITS_OF_A_ROW = 20  # at most, so that each length of passage is a row more than the last
_BASE = 0x9E3779B97F4A7C15  # of a passage's hash; being odd, it has an inverse
_APART, _FALSE_COUNT = (2, 100), 0.003  # rows from any other count, and the false alarms of each


def label(table: str, column: str) -> str:
    """What a sentence calls a column of any table."""
    return f"{table}.{column}" if table else column


def persistence(linked: Linked, table: str, column: str) -> tuple[Estimate, float]:
    """How far a value follows the one before: 1 is always the same, and 0 no more than by chance.

    It is the intraclass correlation of a number's ranks, or Scott's pi of a category. Beside it
    is how many people it rests on, who are few where the column seldom leaves its usual value.
    """
    rows, later = linked.rows(table), np.flatnonzero(linked.places(table))
    values = rows.table[column]
    if is_number(values):
        ranks = values.astype(float).rank().to_numpy()
        later = later[np.isfinite(ranks[later] + ranks[later - 1])]
        pairs = ranks[[later - 1, later]]
        change, spread = (pairs[1] - pairs[0]) ** 2, (pairs - pairs.sum() / (pairs.size or 1)) ** 2
    else:  # the same, of an indicator for each category
        pairs = pd.factorize(values, use_na_sentinel=False)[0][[later - 1, later]]
        shares = np.bincount(pairs.ravel()) / (pairs.size or 1)
        change, spread = 2 * (pairs[1] != pairs[0]), 1 - 2 * shares[pairs] + shares @ shares
    people, weights = rows.people[later], rows.row_weights[later]
    change, spread = change * weights, spread.sum(axis=0) * weights
    if not spread.any():
        return Estimate(0.0, 0.0, 0.0), 0
    ratio = change.sum() / spread.sum()
    influences = np.bincount(people, change - ratio * spread) / spread.sum()
    error = np.sqrt(influences @ influences)
    return Estimate.normal(1 - ratio, error), effective_people(people, spread)


def counts_of(linked: Linked, table: str) -> RealRows:
    """For each owner of a table's rows, how many it has, and which person it belongs to."""
    people = linked.people_of_owners(table)
    weights = None if linked.weights is None else linked.weights[people]
    return RealRows(pd.DataFrame({"rows": linked.counts(table)}), people, weights=weights)


class Sequences:
    """The histories of training people, held-out ones and made-up ones, one after another."""

    def __init__(self, train: Linked, held_out: Linked, made: Linked) -> None:
        """Only the columns of `made` are compared."""
        sides = [
            side.map(lambda name, rows: rows[made.tables[name].columns])
            for side in (train, held_out, made)
        ]
        self._all = Linked.joined([Linked(s.tables, s.owners, s.parents) for s in sides])
        self._ends = np.cumsum([train.n_people, held_out.n_people])

    def _sides(self, people: np.ndarray) -> list[np.ndarray]:
        """Which of these people are training ones, which held out, and which made up."""
        return [self._ends.searchsorted(people, "right") == side for side in range(3)]

    def whole(self) -> Iterator[Exposure]:
        """Probe each column's sequences, and those of whole rows with all that lies under them.

        A sequence that never changes is one value, which the probes of rows look for.
        """
        linked, under = self._all, dict[str, np.ndarray]()
        false_alarm = _FALSE_ALARM / sum(rows.shape[1] + 1 for rows in linked.tables.values())
        for table, rows in reversed(linked.tables.items()):
            owners, places = linked.owners[table], linked.places(table)
            whose, hashes = linked.people_of_owners(table), {}
            columns = {label(table, name): _hashed(rows[[name]]) for name in rows}
            below = {child: under[child] for child in linked.children(table)}
            whole = f"whole rows of {table}" if table else "whole histories"
            columns[whole] = _hashed(pd.DataFrame(columns | below, rows.index))
            for name, codes in columns.items():
                under[table] = np.zeros(len(whose), np.uint64)  # the last stays, of whole rows
                np.add.at(
                    under[table], owners, pd.util.hash_array(codes + places.astype(np.uint64))
                )
                changes = (places > 0) & (codes != np.roll(codes, 1))
                is_tried = np.bincount(owners, changes, len(whose)) > 0
                is_tried |= name == whole and bool(below)
                if is_tried.any():
                    hashes[name] = pd.Categorical(pd.factorize(under[table] * is_tried)[0])
            frame, sides = pd.DataFrame(hashes, range(len(whose))), self._sides(whose)
            if sides[0].any():
                probe = Probe(*(RealRows(frame[at], whose[at]) for at in sides))
                yield from (probe.exposure([name], false_alarm, is_sure=True) for name in hashes)

    def passages(self) -> Iterator[Exposure]:
        """Look for runs of one training person's rows that are too long to be hit by chance.

        One is enough to give that person away. A run's length is in bits, so 300 equal payments
        are short. The bits may be too high, so runs must be well over any that two people share.
        """
        for table, rows in self._all.tables.items():
            is_real = self._all.people(table) < self._ends[1]
            places = self._all.places(table)
            if not (is_real & (places > 0)).any():
                continue
            bits = {name: _surprise(rows[name], places, is_real) for name in rows}
            for name in rows:
                yield from self._passages(table, [name], bits[name])
            if len(bits) > 1:
                yield from self._passages(table, list(bits), np.sum(list(bits.values()), axis=0))

    def _passages(self, table: str, names: list[str], bits: np.ndarray) -> Iterator[Exposure]:
        rows, places = self._all.rows(table), self._all.places(table)
        hashes = _hashed(rows.table[names])
        powers, inverses = (
            np.full(len(places), pow(_BASE, sign, 2**64), np.uint64).cumprod() for sign in (1, -1)
        )
        sums, totals = (
            np.insert(each.cumsum(), 0, 0)
            for each in (hashes * powers, bits.clip(max=_BITS_OF_A_ROW).round())
        )

        def runs(least: int) -> tuple[np.ndarray, np.ndarray]:
            """Hash the shortest run of so many bits that ends at each row, and say whose it is."""
            ends = np.arange(len(places))
            starts = totals.searchsorted(totals[1:] - least, "right") - 1
            starts, ends = (at[starts >= ends - places] for at in (starts, ends))
            return (sums[ends + 1] - sums[starts]) * inverses[starts], rows.people[ends]

        for shorter, longer in pairwise(_BITS):
            found, people = runs(shorter)
            is_real = people < self._ends[1]
            real = pd.DataFrame({"run": found[is_real], "person": people[is_real]})
            if real.drop_duplicates()["run"].is_unique:
                found, people = runs(longer)
                is_trained, _, is_made = self._sides(people)
                is_copied = is_trained & pd.Index(found).isin(found[is_made])
                owned, copied = (len(np.unique(people[at])) for at in (is_trained, is_copied))
                name = label(table, names[0]) if len(names) == 1 else f"{table} rows".strip()
                yield Exposure([f"a long run of {name}"], owned, copied, expected=0, most=0.5)
                return

    def counts(self) -> Iterator[Exposure]:
        """Look for numbers of rows that one training person has, and that lie apart from others'.

        Chance would as soon give any other number that is nearer than the next real one.
        """
        tried = []
        for table in self._all.tables:
            owners = counts_of(self._all, table)
            counts, holders = owners.table["rows"].to_numpy(), owners.people
            is_trained, _, is_made = self._sides(holders)
            real, n_people = np.unique(
                counts[~is_made & owners.first_of_each(counts)], return_counts=True
            )
            gaps, made = (
                np.diff(real, prepend=-1, append=2 * real.max(initial=0) + 1),
                set(counts[is_made]),
            )
            apart = np.minimum(gaps[:-1], gaps[1:])
            is_own = (n_people == 1) & np.isin(real, counts[is_trained])
            for count, room in zip(real[is_own], apart[is_own], strict=True):
                chance = sum(abs(other - count) < room for other in made) / (2 * room - 1)
                tried.append((table or "a person", room, count in made, chance))
        probes = pd.DataFrame(tried, columns=["table", "room", "is_made", "chance"])
        for least in _APART:
            if len(these := probes[probes["room"] >= least]):
                worst = these.sort_values(["is_made", "room"])["table"].iloc[-1]
                found, expected = int(these["is_made"].sum()), float(these["chance"].sum())
                most = max(float(poisson.isf(_FALSE_COUNT, expected)), 0.5) if expected else 1
                yield Exposure([f"rows of {worst}"], len(these), found, expected, most)


def _hashed(rows: pd.DataFrame) -> np.ndarray:
    """A hash of each row, even of one that has no column."""
    if rows.columns.empty:
        return np.zeros(len(rows), np.uint64)
    return pd.util.hash_pandas_object(rows, index=False).to_numpy()


def _surprise(column: pd.Series, places: np.ndarray, is_real: np.ndarray) -> np.ndarray:
    """Each value's bits, by the best of three guesses from the real rows.

    They go by how common a value is, how often it follows the one before, and how usual its step.
    To repeat a value or a step takes none, since some people always do.
    """

    def rows_like(values: np.ndarray) -> np.ndarray:
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        return np.bincount(codes, is_real)[codes]

    codes, is_later = pd.factorize(column, use_na_sentinel=False)[0], places > 0
    before = np.where(is_later, np.roll(codes, 1), -1)
    chances = [
        rows_like(codes).clip(1) / is_real.sum(),
        (rows_like(before * len(codes) + codes) - 1) / rows_like(before).clip(1),
        codes == before,
    ]
    if is_number(column):
        steps = column.astype(float).diff().where(is_later).to_numpy()
        usual = rows_like(steps) * np.isfinite(steps) / (is_real & is_later).sum()
        chances += [usual, np.isclose(steps, np.roll(steps, 1))]
    return -np.log2(np.max(chances, axis=0))
