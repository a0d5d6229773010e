"""A stream is a run of releases, each of which keeps most of the last one's rows.

Every night trains on tonight's people alone, so no model builds on another. This decides what a
night takes from the last release, and what it leaves for the next. `renewal.py` swaps the rows.
"""

from contextlib import suppress
from datetime import date
from itertools import permutations

import networkx as nx
import numpy as np

from fairrelease.auditing.histograms import Histogram
from fairrelease.catalog.diff import schema_changes
from fairrelease.catalog.manifest import Continuity, GraphEdge, Manifest
from fairrelease.config import Affects, Config
from fairrelease.decaf.graph import build_graph
from fairrelease.decaf.histories.linked import MAIN
from fairrelease.decaf.schema.constraints import Limits, parse_rule
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.errors import BlockedError, IntegrityError
from fairrelease.ingest.snapshot import Snapshot
from fairrelease.pipeline.history import History
from fairrelease.pipeline.outputs import (
    Ages,
    Candidate,
    Continuation,
    Part,
    Prepared,
    Previous,
    Recipe,
    Split,
    Stream,
    Turnover,
)
from fairrelease.pipeline.provenance import code_digest, settings_digest
from fairrelease.pipeline.real_data import split_source
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.stage import IMPERSONAL, log, owner_log, stage
from fairrelease.storage.workspace import refs_in

# A dataset may trail the source's links by so many standard errors, or else by this much.
_ERRORS, _LEAST_LAG = 3, 0.01
_FEWEST_PEOPLE = 30  # in a cell; fewer show no link


@stage("resume")
def resume(run: Run, history: History, prepared: Prepared) -> Prepared:
    """Say what tonight takes from the last release: most of its rows, or only a yardstick."""
    last, recipe, config = history.last, history.recipe, run.config
    if history.is_outdated and not prepared.measured:
        prepared = prepared.replace(continuation=Continuation())
    if not last or schema_changes(last.source, prepared.snapshot.record):
        return prepared
    if any(last.config[role] != getattr(config, role) for role in ["target", "favourable"]):
        return prepared
    stream = _stream_of(run, recipe, prepared) if not history.is_outdated else None
    if recipe and stream and _has_same_rows_and_code(recipe, last, prepared):
        return prepared.replace(continuation=recipe.continuation)  # which gives the same files
    if not run.releases.is_intact(last.release_id):
        return prepared
    prepared = prepared.replace(previous=_previous(run, last, recipe, prepared))
    if history.returning and _stream_of(run, history.returning, prepared):
        return prepared.replace(continuation=history.returning.continuation)
    if not stream:
        return prepared
    log.info("Continuing release %s", last.release_id, extra=IMPERSONAL)
    return prepared.replace(continuation=_continuation(run, last, stream, prepared))


def _stream_of(run: Run, recipe: Recipe | None, prepared: Prepared) -> Stream | None:
    """Return a release's stream, if it is whole, and of tonight's settings and columns."""
    if not (recipe and (stream := recipe.stream) and run.config.continue_days):
        return None
    is_same = stream.settings == settings_digest(run.config)
    is_same &= stream.cells.keys() == prepared.split.histograms.keys()
    is_same &= _people_of(recipe.snapshot) == _people_of(prepared.snapshot)
    is_whole = all(map(run.workspace.holds, refs_in([stream, recipe.continuation])))
    return stream if is_same and is_whole else None


def _people_of(snapshot: Snapshot) -> object:
    """What must stay, for people with histories to be kept as they were published."""
    tables = snapshot.by_table.values() if snapshot.has_histories else []
    return [(table.identifiers, table.steady, table.copied, table.modelled) for table in tables]


def _has_same_rows_and_code(recipe: Recipe, last: Manifest, prepared: Prepared) -> bool:
    then, now = recipe.snapshot, prepared.snapshot
    is_same = all(getattr(then, n) == getattr(now, n) for n in ("parts", "unlabelled", "tables"))
    return is_same and last.versions.get("code") == code_digest()


def _previous(run: Run, last: Manifest, recipe: Recipe | None, prepared: Prepared) -> Previous:
    """Make the last release's training rows again, so that the workspace need not keep them."""
    rows, settings = None, run.config.public(up_to=Affects.SPLIT)
    is_read_alike = all(last.config.get(name) == settings[name] for name in settings)
    has_columns = recipe and recipe.snapshot.modelled == prepared.snapshot.modelled
    if recipe and not recipe.measured and is_read_alike and has_columns:
        with suppress(BlockedError, IntegrityError):
            rows = split_source(run, recipe.snapshot).train
    return Previous(release_id=last.release_id, definitions=list(last.datasets), rows=rows)


def _continuation(run: Run, last: Manifest, stream: Stream, prepared: Prepared) -> Continuation:
    config, workspace, day = run.config, run.workspace, run.today.toordinal()
    rows = prepared.split.train.get(workspace)
    taught = np.frombuffer(workspace.get(stream.links))
    if share := _share_to_replace(taught, _links(config, stream.cells, rows), rows.n_people):
        owner_log.info("The source has drifted, so %.0f%% of the rows are replaced", 100 * share)
    is_recent = day < stream.graph_day + config.continue_days and config.graph.edges is None
    graph = _kept_graph(config, last, stream, prepared.split) if is_recent and not share else None
    return Continuation(
        release_id=last.release_id,
        turnover=Turnover(
            day=day, elapsed=max(day - stream.day, 1), longest=config.continue_days, share=share
        ),
        parts={
            name: _fetched(run, last, name, ages)
            for name, ages in stream.ages.items()
            if name in config.definitions
        },
        graph=graph,
        graph_day=stream.graph_day if graph else day,
        cells=stream.cells,
        links=stream.links,
    )


