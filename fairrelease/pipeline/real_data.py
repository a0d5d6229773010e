"""`RealData`, the only way from a release to its real rows, and the kind that reads them exactly.

The other kind is in `private_data.py`. The stages treat both alike, so none asks whether a run is
differentially private.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from typing import NamedTuple

import pandas as pd

from fairrelease.auditing.gate import Gate
from fairrelease.auditing.histograms import Histogram
from fairrelease.auditing.real import ExactReference, ExactRows, RealHistories, Reference
from fairrelease.auditing.results import Check
from fairrelease.catalog.manifest import Manifest
from fairrelease.config import Affects, Config
from fairrelease.decaf.histories.linked import MAIN
from fairrelease.decaf.histories.preparation import Outline
from fairrelease.decaf.histories.steps import PreparedTable
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.decaf.schema.scales import scales_of
from fairrelease.expectations.validation import validate_counts, validate_suite
from fairrelease.ingest.concealment import prepare_rows
from fairrelease.ingest.snapshot import Snapshot
from fairrelease.ingest.split import ROW_HASH, split_rows, split_unlabelled
from fairrelease.ingest.table import real_rows, without_strays
from fairrelease.pipeline import disclosure
from fairrelease.pipeline.histories import RealSide, most_sampled, sides_in_order, with_histories
from fairrelease.pipeline.history import History
from fairrelease.pipeline.outputs import Candidate, Model, Prepared, Split, StoredRows, put_weights
from fairrelease.pipeline.provenance import inputs_digest
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.stage import cached, log, owner_log
from fairrelease.storage.workspace import Ref


class Watching(NamedTuple):
    """Tonight's source, and by definition the real side of an audit of an earlier release."""

    snapshot: Snapshot
    references: dict[str, Reference]
    outline: Outline | None = None


class RealData(ABC):
    """One run's snapshot of the source, and all that may be learnt from it."""

    def __init__(self, run: Run, source: Snapshot) -> None:
        self.run, self._source = run, source

    @abstractmethod
    def inputs(self) -> str:
        """Return a digest of the rows, the config and the code, which is safe to publish."""

    def may_repeat(self, earlier: Manifest) -> bool:
        """Whether this release may repeat an earlier one's figures, groups and graph."""
        return True

    @abstractmethod
    def validate(self, history: History) -> tuple[Snapshot, list[Check]]:
        """Return what may be said of the source so far, and the checks that come first."""

    @abstractmethod
    def prepare(self) -> Prepared:
        """Make the rows that a model may see."""

    def calibrate(self, prepared: Prepared, model: Model) -> Prepared:
        """Make the rows that repair is calibrated on stand for the real people."""
        return prepared

    @abstractmethod
    def references(
        self, prepared: Prepared, candidates: list[Candidate], gates: Sequence[Gate]
    ) -> list[Reference]:
        """Return the real side of each candidate's audit."""

    @abstractmethod
    def watching(
        self, standing: Manifest, config: Config, gates: Sequence[Gate]
    ) -> Watching | None:
        """Return the real side of each audit of an earlier release, which has this `config`.

        Returns None where the owner has not asked to pay for that.
        """

    def next_due(self, standing: Manifest) -> date | None:
        """The day before which no other release may be made from new rows, if there is one."""
        return None

    @abstractmethod
    def disclose(self, manifest: Manifest, prepared: Prepared | None) -> tuple[Manifest, Manifest]:
        """Return the manifest for the owner, and the one that may leave the workspace.

        `prepared` is None for a run that was refused.
        """

    def report_exactly(self, released: Manifest, gates: Sequence[Gate]) -> None:
        """Give the owner exact figures, unless the manifest for the owner has them."""
        return

    def _suite_checks(self) -> list[Check]:
        """Run the user's own expectations on the rows as they were read."""
        source = self._source
        read = partial(self.run.workspace.get_table, *source.as_read)
        return validate_suite(
            self.run.config, list(source.types), source.rows_read, lambda some: read(columns=some)
        )


