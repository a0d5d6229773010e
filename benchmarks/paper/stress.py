"""Where DECAF's assumptions fail: how unfair are the releases, and do the gates catch them?

Every release is offered as dp. It is unfair if the worst of three learners trained on it has an
FTU figure or a DP gap past the threshold on many fresh people, whom the audit never sees.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import networkx as nx
import pandas as pd

from benchmarks.paper.hiring import GRAPH, mistaken, population
from benchmarks.scoring import summary
from benchmarks.study import Row, Study, means
from fairrelease.config import Config
from fairrelease.decaf import Decaf, Surrogate
from fairrelease.decaf.fairness.edge_removal import edges_to_cut
from fairrelease.decaf.metrics.learners import LEARNERS
from fairrelease.ingest.split import is_held_out
from fairrelease.pipeline.any_table import Auditor

Releases = Iterator[tuple[str, pd.DataFrame]]

CONFIG = Config(
    name="simulated",
    source="unused",
    destination="unused",
    protected="group",
    target="approved",
    favourable="true",
)
_REPAIR = CONFIG.fairness("dp")
_CUT = replace(_REPAIR, method="cut")


def _fit(train: pd.DataFrame, graph: nx.DiGraph | None, seed: int) -> Decaf:
    model = Decaf(seed=seed, objective="likelihood")
    return model.fit(train, target=CONFIG.target, protected=CONFIG.protected, graph=graph)


def _both_methods(name: str, train: pd.DataFrame, graph: nx.DiGraph | None, seed: int) -> Releases:
    model = _fit(train, graph, seed)
    for fairness in [_CUT, _REPAIR]:
        yield f"{name}, {fairness.method}", model.sample(len(train), fairness=fairness)


def _wrong_graph(train: pd.DataFrame, seed: int) -> Releases:
    yield from _both_methods("True graph", train, GRAPH, seed)
    for mistake in ["added", "removed", "reversed"]:
        for count in [1, 3]:
            graph = mistaken(mistake, count, seed)
            yield from _both_methods(f"{count} {mistake}", train, graph, seed)


def _confounder(train: pd.DataFrame, seed: int) -> Releases:
    yield from _both_methods("Graph of the visible causes", train, GRAPH, seed)
    yield from _both_methods("Discovered graph", train, None, seed)


def _surrogates(train: pd.DataFrame, seed: int) -> Releases:
    model = _fit(train, GRAPH, seed)
    for kind in ["marginal", "max", "min"]:
        surrogates = dict.fromkeys(edges_to_cut(GRAPH, _CUT), Surrogate(kind))
        yield kind, model.sample(len(train), fairness=replace(_CUT, surrogates=surrogates))


def _proxies(train: pd.DataFrame, seed: int) -> Releases:
    model = _fit(train, None, seed)
    biased = model.sample(len(train))
    yield "No debiasing", biased
    # Shuffled, the column says as little as if it were dropped, and the audit can still run.
    shuffled = biased["group"].sample(frac=1, random_state=seed).to_numpy()
    yield "Group erased", biased.assign(group=shuffled)
    for definition in ["ftu", "dp"]:
        yield (
            f"Repair, {definition}",
            model.sample(len(train), fairness=CONFIG.fairness(definition)),
        )


def measure(releases: Callable[..., Releases], quick: bool, seed: int) -> list[Row]:
    people = partial(population, confounding=0.7 if releases is _confounder else 0)
    source, fresh = (
        people(600 if quick else 12_000, [seed, 0]),
        people(2_000 if quick else 30_000, [seed, 1]),
    )
    held_out = is_held_out(source, CONFIG)
    auditor = Auditor(CONFIG, source[~held_out], source[held_out])
    rows = []
    for name, table in releases(source[~held_out], seed):
        true = summary(LEARNERS, table, fresh, _REPAIR)
        audit = auditor.audit("dp", table).audit
        gap = max(true["dp"], true["dp_base_rate"])
        unfair = gap > CONFIG.gates.dp or true["ftu"] > CONFIG.gates.ftu
        figures = {"AUROC": true["auroc"], "FTU": true["ftu"], "DP": gap}
        counts = {
            "Unfair": unfair,
            "Caught": unfair and any(audit.gate(kind).problem for kind in ["ftu", "dp"]),
            "Published": not audit.problems,
            "Published, unfair": unfair and not audit.problems,
        }
        rows.append(
            {"Release": name, "Share approved": table["approved"].mean(), **figures, **counts}
        )
        if quick:
            break
    return rows


def report(study: Study, quick: bool) -> None:
    for releases in [_wrong_graph, _confounder, _surrogates, _proxies]:
        rows = study.run(measure, [(releases, quick)])
        counts = rows.select_dtypes(bool).groupby(rows["Release"]).sum()
        figures = means(rows.drop(columns=counts.columns), ["Release"])
        study.table(releases.__name__.strip("_").replace("_", "-"), figures.join(counts))
