"""Choose how to read each column: as its declared type, or the one its values plainly have."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from fairrelease.config import Column, ColumnType, Source
from fairrelease.decaf.concealment.numbers import names_census_areas
from fairrelease.decaf.concealment.personal import MANY, personal_kind
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.schema.columns import is_number
from fairrelease.decaf.schema.encoders import MAX_CATEGORIES
from fairrelease.decaf.schema.roles import BOOLEANS
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.decaf.schema.scales import TEMPORAL, kind_of
from fairrelease.ingest.parsing import numbers
from fairrelease.ingest.parsing.dates import (
    are_compact_dates,
    in_zone,
    plain_dates,
    refuse_possible_dates,
    time_parser,
)
from fairrelease.ingest.parsing.numbers import (
    NUMBERS,
    are_measures,
    narrower,
    split_units,
    without_missing_text,
    without_missing_values,
)
from fairrelease.ingest.parsing.text import (
    MisfitError,
    Parser,
    declare,
    entity_key_line,
    first_row,
    mapped,
    matches,
    once_a_value,
    require_fit,
    without_marks,
)
from fairrelease.ingest.readers.cells import NESTED, NO_RESULT, UNTYPED, labels_of, nested_error
from fairrelease.tables import to_arrow, to_series

_TREATMENTS = {"id": "gets fresh values", "year_only": "keeps only its year"}

_ID_NAME = r"(?i:(\b|_)(id|key|nbr|no|number|phone|ssn))$|[a-z]I[dD]$"
_ROW_NUMBERS = r"Unnamed: 0(\.\d+)?|\.\.\.1"  # an index that pandas or R read back
_MONTH = r"[^\d\s!-/:-@]{3,10}\.?"  # in any language
_DAY_OR_YEAR, _MARK = r"(\d\d?|[12]\d{3})", r"[^\dA-Za-z]{1,2}"
_DATE = (
    rf"\D{{0,12}}({_DAY_OR_YEAR}{_MARK}[0-3]?\d{_MARK}{_DAY_OR_YEAR}"
    rf"|\d\d?(st|nd|rd|th|er|\.)?[ -]?(de |of )?{_MONTH},?[ -]?(de )?\d\d(\d\d)?"
    rf"|{_MONTH} \d\d?(st|nd|rd|th)?,? \d{{4}}|\d\d?:\d\d)(\D.{{0,24}})?"
)
_LARGEST_CODE = 999
_CHOICES = "id, drop, numeric or categorical"


@dataclass(frozen=True)
class Reading:
    """How one column is read: its type, its parser, and the Arrow type that it is published as."""

    type: ColumnType
    parse: Parser
    published: pa.DataType
    holds: str | None = None  # what marks it as personal, or as an identifier
    is_declared: bool = False
    notes: Sequence[str] = ()  # each goes on from the column's name
    of_text: Parser | None = None  # how its text is spelt, if it is read from text

    @property
    def treatment(self) -> str:
        """What becomes of a column that `holds` something."""
        return _TREATMENTS.get(self.type, "is modelled, so its common values are published")


class Reader:
    """Chooses each column's `Reading` from a sample, whose index is the rows' source positions."""

    def __init__(
        self,
        sample: pd.DataFrame,
        schema: pa.Schema,
        source: Source,
        columns: Mapping[str, Column],
        entity_key: Sequence[str] = (),
    ) -> None:
        self._people = pd.Series(RealRows.of(sample, sample[list(entity_key)]).people, sample.index)
        self._schema, self._source, self._columns = schema, source, columns
        marks = {f.name: f.metadata[UNTYPED] for f in schema if UNTYPED in (f.metadata or {})}
        self._untyped = {*marks, *(name for name in columns if columns[name].map)}
        telling = (n for n in marks if self._settings(n).type in (None, "numeric"))
        head = (self._spelt(sample[name][:5_000]) for name in telling)
        cells = (without_missing_text(column, self._missing(column), None) for column in head)
        delimiter = next(iter(marks.values()), b"").decode()
        self._mark = source.decimal or numbers.decimal_mark(cells, delimiter)

    def choose(self, raw: pd.Series) -> Reading:
        """The reading for a column with these cells. Raises `InputError` if that is unclear."""
        name, declared = str(raw.name), self._settings(raw.name).type
        stored = self._schema.field(name).type
        if declared == "drop":
            return self.dropped(name)
        if pa.types.is_nested(stored):
            raise nested_error(name)
        cells = self._clean(raw)
        of_text = self._parser(cells)
        parser = (lambda part: of_text(_written(part))) if of_text else self._adjuster(cells)
        try:
            column = once_a_value(parser, cells) if parser else cells
        except MisfitError:
            raise declare(raw, f"has values that are not {declared}", "categorical") from None
        personal = personal_kind(column) if _may_identify(column) or kind_of(column) else None
        holds = personal.label if personal else None
        if not (declared or holds) and _may_identify(column):
            holds = why_identifying(self._once_a_person(column))
        is_date = kind_of(column) in ("date", "datetime")
        kind = declared or (("year_only" if is_date else "id") if holds else _type_of(column))
        if kind == "year_only" and not is_date:
            raise declare(raw, "holds no dates", "numeric, categorical or id, or give its `format`")
        if kind == "categorical":
            _require_categories(column, stored if parser is as_categories else pa.string())
        if (parser and parser is not as_categories) or name in self._untyped:
            stored = pa.array(column).type
            stored = pa.string() if stored == pa.large_string() else stored
        notes = []
        if isinstance(of_text, numbers.Numbers) and of_text.unit:
            notes.append(f"is published as bare numbers, without its {of_text.unit}")
        if kind == "categorical" and not declared and self._look_like_fractions(column):
            notes.append("is spelt like codes, so it stays text unless its `type` is numeric")
        if (spellings := self._settings(name).map) and mapped(
            _written(raw), spellings
        ).isna().all():
            notes.append("has none of the values that its `map` names")
        parse = partial(once_a_value, partial(self._parse, parser)) if parser else self._clean
        return Reading(kind, parse, stored, holds, bool(declared), notes, of_text)

    def dropped(self, name: str) -> Reading:
        """The reading of a column that is left out of the release."""
        return Reading("drop", lambda cells: cells, self._schema.field(name).type, is_declared=True)

    def _parse(self, parser: Parser, raw: pd.Series) -> pd.Series:
        column = parser(self._clean(raw))
        return without_missing_values(column, self._missing(raw)) if kind_of(column) else column

    def _look_like_fractions(self, column: pd.Series) -> bool:
        if column.name not in self._untyped:
            return False
        distinct = without_marks(column).dropna().drop_duplicates()
        return matches(distinct, numbers.PLAIN).all() and not matches(distinct, r"\d+").all()

    def _once_a_person(self, column: pd.Series) -> pd.Series:
        if self._people.is_unique:
            return column
        people = self._people.reindex(column.index)  # missing for rows from outside the sample
        again = pd.DataFrame({"value": column.array, "person": people.array}).duplicated()
        return column[~again.to_numpy() | people.isna().to_numpy()]

    def _settings(self, name: str) -> Column:
        return self._columns.get(name, Column())

    def _missing(self, cells: pd.Series) -> list[str]:
        listed = [*self._source.missing, *self._settings(cells.name).missing]
        return [*listed, *labels_of(self._schema.field(cells.name), listed)]

    def _spelt(self, cells: pd.Series) -> pd.Series:
        text, spellings = _written(cells), self._settings(cells.name).map
        return mapped(text, spellings).fillna(text) if spellings else text

    def _clean(self, cells: pd.Series) -> pd.Series:
        """With the user's own spellings and marks for "missing" applied."""
        if cells.name in self._untyped or cells.dtype == pd.ArrowDtype(pa.null()):
            cells = self._spelt(cells)
            _require_values(cells)
        if _is_text(cells):
            return without_missing_text(cells, self._missing(cells), self._mark or ".")
        _require_calendar(cells)
        return without_missing_values(cells, self._missing(cells))

    def _parser(self, cells: pd.Series) -> Parser | None:
        """For a column that has to be read from its text."""
        settings = self._settings(cells.name)
        if settings.type == "year_only":
            return None if kind_of(cells) in TEMPORAL else self._year_parser(cells, settings)
        if settings.type == "categorical":
            return None
        is_plain_number = is_number(cells) and not kind_of(cells)
        if (_is_text(cells) or is_plain_number) and self._holds_dates(cells, settings):
            return self._time_parser(_written(cells), settings, must=True)
        if _is_text(cells) or settings.type not in (None, "id", _type_of(cells, strict=False)):
            return self._text_parser(_written(cells), settings)
        return None

    def _year_parser(self, cells: pd.Series, settings: Column) -> Parser | None:
        undeclared = settings.model_copy(update={"type": None})
        try:
            return self._time_parser(_written(cells), undeclared, must=True)
        except InputError:
            if settings.format or not matches(_written(cells).dropna(), r"\d{1,4}").all():
                raise
        return None  # such short numbers are no misspelt dates

    def _adjuster(self, cells: pd.Series) -> Parser | None:
        """For a column that is stored as what it is."""
        settings = self._settings(cells.name)
        if settings.type == "categorical":
            return None if _is_text(cells) else as_categories
        if settings.timezone and kind_of(cells) == "datetime":
            return partial(in_zone, zone=settings.timezone)
        return narrower(cells)

    def _holds_dates(self, cells: pd.Series, settings: Column) -> bool:
        """Whether what looks like numbers is dates. Raises where that is unclear."""
        if settings.type or settings.format:
            return not settings.type
        values = cells.dropna().drop_duplicates()[:1_000]
        if len(values) <= MANY or is_named_as_id(cells):  # so few are only ever repeated
            return False
        distinct = plain_dates(without_marks(_written(values)).dropna())
        if are_compact_dates(distinct):
            return True
        refuse_possible_dates(distinct)
        return False

    def _time_parser(self, cells: pd.Series, settings: Column, *, must: bool) -> Parser | None:
        distinct = without_marks(cells).dropna().drop_duplicates()
        return time_parser(distinct, settings, self._source.day_first, must=must)

    def _text_parser(self, cells: pd.Series, settings: Column) -> Parser | None:
        declared = settings.type
        values, is_untyped = without_marks(cells).dropna(), cells.name in self._untyped
        distinct = values.drop_duplicates()
        is_free = is_untyped and not declared
        are_truths = len(distinct) and distinct.str.lower().isin(["true", "false"]).all()
        if declared == "boolean" or (is_free and are_truths):
            return _booleans
        if declared == "id":
            is_whole = is_untyped and distinct.str.fullmatch(r"\d+").all()
            return numbers.number_parser(values, ".", must=False) if is_whole else None
        must, mark = declared == "numeric", self._mark if is_untyped else self._source.decimal or ""
        if (must or is_free) and (parser := numbers.number_parser(values, mark, must=must)):
            numbers.refuse_none_among_counts(cells)
            return parser
        if not must and (times := self._time_parser(cells, settings, must=bool(declared))):
            return times
        if must or is_free:
            numbers.refuse_broken_numbers(distinct, values, must=must)
        return None


