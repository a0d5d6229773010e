"""What validation and the audit found, as it is stored in a manifest."""

from typing import Literal, Self

from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.records import Record

MIN_SHOWN_PEOPLE = 10  # a smaller group's count or rate could point at a person
RARE = "(rare values)"
NEEDS_HELD_OUT = "it needs real rows that the tool never saw"

Status = Literal["within", "past", "undecided"]


class Check(Record):
    """One Great Expectations result, without any cell's value."""

    suite: str
    expectation: str
    column: str | None = None
    passed: bool
    blocking: bool = True
    unexpected_rows: int | None = None
    remedy: str | None = None

    def __str__(self) -> str:
        column = f" for column {self.column!r}" if self.column else ""
        rows = f" ({self.unexpected_rows:,} rows break this)" if self.unexpected_rows else ""
        remedy = f" ({self.remedy})" if self.remedy and self.blocking else ""
        return f"expected {self.expectation}{column}{rows}{remedy}"


class GroupRate(Record):
    """How one group fares. Under 10 people, no count or figure is kept."""

    partition: str
    group: str
    judged: bool
    status: Status | None = None  # the first manifests have only `judged`
    rows: int | None = None
    people: int | None = None
    share: float | None = None  # of all people
    source_rate: float | None = None  # how many really have the favourable outcome
    rate: Estimate | None = None  # how many are favoured by a learner trained on the dataset
    real: Estimate | None = None  # the same for one trained on the real rows
    figure: Estimate | None = None  # the gate's, between this group and the one furthest from it


class Pair(Record):
    """The two groups between which a gate's figure lies, and how often each is favoured."""

    partition: str
    high: str
    low: str
    high_rate: float
    low_rate: float
    is_swapped: bool = False  # the rates are of the same people, as members of each group

    def __str__(self) -> str:
        high, low = f"{self.high_rate:.1%}", f"{self.low_rate:.1%}"
        if self.is_swapped:
            high += " of the same people as"
            return f"a model favours {high} {self.high!r}, and {low} as {self.low!r}"
        return f"a model favours {high} of {self.high!r}, and {low} of {self.low!r}"


class PairPicture(Record):
    """Two columns side by side: the share of rows in each cell, by row label and column label."""

    names: tuple[str, str]
    labels: tuple[list[str], list[str]]
    real: list[list[float | None]]  # None for a cell that has too few people to show
    made: list[list[float]]


class GateResult(Record):
    """One figure against its threshold. Figures that a definition does not gate are kept too."""

    gate: str  # any name, since a later version may have more gates
    aspect: str | None = None  # where a gate has several figures
    columns: list[str] = []  # the subset that its learners had, or the one whose direction it is
    gated: bool = True
    figure: Estimate | None  # None when it cannot be judged
    threshold: float
    is_floor: bool = False  # the first manifests leave it out, and there only utility is one
    problem: str | None = None  # why the gate is not met
    remedies: list[str] = []
    is_given: bool = True  # or else `measure` says what it would take
    measure: str  # which of the gate's measures the figure is
    real: Estimate | None = None  # for learners trained on the real rows, or for held-out rows
    real_passes: bool | None = None
    details: dict[str, float] = {}
    pair: Pair | None = None
    groups: list[GroupRate] = []
    undecided: dict[str, float] = {}  # by partition, the share of people in undecided groups
    curve: dict[int, float] = {}  # the gap, by the percentage of people favoured
    real_curve: dict[int, float] = {}
    pictures: list[PairPicture] = []

    @property
    def title(self) -> str:
        own = GAPS[self.gate].title if self.gate in GAPS else self.gate
        return f"{own} {self.aspect}" if self.is_of_subset else self.aspect or own

    @property
    def name(self) -> str:
        """As it is called in a sentence."""
        if self.gate not in (*GAPS, "ratio"):
            return self.title
        own = f"{GAPS[self.gate].title} gap" if self.gate in GAPS else "impact ratio"
        return f"{own} {self.aspect}" if self.aspect else own

    @property
    def is_of_subset(self) -> bool:
        return bool(self.columns) and self.gate != "monotone"

    @property
    def blocks(self) -> bool:
        return self.gated and self.problem is not None

    def is_past(self, value: float) -> bool:
        is_floor = self.is_floor or self.gate == "utility"
        return not (value >= self.threshold if is_floor else value <= self.threshold)

    @property
    def is_sure(self) -> bool:
        """Whether its whole interval is on one side of the threshold."""
        return bool(self.figure and self.is_past(self.figure.low) == self.is_past(self.figure.high))

    @property
    def verdict(self) -> str:
        """An undecided gate blocks too: it is not past its threshold, but too little is known."""
        if not self.is_given:
            return "not given"
        if not self.gated:
            return "not gated"
        if not self.problem:
            return "passed"
        return "failed" if self.figure and self.is_past(self.figure.value) else "undecided"

    def not_given(self, reason: str) -> Self:
        return self.replace(figure=None, gated=False, problem=None, is_given=False, measure=reason)


