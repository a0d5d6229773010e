"""Train the downstream learners on a table, and record how they treat held-out real people."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier

from fairrelease.core.audit.results import RARE
from fairrelease.core.config import Config
from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.decaf.metrics.learners import LEARNERS, Features
from fairrelease.decaf.metrics.overlap import Overlap
from fairrelease.decaf.metrics.utility import auroc
from fairrelease.decaf.seeds import derive_seed
from fairrelease.decaf.table.columns import as_text
from fairrelease.decaf.table.combinations import find_equivalents, with_equivalents
from fairrelease.decaf.table.roles import is_favourable, partitions
from fairrelease.decaf.table.rows import RealRows

_MAX_TRAINING_ROWS = 200_000


@dataclass(frozen=True)
class Partition:
    """One way of dividing the held-out people: by a protected column, or by all of them."""

    name: str
    columns: list[str]
    groups: pd.Series  # each held-out row's group
    absent: list[str]  # groups that only the training rows have
    people: np.ndarray | None = None  # whose each held-out row is, where people have several

    @property
    def n_people(self) -> pd.Series:
        people = self.groups.index if self.people is None else self.people
        return pd.Series(people, self.groups.index).groupby(self.groups).nunique()


class HeldOut:
    """The held-out real rows, with their outcomes and groups."""

    def __init__(self, config: Config, train: pd.DataFrame, real: RealRows) -> None:
        held_out, people = real.table, real.people
        self.rows = held_out.reset_index(drop=True)
        self.truth = is_favourable(held_out[config.target], config.favourable)
        self._explanatory = self.rows[config.explanatory]
        self._equivalents = find_equivalents(RealRows.of(train))
        shown = held_out[config.protected].apply(
            lambda values: values if values.name in config.cuts else _named(values, train)
        )
        known, found = (partitions(t, config.protected, config.cuts) for t in (train, shown))
        columns = [*([name] for name in config.protected), config.protected]
        self.partitions = [
            Partition(name, named, groups, sorted(set(known[name]) - set(groups)), people)
            for (name, groups), named in zip(found.items(), columns, strict=False)
        ]

    def weights(self, definition: str, partition: Partition) -> np.ndarray | None:
        """Each row's weight in its group's rate, where a definition's rates are weighted."""
        is_weighted = GAPS[definition].parity == "explanatory"
        return self._overlap_weights.get(partition.name) if is_weighted else None

    @cached_property
    def _overlap_weights(self) -> dict[str, np.ndarray]:
        """By partition, the weights that give its groups one mix of explanatory values."""
        given, divided = self._explanatory, (p for p in self.partitions if p.groups.nunique() > 1)
        return {p.name: Overlap(given, p.groups)(given, p.groups) for p in divided}

    def all_in(self, partition: Partition, group: str) -> pd.DataFrame:
        """The same people, all given the commonest protected values of one group.

        An equivalent of a protected column, such as a title beside a sex, is swapped with it.
        """
        columns = with_equivalents(partition.columns, self._equivalents)
        members = self.rows.loc[partition.groups == group, columns]
        hashes = pd.util.hash_pandas_object(members, index=False)
        typical = members[hashes == hashes.mode()[0]].iloc[np.zeros(len(self.rows), dtype=int)]
        swapped = self.rows.copy()
        swapped[columns] = typical.set_axis(swapped.index)
        return swapped


def _named(values: pd.Series, train: pd.DataFrame) -> pd.Series:
    """A value that the training rows lack, or had concealed, is too rare to be named."""
    text = as_text(values)
    return text.where(text.isin(as_text(train[values.name])) | values.isna(), RARE)


class Downstream:
    """Boosted trees, an MLP and a linear model, all trained on one table."""

    def __init__(self, config: Config, table: pd.DataFrame, held_out: HeldOut) -> None:
        self.held_out = held_out
        if len(table) > _MAX_TRAINING_ROWS:
            table = table.sample(_MAX_TRAINING_ROWS, random_state=0)
        labels = is_favourable(table[config.target], config.favourable)
        self._features = Features(table.drop(columns=config.target))
        inputs, seed = self._features(table), derive_seed(config.seed, "audit") % 2**32
        learnable = 0 < labels.mean() < 1
        self._models = {
            name: (make(seed) if learnable else DummyClassifier()).fit(inputs, labels)
            for name, make in LEARNERS.items()
        }
        self.scores = self.score(held_out.rows)
        self.aurocs = {name: auroc(held_out.truth, own) for name, own in self.scores.items()}

    def score(self, rows: pd.DataFrame) -> dict[str, np.ndarray]:
        """Each learner's probability of the favourable outcome."""
        inputs = self._features(rows)
        return {name: m.predict_proba(inputs) @ m.classes_ for name, m in self._models.items()}

    @property
    def best_scores(self) -> np.ndarray:
        return self.scores[max(self.aurocs, key=self.aurocs.__getitem__)]
