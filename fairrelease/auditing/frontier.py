"""The choices between usefulness and fairness that one model offers."""

from fairrelease.auditing.downstream import Downstream
from fairrelease.auditing.gates.fairness import measure_gap, measure_ratio
from fairrelease.decaf.fairness.definitions import GAPS, Reached
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.records import Record


class Point(Record):
    """One dataset that could be released. Gaps are the least fair learner's; AUROC, the best's."""

    definition: str
    tolerance: float | None
    auroc: float
    gap: Estimate | None  # None where no two groups can be judged
    gap_at_any_cutoff: float | None
    impact_ratio: float | None
    failures: list[str]

    @property
    def setting(self) -> str:
        if not GAPS[self.definition].compares_rates:
            return f"{self.definition} alone"
        return "no tolerance set" if self.tolerance is None else f"tolerance: {self.tolerance:g}"


class Frontier(Record):
    format_version: int = 1
    name: str
    definition: str
    points: list[Point]


def point_of(
    definition: str, tolerance: float | None, gap: str, learners: list[Downstream], reached: Reached
) -> Point:
    """The first `learners` have all columns, and the others a subset each."""
    found = max(
        (measure_gap(gap, own) for own in learners),
        key=lambda own: own.figure.value if own.figure else 0,
    )
    ratios = (measure_ratio(GAPS[gap].parity_gate, own).figure for own in learners)
    ratio = min(filter(None, ratios), default=None)
    figures = [group.figure for group in found.groups if group.figure]
    return Point(
        definition=definition,
        tolerance=tolerance,
        auroc=max(learners[0].aurocs.values()),
        gap=found.figure or min(figures, key=lambda own: own.half_width, default=None),
        gap_at_any_cutoff=max(found.curve.values(), default=None),
        impact_ratio=ratio and ratio.value,
        failures=reached.failures,
    )
