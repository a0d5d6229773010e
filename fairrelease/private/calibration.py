"""Calibrate one definition's repair on the real people, by one noisy count.

Repair reaches parity on the stand-in rows, and real people's scores lie a little differently. So
they are counted by group and band of the repaired score, and the stand-ins are weighted to match.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from fairrelease.auditing.counting import Count, People
from fairrelease.auditing.evaluation import EvaluationSet
from fairrelease.decaf.fairness.definitions import DEFINITIONS
from fairrelease.decaf.private.curator import Counts
from fairrelease.decaf.private.stand_ins import towards

_AROUND = [-1.1, -0.55, 0, 0.55, 1.1]  # the base rate's cutoff, in log-odds of the share under it
_HAIR = 1e-4


class RepairCalibration:
    """The count to ask for one definition, and the weights that follow from its answer."""

    def __init__(
        self,
        evaluation: EvaluationSet,
        definition: str,
        score: Callable[[pd.DataFrame], np.ndarray],
    ) -> None:
        """`evaluation` has all the stand-in rows."""
        self._definition, self._score = DEFINITIONS[definition], score
        self._stand_ins, self._partition = (
            People(evaluation.rows, evaluation),
            evaluation.partitions[-1],
        )
        self._groups = evaluation.groups("dp", self._partition).names
        base_rate, *others = evaluation.shares.values()
        under = [*expit(logit(1 - base_rate) + np.array(_AROUND)), *(1 - share for share in others)]
        self._edges = np.unique(np.quantile(score(evaluation.rows), under)) + _HAIR
        self._n_outcomes = 2 if self._definition.outcomes else 1

    @property
    def count(self) -> Count:
        """The real people by group, and by band of the repaired score."""
        size = len(self._groups) * self._n_outcomes * (len(self._edges) + 1)
        is_weighted = self._definition.parity == "explanatory"
        return Count("repair", "bands", size, self._cell, self._weight if is_weighted else None)

    def weights(self, counts: Counts) -> np.ndarray:
        """Return the weight of each stand-in row that makes them match the counts."""
        count, cells = self.count, self._cell(self._stand_ins)
        weights = count.weigh(self._stand_ins) if count.weigh else None
        made = np.bincount(cells, weights, count.size)
        return towards(made * max(counts.array.sum(), 1) / made.sum(), counts)[cells]

    def _weight(self, people: People) -> np.ndarray:
        return people.overlap(self._partition)

    def _cell(self, people: People) -> np.ndarray:
        groups = people.group(self._partition, self._groups)
        kinds = groups * self._n_outcomes + people.truth * (self._n_outcomes - 1)
        bands = self._edges.searchsorted(self._score(people.rows))
        is_counted = (groups >= 0) & (self._n_outcomes == 1 or people.outcomes >= 0)
        return np.where(is_counted, kinds * (len(self._edges) + 1) + bands, -1)