def _kept_graph(
    config: Config, last: Manifest, stream: Stream, split: Split
) -> list[GraphEdge] | None:
    """Return the last graph, unless a new relation needs another.

    Weak limits come and go by chance. One takes just an edge, in either direction, which is added.
    """
    new = [parse_rule(texts[0]) for texts in split.relations if texts not in stream.relations]
    if not all(isinstance(relation, Limits) for relation in new):
        return None
    names, edges = list(split.histograms), list(last.graph)
    allowed = config.graph.knowledge.with_roles(config.target, config.protected).allowed(names)
    graph = build_graph([(edge.parent, edge.child) for edge in edges], names)
    for parent, child in (pair for limit in new for pair in permutations(limit.columns)):
        is_open = allowed[names.index(parent), names.index(child)]
        if is_open and not (graph.has_edge(parent, child) or nx.has_path(graph, child, parent)):
            graph.add_edge(parent, child)
            edges.append(GraphEdge(parent=parent, child=child, origin="added"))
    return edges


def _fetched(run: Run, last: Manifest, definition: str, ages: list[Ages]) -> list[Part]:
    """Copy a dataset to the workspace, so that this release can be remade once that is pruned."""
    refs = {
        name: [run.workspace.put(run.releases.checked(last, file), "parquet") for file in files]
        for name, files in last.datasets[definition].by_table.items()
    }
    return [
        Part(file=file, ages=each, tables={name: refs[name][at] for name in refs if name != MAIN})
        for at, (file, each) in enumerate(zip(refs[MAIN], ages, strict=True))
    ]


def _links(config: Config, cells: dict[str, Histogram], real: RealRows) -> np.ndarray:
    """Share the rows out by each column's cell, and by the target's or a protected column's.

    Returns shape (columns, roles, cells, cells), with unused cells empty.
    """
    table, size = real.population.table, max(len(each.labels) for each in cells.values())
    places = {name: cells[name].cells_of(table[name]) for name in sorted(cells)}
    roles = [places[name] for name in [config.target, *config.protected]]
    pairs = (own * size + role for own in places.values() for role in roles)
    counts = np.array([np.bincount(each, minlength=size**2) for each in pairs])
    return counts.reshape(len(places), len(roles), size, size) / len(table)


def _share_to_replace(taught: np.ndarray, now: np.ndarray, n_people: int) -> float:
    """How much of a dataset must be new, for its links to be as near the source's as chance allows.

    Both sides are of real rows, so the luck of tonight's model counts for nothing. The surer a
    change is, the less of it is left: a tenth past chance replaces a quarter of the rows.
    """
    links = np.array([taught.reshape(now.shape), now])
    sizes = links.sum(axis=-1, keepdims=True)
    rates, people = links / sizes.clip(1e-12), sizes.min(axis=0) * n_people
    variances = ((rates * (1 - rates)).max(axis=0) + 1 / people.clip(1)) / people.clip(1)
    lags = abs(rates[1] - rates[0]) / (_ERRORS * np.sqrt(variances)).clip(_LEAST_LAG)
    return round(1 - 1 / float((lags * (people >= _FEWEST_PEOPLE)).max(initial=1)) ** 3, 4)


def stream_after(
    run: Run, history: History, prepared: Prepared, made: list[Candidate]
) -> Stream | None:
    """Return what the next night needs. A private release leaves nothing: each stands alone."""
    if prepared.measured:
        return None
    config, workspace, split = run.config, run.workspace, prepared.split
    before, day = prepared.continuation or Continuation(), run.today.toordinal()
    kept = max(candidate.kept for candidate in made)
    cells = before.cells if kept else split.histograms
    links = _links(config, cells, split.train.get(workspace)).ravel()
    if kept and before.links:
        links += kept * (np.frombuffer(workspace.get(before.links)) - links)
    return Stream(
        settings=settings_digest(config),
        revoked=sorted(history.revoked.releases),
        day=day,
        ages={
            candidate.definition: [a.replace(oldest=a.oldest or day) for a in candidate.ages]
            for candidate in made
        },
        cells=cells,
        links=workspace.put(links.tobytes(), "shares"),
        relations=split.relations,
        graph_day=before.graph_day or day,
    )


def continuity(prepared: Prepared, made: list[Candidate]) -> Continuity | None:
    """Return what a manifest says of the rows that it has kept, if any."""
    before = prepared.continuation
    if not (before and before.turnover and any(candidate.kept for candidate in made)):
        return None
    oldest = min(ages.oldest for candidate in made for ages in candidate.ages if ages.kept)
    return Continuity(
        release_id=before.release_id,
        kept={candidate.definition: round(candidate.kept, 4) for candidate in made},
        until=date.fromordinal(oldest + before.turnover.longest),
    )
