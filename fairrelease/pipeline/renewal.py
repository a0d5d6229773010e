"""Make tonight's rows from the last release's: keep most, and take the rest from tonight's model.

Two models of nearly the same rows differ by luck, and a team that retrained on each would change
many decisions for nothing. So a row is replaced only if it is due, or if its kind has become rarer.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

from fairrelease.config import Config
from fairrelease.decaf.histories.features import count_of
from fairrelease.decaf.histories.linked import MAIN, Linked
from fairrelease.decaf.histories.preparation import Outline
from fairrelease.decaf.metrics.features import Features
from fairrelease.decaf.metrics.learners import Trees
from fairrelease.decaf.schema.encoders import Bins
from fairrelease.decaf.schema.roles import is_favourable
from fairrelease.decaf.schema.rows import RARE_BELOW, RealRows, number_rows
from fairrelease.decaf.schema.scales import primitive, primitive_table
from fairrelease.decaf.schema.schema import Schema
from fairrelease.decaf.seeds import even_noise
from fairrelease.pipeline.outputs import Turnover
from fairrelease.tables import rows_within

View = Callable[[str, pd.DataFrame], pd.DataFrame]

_CELLS, _MOST_ROWS = 10_000_000, 50_000  # of each table, that are compared
_LEAST_GAIN = 16  # the square of the standard errors by which a kind of row must have changed


@dataclass(frozen=True)
class Renewal:
    """Replaces some of one part's rows. Tables have the model's view of the published columns.

    Attributes:
        schema, real: Of tonight's model, and the concealed rows that it was trained on.
    """

    config: Config
    schema: Schema
    real: RealRows
    turnover: Turnover

    def of(
        self, old: pd.DataFrame, days: np.ndarray, fresh: pd.DataFrame, seed: int
    ) -> tuple[pd.DataFrame, np.ndarray, int]:
        """Return as many rows as `fresh` has, the day on which each was made, and how many are old.

        An old row keeps its place, and so its made-up identifiers.
        """
        old = _clipped(self.schema, old)
        before, after = primitive_table(old), primitive_table(fresh)
        is_allowed = _allowed(self.schema, RealRows.of(before), after, self.real.table)
        if not is_allowed.any():
            return fresh, np.full(len(fresh), self.turnover.day), 0
        kept, turns = self._choose(before, after, is_allowed, days, seed)
        kept = kept[: len(fresh)]
        taken = np.sort(turns[: len(fresh) - len(kept)])

        staying = kept[kept < len(fresh)]
        order = np.append(staying, np.setdiff1d(np.arange(len(fresh)), staying)).argsort()
        rows = pd.concat([old.iloc[kept].astype(fresh.dtypes), fresh.iloc[taken]])
        made_on = np.append(days[kept], np.full(len(taken), self.turnover.day))
        return rows.iloc[order].reset_index(drop=True), made_on[order], len(kept)

    def of_people(
        self, old: Linked, days: np.ndarray, fresh: Linked, view: View, outline: Outline, seed: int
    ) -> tuple[Linked, np.ndarray, int]:
        """The same for histories as they are published. A person stays or goes with all their rows.

        `view` gives one table's columns that the model sees.
        """
        # A key or a time that was moved could meet another.
        config, n_rows = self.config, len(fresh.tables[MAIN])
        fixed = {n: [*config.keys_into(n), *outline.courses[n].order_by] for n in old.tables}
        old = old.map(lambda n, rows: _clipped(outline.schemas.get(n, Schema({})), rows, fixed[n]))
        before, after = (side.map(view).primitive for side in (old, fresh))
        is_allowed = np.ones(old.n_people, bool)
        for name, schema in outline.schemas.items():
            real = self.real.table if name == MAIN else None
            rows = _allowed(schema, before.rows(name), after.tables[name], real)
            is_allowed[old.people(name)[~rows]] = False
        for name in old.tables:  # or a number of rows that too few have tonight would stay
            owners = old.people_of_owners(name)
            is_allowed[owners[old.counts(name) > outline.courses[name].longest]] = False
        if not is_allowed.any():
            return fresh, np.full(n_rows, self.turnover.day), 0
        firsts = [
            outline.features.beside(side)[side.places(MAIN) == 0]
            .dropna(axis=1, how="all")
            .assign(**{count_of(MAIN): side.counts(MAIN)})
            .reset_index(drop=True)
            for side in (before, after)
        ]
        then = firsts[0].reindex(columns=firsts[1].columns)
        kept, turns = self._choose(then, firsts[1], is_allowed, days[old.places(MAIN) == 0], seed)
        is_kept = np.isin(old.owners[MAIN], kept)
        n_taken = fresh.counts(MAIN)[turns].cumsum().searchsorted(n_rows - is_kept.sum()) + 1
        mixed = Linked.joined([old.take(kept), fresh.take(turns[:n_taken])]).head(n_rows)
        made_on = np.append(days[is_kept], np.full(n_rows, self.turnover.day))[:n_rows]
        return mixed, made_on, min(int(is_kept.sum()), n_rows)

    def _choose(
        self,
        old: pd.DataFrame,
        fresh: pd.DataFrame,
        is_allowed: np.ndarray,
        days: np.ndarray,
        seed: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the old rows that stay, and the fresh ones in the order to take them in."""
        random = np.random.default_rng(seed)
        (old_odds, old_keys), (fresh_odds, fresh_keys) = self._compare(old, fresh, is_allowed)
        is_due = self._due(days, even_noise([*old_keys, days], random.random()))
        may_stay, share = is_allowed & ~is_due, 1 - self.turnover.share
        draws = even_noise([*old_keys, may_stay], random.random())
        kept = np.flatnonzero(may_stay & (draws < share * old_odds.clip(max=1)))
        # Of each kind of row, the fresh ones make up what the kept ones lack.
        lacking = 1 - share * may_stay.sum() / is_allowed.sum() / fresh_odds.clip(1)
        turns = even_noise(fresh_keys, random.random()) / lacking.clip(1e-3)
        return kept, turns.argsort(stable=True)

    def _due(self, days: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """Mark the oldest rows, at the slowest steady pace that replaces every one in time."""
        order, turnover = np.lexsort([draws, days]), self.turnover
        left = (days[order] + turnover.longest - turnover.day).clip(0)
        needed = np.arange(1, len(days) + 1) * turnover.elapsed / (turnover.elapsed + left)
        return order.argsort() < np.ceil(needed.max())

    def _compare(
        self, old: pd.DataFrame, fresh: pd.DataFrame, is_allowed: np.ndarray
    ) -> Sequence[tuple[np.ndarray, list[np.ndarray]]]:
        """For each table's rows: how many fresh ones of its kind there are to one old, and keys.

        The kinds ignore the target, since choosing rows by it could undo their repair. Rows that
        are taken evenly along the keys keep each group's labels as balanced as all of them are.
        """
        config = self.config
        features = Features(fresh.drop(columns=self.schema.with_equivalents([config.target])))
        size = rows_within(_CELLS, len(features.names), _MOST_ROWS)
        share = min(size / max(len(old), len(fresh)), 1)
        samples = [table[: max(round(share * len(table)), 1)] for table in (old[is_allowed], fresh)]
        inputs = [features(sample) for sample in samples]
        is_fresh = np.repeat([False, True], [len(sample) for sample in samples])
        trees = Trees(max_iter=12, learning_rate=0.5, max_leaves=8, least_gain=_LEAST_GAIN)
        trees.fit(np.vstack(inputs), is_fresh)
        labels = is_favourable(samples[1][config.target], config.favourable)
        linear = Ridge(10, solver="cholesky").fit(inputs[1], labels)

        def scored(table: pd.DataFrame) -> np.ndarray:
            chunks = (features(table[at : at + size]) for at in range(0, len(table), size))
            return np.hstack([(trees.decision_function(c), linear.predict(c)) for c in chunks])

        def keys(table: pd.DataFrame, scores: np.ndarray) -> list[np.ndarray]:
            groups = number_rows(table[table.columns.intersection(config.protected)])
            return [scores, is_favourable(table[config.target], config.favourable), groups]

        # The trees only tell the kinds apart. They stop short of the odds, so those are counted.
        (old_leaves, old_scores), (fresh_leaves, fresh_scores) = scored(old), scored(fresh)
        kinds, distinct = pd.factorize(np.append(old_leaves, fresh_leaves))
        old_kinds, fresh_kinds = np.split(kinds, [len(old)])
        n_old = np.bincount(old_kinds[is_allowed], minlength=len(distinct))
        odds = (np.bincount(fresh_kinds, minlength=len(distinct)) + 0.5) / (n_old + 0.5)
        return [
            (odds[old_kinds], keys(old, old_scores)),
            (odds[fresh_kinds], keys(fresh, fresh_scores)),
        ]


def _clipped(schema: Schema, old: pd.DataFrame, fixed: Sequence[str] = ()) -> pd.DataFrame:
    """Bring numbers inside tonight's range. Dropping their rows would wear a tail away."""
    tied = {*fixed, *schema.scales, *(name for each in schema.constraints for name in each.columns)}
    clipped = {
        name: old[name].clip(bins.lows[0], bins.highs[-1])
        for name, bins in schema.encoders.items()
        if isinstance(bins, Bins) and name in old and name not in tied
    }
    return pd.DataFrame({**old, **clipped}, copy=False)


def _allowed(
    schema: Schema, old: RealRows, fresh: pd.DataFrame, real: pd.DataFrame | None
) -> np.ndarray:
    """Which rows have only values that tonight's source may show, and obey its rules.

    Without the `real` rows, their numbers are those that the encoders list.
    """
    rows, allowed = old.table, np.ones(len(old.table), bool)
    for name, column in rows.items():
        encoder = schema.encoders[name]
        allowed &= (encoder.encode(column) >= 0) & encoder.is_in_range(column)
        if isinstance(encoder, Bins):
            known = pd.Series(encoder.listed or encoder.lows) if real is None else real[name]
            allowed &= ~_have_left(old, name, fresh[name], primitive(known))
    for rule in [*schema.equivalences, *schema.rules]:
        if {*rule.columns} <= {*rows}:
            allowed &= ~rule.broken(rows, schema.scales)
    return allowed


def _have_left(old: RealRows, name: str, fresh: pd.Series, real: pd.Series) -> np.ndarray:
    """Which numbers were the source's own, such as codes and list prices, and no longer are.

    Where the model also makes numbers up, those are the ones that recur among people.
    """
    values = old.table[name]
    is_unknown = values.notna() & ~values.isin(real.dropna()) & ~values.isin(fresh.dropna())
    if not fresh.dropna().isin(real).all():
        is_unknown &= old.support([name]) >= RARE_BELOW
    return is_unknown.to_numpy(bool)
