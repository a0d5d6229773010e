"""The order of the stages, from a biased table to published Parquet or a block."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

from fairrelease.auditing.gate import Gate
from fairrelease.auditing.gates import GATES
from fairrelease.auditing.results import failed_checks
from fairrelease.catalog.manifest import GraphEdge, Manifest
from fairrelease.errors import BlockedError
from fairrelease.pipeline import publish, record, synthesize
from fairrelease.pipeline.advice import advise, may_be_advised
from fairrelease.pipeline.cleanup import sweeping
from fairrelease.pipeline.history import History
from fairrelease.pipeline.outputs import Candidate, Continuation, Model, Prepared, Split
from fairrelease.pipeline.real_data import RealData
from fairrelease.pipeline.results import ReleaseResult, Status
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.stage import P, R, Stage, log
from fairrelease.pipeline.stages import (
    audit,
    begin_audit,
    calibrate,
    compare,
    ingest,
    look_back,
    prepare,
    report_exactly,
    share_threads,
    take_turn,
    validate,
)
from fairrelease.pipeline.stream import resume
from fairrelease.pipeline.watch import UNWATCHED, Watched, watch

Watch = Callable[[], Watched | None]  # audits the standing release, when it is first called


class Stages:
    """Runs stages one after another. `LocalStages` and `TaskStages` add retries and threads."""

    make_parts: synthesize.MakeParts | None = None  # on other machines

    def call(self, stage: Stage[P, R], run: Run, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Run one stage."""
        return stage.work(run, *args, **kwargs)

    def each(self, stage: Stage[..., R], run: Run, calls: list[tuple], **kwargs: Any) -> list[R]:
        """Run one stage for each tuple of arguments. The calls may run side by side."""
        return [stage.work(run, *args, **kwargs) for args in calls]

    def train(self, run: Run, split: Split, graph: list[GraphEdge]) -> Model:
        """Run the stage that trains, here or elsewhere."""
        return self.call(synthesize.train, run, split, graph)

    def show(self, run: Run, result: ReleaseResult) -> None:
        """Tell whoever is watching how the run ended."""

    def require_running(self) -> None:
        """Raise if someone has cancelled the run."""


def run_release(run: Run, stages: Stages, gates: Sequence[Gate] = GATES) -> ReleaseResult:
    """Make one release, whole or not at all. A block is a result, and no error."""

    def ending(status: Status, manifest: Manifest, message: str) -> ReleaseResult:
        stages.show(run, result := ReleaseResult.of(run, status, manifest, message))
        try:
            if status == "published" and run.config.retention:
                stages.call(publish.apply_retention, run, run.config.retention)
        finally:
            if not run.dry_run:
                stages.call(publish.update_views, run, status == "blocked")
        return result

    with in_turn(run, stages):
        real = stages.call(ingest, run)
        history = stages.call(look_back, run, real)
        watched = cache(partial(stages.call, watch, run, real, history, gates))
        if (identical := history.identical) and not run.force:
            message = stages.call(publish.confirm, run, history, identical)
            if history.is_rolled_back:
                watched()
            return ending("unchanged", identical, message)

        manifest, prepared = stages.call(validate, run, real, history), None
        if not failed_checks(manifest.checks):
            if history.previous and (reason := _reason_to_stand(run, real, history, watched)):
                return ending(reason[0], history.previous, reason[1])
            try:
                manifest, prepared = _make(run, stages, real, history, manifest, gates, watched)
            except BlockedError as blocked:
                manifest = manifest.replace(refusal=str(blocked))
        manifest = stages.call(record.report, run, real, manifest, prepared)
        status, message = _decide(run, stages, manifest)
        if manifest.datasets:
            stages.call(report_exactly, run, real, manifest, gates)
        if status == "blocked" and history.previous:
            watched()
        return ending(status, manifest, message)


def _reason_to_stand(
    run: Run, real: RealData, history: History, watched: Watch
) -> tuple[Status, str] | None:
    """Return how the run ends, if the last release may stay though the source has changed."""
    standing = history.previous
    if not standing or run.force or history.is_outdated or not history.has_same_config(run):
        return None
    due = real.next_due(standing)
    may_stand = due or run.config.refresh == "needed"
    if not (may_stand and run.releases.is_intact(standing.release_id)):  # which reads every file
        return None
    if due:
        return "unchanged", f"Release {standing.release_id} stands, and the next is due on {due}"
    if (found := watched()) and found.is_valid:
        return "still valid", f"Release {standing.release_id} still passes on today's people"
    return None


