"""The small values that stages hand each other. Rows and weights stay in the workspace."""

import platform
from datetime import UTC, datetime
from importlib.metadata import version

from fairrelease.core.audit.results import Audit, Check, Gate, Record
from fairrelease.core.catalog.manifest import (
    Dataset,
    Debiasing,
    File,
    GraphEdge,
    Manifest,
    SplitRecord,
)
from fairrelease.core.config import Config
from fairrelease.core.sources.snapshot import Snapshot
from fairrelease.core.workspace import Ref

_LIBRARIES = [
    *("fairrelease", "torch", "numpy", "scipy", "pandas", "pyarrow", "scikit-learn", "networkx"),
    *("great-expectations", "prefect"),
]


class Split(Record):
    train: Ref
    held_out: Ref
    record: SplitRecord


class Model(Record):
    files: dict[str, Ref]
    graph: list[GraphEdge]
    device: str
    seed: int


class Baseline(Record):
    """How learners do on the real rows."""

    gates: list[Gate]
    scores: Ref


class Candidate(Record):
    """One definition's Parquet files, not yet audited."""

    definition: str
    seed: int
    debiasing: Debiasing
    parts: list[Ref]
    files: list[File]


def build_manifest(
    config: Config,
    release_id: str,
    snapshot: Snapshot,
    split: Split,
    model: Model,
    checks: list[Check],
    audited: list[tuple[Candidate, Audit]],
) -> Manifest:
    return Manifest(
        name=config.name,
        release_id=release_id,
        created_at=datetime.now(UTC),
        config=config.public(),
        source=snapshot.record,
        split=split.record,
        seeds={"config": config.seed, "train": model.seed},
        versions={"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
        device=model.device,
        graph=model.graph,
        checks=checks,
        datasets={
            made.definition: Dataset(
                seed=made.seed, debiasing=made.debiasing, files=made.files, audit=audit
            )
            for made, audit in audited
        },
    )
