"""The order of the stages, from a biased table to published Parquet or a block."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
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
from fairrelease.pipeline.outputs import Candidate, Model, Prepared, Split
from fairrelease.pipeline.real_data import RealData
from fairrelease.pipeline.results import ReleaseResult, Status
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.stage import P, R, Stage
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
        return result

    with in_turn(run, stages):
        real = stages.call(ingest, run)
        history = stages.call(look_back, run, real)
        if (identical := history.identical) and not run.force:
            message = stages.call(publish.confirm, run, history, identical)
            return ending("unchanged", identical, message)

        manifest, prepared = stages.call(validate, run, real, history), None
        if not failed_checks(manifest.checks):
            try:
                manifest, prepared = _make_and_audit(run, stages, real, history, manifest, gates)
            except BlockedError as blocked:
                manifest = manifest.replace(refusal=str(blocked))
        manifest = stages.call(record.report, run, real, manifest, prepared)
        status, message = _decide(run, stages, manifest)
        if manifest.datasets:
            stages.call(report_exactly, run, real, manifest, gates)
        result = ending(status, manifest, message)
        if status == "published" and run.config.retention:
            stages.call(publish.apply_retention, run, run.config.retention)
        return result


def _make_and_audit(
    run: Run,
    stages: Stages,
    real: RealData,
    history: History,
    manifest: Manifest,
    gates: Sequence[Gate],
) -> tuple[Manifest, Prepared]:
    prepared = stages.call(prepare, run, real)
    if real.inputs() != history.inputs:  # noisy counts that were just bought are inputs too
        history = stages.call(look_back, run, real)
    manifest = stages.call(compare, run, manifest, history, prepared)
    if failed_checks(manifest.checks):
        return manifest, prepared

    model = make_model(run, stages, prepared.split, history.pinned_graph(run, prepared.snapshot))
    prepared = stages.call(calibrate, run, real, prepared, model)
    candidates = make_datasets(run, stages, prepared, model)

    references = stages.call(begin_audit, run, real, prepared, candidates, gates)
    calls = [(prepared, *pair, gates) for pair in zip(candidates, references, strict=True)]
    with share_threads(run, "blas"):
        audited = list(zip(candidates, stages.each(audit, run, calls), strict=True))
    manifest = stages.call(record.record, run, manifest, history, prepared, model, audited)
    if may_be_advised(run.config, manifest):
        manifest = stages.call(advise, run, manifest, prepared, model)
    return manifest, prepared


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
    calls = [(prepared.snapshot, prepared.split, models[name], name) for name in models]
    elsewhere = stages.make_parts if run.config.dask else None
    return stages.each(synthesize.generate, run, calls, elsewhere=elsewhere)


def _decide(run: Run, stages: Stages, manifest: Manifest) -> tuple[Status, str]:
    if manifest.problems:
        return "blocked", "; ".join(manifest.problems)
    if run.dry_run:
        return "dry run", "The dry run passed, and published nothing"
    return "published", stages.call(publish.publish, run, manifest, stages.require_running)
