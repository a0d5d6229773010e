"""What each option of repair costs and reaches, as means over seeds."""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.neural_network import MLPRegressor

from benchmarks.quality import fitted, released
from benchmarks.scoring import summary
from benchmarks.study import Row, Study, means
from benchmarks.tables import config_of, load
from fairrelease.decaf import Fairness
from fairrelease.decaf.metrics.features import Features
from fairrelease.decaf.metrics.learners import LEARNERS
from fairrelease.decaf.schema.roles import is_favourable


def adult(seed: int) -> list[Row]:
    train, test = load("adult", seed)
    parity = replace(config_of("adult").fairness("dp"), explanatory=())
    fewer = train.columns.drop(["relationship", parity.target]).tolist()
    rising = dict.fromkeys(["education-num", "hours-per-week", "capital-gain"], "increasing")
    asked = {
        "tolerance: 0.08": replace(parity, tolerance=0.08),
        "opportunity": replace(parity, definition="opportunity"),
        "odds": replace(parity, definition="odds"),
        "monotone": replace(parity, monotone=rising),
        "subset": replace(parity, subsets=[fewer]),
    }
    model = fitted(train, parity, seed=seed)
    tables = {name: released(model, train, own, seed) for name, own in asked.items()}
    tables["subset, trained on it"] = tables["subset"].drop(columns="relationship")
    return [{"data": name, **summary(LEARNERS, own, test, parity)} for name, own in tables.items()]


def ratio(seed: int) -> list[Row]:
    train, test = load("bank", seed)
    roles = replace(config_of("bank").fairness("dp"), ratio=0.8)
    tables = {"real": train, "dp": released(fitted(train, roles, seed=seed), train, roles, seed)}
    return [{"data": name, **summary(LEARNERS, own, test, roles)} for name, own in tables.items()]


def amount(seed: int) -> list[Row]:
    train, test = load("acs-sex", seed)
    roles = config_of("acs-sex").fairness("dp")
    tables = {"real": train, "dp": released(fitted(train, roles, seed=seed), train, roles, seed)}
    return [{"data": name, **_regressors(own, test, roles)} for name, own in tables.items()]


def _regressors(table: pd.DataFrame, test: pd.DataFrame, roles: Fairness) -> dict[str, float]:
    """The trees' R², and the worst regressor's gaps in who is predicted a favourable amount."""
    features, amounts = (
        Features(table.drop(columns=roles.target)),
        table[roles.target].astype(float),
    )
    protected, found = roles.protected[0], []
    swapped = [test.assign(**{protected: group}) for group in test[protected].unique()]
    for model in [
        HistGradientBoostingRegressor(random_state=0),
        MLPRegressor(early_stopping=True, random_state=0),
        LinearRegression(),
    ]:
        model.fit(features(table), amounts / amounts.std())
        predicted = [model.predict(features(own)) * amounts.std() for own in [test, *swapped]]
        chosen, *tried = (is_favourable(pd.Series(own), roles.favourable) for own in predicted)
        gap = np.ptp(pd.Series(chosen).groupby(test[protected]).mean())
        r_squared = r2_score(test[roles.target].astype(float), predicted[0])
        found.append({"r_squared": r_squared, "dp": gap, "ftu": np.ptp(np.mean(tried, axis=1))})
    return pd.DataFrame(found).max().to_dict() | {"r_squared": found[0]["r_squared"]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    measures = {measure.__name__: measure for measure in [adult, ratio, amount]}
    parser.add_argument("--only", nargs="+", choices=measures, default=measures)
    study, args = Study.from_command_line(parser, "options", n_seeds=5)
    for name in args.only:
        study.table(name, means(study.run(measures[name]), ["data"], spread=False))
