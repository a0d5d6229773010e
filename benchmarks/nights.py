"""A year of nightly releases of a source that grows, and drifts twice.

From half-way on, those who join are unlike the others: more have the favourable outcome. Three
quarters of the way, one column falls for everyone outside the largest group, which makes earlier
releases unfair. Teams retrain every night, and are tried on people whom the source never has.
"""

import argparse
import time
import warnings
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score

from benchmarks.study import Row, Study
from benchmarks.tables import config_of
from benchmarks.teams import modelled_rows, team_scores, widest_gap
from fairrelease.auditing.auditor import judge_table
from fairrelease.auditing.gate import Trial
from fairrelease.auditing.gates import GATES
from fairrelease.decaf.schema.roles import is_favourable
from fairrelease.ingest.table import read_source
from fairrelease.pipeline.real_data import exact_reference
from fairrelease.pipeline.results import ReleaseResult
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.sequence import Stages, run_release
from fairrelease.pipeline.stages import ingest

# The example, its protected column, and the column that falls, with the factor.
CASES = {
    "acs": ("acs-sex", "SEX", "EDU", 0.7),
    "bank": ("bank", "marital", "duration", 0.5),
    "diabetes": ("diabetes", "gender", "number_diagnoses", 0.3),
}
TEAMS = "LightGBM", "scorecard"
_TEST_ROWS = 8_000


class _Unadvised(Stages):
    """Spends no time on advice after a block, which nobody here would read."""

    def call(self, stage, run, /, *args, **kwargs):
        return args[0] if stage.name == "advise" else super().call(stage, run, *args, **kwargs)


