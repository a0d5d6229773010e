"""What validation and the audit of one dataset found, as a manifest stores it."""

from typing import Literal, TypeVar

from fairrelease.auditing.findings import (
    OVERALL_RATIO,
    AnyFinding,
    Finding,
    GapFinding,
    UtilityFinding,
)
from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.records import Record

MIN_SHOWN_PEOPLE = 10  # a smaller group's count or rate could point at a person
RARE = "(rare values)"

F = TypeVar("F", bound=Finding)


class Check(Record):
    """Whether one expectation is met, without any cell's value."""

    suite: str
    expectation: str
    column: str | None = None
    passed: bool
    blocking: bool = True
    unexpected_rows: int | None = None
    remedy: str | None = None

    @property
    def blocks(self) -> bool:
        """Whether it stops the release."""
        return self.blocking and not self.passed

    def __str__(self) -> str:
        column = f" for column {self.column!r}" if self.column else ""
        rows = f" ({self.unexpected_rows:,} rows break this)" if self.unexpected_rows else ""
        remedy = f" ({self.remedy})" if self.remedy and self.blocking else ""
        return f"expected {self.expectation}{column}{rows}{remedy}"


def failed_checks(checks: list[Check]) -> list[str]:
    """Return a sentence for each expectation that blocks."""
    return [f"{check.suite}: {check}" for check in checks if check.blocks]


class Subset(Record):
    """The gap of a learner that has only these columns."""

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


class EffectChange(Record):
    """What a number, or one value of a column, counts for in a model, before and after."""

    column: str
    value: str | None
    before: float
    after: float
    is_reversed: bool
    rows: float | None = None  # `before` is as precise as a rate among so many; never published


class Agreement(Record):
    """How well an analysis of a dataset would agree with one of the real rows.

    Attributes:
        columns_pmse, pairs_pmse: The mean standardised pMSE, which is ideally 1.
        overlap: Of the two 95% intervals of a regression's effect, on average over its effects.
        inside: The share of the effects that lie inside the real rows' interval.
        furthest: The column whose effect is furthest off.
        margin: How far blurring may have moved those two shares, 19 times in 20. For a pMSE, it is
            this times the pMSE's square root.
    """

    columns_pmse: float
    pairs_pmse: float
    overlap: float | None = None  # None if no regression can be fitted, or blurring swamps it
    inside: float | None = None
    furthest: str | None = None
    margin: float = 0


class Audit(Record):
    """The verdict on one definition's files."""

    definition: str
    checks: list[Check] = []
    gates: list[AnyFinding] = []
    ratio: GapFinding | None = None  # apart from `gates`, as the manual describes a manifest
    tolerance: float | None = None  # the gap that the owner chose to leave
    is_noisy: bool = False  # every figure is from noisy counts, for differential privacy
    unjudged_rows: float = 0  # the share that a limit on each person's rows left out
    target_kind: Literal["two classes", "several classes", "amount"] = "two classes"
    flags: list[str] = []
    left_out: LeftOut | None = None
    audited_rows: int | None = None  # of the dataset
    judged_rows: int | None = None  # real ones
    unlabelled_rows: int = 0  # those of them that have no target; not known under privacy
    is_by_person: bool = False  # rates were also counted with each person once
    protected_columns: list[str] | None = None  # those that the dataset has, if recorded
    favourable_share: float | None = None  # of the dataset's labels
    source_favourable_share: float | None = None
    errors: list[ErrorRates] = []
    real_errors: list[ErrorRates] = []
    effects: list[EffectChange] = []
    agreement: Agreement | None = None  # of a dataset that is not debiased

    @property
    def findings(self) -> list[Finding]:
        """Every finding, with the ratio after the gaps."""
        n_gaps = sum(gate.gate in GAPS and not gate.aspect for gate in self.gates)
        return [*self.gates[:n_gaps], *filter(None, [self.ratio]), *self.gates[n_gaps:]]

    def of_kind(self, kind: type[F]) -> list[F]:
        """Return the findings of one class."""
        return [finding for finding in self.findings if isinstance(finding, kind)]

    def gate(self, name: str) -> Finding | None:
        """Return the first finding of the gate of this name."""
        return next((finding for finding in self.findings if finding.gate == name), None)

    def gap(self, name: str) -> GapFinding | None:
        """Return the gap of this name, for learners that have every column."""
        return next((gap for gap in self.of_kind(GapFinding) if gap.gate == name), None)

    @property
    def overall_ratio(self) -> GapFinding | None:
        """The impact ratio among everyone, which `ratio` is not for a `cf` dataset."""
        return self.gap(OVERALL_RATIO) if self.ratio and self.ratio.is_conditional else self.ratio

    @property
    def undecided(self) -> set[tuple[str, str]]:
        """By grouping and name, the groups that some gate could not judge, and that none failed."""
        gaps = [gap for gap in self.of_kind(GapFinding) if gap.gated]
        groups = [group for gap in gaps or self.of_kind(GapFinding) for group in gap.groups]
        past = {(group.grouping, group.group) for group in groups if group.status == "past"}
        return {(group.grouping, group.group) for group in groups if not group.judged} - past

    @property
    def utility(self) -> UtilityFinding | None:
        """The finding on utility, if it has AUROCs to show."""
        return next((found for found in self.of_kind(UtilityFinding) if found.aurocs), None)

    @property
    def unlike(self) -> list[Finding]:
        """The figures of fidelity that are past a threshold, but under privacy do not block."""
        return [f for f in self.gates if f.gate == "fidelity" and f.problem and not f.gated]

    @property
    def problems(self) -> list[str]:
        """Why the dataset may not be published; empty if it may."""
        failed = [finding.problem for finding in self.findings if finding.blocks]
        return failed_checks(self.checks) + [f"{self.definition}: {why}" for why in failed]
