"""Remove real rows and models from the workspace: those that nothing needs, or all of them.

A release's snapshot goes only on evidence: a record at the destination that withdraws the release,
or one in the workspace that shows it was never published. A destination that is unreachable, moved
or empty by mistake gives no such evidence.

Whoever calls `sweep` or `erase` holds the workspace's turn, so no other run is using any file.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from pydantic import ValidationError

from fairrelease.core.audit.results import Audit
from fairrelease.core.catalog.formats import refuse_newer
from fairrelease.core.catalog.manifest import CARD, MANIFEST, Manifest
from fairrelease.core.catalog.releases import Releases
from fairrelease.core.config import Retention
from fairrelease.core.errors import FairreleaseError, InputError, IntegrityError
from fairrelease.core.records import Record
from fairrelease.core.storage.store import GRACE
from fairrelease.core.storage.workspace import Ref, Workspace, refs_in, run_key
from fairrelease.pipeline.outputs import RECIPE, Model, Recipe
from fairrelease.pipeline.provenance import code_digest
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.stage import describe_privately, log

_RECEIPT = "published.json"
# None has a real row or a model. Attempts and probes are empty files, and `turn` is the lock.
_NEVER_ERASED = {"ledger", "answers", "secrets", "attempts", "probes", "turn"}


class Receipt(Record):
    """The workspace's own record that a run was published."""

    format_version: int = 1
    stages: list[str] = []  # the keys of the cached results that it was made from
    erased_at: datetime | None = None  # its snapshot


@dataclass(frozen=True)
class Erased:
    keys: list[str]
    releases: list[str]  # that can no longer be reproduced, by this erasure or an earlier one


@contextmanager
def warning_on_failure(run: Run, what: str) -> Iterator[None]:
    """Log an error in place of raising it, since upkeep must not change how a run ends."""
    try:
        yield
    except Exception as error:
        cause = error if isinstance(error, FairreleaseError) else describe_privately(run, error)
        log.warning("Could not %s, which the next run tries again: %s", what, cause)


@contextmanager
def sweeping(run: Run) -> Iterator[None]:
    """Sweep the workspace when the work inside ends, however it ends."""
    workspace = run.workspace
    with warning_on_failure(run, "remove earlier runs' errors"):
        workspace.remove(workspace.store.listing("errors/"))
    try:
        yield
    finally:
        with warning_on_failure(run, "remove unneeded real rows from the workspace"):
            sweep(workspace, run.releases, run.config.retention, spared=_for_next_run(run))


def note_publication(run: Run) -> None:
    with warning_on_failure(run, "note the release in the workspace"):
        _keep_receipt(
            run.workspace, run.release_id, Receipt(stages=sorted(_reusable(run.workspace)))
        )


def sweep(
    workspace: Workspace,
    releases: Releases,
    retention: Retention | None = None,
    *,
    spared: Collection[str] = (),
    pruned: Collection[str] = (),
    dry_run: bool = False,
) -> list[str]:
    """Remove the files that no standing release needs, and return their keys.

    Other runs keep their reports, for as long as `retention` allows. The keys in `spared` stay
    too, and the releases in `pruned` count as gone already.
    """
    files, now = workspace.store.listing(""), datetime.now(UTC)
    standing = _standing(workspace, releases, files, dry_run=dry_run) - {*pruned}
    needed = {*spared}
    for release_id in standing:
        needed |= {*_receipt(workspace, release_id).stages}
        if recipe := read_recipe(workspace, release_id):
            needed |= _keys([*_inputs(recipe), *recipe.model.values()])
    with suppress(FairreleaseError, OSError):
        for release_id in releases.unfinished_ids():  # the same command finishes these
            needed |= _passed_files(workspace, release_id)

    def is_spent(key: str, age: timedelta) -> bool:
        match key.split("/"):
            case ["objects" | "stages" | "errors", *_]:
                return key not in needed
            case ["runs", release_id, *_, name] if release_id not in standing:
                is_old = retention and age >= max(GRACE, timedelta(days=retention.days or 0))
                return name in (RECIPE, _RECEIPT) or bool(is_old)
            case ["probes", *_]:  # written without the turn
                return age >= GRACE
        return False

    spent = [key for key, written in files.items() if is_spent(key, now - written)]
    workspace.remove([] if dry_run else spent)
    return spent


def erase(workspace: Workspace, releases: Releases, *, dry_run: bool) -> Erased:
    """Remove every file but those that are known to hold nothing real.

    A release with `privacy` is made again from noisy counts alone, so its recipe stays.
    """
    files, kept, lost = workspace.store.listing(""), set(), []
    for release_id in sorted(_standing(workspace, releases, files, dry_run=dry_run)):
        recipe, erased_at = None, None
        with suppress(InputError, IntegrityError):  # what cannot be read may hold anything
            recipe = read_recipe(workspace, release_id)
        if recipe and recipe.measured:
            kept |= {run_key(release_id, RECIPE), *_keys(_inputs(recipe))}
        else:
            lost.append(release_id)
            erased_at = _receipt(workspace, release_id).erased_at or datetime.now(UTC)
        kept.add(run_key(release_id, _RECEIPT))
        if not dry_run:
            _keep_receipt(workspace, release_id, Receipt(erased_at=erased_at))
    doomed = [key for key in files if key not in kept and key.split("/")[0] not in _NEVER_ERASED]
    workspace.remove([] if dry_run else doomed)
    return Erased(doomed, lost)


