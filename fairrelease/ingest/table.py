"""Read a config's source as typed parts, or another table that should have the same columns."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from fairrelease.config import Column, ColumnType, Config, Source, validated
from fairrelease.decaf.concealment.people import Key
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.fairness.attributes import Attribute, find_attributes, plain_attributes
from fairrelease.decaf.histories.linked import MAIN
from fairrelease.decaf.inference.evidence import ignored_sets
from fairrelease.decaf.schema.columns import is_number
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.decaf.schema.scales import primitive_table
from fairrelease.errors import Problems, SourceSettingError
from fairrelease.ingest import requirements
from fairrelease.ingest.children import (
    SourceHistories,
    TypedTable,
    read_histories,
    referred_to,
    with_keys,
)
from fairrelease.ingest.columns import Columns, for_model, modelled
from fairrelease.ingest.counts import SourceCounter, SourceCounts
from fairrelease.ingest.leaks import require_no_leak, require_no_leaked_history, telling_notes
from fairrelease.ingest.links import key_hashes
from fairrelease.ingest.parsing.text import MisfitError
from fairrelease.ingest.parsing.types import Reader, Reading, as_categories
from fairrelease.ingest.readers.raw import Spool, WantedColumns, read_raw
from fairrelease.ingest.requirements import may_say_whose, question, screen
from fairrelease.tables import TableFile, joined, to_arrow, to_frame

TableInput: TypeAlias = pd.DataFrame | str | Path
_LAYOUT = {"names", "delimiter", "quotes", "skip_rows", "encoding", "decimal", "sheet"}
_MOST_UNKNOWN = 0.5  # of the rows; more, and a column's values must be spelt another way


@dataclass(frozen=True)
class SourceTable:
    """A source that was read and checked: how each column was read, its counts, and a sample."""

    rows: pd.DataFrame  # those that a release is made from: all, or of a large source a sample
    readings: dict[str, Reading]
    schema: pa.Schema  # as it was saved
    fingerprint: str
    counter: SourceCounter
    kept: "KeptRows"
    key: Key  # the config's, or else one that was found
    found_notes: list[str]
    attributes: list[Attribute]  # with `privacy` none, since no cell may decide them
    histories: SourceHistories | None = None

    @property
    def counts(self) -> SourceCounts:
        """What validation needs of it."""
        return self.counter.counts(self.attributes)

    @property
    def groups(self) -> pd.DataFrame:
        """How many rows, and how many favourable ones, each group has."""
        return self.counter.groups(self.attributes)

    @cached_property
    def everyone(self) -> pd.DataFrame:
        """The sampled rows, and then those of the sample that lack a target."""
        return pd.concat([self.rows, self.kept.unlabelled_rows], ignore_index=True)

    @property
    def types(self) -> dict[str, ColumnType]:
        """Each column's type."""
        return {name: reading.type for name, reading in self.readings.items()}

    @property
    def entity_key(self) -> list[str]:
        """The columns that tell whose a row is."""
        return self.key.names

    @property
    def rows_without_target(self) -> int:
        """How many rows were left out for having no target."""
        return self.counter.rows_without_target

    @property
    def modelled_rows(self) -> pd.DataFrame:
        """The sampled rows, with the columns that the model is trained on."""
        return for_model(self.rows, self.types, self.counter.missing)

    def real_rows(self, config: Config) -> RealRows:
        """The sampled rows before concealment, with whose they are and what they weigh."""
        view = partial(for_model, types=self.types, missing=self.counter.missing)
        return real_rows(config, view, self.key, self.rows, self.kept.unlabelled_rows)

    @property
    def notes(self) -> list[str]:
        """Sentences for the owner on what was guessed, replaced or left out."""
        read = [f"Column {n!r} {note}" for n, each in self.readings.items() for note in each.notes]
        return [*self._personal_notes(), *read, *self.found_notes, *self.counter.notes]

    def _personal_notes(self) -> Iterator[str]:
        for name, reading in self.readings.items():
            said = f"Column {name!r} holds {reading.holds}"
            if reading.holds and not reading.is_declared:
                yield f"{said}, so it {reading.treatment}; to change that, declare its `type`"
            elif reading.holds and reading.type not in ("id", "year_only"):
                yield f"{said}, but by its declared `type` it {reading.treatment}"


