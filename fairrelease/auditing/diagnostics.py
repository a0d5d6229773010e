"""What is reported beside the gates, and never gated.

That is who a model's errors fall on, what each column counts for, how a gap moves with another
cutoff, fewer columns or another learner, and whether an analysis would agree with the real one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier

from fairrelease.auditing.contrasts import shown_names
from fairrelease.auditing.downstream import Downstream, gated_cutoffs
from fairrelease.auditing.evaluation import EvaluationSet, Partition
from fairrelease.auditing.findings import Finding
from fairrelease.auditing.gate import Trial
from fairrelease.auditing.real import Reference, real_learners
from fairrelease.auditing.results import (
    MIN_SHOWN_PEOPLE,
    Agreement,
    Audit,
    EffectChange,
    ErrorRates,
    LeftOut,
    Subset,
)
from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.decaf.histories.features import usual_inputs
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.decaf.metrics.features import LabelRates
from fairrelease.decaf.metrics.fidelity import Comparison
from fairrelease.decaf.metrics.gaps import Cutoff, Groups
from fairrelease.decaf.metrics.learners import Trees, quick_trees
from fairrelease.decaf.schema.columns import entropy, is_feature
from fairrelease.decaf.schema.roles import is_favourable

_MAX_ROWS = 20_000
_COMMON = 0.02  # of the rows; a rarer value's effect is mostly chance
_NOTICEABLE = 0.005  # in probability
_UNKNOWN = 0.6  # a standard error in log-odds; each of two equal columns has over 0.7
_PERCENTS = range(5, 100, 5)
_ROWS_OF_A_TREE = 8_000
_MAX_LEFT_OUT, _MAX_FOR_TREES = 24, 60  # columns
_PROBE_ROWS = 2_000
_SWAPPED_ROWS = 5_000
_BEST_FEW = (3, 5, 10)

Feature = tuple[str, str | None]  # a column and, for an indicator, its value


@dataclass(frozen=True)
class _Effect:
    """By how much a number, or one value of a column, moves the probability of being favoured."""

    size: Estimate
    rows: float  # it is as precise as a rate among so many


def with_diagnostics(audit: Audit, gap: Finding, trial: Trial) -> Audit:
    """Add all that is reported and never gated, or raise `NotGivenError` without real rows."""
    real_errors, real_effects = trial.real.once(_of_real_rows)
    effects = _linear_effects(trial.downstream)
    return audit.replace(
        left_out=with_fewer_columns(gap, trial.real.evaluation, trial.table),
        errors=_error_rates(trial.downstream),
        real_errors=real_errors,
        effects=_changed_effects(real_effects, effects, np.sqrt(trial.rows_each)),
        agreement=None if trial.definition.gates else _agreement(trial, real_effects, effects),
    )


def _of_real_rows(real: Reference) -> tuple[list[ErrorRates], dict[Feature, _Effect]]:
    return _error_rates(real_learners(real)), _linear_effects(real_learners(real))


def _error_rates(downstream: Downstream) -> list[ErrorRates]:
    """Return the most accurate learner's, when it favours as many people as the source does."""
    evaluation = downstream.evaluation
    scores = downstream.scores[downstream.best]
    chosen = evaluation.cutoff_for(scores, evaluation.base_rate)(scores)
    is_tested = evaluation.has_target & (evaluation.is_held_out == evaluation.is_held_out.any())

    def rates(labels: pd.Series, outcome: bool) -> dict[str, Estimate]:
        rows = is_tested & (evaluation.truth == outcome)
        groups = Groups(labels[rows], evaluation.people[rows], evaluation.weights[rows])
        found = dict(zip(groups.names, groups.rates(chosen[rows]), strict=True))
        return {name: found[name] for name in shown_names(groups)}

    listed = []
    for partition in evaluation.partitions:
        true, false = rates(partition.labels, True), rates(partition.labels, False)
        listed += [
            ErrorRates(
                partition=partition.name,
                group=group,
                true_positive=true.get(group),
                false_positive=false.get(group),
            )
            for group in sorted(true | false)
        ]
    return listed