def refuse_erased(workspace: Workspace, release_id: str) -> None:
    if erased_at := _receipt(workspace, release_id).erased_at:
        raise InputError(
            f"The real rows of release {release_id} were erased on {erased_at:%Y-%m-%d}, so it "
            "cannot be reproduced; `fairrelease verify` still checks its files."
        )


def _standing(
    workspace: Workspace, releases: Releases, keys: Iterable[str], *, dry_run: bool
) -> set[str]:
    """The runs that were published, or may have been, and are not known to be withdrawn.

    A release that the destination has is given a receipt, if it lacks one.
    """
    paths = [path for key in keys if len(path := key.split("/")) == 3 and path[0] == "runs"]
    published = {release_id for _, release_id, name in paths if name == _RECEIPT}
    others = {release_id for _, release_id, name in paths if name == RECIPE} - published
    try:
        found, withdrawn = set(filter(releases.exists, others)), releases.withdrawn_ids()
        has_answered = True
    except (FairreleaseError, OSError):
        found, withdrawn, has_answered = set(), set(), False
    for release_id in [] if dry_run else found - withdrawn:
        _keep_receipt(workspace, release_id, Receipt())

    def may_be_published(release_id: str) -> bool:
        try:
            manifest = _manifest(workspace, release_id)
        except (InputError, IntegrityError):
            return True
        if not (manifest and CARD in manifest.paths):  # which no block or dry run has
            return False
        # A missing receipt says nothing of a run of another version, which may write none.
        return not has_answered or manifest.versions.get("code") != code_digest()

    return (published | found | set(filter(may_be_published, others - found))) - withdrawn


def _for_next_run(run: Run) -> set[str]:
    """The keys that an ending run leaves behind, so that the next need not train again.

    They are its errors, its model, and files that passed the audit but were not published. A model
    that failed a privacy gate may hold someone's values, and goes with the rows.
    """
    workspace, results = run.workspace, run.workspace.results
    keys = {*workspace.store.listing("errors/")}
    audits = [result for result in results.values() if isinstance(result, Audit)]
    if any(gate.gate == "privacy" and gate.blocks for audit in audits for gate in audit.gates):
        return keys
    if not workspace.kept_for(run.release_id, _RECEIPT):
        keys |= _passed_files(workspace, run.release_id)
    models = [result for result in results.values() if isinstance(result, Model)]
    keys |= _keys(ref for model in models for ref in model.files.values())
    return keys | _reusable(workspace, keys)


def _reusable(workspace: Workspace, kept: Collection[str] = ()) -> set[str]:
    """The keys of this run's cached results that are of use once all but `kept` is removed.

    A model is: the same source puts its training rows back, under the same name.
    """
    return {
        key
        for key, result in workspace.results.items()
        if isinstance(result, Model) or _keys(refs_in(result)) <= {*kept}
    }


def _inputs(recipe: Recipe) -> Iterator[Ref]:
    """The files that `reproduce` reads. It makes the training rows and the model again."""
    snapshot = recipe.snapshot.replace(as_read=[])
    return refs_in(recipe.replace(snapshot=snapshot, training_rows=None, model={}))


def _passed_files(workspace: Workspace, release_id: str) -> set[str]:
    with suppress(InputError, IntegrityError):
        if (manifest := _manifest(workspace, release_id)) and not manifest.problems:
            return _keys(Ref.named(file.path, file.sha256, file.size) for file in manifest.files)
    return set()


def _keys(refs: Iterable[Ref]) -> set[str]:
    return {ref.key for ref in refs}


def _manifest(workspace: Workspace, release_id: str) -> Manifest | None:
    stored = workspace.kept_for(release_id, MANIFEST)
    return None if stored is None else Manifest.from_json(stored, release_id)


def read_recipe(workspace: Workspace, release_id: str) -> Recipe | None:
    stored, where = workspace.kept_for(release_id, RECIPE), workspace.place(release_id, RECIPE)
    if stored is None:
        return None
    refuse_newer(stored, Recipe.model_fields["format_version"].default, where)
    try:
        return Recipe.model_validate_json(stored)
    except ValidationError:
        raise IntegrityError(
            f"{where} is damaged, so what its release needs is unknown; restore it or delete it."
        ) from None


def _receipt(workspace: Workspace, release_id: str) -> Receipt:
    """A damaged one reads as blank: that it is there is what keeps the snapshot."""
    try:
        return Receipt.model_validate_json(workspace.kept_for(release_id, _RECEIPT) or b"")
    except ValidationError:
        return Receipt()


def _keep_receipt(workspace: Workspace, release_id: str, receipt: Receipt) -> None:
    workspace.keep_for(release_id, _RECEIPT, receipt.model_dump_json().encode())
