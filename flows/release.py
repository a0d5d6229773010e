"""One release, from a biased table to published Parquet or a block."""

from contextlib import ExitStack
from typing import Annotated

from prefect import flow
from prefect.futures import wait
from prefect.states import Completed, Failed, State
from prefect.task_runners import ThreadPoolTaskRunner
from pydantic import Field

from fairrelease.core.audit.results import failed_checks
from fairrelease.core.catalog.manifest import Manifest
from fairrelease.core.config import Definition, load_config
from fairrelease.core.errors import BlockedError
from fairrelease.core.past import Past
from fairrelease.core.run import Run
from fairrelease.core.sources.snapshot import Snapshot
from fairrelease.tasks.audit import audit, audit_real_data
from fairrelease.tasks.delegate import train_elsewhere
from fairrelease.tasks.history import compare_groups, confirm
from fairrelease.tasks.prepare import ingest, look_back, split, take_turn, validate
from fairrelease.tasks.publish import apply_retention, publish, record, report
from fairrelease.tasks.showing import show
from fairrelease.tasks.synthesize import discover, generate, train


@flow(name="release", task_runner=ThreadPoolTaskRunner(max_workers=4), persist_result=False)
def release(
    config: str,
    seed: int | None = None,
    rows: Annotated[int, Field(ge=1)] | None = None,
    definitions: list[Definition] | None = None,
    force: bool = False,
    allow_changes: bool = False,
    release_id: str | None = None,
    trainer: str | None = None,
) -> State:
    """Release one dataset. Ends Completed, Unchanged, or in a failed state named Blocked.

    Args:
        config: The config file's path on the worker.
        seed: In place of the config's seed.
        rows: In place of the config's number of rows for each dataset.
        definitions: In place of the config's. To leave one of latest's out, allow changes.
        force: Publish even if source, config and code are latest's, or were rolled back.
        allow_changes: Accept a changed schema, far fewer rows, or a lost dataset or group.
        release_id: By default, the time and a random suffix.
        trainer: A deployment, such as train/adult, that does the training.
    """
    settings = load_config(config, seed=seed, rows=rows, definitions=definitions or None)
    run = Run(settings, release_id, force=force, allow_changes=allow_changes, trainer=trainer)
    with ExitStack() as held:
        take_turn(run, held)
        source = ingest(run)
        past = look_back(run, source)
        if past.twin and not force:
            show(run, past.twin, "Unchanged")
            return Completed(name="Unchanged", message=confirm(run, past, past.twin))

        manifest = validate(run, source, past)
        if not failed_checks(manifest.checks):
            try:
                manifest = _make_and_audit(run, source, past, manifest)
            except BlockedError as blocked:
                manifest = manifest.replace(refusal=str(blocked))
        manifest = report(run, manifest)
        if manifest.problems:
            show(run, manifest, "Blocked")
            return Failed(name="Blocked", message="; ".join(manifest.problems))

        message = publish(run, manifest)
        show(run, manifest, "Published")
        if settings.retention:
            apply_retention(run, settings.retention)
        return Completed(message=message)


def _make_and_audit(run: Run, source: Snapshot, past: Past, manifest: Manifest) -> Manifest:
    rows = split(run, source)
    if past.last:
        manifest = compare_groups(run, manifest, past, rows)
        if failed_checks(manifest.checks):
            return manifest
    pinned = past.pinned_graph(run, source)
    graph = discover(run, rows) if pinned is None else pinned
    model = (
        train_elsewhere(run, rows, graph, run.trainer) if run.trainer else train(run, rows, graph)
    )

    definitions = run.config.definitions
    generating = [generate.submit(run, source, rows, model, name) for name in definitions]
    wait(generating)
    candidates = [future.result() for future in generating]
    baseline = audit_real_data(run, rows)
    auditing = [audit.submit(run, source, rows, baseline, made) for made in candidates]
    wait(auditing)
    audited = [(made, future.result()) for made, future in zip(candidates, auditing, strict=True)]
    return record(run, manifest, source, past, rows, model, audited)
