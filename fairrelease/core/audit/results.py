"""What validation and the audit found, as it is stored in a manifest."""

from fairrelease.core.records import Record
from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.decaf.metrics.estimate import Estimate

MIN_SHOWN_PEOPLE = 10  # a smaller group's count or rate could point at a person
RARE = "(rare values)"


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
    """A group's favourable rate. Under 10 people, neither count nor rate is kept."""

    partition: str
    group: str
    judged: bool
    rows: int | None = None
    rate: Estimate | None = None
    real: Estimate | None = None  # for learners trained on the real rows


class GateResult(Record):
    """One figure against its threshold. Figures that a definition does not gate are kept too."""

    gate: str  # any name, since a later version may have more gates
    aspect: str | None = None  # where a gate has several figures
    gated: bool = True
    figure: Estimate | None  # None when it cannot be judged
    threshold: float
    is_floor: bool = False  # the first manifests leave it out, and there only utility is one
    problem: str | None = None  # why the gate is not met
    measure: str  # which of the gate's measures the figure is
    real: Estimate | None = None
    real_passes: bool | None = None
    details: dict[str, float] = {}
    groups: list[GroupRate] = []
    curve: dict[int, float] = {}  # the gap, by the percentage of people favoured
    real_curve: dict[int, float] = {}

    @property
    def title(self) -> str:
        return self.gate.upper() if self.gate in GAPS else self.aspect or self.gate

    @property
    def verdict(self) -> str:
        if not self.gated:
            return "not gated"
        return "failed" if self.problem else "passed"


class LeftOut(Record):
    """One gate's gap for a learner that has all columns, and all but one."""

    gate: str
    with_all: float
    without: dict[str, float]


class Audit(Record):
    """The verdict on one definition's files."""

    definition: str
    checks: list[Check] = []
    gates: list[GateResult] = []
    flags: list[str] = []
    left_out: LeftOut | None = None

    def gate(self, kind: str) -> GateResult | None:
        return next((gate for gate in self.gates if gate.gate == kind), None)

    @property
    def problems(self) -> list[str]:
        failed = [gate.problem for gate in self.gates if gate.gated and gate.problem]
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
            return f"{label} {value:.3f} is {side} the threshold {threshold:.3g} ({measure})"
    return None


def failed_checks(checks: list[Check]) -> list[str]:
    """A sentence for each expectation that blocks."""
    return [f"{check.suite}: {check}" for check in checks if check.blocking and not check.passed]
