"""Limit how much one person counts for in published figures, where people have several rows.

Noise that could hide the person with the most rows would swamp every figure. So it is sized for
the usual person, and the rows of anyone who has far more are weighted down to a few such people.
"""

from math import log2

import numpy as np
import pandas as pd

from fairrelease.auditing.judges import Judges
from fairrelease.auditing.results import Audit, GateResult, GroupRate

_MOST_PEOPLE = 2  # that one person may count for


def rows_of_a_person(people: np.ndarray) -> float:
    """How many rows the usual row's person has, leaving aside the 1% who have most.

    It is a power of two, so that it seldom changes between nights.
    """
    sizes = np.unique(people, return_counts=True)[1]
    sizes = sizes.clip(max=np.quantile(sizes, 0.99))
    return float(2 ** round(log2((sizes**2).sum() / sizes.sum())))


def row_weights(people: np.ndarray, person_rows: float) -> np.ndarray:
    """1 for each row, but less for those of a person who has too many."""
    _, whose, sizes = np.unique(people, return_inverse=True, return_counts=True)
    return np.minimum(_MOST_PEOPLE * person_rows / sizes, 1)[whose]


def flattened(audit: Audit, judges: Judges, person_rows: float) -> Audit:
    """Count each group's rows and real outcomes again, by those weights."""
    weights = row_weights(judges.people, person_rows)
    if weights.min() == 1:
        return audit
    rows = pd.DataFrame({"all": weights, "favourable": weights * judges.truth})
    partitions = *judges.partitions, *judges.partitions_for("odds")
    sums = {own.name: rows.groupby(own.labels).sum() for own in partitions}

    def group(exact: GroupRate) -> GroupRate:
        if not exact.rows:
            return exact
        n_rows, n_favourable = sums[exact.partition].loc[exact.group]
        return exact.replace(rows=round(n_rows), source_rate=n_favourable / n_rows)

    def gate(exact: GateResult) -> GateResult:
        return exact.replace(groups=list(map(group, exact.groups)))

    return audit.replace(
        gates=list(map(gate, audit.gates)),
        ratio=audit.ratio and gate(audit.ratio),
        source_favourable_share=float(np.average(judges.truth, weights=weights)),
    )
