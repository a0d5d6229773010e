"""The only holder of real rows. It answers with noisy counts, and never past its allowance.

A question gives each row a cell, from that row's own values and from earlier answers. One person
then moves a table's counts by their number of rows at most, whatever the question is.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ..schema.rows import RARE_BELOW
from . import noise
from .budget import Allowance

Question: TypeAlias = Callable[[Any], np.ndarray]
"""From the rows to each one's cell, or -1 for a row that is not counted."""

_WEIGHT_STEPS = 32  # weights are counted in whole steps, since noise is on integers


@dataclass(frozen=True)
class Read:
    """One use of the real rows, as the manifest lists it."""

    step: str
    about: str
    mechanism: str
    sensitivity: int
    scale: float
    rho: float
    delta: float = 0.0
    threshold: int | None = None


@dataclass(frozen=True)
class Counts:
    """Counts with noise added, which are therefore at times negative."""

    values: list[float]
    scale: float  # the standard deviation of the noise on each

    @property
    def array(self) -> np.ndarray:
        """The counts as floats."""
        return np.array(self.values, float)


class Account:
    """The reads that were made under one allowance. It refuses any that would overspend."""

    def __init__(self, allowance: Allowance) -> None:
        self.allowance, self.reads = allowance, list[Read]()

    @property
    def left(self) -> float:
        """The rho that is not spent yet."""
        return self.allowance.rho - sum(read.rho for read in self.reads)

    def ask(self, step: str, about: str, how: noise.NoiseMechanism, rows: int, exact: Any) -> Any:
        """Record a read's cost, and return the `exact` answer with noise. All reads come here."""
        delta = how.delta + sum(read.delta for read in self.reads)
        if how.rho > self.left or delta > self.allowance.delta:
            raise RuntimeError(f"Reading {step} would overspend the privacy budget.")
        cost = how.scale, how.rho, how.delta, how.threshold
        self.reads.append(Read(step, about, how.name, rows, *cost))
        return how.draw(exact)

    def count(self, step: str, about: str, rho: float, rows: int, exact: np.ndarray) -> Counts:
        """Exact counts with Gaussian noise, where one person moves them by `rows` at most."""
        how = noise.gaussian(rho, rows)
        return Counts(self.ask(step, about, how, rows, exact.astype(np.int64).tolist()), how.scale)


class Census:
    """Knows whose the rows are. It can count people, and admit a bounded number of their rows."""

    def __init__(
        self, people: np.ndarray, load: Callable[[np.ndarray], pd.DataFrame], account: Account
    ) -> None:
        """`people` numbers each row's person from 0, and `load` gives the rows that it is told."""
        self._people, self._load, self.account = people, load, account

    def has_at_least(self, n_people: int) -> bool:
        """Whether there are so many people. It is exact, so use it only to refuse a table."""
        return bool(self._people.max(initial=-1) + 1 >= n_people)

    def count(self, step: str, rho: float, most_rows: Sequence[int] = ()) -> Counts:
        """Count, with noise, the people with up to each number of rows, and those with more."""
        cells = np.searchsorted(most_rows, np.bincount(self._people))
        exact = np.bincount(cells, minlength=len(most_rows) + 1)
        return self.account.count(step, "people", rho, 1, exact)

    def admit(self, rows_per_person: int, share: float) -> "Curator":
        """Bound each person's contribution, and return a curator of the rows that are left.

        People are sampled with probability `share`, and at most `rows_per_person` rows of each are
        kept. That cap is every later count's sensitivity.
        """
        random, people = np.random.default_rng(), self._people
        order = random.permutation(len(people))
        turns = np.empty(len(people), np.int64)
        turns[order] = pd.Series(people[order]).groupby(people[order]).cumcount()
        is_taken = random.random(people.max(initial=0) + 1) < share
        is_admitted = is_taken[people] & (turns < rows_per_person)
        return Curator(self._load(is_admitted), rows_per_person, self.account, turns[is_admitted])


class Curator:
    """Holds the admitted rows, and answers questions about them only with noise."""

    def __init__(
        self, rows: Any, rows_per_person: int, account: Account, turns: np.ndarray
    ) -> None:
        """`turns` numbers each person's rows from 0, in random order."""
        self._rows, self.rows_per_person, self.account = rows, rows_per_person, account
        self._turns = turns

    def seeing(self, view: Callable[[Any], Any]) -> "Curator":
        """The same people, with each row turned into what later questions need of it."""
        return Curator(view(self._rows), self.rows_per_person, self.account, self._turns)

    def by_person(self) -> "Curator":
        """The same people, of whom `count` takes one row each."""
        return Curator(self._rows, 1, self.account, self._turns)

    def scale(self, rho: float) -> float:
        """The standard deviation of the noise on a count that costs `rho`."""
        return noise.scale_for(rho, self.rows_per_person)

    def count(
        self,
        step: str,
        about: str,
        rho: float,
        question: Question,
        size: int,
        weigh: Question | None = None,
    ) -> Counts:
        """The rows in each of `size` cells. `weigh` lets each row count from 0 to 1."""
        cells = question(self._rows)
        if self._turns.max(initial=0) >= self.rows_per_person:
            cells = np.where(self._turns < self.rows_per_person, cells, -1)
        if weigh is None:
            exact = _tally(cells, size)
            return self.account.count(step, about, rho, self.rows_per_person, exact)
        steps = (np.nan_to_num(weigh(self._rows)).clip(0, 1) * _WEIGHT_STEPS).round()
        exact, most = _tally(cells, size, steps), self.rows_per_person * _WEIGHT_STEPS
        counts = self.account.count(step, about, rho, most, exact)
        return Counts((counts.array / _WEIGHT_STEPS).tolist(), counts.scale / _WEIGHT_STEPS)

    def common_values(self, name: str, rho: float, delta: float) -> list[Any]:
        """The values that surely many people have. They are sorted, since the rows' order tells."""
        rows = self.rows_per_person
        codes, values = pd.factorize(self._rows[name])
        # Taking a few off every count moves none further, and leaves far fewer to add noise to.
        few = (RARE_BELOW - 1) * rows
        counts = np.bincount(codes + 1)[1:] - few
        exact = dict(zip(values[counts > 0].tolist(), counts[counts > 0].tolist(), strict=True))
        how = noise.thresholded(rho, delta, rows)
        found = self.account.ask("common values", name, how, rows, exact)
        return sorted(found, key=lambda value: (type(value).__name__, value))

    def worst(
        self,
        step: str,
        rho: float,
        k: int,
        questions: Sequence[Question],
        expected: Sequence[np.ndarray],
        handicaps: Sequence[float],
    ) -> list[int]:
        """Pick, with noise, the k questions whose counts are furthest from those expected.

        Each distance is lessened by its handicap. Returns the questions' positions.
        """
        scores = [
            int(
                abs(_tally(ask(self._rows), counts.size) - counts.ravel().round()).sum()
                - round(handicap)
            )
            for ask, counts, handicap in zip(questions, expected, handicaps, strict=True)
        ]
        how = noise.top(k, rho, self.rows_per_person)
        return self.account.ask(step, f"{k} of {len(scores)}", how, self.rows_per_person, scores)


def _tally(cells: np.ndarray, size: int, weights: np.ndarray | None = None) -> np.ndarray:
    places = np.where((cells >= 0) & (cells < size), cells, size).astype(np.int64)
    return np.bincount(places, weights, minlength=size + 1)[:size]
