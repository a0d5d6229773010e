"""Everything that can be refused in seconds, before anything slow starts."""

from importlib.util import find_spec

from fairrelease.core.catalog.publishing import require_unused
from fairrelease.core.errors import InputError
from fairrelease.core.run import Run
from fairrelease.core.sources.suite_file import read_suite_file


def preflight(run: Run) -> None:
    """Raise `InputError` if a store, the id, the suite file or the device cannot be used."""
    config, releases = run.config, run.releases
    releases.store.check()
    run.workspace.store.check()
    # The very command that made a release may be given again, to end Unchanged.
    if not releases.exists(run.release_id) or (
        releases.manifest(run.release_id).config != config.public()
    ):
        require_unused(releases, run.release_id)
    if config.expectations:
        read_suite_file(config.expectations)
    if config.dask and not find_spec("prefect_dask"):
        raise InputError("`dask` needs an extra; run `pip install 'fairrelease[dask]'`.")
    if config.device.startswith("cuda"):
        from fairrelease.decaf.devices import choose_device  # imports torch

        choose_device(config.device)
