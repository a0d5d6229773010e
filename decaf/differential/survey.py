"""Every question that a model asks of the real rows, in order. docs/differential-privacy.md too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ..table.roles import is_favourable
from .budget import SHARES
from .calibration import calibrate
from .curator import Census, Curator
from .domain import Domain
from .exploration import explore
from .known import Known
from .levels import merge_cells
from .measurements import Measurements, Pair

_MOST_CELLS, _MOST_ROWS = 20_000_000, 1_000_000  # held at once
_CAPS = [1, 2, 3, 5, 10, 20]  # rows of a person
_FILLED = 0.7  # of the room that a cap gives, on average; noise grows with the room
_MOST_STRATA, _MOST_LEVELS = 4, 20
_BATCHES, _PAIRS_OF_A_COLUMN, _MOST_CANDIDATES = 4, 1.0, 2_000
_STEPS = 120
_CHECKS = 6


@dataclass(frozen=True)
class Plan:
    """What is public before any row is read."""

    blanks: Sequence[Domain]
    target: str | None = None
    favourable: Any = None
    protected: Sequence[str] = ()
    known: Mapping[str, Known] = field(default_factory=dict)
    rows_per_person: int | None = 1  # None to have it chosen

    def place(self, name: str) -> int:
        return [blank.name for blank in self.blanks].index(name)


def survey(census: Census, plan: Plan) -> Measurements:
    allowance = census.account.allowance
    people = max(round(census.count("size", allowance.share("size")).values[0]), 1)
    cap = plan.rows_per_person or _choose_cap(census)
    share = min(1, min(_MOST_ROWS, _MOST_CELLS / len(plan.blanks)) / people / cap)
    curator = census.admit(cap, share).seeing(partial(_plain, plan.blanks))
    domains = explore(curator, plan.blanks, plan.known, [plan.target or "", *plan.protected])
    curator = curator.seeing(lambda rows: [own.encode(rows[own.name]) for own in domains])

    found = _count_columns(curator, plan, Measurements(people, cap, share, domains, None, [0], []))
    found = replace(found, levels=_levels(curator, plan, found))
    questions = _Pairs(curator, found)
    found = replace(found, checks=questions.checks())
    found = replace(found, pairs=questions.with_groups([*map(plan.place, plan.protected)]))
    is_calibrated = bool(plan.target and plan.protected)
    found, mixture = questions.most_needed(found, allowance.share("calibration") * is_calibrated)
    if is_calibrated:
        found = calibrate(curator, found, mixture, [*map(plan.place, plan.protected)])
    return replace(found, reads=census.account.reads)


def _plain(blanks: Sequence[Domain], rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({blank.name: blank.plain(rows[blank.name]) for blank in blanks}, copy=False)


def _choose_cap(census: Census) -> int:
    """The highest that most people nearly fill."""
    step = "rows per person"
    counts = census.count(step, census.account.allowance.share(step), _CAPS[:-1]).array.clip(0)
    least_rows = np.array([1, *np.add(_CAPS[:-1], 1)])
    filled = np.minimum.outer(_CAPS, least_rows) @ counts / _CAPS / max(counts.sum(), 1)
    return max(cap for cap, own in zip(_CAPS, filled, strict=True) if own >= _FILLED or cap == 1)


def _count_columns(curator: Curator, plan: Plan, found: Measurements) -> Measurements:
    """The target alone, and every other column by the target's strata."""
    domains, budget = found.domains, curator.account.allowance.share("columns")
    weights = [own.size ** (2 / 3) for own in domains]  # which gives the least error in all
    rhos = [budget * weight / sum(weights) for weight in weights]
    counted = {}
    if plan.target is not None:
        at = plan.place(plan.target)
        own = domains[at]
        counted[at] = curator.count("columns", own.name, rhos[at], lambda rows: rows[at], own.size)
        alone = replace(found, domains=[own], columns=[counted[at]])
        rows, noise = alone.estimated(0).T, counted[at].scale
        most = int(np.clip(rows.sum() / noise / 250, 2, _MOST_STRATA))
        strata = merge_cells(own, rows, most, 5 * noise, _sides(own, plan))
        found = replace(found, target=at, strata=strata)
    for at, own in enumerate(domains):
        if at != found.target:
            question, size = partial(_by_stratum, found, at), found.n_strata * own.size
            counted[at] = curator.count("columns", own.name, rhos[at], question, size)
    return replace(found, columns=[counted[at] for at in range(len(domains))])


def _by_stratum(found: Measurements, column: int, cells: list[np.ndarray]) -> np.ndarray:
    return found.strata_of(cells) * found.domains[column].size + cells[column]