def _make(
    run: Run,
    stages: Stages,
    real: RealData,
    history: History,
    manifest: Manifest,
    gates: Sequence[Gate],
    watched: Watch,
) -> tuple[Manifest, Prepared]:
    prepared = stages.call(prepare, run, real)
    if real.inputs() != history.inputs:  # noisy counts that were just bought are inputs too
        history = stages.call(look_back, run, real)
    begun = stages.call(compare, run, manifest, history, prepared)
    if failed_checks(begun.checks):
        return begun, prepared

    attempt = partial(_make_and_audit, run, stages, real, history, begun, gates)
    manifest, prepared, model = attempt(stages.call(resume, run, history, prepared))
    if manifest.continues and _blames_old_rows(manifest, watched):
        log.info("The rows that were kept no longer pass, so all are made afresh")
        manifest, prepared, model = attempt(prepared.replace(continuation=Continuation()))
    if may_be_advised(run.config, manifest):
        manifest = stages.call(advise, run, manifest, prepared, model)
    return manifest, prepared


def _make_and_audit(
    run: Run,
    stages: Stages,
    real: RealData,
    history: History,
    manifest: Manifest,
    gates: Sequence[Gate],
    prepared: Prepared,
) -> tuple[Manifest, Prepared, Model]:
    graph = history.pinned_graph(run, prepared.snapshot) or kept_graph(prepared)
    model = make_model(run, stages, prepared.split, graph)
    prepared = stages.call(calibrate, run, real, prepared, model)
    candidates = make_datasets(run, stages, prepared, model)

    references = stages.call(begin_audit, run, real, prepared, candidates, gates)
    calls = [(prepared, *pair, gates) for pair in zip(candidates, references, strict=True)]
    with share_threads(run, "blas"):
        audited = list(zip(candidates, stages.each(audit, run, calls), strict=True))
    manifest = stages.call(record.record, run, manifest, history, prepared, model, audited)
    return manifest, prepared, model


def _blames_old_rows(manifest: Manifest, watched: Watch) -> bool:
    """Whether a block is the fault of the last release's rows, and not tonight's bad luck.

    Bad luck is not tried again: the last release then stands, which changes nobody's decision.
    """
    audits = [dataset.audit for dataset in manifest.datasets.values()]
    blocking = {finding.gate for audit in audits for finding in audit.findings if finding.blocks}
    if "privacy" in blocking or any(failed_checks(audit.checks) for audit in audits):
        return True
    return bool(blocking - {*UNWATCHED} and (found := watched()) and not found.is_valid)


def kept_graph(prepared: Prepared) -> list[GraphEdge] | None:
    """Return the last release's graph, if it still fits."""
    return prepared.continuation.graph if prepared.continuation else None


@contextmanager
def in_turn(run: Run, stages: Stages) -> Iterator[None]:
    """Hold the dataset's turn, and sweep the workspace before giving it up."""
    with ExitStack() as held:
        stages.call(take_turn, run, held)
        with sweeping(run):
            yield


def make_model(run: Run, stages: Stages, split: Split, pinned: list[GraphEdge] | None) -> Model:
    """Discover a graph, unless one is pinned, and train on it."""
    graph = stages.call(synthesize.discover, run, split) if pinned is None else pinned
    return stages.train(run, split, graph)


def make_datasets(run: Run, stages: Stages, prepared: Prepared, model: Model) -> list[Candidate]:
    """Generate every definition's files, each repaired with its calibrating weights if any."""
    repairs = prepared.measured.repairs if prepared.measured else {}
    models = {
        name: model.replace(rows=model.rows.replace(weights=repairs.get(name, model.rows.weights)))
        for name in run.config.definitions
    }
    calls = [
        (prepared.snapshot, prepared.split, models[name], name, prepared.continuation)
        for name in models
    ]
    elsewhere = stages.make_parts if run.config.dask else None
    return stages.each(synthesize.generate, run, calls, elsewhere=elsewhere)


def _decide(run: Run, stages: Stages, manifest: Manifest) -> tuple[Status, str]:
    if manifest.problems:
        return "blocked", "; ".join(manifest.problems)
    if run.dry_run:
        return "dry run", "The dry run passed, and published nothing"
    return "published", stages.call(publish.publish, run, manifest, stages.require_running)
