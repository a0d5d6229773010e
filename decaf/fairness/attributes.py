"""Protected attributes, the columns that spell each, and the ways to group people by them.

A table seldom says who is a woman only once. Beside `sex` there is a title, beside `black` the
other one-hot flags, and beside an age its band. Leaving one of them out hides nothing, and changing
one alone makes a person who cannot exist. So debiasing and the audit deal in whole attributes.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from ..schema.columns import as_text, entropy, is_number
from ..schema.expressions import is_set
from ..schema.roles import groups_of
from .definitions import POOL

NO_FLAG, SEVERAL_FLAGS = "(none of these)", "(several of these)"

JUDGED_PEOPLE = 385  # tell a rate of one half to within 0.05
_LEAST_POOL = 50  # people

# A value settles another column where nearly all who have it agree there. By the share who must
# agree: how many people must be settled, of those with the commonest value and of the rest.
_ENOUGH = {0.9: 0.6, 0.98: 0.3}
_NEARLY_ALL, _FEW_NUMBERS = {0.9: 0.93}, 20  # for a measurement, which is otherwise a proxy
_EXPLAINED = 0.9  # or else, the share of its ranks' variance that a protected column must explain
_MOST_FLAGS, _LEAST_TOLD = 8, 0.02  # that are read together; each one's share of the entropy
_FEWEST = 5  # people; fewer would agree by chance
_RANGES = 64  # into which a number of more values is cut
_MOST_ROWS = 20_000

# Flags of one set are hardly ever raised together.
_OVERLAP = 0.08  # of what chance would give
_NOISY_OVERLAP = 0.4  # the same with stray ticks, or in rows that were drawn from noisy counts
_ONE_EACH = 0.85  # of the people, the share who then have exactly one flag of a whole set
_BY_CHANCE = 0.001  # at most so likely is it, for unrelated flags, that nobody has both


@dataclass(frozen=True)
class Attribute:
    """One protected trait.

    Attributes:
        protected: The column whose values are its groups, or the one-hot flags that each mark one.
        spelt_by: The other columns that say the same in other words.
        cuts: For a number, the points that divide it into groups.
        is_one_hot: Whether it is a set of flags. Its groups then take their flags' names.
    """

    protected: list[str]
    spelt_by: list[str] = field(default_factory=list)
    cuts: list[float] = field(default_factory=list)
    is_one_hot: bool = False

    @property
    def name(self) -> str:
        """What reports call it."""
        return " / ".join(map(str, self.protected))

    @property
    def columns(self) -> list[str]:
        """Every column that spells it."""
        return [*self.protected, *self.spelt_by]

    def groups(self, table: pd.DataFrame) -> pd.Series:
        """Return each primitive row's group."""
        if not self.is_one_hot:
            return groups_of(table[self.protected[0]], self.cuts)
        raised = np.column_stack([is_set(table[name]) for name in self.protected])
        neither = NO_FLAG if self.protected[1:] else f"not {self.name}"
        names = pd.Index([*map(str, self.protected), neither, SEVERAL_FLAGS], dtype="str")
        n_raised = raised.sum(axis=1)
        places = np.select([n_raised == 1, n_raised == 0], [raised.argmax(axis=1), -2], -1)
        return pd.Series(names[places])


def columns_of(attributes: Iterable[Attribute]) -> list[str]:
    """Return every column that spells one of these attributes."""
    return list(dict.fromkeys(name for attribute in attributes for name in attribute.columns))


@dataclass(frozen=True)
class Grouping:
    """One way to divide people: by an attribute, or by several together.

    Attributes:
        apart: If given, only these groups stand alone, and all others form one pool.
    """

    attributes: Sequence[Attribute]
    apart: Collection[str] | None = None

    @property
    def name(self) -> str:
        """What reports call it, with or without a pool."""
        return " & ".join(attribute.name for attribute in self.attributes)

    @property
    def protected(self) -> list[str]:
        """The columns whose values make its groups."""
        return [name for attribute in self.attributes for name in attribute.protected]

    def groups(self, table: pd.DataFrame) -> pd.Series:
        """Return each primitive row's group."""
        first, *others = (attribute.groups(table) for attribute in self.attributes)
        groups = first.str.cat(others, sep=" & ") if others else first
        return groups if self.apart is None else groups.where(groups.isin(self.apart), POOL)

    def pooled(self, sizes: pd.Series) -> "Grouping | None":
        """Pool the groups that have too few people to be judged alone, if several have.

        Ninety small nationalities can be two people in five, and none of them shows a gap alone.
        """
        small = sizes.drop(sizes.nlargest(1).index).loc[lambda people: people < JUDGED_PEOPLE]
        if len(small) < 2 or small.sum() < _LEAST_POOL:
            return None
        return replace(self, apart=frozenset(sizes.index.difference(small.index)))


