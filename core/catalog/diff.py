"""What differs between two releases."""

from collections.abc import Mapping
from typing import Any

from fairrelease.core.audit.histograms import drift
from fairrelease.core.catalog.manifest import GraphEdge, Manifest
from fairrelease.core.catalog.releases import Releases
from fairrelease.core.tables import to_frame


def diff(releases: Releases, old_id: str, new_id: str | None) -> dict[str, Any]:
    """By topic. Settings and figures appear only where they differ, as [old, new]."""
    old, new = releases.manifest(old_id), releases.manifest(new_id)
    shared = [definition for definition in old.datasets if definition in new.datasets]
    added, removed = edge_changes(old.graph, new.graph)
    source = {"fingerprint", "rows", "rows_without_target"}
    return {
        "old": old.release_id,
        "new": new.release_id,
        "identical_data": old.data_files == new.data_files,
        "source": _changed(*(m.source.model_dump(include=source) for m in (old, new))),
        "schema": schema_changes(old.source.stored_as, new.source.stored_as),
        "config": _changed(old.config, new.config),
        "versions": _changed(*(m.versions | {"device": m.device} for m in (old, new))),
        "added_edges": added,
        "removed_edges": removed,
        "gates": _changed(_figures(old), _figures(new)),
        "drift": {definition: _drift(releases, old, new, definition) for definition in shared},
    }


def schema_changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """The order of the columns is no part of it, since Parquet is read by name."""
    return [
        f"{name!r} is new" if was is None else f"{name!r} is gone" if now is None
        else f"{name!r} went from {was} to {now}"
        for name, (was, now) in _changed(old, new).items()
    ]  # fmt: skip


def edge_changes(old: list[GraphEdge], new: list[GraphEdge]) -> tuple[list[str], list[str]]:
    """The causal edges that came, and those that went. Edges added for generation claim nothing."""
    before, after = ({str(e) for e in graph if e.origin != "added"} for graph in (old, new))
    return sorted(after - before), sorted(before - after)


def _changed(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, list[Any]]:
    changes: dict[str, list[Any]] = {}
    for key in {**old, **new}:
        was, now = old.get(key), new.get(key)
        if isinstance(was, dict) and isinstance(now, dict):
            changes |= {f"{key}.{inner}": pair for inner, pair in _changed(was, now).items()}
        elif was != now:
            changes[key] = [was, now]
    return changes


def _figures(manifest: Manifest) -> dict[str, float]:
    return {
        f"{definition} {gate.title}": round(gate.figure.value, 3)
        for definition, dataset in manifest.datasets.items()
        for gate in dataset.audit.gates
        if gate.figure
    }


def _drift(releases: Releases, old: Manifest, new: Manifest, definition: str) -> dict[str, float]:
    if not old.split or definition in releases.revoked().datasets(new):
        return {}
    table = to_frame(next(releases.parts(definition, new.release_id)))
    return drift(old.split.histograms, old.datasets[definition].shares, table)
