"""The privacy gates. They see the real rows as they were before anything was concealed.

Each threshold follows from the sizes of the tables and from the held-out people, so a table that
leaks more is not allowed more.
"""

from typing import Any

import numpy as np
import pandas as pd

from fairrelease.auditing.inputs import AuditInputs, Gate, RealData
from fairrelease.auditing.results import NEEDS_HELD_OUT, GateResult, breach
from fairrelease.decaf.concealment.numbers import public_columns
from fairrelease.decaf.metrics import privacy
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.decaf.metrics.inference import inferences
from fairrelease.decaf.metrics.recurring import recurring_exposures
from fairrelease.decaf.metrics.singling_out import Exposure, exposures
from fairrelease.decaf.schema.columns import is_number
from fairrelease.decaf.schema.constraints import parse_rule
from fairrelease.decaf.schema.rows import RealRows

# On top of what chance explains.
_ALLOWED = {"copies": 0.01, "nearness": 0.01, "membership": 0.05, "inference": 0.03}
_MEASURES = {
    "copies": "share of rows equal to a training row, less other real rows' share",
    "nearness": "share of rows very near a training row, less other real rows' share",
    "membership": "AUROC above 0.5 of telling training rows from held-out ones by the nearest "
    "synthetic row",
    "singling out": "values that belong to one real person, household or firm, against the "
    "most that chance explains: {}",
    "inference": "how much more often a value is guessed for training people than for held-out "
    "ones, from their other values: {}",
}
_ADVICE = (
    "If one person has many rows, set `entity_key`. If a column that the gate names, or another, "
    "identifies people, set its `type` to id or drop. Or raise `rare_below`. If its values are "
    "public, as list prices are, give it `public: true` under `columns`."
)
_ADVICE_FOR_OTHERS = (
    "The table gives real people away, so do not share it. Have the tool train for less long, "
    "or without the columns that identify people."
)


def _measure(inputs: AuditInputs) -> list[GateResult]:
    """A copy with a redrawn label is still a copy, so whole rows are compared without those."""
    real, kept = inputs.real, list(inputs.table.columns.drop(inputs.changed_columns))
    rows, strangers = inputs.table[kept], real.held_out
    if strangers is None:
        given = _likeness(real, *_a_fifth_aside(real.unconcealed), rows)
        recurring = _singling_out(inputs, None, kept)  # half of it needs no strangers
        unknown = [
            GateResult(gate="privacy", aspect=aspect, figure=None, threshold=0, measure="")
            for aspect in ["membership", "singling out", "inference"]
        ]
        results = {result.aspect: result.not_given(NEEDS_HELD_OUT) for result in unknown}
        results |= {recurring.aspect: recurring} if recurring.problem else {}
        return [*given, *results.values()]
    return [
        *_likeness(real, real.unconcealed, strangers, rows),
        _membership(real, strangers, rows),
        _singling_out(inputs, strangers, kept),
        _inference(real, strangers, inputs.table),
    ]


def _remedies(_: GateResult, inputs: AuditInputs) -> list[str]:
    return [_ADVICE if inputs.is_ours else _ADVICE_FOR_OTHERS]


GATE = Gate(_measure, _remedies)


def _a_fifth_aside(real: RealRows) -> tuple[RealRows, RealRows]:
    """How like each other real people are does not depend on whether a tool saw them."""
    is_aside = (np.random.default_rng(0).permutation(real.people.max() + 1) % 5 == 0)[real.people]
    others, aside = (RealRows(real.table[own], real.people[own]) for own in (~is_aside, is_aside))
    return others, aside


def _likeness(
    real: RealData, members: RealRows, strangers: RealRows, rows: pd.DataFrame
) -> list[GateResult]:
    strangers = strangers.population
    train, control = members.table[rows.columns], strangers.table[rows.columns]
    nearness = privacy.Nearness(train, control)
    copies = privacy.copied_share(train, rows), privacy.copied_share(train, control)
    near = nearness.share(rows), nearness.baseline
    return [
        _share(real, strangers, "copies", *copies, len(rows)),
        _share(real, strangers, "nearness", *near, min(len(rows), privacy.MAX_QUERIES)),
    ]


