"""The table of gates, and figures as text, alike in the terminal, Prefect and the report."""

from fairrelease.auditing.findings import GapFinding
from fairrelease.catalog.manifest import Manifest
from fairrelease.decaf.metrics.estimate import Estimate

_OF_REAL_ROWS = "model of real rows"


def gate_rows(manifest: Manifest) -> list[dict[str, str]]:
    """Return a row for each finding of each dataset, beside the figure of a model of real rows."""
    rows = []
    for definition, dataset in manifest.datasets.items():
        utility = dataset.audit.utility
        for finding in dataset.audit.findings:
            if utility is finding:
                aurocs = f"{utility.yardstick:.3f}", f"{max(utility.aurocs.values()):.3f}"
                rows.append(_row(definition, "AUROC", *aurocs, "", "", ""))
            real = (
                figure(finding.real)
                if isinstance(finding, GapFinding) and not finding.aspect
                else ""
            )
            judged = interval(finding.figure), finding.shown_threshold, finding.shown_verdict
            rows.append(_row(definition, finding.title, real, finding.shown_figure, *judged))
            if isinstance(finding, GapFinding):
                for title, value in _beside(finding).items():
                    rows.append(_row(definition, title, "", f"{value:.3f}", "", "", ""))
    if manifest.privacy:  # no model of the real rows may be shown
        rows = [{title: row[title] for title in row if title != _OF_REAL_ROWS} for row in rows]
    return rows


def _beside(gap: GapFinding) -> dict[str, float]:
    """Return the figures that get a row of their own under a gap's."""
    found = {
        f"{gap.title}, protected left out": gap.blind_gap,
        "adverse ratio": gap.adverse_ratio,
    }
    return {title: value for title, value in found.items() if value is not None}


def _row(*cells: str) -> dict[str, str]:
    titles = "dataset", "gate", _OF_REAL_ROWS, "this table", "95% interval", "threshold"
    return dict(zip([*titles, "verdict"], cells, strict=True))


def rate(estimate: Estimate | None) -> str:
    """Format a rate and its interval as percentages."""
    if not estimate:
        return "too few people"
    return f"{estimate.value:.0%} ({100 * estimate.low:z.0f} to {100 * estimate.high:.0f})"


def figure(estimate: Estimate | None) -> str:
    """Format a figure without its interval."""
    return f"{estimate.value:z.3f}" if estimate else "n/a"


def interval(estimate: Estimate | None) -> str:
    """Format a figure's interval."""
    return f"{estimate.low:z.3f} to {estimate.high:z.3f}" if estimate else ""
