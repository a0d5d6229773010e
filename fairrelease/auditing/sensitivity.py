"""How a gap moves with another cutoff, fewer columns or another learner. Reported, never gated."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import mutual_info_score
from threadpoolctl import threadpool_limits

from fairrelease.auditing.downstream import Downstream, gated_cutoffs
from fairrelease.auditing.judges import Judges, Partition
from fairrelease.auditing.results import GateResult, LeftOut, Subset
from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.decaf.metrics.gaps import at_rate
from fairrelease.decaf.metrics.learners import LabelRates, quick_trees
from fairrelease.decaf.schema.roles import is_favourable

_PERCENTS = range(5, 100, 5)
_MAX_ROWS = 20_000
_ROWS_OF_A_TREE = 8_000
_MAX_LEFT_OUT, _MAX_FOR_TREES = 24, 60  # columns
_PROBE_ROWS = 2_000
_SWAPPED_ROWS = 5_000
_BEST_FEW = (3, 5, 10)


def across_cutoffs(gate: GateResult, downstream: Downstream) -> dict[int, float]:
    """The least fair learner's gap, by the percentage of people that it favours."""
    judges, learners = downstream.judges, downstream.scores.values()
    if not any(_judged(gate, judges)):
        return {}
    return {
        percent: max(_parity(gate, judges, at_rate(scores, percent / 100)) for scores in learners)
        for percent in _PERCENTS
    }


def with_fewer_columns(gate: GateResult, judges: Judges, table: pd.DataFrame) -> LeftOut | None:
    """The gate's gap for small boosted trees, which are quick to train often, and for a forest."""
    config, table = judges.config, table.sample(min(len(table), _MAX_ROWS), random_state=0)
    labels = is_favourable(table[config.target], config.favourable)
    names = table.dropna(axis=1, how="all").columns.drop(config.target)
    if not any(_judged(gate, judges)) or not 0 < labels.mean() < 1 or len(names) < 2:
        return None
    features = LabelRates(table[names], labels)
    inputs, real = features.fitted, features(judges.rows)
    tried = np.random.default_rng(0).permutation(len(real))[:_SWAPPED_ROWS]
    swapped = [
        [features(judges.as_members(partition, group, judges.rows.iloc[tried])) for group in judged]
        for partition, judged in _judged(gate, judges)
        if not GAPS[gate.gate].compares_rates
    ]

    def gap(used: np.ndarray, learner: BaseEstimator | None = None) -> float:
        model = (quick_trees() if learner is None else learner).fit(inputs[:, used], labels)
        scores = model.predict_proba(real[:, used])[:, 1]
        cutoffs = gated_cutoffs(judges, scores).values()
        if not swapped:
            return max(_parity(gate, judges, cutoff(scores)) for cutoff in cutoffs)
        tries = [[model.predict_proba(rows[:, used])[:, 1] for rows in own] for own in swapped]
        spreads = (
            np.ptp(cutoff(np.array(own)).mean(axis=1)) for own in tries for cutoff in cutoffs
        )
        return round(float(max(spreads)), 4)

    ranked = names[np.argsort([-_information(column, labels) for column in inputs.T], stable=True)]
    n_drawn = min(len(table), _ROWS_OF_A_TREE)
    forest = RandomForestClassifier(40, min_samples_leaf=3, max_samples=n_drawn, random_state=0)
    # Audits run side by side, and trees this small lose time to a second thread.
    with threadpool_limits(1, user_api="openmp"):
        by_use = _by_use(inputs, labels, names.get_indexer(ranked))
        usual, left_out = (
            names.isin(names[by_use[:_MAX_FOR_TREES]]),
            names[np.sort(by_use[:_MAX_LEFT_OUT])],
        )
        return LeftOut(
            gate=gate.gate,
            with_all=gap(usual),
            without={name: gap(usual & (names != name)) for name in left_out},
            best=[
                Subset(columns=list(ranked[:size]), gap=gap(names.isin(ranked[:size])))
                for size in _BEST_FEW
                if size < len(names)
            ],
            forest=gap(names.notna(), forest),
        )


def _information(column: np.ndarray, labels: np.ndarray) -> float:
    """What a column tells about the label alone, by which ordinary feature selection ranks it."""
    deciles = np.nanquantile(column, np.linspace(0.1, 0.9, 9))
    return float(
        mutual_info_score(np.where(np.isnan(column), -1, deciles.searchsorted(column)), labels)
    )


def _by_use(inputs: np.ndarray, labels: np.ndarray, ranked: np.ndarray) -> np.ndarray:
    """The columns by how far shuffling each moves the scores. The rows are in random order."""
    columns = np.arange(inputs.shape[1])
    if len(columns) <= _MAX_LEFT_OUT:
        return columns
    trees, probe = quick_trees().fit(inputs, labels), inputs[:_PROBE_ROWS]
    scores = trees.predict_proba(probe)
    shuffled = (np.where(columns == column, probe[::-1], probe) for column in columns)
    moves = [abs(trees.predict_proba(rows) - scores).mean() for rows in shuffled]
    return ranked[np.argsort(-np.array(moves)[ranked], stable=True)]


def _parity(gate: GateResult, judges: Judges, chosen: np.ndarray) -> float:
    spreads = []
    for partition, judged in _judged(gate, judges):
        groups = judges.groups(gate.gate, partition)
        spreads.append(np.ptp(groups.means(chosen)[groups.names.isin(judged)]))
    return round(float(max(spreads)), 4)


def _judged(gate: GateResult, judges: Judges) -> Iterator[tuple[Partition, list[str]]]:
    for partition in judges.partitions_for(gate.gate):
        judged = [g.group for g in gate.groups if g.judged and g.partition == partition.name]
        if len(judged) > 1:
            yield partition, judged