def plain_attributes(
    protected: Iterable[str], cuts: Mapping[str, Sequence[float]]
) -> list[Attribute]:
    """Take each protected column as an attribute of its own, where no rows say which to join."""
    return [Attribute([name], cuts=[*cuts.get(name, ())]) for name in protected]


def groupings(attributes: Sequence[Attribute]) -> list[Grouping]:
    """Return a grouping for each attribute and, last, one for their intersection."""
    together = [Grouping(attributes)] if len(attributes) > 1 else []
    return [*(Grouping([attribute]) for attribute in attributes), *together]


def find_attributes(
    people: pd.DataFrame,
    protected: Sequence[str],
    cuts: Mapping[str, Sequence[float]],
    declared: Mapping[str, Sequence[str]],
    taken: Collection[str] = (),
) -> list[Attribute]:
    """Join each protected column with the columns that spell it.

    Args:
        people: One primitive row of each person, in random order.
        declared: By protected column, the columns that spell it. For these, no others are sought.
        taken: Columns that have another role, and are not joined unless they are declared.
    """
    people = people[:_MOST_ROWS]
    free = [name for name in people if name not in taken]
    flags = _flags(people)
    attributes: list[Attribute] = []
    # A rare flag shows that it belongs to a set only beside the common ones, so those go first.
    for name in sorted(protected, key=lambda n: (n not in declared, -flags.sum().get(n, 0))):
        if name in (marked := [each for attribute in attributes for each in attribute.protected]):
            continue
        others = [other for other in declared.get(name, free) if other != name]
        unmarked = [other for other in others if other not in marked]
        one_hot = [name] if name in cuts else _one_hot_set(flags, name, unmarked, name in declared)
        marking = [other for other in protected if other in one_hot]
        attribute = Attribute(marking, [], [*cuts.get(name, ())], is_one_hot=len(one_hot) > 1)
        if name in declared:
            others = [other for each in marking for other in declared.get(each, ())]
        else:
            others = [*one_hot, *_spellings(people, attribute, others)]
        spelt_by = [other for other in people if other in others and other not in marking]
        attributes.append(replace(attribute, spelt_by=spelt_by))
    return sorted(attributes, key=lambda attribute: [*protected].index(attribute.protected[0]))


def _flags(people: pd.DataFrame) -> pd.DataFrame:
    """Return the columns that only say yes or no, as booleans, with the most often raised first."""
    raised = {name: is_set(column) for name, column in people.items() if column.nunique() <= 2}
    # One that is never raised may be a rare flag that was concealed, unless it has other words.
    flags = pd.DataFrame({n: f for n, f in raised.items() if f.any() or people[n].nunique() == 1})
    return flags[flags.sum().sort_values(ascending=False, kind="stable").index]


def _one_hot_set(
    flags: pd.DataFrame, name: str, others: Collection[str], is_declared: bool
) -> list[str]:
    """Return a column, and then each flag that is raised only where those before it are not.

    Noise raises some together. That is allowed for where the owner has declared the set, or where
    it plainly divides everyone.
    """

    def joined(overlap: float) -> list[str]:
        found = [name]
        for other in (other for other in flags if other in others):
            is_marked = flags[found].any(axis=1)
            share, n_raised = is_marked.mean(), flags[other].sum()
            is_apart = (is_marked & flags[other]).sum() <= overlap * share * n_raised
            if is_apart and (is_declared or (1 - share) ** n_raised <= _BY_CHANCE):
                found.append(other)
        return found

    if name not in flags:
        return [name]
    noisy = joined(_NOISY_OVERLAP)
    is_whole = len(noisy) > 2 and (flags[noisy].sum(axis=1) == 1).mean() >= _ONE_EACH
    return noisy if is_declared or is_whole else joined(_OVERLAP)


