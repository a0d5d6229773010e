"""Hold a fifth of the rows out for the audit, the same ones night after night."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairrelease.core.config import ColumnType, Config
from fairrelease.core.errors import BlockedError
from fairrelease.core.sources.table import modelled
from fairrelease.decaf.encoding import as_text, is_number
from fairrelease.decaf.roles import is_favourable


def split_rows(
    config: Config, table: pd.DataFrame, types: dict[str, ColumnType]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training and the held-out rows, without identifiers and dropped columns."""
    held_out = is_held_out(table, config.entity_key)
    sides = table.loc[~held_out, modelled(types)], table.loc[held_out, modelled(types)]
    for side in sides:
        if not 0 < is_favourable(side[config.target], config.favourable).sum() < len(side):
            raise BlockedError(
                "the training or the held-out rows lack one of the two outcomes; supply more rows, "
                "or an `entity_key` that has more values"
            )
    return sides


def is_held_out(table: pd.DataFrame, entity_key: Sequence[str]) -> np.ndarray:
    """Decide by a hash of the entity key, or else of the row and its occurrence number.

    No seed is involved, so trying another seed does not draw another audit.
    """
    columns = sorted(entity_key or table.columns)
    hashes = _hash(pd.DataFrame({name: _canonical(table[name]) for name in columns}))
    if not entity_key:
        hashes = _hash(pd.DataFrame({"row": hashes, "nth": hashes.groupby(hashes).cumcount()}))
    return (hashes % 5 == 0).to_numpy()


def _canonical(column: pd.Series) -> pd.Series:
    """The same for 7 and 7.0, so that a new row cannot move old ones by changing a dtype."""
    return column.astype(float) if is_number(column) else as_text(column)


def _hash(table: pd.DataFrame) -> pd.Series:
    return pd.util.hash_pandas_object(table, index=False)
