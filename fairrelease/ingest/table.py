"""Read a config's source as typed parts, and check the config against it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import pyarrow as pa

from fairrelease.config import Column, ColumnType, Config
from fairrelease.decaf.concealment.people import Key
from fairrelease.decaf.inference.relation import ignored_sets
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.decaf.schema.scales import primitive_table, year_start
from fairrelease.errors import Problems
from fairrelease.ingest import requirements
from fairrelease.ingest.counts import SourceCounter
from fairrelease.ingest.leaks import require_no_leak
from fairrelease.ingest.parsing.text import MisfitError
from fairrelease.ingest.parsing.types import Reader, Reading, as_categories
from fairrelease.ingest.people import may_say_whose, question, screen
from fairrelease.ingest.readers.raw import Wanted, open_raw
from fairrelease.ingest.readers.spool import Spool
from fairrelease.tables import joined, to_arrow, to_frame


@dataclass(frozen=True)
class SourceTable:
    rows: pd.DataFrame  # those that a release is made from: all, or of a large source a sample
    readings: dict[str, Reading]
    schema: pa.Schema  # as it was saved
    fingerprint: str
    counter: SourceCounter
    parts: list[Any]  # what `keep` returned
    key: Key  # the config's, or else one that was found
    found_notes: list[str]
    as_read: list[Any]  # the same with the rows that were left out, if the user's suite needs them

    @property
    def types(self) -> dict[str, ColumnType]:
        return {name: reading.type for name, reading in self.readings.items()}

    @property
    def entity_key(self) -> list[str]:
        return self.key.names

    @property
    def rows_without_target(self) -> int:
        return self.counter.rows_without_target

    @property
    def modelled_rows(self) -> pd.DataFrame:
        return for_model(self.rows, self.types, self.counter.missing)

    def real_rows(self, config: Config) -> RealRows:
        """As the model would see them, but for concealment."""
        return real_rows(config, self.modelled_rows, self.rows, self.key)

    @property
    def notes(self) -> list[str]:
        own = [f"Column {n!r} {note}" for n, each in self.readings.items() for note in each.notes]
        return [*self._personal_notes(), *own, *self.found_notes, *self.counter.notes]

    def _personal_notes(self) -> Iterator[str]:
        for name, reading in self.readings.items():
            said = f"Column {name!r} holds {reading.holds}"
            if reading.holds and not reading.is_declared:
                yield f"{said}, so it {reading.treatment}; to change that, declare its `type`"
            elif reading.holds and reading.type not in ("id", "year_only"):
                yield f"{said}, but by its declared `type` it {reading.treatment}"


def for_model(
    table: pd.DataFrame, types: Mapping[str, str], missing: Mapping[str, int]
) -> pd.DataFrame:
    """Real or published rows as the model sees them: of an identifier, only whether it is there."""
    views = {"id": pd.Series.notna, "categorical": as_categories, "year_only": year_start}
    names = modelled(types, missing)
    return pd.DataFrame({n: views.get(types[n], pd.Series)(table[n]) for n in names}, copy=False)


def real_rows(config: Config, seen: pd.DataFrame, rows: pd.DataFrame, key: Key) -> RealRows:
    """What the model has `seen` of some rows, with whose they are and what they weigh."""
    weights = rows[config.weights].to_numpy(float) if config.weights else None
    return replace(key.rows(seen, rows), weights=weights)


def modelled(types: Mapping[str, str], missing: Mapping[str, int] | None = None) -> list[str]:
    gappy = {name for name, kind in types.items() if kind == "id" and (missing or {}).get(name)}
    return [name for name, kind in types.items() if kind not in ("id", "drop") or name in gappy]


def read_source(
    config: Config,
    keep: Callable[[pd.DataFrame], Any] = len,
    frame: pd.DataFrame | None = None,
    *,
    to_release: bool = True,
) -> SourceTable:
    """Pass every part to `keep`. Memory does not grow with the source.

    An error names every problem that could be found. A source that is not read `to_release` it
    needs no answer to whether a column may be published.
    """
    if config.privacy:
        from fairrelease.private.source import read_declared  # which builds on this

        return read_declared(config, keep, frame)
    roles = [config.target, *config.protected]
    wanted = Wanted(roles, config.named_columns, config.kept_columns, may_say_whose)
    problems = Problems()
    with problems.raised_together(), open_raw(config.source, wanted, frame) as raw:
        requirements.note_unknown_columns(config, list(raw.names), problems)
        dropped = dict.fromkeys(raw.also_read, Column(type="drop"))
        config = config.model_copy(update={"columns": config.columns | dropped})
        columns = _Columns(config, raw.spool, problems)
        while True:
            try:
                rows, counter, parts, as_read = _read_through(config, raw.spool, columns, keep)
                break
            except _Surprise as surprise:  # so the sample was not evidence enough
                columns.reconsider(surprise.cells)
        found = screen(rows, for_model(rows, columns.types, {}), columns.types, config)
        for name, why in found.withheld.items():
            if why.is_certain and name not in config.needed_columns:
                columns.readings[name] = replace(
                    columns.readings[name], type="id", holds=why.reason
                )
            elif to_release and config.rare_below > 1:
                problems.found.append(question(name, why))
        key, seen = found.key, primitive_table(for_model(rows, columns.types, counter.missing))
        with problems.noted():
            ignored_sets(config.ignore_relations, raw.names)
        requirements.require_sound_rows(config, seen, counter.examples)
        notes = found.notes + require_no_leak(config, seen, key.people(rows))
    notes, schema = [*raw.notes, *notes], raw.spool.schema
    return SourceTable(
        rows, columns.readings, schema, raw.fingerprint, counter, parts, key, notes, as_read
    )


def raw_sample(spool: Spool) -> pd.DataFrame:
    rows, positions = spool.sample()
    return to_frame(rows).set_axis(positions)


class _Surprise(Exception):
    def __init__(self, cells: pd.Series) -> None:
        self.cells = cells


class _Columns:
    """How each is read. One that cannot be is set aside, so the others' problems show too."""

    def __init__(self, config: Config, spool: Spool, problems: Problems) -> None:
        self.sample, self.readings = raw_sample(spool), dict[str, Reading]()
        self._needed, self._problems, self._weights = (
            config.needed_columns,
            problems,
            config.weights,
        )
        self._evidence, self._unreadable = dict(self.sample.items()), set[str]()
        key = [name for name in config.entity_key if name in self.sample]
        self._reader = Reader(self.sample, spool.schema, config.source, _declared(config), key)
        self._choose(*self.sample)

    @property
    def types(self) -> dict[str, ColumnType]:
        return {name: reading.type for name, reading in self.readings.items()}

    def reconsider(self, misfits: pd.Series) -> None:
        self._evidence[misfits.name] = pd.concat([self._evidence[misfits.name], misfits])
        self._choose(misfits.name)

    def parsed(self, raw: pd.DataFrame) -> pd.DataFrame:
        try:
            return pd.DataFrame({n: self.readings[n].parse(raw[n]) for n in raw}, copy=False)
        except MisfitError as misfit:
            raise _Surprise(raw.loc[misfit.positions[:1_000], misfit.name]) from None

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


