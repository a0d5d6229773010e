"""From the source to training and held-out rows."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from fairrelease.auditing.histograms import Histogram
from fairrelease.catalog.manifest import Manifest
from fairrelease.config import Affects
from fairrelease.expectations.validation import validate_counts, validate_suite
from fairrelease.ingest.concealment import prepare_rows
from fairrelease.ingest.snapshot import Snapshot, take_snapshot
from fairrelease.ingest.split import ROW_HASH, split_rows
from fairrelease.ingest.table import real_rows
from fairrelease.pipeline.history import History, read_history
from fairrelease.pipeline.outputs import Split
from fairrelease.pipeline.record import add_checks, begin_manifest, unmet_checks
from fairrelease.pipeline.run import Run, preflight
from fairrelease.pipeline.stage import IMPERSONAL, cached, log, owner_log, stage
from fairrelease.storage.workspace import Ref


@stage("take-turn")
def take_turn(run: Run, held: ExitStack) -> None:
    """Wait until no other run of this dataset is going, and keep the others waiting."""
    preflight(run)
    if not run.dry_run:
        run.releases.store.check_writes()
    held.enter_context(run.workspace.turn(lambda: log.info("Waiting for another run to end")))


@stage("ingest")
def ingest(run: Run) -> Snapshot:
    snapshot = take_snapshot(run.config, run.workspace, run.frame)
    log.info("%s rows, and %s more without a target", snapshot.rows, snapshot.rows_without_target)
    for kind, names in snapshot.columns_by_type.items():
        log.info("%s: %s", kind, ", ".join(names), extra=IMPERSONAL)
    for note in snapshot.notes:
        owner_log.warning(note)
    return snapshot


@stage("look-back")
def look_back(run: Run, snapshot: Snapshot) -> History:
    return read_history(run, snapshot)


@stage("validate", problems=unmet_checks)
def validate(run: Run, snapshot: Snapshot, history: History) -> Manifest:
    checks = validate_counts(run.config, snapshot.counts)
    read, names = partial(run.workspace.get_table, *snapshot.as_read), list(snapshot.types)
    checks += validate_suite(run.config, names, snapshot.rows_read, lambda some: read(columns=some))
    checks += history.checks(run, snapshot)
    n_met = sum(check.passed for check in checks)
    log.info("%s of %s expectations met", n_met, len(checks), extra=IMPERSONAL)
    return begin_manifest(run, snapshot, history, checks)


@stage("begin-anew", problems=unmet_checks)
def begin_anew(run: Run, public: Snapshot, history: History) -> Manifest:
    """A private release's manifest takes nothing from the one that validation began."""
    return begin_manifest(run, public, history, history.checks(run, public))


@stage("split")
@cached(Affects.SPLIT)
def split(run: Run, snapshot: Snapshot) -> Split:
    config, workspace = run.config, run.workspace
    key = snapshot.key
    names = {*snapshot.stored_as, *key.names, config.weights, ROW_HASH}

    def parts() -> Iterator[pd.DataFrame]:
        for part in map(workspace.get_table, snapshot.parts):
            yield part[[name for name in part if name in names]]

    sides = split_rows(config, parts, key)
    real, held_out = (
        real_rows(config, snapshot.for_model(own), own, key)
        for own in (sides.train, sides.held_out)
    )
    table, concealed, notes = prepare_rows(config, real, sides.weights)
    train, relations = table.rows, table.relations
    even = replace(train, even_rows=sides.even_rows).population

    def put_weights(weights: np.ndarray | None) -> Ref | None:
        return None if weights is None else workspace.put_table(pd.DataFrame({"weight": weights}))

    rows = Split(
        train=workspace.put_table(train.table),
        description=workspace.put(table.describe(), "json"),
        real_train=workspace.put_table(real.table),
        held_out=workspace.put_table(held_out.table),
        train_people=workspace.put_table(pd.DataFrame({"person": real.people})),
        held_out_people=workspace.put_table(pd.DataFrame({"person": held_out.people})),
        weights=put_weights(sides.weights),
        train_weights=put_weights(real.weights),
        held_out_weights=put_weights(held_out.weights),
        relations=relations,
        training_rows=len(train.table),
        even_rows=sides.even_rows,
        held_out_rows=len(sides.held_out),
        concealed=concealed,
        histograms={name: Histogram.of(column, even.people) for name, column in even.table.items()},
        notes=notes,
    )
    log.info("%s training rows, %s held out for the audit", rows.training_rows, rows.held_out_rows)
    if rows.concealed:
        owner_log.info("Rows whose rare value was replaced: %s", rows.concealed)
    for spellings in relations:
        owner_log.info("Found the relation %s", spellings[0])
    for note in rows.notes:
        owner_log.warning(note)
    return rows


@stage("compare-groups", problems=unmet_checks)
def compare_groups(run: Run, manifest: Manifest, history: History, split: Split) -> Manifest:
    """After the split, since a group that is concealed there is lost too."""
    return add_checks(manifest, history.group_checks(run, run.workspace.get_table(split.train)))
