"""What every stage of one run works with."""

import secrets
from datetime import UTC, datetime
from functools import cached_property

from fairrelease.core.catalog.releases import Releases
from fairrelease.core.config import Config
from fairrelease.core.workspace import Workspace


class Run:
    """One attempt at a release. Making one touches nothing."""

    def __init__(
        self,
        config: Config,
        release_id: str | None = None,
        *,
        force: bool = False,
        allow_changes: bool = False,
        trainer: str | None = None,
        workspace: Workspace | None = None,
    ) -> None:
        self.force, self.allow_changes, self.trainer = force, allow_changes, trainer
        # With a trainer, the configured device is the trainer's, and the rest needs none.
        self.training_device = config.device
        self.config = config.model_copy(update={"device": "cpu"}) if trainer else config
        self.release_id = _new_release_id() if release_id is None else release_id
        self.workspace = workspace or Workspace.of(config)

    @cached_property
    def releases(self) -> Releases:
        return Releases(self.config.dataset, accept_unsafe=self.config.accept_unsafe_store)


def _new_release_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}"
