"""Read a config's source into one typed table, and check the config against it."""

import gzip
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fairrelease.core.catalog.manifest import sha256
from fairrelease.core.config import ColumnType, Config
from fairrelease.core.errors import InputError
from fairrelease.core.sources.delimited import read_delimited
from fairrelease.core.sources.fetch import fetch
from fairrelease.core.sources.types import UNKNOWN, parse_text, settle
from fairrelease.decaf.encoding import fit_columns, is_number
from fairrelease.decaf.errors import require_columns
from fairrelease.decaf.graph import build_graph, require_edges


@dataclass(frozen=True)
class SourceTable:
    rows: pd.DataFrame  # those that have a target
    types: dict[str, ColumnType]
    fingerprint: str
    rows_without_target: int


def modelled(types: Mapping[str, str]) -> list[str]:
    return [name for name, kind in types.items() if kind not in ("id", "drop")]


def read_source(config: Config) -> SourceTable:
    files = fetch(config.source.uri)
    digests = [sha256(data) for data in files.values()]
    fingerprint = digests[0] if len(files) == 1 else sha256("".join(digests).encode())
    if config.source.sha256 and config.source.sha256.lower() != fingerprint:
        raise InputError(
            f"The source's SHA-256 is {fingerprint}, not the one in `source.sha256`; update the "
            "config if the change is expected."
        )

    table, is_text = _read_files(files, config)
    for role, names in _roles(config).items():
        require_columns(names, table.columns, role)
    require_columns(config.entity_key, table.columns, "entity_key")
    require_columns(config.columns, table.columns, "columns")

    declared: dict[str, ColumnType] = dict.fromkeys(config.entity_key, "id")
    declared |= {name: column.type for name, column in config.columns.items() if column.type}
    types = {}
    for name, column in table.items():
        parsed = parse_text(column, declared.get(name), config.source) if is_text else column
        table[name], types[name] = settle(parsed, declared.get(name))
    rows = table.dropna(subset=config.target).reset_index(drop=True)
    _check(config, rows, types)
    return SourceTable(rows, types, fingerprint, len(table) - len(rows))


def _read_files(files: dict[str, bytes], config: Config) -> tuple[pd.DataFrame, bool]:
    """The files as one table, and whether its cells are still untyped text."""
    is_text = not all(data.startswith(b"PAR1") for data in files.values())
    roles = [config.target, *config.protected]
    parts: list[pd.DataFrame] = []
    for name, data in files.items():
        try:
            data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
            part = read_delimited(data, name, config.source, roles) if is_text else _parquet(data)
        except (pa.ArrowException, OSError, EOFError, zlib.error):
            raise InputError(f"{name} is damaged or cut short; export it again.") from None
        unmatched = config.named_columns - set(part.columns)
        spellings = {column.casefold(): column for column in sorted(unmatched)}
        part.columns = pd.Index([spellings.get(title.casefold(), title) for title in part])
        if is_text and not config.source.names and not set(roles) & set(part.columns):
            # The first line may be a real row, so nothing of it is quoted.
            raise InputError(
                f"No line of {name} names {roles[0]!r} or {roles[1]!r}; check their spelling, or "
                "set `source.names` if the file has no header."
            )
        if part.columns.has_duplicates:
            twice = part.columns[part.columns.duplicated()][0]
            raise InputError(f"{name} has two columns named {twice!r}; rename one of them.")
        if parts and set(part.columns) != set(parts[0].columns):
            raise InputError(f"{name} has other columns than the files before it; narrow the glob.")
        parts.append(part)
    for title in parts[0]:
        if len({is_number(part[title]) for part in parts if part[title].count()}) > 1:
            raise InputError(
                f"Column {title!r} holds numbers in only some of the files; give it one type."
            )
    return pd.concat(parts, ignore_index=True), is_text


def _parquet(data: bytes) -> pd.DataFrame:
    arrow = pq.ParquetFile(pa.BufferReader(data)).read()
    table = arrow.to_pandas()
    stored = [name for name in table.index.names if name is not None and name not in table]
    table = table.reset_index(stored).reset_index(drop=True).rename(columns=str)
    for name, column in zip(arrow.column_names, arrow.columns, strict=True):
        exact = pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)
        if (
            exact
            and column.null_count
            and name in table
            and isinstance(table[name].dtype, np.dtype)
        ):
            table[name] = pd.array(column.to_pylist())  # nullable, not float or object
    return table


def _roles(config: Config) -> dict[str, list[str]]:
    return {
        "protected": config.protected,
        "target": [config.target],
        "explanatory": config.explanatory,
    }


def _check(config: Config, rows: pd.DataFrame, types: dict[str, ColumnType]) -> None:
    """Find now whatever would otherwise stop the run after training has begun."""
    if rows.empty:
        raise InputError(f"No row has a value for {config.target!r}; check `source` and `target`.")
    names = modelled(types)
    for role, wanted in _roles(config).items():
        if unusable := [name for name in wanted if name not in names]:
            raise InputError(
                f"`{role}` names {unusable[0]!r}, whose type is {types[unusable[0]]}; set its "
                "`type` under `columns` to numeric or categorical."
            )
    for name in [config.target, *config.protected]:
        _require_one_spelling(rows[name])
    if config.target not in config.columns:
        _require_known_outcomes(rows[config.target])
    config.fairness("ftu").check(rows[names])
    graph = build_graph(config.graph.edges or [], names)
    if config.graph.edges is not None:
        require_edges(graph, [surrogate.edge for surrogate in config.cut.surrogates])
    config.graph.knowledge.allowed(names)
    fit_columns(rows[names])


def _require_known_outcomes(target: pd.Series) -> None:
    """As a class of its own, NA would silently count as the unfavourable outcome."""
    unknown = target.astype("str").str.lower().isin(UNKNOWN)
    if unknown.any():
        raise InputError(
            f"The target {target.name!r} has a mark such as NA or ? (first in data row "
            f"{unknown.idxmax() + 1}); list it under `source.missing`, or declare the column "
            "categorical if it is an outcome."
        )


def _require_one_spelling(column: pd.Series) -> None:
    if is_number(column):
        return
    values = column.dropna().astype("str").drop_duplicates()
    variants = values.str.strip().str.casefold().str.removesuffix(".").duplicated()
    if variants.any():
        raise InputError(
            f"Column {column.name!r} spells one value in two ways that differ only in case, spaces "
            f"or a final dot (first in data row {variants.idxmax() + 1}); make them the same."
        )
