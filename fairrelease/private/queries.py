"""The counts that an audit asks for, and how a real row is seen when they are taken."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairrelease.auditing.downstream import Decider, Downstream
from fairrelease.auditing.judges import Judges, Partition
from fairrelease.decaf.metrics.gaps import Cutoff
from fairrelease.decaf.private.curator import Counts, Curator, Read
from fairrelease.decaf.schema.roles import is_favourable, partitions
from fairrelease.decaf.schema.scales import primitive_table
from fairrelease.private.plan import WEIGHTS
from fairrelease.records import Record

# A score's last bit can depend on its row's place, and so on who else is in the table.
_HAIR = 1e-5
_HEAVIEST = 0.98  # the quantile of the stand-ins' weights above which they are cut off


class People:
    """Real rows, of which each method tells something row by row. Only a `Curator` holds one."""

    def __init__(self, rows: pd.DataFrame, judges: Judges) -> None:
        self.rows, self._judges, config = primitive_table(rows), judges, judges.config
        self.truth = is_favourable(self.rows[config.target], config.favourable)
        self._groups = partitions(self.rows, config.protected, config.cuts)
        self._lots = np.random.default_rng().random(len(rows))  # which settle ties
        self._scores: dict[tuple, dict[str, np.ndarray]] = {}

    def group(self, partition: Partition, names: pd.Index) -> np.ndarray:
        """Each row's place among the names, or -1."""
        return names.get_indexer(self._groups[" & ".join(partition.columns)])

    def overlap(self, partition: Partition) -> np.ndarray:
        """Each row's weight for comparing like people, from 0 to 1."""
        overlap, judges = self._judges.overlaps[partition.name], self._judges
        usual = pd.Series(overlap(judges.rows, partition.labels)).groupby(partition.labels)
        heaviest = usual.quantile(_HEAVIEST)[overlap.groups].to_numpy()
        groups = self.group(partition, overlap.groups)
        weights = overlap.by_group(self.rows)[groups, np.arange(len(groups))]
        return (weights / heaviest[groups]).clip(max=1)

    def scores(
        self, downstream: Downstream, swap: tuple[Partition, str] | None = None
    ) -> dict[str, np.ndarray]:
        if (key := (id(downstream), swap and (swap[0].name, swap[1]))) not in self._scores:
            rows = self._judges.as_members(*swap, self.rows) if swap else self.rows
            self._scores[key] = downstream.score(rows)
        return self._scores[key]

    def is_favoured(
        self, downstream: Downstream, decider: Decider, swap: tuple[Partition, str] | None = None
    ) -> np.ndarray:
        own = decider.cutoff
        cutoff = Cutoff(own.low * (1 - _HAIR), own.high * (1 + _HAIR), own.tied_share)
        return self._lots < cutoff(self.scores(downstream, swap)[decider.learner])


@dataclass(frozen=True)
class Query:
    kind: str  # one of `WEIGHTS`
    about: str  # which no other query of the audit is
    size: int
    cell: Callable[[People], np.ndarray]
    weigh: Callable[[People], np.ndarray] | None = None
    shared_by: int = 1  # queries, which together have their kind's weight

    @property
    def weight(self) -> float:
        return WEIGHTS[self.kind] / self.shared_by


class Answers(Record):
    format_version: int = 1
    counts: dict[str, Counts]
    reads: list[Read]


def answer(queries: Sequence[Query], curator: Curator) -> Answers:
    """`curator` sees `People`."""
    unit = curator.account.left / sum(own.weight for own in queries) * (1 - 1e-6)
    counts = {
        own.about: curator.count(
            f"audit: {own.kind}", own.about, unit * own.weight, own.cell, own.size, own.weigh
        )
        for own in queries
    }
    return Answers(counts=counts, reads=curator.account.reads)
