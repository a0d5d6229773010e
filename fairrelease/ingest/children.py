"""Read a source's child tables, and check how all its rows belong together."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from fairrelease.config import ChildTable, Column, ColumnType, Config
from fairrelease.decaf.concealment.personal import MANY
from fairrelease.decaf.concealment.screening import find_withheld_labels
from fairrelease.decaf.errors import InputError, require_columns
from fairrelease.decaf.fairness.attributes import columns_of, find_attributes
from fairrelease.decaf.histories.linked import MAIN, Linked
from fairrelease.decaf.histories.order import has_plain_order
from fairrelease.decaf.histories.preparation import FEWEST_PEOPLE
from fairrelease.decaf.schema.columns import feature, is_number
from fairrelease.decaf.schema.constraints import read_rules
from fairrelease.decaf.schema.encoders import fit_encoders
from fairrelease.decaf.schema.rows import number_rows
from fairrelease.decaf.schema.scales import primitive, primitive_table, scales_of
from fairrelease.errors import Problems, problems_of
from fairrelease.ingest.columns import Columns, for_model
from fairrelease.ingest.links import in_order, key_hashes, link
from fairrelease.ingest.parsing.text import MisfitError, first_row
from fairrelease.ingest.parsing.types import Reading
from fairrelease.ingest.readers.raw import Spool, WantedColumns, read_raw
from fairrelease.ingest.requirements import question
from fairrelease.records import sha256
from fairrelease.tables import TableFile, to_arrow, to_frame

_SAMPLED_ROWS, _SAMPLED_CHILDREN = 40_000, 1_000_000
_FEWEST_PARENTS = 2 * FEWEST_PEOPLE
_AMONG_PEOPLE = 0.95  # of a column's values, for it to name people


@dataclass
class TypedTable:
    """One table as it was read, with what its links need.

    Attributes:
        parts: Of the rows that a release is made from.
        keys: By set of columns that is referred to, its hash in every row, also those left out.
        copied: By column, the table above and the column there that it repeats, as a key does.
        steady: The identifiers that all of one owner's rows share.
        protected: Of a child table, its own columns that spell a protected attribute.
    """

    readings: dict[str, Reading]
    schema: pa.Schema
    parts: TableFile
    keys: dict[tuple[str, ...], pd.Series]
    rows: int
    missing: dict[str, int]
    id_ends: dict[str, list[float]]
    fingerprint: str
    copied: dict[str, tuple[str, str]] = field(default_factory=dict)
    steady: list[str] = field(default_factory=list)
    protected: list[str] = field(default_factory=list)

    @property
    def types(self) -> dict[str, ColumnType]:
        """Each column's type."""
        return {name: reading.type for name, reading in self.readings.items()}

    def frames(self) -> Iterator[pd.DataFrame]:
        """The parts as DataFrames."""
        return map(to_frame, self.parts)

    def for_model(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Its own columns, as the model sees them."""
        own = {name: kind for name, kind in self.types.items() if name not in self.copied}
        return for_model(rows, own, self.missing)


@dataclass(frozen=True)
class SourceHistories:
    """A source's tables, and a `sample` of whole people as a model sees them."""

    tables: dict[str, TypedTable]
    sample: Linked
    notes: list[str]

    @property
    def is_panel(self) -> bool:
        """Whether people have several rows in the main table."""
        return len(self.sample.tables[MAIN]) > self.sample.n_people

    @property
    def fingerprint(self) -> str:
        """Of all the tables together."""
        first, *others = (table.fingerprint for table in self.tables.values())
        return sha256("".join([first, *others]).encode()) if others else first


def referred_to(config: Config, name: str) -> list[tuple[str, ...]]:
    """The sets of a table's columns that its children refer to, or that may name a person."""
    keys = config.referred_keys(name)
    singly = [*config.entity_key, *config.keys_into(MAIN)] if name == MAIN and keys else []
    return list(dict.fromkeys([*keys, *((column,) for column in singly)]))


def with_keys(
    config: Config, name: str, columns: Mapping[str, Column], spool: Spool
) -> dict[str, Column]:
    """A table's `columns`, in which a key is an identifier by default.

    Of a person's key, a column of few values only says where the others count, as a company does.
    """
    keys = config.referred_keys(name)
    person, declared = config.entity_key if name == MAIN else [], dict(columns)
    if person[1:] and {*person} <= {*spool.schema.names}:
        sizes = spool.sample()[person].nunique()
        person = list(sizes.index[(sizes > MANY) | (sizes == sizes.max())])
    for column in [*person, *(key[0] for key in keys if not key[1:])]:
        given = declared.get(column, Column())
        declared[column] = given.model_copy(update={"type": given.type or "id"})
    return declared


def read_histories(config: Config, main: TypedTable) -> SourceHistories | None:
    """Read the child tables, and check every link. Returns None if nobody has a history."""
    if not (config.tables or any(main.types[name] == "id" for name in config.entity_key)):
        return None
    tables, notes, problems = {MAIN: main}, list[str](), Problems()
    _give_rows_an_identifier(config, MAIN, main, config.entity_key)
    for name, table in config.tables.items():
        with _in_table(name):
            tables[name] = _read(config, name, tables[table.parent], notes)
        _give_rows_an_identifier(config, name, tables[name], list(table.key))

    rows = _some_people(config, tables)
    sample = link(config, rows.take(in_order(config, rows)), lambda name: tables[name].frames())
    if not config.tables and sample.n_people == len(rows):
        return None
    with problems.raised_together():
        for name in tables:
            with problems.noted(), _in_table(name):
                _inspect(config, name, tables, sample)
    for name in config.tables:
        notes += [
            f"Column {column!r} of {name!r} holds {each.holds}, so it {each.treatment}"
            for column, each in tables[name].readings.items()
            if each.holds and not each.is_declared and column not in tables[name].copied
        ]
    sample = sample.map(lambda name, rows: tables[name].for_model(rows))
    for name in config.tables:
        tables[name].protected = _spellings(config, sample, name)
        notes += [
            f"Column {column!r} of {name!r} spells a protected column, so it is protected too"
            for column in tables[name].protected
        ]
    return SourceHistories(tables, sample, notes)


def _spellings(config: Config, sample: Linked, name: str) -> list[str]:
    """A child table's columns that say the same as a protected one, as a title does of a sex."""
    rows, (*_, (_, above)) = sample.rows(name), sample.ancestors(name)
    own = rows.table.drop(
        columns=config.keys_into(name) + config.tables[name].order_by, errors="ignore"
    )
    names = {feature(column, "child"): column for column in own}
    groups = sample.tables[MAIN][config.protected].take(above).reset_index(drop=True)
    people = rows.with_table(
        groups.join(own.set_axis(list(names), axis=1))
    ).primitive.one_row_each()
    found = columns_of(find_attributes(people, config.protected, config.cuts, {}))
    return [names[column] for column in found if column in names]


@contextmanager
def _in_table(name: str) -> Iterator[None]:
    """Say in which table the block's problems are, and so under which key their remedies go."""
    problems = Problems()
    try:
        yield
    except InputError as error:
        problems.found = [(name and f"In `tables.{name}`: ") + text for text in problems_of(error)]
    problems.raise_any()


def _read(config: Config, name: str, parent: TypedTable, notes: list[str]) -> TypedTable:
    table, rules = config.tables[name], read_rules(config.tables[name].rules)
    uses = {"key": [*table.key], "order_by": table.order_by, "keep": table.keep}
    uses |= {
        "rules": [n for rule in rules for n in rule.columns],
        "key of a child": config.keys_into(name),
    }
    needed = {column for columns in uses.values() for column in columns}
    wanted = WantedColumns(
        list(table.key), {*needed, *table.columns}, needed if table.keep else None
    )
    raw, problems = read_raw(table.source, wanted), Problems()
    with problems.raised_together():
        for setting, names in (uses | {"columns": list(table.columns)}).items():
            with problems.noted():
                require_columns(names, raw.names, setting)
        problems.raise_any()
        declared = with_keys(config, name, table.columns, raw.spool) | _as_in_parent(
            config, table, parent
        )
        columns = Columns(raw.spool, table.source, declared, list(table.key), needed, problems)
    while True:
        with suppress(MisfitError):  # a cell that the sample gave no hint of
            typed, n_broken = _typed(config, name, parent, columns, raw.spool.frames())
            problems.raise_any()
            break
    if n_broken > typed.rows:
        raise InputError("Most of its rows break its `rules`; correct them.")
    notes += [f"In {name!r}: {note}" for note in raw.notes]
    notes += [
        f"Column {n!r} of {name!r} {note}" for n, r in columns.readings.items() for note in r.notes
    ]
    notes += [f"{n_broken:,} rows of {name!r} break its rules, and were left out"] * bool(n_broken)
    copied = {own: (table.parent, theirs) for own, theirs in table.key.items()}
    return replace(typed, schema=raw.spool.schema, fingerprint=raw.fingerprint, copied=copied)


def _as_in_parent(config: Config, table: ChildTable, parent: TypedTable) -> dict[str, Column]:
    """A key is read as the parent's is, unless the table says how."""
    settings = config.tables[table.parent].columns if table.parent else config.columns
    declared = {}
    for own, theirs in table.key.items():
        if parent.types[theirs] == "drop":
            raise InputError(
                f"Its `key` needs {theirs!r}, which is dropped; give that the type id."
            )
        given = table.columns.get(own) or Column(map=settings.get(theirs, Column()).map)
        declared[own] = given.model_copy(update={"type": parent.types[theirs]})
    return declared


def _typed(
    config: Config, name: str, parent: TypedTable, columns: Columns, parts: Iterator[pd.DataFrame]
) -> tuple[TypedTable, int]:
    """Type every row, and count those that break a rule."""
    table, rules = config.tables[name], read_rules(config.tables[name].rules)
    known = parent.keys[tuple(table.key.values())]
    if len(again := known[known.duplicated()]):
        named = " and ".join(map(repr, table.key.values()))
        remedy = "add the columns that tell them apart, or remove the repeats"
        if table.parent == MAIN and {*table.key.values()} == {*config.entity_key}:
            remedy = "add its time, or else join what you need of it to the main table, as columns"
        raise InputError(
            f"Its `key` does not say which row of {_called(table.parent)} is meant: "
            f"{len(again):,} of those repeat another's {named} ({first_row(again)}); {remedy}."
        )
    identifiers = [column for column, kind in columns.types.items() if kind == "id"]
    kept, orphans, n_rows, n_broken, missing = (
        TableFile(),
        [],
        0,
        0,
        pd.Series(0, list(columns.types)),
    )
    keys = {names: list[pd.Series]() for names in referred_to(config, name)}
    id_ends: dict[str, list[float]] = {column: [] for column in identifiers}
    for part in map(columns.parsed, parts):
        part = part.dropna(how="all")
        orphans.append(part.index[~np.isin(key_hashes(part, table.key), known)].to_series())
        for names, hashes in keys.items():
            hashes.append(pd.Series(key_hashes(part, names), part.index))
        for column, ends in id_ends.items():
            ends += [part[column].min(), part[column].max()] if is_number(part[column]) else []
        n_read = len(part)
        for rule in rules:
            part = part[
                ~rule.broken(primitive_table(part[rule.columns]), scales_of(part[rule.columns]))
            ]
        kept.append(to_arrow(part))
        n_rows, n_broken, missing = (
            n_rows + len(part),
            n_broken + n_read - len(part),
            missing + part.isna().sum(),
        )
    if len(lost := pd.concat(orphans)):
        raise InputError(
            f"{len(lost):,} of its rows belong to no row of {_called(table.parent)} "
            f"({first_row(lost)}); check its `key`, and that both files spell it alike, or remove "
            "those rows."
        )
    joined = {names: pd.concat(hashes) for names, hashes in keys.items()}
    about = joined, n_rows, missing.to_dict(), id_ends, ""
    return TypedTable(columns.readings, pa.schema([]), kept, *about), n_broken


def _give_rows_an_identifier(
    config: Config, name: str, table: TypedTable, owner: list[str]
) -> None:
    """A key that has no identifier could not stay unique, so its most varied column becomes one."""
    if name == MAIN and owner and all(table.types[column] != "id" for column in owner):
        raise InputError(
            "With `tables`, the `entity_key` needs made-up values; give it the type id."
        )
    for key in config.referred_keys(name):
        has_owner = owner and {*owner} <= {*key}
        if not has_owner and all(table.types[n] != "id" or n in owner for n in key):
            rows = next(table.frames())
            own = [column for column in key if column not in owner] or key
            varied = max(own, key=lambda column: rows[column].nunique())
            _make_identifier(table, varied, "a key")


def _make_identifier(table: TypedTable, name: str, holds: str) -> None:
    if table.types[name] != "drop":
        table.readings[name] = replace(table.readings[name], type="id", holds=holds)
        ends = (part[name].agg(["min", "max"]) for part in table.frames() if is_number(part[name]))
        table.id_ends[name] = [end for pair in ends for end in pair]


def _some_people(config: Config, tables: Mapping[str, TypedTable]) -> pd.DataFrame:
    main, most = tables[MAIN], max(table.rows for table in tables.values())
    share = min(1, _SAMPLED_ROWS / main.rows, _SAMPLED_CHILDREN / most)
    names = config.entity_key or config.keys_into(MAIN)
    return pd.concat(part[key_hashes(part, names) / 2**64 <= share] for part in main.frames())


def _inspect(config: Config, name: str, tables: Mapping[str, TypedTable], sample: Linked) -> None:
    """Find which columns repeat others, and raise for what cannot be released."""
    table, rows, settings = tables[name], sample.tables[name], config.tables.get(name, config)
    for column in (n for n in settings.order_by if not has_plain_order(rows[n])):
        raise InputError(
            f"`order_by` names {column!r}, whose text does not show what comes first; give it a "
            "`format` if it holds dates, or a `map` to numbers, such as {spring: 1, autumn: 2}."
        )
    if name != MAIN:
        _inspect_child(config, name, tables, sample)
    later = np.flatnonzero(sample.places(name))
    owner = config.entity_key if name == MAIN else []
    for column in (n for n, kind in table.types.items() if kind == "id" and n not in table.copied):
        values = number_rows(rows[[column]])
        is_steady = len(later) and (values[later] == values[later - 1]).mean() > 0.95
        if column in owner or (is_steady and column not in config.keys_into(name)):
            table.steady.append(column)


def _inspect_child(
    config: Config, name: str, tables: Mapping[str, TypedTable], sample: Linked
) -> None:
    table, rows, settings = tables[name], sample.tables[name], config.tables[name]
    if (n_people := len(np.unique(sample.people(name)))) < _FEWEST_PARENTS:
        raise InputError(
            f"Only {n_people} people who have a target have rows in it, and it takes "
            f"{_FEWEST_PARENTS} to learn from; leave the table out."
        )
    for column in (
        n for n, kind in table.types.items() if kind != "drop" and n not in table.copied
    ):
        if original := _original(column, name, tables, sample):
            table.copied[column] = original
        elif column not in settings.columns and _names_people(rows[column], table, tables[MAIN]):
            raise InputError(
                f"Column {column!r} names other people than the row's own, and links between two "
                "people cannot be made; under `columns`, set its `type` to drop or, if it only "
                "looks so, to id."
            )
    real = sample.rows(name).with_table(table.for_model(rows))
    if ruled := {n for rule in read_rules(settings.rules) for n in rule.columns} - {*real.table}:
        raise InputError(
            f"Its `rules` name {min(ruled)!r}, which is a key, an identifier, dropped or the "
            "parent's; a rule can name only the table's own values."
        )
    labels = [n for n, column in settings.columns.items() if column.type == "categorical"]
    public = [n for n, column in settings.columns.items() if column.public]
    problems = Problems()
    for column, why in find_withheld_labels(real, labels, [], public).items():
        if why.is_certain and column not in settings.order_by:
            _make_identifier(table, column, why.reason)
        elif config.rare_below > 1:
            problems.found.append(question(column, why))
    problems.raise_any()
    for column, values in table.for_model(rows).items():
        fit_encoders(primitive(values).to_frame())
        is_text = not (is_number(primitive(values)) or values.hasnans)
        if is_text and real.support([column]).max() < config.rare_below:
            raise InputError(
                f"Each value of column {column!r} belongs to fewer than {config.rare_below} "
                "people; under `columns`, set its `type` to id or drop, or merge values with `map`."
            )


def _original(
    column: str, name: str, tables: Mapping[str, TypedTable], sample: Linked
) -> tuple[str, str] | None:
    """The column above that this one repeats: of its own name or, for an identifier, of any."""
    values = key_hashes(sample.tables[name], [column])
    for above, at in sample.ancestors(name):
        for other, kind in tables[above].types.items():
            is_candidate = other == column or (kind == "id" and len(pd.unique(values)) > MANY)
            is_candidate &= kind != "drop"
            if is_candidate and (key_hashes(sample.tables[above], [other])[at] == values).all():
                return above, other
    return None


def _names_people(values: pd.Series, table: TypedTable, main: TypedTable) -> bool:
    """Whether a column's values are the main table's identifiers, and not by chance.

    Where those count up from 1, so do a product's numbers and a row's, but not as far, or further.
    """
    distinct = values.dropna().drop_duplicates().to_frame()
    for (name, *others), known in main.keys.items():
        if others or main.types[name] != "id" or len(distinct) <= MANY:
            continue
        is_among = np.isin(key_hashes(distinct, distinct.columns), known).mean() >= _AMONG_PEOPLE
        ends = main.id_ends.get(name) if is_number(values) else None
        if is_among and ends and np.ptp(ends) < 3 * known.nunique():
            is_spread = np.ptp(distinct.to_numpy(float)) > 0.8 * np.ptp(ends)
            is_among = is_spread and table.types[str(values.name)] == "id" and not values.is_unique
        if is_among:
            return True
    return False


def _called(table: str) -> str:
    return repr(table) if table else "the main table"
