"""Put one table through every gate, beside what the real data would score."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fairrelease.core.audit.downstream import Downstream, People
from fairrelease.core.audit.fairness import fairness_gates
from fairrelease.core.audit.privacy import PrivacyGates
from fairrelease.core.audit.quality import fidelity_gates, utility_gate
from fairrelease.core.audit.results import GATED, Audit, Gate, own_gate
from fairrelease.core.audit.sensitivity import across_cuts, columns_left_out
from fairrelease.core.config import Config
from fairrelease.decaf.rows import RealRows


@dataclass(frozen=True)
class Auditor:
    """All tables are plain. Past `even_rows`, the training rows over-represent small groups."""

    config: Config
    train: pd.DataFrame
    held_out: pd.DataFrame
    even_rows: int | None = None
    real_train: RealRows | None = None  # before rare values were concealed, if any were
    held_out_people: np.ndarray | None = None  # by default, each row is a person

    def baseline(self) -> tuple[list[Gate], np.ndarray]:
        """The fairness gates for learners trained on real rows, and the best one's scores."""
        real = self._downstream(self.train[: self.even_rows])
        return self._fairness(real), real.best_scores

    def audit(
        self,
        definition: str,
        table: pd.DataFrame,
        changed_columns: list[str],
        real_gates: list[Gate],
        real_scores: np.ndarray,
    ) -> Audit:
        downstream = self._downstream(table[self.train.columns])
        pairs = zip(self._fairness(downstream), real_gates, strict=True)
        gates = [_beside(g, real).replace(gated=g.gate in GATED[definition]) for g, real in pairs]
        own = next(gate for gate in gates if gate.gate == own_gate(definition))
        left_out = columns_left_out(self.config, own, self._people, table[self.train.columns])
        gates.append(utility_gate(definition, downstream, real_scores, self.config.gates))

        kept = self.train.columns.drop(changed_columns)
        train = self._privacy.train.with_table(self.train[kept]).head(self.even_rows)
        held_out = self._privacy.held_out.with_table(self.held_out[kept])
        gates += fidelity_gates(train, held_out, table[kept], self.config.gates)
        gates += self._privacy.of(table[self.train.columns], changed_columns)
        flags = [
            f"the {learner} learner predicts one class for everyone at probability 0.5"
            for learner, scores in downstream.scores.items()
            if len(set(scores > 0.5)) == 1
        ]
        return Audit(definition=definition, gates=gates, flags=flags, left_out=left_out)

    @cached_property
    def _people(self) -> People:
        return People(self.config, self.train, self.held_out, self.held_out_people)

    @cached_property
    def _privacy(self) -> PrivacyGates:
        people = (
            np.arange(len(self.held_out)) if self.held_out_people is None else self.held_out_people
        )
        train = self.real_train or RealRows.of(self.train)
        return PrivacyGates(self.config, train, RealRows(self.held_out, people), self.even_rows)

    def _downstream(self, table: pd.DataFrame) -> Downstream:
        return Downstream(self.config, table, self._people)

    def _fairness(self, downstream: Downstream) -> list[Gate]:
        gates = fairness_gates(self.config, downstream)
        return [gate.replace(curve=across_cuts(gate, downstream)) for gate in gates]


def _beside(gate: Gate, real: Gate) -> Gate:
    groups = zip(gate.groups, real.groups, strict=True)
    return gate.replace(
        real=real.figure,
        real_passes=real.problem is None,
        real_curve=real.curve,
        groups=[group.replace(real=before.rate) for group, before in groups],
    )
