"""The choices between usefulness and fairness that one model offers, as a table and a page."""

from datetime import datetime
from math import ceil, floor

from fairrelease.auditing.findings import FOUR_FIFTHS, GAP_LABELS, GAP_MEANINGS
from fairrelease.config import Config, Gates
from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.locations import without_secrets
from fairrelease.records import Record
from fairrelease.reports.figures import figure, interval
from fairrelease.reports.pages import environment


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
        """The words for this point."""
        if not GAPS[self.definition].compares_rates:
            return f"{self.definition} alone"
        return "no tolerance set" if self.tolerance is None else f"tolerance: {self.tolerance:g}"

    @property
    def is_under_four_fifths(self) -> bool:
        """Whether its impact ratio is."""
        return self.impact_ratio is not None and self.impact_ratio < FOUR_FIFTHS


class RealRows(Record):
    """The least fair model of the real rows. It has no AUROC, being tried on its own rows."""

    gap: Estimate | None
    impact_ratio: float | None


class Frontier(Record):
    """The datasets that one model could release, from the fairest to the most useful."""

    format_version: int = 1
    name: str
    definition: str
    points: list[Point]
    real: RealRows
    created_at: datetime
    source_rows: int
    source_fingerprint: str


_STEPS = [0.005, 0.01, 0.02, 0.05, 0.1, 0.2]
_MOST_TICKS = 6


def frontier_rows(frontier: Frontier) -> list[dict[str, str]]:
    """Return a row of text for each point."""
    return [
        {
            "setting": point.setting,
            "AUROC": f"{point.auroc:.3f}",
            "gap": figure(point.gap),
            "95% interval": interval(point.gap),
            "gap at the worst cutoff": _number(point.gap_at_any_cutoff),
            "impact ratio": _number(point.impact_ratio),
        }
        for point in frontier.points
    ]


def render_frontier(frontier: Frontier, config: Config) -> str:
    """Return the page that has the chart and the table."""
    drawn = [point for point in frontier.points if point.gap]
    gaps = [point.gap.high for point in drawn if point.gap]
    gaps += [frontier.real.gap.value] if frontier.real.gap else []
    dials = [name for name in config.definitions if name in GAPS and GAPS[name].compares_rates]
    others = [name for name in dials if name != frontier.definition]
    return (
        environment(is_markdown=False)
        .get_template("frontier.html")
        .render(
            frontier=frontier,
            config=config,
            gap_label=GAP_LABELS[frontier.definition],
            meanings=GAP_MEANINGS,
            rows=frontier_rows(frontier),
            drawn=drawn,
            others=others,
            source=without_secrets(config.source.uri),
            gates=[_gates(config, point.tolerance) for point in frontier.points],
            gaps=_ticks([0, *gaps]),
            aurocs=_ticks([point.auroc for point in frontier.points]),
        )
    )


def _gates(config: Config, tolerance: float | None) -> Gates:
    """Return the thresholds that a config would have, with this tolerance in place of its own."""
    chosen = Gates.model_validate(config.gates.model_dump(exclude_unset=True))
    return chosen if tolerance is None else chosen.allowing(tolerance)


def _number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}"


def _ticks(values: list[float]) -> list[float]:
    step = next(step for step in _STEPS if max(values) - min(values) <= step * (_MOST_TICKS - 1))
    first, last = floor(min(values) / step), ceil(max(values) / step)
    return [round(step * number, 3) for number in range(first, max(last, first + 1) + 1)]