def _linear_effects(downstream: Downstream) -> dict[Feature, _Effect]:
    """Return how the linear learner's probability moves with each feature, all else being equal.

    A number moves by one standard deviation. A category is compared with its column's others.
    An effect is left out if the rows cannot tell it from another's, as of two columns that say the
    same. So are those of histories, which overlap each other, and may rest on a few people.
    """
    if not downstream.is_learnable:
        return {}
    table, linear = downstream.table, downstream.models["linear"]
    rows, features = table.sample(min(len(table), _MAX_ROWS), random_state=0), downstream.features
    inputs, names = features.plain(rows), features.plain.names
    probabilities = linear.predict_proba(features(rows)["linear"])[:, 1]
    slopes, shares = probabilities * (1 - probabilities), inputs.mean(axis=0, dtype=float)
    weights = (slopes + 1e-9).astype(np.float32)  # in double precision, a wide table's take 500 MB
    inputs -= weights @ inputs / weights.sum()
    inputs *= np.sqrt(weights)[:, None]
    information = inputs.T @ inputs * len(table) / len(inputs)
    covariance = np.linalg.inv(information + np.eye(len(information)))

    least = max(_COMMON, 5 * MIN_SHOWN_PEOPLE / len(table))
    is_number = {column for column, value in names if value is None}
    owners = np.array([column for column, _ in names], object)
    effects = {}
    for at, (column, value) in enumerate(names):
        if is_feature(column) or (value is not None and not least <= shares[at] <= 1 - least):
            continue
        peers = np.array([at]) if column in is_number else np.flatnonzero(owners == column)
        contrast = (
            np.where(peers == at, 1, -shares[peers] / max(1 - shares[at], least)) * slopes.mean()
        )
        error = np.sqrt(contrast @ covariance[np.ix_(peers, peers)] @ contrast)
        size = Estimate.normal(contrast @ linear.coef_[0, peers], error)
        n_rows = min(slopes.mean() / (error**2 + 1e-12), len(table))
        if error < _UNKNOWN * slopes.mean() or _direction(size):
            effects[column, value] = _Effect(size, n_rows)
    return effects


def _changed_effects(
    real: dict[Feature, _Effect], made: dict[Feature, _Effect], widening: float
) -> list[EffectChange]:
    """Return each column's feature that changed most. Reversals come first.

    A reversal must be beyond chance, which is `widening` times as large as for strangers' rows.
    """
    changes = [
        EffectChange(
            column=column,
            value=value,
            before=round(before.size.value, 4),
            after=round(after.size.value, 4),
            is_reversed=_direction(before.size, widening) * _direction(after.size, widening) < 0,
            rows=round(before.rows),
        )
        for (column, value), before in real.items()
        if (after := made.get((column, value)))
    ]
    changes.sort(key=lambda change: (not change.is_reversed, -abs(change.after - change.before)))
    first: dict[str, EffectChange] = {}
    for change in changes:
        first.setdefault(change.column, change)
    return list(first.values())


def _agreement(
    trial: Trial, real: dict[Feature, _Effect], made: dict[Feature, _Effect]
) -> Agreement:
    """Compare the table's shares, and its regression of the target, with the real rows'.

    As in synthpop, both intervals of an effect are as wide as the real one (Karr et al., 2006),
    so that making more rows does not change their overlap. That width counts people.
    """
    rows = trial.real.rows.train.population
    sides = rows.with_table(rows.table[list(trial.own)]), trial.rows(trial.own)
    compared = Comparison(*sides, by_person=trial.rows_each > 1)
    columns, pairs = compared.standardised_pmse()
    agreement = Agreement(columns_pmse=round(columns, 3), pairs_pmse=round(pairs, 3))
    widening = np.sqrt(len(rows.table) / rows.n_people)
    # A column of two values has one effect, which is listed with either sign.
    distinct = {(f[0], round(abs(real[f].size.value), 5)): f for f in real if f in made}.values()
    margins_off = {
        f: abs(made[f].size.value - real[f].size.value) / (widening * real[f].size.half_width)
        for f in distinct
        if real[f].size.half_width > 0
    }
    if not margins_off:
        return agreement
    off = np.array(list(margins_off.values()))
    return agreement.replace(
        overlap=round(float((1 - off / 2).clip(0).mean()), 3),
        inside=round(float((off <= 1).mean()), 3),
        furthest=max(margins_off, key=margins_off.__getitem__)[0],
    )


def _direction(size: Estimate, widening: float = 1) -> int:
    """1 or -1, or 0 for an effect that is tiny or could be chance."""
    least = max(widening * size.half_width, _NOTICEABLE)
    return int(np.sign(size.value)) if abs(size.value) > least else 0


def across_cutoffs(gate: Finding, teams: Sequence[Downstream]) -> dict[int, float]:
    """Return the least fair learner's gap, by the percentage of people that it favours."""
    evaluation = teams[0].evaluation
    if not (compared := _compared(gate, evaluation)):
        return {}
    gaps = dict.fromkeys(_PERCENTS, 0.0)
    for scores in (scores for team in teams for scores in team.scores.values()):
        typical = np.sort(scores[evaluation.typical])  # whose quantiles are then quick to find
        for percent, gap in gaps.items():
            chosen = Cutoff.at_rate(typical, percent / 100)(scores)
            gaps[percent] = max(gap, _parity(compared, chosen))
    return gaps


