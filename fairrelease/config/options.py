"""The optional sections of a config."""

import re
from datetime import datetime
from typing import Annotated, Literal, Self

from cronsim import CronSim, CronSimError
from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from fairrelease.config.base import Section, Share, Texts, Threshold, Zone
from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.decaf.graph import Edge, Knowledge, build_graph
from fairrelease.decaf.private.budget import DELTA, MAX_EPSILON, Guarantee

_ROOM_FOR_LUCK = 0.03
_RELEASES_OF_A_BUDGET = 10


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
    opportunity: Share = 0.05
    odds: Share = 0.05
    monotone: Threshold = 0.1
    ratio: Annotated[Threshold, Field(lt=1)] | None = None
    utility: Threshold | None = None
    fidelity: Share | None = None
    detection: Share | None = None
    privacy: Share | None = None
    strict: bool = False

    def allowing(self, tolerance: float) -> Self:
        """A gap's threshold that is not set leaves room for this tolerance, and for luck."""
        widened = round(min(tolerance + _ROOM_FOR_LUCK, 1), 6)
        unset = [
            n for n, own in GAPS.items() if own.compares_rates and n not in self.model_fields_set
        ]
        return self.model_copy(update={n: max(getattr(self, n), widened) for n in unset})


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

    @model_validator(mode="after")
    def _within_budget(self) -> Self:
        if self.guarantee.epsilon > self.budget:
            raise ValueError("`epsilon` is over `budget`, so not even one release could be made.")
        return self

    @property
    def guarantee(self) -> Guarantee:
        return Guarantee(self.epsilon, self.delta)


class AllowedChanges(Section):
    """How far a source may differ from the last release's."""

    allow_schema: bool = False
    min_rows: Share = 0.5


class Retention(Section):
    releases: Annotated[int, Field(ge=1)] | None = None
    days: Annotated[int, Field(ge=0, le=36_500)] | None = None


class Schedule(Section):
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