def _require_calendar(cells: pd.Series) -> None:
    """Databases write "no end" as a date of infinity, which no calendar has."""
    if kind_of(cells) in ("date", "datetime"):
        years = pc.year(pa.array(cells, from_pandas=True)).fill_null(2000).to_numpy()
        if len(endless := cells[(years < 1) | (years > 9999)]):
            raise InputError(
                f"Column {cells.name!r} has a date that is infinite, or outside the years 1 to "
                f"9999 ({first_row(endless)}); export such cells as empty."
            )


def _require_values(cells: pd.Series) -> None:
    if (cells == NESTED).any():
        raise nested_error(cells.name)
    if len(formulas := cells[cells == NO_RESULT]):
        raise InputError(
            f"Column {cells.name!r} has formulas with no saved result ({first_row(formulas)}); "
            "open the workbook in a spreadsheet and save it, or set the column's `type` to drop."
        )


def as_categories(column: pd.Series) -> pd.Series:
    """A categorical column as text, even if its codes were saved as numbers or dates."""
    return column if _is_text(column) else _written(column)


def _written(column: pd.Series) -> pd.Series:
    if column.dtype == "str":
        return column
    try:
        text = to_arrow(column.to_frame(""))[0].cast(pa.string())
    except pa.ArrowException:
        raise declare(column, f"has the type {column.dtype}", "drop") from None
    return to_series(text).set_axis(column.index).rename(column.name)


