"""Whether rows make sense: relations, detection and regressions, beside TabularARGN and CART."""

import argparse

import pandas as pd

from benchmarks import business, surveys
from benchmarks.cart import cart
from benchmarks.downloads import data_folder
from benchmarks.peers import ask
from benchmarks.scoring import likeness
from benchmarks.study import Row, Study, means
from benchmarks.tables import config_of, load
from fairrelease.decaf import Decaf
from fairrelease.decaf.schema.scales import primitive_table

_TABLES = ["business", "housing", "acs-race", "nhanes", "sachs", "bank", "diabetes"]
_MAKERS = ["fairrelease", "likelihood", "CART", "TabularARGN"]


def tables_of(name: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame, str, list[str]]:
    """Training rows, test rows, the target and the protected columns."""
    if name == "business":
        train, test = (
            business.business_table(*own) for own in [(10_000, seed), (4_000, seed + 100)]
        )
        return train, test, "repaid", ["sex"]
    if name == "housing":
        rows = pd.read_csv(data_folder(name) / "housing/housing.csv")
        return *_split(rows, seed), "median_house_value", []
    if name == "nhanes":
        # It repeats people, whom a detector would learn, and who make real intervals too narrow.
        rows = pd.read_csv(data_folder(name) / "nhanes/NHANES.csv.gz").drop_duplicates("ID")
        rows = rows.drop(columns=["ID", "DiabetesAge"]).dropna(subset="Diabetes")
        return *_split(rows.dropna(axis=1, how="all"), seed), "Diabetes", ["Gender", "Race1"]
    return *load(name, seed), config_of(name).target, config_of(name).protected


def _split(rows: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    test = rows.sample(frac=0.2, random_state=seed)
    return rows.drop(test.index).reset_index(drop=True), test


def measure(name: str, maker: str, seed: int) -> list[Row]:
    train, test, target, protected = tables_of(name, seed)
    n_rows = len(train) + len(test)  # as a release has
    if maker == "CART":
        made = cart(train, n_rows, seed)
    elif maker == "TabularARGN":
        request = {"target": target, "protected": None, "n_rows": n_rows, "seed": seed}
        made = ask("synthesizers", maker, train, **request)[1][maker]
    else:
        model = Decaf(seed=seed, objective="hybrid" if maker == "fairrelease" else maker)
        made = model.fit(train, target=target, protected=protected).sample(n_rows)
    figures = likeness(*(primitive_table(own) for own in (train, test, made)))
    if name in surveys.REGRESSIONS:
        figures["inside"] = surveys.share_inside(name, pd.concat([train, test]), made)
    if name == "nhanes":
        figures["impossible"] = surveys.impossible_in_nhanes(made)
    broken = business.broken_shares(made) if name == "business" else {}
    return [{"table": name, "maker": maker, **figures, **broken}]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_TABLES, default=_TABLES)
    parser.add_argument("--makers", nargs="+", choices=_MAKERS, default=_MAKERS)
    study, args = Study.from_command_line(parser, "fidelity", n_seeds=3)
    rows = study.run(measure, [(name, maker) for name in args.only for maker in args.makers])
    relations = [name for name in business.CHECKS if name in rows]
    study.table("likeness", means(rows.drop(columns=relations), ["table", "maker"], spread=False))
    if relations:
        own = rows.loc[rows["table"] == "business", ["maker", *relations]]
        study.table("broken", means(own, ["maker"], spread=False).T)
