"""Calibrate one definition's repair on the real people, by one noisy count.

Repair reaches parity on the stand-in rows, and real people's scores lie a little differently. So
they are counted by group and band of the repaired score, and the stand-ins are weighted to match.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from fairrelease.auditing.judges import Judges
from fairrelease.decaf.fairness.definitions import DEFINITIONS
from fairrelease.decaf.private.curator import Counts
from fairrelease.decaf.private.stand_ins import towards
from fairrelease.private.queries import People, Query

_AROUND = [-1.1, -0.55, 0, 0.55, 1.1]  # the base rate's cutoff, in log-odds of the share under it
_HAIR = 1e-4


class RepairCalibration:
    def __init__(
        self, judges: Judges, definition: str, score: Callable[[pd.DataFrame], np.ndarray]
    ) -> None:
        """The `judges` are all the stand-in rows."""
        self._definition, self._score = DEFINITIONS[definition], score
        self._stand_ins, self._partition = People(judges.rows, judges), judges.partitions[-1]
        self._groups = judges.groups("dp", self._partition).names
        base_rate, *others = judges.shares.values()
        under = [*expit(logit(1 - base_rate) + np.array(_AROUND)), *(1 - own for own in others)]
        self._edges = np.unique(np.quantile(score(judges.rows), under)) + _HAIR
        self._n_outcomes = 2 if self._definition.outcomes else 1

    @property
    def query(self) -> Query:
        size = len(self._groups) * self._n_outcomes * (len(self._edges) + 1)
        is_weighted = self._definition.parity == "explanatory"
        return Query("repair", "bands", size, self._cell, self._weight if is_weighted else None)

    def weights(self, counts: Counts) -> np.ndarray:
        """For each stand-in row."""
        query, cells = self.query, self._cell(self._stand_ins)
        weights = query.weigh(self._stand_ins) if query.weigh else None
        made = np.bincount(cells, weights, query.size)
        return towards(made * max(counts.array.sum(), 1) / made.sum(), counts)[cells]

    def _weight(self, people: People) -> np.ndarray:
        return people.overlap(self._partition)

    def _cell(self, people: People) -> np.ndarray:
        groups = people.group(self._partition, self._groups)
        kinds = groups * self._n_outcomes + people.truth * (self._n_outcomes - 1)
        bands = self._edges.searchsorted(self._score(people.rows))
        return np.where(groups >= 0, kinds * (len(self._edges) + 1) + bands, -1)
