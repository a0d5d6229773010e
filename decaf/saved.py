"""A trained model as files: JSON for its structure and safetensors for its weights."""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd
import safetensors.torch
import torch

from .errors import InputError
from .generator.network import Generator
from .generator.structural import StructuralModel
from .schema.constraints import Constraint, Equivalence, parse_rule, require_drawn
from .schema.encoders import Bins
from .schema.schema import NO_EXCEPTIONS, Exceptions, Schema, tagged, untagged

FORMAT_VERSION = 4
FILES = _STRUCTURE, _WEIGHTS = "model.json", "weights.safetensors"


def to_files(model: StructuralModel, settings: Mapping[str, Any]) -> dict[str, bytes]:
    """A model and the settings that it was trained with, as the content of each of `FILES`."""
    state = {name: tensor.cpu() for name, tensor in model.generator.state_dict().items()}
    state |= {f"table {a} {b}": table for (a, b), table in model.generator.tables.items()}
    weights = safetensors.torch.save(state)
    structure = {
        "format_version": FORMAT_VERSION,
        "settings": settings,
        "n_rows": model.n_rows,
        "schema": model.schema.to_json(),
        "edges": list(model.graph.edges(data=True)),
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
    }
    return {_STRUCTURE: json.dumps(structure, default=np.generic.item).encode(), _WEIGHTS: weights}


def from_files(
    files: Mapping[str, bytes], device: torch.device
) -> tuple[StructuralModel, dict[str, Any]]:
    """The model in these files, of any format so far, and the settings it was trained with."""
    damaged = InputError("The saved model is damaged, or its files are not a pair; save it again.")
    try:
        structure = json.loads(files[_STRUCTURE])
    except ValueError:
        raise damaged from None
    if structure["format_version"] > FORMAT_VERSION:
        raise InputError("The saved model has a newer format; upgrade fairrelease to load it.")
    if structure["weights_sha256"] != hashlib.sha256(files[_WEIGHTS]).hexdigest():
        raise damaged

    structure = migrate(structure)
    kind = _SchemaWithGaps if "gaps" in structure["schema"] else Schema
    schema, settings = kind.from_json(structure["schema"]), structure["settings"]
    graph = nx.DiGraph()
    graph.add_nodes_from(name for name in schema.encoders if name not in schema.owners)
    graph.add_edges_from(structure["edges"])
    state, encoders = safetensors.torch.load(files[_WEIGHTS]), list(schema.encoders.values())
    width = state["hidden_bias"].shape[1]
    generator = Generator(encoders, schema.graph_with_parts(graph), width, torch.Generator())
    for name in [name for name in state if name.startswith("table ")]:
        _, parent, child = name.split()
        generator.tables[int(parent), int(child)] = state.pop(name)
    generator.load_state_dict(state)
    generator.requires_grad_(False).to(device)
    model = StructuralModel(schema, graph, generator, settings["seed"], structure["n_rows"])
    return model, settings


def migrate(structure: dict[str, Any]) -> dict[str, Any]:
    """The content of an earlier `model.json`, in today's format.

    Formats 1 to 3 kept the schema in three places: `columns`; `form`, which 1 may lack; and
    `layout`, which came with 3.
    """
    if structure["format_version"] == FORMAT_VERSION:
        return structure
    form, layout = structure.get("form", {}), structure.get("layout", {})
    computed = {encoder["name"]: encoder for encoder in form.get("computed", [])}
    constraints: list[Constraint] = [
        Equivalence.of(twins["names"], computed, twins["rows"]) for twins in form.get("twins", [])
    ]
    for text in form.get("rules", []):
        listed = {"values": form["together"][text]["rows"]} if text in form["together"] else {}
        constraints.append(replace(parse_rule(text), **listed))
    for kept in layout.get("ways", []):
        text, lookup = kept["text"], layout["lookups"].get(kept["text"], {})
        constraints.append(
            replace(
                parse_rule(text),
                order=kept["columns"],
                computes=kept["computes"],
                is_checked=text not in layout["unenforced"],
                **{key: lookup[key] for key in ("keys", "values") if lookup},
            )
        )
    schema = Schema({}, constraints=constraints).to_json() | {
        "encoders": structure["columns"],
        "scales": form.get("scales", []),
        "transforms": [
            transform | {"kind": "residual"} if transform["kind"] == "guide" else transform
            for transform in layout.get("shapes", [])
        ],
        "identifiers": form.get("identifiers", []),
    }
    if offsets := form.get("offsets"):
        schema["gaps"] = [(lower, computed[upper]) for upper, lower in offsets.items()]
    settings = structure["settings"] | structure.get("guarantee", {})
    return structure | {"format_version": FORMAT_VERSION, "schema": schema, "settings": settings}


@dataclass(frozen=True)
class _SchemaWithGaps(Schema):
    """Of an earlier model that, for a rule `a < b`, learnt the gap b - a in b's place.

    A `Residual` does that today, but needs a to be drawn before b, which such a graph may forbid.

    Attributes:
        gaps: Each a, with the real range and precision of its b.
    """

    gaps: list[tuple[str, Bins]] = field(default_factory=list)

    @property
    def derived(self) -> list[str]:
        return [*super().derived, *(upper.name for _, upper in self.gaps)]

    def with_parts(
        self, rows: pd.DataFrame, exceptions: Exceptions = NO_EXCEPTIONS
    ) -> pd.DataFrame:
        learnt = super().with_parts(rows, exceptions).copy(deep=False)
        for lower, upper in self.gaps:
            learnt[upper.name] = (_widened(rows[upper.name]) - _widened(rows[lower])).round(9)
        return learnt

    def settle(
        self,
        rows: pd.DataFrame,
        order: Sequence[str],
        fixed: Sequence[str] = (),
        exceptions: Exceptions = NO_EXCEPTIONS,
    ) -> None:
        for lower, upper in self.gaps:
            start = self.scales[lower].snap(rows[lower]) if lower in self.scales else rows[lower]
            gap = rows[upper.name]
            rows[upper.name] = upper.conform(_widened(start) + _widened(gap)).mask(gap.isna())
        super().settle(rows, order, fixed, exceptions)

    def allows(
        self,
        rows: pd.DataFrame,
        exceptions: Exceptions = NO_EXCEPTIONS,
        intervened: Collection[str] = (),
        debiased: Collection[str] = (),
    ) -> np.ndarray:
        in_range = [upper.is_in_range(rows[upper.name]) for _, upper in self.gaps]
        return np.all([super().allows(rows, exceptions, intervened, debiased), *in_range], axis=0)

    def require_roles(self, target: str, protected: Sequence[str]) -> None:
        super().require_roles(target, protected)
        require_drawn([target, *protected], [upper.name for _, upper in self.gaps])

    def to_json(self) -> dict[str, Any]:
        gaps = [(lower, tagged(upper)) for lower, upper in self.gaps]
        return super().to_json() | {"gaps": gaps}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        gaps = [(lower, untagged(upper)) for lower, upper in fields["gaps"]]
        return replace(super().from_json(fields), gaps=gaps)


def _widened(column: pd.Series) -> pd.Series:
    return column.astype("Int64" if column.dtype.kind in "iu" else "Float64")
