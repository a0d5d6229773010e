"""Find the numbers that belong to one person, household or firm, however many rows have them.

Only evidence of safety makes a value public. Where that is overlooked, it stays private.

A salary of 43,217.55 in ten rows looks like a value that ten people share, and nothing in the table
need say otherwise. So a number is one holder's unless something shows that strangers have it:

- it is crowded, as an age is, so that chance explains its recurrence;
- it is round, as 30,000, 19.99 and -999 are;
- it is short, and on a list that many choose from, as a postcode or a tariff is;
- or it is widely held, as a minimum wage is.

The last two count only if the rows that share it do not look like one person's.
"""

import re
from collections.abc import Callable, Collection, Sequence
from functools import cache, cached_property

import numpy as np
import pandas as pd

from ..schema.columns import common_step, is_number
from ..schema.rows import RealRows
from ..schema.scales import DAY, kind_of
from .personal import words_of

_ROUND, _SHORT = 3, 5  # digits; a postcode or a diagnosis is short, and a reference is not
_YEAR_OR_ROUNDING = re.compile(r"(?<!\d)(19|20)\d\d(?!\d)|(00+1?|99+)(?!\d)|(?<!\d)0+")
_NEIGHBOURS = 5  # on either side
_EVEN_GAPS, _LATTICE = 0.75, 0.6  # a gap over the next; the share of values that have such gaps
_ENDING = re.compile(r"(9+[5-8]?|000+1)$")
_MACHINE_LIMITS = {str(2**bits - less) for bits in (15, 16, 31, 32, 63) for less in (0, 1)}
_SPIKE_SHARE, _SPIKE_PEOPLE = 0.01, 200

_WIDE_SHARE, _WIDE_PEOPLE = 0.05, 50
_LIST_MEDIAN, _LIST_MEAN = 5, 15  # people who share a value; a household has fewer
_HEAP, _HEAP_TIMES = 12, 5  # people; times those of the usual value
_CODE_LISTS = re.compile(
    r"(^| )(zip|post(al)? ?code|postal|plz|pin ?code|cep|fips|country|nationality|province"
    r"|county|city|town|district|diagn\w+|diag|dx|icd|cpt|drg|naics|occupation|industry|specialty"
    r"|product|sku|state|municipality|borough|neighbou?rhood|job( title)?|department|language"
    r"|brand|drug|medication|procedure)( ?(code|name|\d+))*$"
)
_NUMBERED = r"( ?(id|key|no|nr|nbr|num|number))?"
_CENSUS_AREAS = re.compile(  # which are drawn so that each has hundreds of people or more
    r"(^| )((census ?)?tract(ce)?|(census ?)?block ?group|geo ?id|puma|zcta|[lm]soa|output area)"
    rf"( ?(code|cd|fips|\d+))*{_NUMBERED}$"
)
_OF_A_CODE = re.compile(r"(^| )(lat(itude)?|lon(g|gitude)?|lng|easting|northing|price|tariff)( |$)")

_CONSTANT = 0.7  # Cohen's kappa between two rows of one person; a tenth of cells may be mistyped
_FEWEST_PAIRS, _MOST_PAIRS, _MOST_ROWS = 25, 3_000, 50_000
_FEW_TRAITS = 3


def find_private_numbers(
    real: RealRows, protected: Sequence[str], public: Collection[str]
) -> dict[str, np.ndarray]:
    """By column, the primitive numbers that recur without a sign that strangers share them."""
    rows = real.primitive
    sharing = _Sharing(rows.table, protected)
    found = {n: _private_values(rows, n, kind_of(real.table[n]), sharing) for n in real.table}
    found = {name: values for name, values in found.items() if len(values)}
    exempt = public_columns(rows, protected, public, private=found) if found else set()
    return {name: values for name, values in found.items() if name not in exempt}