def _declared(config: Config) -> dict[str, Column]:
    columns = dict(config.columns)
    for name in config.entity_key:
        given = config.column(name)
        columns[name] = given.model_copy(update={"type": given.type or "id"})
    if config.weights:
        columns[config.weights] = config.column(config.weights).model_copy(
            update={"type": "numeric"}
        )
    return columns


def _read_through(
    config: Config, spool: Spool, columns: _Columns, keep: Callable[[pd.DataFrame], Any]
) -> tuple[pd.DataFrame, SourceCounter, list[Any], list[Any]]:
    types, sample = columns.types, columns.sample
    roles = columns.parsed(sample[[config.target, *config.protected]])
    requirements.require_usable_columns(config, types, roles)
    counter = SourceCounter(config, [name for name in types if types[name] == "id"])
    parts, as_read, sampled, start = [], [], [], 0
    for raw in spool:
        part = to_frame(raw).set_axis(pd.RangeIndex(start, start + len(raw)))
        start += len(raw)
        part = columns.parsed(part)
        if config.expectations:
            as_read.append(keep(part))
        if len(rows := counter.usable(part)):
            parts.append(keep(rows))
            sampled.append(to_arrow(rows[rows.index.isin(sample.index)]))
    counter.require_rows()
    return to_frame(joined(sampled)), counter, parts, as_read
