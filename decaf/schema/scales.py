"""Dates, times, durations, Decimals and Arrow columns as primitive pandas columns, and back.

Anything to do with time becomes microseconds, instants since 1970 in UTC, so that any two can be
compared. pyarrow is imported only for a column that already uses it.
"""

import datetime as dt
from dataclasses import dataclass, replace
from decimal import Context, Decimal
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

TEMPORAL = ("date", "datetime", "time", "duration")
DAY = 86_400_000_000

_KINDS = {
    dt.datetime: "datetime",  # before date, of which it is a subclass
    dt.date: "date",
    dt.time: "time",
    dt.timedelta: "duration",
    Decimal: "decimal",
}
_CALENDARS = ["year start", "month start", "month end", "day"]
_EXACT = Context(prec=100)


def kind_of(column: pd.Series) -> str | None:
    """One of `TEMPORAL`, "decimal", or None for numbers, booleans and text."""
    held = column.dtype.type
    if column.dtype == object and not types.infer_dtype(column).startswith("mixed"):
        held = type(next(iter(column.dropna()), None))
    known = (kind for python, kind in _KINDS.items() if issubclass(held, python))
    return next(known, {"M": "datetime", "m": "duration"}.get(column.dtype.kind))


def primitive(column: pd.Series) -> pd.Series:
    """The column as numbers, booleans, text or categories."""
    kind = kind_of(column)
    if isinstance(column.dtype, pd.ArrowDtype):
        column = _from_arrow(column, kind)
    if kind is None:
        return column
    if kind == "decimal":
        return column.astype(float)
    if kind == "time" and column.dtype == object:
        column = column.map(dt.time.isoformat, na_action="ignore")
    is_instant = kind in ("date", "datetime")
    times = pd.to_datetime(column, utc=True) if is_instant else pd.to_timedelta(column)
    ticks = pd.Series(times.array.as_unit("us").asi8, column.index, name=column.name)
    return ticks.astype("Int64").mask(times.isna()) if times.hasnans else ticks


def primitive_table(table: pd.DataFrame) -> pd.DataFrame:
    """A table with every column made `primitive`."""
    return pd.DataFrame(
        {name: primitive(column) for name, column in table.items()}, table.index, copy=False
    )


def ticks_of(text: Any, kind: str, zone: str | None = None) -> int:
    """A date, a time or a duration as a user types it. Raises `ValueError` if it is none."""
    if kind in ("date", "datetime"):
        stamp = pd.Series([dt.datetime.fromisoformat(str(text))])
        return int(primitive(stamp if stamp.dt.tz else stamp.dt.tz_localize(zone))[0])
    value = dt.time.fromisoformat(str(text)) if kind == "time" else pd.Timedelta(text)
    return int(primitive(pd.Series([value]))[0])


def is_date(text: str) -> bool:
    """Whether a user typed a date alone, with no time of day."""
    try:
        dt.date.fromisoformat(text)
    except ValueError:
        return False
    return True


