"""From the training rows to a graph, a model, and each definition's Parquet parts."""

import zlib
from collections.abc import Callable

import numpy as np
import pandas as pd

from fairrelease.catalog.manifest import Debiasing, File, GraphEdge, Phase
from fairrelease.config import Affects
from fairrelease.decaf.discovery import discover_graph
from fairrelease.decaf.discovery.algorithms import WIDE
from fairrelease.decaf.fairness.definitions import DEBIASED
from fairrelease.decaf.graph import build_graph
from fairrelease.decaf.model import Decaf
from fairrelease.decaf.schema.scales import primitive_table
from fairrelease.decaf.seeds import derive_seed
from fairrelease.ingest.snapshot import Snapshot
from fairrelease.pipeline.outputs import Ages, Candidate, Continuation, Model, Part, Split
from fairrelease.pipeline.provenance import code_digest, digest, environment, settings_digest
from fairrelease.pipeline.renewal import Renewal
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.stage import IMPERSONAL, cached, log, owner_log, stage
from fairrelease.tables import rows_within, to_parquet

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


@stage("train")
@cached(Affects.TRAIN, ignoring="graph")  # its edges are an argument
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

    table = split.table(run.workspace)
    dag = build_graph([(edge.parent, edge.child) for edge in graph], table.rows.table.columns)
    model = Decaf(
        seed=seed,
        objective=config.objective,
        adversarial_loss=config.adversarial_loss,
        device=run.training_device,
        batch_rows=config.batch_rows,
    ).train(table, dag, note)
    return Model(
        files={name: run.workspace.put(data, name) for name, data in model.to_files().items()},
        rows=split.train.replace(unlabelled=split.real_train.unlabelled),
        relations=model.sampler().relations,
        graph=graph,
        seed=seed,
        training=[Phase(name=name, losses=by_step) for name, by_step in losses.items()],
        device=str(model.device),
        environment=environment(),
    )


MakeParts = Callable[[Run, Snapshot, Model, str, Continuation | None], list[Part]]

_PART_CELLS, _PART_ROWS = 10_000_000, 500_000


def part_rows(run: Run, snapshot: Snapshot) -> list[range]:
    """Return which of a dataset's rows each part holds."""
    rows = range(snapshot.rows_to_make(run.config))
    size = rows_within(_PART_CELLS, len(snapshot.stored_as), _PART_ROWS)
    return [rows[start : start + size] for start in rows[::size]]


class PartMaker:
    """Makes one definition's parts. Its debiasing is fitted once, so any machine makes any part."""

    def __init__(
        self,
        run: Run,
        snapshot: Snapshot,
        model: Model,
        definition: str,
        continuation: Continuation | None = None,
    ) -> None:
        config, self._workspace, self._snapshot = run.config, run.workspace, snapshot
        saved = {name: run.workspace.get(ref) for name, ref in model.files.items()}
        fairness = (
            config.fairness(definition, snapshot.attributes) if definition in DEBIASED else None
        )
        generator = Decaf.from_files(saved, device=config.device)
        real = model.rows.get(run.workspace)
        self._sampler = generator.calibrated_sampler(fairness, real, snapshot.rows_to_make(config))
        self._sampler.request = run.requests.get(definition, self._sampler.request)
        self.relations, self.scores = self._sampler.relations, self._sampler.repaired_scores
        self._schema = snapshot.release_schema(run.workspace)
        self.rows, self.device = part_rows(run, snapshot), str(generator.device)
        # A dataset that shared its rows with one of more columns could be joined to get those back.
        self.seed = derive_seed(config.seed, "generate", definition, *snapshot.withheld)
        self.origin = digest(model.rows, definition, settings_digest(config), code_digest())
        self._old: list[Part] = []
        if continuation:  # with the last night's draws, its rows would come again
            self._old = continuation.parts.get(definition, [])
            self.seed = derive_seed(self.seed, digest(model.files, self._old))
        turnover = continuation.turnover if continuation else None
        self._renewal = turnover and Renewal(config, generator.trained.schema, real, turnover)
        self.debiasing = Debiasing(
            method=config.method if fairness else "none",
            changed_columns=self._sampler.changed_columns,
            cut_edges=self._sampler.cut_edges,
            reached=self._sampler.reached,
        )

    def table(self, number: int) -> pd.DataFrame:
        """Sample the rows of one part."""
        return self._sampler.sample(len(self.rows[number]), derive_seed(self.seed, number))

    @property
    def sample(self) -> pd.DataFrame:
        """The first part as an audit would read it, to try a setting without storing anything."""
        return primitive_table(self.table(0).drop(columns=self._snapshot.withheld))

    def make(self, number: int) -> Part:
        """Store one part as Parquet, in the source's types."""
        table, ages = self.table(number), Ages()
        if number < len(self._old):
            table, ages = self._renewed(number, table.drop(columns=self._snapshot.withheld))
        part = self._snapshot.for_release(table, self.rows[number].start, self._schema)
        return Part(file=self._workspace.put(to_parquet(part), "parquet"), ages=ages)

    def _renewed(self, number: int, fresh: pd.DataFrame) -> tuple[pd.DataFrame, Ages]:
        assert self._renewal
        workspace, old = self._workspace, self._old[number]
        rows = self._snapshot.for_audit(workspace.get_table(old.file))[fresh.columns]
        days = np.full(len(rows), old.ages.oldest)
        if old.ages.days:
            days = np.frombuffer(zlib.decompress(workspace.get(old.ages.days)), "<i4")
        seed = derive_seed(self.seed, "renewal", number)
        table, days, n_kept = self._renewal.of(rows, days, fresh, seed)
        stored = workspace.put(zlib.compress(days.astype("<i4").tobytes()), "days")
        return table, Ages(oldest=days.min(), days=stored, kept=n_kept)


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
    maker = PartMaker(run, snapshot, model, definition, continuation)
    if elsewhere:
        made = elsewhere(run, snapshot, model, definition, continuation)
    else:
        made = [maker.make(number) for number in range(len(maker.rows))]
    parts = [part.file for part in made]
    log.info("%s rows; %s", snapshot.rows_to_make(run.config), maker.debiasing, extra=IMPERSONAL)
    for failure in maker.debiasing.reached.failures if maker.debiasing.reached else []:
        owner_log.warning(failure)
    first = snapshot.for_audit(run.workspace.get_table(parts[0]))
    histograms = snapshot.published(split.histograms)
    return Candidate(
        definition=definition,
        seed=maker.seed,
        device=maker.device,
        debiasing=maker.debiasing,
        relations=maker.relations,
        origin=maker.origin,
        parts=parts,
        ages=[part.ages for part in made],
        files=[
            File(path=f"data/{definition}/part-{number:05}.parquet", rows=len(rows), **dict(part))
            for number, (part, rows) in enumerate(zip(parts, maker.rows, strict=True))
        ],
        shares={name: cells.shares_in(first[name]) for name, cells in histograms.items()},
    )
