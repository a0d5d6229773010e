"""Columns that say nearly the same as a number, such as its band or a total that it is most of."""

import pandas as pd

from .columns import as_text, is_number

_EXPLAINED = 0.8  # of the variance in ranks
_ROWS_OF_A_VALUE = 20  # on average; with fewer, any category would seem to explain a number


def companions(table: pd.DataFrame, name: str) -> list[str]:
    """Nobody's value of the number changes without them, so a direction is theirs too."""
    table = table[table[name].notna()]
    ranks = table[name].astype(float).rank()

    def explained(column: pd.Series) -> float:
        if column.nunique() < 2 or ranks.nunique() < 2:
            return 0
        if is_number(column):
            return (column.astype(float).rank().fillna(column.count() / 2).corr(ranks)) ** 2
        if column.nunique() * _ROWS_OF_A_VALUE > len(column):
            return 0
        return ranks.groupby(as_text(column)).transform("mean").var() / ranks.var()

    return [other for other in table.columns.drop(name) if explained(table[other]) >= _EXPLAINED]
