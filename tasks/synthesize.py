"""From training rows to one candidate table for each definition."""

from functools import partial
from itertools import count
from typing import cast
from uuid import UUID

from prefect import get_run_logger
from prefect.artifacts import create_progress_artifact, update_progress_artifact

from fairrelease.core import making
from fairrelease.core.catalog.manifest import GraphEdge
from fairrelease.core.generating import generate_candidate
from fairrelease.core.handover import Candidate, Model, Split
from fairrelease.core.run import Run
from fairrelease.core.sources.snapshot import Snapshot
from fairrelease.tasks.spread import make_parts_on_dask
from fairrelease.tasks.stage import AFTER_GENERATION, AFTER_TRAINING, reusable, stage

_USUAL_ROUNDS = 40  # training ends when it stops improving, so its progress is an estimate


@stage("discover")
@reusable(despite=AFTER_TRAINING)
def discover(run: Run, split: Split) -> list[GraphEdge]:
    edges = making.find_graph(run, split)
    added = sum(edge.origin == "added" for edge in edges)
    get_run_logger().info("%s edges, and %s added for generation", len(edges) - added, added)
    return edges


@stage("train")
@reusable(despite=AFTER_TRAINING | {"graph"})
def train(run: Run, split: Split, graph: list[GraphEdge]) -> Model:
    bar, rounds = cast(UUID, create_progress_artifact(0, description="Training")), count(1)

    def show(phase: str, step: int, loss: float) -> None:
        text = f"Training: {phase} step {step}, validation loss {loss:.3f}"
        get_run_logger().info(text)
        update_progress_artifact(bar, min(95, 100 * next(rounds) / _USUAL_ROUNDS), text)

    model = making.train_model(run, split, graph, show)
    update_progress_artifact(bar, 100, f"Trained on {model.device}")
    return model


@stage("generate", "generate {definition}")
@reusable(despite=AFTER_GENERATION)
def generate(
    run: Run, snapshot: Snapshot, split: Split, model: Model, definition: str
) -> Candidate:
    on_dask = partial(make_parts_on_dask, run, snapshot, model, definition)
    elsewhere = on_dask if run.config.dask else None
    candidate = generate_candidate(run, snapshot, split, model, definition, elsewhere)
    get_run_logger().info("%s rows; %s", snapshot.rows_to_make(run.config), candidate.debiasing)
    return candidate
