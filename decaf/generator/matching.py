"""Correct trained mechanisms until columns, alone and in pairs, have their real shares.

Training stops early and decays its weights, which predicts well but weakens every link, and a
minority's most. An analyst who compares groups would see that.
"""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from scipy.optimize import minimize
from torch import Tensor

from ..schema.encoders import Encoder
from .batch import Cellwise
from .network import Generator, Mechanism, pick_

MATCHING_ROWS = 40_000
_MATCHING_CELLS = 20_000_000  # rows times codes, held at once

_N_LEVELS = 6
_MOST_ROWS = 100_000
_PRIOR = 8.0  # in rows' worth of evidence: a link that rests on a few people is hardly corrected
_STEPS = 6
_RAKINGS = 6


@torch.no_grad()
def start_at_marginals(generator: Generator, codes: Tensor) -> None:
    """Make the untrained generator draw each column by its real shares."""
    for column, mechanism in enumerate(generator.mechanisms()):
        mechanism.output_bias.copy_(_shares(codes[:, column], generator.sizes[column]).log())


@torch.no_grad()
def match_pairs(
    generator: Generator, encoders: Sequence[Encoder], codes: Tensor, weights: np.ndarray
) -> None:
    """Give each column its real table with each of its parents, in a few levels of both.

    A logistic regression on the parents' levels learns what the network left, and becomes further
    units of that network. `weights` say how much evidence each row is.
    """
    rows = np.random.default_rng(0).permutation(len(codes))[:_MOST_ROWS]
    codes, weights = codes[torch.as_tensor(rows, device=codes.device)], weights[rows]
    real = codes.cpu().numpy()
    levels = [encoder.levels(real[:, at], _N_LEVELS) for at, encoder in enumerate(encoders)]
    columns = [each[real[:, at]] for at, each in enumerate(levels)]
    effects = []
    for child, mechanism in enumerate(generator.mechanisms()):
        if not mechanism.parents:
            effects.append(np.zeros((0, 1)))
            continue
        starts = np.cumsum([0, *(levels[parent].max() + 1 for parent in mechanism.parents)])
        places = np.column_stack([columns[parent] for parent in mechanism.parents]) + starts[:-1]
        bounds = np.arange(0, places.size + 1, places.shape[1])
        features = sparse.csr_array(
            (np.ones(places.size, np.float32), places.ravel(), bounds), (len(real), starts[-1])
        )
        odds = _odds_of_cells(mechanism, codes, levels[child]).cpu().numpy()
        learnt = _regress(features, odds.T, columns[child], weights)
        of_codes = [start + levels[p] for start, p in zip(starts, mechanism.parents, strict=False)]
        effects.append(learnt[np.concatenate(of_codes)])
    generator.add_effects(effects, levels)


