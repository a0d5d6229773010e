"""Audit the release that teams are pulling on tonight's people, whenever it is not replaced."""

from collections.abc import Iterator, Sequence

from fairrelease.auditing.auditor import judge_table
from fairrelease.auditing.findings import Finding
from fairrelease.auditing.gate import Gate
from fairrelease.auditing.results import Audit
from fairrelease.catalog.diff import schema_changes
from fairrelease.catalog.manifest import Manifest
from fairrelease.catalog.state import Event
from fairrelease.config import Affects, detached_config
from fairrelease.decaf.errors import FairreleaseError
from fairrelease.decaf.histories.preparation import Outline
from fairrelease.ingest.snapshot import Snapshot
from fairrelease.pipeline.history import History
from fairrelease.pipeline.real_data import RealData
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.samples import Sample
from fairrelease.pipeline.stage import IMPERSONAL, describe_privately, log, owner_log, stage
from fairrelease.records import Record

# The attacks were judged against the people whom a release was made from, and nobody else's
# arrival changes what it gives away.
UNWATCHED = "privacy", "churn"
_LOSS = 0.05  # of utility, or in detection, that makes a release worth replacing


class Watched(Record):
    """How the standing release does tonight. Each entry names a dataset and a gate, and no figure.

    Attributes:
        failed: The gates that it no longer passes.
        doubtful: Those that cannot be judged tonight, or that it passes by far less than it did.
    """

    failed: list[str] = []
    doubtful: list[str] = []

    @property
    def is_valid(self) -> bool:
        """Whether a new release would be no better."""
        return not (self.failed or self.doubtful)


@stage("watch")
def watch(run: Run, real: RealData, history: History, gates: Sequence[Gate]) -> Watched | None:
    """Judge the standing release by its own settings, and flag it at the destination if it fails.

    Returns None if it cannot be judged. That never changes how the run ends.
    """
    if not (standing := history.previous):
        return None
    try:
        watched = _audit(run, real, standing, [g for g in gates if g.name not in UNWATCHED])
    except TimeoutError:
        raise
    except Exception as error:
        cause = error if isinstance(error, FairreleaseError) else describe_privately(run, error)
        log.warning("Release %s could not be audited again: %s", standing.release_id, cause)
        return None
    if watched and watched.failed:
        reason = f"it no longer passes on today's people: {', '.join(watched.failed)}"
        flag(run, Event(kind="flag", release_id=standing.release_id, reason=reason))
    elif watched and not history.is_outdated:
        log.info("Release %s still passes", standing.release_id, extra=IMPERSONAL)
        unflag(run, standing.release_id)
    return watched


def flag(run: Run, event: Event) -> None:
    """Warn whoever pulls a release."""
    log.warning("Release %s: %s", event.release_id, event.reason)
    if not run.dry_run:
        run.releases_in_turn.events.record(event)


def unflag(run: Run, release_id: str) -> None:
    """Take a release's warning away, if it has one."""
    if not run.dry_run and run.releases.events.flag_of(release_id):
        run.releases_in_turn.events.unflag(release_id)


def published_rows(
    run: Run, snapshot: Snapshot, outline: Outline | None, release_id: str, definition: str
) -> Sample:
    """Read as many of a dataset's first rows as an audit takes."""
    tables = (run.releases.parts(definition, release_id, name) for name in snapshot.by_table)
    parts = (dict(zip(snapshot.by_table, each, strict=True)) for each in zip(*tables, strict=True))
    return Sample.of(run.config, snapshot, outline, parts)


def _audit(run: Run, real: RealData, standing: Manifest, gates: Sequence[Gate]) -> Watched | None:
    config = detached_config(standing.config)
    if config.public(up_to=Affects.SPLIT) != run.config.public(up_to=Affects.SPLIT):
        raise FairreleaseError("the config now reads the source in another way")
    if not (found := real.watching(standing, config, gates)):
        return None
    snapshot, references, outline = found
    if schema_changes(standing.source, snapshot.record):
        raise FairreleaseError("the source's columns have changed")
    if snapshot.is_panel and not standing.source.is_panel:
        raise FairreleaseError("its people have no histories, and today's have")
    failed, doubtful = [], []
    for name, dataset in standing.datasets.items():
        rows = published_rows(run, snapshot, outline, standing.release_id, name)
        changed = dataset.debiasing.changed_columns
        audit = judge_table(rows.trial(references[name], name, changed, standing.relations), gates)
        for problem in audit.problems:
            owner_log.warning("On today's people, %s", problem)
        failed += [f"{name} {f.subject}" for f in audit.findings if f.verdict == "failed"]
        unsure = [f for f in audit.findings if f.verdict == "undecided"]
        doubtful += [f"{name} {f.subject}" for f in [*unsure, *_losses(dataset.audit, audit)]]
    return Watched(failed=failed, doubtful=doubtful)


def _losses(then: Audit, now: Audit) -> Iterator[Finding]:
    """Yield utility and detection, where they are much worse than they were, and not by chance."""
    before = {f.title: f.figure.value for f in then.findings if f.figure}
    for found in now.findings:
        if found.title in before and (figure := found.figure):
            change = figure.value - before[found.title]
            is_worse = -change if found.gate == "utility" else change * (found.title == "detection")
            if is_worse > max(_LOSS, figure.half_width):
                yield found
