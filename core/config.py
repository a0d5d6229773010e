"""The config file: its keys, their defaults, and the checks that need no data."""

import os
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

from cronsim import CronSim, CronSimError
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from ruamel.yaml import YAML, YAMLError

from fairrelease.core.errors import InputError
from fairrelease.core.locations import NAME_PATTERN, is_inside, is_url
from fairrelease.decaf.errors import did_you_mean
from fairrelease.decaf.fairness import Fairness, Surrogate
from fairrelease.decaf.graph import Edge, Knowledge, build_graph

Definition = Literal["ftu", "dp", "cf", "none"]
ColumnType = Literal["numeric", "categorical", "boolean", "id", "drop"]


def _resolve(location: str, info: ValidationInfo) -> str:
    if is_url(location):
        return location.rstrip("/")
    folder = (info.context or {}).get("folder", Path.cwd())
    return os.path.normpath(folder / Path(location).expanduser())


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _short_for(key: str) -> Callable[[Any], Any]:
    return lambda value: {key: value} if isinstance(value, str) else value


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


Location = Annotated[str, Field(min_length=1), AfterValidator(_resolve)]
Texts = Annotated[list[str], BeforeValidator(_as_list)]
Threshold = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[Threshold, Field(le=1)]  # so that 5, meant as 5%, cannot turn a gate off


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, validate_default=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                hint = did_you_mean(key, cls.model_fields, f"; use {', '.join(cls.model_fields)}.")
                raise ValueError(f"unknown key {key!r}{hint}")
        return {key: value for key, value in given.items() if value != ""}  # a key left blank


class Source(Section):
    uri: Location = Field(repr=False)  # may be signed
    sha256: Annotated[str, Field(pattern="^[0-9a-fA-F]{64}$")] | None = None
    names: list[str] | None = None
    delimiter: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    skip_rows: Annotated[int, Field(ge=0)] = 0
    encoding: str = "utf-8"
    decimal: Literal[".", ","] = "."
    missing: Texts = []


class Column(Section):
    type: Annotated[ColumnType, BeforeValidator(_lower)] | None = None
    cuts: Annotated[list[float], BeforeValidator(_as_list)] = []


class Graph(Section):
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
        return Knowledge(required=self.required, forbidden=self.forbidden, tiers=self.tiers)


class EdgeSurrogate(Section):
    edge: Edge
    kind: Literal["marginal", "fixed", "max", "min"] = "marginal"
    value: str | None = None


class Cut(Section):
    criterion: Literal["d-connected", "directed"] = "d-connected"
    surrogates: list[EdgeSurrogate] = []


class Gates(Section):
    """A threshold left as None is set by the audit, from the definition or the table's size."""

    ftu: Share = 0.05
    dp: Share = 0.05
    cf: Share = 0.05
    utility: Threshold | None = None
    fidelity: Share | None = None
    privacy: Share | None = None
    strict: bool = False


class Changes(Section):
    """How far a source may differ from the last release's."""

    allow_schema: bool = False
    min_rows: Share = 0.5


class Retention(Section):
    releases: Annotated[int, Field(ge=1)] | None = None
    days: Annotated[int, Field(ge=0, le=36_500)] | None = None


class Schedule(Section):
    cron: str
    timezone: str = "UTC"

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
        if self.timezone not in (zones := available_timezones()):
            hint = did_you_mean(self.timezone, zones, "; use one such as Europe/London.")
            raise ValueError(f"{self.timezone!r} is no time zone{hint}")
        return self


