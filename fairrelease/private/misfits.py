"""Count the cells that do not fit their declared type, so that no misreading is silent.

A few are blanked, with a note for the owner. Many show a wrong declaration, and stop the run.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

TOLERATED = 0.05  # of the people who have a cell in the column


class Misfits:
    def __init__(self, entity_key: Sequence[str]) -> None:
        self._key, self._seen = list(entity_key), set[tuple]()
        self._cells, self._people, self._filled = Counter[str](), Counter[str](), Counter[str]()

    def add(self, rows: pa.Table, misfits: Mapping[str, np.ndarray]) -> None:
        """`misfits` marks, for some of the columns, the cells that were blanked."""
        is_first = np.ones(len(rows), bool)
        if self._key:
            keys = zip(*rows.select(self._key).to_pydict().values(), strict=True)
            is_first = np.fromiter(map(self._is_new, keys), bool)
        for name, is_misfit in misfits.items():
            self._cells[name] += int(is_misfit.sum())
            self._people[name] += int(is_misfit[is_first].sum())
            self._filled[name] += int(
                (is_misfit | rows[name].is_valid().to_numpy())[is_first].sum()
            )

    @property
    def excess(self) -> dict[str, int]:
        """By column, the people past the tolerated share. Each counts once, by their first row."""
        return {n: math.ceil(own - TOLERATED * self._filled[n]) for n, own in self._people.items()}

    @property
    def notes(self) -> Iterator[str]:
        for name, n_cells in (+self._cells).items():
            yield (
                f"In column {name!r}, {n_cells:,} of the cells cannot be read as its type, and "
                "count as missing; if they should be read, correct its line under `types`, "
                "`source.decimal` or `source.encoding`"
            )

    def _is_new(self, key: tuple) -> bool:
        """A row without a key is somebody of its own."""
        is_new = key not in self._seen or None in key
        self._seen.add(key)
        return is_new
