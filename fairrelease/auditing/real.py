"""The real side of an audit: the `Reference` that tables are judged against, and its questions.

An `ExactReference` holds real rows. A `NoisyReference`, for differential privacy, holds stand-ins,
and can only buy noisy counts of real people. Gates treat both alike. They ask `Question`s, which
either can answer, or they reach for `rows`, and are "not given" where there are none.
"""

import threading
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from fairrelease.auditing.counting import Count
from fairrelease.auditing.downstream import Downstream
from fairrelease.auditing.evaluation import EvaluationSet
from fairrelease.auditing.findings import Finding, GroupRate
from fairrelease.auditing.results import RARE, Audit
from fairrelease.config import Config
from fairrelease.decaf.fairness.attributes import Attribute
from fairrelease.decaf.histories.linked import MAIN, Linked
from fairrelease.decaf.private.curator import Counts
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.decaf.schema.scales import Scale

if TYPE_CHECKING:
    from fairrelease.decaf.private.measurements import Measurements

P = ParamSpec("P")
T = TypeVar("T")

NEEDS_HELD_OUT = "that takes real rows which the tool never saw"

_WIDEST_SHOWN = 0.25  # of a noisy rate's interval, either way
_LESS_NOISE = (
    "Raise `privacy.epsilon`, supply more people, list fewer `definitions`, `keep` fewer columns, "
    "or declare their `values` or `range`, so that there is less noise. The exact report shows "
    "what the noise hides."
)


class NotGivenError(Exception):
    """A figure needs real rows that this audit does not have. The message says which."""


