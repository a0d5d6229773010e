"""The product's audit, on tables in memory."""

import pandas as pd

from fairrelease.core.audit.auditor import audit_table, baseline
from fairrelease.core.audit.inputs import AuditInputs, RealData
from fairrelease.core.audit.results import Audit
from fairrelease.core.config import Config
from fairrelease.decaf.table.rows import RealRows


class Auditor:
    """For real rows that are each a person's own, and tables whose target was drawn again."""

    def __init__(self, config: Config, train: pd.DataFrame, held_out: pd.DataFrame) -> None:
        self.train = train
        self._real = RealData(config, RealRows.of(train), RealRows.of(held_out), RealRows.of(train))
        self._baseline = baseline(self._real)

    def audit(self, definition: str, table: pd.DataFrame) -> Audit:
        changed = [self._real.config.target]
        return audit_table(AuditInputs(self._real, definition, table, changed, *self._baseline))
