"""Read another table with the source's columns: a tool's output, or held-out real rows."""

from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from fairrelease.config import Config, Source, validated
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.schema.columns import is_number
from fairrelease.ingest.parsing.text import MisfitError
from fairrelease.ingest.parsing.types import Reader, as_categories
from fairrelease.ingest.readers.raw import Wanted, open_raw
from fairrelease.ingest.table import SourceTable, modelled, raw_sample

Table: TypeAlias = pd.DataFrame | str | Path

_LAYOUT = {"names", "delimiter", "quotes", "skip_rows", "encoding", "decimal", "sheet"}
_MOST_UNKNOWN = 0.5  # of the rows; more, and a column's values must be spelt another way


def read_companion(config: Config, source: SourceTable, table: Table, role: str) -> pd.DataFrame:
    """Its columns, or a sample of their rows, typed and spelt as the source's are.

    A file may be saved plainly, or as the source is. `role` names it in messages.
    """
    plain = config.source.model_dump(include={"missing", "day_first"})
    if isinstance(table, pd.DataFrame):
        return _read(config, source, Source(uri="frame", **plain), table, role)
    plain["uri"], layout = str(table), config.source.model_dump(include=_LAYOUT)
    options = [validated(Source, own, Path.cwd(), role) for own in (plain, plain | layout)]
    try:
        return _read(config, source, options[0], None, role)
    except InputError as error:
        if options[0] != options[1]:
            with suppress(InputError):
                return _read(config, source, options[1], None, role)
        if "`source" not in str(error):
            raise
        cause = str(error).partition("; ")[0]  # its remedy would change how the source is read
        raise InputError(f"{cause}; save it as Parquet, or as a plain UTF-8 CSV.") from None


def _read(
    config: Config, source: SourceTable, saved: Source, frame: pd.DataFrame | None, role: str
) -> pd.DataFrame:
    roles, needed = [config.target, *config.protected], modelled(source.types)
    with open_raw(saved, Wanted(roles, list(source.types), config.kept_columns), frame) as table:
        spool, raw = table.spool, raw_sample(table.spool)
    if lacking := [name for name in needed if name not in raw]:
        raise InputError(
            f"{role} lacks the source's {'columns' if lacking[1:] else 'column'} "
            f"{', '.join(map(repr, lacking[:8]))}; add them to it, or set their `type` to drop."
        )
    declared = {
        name: config.column(name).model_copy(update={"type": source.types[name]}) for name in needed
    }
    as_source = Reader(raw, spool.schema, saved, declared)
    unformatted = {name: own.model_copy(update={"format": None}) for name, own in declared.items()}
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
        rows[name] = _spelt_like(as_categories(source.rows[name]), as_categories(rows[name]))
        _require_known(config, as_categories(source.rows[name]), rows[name], role)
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