class Memo:
    """Builds each thing once, however many threads ask for it."""

    def __init__(self) -> None:
        self._built: dict[Hashable, Any] = {}
        self._locks = defaultdict[Hashable, threading.Lock](threading.Lock)
        self._lock = threading.Lock()

    def once(
        self, build: Callable[Concatenate[Self, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Return `build(self, ...)`, which is called only the first time for these arguments."""
        key = build, args, *kwargs.items()
        with self._lock:
            lock = self._locks[key]
        with lock:
            if key not in self._built:
                self._built[key] = build(self, *args, **kwargs)
            return self._built[key]


class Question(ABC, Generic[T]):
    """Something to find out about real people, in both ways: exactly, and from noisy counts."""

    @abstractmethod
    def exact(self, real: "ExactReference") -> T:
        """Answer from the real rows."""

    @abstractmethod
    def counts(self, real: "NoisyReference") -> list[Count]:
        """Return the counts of real people that a noisy answer needs."""

    @abstractmethod
    def noisy(self, real: "NoisyReference", counts: Mapping[str, Counts]) -> T:
        """Answer from those counts, which are listed by what each is `about`."""


@dataclass(frozen=True)
class RealHistories:
    """Real people's primitive rows in every table: of a large source, an even sample of people.

    `train` and `concealed` have the same rows, and include all that the generator learnt from.

    Attributes:
        scales: By child table, for the numbers that are really times.
        relations: By child table, those that were found in its rows.
        totals: By table, the columns that are worked out from a row's children.
    """

    train: Linked
    concealed: Linked
    held_out: Linked
    scales: Mapping[str, Mapping[str, Scale]] = field(default_factory=dict)
    relations: Mapping[str, Sequence[str]] = field(default_factory=dict)
    totals: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class ExactRows:
    """The real rows. Only the `concealed` copy of the training rows lacks their rare values.

    Where people have `histories`, the other rows have the features of those as further columns.
    """

    train: RealRows
    concealed: RealRows
    held_out: RealRows | None  # which another tool's table may come without
    before: RealRows | None = None  # the `concealed` rows of the last release
    histories: RealHistories | None = None

    @property
    def strangers(self) -> RealRows:
        """The held-out rows. Without any, the gate that asks is not given."""
        if self.held_out is None:
            raise NotGivenError(NEEDS_HELD_OUT)
        return self.held_out


class Reference(Memo, ABC):
    """What tables are judged against. One serves every dataset of a release.

    All tables here are primitive.

    Attributes:
        train: The rows as the generator saw them.
        evaluation: The people on whom models are tried.
        scales: For the numbers that are really times.
        why_unjudged: Why two groups cannot be judged, if their sizes do not say.
        totals: The columns that are worked out from a row's children.
        key: Tells apart references that could answer differently, for the same training rows.
    """

    key = ""
    why_unjudged: str | None = None
    totals: Sequence[str] = ()

    def __init__(
        self,
        train: RealRows,
        evaluation: EvaluationSet,
        source_rows: int,
        scales: Mapping[str, Scale],
    ) -> None:
        super().__init__()
        self.config: Config = evaluation.config
        self.train, self.evaluation = train, evaluation
        self.source_rows, self.scales = source_rows, scales

    @property
    @abstractmethod
    def rows(self) -> ExactRows:
        """The real rows. Where they may not be read, it raises `NotGivenError`."""

    @abstractmethod
    def ask(self, questions: Sequence[Question]) -> list[Any]:
        """Answer all of one audit's questions, together, since they may share a budget."""

    def qualified(self, audit: Audit) -> Audit:
        """Add to an audit what follows from the way in which its questions were answered."""
        return audit


class ExactReference(Reference):
    """Real rows that may be read exactly."""

    def __init__(
        self,
        config: Config,
        rows: ExactRows,
        source_rows: int,
        scales: Mapping[str, Scale],
        attributes: Sequence[Attribute] = (),
    ) -> None:
        evaluation = EvaluationSet(config, rows.train, rows.held_out, attributes)
        super().__init__(rows.concealed, evaluation, source_rows, scales)
        self._rows = rows
        self.totals = rows.histories.totals.get(MAIN, ()) if rows.histories else ()

    @property
    def rows(self) -> ExactRows:
        return self._rows

    def ask(self, questions: Sequence[Question]) -> list[Any]:
        return [question.exact(self) for question in questions]


class TableReference(ExactReference):
    """One child table's real rows, with its own settings in place of the main table's.

    It serves the gates that compare rows, and none that needs the target.
    """

    def __init__(self, real: Reference, name: str) -> None:
        histories, table = real.rows.histories, real.config.tables[name]
        assert histories
        sides = histories.train, histories.concealed, histories.held_out
        train, concealed, held_out = (side.rows(name) for side in sides)
        scales = histories.scales.get(name, {})
        Reference.__init__(self, concealed, real.evaluation, real.source_rows, scales)
        self._rows = ExactRows(train, concealed, held_out)
        self.relations = histories.relations.get(name, ())
        self.totals = histories.totals.get(name, ())
        settings = {"columns": table.columns, "rules": table.rules, "target": "", "protected": []}
        self.config = real.config.model_copy(update=settings)


class NoisyReference(Reference):
    """Stand-in rows, the `measurements` that they were made from, and a way to buy more counts."""

    why_unjudged = "the second largest has too few people for the noise"

    def __init__(
        self,
        config: Config,
        stand_ins: RealRows,
        measurements: "Measurements",
        buy: Callable[[list[Count], EvaluationSet], Mapping[str, Counts]],
        scales: Mapping[str, Scale],
        key: str = "",
        attributes: Sequence[Attribute] = (),
    ) -> None:
        from fairrelease.decaf.private.stand_ins import lost_shares  # imports torch

        as_many_as_real = RealRows.of(stand_ins.table[: measurements.rows])
        evaluation = EvaluationSet(config, as_many_as_real, None, attributes)
        super().__init__(stand_ins, evaluation, measurements.rows, scales)
        self.measurements, self._buy, self.key = measurements, buy, key
        self.lost_shares = lost_shares(measurements)  # by column, of values too rare to be found
        self.countings = [False, True] if measurements.rows_per_person > 1 else [False]

    @property
    def rows(self) -> ExactRows:
        raise NotGivenError("that takes the real rows, which differential privacy hides")

    def ask(self, questions: Sequence[Question]) -> list[Any]:
        asked = [count for question in questions for count in question.counts(self)]
        counts = self._buy(asked, self.evaluation) if asked else {}
        return [question.noisy(self, counts) for question in questions]

    def qualified(self, audit: Audit) -> Audit:
        """Give groups their sizes in the source, and put noise first among a block's remedies."""
        return audit.replace(
            gates=list(map(self._qualified, audit.gates)),
            ratio=audit.ratio and self._qualified(audit.ratio),
            is_noisy=True,
            judged_rows=self.measurements.rows,
            is_by_person=any(self.countings),
            unjudged_rows=self.measurements.left_out,
        )

    def _qualified(self, finding: Finding) -> Finding:
        finding = finding.replace(groups=list(map(self._in_source, finding.groups)))
        finding = self._with_lost_groups(finding)
        if not finding.blocks:
            return finding
        remedies = [_LESS_NOISE, *finding.remedies]
        if (cap := self.measurements.rows_per_person) > 1:
            remedies.append(
                f"Noise is {cap} times as large as it would be with `privacy.rows_per_person: 1`. "
                "The release would then stand for people, and not for all their rows."
            )
        return finding.replace(remedies=remedies)

    def _in_source(self, group: GroupRate) -> GroupRate:
        """Scale a group of stand-ins to the source, and drop figures that are mostly noise."""
        if not (group.rate and group.rows):
            return group
        rows = group.rows * self.source_rows / len(self.evaluation.rows)
        people = rows * min(self.measurements.people / self.source_rows, 1)
        is_noise = group.rate.half_width > _WIDEST_SHOWN and group.status == "undecided"
        group = group.replace(rows=round(rows), people=round(people))
        return group.replace(rate=None, figure=None) if is_noise else group

    def _with_lost_groups(self, finding: Finding) -> Finding:
        """List as undecided the people whose protected value is too rare to be found."""
        lost = self.lost_shares
        shares = {
            partition.name: max(lost[name] for name in names)
            for partition in self.evaluation.all_partitions
            if partition.name in finding.undecided
            if (names := lost.keys() & partition.grouping.protected)
        }
        if not shares:
            return finding
        found = [
            group.replace(share=round(group.share * (1 - shares.get(group.partition, 0)), 4))
            if group.share
            else group
            for group in finding.groups
        ]
        rare = [
            GroupRate(partition=name, group=RARE, judged=False, status="undecided")
            for name in shares
        ]
        strictly = f"the gates are strict, and some groups of {rare[0].partition} are too small"
        problem = finding.problem or (strictly if self.config.gates.strict else None)
        return finding.replace(groups=found + rare, problem=problem)


def real_learners(real: Reference) -> Downstream:
    """Return the learners that were trained on real rows, or raise `NotGivenError`."""
    return real.once(_train_on_real_rows)


def _train_on_real_rows(real: Reference) -> Downstream:
    return Downstream(real.rows.concealed.population.table, real.evaluation)