def real_rows(
    config: Config,
    view: Callable[[pd.DataFrame], pd.DataFrame],
    key: Key,
    rows: pd.DataFrame,
    unlabelled: pd.DataFrame | None = None,
    stands_for: float = 1,
) -> RealRows:
    """Join a `view` of some rows to whose they are and what they weigh.

    `unlabelled` rows come with them. Each `stands_for` so many, if they are a thinner sample.
    """
    weights = rows[config.weights].to_numpy(float) if config.weights else None
    if unlabelled is not None:
        unlabelled = without_strays(config, rows, unlabelled)
    if unlabelled is None or unlabelled.empty:
        return RealRows(view(rows), key.people(rows), weights=weights)
    people = key.people(pd.concat([rows[key.names], unlabelled[key.names]], ignore_index=True))
    others = RealRows(view(unlabelled).reset_index(drop=True), people[len(rows) :])
    if config.weights or stands_for != 1:
        given = unlabelled[config.weights].to_numpy(float) if config.weights else others.row_weights
        others = replace(others, weights=stands_for * given)
    return RealRows(view(rows), people[: len(rows)], weights=weights, unlabelled=others)


def without_strays(config: Config, rows: pd.DataFrame, unlabelled: pd.DataFrame) -> pd.DataFrame:
    """Leave out the unlabelled rows of a group that no labelled row has, and hardly any other.

    A line of totals is one. It would be a group that is too small to judge, and so block a release
    whose gates are strict.
    """
    is_stray = np.zeros(len(unlabelled), bool)
    for attribute in plain_attributes(config.protected, config.cuts):
        known, groups = (
            attribute.groups(primitive_table(t[attribute.protected])) for t in (rows, unlabelled)
        )
        is_rare = groups.map(groups.value_counts()) < config.rare_below
        is_stray |= (is_rare & ~groups.isin(known.unique())).to_numpy(bool)
    return unlabelled[~is_stray]


class KeptRows:
    """Sorts a source's typed parts onto disk. The rows at the `sampled` positions stay in memory.

    Attributes:
        parts: Of the rows that a release is made from.
        unlabelled: Of those that lack only a target.
        as_read: Of all rows, if the user's suite needs them.
        keys: By set of columns that child tables refer to, its hash in all rows.
    """

    def __init__(
        self,
        config: Config,
        counter: SourceCounter,
        parts: Iterable[pd.DataFrame],
        sampled: pd.Index,
    ) -> None:
        self.parts, self.unlabelled, self.as_read = TableFile(), TableFile(), TableFile()
        self._sampled, self._sampled_unlabelled = list[pa.Table](), list[pa.Table]()
        self.keys = {names: list[pd.Series]() for names in referred_to(config, MAIN)}
        for part in parts:
            for names, hashes in self.keys.items():
                filled = part.dropna(how="all")
                hashes.append(pd.Series(key_hashes(filled, names), filled.index))
            if config.expectations:
                self.as_read.append(to_arrow(part))
            for rows, kept, sample in [
                (counter.usable(part), self.parts, self._sampled),
                (counter.unlabelled(part), self.unlabelled, self._sampled_unlabelled),
            ]:
                if len(rows):
                    kept.append(to_arrow(rows))
                    sample.append(to_arrow(rows[rows.index.isin(sampled)]))

    def rows(self) -> pd.DataFrame:
        """Return the sample of `parts`, once."""
        sampled, self._sampled = self._sampled, []
        return to_frame(joined(sampled))

    @property
    def unlabelled_rows(self) -> pd.DataFrame | None:
        """The sample of `unlabelled`."""
        return to_frame(joined(self._sampled_unlabelled)) if self._sampled_unlabelled else None


