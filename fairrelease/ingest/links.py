"""Join rows by a config's keys into histories: real rows, or those of a release's files."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from fairrelease.config import ChildTable, Config
from fairrelease.decaf.histories.linked import MAIN, Linked
from fairrelease.decaf.histories.order import times
from fairrelease.decaf.schema.columns import as_text
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.decaf.schema.scales import primitive

Parts = Callable[[str], Iterable[pd.DataFrame]]
"""Gives a child table's rows, a part at a time."""


def key_hashes(table: pd.DataFrame, names: Iterable[str]) -> np.ndarray:
    """A hash of each row's key. It is of the text, since 7 in one file may be "7" in another."""
    hashes = np.zeros(len(table), np.uint64)
    for name in names:
        codes, values = pd.factorize(primitive(table[name]), use_na_sentinel=False)
        texts = as_text(pd.Series(values)).str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
        hashes = hashes * np.uint64(1_000_003) ^ pd.util.hash_array(texts.to_numpy(object))[codes]
    return hashes


def in_order(config: Config, rows: pd.DataFrame) -> np.ndarray:
    """The positions of the main table's rows, person after person, and each one's in time."""
    return _sorted(RealRows.of(rows, rows[config.entity_key]).people, rows, config.order_by)


def link(config: Config, rows: pd.DataFrame, parts: Parts) -> Linked:
    """Give main rows, which are `in_order`, their rows in the other tables. The rest are left."""
    rows = rows.reset_index(drop=True)
    tables, owners = {MAIN: rows}, {MAIN: RealRows.of(rows, rows[config.entity_key]).people}
    for name, table in config.tables.items():
        tables[name], owners[name] = children_of(tables[table.parent], table, parts(name))
    return Linked(tables, owners, parents_of(config.tables))


def children_of(
    parent: pd.DataFrame, table: ChildTable, parts: Iterable[pd.DataFrame]
) -> tuple[pd.DataFrame, np.ndarray]:
    """Those of a table's rows that belong to these, in order, and the position of each one's."""
    places = pd.Series(np.arange(len(parent)), key_hashes(parent, table.key.values()))
    places, found, owned = places[~places.index.duplicated()], [], []
    for part in parts:
        at = places.index.get_indexer(key_hashes(part, table.key))
        found.append(part[at >= 0])
        owned.append(places.to_numpy()[at[at >= 0]])
    rows, owners = pd.concat(found, ignore_index=True), np.concatenate(owned)
    order = _sorted(owners, rows, table.order_by)
    return rows.take(order).reset_index(drop=True), owners[order]


def parents_of(tables: Mapping[str, ChildTable]) -> dict[str, str]:
    """By child table, its parent."""
    return {name: table.parent for name, table in tables.items()}


def _sorted(owners: np.ndarray, rows: pd.DataFrame, order_by: Sequence[str]) -> np.ndarray:
    """A release may lack a column of the order. Its rows are then in order as they come."""
    return np.lexsort([times(rows[[name for name in order_by if name in rows]]), owners])
