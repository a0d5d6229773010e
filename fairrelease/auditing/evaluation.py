"""The real people on whom models are tried.

Training rows and held-out ones both judge a gap, which needs many people. Usefulness is judged on
the held-out rows alone.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairrelease.auditing.results import RARE
from fairrelease.config import Config
from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.decaf.metrics.gaps import Groups
from fairrelease.decaf.schema.columns import as_text
from fairrelease.decaf.schema.roles import boundary_of, is_favourable, partitions
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.decaf.schema.schema import find_equivalents, with_equivalents

if TYPE_CHECKING:
    from fairrelease.decaf.metrics.overlap import Overlap

_SPREADS = 3  # so that even a long tail stays within what a probability can tell apart
WHO = {True: "with the favourable outcome", False: "without the favourable outcome"}


@dataclass(frozen=True)
class Partition:
    """One way of dividing people: by a protected column, or by all of them."""

    name: str
    columns: list[str]
    labels: pd.Series  # each row's group, if it is in one
    outcome: bool | None = None  # if only those who really have it are compared

    def among(self, truth: np.ndarray, outcome: bool) -> "Partition":
        """Divide in the same way only the people who have one outcome."""
        labels = self.labels.where(truth == outcome)
        return Partition(f"{self.name} ({WHO[outcome]})", self.columns, labels, outcome)


class EvaluationSet:
    """Training rows and then held-out ones, with their people, outcomes and groups.

    Both still have their rare values. Where they have weights, rows repeat by those.
    """

    def __init__(self, config: Config, train: RealRows, held_out: RealRows | None = None) -> None:
        self.config, self._train, self._groups = config, train.even, dict[tuple, Groups]()
        given = [train.even, held_out] if held_out else [train.even]
        sides = [side.population for side in given]
        self.n_real_rows = sum(len(side.table) for side in given)
        self.rows = pd.concat([side.table for side in sides], ignore_index=True)
        self.is_held_out = np.arange(len(self.rows)) >= len(sides[0].table)
        people = np.concatenate([side.people for side in sides])
        self.people = pd.factorize(2 * people + self.is_held_out)[0]
        self.truth = is_favourable(self.rows[config.target], config.favourable)
        self.boundary = boundary_of(self.rows[config.target], config.favourable)
        shown = pd.DataFrame({name: self._named(name) for name in config.protected})
        found = partitions(shown, config.protected, config.cuts)
        columns = [*([name] for name in config.protected), config.protected]
        self.partitions = [
            Partition(name, named, labels)
            for (name, labels), named in zip(found.items(), columns, strict=False)
        ]

    @property
    def labelled(self) -> np.ndarray:
        """The rows whose labels are used: the held-out ones or, without any, all."""
        return self.is_held_out if self.is_held_out.any() else ~self.is_held_out

    @property
    def shares(self) -> dict[str, float]:
        """The shares of people that the gated cutoffs favour, by name."""
        asked = {f"favouring the top {100 * r:g}%": r for r in self.config.selection_rates}
        return {"at the base rate": float(self.truth.mean()), **asked}

    def leads(self, table: pd.DataFrame) -> np.ndarray:
        """Return how far each amount is on the favourable side, on a common scale."""
        assert self.boundary
        (start, sign), target = self.boundary, self.config.target
        amounts = table[target].to_numpy(float)
        return sign * (amounts - start) / _SPREADS / self.rows[target].astype(float).std()

    def partitions_for(self, gap: str) -> list[Partition]:
        """Return the partitions of everyone or, for a gap in error rates, of each outcome."""
        outcomes = GAPS[gap].outcomes
        return [p for outcome in outcomes for p in self._by_outcome[outcome]] or self.partitions

    @property
    def all_partitions(self) -> list[Partition]:
        """The partitions of everyone, and of those who have each outcome."""
        return [*self.partitions, *self._by_outcome[True], *self._by_outcome[False]]

    def groups(self, gap: str, partition: Partition, *, held_out: bool = False) -> Groups:
        """Return a partition's groups, with the weights that a gap gives to rows, if any."""
        is_weighted = GAPS[gap].parity == "explanatory" and partition.labels.nunique() > 1
        if (key := (partition.name, is_weighted, held_out)) not in self._groups:
            rows = self.is_held_out if held_out else np.ones(len(self.rows), bool)
            weights = self._overlap_weights[partition.name][rows] if is_weighted else None
            self._groups[key] = Groups(partition.labels[rows], self.people[rows], weights)
        return self._groups[key]

    def as_members(self, partition: Partition, group: str, rows: pd.DataFrame) -> pd.DataFrame:
        """Give the people in these rows the commonest protected values of one group.

        An equivalent of a protected column, such as a title beside a sex, is swapped with it.
        """
        columns = self.with_equivalents(partition.columns)
        members = self.rows.loc[partition.labels == group, columns]
        hashes = pd.util.hash_pandas_object(members, index=False)
        typical = members[hashes == hashes.mode()[0]].iloc[np.zeros(len(rows), dtype=int)]
        swapped = rows.copy()
        swapped[columns] = typical.set_axis(swapped.index)
        return swapped

    def with_equivalents(self, names: list[str]) -> list[str]:
        """Add to these columns those that match one of them one to one."""
        return with_equivalents(names, self._equivalents)

    @cached_property
    def _by_outcome(self) -> dict[bool, list[Partition]]:
        return {
            outcome: [partition.among(self.truth, outcome) for partition in self.partitions]
            for outcome in WHO
        }

    @cached_property
    def _equivalents(self) -> list[list[str]]:
        return find_equivalents(RealRows.of(self._train.table))

    @cached_property
    def _overlap_weights(self) -> dict[str, np.ndarray]:
        divided = (p for p in self.partitions if p.name in self.overlaps)
        return {p.name: self.overlaps[p.name](self.rows, p.labels) for p in divided}

    @cached_property
    def overlaps(self) -> dict[str, "Overlap"]:
        """By partition, the weights that give its groups one mix of explanatory values."""
        from fairrelease.decaf.metrics.overlap import Overlap  # scikit-learn is slow to import

        given = self.rows[self.config.explanatory]
        divided = (p for p in self.partitions if p.labels.nunique() > 1)
        return {p.name: Overlap(given, p.labels) for p in divided}

    def _named(self, name: str) -> pd.Series:
        """Return a protected column with one label for all the values too rare to be named."""
        values, train = self.rows[name], self._train
        if name in self.config.cuts:
            return values
        is_common = train.support([name]) >= self.config.rare_below
        common = as_text(train.table[name][is_common]).unique()
        return as_text(values).where(as_text(values).isin(common) | values.isna(), RARE)
