"""Usefulness, likeness and time under differential privacy, beside OpenDP's AIM and MST.

The peers get every category and bin for nothing, and real values to fill their bins with. Ours
pays to find its own. Short AIM aims at pairs, in as many rounds as there are columns.
Times are processor seconds.
"""

import argparse
import subprocess
import tempfile
import time
from itertools import combinations

import numpy as np
import pandas as pd
from joblib import Memory

from benchmarks import peers
from benchmarks.scoring import downstream, likeness, summary
from benchmarks.study import Row, Study, means
from benchmarks.tables import config_of, load
from fairrelease.config import config_from
from fairrelease.decaf import Fairness
from fairrelease.decaf.schema.columns import is_number
from fairrelease.decaf.schema.roles import is_favourable
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.sequence import Stages, run_release

_DELTA, _BINS = 1e-6, 12
_FITTING = ["prepare", "discover", "train"]
_AMOUNTS = ["AGEP", "POVPIP", "PINCP", "PWGTP", "WGTP"]
_DENSITIES = np.append(150, np.geomspace(10, 53_365, 21)[8:-1])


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
    figures = {
        "AUROC": downstream("trees", table, test, roles)["auroc"],
        "pair error": alike["pair_error"],
    }
    return figures | ({"k-marginal": k_marginal(train, table)} if "PUMA" in train else {})


def k_marginal(real: pd.DataFrame, table: pd.DataFrame) -> float:
    """NIST's score of a table of ACS, from 0 to 1,000, as SDNist 2 defines it.

    It is 1,000 times one less the mean total variation of the area and two other columns. The
    industry's code is left out. Amounts are cut into twentieths, and density at NIST's own edges.
    """
    both = pd.concat([real, table], ignore_index=True).drop(columns="INDP", errors="ignore")
    edges = {
        name: real[name].astype(float).quantile(np.arange(1, 20) / 20).to_numpy()
        for name in real.columns.intersection(_AMOUNTS)
    }
    for name, cuts in (edges | {"DENSITY": _DENSITIES}).items():
        both[name] = np.where(both[name].isna(), -1, cuts.searchsorted(both[name].astype(float)))
    cells = {name: pd.factorize(both[name], use_na_sentinel=False)[0] for name in both}
    area = cells.pop("PUMA")
    signs = np.repeat([1 / len(real), -1 / len(table)], [len(real), len(table)])
    distances = [
        abs(np.bincount((area * (a.max() + 1) + a) * (b.max() + 1) + b, signs)).sum() / 2
        for a, b in combinations(cells.values(), 2)
    ]
    return float(1_000 * (1 - np.mean(distances)))


class _Watched(Stages):
    """Keeps the datasets, even of a block, and times the stages that fit a model."""

    def __init__(self) -> None:
        self.seconds, self.tables = 0.0, {}

    def call(self, stage, run, /, *args, **kwargs):
        if stage.name == "exact-report":  # which decides nothing
            return None
        if stage.name == "record":
            for candidate, _ in args[-1]:
                self.tables[candidate.definition] = run.workspace.get_table(*candidate.parts)
        start, result = time.process_time(), super().call(stage, run, *args, **kwargs)
        self.seconds += (time.process_time() - start) * (stage.name in _FITTING)
        return result


def released(name: str, epsilon: float, seed: int) -> tuple[Row, dict[str, pd.DataFrame]]:
    """A whole release at the default gates, so its audits take their share of the budget."""
    train, _, roles = _load(name)
    settings = {"protected": roles.protected, "target": roles.target, "favourable": "true"}
    settings |= {"definitions": ["none", "dp"], "seed": seed}
    settings |= {"privacy": {"epsilon": epsilon, "delta": _DELTA}}
    with tempfile.TemporaryDirectory() as folder:
        places = {"name": name, "destination": f"{folder}/out", "workspace": f"{folder}/private"}
        run, stages = Run(config_from(settings | places, train), frame=train), _Watched()
        status = run_release(run, stages).status
    row = {"table": name, "epsilon": epsilon, "tool": "ours", "fit": stages.seconds}
    return row | {"published": float(status == "published")}, stages.tables


def ours(name: str, epsilon: float, seed: int) -> list[Row]:
    (_, test, roles), (row, tables) = _load(name), released(name, epsilon, seed)
    fair = summary(["trees", "mlp", "linear"], tables["dp"], test, roles)
    gaps = {"dp: AUROC": fair["auroc"], "dp: FTU": fair["ftu"], "dp: DP": fair["dp"]}
    return [row | _scored(name, tables["none"]) | gaps]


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
