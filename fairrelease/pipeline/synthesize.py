"""From the training rows to a graph, a model, and each definition's Parquet parts."""

from collections.abc import Callable, Iterator

import networkx as nx

from fairrelease.catalog.manifest import File, GraphEdge, Phase, folder_of
from fairrelease.config import Affects, Config
from fairrelease.decaf.discovery import discover_graph
from fairrelease.decaf.discovery.algorithms import WIDE
from fairrelease.decaf.graph import Knowledge, build_graph
from fairrelease.decaf.histories.linked import MAIN
from fairrelease.decaf.histories.model import HistoryModel
from fairrelease.decaf.histories.steps import LABELS
from fairrelease.decaf.model import Decaf
from fairrelease.decaf.seeds import derive_seed
from fairrelease.ingest.snapshot import Snapshot
from fairrelease.pipeline.outputs import Candidate, Continuation, Model, Part, Split
from fairrelease.pipeline.parts import part_maker
from fairrelease.pipeline.provenance import environment
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.stage import IMPERSONAL, cached, log, owner_log, stage

_RESAMPLES, _RESAMPLES_IF_WIDE = 10, 4  # searches for each edge's stability, which is only shown


@stage("discover")
@cached(Affects.DISCOVER)
def discover(run: Run, split: Split) -> list[GraphEdge]:
    """Find the causal graph, unless the config gives its edges."""
    table, asked = split.table(run.workspace), run.config.graph
    columns = table.rows.table.columns
    if asked.edges is not None:
        graph = build_graph(asked.edges, columns)
    else:
        graph = discover_graph(
            table,
            asked.knowledge,
            algorithm=asked.algorithm,
            resamples=_RESAMPLES if len(columns) <= WIDE else _RESAMPLES_IF_WIDE,
            seed=derive_seed(run.config.seed, "discover"),
        )
    edges = [GraphEdge(parent=a, child=b, **about) for a, b, about in graph.edges(data=True)]
    added = sum(edge.origin == "added" for edge in edges)
    log.info("%s edges, and %s added for generation", len(edges) - added, added, extra=IMPERSONAL)
    return edges


def of_histories(config: Config) -> object:
    """The further settings that a model of histories is trained by."""
    return (config.graph, config.method) if config.entity_key or config.tables else None


@stage("train")
@cached(Affects.TRAIN, ignoring="graph", also=of_histories)  # the edges are an argument
def train(
    run: Run, split: Split, graph: list[GraphEdge], *, progress: Callable[[str], None] | None = None
) -> Model:
    """Train one generator for all definitions, and store it in the workspace."""
    config, seed = run.config, derive_seed(run.config.seed, "train")
    losses: dict[str, dict[int, float]] = {}

    def note(phase: str, step: int, loss: float) -> None:
        if phase not in losses:
            log.info("The %s phase has begun", phase)
        losses.setdefault(phase, {})[step] = round(loss, 4)
        if progress:
            progress(f"Training: {phase} step {step}, validation loss {loss:.3f}")

    def untrained(*step: str) -> Decaf:
        return Decaf(
            seed=derive_seed(seed, *step) if step else seed,
            objective=config.objective,
            adversarial_loss=config.adversarial_loss,
            device=run.training_device,
            batch_rows=config.batch_rows,
        )

    workspace, table = run.workspace, split.table(run.workspace)
    dag = build_graph([(edge.parent, edge.child) for edge in graph], table.rows.table.columns)
    model: Decaf | HistoryModel
    if split.histories and (outline := split.outline(workspace)):
        steps = {name: step.get(workspace) for name, step in split.histories.steps.items()}
        model = HistoryModel.train(outline, steps, _knowledge(config, dag), untrained, note)
        if config.method == "cut":  # which needs the causal graph of a row
            model.steps[LABELS] = untrained().train(table, dag)
        relations = model.relations
    else:
        model = untrained().train(table, dag, note)
        relations = model.sampler().relations
    return Model(
        files={n: workspace.put(data, n.split("/")[-1]) for n, data in model.to_files().items()},
        rows=split.train.replace(unlabelled=split.real_train.unlabelled),
        relations=relations,
        graph=graph,
        seed=seed,
        training=[Phase(name=name, losses=by_step) for name, by_step in losses.items()],
        device=str(model.device),
        environment=environment(),
    )


def _knowledge(config: Config, dag: nx.DiGraph) -> Knowledge:
    """What the steps' graphs must respect within a row: all of a graph that is given or pinned."""
    if config.graph.edges is None and not config.graph.pin:
        return config.graph.knowledge
    return Knowledge(required=list(dag.edges), forbidden=list(nx.complement(dag).edges))


MakeParts = Callable[[Run, Snapshot, Model, str, Continuation | None], list[Part]]


@stage("generate", "generate {definition}")
@cached(Affects.GENERATE, also=lambda config: config.gates.ratio)  # repair aims at it
def generate(
    run: Run,
    snapshot: Snapshot,
    split: Split,
    model: Model,
    definition: str,
    continuation: Continuation | None,
    *,
    elsewhere: MakeParts | None = None,
) -> Candidate:
    """Make one definition's Parquet parts, here or `elsewhere`."""
    maker = part_maker(run, snapshot, model, definition, continuation)
    if elsewhere:
        made = elsewhere(run, snapshot, model, definition, continuation)
    else:
        made = [maker.make(number) for number in range(len(maker.rows))]
    files = {name: list(_files(definition, name, made)) for name in snapshot.by_table}
    log.info("%s rows; %s", snapshot.rows_to_make(run.config), maker.debiasing, extra=IMPERSONAL)
    for failure in maker.debiasing.reached.failures if maker.debiasing.reached else []:
        owner_log.warning(failure)
    first = snapshot.for_audit(run.workspace.get_table(made[0].file))
    histograms = snapshot.published(split.histograms)
    return Candidate(
        definition=definition,
        seed=maker.seed,
        device=maker.device,
        debiasing=maker.debiasing,
        relations=maker.relations,
        origin=maker.origin,
        parts=[ref for part in made for ref in (part.file, *part.tables.values())],
        ages=[part.ages for part in made],
        files=files.pop(MAIN),
        tables=files,
        shares={name: cells.shares_in(first[name]) for name, cells in histograms.items()},
    )


def _files(definition: str, table: str, parts: list[Part]) -> Iterator[File]:
    for number, part in enumerate(parts):
        path = f"{folder_of(definition, table)}/part-{number:05}.parquet"
        yield File(path=path, rows=part.rows[table], **dict(part.tables.get(table, part.file)))
