"""Build a run's manifest as its stages finish, and file it in the workspace."""

from datetime import UTC, datetime
from itertools import chain

from fairrelease.auditing.results import Audit, Check
from fairrelease.catalog import manifest as stored
from fairrelease.catalog.manifest import (
    MANIFEST,
    PUBLIC_MANIFEST,
    REPORT,
    Dataset,
    File,
    Manifest,
    SplitRecord,
)
from fairrelease.ingest.relations import relations_without, unkept_notes
from fairrelease.ingest.snapshot import Snapshot
from fairrelease.pipeline.history import SUITE, History
from fairrelease.pipeline.outputs import RECIPE, Candidate, Model, Prepared, Recipe
from fairrelease.pipeline.provenance import environment
from fairrelease.pipeline.real_data import RealData
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.stage import owner_log, stage
from fairrelease.pipeline.stream import continuity, stream_after
from fairrelease.reports.croissant import croissant
from fairrelease.reports.pages import render_card, render_report
from fairrelease.tables import duration_units


def begin_manifest(run: Run, snapshot: Snapshot, history: History, checks: list[Check]) -> Manifest:
    """Make a manifest of what is known before training, with any overrides on record."""
    same = history.identical
    forced = [f"forced, with the inputs of release {same.release_id}"] if same else []
    returned = f"The source, config and code went back to those of release {history.returns_to}"
    allowed = [c for c in checks if c.suite == SUITE and not c.passed and not c.blocking]
    return Manifest(
        name=run.config.name,
        release_id=run.release_id,
        created_at=datetime.now(UTC),
        inputs=history.inputs,
        config=run.config.public(),
        source=snapshot.record,
        versions=environment(),
        workspace_folder=run.workspace.folder,
        checks=checks,
        overrides=forced + [f"allowed: expected {check.expectation}" for check in allowed],
        notes=[*snapshot.notes, returned] if history.returns_to else snapshot.notes,
    )


def unmet_checks(manifest: Manifest) -> list[str]:
    """Name the sets of checks that block. Their own words are not yet blurred."""
    unmet = (check.suite for check in manifest.checks if check.blocks)
    return [f"{suite}: an expectation is not met" for suite in dict.fromkeys(unmet)]


@stage("record", problems=unmet_checks)
def record(
    run: Run,
    manifest: Manifest,
    history: History,
    prepared: Prepared,
    model: Model,
    audited: list[tuple[Candidate, Audit]],
) -> Manifest:
    """Add the model and the audited datasets to a manifest, and keep the recipe that made them."""
    snapshot, split = prepared.snapshot, prepared.split
    changes = history.changes(split.train.get(run.workspace).population.table, model.graph)
    if changes:
        owner_log.info("Since %s: %s", changes.release_id, changes)
    real_rows = [snapshot.fingerprint, split.held_out.table.sha256]
    attempts = run.workspace.earlier_attempts(real_rows, run.attempt_id)
    elsewhere = dict(model.environment.items() - manifest.versions.items())
    checksums = {f.sha256 for made, _ in audited for f in chain(*made.by_table.values()) if f.rows}
    checksums |= {made.origin for made, _ in audited}
    candidates = [made for made, _ in audited]
    units = duration_units(snapshot.release_schema(run.workspace))
    histograms = snapshot.published(split.histograms)
    exact = manifest.replace(
        source=manifest.source.replace(units=units),
        versions=manifest.versions | {f"{n} (training)": elsewhere[n] for n in sorted(elsewhere)},
        checks=manifest.checks + history.revived(run, checksums),
        split=SplitRecord(**dict(split) | {"histograms": histograms}, earlier_attempts=attempts),
        notes=[*manifest.notes, *split.notes, *unkept_notes(split.relations, model.relations)],
        relations=relations_without(model.relations, snapshot.withheld),
        seeds={"config": run.config.seed, "train": model.seed},
        device=model.device,
        graph=model.graph,
        training=model.training,
        changes=changes,
        continues=continuity(prepared, candidates),
        datasets={made.definition: Dataset(**dict(made), audit=audit) for made, audit in audited},
    )

    recipe = Recipe(
        snapshot=snapshot,
        training_rows=split.train.table,
        model=model.files,
        generation_device=audited[0][0].device,
        measured=prepared.measured,
        continuation=prepared.continuation,
        stream=stream_after(run, history, prepared, candidates),
    )
    run.workspace.keep_for(run.release_id, RECIPE, recipe.model_dump_json().encode())
    return exact


@stage("report")
def report(run: Run, real: RealData, manifest: Manifest, prepared: Prepared | None) -> Manifest:
    """Date and rank the manifest, and write its documents, which the workspace always keeps.

    Return the public manifest, or the exact one of a run that is blocked, for its owner.
    """
    workspace, release_id = run.workspace, run.release_id
    exact, public = real.disclose(manifest, prepared)
    if not exact.problems and (interrupted := _interrupted(run, public)):
        return interrupted
    manifests, revoked = run.releases.history(), run.releases.revoked()
    sequence = max((earlier.sequence for earlier in manifests), default=0) + 1
    rank = {"created_at": datetime.now(UTC), "sequence": sequence}
    exact, public = exact.replace(**rank), public.replace(**rank)

    standing = [m for m in manifests if not revoked.touches(m) and real.may_repeat(m)]
    if not (exact.problems or run.dry_run):
        texts = {
            REPORT: render_report(public, standing),
            stored.CARD: render_card(public, run.releases.place(release_id)),
            stored.CROISSANT: croissant(public, run.releases.place(release_id)),
        }
        refs = {p: workspace.put(text.encode(), p.split(".")[1]) for p, text in texts.items()}
        public = public.replace(documents=[File(path=p, **dict(ref)) for p, ref in refs.items()])
    page = render_report(exact, standing, is_dry_run=run.dry_run)
    workspace.keep_for(release_id, REPORT, page.encode())
    workspace.keep_for(release_id, MANIFEST, exact.to_json())
    workspace.keep_for(release_id, PUBLIC_MANIFEST, public.to_json())
    return exact if exact.problems else public


def _interrupted(run: Run, manifest: Manifest) -> Manifest | None:
    """The manifest of a run that died while publishing these very files under this id."""
    if not run.releases.paths(run.release_id):
        return None
    kept = run.workspace.kept_for(run.release_id, PUBLIC_MANIFEST)
    earlier = Manifest.from_json(kept, run.release_id) if kept else None
    if not earlier or earlier.problems or earlier.inputs != manifest.inputs:
        return None
    return earlier if earlier.data_files == manifest.data_files else None
