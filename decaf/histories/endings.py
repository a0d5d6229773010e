"""Outcomes that end a person's history, as leaving a firm or defaulting does.

Where a history stops would then be the old, biased label. So each person is generated for as long
as they could have been seen, and is cut off after the label that the dataset really gives them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ..schema.cells import LEAST_EXPECTED
from ..schema.columns import as_text, rank_cells
from ..schema.encoders import FEW_NUMBERS
from .linked import MAIN, Linked
from .order import times

_LEAST_CHANCE, _SURE = 0.75, 0.97  # of ending a history, for an outcome to count; and to always
_ERRORS = 4


@dataclass(frozen=True)
class Endings:
    """By the text of a value of the `target`, the chance that it ends a history."""

    target: str
    chances: dict[str, float]

    @classmethod
    def fit(cls, real: Linked, target: str) -> Self:
        """Compare each outcome with the one that histories most often go on after."""
        goes_on = pd.Series(np.append(real.places(MAIN)[1:] > 0, False))
        rates = goes_on.groupby(as_text(real.tables[MAIN][target])).agg(["mean", "size"])
        is_constant = real.tables[MAIN][target].groupby(real.owners[MAIN]).nunique().max() < 2
        rates = rates[(rates["size"] >= LEAST_EXPECTED) & (len(rates) <= FEW_NUMBERS)]
        if is_constant or rates.empty:
            return cls(target, {})
        usual = rates["mean"].max()
        lacking, error = usual - rates["mean"], np.sqrt(usual * (1 - usual) / rates["size"])
        chances = (lacking / usual)[(lacking > _LEAST_CHANCE * usual) & (lacking > _ERRORS * error)]
        return cls(target, chances.mask(chances > _SURE, 1).to_dict())

    def lengths(self, real: Linked, order_by: Sequence[str]) -> np.ndarray:
        """How many rows each person would have had, if no outcome had ended their history.

        One who was cut off gets the length of someone who began with them, and was seen for longer
        (Efron, 1967).
        """
        counts, random = real.counts(MAIN), np.random.default_rng(0)
        lasts, outcomes = counts.cumsum() - 1, as_text(real.tables[MAIN][self.target])
        ends = outcomes.iloc[lasts].value_counts() / outcomes.value_counts()
        by_outcome = outcomes.iloc[lasts].map(pd.Series(self.chances, dtype=float) / ends)
        is_cut = random.random(len(counts)) < by_outcome.fillna(0).to_numpy()
        starts = pd.Series(times(real.tables[MAIN][list(order_by)])[lasts - counts + 1])
        cohorts = starts.to_numpy() if starts.nunique() <= FEW_NUMBERS else rank_cells(starts)
        lengths = counts.copy()
        for count, cohort in sorted(
            {*zip(counts[is_cut], cohorts[is_cut], strict=True)}, reverse=True
        ):
            are_cut = is_cut & (counts == count) & (cohorts == cohort)
            if len(longer := lengths[(cohorts == cohort) & (counts >= count) & ~are_cut]):
                lengths[are_cut] = random.choice(longer, are_cut.sum())
        return lengths

    def cut(self, made: Linked, seed: int) -> Linked:
        """Leave out the rows that follow an outcome which ends their person's history."""
        if not self.chances:
            return made
        chances = as_text(made.tables[MAIN][self.target]).map(self.chances).fillna(0)
        ends = chances > np.random.default_rng(seed).random(len(chances))
        return made.keep(MAIN, (ends.groupby(made.owners[MAIN]).cumsum() == ends).to_numpy())