class Config(Section):
    name: Annotated[str, Field(pattern=NAME_PATTERN)]
    source: Annotated[Source, BeforeValidator(_short_for("uri"))]
    destination: Location
    protected: Annotated[Texts, Field(min_length=1)]
    target: str
    favourable: Annotated[Texts, Field(min_length=1)]
    definitions: Annotated[
        list[Annotated[Definition, BeforeValidator(_lower)]],
        Field(min_length=1),
        BeforeValidator(_as_list),
        AfterValidator(lambda listed: list(dict.fromkeys(listed))),
    ] = ["ftu", "dp"]
    explanatory: Texts = []
    seed: int = 0
    workspace: Location = ".fairrelease"
    rows: Annotated[int, Field(ge=1)] | None = None
    method: Literal["repair", "cut"] = "repair"
    cut: Cut = Cut()
    objective: Literal["hybrid", "likelihood", "adversarial"] = "hybrid"
    adversarial_loss: Literal["wasserstein", "minimax"] = "wasserstein"
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    batch_rows: Annotated[int, Field(ge=1)] | None = None
    entity_key: Texts = []
    expectations: Location | None = None
    columns: dict[str, Column] = {}
    graph: Graph = Graph()
    gates: Gates = Gates()
    rare_below: Annotated[int, Field(ge=1)] = 5
    description: str | None = None
    license: str | None = None
    changes: Changes = Changes()
    schedule: Annotated[Schedule | None, BeforeValidator(_short_for("cron"))] = None
    notify: Texts = []
    retention: Retention | None = None
    accept_unsafe_store: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for definition in {"ftu", *self.definitions} - {"none"}:
            self.fairness(definition)
        if is_inside(self.workspace, self.destination):
            raise ValueError(
                "the workspace holds real rows and lies inside the destination, which downstream "
                "teams can read; set `workspace` to a place outside it."
            )
        return self

    @property
    def dataset(self) -> str:
        return f"{self.destination}/{self.name}"

    @property
    def cuts(self) -> dict[str, list[float]]:
        return {name: column.cuts for name, column in self.columns.items() if column.cuts}

    @property
    def named_columns(self) -> set[str]:
        graph, cut = self.graph, [surrogate.edge for surrogate in self.cut.surrogates]
        lists = [*(graph.edges or []), *graph.required, *graph.forbidden, *graph.tiers, *cut]
        roles = [self.target, *self.protected, *self.explanatory, *self.entity_key]
        return {*roles, *self.columns}.union(*lists)

    def fairness(self, definition: str) -> Fairness:
        return Fairness(
            definition,
            protected=self.protected,
            target=self.target,
            favourable=self.favourable,
            explanatory=self.explanatory,
            method=self.method,
            cuts=self.cuts,
            criterion=self.cut.criterion,
            surrogates={s.edge: Surrogate(s.kind, s.value) for s in self.cut.surrogates},
        )

    def public(self) -> dict[str, Any]:
        """The settings that a manifest may show: an allow-list, so no location or secret."""
        shown = {"name", "protected", "target", "favourable", "definitions", "explanatory", "seed"}
        shown |= {"rows", "method", "cut", "objective", "adversarial_loss", "batch_rows"}
        shown |= {"entity_key", "columns", "graph", "gates", "rare_below", "description", "license"}
        return self.model_dump(mode="json", include=shown)


def load_config(path: str | Path, **overrides: Any) -> Config:
    """Read a YAML config. Every scalar is read as text, so `no` and `007` stay as typed.

    An override that is None leaves its setting alone.
    """
    path = Path(path).absolute()
    try:
        settings = YAML(typ="base").load(path)
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from None
    except YAMLError as error:
        # The parser's own text quotes the line, which may hold a signed URL.
        mark = getattr(error, "problem_mark", None)
        where = f" near line {mark.line + 1}" if mark else ""
        raise InputError(
            f"{path.name} is not valid YAML{where}; look for a repeated key, a wrong indent, or a "
            'value such as ">50K" that needs quotes.'
        ) from None
    if not isinstance(settings, dict):
        raise InputError(f"{path.name} holds no settings; write one `key: value` on each line.")
    settings |= {key: value for key, value in overrides.items() if value is not None}
    try:
        return Config.model_validate(settings, context={"folder": path.parent})
    except ValidationError as error:
        raise InputError(f"{path.name}: {_first_problem(error)}") from None


def detached_config(settings: dict[str, Any]) -> Config:
    """Public settings as a config, for stages that touch neither source nor destination."""
    return Config.model_validate(settings | {"source": os.devnull, "destination": os.devnull})


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "missing":
        return f"`{key}` is missing; add it."
    text = problem["msg"].removeprefix("Value error, ")
    text = text[0].lower() + text[1:] + ("" if text.endswith((".", "?")) else ".")
    return f"in `{key}`, {text}" if key else text
