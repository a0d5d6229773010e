"""The noise that blurs each published figure of real people.

It has two layers, as in Diffix (Francis et al., 2017). Both are drawn from a secret, so the same
rows give the same figures, and nobody else can work the noise out.

- The lasting layer follows from what a figure means. Averaging nights leaves it in.
- The fresh layer also follows from all the rows. One more person changes it in every figure, so
  subtracting two nights does not show which figures are theirs.
"""

import hmac
import json
from collections.abc import Hashable
from dataclasses import dataclass
from math import log2
from statistics import NormalDist

import numpy as np

from fairrelease.core.audit.results import MIN_SHOWN_PEOPLE

_LAYER = NormalDist(0, 2)  # in people


@dataclass(frozen=True)
class Noise:
    """
    Attributes:
        secret: The workspace's.
        rows_digest: Of all the source's rows.
        person_rows: How many rows count as one person, from `rows_of_a_person`.
    """

    secret: bytes
    rows_digest: str
    person_rows: float = 1

    def people(self, count: int, *meaning: Hashable) -> int:
        """Blur a number of people."""
        return max(round(self._blurred(count, 1, meaning)), 0)

    def rows(self, count: int, *meaning: Hashable) -> int:
        """Blur a number of rows. Where each person has one, it is the same as `people`."""
        return max(round(self._blurred(count, self.person_rows, meaning)), 0)

    def rows_if_many(self, count: int, *meaning: Hashable) -> int:
        """Blur a number of rows, and give 0 for a few, so that none and one look alike."""
        blurred = self.rows(count, *meaning)
        return blurred if blurred >= MIN_SHOWN_PEOPLE * self.person_rows else 0

    def mean(self, value: float, n_rows: float, *meaning: Hashable) -> float:
        """Blur a figure that one row can move by about 1 / `n_rows`, such as a rate."""
        return round(self._blurred(value, self.person_rows / max(n_rows, 1), meaning), 4)

    def share(self, value: float, n_rows: float, *meaning: Hashable) -> float:
        """As `mean`, for a figure from 0 to 1."""
        return min(max(self.mean(value, n_rows, *meaning), 0.0), 1.0)

    def checksum(self, digest: str) -> str:
        """Key a digest of real rows, so that guesses at a row cannot be tested against it."""
        return self._keyed("checksum", digest).hex()

    def _blurred(self, value: float, step: float, meaning: tuple[Hashable, ...]) -> float:
        """`step` is how far one person moves the value.

        The same draw at two sizes could be solved for, so each size has its own. The same draw on
        two values would leave their exact difference, so each value has its own fresh layer.
        """
        size = round(2 * log2(step))
        lasting = self._draw(size, meaning)
        fresh = self._draw(size, meaning, self.rows_digest, float(value))
        return float(value + 2 ** (size / 2) * (lasting + fresh))

    def _draw(self, *key: Hashable) -> float:
        number = int.from_bytes(self._keyed(*key)[:6])
        return _LAYER.inv_cdf((number + 0.5) / 2**48)

    def _keyed(self, *key: Hashable) -> bytes:
        return hmac.digest(self.secret, json.dumps(key).encode(), "sha256")


def rows_of_a_person(*sides: np.ndarray) -> float:
    """How many rows the noise must hide, given each row's person: between the mean and the most.

    It is one number for all figures, since noise that grew only where a person with many rows is
    would point at them. It is a power of two, so that it seldom changes between nights.
    """
    sizes = np.concatenate([np.unique(people, return_counts=True)[1] for people in sides])
    return float(2 ** round(log2((sizes.mean() + sizes.max()) / 2)))
