"""What earlier releases mean for this run: nothing to do, a reason to block, or news to report."""

import re
from collections.abc import Callable
from contextlib import suppress

import pandas as pd

from fairrelease.auditing.histograms import drift
from fairrelease.auditing.results import MIN_SHOWN_PEOPLE, RARE, Check
from fairrelease.catalog.diff import edge_changes, schema_changes
from fairrelease.catalog.maintenance import left_behind
from fairrelease.catalog.manifest import Changes, GraphEdge, Manifest, SourceRecord
from fairrelease.catalog.publication import require_unused
from fairrelease.catalog.releases import Releases
from fairrelease.catalog.state import Pointer, Revoked, read_pointer
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.fairness.attributes import groupings, plain_attributes
from fairrelease.decaf.schema.columns import is_number
from fairrelease.decaf.schema.scales import primitive_table
from fairrelease.errors import IntegrityError
from fairrelease.ingest.columns import modelled
from fairrelease.ingest.snapshot import Snapshot
from fairrelease.pipeline.cleanup import is_erased, read_recipe
from fairrelease.pipeline.outputs import Recipe, Split
from fairrelease.pipeline.run import Run
from fairrelease.records import Record

SUITE = "history"
_ALLOW = "if that is intended, run once with --allow-changes"


class History(Record):
    """What a run knows of the releases before it."""

    inputs: str
    identical: Manifest | None  # a release of the same inputs, which leaves this run nothing to do
    is_rolled_back: bool  # and an owner took latest away from those inputs
    returns_to: str | None  # a release of the same inputs that others have followed
    previous: Manifest | None  # the release that this one would follow
    last: Manifest | None  # the same, if this one may repeat its figures, groups and graph
    recipe: Recipe | None  # of `previous`, if the workspace has it
    returning: Recipe | None  # of `returns_to`, if its files may be made again
    is_outdated: bool  # so that no row of `previous` may stay, nor any random draw
    revoked: Revoked  # with each dataset's `origin` among the files
    revoked_before: list[Manifest]  # releases of the same inputs that have a revoked file
    rolled_back: dict[str, str]  # by SHA-256, the release of each file that a rollback left behind

    def has_same_config(self, run: Run) -> bool:
        """Whether the last release was made as the config now asks, if from other rows."""
        return bool(self.previous and self.previous.config == run.config.public())

    def checks(self, run: Run, snapshot: Snapshot) -> list[Check]:
        """Check that the source is no revoked one, and has lost nothing since the last release."""
        checks = [_revoked("inputs than those of " + self._named(m)) for m in self.revoked_before]
        if not self.previous:
            return checks
        before, allowed, name = self.previous.source, run.config.changes, self.previous.release_id
        n_before = f"{before.rows:,} " if self.last else ""
        columns, datasets = self.shape_checks(run, snapshot.record)
        return [
            *checks,
            columns,
            Check(
                suite=SUITE,
                expectation=f"at least {allowed.min_rows:.0%} of the {n_before}source rows "
                f"of release {name}, and found {snapshot.rows:,}",
                passed=snapshot.rows >= allowed.min_rows * before.rows,
                blocking=not run.allow_changes,
                remedy=f"{_ALLOW} or set `changes.min_rows`",
            ),
            *(
                Check(
                    suite=SUITE,
                    expectation=f"at least {allowed.min_rows:.0%} of the rows that {table!r} had "
                    f"for release {name}",
                    passed=snapshot.tables[table].rows >= allowed.min_rows * then.rows,
                    blocking=not run.allow_changes,
                    remedy=f"{_ALLOW} or set `changes.min_rows`",
                )
                for table, then in (self.recipe.snapshot.tables if self.recipe else {}).items()
                if table in snapshot.tables
            ),
            datasets,
            *self._privacy_checks(run),
        ]

    def shape_checks(self, run: Run, source: SourceRecord) -> list[Check]:
        """Check the columns and the datasets, which rest on nothing but types and the config."""
        if not (previous := self.previous):
            return []
        if not self.last:  # `privacy` was turned on, and stores made-up identifiers in its own way
            kept = {n: how for n, how in source.stored_as.items() if source.columns[n] != "id"}
            source = source.replace(stored_as=kept)
        name, changed = previous.release_id, ", ".join(schema_changes(previous.source, source))
        lost = [kind for kind in previous.datasets if kind not in run.config.definitions]
        columns = Check(
            suite=SUITE,
            expectation=f"the columns of release {name}" + (changed and f", but {changed}"),
            passed=not changed,
            blocking=not (run.config.changes.allow_schema or run.allow_changes),
            remedy=f"{_ALLOW} or set `changes.allow_schema`",
        )
        datasets = _nothing_lost(
            run, f"the datasets of release {name}", "`definitions` lacks", lost
        )
        return [columns, datasets]

    def _privacy_checks(self, run: Run) -> list[Check]:
        if not (self.last and self.last.privacy):
            return []
        expected = f"the differential privacy of release {self.last.release_id}"
        lost = [] if run.config.privacy else ["`privacy`"]
        return [_nothing_lost(run, expected, "the config lacks", lost)]

    def group_checks(self, run: Run, split: Split) -> list[Check]:
        """Check that the training side has every group that the last release judged."""
        if not self.last:
            return []
        rows = split.training_side(run.workspace, self.last.config["protected"])
        expected = f"the protected groups that release {self.last.release_id} judged"
        lost = lost_groups(self.last, rows, run.config.rare_below)
        return [_nothing_lost(run, expected, "the release would lack", lost)]

    def revived(self, run: Run, checksums: set[str]) -> list[Check]:
        """Check that no file or origin is one that was withdrawn. Other inputs can give those."""
        origins = sorted({self.revoked.files[c] for c in checksums & self.revoked.files.keys()})
        left = sorted({self.rolled_back[c] for c in checksums & self.rolled_back.keys()})
        return [_revoked(f"files than those of release {origin}") for origin in origins] + [
            Check(
                suite=SUITE,
                expectation=f"other files than those of release {origin}, which was rolled back",
                passed=False,
                blocking=not run.force,
                remedy="mend the source or the config, or run once with --force",
            )
            for origin in left
            if not self.identical  # which is on record as forced
        ]

    def pinned_graph(self, run: Run, snapshot: Snapshot) -> list[GraphEdge] | None:
        """Return the last release's graph, if the config pins it."""
        if not (run.config.graph.pin and self.last):
            return None
        if odd := set(modelled(snapshot.types)) ^ set(modelled(self.last.source.columns)):
            raise InputError(
                f"The graph is pinned, but column {min(odd)!r} came or went since release "
                f"{self.last.release_id}; turn `graph.pin` off for one release."
            )
        # An identifier is a node only on nights when some of its values are missing.
        return [e for e in self.last.graph if {e.parent, e.child} <= set(snapshot.modelled)]

    def changes(self, train: pd.DataFrame, graph: list[GraphEdge]) -> Changes | None:
        """Return the drift and the changed edges since the last release."""
        if not (self.last and self.last.split):
            return None
        histograms = self.last.split.histograms
        shares = {name: histogram.shares for name, histogram in histograms.items()}
        added, removed = edge_changes(self.last.graph, graph)
        since, moved = self.last.release_id, drift(histograms, shares, train)
        return Changes(release_id=since, drift=moved, added_edges=added, removed_edges=removed)

    def _named(self, identical: Manifest) -> str:
        if identical.release_id in self.revoked.releases:
            return f"release {identical.release_id}"
        origin = min(self.revoked.datasets(identical).values())
        return f"release {identical.release_id}, since it has a file of release {origin}"


