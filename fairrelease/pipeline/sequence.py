"""The order of the stages, from a biased table to published Parquet or a block."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from fairrelease.auditing.results import failed_checks
from fairrelease.catalog.manifest import GraphEdge, Manifest
from fairrelease.errors import BlockedError
from fairrelease.ingest.snapshot import Snapshot
from fairrelease.pipeline import audit, noisy, prepare, publish, record, synthesize
from fairrelease.pipeline.cleanup import sweeping
from fairrelease.pipeline.exact_report import exact_report
from fairrelease.pipeline.history import History
from fairrelease.pipeline.outputs import Candidate, Model, Split
from fairrelease.pipeline.results import ReleaseResult, Status
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.stage import P, R, Stage
from fairrelease.private.plan import calibrated
from fairrelease.storage.workspace import Ref


class Stages:
    """Runs stages one after another. `LocalStages` and `TaskStages` add retries and threads."""

    make_parts: synthesize.MakeParts | None = None  # on other machines

    def call(self, stage: Stage[P, R], run: Run, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return stage.work(run, *args, **kwargs)

    def each(self, stage: Stage[..., R], run: Run, calls: list[tuple], **kwargs: Any) -> list[R]:
        """Calls that may run side by side."""
        return [stage.work(run, *args, **kwargs) for args in calls]

    def train(self, run: Run, split: Split, graph: list[GraphEdge]) -> Model:
        return self.call(synthesize.train, run, split, graph)

    def show(self, run: Run, result: ReleaseResult) -> None:
        """Tell whoever is watching how the run ended."""

    def require_running(self) -> None:
        """Raise if someone has cancelled the run."""


@contextmanager
def in_turn(run: Run, stages: Stages) -> Iterator[None]:
    """Hold the dataset's turn, and sweep the workspace before giving it up."""
    with ExitStack() as held:
        stages.call(prepare.take_turn, run, held)
        with sweeping(run):
            yield


def run_release(run: Run, stages: Stages) -> ReleaseResult:
    def ending(status: Status, manifest: Manifest, message: str) -> ReleaseResult:
        stages.show(run, result := ReleaseResult.of(run, status, manifest, message))
        return result

    with in_turn(run, stages):
        source = stages.call(prepare.ingest, run)
        history = stages.call(prepare.look_back, run, source)
        if (identical := history.identical) and not run.force:
            message = stages.call(publish.confirm, run, history, identical)
            return ending("unchanged", identical, message)

        validate: Stage[..., Manifest] = noisy.validate if run.config.privacy else prepare.validate
        manifest = stages.call(validate, run, source, history)
        candidates: list[Candidate] = []
        if not failed_checks(manifest.checks):
            try:
                if run.config.privacy:
                    manifest, candidates = _make_privately(run, stages, source)
                else:
                    manifest = _make_and_audit(run, stages, source, history, manifest)
            except BlockedError as blocked:
                manifest = manifest.replace(refusal=str(blocked))
        manifest = stages.call(record.report, run, manifest)
        status, message = _decide(run, stages, manifest)
        if candidates:  # of a private release
            stages.call(exact_report, run, source, manifest, candidates)
        result = ending(status, manifest, message)
        if status == "published" and run.config.retention:
            stages.call(publish.apply_retention, run, run.config.retention)
        return result


def make_model(run: Run, stages: Stages, split: Split, pinned: list[GraphEdge] | None) -> Model:
    graph = stages.call(synthesize.discover, run, split) if pinned is None else pinned
    return stages.train(run, split, graph)


def make_datasets(
    run: Run,
    stages: Stages,
    source: Snapshot,
    split: Split,
    model: Model,
    repairs: Mapping[str, Ref] | None = None,
) -> list[Candidate]:
    """`repairs` has weights for the rows that calibrate a definition, in place of the model's."""
    models = {name: model.replace(weights=own) for name, own in (repairs or {}).items()}
    calls = [(source, split, models.get(name, model), name) for name in run.config.definitions]
    elsewhere = stages.make_parts if run.config.dask else None
    return stages.each(synthesize.generate, run, calls, elsewhere=elsewhere)


def _decide(run: Run, stages: Stages, manifest: Manifest) -> tuple[Status, str]:
    if manifest.problems:
        return "blocked", "; ".join(manifest.problems)
    if run.dry_run:
        return "dry run", "The dry run passed, and published nothing"
    return "published", stages.call(publish.publish, run, manifest, stages.require_running)


def _make_privately(run: Run, stages: Stages, source: Snapshot) -> tuple[Manifest, list[Candidate]]:
    """The usual stages, given stand-ins for the source."""
    measured = stages.call(noisy.measure, run, source)
    stand_ins = stages.call(noisy.make_stand_ins, run, source, measured)
    public, split = stand_ins.snapshot, stand_ins.split
    history = stages.call(prepare.look_back, run, source)  # now that its counts have a name
    manifest = stages.call(prepare.begin_anew, run, public, history)
    if history.last:
        manifest = stages.call(prepare.compare_groups, run, manifest, history, split)
    if failed_checks(manifest.checks):
        return stages.call(noisy.account, run, manifest, measured, None, []), []
    model = make_model(run, stages, split, history.pinned_graph(run, public))
    stages.call(noisy.reserve, run, measured, model, [])
    names = calibrated(run.config)
    weights = stages.each(
        noisy.calibrate, run, [(source, measured, stand_ins, model, n) for n in names]
    )
    measured = measured.replace(repairs=dict(zip(names, weights, strict=True)))
    candidates = make_datasets(run, stages, public, split, model, measured.repairs)
    stages.call(noisy.reserve, run, measured, model, candidates)
    with audit.own_threads(run, "blas"):
        audits = stages.each(
            noisy.audit, run, [(source, measured, stand_ins, c) for c in candidates]
        )
    audited = list(zip(candidates, audits, strict=True))
    recorded = run, manifest, public, history, split, model, audited, measured
    manifest = stages.call(record.record, *recorded)
    return stages.call(noisy.account, run, manifest, measured, model, candidates), candidates


def _make_and_audit(
    run: Run, stages: Stages, source: Snapshot, history: History, manifest: Manifest
) -> Manifest:
    split = stages.call(prepare.split, run, source)
    if history.last:
        manifest = stages.call(prepare.compare_groups, run, manifest, history, split)
        if failed_checks(manifest.checks):
            return manifest
    model = make_model(run, stages, split, history.pinned_graph(run, source))
    candidates = make_datasets(run, stages, source, split, model)
    baseline = stages.call(audit.audit_real_data, run, source, split)
    with audit.own_threads(run, "blas"):
        audits = stages.each(audit.audit, run, [(source, split, baseline, c) for c in candidates])
    audited = list(zip(candidates, audits, strict=True))
    return stages.call(record.record, run, manifest, source, history, split, model, audited)