def _sides(domain: Domain, plan: Plan) -> list[Any] | None:
    """What keeps a column's cells apart: being favourable or not, or being different groups."""
    values = pd.Series(domain.middles if domain.is_number else domain.values)
    cuts = sorted(plan.known.get(domain.name, Known()).cuts)
    if values.empty:
        return None
    if domain.name == plan.target and plan.favourable is not None:
        return [*is_favourable(values, plan.favourable), False, False]
    if domain.name in plan.protected and (cuts or not domain.ranges):
        groups = np.searchsorted(cuts, values, side="right") if cuts else range(len(values))
        return [*groups, groups[-1], groups[-1]]
    return None


def _levels(curator: Curator, plan: Plan, found: Measurements) -> list[list[int]]:
    """As many as leave a pair's cells well clear of its noise."""
    rho = curator.account.left * SHARES["pairs"] / (SHARES["pairs"] + SHARES["groups"])
    noise = curator.scale(rho / len(found.domains))
    most = int(
        np.clip((found.admitted_rows / noise / found.n_strata / _ROOM) ** 0.5, 3, _MOST_LEVELS)
    )
    levels = []
    for at, domain in enumerate(found.domains):
        if at == found.target:  # the strata say it all
            levels.append([0] * domain.size)
            continue
        sides = _sides(domain, plan)
        own_most = 1 if sides and domain.is_number else most if domain.is_number else _WIDER * most
        fewest = _FEWEST * noise
        levels.append(merge_cells(domain, found.estimated(at).T, own_most, fewest, sides))
    return levels


_ROOM, _WIDER, _FEWEST = 5, 1.5, 8


class _Pairs:
    """Questions about two columns' levels."""

    def __init__(self, curator: Curator, found: Measurements) -> None:
        def levels(cells: list[np.ndarray]) -> list[np.ndarray]:
            own = [np.take(levels, at) for levels, at in zip(found.levels, cells, strict=True)]
            return [*own, found.strata_of(cells)]

        self._curator, self._found, self._sizes = curator.seeing(levels), found, found.sizes
        self._allowance, self._random = curator.account.allowance, np.random.default_rng(0)
        varied = [at for at, size in enumerate(self._sizes) if size > 1]
        self._all = list(combinations(varied, 2))

    def checks(self) -> list[Pair]:
        chosen = self._some(_CHECKS)
        return self._count(
            "checks", self._allowance.share("checks"), [(own, True) for own in chosen]
        )

    def with_groups(self, protected: list[int]) -> list[Pair]:
        """Repair must know how every column differs between the groups."""
        chosen = [(own, False) for own in self._all if {*own} & {*protected}]
        return self._count("groups", self._allowance.share("groups"), chosen)

    def most_needed(self, found: Measurements, kept_back: float) -> tuple[Measurements, Any]:
        """In batches, the pairs that the mixture so far has most wrong (McKenna et al., 2022)."""
        mixture, k = (
            found.mixture(),
            max(round(len(self._sizes) * _PAIRS_OF_A_COLUMN / _BATCHES), 1),
        )
        mixture.fit(found.tables, _STEPS)
        for left in range(_BATCHES if self._all else 0, 0, -1):
            choosing = self._allowance.share("choice of pairs") / _BATCHES
            rho = ((self._curator.account.left - kept_back) / left - choosing) * (1 - 1e-6)
            pairs = self._some(_MOST_CANDIDATES)
            tables = mixture.expected(pairs)
            options = [(own, False) for own in pairs] + [(own, True) for own in pairs]
            expected = tables + [own.sum(0) for own in tables]
            n_chosen = min(k, len(pairs))
            noise = self._curator.scale(rho / n_chosen)
            handicaps = [own.size * noise * _HANDICAP for own in expected]
            questions = [partial(self._cells, *option) for option in options]
            worst = self._curator.worst(
                "choice of pairs", choosing, n_chosen, questions, expected, handicaps
            )
            chosen = self._count(
                "pairs", rho, list({options[at][0]: options[at] for at in worst}.values())
            )
            found = replace(found, pairs=found.pairs + chosen)
            mixture.fit(found.tables, _STEPS)
        return found, mixture

    def _some(self, most: int) -> list[tuple[int, int]]:
        return [self._all[at] for at in sorted(self._random.permutation(len(self._all))[:most])]

    def _count(
        self, step: str, rho: float, chosen: list[tuple[tuple[int, int], bool]]
    ) -> list[Pair]:
        pairs = []
        for (a, b), is_pooled in chosen:
            about = " and ".join(str(self._found.domains[at].name) for at in (a, b))
            size = (1 if is_pooled else self._found.n_strata) * self._sizes[a] * self._sizes[b]
            question = partial(self._cells, (a, b), is_pooled)
            counts = self._curator.count(step, about, rho / len(chosen), question, size)
            pairs.append(Pair((a, b), counts))
        return pairs

    def _cells(
        self, pair: tuple[int, int], is_pooled: bool, levels: list[np.ndarray]
    ) -> np.ndarray:
        (a, b), strata = pair, 0 if is_pooled else levels[-1]
        return (strata * self._sizes[a] + levels[a]) * self._sizes[b] + levels[b]


_HANDICAP = 0.5