def read_history(
    run: Run, inputs: str, may_repeat: Callable[[Manifest], bool] = lambda _: True
) -> History:
    """Work out what the dataset's releases mean for a run that has this digest of its inputs.

    Inputs that return make a new release, so they meet every check and latest moves forward.
    """
    releases = run.releases
    manifests, revoked = releases.history(), releases.revoked()
    try:
        pointer = read_pointer(releases.store)
    except IntegrityError:
        pointer = Pointer(release_id=None)
    standing = {m.release_id: m for m in manifests if not revoked.touches(m)}
    same = [release_id for release_id, manifest in standing.items() if manifest.inputs == inputs]

    last = standing.get(pointer.release_id or "") or next(iter(standing.values()), None)
    recipe, is_outdated = _inheritance(run, last, revoked)
    if last and last.continues and is_outdated and last.release_id != run.release_id:
        same = [name for name in same if name != last.release_id]  # the same rows give new files

    if is_rolled_back := _is_rolled_back(releases, pointer, same):
        identical_id: str | None = same[0]
    else:
        # The run's own id may be given again, and the newest release may have just missed latest.
        missed = [m.release_id for m in manifests[:1] if not pointer.has_reached(m.rank)]
        current = [name for name in same if name in (pointer.release_id, run.release_id, *missed)]
        identical_id = next(filter(releases.is_intact, current), None)
    if run.force or not identical_id:
        require_unused(releases, run.release_id)
    left = left_behind(releases, pointer)
    served = {mark for name, m in standing.items() if name not in left for mark in _marks(m)}
    files = {mark: m.release_id for m in standing.values() for mark in _marks(m)}
    origins = {m.datasets[n].origin: by for m in manifests for n, by in revoked.datasets(m).items()}
    has_returned = same and not identical_id and pointer.release_id not in same
    returns_to = same[0] if has_returned and not run.config.privacy else None
    returning, is_too_old = _inheritance(run, standing.get(returns_to or ""), revoked)
    return History(
        inputs=inputs,
        identical=standing[identical_id] if identical_id else None,
        is_rolled_back=is_rolled_back,
        returns_to=returns_to,
        previous=last,
        last=last if last and may_repeat(last) else None,
        recipe=recipe,
        returning=None if is_too_old or is_outdated else returning,
        is_outdated=is_outdated,
        revoked=revoked.replace(files=origins | revoked.files),
        revoked_before=[m for m in manifests if m.inputs == inputs and revoked.touches(m)],
        rolled_back={checksum: name for checksum, name in files.items() if checksum not in served},
    )


