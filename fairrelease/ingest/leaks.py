"""Columns that give the target away, alone or together.

Repair changes only the target. Such columns would keep the biased outcome in a release, and a model
that leans on them would look fair while one on the legitimate columns is not.
"""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from fairrelease.config import ChildTable, Config
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.fairness.attributes import Attribute, columns_of
from fairrelease.decaf.histories.features import HistoryFeatures, count_of
from fairrelease.decaf.histories.linked import MAIN, Linked
from fairrelease.decaf.schema.columns import as_text, feature, is_feature, is_number
from fairrelease.decaf.schema.roles import is_favourable
from fairrelease.decaf.schema.scales import primitive, primitive_table
from fairrelease.decaf.seeds import derive_seed

_LEAK = 0.95  # of the errors that guessing makes, the share that columns may not remove
_SUSPECT, _WORTH_A_LOOK = 0.85, 0.75
_COUNT_LEAK = 0.88  # the AUROC of a number of children by itself
_FEW = 4  # columns
_MAX_LEVELS = 50
_MIN_MINORITY_ROWS = 20
_ROWS_OF_AN_OUTCOME = 2_000
_MOST_CANDIDATES, _MOST_SETS = 12, 4

# Columns that together are filled in for this share of one outcome's rows, and not for the other's.
_FILLED_LEAK, _FILLED_SUSPECT = 0.4, 0.2
_SLIPS = 0.05  # how often the other outcome may have a column, as a part of that column's share
_UNEXPLAINED = 0.25  # the part of that share that the other outcome should have had, and lacks


def require_no_leak(config: Config, sample: pd.DataFrame, people: np.ndarray) -> list[str]:
    """Raise if columns all but determine the target, or are filled in for one outcome only.

    Return a note for any that come near to that.
    """
    labels = is_favourable(sample[config.target], config.favourable)
    if min(labels.sum(), (~labels).sum()) < _MIN_MINORITY_ROWS:
        return []
    accepted = _accepted(config)
    names = list(sample.columns.difference([config.target, *config.protected, *accepted]))
    alone = pd.Series({name: errors_removed(sample[name], labels) for name in names}, dtype=float)
    filled = _filled_for_one_outcome(sample.drop(columns=config.target), names, labels)
    one_sided = [name for found, share in filled.items() if share >= _FILLED_LEAK for name in found]
    leaks = [name for name in names if alone[name] >= _LEAK or name in one_sided]
    names = [name for name in names if name not in leaks]
    trial = _Trial(sample[names], labels, people) if len(names) > 1 else None
    for _ in range(_MOST_SETS):  # so that the user hears of all at once
        if trial and len(names) > 1:
            leaks += trial.leak(names)
            names = [name for name in names if name not in leaks]
    if leaks:
        # A near copy that was not needed this time would be all that is left to lean on.
        named = alone[[*leaks, *(name for name in names if alone[name] >= _SUSPECT)]]
        names = list(named.sort_values(ascending=False, kind="stable").index)
        raise _leaked(config.target, names, {*names} <= {*one_sided})
    notes = [
        f"{_columns(found)} {'are' if found[1:] else 'is'} filled in for {share:.0%} of the rows "
        "with one outcome, and hardly ever for the other. Drop any column that is known only after "
        "the outcome"
        for found, share in filled.items()
    ]
    if trial and (removed := trial.errors_removed(names)) >= _SUSPECT:
        notes.append(
            f"{_columns(trial.fewest(names, _SUSPECT))} can almost tell {config.target!r}: a model "
            f"avoids {removed:.0%} of the errors that guessing makes. Drop any column that is "
            "known only after the outcome"
        )
    return notes


