"""Scheduled, audited releases of fair synthetic tables."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairrelease.decaf.errors import FairreleaseError, InputError
from fairrelease.errors import IntegrityError

if TYPE_CHECKING:
    import pandas as pd

    from fairrelease.pipeline.results import AuditResult, ReleaseResult

__all__ = ["FairreleaseError", "InputError", "IntegrityError", "audit", "read", "release"]


def release(
    config: str | Path | Mapping[str, Any],
    source: "pd.DataFrame | str | Path | None" = None,
    *,
    dry_run: bool = False,
    release_id: str | None = None,
    force: bool = False,
    allow_changes: bool = False,
) -> "ReleaseResult":
    """Make one audited release, as `fairrelease run` does. A block is a result, and no error.

    Args:
        config: A config file, or its keys as a mapping.
        source: The real rows, or their place, instead of the config's source.
        dry_run: Do everything but publish. A release within a week reuses the work.
        release_id: By default, the time and a random suffix.
        force: Publish even if nothing has changed.
        allow_changes: Accept a new schema, far fewer rows, a lost dataset or group, or any churn.

    Raises:
        InputError: The config or the source cannot be used.
    """
    from fairrelease.config import config_from
    from fairrelease.pipeline.local import LocalStages
    from fairrelease.pipeline.run import Run
    from fairrelease.pipeline.sequence import run_release

    run = Run(
        config_from(config, source),
        release_id,
        force=force,
        allow_changes=allow_changes,
        dry_run=dry_run,
        frame=None if isinstance(source, str | os.PathLike) else source,
    )
    result = run_release(run, LocalStages())
    for warning in run.warnings:
        warnings.warn(warning, RuntimeWarning, stacklevel=2)
    return result


def read(
    location: str | Path, definition: str, release: str | None = None, table: str | None = None
) -> "pd.DataFrame":
    """One table of a release, checked against its manifest. It warns if that one is flagged.

    Args:
        location: DESTINATION/NAME, such as "s3://lake/fair/adult".
        definition: Such as "dp", if the release has it.
        release: A release id; by default the latest. Give it when you read several tables, since
            those of two releases do not join.
        table: A name from the config's `tables`; by default the main table.

    Raises:
        InputError: There is no such release, definition or table.
        IntegrityError: A file is missing or does not match its checksum.
    """
    from fairrelease.catalog.releases import Releases
    from fairrelease.decaf.histories.linked import MAIN

    releases = Releases(location)
    rows = releases.table(definition, release, table or MAIN)
    if warning := releases.warning(release):
        warnings.warn(f"{warning}.", stacklevel=2)
    return rows


def audit(
    config: str | Path | Mapping[str, Any],
    table: "pd.DataFrame | str | Path",
    definition: str,
    held_out: "pd.DataFrame | str | Path | None" = None,
    *,
    source: "pd.DataFrame | None" = None,
    report: str | Path | None = None,
) -> "AuditResult":
    """Put a synthetic table from any tool through the gates. A block is a result, and no error.

    Args:
        config: A config file, or its keys as a mapping, which needs no `name` or `destination`.
        definition: What the table is held to: "ftu", "dp", "cf", "opportunity", "odds" or "none".
        held_out: Real rows that the tool never saw. Without them, some figures cannot be given.
        source: The rows that the tool trained on, in place of the config's source.
        report: A file to write the report to.

    Raises:
        InputError: The config or one of the tables cannot be used.
    """
    from fairrelease.pipeline.any_table import audit_any_table

    return audit_any_table(config, table, definition, held_out, source, report)
