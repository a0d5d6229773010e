"""The sections of a config, such as `source` and `gates`, and the types of their values."""

import os
import re
from collections.abc import Callable, Iterable
from datetime import datetime
from enum import IntEnum, auto
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

import pydantic
from cronsim import CronSim, CronSimError
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)
from pydantic_core import InitErrorDetails, PydanticCustomError, ValidationError

from fairrelease import locations
from fairrelease.decaf.errors import did_you_mean
from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.decaf.graph import Edge, Knowledge, build_graph
from fairrelease.decaf.histories.linked import MAIN
from fairrelease.decaf.private.budget import DELTA, MAX_EPSILON, Guarantee
from fairrelease.decaf.schema.encoders import MAX_CATEGORIES

MAX_PROBLEMS = 20  # that one error lists
SQLITE = "sqlite:///"


class Affects(IntEnum):
    """The first step whose result a setting can change.

    A setting with such a mark is in the manifest, and in the cache keys from that step on.
    """

    SPLIT = auto()
    DISCOVER = auto()
    TRAIN = auto()
    GENERATE = auto()
    AUDIT = auto()
    PUBLISH = auto()


PRIVATE = "private"  # the other mark: a place, a secret, or how a run is operated


def _place(location: str, info: ValidationInfo) -> str:
    locations.require_place(location, config_folder(info))
    return _resolve(location, info)


def _source(location: str, info: ValidationInfo) -> str:
    locations.refuse_connection_string(location, config_folder(info))
    if re.match(f"{SQLITE}[^/$]", location):  # a relative path
        return SQLITE + _resolve(location.removeprefix(SQLITE), info)
    return _resolve(location, info)


def _resolve(location: str, info: ValidationInfo) -> str:
    if locations.is_url(location):
        return location.rstrip("/")
    return os.path.normpath(config_folder(info) / Path(location).expanduser())


def config_folder(info: ValidationInfo) -> Path:
    """Return the folder from which the config's relative paths start."""
    return (info.context or {}).get("folder", Path.cwd())


def as_list(value: Any) -> Any:
    """Take a single text as a list of one, so that `protected: sex` means `[sex]`."""
    return [value] if isinstance(value, str) else value


def short_for(key: str) -> Callable[[Any], Any]:
    """A validator that takes a single text as a mapping with only this key."""
    return lambda value: {key: value} if isinstance(value, str) else value


def lower(value: Any) -> Any:
    """Text in lower case, and any other value as it is."""
    return value.lower() if isinstance(value, str) else value


_zones = cache(available_timezones)  # it walks a folder


def _known_zone(zone: str) -> str:
    if zone not in _zones():
        hint = did_you_mean(zone, _zones(), "; use one such as Europe/London.")
        raise ValueError(f"{zone!r} is no time zone{hint}")
    return zone


def _public_url(url: str) -> str:
    if not re.fullmatch(r"\w+://\S+", url) or locations.has_secret(url):
        raise ValueError("give an address such as https://example.org/data, with no login or key.")
    return url


PublicUrl = Annotated[str, AfterValidator(_public_url)]
Zone = Annotated[str, AfterValidator(_known_zone)]
Location = Annotated[str, Field(min_length=1), AfterValidator(_place)]
SourceLocation = Annotated[str, Field(min_length=1), AfterValidator(_source)]  # any URL
Texts = Annotated[list[str], BeforeValidator(as_list)]
Threshold = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[Threshold, Field(le=1)]  # so that 5, meant as 5%, cannot turn a gate off


def refuse_all(problems: Iterable[str], earlier: ValidationError | None = None) -> None:
    """Raise one error for all of a section's problems, if it has any."""
    found = [
        InitErrorDetails(type=PydanticCustomError("value_error", "{text}", {"text": text}), input=0)
        for text in problems
    ]
    for each in earlier.errors()[: MAX_PROBLEMS + 1] if earlier else []:
        kind = PydanticCustomError(each["type"], "{text}", {"text": each["msg"]})
        found.append(InitErrorDetails(type=kind, loc=each["loc"], input=0))
    if found:
        raise ValidationError.from_exception_data("settings", found, hide_input=True)


