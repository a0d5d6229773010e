"""Usefulness, likeness and time under differential privacy, beside OpenDP's AIM and MST.

The peers get every category and bin for nothing, and real values to fill their bins with. Ours
pays to find its own. Short AIM aims at pairs, in as many rounds as there are columns.
Times are processor seconds.
"""

import argparse
import subprocess
import time
import warnings

import numpy as np
import pandas as pd
from joblib import Memory

from benchmarks import peers
from benchmarks.scoring import downstream, likeness, summary
from benchmarks.study import Row, Study, means
from benchmarks.tables import config_of, load
from fairrelease.decaf import Decaf, Fairness, PrivacyWarning
from fairrelease.decaf.table.columns import is_number
from fairrelease.decaf.table.roles import is_favourable

_DELTA, _BINS = 1e-6, 12


def _load(name: str) -> tuple[pd.DataFrame, pd.DataFrame, Fairness]:
    """With a target of two values, as all three tools can take it."""
    config = config_of(name)
    train, test = (
        rows.assign(**{config.target: is_favourable(rows[config.target], config.favourable)})
        for rows in load(name, 0)
    )
    return train, test, config.model_copy(update={"favourable": ["true"]}).fairness("dp")


def _scored(name: str, table: pd.DataFrame) -> Row:
    train, test, roles = _load(name)
    alike = likeness(train, test, table)
    return {
        "AUROC": downstream("trees", table, test, roles)["auroc"],
        "pair error": alike["pair_error"],
    }


def ours(name: str, epsilon: float, seed: int) -> list[Row]:
    train, test, roles = _load(name)
    start = time.process_time()
    with warnings.catch_warnings(action="ignore", category=PrivacyWarning):
        model = Decaf(seed=seed, epsilon=epsilon, delta=_DELTA)
        model.fit(train, target=roles.target, protected=roles.protected)
    row = {"table": name, "epsilon": epsilon, "tool": "ours", "fit": time.process_time() - start}
    fair = summary(
        ["trees", "mlp", "linear"], model.sample(len(train), fairness=roles), test, roles
    )
    gaps = {"dp: AUROC": fair["auroc"], "dp: FTU": fair["ftu"], "dp: DP": fair["dp"]}
    return [row | _scored(name, model.sample(len(train))) | gaps]


def theirs(name: str, epsilon: float, peer: str, minutes: float) -> Row:
    train, row = _load(name)[0], {"table": name, "epsilon": epsilon, "tool": peer}
    codes = train.apply(_codes)
    try:
        seconds, made = peers.ask("marginals", peer, codes, minutes, epsilon=epsilon, delta=_DELTA)
    except subprocess.TimeoutExpired:
        return row | {"tool": f"{peer} (not done in {minutes:g} minutes)"}
    drawn = made["codes"].fillna(codes.mode().iloc[0]).astype(int)  # they add a code for "other"
    table = {
        name: _values(train[name], codes[name].to_numpy(), drawn[name].to_numpy()) for name in train
    }
    return row | seconds | _scored(name, pd.DataFrame(table))


def _codes(column: pd.Series) -> pd.Series:
    if is_number(column) and column.nunique() > 2 * _BINS:
        is_spike = column == column.mode()[0]
        ranks = pd.qcut(column.mask(is_spike).astype(float), _BINS, labels=False, duplicates="drop")
        column = ranks.mask(is_spike.fillna(False), -1)
    return pd.Series(pd.factorize(column, use_na_sentinel=False)[0])


def _values(column: pd.Series, codes: np.ndarray, made: np.ndarray) -> pd.Series:
    sizes, order = np.bincount(codes), codes.argsort(kind="stable")
    places = (sizes.cumsum() - sizes)[made] + np.random.default_rng(0).integers(sizes[made])
    return column.iloc[order[places]].reset_index(drop=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", default=["adult", "acs-sex"])
    parser.add_argument("--epsilons", nargs="+", type=float, default=[0.5, 1, 3, 10])
    parser.add_argument(
        "--peers", nargs="*", default=["MST", "short AIM", "AIM"], help="each is run once"
    )
    parser.add_argument("--minutes", type=float, default=60, help="that a peer's run may take")
    study, args = Study.from_command_line(parser, "differential", n_seeds=5)
    cases = [(name, float(epsilon)) for name in args.tables for epsilon in args.epsilons]
    kept = Memory(study.folder / "peers", verbose=0).cache(theirs)
    others = [kept(*case, peer, args.minutes) for peer in args.peers for case in cases]
    rows = pd.concat([study.run(ours, cases), pd.DataFrame(others)])
    rows = rows.sort_values(["table", "epsilon"], kind="stable")
    study.table("differential", means(rows, ["table", "epsilon", "tool"], spread=False))


if __name__ == "__main__":
    main()
