"""Measures of histories. They share no code with the features that repair and the audit use."""

from itertools import product

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy.stats import ks_2samp
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.linked_tables import Histories

_MIN_GROUP_ROWS = 500  # among the test rows; fewer tell a rate only to within 0.05
_TEAMS = {
    "trees": lambda: LGBMClassifier(verbose=-1, n_jobs=1),
    "linear": lambda: make_pipeline(
        SimpleImputer(add_indicator=True), StandardScaler(), LogisticRegression(max_iter=500)
    ),
}


def cardinality(real: Histories, made: Histories) -> float:
    """One less the Kolmogorov-Smirnov distance between their numbers of children to a parent."""
    families = real.family(), made.family()
    counts = (np.bincount(rows["owner"], minlength=len(parents)) for parents, rows in families)
    return 1 - ks_2samp(*counts, method="asymp").statistic


def detection(real: Histories, made: Histories, *, extremes: bool = False) -> float:
    """The AUROC of trees that tell made parents from real ones, given their aggregates.

    A person's rows stay in one fold, or the trees would learn who is real.
    """
    tables = [with_aggregates(own, extremes=extremes) for own in (real, made)]
    is_made, both = np.repeat([0, 1], [len(own) for own in tables]), pd.concat(tables)
    people = 2 * pd.factorize(both.pop(real.person))[0] + is_made
    folds = GroupKFold(5, shuffle=True, random_state=0)
    inputs = _numbers(both).to_numpy()
    return cross_val_score(
        _TEAMS["trees"](), inputs, is_made, groups=people, cv=folds, scoring="roc_auc"
    ).mean()


def persistence(panel: Histories) -> pd.Series:
    """Each changing number's correlation with its value in the person's row before."""
    rows = panel.family()[1].select_dtypes("number")
    return rows.drop(columns="owner").corrwith(rows.groupby("owner").shift())


def with_aggregates(histories: Histories, *, extremes: bool) -> pd.DataFrame:
    """Each parent, with its children's count, means and shares, and maybe lowest and highest."""
    parents, children = histories.family()
    owners = children.pop("owner")
    parts = [_numbers(children).groupby(owners).mean().add_prefix("mean ")]
    if extremes:
        numbers = children.select_dtypes("number").groupby(owners)
        parts += [numbers.min().add_prefix("lowest "), numbers.max().add_prefix("highest ")]
    return parents.join(parts).assign(count=np.bincount(owners, minlength=len(parents)))


def with_row_before(panel: Histories) -> pd.DataFrame:
    """Each row of a panel, with all that changes as it was in the person's row before."""
    rows = panel.main.sort_values([panel.person, panel.settings["order_by"]])
    before = rows.drop(columns=list(panel.constants)).groupby(panel.person).shift()
    return rows.join(before.add_prefix("last "))


def teams(made: Histories, test: Histories, without: tuple[str, ...] = ()) -> dict[str, float]:
    """The trees' AUROC on real people, and the widest gap of any team that trains on `made`.

    Teams use trees or a linear model, with or without the protected column, and decide at
    probability 0.5 or at the base rate.
    """
    target, protected = test.settings["target"], test.settings["protected"]
    train, real = (
        with_row_before(own) if own.child is None else with_aggregates(own, extremes=True)
        for own in (made, test)
    )
    labels, truth = (_favoured(own[target], test.settings["favourable"]) for own in (train, real))
    groups, aurocs, gaps = real[protected].to_numpy(), [], []
    for team, hidden in product(_TEAMS.values(), [[], [protected]]):
        inputs = _numbers(train.drop(columns=[test.person, target, *without, *hidden]))
        tried = _numbers(real.drop(columns=test.person)).reindex(columns=list(inputs), fill_value=0)
        scores = team().fit(inputs.to_numpy(), labels).predict_proba(tried.to_numpy())[:, 1]
        aurocs.append(roc_auc_score(truth, scores))
        gaps += [_gap(scores > cut, groups) for cut in (0.5, np.quantile(scores, 1 - truth.mean()))]
    return {"AUROC": aurocs[0], "gap": max(gaps)}


def _gap(is_chosen: np.ndarray, groups: np.ndarray) -> float:
    rates = pd.Series(is_chosen).groupby(groups).agg(["mean", "size"])
    least = min(_MIN_GROUP_ROWS, rates["size"].nlargest(2).min())
    return np.ptp(rates["mean"][rates["size"] >= least])


def _favoured(column: pd.Series, favourable: list[str] | str) -> pd.Series:
    if isinstance(favourable, str):
        return column > float(favourable.removeprefix(">"))
    return column.isin(favourable)


def _numbers(table: pd.DataFrame) -> pd.DataFrame:
    return pd.get_dummies(table, dtype=float)
