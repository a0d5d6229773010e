"""The disclosure control: from a run's exact manifest to the one that may leave the workspace.

The report, the card, the Croissant file, the events and Prefect's artifacts are all made from that
one. A release under differential privacy is made from noisy counts, and needs no blurring.
"""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from fairrelease.auditing.blurring import AuditBlur
from fairrelease.auditing.evaluation import EvaluationSet
from fairrelease.auditing.findings import PairPicture
from fairrelease.auditing.histograms import Histogram, picture_in
from fairrelease.auditing.noise import Noise, flattened, row_weights, rows_of_a_person
from fairrelease.auditing.results import MIN_SHOWN_PEOPLE, Check
from fairrelease.auditing.withholding import (
    has_number,
    rebuilt,
    without_findings,
    without_numbers,
)
from fairrelease.catalog.manifest import (
    Changes,
    Dataset,
    Manifest,
    Phase,
    SourceRecord,
    SplitRecord,
)
from fairrelease.config import Config
from fairrelease.decaf.fairness.definitions import Reached
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.decaf.schema.scales import primitive_table
from fairrelease.ingest.snapshot import Snapshot
from fairrelease.pipeline.outputs import Prepared, first_rows
from fairrelease.pipeline.provenance import digest
from fairrelease.pipeline.run import Run
from fairrelease.records import sha256
from fairrelease.storage.workspace import Workspace

SECRET = "secrets/noise-v1.key"
_NO_FIGURES = "name release_id sequence created_at config versions workspace_folder"
_COUNTED_ROWS = re.compile(r"([\d,]+) (source rows (?:break the rule|weigh 0,) .*)")


def blurred(run: Run, exact: Manifest, prepared: Prepared) -> Manifest:
    """Make the public manifest of a run that was audited."""
    workspace, snapshot, split = run.workspace, prepared.snapshot, prepared.split
    train, held_out = split.train.get(workspace), split.held_out.with_features(workspace)
    real = split.real_train.with_features(workspace)
    rows_digest = digest(_unordered(real), _unordered(held_out), snapshot.rows, snapshot.rows_read)
    evaluation = EvaluationSet(run.config, real.primitive, held_out.primitive, snapshot.attributes)
    person_rows = rows_of_a_person(evaluation.people[evaluation.typical])
    noise = Noise(_secret(workspace, snapshot), rows_digest, person_rows)
    made = {name: first_rows(workspace, snapshot, d) for name, d in exact.datasets.items()}
    return _Blur(
        exact, run.config, noise, evaluation, train.population, real.population, made
    ).manifest()


def withheld(exact: Manifest, config: Config) -> Manifest:
    """Make the public manifest of a run that stopped before its audit. It says only why."""
    return rebuilt(
        exact,
        _NO_FIGURES,
        source=SourceRecord(fingerprint="", rows=0, rows_without_target=0, columns={}),
        checks=[_check(check, config, None) for check in exact.checks],
        refusal=exact.refusal and without_numbers(exact.refusal),
    )


def _secret(workspace: Workspace, snapshot: Snapshot) -> bytes:
    """Return the noise's secret, which the first run makes from its rows.

    A random one would give the same rows new noise in each new workspace, to be averaged.
    """
    while not (secret := workspace.store.read(SECRET)):
        workspace.store.swap(SECRET, secret, digest(SECRET, snapshot.parts).encode())
    return secret


def _unordered(real: RealRows) -> str:
    """A digest of the rows that is the same in any order, since a query may shuffle them."""
    hashes = pd.util.hash_pandas_object(real.primitive.everyone.table, index=False)
    return sha256(np.sort(hashes).tobytes())


def _check(check: Check, config: Config, unexpected_rows: int | None) -> Check:
    """Take what was found out of a check. The words of the user's suite stay, as theirs."""
    is_users = bool(config.expectations) and check.suite == Path(config.expectations or "").name
    return rebuilt(
        check,
        "suite column passed blocking",
        expectation=check.expectation if is_users else without_findings(check.expectation),
        remedy=check.remedy and without_numbers(check.remedy),
        unexpected_rows=unexpected_rows,
    )


def _cell_keys(name: str, cells: Histogram) -> list[tuple[Hashable, ...]]:
    """What stays of each cell between nights: a category's name, or a number's place in order."""
    return [(name, key) for key in (range(len(cells.labels)) if cells.edges else cells.labels)]


