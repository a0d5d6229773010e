"""The privacy gates. They see the real rows as they were before anything was concealed.

Each threshold follows from the sizes of the tables and from the held-out people, so a table that
leaks more is not allowed more.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairrelease.core.audit.results import Gate, breach
from fairrelease.core.config import Config
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.decaf.metrics.inference import Inference, inferences
from fairrelease.decaf.metrics.privacy import (
    MAX_QUERIES,
    Nearness,
    copied_share,
    membership_advantage,
)
from fairrelease.decaf.metrics.singling_out import exposures, unnamed_people
from fairrelease.decaf.rows import RealRows

# On top of what chance explains.
_ALLOWED = {"copies": 0.01, "nearness": 0.01, "membership": 0.05, "inference": 0.03}


@dataclass(frozen=True)
class PrivacyGates:
    """All tables are plain. Past `even_rows`, the training rows over-represent small groups."""

    config: Config
    train: RealRows
    held_out: RealRows
    even_rows: int | None = None

    def of(self, table: pd.DataFrame, changed_columns: Sequence[str]) -> list[Gate]:
        """A copy with a redrawn label is still a copy, so whole rows are compared without those."""
        kept = list(self.train.table.columns.drop(changed_columns))
        train, held_out, rows = self.train.table[kept], self.held_out.table[kept], table[kept]
        nearness = Nearness(train, held_out)
        copies = copied_share(train, rows), copied_share(train, held_out)
        near = nearness.share(rows), nearness.baseline
        return [
            self._share("copies", "equal to", *copies, len(rows)),
            self._share("nearness", "very near", *near, min(len(rows), MAX_QUERIES)),
            self._membership(rows),
            self._singling_out(table, kept),
            self._inference(table),
        ]

    def _share(self, aspect: str, how: str, made: Estimate, real: Estimate, n_rows: int) -> Gate:
        # One person's rows are alike, and so say less than as many strangers' would (Kish, 1965).
        sizes = np.unique(self.held_out.people, return_counts=True)[1]
        alike = real.value * (1 - real.value) * (sizes * (sizes - 1)).sum() / sizes.sum() ** 2
        error = np.sqrt((Estimate.share(real.value, n_rows) - real).error ** 2 + alike)
        return self._gate(
            aspect,
            f"share of rows {how} a training row, less held-out rows' share",
            made - real,
            self._threshold(aspect, error),
            real=real - real,
            details={"share": made.value, "share_held_out": real.value},
        )

    def _membership(self, rows: pd.DataFrame) -> Gate:
        sides = self.train.head(self.even_rows), self.held_out
        members, strangers = (side.one_row_each()[rows.columns] for side in sides)
        advantage = membership_advantage(members, strangers, rows)
        return self._gate(
            "membership",
            "AUROC above 0.5 of telling training rows from held-out ones by the nearest "
            "synthetic row",
            advantage,
            self._threshold("membership", advantage.error),  # which depends on the sizes alone
        )

    def _singling_out(self, table: pd.DataFrame, kept: list[str]) -> Gate:
        config, allowed = self.config, self.config.gates.privacy or 0
        declared = [name for name, column in config.columns.items() if column.type]
        undeclared = table.columns.difference([*declared, *config.protected], sort=False)
        constants = [name for name in config.protected if name not in config.cuts]
        probes = [
            *exposures(self.train, self.held_out, table, kept),
            *unnamed_people(self.train, table, list(undeclared), constants),
        ]
        worst = max(probes, key=lambda own: own.found / (own.most + allowed * own.owned))
        most, margin = worst.most + allowed * worst.owned, np.sqrt(worst.found)
        where = " with ".join(worst.names) if len(worst.names) < 4 else "whole rows"
        return self._gate(
            "singling out",
            f"values that only one real person has, against the most that chance explains: {where}",
            Estimate.normal(worst.found / most, margin / most).at_least(0),
            threshold=1,
            is_worst_of_many=True,
            details={"found": worst.found, "by_chance": round(worst.expected), "most": round(most)},
        )

    def _inference(self, table: pd.DataFrame) -> Gate:
        allowed = self.config.gates.privacy
        allowed = _ALLOWED["inference"] if allowed is None else allowed

        def judged(attack: Inference) -> Gate:
            control = attack.of_held_out
            if_clean = Estimate.share(control.value, attack.n_training) - control
            return self._gate(
                "inference",
                "how much more often a value is guessed for training people than for held-out "
                f"ones, from their other values: {attack.name}",
                attack.of_training - control,
                round(allowed + 4 * if_clean.error, 3),  # more than 3, as there are many
                is_worst_of_many=True,
                details={"guessed": attack.of_training.value, "guessed_held_out": control.value},
            )

        members = self.train.head(self.even_rows)
        attacks = inferences(members, self.held_out, table, first=self.config.protected)
        return max(map(judged, attacks), key=_share_of_threshold)

    def _threshold(self, aspect: str, error: float) -> float:
        chosen = self.config.gates.privacy
        return round(_ALLOWED[aspect] + 3 * float(error), 3) if chosen is None else chosen

    def _gate(
        self,
        aspect: str,
        measure: str,
        figure: Estimate,
        threshold: float,
        *,
        is_worst_of_many: bool = False,
        real: Estimate | None = None,
        details: dict[str, float] | None = None,
    ) -> Gate:
        # The worst of many figures is high by chance, and its bound would count that twice.
        strict = self.config.gates.strict and not is_worst_of_many
        return Gate(
            gate="privacy",
            aspect=aspect,
            figure=figure,
            threshold=threshold,
            problem=breach("privacy", figure, threshold, measure, strict=strict),
            measure=measure,
            real=real,
            details=details or {},
        )


def _share_of_threshold(gate: Gate) -> float:
    return gate.figure.value / gate.threshold if gate.figure else 0
