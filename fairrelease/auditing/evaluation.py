"""The real people on whom models are tried.

A model will judge everyone, so gaps are measured on every row, with or without a target, both held
out and trained on. Usefulness needs a target, and is judged on the held-out rows alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairrelease.auditing.findings import WHO
from fairrelease.auditing.results import RARE
from fairrelease.config import Config
from fairrelease.decaf.fairness.attributes import Attribute, Grouping, columns_of, groupings
from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.decaf.histories.features import usual_inputs
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.decaf.metrics.gaps import Cutoff, Groups
from fairrelease.decaf.schema.columns import as_text, is_feature
from fairrelease.decaf.schema.roles import boundary_of, is_favourable
from fairrelease.decaf.schema.rows import RealRows

if TYPE_CHECKING:
    from fairrelease.decaf.metrics.overlap import Overlap

_SPREADS = 3  # so that even a long tail stays within what a probability can tell apart


@dataclass(frozen=True, eq=False)
class Partition:
    """The evaluation set, divided by one grouping.

    Attributes:
        labels: Each row's group, if it is in one.
        outcome: If given, only those who really have it are compared.
    """

    grouping: Grouping
    labels: pd.Series
    outcome: bool | None = None

    @property
    def name(self) -> str:
        """What findings call it. They list a pool beside the groups that it is made of."""
        among = "" if self.outcome is None else f" ({WHO[self.outcome]})"
        return self.grouping.name + among

    @cached_property
    def n_groups(self) -> int:
        """How many groups have a member."""
        return self.labels.nunique()

    @property
    def is_pooled(self) -> bool:
        """Whether its small groups are one pool."""
        return self.grouping.apart is not None

    @property
    def is_intersection(self) -> bool:
        """Whether it divides people by several attributes at once."""
        return len(self.grouping.attributes) > 1

    def __str__(self) -> str:
        return f"{self.name}, with small groups pooled" if self.is_pooled else self.name


class EvaluationSet:
    """Everyone on the training side and then on the held-out one, with their rare values.

    Attributes:
        people: Each row's person.
        truth: Who really has the favourable outcome. A row without a target has not.
        partitions: One for each attribute and, last, for their intersection.
    """

    def __init__(
        self,
        config: Config,
        train: RealRows,
        held_out: RealRows | None = None,
        attributes: Sequence[Attribute] = (),
    ) -> None:
        """Without `attributes`, they are found in the training rows."""
        self.config, self._groups = config, dict[tuple, Groups]()
        self._overlaps: dict[Partition, Overlap] = {}
        own = [name for name in train.table if not is_feature(name)]
        self.attributes = attributes or config.attributes(train.with_table(train.table[own]))
        self._train = train.everyone
        joined = RealRows.joined([self._train, held_out.everyone] if held_out else [self._train])
        self.is_held_out = np.arange(len(joined.table)) >= len(self._train.table)
        self._real = replace(joined, people=pd.factorize(2 * joined.people + self.is_held_out)[0])
        self.rows, self.people, self.weights = joined.table, self._real.people, joined.row_weights
        self.has_target = self.rows[config.target].notna().to_numpy()
        self.truth = is_favourable(self.rows[config.target], config.favourable)
        self.boundary = boundary_of(self.rows[config.target], config.favourable)
        self._shown = pd.DataFrame({name: self._named(name) for name in config.protected})
        self.partitions = list(map(self._partition, groupings(self.attributes)))

    @property
    def protected_columns(self) -> list[str]:
        """Every column that spells a protected attribute."""
        return columns_of(self.attributes)

    @cached_property
    def typical(self) -> np.ndarray:
        """The positions of all rows, each as often as its weight says."""
        return self._real.by_weight(np.arange(len(self.rows)))

    @cached_property
    def trained(self) -> np.ndarray:
        """The same of the training rows that have a target."""
        return self._real.by_weight(np.flatnonzero(self.has_target & ~self.is_held_out))

    @cached_property
    def held_out(self) -> np.ndarray:
        """The same of the held-out rows that have a target."""
        return self._real.by_weight(np.flatnonzero(self.has_target & self.is_held_out))

    @property
    def labelled(self) -> np.ndarray:
        """The same of all rows that have a target."""
        return np.append(self.trained, self.held_out)

    @property
    def tested(self) -> np.ndarray:
        """Those that say how right a model is: the held-out ones or, without any, all."""
        return self.held_out if len(self.held_out) else self.trained

    @cached_property
    def base_rate(self) -> float:
        """The share of favourable outcomes, among those that are known."""
        return float(np.average(self.truth, weights=self.weights * self.has_target))

    @property
    def shares(self) -> dict[str, float]:
        """The shares of people that the gated cutoffs favour, by name."""
        asked = {f"favouring the top {100 * r:g}%": r for r in self.config.selection_rates}
        return {"at the base rate": float(np.average(self.truth, weights=self.weights)), **asked}

    def cutoff_for(self, scores: np.ndarray, share: float) -> Cutoff:
        """Return the cutoff that favours a share of everyone, given their scores."""
        return Cutoff.at_rate(scores[self.typical], share)

    def cross_validated_auroc(self) -> Estimate:
        """Estimate how well the rows predict their target, by models that never saw them."""
        from fairrelease.decaf.metrics.learners import cross_validated_auroc  # slow to import

        rows = self.labelled
        inputs = self.rows[usual_inputs(self.rows, self.config.target)].iloc[rows]
        return cross_validated_auroc(inputs, self.truth[rows], self.people[rows])

    def leads(self, table: pd.DataFrame) -> np.ndarray:
        """Return how far each amount is on the favourable side, on a common scale."""
        assert self.boundary
        (start, sign), target = self.boundary, self.config.target
        amounts = table[target].to_numpy(float)
        return sign * (amounts - start) / _SPREADS / self.rows[target].astype(float).std()

    def partitions_for(self, gap: str) -> list[Partition]:
        """Return the partitions, plain and pooled, of everyone or of each outcome's holders."""
        outcomes: Sequence[bool | None] = GAPS[gap].outcomes or [None]
        return [partition for outcome in outcomes for partition in self._by_outcome[outcome]]

    @property
    def all_partitions(self) -> list[Partition]:
        """The partitions of everyone, and of those who have each outcome."""
        return [partition for partitions in self._by_outcome.values() for partition in partitions]

    @cached_property
    def countings(self) -> list[bool]:
        """The values of `by_person` that give different figures."""
        return [False] if self._real.person_weights is None else [False, True]

    def groups(
        self, gap: str, partition: Partition, *, held_out: bool = False, by_person: bool = False
    ) -> Groups:
        """Return a partition's groups, with the weights that a gap gives to rows."""
        is_weighted = GAPS[gap].parity == "explanatory" and partition.n_groups > 1
        if (key := (str(partition), is_weighted, held_out, by_person)) not in self._groups:
            weights = self._real.person_weights if by_person else self.weights
            assert weights is not None
            if is_weighted:
                weights = weights * self.overlap(partition)(self.rows, partition.labels)
            rows = self.is_held_out if held_out else slice(None)
            self._groups[key] = Groups(partition.labels[rows], self.people[rows], weights[rows])
        return self._groups[key]

    def source_rates(self, partition: Partition, caps: np.ndarray | float = 1) -> dict[str, float]:
        """Return each group's share of favourable outcomes, with rows weighted down by `caps`."""
        labels = partition.labels.where(self.has_target)
        groups = Groups(labels, weights=self.weights * caps)
        return dict(zip(groups.names, groups.means(self.truth).tolist(), strict=True))

    def as_members(
        self, partition: Partition, group: str, rows: pd.DataFrame, seed: int | None = 0
    ) -> pd.DataFrame:
        """Give each of these people the protected values of a random member of one group.

        Every column that spells the attribute comes from that one member, so a title fits its sex,
        and those over 40 have all the ages that such people have.
        """
        members = np.flatnonzero(partition.labels == group)
        shares = self.weights[members] / self.weights[members].sum()
        donors = np.random.default_rng(seed).choice(members, len(rows), p=shares)
        columns, swapped = columns_of(partition.grouping.attributes), rows.copy(deep=False)
        swapped[columns] = self.rows[columns].iloc[donors].set_axis(rows.index)
        return swapped

    def overlap(self, partition: Partition) -> "Overlap":
        """Return the weights that give a partition's groups one mix of explanatory values."""
        from fairrelease.decaf.metrics.overlap import Overlap  # scikit-learn is slow to import

        if partition not in self._overlaps:
            given = self.rows[self.config.explanatory]
            self._overlaps[partition] = Overlap(given, partition.labels, self._real.weights)
        return self._overlaps[partition]

    @cached_property
    def _by_outcome(self) -> dict[bool | None, list[Partition]]:
        everyone = []
        for partition in self.partitions:
            groups = self.groups("dp", partition)
            pooled = partition.grouping.pooled(pd.Series(groups.least_size, groups.names))
            everyone += [partition, self._partition(pooled)] if pooled else [partition]
        found: dict[bool | None, list[Partition]] = {None: everyone}
        for outcome in WHO:
            has_it = self.has_target & (self.truth == outcome)
            found[outcome] = [
                Partition(each.grouping, each.labels.where(has_it), outcome) for each in everyone
            ]
        return found

    def _partition(self, grouping: Grouping) -> Partition:
        return Partition(grouping, grouping.groups(self._shown))

    def _named(self, name: str) -> pd.Series:
        """Return a protected column with one label for all the values too rare to be named."""
        values, train = self.rows[name], self._train
        if name in self.config.cuts:
            return values
        is_common = train.support([name]) >= self.config.rare_below
        common = as_text(values[: len(is_common)][is_common]).unique()
        return as_text(values).where(as_text(values).isin(common) | values.isna(), RARE)
