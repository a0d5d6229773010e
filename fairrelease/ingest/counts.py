"""Exact counts over a source, gathered one part at a time."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fairrelease.config import Config
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.fairness.attributes import (
    JUDGED_PEOPLE,
    Attribute,
    groupings,
    plain_attributes,
)
from fairrelease.decaf.schema.columns import as_text, is_number
from fairrelease.decaf.schema.constraints import Constraint, read_rules
from fairrelease.decaf.schema.roles import groups_of, is_favourable
from fairrelease.decaf.schema.scales import primitive_table, scales_of
from fairrelease.ingest.parsing.text import first_row
from fairrelease.records import Record

_MAX_EXAMPLES = 20_000
_MOST_WEIGHT = 1e30  # so that the square of their sum fits a float
_TAUGHT_ROWS = 1_000  # of a group; a learner treats one of fewer partly by luck
_MOST_MULTIPLE, _MOST_ROWS = 10, 1_000_000


class SourceCounts(Record):
    """What validation needs of a source. It holds no value of any cell."""

    rows: int
    missing: dict[str, int]
    second_largest: dict[str, int]  # the rows in that group or outcome, by column
    unread: int = 0  # with `privacy`, the people with misfit cells beyond the tolerated share
    multiple: int = 1  # of `rows`, which a dataset needs where weights shrink a group

    def rows_to_make(self, config: Config) -> int:
        """How many rows each dataset gets."""
        return config.rows or self.multiple * self.rows


def usable_weights(column: pd.Series) -> np.ndarray:
    """A column of weights as floats. Raises `InputError` if one is missing, negative or absurd."""
    weights = column.to_numpy(float, na_value=np.nan)
    if len(unfit := column[~(np.isfinite(weights) & (weights >= 0))]):
        raise InputError(
            f"The weights in {column.name!r} must all be numbers of 0 or more, and one is missing "
            f"or negative ({first_row(unfit)}); give it a weight, or 0 to leave the row out."
        )
    if (largest := weights.max(initial=0)) and not 1 / _MOST_WEIGHT <= largest <= _MOST_WEIGHT:
        raise InputError(
            f"The weights in {column.name!r} are too {'large' if largest > 1 else 'small'} to "
            f"compute with ({first_row(column[weights == largest])}); correct that one, or scale "
            f"them all so that the largest is between {1 / _MOST_WEIGHT:g} and {_MOST_WEIGHT:g}."
        )
    return weights


class SourceCounter:
    """Counts the rows that have a target and obey the rules, and those that do not."""

    def __init__(self, config: Config, identifiers: list[str]) -> None:
        self._config, self._rules = config, read_rules(config.rules)
        self.rows = self.rows_without_target = self.rows_without_weight = self.rows_without_key = 0
        self.unread, self.missing = 0, Counter[str]()
        self.rule_breakers = Counter[str]()
        self._kept_breakers = Counter[str]()
        self.classes = Counter[str]()
        self._group_counts: list[pd.DataFrame] = []
        self.examples = pd.DataFrame()  # the first row with each mix of protected and target values
        self.id_ends: dict[str, list[float]] = {name: [] for name in identifiers}

    def usable(self, part: pd.DataFrame) -> pd.DataFrame:
        """Count a part, and return the rows of it that a release is made from."""
        for key, ends in self.id_ends.items():  # of all rows: one that is left out is real too
            if is_number(part[key]) and part[key].count():
                ends += [part[key].min(), part[key].max()]
        rows = part.dropna(subset=self._config.target)
        self.rows_without_target += len(part) - len(rows)
        if self._config.privacy:  # or one such row would stop the run
            n_rows, rows = len(rows), rows.dropna(subset=self._config.entity_key)
            self.rows_without_key += n_rows - len(rows)
        if name := self._config.weights:
            weights = usable_weights(rows[name])
            self.rows_without_weight += int((weights == 0).sum())
            rows = rows[weights > 0]
        for rule in self._rules:
            broken = self._breaking(rule, rows[rule.columns])
            if rule.derived and self._config.privacy:
                # What a formula allows for rounding depends on other rows, so one person could
                # decide whether many are left out.
                self._kept_breakers[rule.text] += int(broken.sum())
                continue
            self.rule_breakers[rule.text] += int(broken.sum())
            rows = rows[~broken]
        self.rows += len(rows)
        self.missing.update(rows.isna().sum().to_dict())
        if len(rows):
            self._count_roles(rows)
        return rows

    def unlabelled(self, part: pd.DataFrame) -> pd.DataFrame:
        """Return a part's rows that lack a target. No model learns them, but all judge them."""
        config = self._config
        rows = part[part[config.target].isna()].dropna(how="all")
        if config.privacy:
            rows = rows.dropna(subset=config.entity_key)
        if config.weights:
            weights = rows[config.weights].to_numpy(float, na_value=np.nan)
            rows = rows[np.isfinite(weights) & (weights > 0)]
            usable_weights(rows[config.weights])
        if len(rows):  # Male beside male would otherwise become a group of its own
            self._keep_examples(primitive_table(rows[[*config.protected, config.target]]))
        return rows

    @property
    def rows_read(self) -> int:
        """How many rows the source has, those that were left out included."""
        left_out = self.rows_without_target + self.rows_without_weight + self.rule_breakers.total()
        return self.rows + left_out + self.rows_without_key

    def require_rows(self) -> None:
        """Raise `InputError` if no row is left, or if most rows break the rules."""
        left_out = self.rule_breakers.total()
        if left_out > self.rows or 2 * max(self._kept_breakers.values(), default=0) > self.rows:
            ((rule, n_rows),) = (self.rule_breakers + self._kept_breakers).most_common(1)
            raise InputError(
                f"{n_rows:,} of the source's {self.rows + left_out:,} rows break the rule "
                f"{rule!r}; correct the rule."
            )
        if not self.rows and self.rows_without_weight:
            raise InputError(f"Every row's {self._config.weights!r} is 0; check `weights`.")
        if not self.rows:
            raise InputError(
                f"No row has a value for {self._config.target!r}; check `source` and `target`."
            )

    def groups(self, attributes: Sequence[Attribute] = ()) -> pd.DataFrame:
        """Count the rows, the favourable ones and the weight in each group of each attribute.

        Where there are several attributes, the groups of all of them together are there too.
        """
        counts = pd.concat(self._group_counts)
        values, counts = counts.index.to_frame(index=False), counts.reset_index(drop=True)
        uncut = [replace(each, cuts=[]) for each in self._or_plain(attributes)]  # they are cut
        return pd.concat({g.name: counts.groupby(g.groups(values)).sum() for g in groupings(uncut)})

    def counts(self, attributes: Sequence[Attribute] = ()) -> SourceCounts:
        """Return the counts for a snapshot. One-hot flags have their attribute's groups."""
        groups, attributes = self.groups(attributes), self._or_plain(attributes)
        favourable = groups.loc[attributes[0].name, "favourable"].sum()
        sizes = {self._config.target: [favourable, self.rows - favourable]}
        sizes |= {n: groups.loc[each.name, "rows"] for each in attributes for n in each.protected}
        second = {name: int(sorted([0, *rows])[-2]) for name, rows in sizes.items()}
        return SourceCounts(
            rows=self.rows,
            missing=self.missing,
            second_largest=second,
            unread=self.unread,
            multiple=self._multiple(groups),
        )

    @property
    def notes(self) -> list[str]:
        """Sentences for the owner about rows that were left out, and groups that are too small."""
        config, few = self._config, 2 * self._config.rare_below
        notes = [
            f"{n_rows:,} source rows break the rule {rule!r}, and were left out"
            for rule, n_rows in self.rule_breakers.items()
            if n_rows
        ]
        if config.weights:
            notes.append(
                f"The release and its audit stand for the population that {config.weights!r} "
                "describes, so that column is left out, and the released rows need no weights"
            )
        if self.rows_without_weight:
            notes.append(f"{self.rows_without_weight:,} source rows weigh 0, and were left out")
        groups = self.groups()
        sizes = {name: list(groups.loc[name, "rows"]) for name in config.protected}
        for name, counts in (sizes | {config.target: list(self.classes.values())}).items():
            if small := sum(size < few for size in counts):
                notes.append(
                    f"Under {few} rows have {small} of the values of {name!r}: too few to learn "
                    "or to audit, so the release may lack them"
                )
        return notes

    def _breaking(self, rule: Constraint, rows: pd.DataFrame) -> np.ndarray:
        """With `privacy`, a row breaks a rule that cannot be worked out for it."""
        try:
            scales = scales_of(rows)
            if self._config.privacy:  # whether timestamps are all at midnight depends on each row
                scales = {name: replace(scale, calendar=None) for name, scale in scales.items()}
            return rule.broken(primitive_table(rows), scales)
        except (ArithmeticError, ValueError, TypeError, NotImplementedError) as error:
            if isinstance(error, InputError) or not self._config.privacy:
                raise
        if len(rows) < 2:
            return np.ones(len(rows), bool)
        halves = rows.iloc[: len(rows) // 2], rows.iloc[len(rows) // 2 :]
        return np.concatenate([self._breaking(rule, half) for half in halves])

    def _multiple(self, groups: pd.DataFrame) -> int:
        """A survey weights back a minority that it sought out, which leaves few rows to teach."""
        judged = groups[groups["rows"] >= JUDGED_PEOPLE]
        totals = groups["weight"].groupby(level=0).transform("sum")[judged.index]
        lacking = judged["rows"].clip(upper=_TAUGHT_ROWS) / (judged["weight"] / totals * self.rows)
        most = min(_MOST_MULTIPLE, _MOST_ROWS // max(self.rows, 1))
        return max(1, min(int(max(lacking, default=1)), most))

    def _count_roles(self, rows: pd.DataFrame) -> None:
        config = self._config
        roles = primitive_table(rows[[*config.protected, config.target]])
        target = roles[config.target]
        counted = pd.DataFrame({"rows": 1, "favourable": is_favourable(target, config.favourable)})
        counted["weight"] = usable_weights(rows[config.weights]) if config.weights else 1
        groups = [groups_of(roles[name], config.cuts.get(name, ())) for name in config.protected]
        self._group_counts.append(counted.groupby(groups).sum())
        if not is_number(target):
            self.classes.update(as_text(target).value_counts().to_dict())
        self._keep_examples(roles)

    def _keep_examples(self, roles: pd.DataFrame) -> None:
        self.examples = pd.concat([self.examples, roles]).drop_duplicates()[:_MAX_EXAMPLES]

    def _or_plain(self, attributes: Sequence[Attribute]) -> Sequence[Attribute]:
        return attributes or plain_attributes(self._config.protected, self._config.cuts)
