"""The commands that make or judge data: `run`, `demo`, `audit` and `frontier`.

The pipeline takes seconds to import, so each command first refuses what bad input it can.
"""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import pandas as pd
from rich.console import Console
from rich.text import Text

from fairrelease.cli.deploy import configure_prefect, require_server, server_url
from fairrelease.cli.display import say, show_gates, show_json, show_next_steps, show_table
from fairrelease.config import load_config
from fairrelease.decaf.errors import FairreleaseError, InputError
from fairrelease.decaf.simulation import lending
from fairrelease.errors import BlockedError, TransientError
from fairrelease.ingest.snapshot import reading_ahead
from fairrelease.pipeline.results import ReleaseResult, Status
from fairrelease.pipeline.run import Run, preflight
from fairrelease.reports.frontier import frontier_rows, render_frontier

_STATUSES: dict[str | None, Status] = {
    "Completed": "published",
    "Unchanged": "unchanged",
    "Still valid": "still valid",
    "Blocked": "blocked",
    "Dry run": "dry run",
}


def run_config(
    path: Path,
    release_id: str | None,
    *,
    as_json: bool,
    force: bool,
    allow_changes: bool,
    dry_run: bool,
) -> None:
    """`run`: make a release, as a flow if Prefect has a server, and print how it ended."""
    config = load_config(path)
    run = Run(config, release_id, force=force, allow_changes=allow_changes, dry_run=dry_run)
    try:
        preflight(run)
    except TransientError as error:
        print(f"{error} The run will try again.", file=sys.stderr)
    with reading_ahead(config):  # so that bad input leaves no failed run or workspace behind
        configure_prefect()
        # Dask's workers run Prefect tasks, for which a temporary server will do.
        result = _as_a_flow(run, path) if server_url() or config.dask else _without_prefect(run)
    if as_json:
        show_json(result.to_dict())
    else:
        _show(result, config.definitions[-1])
    if result.status == "blocked":
        raise BlockedError(result.message)


def _without_prefect(run: Run) -> ReleaseResult:
    from fairrelease.pipeline.local import LocalStages
    from fairrelease.pipeline.sequence import run_release
    from fairrelease.tasks.time_limit import time_limit

    with showing_progress() as progress, time_limit(run.config.timeout_hours):
        return run_release(run, LocalStages(progress))


def _as_a_flow(run: Run, path: Path) -> ReleaseResult:
    require_server()
    from fairrelease.flows.release import release

    state = release(
        str(path.absolute()),
        release_id=run.release_id,
        force=run.force,
        allow_changes=run.allow_changes,
        dry_run=run.dry_run,
        return_state=True,
    )
    if state.name not in _STATUSES:
        cause = state.result(raise_on_failure=False) if state.is_failed() else None
        ending = FairreleaseError(f"The run ended {state.name}: {state.message}")
        raise cause if isinstance(cause, FairreleaseError) else ending
    status = _STATUSES[state.name]
    message = (state.message or "").rpartition("\n")[2]  # after any warning
    release_id = str(state.result()) if status in ("unchanged", "still valid") else run.release_id
    return ReleaseResult.stored(run, status, release_id, message)


def _show(result: ReleaseResult, definition: str) -> None:
    if result.standing_warning:
        say(f"Warning: {result.standing_warning}.")
    if result.status in ("unchanged", "still valid"):
        say(f"{result.status.capitalize()}. {result.message}. To release it again, add --force.")
        return
    show_gates(result.with_notes)
    show_next_steps(result.manifest)
    if result.passed:
        say(result.message)
    say(f"Report: {result.report}")
    if result.exact_warning:
        say(f"Warning: {result.exact_warning}.")
    if result.exact_report:
        say(f"Exact report, which is not private and must not be shared: {result.exact_report}")
    if result.status == "published":
        say(f"Pull it: fairrelease pull {result.dataset} --definition {definition} --out fair.csv")
    elif result.status == "dry run":
        say("To publish it, run again without --dry-run.")


def write_demo(folder: Path) -> Path:
    """Write the table and its config, unless they are there already, and return the config."""
    table, config = folder / "lending.csv", folder / "demo.yaml"
    folder.mkdir(parents=True, exist_ok=True)
    if not table.exists():
        lending(30_000, seed=0).to_csv(table, index=False)
    if not config.exists():
        config.write_bytes(files("fairrelease.deployments").joinpath("demo.yaml").read_bytes())
    say(f"{table} is a simulated table in which women are refused more often than men like them.")
    say(f"Releasing it as {config} says.")
    return config


def audit_file(
    config: Path,
    table: str,
    definition: str,
    held_out: str | None,
    report: Path | None,
    *,
    as_json: bool,
) -> None:
    """`audit`: put any tool's table through the gates, and print how it did."""
    from fairrelease.pipeline.any_table import audit_any_table

    result = audit_any_table(config, table, definition, held_out, None, report)
    if as_json:
        show_json(result.to_dict() | {"report": report and str(report)})
    else:
        show_gates(result.manifest)
        show_next_steps(result.manifest)
        if held_out is None:
            say("For the figures that cannot be given, add --held-out FILE.")
        if report:
            say(f"Report: {report}")
    if not result.passed:
        raise BlockedError("; ".join(result.problems))


def draw_frontier(
    path: Path,
    definition: str | None,
    tolerances: list[float] | None,
    out: Path | None,
    *,
    as_json: bool,
) -> None:
    """`frontier`: write a chart and a CSV of what each `tolerance` would buy."""
    config = load_config(path)
    out = out or Path(f"{config.name}-frontier.html")
    if out.suffix.lower() != ".html" or out.is_dir() or not out.parent.is_dir():
        raise InputError(f"Cannot write the chart to {out}; name an .html file in a folder.")
    table = out.with_suffix(".csv")
    if table.exists() and not table.read_bytes().startswith(b"setting,"):
        raise InputError(f"{table} would be overwritten; choose another name with --out.")
    from fairrelease.pipeline.frontier import trace_frontier
    from fairrelease.pipeline.local import LocalStages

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


class _Lines(logging.Handler):
    def __init__(self, console: Console, stage: Callable[[], str]) -> None:
        super().__init__()
        self._console, self._stage, self._start = console, stage, time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        minutes, seconds = divmod(round(time.monotonic() - self._start), 60)
        line = f"{minutes:2}:{seconds:02} {self._stage()}: {record.getMessage()}"
        style = "dim" if record.levelno < logging.WARNING else "yellow"
        self._console.print(Text(line, style), soft_wrap=True)


@contextmanager
def showing_progress() -> Iterator[Callable[[str], None]]:
    """Print the stages' log on stderr. Yields a function that sets a line of status under it."""
    from fairrelease.pipeline.local import running
    from fairrelease.pipeline.stage import log

    console = Console(stderr=True)
    log.setLevel(logging.INFO)
    log.addHandler(lines := _Lines(console, running.get))
    try:
        with console.status("") as status:
            yield lambda text: status.update(Text(text))
    finally:
        log.removeHandler(lines)
