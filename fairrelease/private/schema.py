"""The columns of a private release and their types, from the config and the source's own schema."""

import datetime as dt
import re
from collections.abc import Iterable
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd
import pyarrow as pa

from fairrelease.catalog.releases import Releases
from fairrelease.config import ColumnType, Config, Declaration
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.schema.columns import MAX_COLUMNS
from fairrelease.errors import Problems
from fairrelease.ingest import requirements
from fairrelease.ingest.parsing.declared import CellReader
from fairrelease.ingest.parsing.numbers import MAX_DIGITS
from fairrelease.ingest.parsing.text import yaml_scalar
from fairrelease.ingest.parsing.types import Reading, as_categories
from fairrelease.ingest.readers.cells import (
    ANY_DECIMAL,
    as_named,
    declared_type,
    distinct_names,
    has_semicolons,
    portable,
)
from fairrelease.ingest.snapshot import stored_as
from fairrelease.tables import to_frame

_ARROW_TYPES = {
    "integer": pa.int64(),
    "float": pa.float64(),
    "decimal": ANY_DECIMAL,
    "text": pa.string(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "datetime": pa.timestamp("us"),
    "time": pa.time64("us"),
    "duration": pa.duration("us"),
}
# How a column of each type may be stored, where there is a choice. The first is the default.
_STORED_AS = {
    "numeric": ["float", "integer", "decimal"],
    "year_only": ["date", "datetime"],
    "id": ["text", "integer", "float", "decimal"],
    "categorical": ["text", *_ARROW_TYPES],
    "drop": ["text", *_ARROW_TYPES],
}


class UndeclaredError(Exception):
    """Neither the config nor the source gives these columns a type."""

    def __init__(self, names: list[str]) -> None:
        self.names = names


class DeclaredColumns:
    """How each column is read. The first file's fields settle that, before any cell is seen."""

    def __init__(self, config: Config, fields: pa.Schema, origin: str) -> None:
        self._config = config
        self.readers: dict[str, CellReader] = {}
        self.readings: dict[str, Reading] = {}
        names, problems = self._names(fields), Problems()
        kept = {name: fields[at] for name, at in self._places(fields).items()}
        with problems.raised_together():
            requirements.note_unknown_columns(config, names, problems)
            self._require_one_of_each_role({*kept} - {*fields.names}, origin)
            if len(kept) > MAX_COLUMNS:
                raise InputError(
                    f"{origin} has {len(kept):,} columns, over the limit of {MAX_COLUMNS:,}; list "
                    "those to release under `keep`."
                )
        for name, field in kept.items():
            self._settle(name, field)
        if lacking := [name for name in kept if name not in self.readers]:
            raise UndeclaredError(lacking)
        empty = pa.schema(
            (name, reader.kind) for name, reader in self.readers.items()
        ).empty_table()
        types = {name: reading.type for name, reading in self.readings.items()}
        requirements.require_sound_types(config, types, self.parsed(to_frame(empty)), names)

    def read(self, batch: pa.Table, origin: str) -> tuple[pa.Table, dict[str, np.ndarray]]:
        """The batch in the declared types, and by column the cells that did not fit."""
        places, columns, misfits = self._places(batch.schema), {}, {}
        if places.keys() != self.readers.keys():
            raise InputError(
                f"{origin} has other columns than the files before it; narrow the glob, or list "
                "the columns that all have under `keep`."
            )
        for name, reader in self.readers.items():
            columns[name], misfits[name] = reader.read(batch[places[name]])
        return pa.table(columns), misfits

    def parsed(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Rows that were read, as the later stages take them."""
        return pd.DataFrame({n: self.readings[n].parse(rows[n]) for n in rows}, copy=False)

    def _names(self, fields: pa.Schema) -> list[str]:
        """As an ordinary release has them, but a column without a title only if it is named."""
        named = {*self._config.named_columns, *self._config.types}
        titles = as_named(fields.names, named)
        for at, title in enumerate(titles):
            if not title and f"column_{at + 1}" in named:
                titles[at] = f"column_{at + 1}"
        return list(distinct_names(titles))

    def _places(self, fields: pa.Schema) -> dict[str, int]:
        kept, names = self._config.kept_columns, enumerate(self._names(fields))
        return {name: at for at, name in names if name and (kept is None or name in kept)}

    def _settle(self, name: str, field: pa.Field) -> None:
        """Choose how a column is read, unless nothing declares its type."""
        config, column = self._config, self._config.column(name)
        given = column.model_dump(include={"format", "timezone", "latest_year"}, exclude_none=True)
        declared = config.types.get(name, Declaration()).model_copy(update=given)
        _require_format(name, declared.format)
        native = _mapped(_native_type(field), column.map.values())
        native_as = native and stored_as(native)
        stored: str | None = declared.type or native_as
        if declared.format and stored not in ("date", "datetime"):
            stored = "datetime" if re.search("%[HI]|seconds since", declared.format) else "date"
        is_coded = pa.types.is_dictionary(field.type) and stored == native_as and not column.map
        kind = column.type or ("id" if name in config.entity_key else _type_of(stored, is_coded))
        if not kind:
            return
        if kind == "categorical" and stored != native_as:
            stored = "text"  # so that no code is a misfit
        choices = _STORED_AS.get(kind, [kind])
        if not stored and kind in ("numeric", "id", "year_only"):
            stored = self._released.get(name)
        stored = stored if stored and stored in choices else choices[0]
        published = native if native and stored == native_as else _ARROW_TYPES[stored]
        if stored == "datetime":
            has_offsets = "%z" in (declared.format or "")
            zone = declared.timezone or published.tz or ("UTC" if has_offsets else None)
            published = pa.timestamp(published.unit, zone)
        self.readers[name] = CellReader(
            pa.string() if stored == "text" else published,
            declared,
            column,
            config.source,
            is_amount=kind == "numeric",
            marks=config.source.decimal or (".," if has_semicolons(field) else "."),
        )
        if is_coded and (kind, stored) == ("categorical", "text"):  # whose width is the rows'
            published = pa.dictionary(pa.int32(), pa.string())
        parse = as_categories if kind == "categorical" else pd.Series
        self.readings[name] = Reading(kind, parse, published, is_declared=True)

    @cached_property
    def _released(self) -> dict[str, str]:
        """How the newest release stored each column, which is public and which teams rely on."""
        config = self._config
        releases = Releases(config.dataset, accept_unsafe=config.accept_unsafe_store)
        return next((manifest.source.stored_as for manifest in releases.history()), {})

    def _require_one_of_each_role(self, renamed: set[str], origin: str) -> None:
        config = self._config
        for role in [config.target, *config.protected]:
            if (twin := f"{role}.1") in renamed - config.named_columns:
                raise InputError(
                    f"{origin} has two columns named {role!r}; list the columns to release under "
                    f"`keep`, or add `{yaml_scalar(twin)}: {{type: drop}}` under `columns` for the "
                    "later one."
                )


def _native_type(field: pa.Field) -> pa.DataType | None:
    """The source's own, as far as a release can have it. None for such as lists and bytes."""
    if (kind := declared_type(field)) is None:
        return None
    kind = portable(kind.value_type if pa.types.is_dictionary(kind) else kind)
    if pa.types.is_decimal(kind) and kind.precision > MAX_DIGITS:
        return pa.decimal128(MAX_DIGITS, min(kind.scale, ANY_DECIMAL.scale))
    is_usable = stored_as(kind) != "text" or kind in (pa.string(), pa.large_string())
    return kind if is_usable else None


def _mapped(native: pa.DataType | None, spellings: Iterable[str]) -> pa.DataType | None:
    """The type of a column once its `map` has given it these values."""
    values = [value for value in spellings if value not in ("", "null", "~")]
    if not (native and values):
        return native
    is_number = stored_as(native) in _STORED_AS["numeric"]
    if all(re.fullmatch(r"-?\d+", value) for value in values):
        return native if is_number else pa.int64()
    if all(re.fullmatch(r"-?\d*\.?\d+", value) for value in values):
        return pa.float64()
    if {value.lower() for value in values} <= {"true", "false"}:
        return pa.bool_()
    return native if pa.types.is_temporal(native) else pa.string()


def _type_of(stored: str | None, is_coded: bool) -> ColumnType | None:
    if stored == "text" or (stored and is_coded):
        return "categorical"
    return "numeric" if stored in _STORED_AS["numeric"] else cast(ColumnType | None, stored)


def _require_format(name: str, spelling: str | None) -> None:
    if spelling and " since " not in spelling:
        try:
            example = dt.datetime(2000, 1, 1, tzinfo=dt.UTC).strftime(spelling)
            dt.datetime.strptime(example, spelling)
        except (ValueError, re.error):
            raise InputError(
                f'The `format` of column {name!r} is not valid; write it like "%d/%m/%Y" or '
                '"seconds since 1970-01-01".'
            ) from None