def _marks(manifest: Manifest) -> set[str]:
    """A dataset that continues another has new files each time, but its origin stays."""
    origins = (dataset.origin for dataset in manifest.datasets.values())
    return {*origins, *(file.sha256 for file in manifest.filled_files)}


def _inheritance(run: Run, last: Manifest | None, revoked: Revoked) -> tuple[Recipe | None, bool]:
    """Return a release's recipe, and whether that release is outdated.

    It is after `erase` or a revocation, and once its oldest rows are due.
    """
    if not last:
        return None, bool(revoked.releases)
    recipe = None
    with suppress(IntegrityError, InputError):  # the sweep reports it
        recipe = read_recipe(run.workspace, last.release_id)
    has_revoked = recipe and recipe.stream and revoked.releases - {*recipe.stream.revoked}
    is_due = last.continues and run.today > last.continues.until
    return recipe, bool(has_revoked or is_due or is_erased(run.workspace, last.release_id))


def _is_rolled_back(releases: Releases, pointer: Pointer, same: list[str]) -> bool:
    """Whether an owner took latest away from the releases that have this run's inputs."""
    if not same or pointer.release_id in same:
        return False
    return pointer.replaced in same or set(same) <= left_behind(releases, pointer)


def _nothing_lost(run: Run, expected: str, lacks: str, lost: list[str]) -> Check:
    return Check(
        suite=SUITE,
        expectation=f"{expected}, but {lacks} {', '.join(lost)}" if lost else expected,
        passed=not lost,
        blocking=not run.allow_changes,
        remedy=_ALLOW,
    )


def _revoked(what: str) -> Check:
    expectation = f"other {what}, which was revoked"
    remedy = "mend the source or the config, or choose another seed"
    return Check(suite=SUITE, expectation=expectation, passed=False, remedy=remedy)


def lost_groups(last: Manifest, rows: pd.DataFrame, rare_below: int) -> list[str]:
    """Name the groups that a release judged and these rows lack, or have a rare few of."""
    sizes, least = _sizes(last, rows), min(rare_below, MIN_SHOWN_PEOPLE)
    judged = {
        (rate.partition, rate.group)
        for dataset in last.datasets.values()
        for gate in dataset.audit.gates
        for rate in gate.groups
        if rate.judged and rate.rows and RARE not in rate.group and not rate.is_pool
    }
    return [
        f"{group!r} of {partition}"
        for partition, group in sorted(judged)
        if partition in sizes and sizes[partition].get(_label(group), 0) < least
    ]


def _sizes(last: Manifest, rows: pd.DataFrame) -> dict[str, pd.Series]:
    """Rows by group as the release divided them, so that new `cuts` lose nobody.

    A column that is gone or can no longer be cut is left to the check of the schema.
    """
    cuts = {name: column["cuts"] for name, column in last.config.get("columns", {}).items()}
    table = primitive_table(rows[rows.columns.intersection(last.config["protected"])])
    usable = [
        attribute
        for attribute in last.source.attributes or plain_attributes(last.config["protected"], cuts)
        if {*attribute.protected} <= {*table}
        and (not attribute.cuts or is_number(table[attribute.protected[0]]))
    ]
    return {
        grouping.name: grouping.groups(table).value_counts().groupby(_label).sum()
        for grouping in groupings(usable)
    }


def _label(group: str) -> str:
    """The same for 7 and 7.0, since a code may be read as either."""
    return re.sub(r"\.0(?=$| & )", "", group)
