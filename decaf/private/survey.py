"""Every question that a model asks of the real rows, in order."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import xlogy

from ..schema.roles import is_favourable
from .curator import Census, Curator
from .domain import Domain, Known, Plan
from .exploration import explore
from .measurements import Measurements, Mixture, PairCounts
from .stand_ins import calibrate

_MOST_CELLS, _MOST_ROWS = 20_000_000, 1_000_000  # held at once
_CAPS = [1, 2, 3, 4, 6, 8, 12, 16, 24, 36, 52, 100, 200, 400, 1_000]  # rows of a person
_MOST_LEFT_OUT = 0.1  # of the rows; noise grows with the cap, so it is no higher than this needs
_MOST_STRATA, _MOST_LEVELS = 4, 20
_ALL_LEVELS = 600  # of all columns, since the time to fit grows with their square
# In standard deviations of their noise.
_ROWS_OF_A_CELL, _ROWS_OF_A_LEVEL, _ROWS_OF_A_STRATUM, _ROWS_OF_A_PAIR = 5, 8, 250, 500

_CHECKS, _LINKS = 6, 3
_BATCHES, _MOST_PAIRS, _MOST_CANDIDATES = 6, 400, 2_000
_PAIRS_OF_A_COLUMN = 4  # at least, however noisy they are
_STEPS = 30  # that fit the mixture to each batch
_HANDICAP = 0.5  # for each cell, in standard deviations of the noise that counting would bring

_OUTCOME_WEIGHT = 10  # what merging loses about the target counts this much more than all else


def survey(census: Census, plan: Plan) -> Measurements:
    """Spend an allowance on a table: its size, each column's cells and counts, and some pairs."""
    allowance = census.account.allowance
    people = max(round(census.count("size", allowance.share("size")).values[0]), 1)
    cap, left_out = _cap(census, plan)
    share = min(1, min(_MOST_ROWS, _MOST_CELLS / len(plan.blanks)) / people / cap)
    curator = census.admit(cap, share).seeing(partial(_plain, plan.blanks))
    domains = explore(curator, plan.blanks, plan.known, [plan.target or "", *plan.protected])
    curator = curator.seeing(lambda rows: [domain.encode(rows[domain.name]) for domain in domains])

    measured = Measurements(people, cap, left_out, share, domains, None, [0], [])
    measured = _count_columns(curator, plan, measured)
    measured = replace(measured, levels=_levels(curator, plan, measured))
    pairs, protected = Pairs(curator, measured), [*map(plan.place, plan.protected)]
    measured = replace(measured, checks=pairs.for_checks(), pairs=pairs.with_groups(protected))
    is_calibrated = plan.target is not None and bool(protected)
    mixture, kept_back = measured.mixture(), allowance.share("calibration") * is_calibrated
    measured = pairs.add_most_needed(measured, mixture, kept_back)
    if is_calibrated:
        measured = calibrate(curator, measured, mixture, protected)
    return replace(measured, reads=census.account.reads)