class Section(pydantic.BaseModel):
    """A mapping in a config. It refuses unknown keys, and takes a blank value as not given."""

    model_config = ConfigDict(frozen=True, validate_default=True, hide_input_in_errors=True)

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _known_keys(cls, given: Any, validate: Callable[[Any], Self]) -> Self:
        if not isinstance(given, dict):
            return validate(given)
        unknown = [key for key in given if key not in cls.model_fields][: MAX_PROBLEMS + 1]
        problems = list(map(cls._unknown, unknown))
        try:
            section = validate(
                {key: value for key, value in given.items() if value != ""}
            )  # not blank
        except ValidationError as error:
            refuse_all(problems, error)
            raise
        refuse_all(problems)
        return section

    @classmethod
    def _unknown(cls, key: object) -> str:
        hint = did_you_mean(key, cls.model_fields, f"; use {', '.join(cls.model_fields)}.")
        return f"unknown key {locations.without_secrets(str(key))!r}{hint}"


ColumnType = Literal[
    "numeric", "categorical", "boolean", "date", "datetime", "time", "duration",
    "year_only", "id", "drop",
]  # fmt: skip
StoredType = Literal[
    "integer", "float", "decimal", "text", "boolean", "date", "datetime", "time", "duration",
]  # fmt: skip
_Year = Annotated[int, Field(ge=1800, le=2200)]


class Source(Section):
    """The `source` section: where the table is, and how its cells are written."""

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
    """One column's settings under `columns`."""

    type: Annotated[ColumnType, BeforeValidator(lower)] | None = None
    cuts: Annotated[list[float], BeforeValidator(as_list)] = []
    map: dict[str, str] = {}
    missing: Texts = []
    format: str | None = None
    latest_year: _Year | None = None
    timezone: Zone | None = None
    spelt_by: Texts | None = None
    decides_target: bool = False
    public: bool = False
    values: Annotated[Texts, Field(max_length=MAX_CATEGORIES)] = []
    range: Texts = []


def _as_mapping(key: Any) -> Any:
    """A list of columns has the same names in the parent."""
    names = as_list(key)
    is_list = isinstance(names, list) and all(isinstance(name, str) for name in names)
    return {name: name for name in names} if is_list else key


class ChildTable(Section):
    """One table under `tables`, whose rows each belong to a row of its `parent`, or the main one.

    Attributes:
        key: By column of this table, the parent's column that has the same values.
    """

    source: Annotated[Source, BeforeValidator(short_for("uri"))]
    key: Annotated[dict[str, str], BeforeValidator(_as_mapping), Field(min_length=1)]
    parent: str = MAIN
    order_by: Texts = []
    keep: Texts = []
    columns: dict[str, Column] = {}
    rules: Texts = []
    ignore_relations: Texts = []
    decides_target: bool = False


SAMPLING_MARGIN = 0.03
_RELEASES_OF_A_BUDGET = 10


class Graph(Section):
    """The `graph` section: the whole causal graph, or what is known of it for discovery."""

    edges: list[Edge] | None = None
    algorithm: Literal["ges", "pc"] = "ges"
    required: list[Edge] = []
    forbidden: list[Edge] = []
    tiers: list[Texts] = []
    pin: bool = False

    @model_validator(mode="after")
    def _supplied_or_discovered(self) -> Self:
        if self.edges is not None and self.model_dump(exclude_defaults=True).keys() != {"edges"}:
            raise ValueError("`edges` is used as given, so remove it or the keys for discovery.")
        edges = self.edges or self.required
        build_graph(edges, dict.fromkeys(name for edge in edges for name in edge))
        return self

    @property
    def knowledge(self) -> Knowledge:
        """The edges and tiers that discovery must respect."""
        return Knowledge(required=self.required, forbidden=self.forbidden, tiers=self.tiers)