def _spellings(people: pd.DataFrame, attribute: Attribute, others: list[str]) -> list[str]:
    """Return the columns that settle a person's group, or that the attribute's values settle."""
    groups = pd.factorize(attribute.groups(people))[0]
    values = groups if attribute.is_one_hot else _cells(people[attribute.protected[0]])
    cells = {name: _cells(people[name]) for name in others}
    found = [name for name in others if _spells(people[name], cells[name], groups, values)]
    flags = {name: codes for name, codes in cells.items() if codes.max() == 1}
    while together := _telling({n: flags[n] for n in flags if n not in found}, groups):
        found += together
    return found


def _spells(column: pd.Series, cells: np.ndarray, groups: np.ndarray, values: np.ndarray) -> bool:
    """Whether one column does. A blank may say something, or only that nobody asked."""
    is_filled = column.notna().to_numpy()
    is_measured = is_number(column) and column.nunique() > _FEW_NUMBERS
    if is_measured:  # a date of birth follows an age, though that was taken in many years
        ranks, known = column[is_filled].astype(float).rank(), values[is_filled]
        n_values = len(np.unique(known))
        unexplained = ((ranks - ranks.groupby(known).transform("mean")) ** 2).sum()
        if unexplained < (1 - _EXPLAINED) * ranks.var() * (len(ranks) - _FEWEST * n_values):
            return True
    enough = _NEARLY_ALL if is_measured else _ENOUGH
    return any(
        _settles(cells[rows], groups[rows], enough) or _settles(values[rows], cells[rows], enough)
        for rows in ([slice(None)] if is_filled.all() else [is_filled, slice(None)])
    )


def _telling(flags: Mapping[str, np.ndarray], groups: np.ndarray) -> list[str]:
    """Return a few columns of two values that settle the group together, as one-hot titles do."""

    def cells(names: Iterable[str]) -> np.ndarray:
        return sum((flags[name] << at for at, name in enumerate(names)), np.zeros_like(groups))

    def doubt(names: Iterable[str]) -> float:
        known = cells(names)
        return entropy(known * (groups.max() + 1) + groups) - entropy(known)

    chosen, least = list[str](), _LEAST_TOLD * entropy(groups)
    while flags and len(chosen) < _MOST_FLAGS:
        left, best = min((doubt([*chosen, name]), at) for at, name in enumerate(flags))
        if doubt(chosen) - left <= least:
            break
        chosen.append(list(flags)[best])
    for name in chosen[:]:  # a mere proxy may have come first
        if doubt(other for other in chosen if other != name) - doubt(chosen) <= least:
            chosen.remove(name)
    return chosen if _settles(cells(chosen), groups, _NEARLY_ALL) else []


def _cells(column: pd.Series) -> np.ndarray:
    """Number a column's values, or the ranges of a number that has very many."""
    if is_number(column) and column.nunique() > 2 * _RANGES:
        return (column.rank(pct=True) * _RANGES).fillna(-1).to_numpy(int) + 1
    return pd.factorize(as_text(column))[0]


def _settles(known: np.ndarray, told: np.ndarray, enough: Mapping[float, float]) -> bool:
    """Whether one column tells another often enough, both its commonest value and the rest.

    A title tells a sex. "Husband" and "Wife" do not, since few women are wives.
    """
    is_commonest = told == np.bincount(told, minlength=1).argmax()
    if (~is_commonest).sum() < 4 * _FEWEST:
        return False
    pairs = pd.factorize(known * (told.max() + 1) + told)[0]
    agreeing, alike = np.bincount(pairs)[pairs], np.bincount(known)[known]
    return any(
        min(is_settled[is_commonest].mean(), is_settled[~is_commonest].mean()) >= share
        for agreement, share in enough.items()
        for is_settled in [agreeing >= np.maximum(agreement * alike, _FEWEST)]
    )
