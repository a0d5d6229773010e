"""Remove real rows and models from the workspace: those that nothing needs, or all of them.

A run leaves a receipt in the workspace just before it publishes. Its snapshot then stays until the
destination records that the release was revoked or pruned. A destination that is unreachable, or
empty by mistake, records nothing, and so costs no release its snapshot.

Whoever calls `sweep` or `erase` holds the workspace's turn, so no other run is using any file.
"""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import ValidationError

from fairrelease.catalog.manifest import CARD, MANIFEST, PUBLIC_MANIFEST, Manifest
from fairrelease.catalog.migrations import RECIPE_FORMAT, migrate_recipe, refuse_newer
from fairrelease.catalog.releases import Releases
from fairrelease.config import Retention
from fairrelease.decaf.errors import FairreleaseError, InputError
from fairrelease.errors import IntegrityError
from fairrelease.pipeline.outputs import RECIPE, Candidate, Model, Recipe
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.stage import describe_privately, log
from fairrelease.storage.store import GRACE
from fairrelease.storage.workspace import Ref, Workspace, digest_in, refs_in, run_key

REUSE = timedelta(days=7)
"""How long the work of a run that published nothing is kept for the next, its real rows apart."""

_RECEIPT = "published"  # an empty file
_ERASED = ("objects/", "stages/", "runs/", "errors/")
_NEVER_ERASED = ("ledger/", "answers/", "secrets/", "attempts/", "probes/", "turn")


@dataclass(frozen=True)
class Erased:
    """What `erase` removed, or in a dry run would remove, and what it left."""

    keys: list[str]
    releases: list[str]  # that can no longer be reproduced, by this erasure or an earlier one
    strays: list[str]  # the keys of files that fairrelease did not write, and left


def keep_receipt(workspace: Workspace, release_id: str) -> None:
    """Note in the workspace that a run is about to publish, so that its snapshot is kept."""
    workspace.keep_for(release_id, _RECEIPT, b"")


@contextmanager
def sweeping(run: Run) -> Iterator[None]:
    """Sweep the workspace when the work inside ends. Neither changes how the other ends."""
    try:
        yield
    finally:
        try:
            # Its publication may have failed at the last step, after the receipt.
            failed = {run.release_id} & _asked(run.releases.unfinished_ids)
            sweep(run.workspace, run.releases, run.config.retention, gone=failed, reuse=REUSE)
        except Exception as error:
            cause = error if isinstance(error, FairreleaseError) else describe_privately(run, error)
            log.warning("Could not remove unneeded real rows, which the next run tries: %s", cause)


def sweep(
    workspace: Workspace,
    releases: Releases,
    retention: Retention | None = None,
    *,
    gone: Collection[str] = (),
    reuse: timedelta = timedelta(0),
    dry_run: bool = False,
) -> list[str]:
    """Remove the files that no standing release needs, and return their keys.

    Args:
        retention: With it, the reports of other runs go too, once they are old enough.
        gone: Runs that the caller knows to have no release.
        reuse: How long to keep other models, and files that passed their audit.
    """
    now = datetime.now(UTC)
    ages = {key: now - written for key, written in workspace.store.listing("").items()}
    recent = {key for key, age in ages.items() if age < reuse}
    withdrawn = _asked(releases.withdrawn_ids)
    standing = _standing(workspace, releases, ages, withdrawn) - {*gone}

    needed: set[str] = set()  # by SHA-256
    for name in sorted(standing):
        if recipe := read_recipe(workspace, name):
            needed |= _digests([*_inputs(recipe), *recipe.model.values()])
    # The same command finishes an interrupted publication, from these very files.
    unpublished = _runs_with(PUBLIC_MANIFEST, recent) - standing - withdrawn
    for name in unpublished | _asked(releases.unfinished_ids):
        needed |= _passed_files(workspace, name)
    leaky: set[str] = set()
    for name in _runs_with(RECIPE, ages) - standing:
        with suppress(InputError, IntegrityError):
            if _failed_privacy(workspace, name) and (recipe := read_recipe(workspace, name)):
                leaky |= _digests(recipe.model.values())
    models = _models(workspace, ages)
    for key in models.keys() & recent:
        needed |= models[key] - leaky
    for key in (key for key in recent if key.startswith("stages/generate")):
        needed |= _ages_of_kept_files(workspace, key, needed)

    def is_spent(key: str) -> bool:
        if key in models:  # the same source puts its training rows back, under the same name
            return not models[key] <= needed
        match key.split("/"):
            case ["objects", name] if digest := digest_in(name):
                return digest not in needed
            case ["stages", name] if digest_in(name):
                return key not in recent or not workspace.referred_to(key) <= needed
            case ["errors" | "probes", name] if digest_in(name):
                return ages[key] >= GRACE
            case ["runs", release_id, name] if release_id not in standing:
                is_old = retention and ages[key] >= max(GRACE, timedelta(days=retention.days or 0))
                return name in (RECIPE, _RECEIPT) or bool(is_old)
        return False

    spent = [*filter(is_spent, ages)]
    workspace.remove([] if dry_run else spent)
    return spent