@dataclass(frozen=True)
class _Blur:
    exact: Manifest
    config: Config
    noise: Noise
    evaluation: EvaluationSet
    real: RealRows  # the training rows, as the generator saw them
    unconcealed: RealRows
    made: dict[str, pd.DataFrame]  # by definition, the first part of its dataset

    def manifest(self) -> Manifest:
        exact, source = self.exact, self._source()
        split = exact.split and self._split(exact.split, source)
        return rebuilt(
            exact,
            f"{_NO_FIGURES} format_version inputs seeds device relations graph privacy documents",
            is_blurred=True,
            continues=exact.continues,  # anyone can count the rows that two releases share
            advice=None,  # it names small groups, and has exact figures
            source=source,
            checks=list(map(self._check, exact.checks)),
            overrides=list(map(without_findings, exact.overrides)),
            notes=list(self._notes()),
            refusal=exact.refusal and without_numbers(exact.refusal),
            split=split,
            training=list(map(self._phase, exact.training)),
            changes=exact.changes and self._changes(exact.changes),
            datasets={name: self._dataset(name, source) for name in exact.datasets},
        )

    @property
    def _n_rows(self) -> int:
        return len(self.real.table)

    @property
    def _names(self) -> list[str]:
        return [*self.exact.source.columns, *self.exact.relations]

    def _source(self) -> SourceRecord:
        """Blur the source's counts. Without `rows`, each dataset's size tells its size anyway."""
        exact = self.exact.source
        return rebuilt(
            exact,
            "fingerprint columns stored_as units attributes withheld is_panel tables",
            rows=max(self.noise.rows(exact.rows, "source"), 1) if self.config.rows else exact.rows,
            rows_without_target=self.noise.rows_if_many(exact.rows_without_target, "no target"),
        )

    def _part_of_source(self, n_rows: int, source: SourceRecord) -> int:
        """Blur a number of rows that is the source's, unless they are a sample of a large one."""
        if n_rows == self.exact.source.rows:
            return source.rows
        return min(self.noise.rows(n_rows, "sample"), source.rows + source.rows_without_target)

    def _split(self, exact: SplitRecord, source: SourceRecord) -> SplitRecord:
        both = self._part_of_source(exact.training_rows + exact.held_out_rows, source)
        held_out = max(self.noise.rows(exact.held_out_rows, "held out"), 1)
        concealed = {
            name: self.noise.rows_if_many(exact.concealed.get(name, 0), "concealed", name)
            for name in self.real.table
        }
        return rebuilt(
            exact,
            "earlier_attempts",
            training_rows=max(both - held_out, 1),
            held_out_rows=held_out,
            concealed={name: count for name, count in concealed.items() if count},
            histograms=self._histograms,
        )

    @cached_property
    def _histograms(self) -> dict[str, Histogram]:
        withheld = self.exact.source.withheld
        return {name: self._histogram(name) for name in self.real.table if name not in withheld}

    def _histogram(self, name: str) -> Histogram:
        """Count in the cells of the synthetic rows, since one person can move a real decile.

        A cell that those rows leave empty stays empty here, unless many real people are in it.
        """
        made = next(iter(self.made.values()))[name]
        cells = Histogram.of(made, np.arange(len(made)))
        keys = _cell_keys(name, cells)
        rows, has_many = self._counts(self.real, cells.cells_of(self.real.table[name]), keys)
        rows *= has_many | (np.array(cells.shares) > 0)
        return cells.replace(shares=(rows / max(rows.sum(), 1)).round(4).tolist())

    def _counts(
        self, real: RealRows, places: np.ndarray, keys: Sequence[tuple[Hashable, ...]]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's blurred number of rows, and whether its blurred people are enough to show."""
        rows = np.bincount(places, row_weights(real.people, self.noise.person_rows), len(keys))
        people = np.bincount(places[real.first_of_each(places)], minlength=len(keys))
        rows = np.array([self.noise.rows(n, *key) for n, key in zip(rows, keys, strict=True)])
        people = np.array([self.noise.people(n, *key) for n, key in zip(people, keys, strict=True)])
        return rows, people >= MIN_SHOWN_PEOPLE

    def _picture(self, definition: str, names: tuple[str, str]) -> PairPicture:
        histograms = {name: self._histograms[name] for name in names}

        def shares(places: np.ndarray, _: int) -> np.ndarray:
            keys = list(product(*(_cell_keys(name, histograms[name]) for name in names)))
            rows, has_many = self._counts(self.unconcealed, places, keys)
            return np.where(
                has_many, rows / max(self.noise.rows(len(places), "pictured"), 1), np.nan
            )

        return picture_in(histograms, self.unconcealed.table, self.made[definition], shares)

    def _dataset(self, definition: str, source: SourceRecord) -> Dataset:
        exact, table = self.exact.datasets[definition], self.made[definition]
        config, evaluation = self.config, self.evaluation
        audit = AuditBlur(
            flattened(exact.audit, self.evaluation, self.noise.person_rows),
            config.gates,
            self.noise,
            all_rows=len(evaluation.labelled),
            held_out_rows=len(evaluation.held_out),
            names=self._names,
            made_groups=self._groups_in(table),
            labelled_shares=self._labelled_shares,
            picture=partial(self._picture, definition),
        )
        n_labelled, reached = int(evaluation.has_target.sum()), exact.debiasing.reached
        return rebuilt(
            exact,
            "seed files tables origin",
            debiasing=rebuilt(
                exact.debiasing,
                "method changed_columns cut_edges",
                reached=reached and self._reached(reached),
            ),
            audit=audit.audit(self._part_of_source(n_labelled, source)),
            shares={name: cells.shares_in(table[name]) for name, cells in self._histograms.items()},
        )

    @cached_property
    def _labelled_shares(self) -> dict[tuple[str, str], float]:
        has_target = pd.Series(self.evaluation.has_target)
        return {
            (partition.name, group): share
            for partition in self.evaluation.partitions_for("dp")
            for group, share in has_target.groupby(partition.labels).mean().items()
        }

    def _groups_in(self, table: pd.DataFrame) -> dict[str, set[str]]:
        """By partition, the groups that a dataset shows to exist. Without their columns, none."""
        partitions = self.evaluation.partitions
        if self.exact.source.withheld:
            return {each.name: set() for each in partitions}
        protected = primitive_table(table[self.config.protected])
        return {each.name: {*each.grouping.groups(protected).unique()} for each in partitions}

    def _reached(self, exact: Reached) -> Reached:
        def mean(value: float, *key: Hashable) -> float:
            return abs(self.noise.mean(value, self._n_rows, "repair", *key))

        left_out = {
            name: (
                max(self.noise.people(n_groups, "unrepaired groups", name), 1),
                mean(share, name),
            )
            for name, (n_groups, share) in exact.left_out.items()
            if self.noise.rows_if_many(round(share * self._n_rows), "unrepaired", name)
        }
        return Reached(
            exact.steps,
            gap=mean(exact.gap, "gap"),
            utility=self.noise.mean(exact.utility, self._n_rows, "repair", "utility"),
            missed={name: mean(by, "missed", name) for name, by in exact.missed.items()},
            left_out=left_out,
            is_useful=exact.is_useful,
        )

    def _check(self, check: Check) -> Check:
        if (n_rows := check.unexpected_rows) is not None:
            n_rows = self.noise.rows_if_many(n_rows, "unexpected", check.expectation, check.column)
        return _check(check, self.config, n_rows if n_rows or check.passed else None)

    def _notes(self) -> Iterator[str]:
        """Blur a count of source rows, and leave any other note that has a number to the owner.

        That such a note is there at all may tell of a few people.
        """
        for note in self.exact.notes:
            if not has_number(note, self._names):
                yield note
            elif found := _COUNTED_ROWS.fullmatch(note):
                n_rows = self.noise.rows_if_many(int(found[1].replace(",", "")), found[2])
                yield from [f"About {n_rows:,} {found[2]}"] if n_rows else []

    def _phase(self, phase: Phase) -> Phase:
        """Blur the losses, which are means over the tenth of the rows that training sets aside."""
        losses = {
            step: self.noise.mean(loss, self._n_rows / 10, "loss", phase.name)
            for step, loss in phase.losses.items()
        }
        return rebuilt(phase, "name", losses=losses)

    def _changes(self, exact: Changes) -> Changes:
        drift = {n: self.noise.share(d, self._n_rows, "drift", n) for n, d in exact.drift.items()}
        largest_first = dict(sorted(drift.items(), key=lambda item: -item[1]))
        return rebuilt(exact, "release_id added_edges removed_edges", drift=largest_first)
