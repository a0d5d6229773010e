"""Train the downstream learners on a table, and record how they treat held-out real people."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier

from fairrelease.core.audit.results import RARE
from fairrelease.core.config import Config
from fairrelease.decaf.combinations import find_twins, with_twins
from fairrelease.decaf.encoding import as_text
from fairrelease.decaf.learners import LEARNERS, Features
from fairrelease.decaf.metrics.overlap import Overlap
from fairrelease.decaf.metrics.utility import auroc
from fairrelease.decaf.roles import is_favourable, partitions
from fairrelease.decaf.rows import RealRows
from fairrelease.decaf.seeds import derive_seed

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


class People:
    """The held-out real rows, with their outcomes and groups."""

    def __init__(
        self,
        config: Config,
        train: pd.DataFrame,
        held_out: pd.DataFrame,
        people: np.ndarray | None = None,
    ) -> None:
        self.rows = held_out.reset_index(drop=True)
        self.truth = is_favourable(held_out[config.target], config.favourable)
        self._explanatory = self.rows[config.explanatory]
        self._twins = find_twins(RealRows.of(train))
        shown = held_out[config.protected].apply(
            lambda values: values if values.name in config.cuts else _named(values, train)
        )
        known, found = (partitions(t, config.protected, config.cuts) for t in (train, shown))
        columns = [*([name] for name in config.protected), config.protected]
        self.partitions = [
            Partition(name, named, groups, sorted(set(known[name]) - set(groups)), people)
            for (name, groups), named in zip(found.items(), columns, strict=False)
        ]

    @cached_property
    def overlap_weights(self) -> dict[str, np.ndarray]:
        """By partition, the weights that give its groups one mix of explanatory values."""
        return {
            p.name: Overlap(self._explanatory, p.groups)(self._explanatory, p.groups)
            for p in self.partitions
            if p.groups.nunique() > 1
        }

    def all_in(self, partition: Partition, group: str) -> pd.DataFrame:
        """The same people, all given the commonest protected values of one group.

        A twin of a protected column, such as a title beside a sex, is swapped with it.
        """
        columns = with_twins(partition.columns, self._twins)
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

    def __init__(self, config: Config, table: pd.DataFrame, people: People) -> None:
        self.people = people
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
        self.scores = self.score(people.rows)
        self.aurocs = {name: auroc(people.truth, scores) for name, scores in self.scores.items()}

    def score(self, rows: pd.DataFrame) -> dict[str, np.ndarray]:
        """Each learner's chance of the favourable outcome."""
        inputs = self._features(rows)
        return {name: m.predict_proba(inputs) @ m.classes_ for name, m in self._models.items()}

    @property
    def best_scores(self) -> np.ndarray:
        return self.scores[max(self.aurocs, key=self.aurocs.__getitem__)]