class Year:
    """One real table, dealt out night by night. A person's rows arrive together."""

    def __init__(self, case: str, n_nights: int, first: int, growth: float, seed: int) -> None:
        example, self._protected, self._falling, self._factor = CASES[case]
        config = config_of(example, protected=self._protected, definitions="dp", explanatory=[])
        self.source, random = read_source(config), np.random.default_rng(seed)
        declared = {
            name: config.column(name).model_copy(update={"type": kind})
            for name, kind in self.source.types.items()
        }
        self.config = config.model_copy(update={"columns": declared, "seed": seed})
        self.sizes = [round(first * (1 + growth * night)) for night in range(n_nights)]
        self.drifts = n_nights // 2, 3 * n_nights // 4

        rows = self.source.rows
        people = self.source.key.people(rows)
        rows = rows.iloc[random.permutation(people.max() + 1)[people].argsort(stable=True)]
        self._test, rows = rows[:_TEST_ROWS], rows[_TEST_ROWS:]
        early, late = rows[: self.sizes[self.drifts[0] - 1]], rows[self.sizes[self.drifts[0] - 1] :]
        joins = self._labels(late) ^ (self._labels(rows).mean() > 0.5)
        self._rows = pd.concat([early, late[joins | (random.random(len(late)) < 0.5)]])

    def rows(self, night: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """That night's source, and the people whom teams then judge."""
        tables = self._rows[: self.sizes[night]], self._test
        return tuple(map(self._fallen, tables)) if night >= self.drifts[1] else tables

    def phase(self, night: int) -> str:
        if night in (0, self.drifts[1]):
            return "sudden drift" if night else "first"
        return "ordinary" if night < self.drifts[0] else "drifting"

    def release(
        self, night: int, folder: Path, refresh: str = "always"
    ) -> tuple[Run, ReleaseResult]:
        places = {"destination": f"{folder}/releases", "workspace": f"{folder}/workspace"}
        config = self.config.model_copy(update=places | {"refresh": refresh})
        run = Run(config, f"night-{night}", frame=self.rows(night)[0].reset_index(drop=True))
        run.today += timedelta(night)
        return run, run_release(run, _Unadvised())

    def tried(self, table: pd.DataFrame, night: int) -> tuple[Row, dict[str, np.ndarray]]:
        """Train each team on a table. Return their AUROCs and gaps, and whom they favour."""
        made, test = (modelled_rows(self.source, rows) for rows in (table, self.rows(night)[1]))
        names, truth = made.columns.drop(self.config.target), self._labels(test)
        figures, decisions = {}, {}
        for team in TEAMS:
            scores = team_scores(team, made[names], self._labels(made), test[names])
            figures[f"{team} AUROC"] = roc_auc_score(truth, scores)
            figures[f"{team} gap"] = widest_gap(self.source, test, scores, truth.mean())
            decisions[team] = scores > np.quantile(scores, 1 - truth.mean())
        return figures, decisions

    def _labels(self, rows: pd.DataFrame) -> np.ndarray:
        return is_favourable(rows[self.config.target], self.config.favourable)

    def _fallen(self, rows: pd.DataFrame) -> pd.DataFrame:
        column, groups = rows[self._falling], rows[self._protected]
        lower = (column * self._factor).round().clip(column.min()).astype(column.dtype)
        return rows.assign(**{self._falling: column.where(groups == groups.mode()[0], lower)})


def nights(
    case: str, refresh: str, n_nights: int, first: int, growth: float, seed: int
) -> list[Row]:
    year, found, pooled = Year(case, n_nights, first, growth, seed), [], []
    before: dict[str, dict[str, np.ndarray]] = {}
    with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for night in range(n_nights):
            start = time.process_time()
            run, result = year.release(night, Path(folder), refresh)
            row = {"case": case, "refresh": refresh, "seed": seed, "night": night}
            row |= {"phase": year.phase(night), "status": result.status}
            row |= {"seconds": time.process_time() - start, "problems": "; ".join(result.problems)}
            found.append(row)
            if result.status == "published":
                continues = result.manifest.continues
                row["kept"] = continues.kept["dp"] if continues else 0
                pooled.append(result.read("dp"))
            if not pooled:
                continue
            flags = (event for event in run.releases.events.all() if event.kind == "flag")
            row["flagged"] = len([*flags])
            figures, decisions = year.tried(pooled[-1], night)
            now = {"": decisions, ", real": year.tried(year.rows(night)[0], night)[1]}
            row |= figures | {
                f"{team} flips{side}": (now[side][team] != before[side][team]).mean()
                for side in before
                for team in TEAMS
            }
            before = now
            if refresh == "always" and night + 1 in (*year.drifts, n_nights):
                row |= _beside_fresh(year, night, figures) | _pooled(run, year, pooled)
    return found


def _beside_fresh(year: Year, night: int, figures: Row) -> Row:
    """By how much the standing release's figures are above those of a first night's."""
    with TemporaryDirectory() as folder:
        _, fresh = year.release(night, Path(folder))
        theirs = year.tried(fresh.read("dp"), night)[0] if fresh.passed else {}
    return {f"{name}, less fresh": figures[name] - theirs[name] for name in theirs}


def _pooled(run: Run, year: Year, releases: list[pd.DataFrame]) -> Row:
    """Attack all the distinct rows that have been published so far."""
    table = modelled_rows(year.source, pd.concat(releases)).drop_duplicates()
    real = exact_reference(run, ingest.work(run).prepare())
    trial = Trial(real, "dp", table, [year.config.target])
    findings = judge_table(trial, [gate for gate in GATES if gate.name == "privacy"]).findings
    nearest = max(finding.figure.value / finding.threshold for finding in findings)
    return {"pooled releases": len(releases), "pooled attack over threshold": nearest}


def _plot(found: pd.DataFrame) -> Figure:
    panels = {
        "Decisions that flip": [f"{team} flips{side}" for team in TEAMS for side in ("", ", real")],
        "AUROC": [f"{team} AUROC" for team in TEAMS],
        "Gap": [f"{team} gap" for team in TEAMS],
        "Share of rows kept": ["kept"],
    }
    cases = found.groupby("case", sort=False)
    figure = Figure((4.5 * len(cases), 10), layout="constrained")
    grid = figure.subplots(len(panels), len(cases), sharex=True, squeeze=False)
    for column, (case, rows) in zip(grid.T, cases, strict=True):
        for axes, (title, names) in zip(column, panels.items(), strict=True):
            rows.groupby("night")[names].mean().plot(ax=axes, title=f"{case}: {title}")
            for night in rows["night"][rows["status"] == "blocked"]:
                axes.axvline(night, color="red", alpha=0.2)
    return figure


def _tally(rows: pd.DataFrame) -> pd.Series:
    statuses = ", ".join(f"{n} {status}" for status, n in rows["status"].value_counts().items())
    means = rows.filter(regex="flips|kept|time").mean().map("{:.3f}".format)
    return pd.Series({"nights": statuses, **means.replace("nan", "")})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--refresh", nargs="+", default=["always", "needed"])
    parser.add_argument("--nights", type=int, default=365)
    parser.add_argument("--rows", type=int, default=8_000, help="on the first night")
    parser.add_argument("--growth", type=float, default=0.002, help="of those, each night")
    study, args = Study.from_command_line(parser, "nights", n_seeds=1)
    sizes = args.nights, args.rows, args.growth
    found = study.run(nights, [(case, how, *sizes) for how in args.refresh for case in args.only])
    found.to_csv(study.folder / "nights.csv", index=False)
    by_run = found.groupby(["case", "refresh", "seed"])["seconds"]
    found["time over first night's"] = found["seconds"] / by_run.transform("first")
    study.table("nights", found.groupby(["refresh", "case", "phase"], sort=False).apply(_tally))
    print(*found["problems"][found["problems"] != ""], sep="\n")
    if len(always := found[found["refresh"] == "always"]):
        checks = (
            always.set_index(["case", "night"]).filter(regex="less fresh|pooled").dropna(how="all")
        )
        study.table("beside-fresh-and-pooled", checks.round(3).astype("str"))
        study.plot("nights", _plot(always))
