"""From a snapshot to a trained model. A run and `reproduce` both go through these stages."""

import pandas as pd

from fairrelease.core.audit.histograms import Histogram
from fairrelease.core.catalog.manifest import GraphEdge, Phase
from fairrelease.core.handover import Model, Split
from fairrelease.core.provenance import environment
from fairrelease.core.run import Run
from fairrelease.core.sources.rare import conceal_rare_values, concealment_notes
from fairrelease.core.sources.snapshot import Snapshot
from fairrelease.core.sources.split import split_rows
from fairrelease.decaf.discovery import discover_for_generation
from fairrelease.decaf.form import Form
from fairrelease.decaf.graph import build_graph
from fairrelease.decaf.model import Decaf
from fairrelease.decaf.rows import RealRows
from fairrelease.decaf.seeds import derive_seed
from fairrelease.decaf.training import Progress


def split_source(run: Run, snapshot: Snapshot) -> Split:
    key, workspace = snapshot.entity_key or run.config.entity_key, run.workspace
    config = run.config.model_copy(update={"entity_key": key})
    names = list(dict.fromkeys([*snapshot.stored_as, *key]))
    sides = split_rows(
        config, lambda: (workspace.get_table(p, columns=names) for p in snapshot.parts)
    )
    real, held_out = (
        RealRows.of(snapshot.for_model(side), side[key]) for side in (sides.train, sides.held_out)
    )
    train, concealed = conceal_rare_values(config, real)
    even = train.head(sides.even_rows)
    weights = None if sides.weights is None else pd.DataFrame({"weight": sides.weights})
    return Split(
        train=workspace.put_table(train.table),
        real_train=workspace.put_table(real.table),
        held_out=workspace.put_table(held_out.table),
        train_people=workspace.put_table(pd.DataFrame({"person": real.people})),
        held_out_people=workspace.put_table(pd.DataFrame({"person": held_out.people})),
        weights=None if weights is None else workspace.put_table(weights),
        training_rows=len(train.table),
        even_rows=sides.even_rows,
        held_out_rows=len(sides.held_out),
        concealed=concealed,
        histograms={name: Histogram.of(column, even.people) for name, column in even.table.items()},
        notes=concealment_notes(config, train, concealed),
    )


def find_graph(run: Run, split: Split) -> list[GraphEdge]:
    config, table, asked = run.config, run.workspace.get_table(split.train), run.config.graph
    if asked.edges is not None:
        graph = build_graph(asked.edges, table.columns)
    else:
        roles = config.target, config.protected, asked.knowledge
        seed = derive_seed(config.seed, "discover")
        table = Form.fit(table, config.rules, config.target, config.protected).for_generator(table)
        graph = discover_for_generation(table, *roles, algorithm=asked.algorithm, seed=seed)
    return [GraphEdge(parent=a, child=b, **about) for a, b, about in graph.edges(data=True)]


def train_model(
    run: Run, split: Split, graph: list[GraphEdge], progress: Progress | None = None
) -> Model:
    config, seed = run.config, derive_seed(run.config.seed, "train")
    losses: dict[str, dict[int, float]] = {}

    def note(phase: str, step: int, loss: float) -> None:
        losses.setdefault(phase, {})[step] = round(loss, 4)
        if progress:
            progress(phase, step, loss)

    model = Decaf(
        seed=seed,
        objective=config.objective,
        adversarial_loss=config.adversarial_loss,
        device=config.device,
        batch_rows=config.batch_rows,
    ).fit(
        run.workspace.get_table(split.train),
        graph=[(edge.parent, edge.child) for edge in graph],
        target=config.target,
        protected=config.protected,
        rules=config.rules,
        weights=run.workspace.get_table(split.weights)["weight"] if split.weights else None,
        entity_key=run.workspace.get_table(split.train_people)["person"],
        rare_below=1,  # the split has concealed them
        progress=note,
    )
    return Model(
        files={name: run.workspace.put(data, name) for name, data in model.to_files().items()},
        graph=graph,
        seed=seed,
        training=[Phase(name=name, losses=by_step) for name, by_step in losses.items()],
        device=str(model.device),
        environment=environment(),
    )
