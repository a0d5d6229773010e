"""The columns of a private release and their types, from the config and the source's own schema."""

import datetime as dt
import re
from collections import Counter
from typing import cast

import pyarrow as pa

from fairrelease.core.config import ColumnType, Config, Declaration
from fairrelease.core.errors import InputError, Problems
from fairrelease.core.parsing.decimals import MAX_DIGITS
from fairrelease.core.parsing.declared import CellReader, within_limits
from fairrelease.core.parsing.text import yaml_scalar
from fairrelease.core.parsing.types import Reading
from fairrelease.core.readers.cells import ANY_DECIMAL, declared_type, has_semicolons
from fairrelease.core.readers.header import distinct_names
from fairrelease.core.sources import requirements
from fairrelease.core.sources.arrow_schema import stored_as
from fairrelease.core.tables import to_frame
from fairrelease.decaf.table.columns import MAX_COLUMNS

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
# How a column of each type may be stored. The first is for one that comes in another way.
_WAYS = {
    "numeric": ["float", "integer", "decimal"],
    "categorical": ["text"],
    "year_only": ["date", "datetime"],
    "id": ["text", "integer", "float", "decimal"],
    "drop": ["text", *_ARROW_TYPES],
}


class Schema:
    """Settled by the fields of a source's first file, before any of its cells is looked at."""

    def __init__(self, config: Config, fields: pa.Schema, origin: str) -> None:
        self._config, self._readers = config, dict[str, CellReader]()
        self.readings: dict[str, Reading] = {}
        names, problems = self._names(fields), Problems()
        with problems.raised_together():
            requirements.note_unknown_columns(config, names, problems)
            kept = {name: fields[at] for name, at in self._places(fields).items()}
            if len(kept) > MAX_COLUMNS:
                raise InputError(
                    f"{origin} has {len(kept):,} columns, over the limit of {MAX_COLUMNS:,}; list "
                    "those to release under `keep`."
                )
            self._require_one_of_each_role({*names} - {*fields.names}, origin)
            if lacking := [name for name, field in kept.items() if not self._settle(name, field)]:
                raise _undeclared(config, lacking)
            self._require_decimal_mark(kept, origin)
        empty = pa.schema((name, reader.kind) for name, reader in self._readers.items())
        types = {name: reading.type for name, reading in self.readings.items()}
        requirements.require_sound_types(config, types, to_frame(empty.empty_table()), names)

    def read(self, batch: pa.Table, origin: str, misfits: Counter[str]) -> pa.Table:
        """The batch in the declared types. Cells that do not fit are counted, and left empty."""
        places, columns = self._places(batch.schema), {}
        if places.keys() != self._readers.keys():
            raise InputError(
                f"{origin} has other columns than the files before it; narrow the glob, or list "
                "the columns that all have under `keep`."
            )
        for name, reader in self._readers.items():
            self._require_same_type(name, batch.field(places[name]), origin)
            read = [reader.read(chunk) for chunk in batch[places[name]].chunks]
            columns[name] = pa.chunked_array([values for values, _ in read], reader.kind)
            misfits[name] += sum(n for _, n in read) * (self.readings[name].type != "drop")
        return pa.table(columns)

    def _names(self, fields: pa.Schema) -> list[str]:
        """As an ordinary release has them, but a column without a title only if it is named."""
        named = {*self._config.named_columns, *self._config.types}
        spellings = {name.casefold(): name for name in sorted(named - set(fields.names))}
        titles = (title or f"column_{at + 1}" for at, title in enumerate(fields.names))
        spelt = (
            title if title in named else spellings.get(title.casefold(), title) for title in titles
        )
        pairs = zip(spelt, fields.names, strict=True)
        return list(
            distinct_names([name if title or name in named else "" for name, title in pairs])
        )

    def _places(self, fields: pa.Schema) -> dict[str, int]:
        kept, names = self._config.kept_columns, enumerate(self._names(fields))
        return {name: at for at, name in names if name and (kept is None or name in kept)}

    def _settle(self, name: str, field: pa.Field) -> bool:
        """Choose how a column is read, unless nothing declares its type."""
        config, column = self._config, self._config.column(name)
        given = column.model_dump(include={"format", "timezone", "latest_year"}, exclude_none=True)
        declared = config.types.get(name, Declaration()).model_copy(update=given)
        native = None if column.map else _native_type(field)
        kind = column.type or ("id" if name in config.entity_key else None)
        way = declared.type or ("date" if declared.format and not kind else None)
        if not (way := way or (native and _way_of(native))) and not kind:
            return False
        kind = kind or _type_of(str(way))
        ways = _WAYS.get(kind, [kind])
        way = way if way in ways else ways[0]
        held = native if native and _way_of(native) == way != "text" else _ARROW_TYPES[way]
        if way == "datetime":
            has_offsets = "%z" in (declared.format or "")
            zone = declared.timezone or held.tz or ("UTC" if has_offsets else None)
            held = pa.timestamp(held.unit, zone)
        _require_format(name, declared.format)
        published = held
        if kind == "categorical" and native and _way_of(native):
            is_coded = pa.types.is_dictionary(field.type) and _way_of(native) == "text"
            published = pa.dictionary(pa.int32(), pa.string()) if is_coded else native
        self._readers[name] = CellReader(
            held, declared, column.map, config.source, kind == "numeric"
        )
        self.readings[name] = Reading(kind, lambda cells: cells, published, is_declared=True)
        return True

    def _require_same_type(self, name: str, field: pa.Field, origin: str) -> None:
        """Or a later file's fractions would be rounded, though nobody declared whole numbers."""
        native, before = _native_type(field), self._readers[name].kind
        is_told = name in self._config.types or self._config.column(name).type not in (
            None,
            "numeric",
        )
        is_fixed = is_told or self._config.column(name).map or field.type == pa.null()
        if native and not is_fixed and pa.types.is_integer(before) and _way_of(native) != "integer":
            raise InputError(
                f"Column {name!r} is {native} in {origin}, and {before} before that; under "
                f"`types`, add a line such as `{yaml_scalar(name)}: float`."
            )

    def _require_one_of_each_role(self, renamed: set[str], origin: str) -> None:
        config = self._config
        for role in [config.target, *config.protected]:
            twin, kept = f"{role}.1", config.kept_columns
            if twin in renamed and twin not in config.named_columns and kept is None:
                raise InputError(
                    f"{origin} has two columns named {role!r}; list the columns to release under "
                    f"`keep`, or add `{yaml_scalar(twin)}: {{type: drop}}` under `columns` for the "
                    "later one."
                )

    def _require_decimal_mark(self, fields: dict[str, pa.Field], origin: str) -> None:
        """Only the rows could show whether a file with semicolons has decimal commas."""
        numbers = (fields[name] for name, reader in self._readers.items() if reader.is_amount)
        if any(map(has_semicolons, numbers)) and not self._config.source.decimal:
            raise InputError(
                f"With `privacy`, the decimal mark of {origin} must be declared; set "
                '`source.decimal` to "." or ",".'
            )