class Subset(Record):
    columns: list[str]
    gap: float


class LeftOut(Record):
    """One gate's gap for a learner that has all columns, all but one, or only the best few."""

    gate: str
    with_all: float
    without: dict[str, float]
    best: list[Subset] = []
    forest: float | None = None  # for a random forest that has all columns


class ErrorRates(Record):
    """How often a group's people are favoured, by the outcome that they have in the source."""

    partition: str
    group: str
    true_positive: Estimate | None
    false_positive: Estimate | None


class Effect(Record):
    """By how much a number, or one value of a column, moves the probability of being favoured."""

    column: str
    value: str | None
    size: Estimate
    rows: float  # it is as precise as a rate among so many


class EffectChange(Record):
    column: str
    value: str | None
    before: float
    after: float
    is_reversed: bool
    rows: float | None = None  # as for the effect before, and never published


class Baseline(Record):
    """How learners do when they are trained on the real rows."""

    gaps: list[GateResult]
    ratios: dict[str, GateResult]  # by the gap whose weights they use
    auroc: Estimate
    is_cross_validated: bool
    squared_errors: list[float] = []  # of the best regressor, by block of held-out people
    errors: list[ErrorRates]
    effects: list[Effect]


NO_BASELINE = Baseline(
    gaps=[], ratios={}, auroc=Estimate(0.5, 0, 1), is_cross_validated=False, errors=[], effects=[]
)


class Audit(Record):
    """The verdict on one definition's files."""

    definition: str
    checks: list[Check] = []
    gates: list[GateResult] = []
    ratio: GateResult | None = None  # apart, since the first readers refuse a gate of a new name
    tolerance: float | None = None  # the gap that the owner chose to leave
    is_noisy: bool = False  # every figure is from noisy counts, for differential privacy
    unjudged_rows: float = 0  # the share that a limit on each person's rows left out
    target_kind: Literal["two classes", "several classes", "amount"] = "two classes"
    flags: list[str] = []
    left_out: LeftOut | None = None
    audited_rows: int | None = None  # of the dataset
    judged_rows: int | None = None  # real ones
    favourable_share: float | None = None  # of the dataset's labels
    source_favourable_share: float | None = None
    errors: list[ErrorRates] = []
    real_errors: list[ErrorRates] = []
    effects: list[EffectChange] = []

    @property
    def results(self) -> list[GateResult]:
        """Every gate, with the ratio after the gaps."""
        n_gaps = sum(own.gate in GAPS and not own.columns for own in self.gates)
        return [*self.gates[:n_gaps], *filter(None, [self.ratio]), *self.gates[n_gaps:]]

    def gate(self, kind: str) -> GateResult | None:
        return next((gate for gate in self.results if gate.gate == kind), None)

    @property
    def problems(self) -> list[str]:
        failed = [gate.problem for gate in self.results if gate.blocks]
        return failed_checks(self.checks) + [f"{self.definition}: {p}" for p in failed]


def breach(
    name: str,
    figure: Estimate,
    threshold: float,
    measure: str,
    *,
    strict: bool,
    floor: bool = False,
) -> str | None:
    """A sentence if the figure, or under `strict` its bound, is on the wrong side of the threshold.

    The threshold is a ceiling, unless it is a `floor`. A figure that is not a number fails.
    """
    bound, side = (figure.low, "under") if floor else (figure.high, "over")
    for value, label in [(figure.value, name), (bound, f"the 95% bound of {name}")][: 1 + strict]:
        if not (value >= threshold if floor else value <= threshold):
            shown = beside_threshold(value, threshold)
            return f"{label} {shown} is {side} the threshold {threshold:.3g} ({measure})"
    return None


def beside_threshold(value: float, threshold: float) -> str:
    """Three decimals, or as many as it takes to tell the two apart."""
    decimals = next((n for n in range(3, 7) if round(value, n) != threshold), 3)
    return f"{value:z.{decimals}f}"


def failed_checks(checks: list[Check]) -> list[str]:
    """A sentence for each expectation that blocks."""
    return [f"{check.suite}: {check}" for check in checks if check.blocking and not check.passed]
