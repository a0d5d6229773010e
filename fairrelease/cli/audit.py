"""`fairrelease audit`: put any tool's table through the gates."""

from pathlib import Path

from fairrelease.cli.display import say, show_gates, show_json, show_next_steps
from fairrelease.errors import BlockedError
from fairrelease.pipeline.any_table import audit_any_table


def audit_file(
    config: Path,
    table: str,
    definition: str,
    held_out: str | None,
    report: Path | None,
    *,
    as_json: bool,
) -> None:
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