def require_no_leaked_history(config: Config, sample: Linked) -> list[str]:
    """The same for a row's children, and for the rows beside it, which may recall its outcome."""
    from fairrelease.decaf.metrics.utility import auroc

    doubtful = [MAIN]
    for name, table in config.tables.items():
        doubtful += [name] * (table.parent in doubtful and not table.decides_target)
    tables = {}
    for name in doubtful:
        accepted = _accepted(config.tables.get(name, config))
        tables[name] = primitive_table(sample.tables[name].drop(columns=accepted, errors="ignore"))
    linked = Linked(tables, sample.owners, {name: sample.parents[name] for name in doubtful[1:]})
    main, people = tables[MAIN], linked.owners[MAIN]
    main[config.target] = primitive(sample.tables[MAIN][config.target])
    labels, notes = is_favourable(main[config.target], config.favourable), list[str]()
    if not 0 < labels.mean() < 1:
        return []
    joined, later = (
        HistoryFeatures.fit(linked, []).beside(linked),
        np.flatnonzero(linked.places(MAIN)),
    )
    # Rows that come of the outcome, or that stop with it, show in their number.
    counts = {name: linked.counts(name) for name in linked.children(MAIN)}
    if (labels[later] == labels[later - 1]).all():  # it is the person's, and no one row's
        counts[MAIN] = linked.counts(MAIN)[people]
    for name, numbers in counts.items():
        if abs(auroc(labels, numbers) - 0.5) >= _COUNT_LEAK - 0.5:
            raise _leaked(config.target, [count_of(name)], is_one_sided=False)
    if doubtful[1:]:
        notes += require_no_leak(config, joined, people)
    for which, own, other in ("next", later - 1, later), ("last", later, later - 1):
        now, then = (joined.iloc[rows].reset_index(drop=True) for rows in (own, other))
        beside = {config.target: now[config.target]}
        for name in joined.columns.difference([config.target, *config.protected]):
            if not now[name].equals(then[name]):
                beside[feature(name, f"in the {which} row")] = then[name]
                if is_number(joined[name]):
                    change = (then[name].astype(float) - now[name].astype(float)).round(9)
                    beside[feature(name, f"difference from the {which} row")] = change
        if len(beside) > 1:
            notes += require_no_leak(config, pd.DataFrame(beside), people[own])
    return notes


def _accepted(settings: Config | ChildTable) -> list[str]:
    return [name for name, column in settings.columns.items() if column.decides_target]


def telling_notes(
    config: Config, attributes: Sequence[Attribute], sample: pd.DataFrame, people: np.ndarray
) -> Iterator[str]:
    """Yield a note for each attribute that the other columns still give away, together.

    It is found by trial, so it also catches a spelling that no rule for joining columns foresaw.
    """
    names = list(sample.columns.difference([config.target, *columns_of(attributes)]))
    for attribute in attributes if names else []:
        groups = attribute.groups(sample)
        labels = (groups == groups.mode()[0]).to_numpy()
        if min(labels.sum(), (~labels).sum()) < _MIN_MINORITY_ROWS:
            continue
        if (trial := _Trial(sample[names], labels, people)).errors_removed(names) >= _SUSPECT:
            yield (
                f"{_columns(trial.fewest(names, _SUSPECT))} can tell {attribute.name!r} for nearly "
                "everyone, so a model can use the group without its column. List any that only "
                "spells it under that column's `spelt_by`"
            )