def _type_of(column: pd.Series, strict: bool = True) -> ColumnType:
    if (kind := kind_of(column)) in TEMPORAL:
        return cast(ColumnType, kind)
    if types.is_bool_dtype(column):
        return "boolean"
    if is_number(column):
        return "numeric"
    if strict and not _is_text(column):
        raise declare(column, f"has the type {column.dtype}", _usable_types(column))
    return "categorical"


def _usable_types(column: pd.Series) -> str:
    """What a column of bytes or the like can be declared as."""
    try:
        _written(column)
    except InputError:
        return "id or drop"
    return "categorical, id or drop"


def _require_categories(column: pd.Series, stored: pa.DataType) -> None:
    if (n_values := column.nunique()) > MAX_CATEGORIES:
        problem = f"has {n_values:,} categories or more, over the limit of {MAX_CATEGORIES:,}"
        raise declare(column, problem, "id or drop, or merge some with `map`")
    try:
        pa.array(column).cast(stored)
    except pa.ArrowException:
        raise declare(
            column, f"of type {stored} cannot be categorical", "drop, or omit it"
        ) from None


def _may_identify(column: pd.Series) -> bool:
    return _is_text(column) or (is_number(column) and not kind_of(column))


def _is_text(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype)


def _booleans(cells: pd.Series) -> pd.Series:
    values = without_marks(cells)
    booleans = values.str.lower().map(BOOLEANS).astype("boolean")
    require_fit(values, booleans.notna())
    return booleans if booleans.hasnans else booleans.astype(bool)


