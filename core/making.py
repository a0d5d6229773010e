"""The stages that decide a release's bytes. A run and `reproduce` both go through these."""

from fairrelease.core.audit.histograms import Histogram
from fairrelease.core.catalog.manifest import Debiasing, File, GraphEdge, Phase
from fairrelease.core.handover import Candidate, Model, Split
from fairrelease.core.provenance import environment
from fairrelease.core.run import Run
from fairrelease.core.sources.rare import conceal_rare_values
from fairrelease.core.sources.snapshot import Snapshot
from fairrelease.core.sources.split import split_rows
from fairrelease.decaf.discovery import discover_for_generation
from fairrelease.decaf.graph import build_graph
from fairrelease.decaf.model import Decaf
from fairrelease.decaf.seeds import derive_seed
from fairrelease.decaf.training import Progress

PART_ROWS = 500_000


def split_source(run: Run, snapshot: Snapshot) -> Split:
    table = run.workspace.get_table(snapshot.table)
    train, held_out = split_rows(run.config, table, snapshot.types)
    train, concealed = conceal_rare_values(run.config, train, table.loc[train.index])
    return Split(
        train=run.workspace.put_table(train),
        held_out=run.workspace.put_table(held_out),
        training_rows=len(train),
        held_out_rows=len(held_out),
        concealed=concealed,
        histograms={name: Histogram.of(column) for name, column in train.items()},
    )


def find_graph(run: Run, split: Split) -> list[GraphEdge]:
    config, table, asked = run.config, run.workspace.get_table(split.train), run.config.graph
    if asked.edges is not None:
        graph = build_graph(asked.edges, table.columns)
    else:
        roles = config.target, config.protected, asked.knowledge
        seed = derive_seed(config.seed, "discover")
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


def generate_candidate(
    run: Run, snapshot: Snapshot, split: Split, model: Model, definition: str
) -> Candidate:
    config, seed = run.config, derive_seed(run.config.seed, "generate", definition)
    saved = {name: run.workspace.get(ref) for name, ref in model.files.items()}
    fairness = None if definition == "none" else config.fairness(definition)
    generator = Decaf.from_files(saved, device=config.device)
    sampler = generator.sampler(fairness)

    n_rows, parts, files = snapshot.rows_to_make(config), [], []
    for number, start in enumerate(range(0, n_rows, PART_ROWS)):
        table = sampler.sample(min(PART_ROWS, n_rows - start), derive_seed(seed, number))
        part = run.workspace.put_table(snapshot.with_identifiers(table, start))
        path = f"data/{definition}/part-{number:05}.parquet"
        parts.append(part)
        files.append(File(path=path, size=part.size, sha256=part.sha256, rows=len(table)))
        if number == 0:
            shares = {
                name: cells.shares_in(table[name]) for name, cells in split.histograms.items()
            }

    return Candidate(
        definition=definition,
        seed=seed,
        device=str(generator.device),
        debiasing=Debiasing(
            method=config.method if fairness else "none",
            changed_columns=sampler.changed_columns,
            cut_edges=sampler.cut_edges,
        ),
        parts=parts,
        files=files,
        shares=shares,
    )
