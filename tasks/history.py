"""Hold a run to the releases before it."""

from fairrelease.core.catalog.manifest import Manifest
from fairrelease.core.handover import Split
from fairrelease.core.past import Past
from fairrelease.core.recording import add_checks
from fairrelease.core.run import Run
from fairrelease.tasks.stage import stage


@stage("confirm")
def confirm(run: Run, past: Past, twin: Manifest) -> str:
    return past.confirm(run, twin)


@stage("compare-groups")
def compare_groups(run: Run, manifest: Manifest, past: Past, split: Split) -> Manifest:
    """After the split, since a group that is concealed there is lost too."""
    return add_checks(manifest, past.group_checks(run, run.workspace.get_table(split.train)))
