"""What every stage of one run works with, and what can be refused before anything slow starts."""

import secrets
from datetime import UTC, datetime
from functools import cached_property
from importlib.util import find_spec

import pandas as pd

from fairrelease.catalog.publication import require_unused
from fairrelease.catalog.releases import Releases
from fairrelease.config import Config
from fairrelease.config.loader import read_suite_file
from fairrelease.decaf.errors import InputError
from fairrelease.private.ledger import Ledger
from fairrelease.storage.workspace import Workspace


class Run:
    """One attempt at a release. Making one touches nothing."""

    def __init__(
        self,
        config: Config,
        release_id: str | None = None,
        *,
        force: bool = False,
        allow_changes: bool = False,
        dry_run: bool = False,
        frame: pd.DataFrame | None = None,
        trainer: str | None = None,
        workspace: Workspace | None = None,
        reuse: bool = True,
    ) -> None:
        self.force, self.allow_changes, self.trainer = force, allow_changes, trainer
        self.dry_run, self.reuse = dry_run, reuse
        self.frame = frame  # read in place of the config's source
        # With a trainer, the configured device is the trainer's, and the rest needs none.
        self.training_device = config.device
        self.config = config.model_copy(update={"device": "cpu"}) if trainer else config
        self.today = datetime.now(UTC).date()
        self.attempt_id = _new_id()  # one release id may be given to many tries
        self.release_id = self.attempt_id if release_id is None else release_id
        self.workspace = workspace or Workspace.of(config)
        self.warnings: list[str] = []  # of what follows its result, for a caller without a log
        self.requests: dict[str, str] = {}  # by definition, in place of its sampler's `request`

    @cached_property
    def releases(self) -> Releases:
        """The dataset's releases at its destination."""
        return Releases(self.config.dataset, accept_unsafe=self.config.accept_unsafe_store)

    @property
    def releases_in_turn(self) -> Releases:
        """The same, for writing: each write stops a run that has lost its turn."""
        return self.releases.guarded(self.workspace.require_turn)

    @cached_property
    def ledger(self) -> Ledger:
        """What the dataset has spent of its privacy budget."""
        assert self.config.privacy
        return Ledger(self.workspace, self.config.privacy, self.today)


def _new_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}"


def preflight(run: Run) -> None:
    """Raise `InputError` if a store, the id, the suite file or the device cannot be used."""
    config, releases = run.config, run.releases
    releases.store.check()
    run.workspace.store.check()
    # The very command that made a release may be given again, to end Unchanged.
    made = releases.exists(run.release_id) and releases.manifest(run.release_id)
    if not made or made.config != config.public():
        require_unused(releases, run.release_id)
    if config.expectations:
        read_suite_file(config.expectations)
    if config.dask and not find_spec("prefect_dask"):
        raise InputError("`dask` needs an extra; run `pip install 'fairrelease[dask]'`.")
    if config.iceberg and not find_spec("pyiceberg"):
        raise InputError("`iceberg` needs an extra; run `pip install 'fairrelease[iceberg]'`.")
    if config.privacy and not find_spec("opendp"):
        raise InputError("`privacy` needs an extra; run `pip install 'fairrelease[privacy]'`.")
    if config.device.startswith("cuda"):
        from fairrelease.decaf.devices import choose_device  # imports torch

        choose_device(config.device)
