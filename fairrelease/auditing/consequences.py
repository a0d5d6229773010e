"""What else a table does to a model: who its errors fall on, and what each column counts for.

Reported, never gated.
"""

import numpy as np
import pandas as pd

from fairrelease.auditing.contrasts import shown_names
from fairrelease.auditing.downstream import Downstream
from fairrelease.auditing.results import MIN_SHOWN_PEOPLE, Effect, EffectChange, ErrorRates
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.decaf.metrics.gaps import Groups, at_rate

_MAX_ROWS = 20_000
_COMMON = 0.02  # of the rows; a rarer value's effect is mostly chance
_NOTICEABLE = 0.005  # in probability


def error_rates(downstream: Downstream) -> list[ErrorRates]:
    """Of the most accurate learner, when it favours as many people as the source does."""
    judges = downstream.judges
    chosen = at_rate(downstream.scores[downstream.best], judges.truth.mean())

    def rates(labels: pd.Series, outcome: bool) -> dict[str, Estimate]:
        rows = judges.labelled & (judges.truth == outcome)
        groups = Groups(labels[rows], judges.people[rows])
        found = dict(zip(groups.names, groups.rates(chosen[rows]), strict=True))
        return {name: found[name] for name in shown_names(groups)}

    listed = []
    for partition in judges.partitions:
        true, false = rates(partition.labels, True), rates(partition.labels, False)
        listed += [
            ErrorRates(
                partition=partition.name,
                group=group,
                true_positive=true.get(group),
                false_positive=false.get(group),
            )
            for group in sorted(true | false)
        ]
    return listed


def linear_effects(downstream: Downstream) -> list[Effect]:
    """How the linear learner's probability moves with each feature, all else being equal.

    A number moves by one standard deviation. A category is compared with its column's others.
    """
    if not downstream.is_learnable:
        return []
    table, linear = downstream.table, downstream.models["linear"]
    rows, features = table.sample(min(len(table), _MAX_ROWS), random_state=0), downstream.features
    inputs, names = features.plain(rows), features.plain.names
    probabilities = linear.predict_proba(features(rows)["linear"])[:, 1]
    slopes, shares = probabilities * (1 - probabilities), inputs.mean(axis=0, dtype=float)
    centred = inputs - np.average(inputs, axis=0, weights=slopes + 1e-9)
    information = (centred.T * slopes) @ centred * len(table) / len(inputs)
    covariance = np.linalg.inv(information + np.eye(len(information)))

    least = max(_COMMON, 5 * MIN_SHOWN_PEOPLE / len(table))
    is_number = {column for column, value in names if value is None}
    owners = np.array([column for column, _ in names], object)
    effects = []
    for at, (column, value) in enumerate(names):
        if value is not None and not least <= shares[at] <= 1 - least:
            continue
        own = np.array([at]) if column in is_number else np.flatnonzero(owners == column)
        contrast = np.where(own == at, 1, -shares[own] / max(1 - shares[at], least)) * slopes.mean()
        error = np.sqrt(contrast @ covariance[np.ix_(own, own)] @ contrast)
        size = Estimate.normal(contrast @ linear.coef_[0, own], error)
        n_rows = min(slopes.mean() / (error**2 + 1e-12), len(table))
        effects.append(Effect(column=column, value=value, size=size, rows=n_rows))
    return effects


def changed_effects(real: list[Effect], downstream: Downstream) -> list[EffectChange]:
    """For each column, its feature that changed most. Reversals come first."""
    made = {(effect.column, effect.value): effect.size for effect in linear_effects(downstream)}
    changes = [
        EffectChange(
            column=effect.column,
            value=effect.value,
            before=round(effect.size.value, 4),
            after=round(after.value, 4),
            is_reversed=_direction(effect.size) * _direction(after) < 0,
            rows=round(effect.rows),
        )
        for effect in real
        if (after := made.get((effect.column, effect.value)))
    ]
    changes.sort(key=lambda own: (not own.is_reversed, -abs(own.after - own.before)))
    first: dict[str, EffectChange] = {}
    for change in changes:
        first.setdefault(change.column, change)
    return list(first.values())


def _direction(size: Estimate) -> int:
    """1 or -1, or 0 for an effect that is tiny or could be chance."""
    return int(np.sign(size.value)) if abs(size).low > 0 and abs(size.value) > _NOTICEABLE else 0
