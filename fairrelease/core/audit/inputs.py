"""All that a gate may look at. Every table here is primitive."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fairrelease.core.audit.downstream import Downstream, HeldOut
from fairrelease.core.audit.results import GateResult
from fairrelease.core.config import Config
from fairrelease.decaf.table.rows import RealRows


@dataclass(frozen=True)
class RealData:
    config: Config
    train: RealRows  # as the generator saw them
    held_out: RealRows
    unconcealed: RealRows  # the training rows with their rare values

    @cached_property
    def judges(self) -> HeldOut:
        return HeldOut(self.config, self.train.table, self.held_out)


@dataclass(frozen=True)
class AuditInputs:
    real: RealData
    definition: str
    table: pd.DataFrame
    changed_columns: list[str]  # by debiasing
    real_gaps: list[GateResult]  # of learners trained on the real rows
    real_scores: np.ndarray  # of the best of them, on the held-out rows

    @cached_property
    def downstream(self) -> Downstream:
        return Downstream(self.real.config, self.table, self.real.judges)


@dataclass(frozen=True)
class Gate:
    names: tuple[str, ...]  # that its results have
    measure: Callable[[AuditInputs], list[GateResult]]
    advice: Callable[[GateResult], str]  # what to try when it blocks
    is_about_debiasing: bool = False
