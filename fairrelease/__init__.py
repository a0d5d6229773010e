"""Scheduled, audited releases of fair synthetic tables."""

from pathlib import Path
from typing import TYPE_CHECKING

from fairrelease.core.errors import FairreleaseError, InputError, IntegrityError

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["FairreleaseError", "InputError", "IntegrityError", "read"]


def read(location: str | Path, definition: str, release: str | None = None) -> "pd.DataFrame":
    """One dataset of a release, checked against its manifest.

    Args:
        location: DESTINATION/NAME, such as "s3://lake/fair/adult".
        definition: "ftu", "dp", "cf" or "none", if the release has it.
        release: A release id; by default the latest.

    Raises:
        InputError: There is no such release or definition.
        IntegrityError: A file is missing or does not match its checksum.
    """
    from fairrelease.core.catalog.releases import Releases

    return Releases(location).table(definition, release)
