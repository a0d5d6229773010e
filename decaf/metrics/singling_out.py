"""Whether a table holds values, or small combinations, that just one real person has.

Some turn up by chance, so each count is held against what chance would give. Three controls say
how much that is, and the most generous one is used:
- how often the table holds the held-out people's own values, which its maker never saw;
- how often real people happen on each other's values;
- for numbers, how much of the room around each real one the table fills.

Nothing here asks what the generator did about rare values.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import nbinom, poisson

from ..schema.columns import common_step, is_number
from ..schema.rows import RealRows

_FALSE_ALARM = 0.002  # over all the probes of one table
_SLACK = 1.1  # the controls are estimates
_COLUMNS_COMBINED = {2: 12, 3: 7}  # by the size of a combination
_FEW_NUMBERS = 300


@dataclass(frozen=True)
class Exposure:
    """What one probe found, beside what chance would give."""

    names: list[str]
    owned: int  # values of these columns that one person has, who is in the training rows
    found: int  # how many of them the table holds
    expected: float  # by chance
    most: float  # that chance explains


def exposures(
    train: RealRows, held_out: RealRows, made: RealRows, whole_row: Sequence[str], n_tables: int = 1
) -> list[Exposure]:
    """Probe every column, combinations of the most varied ones, and the `whole_row`.

    The chance of a false alarm is shared among `n_tables`.
    """
    probe = Probe(train, held_out, made)
    varied = list(train.table.nunique().sort_values(ascending=False, kind="stable").index)
    sets: list[tuple[str, ...]] = [(name,) for name in varied]
    sets += [
        both for size, n in _COLUMNS_COMBINED.items() for both in combinations(varied[:n], size)
    ]
    sets += [tuple(whole_row), tuple(n for n in whole_row if not is_number(train.table[n]))]
    sets = [names for names in dict.fromkeys(sets) if names]
    return [probe.exposure(list(names), _FALSE_ALARM / len(sets) / n_tables) for names in sets]


class Probe:
    """The three tables, one below the other, as codes."""

    def __init__(self, train: RealRows, held_out: RealRows, made: RealRows) -> None:
        self._rows = pd.concat([train.table, held_out.table, made.table], ignore_index=True)
        self._repeating = made if made.n_people < len(made.table) else None
        self._codes = {
            name: pd.factorize(column, use_na_sentinel=False)[0].astype(np.int32)
            for name, column in self._rows.items()
        }
        people = np.append(train.people, held_out.people + train.people.max() + 1)
        self._people, self._n_train, self._n_real = people, len(train.table), len(people)
        # One row of each person is tried, or a person with many rows would count many times.
        self._tried = RealRows(pd.DataFrame(index=range(len(people))), people).one_row_each().index

    def exposure(self, names: list[str], false_alarm: float, *, is_sure: bool = False) -> Exposure:
        """Count the values of these columns together that are one training person's, and made.

        If it `is_sure`, it allows for every number of hits that the held-out people's leave likely.
        That takes some 40 hits to show a leak, but holds even where all three controls are low.
        """
        codes = self._codes[names[0]].astype(np.int64)
        for name in names[1:]:
            codes = codes * (self._codes[name].max() + 1) + self._codes[name]
            if codes.max() > len(codes):  # renumbering is slow, and only then needed
                codes = pd.factorize(codes)[0]
        real, made = np.split(codes, [self._n_real])
        in_train, in_held_out = self._holders(real, size=codes.max() + 1)
        holders, is_made = in_train + in_held_out, np.bincount(made, minlength=len(in_train)) > 0
        is_unique = (holders == 1) & (np.bincount(real[self._tried], minlength=len(holders)) > 0)
        owned, controls = is_unique & (in_train == 1), is_unique & (in_held_out == 1)
        n_owned, found = int(owned.sum()), int(is_made[owned].sum())
        if not n_owned:
            return Exposure(names, 0, 0, 0.0, 1.0)

        is_numeric = len(names) == 1 and is_number(self._rows[names[0]])
        # That no two real people collide proves little, except of a few numbers that never recur.
        recurring = max((holders > 1).sum() - 2, 0) / (holders > 0).sum()
        doubt = min(recurring + (n_owned / _FEW_NUMBERS) ** 2, 1) if is_numeric else 1
        # The chance that a stranger's row has a given value that was seen once (Good, 1953).
        collisions = _generously((holders == 2).sum()) + doubt
        chance = 2 * collisions / (holders == 1).sum() / holders.sum()
        n_tries = self._repeating.first_of_each(made).sum() if self._repeating else len(made)
        expected = max(
            n_owned * _generously(is_made[controls].sum()) / max(controls.sum(), 1),
            n_owned * -np.expm1(-chance * n_tries),
            self._room_filled(names[0], owned[real]) if is_numeric else 0,
        )
        most = poisson.isf(false_alarm, _SLACK * expected) if expected else 0
        if is_sure:
            held_out_share = (controls.sum() + 1) / (is_unique.sum() + 2)
            most = max(most, nbinom.isf(false_alarm, is_made[controls].sum() + 1, held_out_share))
        return Exposure(names, n_owned, found, float(min(expected, n_owned)), max(float(most), 1))

    def _holders(self, real: np.ndarray, size: int) -> list[np.ndarray]:
        """By value, how many training people have it, and how many held-out ones."""
        is_new = np.ones(len(real), bool)
        if len(self._tried) < len(real):
            is_new = ~pd.Series(real * (self._people.max() + 1) + self._people).duplicated().values
        sides = zip(np.split(real, [self._n_train]), np.split(is_new, [self._n_train]), strict=True)
        return [np.bincount(values[counted], minlength=size) for values, counted in sides]

    def _room_filled(self, name: str, is_owned: np.ndarray) -> float:
        """How many owned numbers the table would hit, were its own spread evenly between them."""
        real, made = self._rows[name][: self._n_real], self._rows[name][self._n_real :]
        values, drawn = (np.unique(column.dropna().to_numpy()) for column in (real, made))
        if len(values) < 2:
            return 0
        places = values.searchsorted(np.unique(real[is_owned].dropna().to_numpy()))
        below, above = values[(places - 1).clip(0)], values[(places + 1).clip(max=len(values) - 1)]
        is_first, is_last = places == 0, places == len(values) - 1
        # A float32 has few digits, and so a grid of its own.
        finest = np.spacing(abs(values[places]) + 1e-30) if values.dtype.kind == "f" else 1
        step = np.maximum(common_step(values), finest)
        room = (above.astype(float) - below) / step - 1 + is_first + is_last
        start = np.where(is_first, drawn.searchsorted(below), drawn.searchsorted(below, "right"))
        stop = np.where(is_last, drawn.searchsorted(above, "right"), drawn.searchsorted(above))
        return float(((stop - start) / room.clip(1)).clip(0, 1).sum())


def _generously(count: float) -> float:
    return count + 2 * np.sqrt(count)
