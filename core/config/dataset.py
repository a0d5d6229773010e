"""One dataset's settings."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    model_validator,
)

from fairrelease.core.config.options import Changes, Cut, Gates, Graph, Retention, Schedule
from fairrelease.core.config.section import Location, Section, Texts, as_list, lower, short_for
from fairrelease.core.config.source import Column, Source
from fairrelease.core.locations import NAME_PATTERN, is_inside
from fairrelease.decaf.fairness import Fairness, Surrogate
from fairrelease.decaf.rows import RARE_BELOW
from fairrelease.decaf.rules import Rule, read_rules

Definition = Literal["ftu", "dp", "cf", "none"]
MIN_ROWS = 100


class Config(Section):
    name: Annotated[str, Field(pattern=NAME_PATTERN)]
    source: Annotated[Source, BeforeValidator(short_for("uri"))]
    destination: Location
    protected: Annotated[Texts, Field(min_length=1)]
    target: str
    favourable: Annotated[Texts, Field(min_length=1)]
    definitions: Annotated[
        list[Annotated[Definition, BeforeValidator(lower)]],
        Field(min_length=1),
        BeforeValidator(as_list),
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
    rules: Texts = []
    graph: Graph = Graph()
    gates: Gates = Gates()
    rare_below: Annotated[int, Field(ge=1)] = RARE_BELOW
    description: str | None = None
    license: str | None = None
    changes: Changes = Changes()
    schedule: Annotated[Schedule | None, BeforeValidator(short_for("cron"))] = None
    notify: Texts = []
    retention: Retention | None = None
    dask: str | None = None
    accept_unsafe_store: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for definition in {"ftu", *self.definitions} - {"none"}:
            self.fairness(definition)
        read_rules(self.rules, self.target)
        if self.rows and self.rows < MIN_ROWS:
            raise ValueError(
                f"`rows` is {self.rows}, and the audit needs at least {MIN_ROWS} to train on; ask "
                "for more, and take fewer after pulling."
            )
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
        return {*roles, *self.columns}.union(*lists, *(Rule(text).columns for text in self.rules))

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
        shown |= {"entity_key", "columns", "rules", "graph", "gates", "rare_below"}
        shown |= {"description", "license"}
        return self.model_dump(mode="json", include=shown)
