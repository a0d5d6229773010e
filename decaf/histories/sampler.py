"""Make histories from a trained model, and draw their target again, fairly."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..fairness.request import Fairness
from ..schema.rows import RealRows
from ..seeds import derive_seed
from .linked import MAIN, Linked
from .model import HistoryModel
from .preparation import LABELS

_POOL_ROWS = 20_000


class HistorySampler:
    """One debiased view of a model of histories.

    Repair sees each row with the features of its history, and is fitted on generated people.

    Attributes:
        sampler: What draws the target, and says what that changes.
    """

    def __init__(
        self, model: HistoryModel, fairness: Fairness | None, real: RealRows, n_rows: int, most: int
    ) -> None:
        """`real` has the training rows with their features. At `most` so many are drawn at once."""
        self._model, self._fairness, labels = model, fairness, model.steps[LABELS]
        if fairness and fairness.method == "repair":
            pool = model.draw(min(_POOL_ROWS, most), derive_seed(labels.seed, "pool"))
            labels.trained.use_pool(model.outline.features.beside(pool))
        self.sampler = labels.calibrated_sampler(fairness, real, n_rows)

    def sample(self, n_rows: int, seed: int) -> Linked:
        """Draw primitive histories that have so many rows in the main table."""
        if not self._fairness:
            return self._model.draw(n_rows, seed)
        seed, target = derive_seed(seed, self.sampler.request), self._fairness.target
        made, outline = self._model.draw(n_rows, seed), self._model.outline
        drawn, schema = made.tables[MAIN], outline.schemas[MAIN]
        labels = self.sampler.targets(outline.features.beside(made), target, seed)
        rows = drawn.assign(**{target: labels.astype(drawn[target].dtype)})
        is_constant, people = target in outline.courses[MAIN].constant, made.owners[MAIN]
        if is_constant:  # a person gets the label of any one of their rows
            sizes, random = made.counts(MAIN), np.random.default_rng(seed)
            rows[target] = rows[target].array[(sizes.cumsum() - 1 - random.integers(sizes))[people]]
        schema.match_equivalents(rows, [target])
        is_barred = pd.Series(False, rows.index)
        for rule in (
            rule for rule in schema.rules if {*rule.columns} & {*self.sampler.changed_columns}
        ):
            is_barred |= rule.broken(rows, schema.scales)
        if is_constant:
            is_barred = is_barred.groupby(people).transform("any")
        for name in self.sampler.changed_columns:  # where a rule forbids the new label, it decides
            rows[name] = rows[name].mask(is_barred, drawn[name])
        return replace(made, tables=made.tables | {MAIN: rows})