def erase(workspace: Workspace, releases: Releases, *, dry_run: bool) -> Erased:
    """Remove every row, model, report and traceback.

    A release with `privacy` is made again from noisy counts alone, so its recipe stays.
    """
    files, kept, lost = workspace.store.listing(""), set(), []
    for release_id in sorted(_standing(workspace, releases, files, _asked(releases.withdrawn_ids))):
        recipe = None
        with suppress(InputError, IntegrityError):  # what cannot be read may hold anything
            recipe = read_recipe(workspace, release_id)
        if recipe and recipe.measured:
            kept |= {run_key(release_id, RECIPE), *(ref.key for ref in _inputs(recipe))}
        else:
            lost.append(release_id)
        kept.add(run_key(release_id, _RECEIPT))
        if not dry_run:
            keep_receipt(workspace, release_id)
    doomed = [key for key in files if key.startswith(_ERASED) and key not in kept]
    workspace.remove([] if dry_run else doomed)
    return Erased(doomed, lost, [k for k in files if not k.startswith(_ERASED + _NEVER_ERASED)])


def vanished_releases(workspace: Workspace, releases: Releases) -> list[str]:
    """The releases whose snapshots stay though the destination lacks them, with no event."""
    keys = workspace.store.listing("runs/")
    kept = _standing(workspace, releases, keys, releases.withdrawn_ids()) & _runs_with(RECIPE, keys)
    return sorted(kept - {*releases.ids()})


def is_erased(workspace: Workspace, release_id: str) -> bool:
    """Whether a release was published from this workspace, and `erase` has removed its rows."""
    receipt, recipe = (workspace.kept_for(release_id, name) for name in (_RECEIPT, RECIPE))
    return receipt is not None and recipe is None


def read_recipe(
    workspace: Workspace, release_id: str, settings: Mapping[str, Any] | None = None
) -> Recipe | None:
    """A run's recipe, if it has one. To follow it, give the `settings` of its manifest."""
    stored, where = workspace.kept_for(release_id, RECIPE), workspace.place(release_id, RECIPE)
    if stored is None:
        return None
    refuse_newer(stored, RECIPE_FORMAT, where)
    try:
        migrate_recipe(fields := json.loads(stored), settings or {})
        return Recipe.model_validate(fields)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise IntegrityError(
            f"{where} is damaged, so what its release needs is unknown; restore it or delete it."
        ) from None


def _standing(
    workspace: Workspace, releases: Releases, keys: Collection[str], withdrawn: set[str]
) -> set[str]:
    """The runs that were published, or may have been, and are not known to be withdrawn."""

    def may_be_published(release_id: str) -> bool:
        """Earlier versions left no receipt, but a manifest that lists a card if it was to ship."""
        try:
            manifest = _manifest(workspace, release_id, MANIFEST)
        except (InputError, IntegrityError):
            return True
        return manifest is not None and CARD in manifest.paths

    published, listed = _runs_with(_RECEIPT, keys), _asked(releases.ids)
    others = _runs_with(RECIPE, keys) - published
    return (published | {n for n in others if n in listed or may_be_published(n)}) - withdrawn


def _asked(question: Callable[[], Iterable[str]]) -> set[str]:
    """The ids that the destination answers with, or none if it cannot."""
    with suppress(FairreleaseError, OSError):
        return {*question()}
    return set()


def _runs_with(name: str, keys: Iterable[str]) -> set[str]:
    paths = (key.split("/") for key in keys)
    return {path[1] for path in paths if path[0] == "runs" and path[2:] == [name]}


def _inputs(recipe: Recipe) -> Iterator[Ref]:
    """The files that `reproduce` reads. It makes the training rows and the model again."""
    snapshot = recipe.snapshot.replace(as_read=[])
    return refs_in(recipe.replace(snapshot=snapshot, training_rows=None, model={}))


def _models(workspace: Workspace, keys: Iterable[str]) -> dict[str, set[str]]:
    """The files of each cached model, by the key of its record."""
    models = {}
    for key in (key for key in keys if key.startswith("stages/train")):
        with suppress(ValidationError):
            model = Model.model_validate_json(workspace.store.read(key) or b"")
            models[key] = _digests(model.files.values())
    return models


def _ages_of_kept_files(workspace: Workspace, key: str, needed: set[str]) -> set[str]:
    """What a cached dataset needs beside its Parquet, if that stays."""
    with suppress(ValidationError):
        made = Candidate.model_validate_json(workspace.store.read(key) or b"")
        return _digests(refs_in(made.ages)) if _digests(made.parts) <= needed else set()
    return set()


def _failed_privacy(workspace: Workspace, release_id: str) -> bool:
    """Whether a run failed a privacy gate, so that its model may hold someone's values."""
    manifest = _manifest(workspace, release_id, MANIFEST)
    audits = [dataset.audit for dataset in manifest.datasets.values()] if manifest else []
    return any(gate.gate == "privacy" and gate.blocks for audit in audits for gate in audit.gates)


def _passed_files(workspace: Workspace, release_id: str) -> set[str]:
    with suppress(InputError, IntegrityError):
        manifest = _manifest(workspace, release_id, PUBLIC_MANIFEST)
        if manifest and not manifest.problems:
            return {file.sha256 for file in manifest.files}
    return set()


def _digests(refs: Iterable[Ref]) -> set[str]:
    return {ref.sha256 for ref in refs}


def _manifest(workspace: Workspace, release_id: str, name: str) -> Manifest | None:
    stored = workspace.kept_for(release_id, name)
    return None if stored is None else Manifest.from_json(stored, release_id)
