"""Make a release again from its private snapshot, and compare the bytes."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

import torch
from pydantic import ValidationError

from fairrelease.catalog.manifest import GraphEdge, Manifest
from fairrelease.catalog.migrations import NewerFormatError
from fairrelease.config import Config, detached_config
from fairrelease.decaf.devices import choose_device
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.fairness.definitions import DEBIASED
from fairrelease.decaf.fairness.request import Fairness
from fairrelease.errors import IntegrityError
from fairrelease.pipeline.cleanup import read_recipe
from fairrelease.pipeline.outputs import Model, Recipe, Split
from fairrelease.pipeline.private_data import stand_ins_for
from fairrelease.pipeline.provenance import environment
from fairrelease.pipeline.real_data import ExactData
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.sequence import Stages, kept_graph, make_datasets, make_model
from fairrelease.pipeline.stage import stage
from fairrelease.pipeline.stages import prepare
from fairrelease.storage.workspace import Workspace, refs_in

_TRAINING_THREADS = "threads (training)"

_draw_stand_ins = stage("prepare")(stand_ins_for)


class _AsTrained(Stages):
    """Trains on as many threads as the trainer had, which may have been another machine."""

    def __init__(self, manifest: Manifest) -> None:
        self._threads = int(manifest.versions.get(_TRAINING_THREADS, manifest.versions["threads"]))

    def train(self, run: Run, split: Split, graph: list[GraphEdge]) -> Model:
        with _threads(self._threads):
            return super().train(run, split, graph)


def reproduce(manifest: Manifest, workspace: Workspace) -> None:
    """Raise `IntegrityError` unless every Parquet file comes out the same. Nothing is reused."""
    recipe, stages = _recipe(manifest, workspace), _AsTrained(manifest)
    config = _config(manifest, _available(recipe.generation_device))
    run = Run(config, manifest.release_id, workspace=workspace, reuse=False)
    run.training_device = _available(manifest.device)
    if recipe.format_version == 1:
        debiased = (name for name in config.definitions if name in DEBIASED)
        run.requests = {name: _request_of_format_1(config.fairness(name)) for name in debiased}
    with _threads(int(manifest.versions["threads"])):
        if recipe.measured:
            prepared = stages.call(_draw_stand_ins, run, recipe.snapshot, recipe.measured)
        else:
            prepared = stages.call(prepare, run, ExactData(run, recipe.snapshot))
        pinned = manifest.graph if config.graph.pin else None
        prepared = prepared.replace(snapshot=recipe.snapshot, continuation=recipe.continuation)
        model = make_model(run, stages, prepared.split, pinned or kept_graph(prepared))
        made = make_datasets(run, stages, prepared, model)
        causes = _differences(manifest, recipe)
    if [f for each in made for f in chain(*each.by_table.values())] == manifest.data_files:
        return
    same = {
        "split": prepared.split.train.table == recipe.training_rows,
        "graph": model.graph == manifest.graph,
        "model": model.files == recipe.model,
        "generated rows": False,
    }
    first = next(stage for stage in same if not same[stage])
    raise IntegrityError(
        f"Release {manifest.release_id} came out differently, from the {first} on. The source is "
        "the same. "
        + (
            f"What differs: {'; '.join(causes)}. Try again where those match."
            if causes
            else "So are the libraries and the kind of device, so try the machine that made it."
        )
    )


def _request_of_format_1(fairness: Fairness) -> str:
    """The text that seeded a dataset's rows when such a recipe was written."""
    options = [fairness.tolerance, dict(fairness.monotone), [*map(list, fairness.subsets)]]
    asked = [*fairness.protected, *(option for option in options if option not in (None, {}, []))]
    return "/".join(map(str, [fairness.definition, fairness.target, *asked]))


def _config(manifest: Manifest, device: str) -> Config:
    try:
        return detached_config(manifest.config | {"device": device})
    except ValidationError:
        raise NewerFormatError(f"The config of release {manifest.release_id}") from None


def _recipe(manifest: Manifest, workspace: Workspace) -> Recipe:
    recipe = read_recipe(workspace, manifest.release_id, manifest.config)
    if recipe is None:
        raise InputError(
            f"{workspace.store.location} has no snapshot of the source of release "
            f"{manifest.release_id}; give --workspace as the config has it."
        )
    same_source = recipe.snapshot.fingerprint == manifest.source.fingerprint
    rows = [*recipe.snapshot.parts, *recipe.snapshot.unlabelled, *refs_in(recipe.snapshot.tables)]
    needed = [recipe.measured.counts] if recipe.measured else [*rows, *refs_in(recipe.continuation)]
    if not (same_source and all(map(workspace.holds, needed))):
        raise IntegrityError(
            f"The source differs: the snapshot of release {manifest.release_id} in "
            f"{workspace.store.location} is missing or altered; restore it from a backup."
        )
    return recipe


def _differences(manifest: Manifest, recipe: Recipe) -> list[str]:
    here = environment()
    pairs = {n: (was, here.get(n.split(" (")[0])) for n, was in manifest.versions.items()}
    pairs.pop(_TRAINING_THREADS, None)  # training was given as many
    pairs["the training device"] = manifest.device, _available(manifest.device)
    pairs["the generating device"] = recipe.generation_device, _available(recipe.generation_device)
    return [f"{name} was {was} and is {now}" for name, (was, now) in pairs.items() if was != now]


def _available(device: str) -> str:
    try:
        return str(choose_device(device))
    except InputError:
        return "cpu"


@contextmanager
def _threads(count: int) -> Iterator[None]:
    """Use so many threads, since another number would round sums differently."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
