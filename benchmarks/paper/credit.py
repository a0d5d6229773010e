"""Figure 3: bias is injected into Credit Approval, and models are scored on untouched rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.graphs import compare
from benchmarks.paper.gans import Gan, Settings
from benchmarks.paper.measures import measures
from benchmarks.paper.published import CREDIT_CUTS, CREDIT_GRAPH
from benchmarks.study import Row, Study, means
from benchmarks.tables import config_of, load
from fairrelease.decaf import Decaf, Knowledge, discover

BETAS = [0, 0.25, 0.5, 0.75, 1]

# Chosen by benchmarks.paper.tuning.
FAIRGAN = Settings(steps=1_200, rate=3e-3, loss="minimax", blindness=1)

# The paper's group 4 cannot be identified. This one is the largest, and starts without bias.
_GROUP = "v"


def two_groups(seed: int) -> list[pd.DataFrame]:
    return [rows.assign(ethnicity=rows["ethnicity"] == _GROUP) for rows in load("credit", seed)]


def inject(table: pd.DataFrame, beta: float, seed: int) -> pd.DataFrame:
    """Each approval in the group becomes a denial with chance beta."""
    denied = table["ethnicity"] & (np.random.default_rng(seed).random(len(table)) < beta)
    return table.assign(approved=table["approved"].mask(denied, "-"))


def fairgan_table(train: pd.DataFrame, settings: Settings, seed: int) -> pd.DataFrame:
    return Gan(train, settings, seed, ["ethnicity"]).sample(train[["ethnicity"]])[train.columns]


def measure(beta: float, quick: bool, seed: int) -> list[Row]:
    untouched, test = two_groups(seed)
    train, roles = inject(untouched, beta, seed), config_of("credit").fairness("dp")
    published = Decaf(seed=seed, objective="likelihood" if quick else "adversarial")
    published.fit(train, graph=CREDIT_GRAPH)
    ours = Decaf(seed=seed).fit(train, target=roles.target, protected=roles.protected)
    tables = {
        "Biased rows": train,
        "FairGAN": fairgan_table(train, FAIRGAN.hurried(quick), seed),
        **{f"DECAF-{n}": published.sample(len(train), cut=cut) for n, cut in CREDIT_CUTS.items()},
        "fairrelease, ftu": ours.sample(len(train), fairness=replace(roles, definition="ftu")),
        "fairrelease, dp": ours.sample(len(train), fairness=roles),
    }
    return [
        {"Data": name, "β": beta, **measures("patient mlp", table, test, roles)}
        for name, table in tables.items()
    ]


def rediscovery() -> pd.DataFrame:
    """GES on the whole untouched table, beside the published graph."""
    table = pd.concat(load("credit", 0), ignore_index=True)
    graph = discover(table, knowledge=Knowledge(roots=["age", "ethnicity"]), resamples=0)
    shared = [edge for edge in graph.edges if CREDIT_GRAPH.to_undirected().has_edge(*edge)]
    figures = {
        "Edges found": len(graph.edges),
        "Edges published": len(CREDIT_GRAPH.edges),
        **{name: f"{x:.3g}" for name, x in compare(graph, CREDIT_GRAPH).items()},
        "In both": ", ".join(map(" - ".join, shared)),
        "Joined to approved": ", ".join(graph.to_undirected()["approved"]),
        "Joined to ethnicity": ", ".join(graph["ethnicity"]),
    }
    return pd.Series(figures, name="GES").rename_axis("Figure").to_frame()


def report(study: Study, quick: bool) -> None:
    rows = study.run(measure, [(beta, quick) for beta in ([0.5] if quick else BETAS)])
    study.table("credit", means(rows, ["β", "Data"]))
    study.table("credit-graph", rediscovery())
    study.plot("credit", _against_beta(rows))


def _against_beta(rows: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(11, 6.5), layout="constrained")
    titles = rows.columns.drop(["Data", "β"])
    for axes, title in zip(figure.subplots(2, 3).flat, titles, strict=True):
        for name, own in rows.groupby("Data", sort=False):
            mean, spread = own.groupby("β")[title].agg(["mean", "std"]).T.to_numpy()
            betas, style = own["β"].unique(), "o-" if "fairrelease" in name else ".--"
            axes.plot(betas, mean, style, label=name)
            axes.fill_between(betas, mean - spread, mean + spread, alpha=0.08)
        axes.set(title=title, xlabel="Strength of the bias, β", xticks=BETAS)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=7)
    return figure
