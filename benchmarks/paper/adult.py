"""Table 2: Adult, with all 15 columns and its official split."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import networkx as nx
import pandas as pd

from benchmarks.paper.gans import Gan, GanPerColumn, Settings
from benchmarks.paper.measures import measures
from benchmarks.paper.published import ADULT_CUTS, ADULT_FIGURES, ADULT_GRAPH, ADULT_QUALITY
from benchmarks.study import Row, Study, means
from benchmarks.tables import config_of, load
from fairrelease.decaf import Decaf, Fairness

Tables = Iterator[tuple[str, pd.DataFrame]]

# Chosen by benchmarks.paper.tuning, on training rows alone.
GANS = {
    "GAN": Settings(rate=3e-3, loss="minimax"),
    "WGAN-GP": Settings(rate=3e-3),
    "FairGAN": Settings(rate=3e-3, loss="minimax", blindness=4),
}
PER_COLUMN = Settings(steps=400, rate=2e-3, width=48)


def roles(definition: str) -> Fairness:
    """The published cut for CF leaves the edge from relationship, so that column is explanatory."""
    asked = config_of("adult").fairness(definition)
    return replace(asked, explanatory=[*asked.explanatory, "relationship"])


def gan_table(train: pd.DataFrame, settings: Settings, seed: int) -> pd.DataFrame:
    given = ["sex"] if settings.blindness else []
    return Gan(train, settings, seed, given).sample(train[given])[train.columns]


def per_column(train: pd.DataFrame, settings: Settings, seed: int) -> GanPerColumn:
    graph = nx.compose(ADULT_GRAPH, nx.empty_graph(train.columns, nx.DiGraph))
    return GanPerColumn(train, graph, settings, seed)


def _original(train: pd.DataFrame, seed: int, quick: bool) -> Tables:
    yield "Original data", train.sample(frac=1, random_state=seed)


def _gans(train: pd.DataFrame, seed: int, quick: bool) -> Tables:
    for name, settings in GANS.items():
        table = gan_table(train, settings.hurried(quick), seed)
        yield name, table
        yield f"{name}, without sex", table.drop(columns="sex")


def _decaf(train: pd.DataFrame, seed: int, quick: bool) -> Tables:
    objective = "likelihood" if quick else "adversarial"
    model = Decaf(seed=seed, objective=objective).fit(train, graph=ADULT_GRAPH)
    for name, cut in ADULT_CUTS.items():
        yield f"DECAF-{name}", model.sample(len(train), cut=cut)


def _gan_per_column(train: pd.DataFrame, seed: int, quick: bool) -> Tables:
    model = per_column(train, PER_COLUMN.hurried(quick), seed)
    for name, cut in ADULT_CUTS.items():
        yield f"GAN per column, {name}", model.sample(len(train), cut)


def _defaults(train: pd.DataFrame, seed: int, quick: bool) -> Tables:
    model = Decaf(seed=seed).fit(train, target="income", protected=["sex"])
    yield "fairrelease, none", model.sample(len(train))
    for name in ["ftu", "cf", "dp"]:
        yield f"fairrelease, {name}", model.sample(len(train), fairness=roles(name))


def measure(family: Callable[..., Tables], quick: bool, seed: int) -> list[Row]:
    train, test = (rows[:1_000] if quick else rows for rows in load("adult", seed))
    return [
        {"Data": name, **measures("mlp", table, test, roles("cf"))}
        for name, table in family(train, seed, quick)
    ]


def report(study: Study, quick: bool) -> None:
    families = [_original, _gans, _decaf, _gan_per_column, _defaults]
    table = means(study.run(measure, [(family, quick) for family in families]), ["Data"])
    quality = ["Precision", "Recall"]
    study.table("adult", table.drop(columns=quality).join(ADULT_FIGURES))
    study.table("adult-quality", table[quality].join(ADULT_QUALITY))