def _odds_of_cells(mechanism: Mechanism, codes: Tensor, cells: np.ndarray) -> Tensor:
    """The odds of each set of a column's codes, shape (cells, rows)."""
    is_in = torch.as_tensor(cells == np.arange(cells.max() + 1)[:, None]).to(mechanism.outputs)
    chunks = codes.split(_MATCHING_CELLS // 20 // len(cells))
    return torch.cat([is_in @ mechanism.odds(chunk) for chunk in chunks], dim=1)


def _regress(
    features: sparse.csr_array, odds: np.ndarray, observed: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """What each feature should add to the log-odds of each level, shape (features, levels)."""
    chances = np.ascontiguousarray(odds / odds.sum(axis=1, keepdims=True)).clip(1e-7)
    rows, weights, ones = np.arange(len(odds)), weights.astype("f4"), np.ones(odds.shape[1], "f4")
    # The search runs along the features' principal axes, each scaled by its curvature.
    some = features[:5_000].toarray()
    spreads, axes = np.linalg.eigh(some.T @ some * (weights.sum() / len(some)))
    scales = (np.outer(spreads.clip(0), (chances * (1 - chances)).mean(axis=0)) + _PRIOR) ** -0.5

    def effects_of(point: np.ndarray) -> np.ndarray:
        return (axes @ (point.reshape(scales.shape) * scales)).astype("f4")

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        effects = effects_of(point)
        fitted = chances * np.exp((features @ effects).clip(-30, 30))
        totals = fitted @ ones
        value = _PRIOR / 2 * (effects**2).sum(dtype=float)
        value -= (weights * np.log(fitted[rows, observed] / totals)).sum(dtype=float)
        fitted *= (weights / totals)[:, None]
        fitted[rows, observed] -= weights
        return value, (axes.T @ (features.T @ fitted + _PRIOR * effects) * scales).ravel()

    options = {"maxiter": _STEPS, "gtol": 0.1}
    start = np.zeros(scales.size)
    return effects_of(minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x)


@torch.no_grad()
def match_cells(generator: Generator, tables: Sequence[Cellwise], codes: Tensor) -> None:
    """Give these pairs of columns their real counts, cell by cell, and none where it is barred."""
    mechanisms, real = generator.mechanisms(), codes.cpu().numpy()
    for child in dict.fromkeys(table.child for table in tables):
        step = len(codes) * generator.sizes[child] // _MATCHING_CELLS + 1
        own = [table for table in tables if table.child == child]
        # Codes that every table treats alike are raked as one.
        _, first, cells = np.unique(
            [table.child_cells for table in own], return_index=True, return_inverse=True, axis=1
        )
        odds = _odds_of_cells(mechanisms[child], codes[::step], cells).cpu().numpy()
        rakes = [_Rake.of(table, real[::step], first) for table in own]
        for rake in rakes:
            odds *= rake.of_rows(rake.factors)
        for rake in rakes * _RAKINGS:
            rake.correct(odds)
        for table, rake in zip(own, rakes, strict=True):
            factors = rake.factors[np.ix_(table.child_cells, table.parent_cells)]
            generator.tables[table.parent, child] = torch.as_tensor(factors).contiguous()


@dataclass(frozen=True)
class _Rake:
    """Iterative proportional fitting of one table, whose shape is (child's cells, parent's)."""

    factors: np.ndarray
    counts: np.ndarray
    child_cells: np.ndarray  # for each row of the odds
    parent_cells: np.ndarray  # for each real row

    @classmethod
    def of(cls, table: Cellwise, real: np.ndarray, codes: np.ndarray) -> "_Rake":
        parent_cells = table.parent_cells[real[:, table.parent]]
        counts = np.zeros(table.factors.shape, np.float32)
        np.add.at(counts, (table.child_cells[real[:, table.child]], parent_cells), 1)
        factors = table.factors.astype(np.float32)
        return cls(factors, counts, table.child_cells[codes], parent_cells)

    def of_rows(self, factors: np.ndarray) -> np.ndarray:
        return factors[self.child_cells][:, self.parent_cells]

    def correct(self, odds: np.ndarray) -> None:
        odds /= odds.sum(axis=0).clip(1e-37)
        made = np.zeros_like(self.counts)
        for cell, chances in zip(self.child_cells, odds, strict=True):
            made[cell] += np.bincount(self.parent_cells, chances, made.shape[1])
        change = np.where(self.is_open, (self.counts + 0.5) / (made + 0.5), 1).astype(np.float32)
        self.factors[:] *= change
        odds *= self.of_rows(change)

    @property
    def is_open(self) -> np.ndarray:
        return self.factors > 1e-9


@torch.no_grad()
def match_stays(
    generator: Generator,
    encoders: Sequence[Encoder],
    pairs: Mapping[int, int],
    codes: Tensor,
    weights: np.ndarray,
) -> None:
    """Make each column keep the value that its pair recalls as often as real rows do.

    A narrow network cannot learn that for hundreds of values, one by one.
    """
    mechanisms = generator.mechanisms()
    for child, parent in pairs.items():
        size = generator.sizes[child]
        same = encoders[child].encode(encoders[parent].typical_values())
        some = np.flatnonzero(same[codes[:, parent].cpu().numpy()] >= 0)
        some = some[:: len(some) * size // _MATCHING_CELLS + 1]
        if not len(some):
            continue
        before, now = codes[some][:, [parent, child]].T.cpu().numpy()
        odds = mechanisms[child].odds(codes[some]).double().cpu().numpy()
        chances, lifts = odds[same[before], np.arange(len(some))] / odds.sum(0), np.ones(len(same))
        for groups in [np.zeros_like(same)] * _RAKINGS + [np.arange(len(same))] * _RAKINGS:
            lifted = chances * lifts[before] / (1 + chances * (lifts[before] - 1))
            stays, made, sizes = (
                np.bincount(groups[before], counted * weights[some], len(same))
                for counted in (now == same[before], lifted, 1)
            )
            # One more row of the kind that is expected, so that a value of few rows moves little.
            prior = (made + 1e-6) / (sizes + 2e-6)
            real, drawn = ((each + prior) / (sizes + 1) for each in (stays, made))
            lifts *= (real / drawn * (1 - drawn) / (1 - real)).clip(1 / 50, 50)[groups]
        factors = torch.ones(size, len(same))
        factors[same[same >= 0], np.flatnonzero(same >= 0)] = torch.tensor(lifts[same >= 0]).float()
        generator.tables[parent, child] = factors * generator.tables.get((parent, child), 1)


@torch.no_grad()
def match_marginals(
    generator: Generator,
    codes: Tensor,
    random: torch.Generator,
    weights: Tensor | None = None,
    finish: Callable[[int, Tensor], None] | None = None,
    unmatched: Container[int] = (),
    kept: Sequence[Tensor] | None = None,
    given: Mapping[int, Tensor] | None = None,
) -> None:
    """Shift each column's biases until, on generated parents, its shares are the real ones.

    Small errors otherwise add up along the graph. `finish` is called after each column's draw.
    `kept` is the share of each code's rows that will outlast the constraints; where it is low, more
    are drawn. `given` has `MATCHING_ROWS` codes of each column that is never drawn.
    """
    mechanisms = generator.mechanisms()
    noise = torch.rand(len(mechanisms), MATCHING_ROWS, generator=random, device=codes.device)
    drawn = torch.empty_like(noise, dtype=torch.long).T
    for column in generator.order:
        if given and column in given:
            drawn[:, column] = given[column]
            continue
        mechanism, size = mechanisms[column], generator.sizes[column]
        real, n_rows = _shares(codes[:, column], size, weights), _MATCHING_CELLS // size
        if kept:
            real = real / kept[column] / (real / kept[column]).sum()
        if column not in unmatched:
            mechanism.output_bias.add_(_factors(mechanism.odds(drawn[:n_rows]), real).log())
        for rows, own_noise in zip(drawn.split(n_rows), noise[column].split(n_rows), strict=True):
            rows[:, column] = pick_(mechanism.odds(rows), own_noise)
        if finish:
            finish(column, drawn)


def _factors(odds: Tensor, shares: Tensor) -> Tensor:
    """For each code's odds, by iterative proportional fitting."""
    odds, factors = odds / odds.sum(0), torch.ones_like(shares)
    for _ in range(12):
        totals = factors @ odds
        made = factors * (odds @ totals.reciprocal()) / len(totals)
        factors *= (shares / made).clamp(0.5, 2)
    return factors


def _shares(codes: Tensor, size: int, weights: Tensor | None = None) -> Tensor:
    weights = torch.ones_like(codes, dtype=torch.float32) if weights is None else weights
    counts = torch.zeros(size, device=codes.device)
    # Each adds in a fixed order on its own kind of device, and in any order on the other.
    if codes.is_cpu:
        counts.index_add_(0, codes, weights)
    else:
        counts.index_put_((codes,), weights, accumulate=True)
    return counts.clamp(weights.min() / 10) / weights.sum()
