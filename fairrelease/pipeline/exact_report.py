"""The owner's own look at a private release: the ordinary audit, kept in the workspace.

It comes after the verdict and changes nothing, since a verdict by exact figures would leak them.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from fairrelease.auditing.auditor import audit_table
from fairrelease.auditing.gates import GATES, privacy
from fairrelease.catalog.manifest import (
    EXACT_REPORT,
    EXACT_WARNING,
    Dataset,
    Manifest,
    SplitRecord,
)
from fairrelease.decaf.errors import FairreleaseError
from fairrelease.decaf.schema.scales import primitive_table
from fairrelease.ingest.snapshot import Snapshot
from fairrelease.pipeline import audit, prepare
from fairrelease.pipeline.outputs import Candidate
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.stage import describe_privately, log, owner_log, stage
from fairrelease.reports.pages import render_report

# The model's counts were of all rows, so none are strangers to hold the privacy gates against.
_GATES = [gate for gate in GATES if gate is not privacy.GATE]


@stage("exact-report")
def exact_report(
    run: Run, source: Snapshot, released: Manifest, candidates: list[Candidate]
) -> None:
    warnings = list(source.notes)  # under Prefect, the owner is shown them in no other way
    try:
        with _unlogged():
            manifest = _exact_manifest(run, source, released, candidates)
        page = render_report(manifest, [], is_release=False, is_exact=True)
        run.workspace.keep_for(run.release_id, EXACT_REPORT, page.encode())
    except Exception as error:
        cause = error if isinstance(error, FairreleaseError) else describe_privately(run, error)
        warnings.append(f"The exact report could not be made: {str(cause).rstrip('.')}")
    else:
        failed = "; ".join(
            f"{name}: {gate.name} {gate.figure.value:.3f}"
            for name, dataset in manifest.datasets.items()
            for gate in dataset.audit.results
            if gate.verdict == "failed" and gate.figure
        )
        if failed and not released.problems:
            warnings.append(f"Exact figures, which must not be shared, are past a gate ({failed})")
    for warning in warnings[len(source.notes) :]:
        owner_log.warning(warning)
    if warnings:
        run.workspace.keep_for(run.release_id, EXACT_WARNING, ".\n".join(warnings).encode())


@contextmanager
def _unlogged() -> Iterator[None]:
    """The ordinary stages log exact figures, and Prefect would get them."""
    thread = threading.get_ident()
    log.filters.insert(0, is_others := lambda record: record.thread != thread)
    try:
        yield
    finally:
        log.removeFilter(is_others)


def _exact_manifest(
    run: Run, source: Snapshot, released: Manifest, candidates: list[Candidate]
) -> Manifest:
    # As the private model sees it, which is without the gaps in identifiers.
    source = source.replace(counts=source.counts.replace(missing={}))
    split = prepare.split.work(run, source)
    figures, datasets = audit.audit_real_data.work(run, source, split), {}
    for candidate in candidates:
        rows = source.for_model(run.workspace.get_table(candidate.parts[0]))
        inputs = audit.inputs_for(run, source, split, figures, candidate, primitive_table(rows))
        found = audit_table(inputs, _GATES)
        # Noise makes rows less like the real ones, and only the noisy gate allows for that.
        gates = [own.replace(gated=False) if own.gate == "fidelity" else own for own in found.gates]
        shares = {name: cells.shares_in(rows[name]) for name, cells in split.histograms.items()}
        own = {"audit": found.replace(gates=gates), "shares": shares}
        datasets[candidate.definition] = Dataset.model_validate(dict(candidate) | own)
    return Manifest(
        name=released.name,
        release_id=released.release_id,
        created_at=datetime.now(UTC),
        config=released.config,
        source=source.record,
        versions=released.versions,
        notes=source.notes,
        split=SplitRecord(**dict(split) | {"concealed": {}}, earlier_attempts=0),
        datasets=datasets,
    )