def _native_type(field: pa.Field) -> pa.DataType | None:
    """The source's own, as far as a release can have it."""
    if (kind := declared_type(field)) is None:
        return None
    if pa.types.is_dictionary(kind):  # whose width and values are the rows'
        kind = kind.value_type
    if pa.types.is_decimal(kind) and kind.precision > MAX_DIGITS:
        return pa.decimal128(MAX_DIGITS, min(kind.scale, ANY_DECIMAL.scale))
    if kind in (pa.null(), pa.string_view()):
        return pa.string()
    return within_limits(pa.nulls(0, kind)).type


def _way_of(kind: pa.DataType) -> str | None:
    """None for such types as lists and bytes."""
    way = stored_as(kind)
    return None if way == "text" and kind not in (pa.string(), pa.large_string()) else way


def _type_of(way: str) -> ColumnType:
    usual = (kind for kind in ("numeric", "categorical") if way in _WAYS[kind])
    return cast(ColumnType, next(usual, way))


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


def _undeclared(config: Config, names: list[str]) -> InputError:
    lines = "".join(f"\n  {yaml_scalar(name)}: TYPE" for name in names)
    query = " --query QUERY" if config.source.query else ""
    return InputError(
        "With `privacy`, no type is guessed from the rows, and the source declares none for "
        f"{len(names)} of its columns. Nothing was spent. Copy `types` from the draft that "
        f"`fairrelease init SOURCE{query} --out draft.yaml` writes, or add these lines, where "
        f"each TYPE is one of {', '.join(_ARROW_TYPES)}:\ntypes:{lines}"
    )
