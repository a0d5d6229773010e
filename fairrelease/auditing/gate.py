"""What a gate is, and all that it may look at."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from fairrelease.auditing.downstream import Downstream
from fairrelease.auditing.findings import Finding
from fairrelease.auditing.real import Memo, Question, Reference
from fairrelease.decaf.fairness.definitions import DEBIASED, DEFINITIONS
from fairrelease.decaf.histories.features import earlier
from fairrelease.decaf.histories.linked import Linked
from fairrelease.decaf.metrics.estimate import effective_people
from fairrelease.decaf.schema.columns import is_feature
from fairrelease.decaf.schema.rows import RealRows

F = TypeVar("F", bound=Finding)

NO_HISTORIES, LAST_OUTCOME = "without histories", "with the last outcome"  # two teams


class Trial(Memo):
    """One primitive table, the definition that it is held to, and the real side.

    Attributes:
        table: The main table and, where people have histories, the features of those.
        own: The main table's own columns.
        kept: Those of them that debiasing left alone.
        people: Each row's made-up person.
        size: How many strangers would tell as much as the rows, were each person's all alike.
        histories: Every table's own columns, for a sample of the people, if they have any.
        relations: Of the real rows, which the table should obey too.
        is_ours: Whether this config made the table, so that its keys can mend it.
        before: The same dataset of the last release, if there is one to compare with.
    """

    def __init__(
        self,
        real: Reference,
        definition: str,
        table: pd.DataFrame,
        changed_columns: Sequence[str] = (),
        relations: Sequence[str] = (),
        *,
        is_ours: bool = True,
        before: pd.DataFrame | None = None,
        people: np.ndarray | None = None,
        histories: Linked | None = None,
    ) -> None:
        super().__init__()
        self.real, self.config, self.table = real, real.config, table
        self.definition = DEFINITIONS[definition]
        self.own: tuple[str, ...] = tuple(name for name in table if not is_feature(name))
        self.kept = tuple(name for name in self.own if name not in changed_columns)
        self.people = np.arange(len(table)) if people is None else people
        self.histories, self.size = histories, effective_people(self.people)
        self.relations, self.is_ours, self.before = relations, is_ours, before

    @property
    def rows_each(self) -> float:
        """How many rows count as one person."""
        return len(self.table) / self.size

    def rows(self, names: Sequence[str]) -> RealRows:
        """Return some of the table's columns, with whose its rows are."""
        return RealRows(self.table[list(names)], self.people)

    @property
    def downstream(self) -> Downstream:
        """The learners that were trained on the table."""
        return self.once(Trial._train)

    @property
    def teams(self) -> list[Downstream]:
        """Those learners and, if the table has protected columns, some that leave them out."""
        return [self.downstream, *filter(None, [self.once(Trial._blind)])]

    @property
    def subsets(self) -> dict[str, Downstream]:
        """The learners that have other columns than the usual ones, by words that say which.

        They are of the config's subsets, of a team that ignores histories, and of one that also
        learns from a person's last outcome.
        """
        found: dict[str, Downstream] = {}
        if self.definition.name not in DEBIASED:
            return found
        target, usual = self.config.target, self.downstream.columns
        if any(map(is_feature, usual)):
            found[NO_HISTORIES] = self.once(Trial._train, *(n for n in usual if n in self.own))
        if earlier(target) in self.table:
            found[LAST_OUTCOME] = self.once(Trial._train, *usual, earlier(target))
        for columns in self.config.subsets:
            lacking = [name for name in self.own if name not in (*columns, target)]
            words = f"with only {', '.join(columns)}"
            if 0 < len(lacking) < len(columns):
                words = f"without {', '.join(lacking)}"
            found[words] = self.once(Trial._train, *columns)
        return found

    def _train(self, *columns: str) -> Downstream:
        return Downstream(self.table, self.real.evaluation, list(columns))

    def _blind(self) -> Downstream | None:
        return self.downstream.blinded()


class Gate(ABC):
    """One test of a table, which can block its release.

    A gate whose `questions` are all that it needs of real people works under differential privacy
    too. One that reads `trial.real.rows` is shown there as not given.

    Attributes:
        name: Of its findings, and of its threshold under `gates`.
        aspect: Tells gates of one name apart.
        meaning: What its figure means, in one plain sentence.
    """

    name: str
    aspect: str | None = None
    meaning: str = ""

    def columns(self, trial: Trial) -> tuple[str, ...]:
        """Return the columns by which it compares whole rows."""
        return trial.kept

    def questions(self, trial: Trial) -> list[Question]:
        """Return what the gate needs to know of real people."""
        return []

    @abstractmethod
    def judge(self, trial: Trial, answers: list[Any]) -> list[Finding]:
        """Return the findings, given an answer to each of its questions."""

    def remedies(self, finding: Finding, trial: Trial) -> list[str]:
        """Say what to try, when one of its findings blocks."""
        return []

    def finding(self, kind: type[F], **fields: Any) -> F:
        """Make a finding that has this gate's name and meaning."""
        about = {"gate": self.name, "aspect": self.aspect, "meaning": self.meaning}
        return kind.model_validate(about | fields)

    def not_given(self, reason: str) -> Finding:
        """Make the finding of a gate that cannot be judged with what the audit has."""
        unknown = {"figure": None, "threshold": 0, "gated": False, "is_given": False}
        return self.finding(Finding, measure=reason, **unknown)


def names_of(gates: Sequence[Gate]) -> list[str]:
    """Return what identifies these gates, for the key of a stored result."""
    return [type(gate).__qualname__ for gate in gates]