def errors_removed(column: pd.Series, labels: np.ndarray) -> float:
    """How well one column tells the label, from 0 to 1.

    Always guessing the commoner label makes some errors. This is the share of them that one
    threshold on the column, or one guess for each of its values, avoids.
    """
    signs, baseline = np.where(labels, 1, -1), min(labels.sum(), (~labels).sum())
    if is_number(column) and column.nunique() > _MAX_LEVELS:  # a threshold, and missing apart
        below = pd.Series(signs).groupby(column.to_numpy(float, na_value=np.nan)).sum().cumsum()
        known = below.iloc[-1]
        margin = (abs(below) + abs(known - below)).max() + abs(signs.sum() - known)
    else:
        text = as_text(column)
        common = text.value_counts().index[: min(_MAX_LEVELS, len(text) // 20 + 2)]
        margin = abs(np.bincount(common.get_indexer(text) + 1, signs)).sum()
    return float(1 - (len(labels) - margin) / 2 / max(baseline, 1))


def _filled_for_one_outcome(
    table: pd.DataFrame, names: list[str], labels: np.ndarray
) -> dict[tuple[str, ...], float]:
    """Return the columns that only one outcome fills in, with the share of it that they cover.

    Who is asked a question may follow from other columns. If only children are, and no child has
    diabetes, then no diabetic was due to answer it, and it is no leak.
    """
    found = {}
    for has_outcome in labels, ~labels:
        filled = pd.DataFrame(dict(_one_sided(table[names], has_outcome)), range(len(table)))
        if _covered(filled, has_outcome) < _FILLED_SUSPECT:
            continue
        others = table.drop(columns=filled.columns)  # or two leaks would explain each other
        unexplained = [
            name
            for name in filled.columns
            if not _is_explained(others, filled[name].to_numpy(), has_outcome)
        ]
        if (share := _covered(filled[unexplained], has_outcome)) >= _FILLED_SUSPECT:
            found[tuple(unexplained)] = share
    return found


def _covered(filled: pd.DataFrame, has_outcome: np.ndarray) -> float:
    return float(filled[has_outcome].any(axis=1).mean())


def _one_sided(table: pd.DataFrame, has_outcome: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each column that hardly any row of the other outcome fills in, with the rows that do.

    The other outcome's usual value, such as 0, "N" or "no reason", counts as blank, unless that
    outcome has it only by a slip.
    """

    def is_one_sided(rows: np.ndarray) -> bool:
        return bool(rows[~has_outcome].mean() <= _SLIPS * rows[has_outcome].mean())

    for name in table.columns:
        codes = pd.factorize(table[name])[0]
        is_filled = codes >= 0
        if not is_one_sided(is_filled):
            is_filled &= codes != np.bincount(codes[is_filled & ~has_outcome]).argmax()
        if is_filled.sum() >= _MIN_MINORITY_ROWS and is_one_sided(is_filled):
            yield name, is_filled


def _is_explained(table: pd.DataFrame, is_filled: np.ndarray, has_outcome: np.ndarray) -> bool:
    """Learn who fills a column in from one outcome's rows, and see whether the other's would."""
    from sklearn.tree import DecisionTreeRegressor

    from fairrelease.decaf.metrics.features import LabelRates

    if table.columns.empty:
        return False
    random = np.random.default_rng(0)
    own, other = (
        random.permutation(np.flatnonzero(rows))[:_ROWS_OF_AN_OUTCOME]
        for rows in (has_outcome, ~has_outcome)
    )
    features = LabelRates(table.iloc[own], is_filled[own])
    tree = DecisionTreeRegressor(min_samples_leaf=_MIN_MINORITY_ROWS, random_state=0)
    tree.fit(features(table.iloc[own], is_fitted=True), is_filled[own])
    due = tree.predict(features(table.iloc[other])).mean()
    lacking = due - is_filled[other].mean()
    is_chance = lacking * (~has_outcome).sum() < _MIN_MINORITY_ROWS / 2
    return bool(is_chance or lacking < _UNEXPLAINED * is_filled[own].mean())


class _Trial:
    """Trees, and a linear model for sums and differences, tried on other people than they saw."""

    def __init__(self, table: pd.DataFrame, labels: np.ndarray, people: np.ndarray) -> None:
        from fairrelease.decaf.metrics.features import LabelRates

        random = np.random.default_rng(derive_seed(0, "leaks"))  # a simulated table may use 0 too
        kept = (_ROWS_OF_AN_OUTCOME / np.bincount(labels)).clip(max=1)[labels.astype(int)]
        is_seen = (random.random(people.max() + 1) < 0.7)[people]
        # Every row that is not trained on can be scored, which a rare outcome needs.
        seen = is_seen & (random.random(len(labels)) < kept)
        unseen = ~is_seen & (random.random(len(labels)) < (4 * kept).clip(max=1))
        features = LabelRates(table[seen], labels[seen])
        self._names, self._known = table.columns, dict[tuple[str, ...], float]()
        self._seen = features(table[seen], is_fitted=True), labels[seen]
        self._unseen = features(table[unseen]), labels[unseen], 1 / (4 * kept[unseen]).clip(max=1)

    def errors_removed(self, names: Sequence[str]) -> float:
        if (key := tuple(sorted(names))) not in self._known:
            self._known[key] = max(map(self._at_best_cutoff, self._scores(names)), default=0)
        return self._known[key]

    def leak(self, names: list[str]) -> list[str]:
        """Columns that are enough, if any are. A few can be tried harder than all."""
        if self.errors_removed(names) >= _LEAK:
            return self.fewest(names, _LEAK)
        if self.errors_removed(names) < _WORTH_A_LOOK:
            return []
        best = self._ranked(names)[:_FEW]
        return self.fewest(best, _LEAK) if self.errors_removed(best) >= _LEAK else []

    def fewest(self, names: list[str], enough: float) -> list[str]:
        """Take columns out while the rest still suffice, starting with those that tell least."""
        ranked, size = self._ranked(names), _MOST_CANDIDATES
        while self.errors_removed(ranked[:size]) < enough and size < len(ranked):
            size *= 2
        needed = ranked[:size]
        for name in ranked[:size][::-1][-2 * _MOST_CANDIDATES :]:
            if (others := [n for n in needed if n != name]) and self.errors_removed(
                others
            ) >= enough:
                needed = others
        return needed

    def _ranked(self, names: list[str]) -> list[str]:
        """By what a column tells alone, plus what the scores lose when it is shuffled."""
        inputs, labels, _ = self._unseen
        used, models = self._names.isin(names), self._models(names)
        worth = {}
        for name in names:
            shuffled = np.where(self._names == name, np.roll(inputs, len(inputs) // 2, 0), inputs)
            losses = (-self._at_best_cutoff(m.decision_function(shuffled[:, used])) for m in models)
            alone = errors_removed(pd.Series(inputs[:, self._names.get_loc(name)]), labels)
            worth[name] = min(losses) + alone
        return sorted(names, key=worth.__getitem__, reverse=True)

    def _scores(self, names: Sequence[str]) -> list[np.ndarray]:
        inputs = self._unseen[0][:, self._names.isin(names)]
        return [model.decision_function(inputs) for model in self._models(names)]

    def _models(self, names: Sequence[str]) -> list:
        from fairrelease.decaf.metrics.learners import quick_linear, quick_trees

        (inputs, labels), used = self._seen, self._names.isin(names)
        if len(np.unique(labels)) < 2 or len(np.unique(self._unseen[1])) < 2:
            return []
        trees = quick_trees()
        if len(names) <= _FEW:
            trees.set_params(max_iter=60, max_bins=255)
        with warnings.catch_warnings(action="ignore"):  # on a leak, the linear one cannot converge
            return [learner.fit(inputs[:, used], labels) for learner in (trees, quick_linear())]

    def _at_best_cutoff(self, scores: np.ndarray) -> float:
        _, labels, weights = self._unseen
        gains = pd.Series(np.where(labels, -weights, weights)).groupby(scores).sum().cumsum()
        errors = weights[~labels].sum() - max(gains.max(), 0)
        return float(1 - errors / min(weights[labels].sum(), weights[~labels].sum()))


def _columns(names: Sequence[str]) -> str:
    if len(names) == 1:
        return f"Column {names[0]!r}"
    return f"Columns {', '.join(map(repr, names[:-1]))} and {names[-1]!r}"


def _leaked(target: str, names: list[str], is_one_sided: bool) -> InputError:
    gives, each = ("gives", "its") if len(names) == 1 else ("give", "each one's")
    how = "as a copy of it or something derived from it would"
    if is_one_sided:
        how = "by being filled in for one outcome only (the other has a blank, or one fixed value)"
    remedy = f"Under `columns`, set {each} `type` to drop, or `decides_target: true`"
    if any(map(is_feature, names)):
        remedy = (
            "Keep only the rows of a child table that are known before the outcome, or drop the "
            "column that this is made from. Give that table or column `decides_target: true`"
        )
    return InputError(
        f"{_columns(names)} {gives} the target {target!r} away, {how}, and so would keep the "
        f"biased outcome in the release. {remedy} if it is a real cause."
    )
