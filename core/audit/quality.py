"""The utility and fidelity gates."""

import numpy as np
import pandas as pd

from fairrelease.core.audit.downstream import Downstream
from fairrelease.core.audit.results import Gate, breach
from fairrelease.core.config import Gates
from fairrelease.decaf.metrics.fidelity import Comparison
from fairrelease.decaf.metrics.utility import auroc, beats_guessing, utility_kept
from fairrelease.decaf.rows import RealRows

_UTILITY = {"dp": 0.5, "cf": 0.5, "ftu": 0.8, "none": 0.8}
_FIDELITY = 0.03  # on top of three standard errors


def utility_gate(
    definition: str, downstream: Downstream, real_scores: np.ndarray, gates: Gates
) -> Gate:
    truth = downstream.people.truth
    figure = utility_kept(truth, downstream.best_scores, real_scores)
    threshold = _UTILITY[definition] if gates.utility is None else gates.utility
    measure = "share of real data's AUROC above 0.5 that the best learner keeps"
    if not beats_guessing(truth, real_scores):
        measure = "even the real rows predict the target no better than guessing"
    return Gate(
        gate="utility",
        figure=figure,
        threshold=threshold,
        problem=breach("utility", figure, threshold, measure, strict=gates.strict, floor=True),
        measure=measure,
        real=utility_kept(truth, real_scores, real_scores),
        details={f"auroc_{learner}": value for learner, value in downstream.aurocs.items()}
        | {"auroc_real_data": auroc(truth, real_scores)},
    )


def fidelity_gates(
    train: RealRows, held_out: RealRows, table: pd.DataFrame, gates: Gates
) -> list[Gate]:
    made, real = Comparison(train, RealRows.of(table)), Comparison(train, held_out)
    column, shape = made.worst_shape()
    figures = {
        "shapes": (f"distance of the worst column, {column}", shape, real.worst_shape()[1]),
        "pairs": ("mean distance over pairs of columns", made.pairs(), real.pairs()),
    }
    found = []
    for aspect, (measure, figure, control) in figures.items():
        # A worse table has a wider interval, and may not be allowed more than real rows would be.
        margin = 3 * min(figure.at_least(0).error, control.error * made.noise / real.noise)
        threshold = round(_FIDELITY + margin, 3) if gates.fidelity is None else gates.fidelity
        found.append(
            Gate(
                gate="fidelity",
                aspect=aspect,
                figure=figure.at_least(0),
                threshold=threshold,
                problem=breach("fidelity", figure, threshold, measure, strict=gates.strict),
                measure=measure,
                real=control.at_least(0),
            )
        )
    return found