def with_fewer_columns(
    gate: Finding, evaluation: EvaluationSet, table: pd.DataFrame
) -> LeftOut | None:
    """Measure a gap for small trees, which are quick to train often, and for a forest."""
    config, table = evaluation.config, table.sample(min(len(table), _MAX_ROWS), random_state=0)
    labels = is_favourable(table[config.target], config.favourable)
    known = usual_inputs(table.dropna(axis=1, how="all"), config.target)
    # A feature's name may have a category that the dataset lacks.
    names = pd.Index([name for name in known if not is_feature(name) or table[name].nunique() > 1])
    if not any(_judged(gate, evaluation)) or not 0 < labels.mean() < 1 or len(names) < 2:
        return None
    is_paired = not GAPS[gate.gate].compares_rates  # and then the tried rows give the cutoffs too
    if is_paired and not names.isin(evaluation.protected_columns).any():
        return None  # no learner could have a gap
    features = LabelRates(table[names], labels)
    tried = np.random.default_rng(0).permutation(evaluation.typical)[:_SWAPPED_ROWS]
    inputs, compared = features(table, is_fitted=True), _compared(gate, evaluation)
    real = features(evaluation.rows.iloc[tried] if is_paired else evaluation.rows)
    swapped = [
        [
            features(evaluation.as_members(partition, group, evaluation.rows.iloc[tried]))
            for group in judged
        ]
        for partition, judged in _judged(gate, evaluation)
        if is_paired
    ]

    def gap(used: np.ndarray, learner: BaseEstimator | None = None) -> float:
        model = (_small_trees() if learner is None else learner).fit(inputs[:, used], labels)
        scores = model.predict_proba(real[:, used])[:, 1]
        typical = scores if is_paired else scores[evaluation.typical]
        cutoffs = gated_cutoffs(evaluation.shares, typical, labels.mean()).values()
        if not swapped:
            return max(_parity(compared, cutoff(scores)) for cutoff in cutoffs)
        tries = [
            np.array([model.predict_proba(rows[:, used])[:, 1] for rows in by_group])
            for by_group in swapped
        ]
        spreads = (np.ptp(cutoff(given).mean(axis=1)) for given in tries for cutoff in cutoffs)
        return round(float(max(spreads)), 4)

    ranked = names[np.argsort([-_information(column, labels) for column in inputs.T], stable=True)]
    n_drawn = min(len(table), _ROWS_OF_A_TREE)
    forest = RandomForestClassifier(24, min_samples_leaf=3, max_samples=n_drawn, random_state=0)
    by_use = _by_use(inputs, labels, names.get_indexer(ranked))
    usual = names.isin(names[by_use[:_MAX_FOR_TREES]])
    left_out = names[np.sort(by_use[:_MAX_LEFT_OUT])]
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


def _small_trees() -> Trees:
    """Fewer and longer steps lose a little AUROC, but show a gap as well."""
    return quick_trees().set_params(max_iter=20, learning_rate=0.4)


def _information(column: np.ndarray, labels: np.ndarray) -> float:
    """What a column tells about the label alone, by which ordinary feature selection ranks it."""
    deciles = np.nanquantile(column, np.linspace(0.1, 0.9, 9))
    cells = np.where(np.isnan(column), 0, deciles.searchsorted(column) + 1)
    return entropy(cells) + entropy(labels) - entropy(2 * cells + labels)


def _by_use(inputs: np.ndarray, labels: np.ndarray, ranked: np.ndarray) -> np.ndarray:
    """The columns by how far shuffling each moves the scores. The rows are in random order."""
    columns = np.arange(inputs.shape[1])
    if len(columns) <= _MAX_LEFT_OUT:
        return columns
    trees, probe = _small_trees().fit(inputs, labels), inputs[:_PROBE_ROWS]
    scores = trees.predict_proba(probe)
    shuffled = (np.where(columns == column, probe[::-1], probe) for column in columns)
    moves = [abs(trees.predict_proba(rows) - scores).mean() for rows in shuffled]
    return ranked[np.argsort(-np.array(moves)[ranked], stable=True)]


def _parity(compared: list[tuple[Groups, np.ndarray]], chosen: np.ndarray) -> float:
    return round(float(max(np.ptp(groups.means(chosen)[at]) for groups, at in compared)), 4)


def _compared(gate: Finding, evaluation: EvaluationSet) -> list[tuple[Groups, np.ndarray]]:
    """Return each partition's groups, and which of them the gate judged."""
    return [
        (groups := evaluation.groups(gate.gate, partition), groups.names.isin(judged))
        for partition, judged in _judged(gate, evaluation)
    ]


def _judged(gate: Finding, evaluation: EvaluationSet) -> Iterator[tuple[Partition, list[str]]]:
    for partition in evaluation.partitions_for(gate.gate):
        judged = [g.group for g in gate.groups if g.judged and g.partition == partition.name]
        judged = [name for name in judged if name in evaluation.groups("dp", partition).names]
        if len(judged) > 1:
            yield partition, judged
