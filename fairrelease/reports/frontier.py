"""The frontier as a table and as a page."""

from math import ceil, floor

from fairrelease.auditing.frontier import Frontier
from fairrelease.config import Config
from fairrelease.reports.figures import figure, interval
from fairrelease.reports.pages import environment

_STEPS = [0.005, 0.01, 0.02, 0.05, 0.1, 0.2]
_MOST_TICKS = 6


def frontier_rows(frontier: Frontier) -> list[dict[str, str]]:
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
    drawn = [point for point in frontier.points if point.gap]
    return (
        environment(is_markdown=False)
        .get_template("frontier.html")
        .render(
            frontier=frontier,
            config=config,
            rows=frontier_rows(frontier),
            drawn=drawn,
            gaps=_ticks([0, *(point.gap.high for point in drawn if point.gap)]),
            aurocs=_ticks([point.auroc for point in frontier.points]),
        )
    )


def _number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}"


def _ticks(values: list[float]) -> list[float]:
    step = next(own for own in _STEPS if max(values) - min(values) <= own * (_MOST_TICKS - 1))
    first, last = floor(min(values) / step), ceil(max(values) / step)
    return [round(step * number, 3) for number in range(first, max(last, first + 1) + 1)]
