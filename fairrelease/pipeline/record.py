"""Build a run's manifest as its stages finish, and file it in the workspace."""

from datetime import UTC, datetime

from pydantic import Field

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
from fairrelease.ingest.relations import unkept_notes
from fairrelease.ingest.snapshot import Snapshot
from fairrelease.pipeline import disclosure
from fairrelease.pipeline.history import SUITE, History
from fairrelease.pipeline.outputs import RECIPE, Candidate, Measured, Model, Recipe, Split
from fairrelease.pipeline.provenance import environment
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.stage import owner_log, stage
from fairrelease.reports.croissant import croissant
from fairrelease.reports.pages import render_card, render_report
from fairrelease.tables import duration_units


class _Audited(Manifest):
    """An exact manifest, with the blurred one that was made while the real rows were at hand."""

    public: Manifest = Field(exclude=True)


def begin_manifest(run: Run, snapshot: Snapshot, history: History, checks: list[Check]) -> Manifest:
    same = history.identical
    forced = [f"forced, with the inputs of release {same.release_id}"] if same else []
    returned = f"The source, config and code went back to those of release {history.returns_to}"
    manifest = Manifest(
        name=run.config.name,
        release_id=run.release_id,
        created_at=datetime.now(UTC),
        inputs=history.inputs,
        config=run.config.public(),
        source=snapshot.record,
        versions=environment(),
        workspace_folder=run.workspace.folder,
        overrides=forced,
        notes=[*snapshot.notes, returned] if history.returns_to else snapshot.notes,
    )
    return add_checks(manifest, checks)


def add_checks(manifest: Manifest, checks: list[Check]) -> Manifest:
    """A change since the last release that was let through goes on record."""
    allowed = [c for c in checks if c.suite == SUITE and not c.passed and not c.blocking]
    return manifest.replace(
        checks=manifest.checks + checks,
        overrides=manifest.overrides + [f"allowed: expected {c.expectation}" for c in allowed],
    )


def unmet_checks(manifest: Manifest) -> list[str]:
    """Name the sets of checks that block. Their own words are not yet blurred."""
    unmet = (check.suite for check in manifest.checks if check.blocking and not check.passed)
    return [f"{suite}: an expectation is not met" for suite in dict.fromkeys(unmet)]


@stage("record", problems=unmet_checks)
def record(
    run: Run,
    manifest: Manifest,
    snapshot: Snapshot,
    history: History,
    split: Split,
    model: Model,
    audited: list[tuple[Candidate, Audit]],
    measured: Measured | None = None,
) -> Manifest:
    changes = history.changes(split.concealed_rows(run.workspace).population.table, model.graph)
    if changes:
        owner_log.info("Since %s: %s", changes.release_id, changes)
    real_rows = [snapshot.fingerprint, split.held_out.sha256]
    attempts = run.workspace.earlier_attempts(real_rows, run.attempt_id)
    elsewhere = dict(model.environment.items() - manifest.versions.items())
    checksums = {file.sha256 for made, _ in audited for file in made.files}
    units = duration_units(run.workspace.get_arrow(snapshot.template).schema)
    exact = manifest.replace(
        source=manifest.source.replace(units=units),
        versions=manifest.versions | {f"{n} (training)": elsewhere[n] for n in sorted(elsewhere)},
        checks=manifest.checks + history.revived(run, checksums),
        split=SplitRecord(**dict(split), earlier_attempts=attempts),
        notes=[*manifest.notes, *split.notes, *unkept_notes(split.relations, model.relations)],
        relations=model.relations,
        seeds={"config": run.config.seed, "train": model.seed},
        device=model.device,
        graph=model.graph,
        training=model.training,
        changes=changes,
        datasets={made.definition: Dataset(**dict(made), audit=own) for made, own in audited},
    )

    candidates = [made for made, _ in audited]
    public = None if measured else disclosure.blurred(run, exact, snapshot, split, candidates)
    recipe = Recipe(
        snapshot=snapshot,
        training_rows=split.train,
        model=model.files,
        generation_device=candidates[0].device,
        measured=measured,
    )
    run.workspace.keep_for(run.release_id, RECIPE, recipe.model_dump_json().encode())
    return _Audited(**dict(exact), public=public) if public else exact


@stage("report")
def report(run: Run, manifest: Manifest) -> Manifest:
    """Date and rank the manifest, and write its documents, which the workspace always keeps.

    Return the public manifest, or the exact one of a run that is blocked, for its owner.
    """
    workspace, release_id = run.workspace, run.release_id
    exact, public = manifest, _public(run, manifest)
    if not exact.problems and (interrupted := _interrupted(run, public)):
        return interrupted
    manifests, revoked = run.releases.history(), run.releases.revoked()
    sequence = max((earlier.sequence for earlier in manifests), default=0) + 1
    rank = {"created_at": datetime.now(UTC), "sequence": sequence}
    exact, public = exact.replace(**rank), public.replace(**rank)

    standing = [earlier for earlier in manifests if not revoked.touches(earlier)]
    standing = [earlier for earlier in standing if earlier.privacy or not exact.privacy]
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


def _public(run: Run, manifest: Manifest) -> Manifest:
    if isinstance(manifest, _Audited):
        return manifest.public
    return manifest if manifest.privacy else disclosure.withheld(manifest, run.config)


def _interrupted(run: Run, manifest: Manifest) -> Manifest | None:
    """The manifest of a run that died while publishing these very files under this id."""
    if not run.releases.paths(run.release_id):
        return None
    kept = run.workspace.kept_for(run.release_id, PUBLIC_MANIFEST)
    earlier = Manifest.from_json(kept, run.release_id) if kept else None
    if not earlier or earlier.problems or earlier.inputs != manifest.inputs:
        return None
    return earlier if earlier.data_files == manifest.data_files else None
