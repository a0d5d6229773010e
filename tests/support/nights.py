"""The release flow's dealings with the history, without Prefect, training or an audit."""

from datetime import UTC, datetime

import pandas as pd
from publishers import datasets_of

from fairrelease.catalog.publication import publish
from fairrelease.config import Config
from fairrelease.ingest.snapshot import Snapshot
from fairrelease.pipeline.history import read_history
from fairrelease.pipeline.private_data import PrivateData
from fairrelease.pipeline.publish import confirm
from fairrelease.pipeline.real_data import ExactData
from fairrelease.pipeline.record import begin_manifest
from fairrelease.pipeline.run import Run
from fairrelease.storage.workspace import Ref

STORED_AS = {"numeric": "integer", "categorical": "text", "id": "text"}


def start_run(folder, release_id, *, force=False, allow_changes=False, **settings):
    places = {"source": "unread.csv", "destination": "releases", "definitions": ["dp"]}
    roles = {"name": "loans", "protected": "sex", "target": "approved", "favourable": "yes"}
    config = Config.model_validate(places | roles | settings, context={"folder": folder})
    return Run(config, release_id, force=force, allow_changes=allow_changes)


def snapshot_of(source, rows=1_000, types=()):
    part = Ref(sha256=source, suffix="parquet", size=rows)
    types = {"sex": "categorical", "approved": "categorical"} | dict(types)
    return Snapshot(
        parts=[part],
        template=part,
        fingerprint=source,
        counts={"rows": rows, "missing": {}, "second_largest": {}},
        rows_without_target=0,
        types=types,
        identifiers={},
        stored_as={name: STORED_AS[kind] for name, kind in types.items() if kind != "drop"},
        notes=[],
    )


def night(folder, release_id, source, *, rows=1_000, types=(), **options):
    """Say how a run ends. Each dataset's bytes depend only on the source and the definition."""
    run, snapshot = start_run(folder, release_id, **options), snapshot_of(source, rows, types)
    real = (PrivateData if run.config.privacy else ExactData)(run, snapshot)
    history = read_history(run, ExactData(run, snapshot).inputs(), real.may_repeat)
    if history.identical and not run.force:
        return f"Unchanged: {confirm.work(run, history, history.identical)}"
    datasets, contents = datasets_of(
        {name: [pd.DataFrame({name: [source]})] for name in run.config.definitions}
    )
    checksums = {file.sha256 for dataset in datasets.values() for file in dataset.files}
    checks = history.checks(run, snapshot) + history.revived(run, checksums)
    manifest = begin_manifest(run, snapshot, history, checks)
    manifest = manifest.replace(datasets=datasets, created_at=datetime.now(UTC))
    if manifest.problems:
        return f"Blocked: {'; '.join(manifest.problems)}"
    publish(run.releases, manifest, lambda file: contents[file.path])
    return "Published"