def _plain(blanks: Sequence[Domain], rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({blank.name: blank.plain(rows[blank.name]) for blank in blanks}, copy=False)


def _cap(census: Census, plan: Plan) -> tuple[int, float]:
    """The most rows of a person to admit, and about what share of the rows that leaves out."""
    if not plan.is_keyed:
        return 1, 0.0
    step = "rows per person"
    counts = census.count(step, census.account.allowance.share(step), _CAPS[:-1])
    people = np.where(counts.array > 3.5 * counts.scale, counts.array, 0)

    def left_out(cap: int) -> float:
        return float(np.subtract(_CAPS, cap).clip(0) @ people / max(_CAPS @ people, 1))

    cap = plan.rows_per_person or next(most for most in _CAPS if left_out(most) <= _MOST_LEFT_OUT)
    return cap, round(left_out(cap), 2)


def _count_columns(curator: Curator, plan: Plan, measured: Measurements) -> Measurements:
    """The target alone, and every other column by the target's strata."""
    domains, budget = measured.domains, curator.account.allowance.share("columns")
    weights = [each.size ** (2 / 3) for each in domains]  # which gives the least error in all
    rhos = [budget * weight / sum(weights) for weight in weights]
    counted = {}
    if plan.target is not None:
        at = plan.place(plan.target)
        domain = domains[at]
        counted[at] = curator.count(
            "columns", domain.name, rhos[at], lambda rows: rows[at], domain.size
        )
        alone = replace(measured, domains=[domain], columns=[counted[at]])
        rows, noise = alone.estimated(0).T, counted[at].scale
        most = int(np.clip(rows.sum() / noise / _ROWS_OF_A_STRATUM, 2, _MOST_STRATA))
        strata = merge_cells(domain, rows, most, 5 * noise, _sides(domain, plan))
        measured = replace(measured, target=at, strata=strata)
    for at, domain in enumerate(domains):
        if at != measured.target:
            question, size = partial(_by_stratum, measured, at), measured.n_strata * domain.size
            counted[at] = curator.count("columns", domain.name, rhos[at], question, size)
    return replace(measured, columns=[counted[at] for at in range(len(domains))])


def _by_stratum(measured: Measurements, column: int, cells: list[np.ndarray]) -> np.ndarray:
    return measured.strata_of(cells) * measured.domains[column].size + cells[column]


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


def _levels(curator: Curator, plan: Plan, measured: Measurements) -> list[list[int]]:
    """Merge each column's cells into as many levels as stay well clear of a pair's noise."""
    noise = curator.scale(curator.account.allowance.share("pairs") * 2 / len(measured.domains))
    room = measured.admitted_rows / measured.n_strata / (_ROWS_OF_A_CELL * noise)
    most, levels = np.clip(_ALL_LEVELS / len(measured.domains), 3, _MOST_LEVELS), []
    for at, domain in enumerate(measured.domains):
        if at == measured.target:  # the strata say it all
            levels.append([0] * domain.size)
            continue
        sides = _sides(domain, plan)
        own_most = 1.5 * most  # of values, which may have nothing in common
        if domain.is_number and sides:
            own_most = 1
        elif domain.ranges:  # neighbouring ranges are alike, and so lose little by merging
            own_most = np.clip(room**0.5, 3, most)
        rows = measured.estimated(at).T
        levels.append(merge_cells(domain, rows, int(own_most), _ROWS_OF_A_LEVEL * noise, sides))
    return levels


class _Option(NamedTuple):
    columns: tuple[int, int]
    is_pooled: bool  # over the strata


class Pairs:
    """Counts the real rows by two columns at a time."""

    def __init__(self, curator: Curator, measured: Measurements) -> None:
        def levels(cells: list[np.ndarray]) -> list[np.ndarray]:
            merged = [
                np.take(levels, at) for levels, at in zip(measured.levels, cells, strict=True)
            ]
            return [*merged, measured.strata_of(cells)]

        self._curator, self._measured, self._sizes = (
            curator.seeing(levels),
            measured,
            measured.sizes,
        )
        self._allowance, self._random = curator.account.allowance, np.random.default_rng(0)
        self._all = list(combinations([at for at, n in enumerate(self._sizes) if n > 1], 2))

    def for_checks(self) -> list[PairCounts]:
        """Count a few random pairs that no row is made from, for the audit to test with."""
        chosen = [_Option(pair, is_pooled=True) for pair in self._some(_CHECKS)]
        return self._count("checks", self._allowance.share("checks"), chosen)

    def with_groups(self, protected: list[int]) -> list[PairCounts]:
        """Count every column by each protected one, since repair must know how groups differ."""
        chosen = [_Option(pair, is_pooled=False) for pair in self._all if {*pair} & {*protected}]
        return self._count("groups", self._allowance.share("groups"), chosen)

    def add_most_needed(
        self, measured: Measurements, mixture: Mixture, kept_back: float
    ) -> Measurements:
        """Count, in batches, the pairs that the mixture has most wrong (McKenna et al., 2022).

        They take all the budget that is not `kept_back`, and are as many as stay well clear of
        their noise. A pair that stays wrong is counted again. A last few are counted only to show
        the audit what is still wrong.
        """
        if not self._all:
            return measured
        account, scale = self._curator.account, self._curator.scale
        choosing = self._allowance.share("choice of pairs") / (_BATCHES + 1)
        kept_back += choosing + self._allowance.share("links")
        clear = (measured.admitted_rows / scale(account.left - kept_back) / _ROWS_OF_A_PAIR) ** 2
        fewest = _PAIRS_OF_A_COLUMN * len(self._sizes)
        n_pairs = min(max(clear, fewest), 2 * len(self._all), _MOST_PAIRS)
        size = math.ceil(n_pairs / _BATCHES)
        mixture.fit(measured.tables, _STEPS)
        for batches_left in range(_BATCHES, 0, -1):
            rho = (account.left - kept_back) / batches_left - choosing
            chosen = self._choose(mixture, size, choosing, scale(rho / size), (False, True))
            measured = replace(measured, pairs=measured.pairs + self._count("pairs", rho, chosen))
            mixture.fit(measured.tables, _STEPS)
        rho, size = self._allowance.share("links") * (1 - 1e-4), min(_LINKS, len(self._all))
        chosen = self._choose(mixture, size, choosing, scale(rho / size), (True,))
        return replace(measured, links=self._count("links", rho, chosen))

    def _choose(
        self, mixture: Mixture, size: int, rho: float, noise: float, poolings: Sequence[bool]
    ) -> list[_Option]:
        pairs = self._some(_MOST_CANDIDATES)
        tables = mixture.expected(pairs)
        options = [_Option(pair, is_pooled) for is_pooled in poolings for pair in pairs]
        expected = [each.sum(0) if is_pooled else each for is_pooled in poolings for each in tables]
        handicaps = [table.size * noise * _HANDICAP for table in expected]
        questions = [partial(self._cells, option) for option in options]
        worst = self._curator.worst("choice of pairs", rho, size, questions, expected, handicaps)
        return list({options[at].columns: options[at] for at in worst}.values())

    def _some(self, most: int) -> list[tuple[int, int]]:
        return [self._all[at] for at in sorted(self._random.permutation(len(self._all))[:most])]

    def _count(self, step: str, rho: float, chosen: list[_Option]) -> list[PairCounts]:
        pairs = []
        for option in chosen:
            (a, b), n_strata = option.columns, 1 if option.is_pooled else self._measured.n_strata
            about = f"{self._measured.domains[a].name} and {self._measured.domains[b].name}"
            question, size = (
                partial(self._cells, option),
                n_strata * self._sizes[a] * self._sizes[b],
            )
            counts = self._curator.count(step, about, rho / len(chosen), question, size)
            pairs.append(PairCounts(option.columns, counts))
        return pairs

    def _cells(self, option: _Option, levels: list[np.ndarray]) -> np.ndarray:
        (a, b), strata = option.columns, 0 if option.is_pooled else levels[-1]
        return (strata * self._sizes[a] + levels[a]) * self._sizes[b] + levels[b]


def merge_cells(
    domain: Domain,
    rows: np.ndarray,
    most_levels: int,
    fewest_rows: float,
    sides: Sequence[object] | None = None,
) -> list[int]:
    """Merge a column's cells into a few levels, and return each cell's level.

    Every cell of a table brings its own noise, so the smallest joins whichever it costs the least
    information to join.

    Args:
        rows: Estimated, with shape (cells, strata).
        sides: A label for each cell; those that differ are never merged.
    """
    labels = np.unique(np.array(sides or [0] * domain.size, str), return_inverse=True)[1]
    ranks = np.full(domain.size, np.nan)  # which only the cells of a number have
    if domain.is_number:
        ranks[: domain.missing] = domain.middles.argsort(kind="stable").argsort()
    levels, rows = np.arange(domain.size), rows + 1e-9  # a level is named after one of its cells
    is_level, is_open = np.ones((2, domain.size), bool)
    while is_open.any():
        smallest = np.where(is_open, rows.sum(1), np.inf).argmin()
        if is_level.sum() <= most_levels and rows[smallest].sum() >= fewest_rows:
            break
        is_open[smallest] = False
        others = np.flatnonzero(is_level & (labels == labels[smallest]) & (levels != smallest))
        if not np.isnan(ranks[smallest]):
            others = _neighbours(others, ranks[others] - ranks[smallest])
        if len(others):
            joined = others[_lost_by_merging(rows[smallest], rows[others]).argmin()]
            levels[levels == smallest], is_level[smallest] = joined, False
            rows[joined] += rows[smallest]
    return np.unique(levels, return_inverse=True)[1].tolist()


def _neighbours(levels: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    sides = [np.flatnonzero(offsets < 0), np.flatnonzero(offsets > 0)]
    return levels[[side[abs(offsets[side]).argmin()] for side in sides if len(side)]]


def _lost_by_merging(one: np.ndarray, others: np.ndarray) -> np.ndarray:
    def entropy(rows: np.ndarray) -> np.ndarray:
        return xlogy(rows.sum(-1), rows.sum(-1)) - xlogy(rows, rows).sum(-1)

    sizes = np.column_stack(np.broadcast_arrays(one.sum(), others.sum(1)))
    return entropy(sizes) + _OUTCOME_WEIGHT * (
        entropy(one + others) - entropy(one) - entropy(others)
    )