@dataclass(frozen=True)
class Scale:
    """What it takes to give a primitive column its type back."""

    kind: str | None
    dtype: str
    zone: str | None = None
    calendar: str | None = None  # where instants keep to a grid whose steps are uneven
    places: int = 0  # of a Decimal

    @classmethod
    def fit(cls, column: pd.Series) -> "Scale | None":
        """A column's scale, or None if the column is primitive already."""
        kind, dtype = kind_of(column), dtype_name(column.dtype)
        if kind == "decimal" and column.dtype == object:
            exponents = [value.as_tuple().exponent for value in column.dropna()]
            return cls(kind, dtype, places=-min([0, *exponents]))
        if kind not in ("date", "datetime"):
            return cls(kind, dtype) if kind or isinstance(column.dtype, pd.ArrowDtype) else None
        zones = {getattr(value, "tzinfo", None) for value in column.dropna()[:1_000]}
        zones = zones or {getattr(column.dtype, "tz", None)}
        zone = None if zones <= {None} else str(zones.pop()) if len(zones) == 1 else "UTC"
        ticks = primitive(column.dropna())
        grids = (cls(kind, dtype, zone, grid) for grid in _CALENDARS)
        return next((s for s in grids if s.snap(ticks).equals(ticks)), cls(kind, dtype, zone))

    @property
    def is_instant(self) -> bool:
        """Whether the column holds dates or timestamps."""
        return self.kind in ("date", "datetime")

    def snap(self, ticks: pd.Series) -> pd.Series:
        """The nearest instants on the calendar's grid, by the zone's own clock."""
        if self.calendar is None:
            return ticks
        if self.calendar == "day" and not self.zone:  # the usual case, and far quicker so
            return (ticks + DAY // 2) // DAY * DAY
        clock = self.clock(ticks).to_numpy()
        if self.calendar == "day":
            days = (clock + np.timedelta64(12, "h")).astype("datetime64[D]")
        elif self.calendar == "year start":  # the one before, which is the date's own year
            days = clock.astype("datetime64[Y]")
        else:
            months = (clock + np.timedelta64(15, "D")).astype("datetime64[M]")
            days = months - np.timedelta64(self.calendar == "month end", "D")
        local = pd.Series(days.astype("datetime64[us]"), ticks.index, name=ticks.name)
        return self.at_clock(local).astype(ticks.dtype)

    def clock(self, ticks: pd.Series) -> pd.Series:
        """What the zone's own clock shows at these instants."""
        return self._instants(ticks).dt.tz_localize(None)

    def at_clock(self, clock: pd.Series) -> pd.Series:
        """The instants at which the zone's clock shows these times."""
        return primitive(
            clock.dt.tz_localize(self.zone, ambiguous=True, nonexistent="shift_forward")
        )

    def restore(self, column: pd.Series) -> pd.Series:
        """Give a primitive column its type back."""
        dtype = dtype_named(self.dtype)
        if self.is_instant:
            column = self._instants(column)
        elif self.kind in ("time", "duration"):
            column = _durations(column)
        if isinstance(dtype, pd.ArrowDtype):
            return _to_arrow(column, self.kind, dtype)
        if not types.is_object_dtype(dtype):
            return column.astype(dtype)
        return self._objects(column).astype(object).where(column.notna(), None)

    def _objects(self, column: pd.Series) -> pd.Series:
        if self.kind == "decimal":
            unit = Decimal(1).scaleb(-self.places)
            return column.map(lambda number: _EXACT.quantize(Decimal(str(number)), unit))
        if self.kind == "time":
            return (column + pd.Timestamp(0)).dt.time
        return column.dt.date if self.kind == "date" else column

    def _instants(self, ticks: pd.Series) -> pd.Series:
        instants = _durations(ticks) + pd.Timestamp("1970-01-01")
        return instants.dt.tz_localize("UTC").dt.tz_convert(self.zone) if self.zone else instants


def year_start(column: pd.Series) -> pd.Series:
    """Each date as 1 January of its year."""
    if not (scale := Scale.fit(column)):
        return column
    return scale.restore(replace(scale, calendar="year start").snap(primitive(column)))


def dtype_name(dtype: Any) -> str:
    """Text that `dtype_named` turns back into the dtype, as `str(dtype)` does not always."""
    if isinstance(dtype, pd.ArrowDtype):
        import pyarrow as pa

        return "arrow:" + pa.schema({"": dtype.pyarrow_dtype}).serialize().to_pybytes().hex()
    return f"string[{dtype.storage}]" if str(dtype) == "string" else str(dtype)


def dtype_named(name: str) -> Any:
    """The dtype that `dtype_name` gave this name."""
    if name.startswith("arrow:"):
        import pyarrow as pa

        stored = pa.py_buffer(bytes.fromhex(name.removeprefix("arrow:")))
        return pd.ArrowDtype(pa.ipc.read_schema(stored).types[0])
    return types.pandas_dtype(name)


def _durations(ticks: pd.Series) -> pd.Series:
    not_a_time = np.iinfo(np.int64).min
    values = ticks.to_numpy(np.int64, na_value=not_a_time).view("timedelta64[us]")
    return pd.Series(values, ticks.index, name=ticks.name)


def _from_arrow(column: pd.Series, kind: str | None) -> pd.Series:
    import pyarrow as pa

    cells = pa.array(column)
    if kind == "decimal":  # through text, since the direct cast can be off in the last bit
        cells = cells.cast(pa.string()).cast(pa.float64())
    elif kind == "time":
        cells = cells.cast(pa.time64("us"), safe=False).cast(pa.int64()).cast(pa.duration("us"))
    elif column.dtype.kind in "iub":
        nullable = pd.array(np.empty(0, column.dtype.numpy_dtype)).dtype
        return column.astype(nullable if column.hasnans else column.dtype.numpy_dtype)
    return cells.to_pandas(date_as_object=False).set_axis(column.index).rename(column.name)


def _to_arrow(column: pd.Series, kind: str | None, dtype: pd.ArrowDtype) -> pd.Series:
    import pyarrow as pa

    cells, wanted = pa.array(column, from_pandas=True), dtype.pyarrow_dtype
    if kind == "decimal":
        cells = cells.cast(pa.string())
    elif kind == "time":
        cells = cells.cast(pa.int64()).cast(pa.time64("us"))
    is_empty = cells.null_count == len(cells)
    cells = pa.nulls(len(cells), wanted) if is_empty else cells.cast(wanted, safe=False)
    return pd.Series(pd.arrays.ArrowExtensionArray(cells), column.index, name=column.name)


def scales_of(table: pd.DataFrame) -> dict[str, Scale]:
    """The scale of each column that is not primitive already."""
    return {name: scale for name, column in table.items() if (scale := Scale.fit(column))}
