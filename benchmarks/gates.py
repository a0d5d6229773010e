"""How often the gates are wrong, on real populations.

A small source is drawn from a large real table and released. The truth is how models trained on the
release treat the table's remaining people.
"""

import argparse
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.scoring import summary
from benchmarks.study import Row, Study
from benchmarks.tables import config_of
from fairrelease.auditing.downstream import Downstream
from fairrelease.auditing.evaluation import EvaluationSet
from fairrelease.auditing.findings import Finding
from fairrelease.auditing.gate import Trial
from fairrelease.auditing.gates.fairness import measure_gap
from fairrelease.auditing.real import ExactReference, ExactRows
from fairrelease.config import Config, Source
from fairrelease.decaf.fairness.definitions import POOL
from fairrelease.decaf.metrics.learners import LEARNERS
from fairrelease.decaf.schema.roles import is_favourable
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.decaf.schema.scales import primitive_table
from fairrelease.ingest.columns import for_model
from fairrelease.ingest.split import is_held_out
from fairrelease.ingest.table import read_source
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.sequence import Stages, run_release

# The example, the protected column and the source's rows. The last has about 400 in a group.
CASES = {
    "adult": ("adult", "sex", 3_000),
    "acs": ("acs-sex", "SEX", 3_000),
    "bank": ("bank", "marital", 3_000),
    "diabetes": ("diabetes", "gender", 3_000),
    "adult, by race": ("adult", "race", 4_200),
}
_POPULATION_ROWS = 25_000
_SLACK = 0.02


class Case:
    """One source, and the rest of its population."""

    def __init__(self, case: str, seed: int, folder: Path) -> None:
        example, protected, n_rows = CASES[case]
        config = config_of(example, protected=protected, definitions="dp", explanatory=[])
        whole = read_source(config)
        people = whole.key.people(whole.rows)
        turns = np.random.default_rng(seed).permutation(people.max() + 1)[people]
        order = np.argsort(turns, stable=True)
        is_drawn = turns[order] < turns[order[n_rows]]
        source, rest = whole.rows.iloc[order[is_drawn]], whole.rows.iloc[order[~is_drawn]]
        source.to_parquet(folder / "source.parquet", index=False)
        places = {"destination": str(folder / "releases"), "workspace": str(folder / "workspace")}
        declared = {
            name: config.column(name).model_copy(update={"type": kind})
            for name, kind in whole.types.items()
        }
        changes = {"source": Source(uri=str(folder / "source.parquet")), "columns": declared}
        self.config: Config = config.model_copy(update=places | changes | {"seed": seed})
        self._types = whole.types
        unseen = is_held_out(source[[n for n in source if declared[n].type != "drop"]], config)
        train, held_out = self._real(source[~unseen]), self._real(source[unseen])
        self.real = ExactReference(self.config, ExactRows(train, train, held_out), len(source), {})
        self.evaluation = self.real.evaluation
        self.population = EvaluationSet(self.config, self._real(rest[:_POPULATION_ROWS]))

    def modelled(self, rows: pd.DataFrame) -> pd.DataFrame:
        return primitive_table(for_model(rows, self._types, {})).reset_index(drop=True)

    def true_gap(self, table: pd.DataFrame, gate: Finding) -> float:
        """The audit's own learners, on the population, between the groups that it judged."""
        aware, judged = Downstream(table, self.population), [g for g in gate.groups if g.judged]
        teams = [aware, *filter(None, [aware.blinded()])]
        labels = self.population.partitions[0].labels
        names = {group.group for group in judged}
        if POOL in names:
            labels = labels.where(labels.isin(names), POOL)
        rates = (
            pd.Series(team.decisions(decider)).groupby(labels).mean()
            for team in teams
            for decider in team.deciders
        )
        return max(np.ptp(by_group[by_group.index.isin(names)]) for by_group in rates)

    def planted(self, table: pd.DataFrame, gate: Finding, group: str) -> tuple[float, bool]:
        """Favour one group until the true gap is twice the threshold. Does the DP gate pass it?"""
        config, wanted = self.config, 2 * gate.threshold
        labels = is_favourable(table[config.target], config.favourable)
        scores = Downstream(table, self.evaluation).score(table)["linear"]
        is_member = (table[config.protected[0]].astype("str") == group).to_numpy()
        next_in_line = np.argsort(np.where(is_member & ~labels, -scores, np.inf))
        tries, share = [], 0.06
        while len(tries) < 6 and not any(0 <= gap - wanted < 0.01 for gap, _ in tries):
            biased = table.copy()
            raised = next_in_line[: round(share * is_member.sum())]
            biased.loc[raised, config.target] = table[config.target][labels].iloc[0]
            tries.append((self.true_gap(biased, gate), biased))
            share *= (wanted + 0.004) / tries[-1][0]
        gap, biased = min(tries, key=lambda own: (own[0] < wanted, abs(own[0] - wanted)))
        finding = measure_gap(self.real, Trial(self.real, "dp", biased).teams, "dp")
        return gap, finding.problem is None

    def _real(self, rows: pd.DataFrame) -> RealRows:
        return RealRows.of(self.modelled(rows), rows[self.config.entity_key])


