"""What is known of a column: its type, what its owner declares, and the cells it is counted in."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from ..errors import InputError
from ..schema.columns import decimals_of, is_number, positions
from ..schema.constraints import Combinations, Constraint
from ..schema.encoders import Encoder
from ..schema.roles import BOOLEANS
from ..schema.scales import DAY, TEMPORAL, Scale, dtype_name, dtype_named, primitive, ticks_of

CALENDARS = {"year start": 365 * DAY, "month start": 30 * DAY, "month end": 30 * DAY, "day": DAY}
LARGEST = 1e20  # a number of this size counts as missing, since sums and squares of it overflow
_FIRST, _LAST = -62_135_596_800, 253_402_300_800  # the start of the year 1, and the end of 9999
# The seconds between which a time can be held. In a zone, its clock must stay within them too.
SECONDS = {
    "naive": (_FIRST, _LAST),
    "zoned": (_FIRST + 40_000_000, _LAST - 40_000_000),
    "duration": (-9_000_000_000, 9_000_000_000),
}
_MOST_PLACES = 10
_INSTANTS, _ANY = (-9e15, 9e15), (-np.inf, np.inf)  # the first is from 1685 to 2255


@dataclass(frozen=True)
class Domain(Encoder):
    """What may be known of one column: its type, and the cells that its rows are counted in.

    The cells are each of `values`, each of `ranges`, "missing", and last "lost": all else.

    Attributes:
        dtype: Of the primitive column.
        ranges: Sorted, each from its low to under its high. A number that is none of `values`
            counts in the range that it is in, or else in the nearest.
        grain: What the numbers in ranges are multiples of, or one of `CALENDARS`.
    """

    name: str
    dtype: str
    is_number: bool
    scale: Scale | None = None
    values: list[Any] = field(default_factory=list)
    ranges: list[tuple[float, float]] = field(default_factory=list)
    grain: float | str | None = None

    @classmethod
    def of_type(cls, column: pd.Series) -> Self:
        """A domain with a column's type, and no cells yet.

        Without cells. Of a column of objects it sees one, so give it a declared value.
        """
        is_object = types.is_object_dtype(column.dtype)
        example = column.dropna()[:1] if is_object else column[:0]
        if scale := Scale.fit(example):
            scale = Scale(scale.kind, scale.dtype, scale.zone)
        plain = primitive(example)
        if is_object and not scale:
            plain = plain.astype("str")
        return cls(column.name, dtype_name(plain.dtype), is_number(plain), scale)

    @property
    def missing(self) -> int:
        """The cell of missing values."""
        return len(self.values) + len(self.ranges)

    @property
    def lost(self) -> int:
        """The cell of values that were too rare to be found."""
        return self.missing + 1

    @property
    def size(self) -> int:
        """The number of cells."""
        return self.lost + 1

    @property
    def is_whole(self) -> bool:
        """Whether the column's type holds only integers."""
        return self.is_number and dtype_named(self.dtype).kind in "iu"

    @property
    def step(self) -> float:
        """About how far apart neighbouring numbers are, or 0."""
        return CALENDARS[self.grain] if isinstance(self.grain, str) else self.grain or 0

    @property
    def limits(self) -> tuple[float, float]:
        """The type holds numbers from the first to under the second."""
        kind = self.scale and self.scale.kind
        if self.scale and kind == "decimal" and self.scale.dtype != "object":
            stored = dtype_named(self.scale.dtype).pyarrow_dtype
            most = 10.0 ** (stored.precision - stored.scale)
            return 10.0**-stored.scale - most, most
        return {"time": (0, DAY), "date": _INSTANTS, "datetime": _INSTANTS}.get(kind or "", _ANY)

    @property
    def middles(self) -> np.ndarray:
        """A number for each cell but the last two."""
        return np.array([*self.values, *(sum(ends) / 2 for ends in self.ranges)], float)

    def plain(self, column: pd.Series) -> pd.Series:
        """Floats, booleans or text, in which equal values have one spelling."""
        column = primitive(column)
        if self.is_number:
            numbers = column.to_numpy(float, na_value=np.nan) + 0.0  # which turns -0.0 into 0.0
            return pd.Series(np.where(abs(numbers) < LARGEST, numbers, np.nan))
        spelling = {"bool": "boolean", "boolean": "boolean", "category": "object"}
        return column.astype(spelling.get(self.dtype, "str")).reset_index(drop=True)

    def encode(self, plain: pd.Series) -> np.ndarray:
        """The cell of each value that `plain` gave."""
        cells = positions(plain, self.values)
        others: Any = self.lost
        if self.ranges:
            lows, highs = np.array(self.ranges).T
            borders = (highs[:-1] + lows[1:]) / 2
            others = len(self.values) + borders.searchsorted(plain.to_numpy(), side="right")
        return np.where(plain.isna(), self.missing, np.where(cells >= 0, cells, others))

    def decode(self, cells: np.ndarray, noise: np.ndarray) -> pd.Series:
        """A primitive value from each cell. A lost value becomes a missing one."""
        is_gap = cells >= self.missing
        if not self.is_number:
            values = np.array([*self.values, None], object)[np.where(is_gap, -1, cells)]
            is_nullable = self.dtype == "bool" and is_gap.any()
            return pd.Series(values, dtype="boolean" if is_nullable else self.dtype, name=self.name)
        lows, highs = np.array([*((v, v) for v in self.values), *self.ranges, (0, 0)], float).T
        lows, highs = (ends[cells.clip(max=self.missing)] for ends in (lows, highs))
        numbers = np.where(highs > lows, self._between(lows, highs, noise), lows)
        return self.typed(pd.Series(numbers, name=self.name).mask(is_gap))

    def typed(self, numbers: pd.Series) -> pd.Series:
        """Floats in the column's primitive dtype."""
        if not self.is_whole:
            return numbers.astype(self.dtype)
        dtype = dtype_named(self.dtype)
        limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
        whole = numbers.round().clip(limits.min, np.nextafter(limits.max, 0) // 1)
        nullable = pd.array(np.empty(0, limits.dtype)).dtype
        return whole.astype(nullable if whole.hasnans else dtype)

    def conform(self, values: pd.Series) -> pd.Series:
        if not self.is_number:
            return values
        return self.typed(
            values.astype(float).replace([np.inf, -np.inf], np.nan).round(self._places)
        )

    @property
    def _places(self) -> int:
        """The decimal places that its values and its grain need."""
        places = decimals_of(np.array([*self.values, self.step or 10.0**-_MOST_PLACES], float))
        return _MOST_PLACES if places is None else places

    def restore(self, column: pd.Series) -> pd.Series:
        """A primitive column in the user's own type."""
        if not self.scale:
            return column
        is_decimal = self.scale.kind == "decimal"
        return replace(self.scale, places=self._places * is_decimal).restore(column)

    def on_grain(self, numbers: np.ndarray, grain: float | str) -> np.ndarray:
        """The numbers that keep to a grain, each near one of these."""
        if isinstance(grain, str):
            assert self.scale
            ticks = pd.Series(numbers.clip(*_INSTANTS).astype(np.int64))
            return replace(self.scale, calendar=grain).snap(ticks).to_numpy(float)
        return ((numbers / grain).round() * grain).round(_MOST_PLACES)

    def _between(self, lows: np.ndarray, highs: np.ndarray, noise: np.ndarray) -> np.ndarray:
        if not self.grain:
            return lows + (highs - lows) * noise
        if isinstance(self.grain, str):
            return self.on_grain(lows + (highs - lows - self.step).clip(0) * noise, self.grain)
        first, after = (np.ceil((ends / self.grain).round(6)) for ends in (lows, highs))
        return self.on_grain((first + np.floor((after - first) * noise)) * self.grain, self.grain)


@dataclass(frozen=True)
class Known:
    """What an owner declares of a column, which is public and so costs nothing to find.

    Values are plain, as `Domain.plain` gives them.
    """

    values: Sequence[Any] = ()
    range: tuple[float, float] | None = None
    cuts: Sequence[float] = ()  # that no range may straddle

    @classmethod
    def of(
        cls,
        blank: Domain,
        values: Sequence[Any] | None,
        ends: Sequence[Any] | None,
        cuts: Sequence[float] = (),
    ) -> Self:
        """From values as a user types them."""
        if isinstance(values, str) or (values and ends):
            raise InputError(f"Give column {blank.name!r} a list of values, or else a range.")
        listed = list(dict.fromkeys(_declared_value(blank, value) for value in values or ()))
        if not ends:
            return cls(listed, None, cuts)
        numbers = [_declared_value(blank, end) for end in ends] if blank.is_number else []
        if len(numbers) != 2 or numbers[0] >= numbers[1]:
            raise InputError(
                f"The range of column {blank.name!r} must be its lowest and its highest value, "
                "such as [0, 120], and the column must hold numbers or times."
            )
        return cls(listed, (numbers[0], numbers[1]), cuts)


def unusable_rules(rules: Sequence[Constraint]) -> list[str]:
    """A sentence for each rule that differential privacy forbids."""
    return [
        f"The rule {rule.text!r} would copy real rows' combinations, which `epsilon` forbids; join "
        "those columns into one, or leave the rule out."
        for rule in rules
        if isinstance(rule, Combinations)
    ]


def _declared_value(blank: Domain, value: Any) -> Any:
    kind = blank.scale.kind if blank.scale else None
    try:
        if blank.scale and kind in TEMPORAL:
            return float(ticks_of(value, kind, blank.scale.zone))
        if blank.is_number and not math.isfinite(float(value)):
            raise ValueError
        if blank.dtype.startswith("bool"):
            return BOOLEANS[str(value).lower()]
    except (KeyError, TypeError, ValueError):
        wanted = kind or ("number" if blank.is_number else "boolean")
        raise InputError(
            f"Column {blank.name!r} needs a {wanted} in its values or range, not {value!r}."
        ) from None
    return float(value) if blank.is_number else value if blank.dtype == "category" else str(value)


@dataclass(frozen=True)
class Plan:
    """What is public before any row is read."""

    blanks: Sequence[Domain]
    target: str | None = None
    favourable: Any = None
    protected: Sequence[str] = ()
    known: Mapping[str, Known] = field(default_factory=dict)
    is_keyed: bool = False  # or else each row is a person
    rows_per_person: int | None = None  # None to have it chosen

    def place(self, name: str) -> int:
        """A column's position."""
        return [blank.name for blank in self.blanks].index(name)
