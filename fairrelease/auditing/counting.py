"""The noisy counts that an audit asks for, and how a real row is seen when they are taken."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairrelease.auditing.downstream import Decider, Downstream
from fairrelease.auditing.evaluation import EvaluationSet, Partition
from fairrelease.auditing.limits import COUNT_WEIGHTS
from fairrelease.decaf.metrics.gaps import Cutoff
from fairrelease.decaf.private.curator import Counts, Curator, Read
from fairrelease.decaf.schema.roles import is_favourable
from fairrelease.decaf.schema.scales import primitive_table
from fairrelease.records import Record

# A score's last bit can depend on its row's place, and so on who else is in the table.
HAIR = 1e-5
_HEAVIEST = 0.98  # the quantile of the stand-ins' weights above which they are cut off

Swap = tuple[Partition, str]  # a group, as whose members people are tried


class People:
    """Real rows, of which each method tells something row by row. Only a `Curator` holds one."""

    def __init__(self, rows: pd.DataFrame, stand_ins: EvaluationSet) -> None:
        self.rows, self._stand_ins, config = primitive_table(rows), stand_ins, stand_ins.config
        target = self.rows[config.target]
        self.truth = is_favourable(target, config.favourable)
        self.outcomes = np.where(target.notna(), self.truth, -1)  # 1, 0, or -1 without a target
        self._tie_breaks = np.random.default_rng().random(len(rows))
        self._scores: dict[tuple, dict[str, np.ndarray]] = {}
        self._groups: dict[Partition, pd.Series] = {}

    def group(self, partition: Partition, names: pd.Index) -> np.ndarray:
        """Return the place of each row's group among the names, or -1."""
        if partition not in self._groups:
            self._groups[partition] = partition.grouping.groups(self.rows)
        return names.get_indexer(self._groups[partition])

    def overlap(self, partition: Partition) -> np.ndarray:
        """Return each row's weight for comparing like people, from 0 to 1."""
        overlap = self._stand_ins.overlap(partition)
        usual = pd.Series(overlap(self._stand_ins.rows, partition.labels)).groupby(partition.labels)
        heaviest = usual.quantile(_HEAVIEST)[overlap.groups].to_numpy()
        groups = self.group(partition, overlap.groups)
        weights = overlap.by_group(self.rows)[groups, np.arange(len(groups))]
        return (weights / heaviest[groups]).clip(max=1)

    def scores(self, downstream: Downstream, swap: Swap | None = None) -> dict[str, np.ndarray]:
        """Return each learner's scores of the people, as they are or as members of one group."""
        if (key := (id(downstream), swap)) not in self._scores:
            # Without a seed, since a row's donor must not depend on its place among the others.
            rows = self._stand_ins.as_members(*swap, self.rows, seed=None) if swap else self.rows
            self._scores[key] = downstream.score(rows)
        return self._scores[key]

    def is_favoured(
        self, downstream: Downstream, decider: Decider, swap: Swap | None = None
    ) -> np.ndarray:
        """Return whom a decider favours. Ties are broken at random, since counts are whole."""
        exact = decider.cutoff
        cutoff = Cutoff(exact.low * (1 - HAIR), exact.high * (1 + HAIR), exact.tied_share)
        return self._tie_breaks < cutoff(self.scores(downstream, swap)[decider.learner])


@dataclass(frozen=True)
class Count:
    """One histogram of real people. `cell` must give each row its cell from that row alone."""

    kind: str  # one of `COUNT_WEIGHTS`
    about: str  # unlike that of any other count of the audit
    size: int
    cell: Callable[[People], np.ndarray]
    weigh: Callable[[People], np.ndarray] | None = None
    shared_by: int = 1  # counts, which together have their kind's weight
    by_person: bool = False  # of one row of each, and so with that much less noise

    @property
    def weight(self) -> float:
        """Its claim on the audit's budget, beside the other counts'."""
        return COUNT_WEIGHTS[self.kind] / self.shared_by


class Answers(Record):
    """Noisy counts by what each is about, as the ledger stores them."""

    format_version: int = 1
    counts: dict[str, Counts]
    reads: list[Read]


def take_counts(asked: Sequence[Count], curator: Curator, stand_ins: EvaluationSet) -> Answers:
    """Spend all that is left of the curator's allowance on these counts."""
    curator = curator.seeing(lambda rows: People(rows, stand_ins))
    unit = curator.account.left / sum(count.weight for count in asked) * (1 - 1e-6)
    counts = {
        ask.about: (curator.by_person() if ask.by_person else curator).count(
            f"audit: {ask.kind}", ask.about, unit * ask.weight, ask.cell, ask.size, ask.weigh
        )
        for ask in asked
    }
    return Answers(counts=counts, reads=curator.account.reads)