def read_source(
    config: Config, frame: pd.DataFrame | None = None, *, to_release: bool = True
) -> SourceTable:
    """Read, type and check a source, or the `frame` in its place.

    Memory does not grow with the source. An error names every problem that could be found. Unless
    it is read `to_release` it, nobody is asked whether a text column may be published.
    """
    if config.privacy:
        from fairrelease.private.source import read_declared  # which builds on this

        return read_declared(config, frame)
    roles = [config.target, *config.protected]
    wanted = WantedColumns(roles, config.named_columns, config.kept_columns, may_say_whose)
    problems = Problems()
    with problems.raised_together():
        raw = read_raw(config.source, wanted, frame)
        requirements.note_unknown_columns(config, list(raw.names), problems)
        dropped = dict.fromkeys(raw.also_read, Column(type="drop"))
        config = config.model_copy(update={"columns": config.columns | dropped})
        declared, needed = _declared(config, raw.spool), config.needed_columns
        columns = Columns(
            raw.spool, config.source, declared, config.entity_key, needed, problems, config.weights
        )
        counter, kept = _read_through(config, raw.spool, columns)
        rows = kept.rows()
        found = screen(rows, for_model(rows, columns.types, {}), columns.types, config)
        for name, why in found.withheld.items():
            if why.is_certain and name not in config.needed_columns:
                columns.readings[name] = replace(
                    columns.readings[name], type="id", holds=why.reason
                )
            elif to_release and config.rare_below > 1:
                problems.found.append(question(name, why))
        histories = None
        if to_release and not problems.found:
            keys = {names: pd.concat(hashes) for names, hashes in kept.keys.items()}
            counted = counter.rows, counter.missing, counter.id_ends, raw.fingerprint
            main = TypedTable(columns.readings, raw.spool.schema, kept.parts, keys, *counted)
            histories = read_histories(config, main)
        key, seen = found.key, primitive_table(for_model(rows, columns.types, counter.missing))
        with problems.noted():
            ignored_sets(config.ignore_relations, raw.names)
        requirements.require_sound_rows(config, seen, counter.examples)
        real = key.rows(seen, rows)
        notes = found.notes + require_no_leak(config, seen, real.people)
    attributes = config.attributes(real)
    _require_no_spelling_with_a_role(config, real)
    requirements.require_published_inputs(config, attributes, list(seen))
    if histories:
        notes += [*histories.notes, *require_no_leaked_history(config, histories.sample)]
    notes += spelling_notes(config, attributes)
    notes += telling_notes(config, attributes, seen, real.people)
    notes, schema = [*raw.notes, *notes], raw.spool.schema
    fingerprint = histories.fingerprint if histories else raw.fingerprint
    return SourceTable(
        rows,
        columns.readings,
        schema,
        fingerprint,
        counter,
        kept,
        key,
        notes,
        attributes,
        histories,
    )


def _require_no_spelling_with_a_role(config: Config, real: RealRows) -> None:
    """Raise if a column that models are meant to use says the same as a protected one."""
    if not (names := [*config.explanatory, *config.monotone]):
        return
    people = real.one_row_each()[list(dict.fromkeys([*config.protected, *names]))]
    for attribute in find_attributes(people, config.protected, config.cuts, config.spelt_by):
        if name := next((name for name in names if name in attribute.spelt_by), None):
            raise InputError(
                f"Column {name!r} says the same as {attribute.protected[0]!r}, so under "
                "`explanatory` or `monotone` it would let models use the group. Remove it there "
                "or, if it is a fair ground, list the protected column's `spelt_by` without it."
            )


def spelling_notes(config: Config, attributes: list[Attribute]) -> Iterator[str]:
    """Tell the owner which columns were joined with a protected one, unless they declared them."""
    for attribute in attributes:
        first, *others = attribute.columns
        if others and first not in config.spelt_by:
            yield (
                f"Column {first!r} is also spelt by {', '.join(map(repr, others))}, so they count "
                "as one protected attribute; to change that, list its `spelt_by` under `columns`"
            )


def _declared(config: Config, spool: Spool) -> dict[str, Column]:
    columns = with_keys(config, MAIN, config.columns, spool)
    if config.weights:
        columns[config.weights] = config.column(config.weights).model_copy(
            update={"type": "numeric"}
        )
    return columns


def _read_through(config: Config, spool: Spool, columns: Columns) -> tuple[SourceCounter, KeptRows]:
    """Type and count every row. A cell that the sample gave no hint of starts that again."""
    while True:
        with suppress(MisfitError):
            types, sample = columns.types, columns.sample
            roles = columns.parsed(sample[[config.target, *config.protected]])
            requirements.require_usable_columns(config, types, roles)
            counter = SourceCounter(config, [name for name in types if types[name] == "id"])
            kept = KeptRows(config, counter, map(columns.parsed, spool.frames()), sample.index)
            counter.require_rows()
            return counter, kept