class _Watched(Stages):
    """Keeps the dataset and its exact audit, before the one is swept away and the other blurred."""

    def call(self, stage, run, /, *args, **kwargs):
        if stage.name == "record":
            ((candidate, self.audit),) = args[-1]
            self.table = run.workspace.get_table(*candidate.parts)
        return super().call(stage, run, *args, **kwargs)


def verdicts(case: str, plant: bool, seed: int) -> list[Row]:
    with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        trial = Case(case, seed, Path(folder))
        stages = _Watched()
        result = run_release(Run(trial.config), stages)
        table, gate = trial.modelled(stages.table), stages.audit.gate("dp")
        truth = trial.true_gap(table, gate)
        others = summary(LEARNERS, table, trial.population.rows, trial.config.fairness("dp"))
        largest = sorted(gate.groups, key=lambda group: -group.own_share)[:2]
        plants = [trial.planted(table, gate, group.group) for group in largest if plant]
    return [
        {
            "case": case,
            "published": result.status == "published",
            "problems": "" if result.status == "published" else result.message,
            "measured": gate.figure.value,
            "true": truth,
            "is_covered": gate.figure.low <= truth <= gate.figure.high,
            "is_wrong": truth > gate.threshold + _SLACK,
            "is_wrong_for_others": max(others["dp"], others["dp_base_rate"])
            > gate.threshold + _SLACK,
            "planted_gaps": [gap for gap, _ in plants],
            "planted_passed": sum(passed for _, passed in plants),
        }
    ]


def _tally(rows: pd.DataFrame) -> pd.Series:
    published, planted = rows[rows["published"]], np.concatenate(list(rows["planted_gaps"]))
    return pd.Series(
        {
            "Published": f"{len(published)} of {len(rows)}",
            "Measured gap": f"{rows['measured'].mean():.3f}",
            "True gap": f"{rows['true'].mean():.3f}",
            "Interval holds it": f"{rows['is_covered'].sum()} of {len(rows)}",
            "Published, truly over 0.07": published["is_wrong"].sum(),
            "The same, other learners": published["is_wrong_for_others"].sum(),
            "Planted gap": f"{planted.mean():.3f}" if len(planted) else "",
            "Planted, passed": f"{rows['planted_passed'].sum()} of {len(planted)}",
        }
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="How often the gates are wrong.")
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--no-plants", action="store_true", help="half the time")
    study, args = Study.from_command_line(parser, "gates", n_seeds=13)
    found = study.run(verdicts, [(case, not args.no_plants) for case in args.only])
    for case, problems in found.loc[~found["published"], ["case", "problems"]].to_numpy():
        print(f"{case}: {problems}")
    study.table("gates", found.groupby("case", sort=False).apply(_tally))
