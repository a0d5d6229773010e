"""The owner's look at a private release: the ordinary audit, kept in the workspace.

It comes after the verdict and changes nothing, since a verdict by exact figures would leak them.
"""

from collections.abc import Sequence
from datetime import UTC, datetime

from fairrelease.auditing.auditor import audit_table
from fairrelease.auditing.gate import Gate, Trial
from fairrelease.catalog.manifest import EXACT_REPORT, EXACT_WARNING, Manifest, SplitRecord
from fairrelease.decaf.errors import FairreleaseError
from fairrelease.decaf.schema.scales import primitive_table
from fairrelease.ingest.snapshot import Snapshot
from fairrelease.pipeline.outputs import Prepared, first_rows
from fairrelease.pipeline.real_data import exact_reference, split_source
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.stage import describe_privately, owner_log
from fairrelease.reports.pages import render_report


def keep_exact_report(
    run: Run, source: Snapshot, released: Manifest, gates: Sequence[Gate]
) -> None:
    """Store the exact report, and a warning if it disagrees with a pass or could not be made.

    No error may end the run here: whether one occurs depends on the real rows.
    """
    warning = None
    try:
        manifest = _exact_manifest(run, source, released, gates)
        page = render_report(manifest, [], is_release=False, is_exact=True)
        run.workspace.keep_for(run.release_id, EXACT_REPORT, page.encode())
    except Exception as error:
        cause = error if isinstance(error, FairreleaseError) else describe_privately(run, error)
        warning = f"The exact report could not be made: {str(cause).rstrip('.')}"
    else:
        failed = "; ".join(
            f"{name}: {finding.name} {finding.shown_figure}"
            for name, dataset in manifest.datasets.items()
            for finding in dataset.audit.findings
            if finding.verdict == "failed"
        )
        if failed and not released.problems:
            warning = f"Exact figures, which must not be shared, are past a gate ({failed})"
    if warning:
        owner_log.warning(warning)
    # Under Prefect, the owner is shown the source's notes in no other way.
    if said := [*source.notes, *filter(None, [warning])]:
        run.workspace.keep_for(run.release_id, EXACT_WARNING, ".\n".join(said).encode())


def _exact_manifest(
    run: Run, source: Snapshot, released: Manifest, gates: Sequence[Gate]
) -> Manifest:
    # As the private model sees it, which is without the gaps in identifiers.
    source = source.replace(counts=source.counts.replace(missing={}))
    source = source.replace(withheld=released.source.withheld)  # as the noisy counts decided
    split = split_source(run, source)
    real, datasets = exact_reference(run, Prepared(snapshot=source, split=split)), {}
    histograms = source.published(split.histograms)
    # The model's counts were of all rows, so none are strangers to hold the attacks against.
    gates = [gate for gate in gates if gate.name != "privacy"]
    for name, dataset in released.datasets.items():
        rows = first_rows(run.workspace, source, dataset)
        trial = Trial(real, name, primitive_table(rows), dataset.debiasing.changed_columns)
        audit = audit_table(trial, gates)
        # Noise makes rows less like the real ones, and only the noisy gate allows for that.
        findings = [f.replace(gated=f.gated and f.gate != "fidelity") for f in audit.gates]
        shares = {column: cells.shares_in(rows[column]) for column, cells in histograms.items()}
        datasets[name] = dataset.replace(audit=audit.replace(gates=findings), shares=shares)
    return Manifest(
        name=released.name,
        release_id=released.release_id,
        created_at=datetime.now(UTC),
        config=released.config,
        source=source.record,
        versions=released.versions,
        notes=source.notes,
        split=SplitRecord(
            **dict(split) | {"concealed": {}, "histograms": histograms}, earlier_attempts=0
        ),
        datasets=datasets,
    )