def read_companion(
    config: Config,
    source: SourceTable,
    table: TableInput,
    role: str,
    optional: Collection[str] = (),
) -> pd.DataFrame:
    """Read another table that has the source's columns: a tool's output, or held-out rows.

    Its cells are typed and spelt as the source's are, and a large one is sampled. A file may be
    saved plainly, or as the source is. `role` names it in messages. It may lack the `optional`
    columns.
    """
    read = partial(_read, config, source, role, optional)
    plain = config.source.model_dump(include={"missing", "day_first"})
    if isinstance(table, pd.DataFrame):
        return read(Source(uri="frame", **plain), table)
    plain["uri"], layout = str(table), config.source.model_dump(include=_LAYOUT)
    options = [validated(Source, keys, Path.cwd(), role) for keys in (plain, plain | layout)]
    try:
        return read(options[0])
    except InputError as error:
        if options[0] != options[1]:
            with suppress(InputError):
                return read(options[1])
        if not isinstance(error, SourceSettingError):
            raise
        raise InputError(f"{error.args[0]}; save it as Parquet, or as a plain UTF-8 CSV.") from None


def _read(
    config: Config,
    source: SourceTable,
    role: str,
    optional: Collection[str],
    saved: Source,
    frame: pd.DataFrame | None = None,
) -> pd.DataFrame:
    roles = [name for name in [config.target, *config.protected] if name not in optional]
    table = read_raw(saved, WantedColumns(roles, list(source.types), config.kept_columns), frame)
    spool, raw = table.spool, table.spool.sample()
    needed = [name for name in modelled(source.types) if name in raw or name not in optional]
    if lacking := [name for name in needed if name not in raw]:
        raise InputError(
            f"{role} lacks the source's {'columns' if lacking[1:] else 'column'} "
            f"{', '.join(map(repr, lacking[:8]))}; add them to it, or set their `type` to drop."
        )
    declared = {
        name: config.column(name).model_copy(update={"type": source.types[name]}) for name in needed
    }
    as_source = Reader(raw, spool.schema, saved, declared)
    unformatted = {name: c.model_copy(update={"format": None}) for name, c in declared.items()}
    as_written = Reader(raw, spool.schema, saved, unformatted)

    def parsed(name: str) -> pd.Series:
        with suppress(InputError, MisfitError):
            return as_source.choose(raw[name]).parse(raw[name])
        try:
            return as_written.choose(raw[name]).parse(raw[name])
        except (InputError, MisfitError):
            raise InputError(
                f"{role} has values in column {name!r} that cannot be read as "
                f"{source.types[name]}, which the source's are; write them as the source does."
            ) from None

    unread = [name for name in table.names if name not in raw]  # the audit says that it skips them
    rows = raw.assign(**{name: parsed(name) for name in needed}).reindex(columns=[*raw, *unread])
    for name in (name for name in needed if is_number(rows[name])):
        if np.isinf(rows[name].astype(float)).any():
            raise InputError(f"{role} has an infinite value in {name!r}; replace it, or empty it.")
    for name in (name for name in needed if source.types[name] == "categorical"):
        known = as_categories(source.everyone[name])
        rows[name] = _spelt_like(known, as_categories(rows[name]))
        _require_known(config, known, rows[name], role)
    return rows


def _spelt_like(known: pd.Series, column: pd.Series) -> pd.Series:
    """Tools change a value's letter case or spaces, and write the code 1 as 1.0."""

    def plain(values: pd.Series) -> pd.Series:
        return values.str.strip().str.casefold().str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)

    values, column = known.dropna().astype("str").drop_duplicates(), column.astype("str")
    spellings = pd.Series(values.array, plain(values))
    spellings = spellings[~spellings.index.duplicated(keep=False)]
    return column.where(column.isin(values), plain(column).map(spellings).fillna(column))


def _require_known(config: Config, known: pd.Series, column: pd.Series, role: str) -> None:
    """An outcome or a group that the source lacks would be taken as unfavourable, or as nobody."""
    is_unknown = column.notna() & ~column.isin(known.dropna().astype("str"))
    singles = (known.value_counts() == 1).sum() / len(known)  # so many strangers bring a new value
    has_role = column.name in (config.target, *config.protected) and not is_number(known)
    if is_unknown.mean() > singles + (0.01 if has_role else _MOST_UNKNOWN):
        raise InputError(
            f"{role} has values in column {column.name!r} that the source lacks, in "
            f"{is_unknown.mean():.0%} of its rows; spell them as the source does, or give that "
            "column a `map`."
        )
