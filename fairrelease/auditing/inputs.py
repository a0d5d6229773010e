"""All that a gate may look at. Every table here is primitive."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from fairrelease.auditing.downstream import Downstream
from fairrelease.auditing.judges import Judges
from fairrelease.auditing.results import NO_BASELINE, Baseline, GateResult
from fairrelease.config import Config
from fairrelease.decaf.fairness.definitions import DEBIASED, DEFINITIONS
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.decaf.schema.scales import Scale


@dataclass(frozen=True)
class RealData:
    config: Config
    train: RealRows  # as the generator saw them
    held_out: RealRows | None  # which another tool's table may come without
    unconcealed: RealRows  # the training rows with their rare values
    source_rows: int
    scales: Mapping[str, Scale] = field(default_factory=dict)  # which numbers are really times

    @cached_property
    def judges(self) -> Judges:
        return Judges(self.config, self.unconcealed, self.held_out)


@dataclass(frozen=True)
class AuditInputs:
    real: RealData
    definition: str
    table: pd.DataFrame
    changed_columns: list[str]  # by debiasing
    baseline: Baseline = NO_BASELINE
    # Of the best learner on real rows, for the judges.
    real_scores: np.ndarray = field(default_factory=lambda: np.empty(0))
    is_ours: bool = True  # made by this config, whose keys can therefore mend it
    relations: Sequence[str] = ()  # of the real rows, which the table should obey too

    @property
    def gates_ratio(self) -> bool:
        has_parity = bool(DEFINITIONS[self.definition].parity)
        return has_parity and self.real.config.gates.ratio is not None

    @cached_property
    def downstream(self) -> Downstream:
        return Downstream(self.table, self.real.judges)

    @cached_property
    def subsets(self) -> dict[str, Downstream]:
        """The learners that have only one of the config's subsets, by words that say which."""
        config, found = self.real.config, {}
        for columns in config.subsets if self.definition in DEBIASED else []:
            lacking = self.table.columns.difference([*columns, config.target], sort=False)
            words = f"with only {', '.join(columns)}"
            if 0 < len(lacking) < len(columns):
                words = f"without {', '.join(lacking)}"
            found[words] = Downstream(self.table, self.real.judges, columns)
        return found


@dataclass(frozen=True)
class Gate:
    measure: Callable[[AuditInputs], list[GateResult]]
    remedies: Callable[[GateResult, AuditInputs], list[str]]  # what to try when it blocks

    def results(self, inputs: AuditInputs) -> list[GateResult]:
        """Each that blocks has its remedies."""
        return [
            result.replace(remedies=self.remedies(result, inputs)) if result.blocks else result
            for result in self.measure(inputs)
        ]
