"""Count the real rows by two columns at a time: for the groups, where most needed, and to check."""

from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from .curator import Curator
from .measurements import Measurements, Pair
from .mixture import Mixture

_CHECKS = 6
_BATCHES, _MOST_CANDIDATES = 4, 2_000
_STEPS = 50  # that fit the mixture to each batch
_HANDICAP = 0.5  # for each cell, in standard deviations of the noise that counting would bring


class _Option(NamedTuple):
    columns: tuple[int, int]
    is_pooled: bool  # over the strata


class Pairs:
    def __init__(self, curator: Curator, found: Measurements) -> None:
        def levels(cells: list[np.ndarray]) -> list[np.ndarray]:
            own = [np.take(levels, at) for levels, at in zip(found.levels, cells, strict=True)]
            return [*own, found.strata_of(cells)]

        self._curator, self._found, self._sizes = curator.seeing(levels), found, found.sizes
        self._allowance, self._random = curator.account.allowance, np.random.default_rng(0)
        self._all = list(combinations([at for at, n in enumerate(self._sizes) if n > 1], 2))

    def for_checks(self) -> list[Pair]:
        chosen = [_Option(own, is_pooled=True) for own in self._some(_CHECKS)]
        return self._count("checks", self._allowance.share("checks"), chosen)

    def with_groups(self, protected: list[int]) -> list[Pair]:
        """Repair must know how every column differs between the groups."""
        chosen = [_Option(own, is_pooled=False) for own in self._all if {*own} & {*protected}]
        return self._count("groups", self._allowance.share("groups"), chosen)

    def add_most_needed(
        self, found: Measurements, mixture: Mixture, kept_back: float
    ) -> Measurements:
        """In batches, those that the mixture so far has most wrong (as AIM: McKenna et al., 2022).

        They are about as many as the columns, and take all the budget that is not `kept_back`.
        """
        choosing = self._allowance.share("choice of pairs") / _BATCHES
        size = min(max(round(len(self._sizes) / _BATCHES), 1), len(self._all))
        mixture.fit(found.tables, _STEPS)
        for batches_left in range(_BATCHES if size else 0, 0, -1):
            rho = ((self._curator.account.left - kept_back) / batches_left - choosing) * (1 - 1e-6)
            chosen = self._choose(mixture, size, choosing, self._curator.scale(rho / size))
            found = replace(found, pairs=found.pairs + self._count("pairs", rho, chosen))
            mixture.fit(found.tables, _STEPS)
        return found

    def _choose(self, mixture: Mixture, size: int, rho: float, noise: float) -> list[_Option]:
        pairs = self._some(_MOST_CANDIDATES)
        tables = mixture.expected(pairs)
        options = [_Option(own, is_pooled) for is_pooled in (False, True) for own in pairs]
        expected = tables + [own.sum(0) for own in tables]
        handicaps = [own.size * noise * _HANDICAP for own in expected]
        questions = [partial(self._cells, option) for option in options]
        worst = self._curator.worst("choice of pairs", rho, size, questions, expected, handicaps)
        return list({options[at].columns: options[at] for at in worst}.values())

    def _some(self, most: int) -> list[tuple[int, int]]:
        return [self._all[at] for at in sorted(self._random.permutation(len(self._all))[:most])]

    def _count(self, step: str, rho: float, chosen: list[_Option]) -> list[Pair]:
        pairs = []
        for option in chosen:
            (a, b), n_strata = option.columns, 1 if option.is_pooled else self._found.n_strata
            about = f"{self._found.domains[a].name} and {self._found.domains[b].name}"
            question, size = (
                partial(self._cells, option),
                n_strata * self._sizes[a] * self._sizes[b],
            )
            counts = self._curator.count(step, about, rho / len(chosen), question, size)
            pairs.append(Pair(option.columns, counts))
        return pairs

    def _cells(self, option: _Option, levels: list[np.ndarray]) -> np.ndarray:
        (a, b), strata = option.columns, 0 if option.is_pooled else levels[-1]
        return (strata * self._sizes[a] + levels[a]) * self._sizes[b] + levels[b]
