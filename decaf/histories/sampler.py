"""Make histories from a trained model, and draw their target again, fairly."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pandas as pd

from ..fairness.request import Fairness
from ..schema.rows import RealRows
from ..seeds import derive_seed, spelled_out
from .linked import MAIN, Linked
from .model import HistoryModel
from .steps import LABELS

_POOL_ROWS, _SPARE_ROWS = 40_000, 200


class HistorySampler:
    """One debiased view of a model of histories.

    Repair sees each row with the features of its history. It is fitted on the first part's very
    people, since a team without the histories would learn how two samples' groups differ by luck.

    Attributes:
        sampler: What draws the target, and says what that changes.
    """

    def __init__(
        self,
        model: HistoryModel,
        fairness: Fairness | None,
        real: RealRows,
        sizes: Sequence[int],
        seed: int,
    ) -> None:
        """`real` has the training rows with their features, and `sizes` each part's main rows."""
        self._model, self._fairness = model, fairness
        # Were two requests to share their rows, a join would give the biased label back.
        self._seed, labels = derive_seed(seed, spelled_out(fairness)), model.steps[LABELS]
        self._sizes, self._drawn = sizes, lru_cache(1)(self._draw)
        if fairness and fairness.method == "repair":
            pool = model.outline.endings.cut(self._drawn(sizes[0], 0, 0), self._seed)
            labels.trained.use_pool(model.outline.features.beside(pool)[:_POOL_ROWS])
        self.sampler = labels.calibrated_sampler(fairness, real, sum(sizes))

    def part(self, number: int) -> Linked:
        """Draw the primitive histories of one part. Where labels end some early, it takes more."""
        wanted, found, n_drawn, n_found = self._sizes[number], list[Linked](), 0, 0
        while n_found < wanted:
            size = (wanted - n_found) * (n_drawn + 1) // (n_found + 1) + _SPARE_ROWS * bool(found)
            made, seed = (
                self._drawn(size, number, n_drawn),
                derive_seed(self._seed, number, n_drawn),
            )
            found.append(self._model.outline.endings.cut(self._labelled(made, seed), seed))
            n_drawn, n_found = n_drawn + size, n_found + len(found[-1].tables[MAIN])
        return Linked.joined(found).head(wanted)

    def _draw(self, n_rows: int, *purpose: int) -> Linked:
        return self._model.draw(n_rows, derive_seed(self._seed, "people", *purpose))

    def _labelled(self, made: Linked, seed: int) -> Linked:
        if not self._fairness:
            return made
        outline, target = self._model.outline, self._fairness.target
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