def _share(
    real: RealData, strangers: RealRows, aspect: str, made: Estimate, control: Estimate, rows: int
) -> GateResult:
    # One person's rows are alike, and so say less than as many strangers' would (Kish, 1965).
    sizes = np.unique(strangers.people, return_counts=True)[1]
    alike = control.value * (1 - control.value) * (sizes * (sizes - 1)).sum() / sizes.sum() ** 2
    error = np.sqrt((Estimate.share(control.value, rows) - control).error ** 2 + alike)
    result = _within_chance(real, aspect, made - control, float(error))
    details = {"share": made.value, "share_held_out": control.value}
    return result.replace(real=control - control, details=details)


def _membership(real: RealData, held_out: RealRows, rows: pd.DataFrame) -> GateResult:
    sides = real.unconcealed.even, held_out
    members, strangers = (side.one_row_each()[rows.columns] for side in sides)
    advantage = privacy.membership_advantage(members, strangers, rows)
    return _within_chance(real, "membership", advantage, advantage.error)  # set by the sizes alone


def _singling_out(inputs: AuditInputs, held_out: RealRows | None, kept: list[str]) -> GateResult:
    real, table, config = inputs.real, inputs.table, inputs.real.config
    allowed, rows = config.gates.privacy or 0, real.unconcealed.table
    probes = [
        *(exposures(real.unconcealed, held_out, table, kept) if held_out else []),
        *recurring_exposures(rows, table, _unvouched(inputs), config.protected, real.scales),
        Exposure([], owned=0, found=0, expected=0, most=1),
    ]
    worst = max(probes, key=lambda own: own.found / (own.most + allowed * own.owned))
    most = worst.most + allowed * worst.owned
    figure = Estimate.normal(worst.found / most, np.sqrt(worst.found) / most).at_least(0)
    where = " with ".join(worst.names) if len(worst.names) < 4 else "whole rows"
    details = {"found": worst.found, "by_chance": round(worst.expected), "most": round(most)}
    return _judged("singling out", figure, 1, where=where, details=details)


def _unvouched(inputs: AuditInputs) -> list[str]:
    """The columns whose values are neither public nor computed from other columns."""
    config, rows = inputs.real.config, inputs.real.unconcealed.table
    labels = [
        name for name in config.published_labels if name in rows and not is_number(rows[name])
    ]
    computed = [parse_rule(text).derived for text in [*config.rules, *inputs.relations]]
    exempt = {*public_columns(rows, config.public_columns), *labels, *computed}
    return [name for name in inputs.table if name not in exempt]


def _inference(real: RealData, held_out: RealRows, table: pd.DataFrame) -> GateResult:
    chosen, results = real.config.gates.privacy, []
    for attack in inferences(real.unconcealed.even, held_out, table, real.config.protected):
        guessed, control = attack.of_training, attack.of_held_out
        # Four standard errors and not three, as there are many attacks.
        margin = 4 * (Estimate.share(control.value, attack.n_training) - control).error
        threshold = round((_ALLOWED["inference"] if chosen is None else chosen) + margin, 3)
        details = {"guessed": guessed.value, "guessed_held_out": control.value}
        figure = guessed - control
        result = _judged("inference", figure, threshold, where=attack.name, details=details)
        results.append((figure.value / threshold, result))
    return max(results, key=lambda pair: pair[0])[1]


def _within_chance(real: RealData, aspect: str, figure: Estimate, error: float) -> GateResult:
    gates = real.config.gates
    threshold = round(_ALLOWED[aspect] + 3 * error, 3) if gates.privacy is None else gates.privacy
    return _judged(aspect, figure, threshold, strict=gates.strict)


def _judged(
    aspect: str, figure: Estimate, most: float, where: str = "", strict: bool = False, **fields: Any
) -> GateResult:
    """The worst of many figures is never `strict`: its bound would count its luck twice."""
    measure = _MEASURES[aspect].format(where)
    problem = breach("privacy", figure, most, measure, strict=strict)
    fields |= {"figure": figure, "threshold": most, "problem": problem, "measure": measure}
    return GateResult(gate="privacy", aspect=aspect, **fields)