def _private_values(real: RealRows, name: str, kind: str | None, sharing: "_Sharing") -> np.ndarray:
    column = real.table[name]
    if not is_number(column):
        return np.empty(0)
    is_counted = real.first_of_each(pd.factorize(column)[0] + 1)
    counted = column[is_counted].dropna().to_numpy()
    values, holders = np.unique(counted[np.isfinite(counted)], return_counts=True)
    if not (holders > 1).any():
        return values[:0]

    is_sparse = ~_is_crowded(values)
    recurs, digits = is_sparse & (holders > 1), np.full(len(values), np.inf)
    are_days = kind in ("date", "datetime") and not (values % DAY).any()
    digits[recurs] = (_digits_of_days if are_days else _digits)(values[recurs])
    is_precise = is_sparse & (digits > _ROUND)
    is_private = is_precise & recurs
    if not is_private.any():
        return values[:0]

    test = cache(lambda: sharing.test_for(name, is_counted))

    def are_shared(which: np.ndarray) -> bool:
        return test()(values[which])

    if (is_list(holders[is_precise]) or is_heaped(holders[is_precise])) and are_shared(is_private):
        typical = np.median(np.repeat(digits[is_private], holders[is_private]))
        is_private &= (typical > _SHORT) | (digits > _SHORT + 1)
    is_wide = is_widely_held(holders, real.n_people)
    if is_private.sum() < is_precise.sum() / 2:  # a spike among unique numbers, such as a cap
        is_wide |= holders >= max(_SPIKE_SHARE * real.n_people, _SPIKE_PEOPLE)
    # Among many that are private, the largest is only the largest firm's.
    if holders[is_private & is_wide].sum() > holders[is_private].sum() / 2:
        wide = np.flatnonzero(is_private & is_wide)
        is_private[[place for place in wide if are_shared(np.array([place]))]] = False
    if is_private.sum() > recurs.sum() / 2:
        # Among 1,000 households' incomes, some end in 00 or 99 by chance, and one may be 111,111.
        # A true sentinel lies beyond the others.
        is_among = (values > values[is_private][0]) & (values < values[is_private][-1])
        is_few = holders <= 2 * holders[is_private].max()
        is_private |= recurs & is_few & ((digits > 0) | (is_among & (values != 0)))
    return values[is_private]


def _is_crowded(values: np.ndarray) -> np.ndarray:
    """Whether half of the possible numbers around each are taken, on the column's own scale."""
    places, numbers = np.arange(len(values)), values.astype(float)
    first, last = (places - _NEIGHBOURS).clip(0), (places + _NEIGHBOURS).clip(max=places[-1])
    span = numbers[last] - numbers[first]
    is_crowded = (span <= 2 * (last - first) * common_step(values)) & (last > first)

    # Month ends, or ages that were standardised, have no common step, but follow each other evenly.
    gaps = np.diff(numbers)
    is_even = np.minimum(gaps[1:], gaps[:-1]) >= _EVEN_GAPS * np.maximum(gaps[1:], gaps[:-1])
    if len(is_even) > 2 and is_even.mean() >= _LATTICE:
        is_crowded |= np.convolve(is_even, [1, 1, 1]) > 0
    return is_crowded


def _digits(values: np.ndarray) -> list[int]:
    """How many digits each number has before its zeros or nines: 12,500 and 124.99 have three."""
    if values.dtype.kind == "f":
        with np.errstate(over="ignore"):
            is_single = (values.astype(np.float32) == values).all() and (values % 1).any()
        texts = [f"{abs(value):.{6 if is_single else 13}e}".partition("e")[0] for value in values]
    else:
        texts = [str(abs(int(value))) for value in values]
    plain = (text.replace(".", "").rstrip("0") for text in texts)
    return [0 if _is_sentinel(text) else len(_ENDING.sub("", text)) for text in plain]


def _is_sentinel(digits: str) -> bool:
    """Such as 0, -999 and 30,000, which count as having no digits."""
    return len(set(digits)) <= 1 or digits in _MACHINE_LIMITS


