"""Whose rows a source's are, where its config does not say so or says too little."""

from collections.abc import Mapping, Sequence

import pandas as pd
import pyarrow as pa
from pandas.api.types import is_string_dtype

from fairrelease.core.config import Config
from fairrelease.core.errors import InputError
from fairrelease.core.parsing.identifiers import is_named_as_id
from fairrelease.core.parsing.text import entity_key_line
from fairrelease.core.tables import cell_sizes, to_series
from fairrelease.decaf.privacy.personal import BIRTH_DATES, personal_kind
from fairrelease.decaf.privacy.repeats import Repeats, find_repeats
from fairrelease.decaf.table.columns import is_number
from fairrelease.decaf.table.roles import partitions
from fairrelease.decaf.table.rows import RealRows
from fairrelease.decaf.table.scales import primitive_table

_MOST_NAMED = 5
_TELLING_ROWS, _LONGEST_LABEL = 500, 200


def find_entity_key(
    config: Config, rows: pd.DataFrame, types: Mapping[str, str], missing: Mapping[str, int]
) -> tuple[list[str], list[str]]:
    """The key to count people by, and notes. Raises if rows repeat per person and none is given.

    A declared type overrules the evidence of its column. Declared as id or drop, the column is
    not published, so it can serve as the key at no cost.
    """
    declared = {name: column.type for name, column in config.columns.items() if column.type}
    key, notes = config.entity_key, []
    found = _repeats(config, rows, types, key)
    unused = {n for n, kind in declared.items() if kind in ("id", "drop") and not missing[n]}
    spare = (repeats for repeats in found if unused.issuperset(repeats.names))
    if not key and (adopted := next(spare, None)):
        key = adopted.names
        notes.append(f"Rows repeat per person ({adopted}), so {entity_key_line(key)} is assumed")
        found = _repeats(config, rows, types, key)

    if unexplained := [repeats for repeats in found if not declared.keys() >= set(repeats.names)]:
        raise _no_key(config, unexplained, types, missing)
    return key, notes + [
        f"Rows may repeat per person ({repeats}), but the declared `type` says otherwise. If they "
        "do, the release gives those people away: set `entity_key`"
        for repeats in found
    ]


def repeats_in(
    rows: pd.DataFrame,
    identifiers: Sequence[str],
    groups: Mapping[str, pd.Series],
    key: Sequence[str],
    rare_below: int,
) -> list[Repeats]:
    """Identifiers come first. They are labels, even where they are written as numbers."""
    labels = {name: rows[name].astype("str") for name in identifiers}
    table = pd.DataFrame({**rows, **labels}, copy=False)
    found = find_repeats(RealRows.of(table, table[list(key)]), groups, rare_below)
    return sorted(found, key=lambda repeats: repeats.names[0] not in identifiers)


def _repeats(
    config: Config, rows: pd.DataFrame, types: Mapping[str, str], key: Sequence[str]
) -> list[Repeats]:
    roles = primitive_table(rows[config.protected])
    groups = partitions(roles, config.protected, config.cuts)
    known = {name: groups[name].mask(roles[name].isna().to_numpy()) for name in config.protected}
    unused = [name for name in types if types[name] in ("id", "drop")]
    identifiers = [name for name in unused if name in key or _is_label(rows[name], types[name])]
    shown = rows.drop(columns=[name for name in unused if name not in identifiers])
    return repeats_in(shown, identifiers, known, key, config.rare_below)


def may_say_whose(batch: pa.Table, name: str) -> bool:
    """Such a column tells people apart even if `keep` leaves it out of the release."""
    cells = batch[name][:_TELLING_ROWS]
    if pa.types.is_nested(cells.type) or cell_sizes(cells).max(initial=0) > _LONGEST_LABEL:
        return False
    return _is_label(to_series(cells).rename(name), "drop")


def _is_label(column: pd.Series, kind: str) -> bool:
    """A column may be dropped for any reason, and may be of any type."""
    if not (is_number(column) or is_string_dtype(column.dtype) or column.dtype == "category"):
        return False
    return (
        kind == "id" or is_named_as_id(column) or personal_kind(column) not in (None, BIRTH_DATES)
    )


def _no_key(
    config: Config, found: list[Repeats], types: Mapping[str, str], missing: Mapping[str, int]
) -> InputError:
    best = min(found, key=lambda repeats: any(missing[name] for name in repeats.names))
    others = [repr(repeats.names[0]) for repeats in found if repeats is not best][:_MOST_NAMED]
    also = f" So do those of {', '.join(others)}." if others else ""
    line = entity_key_line(best.names)
    remedy = f"{'Replace `entity_key` by' if config.entity_key else 'Add'} the line {line}"
    if any(missing[name] for name in best.names):
        remedy = "Give the source a column that says whose row it is, and name it as `entity_key`"
    elif any(types[name] not in ("id", "drop") for name in best.names):
        remedy += (
            " and declare the `type` of what it names, which would otherwise get made-up values. "
            "Better still, give the source a column that says whose row it is, and name that"
        )
    return InputError(
        f"Rows seem to repeat per person: {best}.{also} Unless it can tell people apart, a release "
        f"would give their values away. {remedy}. If these are not people, declare the `type` of "
        "each such column under `columns`."
    )
