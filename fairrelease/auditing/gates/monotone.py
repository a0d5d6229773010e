"""Whether models trained on a dataset move with each `monotone` column as the owner asked.

Real people are tried with each of several values of the column. All else stays equal, but for
the columns that say nearly the same, through which a model could otherwise reverse it unseen.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from fairrelease.auditing.downstream import Downstream
from fairrelease.auditing.findings import DirectionFinding, Finding
from fairrelease.auditing.gate import Gate, Trial
from fairrelease.decaf.fairness.definitions import DEBIASED
from fairrelease.decaf.histories.features import usual_inputs
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.decaf.schema.roles import companions

_TRIED_ROWS = 2_000
_TRIED_AT = np.linspace(0.05, 0.95, 10)
_DONORS = 5  # at least so many of the people nearest to a value lend theirs
_DIP = 2.5  # standard errors by which a flexible learner's curve may dip where it is flat


class Directions(Gate):
    """Blocks a debiased dataset on which a learner reverses a `monotone` column."""

    name = "monotone"
    meaning = "How far a model moves the wrong way; 0.1 is about a tenth of a person's odds."

    def judge(self, trial: Trial, answers: list[Any]) -> list[Finding]:
        return [
            self.finding(
                DirectionFinding,
                aspect=f"direction of {name} {subset}".strip(),
                columns=[name],
                gated=trial.definition.name in DEBIASED,
                allows_for_chance=True,
                **_worst_fall(name, downstream, trial.rows_each),
            ).judged()
            for name in trial.config.monotone
            for subset, downstream in ({"": trial.downstream} | trial.subsets).items()
            if name in downstream.columns
        ]

    def remedies(self, finding: Finding, trial: Trial) -> list[str]:
        name = finding.columns[0]
        if not trial.is_ours:
            return [f"Debias the table in a way that keeps the direction of {name}."]
        return [
            f"Generate more `rows`, so that models learn the direction of {name} with less luck. "
            "If models of the real rows do not move that way either, remove it from `monotone`."
        ]


def _worst_fall(name: str, downstream: Downstream, rows_each: float) -> dict[str, Any]:
    """Return the figure, measure and threshold of the learner that most reverses one column."""
    evaluation, config = downstream.evaluation, downstream.evaluation.config
    column, is_rising = evaluation.rows[name].astype(float), config.monotone[name] == "increasing"
    values = np.unique(column.quantile(_TRIED_AT, interpolation="nearest"))
    if len(values) < len(_TRIED_AT):  # one value is common, and the others may all lie to one side
        others = column[column != column.mode()[0]].dropna()
        values = np.union1d(
            values, others.quantile(_TRIED_AT[1::3], interpolation="nearest").dropna()
        )
    fixed = {*evaluation.protected_columns, *config.monotone} - {name}
    free = [other for other in usual_inputs(evaluation.rows, config.target) if other not in fixed]
    moved = [name, *companions(evaluation.rows[free], name)]
    tried = evaluation.rows.iloc[
        np.random.default_rng(0).permutation(evaluation.typical)[:_TRIED_ROWS]
    ]
    tried, scores = tried.reset_index(drop=True), []
    for value in values:
        distances = (column - value).abs()
        donors = np.flatnonzero(distances <= distances.nsmallest(_DONORS).max())
        lent = evaluation.rows[moved].iloc[np.resize(donors, len(tried))].set_axis(tried.index)
        scores.append(downstream.score(pd.concat([tried.drop(columns=moved), lent], axis=1)))

    # A learner knows the outcome at a value from the table's rows that are nearest to it.
    taught = downstream.table[name].dropna().to_numpy(float)
    nearest = np.searchsorted((values[1:] + values[:-1]) / 2, taught)
    rate = evaluation.base_rate
    n_people = np.bincount(nearest, minlength=len(values)) / rows_each
    variances = 1 / (n_people * rate * (1 - rate) + 1)
    errors = np.sqrt(variances[:, None] + variances)

    found = []
    for learner in downstream.scores:
        curve = logit(np.clip([at_value[learner].mean() for at_value in scores], 1e-6, 1 - 1e-6))
        falls = np.triu(curve[:, None] - curve) * (1 if is_rising else -1)
        allowed = np.triu(errors, 1) * (0 if learner.startswith("linear") else _DIP)
        at = np.unravel_index((falls - allowed).argmax(), falls.shape)
        found.append((falls[at] - allowed[at], abs(falls[at]), float(allowed[at]), learner))
    _, fall, by_chance, learner = max(found)

    wrong = "falls" if is_rising else "rises"
    measure = f"log-odds by which the {learner} model's score {wrong} as {name} grows"
    if moved[1:]:
        measure += f", with {', '.join(moved[1:])} following"
    return {
        "figure": Estimate.normal(fall, by_chance / _DIP).at_least(0),
        "measure": measure,
        "threshold": round(config.gates.monotone + by_chance, 3),
    }
