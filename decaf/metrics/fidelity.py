"""How far a table's columns, and pairs of columns, are from the real ones.

A distance is the total variation between shares, with numbers cut at deciles and rare categories
pooled, less what two samples of these sizes would show by chance. So 0 is ideal at any size,
and chance can take a distance below it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from ..table.columns import as_text, is_number
from ..table.rows import RealRows
from .estimate import Estimate

_MAX_CATEGORIES = 30
_MAX_ROWS = 100_000
_MAX_LINKED_ROWS = 30_000


@dataclass(frozen=True)
class Link:
    """How strongly two columns go together in one table, and how much of that the other lacks.

    Strength is the share of rows that would have to change to make the columns independent.
    """

    names: tuple[str, str]
    strength: float
    lacking: Estimate
    is_real: bool  # or else the table has it, and the real rows lack it


class Comparison:
    """A table beside the real one, with both cut into the same cells."""

    def __init__(self, *sides: RealRows) -> None:
        """The real rows, then the table's."""
        drawn = [pd.Series(range(len(side.table))) for side in sides]
        drawn = [rows.sample(min(len(rows), _MAX_ROWS), random_state=0) for rows in drawn]
        real, table = (side.table.iloc[rows] for side, rows in zip(sides, drawn, strict=True))
        self._people = [side.people[rows] for side, rows in zip(sides, drawn, strict=True)]
        self._n_real, self.noise = len(real), np.sqrt(1 / len(real) + 1 / len(table))
        self._cells = {name: _cells(real[name], table[name]) for name in real}

    def worst_shape(self) -> tuple[str, Estimate]:
        """The column that is furthest off, and its distance."""
        shapes = {name: self._distance([cells]) for name, cells in self._cells.items()}
        return max(shapes, key=shapes.__getitem__), Estimate.largest(shapes.values())

    def pairs(self) -> Estimate:
        """The mean distance over all pairs of columns.

        A generator must not learn what a few people's many rows show by chance, so here chance
        counts people. Single columns it can match exactly.
        """
        pairs = combinations(self._cells.values(), 2)
        return self._distance((a * (b.max() + 1) + b for a, b in pairs), by_person=True)

    def links(self) -> Iterator[Link]:
        """Of every pair of columns, in both directions.

        Half of the people show in which cells a pair gathers, and the other half by how much, so
        chance adds nothing to a link's strength.
        """
        starts, halves = (0, self._n_real), []
        for start, people in zip(starts, self._people, strict=True):
            sides = (pd.factorize(people[:_MAX_LINKED_ROWS])[0] % 2 == side for side in (0, 1))
            halves += [start + np.flatnonzero(side) for side in sides]
        sizes = (np.bincount(people[:_MAX_LINKED_ROWS]) for people in self._people)
        error = np.sqrt(sum((own**2).sum() / own.sum() ** 2 for own in sizes)) / 2
        rows, half_of = np.concatenate(halves), np.repeat(range(4), list(map(len, halves)))
        cells = {name: own[rows] for name, own in self._cells.items()}
        for (first, a), (second, b) in combinations(cells.items(), 2):
            shape = 4, a.max() + 1, b.max() + 1
            counts = np.bincount((half_of * shape[1] + a) * shape[2] + b, minlength=np.prod(shape))
            shares = counts.reshape(shape) / np.maximum(list(map(len, halves)), 1)[:, None, None]
            excess = shares - shares.sum(1, keepdims=True) * shares.sum(2, keepdims=True)
            for own, other, is_real in (
                (excess[:2], excess[2:], True),
                (excess[2:], excess[:2], False),
            ):
                strength, matched = (((own[::-1] > 0) * side).sum() / 2 for side in (own, other))
                lacking = Estimate.normal(strength - matched, error)
                yield Link((first, second), float(strength), lacking, is_real)

    def _distance(self, layouts: Iterable[np.ndarray], by_person: bool = False) -> Estimate:
        """The mean over layouts, each of which gives every row of both tables a cell."""
        split = self._n_real
        distances, influence = [], np.zeros(1)
        for cells in layouts:
            parts = cells[:split], cells[split:]
            real, made = (np.bincount(own, minlength=cells.max() + 1) / len(own) for own in parts)
            pooled = np.bincount(cells) / len(cells)
            sizes = map(_effective_size, parts, self._people) if by_person else map(len, parts)
            noise = np.sqrt(sum(1 / size for size in sizes))
            chance = noise * np.sqrt(pooled * (1 - pooled) / (2 * np.pi)).sum()
            distances.append(abs(made - real).sum() / 2 - chance)
            influence = influence + np.sign(made - real)[cells] / 2
        if not distances:
            return Estimate(0.0, 0.0, 0.0)
        variance = sum(part.var() / len(part) for part in np.split(influence, [split]))
        return Estimate.normal(np.mean(distances), np.sqrt(variance) / len(distances))


def _effective_size(cells: np.ndarray, people: np.ndarray) -> float:
    """How many strangers' rows would tell as much: all, or as few as there are people (Kish)."""
    same_person = (np.bincount(people) ** 2).sum() / len(cells) - 1
    if not same_person:
        return len(cells)
    together = np.bincount(pd.factorize(people * (cells.max() + 1) + cells)[0])
    by_chance = ((np.bincount(cells) / len(cells)) ** 2).sum()
    alike = (together**2).sum() / len(cells) - 1 - same_person * by_chance
    return len(cells) / (1 + max(alike, 0) / max(1 - by_chance, 1e-9))


def _cells(real: pd.Series, made: pd.Series) -> np.ndarray:
    """The cell of every real row, then of every made one. Cell 0 is for the missing or rare."""
    both = pd.concat([real, made], ignore_index=True)
    if not is_number(real):
        common = as_text(real).value_counts().index[:_MAX_CATEGORIES]
        return common.get_indexer(as_text(both)) + 1
    deciles = real.astype(float).quantile(np.linspace(0.1, 0.9, 9)).unique()
    return np.where(both.isna(), 0, np.searchsorted(deciles, both.astype(float)) + 1)
