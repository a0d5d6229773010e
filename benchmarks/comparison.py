"""fairrelease beside its peers and the ceiling: one split, one scorer, and a thread each."""

import argparse
import time
from dataclasses import replace

import numpy as np
import pandas as pd
from fairlearn.metrics import demographic_parity_difference
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from lightgbm import LGBMClassifier
from matplotlib.figure import Figure

import fairrelease
from benchmarks.peers import ask
from benchmarks.quality import released
from benchmarks.scoring import likeness, summary
from benchmarks.study import Row, Study, means
from benchmarks.tables import config_of, load
from fairrelease.decaf import Decaf, Fairness, discover
from fairrelease.decaf.fairness.edge_removal import edges_to_cut
from fairrelease.decaf.metrics.features import Features
from fairrelease.decaf.metrics.learners import LEARNERS
from fairrelease.decaf.metrics.utility import auroc

PEERS = ["TabularARGN", "CTGAN", "TabFairGAN", "TabFairGDT", "authors"]
_TOLERANCES = [0.04, 0.08, 0.12]

# TabFairGAN takes two groups, and both it and TabularARGN want groups and outcomes as text.
_IN_GROUP = {"adult": "sex == 'Female'", "bank": "marital == 'married'", "german": "age < 25"}
_TITLES = {
    "auroc": "AUROC",
    "accuracy": "Accuracy",
    "ftu": "FTU",
    "dp": "DP",
    "dp_base_rate": "DP, base rate",
    "detection_auc": "Detection",
}


def split(name: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame, Fairness]:
    roles = replace(config_of(name).fairness("dp"), cuts={}, explanatory=())
    train, test = (
        rows.assign(**{roles.protected[0]: rows.eval(_IN_GROUP[name])}).astype(
            dict.fromkeys([*roles.protected, roles.target], "str")
        )
        for rows in load(name, seed)
    )
    return train, test, roles


def fit_peer(
    peer: str, train: pd.DataFrame, roles: Fairness, n_rows: int, seed: int
) -> tuple[dict[str, float], dict[str, pd.DataFrame]]:
    """The seconds that it took, and its tables. The authors' package gets our discovered graph."""
    graph = discover(train, target=roles.target, protected=roles.protected, resamples=0)
    return ask(
        "synthesizers",
        peer,
        train,
        target=roles.target,
        protected=roles.protected[0],
        favourable=roles.favourable[0],
        edges=list(graph.edges),
        cut=edges_to_cut(graph, roles),
        n_rows=n_rows,
        seed=seed,
    )


def synthesized(name: str, maker: str, seed: int) -> list[Row]:
    train, test, roles = split(name, seed)
    if maker in PEERS:
        seconds, tables = fit_peer(maker, train, roles, len(train), seed)
    else:
        start = time.perf_counter()
        model = Decaf(seed=seed).fit(train, target=roles.target, protected=roles.protected)
        seconds = {"fit": time.perf_counter() - start}
        asked = {"dp": roles} | {
            f"dp {own:g}": replace(roles, tolerance=own) for own in _TOLERANCES
        }
        asked |= {"ftu": replace(roles, definition="ftu"), "none": None}
        tables = {
            f"fairrelease, {n}": released(model, train, own, seed) for n, own in asked.items()
        }
    return [
        _row(name, data, summary(LEARNERS, table, test, roles) | likeness(train, test, table))
        | {"Seconds to fit": seconds["fit"], "Passes as dp": _passes(table, train, test, roles)}
        for data, table in tables.items()
    ]


def _passes(table: pd.DataFrame, train: pd.DataFrame, test: pd.DataFrame, roles: Fairness) -> float:
    """Whether `fairrelease.audit` passes it at the default gates."""
    config = {name: getattr(roles, name) for name in ["protected", "target", "favourable"]}
    return float(fairrelease.audit(config, table, "dp", test, source=train).passed)


def ceiling(name: str, seed: int) -> list[Row]:
    """Real rows, and Fairlearn's randomised mixture of trees that is trained on them for parity."""
    train, test, roles = split(name, seed)
    features, protected = Features(train.drop(columns=roles.target)), roles.protected[0]
    labels, truth = (rows[roles.target].isin(roles.favourable).to_numpy() for rows in (train, test))
    trees = LGBMClassifier(verbose=-1, n_jobs=1)  # the audit's trees take no weights
    mixture = ExponentiatedGradient(trees, DemographicParity(difference_bound=0.01))
    mixture.fit(features(train), labels, sensitive_features=train[protected])

    def decide(rows: pd.DataFrame) -> np.ndarray:
        return mixture.predict(features(rows), random_state=0)

    chances = [member.predict_proba(features(test))[:, -1] for member in mixture.predictors_]
    swapped = [test.assign(**{protected: group}) for group in test[protected].unique()]
    figures = {
        "auroc": auroc(truth, mixture.weights_.sort_index().to_numpy() @ chances),
        "accuracy": np.mean(decide(test) == truth),
        "ftu": np.ptp([decide(rows).mean() for rows in swapped]),
        "dp": demographic_parity_difference(
            truth, decide(test), sensitive_features=test[protected]
        ),
    }
    real = summary(LEARNERS, train, test, roles)
    return [_row(name, "Real rows", real), _row(name, "Real rows, Fairlearn", figures)]


def _row(name: str, data: str, figures: dict[str, float]) -> Row:
    return {"Table": name, "Data": data, **{t: figures.get(k, np.nan) for k, t in _TITLES.items()}}


def _utility_against_gap(rows: pd.DataFrame) -> Figure:
    figure, tables = Figure(figsize=(12, 5), layout="constrained"), rows.groupby("Table")
    panels = figure.subplots(1, len(tables), squeeze=False).flat
    makers = list(rows["Data"].str.partition(",")[0].unique())
    for axes, (name, own) in zip(panels, tables, strict=True):
        points = own.groupby("Data", sort=False)[["DP", "AUROC"]].mean()
        ours = points[points.index.str.match("fairrelease, (dp|ftu)")]
        colour = f"C{makers.index('fairrelease')}"
        axes.plot(ours["DP"], ours["AUROC"], ".-", color=colour, label="fairrelease, by tolerance")
        for data, point in points[~points.index.str.match("fairrelease, dp ")].iterrows():
            maker, _, mode = data.partition(", ")
            shape = {"": "o", "none": "o", "ftu": "s"}.get(mode, "^")
            axes.plot(*point, shape, color=f"C{makers.index(maker)}", markersize=9, label=data)
        axes.set(title=name, xlabel="Gap in favourable rate (DP)", ylabel="AUROC on real people")
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=6)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_IN_GROUP, default=_IN_GROUP)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    study, args = Study.from_command_line(parser, "comparison", n_seeds=3)
    cases = [(name, maker) for name in args.only for maker in ["fairrelease", *args.peers]]
    real = study.run(ceiling, [(name,) for name in args.only])
    rows = pd.concat([real, study.run(synthesized, cases)])
    study.table("comparison", means(rows, ["Table", "Data"], spread=False).loc[list(args.only)])
    study.plot("comparison", _utility_against_gap(rows))
