"""Conceal the training rows' rare values, and say what that cost."""

from collections.abc import Sequence

import pandas as pd

from fairrelease.config import Config
from fairrelease.decaf.concealment.concealment import conceal
from fairrelease.decaf.concealment.donors import AllRareError
from fairrelease.decaf.concealment.numbers import find_private_numbers
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.inference.relation import Spellings
from fairrelease.decaf.schema.columns import is_number
from fairrelease.decaf.schema.combinations import find_equivalents
from fairrelease.decaf.schema.roles import require_favourable
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.decaf.schema.rules import Rule
from fairrelease.decaf.schema.scales import primitive, primitive_table
from fairrelease.errors import BlockedError

_MUCH = 0.2  # of a column's filled rows


def conceal_rare_values(
    config: Config, real: RealRows, relations: Sequence[Spellings] = ()
) -> tuple[RealRows, dict[str, int]]:
    """The training rows as the model may see them, and how many changed in each column."""
    try:
        roles, public = (config.target, config.protected), config.public_columns
        table = conceal(real, config.rare_below, config.rules, *roles, relations, public)
    except AllRareError as error:
        remedy = "set its `type` to id or drop" if len(error.names) == 1 else "merge with `map`"
        raise BlockedError(f"{error.cause}; under `columns`, {remedy}") from None
    for name in table.select_dtypes("category"):  # Parquet stores a label even where no row has it
        table[name] = table[name].cat.remove_unused_categories()
    try:
        require_favourable(primitive(table[config.target]), config.favourable)
    except InputError:
        raise BlockedError(
            f"fewer than {config.rare_below} people in the training rows have one of the "
            "favourable values; take it out of `favourable`, or lower `rare_below`"
        ) from None
    counts = {name: _n_changed(real.table[name], table[name]) for name in table}
    return real.with_table(table), {name: count for name, count in counts.items() if count}


def concealment_notes(
    config: Config,
    real: RealRows,
    train: RealRows,
    concealed: dict[str, int],
    relations: Sequence[Spellings] = (),
) -> list[str]:
    """`train` is `real` after concealment."""
    rules = [Rule(text) for text in [*config.rules, *(own[0] for own in relations)]]
    rows, least = primitive_table(train.table), config.rare_below
    notes = [
        f"Columns {' and '.join(map(repr, names))} determine each other, and do so in the release"
        for names in find_equivalents(
            train.with_table(rows), rules, [config.target, *config.protected]
        )
    ]
    private = find_private_numbers(real, config.protected, config.public_columns)
    for name, values in private.items():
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
        elif name in (*config.protected, config.target):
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
