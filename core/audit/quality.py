"""The utility, fidelity and privacy gates."""

from typing import Literal

import numpy as np
import pandas as pd

from fairrelease.core.audit.downstream import Downstream
from fairrelease.core.audit.results import Gate, breach
from fairrelease.core.config import Gates
from fairrelease.decaf.metrics.estimate import Estimate, Z
from fairrelease.decaf.metrics.fidelity import Comparison
from fairrelease.decaf.metrics.privacy import Nearness, copied_share, membership_advantage
from fairrelease.decaf.metrics.utility import auroc, beats_guessing, utility_kept

_UTILITY = {"dp": 0.5, "cf": 0.5, "ftu": 0.8, "none": 0.8}
# On top of three standard errors.
_ALLOWED = {"shapes": 0.03, "pairs": 0.03, "copies": 0.01, "nearness": 0.01, "membership": 0.05}
_PRIVACY_MEASURES = {"copies": "equal to", "nearness": "very near"}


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
    train: pd.DataFrame, held_out: pd.DataFrame, table: pd.DataFrame, gates: Gates
) -> list[Gate]:
    made, real = Comparison(train, table), Comparison(train, held_out)
    column, shape = made.worst_shape()
    return [
        _ceiling(
            "shapes", f"distance of the worst column, {column}", shape, real.worst_shape()[1], gates
        ),
        _ceiling("pairs", "mean distance over pairs of columns", made.pairs(), real.pairs(), gates),
    ]


def privacy_gates(
    train: pd.DataFrame, held_out: pd.DataFrame, table: pd.DataFrame, gates: Gates
) -> list[Gate]:
    nearness = Nearness(train, held_out)
    shares = {
        "copies": (copied_share(train, table), copied_share(train, held_out)),
        "nearness": (nearness.share(table), nearness.baseline),
    }
    attack = (
        "AUROC above 0.5 of telling training rows from held-out ones by the nearest synthetic row"
    )
    advantage = membership_advantage(train, held_out, table)
    return [
        _ceiling(
            aspect,
            f"share of rows {_PRIVACY_MEASURES[aspect]} a training row, less held-out rows' share",
            made - real,
            real - real,
            gates,
            share=made.value,
            share_held_out=real.value,
        )
        for aspect, (made, real) in shares.items()
    ] + [_ceiling("membership", attack, advantage, None, gates)]


def _ceiling(
    aspect: str,
    measure: str,
    figure: Estimate,
    real: Estimate | None,
    gates: Gates,
    **details: float,
) -> Gate:
    kind: Literal["fidelity", "privacy"] = (
        "fidelity" if aspect in ("shapes", "pairs") else "privacy"
    )
    threshold = getattr(gates, kind)
    if threshold is None:
        threshold = round(_ALLOWED[aspect] + 3 * (figure.high - figure.value) / Z, 3)
    problem = breach(kind, figure, threshold, measure, strict=gates.strict)
    return Gate(
        gate=kind,
        aspect=aspect,
        figure=figure,
        threshold=threshold,
        problem=problem,
        measure=measure,
        real=real,
        details=details,
    )
