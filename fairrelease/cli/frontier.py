"""`fairrelease frontier`: what each `tolerance` would buy."""

from pathlib import Path

import pandas as pd

from fairrelease.cli.display import say, show_json, show_table
from fairrelease.cli.progress import showing_progress
from fairrelease.config import load_config
from fairrelease.decaf.errors import InputError
from fairrelease.pipeline.frontier import trace_frontier
from fairrelease.pipeline.local import LocalStages
from fairrelease.reports.frontier import frontier_rows, render_frontier


def draw_frontier(
    path: Path,
    definition: str | None,
    tolerances: list[float] | None,
    out: Path | None,
    *,
    as_json: bool,
) -> None:
    config = load_config(path)
    out = out or Path(f"{config.name}-frontier.html")
    if out.suffix.lower() != ".html" or out.is_dir() or not out.parent.is_dir():
        raise InputError(f"Cannot write the chart to {out}; name an .html file in a folder.")
    table = out.with_suffix(".csv")
    if table.exists() and not table.read_bytes().startswith(b"setting,"):
        raise InputError(f"{table} would be overwritten; choose another name with --out.")
    with showing_progress() as progress:
        frontier = trace_frontier(config, definition, tolerances, LocalStages(progress))
    rows = frontier_rows(frontier)
    out.write_text(render_frontier(frontier, config), encoding="utf-8")
    pd.DataFrame(rows).to_csv(table, index=False)
    if as_json:
        show_json(
            {"status": "drawn", "problems": [], "chart": str(out), "table": str(table)}
            | frontier.model_dump(mode="json")
        )
        return
    show_table(rows)
    for point in frontier.points:
        if point.failures:
            say(f"With {point.setting}: {' '.join(point.failures)}")
    say("These figures are of the training rows, so the audit's will be a little worse.")
    say(f"Chart: {out}\nTable: {table}")
