"""Conceal the training rows' rare values, and say what that cost."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fairrelease.config import Config
from fairrelease.decaf.concealment.concealment import AllRareError
from fairrelease.decaf.data import ExactSource, Table
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.schema.columns import is_number
from fairrelease.decaf.schema.roles import require_favourable
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.decaf.schema.scales import primitive, primitive_table
from fairrelease.errors import BlockedError
from fairrelease.ingest.relations import table_spec

_MUCH = 0.2  # of a column's filled rows


class ConcealedRows(NamedTuple):
    """The training rows as a model may see them, and what that cost."""

    table: Table
    concealed: dict[str, int]  # how many rows changed, by column
    notes: list[str]
    source: ExactSource


def prepare_rows(
    config: Config, real: RealRows, oversampled: np.ndarray | None = None
) -> ConcealedRows:
    """Prepare the training rows, or raise `BlockedError` if concealment leaves too little."""
    rows = without_unused_labels(real.table)
    source = ExactSource(real.with_table(rows), table_spec(config, rows.columns), oversampled)
    try:
        prepared = source.prepare()
    except AllRareError as error:
        remedy = "set its `type` to id or drop" if len(error.names) == 1 else "merge with `map`"
        raise BlockedError(f"{error.cause}; under `columns`, {remedy}") from None
    table = prepared.rows.table
    try:
        require_favourable(primitive(table[config.target]), config.favourable)
    except InputError:
        raise BlockedError(
            f"fewer than {config.rare_below} people in the training rows have one of the "
            "favourable values; take it out of `favourable`, or lower `rare_below`"
        ) from None
    counts = {name: _n_changed(real.table[name], table[name]) for name in table}
    concealed = {name: count for name, count in counts.items() if count}
    return ConcealedRows(prepared, concealed, _notes(source, prepared, concealed), source)


def without_unused_labels(table: pd.DataFrame) -> pd.DataFrame:
    """Parquet stores a category's label even where no row has it."""
    labelled = table.select_dtypes("category").items()
    return table.assign(
        **{name: column.cat.remove_unused_categories() for name, column in labelled}
    )


def _notes(source: ExactSource, table: Table, concealed: dict[str, int]) -> list[str]:
    real, rows, least = source.real, primitive_table(table.rows.table), table.spec.rare_below
    notes = [
        f"Columns {' and '.join(map(repr, each.columns))} determine each other, and do so in the "
        "release"
        for each in table.schema.equivalences
    ]
    for name, values in source.private_numbers.items():
        is_shared = (real.support([name]) >= least) & primitive(real.table[name]).isin(values)
        if name in concealed and is_shared.mean() > _MUCH:
            notes.append(
                f"The precise numbers that recur in {name!r} may be a person's, a household's or a "
                "firm's, so they were replaced; if they are no secret, give it `public: true` "
                "under `columns`"
            )
    for name, n_changed in concealed.items():
        column = rows[name]
        if not column.count():
            notes.append(f"Too few people have a value of {name!r}, so the release has none")
        elif is_number(column):
            continue
        elif name in table.spec.roles:
            notes.append(
                f"Values of {name!r} that under {least} people have were concealed, so the "
                "release lacks those groups; lower `rare_below`, or merge them with `map`"
            )
        elif (share := n_changed / column.count()) > _MUCH:
            notes.append(
                f"In {share:.0%} of the rows, under {least} people share the value of {name!r}, "
                "so it gave way to a common one; merge values with `map`, or drop the column"
            )
    return notes


def _n_changed(real: pd.Series, concealed: pd.Series) -> int:
    before, after = (primitive(column) for column in (real, concealed))
    if not is_number(before):
        before, after = before.astype("str"), after.astype("str")
    return int((before.ne(after).fillna(True) & before.notna()).sum())