def _digits_of_days(ticks: np.ndarray) -> np.ndarray:
    """A month's first and last days are round, as 1900-01-01 and 9999-12-31 are."""
    days = (ticks // DAY).astype("datetime64[D]")
    is_round = (days - 1).astype("datetime64[M]") != (days + 1).astype("datetime64[M]")
    return np.where(is_round, 0, _SHORT)


def is_widely_held(holders: np.ndarray, n_people: int) -> np.ndarray:
    """Which of these counts of people are too large for one person, household or small firm."""
    return holders >= max(_WIDE_SHARE * n_people, _WIDE_PEOPLE)


def is_list(holders: np.ndarray) -> bool:
    """Whether values with so many holders each are a list that people choose from.

    Most people then share their value with several others, and on average with more than a family.
    """
    shared_with = np.repeat(holders, holders)
    if not len(shared_with):
        return False
    return bool(np.median(shared_with) >= _LIST_MEDIAN and shared_with.mean() >= _LIST_MEAN)


def is_heaped(holders: np.ndarray) -> bool:
    """Whether a quarter of people have a few favourite values, as a small sample of a list shows.

    Households are more alike in size than that.
    """
    least = max(_HEAP, _HEAP_TIMES * float(np.median(holders)))
    return bool(holders[holders >= least].sum() >= holders.sum() / 4)


def are_references(values: pd.Index) -> bool:
    """Whether most of these labels or numbers have more digits than a postcode has."""
    is_numeric = is_number(values.to_series())
    digits = (
        _digits(values.to_numpy()) if is_numeric else map(_telling_digits, values.astype("str"))
    )
    return bool(np.median(list(digits)) > _SHORT)


def _telling_digits(label: str) -> int:
    """How many digits its longer parts have, less years and zeros: 5 in "E119, 2024, 25000"."""
    parts = (part for part in re.findall(r"[^\W_]+", label) if len(re.findall(r"\d", part)) > 2)
    return sum(len(re.findall(r"\d", _YEAR_OR_ROUNDING.sub("", part))) for part in parts)


def public_columns(
    real: RealRows,
    protected: Sequence[str],
    declared: Collection[str] = (),
    private: Collection[str] = (),
) -> set[str]:
    """The `declared` columns, the codes whose rows bear their heading out, and what those fix.

    The rows outweigh a heading. Long references, or labels that each go with one number of
    a `private` column such as an income, are public only where many strangers share each.
    A census area is public in any case, though its code is long and goes with its statistics.
    A postcode that many share vouches for its coordinates, unless it also fixes a private number.
    """
    table, sharing = real.table, _Sharing(real.table, protected)
    headed = [name for name in headed_as_codes(table) if name not in declared]
    secrets = table[[n for n in private if n not in {*headed, *declared, *_of_codes(table)}]]
    telling = {name for name in headed if _fixed_by(table[name], secrets)}

    def is_borne_out(name: str) -> bool:
        if names_census_areas(name):
            return True
        values, labels = pd.factorize(table[name])
        is_counted = real.first_of_each(values + 1) & (values >= 0)
        holders = np.bincount(values[is_counted], minlength=len(labels))
        is_narrow = ~is_widely_held(holders, real.n_people)
        if not (is_narrow.any() and (name in telling or are_references(labels[is_narrow]))):
            return True
        are_strangers = sharing.test_for(name, is_counted)
        return is_list(holders[is_narrow]) and are_strangers(labels[is_narrow].to_numpy())

    codes = [*(name for name in declared if name in table), *filter(is_borne_out, headed)]
    return {*codes, *stood_for(table, [name for name in codes if name not in telling])}


def headed_as_codes(table: pd.DataFrame) -> list[str]:
    """The columns whose heading names a public list, such as `zip` or `diagnosis`."""
    listed = (name for name in table if _CODE_LISTS.search(words_of(name)))
    codes = {name for name in listed if _may_be_codes(table[name])}
    return [name for name in table if name in codes or names_census_areas(name)]


def names_census_areas(name: object) -> bool:
    """Whether a heading is such as `census_tract`, `tract_id` or `GEOID`."""
    return bool(_CENSUS_AREAS.search(words_of(name)))


def numbers_a_list(name: object) -> bool:
    """Whether a heading such as `district_id` numbers the entries of a public list."""
    return bool(_CODE_LISTS.search(re.sub(f"{_NUMBERED}$", "", words_of(name))))


def stood_for(table: pd.DataFrame, codes: Sequence[str]) -> set[str]:
    """The coordinates and prices that are fixed by one of these codes, where many share each."""
    numbers = _of_codes(table)
    keys = [name for name in codes if numbers and is_list(table[name].value_counts().to_numpy())]
    return {name for key in keys for name in _fixed_by(table[key], table[numbers])}


def _of_codes(table: pd.DataFrame) -> list[str]:
    return [n for n in table if _OF_A_CODE.search(words_of(n)) and is_number(table[n])]


def _may_be_codes(column: pd.Series) -> bool:
    """A heading such as `product` may also stand over amounts, which no list of codes has."""
    if not is_number(column):
        return True
    values = column.dropna().to_numpy(float)
    return bool((abs(values) < 1_000).all() or (values % 1 == 0).all())


def _fixed_by(key: pd.Series, numbers: pd.DataFrame) -> list[str]:
    """The columns that are the same in nearly all rows that have one value of the key."""
    is_repeat = key.duplicated() & key.notna()
    usual = numbers.groupby(pd.factorize(key)[0]).transform("first")
    agree, known = (numbers == usual)[is_repeat].sum(), numbers[is_repeat].count()
    # A column that is nearly all zeros agrees with any key.
    varies = (numbers != numbers.median())[is_repeat].sum() - (len(numbers[is_repeat]) - known)
    return list(numbers.columns[(known - agree) < 0.02 * varies])


class Agreement:
    """Measures in which columns two rows of one group agree more often than strangers do.

    The rows must be in random order, so that the first ones can serve as strangers.
    """

    def __init__(self, codes: Sequence[np.ndarray], names: Sequence[str]) -> None:
        """Each column is given as codes, with -1 for missing."""
        self.names, self._matrix = names, np.array(codes, np.int32).T.copy()

    def constant(self, groups: np.ndarray, rows: np.ndarray) -> list[str]:
        """The columns in which two of these rows agree when they are of one group."""
        rows = rows[np.argsort(groups[rows], kind="stable")]
        firsts = np.flatnonzero(groups[rows[1:]] == groups[rows[:-1]])
        if len(firsts) < _FEWEST_PAIRS or not self.names:
            return []
        firsts = firsts[:: len(firsts) // _MOST_PAIRS + 1]
        one, other = self._matrix[rows[firsts]], self._matrix[rows[firsts + 1]]
        strangers = self._matrix[: len(one)]
        is_known = (one >= 0) & (other >= 0)
        is_compared = (one >= 0) & (strangers >= 0)
        chance = ((one != strangers) & is_compared).sum(0) / is_compared.sum(0).clip(1)
        expected, differing = chance * is_known.sum(0), ((one != other) & is_known).sum(0)
        is_constant = (expected >= _FEWEST_PAIRS / 2) & (differing <= (1 - _CONSTANT) * expected)
        return [name for name, found in zip(self.names, is_constant, strict=True) if found]


class _Sharing:
    """Tells strangers who share a number from one person's rows. It encodes the table only once."""

    def __init__(self, table: pd.DataFrame, protected: Sequence[str]) -> None:
        self._table, self._protected = table, protected

    def test_for(self, name: str, is_counted: np.ndarray) -> Callable[[np.ndarray], bool]:
        """A test of whether the counted rows that share one of some values are different people's.

        One person's agree in a protected column, or in most others. A postcode's agree in a few.
        """
        rows = np.flatnonzero(is_counted)
        rows = rows[np.random.RandomState(0).permutation(len(rows))[:_MOST_ROWS]]
        column = self._table[name].iloc[rows]
        groups = pd.factorize(column)[0]
        codes = {other: each[rows] for other, each in self._codes.items() if other != name}
        codes = {
            other: each
            for other, each in codes.items()
            if ((each >= 0) & (each < each.max())).any()
        }
        agreement = Agreement(list(codes.values()), list(codes))

        def are_strangers(values: np.ndarray) -> bool:
            constant = agreement.constant(groups, np.flatnonzero(column.isin(values)))
            is_few = len(constant) < max(len(codes) / 2, _FEW_TRAITS)
            return is_few and {*constant}.isdisjoint(self._protected)

        return are_strangers

    @cached_property
    def _codes(self) -> dict[str, np.ndarray]:
        return {
            name: pd.factorize(column)[0].astype(np.int32) for name, column in self._table.items()
        }