class ExactData(RealData):
    """Real rows that are read exactly. Rare values are concealed, and published figures blurred."""

    def inputs(self) -> str:
        """The typed rows stand for the source, however and wherever it was saved."""
        rows = self._source.model_dump(include={"parts", "unlabelled", "as_read", "stored_as"})
        rows |= self._source.model_dump(include={"tables"}) if self._source.tables else {}
        return inputs_digest(self.run.config, rows)

    def validate(self, history: History) -> tuple[Snapshot, list[Check]]:
        checks = self.size_checks() + self._suite_checks()
        return self._source, checks + history.checks(self.run, self._source)

    def size_checks(self) -> list[Check]:
        """Check that there are rows enough, in all and of each outcome and group."""
        return validate_counts(self.run.config, self._source.counts)

    def prepare(self) -> Prepared:
        split = split_source(self.run, self._source)
        sizes = split.training_rows, split.held_out_rows
        log.info("%s training rows, %s held out for the audit", *sizes)
        if split.concealed:
            owner_log.info("Rows whose rare value was replaced: %s", split.concealed)
        for spellings in split.relations:
            owner_log.info("Found the relation %s", spellings[0])
        for name, texts in split.histories.relations.items() if split.histories else []:
            owner_log.info("Relations in %s: %s", name, "; ".join(texts) or "none")
        for note in split.notes:
            owner_log.warning(note)
        return Prepared(snapshot=self._source, split=split)

    def references(
        self, prepared: Prepared, candidates: list[Candidate], gates: Sequence[Gate]
    ) -> list[Reference]:
        return [exact_reference(self.run, prepared)] * len(candidates)

    def watching(self, standing: Manifest, config: Config, gates: Sequence[Gate]) -> Watching:
        snapshot = self._source.replace(withheld=standing.source.withheld)
        snapshot = snapshot.replace(attributes=standing.source.attributes or snapshot.attributes)
        prepared = Prepared(snapshot=snapshot, split=split_source(self.run, self._source))
        real = exact_reference(Run(config, workspace=self.run.workspace), prepared)
        outline = prepared.split.outline(self.run.workspace)
        return Watching(snapshot, dict.fromkeys(standing.datasets, real), outline)

    def disclose(self, manifest: Manifest, prepared: Prepared | None) -> tuple[Manifest, Manifest]:
        if prepared and manifest.datasets:
            return manifest, disclosure.blurred(self.run, manifest, prepared)
        return manifest, disclosure.withheld(manifest, self.run.config)


@cached(Affects.SPLIT)
def split_source(run: Run, snapshot: Snapshot) -> Split:
    """Hold a fifth of the people out, and prepare the others' rows for training."""
    config, workspace = run.config, run.workspace
    key = snapshot.key
    names = {*snapshot.stored_as, *key.names, config.weights, ROW_HASH}
    whole = (config.entity_key or config.keys_into(MAIN)) if snapshot.has_histories else []
    names |= {*config.order_by} if whole else set()

    def parts(refs: list[Ref]) -> Iterator[pd.DataFrame]:
        for part in map(workspace.get_table, refs):
            yield part[[name for name in part if name in names]]

    sides = split_rows(config, partial(parts, snapshot.parts), key, whole, most_sampled(snapshot))
    sides = sides_in_order(config, sides) if whole else sides
    labelled, each = [sides.train, sides.held_out], 1.0
    others: Sequence[pd.DataFrame | None] = [None, None]
    if snapshot.unlabelled:
        share = (sides.even_rows + len(sides.held_out)) / snapshot.rows
        *found, each = split_unlabelled(
            config, partial(parts, snapshot.unlabelled), key, share, whole
        )
        others = list(map(partial(without_strays, config), labelled, found))
    rows_of = partial(real_rows, config, snapshot.for_model, key, stands_for=each)
    real, held_out = map(rows_of, labelled, others)
    table, concealed, notes, source = prepare_rows(config, real, sides.weights)
    train = replace(table.rows, even_rows=sides.even_rows, unlabelled=None)
    even = train.population

    put = partial(StoredRows.put, workspace)
    stored, unlabelled = put(train), real.unlabelled and put(real.unlabelled)
    split = Split(
        train=stored,
        description=workspace.put(table.describe(), "json"),
        real_train=stored.replace(table=workspace.put_table(real.table), unlabelled=unlabelled),
        held_out=put(held_out),
        weights=put_weights(workspace, sides.weights),
        relations=table.relations,
        training_rows=len(train.table),
        held_out_rows=len(sides.held_out),
        concealed=concealed,
        histograms={name: Histogram.of(column, even.people) for name, column in even.table.items()},
        notes=notes,
    )
    if not whole:
        return split
    both = list(map(RealSide, labelled, [real, held_out], others))
    return with_histories(config, workspace, snapshot, split, PreparedTable(source, table), both)


def exact_reference(run: Run, prepared: Prepared) -> ExactReference:
    """Read the real side of an exact audit from the workspace."""
    split, workspace = prepared.split, run.workspace
    concealed = split.train.with_features(workspace)
    last = prepared.previous and prepared.previous.rows
    before, histories = last.with_features(workspace).primitive if last else None, None
    if before:  # whose features may have been others
        before = before.with_table(before.table.filter(concealed.table.columns))
    if (stored := split.histories) and (outline := split.outline(workspace)):
        sides = (side.get(workspace) for side in (stored.train, stored.concealed, stored.held_out))
        of_children = {name: schema.scales for name, schema in outline.schemas.items() if name}
        totals = {
            name: [total.column for total in outline.totals if outline.parents[total.child] == name]
            for name in outline.courses
        }
        about = of_children, stored.relations, totals
        histories = RealHistories(next(sides), next(sides), next(sides), *about)
    rows = ExactRows(
        train=split.real_train.with_features(workspace).primitive,
        concealed=concealed.primitive,
        held_out=split.held_out.with_features(workspace).primitive,
        before=before,
        histories=histories,
    )
    snapshot, scales = prepared.snapshot, scales_of(concealed.table)
    return ExactReference(run.config, rows, snapshot.rows, scales, snapshot.attributes)


def training_reference(config: Config, train: RealRows, snapshot: Snapshot) -> ExactReference:
    """Make the real side of a trial. Choosing a setting by the held-out rows would spend them."""
    rows = ExactRows(train, train, None)
    return ExactReference(config, rows, snapshot.rows, {}, snapshot.attributes)
