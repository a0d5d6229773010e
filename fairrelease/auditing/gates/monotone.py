"""Whether models trained on a dataset move with each `monotone` column as the owner asked.

Real people are tried with each of several values of the column. All else stays equal, but for
the columns that say nearly the same, through which a model could otherwise reverse it unseen.
"""

import numpy as np
import pandas as pd
from scipy.special import logit

from fairrelease.auditing.downstream import Downstream
from fairrelease.auditing.inputs import AuditInputs, Gate
from fairrelease.auditing.results import GateResult, breach
from fairrelease.decaf.fairness.definitions import DEBIASED
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.decaf.schema.roles import companions

_TRIED_ROWS = 2_000
_TRIED_AT = np.linspace(0.05, 0.95, 10)
_DONORS = 5  # at least so many of the people nearest to a value lend theirs
_LUCK = 2.5  # standard errors by which a flexible learner's curve may dip where it is flat


def _measure(inputs: AuditInputs) -> list[GateResult]:
    return [
        _direction(name, words, downstream, inputs)
        for words, downstream in ({"": inputs.downstream} | inputs.subsets).items()
        for name in inputs.real.config.monotone
        if name in downstream.columns
    ]


def _remedies(result: GateResult, inputs: AuditInputs) -> list[str]:
    name = result.columns[0]
    if not inputs.is_ours:
        return [f"Debias the table in a way that keeps the direction of {name}."]
    return [
        f"Generate more `rows`, so that models learn the direction of {name} with less luck. If "
        "models of the real rows do not move that way either, remove it from `monotone`."
    ]


GATE = Gate(_measure, _remedies)


def _direction(name: str, subset: str, downstream: Downstream, inputs: AuditInputs) -> GateResult:
    config, judges = inputs.real.config, inputs.real.judges
    column, is_rising = judges.rows[name].astype(float), config.monotone[name] == "increasing"
    values = np.unique(column.quantile(_TRIED_AT, interpolation="nearest"))
    if len(values) < len(_TRIED_AT):  # one value is common, and the others may all lie to one side
        others = column[column != column.mode()[0]].dropna()
        values = np.union1d(
            values, others.quantile(_TRIED_AT[1::3], interpolation="nearest").dropna()
        )
    fixed = {config.target, *config.protected, *config.monotone} - {name}
    moved = [name, *companions(judges.rows.drop(columns=[*fixed]), name)]
    tried = judges.rows.sample(min(len(column), _TRIED_ROWS), random_state=0)
    scores = []
    for value in values:
        distances = (column - value).abs()
        donors = np.flatnonzero(distances <= distances.nsmallest(_DONORS).max())
        lent = judges.rows[moved].iloc[np.resize(donors, len(tried))].set_axis(tried.index)
        scores.append(downstream.score(pd.concat([tried.drop(columns=moved), lent], axis=1)))

    # A learner knows the outcome at a value from the table's rows that are nearest to it.
    taught = downstream.table[name].dropna().to_numpy(float)
    nearest = np.searchsorted((values[1:] + values[:-1]) / 2, taught)
    rate = judges.truth.mean()
    variances = 1 / (np.bincount(nearest, minlength=len(values)) * rate * (1 - rate) + 1)
    errors = np.sqrt(variances[:, None] + variances)

    found = []
    for learner in downstream.scores:
        curve = logit(np.clip([own[learner].mean() for own in scores], 1e-6, 1 - 1e-6))
        falls = np.triu(curve[:, None] - curve) * (1 if is_rising else -1)
        luck = np.triu(errors, 1) * (0 if learner.startswith("linear") else _LUCK)
        at = np.unravel_index((falls - luck).argmax(), falls.shape)
        found.append((falls[at] - luck[at], abs(falls[at]), luck[at], learner))
    _, fall, luck, learner = max(found)

    figure, threshold = (
        Estimate.normal(fall, luck / _LUCK).at_least(0),
        config.gates.monotone + luck,
    )
    wrong = "falls" if is_rising else "rises"
    measure = f"log-odds by which the {learner} model's score {wrong} as {name} grows"
    if moved[1:]:
        measure += f", with {', '.join(moved[1:])} following"
    aspect = f"direction of {name} {subset}".strip()
    return GateResult(
        gate="monotone",
        aspect=aspect,
        columns=[name],
        gated=inputs.definition in DEBIASED,
        figure=figure,
        threshold=round(threshold, 3),
        problem=breach(
            f"the {aspect} is wrong:", figure, round(threshold, 3), measure, strict=False
        ),
        measure=measure,
    )