class EdgeSurrogate(Section):
    """What a child column is given in place of its parent, once their edge is cut."""

    edge: Edge
    kind: Literal["marginal", "fixed", "max", "min"] = "marginal"
    value: str | None = None


class Cut(Section):
    """The `cut` section: which edges `method: cut` removes, and what replaces them."""

    criterion: Literal["d-connected", "directed"] = "d-connected"
    surrogates: list[EdgeSurrogate] = []


class Gates(Section):
    """The `gates` section: the audit's thresholds.

    One that is left as None is set by the audit, from the definition or the table's size.
    """

    ftu: Share = 0.05
    dp: Share = 0.05
    cf: Share = 0.05
    opportunity: Share = 0.05
    odds: Share = 0.05
    monotone: Threshold = 0.1
    ratio: Annotated[Threshold, Field(lt=1)] | None = None
    utility: Threshold | None = None
    fidelity: Share | None = None
    detection: Share | None = None
    privacy: Share | None = None
    churn: Share | None = None
    strict: bool = False

    def allowing(self, tolerance: float) -> Self:
        """A copy in which each gap's threshold, unless it was set, is a little over `tolerance`."""
        widened = round(min(tolerance + SAMPLING_MARGIN, 1), 6)
        unset = [
            n for n, gap in GAPS.items() if gap.compares_rates and n not in self.model_fields_set
        ]
        copy = self.model_copy(update={n: max(getattr(self, n), widened) for n in unset})
        copy.model_fields_set.difference_update(unset)  # so that it still tells what the owner set
        return copy


def _or_default(budget: object, info: ValidationInfo) -> object:
    """Every config has a budget, since anything may run one night after night."""
    epsilon = info.data.get("epsilon", 0)
    usual = round(_RELEASES_OF_A_BUDGET * epsilon, 6) if 0 < epsilon <= MAX_EPSILON else 1
    return usual if budget is None else budget


class Privacy(Section):
    """Differential privacy: `epsilon` and `delta` for each release, and `budget` for all."""

    epsilon: float
    delta: float = DELTA
    budget: Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_or_default)] = (
        Field(None)  # type: ignore[assignment]
    )
    rows_per_person: Annotated[int, Field(ge=1, le=1_000)] | None = None
    every_days: Annotated[int, Field(ge=1, le=3_650)] | None = None

    @model_validator(mode="after")
    def _within_budget(self) -> Self:
        if self.guarantee.epsilon > self.budget:
            raise ValueError("`epsilon` is over `budget`, so not even one release could be made.")
        return self

    @property
    def guarantee(self) -> Guarantee:
        """The epsilon and delta of one release."""
        return Guarantee(self.epsilon, self.delta)


class AllowedChanges(Section):
    """How far a source may differ from the last release's."""

    allow_schema: bool = False
    min_rows: Share = 0.5


class Retention(Section):
    """Which releases to keep: the newest so many, and those under so many days old."""

    releases: Annotated[int, Field(ge=1)] | None = None
    days: Annotated[int, Field(ge=0, le=36_500)] | None = None


class Schedule(Section):
    """When a deployment runs, as a cron line in a time zone."""

    cron: str
    timezone: Zone = "UTC"

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        try:
            if len(self.cron.split()) != 5:
                raise CronSimError
            next(CronSim(self.cron, datetime.now()))
        except (CronSimError, StopIteration):
            raise ValueError(
                f"{self.cron!r} is no cron schedule; give minute, hour, day, month and weekday, "
                'such as "0 2 * * *".'
            ) from None
        _, _, day, _, weekday = self.cron.upper().split()
        is_mixed = len({"#" in item for item in weekday.split(",")}) > 1
        if re.search("W|L[^,]", day) or "L" in weekday or is_mixed:
            raise ValueError(
                f"{self.cron!r} is no cron schedule that Prefect can keep; of the special forms, "
                "use only L as the day, for a month's last, or weekdays that are all like 5#2, "
                "its second Friday."
            )
        return self
