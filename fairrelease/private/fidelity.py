"""The fidelity gate by the noisy counts that were already paid for."""

import numpy as np
import pandas as pd

from fairrelease.auditing.gates.fidelity import judged_beyond_chance
from fairrelease.auditing.inputs import AuditInputs
from fairrelease.auditing.results import GateResult
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.decaf.private.measurements import Measurements
from fairrelease.decaf.private.stand_ins import lost_shares

_ALLOWED = {"shapes": 0.05, "pairs": 0.1}  # beyond what noise and lost values explain
_REMEDY = (
    "Declare the `values` or the `range` of the named columns, or raise `privacy.epsilon`. To "
    "accept it, set `gates.fidelity`."
)


def noisy_fidelity(inputs: AuditInputs, found: Measurements) -> list[GateResult]:
    """Columns alone, and a few pairs whose counts the rows were not made from."""
    table, lost = inputs.table, lost_shares(found)
    levels = {
        at: np.take(found.levels[at], own.encode(own.plain(table[own.name])))
        for at, own in enumerate(found.domains)
        if own.name not in inputs.changed_columns
    }

    def distance(made: np.ndarray, rows: np.ndarray, variances: np.ndarray, *at: int) -> pd.Series:
        shares = np.bincount(made, minlength=len(rows)) / len(made)
        sampled = shares * (1 / len(made) + found.rows_per_person / found.admitted_rows)
        errors = np.sqrt(variances / found.admitted_rows**2 + sampled)
        explained = errors.sum() * (2 / np.pi) ** 0.5 / 2
        return pd.Series(
            {
                "value": abs(shares - rows / found.admitted_rows).sum() / 2,
                "variance": (errors**2).sum() / 4,
                "explained": explained + sum(lost.get(found.domains[own].name, 0) for own in at),
            }
        )

    shapes = {
        found.domains[at].name: distance(levels[at], own.rows.sum(0), own.variances.sum(0), at)
        for at, own in enumerate(found.tables[: len(found.domains)])
        if at in levels
    }
    worst = max(shapes, key=lambda name: shapes[name].value - _allowance(shapes[name]))
    results = [_judged(inputs, "shapes", shapes[worst], f"distance of the worst column, {worst}")]
    pairs = [
        distance(levels[a] * found.sizes[b] + levels[b], rows, np.full(len(rows), scale**2), a, b)
        for (a, b), rows, scale in (
            (p.columns, p.counts.array, p.counts.scale) for p in found.checks
        )
        if a in levels and b in levels
    ]
    if pairs:
        mean = pd.DataFrame(pairs).mean() / [1, len(pairs), 1]
        results.append(_judged(inputs, "pairs", mean, f"mean distance over {len(pairs)} pairs"))
    return results


def _allowance(distance: pd.Series) -> float:
    return distance.explained + 3 * distance.variance**0.5


def _judged(inputs: AuditInputs, aspect: str, distance: pd.Series, measure: str) -> GateResult:
    allowed = inputs.real.config.gates.fidelity
    threshold = round((_ALLOWED[aspect] if allowed is None else allowed) + _allowance(distance), 3)
    figure = Estimate.normal(distance.value, distance.variance**0.5).at_least(0)
    result = judged_beyond_chance(aspect, figure, threshold, measure)
    return result.replace(remedies=[_REMEDY]) if result.blocks else result
