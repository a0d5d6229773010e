"""How fair a release is for the models that teams really train.

Repair meets none of them, but for the small LightGBM trees that it trains where rows lack a target.
Four fifths of a real table's people are released as `dp`: with the default settings or, if those
are blocked, with the first `advised_config`. Each team's model is then tried on the other fifth.
"""

import argparse
import warnings
from collections.abc import Callable
from itertools import product
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import fairrelease
from benchmarks.downloads import data_folder
from benchmarks.study import Row, Study
from benchmarks.tables import config_of, settings_of
from fairrelease.decaf.fairness.attributes import columns_of, groupings
from fairrelease.decaf.schema.columns import as_text, is_number
from fairrelease.decaf.schema.roles import is_favourable
from fairrelease.decaf.schema.scales import primitive_table
from fairrelease.ingest.columns import for_model
from fairrelease.ingest.table import SourceTable, read_source

CASES = {
    "adult by sex": ("adult", ["sex"]),
    "adult by sex and race": ("adult", ["sex", "race"]),
    "acs by sex and race": ("acs-race", ["SEX", "RAC1P"]),
    "diabetes by race": ("diabetes", ["race"]),
    "compas by race": ("compas", ["race"]),
    "nhanes by race and sex": ("nhanes", ["Race1", "Gender"]),
}
_MIN_GROUP_ROWS = 500  # among the test rows; fewer tell a rate only to within 0.05

# Each team's steps after encoding, and whether it cuts its numbers into bins.
TEAMS: dict[str, tuple[Callable[[], list[Any]], bool]] = {
    "LightGBM": (lambda: [LGBMClassifier(verbose=-1, n_jobs=1)], False),
    "LightGBM, balanced": (
        lambda: [LGBMClassifier(class_weight="balanced", verbose=-1, n_jobs=1)],
        False,
    ),
    "XGBoost": (lambda: [XGBClassifier(n_jobs=1)], False),
    "scorecard": (lambda: [LogisticRegression(max_iter=300)], True),
    "SMOTE, linear": (lambda: [SMOTE(random_state=0), LogisticRegression(max_iter=300)], False),
}


def teams(case: str, seed: int) -> list[Row]:
    example, protected = CASES[case]
    config = config_of(example, protected=protected)
    source = read_source(config)
    people = source.key.people(source.rows)
    is_test = (np.random.default_rng(seed).random(people.max() + 1) < 0.2)[people]
    with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        places = {"destination": f"{folder}/releases", "workspace": f"{folder}/workspace"}
        settings = settings_of(example) | places | {"source": "rows.parquet", "seed": seed}
        settings |= {"protected": protected, "definitions": ["dp"], "explanatory": []}
        result = fairrelease.release(settings, source=source.rows[~is_test])
        if advice := result.advised_config:
            result = fairrelease.release(settings | advice, source=source.rows[~is_test])
        about = {"case": case, "advice": str(advice or ""), "published": result.passed}
        if not result.passed:
            return [about | {"problems": result.message}]
        about["threshold"] = result.manifest.datasets["dp"].audit.gate("dp").threshold
        made, test = (
            modelled_rows(source, rows) for rows in (result.read("dp"), source.rows[is_test])
        )
        labels, truth = (is_favourable(t[config.target], config.favourable) for t in (made, test))
        everything = made.columns.drop(config.target)
        views = {"with": everything, "without": everything.drop(columns_of(source.attributes))}
        rows = []
        for team, view in product(TEAMS, views):
            scores = team_scores(team, made[views[view]], labels, test[views[view]])
            gap = widest_gap(source, test, scores, truth.mean())
            rows.append(about | {"team": team, "demographics": view, "gap": gap})
            rows[-1]["auroc"] = roc_auc_score(truth, scores)
    return rows


def modelled_rows(source: SourceTable, rows: pd.DataFrame) -> pd.DataFrame:
    table = primitive_table(for_model(rows, source.types, {})).reset_index(drop=True)
    return table.apply(lambda column: column.astype(float) if is_number(column) else column)


def team_scores(
    team: str, made: pd.DataFrame, labels: np.ndarray, test: pd.DataFrame
) -> np.ndarray:
    steps, is_binned = TEAMS[team]
    numbers = [name for name in made if is_number(made[name])]
    texts = list(made.columns.drop(numbers))
    bins = KBinsDiscretizer(8, encode="onehot-dense", quantile_method="averaged_inverted_cdf")
    categories = OneHotEncoder(max_categories=100, handle_unknown="ignore", sparse_output=False)
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(), bins if is_binned else StandardScaler()), numbers),
        (categories, texts),
    )
    made, test = (t.assign(**{name: as_text(t[name]) for name in texts}) for t in (made, test))
    return make_pipeline(encoder, *steps()).fit(made, labels).predict_proba(test)[:, 1]


def widest_gap(source: SourceTable, test: pd.DataFrame, scores: np.ndarray, rate: float) -> float:
    """At probability 0.5 and at the base rate, between large groups or else the two largest."""
    gaps = []
    for grouping, cutoff in product(
        groupings(source.attributes), [0.5, np.quantile(scores, 1 - rate)]
    ):
        groups = pd.Series(scores > cutoff).groupby(grouping.groups(test)).agg(["mean", "size"])
        least = min(_MIN_GROUP_ROWS, groups["size"].nlargest(2).min())
        gaps.append(np.ptp(groups["mean"][groups["size"] >= least]))
    return max(gaps)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    study, args = Study.from_command_line(parser, "teams", n_seeds=10)
    has_compas = (data_folder("compas") / "compas").exists()  # it is not downloaded
    found = study.run(teams, [(case,) for case in args.only if has_compas or "compas" not in case])
    runs = found.groupby(["case", "advice", "published"], sort=False).size()
    study.table("runs", np.ceil(runs / (2 * len(TEAMS))).astype(int).to_frame("seeds"))
    if "problems" in found:
        print(*found["problems"].dropna(), sep="\n")
    if "gap" in found:
        found["over"] = found["gap"] - found["threshold"]
        by_team = found.groupby(["case", "team", "demographics"], sort=False)
        figures = by_team.agg(auroc=("auroc", "mean"), gap=("gap", "mean"), over=("over", "max"))
        study.table("teams", figures.map("{:.3f}".format))
