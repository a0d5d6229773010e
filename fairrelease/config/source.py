"""Where the table is, and how its cells are to be read."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from fairrelease.config.base import Section, SourceLocation, Texts, Zone, as_list, lower
from fairrelease.decaf.schema.columns import MAX_CATEGORIES

ColumnType = Literal[
    "numeric", "categorical", "boolean", "date", "datetime", "time", "duration",
    "year_only", "id", "drop",
]  # fmt: skip
StoredType = Literal[
    "integer", "float", "decimal", "text", "boolean", "date", "datetime", "time", "duration",
]  # fmt: skip
_Year = Annotated[int, Field(ge=1800, le=2200)]


class Source(Section):
    uri: SourceLocation = Field(repr=False)  # may be signed
    query: str | None = Field(None, repr=False)
    timeout_minutes: Annotated[float, Field(gt=0, le=100_000)] = 120
    sheet: str | None = None
    sha256: Annotated[str, Field(pattern="^[0-9a-fA-F]{64}$")] | None = None
    names: list[str] | None = None
    delimiter: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    quotes: Literal["double", "backslash", "none"] | None = None
    skip_rows: Annotated[int, Field(ge=0)] = 0
    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    missing: Texts = []


class Declaration(Section):
    """A column's line under `types`: what its cells are, where the source does not say."""

    type: Annotated[StoredType, BeforeValidator(lower)] | None = None
    format: str | None = None
    latest_year: _Year | None = None
    timezone: Zone | None = None


class Column(Section):
    type: Annotated[ColumnType, BeforeValidator(lower)] | None = None
    cuts: Annotated[list[float], BeforeValidator(as_list)] = []
    map: dict[str, str] = {}
    format: str | None = None
    latest_year: _Year | None = None
    timezone: Zone | None = None
    decides_target: bool = False
    public: bool = False
    values: Annotated[Texts, Field(max_length=MAX_CATEGORIES)] = []
    range: Texts = []
