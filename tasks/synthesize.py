"""From training rows to one candidate table for each definition."""

from prefect import get_run_logger

from fairrelease.core.catalog.manifest import Debiasing, File, GraphEdge
from fairrelease.core.config import Config
from fairrelease.core.handover import Candidate, Model, Split
from fairrelease.core.sources.snapshot import Snapshot
from fairrelease.core.workspace import Workspace
from fairrelease.decaf.discovery import discover_for_generation
from fairrelease.decaf.graph import build_graph
from fairrelease.decaf.model import Decaf
from fairrelease.decaf.seeds import derive_seed
from fairrelease.tasks.stage import stage

PART_ROWS = 500_000


@stage("discover")
def discover(config: Config, split: Split) -> list[GraphEdge]:
    table, asked = Workspace(config).get_table(split.train), config.graph
    if asked.edges is not None:
        graph = build_graph(asked.edges, table.columns)
    else:
        roles = config.target, config.protected, asked.knowledge
        seed = derive_seed(config.seed, "discover")
        graph = discover_for_generation(table, *roles, algorithm=asked.algorithm, seed=seed)
    edges = [GraphEdge(parent=a, child=b, **about) for a, b, about in graph.edges(data=True)]
    added = sum(edge.origin == "added" for edge in edges)
    get_run_logger().info("%s edges, and %s added for generation", len(edges) - added, added)
    return edges


@stage("train")
def train(config: Config, split: Split, graph: list[GraphEdge]) -> Model:
    workspace, log, seed = Workspace(config), get_run_logger(), derive_seed(config.seed, "train")
    model = Decaf(
        seed=seed,
        objective=config.objective,
        adversarial_loss=config.adversarial_loss,
        device=config.device,
        batch_rows=config.batch_rows,
    ).fit(
        workspace.get_table(split.train),
        graph=[(edge.parent, edge.child) for edge in graph],
        progress=lambda *report: log.info("%s step %s: validation loss %.3f", *report),
    )
    files = {name: workspace.put(data, name) for name, data in model.to_files().items()}
    return Model(files=files, graph=graph, device=str(model.device), seed=seed)


@stage("generate", "generate {definition}")
def generate(config: Config, snapshot: Snapshot, model: Model, definition: str) -> Candidate:
    workspace, seed = Workspace(config), derive_seed(config.seed, "generate", definition)
    saved = {name: workspace.get(ref) for name, ref in model.files.items()}
    fairness = None if definition == "none" else config.fairness(definition)
    sampler = Decaf.from_files(saved, device=config.device).sampler(fairness)

    n_rows, parts, files = snapshot.rows_to_make(config), [], []
    for number, start in enumerate(range(0, n_rows, PART_ROWS)):
        table = sampler.sample(min(PART_ROWS, n_rows - start), derive_seed(seed, number))
        part = workspace.put_table(snapshot.with_identifiers(table, start))
        path = f"data/{definition}/part-{number:05}.parquet"
        parts.append(part)
        files.append(File(path=path, size=part.size, sha256=part.sha256, rows=len(table)))

    debiasing = Debiasing(
        method=config.method if fairness else "none",
        changed_columns=sampler.changed_columns,
        cut_edges=sampler.cut_edges,
    )
    get_run_logger().info("%s rows; %s", n_rows, debiasing)
    return Candidate(
        definition=definition, seed=seed, debiasing=debiasing, parts=parts, files=files
    )
