"""Utility, fairness and fidelity on real tables, as means over seeds."""

import argparse
import time
from dataclasses import replace

import pandas as pd

from benchmarks.scoring import UNMET_LEARNERS, likeness, summary
from benchmarks.study import Row, Study, means
from benchmarks.tables import TABLES, config_of, load
from fairrelease.decaf import Decaf, Fairness
from fairrelease.decaf.metrics.learners import LEARNERS
from fairrelease.decaf.schema.rows import RealRows

_OBJECTIVES = {
    "likelihood": {"objective": "likelihood"},
    "hybrid": {"objective": "hybrid"},
    "adversarial, WGAN-GP": {"objective": "adversarial"},
    "adversarial, minimax": {"objective": "adversarial", "adversarial_loss": "minimax"},
}


def adult(seed: int) -> list[Row]:
    """Every definition from one model, also for teams that leave sex out or use other learners."""
    train, test = load("adult", seed)
    asked = {name: config_of("adult").fairness(name) for name in ["ftu", "dp", "cf"]}
    asked["dp, sex and race"] = replace(asked["dp"], protected=["sex", "race"], explanatory=())
    model = fitted(train, asked["dp"], seed=seed)
    tables = {"real": train, "none": model.sample(len(train))}
    tables |= {name: released(model, train, own, seed) for name, own in asked.items()}
    rows = {
        name: summary(LEARNERS, table, test, asked.get(name, asked["dp"]))
        for name, table in tables.items()
    }
    rows["none"] |= likeness(train, test, tables["none"])
    for name in ["real", "ftu", "dp"]:
        without = tables[name].drop(columns="sex")
        rows[f"{name}, without sex"] = summary(LEARNERS, without, test, asked["dp"])
    for learner in UNMET_LEARNERS:
        rows[f"dp, {learner}"] = summary([learner], tables["dp"], test, asked["dp"])
    return [{"data": name, **figures} for name, figures in rows.items()]


def objectives(seed: int) -> list[Row]:
    train, test = load("adult", seed)
    roles, rows = config_of("adult").fairness("dp"), []
    for name, settings in _OBJECTIVES.items():
        start = time.perf_counter()
        model = fitted(train, roles, seed=seed, **settings)
        seconds, table = time.perf_counter() - start, model.sample(len(train))
        auroc = summary(["trees"], table, test, roles)["auroc"]
        rows.append({"data": name, "seconds": seconds, "auroc": auroc})
        rows[-1] |= likeness(train, test, table)
    return rows


def other_table(name: str, seed: int) -> list[Row]:
    train, test = load(name, seed)
    roles = config_of(name).fairness("dp")
    model = fitted(train, roles, seed=seed)
    fair = released(model, train, roles, seed)
    return [
        {"data": "real", **summary(["trees"], train, test, roles)},
        {"data": "none", **summary(["trees"], model.sample(len(train)), test, roles)},
        {"data": "dp", **summary(LEARNERS, fair, test, roles)},
    ]


def released(
    model: Decaf, train: pd.DataFrame, fairness: Fairness | None, seed: int
) -> pd.DataFrame:
    """As a release makes it, with repair calibrated on the training rows."""
    return model.calibrated_sampler(fairness, RealRows.of(train), len(train)).sample(
        len(train), seed
    )


def fitted(train: pd.DataFrame, roles: Fairness, **settings: str | int) -> Decaf:
    return Decaf(**settings).fit(train, target=roles.target, protected=roles.protected)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*TABLES, "objectives"])
    study, args = Study.from_command_line(parser, "quality", n_seeds=5)
    for name in args.only or [*TABLES, "objectives"]:
        measure = {"adult": adult, "objectives": objectives}.get(name)
        rows = study.run(measure) if measure else study.run(other_table, [(name,)])
        study.table(name, means(rows, ["data"], spread=False))