def why_identifying(column: pd.Series) -> str | None:
    """What marks a column of numbers or text as an identifier. Raises where that is unclear."""
    cells = column.dropna()
    if names_census_areas(column.name):
        return None
    return _of_numbers(cells) if is_number(cells) else _of_text(cells.astype("str"))


def is_named_as_id(column: pd.Series) -> bool:
    """Whether a column has a name such as `customer_id` or `phone`, but not `tract_id`."""
    return bool(re.search(_ID_NAME, str(column.name))) and not names_census_areas(column.name)


def _of_numbers(cells: pd.Series) -> str | None:
    name, named = str(cells.name).lower(), is_named_as_id(cells)
    if re.fullmatch(_ROW_NUMBERS, str(cells.name)) and (cells % 1 == 0).all():
        return "row numbers"
    if named and len(cells) and cells.is_unique and (cells % 1 == 0).all():
        return "unique numbers under such a name"
    if cells.nunique() > MANY and types.is_integer_dtype(cells):
        repeats = named and cells.max() > _LARGEST_CODE
        if repeats or (name.endswith("id") and cells.is_unique):  # CUSTOMERID, or PAID
            line = entity_key_line([str(cells.name)])
            raise declare(cells, "may identify people", f"{_CHOICES}, or add the line {line}")
    return None


def _of_text(cells: pd.Series) -> str | None:
    n_distinct = cells.nunique()
    is_prose = n_distinct > MANY and cells.str.count(" ").mean() >= 3
    if n_distinct <= max(MANY, len(cells) / 2) and not (is_prose and n_distinct > MAX_CATEGORIES):
        return None
    if not is_named_as_id(cells):
        _refuse_figures_and_dates(cells.drop_duplicates()[:1_000])
    return "free text" if is_prose else "mostly unique text"


def _refuse_figures_and_dates(distinct: pd.Series) -> None:
    """Fresh identifiers in their place would silently take the column out of the release."""
    if distinct.str.fullmatch(_DATE).mean() > 0.5:
        raise declare(
            distinct,
            "seems to hold dates or times, in a spelling that was not recognised",
            'id, drop or categorical, or give a `format` such as "%d %m %Y"',
        )
    numbers = split_units(distinct)[0]
    # Numbers of several lengths, or with fractions, are more often amounts than identifiers.
    is_varied = distinct.str.len().nunique() > 1 or distinct.str.contains("[.,]").mean() > 0.5
    are_numbers = numbers.str.fullmatch("|".join(NUMBERS.values())).mean() > 0.5
    if (are_numbers and is_varied) or are_measures(distinct):
        problem = "has figures with so many different values that they could identify people"
        raise declare(distinct, problem, _CHOICES)
