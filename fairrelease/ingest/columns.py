"""How a table's columns are read, and how the model then sees them."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace

import pandas as pd

from fairrelease.config import Column, ColumnType, Source
from fairrelease.decaf.schema.scales import year_start
from fairrelease.errors import Problems
from fairrelease.ingest.parsing.text import MisfitError
from fairrelease.ingest.parsing.types import Reader, Reading, as_categories
from fairrelease.ingest.readers.raw import Spool


class Columns:
    """How each is read. One that cannot be is set aside, so the others' problems show too."""

    def __init__(
        self,
        spool: Spool,
        source: Source,
        declared: Mapping[str, Column],
        key: Sequence[str],
        needed: Set[str],
        problems: Problems,
        weights: str | None = None,
    ) -> None:
        """`key` says whose a row is. Without one of the `needed` columns, it stops at once."""
        self.sample, self.readings = spool.sample(), dict[str, Reading]()
        self._needed, self._weights, self._problems = needed, weights, problems
        self._evidence, self._unreadable = dict(self.sample.items()), set[str]()
        key = [name for name in key if name in self.sample]
        self._reader = Reader(self.sample, spool.schema, source, declared, key)
        self._choose(*self.sample)

    @property
    def types(self) -> dict[str, ColumnType]:
        return {name: reading.type for name, reading in self.readings.items()}

    def parsed(self, raw: pd.DataFrame) -> pd.DataFrame:
        """Type some rows. Before a `MisfitError` goes on, its column's reading is chosen again."""
        try:
            return pd.DataFrame({n: self.readings[n].parse(raw[n]) for n in raw}, copy=False)
        except MisfitError as misfit:
            name, cells = misfit.name, raw.loc[misfit.positions[:1_000], misfit.name]
            self._evidence[name] = pd.concat([self._evidence[name], cells])
            self._choose(name)
            raise

    def _choose(self, *names: str) -> None:
        for name in names:
            self.readings[name] = self._reader.dropped(name)
            self._unreadable.add(name)
            with self._problems.noted():
                self.readings[name] = self._reader.choose(self._evidence[name])
                self._unreadable.remove(name)
            if name == self._weights:  # read as numbers, and never released
                self.readings[name] = replace(self.readings[name], type="drop")
        if not self._needed <= self.readings.keys() - self._unreadable:
            self._problems.raise_any()


def modelled(types: Mapping[str, str], missing: Mapping[str, int] | None = None) -> list[str]:
    """The columns that the model is trained on.

    Dropped columns are not, and an identifier is only if some of its cells are missing.
    """
    gappy = {name for name, kind in types.items() if kind == "id" and (missing or {}).get(name)}
    return [name for name, kind in types.items() if kind not in ("id", "drop") or name in gappy]


def for_model(
    table: pd.DataFrame, types: Mapping[str, str], missing: Mapping[str, int]
) -> pd.DataFrame:
    """Real or published rows as the model sees them: of an identifier, only whether it is there."""
    views = {"id": pd.Series.notna, "categorical": as_categories, "year_only": year_start}
    names = modelled(types, missing)
    return pd.DataFrame(
        {n: views.get(types[n], pd.Series)(table[n]) for n in names}, table.index, copy=False
    )
