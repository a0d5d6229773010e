"""Prepare the histories of a source's people, beside the split of its main table."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fairrelease.config import Config
from fairrelease.decaf.concealment.concealment import AllRareError
from fairrelease.decaf.data import ExactSource
from fairrelease.decaf.fairness.attributes import columns_of
from fairrelease.decaf.histories.linked import MAIN, Linked
from fairrelease.decaf.histories.preparation import SAMPLED_ROWS, Layout, prepare_histories
from fairrelease.decaf.histories.steps import PreparedTable
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.errors import BlockedError
from fairrelease.ingest.concealment import without_unused_labels
from fairrelease.ingest.links import in_order, link
from fairrelease.ingest.relations import child_spec
from fairrelease.ingest.snapshot import Snapshot
from fairrelease.ingest.split import SplitRows
from fairrelease.pipeline.outputs import (
    Split,
    StoredHistories,
    StoredLinked,
    StoredRows,
    StoredTable,
)
from fairrelease.storage.workspace import Workspace

_MOST_CELLS = 60_000_000  # of all tables, on both sides together
_ENDINGS = (
    "An outcome ends a person's history, so fair labels also change who stays, and for how long. "
    "The fidelity gates see that change: if they block only a debiased dataset, a `tolerance` "
    "makes it smaller, and `gates.fidelity` accepts it"
)


def most_sampled(snapshot: Snapshot) -> float:
    """The share of the people whose histories can be held at once."""
    return min(1, _MOST_CELLS / snapshot.cells_a_row / snapshot.rows) if snapshot.tables else 1


def sides_in_order(config: Config, sides: SplitRows) -> SplitRows:
    """Put each person's rows together. People keep their order, so the even ones stay first."""
    train, held_out = (in_order(config, side) for side in (sides.train, sides.held_out))
    return replace(
        sides,
        train=sides.train.take(train).reset_index(drop=True),
        held_out=sides.held_out.take(held_out).reset_index(drop=True),
        weights=None if sides.weights is None else sides.weights[train],
    )


@dataclass(frozen=True)
class RealSide:
    """Main rows, which are `in_order`: with their keys, and as the model sees them."""

    keyed: pd.DataFrame
    rows: RealRows
    unlabelled: pd.DataFrame | None = None  # with their keys


def with_histories(
    config: Config,
    workspace: Workspace,
    snapshot: Snapshot,
    split: Split,
    main: PreparedTable,
    sides: list[RealSide],
) -> Split:
    """Add the steps to learn from, and the features of every real row: in training, or held out."""

    def linked(side: RealSide, weights: np.ndarray | None = None) -> Linked:
        found = link(
            config, side.keyed, lambda name: map(workspace.get_table, snapshot.tables[name].parts)
        )
        firsts = found.places(MAIN) == 0
        if side.rows.weights is not None or weights is not None:
            weights = (side.rows.row_weights * (1 if weights is None else weights))[firsts]
        found = replace(found, weights=weights, households=side.rows.people[firsts])
        return found.map(lambda name, table: snapshot.by_table[name].for_model(table))

    def prepare_child(name: str, rows: RealRows) -> PreparedTable:
        rows = rows.with_table(without_unused_labels(rows.table))
        source = ExactSource(rows, child_spec(config, name, rows.table.columns))
        try:
            return PreparedTable(source, source.prepare())
        except AllRareError as error:
            remedy = "set its `type` to id or drop, or merge values with `map`"
            raise BlockedError(f"{error.cause}; under `tables.{name}.columns`, {remedy}") from None

    train = linked(sides[0], main.source.oversampled)
    train.tables[MAIN] = main.source.real.table
    layouts = {name: _layout(config, snapshot, name) for name in train.tables}
    made = prepare_histories(train, main, prepare_child, layouts)
    features, held_out = made.outline.features, linked(sides[1]).primitive
    train = train.primitive

    def with_features(stored: StoredRows, side: RealSide, own: Linked) -> StoredRows:
        stored = stored.replace(features=workspace.put_table(features(own)))
        if not stored.unlabelled:
            return stored
        # A row without a target follows any row of its person, and one with a target only those.
        keyed = pd.concat([side.keyed, side.unlabelled], ignore_index=True)
        order = in_order(config, keyed)
        everyone = linked(RealSide(keyed.take(order), RealRows.of(keyed))).primitive
        others = features(everyone).set_axis(order).sort_index()[len(side.keyed) :]
        others = stored.unlabelled.replace(features=workspace.put_table(others))
        return stored.replace(unlabelled=others)

    put = StoredLinked.put
    return split.replace(
        notes=split.notes + [_ENDINGS] * bool(made.outline.endings.chances),
        train=split.train.replace(features=workspace.put_table(made.features)),
        real_train=with_features(split.real_train, sides[0], train),
        held_out=with_features(split.held_out, sides[1], held_out),
        histories=StoredHistories(
            outline=workspace.put(made.outline.to_json(), "json"),
            steps={name: StoredTable.put(workspace, step) for name, step in made.steps.items()},
            train=put(workspace, train.take(made.sampled)),
            concealed=put(workspace, made.concealed),
            held_out=put(workspace, held_out.take(held_out.sample(SAMPLED_ROWS))),
            relations=made.relations,
        ),
    )


def _layout(config: Config, snapshot: Snapshot, name: str) -> Layout:
    table, settings = snapshot.by_table[name], config.tables.get(name, config)
    keys = config.referred_keys(name)
    # A key that has a fresh identifier is unique whatever its other columns are.
    fresh = table.identifiers.keys() - table.steady
    return Layout(
        [column for column in settings.order_by if column in table.modelled],
        [[n for n in key if n in table.modelled] for key in keys if fresh.isdisjoint(key)],
        table.protected if name else columns_of(snapshot.attributes),
    )
