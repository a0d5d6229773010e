"""Everything that can be refused in seconds, before anything slow starts."""

import secrets
from datetime import UTC, datetime

from fairrelease.core.catalog.publishing import require_unused
from fairrelease.core.catalog.releases import Releases
from fairrelease.core.config import Config
from fairrelease.core.sources.suite_file import read_suite_file


def new_release_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}"


def destination_of(config: Config) -> Releases:
    return Releases(f"{config.destination}/{config.name}")


def preflight(config: Config, release_id: str) -> None:
    """Raise `InputError` if the destination, the suite file or the device cannot be used."""
    require_unused(destination_of(config), release_id)
    if config.expectations:
        read_suite_file(config.expectations)
    if config.device.startswith("cuda"):
        from fairrelease.decaf.devices import choose_device  # imports torch

        choose_device(config.device)
