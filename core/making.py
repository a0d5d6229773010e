"""From a snapshot to a trained model. A run and `reproduce` both go through these stages."""

import pandas as pd

from fairrelease.core.audit.histograms import Histogram
from fairrelease.core.catalog.manifest import GraphEdge, Phase
from fairrelease.core.config import Config
from fairrelease.core.handover import Model, Split
from fairrelease.core.provenance import environment
from fairrelease.core.run import Run
from fairrelease.core.sources.rare import conceal_rare_values
from fairrelease.core.sources.snapshot import Snapshot
from fairrelease.core.sources.split import split_rows
from fairrelease.decaf.combinations import find_twins
from fairrelease.decaf.discovery import discover_for_generation
from fairrelease.decaf.encoding import is_number
from fairrelease.decaf.form import Form
from fairrelease.decaf.graph import build_graph
from fairrelease.decaf.model import Decaf
from fairrelease.decaf.quantities import plain_table
from fairrelease.decaf.seeds import derive_seed
from fairrelease.decaf.training import Progress


def split_source(run: Run, snapshot: Snapshot) -> Split:
    config, workspace = run.config, run.workspace
    names = list(dict.fromkeys([*snapshot.stored_as, *config.entity_key]))
    sides = split_rows(
        config, lambda: (workspace.get_table(p, columns=names) for p in snapshot.parts)
    )
    train, concealed = conceal_rare_values(config, snapshot.for_model(sides.train), sides.train)
    weights = None if sides.weights is None else pd.DataFrame({"weight": sides.weights})
    return Split(
        train=workspace.put_table(train),
        held_out=workspace.put_table(snapshot.for_model(sides.held_out)),
        weights=None if weights is None else workspace.put_table(weights),
        training_rows=len(train),
        even_rows=sides.even_rows,
        held_out_rows=len(sides.held_out),
        concealed=concealed,
        histograms={
            name: Histogram.of(column[: sides.even_rows]) for name, column in train.items()
        },
        notes=_notes(config, plain_table(train), concealed),
    )


def _notes(config: Config, train: pd.DataFrame, concealed: dict[str, int]) -> list[str]:
    twins = [
        f"Columns {' and '.join(map(repr, names))} determine each other, and do so in the release"
        for names in find_twins(train)
    ]
    return twins + [
        f"Values of {name!r} that under {config.rare_below} people have were concealed, so the "
        "release lacks those groups; lower `rare_below`, or merge them with `map`"
        for name in [*config.protected, config.target]
        if name in concealed and not is_number(train[name])
    ]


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
