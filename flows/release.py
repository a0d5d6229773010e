"""One release, from a biased table to published Parquet or a block."""

from prefect import flow
from prefect.states import Completed, Failed, State
from prefect.task_runners import ThreadPoolTaskRunner

from fairrelease.core.audit.results import failed_checks
from fairrelease.core.config import Config, load_config
from fairrelease.core.errors import BlockedError
from fairrelease.core.handover import build_manifest
from fairrelease.core.preflight import new_release_id
from fairrelease.core.sources.snapshot import Snapshot
from fairrelease.tasks.audit import audit, audit_real_data
from fairrelease.tasks.prepare import ingest, split, validate
from fairrelease.tasks.publish import publish, report
from fairrelease.tasks.synthesize import discover, generate, train


@flow(name="release", task_runner=ThreadPoolTaskRunner(max_workers=4), persist_result=False)
def release(config: str, release_id: str | None = None, snapshot: Snapshot | None = None) -> State:
    """Release one dataset. Ends Completed, or in a failed state named Blocked.

    Args:
        config: The config file's path. Prefect stores parameters, so never the config itself.
        release_id: By default, the time and a random suffix.
        snapshot: A snapshot of the source that was already taken; leave it empty to take one.
    """
    try:
        place = _stages(load_config(config), release_id or new_release_id(), snapshot)
    except BlockedError as blocked:
        return Failed(name="Blocked", message=str(blocked))
    return Completed(message=f"Published {place}")


def _stages(config: Config, release_id: str, snapshot: Snapshot | None) -> str:
    source = ingest(config, release_id, snapshot)
    checks = validate(config, source)
    _block_on(failed_checks(checks))
    rows = split(config, source)
    model = train(config, rows, discover(config, rows))

    generating = [generate.submit(config, source, model, name) for name in config.definitions]
    candidates = [future.result() for future in generating]
    baseline = audit_real_data(config, rows)
    auditing = [audit.submit(config, source, rows, baseline, made) for made in candidates]
    audited = [(made, future.result()) for made, future in zip(candidates, auditing, strict=True)]

    manifest = report(
        config, build_manifest(config, release_id, source, rows, model, checks, audited)
    )
    _block_on(manifest.problems)
    return publish(config, manifest)


def _block_on(problems: list[str]) -> None:
    if problems:
        raise BlockedError("; ".join(problems))
