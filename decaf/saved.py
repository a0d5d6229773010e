"""A trained model as files: JSON for its structure and safetensors for its weights."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np
import safetensors.torch
import torch

from .errors import InputError
from .generator.network import Generator
from .layout import NO_LAYOUT, Layout
from .schema.columns import Column, column_from_json, column_to_json
from .schema.schema import Schema

FORMAT_VERSION = 3  # 2 has no layout; 1 has no identifiers either, and no calendar of years
FILES = _STRUCTURE, _WEIGHTS = "model.json", "weights.safetensors"


@dataclass(frozen=True)
class Fitted:
    columns: list[Column]
    graph: nx.DiGraph
    generator: Generator
    n_rows: int
    schema: Schema
    layout: Layout


def to_files(
    fitted: Fitted, settings: dict[str, Any], guarantee: dict[str, float]
) -> dict[str, bytes]:
    state = {name: tensor.cpu() for name, tensor in fitted.generator.state_dict().items()}
    weights = safetensors.torch.save(state)
    structure = {
        "format_version": FORMAT_VERSION,
        "settings": settings,
        "n_rows": fitted.n_rows,
        "columns": [column_to_json(column) for column in fitted.columns],
        "form": fitted.schema.to_json(),
        "layout": fitted.layout.to_json(),
        "edges": list(fitted.graph.edges(data=True)),
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
    }
    if guarantee:  # apart from the settings, which an older reader must all know
        structure["guarantee"] = guarantee
    return {_STRUCTURE: json.dumps(structure, default=np.generic.item).encode(), _WEIGHTS: weights}


def from_files(files: Mapping[str, bytes]) -> tuple[Fitted, dict[str, Any]]:
    """The model, and the settings it was trained with."""
    damaged = InputError("The saved model is damaged, or its files are not a pair; save it again.")
    try:
        structure = json.loads(files[_STRUCTURE])
    except ValueError:
        raise damaged from None
    if structure["format_version"] > FORMAT_VERSION:
        raise InputError("The saved model has a newer format; upgrade fairrelease to load it.")
    if structure["weights_sha256"] != hashlib.sha256(files[_WEIGHTS]).hexdigest():
        raise damaged

    columns = [column_from_json(fields) for fields in structure["columns"]]
    layout = Layout.from_json(structure["layout"]) if "layout" in structure else NO_LAYOUT
    graph = nx.DiGraph()
    graph.add_nodes_from(column.name for column in columns if column.name not in layout.owners)
    graph.add_edges_from(structure["edges"])
    state = safetensors.torch.load(files[_WEIGHTS])
    width = state["hidden_bias"].shape[1]
    generator = Generator(columns, layout.graph_with_parts(graph), width, torch.Generator())
    generator.load_state_dict(state)
    schema = Schema.from_json(structure["form"]) if "form" in structure else Schema()
    fitted = Fitted(columns, graph, generator, structure["n_rows"], schema, layout)
    return fitted, structure["settings"] | structure.get("guarantee", {})
