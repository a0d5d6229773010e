"""The noise that blurs each published figure of real people.

It is a sum of layers, as in Diffix (Francis et al., 2017). Each is drawn from a secret and a key,
so the same rows give the same figures, and asking again gains nothing.

- The lasting layer is keyed by what a figure means. Averaging nights leaves it in.
- The cell's layer is also keyed by how many rows the figure is taken among. Whoever joins a group
  changes it, so it does not cancel between the nights before and the nights after.
- The fresh layer is also keyed by all the rows. One more person changes it in every figure, so
  subtracting two nights does not show which figures are theirs.
"""

import hmac
import json
from collections.abc import Hashable
from dataclasses import dataclass
from math import hypot, inf, log2, sqrt
from statistics import NormalDist

import numpy as np
import pandas as pd

from fairrelease.auditing.evaluation import EvaluationSet
from fairrelease.auditing.findings import Finding, GroupRate
from fairrelease.auditing.results import MIN_SHOWN_PEOPLE, Audit
from fairrelease.decaf.metrics.estimate import Estimate, Z

_LAYER = NormalDist(0, 2)  # in people


@dataclass(frozen=True)
class Noise:
    """Draws the noise for one set of real rows.

    Attributes:
        secret: The workspace's.
        rows_digest: Of all the real rows.
        person_rows: How many rows count as one person, from `rows_of_a_person`.
    """

    secret: bytes
    rows_digest: str
    person_rows: float = 1

    def people(self, count: float, *meaning: Hashable, among: int | None = None) -> int:
        """Blur a number of people, who may be those `among` a group's rows with one outcome."""
        return max(round(self._blurred(count, 1, meaning, among)), 0)

    def rows(self, count: float, *meaning: Hashable, among: int | None = None) -> int:
        """Blur a number of rows. Where each person has one, it is the same as `people`."""
        return max(round(self._blurred(count, self.person_rows, meaning, among)), 0)

    def rows_if_many(self, count: float, *meaning: Hashable) -> int:
        """Blur a number of rows, and give 0 for a few, so that none and one look alike."""
        blurred = self.rows(count, *meaning)
        return blurred if blurred >= MIN_SHOWN_PEOPLE * self.person_rows else 0

    def mean(self, value: float, n_rows: float, *meaning: Hashable) -> float:
        """Blur a figure that one row can move by about 1 / `n_rows`, such as a rate."""
        return round(self._blurred(value, self.person_rows / max(n_rows, 1), meaning, n_rows), 4)

    def share(self, value: float, n_rows: float, *meaning: Hashable) -> float:
        """As `mean`, for a figure from 0 to 1."""
        return min(max(self.mean(value, n_rows, *meaning), 0.0), 1.0)

    def error(self, n_rows: float) -> float:
        """The standard deviation of the noise on a mean of so many rows."""
        return sqrt(3) * _LAYER.stdev * self.person_rows / max(n_rows, 1)

    def estimate(
        self, exact: Estimate, n_rows: float, *meaning: Hashable, value: float | None = None
    ) -> Estimate:
        """Blur a figure, unless its blurred `value` is given, and its margins, which tell n.

        A wider interval than a rate's shows that one row moves it further, as it does a ratio of
        low rates or a weighted mean. It then gets that much more noise. The margins allow for it.
        """
        widening = exact.half_width / (Z * sqrt(0.5 * self.person_rows / max(n_rows, 1)))
        n_rows /= max(widening, 1)
        if value is None:
            value = self.mean(exact.value, n_rows, *meaning)
        below = self.mean(exact.value - exact.low, 2 * n_rows, *meaning, "below")
        above = self.mean(exact.high - exact.value, 2 * n_rows, *meaning, "above")
        least, most = 0 if exact.low >= 0 else -inf, 1 if exact.high <= 1 else inf
        noise = Z * self.error(n_rows)
        ends = value, value - hypot(below, noise), value + hypot(above, noise)
        return Estimate(*(round(float(min(max(end, least), most)), 4) for end in ends))

    def _blurred(
        self, value: float, step: float, meaning: tuple[Hashable, ...], among: float | None
    ) -> float:
        """`step` is how far one person moves the value.

        The same draw at two sizes could be solved for, so each size has its own. The same draw on
        two values would leave their exact difference, so each value has its own fresh layer.
        """
        size = round(2 * log2(step))
        keys: tuple[list[object], ...] = (
            [],
            [among and float(among)],
            [self.rows_digest, float(value)],
        )
        return float(value + 2 ** (size / 2) * sum(self._draw(size, meaning, key) for key in keys))

    def _draw(self, *key: object) -> float:
        digest = hmac.digest(self.secret, json.dumps(key).encode(), "sha256")
        return _LAYER.inv_cdf((int.from_bytes(digest[:6]) + 0.5) / 2**48)


_MOST_PEOPLE = 2  # that one person may count for


def rows_of_a_person(people: np.ndarray) -> float:
    """Return how many rows a person has, on average over rows, without the 1% who have most.

    It is a power of two, so that it seldom changes between nights.
    """
    sizes = np.unique(people, return_counts=True)[1]
    sizes = sizes.clip(max=np.quantile(sizes, 0.99))
    return float(2 ** round(log2((sizes**2).sum() / sizes.sum())))


def row_weights(people: np.ndarray, person_rows: float) -> np.ndarray:
    """Return 1 for each row, but less for those of a person who has too many.

    Noise that could hide the person with the most rows would swamp every figure. So it is sized
    for the usual person, and anyone who has far more is weighted down to a few such people.
    """
    _, whose, sizes = np.unique(people, return_inverse=True, return_counts=True)
    return np.minimum(_MOST_PEOPLE * person_rows / sizes, 1)[whose]


def flattened(audit: Audit, evaluation: EvaluationSet, person_rows: float) -> Audit:
    """Count each group's rows and real outcomes again, by `row_weights`."""
    weights = row_weights(evaluation.people, person_rows)
    if weights.min() == 1:
        return audit
    counted: dict[tuple[str, str], dict[str, float | None]] = {}
    for partition in evaluation.all_partitions:
        rates = evaluation.source_rates(partition, weights)
        for name, n_rows in pd.Series(weights).groupby(partition.labels).sum().items():
            counted[partition.name, name] = {"rows": round(n_rows), "source_rate": rates.get(name)}

    def group(exact: GroupRate) -> GroupRate:
        return exact.replace(**counted[exact.partition, exact.group]) if exact.rows else exact

    def gate(exact: Finding) -> Finding:
        return exact.replace(groups=list(map(group, exact.groups)))

    known = weights * evaluation.weights * evaluation.has_target
    return audit.replace(
        gates=list(map(gate, audit.gates)),
        ratio=audit.ratio and gate(audit.ratio),
        source_favourable_share=float(np.average(evaluation.truth, weights=known)),
    )
