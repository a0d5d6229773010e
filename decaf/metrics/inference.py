"""Whether a table tells more about the people it was made from than about strangers.

An attacker knows all of a person's values but one, finds the nearest row of the table, and reads
the last value off it (Giomi et al., 2023). That also works on held-out people, as any good table
teaches what is true in general. Only the difference is a leak.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..schema.columns import is_number
from ..schema.rows import RealRows
from .estimate import Estimate

_MAX_COLUMNS, _MAX_PEOPLE, _MAX_ROWS = 24, 1_500, 30_000
_CHUNK_PEOPLE = 4
_APART = 1_000  # the distance between two categories, and between the least and greatest number
_CLOSE = 25  # a number guessed within this is right


@dataclass(frozen=True)
class Inference:
    """How often the attack guesses one column right."""

    name: str
    of_training: Estimate
    of_held_out: Estimate
    n_training: int


def inferences(
    train: RealRows, held_out: RealRows, table: pd.DataFrame, first: Sequence[str] = ()
) -> list[Inference]:
    """For each column or, of a wide table, for the `first` ones and then the most varied."""
    commonest = train.table.apply(lambda c: c.value_counts(normalize=True, dropna=False).max())
    varied = commonest[commonest < 1].sort_values(kind="stable").index
    names = list(dict.fromkeys([*first, *varied]))[:_MAX_COLUMNS]
    members, strangers = (side.one_row_each()[:_MAX_PEOPLE] for side in (train, held_out))
    drawn = table.sample(min(len(table), _MAX_ROWS), random_state=0)
    rows = pd.concat([members[names], strangers[names], drawn[names]], ignore_index=True)
    people, made = np.split(_positions(rows), [len(members) + len(strangers)], axis=1)
    weights = np.array([1 if is_number(rows[name]) else _APART for name in names], np.int16)

    chunks = np.array_split(people, -(-people.shape[1] // _CHUNK_PEOPLE), axis=1)
    is_right = np.hstack([_guesses(chunk, made, weights) for chunk in chunks])
    n_training, n_held_out = len(members), len(strangers)
    return [
        Inference(
            name,
            of_training=Estimate.share(own[:n_training].mean(), n_training),
            of_held_out=Estimate.share(own[n_training:].mean(), n_held_out),
            n_training=n_training,
        )
        for name, own in zip(names, is_right, strict=True)
    ]


def _positions(rows: pd.DataFrame) -> np.ndarray:
    """Shape (columns, rows): a category's code, or a number's rank, with missing far from all."""
    columns = [
        (column.rank(pct=True) * _APART).fillna(-_APART).to_numpy(float)
        if is_number(column)
        else pd.factorize(column)[0] % 2**15
        for _, column in rows.items()
    ]
    return np.array(columns).astype(np.int16)


def _guesses(people: np.ndarray, made: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Shape (columns, people): whether the row that is nearest in the other columns is right."""
    distances = np.abs(people[:, :, None] - made[:, None, :])
    np.minimum(distances, (_APART // weights)[:, None, None], out=distances)
    distances *= weights[:, None, None]
    nearest = (distances.sum(axis=0, dtype=np.int16) - distances).argmin(axis=2)
    return np.take_along_axis(distances, nearest[:, :, None], axis=2)[:, :, 0] <= _CLOSE
