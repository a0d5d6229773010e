"""How a gap moves with another cutoff, or with a column left out. Reported, never gated."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from fairrelease.core.audit.downstream import Downstream, HeldOut, Partition
from fairrelease.core.audit.results import GateResult, LeftOut
from fairrelease.core.config import Config
from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.decaf.metrics.gaps import at_rate, group_rates
from fairrelease.decaf.table.columns import as_text, is_number
from fairrelease.decaf.table.roles import is_favourable

_PERCENTS = range(5, 100, 5)
_MAX_ROWS = 30_000
_MAX_LEFT_OUT = 24
_PROBE_ROWS = 2_000


def across_cutoffs(gate: GateResult, downstream: Downstream) -> dict[int, float]:
    """The least fair learner's gap, by the percentage of people that it favours."""
    if not GAPS[gate.gate].parity or not gate.figure:
        return {}
    held_out, learners = downstream.held_out, downstream.scores.values()
    return {
        percent: max(_parity(gate, held_out, at_rate(scores, percent / 100)) for scores in learners)
        for percent in _PERCENTS
    }


def columns_left_out(
    config: Config, gate: GateResult, held_out: HeldOut, table: pd.DataFrame
) -> LeftOut | None:
    """The gate's gap for small boosted trees, which are quick enough to train once a column."""
    table = table.sample(min(len(table), _MAX_ROWS), random_state=0)
    labels = pd.Series(is_favourable(table[config.target], config.favourable), table.index)
    names = table.dropna(axis=1, how="all").columns.drop(config.target)
    if not gate.figure or labels.nunique() < 2 or len(names) < 2:
        return None
    # A category is coded by its favourable rate, so that each column is one feature.
    codes = {n: labels.groupby(as_text(table[n])).mean() for n in names if not is_number(table[n])}

    def features(rows: pd.DataFrame) -> np.ndarray:
        columns = [as_text(rows[n]).map(codes[n]) if n in codes else rows[n] for n in names]
        return np.column_stack([column.astype(float) for column in columns])

    inputs, unseen = features(table), features(held_out.rows)
    is_swap = not GAPS[gate.gate].parity
    to_swap = _judged(gate, held_out) if is_swap else []
    swapped = [[features(held_out.all_in(p, group)) for group in judged] for p, judged in to_swap]

    def gap(used: np.ndarray) -> float:
        trees = _small_trees(inputs[:, used], labels)
        if is_swap:
            rates = [[trees.predict(rows[:, used]).mean() for rows in each] for each in swapped]
            return round(float(max(map(np.ptp, rates))), 4)
        scores = trees.predict_proba(unseen[:, used])[:, 1]
        cutoffs = scores > 0.5, at_rate(scores, held_out.truth.mean())
        return max(_parity(gate, held_out, chosen) for chosen in cutoffs)

    # Audits run side by side, and trees this small lose time to a second thread.
    with threadpool_limits(1, user_api="openmp"):
        without = {name: gap(names != name) for name in names[_most_used(inputs, labels)]}
        return LeftOut(gate=gate.gate, with_all=gap(names.notna()), without=without)


def _small_trees(inputs: np.ndarray, labels: pd.Series) -> HistGradientBoostingClassifier:
    return HistGradientBoostingClassifier(
        learning_rate=0.3, max_iter=30, max_leaf_nodes=16, max_bins=63, early_stopping=False
    ).fit(inputs, labels)


def _most_used(inputs: np.ndarray, labels: pd.Series) -> np.ndarray:
    """The columns whose shuffling moves the scores most. The rows are in random order."""
    columns = np.arange(inputs.shape[1])
    if len(columns) <= _MAX_LEFT_OUT:
        return columns
    trees, probe = _small_trees(inputs, labels), inputs[:_PROBE_ROWS]
    scores = trees.predict_proba(probe)
    shuffled = (np.where(columns == column, probe[::-1], probe) for column in columns)
    moves = [abs(trees.predict_proba(rows) - scores).mean() for rows in shuffled]
    return np.sort(np.argsort(moves, stable=True)[-_MAX_LEFT_OUT:])


def _parity(gate: GateResult, held_out: HeldOut, chosen: np.ndarray) -> float:
    spreads = []
    for partition, judged in _judged(gate, held_out):
        rates = group_rates(chosen, partition.groups, held_out.weights(gate.gate, partition))
        spreads.append(np.ptp([rates[group].value for group in judged]))
    return round(float(max(spreads)), 4)


def _judged(gate: GateResult, held_out: HeldOut) -> Iterator[tuple[Partition, list[str]]]:
    for partition in held_out.partitions:
        judged = [g.group for g in gate.groups if g.judged and g.partition == partition.name]
        if len(judged) > 1:
            yield partition, judged
